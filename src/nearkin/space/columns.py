"""A column that counts, and its cells as plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError, suggest
from nearkin.tables import match_levels

Array = NDArray[Any]
Level = str | None  # A blank is a level of its own.
MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    """`category`, or one that lies on a line: `number`, `boolean`, `date` or `ordered`."""
    order: Sequence[str] = ()
    """The levels of an ordered column, lowest first."""
    weight: float = 1.0
    """The user's emphasis, which multiplies the column's differences."""

    def numbers(self, frame: pl.DataFrame) -> Array:
        """The cells' places on the line, NaN for a gap: dates in days, ordered levels from 0."""
        cells = frame[self.name]
        if self.kind == "ordered":
            codes = self.codes(frame, [*self.order, None])
            if (codes > len(self.order)).any():
                stray = str(cells[int(codes.argmax())])
                raise NearkinError(
                    f"Column {self.name!r} holds {stray!r}, which is not one of its ordered levels. "
                    + suggest(stray, self.order)
                )
            return np.where(codes < len(self.order), codes, np.nan)
        if cells.dtype.is_temporal():
            return cells.dt.epoch("us").cast(pl.Float64).to_numpy() / MICROSECONDS_A_DAY
        numbers = cells.cast(pl.Float64).to_numpy()
        if (wild := np.abs(numbers) > 1e150).any():
            raise NearkinError(
                f"Column {self.name!r} holds {numbers[wild][0]}, and no distance can be measured from that. "
                "Empty the cell, or ignore the column."
            )
        return numbers

    def levels(self, frame: pl.DataFrame) -> list[Level]:
        """The levels present, sorted."""
        return spelled(frame[self.name]).unique().sort(nulls_last=True).to_list()

    def codes(self, frame: pl.DataFrame, levels: Sequence[Level]) -> Array:
        """Each cell's place among `levels`, or one past the last where it is not among them."""
        cells, named = spelled(frame[self.name]), [level for level in levels if level is not None]
        known, places = pl.Series(levels, dtype=pl.String), np.arange(len(levels))

        def look_up(cells: pl.Series) -> Array:
            return cells.replace_strict(known, places, default=len(levels), return_dtype=pl.Int64).to_numpy()

        if not levels:
            return np.zeros(len(cells), np.int64)
        codes = look_up(cells)
        return look_up(match_levels(cells, named)) if (codes == len(levels)).any() else codes


def spelled(cells: pl.Series) -> pl.Series:
    """Cells of any type as text, with 3 and 3.0 alike."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
