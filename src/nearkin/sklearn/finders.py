"""Searches among the fitted rows, with scikit-learn's meaning for each metric."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

from nearkin.search import Index, Neighbors
from nearkin.search.asking import Found
from nearkin.search.exact import EARTH_DIAMETER, Array
from nearkin.search.gaps import GapIndex
from nearkin.search.vectors import Matrix, dense
from nearkin.threads import usable

_SAME_MEANING = ("euclidean", "l2", "manhattan", "l1", "cityblock", "chebyshev", "sqeuclidean")
_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def tuned_metric(metric: Any, p: float | None, parameters: dict[str, Any] | None) -> str | None:
    """The metric's name, if it has a tuned route. For any other, scikit-learn's search is as quick or quicker."""
    given = {name: value for name, value in (parameters or {}).items() if value is not None}
    power = given.pop("p", p)
    if given or not isinstance(metric, str):
        return None
    if metric == "minkowski":
        return _POWERS.get(power)
    return metric if metric in (*_SAME_MEANING, *_ADAPTED) else None


def threads_for(n_jobs: int | None) -> int:
    """By default as many as scikit-learn's brute force would use, so that joblib's workers share the processors."""
    if n_jobs is not None:
        return usable(effective_n_jobs(n_jobs))
    return usable(min((library.num_threads for library in _openmp()), default=None))


@cache
def _openmp() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def finder_for(rows: Matrix, metric: str, threads: int) -> "Finder":
    return _ADAPTED.get(metric, Finder)(rows, metric, threads)


class Finder:
    def __init__(self, rows: Matrix, metric: str, threads: int) -> None:
        self.rows, self.threads = rows, threads
        self._index = self._indexed(metric)

    def _indexed(self, metric: str) -> Any:
        return Index(self.rows, metric, self.threads)

    def nearest(self, queries: Matrix | None, k: int) -> Neighbors:
        return self._index.search(queries, k)

    def within(self, queries: Matrix, radius: float) -> Found:
        return self._index.within_joined(queries, radius)


class _Cosine(Finder):
    """To scikit-learn, a zero vector is at 1 even from another, so all rows tie for it."""

    def nearest(self, queries: Matrix | None, k: int) -> Neighbors:
        distances, rows = super().nearest(queries, k)
        zeros = _zeros(self.rows if queries is None else queries, np.flatnonzero(distances[:, 0] == 0))
        distances[zeros], rows[zeros] = 1, np.arange(k)
        if queries is None:
            rows[zeros] += rows[zeros] >= zeros[:, None]
        return Neighbors(distances, rows)

    def within(self, queries: Matrix, radius: float) -> Found:
        found = super().within(queries, radius)
        ends = np.cumsum(found.counts)
        for query in _zeros(queries, np.unique(owners(found)[found.distances == 0])):
            own = slice(ends[query] - found.counts[query], ends[query])
            found.distances[own] = 1
            found.rows[own].sort()
        return only(found, found.distances <= radius)


def _zeros(matrix: Matrix, suspects: Array) -> Array:
    return suspects[np.ravel((matrix[suspects] != 0).sum(axis=1)) == 0] if len(suspects) else suspects


class _Radians(Finder):
    """Haversine, with radians in and out where an `Index` has degrees and kilometres."""

    _KILOMETRES = EARTH_DIAMETER / 2

    def _indexed(self, metric: str) -> Any:
        return Index(_degrees(self.rows), metric, self.threads)

    def nearest(self, queries: Matrix | None, k: int) -> Neighbors:
        distances, rows = super().nearest(None if queries is None else _degrees(queries), k)
        return Neighbors(distances / self._KILOMETRES, rows)

    def within(self, queries: Matrix, radius: float) -> Found:
        # The boundary is drawn in radians, so that a distance that was reported is within itself.
        counts, distances, rows = super().within(_degrees(queries), radius * self._KILOMETRES * (1 + 1e-15))
        distances /= self._KILOMETRES
        return only(Found(counts, distances, rows), distances <= radius)


def _degrees(radians: Matrix) -> Array:
    """Any angles name a place, so those that run over a pole or round the globe are brought back."""
    degrees = np.degrees(dense(radians))
    if np.abs(degrees[:, 0]).max() > 90.001:
        warnings.warn(
            "haversine takes latitude, then longitude, in radians, but a latitude here is beyond pi/2. "
            "If these are degrees, convert them with numpy.radians.",
            stacklevel=2,
        )
    degrees -= 360 * np.rint(degrees / 360)
    over = np.flatnonzero(np.abs(degrees[:, 0]) > 90)
    degrees[over] = (np.copysign(180, degrees[over]) - degrees[over]) * (1, -1)
    return degrees


class _Gaps(Finder):
    def _indexed(self, metric: str) -> Any:
        return GapIndex(dense(self.rows), self.threads)


_ADAPTED: dict[str, type[Finder]] = {"cosine": _Cosine, "haversine": _Radians, "nan_euclidean": _Gaps}


def owners(found: Found) -> Array:
    """The query that each neighbour was found for."""
    return np.repeat(np.arange(len(found.counts)), found.counts)


def only(found: Found, kept: Array) -> Found:
    if kept.all():
        return found
    dropped = np.searchsorted(np.cumsum(found.counts), np.flatnonzero(~kept), side="right")
    return Found(
        found.counts - np.bincount(dropped, minlength=len(found.counts)), found.distances[kept], found.rows[kept]
    )
