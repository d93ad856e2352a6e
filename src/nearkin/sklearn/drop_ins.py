"""The classes and functions of `sklearn.neighbors` that need only their search replaced."""

from typing import Any, Self

import numpy as np
from sklearn import config_context, neighbors

from nearkin.search.exact import Array
from nearkin.sklearn.searching import Nearest, Within

_FEW_CLASSES = 64  # With more, a table of every class's share costs more than finding each row's mode.


class NearestNeighbors(Nearest, Within, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, with nearkin's search."""


class KNeighborsClassifier(Nearest, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`, with nearkin's search."""

    classes_: Any

    def _fit(self, X: Any, y: Any = None) -> Self:
        """scikit-learn's checks list the distinct labels twice, slowly, unless their dtype carries the list."""
        dtype = getattr(y, "dtype", None)
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biu" and y.ndim == 1):
            return super()._fit(X, y)
        labels = np.asarray(y)
        distinct, _ = np.unique(labels, return_counts=True)  # With counts it sorts, which is the quicker way.
        super()._fit(X, labels.view(np.dtype(dtype, metadata={"unique": distinct})))
        self.classes_ = distinct  # Without the list, which predictions would otherwise carry too.
        return self

    def predict(self, X: Any) -> Array:
        """The class with the most votes, or the first of several. With `X=None`, for each fitted row without itself."""
        if self._tuned and not self.outputs_2d_ and len(self.classes_) <= _FEW_CLASSES:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        with self._by_kneighbors():
            return super().predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. With `X=None`, for each fitted row without itself."""
        with self._by_kneighbors():
            return super().predict_proba(X)

    def _by_kneighbors(self) -> Any:
        """scikit-learn's compiled classifier would search for itself. Without it, the vote is on what we find."""
        return config_context(enable_cython_pairwise_dist=False if self._tuned else None)


class KNeighborsRegressor(Nearest, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`, with nearkin's search."""


class KNeighborsTransformer(Nearest, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`, with nearkin's search."""


class RadiusNeighborsTransformer(Within, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`, with nearkin's search."""


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.kneighbors_graph`, with nearkin's search."""
    settings = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    fitted = X if hasattr(X, "get_params") else NearestNeighbors(n_neighbors=n_neighbors, **settings).fit(X)
    return neighbors.kneighbors_graph(fitted, n_neighbors, mode=mode, include_self=include_self, **settings)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.radius_neighbors_graph`, with nearkin's search."""
    settings = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    fitted = X if hasattr(X, "get_params") else NearestNeighbors(radius=radius, **settings).fit(X)
    return neighbors.radius_neighbors_graph(fitted, radius, mode=mode, include_self=include_self, **settings)
