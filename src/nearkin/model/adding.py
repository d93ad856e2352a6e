"""More known rows, under the same distance."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.model.arrays import as_column, with_column
from nearkin.model.fitting import Fit
from nearkin.model.request import Request
from nearkin.model.target import Target
from nearkin.space import Array
from nearkin.tables import Table, concat, load_table
from nearkin.tables.values import as_text

_BEYOND_CHANCE = 20


def with_rows(request: Request, fit: Fit, more: Table, target: Any, row_weights: Any) -> tuple[Request, Fit]:
    """`target` and `row_weights` are arrays, which stand in for those columns. Without a weight, a row has the mean."""
    weights = request.options.row_weights
    if weights is not None and row_weights is None and weights not in more.formats:
        row_weights = np.full(len(more), request.table.frame[weights][fit.rows].cast(pl.Float64).mean())
    for values, name, what in ((target, request.target, "target"), (row_weights, weights, "row_weights")):
        if values is not None:
            if name is None:
                raise NearkinError(f"This model was fitted without {what}, so added rows cannot have any.")
            more = with_column(more, as_column(more, values, what), name)
    more = load_table(more, formats=request.table.formats)
    if fit.target and fit.target.task == "classify" and fit.target.name in more.formats:
        request, more = _past_two_classes(request, fit.target, more)
    more.require([*fit.space.columns, *filter(None, [request.target])])
    if not len(more):
        return request, fit
    before, request = len(request.table), replace(request, table=concat(request.table, more))
    table = request.table
    added = before + replace(request, table=table.take(slice(before, None))).known_rows()
    frame = table.frame[added]
    fit.space.encode(frame)  # Any error in the rows is raised now, while the model is still whole.
    fit = replace(_with_known(fit, added, table), space=fit.space.widened(frame))
    if fit.target is None or fit.choice is None:
        return request, fit
    goal, rule = fit.target, fit.choice.rule
    if goal.task == "classify":
        unseen = added[goal.column.codes(frame, goal.levels(table)) == len(goal.examples)]
        goal = goal.with_classes(table, unseen, goal.column.levels(table.frame[unseen]))
        if rule.ties == "first":
            goal = replace(goal, examples=goal.examples[goal.in_label_order(table)])
    else:
        values = goal.column.numbers(frame)
        rule = replace(rule, lowest=min(rule.lowest, values.min()), highest=max(rule.highest, values.max()))
    fold_spaces = [space.widened(frame) for space in fit.choice.fold_spaces]
    return request, replace(fit, target=goal, choice=replace(fit.choice, rule=rule, fold_spaces=fold_spaces))


def _past_two_classes(request: Request, goal: Target, more: Table) -> tuple[Request, Table]:
    """A target of yes and no was read as booleans. With a third class it is text, in its classes' usual spellings."""
    known, name = request.table, goal.name
    if known.formats[name]["kind"] != "boolean" or "strays" not in more.formats[name]:
        return request, more
    spellings = dict(zip(known.frame[name][goal.examples], as_text(goal.labels(known)), strict=True))

    def as_words(table: Table) -> Table:
        cells = as_text(table.cells[name])
        words = table.frame[name].replace_strict(spellings, default=cells, return_dtype=pl.String)
        typed = load_table(words.to_frame(), types={name: "text"})
        return with_column(table, replace(typed, cells=cells.to_frame()), name)

    return replace(request, table=as_words(known)), as_words(more)


def _with_known(fit: Fit, added: Array, table: Table) -> Fit:
    """A copy of a known row becomes its twin, as in a fit, unless rows of this table repeat about as often anyway."""
    if fit.target is None:
        return replace(fit, rows=np.r_[fit.rows, added])
    count, hashes = len(fit.distinct), table.frame[:, [*fit.space.columns, fit.target.name]].hash_rows().to_numpy()
    repeats = ~pl.Series(hashes[np.r_[fit.distinct, added]]).is_first_distinct().to_numpy()
    if fit.twins is None and repeats[count:].mean() <= _BEYOND_CHANCE * repeats[:count].mean():
        return replace(fit, rows=np.r_[fit.rows, added])
    distinct, copies = np.r_[fit.distinct, added[~repeats[count:]]], added[repeats[count:]]
    originals = np.flatnonzero(np.isin(hashes[distinct], hashes[copies]))
    originals = originals[np.argsort(hashes[distinct[originals]], kind="stable")]
    places = originals[np.searchsorted(hashes[distinct[originals]], hashes[copies])]
    twins = np.r_[np.arange(len(distinct)), places[:0] if fit.twins is None else fit.twins[count:], places]
    return replace(fit, rows=np.r_[distinct, fit.rows[count:], copies], twins=twins)
