"""The route for `nan_euclidean`: the squared gaps in the columns that two rows share, scaled up to the full width.

Rows are sorted by their pattern of missing columns. A common pattern gets a patch of its own, in k-d order, where
boxes rule out most leaves. The rest share patches, and are measured 32 at a time. A row that wants donors for several
columns is measured once, and keeps a shortlist for each.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.search import Neighbors, identical_rows
from nearkin.search.asking import Asker, Found
from nearkin.search.boxes import Boxes, begin_walk, nest, next_leaf
from nearkin.search.exact import EUCLIDEAN, LANED_FROM, NO_SQUARES, Array, rounding, rows_of
from nearkin.search.leaves import LEAF, lay_out, passing, room_for_leaves
from nearkin.search.metrics import metric_for
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer, room_for, settle, shortlist_for, tighten
from nearkin.search.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    entry,
    inline,
    larger,
    load,
    lowest_bit,
    root,
    scratch_floats,
    smaller,
    splat,
    store,
)
from nearkin.search.vectors import Matrix, check_values, dense, slices
from nearkin.threads import in_threads

_UNKNOWN = 1e308  # The distance between rows that share no column: after every other, and NaN to the caller.
_COMMON = 4 * LEAF  # Rows of one pattern that earn a patch.
_CACHED = 2**15  # Values in a patch whose leaves are mostly all read, so that they stay in the cache for a chunk.


class _Patch(NamedTuple):
    leaves: Array
    rows: Array
    boxes: Boxes
    holders: Array  # (leaf, column): a bit for each row that has a value there. In one more column, for every row.
    filled: Array  # Whether any row has each column, that one included.
    sizes: Array  # How many values each row has.

    @classmethod
    def of(cls, matrix: Array, rows: Array) -> "_Patch":
        lay_out(rows_of(matrix), NO_SQUARES, rows, leaves := room_for_leaves(matrix, len(rows)))
        present = np.concatenate([~np.isnan(leaves), np.ones((len(leaves), 1, LEAF), bool)], axis=1)
        present[-1, :, (len(rows) - 1) % LEAF + 1 :] = False
        holders = np.packbits(present, axis=2, bitorder="little").view("<u4")[..., 0].astype(np.int64)
        # Where any row of a leaf lacks a column, the box is open.
        corners = np.stack([np.fmax(leaves.min(axis=2), -np.inf), np.fmin(leaves.max(axis=2), np.inf)], axis=2)
        filled, sizes = holders.max(axis=0) > 0, present[:, :-1].sum(axis=1, dtype=np.float64)
        return cls(leaves, rows, nest(corners), holders, filled, sizes)


class GapIndex:
    """Like an `Index`, among rows in which NaN marks a missing value."""

    chunk, homes = 128, None

    def __init__(self, rows: Array, threads: int) -> None:
        self.rows, self._threads = _checked(rows, "vectors"), threads
        self.counts: Array = len(rows) - np.isnan(rows).sum(axis=0)
        self.means: Array = np.nansum(self.rows, axis=0) / self.counts.clip(1)
        self.effort = float(rows.size)

    @cached_property
    def _patches(self) -> list[_Patch]:
        """The common patterns come first, as they give a good limit cheaply."""
        gaps, width = np.isnan(self.rows), self.rows.shape[1]
        first, pattern = identical_rows(np.packbits(gaps, axis=1))
        counts, step = np.bincount(pattern), max(LEAF, _CACHED // width & -LEAF)
        groups, runs = np.argsort(pattern, kind="stable"), []
        ends = np.cumsum(counts)
        for common in np.argsort(-counts, kind="stable")[: (counts >= _COMMON).sum()]:
            rows, held = groups[ends[common] - counts[common] : ends[common]], ~gaps[first[common]]
            if held.any():
                rows = rows[partition(np.ascontiguousarray(self.rows[rows][:, held]), LEAF, self._threads).order]
            runs += [rows[run] for run in slices(len(rows), len(rows) if held.sum() < LANED_FROM else step)]
        rest = np.flatnonzero(counts[pattern] < _COMMON)
        return [_Patch.of(self.rows, rows) for rows in runs + [rest[run] for run in slices(len(rest), step)]]

    def search(self, queries: Matrix | None, k: int) -> Neighbors:
        asked = self.rows if queries is None else _checked(queries, "queries")
        distances, rows = np.empty((len(asked), k)), np.empty((len(asked), k), np.int64)
        self._asker().nearest(asked, distances, rows, 0 if queries is None else None)
        return Neighbors(np.where(distances < _UNKNOWN, distances, np.nan), rows)

    def within_joined(self, queries: Matrix, radius: float) -> Found:
        return self._asker().within(_checked(queries, "queries"), min(radius, _UNKNOWN / 2))

    def having(self, queries: Array, owners: Array, columns: Array, k: int) -> Neighbors:
        """For each of `columns`, the k rows nearest its query that have a value there. `owners` must ascend."""
        queries, starts = _checked(queries, "queries"), np.searchsorted(owners, np.arange(len(queries) + 1))
        distances, rows = np.full((len(columns), k), _UNKNOWN), np.zeros((len(columns), k), np.int64)
        patches = self._patches

        def answer(run: slice) -> None:
            first, stop = starts[run.start], starts[run.stop]
            shortlist = shortlist_for(stop - first, room_for(k), k, np.inf)
            _fill(patches, queries[run], starts[run.start : run.stop + 1] - first, columns[first:stop], shortlist)
            settle(shortlist, np.empty(0, np.int64), np.arange(first, stop) * k, distances, rows)

        in_threads(answer, slices(len(queries), self.chunk), self._threads)
        return Neighbors(np.where(distances < _UNKNOWN, distances, np.nan), rows)

    def _asker(self) -> Asker:
        return Asker([(0, self)], metric_for("euclidean", {}, self.rows), False, self._threads)

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        count, width = queries.matrix.shape
        _fill(self._patches, queries.matrix, np.arange(count + 1), np.full(count, width), shortlist)


def _checked(matrix: Matrix, what: str) -> Array:
    matrix = np.array(dense(matrix))
    check_values(np.nan_to_num(matrix), what)
    return matrix


def _fill(patches: list[_Patch], queries: Array, starts: Array, wanted: Array, shortlist: Shortlist) -> None:
    gaps = np.isnan(queries)
    columns, sizes = np.argsort(gaps, axis=1, kind="stable"), queries.shape[1] - gaps.sum(axis=1)
    points = np.where(sizes[:, None] > 0, queries, 0)  # A walk needs a value, to tell real boxes from missing ones.
    for patch in patches:
        _search(patch, points, columns, sizes, starts, np.array(wanted), shortlist)


@inline
def _add_gap(total: Lanes, gap: Lanes) -> Lanes:
    return total + larger(gap * gap, 0.0)


@inline
def _measure(leaf: Pointer, point: Pointer, columns: Pointer, size: int, totals: Pointer) -> None:
    """The squared gaps in the first `size` of the `columns`, which the point has, added from left to right."""
    a = b = c = d = splat(0.0)
    for place in range(size):
        value, values = point[columns[place]], at(leaf, columns[place] * LEAF)
        a, b = _add_gap(a, load(values, 0) - value), _add_gap(b, load(values, 8) - value)
        c, d = _add_gap(c, load(values, 16) - value), _add_gap(d, load(values, 24) - value)
    store(totals, 0, a)
    store(totals, 8, b)
    store(totals, 16, c)
    store(totals, 24, d)


@inline
def _count_shared(leaf: Pointer, sizes: Pointer, lacking: Pointer, count: int, shared: Pointer) -> None:
    """How many values each row has, less those in the `count` columns that the point is `lacking`."""
    for start in range(0, LEAF, LANES):
        lanes = load(sizes, start)
        for place in range(count):
            lanes = lanes - larger(load(leaf, lacking[place] * LEAF + start) * 0.0 + 1.0, 0.0)
        store(shared, start, lanes)


@inline
def _mean_square(distance: float, width: int) -> float:
    """The most that a row's squared gaps can average, if it is reported within `distance`."""
    return smaller((distance * distance + 1e-300) / width * (1 + rounding(0)), 1e308 / width)


@entry
def _search(
    patch: _Patch, points: Array, columns: Array, sizes: Array, starts: Array, wanted: Array, shortlist: Shortlist
) -> None:
    """A query owns the shortlists from its start to the next, each for the rows that have one `wanted` column."""
    width, limits = points.shape[1], shortlist.limits
    walk, totals, shared, excess = scratch_floats(), scratch_floats(), scratch_floats(), scratch_floats()
    for query in range(len(points)):
        point, own, size = at(points, query * width), at(columns, query * width), sizes[query]
        first, stop, furthest, most = starts[query], starts[query + 1], -1.0, 0
        for ask in range(first, stop):
            furthest = larger(furthest, limits[ask] if patch.filled[wanted[ask]] else -1.0)
        for place in range(size):
            most += patch.filled[own[place]]
        if furthest < 0 or (most == 0 and furthest < _UNKNOWN):
            continue
        begin_walk(patch.boxes, EUCLIDEAN, point, walk, 0)
        leaf = 0
        while leaf >= 0:
            values, mean = at(patch.leaves, leaf * width * LEAF), _mean_square(furthest, width)
            _measure(values, point, own, size, totals)
            if passing(totals, mean * most, LEAF):
                _count_shared(values, at(patch.sizes, leaf * LEAF), at(own, size), width - size, shared)
                for start in range(0, LEAF, LANES):
                    count = load(shared, start)
                    strangers = larger(count * -1.0 + 1.0, 0.0) * (1.0 if furthest < _UNKNOWN else 0.0)
                    store(excess, start, load(totals, start) - count * mean + strangers)
                near = passing(excess, 0.0, LEAF)
                furthest = -1.0 if near else furthest
                for ask in range(first, stop if near else first):
                    mask = near & patch.holders[leaf, wanted[ask]]
                    while mask:
                        place = lowest_bit(mask)
                        mask &= mask - 1
                        distance = root(totals[place] / shared[place] * width) if shared[place] else _UNKNOWN
                        offer(shortlist, ask, distance, patch.rows[leaf * LEAF + place])
                    tighten(shortlist, ask, shortlist.k >> 1)
                    furthest = larger(furthest, limits[ask] if patch.filled[wanted[ask]] else -1.0)
            reach = _mean_square(furthest, width) * (most if furthest < _UNKNOWN else width)
            leaf = next_leaf(patch.boxes, EUCLIDEAN, point, walk, reach)
