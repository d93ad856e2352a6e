"""`nan_euclidean` and KNNImputer, against comparing every pair, and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

import nearkin.sklearn as ours

# Rows, columns, the share of gaps, and how many columns have any: common patterns, rare ones, and both.
SHAPES = [
    (1, 1, 0.0, 1),
    (40, 2, 0.5, 2),
    (1500, 3, 0.2, 3),
    (1500, 8, 0.1, 8),
    (700, 70, 0.3, 70),
    (900, 70, 0.2, 2),
    (300, 6, 0.8, 6),
]


def holed(count, width, share, columns, seed=0, levels=None):
    random = np.random.default_rng(seed)
    rows = random.integers(levels, size=(count, width)) / 10 if levels else random.normal(size=(count, width))
    rows[:, :columns][random.random((count, columns)) < share] = np.nan
    return rows


def every_distance(queries, rows):
    totals, shared = np.zeros((2, len(queries), len(rows)))
    for column in range(rows.shape[1]):
        squares = (queries[:, column, None] - rows[:, column]) ** 2
        totals, shared = totals + np.nan_to_num(squares), shared + ~np.isnan(squares)
    with np.errstate(invalid="ignore"):
        return np.sqrt(totals / shared * rows.shape[1])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("levels", "scale", "offset"), [(None, 1, 1.7e9), (4, 1, 0), (None, 1e-150, 0), (4, 1e150, 0)])
def test_neighbours_are_exact(shape, levels, scale, offset):
    rows = holed(*shape, levels=levels) * scale + offset
    queries = np.vstack([holed(150, *shape[1:], seed=1, levels=levels) * scale + offset, rows[:1] * np.nan])
    finder, table = ours.NearestNeighbors(metric="nan_euclidean").fit(rows), every_distance(queries, rows)
    order = np.argsort(table, axis=1, kind="stable")
    table = np.take_along_axis(table, order, axis=1)
    for k in {1, min(7, len(rows)), min(100, len(rows))}:
        assert_array_equal(finder.kneighbors(queries, k), (table[:, :k], order[:, :k]))
    for radius in (0, np.nanquantile(table, 0.05, method="lower"), np.inf):
        for found, own, distances in zip(finder.radius_neighbors(queries, radius)[1], order, table, strict=True):
            assert found.tolist() == own[distances <= radius].tolist()


def test_rows_with_gaps_leave_themselves_out():
    rows = holed(300, 4, 0.5, 4, levels=3)
    table = np.nan_to_num(every_distance(rows, rows), nan=1e300)
    np.fill_diagonal(table, np.inf)
    found = ours.NearestNeighbors(metric="nan_euclidean").fit(rows).kneighbors(return_distance=False)
    assert_array_equal(found, np.argsort(table, axis=1, kind="stable")[:, :5])


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_each_gap_takes_the_nearest_rows_that_have_its_column(shape):
    rows, queries = holed(*shape, levels=5), holed(140, *shape[1:], seed=1, levels=5)
    rows[3:, 0] = np.nan  # Fewer donors than are asked for.
    rows[0, 0] = 1
    filled, table = ours.KNNImputer().fit(rows).transform(queries), every_distance(queries, rows)
    for query, column in np.argwhere(np.isnan(queries)):
        donors = np.flatnonzero(~np.isnan(rows[:, column] + table[query]))
        nearest = donors[np.argsort(table[query, donors], kind="stable")[:5]]
        queries[query, column] = rows[nearest, column].mean() if len(donors) else np.nanmean(rows[:, column])
    assert_allclose(filled, queries)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("marker", [np.nan, -999])
@pytest.mark.parametrize("keep", [False, True])
def test_the_imputer_matches_scikit_learn(weights, marker, keep):
    frame = pd.DataFrame(holed(200, 6, 0.35, 5), columns=list("abcdef")).assign(c=np.nan).fillna(marker)
    frame.loc[0] = marker
    settings = {"weights": weights, "missing_values": marker, "keep_empty_features": keep, "add_indicator": True}
    filled = ours.KNNImputer(**settings).set_output(transform="pandas").fit_transform(frame)
    assert_allclose(filled, impute.KNNImputer(**settings).fit_transform(frame))
    assert list(filled) == [*("abcdef" if keep else "abdef"), *(f"missingindicator_{name}" for name in "abcdef")]


def test_the_imputer_copies_unless_told_not_to():
    rows = holed(50, 3, 0.2, 3).astype(np.float32)
    filled = ours.KNNImputer().fit_transform(rows)
    assert filled.dtype == np.float32
    assert np.isnan(rows).any()
    ours.KNNImputer(copy=False).fit_transform(rows)
    assert_array_equal(rows, filled)
