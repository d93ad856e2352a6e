"""Gaps, filled from similar rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.feedback import note, progress
from nearkin.jobs.cells import Patch, into_arrow, into_pandas, is_stray
from nearkin.jobs.donors import Donation, Gifts
from nearkin.jobs.reasons import largest
from nearkin.jobs.setting import tables_for
from nearkin.jobs.trends import Trends
from nearkin.learn import canonical_order
from nearkin.model.filters import named
from nearkin.model.nearest import beside
from nearkin.model.request import Request, is_path
from nearkin.space import Array, Column
from nearkin.tables import Table, concat
from nearkin.tables.names import renamed
from nearkin.tables.values import as_text
from nearkin.threads import in_threads, single_blas, usable
from nearkin.wording import counted, listed


def impute(
    table: Any, new: Any = None, *, fill: str | Sequence[str] | None = None, log: bool = False, **options: Any
) -> Any:
    """The table with its gaps filled, and nothing else changed; or `new`, filled from the rows of `table`.

    `fill` names the columns to fill; by default, all that count. With `log`, the result is a pair: the table, and a
    list of what was filled from which rows. `table` may be a `Model`; `options` are those of `fit`.
    """
    filling = Filling.of(table, new, fill, options, logged=log)
    given, asked = table if new is None else new, filling.table
    from_file = filling.request.from_file if new is None else is_path(new)
    filled = filling.written(asked.frame if from_file else asked.cells)
    if asked.origin == "pandas" and hasattr(given, "iloc"):
        result = into_pandas(given, filled, filling.patches, asked.cells)
    elif asked.origin == "arrow" and hasattr(given, "schema"):
        result = into_arrow(given, filled, filling.patches, asked.cells)
    else:
        names = given.columns if isinstance(given, pl.DataFrame) else filled.columns  # Not the known table's spellings.
        result = asked.give_back(renamed(filled, names), keep_index=True)
    return (result, asked.give_back(filling.log())) if log else result


@dataclass(frozen=True)
class Filling:
    request: Request
    table: Table
    """The one that is filled."""
    patches: list[Patch]
    gifts: list[Gifts]
    """For each patch, with rows numbered as in the user's tables."""

    @classmethod
    def of(cls, source: Any, new: Any, fill: Any, options: dict[str, Any], *, logged: bool) -> "Filling":
        request, asked = tables_for(source, new, None, options)
        request = replace(request, target=None)  # A model's target is a column like any other.
        known, table = request.table, request.table if asked is None else asked
        columns, left_out = request.columns(np.arange(len(known)), text=False)
        wanted = _wanted(request, table, fill, columns, left_out)
        if not wanted:
            note("There are no gaps to fill.")
            return cls(request, table, [], [])
        threads, whole = usable(request.options.threads), known if asked is None else concat(known, asked)
        order = canonical_order(columns, known.frame, threads)
        columns.sort(key=lambda column: order.columns.index(column.name))
        rows = np.r_[order.rows, len(known) : len(whole)]
        frame, first = whole.frame[rows, order.columns], len(whole) - len(table)
        empty = frame.select(pl.all().is_null()).to_numpy()
        is_blind: Any = empty.all(axis=1)

        def give(name: str) -> list[Gifts]:
            gaps = np.flatnonzero(empty[:, place := order.columns.index(name)] & (rows >= first))
            gaps = gaps[~is_stray(table, name, rows[gaps] - first)]
            blind, seeing = gaps[is_blind[gaps]], gaps[~is_blind[gaps]]
            gifts = [donation.gifts(place, seeing, listed=logged)] if len(seeing) else []
            advance(1)
            return gifts + ([donation.typical(place, blind)] if len(blind) else [])

        with single_blas(), progress("Filling", len(wanted)) as advance:
            trends = Trends.of(columns, frame, len(known), order)
            donation = Donation(columns, frame, len(known), order, trends, request.options, threads)
            given = in_threads(give, wanted, threads)
        patches, renumbered = [], []
        for name, gifts in ((name, gifts) for name, own in zip(wanted, given, strict=True) for gifts in own):
            values, donors = rows[gifts.values] if gifts.copied else gifts.values, np.r_[rows, -1][gifts.donors]
            renumbered.append(gifts := replace(gifts, rows=rows[gifts.rows] - first, values=values, donors=donors))
            patches.append(Patch.of(columns[order.columns.index(name)], known, gifts))
        _report(table, patches, renumbered, wanted)
        return cls(request, table, patches, renumbered)

    def written(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The table's typed values or its cells, with the gaps filled."""
        columns = frame.to_dict()
        for patch in self.patches:
            columns[patch.name] = patch.written(columns[patch.name], self.table.formats[patch.name])
        return pl.DataFrame(columns)

    def log(self, first_row: int = 0) -> pl.DataFrame:
        """`row`, `column`, `value`, `from_rows` (the weightiest voters) and `by` (the columns that chose them)."""
        text = dict.fromkeys(["column", "value", "from_rows", "by"], pl.String)
        parts = [pl.DataFrame(schema={"row": pl.Int64, **text})]
        for patch, gifts in zip(self.patches, self.gifts, strict=True):
            donors = pl.DataFrame(gifts.donors, orient="row").select(pl.all().replace(-1, None) + first_row)
            by: Any = "nothing to go on, so a typical value"
            if not gifts.is_typical:
                by = gifts.shares and largest(np.array([[*gifts.shares.values()]]), list(gifts.shares), 3)[0]
            donors = donors.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True).replace("", None))
            found = {"row": gifts.rows, "column": patch.name, "value": as_text(patch.values)}
            parts.append(pl.DataFrame(found | {"from_rows": donors.to_series(), "by": by or None}, parts[0].schema))
        log = pl.concat(parts).sort("row", maintain_order=True)
        if (name := self.request.options.id) is not None and name in self.table.formats:
            return beside(log[:, :1], self.table.cells[log["row"], [name]], log[:, 1:])
        return log


def _wanted(request: Request, table: Table, fill: Any, columns: list[Column], left_out: dict[str, str]) -> list[str]:
    """The columns to fill, in the table's order. Another row's e-mail address would be no guess at a missing one."""
    names = table.frame.columns if fill is None else named(table, fill)
    counting = {column.name for column in columns}
    table.require(name for name in counting if name in table.formats)
    gappy = [name for name in table.frame.columns if name in names and table.frame[name].has_nulls()]
    constants = [name for name in gappy if left_out.get(name) == "constant"]  # Only new rows can have such gaps.
    columns += [Column(name, "category") for name in constants]
    counting.update(constants)
    skipped = [f"{name} ({left_out.get(name, 'does not count')})" for name in gappy if name not in counting]
    if skipped:
        note(f"Gaps are left as they are in {listed(skipped)}.", warn=True)
    return [name for name in gappy if name in counting]


def _report(table: Table, patches: list[Patch], gifts: list[Gifts], wanted: list[str]) -> None:
    filled: Array = np.array([len(each.rows) for each in gifts], int)
    note(f"Filled {counted(int(filled.sum()), 'gap')} in {counted(len(wanted), 'column')}.")
    blind = [
        f"{patch.name} ({len(each.rows):,})" for patch, each in zip(patches, gifts, strict=True) if each.is_typical
    ]
    if blind:
        note(f"Where a row has nothing else to go on, a typical value is filled in: {listed(blind)}.", warn=True)
    if strays := sum(table.frame[name].null_count() for name in wanted) - int(filled.sum()):
        note(f"Did not fill {counted(strays, 'cell')} that could not be read but is not empty.", warn=True)
