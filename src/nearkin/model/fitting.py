"""From a table to a model."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.answers import Voters
from nearkin.answers.voters import TIE
from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.learn import Choice, Known, Order, canonical_order, choose
from nearkin.model.cautions import drowning, point_out
from nearkin.model.request import Request
from nearkin.model.target import Target
from nearkin.space import Array, Column, FixedSpace, Metric, Space
from nearkin.space.columns import spelled
from nearkin.space.fixed import is_one_place
from nearkin.threads import single_blas, usable
from nearkin.wording import counted


@dataclass(frozen=True)
class Fit:
    """Everything that a fit decided. With the request, it is all that a saved model holds."""

    rows: Array
    """The known rows' numbers in the table; in canonical order, where there is a target."""
    space: Space
    left_out: dict[str, str]
    target: Target | None = None
    choice: Choice | None = None
    warning: str | None = None
    """What every explanation should say."""
    twins: Array | None = None
    """As in `Order`."""

    @property
    def distinct(self) -> Array:
        """The known rows, less the repeats that were taken for copies. Those come last."""
        return self.rows if self.twins is None else self.rows[: self.twins.max() + 1]

    def sample(self, most: int) -> Array:
        """A fair sample of the known rows, in no order. With a target, they are shuffled already."""
        return (self.rows if self.target else np.random.default_rng(0).permutation(self.rows))[:most]

    def known(self, request: Request, *, cells: bool = True) -> Known:
        """Without `cells`, its frame is empty, which saves a copy of the table."""
        assert self.target is not None
        return _known(request, self.rows, self.target, self.space.columns if cells else [], self.twins)


@dataclass(frozen=True)
class Problem:
    """What there is to learn from, and to learn."""

    columns: list[Column]
    left_out: dict[str, str]
    target: Target
    order: Order
    known: Known

    @classmethod
    def of(cls, request: Request, divider: Column | None = None) -> "Problem":
        """`divider` is a further column that tells rows apart."""
        table, options, rows = request.table, request.options, request.known_rows()
        target = Target(request.target_column(rows), np.zeros(0, np.int64), request.from_file)
        columns, left_out = request.columns(rows)
        weights = options.row_weights and Column(options.row_weights, "number")
        telling = {column.name: column for column in (divider, weights, *columns, target.column) if column}
        order = canonical_order(list(telling.values()), table.frame[rows, list(telling)], usable(options.threads))
        rows = rows[order.rows]
        if target.task == "classify":
            levels = order.levels[target.name]
            if options.ties == "first":
                levels = spelled(table.frame[target.name][rows].unique().sort()).to_list()
            target = target.with_classes(table, rows, levels)
        what = f"one of {counted(len(target.examples), 'class')}" if len(target.examples) else "an amount"
        note(f"Predicting {target.name!r} as {what} ({target.task}), from {counted(len(rows), 'known row')}.")
        known = _known(request, rows, target, [column.name for column in columns], order.twins)
        point_out(known, columns, target.name)
        return cls(columns, left_out, target, order, known)


def fitted(request: Request) -> tuple[Fit, Voters | None]:
    options = request.options
    if request.target is None:
        columns, left_out = request.columns(rows := request.known_rows())
        plain = FixedSpace.fit(columns, request.table.frame[rows], request.scale, Metric(options.metric, options.p))
        fit = Fit(rows, plain, left_out)
        return replace(fit, warning=drowning(plain, request.table.frame[fit.sample(500)])), None
    problem = Problem.of(request)
    known = problem.known
    if options.k != "auto" and int(options.k) > known.targets.copies.sum() * (1 + TIE):
        raise NearkinError(f"k is {options.k}, but {request.table.name} has only {counted(len(known), 'known row')}.")
    with single_blas():
        space, choice, voters = choose(known, problem.columns, problem.order, _scale(request, problem.columns), options)
    note(f"Distance: {described(space)}. k = {choice.rule.k}, with {choice.rule.weights} weights.")
    warning = drowning(space, known.frame)
    return Fit(known.rows, space, problem.left_out, problem.target, choice, warning, known.twins), voters


def _scale(request: Request, columns: list[Column]) -> str:
    """Nothing is learned for a place alone, which has its kilometres, nor where there is text."""
    if request.scale == "auto" and (texts := [column.name for column in columns if column.kind == "text"]):
        note(f"Since {texts[0]!r} is compared as text, the distance is not learned from the target.", warn=True)
        return "standard"
    return "standard" if is_one_place(columns) and request.scale == "auto" else request.scale


def _known(request: Request, rows: Array, target: Target, columns: list[str], twins: Array | None) -> Known:
    targets = target.of_rows(request.table, rows, request.copies(), request.options.balance)
    return Known(request.table.frame[rows, columns] if columns else pl.DataFrame(), targets, rows, twins)


def described(space: Space) -> str:
    if not isinstance(space, FixedSpace):
        return "learned from the target"
    if space.metric.name in ("gower", "kilometres"):
        return str(space.metric.name)
    metric = getattr(space.metric.name, "__name__", space.metric.name)
    return f"{metric}, {'unscaled' if space.scale == 'none' else f'with {space.scale} scaling'}"
