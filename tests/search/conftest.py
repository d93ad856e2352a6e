"""A slow, obvious oracle, awkward data, and a way to force each route."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from nearkin import Index
from nearkin.search import part

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "sqeuclidean")


def total(terms):
    """Sum along the last axis in the documented order, one addition at a time."""
    width = terms.shape[-1]
    laned = width // 8 * 8 if width >= 16 else 0
    lanes = np.zeros((*terms.shape[:-1], 8))
    for start in range(0, laned, 8):
        lanes += terms[..., start : start + 8]
    for half in (4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    result = lanes[..., 0]
    for column in range(laned, width):
        result = result + terms[..., column]
    return result


def all_distances(queries, rows, metric):
    """Every distance, to the last bit, in NumPy."""
    queries, rows = np.asarray(queries, np.float64)[:, None], np.asarray(rows, np.float64)[None]
    if metric == "cosine":
        squares = total(queries * queries), total(rows * rows)
        (one, one_power), (other, other_power) = map(np.frexp, squares)
        power = one_power + other_power
        with np.errstate(all="ignore"):
            cosines = np.ldexp(total(queries * rows), -(power // 2)) / np.sqrt(np.ldexp(one * other, power % 2))
        return np.where(one * other == 0, 1.0 * (one != other), np.clip(1 - cosines, 0, 2))
    gaps = np.abs(queries - rows)
    if metric == "chebyshev":
        return gaps.max(axis=-1)
    if metric == "manhattan":
        return total(gaps)
    return np.sqrt(total(gaps * gaps)) if metric == "euclidean" else total(gaps * gaps)


def assert_nearest(found, truth):
    rows = np.argsort(truth, kind="stable")[:, : found.rows.shape[1]]
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_array_equal(found.distances, np.take_along_axis(truth, rows, 1))


def assert_within(found, truth, radius):
    assert len(found.rows) == len(found.distances) == len(truth)
    for distances, rows, true in zip(*found, truth, strict=True):
        np.testing.assert_array_equal(rows, np.argsort(true, kind="stable")[: (true <= radius).sum()])
        np.testing.assert_array_equal(distances, true[rows])


def _wild_row(random, values):
    values[random.integers(len(values), size=3)] *= 1e40
    return values


def _far_queries(random, values):
    values[-12:] *= 10 ** random.uniform(0, 12, (12, 1))
    return values


def _structured(random, values):
    latent = values[:, :3] + 4 * random.integers(3, size=(len(values), 1))
    return latent @ random.normal(size=(latent.shape[1], values.shape[1])) + 0.02 * values


SHAPES = {
    "normal": lambda random, values: values,
    "structured": _structured,
    "huge offset": lambda random, values: _structured(random, values) + 1.7e12,
    "far clusters": lambda random, values: values + 1e9 * random.integers(3, size=(len(values), 1)),
    "heavy tails": lambda random, values: np.exp(3 * values) * 10 ** random.uniform(-3, 3, values.shape[1]),
    "wild row": lambda random, values: _wild_row(random, _structured(random, values)),
    "far queries": _far_queries,
    "far from structure": lambda random, values: _far_queries(random, _structured(random, values)),
    "mixed columns": lambda random, values: values * np.logspace(-30, 30, values.shape[1]),
    "mixed rows": lambda random, values: values * random.choice([1e-30, 1e30], (len(values), 1)),
    "tiny": lambda random, values: _structured(random, values) * 1e-150,
    "vast": lambda random, values: _structured(random, values) * 1e148,
    "tiny and vast": lambda random, values: values * random.choice([1e-150, 1e150], (len(values), 1)),
    "ties": lambda random, values: np.round(values),
    "decimal ties": lambda random, values: np.round(values * 2) / 10,
    "repeats": lambda random, values: values[random.integers(min(30, len(values)), size=len(values))],
    "mostly zero": lambda random, values: np.round(values, 1) * (random.random(values.shape) < 0.06),
}


def make(shape, count, width, seed=0):
    """Rows, and 20 queries, of which four are rows."""
    random = np.random.default_rng(seed)
    values = SHAPES[shape](random, random.normal(size=(count + 16, width)))
    return values[:count], values[-20:]


@pytest.fixture(scope="session")
def oracle():
    return SimpleNamespace(
        distances=all_distances,
        assert_nearest=assert_nearest,
        assert_within=assert_within,
        make=make,
        shapes=list(SHAPES),
        metrics=METRICS,
        routed=routed,
    )


def routed(route, rows, metric="euclidean", **settings):
    """An index that takes the named route. Cells are built as if for so many queries that projecting pays."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(part.Part, "_pays", lambda *_: True)
        patch.setattr(part, "_prunes_well", lambda *_: True)
        if route == "cells":
            patch.setattr(part.Part, "_is_narrow", lambda _: False)
        index = Index(scipy.sparse.csr_array(rows) if route == "sparse" else rows, metric, **settings)
        if route == "plain":
            index._parts[0]._pays = lambda *_: False
        else:
            built = index._parts[0].route(10**7, 10)
            assert type(getattr(built, "_route", built)).__name__.lower() == route
    return index
