"""The learned distance, as it is applied. `learn/` finds its numbers.

Each column maps to a few coordinates of its own. One hidden layer over all the columns adds some shared coordinates,
which carry their interactions, and the trend that adjusts a regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from nearkin.space.base import Array, Metric, Points, Space, as_shares, column_terms
from nearkin.space.columns import Column, Level
from nearkin.space.layer import add_squares, lined_up, place_rows, square_moves
from nearkin.space.slots import MOST_LEVELS, Axis, Levels, Places, first_slots, locate
from nearkin.threads import in_threads

_LOCATED_TOGETHER = 16_384  # Rows. Enough to hide Python's cost per column.
_ROOM_FOR_LEVELS = 10  # Coordinates, in which random directions are well apart.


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
    """Hidden units, a multiple of eight, x (shared coordinates, trend)."""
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

    @property
    def dense_type(self) -> type:
        return np.float32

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

    def own_squares(self, vectors: Array, frame: pl.DataFrame) -> Array:
        """Placed rows x the rows of `frame`: their squared distances in the columns' own coordinates alone."""
        squares = np.zeros((len(vectors), len(frame)), np.float32)
        for axis, first, own in zip(
            self.axes, first_slots(self.axes), np.split(vectors, self.widths.cumsum(), 1), strict=False
        ):
            slots, fractions = locate([axis], frame)
            add_squares(slots.ravel(), fractions.ravel(), self.own[first:], own.copy(), squares)
        return squares

    def _blank(self, rows: int) -> Points:
        return Points(np.empty((rows, self.widths.sum() + self.readout.shape[1] - 1), np.float32), np.empty(rows))

    def _fill(self, places: Places, vectors: Array, trend: Array) -> None:
        learned = np.empty(len(places.slots), np.float32)
        place_rows(*places, self.own, self.widths, *self._layer, lined_up(self.mixing[:1])[0], vectors, learned)
        trend[: len(learned)] = self.link(learned)

    @cached_property
    def _layer(self) -> tuple[Array, Array]:
        """`mixing` and `readout`, laid out for kernels."""
        return lined_up(self.mixing), np.array(self.readout.T, np.float64, order="C")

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
        square_moves(*first, *second, self.mixing, np.array(self.readout.T[:-1], order="C"), squares)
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
