"""The index: every query against every row, block by block."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.threads import in_threads, usable

Array = NDArray[Any]


class Neighbors(NamedTuple):
    distances: Any
    rows: Any


class Pairs(NamedTuple):
    first: Array
    second: Array
    distances: Array


def _matrix(values: Any) -> Array:
    matrix = np.array(values.toarray() if hasattr(values, "toarray") else values, np.float64, ndmin=2)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise NearkinError("Vectors must be a 2-D array with no NaN or infinity.")
    return matrix


def _between(queries: Array, vectors: Array, metric: Any, options: dict[str, Any]) -> Array:
    from scipy.spatial.distance import cdist

    if metric == "haversine":
        a, b = np.radians(queries)[:, None], np.radians(vectors)[None]
        half = np.sin((a - b) / 2) ** 2
        chord = np.sqrt(half[..., 0] + np.cos(a[..., 0]) * np.cos(b[..., 0]) * half[..., 1])
        return np.asarray(2 * 6371.0088 * np.arcsin(np.minimum(chord, 1)))
    found: Array = cdist(queries, vectors, "cityblock" if metric == "manhattan" else metric, **options)
    if metric == "cosine":
        found[np.isnan(found)] = 1
        found[np.ix_(~queries.any(axis=1), ~vectors.any(axis=1))] = 0
        found[found < 1e-15] = 0
    return found


def distance(first: Any, second: Any, metric: Any = "euclidean", **options: Any) -> float:
    return float(_between(_matrix(first), _matrix(second), metric, options)[0, 0])


def identical_rows(vectors: Any) -> tuple[Array, Array]:
    """The first row of each group of identical rows, and each row's group. Groups go by first appearance."""
    matrix = np.ascontiguousarray(_matrix(vectors) + 0.0)
    _, first, group = np.unique(matrix.view(f"V{matrix.shape[1] * 8}").ravel(), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[group]


class Index:
    """Exact nearest neighbours among `vectors`."""

    def __init__(self, vectors: Any, metric: Any = "euclidean", threads: int | None = None, **options: Any) -> None:
        self._vectors, self.metric, self._threads, self._options = _matrix(vectors), metric, usable(threads), options

    def __len__(self) -> int:
        return len(self._vectors)

    def _blocks(self, queries: Array) -> Iterator[slice]:
        step = max(1, 2**20 // len(self))
        return (slice(start, start + step) for start in range(0, len(queries), step))

    def search(self, queries: Any = None, k: int = 10, *, where: Any = None) -> Neighbors:
        asked = self._vectors if queries is None else _matrix(queries)
        allowed = np.ones(len(self), bool) if where is None else np.asarray(where, bool)
        if not 1 <= k <= allowed.sum() - (queries is None):
            raise NearkinError(f"k = {k} is more than the rows available.")
        distances, rows = np.empty((len(asked), k)), np.empty((len(asked), k), np.int64)

        def answer(block: slice) -> None:
            found = _between(asked[block], self._vectors, self.metric, self._options)
            found[:, ~allowed] = np.inf
            if queries is None:
                np.fill_diagonal(found[:, block], np.inf)
            query, row = np.nonzero(found <= np.partition(found, k - 1)[:, k - 1 : k])
            order = np.lexsort((found[query, row], query))
            rows[block] = row[order[np.searchsorted(query, np.arange(len(found)))[:, None] + np.arange(k)]]
            distances[block] = np.take_along_axis(found, rows[block], 1)

        in_threads(answer, self._blocks(asked), self._threads)
        return Neighbors(distances, rows)

    def within(self, queries: Any, radius: float) -> Neighbors:
        asked, distances, rows = _matrix(queries), [], []
        for block in self._blocks(asked):
            for found in _between(asked[block], self._vectors, self.metric, self._options):
                near = np.flatnonzero(found <= radius)
                rows.append(near[np.argsort(found[near], kind="stable")])
                distances.append(found[rows[-1]])
        return Neighbors(distances, rows)

    def pairs(self, top: int | None = None, *, radius: float | None = None) -> Pairs:
        if radius is None:
            top = top or 10
            nearest = np.sort(self.search(k=min(top, len(self) - 1)).distances, axis=None)
            radius = nearest[min(2 * top, len(nearest)) - 1]
        found = self.within(self._vectors, radius)
        first = np.repeat(np.arange(len(self)), [len(rows) for rows in found.rows])
        second, distances = np.concatenate(found.rows), np.concatenate(found.distances)
        order = np.lexsort((second, first, distances))
        order = order[first[order] < second[order]][:top]
        return Pairs(first[order], second[order], distances[order])

    def add(self, vectors: Any) -> None:
        self._vectors = np.vstack([self._vectors, _matrix(vectors)])

    def save(self, path: str | PathLike[str]) -> None:
        from nearkin import store

        store.save(path, "index", {"metric": self.metric, "options": self._options}, {"vectors": self._vectors})

    @classmethod
    def restore(cls, saved: Any) -> "Index":
        return cls(saved.arrays["vectors"], saved.settings["metric"], **saved.settings["options"])
