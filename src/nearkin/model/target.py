"""The column to predict: whether it holds classes or amounts, and how its labels are spelled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers import Targets
from nearkin.errors import NearkinError
from nearkin.space import Array, Column
from nearkin.space.columns import Level, spelled
from nearkin.tables import Table, load_table


@dataclass(frozen=True)
class Target:
    column: Column
    examples: Array
    """For each class in the order of its code, a row of the table that has its usual spelling."""
    from_file: bool

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def task(self) -> str:
        return "classify" if self.column.kind == "category" else "regress"

    def labels(self, table: Table) -> pl.Series:
        """In the user's own spelling and type. A file's cells are all text, so there numbers come from the reading."""
        typed = table.frame[self.name]
        return (typed if self.from_file and typed.dtype != pl.Boolean else table.cells[self.name])[self.examples]

    def levels(self, table: Table) -> list[Level]:
        return spelled(table.frame[self.name][self.examples]).to_list()

    def in_label_order(self, table: Table) -> Array:
        """The codes, by rising label."""
        return table.frame[self.name][self.examples].arg_sort().to_numpy()

    def with_classes(self, table: Table, rows: Array, levels: list[Level]) -> "Target":
        """Add these classes, which `rows` of the table hold."""
        codes = self.column.codes(table.frame[rows, [self.name]], levels)
        spellings = pl.DataFrame({"code": codes, "cell": table.cells[self.name][rows], "row": rows})
        usual = spellings.group_by("code", "cell").agg(pl.len(), pl.min("row")).filter(pl.col("code") < len(levels))
        usual = usual.sort("code", "len", "cell", descending=[False, True, False]).unique("code", keep="first")
        return replace(self, examples=np.r_[self.examples, usual.sort("code")["row"].to_numpy()])

    def of_rows(self, table: Table, rows: Array, copies: Array, balance: bool) -> Targets:
        frame, copies = table.frame[rows, [self.name]], copies[rows]
        if self.task == "regress":
            return Targets(self.column.numbers(frame), 0, copies, copies)
        codes, mass = self.column.codes(frame, self.levels(table)), copies
        if balance:
            sizes = np.bincount(codes, copies)
            mass = copies * (sizes.mean() / sizes[codes])
        return Targets(codes, len(self.examples), copies, mass)


def target_column(cells: pl.Series, task: str, where: str) -> Column:
    amounts = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    if not amounts and (task == "regress" or (task == "auto" and cells.dtype.is_temporal())):
        raise NearkinError(
            f"The target {cells.name!r} in {where} holds {str(cells[0])!r}, which is not a number. "
            'To take its values as classes, use --task classify (task="classify").'
        )
    classify = task == "classify" or (task == "auto" and (not cells.dtype.is_numeric() or _look_like_codes(cells)))
    return Column(cells.name, "category" if classify else "number")


def _look_like_codes(cells: pl.Series) -> bool:
    values = cells.unique().cast(pl.Float64).to_numpy()
    if len(values) > 20 or not np.isfinite(values).all() or (values != np.floor(values)).any():
        return False
    return len(values) <= 2 or (np.ptp(values) + 1 <= 1.5 * len(values) and len(cells) >= 5 * len(values))


def with_column(table: Table, values: Any, name: str, what: str) -> tuple[Table, str]:
    """The table with an array as one more column, and the name that it got."""
    if getattr(values, "ndim", 1) == 2 or isinstance(values, pl.DataFrame):
        given = load_table(values)
    elif hasattr(values, "__len__"):
        given = load_table(values.to_frame() if hasattr(values, "to_frame") else {name: values})
    else:
        raise NearkinError(f"{what} must be a column's name or one value for each row, not {values!r}.")
    if given.frame.shape != (len(table), 1):
        shape = " x ".join(map(str, given.frame.shape))
        raise NearkinError(f"{what} must have one value for each of the {len(table):,} rows, but has {shape}.")
    (own,) = given.frame.columns
    if own in table.formats and table.frame[own].equals(given.frame[own]) and not given.bare:
        return table, own  # Given as `frame["price"]`, it must not stay among the columns that count.
    name = own if isinstance(getattr(values, "name", None), str) and values.name else name
    while name in table.formats:
        name += "_"
    frame, cells = (
        part.with_columns(more[own].alias(name))
        for part, more in ((table.frame, given.frame), (table.cells, given.cells))
    )
    return replace(table, frame=frame, cells=cells, formats=table.formats | {name: given.formats[own]}), name
