"""`nearkin.fit` as estimators: raw tables in, with the distance and k learned from the target."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import nearkin
from nearkin.errors import NearkinError
from nearkin.search.exact import Array
from nearkin.sklearn.finders import threads_for

if TYPE_CHECKING:
    from nearkin.answers.explanation import Explanation
    from nearkin.model.polling import Answers


class _Learner(BaseEstimator):
    def __init__(
        self,
        k: int | str = "auto",
        *,
        scale: str = "auto",
        metric: Any = "euclidean",
        p: float | None = None,
        weights: str = "auto",
        ties: str = "share",
        columns: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        id: str | None = None,
        kinds: Mapping[str, Any] | None = None,
        column_weights: Mapping[str, float] | None = None,
        balance: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.k, self.scale, self.metric, self.p, self.weights, self.ties = k, scale, metric, p, weights, ties
        self.columns, self.ignore, self.id, self.kinds = columns, ignore, id, kinds
        self.column_weights, self.balance, self.n_jobs = column_weights, balance, n_jobs

    def explain(self, X: Any) -> "list[Explanation]":
        """For each row: the known rows that voted, and each column's share of their distances."""
        check_is_fitted(self)
        return self.model_.explain(self._table(X, reset=False))

    def _table(self, X: Any, *, reset: bool) -> Any:
        """Frames and lists of dicts stay as they are, since each column has a type of its own."""
        if not (hasattr(X, "columns") or (isinstance(X, list) and X and isinstance(X[0], Mapping))):
            cells = np.array(X, object) if isinstance(X, list | tuple) else X
            X = check_array(cells, dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        X = validate_data(self, X, skip_check_array=True, reset=reset)
        by_place = not reset and self.model_.request.table.bare and hasattr(X, "columns")
        return np.asarray(X) if by_place else X

    def _target(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise NearkinError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return column_or_1d(check_array(y, dtype=dtype, ensure_2d=False, estimator=self, input_name="y"), warn=True)

    def _learn(self, X: Any, target: Array, name: Any, sample_weight: Any, task: str) -> None:
        import polars as pl

        table, options = self._table(X, reset=True), self.get_params(deep=False)
        if sample_weight is not None:
            sample_weight = np.full(len(target), sample_weight) if np.isscalar(sample_weight) else sample_weight
            sample_weight = column_or_1d(sample_weight, dtype=np.float64, input_name="sample_weight")
            if not sample_weight.any():
                raise NearkinError("Every sample weight is zero, so no row can vote.")
        check_consistent_length(table, target, sample_weight)
        named = pl.Series(name if isinstance(name, str) else "target", target.tolist(), strict=False)
        if named.dtype == pl.String:  # As levels, labels are not tidied: each is a class, even "n/a".
            named = named.cast(pl.Enum(named.unique().sort()))
        options["threads"] = threads_for(options.pop("n_jobs"))
        self.model_ = nearkin.fit(table, named, task=task, row_weights=sample_weight, **options)

    def _answers(self, X: Any, *, shares: bool = False) -> "Answers":
        check_is_fitted(self)
        model, table = self.model_.asked(None if X is None else self._table(X, reset=False), itself=False)
        return model.pollster.answers(table, shares=shares)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class NearkinClassifier(ClassifierMixin, _Learner):
    """A classifier for tables as they are, text and gaps included. The parameters are the options of `nearkin.fit`.

    Once fitted, `model_` is the `nearkin.Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distance and k. A row's weight says how many copies of it there are."""
        labels = self._target(y, None)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        self._learn(X, labels, getattr(y, "name", None), sample_weight, "classify")
        # The model has its own order of classes, and lacks those that have no weight.
        self._places = np.searchsorted(self.classes_, labels[self.model_.pollster.target.examples])
        return self

    def predict(self, X: Any) -> Array:
        """The class that wins each row's vote. With `X=None`, for each fitted row without itself."""
        winners = self._answers(X).values
        return self.classes_[self._places[winners]]

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`."""
        shares = self._answers(X, shares=True).shares
        every = np.zeros((len(shares), len(self.classes_)))
        every[:, self._places] = shares
        return every


class NearkinRegressor(RegressorMixin, _Learner):
    """A regressor for tables as they are, text and gaps included. The parameters are the options of `nearkin.fit`.

    Once fitted, `model_` is the `nearkin.Model`, whose `predict` also gives an interval.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distance and k. A row's weight says how many copies of it there are."""
        self._learn(X, self._target(y, np.float64), getattr(y, "name", None), sample_weight, "regress")
        return self

    def predict(self, X: Any) -> Array:
        """The weighted mean of each row's neighbours. With `X=None`, for each fitted row without itself."""
        return self._answers(X).values
