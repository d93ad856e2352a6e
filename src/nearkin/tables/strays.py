"""A column of text on its way to a type, and what becomes of the cells that do not fit: gaps, or a doubt."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.feedback import note_first, note_total
from nearkin.tables import levels, limits, numbers
from nearkin.tables.grid import Source
from nearkin.tables.spellings import (
    quoted,
    says_nothing,
)
from nearkin.tables.values import Format

Typed = tuple[pl.Series, Format]


@dataclass(frozen=True)
class Column:
    """A column of text, with what is known of it from outside its cells."""

    cells: pl.Series
    source: Source
    known: Format
    """How the known table's column was read; empty if there is none."""
    kind: str | None
    """The kind that it has to be, if any."""
    spellings: Callable[[], list[str]]

    @property
    def where(self) -> str:
        return f"column {self.cells.name!r} of {self.source.name}"

    @cached_property
    def sample(self) -> set[str]:
        filled = self.cells.drop_nulls() if self.cells.has_nulls() else self.cells
        return set(filled[np.arange(0, len(filled), len(filled) // 200 + 1)].to_list())

    def anywhere(self, sign: str, here: object) -> bool:
        """Whether a sign shows in these cells or, if they are a piece of a file, in any."""
        census = self.source.census
        return bool(census.whole(self.cells.name, Counter({sign: bool(here)}))[sign] if census else here)


def are_strays(words: pl.Series, count: int, varied: bool) -> bool:
    """Whether words among `count` values are slips, rather than levels such as "3+" among 1 and 2."""
    if not varied:
        return len(words) <= count / 50
    return len(words) <= count / (3 if words.n_unique() <= 3 else 9)


def unread(series: pl.Series, gaps: pl.Series) -> numbers.Rows:
    """The rows that have no value, though their cells are no gaps."""
    return (series.is_null() & ~gaps).arg_true().to_numpy() if series.null_count() > gaps.sum() else np.empty(0, int)


def with_strays(column: Column, series: pl.Series, form: Format, rows: numbers.Rows) -> Typed:
    """Report the cells that became gaps because they are not of the column's kind."""
    has_values = column.anywhere("value", series.null_count() < len(series))
    if form["kind"] in ("number", "date", "time"):
        form = form | _nothings(column, series)
    if not len(rows):
        return series, form
    limits.check_cell(column.where, max(column.cells[rows].str.len_chars()))
    either = " or ".join(column.known.get("words", ["true", "false"]))
    wanted = {"number": "a number", "date": "a date", "time": "a time of day", "boolean": either}.get(
        form["kind"], "a known level"
    )
    first = f"{quoted(column.cells[int(rows[0])])} in row {column.source.first + rows[0] + 1:,}"
    if not has_values and form["kind"] != "boolean":  # A third answer is like any unseen level.
        return in_doubt(column, f"has {first}, which is not {wanted}. Correct it, or leave the cell empty.")
    where, why = column.where, f"as gaps for not being {wanted}, first {first}"
    note_total(("strays", where), len(rows), lambda count: f"In {where}, read {count:,} cell(s) {why}.", warn=True)
    return series, form | {"strays": True}


def _nothings(column: Column, series: pl.Series) -> Format:
    """Point out "none" and "nil", which may be answers. `None` is Python's gap, unless a count lacks its 0."""
    if series.null_count() == column.cells.null_count():
        return {}
    words = sorted(filter(says_nothing, column.cells.filter(series.is_null()).unique()))
    if not words or (words == ["None"] and series.min() != 1):
        return {}
    advice = "If it means zero, write 0" if series.dtype.is_numeric() else "If it is unknown, leave the cell empty"
    text = f"In {column.where}, read {quoted(words[0])} as a gap that is never filled in. {advice}."
    note_first(("nothing", column.where), text, warn=True)
    return {"strays": True}


def in_doubt(column: Column, doubt: str) -> Typed:
    text = f"For now {column.where} stays text, because it {doubt}"
    note_first(("doubt", column.where), text, warn=True)
    cells, _ = levels.clean(column.cells, column.spellings(), column.where, na=False)
    return cells, {"kind": "text", "doubt": doubt}
