"""The k-d tree, for narrow data. Its leaves are measured exactly, so nothing needs a second look."""

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.exact import Array, Rows, from_total, reach_of, rows_of, total_within
from nearkin.search.leaves import LEAF, measure_leaf, passing
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer, tighten
from nearkin.search.simd import at, entry, lowest_bit, scratch_floats
from nearkin.search.vectors import pick


class Tree:
    """For fewer than 16 columns, which the exact function adds from left to right, as a leaf does."""

    chunk = 2048

    def __init__(self, points: Points, rows: Array, metric: int, threads: int) -> None:
        everything = len(rows) == len(points.matrix)
        matrix = points.matrix if everything else pick(points.matrix, rows)
        leaves = np.empty((-(-len(rows) // LEAF), matrix.shape[1], LEAF), matrix.dtype)
        self._partition = partition(matrix, LEAF, threads, leaves)
        self._rows = self._partition.order if everything else rows[self._partition.order]
        self._leaves, self._metric = rows_of(leaves), metric

    def homes(self, queries: Points) -> Array:
        return self._partition.homes(queries.matrix)

    def fill(self, queries: Points, shortlist: Shortlist) -> int:
        """Gives the number of leaves that it measured."""
        return search_tree(self._metric, self._partition.boxes, self._leaves, self._rows, queries.matrix, shortlist)


@entry
def search_tree(metric: int, boxes: Boxes, leaves: Rows, rows: Array, queries: Array, shortlist: Shortlist) -> int:
    width, walk, totals, measured = queries.shape[1], scratch_floats(), scratch_floats(), 0
    for query in range(len(queries)):
        point = at(queries, query * width)
        begin_walk(boxes, walk)
        while True:
            limit = total_within(metric, reach_of(metric, shortlist.limits[query], width))
            leaf = next_leaf(boxes, metric, point, walk, limit)
            if leaf < 0:
                break
            measured += 1
            measure_leaf(metric, at(leaves.data, leaf * width * leaves.row_bytes), leaves.kind, width, point, totals)
            mask, numbers = passing(totals, limit, len(rows) - leaf * LEAF), at(rows, leaf * LEAF)
            while mask:
                place = lowest_bit(mask)
                mask &= mask - 1
                offer(shortlist, query, from_total(metric, totals[place]), numbers[place])
            tighten(shortlist, query, shortlist.k >> 1)
    return measured
