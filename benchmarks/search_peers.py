"""The peers of the search benchmark, each at its best: input is converted and normalised before the clock starts.

Each function gives a dict from a peer's name to a call that builds its index and answers every query.
"""

import faiss
import numpy as np
import pykdtree.kdtree
import pynanoflann
import scipy.spatial
import sklearn.neighbors

from nearkin.threads import usable

try:
    import sklearnex.neighbors as intel
except ImportError:  # It exists only for x86-64.
    intel = None

THREADS = usable(None)


def as_float32(*matrices, unit=False):
    matrices = [np.ascontiguousarray(matrix, np.float32) for matrix in matrices]
    return [matrix / np.linalg.norm(matrix, axis=1, keepdims=True) for matrix in matrices] if unit else matrices


def wide(rows, queries, k, metric="euclidean"):
    rows, queries = as_float32(rows, queries, unit=metric == "cosine")
    kind = {"euclidean": faiss.METRIC_L2, "cosine": faiss.METRIC_INNER_PRODUCT, "manhattan": faiss.METRIC_L1}[metric]
    settings = {"n_neighbors": k, "algorithm": "brute", "metric": "manhattan" if metric == "manhattan" else "euclidean"}
    peers = {
        "FAISS": lambda: faiss.knn(queries, rows, k, kind),
        "scikit-learn": lambda: sklearn.neighbors.NearestNeighbors(**settings).fit(rows).kneighbors(queries),
    }
    if intel:
        peers["intelex"] = lambda: intel.NearestNeighbors(**settings).fit(rows).kneighbors(queries)
    return peers


def narrow(rows, queries, k, metric="euclidean"):
    if metric == "cosine":
        return narrow(*as_float32(rows, queries, unit=True), k)

    def nanoflann():
        tree = pynanoflann.KDTree(n_neighbors=k, metric="l1" if metric == "manhattan" else "l2")
        tree.fit(rows)
        return tree.kneighbors(queries, n_jobs=THREADS)

    peers = {
        "pynanoflann": nanoflann,
        "SciPy": lambda: _scipy_tree(rows).query(queries, k, p=1 if metric == "manhattan" else 2, workers=THREADS),
    }
    if metric == "euclidean":
        peers["pykdtree"] = lambda: pykdtree.kdtree.KDTree(rows).query(queries, k)
    return peers


def _scipy_tree(rows):
    return scipy.spatial.cKDTree(rows, balanced_tree=False, compact_nodes=False)


def on_sphere(rows, queries, k):
    """The k-d trees have no haversine, so they get points on the unit sphere and are spared the kilometres."""

    def unit(degrees):
        latitude, longitude = np.radians(degrees).T
        return np.column_stack(
            [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
        )

    return narrow(unit(rows), unit(queries), k)


def wide_within(rows, queries, radius):
    rows, queries = as_float32(rows, queries)

    def flat():
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        return index.range_search(queries, radius**2)

    finder = sklearn.neighbors.NearestNeighbors(radius=radius, algorithm="brute")
    return {"FAISS": flat, "scikit-learn": lambda: finder.fit(rows).radius_neighbors(queries)}


def narrow_within(rows, queries, radius):
    def nanoflann():
        tree = pynanoflann.KDTree(radius=radius)
        tree.fit(rows)
        return tree.radius_neighbors(queries, n_jobs=THREADS)

    return {
        "pynanoflann": nanoflann,
        "SciPy": lambda: _scipy_tree(rows).query_ball_point(queries, radius, workers=THREADS),
    }


def one_at_a_time(rows, queries, k, metric="euclidean"):
    """Here the index is built before the clock starts."""
    rows, queries = as_float32(rows, queries, unit=metric == "cosine")
    if rows.shape[1] <= 10:
        indexes = {"pykdtree": pykdtree.kdtree.KDTree(rows).query, "SciPy": _scipy_tree(rows).query}
    else:
        flat = (faiss.IndexFlatIP if metric == "cosine" else faiss.IndexFlatL2)(rows.shape[1])
        flat.add(rows)
        indexes = {"FAISS": flat.search}
    return {name: lambda ask=ask: [ask(query[None], k) for query in queries] for name, ask in indexes.items()}


def sparse_cosine(rows, queries, k):
    finder = sklearn.neighbors.NearestNeighbors(n_neighbors=k, metric="cosine", n_jobs=THREADS)
    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    return {"scikit-learn": lambda: finder.fit(rows).kneighbors(queries)}
