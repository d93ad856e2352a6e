"""A user's table and options, checked and resolved: which rows are known, which columns count, what is asked."""

import os
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.model.arrays import attached
from nearkin.model.target import target_column
from nearkin.options import Options
from nearkin.space import Array, Column, choose_columns
from nearkin.tables import ReadOptions, Table, load_table
from nearkin.wording import counted, listed

_TYPES = {"number": "number", "date": "date", "time": "time", "latitude": "number", "longitude": "number"}


@dataclass(frozen=True)
class Request:
    """What to fit. Every column name is in the table's own spelling, and arrays have become columns."""

    table: Table
    target: str | None
    options: Options
    from_file: bool
    arrays: list[str]
    """The columns that were given as arrays."""

    @classmethod
    def of(cls, source: Any, target: Any, keywords: dict[str, Any]) -> "Request":
        options, reading = Options.split(keywords)
        forced = {name: _TYPES[kind] for name, kind in (options.kinds or {}).items() if kind in list(_TYPES)}
        table = load_table(source, reading, types=forced)
        if not len(table):
            raise NearkinError(f"There are no rows in {table.name}.")

        own = table.formats

        def column(given: Any, name: str) -> str | None:
            nonlocal table
            if given is None or isinstance(given, str | Integral):
                return None if given is None else table.resolve(str(given))
            table, name = attached(table, given, name)
            return name

        target, weights = column(target, "target"), column(options.row_weights, "row_weights")
        names = {part: getattr(options, part) for part in ("columns", "ignore", "kinds", "column_weights")}
        found: dict[str, Any] = {
            part: resolved(table, given)
            if isinstance(given, list)
            else {table.resolve(name): value for name, value in given.items()}
            for part, given in names.items()
            if given is not None
        }
        if options.id is not None:
            found["id"] = table.resolve(options.id)
        kinds = found.get("kinds", {})
        levelled = [name for name, kind in kinds.items() if kind == "category"]
        levelled += [name for name in kinds if table.formats[name]["kind"] == "time" and kinds[name] != "time"]
        table = _as_typed(table, [*levelled, *([target] if target and options.task == "classify" else [])])
        arrays = [name for name in table.formats if name not in own]
        return cls(table, target, replace(options, row_weights=weights, **found), is_path(source), arrays)

    @property
    def formats(self) -> dict[str, Any]:
        """How to read new rows, which lack the columns that were given as arrays."""
        return {name: form for name, form in self.table.formats.items() if name not in self.arrays}

    def new_rows(self, source: Any, reading: ReadOptions | None = None) -> Table:
        table = load_table(source, reading, formats=self.formats, target=self.target)
        if table.bare and not self.formats.keys() >= table.formats.keys():
            wanted = len(self.formats.keys() - {self.target})
            raise NearkinError(
                f"The new rows have {counted(len(table.formats), 'column')} without names, not {wanted}."
            )
        return table

    @property
    def own(self) -> pl.DataFrame:
        """The rows for a result in Python: a frame's own cells, or a file's as they were read."""
        return self.table.frame if self.from_file else self.table.cells

    def copies(self) -> Array:
        """Each row's weight. Weights that average under 1, such as fractions of a whole, are scaled to average 1."""
        if (name := self.options.row_weights) is None:
            return np.ones(len(self.table))
        cells = self.table.frame[name]
        weights = cells.cast(pl.Float64, strict=False).to_numpy()
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)) & self._has_target())):
            raise NearkinError(
                f"Row weights must be numbers from 0 up, but {name!r} in {self.table.name} holds "
                f"{'an empty cell' if (cell := self.table.cells[name][int(bad[0])]) is None else repr(cell)}."
            )
        weights = np.where(self._has_target(), weights, 0)
        return weights / min(1, np.sort(weights[weights > 0]).mean()) if weights.any() else weights

    def _has_target(self) -> Array:
        if self.target is None:
            return np.ones(len(self.table), bool)
        return self.table.frame[self.target].is_not_null().to_numpy()

    def known_rows(self) -> Array:
        has_target = self._has_target()
        if not has_target.any():
            raise NearkinError(f"The target {self.target!r} is empty in every row of {self.table.name}.")
        if lacking := int((~has_target).sum()):
            note(f"{counted(lacking, 'row')} in {self.table.name} without a {self.target!r} will not vote.", warn=True)
        if not len(rows := np.flatnonzero(has_target & (self.copies() > 0))):
            raise NearkinError(f"Every row weight in {self.options.row_weights!r} is 0, so no row can vote.")
        return rows

    def target_column(self, rows: Array) -> Column:
        assert self.target is not None
        self.table.require([self.target])
        task = "classify" if (self.options.kinds or {}).get(self.target) == "category" else self.options.task
        column = target_column(self.table.frame[self.target][rows], task, self.table.name)
        if self.options.balance and column.kind != "category":
            raise NearkinError(f"balance evens out classes, but {self.target!r} is taken as an amount. See --task.")
        return column

    @property
    def eligible(self) -> list[str]:
        """The columns that the options let count."""
        options = self.options
        aside = {self.target, options.row_weights, options.id, *self.arrays, *(options.ignore or ())}
        wanted = set(self.table.formats if options.columns is None else options.columns) - aside
        return [name for name in self.table.frame.columns if name in wanted]

    def columns(self, rows: Array, *, text: bool = True) -> tuple[list[Column], dict[str, str]]:
        """The columns that count, and why the others do not. With `text`, text counts where there is no target."""
        table, options, kinds = self.table, self.options, self.options.kinds or {}
        if self.target in (options.columns or ()):
            raise NearkinError(f"The target {self.target!r} cannot also be one of the columns that count.")
        names = self.eligible
        table.require(name for name in names if kinds.get(name, "number") in list(_TYPES))
        frame = table.frame[:, names] if len(rows) == len(table) else table.frame[rows, names]
        aimless = self.target is None
        columns, left_out = choose_columns(frame, options, vector=table.bare and aimless, text=text and aimless)
        for kind in dict.fromkeys(column.kind for column in columns):
            note(f"Read as {kind}: {listed([column.name for column in columns if column.kind == kind])}.")
        if left_out:
            note(f"Left out: {listed([f'{name} ({reason})' for name, reason in left_out.items()])}.")
        # By name, so that sums run in one order however the table is laid out.
        return columns if table.bare else sorted(columns, key=lambda column: column.name), left_out

    @property
    def scale(self) -> str:
        """`auto` only where the distance is to be learned."""
        scale, metric = self.options.scale, self.options.metric
        if scale != "auto" or (self.target is not None and metric == "euclidean"):
            return scale
        return "none" if metric == "cosine" or (self.table.bare and self.target is None) else "standard"


def _as_typed(table: Table, levelled: list[str]) -> Table:
    """Read columns of levels again as text, where reading them as numbers dropped a word or merged 1.1 and 1.10."""

    def has_lost(name: str) -> bool:
        typed = table.frame[name]
        merged = typed.dtype.is_float() and (typed != typed.floor()).any()
        if typed.dtype == pl.Time:  # Its levels are as they were typed: 9:30, not 09:30:00.
            return True
        return "strays" in table.formats[name] or (merged and table.cells[name].n_unique() > typed.n_unique())

    texts = dict.fromkeys(filter(has_lost, levelled), "text")
    return load_table(table, types=texts) if texts else table


def resolved(table: Table, names: list[str]) -> list[str]:
    """Several may be given in one, between commas, unless a column is called just that."""
    parts = (part for name in names for part in ([name] if name in table.formats else name.split(",")))
    return list(map(table.resolve, parts))


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
