"""The distance that nothing is learned for: each column is scaled or encoded on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.space.base import Array, Metric, Points, Space, column_terms
from nearkin.space.columns import Column, places_among
from nearkin.space.gower import Gower, Ranged
from nearkin.space.parts import Block, OneHot
from nearkin.space.parts import Scaled as Scaled
from nearkin.space.places import Dial, Kilometres, Partner, Place
from nearkin.space.text import Grams, text_width
from nearkin.threads import in_threads

_MOST_DENSE_LEVELS = 500  # In all. Past this, vectors are sparse, so memory does not grow with rows x levels.

Part = Scaled | OneHot | Grams | Place | Partner | Dial | Ranged


@dataclass(frozen=True)
class FixedSpace(Space):
    parts: Sequence[Part]
    scale: str
    metric: Metric

    @classmethod
    def fit(
        cls, columns: Sequence[Column], frame: pl.DataFrame, scale: str, metric: Metric, copies: Array | None = None
    ) -> "FixedSpace":
        """Freeze each column's scale or levels. A row with `copies` counts that many times."""
        if metric.name == "gower":
            ranged = [Ranged.fit(column, frame) for column in columns]
            return cls(ranged, "range", Gower.of(ranged))
        if is_one_place(columns) and metric.name in ("euclidean", "haversine", "kilometres"):
            columns, scale, metric = [replace(column, weight=1.0) for column in columns], "none", Kilometres()
        metric.check()
        places = places_among(columns)
        width = text_width(len(frame), sum(column.kind == "text" for column in columns))

        def part(column: Column) -> Part:
            if column.kind == "category":
                return OneHot(column, column.levels(frame))
            if column.kind == "text":
                return Grams.fit(column, frame, width)
            if column.kind == "time":
                return Dial.fit(column, frame, scale, copies)
            if column.kind == "latitude":
                return Place.fit(column, places[column.name], frame, scale, copies)
            return Partner(column) if column.kind == "longitude" else Scaled.fit(column, frame, scale, copies)

        return cls(list(map(part, columns)), scale, metric)

    @property
    def sources(self) -> list[Column]:
        return [part.column for part in self.parts]

    @property
    def coordinates(self) -> list[tuple[str | None, str]]:
        return [(part.column.name, name) for part in self.parts for name in part.names]

    @property
    def widths(self) -> list[int]:
        return [len(part.levels) if isinstance(part, OneHot) else len(part.names) for part in self.parts]

    @property
    def dense_type(self) -> type | None:
        if sum(len(part.levels) - 1 for part in self.parts if isinstance(part, OneHot)) > _MOST_DENSE_LEVELS:
            return None
        # Text is wide, and its coordinates need few digits. Unscaled numbers may need them all.
        single = self.scale != "none" and any(isinstance(part, Grams) for part in self.parts)
        return np.float32 if single else np.float64

    def encode(
        self, frame: pl.DataFrame, threads: int = 1, *, aloof: Array | None = None, lenient: bool = False
    ) -> Points:
        """The gaps of rows marked `aloof` match no other gap: they become steps beyond. If `lenient`, the other rows'
        gaps in text take no step, and so lie midway between all texts."""
        starts, rows = np.cumsum([0, *self.widths]), np.arange(len(frame))
        sparse = not self.dense_type
        # Filled a coordinate at a time, so stored that way round.
        dense = np.zeros((0 if sparse else starts[-1], len(frame)), self.dense_type)
        entries, beyond = [], {}

        def fill(place: int) -> None:
            part, start = self.parts[place], starts[place]
            block = part.encode(frame)
            if aloof is not None and part.gap is not None:
                block = _without_steps(block, part.gap, aloof, lenient and isinstance(part, Grams))
            if block.beyond is not None:
                beyond[place] = block.beyond
            for own, values in zip(block.places, block.values, strict=True):
                if sparse:
                    own = np.arange(own.stop)[:, None] if isinstance(own, slice) else own
                    kept = values != 0
                    entries.append([np.broadcast_to(each, kept.shape)[kept] for each in (values, rows, start + own)])
                elif isinstance(own, np.ndarray):
                    dense[start + own, rows] = values
                else:
                    dense[start:][own] = values

        in_threads(fill, range(len(self.parts)), threads if len(frame) > 10_000 else 1)
        steps = np.zeros((len(frame), len(self.parts))) if beyond else None
        for place, step in beyond.items():
            steps[:, place] = step  # type: ignore[index]
        vectors = _sparse(entries, (len(frame), starts[-1])) if sparse else dense.T
        return Points(vectors, np.zeros(len(frame)), steps)

    def terms(self, first: pl.DataFrame, second: pl.DataFrame) -> Array | None:
        return self.terms_between(self.encode(first), self.encode(second))

    def terms_between(self, first: Points, second: Points) -> Array | None:
        """`terms`, for rows that are placed already."""
        if isinstance(self.metric, Gower):
            return self.metric.terms(first.vectors, second.vectors)
        terms = column_terms(first, second, self.widths, self.metric)
        for places in self.features.values():
            if terms is not None and len(places) > 1:  # A place's two columns have half of its term each.
                terms[:, places] = terms[:, places[:1]] / 2
        return terms

    def widened(self, frame: pl.DataFrame) -> Self:
        return replace(self, parts=[part.widened(frame) for part in self.parts])


def is_one_place(columns: Sequence[Column]) -> bool:
    return sorted(column.kind for column in columns) == ["latitude", "longitude"]


def _without_steps(block: Block, gap: int, aloof: Array, lenient: bool) -> Block:
    values, step = [], np.zeros(len(aloof)) if block.beyond is None else block.beyond
    for own, value in zip(block.places, block.values, strict=True):
        if not isinstance(own, slice):
            moved = value * (aloof & (own == gap))
            value, step = (value - moved) * (not lenient), step + moved
        values.append(value)
    return Block(block.places, values, step if step.any() else None)


def _sparse(entries: list[list[Array]], shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    values, rows, places = map(np.concatenate, zip(*entries, strict=True))
    return csr_array((values, (rows, places)), shape)
