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
_COUNTED_TOGETHER = 1024  # Rows, which stay in the nearest cache.
_FURTHEST = 1e9  # Segments beyond the outer knots. It keeps coordinates well inside float32.


@dataclass(frozen=True)
class Knots:
    column: Column
    knots: Array
    """Rising. The first and last lie outside the known values, and their segments run on without end."""

    def __len__(self) -> int:
        return len(self.knots) + 1

    def locate(self, frame: pl.DataFrame, grain: float, slots: Array, fractions: Array) -> None:
        _between_knots(np.array(self.column.numbers(frame)), np.array(self.knots), grain, slots, fractions)

    def needs_spare(self, frame: pl.DataFrame) -> bool:
        return frame[self.column.name].has_nulls()


@dataclass(frozen=True)
class Levels:
    column: Column
    levels: Sequence[Level]

    def __len__(self) -> int:
        return len(self.levels) + 1

    def locate(self, frame: pl.DataFrame, grain: float, slots: Array, fractions: Array) -> None:
        slots[:] = self.column.codes(frame, self.levels)

    def needs_spare(self, frame: pl.DataFrame) -> bool:
        return bool((self.column.codes(frame, self.levels) == len(self.levels)).any())

    def unseen(self, frame: pl.DataFrame) -> list[Level]:
        spare = self.column.codes(frame, self.levels) == len(self.levels)
        return self.column.levels(frame[:, [self.column.name]].filter(spare)) if spare.any() else []


Axis = Knots | Levels


class Places(NamedTuple):
    """Per row and column. Slots count on through all the columns."""

    slots: Array
    fractions: Array

    def take(self, rows: Array | slice) -> "Places":
        # `take` copies whole rows, several times faster than indexing does.
        return Places(*(part[rows] if isinstance(rows, slice) else part.take(rows, axis=0) for part in self))


def first_slots(axes: Sequence[Axis]) -> Array:
    """Where each column's slots begin, and then where the last one's end."""
    return np.cumsum([0, *map(len, axes)])


def locate(axes: Sequence[Axis], frame: pl.DataFrame, grain: float = 2**-20) -> Places:
    """Fractions are multiples of `grain`, so that a change of unit, which moves their last bits, changes nothing."""
    slots, fractions = np.empty((len(axes), len(frame)), np.int32), np.zeros((len(axes), len(frame)), np.float32)
    for place, axis in enumerate(axes):
        axis.locate(frame, grain, slots[place], fractions[place])
    slots[1:] += first_slots(axes)[1:-1, None].astype(np.int32)
    return Places(np.ascontiguousarray(slots.T), np.ascontiguousarray(fractions.T))


def rounded(values: Array | float, grain: float) -> Array:
    # Not at one half, where tidy data would lie exactly on the boundary.
    return np.floor(values / grain + 0.4937) * grain


_rounded = kernel(rounded, inline=True)  # type: ignore[call-overload]


@kernel
def _between_knots(numbers: Array, knots: Array, grain: float, slots: Array, fractions: Array) -> None:
    """Knots are few, and counting those that numbers have passed is vectorised, which beats a binary search."""
    for start in range(0, len(numbers), _COUNTED_TOGETHER):
        some, passed = numbers[start : start + _COUNTED_TOGETHER], slots[start : start + _COUNTED_TOGETHER]
        passed[:] = 0
        for knot in knots[1:-1]:
            for row in range(len(some)):
                passed[row] += knot <= some[row]
    for row in range(len(numbers)):
        number, slot = numbers[row], np.uint64(slots[row])
        if np.isnan(number):
            slots[row] = len(knots)
        else:
            fraction = (number - knots[slot]) / (knots[slot + np.uint64(1)] - knots[slot])
            fractions[row] = _rounded(min(max(fraction, -_FURTHEST), _FURTHEST), grain)


def read(places: Places, table: Array, widths: Array, *, summed: bool = False) -> Array:
    """Each cell's first `widths[column]` values in `table`: side by side, or `summed` over the columns.

    The table ends with one unused row, since learning writes to the next slot even when the fraction is 0.
    """
    starts = np.zeros_like(widths) if summed else np.cumsum(widths) - widths
    values = np.zeros((len(places.slots), (starts + widths).max()), np.float32)
    _read(places.slots, places.fractions, table, starts, widths, values)
    return values


@kernel
def _read(slots: Array, fractions: Array, table: Array, starts: Array, widths: Array, values: Array) -> None:
    for row in range(slots.shape[0]):
        for column in range(slots.shape[1]):
            slot, fraction, start = np.uint64(slots[row, column]), fractions[row, column], np.uint64(starts[column])
            if fraction == 0:  # As for every level, which spares half the reading.
                for place in range(np.uint64(widths[column])):
                    values[row, start + place] += table[slot, place]
            else:
                for place in range(np.uint64(widths[column])):
                    low = table[slot, place]
                    values[row, start + place] += low + fraction * (table[slot + np.uint64(1), place] - low)
