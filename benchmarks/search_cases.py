"""The cases of the search benchmark. Each gives our call, the peers' calls, and a check against float64 `cdist`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
import search_peers as peers
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from nearkin import Index

CHECKED = 12  # Queries whose answers are checked.


class Case(NamedTuple):
    ours: Callable
    peers: dict
    check: Callable
    products: int = 0  # The multiply-adds of comparing everything with everything.


def load(name):
    random = np.random.default_rng(1)
    kind, _, width = name.partition("-")
    if kind == "clustered":
        centres = random.normal(size=(100, int(width))) * 5
        return (centres[random.integers(100, size=350_000)] + random.normal(size=(350_000, int(width)))).astype("f4")
    if kind == "blobs":
        centres = random.standard_normal((100, int(width)), np.float32) * 2
        return centres[random.integers(100, size=1_005_000)] + random.standard_normal(
            (1_005_000, int(width)), np.float32
        )
    if kind == "cauchy":
        return random.standard_cauchy((55_000, int(width))).astype("f4")
    if kind == "normal":
        return random.standard_normal((105_000, int(width)), np.float32)
    if kind == "fading":  # Like embeddings: variance falls off as 1 / rank, along directions that are not the axes.
        values = (
            random.standard_normal((55_000, int(width)), np.float32) / np.arange(1, int(width) + 1, dtype="f4") ** 0.5
        )
        return values @ np.linalg.qr(random.standard_normal((int(width),) * 2, np.float32))[0]
    if kind == "heavy":
        return (random.lognormal(0, 1.5, (105_000, int(width))) * 10 ** random.uniform(-2, 3, int(width))).astype("f4")
    if kind == "words":  # Documents of about 60 words, drawn by Zipf's law.
        words = (random.zipf(1.15, 3_000_000) - 1) % 100_000
        counts = scipy.sparse.csr_array((np.ones(len(words)), (random.integers(50_000, size=len(words)), words)))
        return scipy.sparse.csr_array(TfidfTransformer().fit_transform(counts))
    folders = Path(os.environ["NEARKIN_DATA"], "vectors"), Path(os.environ["NEARKIN_VECTORS"])
    vectors = np.load(next(path for folder in folders if (path := folder / f"{name}.npz").exists()))["X"]
    return vectors[random.permutation(len(vectors))]


def split(name, queries, rows=None):
    vectors = load(name)
    return vectors[queries:][:rows], vectors[:queries]


def measure(queries, rows, metric):
    if scipy.sparse.issparse(rows):
        return cosine_distances(queries, rows)
    if metric == "haversine":
        return haversine_distances(np.radians(queries), np.radians(rows)) * 6371.0088
    return cdist(queries, rows, "cityblock" if metric == "manhattan" else metric)


def check_nearest(rows, queries, metric, found, skip=0):
    distances, numbers = (np.asarray(values[:CHECKED]) for values in found)
    truth = measure(queries[:CHECKED], rows, metric)
    np.testing.assert_allclose(distances, np.sort(truth)[:, skip : skip + distances.shape[1]], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, numbers, 1), rtol=1e-9, atol=1e-9)


def rivals(rows, queries, k, metric):
    if scipy.sparse.issparse(rows):
        return peers.sparse_cosine(rows, queries, k)
    if metric == "haversine":
        return peers.on_sphere(rows, queries, k)
    narrow = peers.narrow(rows, queries, k, metric) if rows.shape[1] <= 10 else {}
    return narrow | (peers.wide(rows, queries, k, metric) if rows.shape[1] >= 10 else {})


def race(rows, queries, k=10, metric="euclidean"):
    return Case(
        lambda: Index(rows, metric).search(queries, k),
        rivals(rows, queries, k, metric),
        partial(check_nearest, rows, queries, metric),
        rows.shape[0] * queries.shape[0] * rows.shape[1],
    )


def nearest(name, queries, k=10, metric="euclidean", rows=None):
    return race(*split(name, queries, rows), k, metric)


def awkward(change, name="normal-64"):
    rows, queries = split(name, 2000, 100_000)
    return race(*change(rows.astype(np.float64), queries.astype(np.float64)))


def self_join(name, count):
    rows = load(name)[:count]
    check = partial(check_nearest, rows, rows, "euclidean", skip=1)
    return Case(lambda: Index(rows).search(k=10), rivals(rows, rows, 11, "euclidean"), check)


def within(name, count):
    """The radius is the median distance of the 20th neighbour."""
    rows, queries = split(name, count)
    radius = float(np.median(Index(rows).search(queries[:200], 20).distances[:, -1])) * (1 + 1e-9)

    def check(found):
        for numbers, truth in zip(found.rows, cdist(queries[:CHECKED], rows), strict=False):
            np.testing.assert_array_equal(np.sort(numbers), np.flatnonzero(truth <= radius))

    others = (peers.narrow_within if rows.shape[1] <= 10 else peers.wide_within)(rows, queries, radius)
    return Case(lambda: Index(rows).within(queries, radius), others, check)


def closest_pairs(name, count):
    """The peers have no such search. They find each row's nearest other, which is less than the answer needs."""
    rows = load(name)[:count]

    def check(found):
        truth = cdist(rows[found.first[:CHECKED]], rows)
        np.testing.assert_allclose(found.distances[:CHECKED], truth[np.arange(CHECKED), found.second[:CHECKED]])
        assert found.distances[0] <= np.sort(cdist(rows[:CHECKED], rows))[:, 1].min()

    return Case(lambda: Index(rows).pairs(top=100), rivals(rows, rows, 2, "euclidean"), check)


def one_at_a_time(name, count, metric="euclidean"):
    rows, queries = split(name, count, 100_000)
    index = Index(rows, metric)

    def check(found):
        check_nearest(rows, queries, metric, map(np.concatenate, zip(*found, strict=True)))

    others = peers.one_at_a_time(rows, queries, 10, metric)
    return Case(lambda: [index.search(query[None], 10) for query in queries], others, check)


def _one_wild_row(rows, queries):
    rows[17] = 1e15
    return rows, queries


def _very_wide(queries):
    return race(*np.split(np.random.default_rng(1).standard_normal((5000 + queries, 10_000), "f4"), [5000]))


GROUPS = {
    "Wide": {
        "fashion": partial(nearest, "fashion", 5000),
        "sentences": partial(nearest, "sentences", 5000, metric="cosine"),
        "sift": partial(nearest, "sift", 5000),
        "covertype": partial(nearest, "covertype", 10_000),
    },
    "Narrow": {
        "lidar": partial(nearest, "lidar", 100_000),
        "room": partial(nearest, "room", 50_000),
        "places": partial(nearest, "places", 100_000),
        **{f"clustered-{width}": partial(nearest, f"clustered-{width}", 50_000) for width in (4, 6, 8)},
    },
    **{
        f"k = {k:,}": {
            "sentences": partial(nearest, "sentences", 5000 if k < 1000 else 2000, k, "cosine"),
            "sift": partial(nearest, "sift", 5000 if k < 1000 else 2000, k, rows=100_000),
            "lidar": partial(nearest, "lidar", {1: 100_000, 100: 50_000, 1000: 5000}[k], k),
        }
        for k in (1, 100, 1000)
    },
    "Manhattan": {
        "sift": partial(nearest, "sift", 1000, metric="manhattan", rows=100_000),
        "lidar": partial(nearest, "lidar", 100_000, metric="manhattan"),
    },
    "Heavy tails, mixed units": {f"heavy-{width}": partial(nearest, f"heavy-{width}", 5000) for width in (20, 100)},
    "10 to 30 columns": {f"normal-{width}": partial(nearest, f"normal-{width}", 5000) for width in (10, 16, 30)},
    "Very wide": {
        name: partial(nearest, name, 3000, metric="cosine", rows=50_000)
        for name in ("fading-768", "normal-384", "normal-768")
    },
    "Narrow cosine": {
        f"clustered-{width}": partial(nearest, f"clustered-{width}", 50_000, metric="cosine") for width in (3, 6)
    },
    "A million rows": {"blobs-48": partial(nearest, "blobs-48", 2000)},
    "Self-join": {"sift": partial(self_join, "sift", 30_000), "places": partial(self_join, "places", None)},
    "Radius search": {"sift": partial(within, "sift", 2000), "lidar": partial(within, "lidar", 50_000)},
    "Haversine": {"places": partial(nearest, "places", 100_000, metric="haversine")},
    "Closest pairs": {"sift": partial(closest_pairs, "sift", 30_000), "places": partial(closest_pairs, "places", None)},
    "One query at a time": {
        "sentences": partial(one_at_a_time, "sentences", 100, "cosine"),
        "sift": partial(one_at_a_time, "sift", 100),
        "lidar": partial(one_at_a_time, "lidar", 2000),
    },
    "500 rows": {
        name: partial(nearest, name, 500, metric="cosine" if name == "sentences" else "euclidean", rows=500)
        for name in ("fashion", "sentences", "sift", "covertype", "normal-16", "lidar")
    },
    "Sparse cosine": {"words": partial(nearest, "words", 2000, metric="cosine")},
    "Awkward data": {
        "offset 1e9": partial(awkward, lambda rows, queries: (rows + 1e9, queries + 1e9)),
        "one wild row": partial(awkward, _one_wild_row),
        "far queries": partial(awkward, lambda rows, queries: (rows, queries * 1000)),
        "far queries, sift": partial(awkward, lambda rows, queries: (rows, queries * -1000), "sift"),
        "unlike queries, sift": partial(awkward, lambda rows, queries: (rows, queries[:, ::-1] * 2), "sift"),
        "1e-30 beside 1e30": partial(awkward, lambda *both: (half * np.logspace(-30, 30, 64) for half in both)),
        **{f"cauchy-{width}": partial(nearest, f"cauchy-{width}", 2000) for width in (64, 512)},
        "identical rows": partial(awkward, lambda rows, queries: (rows[np.arange(len(rows)) % 5], queries)),
        "10,000 columns": partial(_very_wide, 2000),
        "the same, 500 queries": partial(_very_wide, 500),
    },
}
