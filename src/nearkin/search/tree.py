"""The k-d tree, for narrow data. Its leaves are measured exactly, so nothing needs a second look."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearkin.jit import kernel
from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.exact import Array, Rows, from_total, rounding, rows_of, total_limit
from nearkin.search.leaves import LEAF, measure_leaf, passing
from nearkin.search.partition import descend, partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, cutoff, fetch_ahead, offer, room_for, settle, tighten
from nearkin.search.simd import FLOAT32, FLOAT64, at, entry, lowest_bit, scratch_floats
from nearkin.search.vectors import largest_value, pick


class Tree:
    """For fewer than 16 columns, which the exact function adds from left to right, as a leaf does."""

    chunk = 2048
    effort = 2000.0

    def __init__(self, points: Points, rows: Array, metric: int, threads: int) -> None:
        everything = len(rows) == len(points.matrix)
        matrix = points.matrix if everything else pick(points.matrix, rows)
        leaves = np.empty((-(-len(rows) // LEAF), matrix.shape[1], LEAF), np.result_type(matrix, np.float32))
        self._partition = partition(matrix, LEAF, threads, leaves)
        self._rows = self._partition.order if everything else rows[self._partition.order]
        self._leaves, self._metric = rows_of(leaves), metric

    def homes(self, queries: Points) -> Array:
        return self._partition.homes(queries.matrix)

    def fill(self, queries: Points, shortlist: Shortlist) -> int:
        """Gives the number of leaves that it measured."""
        boxes, homes = self._partition.boxes, self.homes(queries)
        return search_tree(self._metric, boxes, self._leaves, self._rows, queries.matrix, homes, shortlist)

    def shortcut(self) -> Callable[[Array, int], Any]:
        """A whole search in one call, for a few float64 queries. Otherwise the calls would cost ten times the work."""
        _, columns, thresholds, boxes = self._partition
        data, kind, largest = self._leaves.data, self._leaves.kind, largest_value(boxes.corners.shape[1])
        return partial(_search_few, self._metric, *boxes, data, kind, self._rows, columns, thresholds, largest)


@kernel
def _search_few(
    metric: int,
    corners: Array,
    firsts: Array,
    data: Array,
    kind: int,
    rows: Array,
    columns: Array,
    thresholds: Array,
    largest: float,
    queries: Array,
    k: int,
) -> Any:
    """Distances and rows, or None if a query is not fit to ask."""
    count, width = queries.shape
    for place in range(count * width):
        if not abs(at(queries, 0)[place]) <= largest:
            return None
    homes, starts, counts = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    limits, room = np.empty(count), room_for(k)
    for query in range(count):
        homes[query], starts[query], counts[query], limits[query] = 0, query * k, 0, np.inf
    shortlist = Shortlist(
        np.empty((count, room)), np.empty((count, room), np.int64), counts, limits, k, 0, np.empty(0, np.bool_)
    )
    leaves = Rows(data, kind, LEAF, LEAF * (4 if kind == FLOAT32 else 8))
    descend(columns, thresholds, queries, homes)
    search_tree(metric, Boxes(corners, firsts), leaves, rows, queries, homes, shortlist)
    distances, found = np.empty((count, k)), np.empty((count, k), np.int64)
    settle(shortlist, homes[:0], starts, distances, found)
    return distances, found


@entry
def search_tree(
    metric: int, boxes: Boxes, leaves: Rows, rows: Array, queries: Array, homes: Array, shortlist: Shortlist
) -> int:
    width, walk, totals, measured = queries.shape[1], scratch_floats(), scratch_floats(), 0
    kind = FLOAT32 if leaves.kind == FLOAT32 else FLOAT64  # Spares the compiler the other kinds.
    for query in range(len(queries)):
        point, leaf, nearest = at(queries, query * width), homes[query], at(shortlist.limits, query)
        fetch_ahead(shortlist, query)
        begin_walk(boxes, metric, point, walk, leaf)
        limit = total_limit(metric, nearest[0], width)
        while leaf >= 0:
            measure_leaf(metric, at(leaves.data, leaf * width * leaves.row_bytes), kind, width, point, totals)
            left, numbers = len(rows) - leaf * LEAF, at(rows, leaf * LEAF)
            if nearest[0] == np.inf and left >= LEAF and shortlist.k <= LEAF and not len(shortlist.allowed):
                nearest[0] = from_total(metric, cutoff(totals, FLOAT64, LEAF, shortlist.k)) * (1 + rounding(0))
                limit = total_limit(metric, nearest[0], width)
            mask = passing(totals, limit, left)
            while mask:
                place = lowest_bit(mask)
                mask &= mask - 1
                offer(shortlist, query, from_total(metric, totals[place]), numbers[place])
            if tighten(shortlist, query, shortlist.k if shortlist.k < 16 else 8 + (shortlist.k >> 1)):
                limit = total_limit(metric, nearest[0], width)
            leaf, measured = next_leaf(boxes, metric, point, walk, limit), measured + 1
    return measured
