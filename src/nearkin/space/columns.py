"""A column that counts, and its cells as plain numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError, suggest
from nearkin.jit import kernel
from nearkin.tables import match_levels

Array = NDArray[Any]
Level = str | None  # A blank is a level of its own.
MICROSECONDS_A_DAY = 86_400e6
HOURS_A_DAY = 24
_FEW_CELLS = 3000  # Python goes through this many sooner than Polars hashes them.
DEGREES = {"latitude": (-90, 90), "longitude": (-180, 360)}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    """`category`, `text`, or one on a line: `number`, `boolean`, `date`, `time`, `ordered`, or in degrees."""
    order: Sequence[str] = ()
    """The levels of an ordered column, lowest first."""
    weight: float = 1.0
    """The user's emphasis, which multiplies the column's differences."""
    seam: float = -180.0
    """Where a longitude's or a time's circle is cut to lay it on a line: in the widest stretch with no known row."""

    def numbers(self, frame: pl.DataFrame) -> Array:
        """The cells' places on the line, NaN for a gap: dates in days, times in hours, ordered levels from 0."""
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
        if cells.dtype == pl.Time:
            return self._past_seam(hours(cells), HOURS_A_DAY) if self.kind == "time" else hours(cells)
        if cells.dtype.is_temporal():
            return (cells.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        numbers = cells.cast(pl.Float64).to_numpy()
        if self.kind in DEGREES:
            return self._degrees(numbers)
        if cells.dtype.is_float() and (wild := np.abs(numbers) > 1e150).any():
            raise NearkinError(
                f"Column {self.name!r} holds {numbers[wild][0]}, and no distance can be measured from that. "
                "Empty the cell, or ignore the column."
            )
        return numbers

    def _degrees(self, numbers: Array) -> Array:
        lowest, highest = DEGREES[self.kind]
        if len(wrong := numbers[(numbers < lowest) | (numbers > highest)]):
            raise NearkinError(
                f"Column {self.name!r} holds {wrong[0]:g}, but a {self.kind} lies between {lowest} and {highest} "
                f"degrees. Correct it, or give --kinds {self.name}=number (kinds=)."
            )
        return numbers if self.kind == "latitude" else self._past_seam(numbers, 360)

    def _past_seam(self, numbers: Array, turn: int) -> Array:
        return numbers - turn * np.floor((numbers - self.seam) / turn)

    def levels(self, frame: pl.DataFrame) -> list[Level]:
        """The levels present, sorted."""
        cells = spelled(frame[self.name])
        if len(cells) <= _FEW_CELLS:
            return [*sorted(set(cells.to_list()) - {None}), *[None] * cells.has_nulls()]
        return cells.unique().sort(nulls_last=True).to_list()

    def holds_only(self, frame: pl.DataFrame, levels: Sequence[Level]) -> bool:
        """Whether every cell is one of `levels`, just as it is spelled there."""
        return bool((_looked_up(spelled(frame[self.name]), levels) < len(levels)).all())

    def codes(self, frame: pl.DataFrame, levels: Sequence[Level]) -> Array:
        """Each cell's place among `levels`, or one past the last where it is not among them."""
        cells = spelled(frame[self.name])
        if not levels:
            return np.zeros(len(cells), np.int64)
        codes = _looked_up(cells, levels)
        if np.count_nonzero(codes == len(levels)) > (0 if None in levels else cells.null_count()):
            respelt = match_levels(cells, [level for level in levels if level is not None])
            return codes if respelt.equals(cells) else _looked_up(respelt, levels)
        return codes


def _looked_up(cells: pl.Series, levels: Sequence[Level]) -> Array:
    if len(cells) <= _FEW_CELLS:
        places = {level: place for place, level in enumerate(levels)}
        return np.fromiter(map(places.get, cells.to_list(), repeat(len(levels))), np.int64, len(cells))
    # Five times as fast as comparing the text. Two texts have one hash once in 2**64 times.
    hashes = pl.Series(levels, dtype=pl.String).append(cells).hash().to_numpy(writable=True)
    table, codes = np.full(4 << max(10, len(levels).bit_length()), len(levels)), np.empty(len(cells), np.int64)
    _find_hashes(hashes[len(levels) :], hashes[: len(levels)], table, codes)
    return codes


@kernel
def _find_hashes(hashes: Array, levels: Array, table: Array, codes: Array) -> None:
    """By open addressing, in a `table` whose empty places hold the number of levels."""
    empty, mask, one = len(levels), np.uint64(len(table) - 1), np.uint64(1)
    for code in range(len(levels)):
        place = levels[code] & mask
        while table[place] != empty:
            place = (place + one) & mask
        table[place] = code
    for row in range(len(hashes)):
        place = hashes[row] & mask
        while table[place] != empty and levels[table[place]] != hashes[row]:
            place = (place + one) & mask
        codes[row] = table[place]


def hours(times: pl.Series) -> Array:
    return times.to_physical().cast(pl.Float64).to_numpy() / 3.6e12


def on_dial(hours: Array) -> Array:
    """Axes x rows, on a circle a day round, so that times close together are their difference in hours apart."""
    radius = HOURS_A_DAY / (2 * np.pi)
    return radius * np.stack([np.cos(hours / radius), np.sin(hours / radius)])


def spelled(cells: pl.Series) -> pl.Series:
    """Cells of any type as text, with 3 and 3.0 alike."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def joint_name(latitude: str, longitude: str) -> str:
    return f"{latitude}, {longitude}"


def places_among(columns: Sequence[Column]) -> dict[str, Column]:
    """Each latitude's longitude. Several places are told apart by the rest of their names, as in `pickup_lat`."""
    latitudes, longitudes = (
        sorted((column for column in columns if column.kind == kind), key=lambda c: (stem(c.name), c.name))
        for kind in ("latitude", "longitude")
    )
    if len(latitudes) != len(longitudes):
        lone = max(latitudes, longitudes, key=len)[-1]
        raise NearkinError(
            f"Column {lone.name!r} is a {lone.kind}, but a place needs both a latitude and a longitude. "
            "Name the other with --kinds (kinds=)."
        )
    return {latitude.name: longitude for latitude, longitude in zip(latitudes, longitudes, strict=True)}


def stem(name: str) -> str:
    return re.sub(r"(?i)lat(itude)?|lon(g(itude)?)?|lng", "", name).lower()
