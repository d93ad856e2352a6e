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
    twins: Array | None
    """If rows are repeated far more than chance allows, each one's place among the first of them, which lead `rows`.
    A row that is held out while its twin stays in would seem easy to predict."""


class _Hashed:
    def __init__(self, column: Column, frame: pl.DataFrame) -> None:
        self.name, self.levels = column.name, None
        if column.kind in ("category", "text"):
            self.levels = column.levels(frame)
            codes = column.codes(frame, self.levels)
            self.hashes = np.zeros(len(self.levels), np.uint64)
        else:
            codes = _ranks(column, frame)
            self.hashes = _mix(np.arange(1, codes.max() + 2, dtype=np.uint64))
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


def _ranks(column: Column, frame: pl.DataFrame) -> Array:
    """From 0, equal for equal values, and last for a gap. Whole numbers that lie close are counted, not sorted."""
    numbers = column.numbers(frame)
    steps = numbers - np.fmin.reduce(numbers)
    if (span := np.fmax.reduce(steps)) < 4 * len(steps) and not (np.floor(numbers) < numbers).any():
        whole = np.fmin(steps, span + 1).astype(np.int64)
        return (np.cumsum(np.bincount(whole) > 0) - 1)[whole]
    return np.unique(numbers, return_inverse=True)[1]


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
    order, repeats = np.argsort(rows), np.zeros(len(rows), bool)
    if (np.diff(rows[order]) == 0).any():
        for column in hashed:
            column.hash_by_name()
        order = np.lexsort((named := hash_rows(), rows))
        repeats[1:] = np.diff(named[order]) == 0
    # Sorting brings identical rows together, and a fixed shuffle parts them again.
    shuffle, twins = np.random.default_rng(0).permutation(len(order)), None
    if _are_copies(repeats, hashed):
        shuffle = shuffle[np.argsort(repeats[shuffle], kind="stable")]
        twins = np.argsort(shuffle)[np.flatnonzero(~repeats)][np.cumsum(~repeats) - 1][shuffle]
    return Order(order[shuffle], [column.name for column in sorted(hashed, key=lambda c: c.signature)], levels, twins)


def _are_copies(repeats: Array, columns: Sequence[_Hashed]) -> bool:
    """Not so in a table of few categories, nor in one that is nearly all repeats: there, new rows will repeat too."""
    rows, repeated = len(repeats), int(repeats.sum())
    if not max(3, rows / 100) <= repeated <= 0.7 * rows:
        return False
    alike = np.prod([((np.bincount(column.codes) / rows) ** 2).sum() for column in columns])
    return bool(repeated > 20 * alike * rows**2 / 2)


def _mix(values: Array) -> Array:
    """Scramble the bits, with the constants of SplitMix64."""
    values = values ^ (values >> 30)
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values
