"""Gower's distance: the mean, over the columns that both rows have, of a number's difference over its range, or of
0 or 1 for a category.

Between complete rows that is a Manhattan distance, which an `Index` searches. A gap changes what the mean is over, so
no bound holds, and rows with gaps are compared with every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.jit import kernel
from nearkin.search import Index, Neighbors, nearest_of
from nearkin.space.base import Metric
from nearkin.space.columns import Array, Column
from nearkin.space.parts import Block, Scaled
from nearkin.threads import in_threads

_GAP = 1e100  # A number, unlike NaN, so that identical rows can be grouped.
_MOST_LEVELS = 200  # In all. Past this, comparing codes is quicker than searching one-hot rows.
_ROWS_IN_CACHE, _QUERIES_AT_ONCE = 512, 128


@dataclass(frozen=True)
class Ranged:
    """One coordinate: a number from 0 to 1, or a level's code (-1 if it is unseen). A gap is `_GAP`."""

    column: Column
    origin: float
    unit: float
    levels: Sequence[str] | None
    gap = None

    @classmethod
    def fit(cls, column: Column, frame: pl.DataFrame) -> "Ranged":
        if column.kind in ("category", "text"):
            return cls(column, 0, 1, []).widened(frame)
        scaled = Scaled.fit(column, frame, "range", None)
        return cls(column, scaled.origin, scaled.unit, None)

    @property
    def names(self) -> list[str]:
        return [self.column.name]

    def encode(self, frame: pl.DataFrame) -> Block:
        if self.levels is None:
            numbers = ((self.column.numbers(frame) - self.origin) / self.unit).clip(-_GAP / 2, _GAP / 2)
            return Block([0], [np.where(np.isnan(numbers), _GAP, numbers)])
        codes = self.column.codes(frame, [*self.levels, None])
        return Block([0], [np.select([codes < len(self.levels), codes == len(self.levels)], [codes, _GAP], -1)])

    def widened(self, frame: pl.DataFrame) -> "Ranged":
        if self.levels is None:
            return self
        unseen = self.column.levels(frame.filter(self.encode(frame).values[0] == -1))
        return replace(self, levels=[*self.levels, *map(str, unseen)])


@dataclass(frozen=True)
class Gower(Metric):
    name: Any = "gower"
    weights: Sequence[float] = ()
    categories: Sequence[bool] = ()

    @classmethod
    def of(cls, parts: Sequence[Ranged]) -> "Gower":
        weights = [float(part.column.weight) for part in parts]
        return cls(weights=weights, categories=[part.levels is not None for part in parts])

    def index(self, vectors: Any, threads: int) -> Any:
        return GowerIndex(vectors, self, threads)

    @property
    def limits(self) -> Array:
        """The most that each column's difference can be. Codes differ by 1 or more."""
        return np.where(self.categories, 1, np.inf)

    def terms(self, first: Array, second: Array) -> Array:
        """They add up to the distance. Rows with no column in common are at 1, which all the columns share."""
        differences = np.minimum(
            np.abs(np.where((first == _GAP) | (second == _GAP), np.nan, first) - second), self.limits
        )
        differences[np.isnan(differences).all(axis=1)] = 1
        weights = ~np.isnan(differences) * np.array(self.weights)
        return np.nan_to_num(differences) * weights / weights.sum(axis=1, keepdims=True)


class GowerIndex:
    """`search`, as an `Index` has it."""

    def __init__(self, vectors: Array, metric: Gower, threads: int) -> None:
        self._vectors, self._metric, self._threads = vectors, metric, threads
        self._complete: Array = np.asarray(vectors.max(axis=1) < _GAP)
        self._levels = np.where(metric.categories, vectors.max(axis=0, where=vectors < _GAP, initial=0) + 2, 1).astype(
            int
        )
        if (self._levels - 1).sum() > _MOST_LEVELS:
            self._complete[:] = False
        self._index = None
        if self._complete.any():
            self._index = Index(self._spread(vectors[self._complete]), "manhattan", threads)

    def __len__(self) -> int:
        return len(self._vectors)

    def search(self, queries: Array, k: int, *, where: Array | None = None) -> Neighbors:
        allowed = np.ones(len(self), bool) if where is None else where
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        whole, searched = queries.max(axis=1) < _GAP, np.flatnonzero(self._complete)
        distances[~whole], rows[~whole] = self._compare(queries[~whole], np.flatnonzero(allowed), k)
        found = self._compare(queries[whole], np.flatnonzero(allowed & ~self._complete), k)
        if self._index is not None and whole.any() and (most := min(k, int(allowed[searched].sum()))):
            near = self._index.search(self._spread(queries[whole]), most, where=allowed[searched])
            found = nearest_of(k, found, Neighbors(near.distances, searched[near.rows]))
        distances[whole], rows[whole] = found
        return Neighbors(distances, rows)

    def _spread(self, vectors: Array) -> Array:
        """Complete rows, as vectors whose Manhattan distance is Gower's. The last level stands for all unseen ones."""
        spread, rows = np.zeros((len(vectors), self._levels.sum())), np.arange(len(vectors))
        shares, starts = np.array(self._metric.weights) / sum(self._metric.weights), np.cumsum([0, *self._levels])
        for values, share, start, levels in zip(vectors.T, shares, starts, self._levels, strict=False):
            if levels == 1:
                spread[:, start] = values * share
            else:
                spread[rows, start + values.clip(-1, levels - 1).astype(int) % levels] = share / 2
        return spread

    def _compare(self, queries: Array, rows: Array, k: int) -> Neighbors:
        """With endless distances in the places that too few rows leave over."""
        distances, places = np.full((len(queries), k), np.inf), np.zeros((len(queries), k), np.int64)
        if not (len(queries) and len(rows)):
            return Neighbors(distances, places)
        columns, queries = np.ascontiguousarray(self._vectors[rows].T), np.ascontiguousarray(queries)
        weights, limits = np.array(self._metric.weights, float), self._metric.limits

        def compare(start: int) -> None:
            run = slice(start, start + _QUERIES_AT_ONCE)
            _keep_nearest(columns, weights, limits, queries[run], distances[run], places[run])

        in_threads(compare, range(0, len(queries), _QUERIES_AT_ONCE), self._threads)
        return Neighbors(distances, rows[places])


@kernel
def _keep_nearest(columns: Array, weights: Array, limits: Array, queries: Array, best: Array, places: Array) -> None:
    sums, counts = np.empty(_ROWS_IN_CACHE), np.empty(_ROWS_IN_CACHE)
    for start in range(0, columns.shape[1], _ROWS_IN_CACHE):
        size = min(_ROWS_IN_CACHE, columns.shape[1] - start)
        for query in range(len(queries)):
            for row in range(size):
                sums[row] = counts[row] = 0.0
            for column in range(len(columns)):
                own, weight, limit = queries[query, column], weights[column], limits[column]
                values = columns[column, start:]
                for row in range(size if own < _GAP else 0):
                    difference = abs(values[row] - own)
                    present = values[row] < _GAP
                    sums[row] += weight * (difference if difference < limit else limit) if present else 0.0
                    counts[row] += weight if present else 0.0
            for row in range(size):
                sums[row] = sums[row] / counts[row] if counts[row] else 1.0
            for row in range(size):
                place = best.shape[1] - 1
                if sums[row] < best[query, place]:
                    while place and sums[row] < best[query, place - 1]:
                        best[query, place], places[query, place] = best[query, place - 1], places[query, place - 1]
                        place -= 1
                    best[query, place], places[query, place] = sums[row], start + row
