"""A table as the rest of nearkin sees it: typed columns, beside the user's own cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import polars as pl

from nearkin.atomic import PathLike
from nearkin.errors import NearkinError, meant
from nearkin.tables.frames import to_callers
from nearkin.tables.names import renamed, resolve
from nearkin.tables.values import Format
from nearkin.tables.writing import keeps_types


class _Cells:
    """A table's cells. A long file gives a function instead, which is called if they are ever wanted."""

    def __get__(self, table: "Table", owner: type) -> pl.DataFrame:
        if table is None:
            raise AttributeError  # How a dataclass learns that a field has no default.
        if callable(given := vars(table)["cells"]):
            vars(table)["cells"] = given = renamed(given(), table.frame.columns)
        return cast(pl.DataFrame, given)

    def __set__(self, table: "Table", given: pl.DataFrame | Callable[[], pl.DataFrame]) -> None:
        vars(table)["cells"] = given


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """Numbers, Boolean, Date, Datetime, Time, String, or Enum where the caller gave an order. Gaps are null."""
    cells: _Cells = _Cells()
    """The same shape and names, as the user typed or gave them."""
    formats: dict[str, Format] = field(default_factory=dict)
    name: str = "the table"
    bare: bool = False
    """Whether it was an array, with no column names."""
    origin: str = "polars"
    """The caller's kind of frame: polars, pandas or arrow."""
    index: Any = field(default=None, repr=False)
    """The caller's pandas index."""
    first: int = 0
    """For a piece of a long file, how many rows came before."""

    def __len__(self) -> int:
        return self.frame.height

    def resolve(self, name: str) -> str:
        """The table's own spelling of a column name, whatever its case, padding and Unicode form."""
        return resolve(str(name), self.formats, self.name)

    def require(self, names: Iterable[str]) -> None:
        """Raise unless every one of these columns is there, and was read beyond doubt."""
        names = list(names)
        for name in names:
            if name not in self.formats:
                wanted = set(names)
                spare = [own for own in self.formats if own not in wanted]
                hint = meant(name, spare) or "Add it, or leave it out of the fit with --ignore (ignore=)."
                raise NearkinError(f"There is no column {name!r} in {self.name}. {hint}")
            if doubt := self.formats[name].get("doubt"):
                raise NearkinError(f"Column {name!r} in {self.name} {doubt}")

    def take(self, rows: Any) -> "Table":
        """Some rows, picked by numbers, a mask or a slice."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        frame = self.frame[rows]
        cells = frame if self.cells is self.frame else self.cells[rows]
        return replace(self, frame=frame, cells=cells, index=None if self.index is None else self.index[rows])

    def shown(self, path: PathLike | None = None) -> pl.DataFrame:
        """The rows for an output: the user's cells, but with numbers and dates as such where the file has types.

        A column keeps its cells if typing dropped anything from them, such as a unit or a stray word.
        """
        if path is None or self.cells is self.frame or not keeps_types(path):
            return self.cells
        return pl.DataFrame(
            self.frame[cells.name] if cells.dtype == pl.String and self._is_whole(cells.name) else cells
            for cells in self.cells
        )

    def _is_whole(self, name: str) -> bool:
        form, lost = self.formats[name], {"strays", "unit", "clock", "words", "zone"}
        return form["kind"] in ("number", "date", "boolean") and not form.keys() & lost

    def give_back(self, result: pl.DataFrame, *, keep_index: bool = False) -> Any:
        """A result as the caller's kind of frame. With `keep_index`, its rows take the caller's pandas index."""
        return to_callers(result, self.origin, self.index if keep_index and len(result) == len(self) else None)
