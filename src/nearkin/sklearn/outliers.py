"""LocalOutlierFactor. Its sums are done here, a block at a time: on narrow rows they would rival the search.

Warnings start in scikit-learn's words, which callers filter by.
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin.search.exact import Array
from nearkin.search.vectors import windows
from nearkin.sklearn.searching import Nearest

_LEAST_REACH = 1e-10  # scikit-learn's, which keeps the density of equal rows finite.


def _is_for_new_rows(detector: Any) -> bool:
    if not detector.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False. For the fitted rows, see negative_outlier_factor_."
        )
    return True


class LocalOutlierFactor(Nearest, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor`, with nearkin's search."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score each row by its neighbours' density over its own."""
        self._validate_params()
        count = self._fit(X).n_samples_fit_
        if self.n_neighbors > count:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples ({count}), "
                "so n_neighbors will be set to (n_samples - 1).",
                stacklevel=2,
            )
        self.n_neighbors_ = min(self.n_neighbors, count - 1) or 1
        distances, rows = self.kneighbors(None, self.n_neighbors_)
        self._edges = distances[:, -1].copy()
        reaches = _means(self._edges, rows, distances) + _LEAST_REACH
        self._densities = 1 / reaches
        self.negative_outlier_factor_ = scores = self._scores(reaches, rows)
        self.offset_ = -1.5 if self.contamination == "auto" else np.percentile(scores, 100 * self.contamination)
        if not self.novelty and scores.min() < -1e7:
            warnings.warn(
                "Duplicate values are leading to incorrect results. "
                "Increase the number of neighbors for more accurate results.",
                stacklevel=2,
            )
        return self

    @available_if(_is_for_new_rows)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Array:
        """Minus the local outlier factor of each new row: about -1 if it is ordinary, and lower if it is odd."""
        check_is_fitted(self)
        distances, rows = self.kneighbors(X, self.n_neighbors_)
        return self._scores(_means(self._edges, rows, distances) + _LEAST_REACH, rows)

    def _scores(self, reaches: Array, rows: Array) -> Array:
        dtype = np.float32 if self._fit_X.dtype == np.float32 else np.float64
        return (-reaches * _means(self._densities, rows)).astype(dtype)


def _means(values: Array, rows: Array, floors: Array | None = None) -> Array:
    """The mean of the neighbours' values, each first raised to its floor."""
    sums = np.empty(len(rows))
    for block in windows(rows, 2**14):
        taken = values.take(rows[block])
        sums[block] = np.einsum("ij->i", taken if floors is None else np.maximum(taken, floors[block], out=taken))
    return sums / rows.shape[1]
