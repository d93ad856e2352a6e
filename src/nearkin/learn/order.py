"""An order of rows, columns and levels that depends on their values alone.

Sampling or folding by position would make answers depend on how the table was sorted. Instead each value gets a
hash from its rank, which no unit changes, or for a level from the rows that hold it, which no name changes. Rows and
columns get theirs from their values, and the hashes are refined in turn, as in colour refinement of a graph. Names
settle only what values cannot.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.space import Array, Column
from nearkin.space.columns import Level
from nearkin.threads import in_threads

_MOST_ROUNDS = 4


@dataclass(frozen=True)
class Order:
    rows: Array
    columns: list[str]
    levels: dict[str, list[Level]]
    """For each category, the commonest first."""


class _Hashed:
    def __init__(self, column: Column, frame: pl.DataFrame) -> None:
        self.name, self.levels = column.name, None
        if column.kind in ("category", "text"):
            self.levels = column.levels(frame)
            codes = column.codes(frame, self.levels)
            self.hashes = np.zeros(len(self.levels), np.uint64)
        else:
            values, codes = np.unique(column.numbers(frame), return_inverse=True)
            self.hashes = _mix(np.arange(1, len(values) + 1, dtype=np.uint64))
        self.codes = codes.astype(np.min_scalar_type(len(self.hashes)))
        self.signature = 0

    def refine(self, rows: Array) -> None:
        np.add.at(self.hashes, self.codes, rows)
        self.hashes = _mix(self.hashes)
        self.signature = int(self.hashes.sum())
        self.hashes = _mix(self.hashes + np.uint64(self.signature))

    def hash_by_name(self) -> None:
        self.hashes = _mix(np.arange(len(self.hashes), dtype=np.uint64) + (zlib.crc32(self.name.encode()) << 32))

    def ordered_levels(self) -> list[Level]:
        assert self.levels is not None
        return [self.levels[code] for code in np.lexsort((self.hashes, -np.bincount(self.codes)))]


def canonical_order(columns: Sequence[Column], frame: pl.DataFrame, threads: int) -> Order:
    threads = threads if len(frame) > 10_000 else 1
    hashed = in_threads(lambda column: _Hashed(column, frame), sorted(columns, key=lambda c: c.name), threads)

    def hash_rows() -> Array:
        total = np.zeros(len(frame), np.uint64)
        for column in hashed:
            total += column.hashes[column.codes]
        return _mix(total)

    rows = _mix(np.ones(len(frame), np.uint64))
    for done in range(1, _MOST_ROUNDS + 1):
        in_threads(lambda column, rows=rows: column.refine(rows), hashed, threads)  # type: ignore[misc]
        rows = hash_rows()
        if done > 1 and len({column.signature for column in hashed}) == len(hashed):
            break
    levels = {column.name: column.ordered_levels() for column in hashed if column.levels is not None}
    order = np.argsort(rows)
    if (np.diff(rows[order]) == 0).any():
        for column in hashed:
            column.hash_by_name()
        order = np.lexsort((hash_rows(), rows))
    # Sorting brings identical rows together, and a fixed shuffle parts them again.
    order = order[np.random.default_rng(0).permutation(len(order))]
    return Order(order, [column.name for column in sorted(hashed, key=lambda c: c.signature)], levels)


def _mix(values: Array) -> Array:
    """Scramble the bits, with the constants of SplitMix64."""
    values = values ^ (values >> 30)
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values
