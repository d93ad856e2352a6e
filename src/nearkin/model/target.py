"""The column to predict: whether it holds classes or amounts, and how its labels are spelled."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.answers import Targets
from nearkin.errors import NearkinError
from nearkin.space import Array, Column
from nearkin.space.columns import Level, spelled
from nearkin.tables import Table

_MOST_CODES = 20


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
        """In the user's own spelling and type. A file's cells are all text, so plain numbers come as read."""
        form = table.formats[self.name]
        as_read = self.from_file and form["kind"] in ("number", "text") and not form.keys() & {"unit", "clock"}
        return (table.frame if as_read else table.cells)[self.name][self.examples]

    def levels(self, table: Table) -> list[Level]:
        return spelled(table.frame[self.name][self.examples]).to_list()

    def in_label_order(self, table: Table) -> Array:
        """The codes, by rising label."""
        return table.frame[self.name][self.examples].arg_sort().to_numpy()

    def with_classes(self, table: Table, rows: Array, levels: list[Level]) -> "Target":
        """Add these classes, which `rows` of the table hold."""
        codes = self.column.codes(table.frame[rows, [self.name]], levels)
        spellings = pl.DataFrame({"code": codes, "cell": table.cells[self.name][rows], "row": rows})
        usual = spellings.lazy().group_by("code", "cell").agg(pl.len(), pl.min("row"))
        usual = usual.filter(pl.col("code") < len(levels)).sort("code", "len", "cell", descending=[False, True, False])
        examples = usual.filter(pl.col("code").is_first_distinct()).collect()["row"]
        return replace(self, examples=np.r_[self.examples, examples.to_numpy()])

    def of_rows(self, table: Table, rows: Array, copies: Array, balance: bool) -> Targets:
        cells, copies = table.frame[:, [self.name]], copies[rows]
        frame = (cells.rechunk() if 8 * len(rows) > len(cells) else cells)[rows]  # Picking across chunks is slow.
        if self.task == "regress":
            return Targets(self.column.numbers(frame), 0, copies, copies)
        codes, mass = self.column.codes(frame, self.levels(table)), copies
        if balance:
            sizes = np.bincount(codes, copies)
            mass = copies * (sizes.mean() / sizes[codes])
        return Targets(codes, len(self.examples), copies, mass)


def target_column(cells: pl.Series, task: str, where: str) -> Column:
    amounts = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    if cells.dtype == pl.Time and (task == "regress" or (task == "auto" and cells.n_unique() > _MOST_CODES)):
        raise NearkinError(
            f"The target {cells.name!r} in {where} was read as times of day. To predict it as a length of time, give "
            f'--kinds {cells.name}=number (kinds=); for classes, --task classify (task="classify").'
        )
    if not amounts and (task == "regress" or (task == "auto" and cells.dtype in (pl.Date, pl.Datetime))):
        raise NearkinError(
            f"The target {cells.name!r} in {where} holds {str(cells[0])!r}, which is not a number. "
            'To take its values as classes, use --task classify (task="classify").'
        )
    classify = task == "classify" or (task == "auto" and (not cells.dtype.is_numeric() or _look_like_codes(cells)))
    return Column(cells.name, "category" if classify else "number")


def _look_like_codes(cells: pl.Series) -> bool:
    values = cells.unique().cast(pl.Float64).to_numpy()
    if len(values) > _MOST_CODES or not np.isfinite(values).all() or (values != np.floor(values)).any():
        return False
    return len(values) <= 2 or (np.ptp(values) + 1 <= 1.5 * len(values) and len(cells) >= 5 * len(values))
