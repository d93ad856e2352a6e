"""Mixins that put a finder in place of a scikit-learn estimator's own search.

Of its private names they use `_fit`, which every `fit` calls, and `_fit_X`, the checked rows. Where there is no
finder, or an argument is wrong, scikit-learn's own method answers or says why not.
"""

from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree
from sklearn.utils.validation import validate_data

from nearkin.errors import NearkinError
from nearkin.search.asking import Found
from nearkin.search.exact import Array
from nearkin.search.vectors import Matrix
from nearkin.sklearn.finders import Finder, finder_for, only, owners, threads_for, tuned_metric


class _Searching:
    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    p: float | None
    _fit_X: Matrix
    _tuned: str | None = None
    _finder: Finder | None = None

    @property
    def _upstream(self) -> Any:
        return super()

    def _fit(self, X: Any, y: Any = None) -> Self:
        algorithm, metric = self.algorithm, tuned_metric(self.metric, self.p, self.metric_params)
        refused = algorithm != "auto" and self.metric not in VALID_METRICS[algorithm]
        if refused or isinstance(X, KDTree | BallTree):
            metric = None
        self.algorithm = "brute" if metric else algorithm  # So that no tree is built only to be ignored.
        try:
            self._upstream._fit(X, y)
        finally:
            self.algorithm = algorithm
        if metric == "haversine" and self._fit_X.shape[1] != 2:
            metric = None
            self._upstream._fit(X, y)  # Its tree would have refused these.
        self._tuned, self._finder = metric, None
        self._current_finder()
        return self

    def _current_finder(self) -> Finder | None:
        """It is made again after unpickling, and when the number of threads has changed."""
        if self._tuned:
            threads = threads_for(self.n_jobs)
            if self._finder is None or self._finder.threads != threads:
                self._finder = finder_for(self._fit_X, self._tuned, threads)
        return self._finder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    def _queries(self, X: Any) -> Matrix:
        finite = "allow-nan" if self._tuned == "nan_euclidean" else True
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=finite, reset=False)


class Nearest(_Searching):
    n_neighbors: int

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and numbers of the nearest fitted rows: nearest first, and equal distances by row.

        Without `X`, those of each fitted row, itself left out.
        """
        finder, k = self._current_finder(), self.n_neighbors if n_neighbors is None else n_neighbors
        if not (finder and isinstance(k, Integral) and 0 < k <= finder.rows.shape[0] - (X is None)):
            return self._upstream.kneighbors(X, n_neighbors, return_distance)
        distances, rows = finder.nearest(None if X is None else self._queries(X), int(k))
        return (distances, rows) if return_distance else rows


class Within(_Searching):
    radius: float

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each row of `X`, the distances and numbers of the fitted rows within `radius`, always nearest first.

        `radius` is one number, or one for each row. Without `X`, those of each fitted row, itself left out.
        """
        if not self._tuned or (sort_results and not return_distance):
            return self._upstream.radius_neighbors(X, radius, return_distance, sort_results)
        counts, distances, rows = self._within(X, radius)
        return (_split(distances, counts), _split(rows, counts)) if return_distance else _split(rows, counts)

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same neighbours as a CSR matrix, of ones or, with `mode="distance"`, of distances."""
        if not self._tuned or mode not in ("connectivity", "distance"):
            return self._upstream.radius_neighbors_graph(X, radius, mode, sort_results)
        counts, distances, rows = self._within(X, radius)
        entries = distances if mode == "distance" else np.ones(len(rows))
        kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
        return kind((entries, rows, np.append(0, np.cumsum(counts))), (len(counts), self._fit_X.shape[0]))

    def _within(self, X: Any, radius: Any) -> Found:
        if not (finder := self._current_finder()):
            distances, rows = self._upstream.radius_neighbors(X, radius, sort_results=True)
            return Found(np.fromiter(map(len, rows), np.int64), np.concatenate(distances), np.concatenate(rows))
        radii = np.ravel(self.radius if radius is None else radius)
        queries = finder.rows if X is None else self._queries(X)
        if len(radii) not in (1, queries.shape[0]) or radii.dtype.kind not in "fiu" or not (radii >= 0).all():
            raise NearkinError(f"radius must be a number from 0 up, or one for each of the {queries.shape[0]} rows.")
        found = finder.within(queries, float(radii[0])) if len(radii) == 1 else _within_each(finder, queries, radii)
        return only(found, found.rows != owners(found)) if X is None else found


def _within_each(finder: Finder, queries: Matrix, radii: Array) -> Found:
    """Radii of about one size are searched together, at the largest of them."""
    with np.errstate(divide="ignore"):
        sizes, pieces = np.floor(4 * np.log2(radii)), []
    for size in np.unique(sizes):
        some = np.flatnonzero(sizes == size)
        found = finder.within(queries[some], float(radii[some].max()))
        found = only(found, found.distances <= radii[some][owners(found)])
        pieces.append((some[owners(found)], found.distances, found.rows))
    asked, distances, rows = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(asked, kind="stable")
    return Found(np.bincount(asked, minlength=len(radii)), distances[order], rows[order])


def _split(values: Array, counts: Array) -> Array:
    runs = pairwise([0, *np.cumsum(counts).tolist()])
    return np.fromiter((values[start:stop] for start, stop in runs), object, len(counts))
