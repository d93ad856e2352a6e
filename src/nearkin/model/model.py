"""The public face of a fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import polars as pl

from nearkin import workers
from nearkin.answers.explanation import Explanation
from nearkin.atomic import PathLike, check_writable
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note
from nearkin.model import saving, sharing, streaming
from nearkin.model.adding import with_rows
from nearkin.model.cautions import ShortLists
from nearkin.model.filters import Filters, numbered
from nearkin.model.fitting import Fit, described, fitted
from nearkin.model.inspection import Inspection
from nearkin.model.nearest import Finder, beside, with_names
from nearkin.model.placing import coordinates
from nearkin.model.polling import Pollster
from nearkin.model.request import Request, is_path
from nearkin.options import check_coverage
from nearkin.space import Array
from nearkin.tables import ReadOptions, Table
from nearkin.threads import usable
from nearkin.wording import counted, listed


def request_for(table: Any, target: Any, options: dict[str, Any]) -> Request:
    """A model stands for its own table, target and options, where no others are given."""
    if not isinstance(table, Model):
        return Request.of(table, target, options)
    table.require_rows("be fitted again, or serve for another job")
    old = table.request
    given = {name: value for name, value in options.items() if value is not None}
    given = vars(old.options) | ({"ignore": None} if "columns" in given else {}) | given
    new = Request.of(old.table, old.target if target is None else target, given)
    return replace(new, from_file=old.from_file, arrays=old.arrays + new.arrays)


class Model:
    """Known rows, a distance between rows, and a rule of voting. Make one with `fit` or `load`.

    Methods take new rows as any table, or one row as a dict. With none, they answer for the model's own table, each
    row without itself. `rows` picks some, by number or mask.
    `filters` are `where`, `same`, `different` and `max_distance`, as in `nearkin.model.filters.Filters`.
    """

    def __init__(self, request: Request, decided: Fit, notes: list[str], pollster: Pollster | None = None) -> None:
        self.notes = notes
        self._become(request, decided, pollster)

    def _become(self, request: Request, decided: Fit, pollster: Pollster | None = None) -> None:
        self.request, self.decided = request, decided
        self.finder, self._levels = Finder(request, decided), ShortLists(request.table, decided.space.sources)
        self._pollster = pollster or (Pollster(request, decided) if decided.target else None)

    @classmethod
    def of(cls, request: Request, notes: list[str]) -> "Model":
        decided, voters = fitted(request)
        return cls(request, decided, notes, Pollster(request, decided, voters) if voters else None)

    @property
    def pollster(self) -> Pollster:
        if self._pollster is None:
            raise NearkinError("There is no target to predict. Name one with --target (target=).")
        return self._pollster

    @property
    def target(self) -> str | None:
        return self.request.target

    @property
    def task(self) -> str:
        return self.pollster.target.task

    @property
    def k(self) -> int:
        return self.pollster.choice.rule.k

    @property
    def columns(self) -> list[str]:
        """The columns that count, in the table's order."""
        counting = set(self.decided.space.columns)
        return [name for name in self.request.table.frame.columns if name in counting]

    @property
    def classes(self) -> list[Any]:
        target, table = self.pollster.target, self.request.table
        return target.labels(table)[target.in_label_order(table)].to_list()

    def predict(
        self,
        new: Any = None,
        *,
        rows: Any = None,
        coverage: float | None = None,
        probabilities: bool = False,
        **filters: Any,
    ) -> Any:
        """`prediction`; `confidence`, or `low` and `high`; `unusual`; and on request each `probability_LABEL`."""
        if workers.is_dask(new) and rows is None:
            return self._lazily(new, "predict", {"coverage": coverage, "probabilities": probabilities, **filters})
        model, table = self.asked(new)
        answers = model.answers(table, rows, coverage=coverage, probabilities=probabilities, **filters)
        return self._give_back(answers, new, table, keep_index=rows is None)

    def predict_file(self, new: PathLike, output: PathLike, *, coverage: float | None = None, **options: Any) -> None:
        """Write each row of a file of any length with its answers, as the command does. Memory stays flat.

        `options` are filters, and those of `read`.
        """
        answer = partial(streaming.predictions, output=output, coverage=coverage, **Filters.taken_from(options))
        streaming.answer_file(self, new, output, options, answer)

    def neighbors_file(self, new: PathLike, output: PathLike, k: int | None = None, **options: Any) -> None:
        """Write the nearest known rows of each row of a file of any length, as `predict_file` does its answers."""
        answer = partial(streaming.neighbours, output=output, k=k, **Filters.taken_from(options))
        streaming.answer_file(self, new, output, options, answer, self.finder.wanted(k))

    def answers(
        self,
        table: Table | None,
        rows: Any = None,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        **filters: Any,
    ) -> pl.DataFrame:
        """`predict`, for rows that `asked` gave."""
        if coverage is not None:
            check_coverage(coverage)
        answers = self.pollster.answers(
            table, self._numbered(rows, table), coverage, shares=probabilities, filters=Filters.of(filters)
        )
        if self.task == "classify":
            labels = self.pollster.target.labels(self.request.table)
            winners = pl.Series(answers.values).scatter((answers.values < 0).nonzero()[0], None)
            columns = {"prediction": labels.gather(winners), "confidence": answers.confidence}
        else:
            columns = {"prediction": answers.values, "low": answers.low, "high": answers.high}
        columns["unusual"] = answers.unusual
        if probabilities and self.task == "classify":
            names, codes = labels.to_list(), self.pollster.target.in_label_order(self.request.table)
            columns |= {f"probability_{names[code]}": answers.shares[:, code] for code in codes}
        return pl.DataFrame(columns, nan_to_null=True)

    def probabilities(self, new: Any = None, **filters: Any) -> Any:
        """Each class's share of the vote, in a column named for its label."""
        if self.task != "classify":
            raise NearkinError(f'{self.target!r} is predicted as an amount. For classes, fit with task="classify".')
        if workers.is_dask(new):
            return self._lazily(new, "probabilities", filters)
        model, table = self.asked(new)
        answers = model.answers(table, None, coverage=None, probabilities=True, **filters)
        names = [name for name in answers.columns if name.startswith("probability_")]
        shares = {name.removeprefix("probability_"): answers[name] for name in names}
        return self._give_back(pl.DataFrame(shares), new, table)

    def _lazily(self, new: Any, method: str, options: dict[str, Any]) -> Any:
        """A Dask frame of answers, with the partitions and index of `new`."""
        if not hasattr(new, "columns"):
            raise NearkinError(
                "New rows on a cluster must be a Dask frame. Convert an array with .to_dask_dataframe()."
            )
        return self._over_partitions(new, method, options, getattr(self, method)(new._meta, **options))

    def _over_partitions(self, new: Any, method: str, options: dict[str, Any], meta: Any) -> Any:
        return sharing.over_partitions(self, new, method, options, meta)

    def shared_out(self, answer: streaming.Answer, tables: Iterable[Table]) -> Iterable[streaming.Result]:
        """The result for each piece of a file, with the help of the current Dask client's workers."""
        return sharing.on_workers(answer, self, tables)

    def explain(self, new: Any = None, *, rows: Any = None, **filters: Any) -> list[Explanation]:
        """For each row: the known rows that voted, and each column's share."""
        model, table = self.asked(new)
        return model.pollster.explanations(table, self._numbered(rows, table), Filters.of(filters))

    def _numbered(self, rows: Any, table: Table | None) -> Array | None:
        return None if rows is None else numbered(rows, len(self.request.table if table is None else table))

    def neighbors(self, new: Any = None, k: int | None = None, **filters: Any) -> Any:
        """The `k` nearest known rows (five unless given): `query`, `rank`, `row`, `distance`, then the row's own."""
        model, table = self.asked(new)
        found = model.finder.nearest(table, k, Filters.of(filters))
        view = attrgetter("frame" if self.request.from_file else "cells")
        found = with_names(found, self.request.options.id, view(self.request.table if table is None else table))
        return self._give_back(beside(found, model.finder.known(found["row"], view)), new, table, keep_index=False)

    def transform(self, new: Any = None) -> Any:
        """The rows' coordinates, named by column."""
        model, table = self.asked(new, itself=False)
        frame, threads = (self.request.table if table is None else table).frame, usable(self.request.options.threads)
        return self._give_back(beside(*coordinates(model.decided.space, frame, model.columns, threads)), new, table)

    def inspect(self) -> Inspection:
        """How each column was read, its importance, and the error against k."""
        return Inspection.of(self.request, self.decided, self.notes)

    def add(self, rows: Any, target: Any = None, *, row_weights: Any = None) -> None:
        """Take in more known rows, which are numbered on from the last. The distance and k stay as they are."""
        self.require_rows("take in more rows")
        more = self.request.new_rows(rows)
        self._become(*with_rows(self.request, self.decided, more, target, row_weights))

    def save(self, path: PathLike) -> None:
        """Write the model, which includes its known rows, to a file that `nearkin.load` opens."""
        self.require_rows("be saved")
        check_writable(path, [self.request.table.name] * self.request.from_file)
        saving.save(path, self.request, self.decided, self.notes)

    def require_rows(self, purpose: str) -> None:
        """Raise unless all the known rows are in this process, as they are unless they lie on a cluster."""

    def asked(
        self, new: Any, reading: ReadOptions | None = None, *, itself: bool = True, from_file: bool = False
    ) -> tuple["Model", Table | None]:
        """The model that answers for `new`, and its rows; or None for rows where they are the model's own table."""
        if new is None:
            return self, None
        if hasattr(new, "to_dict") and getattr(new, "ndim", 2) == 1 and new.index.isin(self.columns).any():
            new = new.to_dict()  # One row of a pandas frame.
        table = new if isinstance(new, Table) else self.request.new_rows(new, reading)
        if isinstance(new, Mapping) and len(table) == 1 and not table.formats.keys() >= set(self.columns):
            return self._on_columns([self.request.table.resolve(name) for name in table.formats]), table
        table.require(self.columns)
        if from_file or table is not new:
            self._levels.point_out_unseen(table)
        own = self.request.table.frame
        if not itself or len(table) != len(own) or len(own) == 1:
            return self, table
        if (from_file or is_path(new)) and table.frame.equals(own[:, list(self.request.formats)]):
            note(f"{table.name} holds the known rows themselves, so each is answered without itself.", warn=True)
            return self, None
        if all(table.frame[name].sort().equals(own[name].sort()) for name in self.columns):
            note("These rows have the known rows' values. To answer each without itself, give no new rows.", warn=True)
        return self, table

    def _on_columns(self, given: list[str]) -> "Model":
        if not (columns := [name for name in self.columns if name in given]):
            raise NearkinError(f"The row gives none of the columns that count: {listed(self.columns)}.")
        note(f"The row gives only {listed(columns)}, so it is answered by a fit on just that.", warn=True)
        with collecting(mute=True) as notes:
            return Model.of(request_for(self, None, {"columns": columns}), notes)

    def _give_back(self, result: pl.DataFrame, new: Any, table: Table | None, *, keep_index: bool = True) -> Any:
        if table is None or not (isinstance(new, Table) or hasattr(new, "columns")):
            return self.request.table.give_back(result, keep_index=keep_index and table is None)
        return table.give_back(result, keep_index=keep_index)

    def __repr__(self) -> str:
        aim = f"{self.task} {self.target!r} with k = {self.k}" if self.target else "no target"
        size = f"{counted(len(self.finder), 'known row')}, {counted(len(self.columns), 'column')}"
        return f"<nearkin.Model: {aim}; {size}; distance {described(self.decided.space)}>"

    def _repr_html_(self) -> str:
        return self.inspect()._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.request, self.decided, self.notes)
