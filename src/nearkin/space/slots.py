"""Cells as places in a table of learned values.

Each column has a run of slots: the knots of a number, or the levels of a category, and last a spare slot for a gap or
any other level. A cell is a slot plus a fraction of the way to the next, and reads the table by interpolation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.jit import kernel
from nearkin.space.base import Array
from nearkin.space.columns import Column, Level

MOST_LEVELS = 20_000
_FURTHEST = 1e9  # Segments beyond the outer knots. It keeps coordinates well inside float32.


@dataclass(frozen=True)
class Knots:
    column: Column
    knots: Array
    """Rising. The first and last lie outside the known values, and their segments run on without end."""

    def __len__(self) -> int:
        return len(self.knots) + 1

    def locate(self, frame: pl.DataFrame) -> tuple[Array, Array | float]:
        numbers = self.column.numbers(frame)
        slots = np.searchsorted(self.knots[1:-1], numbers, "right")
        fractions = ((numbers - self.knots[slots]) / np.diff(self.knots)[slots]).clip(-_FURTHEST, _FURTHEST)
        if (gaps := np.isnan(numbers)).any():
            slots[gaps], fractions[gaps] = len(self.knots), 0
        return slots, fractions

    def needs_spare(self, frame: pl.DataFrame) -> bool:
        return frame[self.column.name].has_nulls()


@dataclass(frozen=True)
class Levels:
    column: Column
    levels: Sequence[Level]

    def __len__(self) -> int:
        return len(self.levels) + 1

    def locate(self, frame: pl.DataFrame) -> tuple[Array, Array | float]:
        return self.column.codes(frame, self.levels), 0.0

    def needs_spare(self, frame: pl.DataFrame) -> bool:
        return bool((self.column.codes(frame, self.levels) == len(self.levels)).any())

    def unseen(self, frame: pl.DataFrame) -> list[Level]:
        return self.column.levels(frame[:, [self.column.name]].filter(self.locate(frame)[0] == len(self.levels)))


Axis = Knots | Levels


class Places(NamedTuple):
    """Per row and column. Slots count on through all the columns."""

    slots: Array
    fractions: Array

    def take(self, rows: Array | slice) -> "Places":
        return Places(self.slots[rows], self.fractions[rows])


def first_slots(axes: Sequence[Axis]) -> Array:
    """Where each column's slots begin, and then where the last one's end."""
    return np.cumsum([0, *map(len, axes)])


def locate(axes: Sequence[Axis], frame: pl.DataFrame, grain: float = 2**-20) -> Places:
    """Fractions are multiples of `grain`, so that a change of unit, which moves their last bits, changes nothing."""
    slots, fractions = np.empty((len(axes), len(frame)), np.int32), np.empty((len(axes), len(frame)), np.float32)
    for place, (axis, first) in enumerate(zip(axes, first_slots(axes), strict=False)):
        own, fraction = axis.locate(frame)
        slots[place], fractions[place] = first + own, rounded(fraction, grain)
    return Places(np.ascontiguousarray(slots.T), np.ascontiguousarray(fractions.T))


def rounded(values: Array | float, grain: float) -> Array:
    # Not at one half, where tidy data would lie exactly on the boundary.
    return np.floor(values / grain + 0.4937) * grain


def read(places: Places, table: Array, widths: Array, *, summed: bool = False) -> Array:
    """Each cell's first `widths[column]` values in `table`: side by side, or `summed` over the columns.

    The table ends with one unused row, since the next slot is read even when the fraction is 0.
    """
    starts = np.zeros_like(widths) if summed else np.cumsum(widths) - widths
    values = np.zeros((len(places.slots), (starts + widths).max()), np.float32)
    _read(places.slots, places.fractions, table, starts, widths, values)
    return values


@kernel
def _read(slots: Array, fractions: Array, table: Array, starts: Array, widths: Array, values: Array) -> None:
    for row in range(slots.shape[0]):
        for column in range(slots.shape[1]):
            slot, fraction, start = slots[row, column], fractions[row, column], np.uint64(starts[column])
            for place in range(np.uint64(widths[column])):
                low = table[slot, place]
                values[row, start + np.uint64(place)] += low + fraction * (table[slot + 1, place] - low)
