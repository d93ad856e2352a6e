"""The k-d tree, for narrow data. Its leaves are measured exactly, so nothing needs a second look."""

from typing import Any

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.exact import Array, Rows, from_total, rounding, rows_of, total_limit
from nearkin.search.leaves import LEAF, measure_leaf, passing
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, cutoff, fetch_ahead, offer, tighten
from nearkin.search.simd import FLOAT32, FLOAT64, at, entry, lowest_bit, scratch_floats
from nearkin.search.vectors import pick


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

    @property
    def taken_apart(self) -> tuple[Any, ...]:
        """As plain arrays and numbers, which are the quickest to pass to a kernel."""
        _, columns, thresholds, boxes = self._partition
        return self._metric, *boxes, self._leaves.data, self._leaves.kind, self._rows, columns, thresholds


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
