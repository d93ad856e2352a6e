"""How well the whole fit does on rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers import Targets
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, progress
from nearkin.jobs import folds as splitting
from nearkin.jobs.scores import amount_scores, by_class, class_scores, confusion
from nearkin.model.fitting import Problem
from nearkin.model.model import Model, request_for
from nearkin.model.nearest import beside
from nearkin.model.polling import Answers
from nearkin.model.request import Request
from nearkin.model.target import Target
from nearkin.options import count
from nearkin.space import Array, Column
from nearkin.wording import Grid, Readable, counted

_MOST_CLASSES_SHOWN = 12
_MOST_CLASSES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Readable):
    target: str
    task: str
    method: str
    """How the rows were split, in words."""
    scores: dict[str, float]
    baseline: dict[str, float]
    """The scores of always giving `baseline_answer`: the commonest class, or the mean."""
    baseline_answer: Any
    predictions: pl.DataFrame
    """`row`, `fold`, `actual` and `prediction`, for each row that was held out."""
    confusion: pl.DataFrame | None = None
    """`actual`, then the rows predicted as each class."""
    classes: pl.DataFrame | None = None
    """`class`, `rows`, `precision` and `recall`."""

    def to_frame(self) -> pl.DataFrame:
        """`measure`, `value` and `baseline`; then each cell of the confusion matrix that is not 0."""
        rows = [(name, value, self.baseline.get(name)) for name, value in self.scores.items()]
        for actual, *counts in () if self.confusion is None else self.confusion.iter_rows():
            labels = self.confusion["actual"]  # type: ignore[index]
            rows += [
                (f"actual {actual}, predicted {label}", n, None) for label, n in zip(labels, counts, strict=True) if n
            ]
        return pl.DataFrame(rows, {"measure": pl.String, "value": pl.Float64, "baseline": pl.Float64}, orient="row")

    def blocks(self) -> Iterator[str | Grid]:
        always = self.baseline_answer if self.task == "classify" else "the mean"
        yield Grid(
            f"{self.target!r}, on {counted(len(self.predictions), 'row')} held out in {self.method}",
            ["measure", "nearkin", f"always {always}"],
            [[name, value, self.baseline.get(name)] for name, value in self.scores.items()],
        )
        if self.classes is not None and self.confusion is not None:
            yield Grid("By class", self.classes.columns, self.classes.rows())
            if len(self.confusion) <= _MOST_CLASSES_SHOWN:
                yield Grid(
                    "Rows by actual class, and across by prediction", self.confusion.columns, self.confusion.rows()
                )


def evaluate(
    table: Any, target: Any = None, *, folds: int = 5, group: str | None = None, time: str | None = None, **options: Any
) -> Evaluation:
    """Cross-validate: in each fold everything is fitted afresh, the distance and k included.

    Rows with the same `group` stay on one side, and that column does not count. With `time`, each period is
    predicted from the earlier ones. `table` may be a `Model`, whose table and options are then used.
    """
    request = request_for(table, target, options)
    if request.target is None:
        raise NearkinError("There is nothing to evaluate without a target. Name one with --target (target=).")
    if count("folds", folds) < 2 or (group is not None and time is not None):
        raise NearkinError("Ask for at least 2 folds, and for either a group or a time column, not both.")
    divider = _divider(request, group, time)
    ignored = [*(request.options.ignore or ()), *([divider.name] if divider and group is not None else [])]
    problem = Problem.of(request := replace(request, options=replace(request.options, ignore=ignored)), divider)
    known, goal = problem.known, problem.target
    _check_classes(goal)
    splits, method = _splits(request, problem, divider, folds)

    fewest = min(known.targets.copies[seen].sum() for seen, _ in splits)
    if request.options.k != "auto" and int(request.options.k) > fewest:
        raise NearkinError(f"k is {request.options.k}, but with a fold held out only {fewest:,.0f} rows can vote.")
    # What the whole table settles stays settled: a fold alone might not show that a column is an identifier.
    settled = replace(request.options, task=goal.task, columns=[column.name for column in problem.columns])
    parts = []
    with progress("Evaluating", len(splits)) as advance, collecting(mute=True):
        for seen, held in splits:
            parts.append(_answers(replace(request, options=settled), problem, np.sort(known.rows[seen]), held))
            advance(1)
    held = np.concatenate([held for _, held in splits])
    answers = Answers(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    fold = np.repeat(np.arange(len(splits)), [len(held) for _, held in splits])
    return _scored(request, goal, known.rows[held], known.targets.take(held), fold, answers, method)


def spot_check(model: Model, most: int) -> Evaluation:
    """For a table too large to fit again: score a sample of rows, each answered as by `Model.predict()`."""
    request, pollster, known = model.request, model.pollster, model.decided.known(model.request)
    _check_classes(pollster.target)
    held = known.take(pollster.choice.spared(len(known.merged()), most))
    answers, method = pollster.answers(None, held.rows, shares=True), "a sample, each row without itself"
    return _scored(request, pollster.target, held.rows, held.targets, np.zeros(len(held), int), answers, method)


def _check_classes(goal: Target) -> None:
    if len(goal.examples) > _MOST_CLASSES:
        raise NearkinError(f"{goal.name!r} has {len(goal.examples):,} classes; at most {_MOST_CLASSES:,} are scored.")


def _divider(request: Request, group: str | None, time: str | None) -> Column | None:
    if (given := time if group is None else group) is None:
        return None
    cells = request.table.frame[name := request.table.resolve(given)]
    if group is not None:
        return Column(name, "category")
    request.table.require([name])
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()) or cells.null_count():
        raise NearkinError(f"The time column {name!r} in {request.table.name} needs a date or a number in every row.")
    return Column(name, "number")


def _splits(
    request: Request, problem: Problem, divider: Column | None, folds: int
) -> tuple[list[splitting.Split], str]:
    targets, frame = problem.known.targets, request.table.frame[problem.known.rows]
    if divider is None:
        splits = splitting.in_turn(targets.values * bool(targets.classes), problem.known.twins, folds)
        how, unit = "", "known row"
    elif divider.kind == "category":
        splits = splitting.by_group(divider.codes(frame, divider.levels(frame)), folds)
        how, unit = f" that keep each {divider.name} together", f"value of {divider.name!r}"
    else:
        splits = splitting.by_time(divider.numbers(frame), folds)
        how, unit = f" in order of {divider.name}", f"period in {divider.name!r}"
    if not splits:
        raise NearkinError(f"There is only one {unit} in {request.table.name}, so nothing can be held out.")
    return splits, counted(len(splits), "fold") + how


def _answers(request: Request, problem: Problem, seen: Array, held: Array) -> Answers:
    """From a fit on the `seen` rows of the table, with classes coded as in the whole problem."""
    table, classes = request.table, problem.known.targets.classes
    pollster = Model.of(replace(request, table=table.take(seen)), []).pollster
    answers = pollster.answers(table.take(problem.known.rows[held]), shares=True)
    if not classes:
        return answers
    codes = problem.target.column.codes(table.frame[seen[pollster.target.examples]], problem.target.levels(table))
    shares = np.zeros((len(held), classes))
    shares[:, codes] = answers.shares
    return replace(answers, values=codes[answers.values], shares=shares)


def _scored(
    request: Request, goal: Target, rows: Array, targets: Targets, fold: Array, answers: Answers, method: str
) -> Evaluation:
    actual, weights, labels = targets.values, targets.copies, goal.labels(request.table)
    shown: dict[str, Any] = {"actual": actual, "prediction": answers.values}
    shown = {name: labels[values] for name, values in shown.items()} if targets.classes else shown
    predictions = pl.DataFrame({"row": rows, "fold": fold, **shown}).sort("row")
    if not targets.classes:
        mean = float(np.average(actual, weights=weights))
        scores, baseline = (amount_scores(actual, guess, weights) for guess in (answers.values, np.array(mean)))
        scores["coverage"] = float(np.average((answers.low <= actual) & (actual <= answers.high), weights=weights))
        return Evaluation(goal.name, goal.task, method, scores, baseline, mean, predictions)
    usual = np.bincount(actual, weights, targets.classes) / weights.sum()
    scores = class_scores(actual, answers.values, answers.shares, weights)
    baseline = class_scores(
        actual, np.full(len(rows), usual.argmax()), np.broadcast_to(usual, answers.shares.shape), weights
    )
    order = goal.in_label_order(request.table)
    counts = confusion(actual, answers.values, weights, targets.classes)[order][:, order]
    counts = counts.astype(int) if (counts == counts.round()).all() else counts
    matrix = beside(
        pl.DataFrame({"actual": labels[order]}), pl.DataFrame(counts, list(map(str, labels[order])), orient="row")
    )
    precision, recall = by_class(counts)
    classes = pl.DataFrame(
        {"class": labels[order], "rows": counts.sum(axis=1), "precision": precision, "recall": recall}
    )
    return Evaluation(
        goal.name, goal.task, method, scores, baseline, labels[int(usual.argmax())], predictions, matrix, classes
    )
