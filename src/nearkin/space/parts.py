"""The coordinates of one column under the textbook distance: a scaled number, or a one-hot category."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.space.columns import Array, Column, Level

_NORMAL_QUARTILES = 1.349  # The distance between a normal distribution's quartiles, in standard deviations.


class Block(NamedTuple):
    """One column's coordinates. A row has one value in each of `places`, and zeros elsewhere.

    A place is a coordinate, an array with each row's own coordinate, or a slice whose values are coordinates x rows.
    """

    places: list[Any]
    values: list[Array]
    beyond: Array | None = None


@dataclass(frozen=True)
class Scaled:
    """A number as (x - origin) / unit.

    A gap lies at the typical value, one typical deviation off the line. Its squared distance from x is then the mean
    over all the values that it might hide, so it is neither nearer nor further than a row taken at random.
    """

    column: Column
    origin: float
    unit: float
    typical: float
    deviation: float
    has_gaps: bool

    @classmethod
    def fit(cls, column: Column, frame: pl.DataFrame, scale: str, copies: Array | None) -> "Scaled":
        numbers = column.numbers(frame)
        present = ~np.isnan(numbers)
        values, counts = numbers[present], None if copies is None else copies[present]
        if not len(values):
            return cls(column, 0, 1, 0, 1, True)
        # Sorted, so that the sums do not depend on the order of the rows.
        if counts is None:
            values.sort()
        else:
            order = np.lexsort((counts, values))
            values, counts = values[order], counts[order]
        typical = float(np.average(values, weights=counts))
        deviation = float(np.sqrt(np.average((values - typical) ** 2, weights=counts)))
        if values[0] == values[-1]:
            typical, deviation = float(values[0]), 1.0
        origin, unit = typical, deviation
        if scale == "robust":
            low, typical, high = _quartiles(values, counts)
            origin, unit = typical, high - low or deviation
            deviation = (high - low) / _NORMAL_QUARTILES or deviation
        elif scale == "range":
            origin, unit = float(values[0]), float(values[-1] - values[0]) or 1
        elif scale == "none":
            origin, unit = 0, 1
        return cls(column, origin, unit or 1, typical, deviation, not present.all())

    @property
    def names(self) -> list[str]:
        return [self.column.name, f"{self.column.name} is missing"][: 1 + self.has_gaps]

    @property
    def gap(self) -> int | None:
        """The coordinate that marks a gap."""
        return 1 if self.has_gaps else None

    def encode(self, frame: pl.DataFrame) -> Block:
        numbers, weight = self.column.numbers(frame), self.column.weight
        gaps = np.isnan(numbers)
        if not (self.has_gaps or gaps.any()):
            return Block([0], [(numbers - self.origin) / self.unit * weight])
        line = (np.where(gaps, self.typical, numbers) - self.origin) / self.unit * weight
        off_line = gaps * (self.deviation / self.unit * weight)
        return Block([0, 1], [line, off_line]) if self.has_gaps else Block([0], [line], off_line)

    def widened(self, frame: pl.DataFrame) -> "Scaled":
        return replace(self, has_gaps=self.has_gaps or bool(frame[self.column.name].null_count()))


@dataclass(frozen=True)
class OneHot:
    """A 0/1 coordinate for each level. An unseen level is as far from each of them as they are from each other."""

    column: Column
    levels: Sequence[Level]

    @property
    def names(self) -> list[str]:
        name = self.column.name
        return [f"{name} is missing" if level is None else f"{name}={level}" for level in self.levels]

    @property
    def gap(self) -> int | None:
        return self.levels.index(None) if None in self.levels else None

    def encode(self, frame: pl.DataFrame) -> Block:
        codes, weight = self.column.codes(frame, self.levels), float(self.column.weight)
        seen = codes < len(self.levels)
        return Block([np.where(seen, codes, 0)], [seen * weight], None if seen.all() else ~seen * weight)

    def widened(self, frame: pl.DataFrame) -> "OneHot":
        unseen = frame.filter(self.column.codes(frame, self.levels) == len(self.levels))
        return replace(self, levels=[*self.levels, *self.column.levels(unseen)])


def _quartiles(values: Array, counts: Array | None) -> list[float]:
    """As NumPy's `quantile` would give them for sorted values, each repeated `counts` times."""
    ends = np.cumsum(np.ones(len(values)) if counts is None else counts)
    at = np.array([0.25, 0.5, 0.75]) * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, f(at), "right").clip(max=len(ends) - 1)] for f in (np.floor, np.ceil))
    return list(map(float, below + (above - below) * (at % 1)))
