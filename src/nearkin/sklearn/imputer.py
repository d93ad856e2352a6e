"""KNNImputer: each gap is filled from the nearest rows that have its column."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import impute
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from nearkin.search.exact import Array
from nearkin.search.gaps import GapIndex
from nearkin.sklearn.finders import threads_for
from nearkin.sklearn.voting import vote_of

_NEIGHBORS_AT_ONCE = 2**22


class KNNImputer(impute.KNNImputer):
    """`sklearn.impute.KNNImputer`, with nearkin's search."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows that will lend their values."""
        super().fit(X, y)
        self._donors = self._indexed()
        return self

    def _indexed(self) -> GapIndex:
        return GapIndex(np.where(self._gaps(self._fit_X), np.nan, self._fit_X), threads_for(None))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_donors"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit_X" in state:
            self._donors = self._indexed()

    def transform(self, X: Any) -> Any:
        """`X` with its gaps filled. A row that shares no column with any donor gets the column's mean."""
        if callable(self.metric):
            return super().transform(X)
        check_is_fitted(self)
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        table = validate_data(
            self, X, dtype=FLOAT_DTYPES, ensure_all_finite=finite, copy=self.copy, force_writeable=True, reset=False
        )
        gaps, kept = self._gaps(table), self._donors.counts > 0
        needy = np.flatnonzero(gaps[:, kept].any(axis=1))
        step = max(1, _NEIGHBORS_AT_ONCE // (table.shape[1] * min(self.n_neighbors, len(self._donors.rows))))
        for start in range(0, len(needy), step):
            some = needy[start : start + step]
            owners, columns = np.nonzero(gaps[some] & kept)
            table[some[owners], columns] = self._lent(np.where(gaps[some], np.nan, table[some]), owners, columns)
        if self.keep_empty_features:
            table[:, ~kept] = 0
        elif not kept.all():
            table = table[:, kept]
        return np.hstack([table, self.indicator_.transform(gaps)]) if self.add_indicator else table

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives, empty ones included if they are kept."""
        names = super().get_feature_names_out(input_features)
        if not self.keep_empty_features:
            return names
        indicators = names[np.count_nonzero(self._donors.counts) :]
        return np.concatenate([OneToOneFeatureMixin.get_feature_names_out(self, input_features), indicators])

    def _gaps(self, table: Array) -> Array:
        marker = self.missing_values
        return np.isnan(table) | (table == marker if isinstance(marker, Real) else False)

    def _lent(self, queries: Array, owners: Array, columns: Array) -> Array:
        """A value for each gap, which is in one of the `columns` of the query that owns it."""
        donors, values = self._donors, np.empty(len(columns))
        distances, rows = donors.having(queries, owners, columns, min(self.n_neighbors, int(donors.counts.max())))
        order = np.argsort(columns, kind="stable")
        for gaps in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
            column = columns[gaps[0]]
            values[gaps], near, k = donors.means[column], gaps[~np.isnan(distances[gaps, 0])], donors.counts[column]
            if len(near):
                with np.errstate(invalid="ignore"):  # A function may give every donor the weight 0.
                    voted = vote_of(distances[near, :k], donors.rows[rows[near, :k], column], self.weights).unadjusted
                values[near] = np.where(np.isnan(voted), values[near], voted)
        return values
