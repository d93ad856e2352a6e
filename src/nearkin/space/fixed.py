"""The textbook distance: each number scaled, each category one-hot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from nearkin.space.base import Array, Metric, Points, Space, column_terms
from nearkin.space.columns import Column, Level
from nearkin.threads import in_threads

_MOST_DENSE_LEVELS = 500  # In all. Past this, vectors are sparse, so memory does not grow with rows x levels.
_NORMAL_QUARTILES = 1.349  # The distance between a normal distribution's quartiles, in standard deviations.


class Block(NamedTuple):
    """One column's coordinates. A row has one value in each of `places`, and zeros elsewhere."""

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

    def encode(self, frame: pl.DataFrame) -> Block:
        codes, weight = self.column.codes(frame, self.levels), float(self.column.weight)
        seen = codes < len(self.levels)
        return Block([np.where(seen, codes, 0)], [seen * weight], None if seen.all() else ~seen * weight)

    def widened(self, frame: pl.DataFrame) -> "OneHot":
        unseen = frame.filter(self.column.codes(frame, self.levels) == len(self.levels))
        return replace(self, levels=[*self.levels, *self.column.levels(unseen)])


@dataclass(frozen=True)
class FixedSpace(Space):
    parts: Sequence[Scaled | OneHot]
    scale: str
    metric: Metric

    @classmethod
    def fit(
        cls, columns: Sequence[Column], frame: pl.DataFrame, scale: str, metric: Metric, copies: Array | None = None
    ) -> "FixedSpace":
        """Freeze each column's scale or levels. A row with `copies` counts that many times."""
        parts = [
            OneHot(column, column.levels(frame))
            if column.kind == "category"
            else Scaled.fit(column, frame, scale, copies)
            for column in columns
        ]
        return cls(parts, scale, metric)

    @property
    def sources(self) -> list[Column]:
        return [part.column for part in self.parts]

    @property
    def coordinates(self) -> list[tuple[str | None, str]]:
        return [(part.column.name, name) for part in self.parts for name in part.names]

    @property
    def _widths(self) -> list[int]:
        return [len(part.levels) if isinstance(part, OneHot) else len(part.names) for part in self.parts]

    def encode(self, frame: pl.DataFrame, threads: int = 1) -> Points:
        starts, rows = np.cumsum([0, *self._widths]), np.arange(len(frame))
        sparse = starts[-1] - len(self.parts) > _MOST_DENSE_LEVELS + sum(isinstance(p, Scaled) for p in self.parts)
        # Filled a coordinate at a time, so stored that way round.
        dense = np.zeros((0 if sparse else starts[-1], len(frame)))
        entries, beyond = [], {}

        def fill(place: int) -> None:
            block = self.parts[place].encode(frame)
            if block.beyond is not None:
                beyond[place] = block.beyond
            for own, values in zip(block.places, block.values, strict=True):
                if sparse:
                    entries.append((values, rows, np.broadcast_to(starts[place] + own, rows.shape)))
                else:
                    dense[starts[place] + own, slice(None) if isinstance(own, int) else rows] = values

        in_threads(fill, range(len(self.parts)), threads if len(frame) > 10_000 else 1)
        steps = np.zeros((len(frame), len(self.parts))) if beyond else None
        for place, step in beyond.items():
            steps[:, place] = step  # type: ignore[index]
        vectors = _sparse(entries, (len(frame), starts[-1])) if sparse else dense.T
        return Points(vectors, np.zeros(len(frame)), steps)

    def terms(self, first: pl.DataFrame, second: pl.DataFrame) -> Array | None:
        return column_terms(self.encode(first), self.encode(second), self._widths, self.metric)

    def widened(self, frame: pl.DataFrame) -> Self:
        return replace(self, parts=[part.widened(frame) for part in self.parts])


def _sparse(entries: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    values, rows, places = map(np.concatenate, zip(*entries, strict=True))
    kept = values != 0
    return csr_array((values[kept], (rows[kept], places[kept])), shape)


def _quartiles(values: Array, counts: Array | None) -> list[float]:
    """As NumPy's `quantile` would give them for sorted values, each repeated `counts` times."""
    ends = np.cumsum(np.ones(len(values)) if counts is None else counts)
    at = np.array([0.25, 0.5, 0.75]) * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, f(at), "right").clip(max=len(ends) - 1)] for f in (np.floor, np.ceil))
    return list(map(float, below + (above - below) * (at % 1)))
