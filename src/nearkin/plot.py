"""The report's figures, for Python. Each function gives a matplotlib `Figure`, to show in a notebook or to save."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

from nearkin.errors import NearkinError
from nearkin.jobs.evaluation import Evaluation
from nearkin.model import Model
from nearkin.options import count
from nearkin.page import columns, figures
from nearkin.page.accuracy import evaluated
from nearkin.page.cases import NEIGHBOURS_WITHOUT_TARGET, Cases
from nearkin.page.chart import Chart
from nearkin.page.findings import Findings
from nearkin.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["confusion", "errors", "importance", "map", "predictions", "scaling"]


def map(model: Model, new: Any = None, *, row: int | None = None, k: int | None = None) -> "Figure":
    """The known rows by class or amount (without a target, the outliers stand out), and the first 100 new ones.

    `row` joins that row of `new`, or else of the model's own table, to its neighbours; a single new row is joined
    anyway. `k` stands in for the model's own, in those lines and in the decision regions.
    """
    model, table = _checked(model).asked(new)
    rows, known = len(model.request.table if table is None else table), len(model.decided.rows)
    if row is not None and not (isinstance(row, Integral) and 0 <= row < rows):
        raise NearkinError(f"There is no row {row!r}: there are {counted(rows, 'row')}, counted from 0.")
    if k is None:
        k = model.k if model.target else max(1, min(NEIGHBOURS_WITHOUT_TARGET, known - 1))
    elif count("k", k) > known:
        raise NearkinError(f"k is {k}, but the model has only {counted(known, 'known row')}.")
    cases = Cases.of(model, table, None if row is None else [row], [k])
    lines = len(cases.each) == 1 and (row is not None or not cases.known)
    outliers = Findings.of(model).outliers if model.target is None else ()
    return figures.field(Chart.of(model, cases, outliers), cases, k, lines=lines)


def errors(model: Model) -> "Figure":
    """Error against k on held-out rows, with the model's k marked."""
    if not (curve := _checked(model).pollster.choice.curve):
        raise NearkinError("There is only one known row, so no k could be tried.")
    return figures.errors(curve, model.k, model.task)


def importance(model: Model) -> "Figure":
    """Each column's share of the model's distance between typical rows."""
    return figures.importance(_shared_out(columns.importance(_checked(model))))


def scaling(model: Model) -> "Figure":
    """Each column's share of the distance, before and after scaling."""
    shares = columns.Scaling.of(_checked(model))
    _shared_out(shares.before)
    return figures.scaling(shares)


def confusion(evaluation: Evaluation | Model) -> "Figure":
    """Held-out rows by actual and predicted class. A model is evaluated as the report would."""
    return figures.confusion(_evaluation(evaluation, "classify", instead="predictions"))


def predictions(evaluation: Evaluation | Model) -> "Figure":
    """Predicted against actual amounts, for held-out rows. A model is evaluated as the report would."""
    return figures.predictions(_evaluation(evaluation, "regress", instead="confusion"))


def _checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise NearkinError(
            f"A plot is drawn from a model, not from a {type(model).__name__}. Make one with nearkin.fit."
        )
    model.require_rows("be plotted")
    return model


def _shared_out(shares: dict[str, float]) -> dict[str, float]:
    if not shares:
        raise NearkinError("This model's metric cannot be shared out among the columns. Euclidean and Manhattan can.")
    return shares


def _evaluation(given: Evaluation | Model, task: str, instead: str) -> Evaluation:
    if (given if isinstance(given, Evaluation) else _checked(given)).task != task:
        raise NearkinError(f"The task for {given.target!r} is to {given.task}, so use nearkin.plot.{instead}.")
    return given if isinstance(given, Evaluation) else evaluated(given)
