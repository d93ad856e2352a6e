"""The estimators that vote within a radius. Both read scikit-learn's private `_y`, the checked targets."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from nearkin.errors import NearkinError
from nearkin.search.exact import Array
from nearkin.sklearn.searching import Within
from nearkin.sklearn.voting import padded, vote_of


class RadiusNeighborsClassifier(Within, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier`, with nearkin's search."""

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. With `X=None`, for each fitted row without itself."""
        if callable(self.weights) or not self._tuned:  # Its compiled vote searches for itself, and is quicker.
            return super().predict_proba(X)
        found, outputs = self._within(X, None), self.classes_ if self.outputs_2d_ else [self.classes_]
        tables, codes = [np.zeros((len(found.counts), len(own))) for own in outputs], self._y.reshape(len(self._y), -1)
        if len(lonely := np.flatnonzero(found.counts == 0)):
            if self.outlier_label_ is None:
                raise NearkinError(
                    f"No neighbors found for test samples {lonely}. Widen the radius, or set outlier_label for them."
                )
            for shares, classes, label in zip(tables, outputs, self.outlier_label_, strict=True):
                shares[lonely] = classes == label
                if not shares[lonely[0]].any():
                    warnings.warn(f"Outlier label {label} is not in training classes. Its shares are 0.", stacklevel=2)
        for queries, distances, rows in padded(found):
            for shares, own in zip(tables, codes.T, strict=True):
                shares[queries] = vote_of(distances, own[rows], self.weights, shares.shape[1]).shares
        return tables if self.outputs_2d_ else tables[0]


class RadiusNeighborsRegressor(Within, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor`, with nearkin's search."""

    _y: Array

    def _fit(self, X: Any, y: Any = None) -> Self:
        super()._fit(X, y)
        if self._y.dtype.kind != "f":  # Else there is no NaN to predict.
            self._y = self._y.astype(np.float64)
        return self

    def predict(self, X: Any) -> Array:
        """The mean target of the rows in range, or NaN. With `X=None`, for each fitted row without itself."""
        if callable(self.weights):
            return super().predict(X)
        found, targets = self._within(X, None), self._y.reshape(len(self._y), -1)
        dtype = np.float64 if self.weights == "distance" else targets.dtype
        means = np.full((len(found.counts), targets.shape[1]), np.nan, dtype)
        for queries, distances, rows in padded(found):
            for output, own in enumerate(targets.T):
                means[queries, output] = vote_of(distances, own[rows].astype(np.float64), self.weights).unadjusted
        if not found.counts.all():  # In scikit-learn's words, which callers filter by.
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=2
            )
        return means.reshape(-1, *self._y.shape[1:])
