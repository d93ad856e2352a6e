"""The routes that build nothing, and compare every query with every row."""

import numpy as np

from nearkin.search.exact import Array, Rows, distance_to, reach_of, rows_of, total_within
from nearkin.search.leaves import LEAF, by_column, measure_leaf, passing
from nearkin.search.metrics import Metric
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer, offer_block, tighten
from nearkin.search.simd import at, entry, lowest_bit, scratch_floats
from nearkin.search.vectors import dense, is_readable, pick, slices

FEW = 6  # With fewer queries, storing rows by column costs more than it saves.
_NO_LEAVES = np.empty((0, 0, LEAF))


class Plain:
    """For small jobs, and for memory maps that kernels cannot read in place. It compiles and loads the least."""

    chunk = 256

    def __init__(self, points: Points, rows: Array, metric: int) -> None:
        self._points, self._rows, self._metric = points, rows, metric

    def homes(self, queries: Points) -> None:
        return None

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        matrix, squares = self._points
        few = len(queries.matrix) < FEW
        scaled = queries.matrix if few else queries.scaled()
        in_place = few and is_readable(matrix)
        for window in slices(len(self._rows), max(LEAF, (2**22 if in_place else 2**15) // matrix.shape[1])):
            numbers = self._rows[window]
            if in_place:
                block, places = self._points, numbers
            else:
                block = Points(dense(pick(matrix, numbers)), squares[numbers] if len(squares) else squares)
                places = np.arange(len(numbers))
            leaves = _NO_LEAVES if few else by_column(block.scaled())
            rows = rows_of(block.matrix)
            _compare(self._metric, rows, block.squares, places, numbers, leaves, scaled, *queries, shortlist)


@entry
def _compare(
    metric: int,
    rows: Rows,
    squares: Array,
    places: Array,
    numbers: Array,
    leaves: Array,
    scaled: Array,
    queries: Array,
    query_squares: Array,
    shortlist: Shortlist,
) -> None:
    """Leaves, if there are any, add the same gaps in another order: near enough to rule most rows out."""
    width, totals = rows.width, scratch_floats()
    for query in range(len(queries)):
        square = query_squares[query] if len(query_squares) else 0.0
        for start in range(0, len(places), LEAF):
            left = len(places) - start
            mask = (1 << (left if left < LEAF else LEAF)) - 1
            if len(leaves):
                measure_leaf(metric, at(leaves, start * width), 0, width, at(scaled, query * width), totals)
                mask = passing(totals, total_within(metric, reach_of(metric, shortlist.limits[query], width)), left)
            while mask:
                place = start + lowest_bit(mask)
                mask &= mask - 1
                distance = distance_to(metric, rows, squares, places[place], at(queries, query * width), square)
                offer(shortlist, query, distance, numbers[place])
            tighten(shortlist, query, shortlist.k)


class General:
    """Any other metric, by SciPy or the caller's function. Sparse rows are made dense one small block at a time."""

    def __init__(self, points: Points, rows: Array, metric: Metric) -> None:
        self._matrix, self._rows, self._metric = points.matrix, rows, metric
        width = points.matrix.shape[1]
        self.chunk = max(1, min(64, 2**20 // width))
        self._block = max(1, min(4096, 2**19 // width, 2**23 // width**2 if metric.name == "mahalanobis" else 4096))

    def homes(self, queries: Points) -> None:
        return None

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        asked = dense(queries.matrix)
        for window in slices(len(self._rows), self._block):
            rows = self._rows[window]
            offer_block(shortlist, self._metric.between(asked, dense(pick(self._matrix, rows))), rows[None])
