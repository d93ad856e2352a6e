"""The k-d tree, for narrow data. Its leaves are measured exactly, so nothing needs a second look."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.exact import COSINE, HAVERSINE, Array, Rows, from_total, rounding, rows_of, total_limit
from nearkin.search.leaves import LEAF, cosines_of_leaf, lay_out, measure_leaf, passing, room_for_leaves
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, cutoff, fetch_ahead, offer, tighten
from nearkin.search.simd import (
    FLOAT32,
    FLOAT64,
    Pointer,
    as_words,
    at,
    entry,
    inline,
    lowest_bit,
    prefetch,
    scratch_floats,
)
from nearkin.search.sphere import direction_of, on_sphere, place_of, width_of_points
from nearkin.search.vectors import can_spare

_CACHED_BYTES = 2**19  # Leaves that stay in the cache, whatever order the queries come in.


class Recent(NamedTuple):
    """The leaves last laid out, for a tree that keeps none. Each has one place that it can take."""

    leaves: Array
    numbers: Array


class Tree:
    """For fewer than 16 columns, which the exact function adds from left to right, as a leaf does.

    Leaves are a second copy of the rows. A very large tree keeps none, and lays each out when it is reached.
    Under cosine, the boxes are around the rows' directions.
    """

    chunk = 2048
    effort = 2000.0

    def __init__(self, matrix: Array, rows: Array, metric: int, threads: int) -> None:
        """It takes over `rows`, and reorders them."""
        self._metric, width = metric, width_of_points(metric, matrix)
        like = np.empty((0, width)) if metric == HAVERSINE else matrix
        others = len(matrix) * 9 + len(rows) * width  # The order or the groups, and the boxes.
        self.has_leaves = can_spare(len(rows) * room_for_leaves(like, 1).nbytes / LEAF + others, matrix)
        leaves = room_for_leaves(like, len(rows)) if self.has_leaves else None
        self._partition = partition(matrix, LEAF, threads, leaves, rows, metric)
        self._source = rows_of(matrix if leaves is None else leaves)

    @property
    def homes(self) -> Callable[[Points], Array] | None:
        return self._homes if self._source.data.nbytes > _CACHED_BYTES else None

    def _homes(self, queries: Points) -> Array:
        return self._partition.homes(on_sphere(COSINE, queries.matrix) if self._metric == COSINE else queries.matrix)

    def fill(self, queries: Points, shortlist: Shortlist) -> int:
        """Gives the number of leaves that it measured."""
        (rows, _, _, boxes), (count, width) = self._partition, queries.matrix.shape
        room = 0 if self.has_leaves else 1 << count.bit_length()
        recent = Recent(np.empty((room, width, LEAF)), np.full(room, -1))
        homes = self._homes(queries)
        return search_tree(self._metric, boxes, self._source, recent, rows, queries.matrix, homes, shortlist)

    @property
    def taken_apart(self) -> tuple[Any, ...]:
        """As plain arrays and numbers, which are the quickest to pass to a kernel."""
        rows, columns, thresholds, boxes = self._partition
        return self._metric, *boxes, *self._source, rows, columns, thresholds


@inline
def _values_of(metric: int, leaf: int, source: Rows, recent: Recent, rows: Array) -> Pointer:
    if not len(recent.numbers):
        return as_words(at(source.data, leaf * recent.leaves.shape[1] * source.row_bytes))
    place, own = leaf & len(recent.numbers) - 1, rows[leaf * LEAF : (leaf + 1) * LEAF]
    if recent.numbers[place] != leaf:
        recent.numbers[place] = leaf
        for row in own:
            prefetch(source.data, row * source.row_bytes)
        lay_out(source, recent.leaves[0, 0, :0], own, recent.leaves[place : place + 1])
        for lane in range(LEAF if metric == HAVERSINE else 0):
            point = at(recent.leaves[place], lane)
            point[0], point[LEAF], point[2 * LEAF] = place_of(point[0], point[LEAF])
    return as_words(recent.leaves[place])


@entry
def search_tree(
    metric: int,
    boxes: Boxes,
    source: Rows,
    recent: Recent,
    rows: Array,
    queries: Array,
    homes: Array,
    shortlist: Shortlist,
) -> int:
    """`source` is the leaves; or the rows, if there is room for recent leaves."""
    width, walk, totals, measured = queries.shape[1], scratch_floats(), scratch_floats(), 0
    direction = scratch_floats()
    kind = FLOAT32 if source.kind == FLOAT32 and not len(recent.numbers) else FLOAT64
    for query in range(len(queries)):
        vector, leaf, nearest = at(queries, query * width), homes[query], at(shortlist.limits, query)
        point, square = (direction, direction_of(vector, width, direction)) if metric == COSINE else (vector, 0.0)
        fetch_ahead(shortlist, query)
        begin_walk(boxes, metric, point, walk, leaf)
        limit = total_limit(metric, nearest[0], width)
        while leaf >= 0:
            values = _values_of(metric, leaf, source, recent, rows)
            if metric == COSINE:
                cosines_of_leaf(values, kind, width, vector, square, totals)
            else:
                measure_leaf(metric, values, kind, width, point, totals)
            left, numbers = len(rows) - leaf * LEAF, at(rows, leaf * LEAF)
            if nearest[0] == np.inf and left >= LEAF and shortlist.k <= LEAF and not len(shortlist.allowed):
                nearest[0] = from_total(metric, cutoff(totals, FLOAT64, LEAF, shortlist.k)) * (1 + rounding(0))
                limit = total_limit(metric, nearest[0], width)
            mask = passing(totals, nearest[0] if metric == COSINE else limit, left)
            while mask:
                place = lowest_bit(mask)
                mask &= mask - 1
                offer(shortlist, query, from_total(metric, totals[place]), numbers[place])
            if tighten(shortlist, query, shortlist.k if shortlist.k < 16 else 8 + (shortlist.k >> 1)):
                limit = total_limit(metric, nearest[0], width)
            leaf, measured = next_leaf(boxes, metric, point, walk, limit), measured + 1
    return measured
