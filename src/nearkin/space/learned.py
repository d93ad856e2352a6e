"""The learned distance, as it is applied. `learn/` finds its numbers.

Each column maps to a few coordinates of its own. One hidden layer over all the columns adds some shared coordinates,
which carry their interactions, and the trend that adjusts a regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from nearkin.jit import kernel
from nearkin.space.base import Array, Metric, Points, Space, as_shares, column_terms
from nearkin.space.columns import Column, Level
from nearkin.space.slots import MOST_LEVELS, Axis, Levels, Places, first_slots, locate, read
from nearkin.threads import in_threads

_LOCATED_TOGETHER = 16_384  # Rows. Enough to hide Python's cost per column.
_ROOM_FOR_LEVELS = 10  # Coordinates, in which random directions are well apart.
_MIXED_TOGETHER = 256  # Rows. Their hidden units stay in the processor's cache.


@dataclass(frozen=True)
class Link:
    """From the trend as it was learned, standardised and perhaps of a root of the target, to the target's unit."""

    shift: float = 0.0
    unit: float = 0.0
    power: int = 1

    def __call__(self, learned: Array) -> Array:
        root = learned.astype(np.float64) + self.shift
        return self.unit * (root if self.power == 1 else root.clip(0) ** self.power)


@dataclass(frozen=True)
class LearnedSpace(Space):
    axes: Sequence[Axis]
    own: Array
    """Slots x coordinates: where each slot lies in its column's own coordinates."""
    widths: Array
    """How many of those coordinates each column uses."""
    spare: Array
    """How far each column's spare slot lies beyond them, for as long as no known row is in it."""
    mixing: Array
    """Slots x (hidden units, shared coordinates, trend). Summed over the columns."""
    readout: Array
    """Hidden units x (shared coordinates, trend)."""
    link: Link
    metric: Metric = field(default_factory=Metric)

    @property
    def sources(self) -> list[Column]:
        return [axis.column for axis in self.axes]

    @property
    def coordinates(self) -> list[tuple[str | None, str]]:
        own = [
            (name, f"{name} [{place + 1}]" if place else name)
            for name, width in zip(self.columns, self.widths, strict=True)
            for place in range(width)
        ]
        return [*own, *((None, f"shared [{place}]") for place in range(1, self.readout.shape[1]))]

    def encode(self, frame: pl.DataFrame, threads: int = 1) -> Points:
        points = self._blank(len(frame))
        spare = np.zeros((len(frame), len(self.axes)), bool)

        def place(start: int) -> None:
            places = locate(self.axes, frame[start : start + _LOCATED_TOGETHER])
            self._fill(places, points.vectors[start:], points.trend[start:])
            spare[start : start + _LOCATED_TOGETHER] = self._in_spare(places)

        in_threads(place, range(0, len(frame), _LOCATED_TOGETHER), threads)
        return replace(points, beyond=spare * self.spare) if spare.any() else points

    def place(self, places: Places) -> Points:
        """`encode`, for known rows that are located already."""
        points = self._blank(len(places.slots))
        self._fill(places, points.vectors, points.trend)
        return points

    def _blank(self, rows: int) -> Points:
        return Points(np.empty((rows, self.widths.sum() + self.readout.shape[1] - 1), np.float32), np.empty(rows))

    def _fill(self, places: Places, vectors: Array, trend: Array) -> None:
        own, hidden = read(places, self.own, self.widths), len(self.readout)
        rest = np.empty((len(own), self.readout.shape[1]), np.float32)
        widths = self._mixing_widths
        for start in range(0, len(own), _MIXED_TOGETHER):
            mixed = read(places.take(rows := slice(start, start + _MIXED_TOGETHER)), self.mixing, widths, summed=True)
            _add_readout(mixed, self.readout)
            rest[rows] = mixed[:, hidden:]
        vectors[: len(own), : own.shape[1]], vectors[: len(own), own.shape[1] :] = own, rest[:, :-1]
        trend[: len(own)] = self.link(rest[:, -1])

    @property
    def _mixing_widths(self) -> Array:
        return np.full(len(self.axes), self.mixing.shape[1])

    def _in_spare(self, places: Places) -> Array:
        return (places.slots == first_slots(self.axes)[1:] - 1) & (self.spare > 0)

    def terms(self, first: pl.DataFrame, second: pl.DataFrame) -> Array:
        places, others = locate(self.axes, first), locate(self.axes, second)
        ours, theirs = (
            replace(self.place(each), beyond=self._in_spare(each) * self.spare) for each in (places, others)
        )
        terms = column_terms(ours, theirs, list(self.widths), self.metric)
        assert terms is not None
        shared = ((ours.vectors.astype(np.float64) - theirs.vectors)[:, self.widths.sum() :] ** 2).sum(axis=1)
        return terms + shared[:, None] * self._parts_of_shared(places, others)

    def _parts_of_shared(self, first: Places, second: Places) -> Array:
        """Each column's part of the shared coordinates' term.

        Between two rows, each hidden unit is replaced by its secant. The step in the shared coordinates is then
        exactly a sum of one step per column, and a column's part goes by the square of its own. Equal cells get none.
        """
        squares = np.zeros(first.slots.shape)
        _square_moves(*first, *second, self.mixing, np.array(self.readout.T[:-1], order="C"), squares)
        return as_shares(squares)

    def widened(self, frame: pl.DataFrame) -> Self:
        space = self
        for place, axis in enumerate(self.axes):
            if isinstance(axis, Levels) and (levels := axis.unseen(frame)[: MOST_LEVELS - len(axis.levels)]):
                space = space._with_levels(place, axis, levels)
        return space.with_spares(space.spares_used(frame))

    def _with_levels(self, place: int, axis: Levels, levels: list[Level]) -> Self:
        """Nothing was learned of these. Each lies off the spare slot by the column's spread, in its own direction."""
        first, spare = first_slots(self.axes)[place], first_slots(self.axes)[place + 1] - 1
        width = max(self.widths[place], _ROOM_FOR_LEVELS)
        own = np.pad(self.own, ((0, 0), (0, max(0, width - self.own.shape[1]))))
        spread = max(self.spare[place], np.sqrt(own[first : spare + 1].var(axis=0).sum()))
        steps = np.array([np.random.default_rng(crc32(repr(level).encode())).normal(size=width) for level in levels])
        points = np.tile(own[spare], (len(levels), 1))
        points[:, :width] += steps * spread / np.linalg.norm(steps, axis=1, keepdims=True)
        return replace(
            self,
            axes=[replace(axis, levels=[*axis.levels, *levels]) if other is axis else other for other in self.axes],
            own=np.insert(own, spare, points, axis=0),
            widths=np.where(np.arange(len(self.axes)) == place, width, self.widths),
            mixing=np.insert(self.mixing, [spare] * len(levels), self.mixing[spare], axis=0),
        )

    def spares_used(self, frame: pl.DataFrame) -> Array:
        return np.array([axis.needs_spare(frame) for axis in self.axes])

    def with_spares(self, used: Array) -> Self:
        """Give each `used` spare slot a coordinate of its own."""
        if not (used := used & (self.spare > 0)).any():
            return self
        own = np.pad(self.own, ((0, 0), (0, 1)))
        own[first_slots(self.axes)[1:][used] - 1, self.widths[used]] = self.spare[used]
        return replace(self, own=own, widths=self.widths + used, spare=np.where(used, 0, self.spare))


@kernel(fastmath=True)
def _square_moves(
    slots: Array, fractions: Array, others: Array, other_fractions: Array, mixing: Array, readout: Array, squares: Array
) -> None:
    """For each pair of rows and each column, its squared step. `readout` is shared coordinates x hidden units."""
    (columns, width), (shared, hidden), zero = (slots.shape[1], mixing.shape[1]), readout.shape, np.float32(0)
    steps, start, slopes = (
        np.empty((columns, width), np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for pair in range(len(slots)):
        for unit in range(width):
            start[unit] = slopes[unit] = 0
        for column in range(columns):
            ours, fraction = slots[pair, column], fractions[pair, column]
            theirs, other = others[pair, column], other_fractions[pair, column]
            for unit in range(width):
                value = mixing[ours, unit] + fraction * (mixing[ours + 1, unit] - mixing[ours, unit])
                step = value - (mixing[theirs, unit] + other * (mixing[theirs + 1, unit] - mixing[theirs, unit]))
                steps[column, unit] = step
                start[unit] += value
                slopes[unit] += step
        for unit in range(hidden):
            one, two = start[unit], start[unit] - slopes[unit]
            slopes[unit] = (max(one, zero) - max(two, zero)) / (one - two) if one != two else np.float32(one > 0)
        for column in range(columns):
            if slots[pair, column] != others[pair, column] or fractions[pair, column] != other_fractions[pair, column]:
                for place in range(shared):
                    move = steps[column, hidden + place]
                    for unit in range(hidden):
                        move += steps[column, unit] * slopes[unit] * readout[place, unit]
                    squares[pair, column] += np.float64(move) ** 2


@kernel
def _add_readout(mixed: Array, readout: Array) -> None:
    """A matrix product in a fixed order. BLAS would round a row differently in a different batch."""
    hidden, outputs = readout.shape
    active = np.empty(hidden, np.uint64)
    for row in range(len(mixed)):
        count = 0
        for unit in range(hidden):  # Without a branch, since half the units are off at random.
            active[np.uint64(count)] = unit
            count += mixed[row, unit] > 0
        sums, last = mixed[row, hidden:], outputs - 1
        for first in range(0, outputs, 3):  # Three sums at a time, in registers. Past the last, that one is repeated.
            a, b, c = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
            sum_a, sum_b, sum_c = sums[a], sums[b], sums[c]
            for place in range(count):
                on = active[np.uint64(place)]
                sum_a += mixed[row, on] * readout[on, a]
                sum_b += mixed[row, on] * readout[on, b]
                sum_c += mixed[row, on] * readout[on, c]
            sums[a], sums[b], sums[c] = sum_a, sum_b, sum_c
