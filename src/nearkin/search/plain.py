"""The routes that build nothing, and compare every query with every row."""

from typing import NamedTuple, cast

import numpy as np

from nearkin.search.exact import (
    COSINE,
    EUCLIDEAN,
    LANED_FROM,
    Array,
    Rows,
    distance_to,
    from_total,
    rows_of,
    total_limit,
)
from nearkin.search.leaves import LEAF, lay_out, measure_leaf, unit_scale
from nearkin.search.metrics import Metric
from nearkin.search.points import Points, points_of
from nearkin.search.shortlist import Shortlist, between, cutoff, first_bits, offer, offer_block, take_bit, tighten
from nearkin.search.simd import FLOAT64, Pointer, at, bit_count, entry, inline, larger, scratch_ints, smaller
from nearkin.search.vectors import Matrix, dense, pick, slices


def _costs(width: int, queries: int) -> tuple[float, float]:
    """Roughly, the cycles for each row: measured where it lies, and first stored by column."""
    return queries * (0.5 * width + 22), queries * (0.33 * width + 1) + 4.5 * width + 4


def plain_cost(count: int, width: int, queries: int) -> float:
    return count * min(_costs(width, queries))


class Block(NamedTuple):
    """Some rows, and the room to compare queries with them."""

    rows: Rows
    squares: Array
    places: Array  # Which of them to compare.
    numbers: Array  # What to call those.
    leaves: Array
    spare: Array  # For a query's totals, to the end of a word of 64, and then the query at unit length.


def room_to_compare(count: int, width: int, queries: int) -> tuple[Array, Array]:
    """A block's leaves, if they pay, and its spare room."""
    in_place, by_column = _costs(width, queries)
    return np.empty((-(-count // LEAF) if by_column < in_place else 0, width, LEAF)), np.zeros(count + 64 + width)


class Plain:
    """For small jobs, and for memory maps that kernels cannot read in place. It compiles and loads the least."""

    homes = None

    def __init__(self, vectors: Array, points: Points | None, rows: Array, metric: Metric) -> None:
        """Without `points`, it makes them afresh, a block at a time."""
        self._vectors, self._points, self._rows, self._metric = vectors, points, rows, metric
        self.effort = 1500 + plain_cost(len(rows), vectors.shape[1], 512) / 512
        self.chunk = 2048 if self.effort < 5000 else 512

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        count, width = queries.matrix.shape
        most = 2**22 if count == 1 and width > 8 and self._points else 2**16  # To stay in the cache.
        for window in slices(len(self._rows), max(LEAF, most // width)):
            numbers = self._rows[window]
            points = self._points or points_of(dense(pick(self._vectors, numbers)), self._metric)
            places = numbers if self._points else np.arange(len(numbers))
            block = Block(
                rows_of(points.matrix), points.squares, places, numbers, *room_to_compare(len(places), width, count)
            )
            lay_out(block.rows, block.squares, places, block.leaves)
            compare(cast(int, self._metric.code), block, *queries, shortlist)


@inline
def _measure_leaves(norm: int, leaves: Array, point: Pointer, totals: Pointer) -> None:
    count, width, _ = leaves.shape
    for leaf in range(count):
        measure_leaf(norm, at(leaves, leaf * LEAF * width), FLOAT64, width, point, at(totals, leaf * LEAF))


@entry
def compare(metric: int, block: Block, queries: Array, query_squares: Array, shortlist: Shortlist) -> None:
    """Leaves, if there are any, add the same gaps, if in another order: near enough to rule most rows out.

    Without them, the totals stay 0, and every row is measured.
    """
    rows, squares, places, numbers, leaves, spare = block
    width, count, k = rows.width, len(places), shortlist.k
    totals, scaled, masks = at(spare, 0), at(spare, count + 64), scratch_ints()
    summed_in_order = len(leaves) > 0 and width < LANED_FROM and metric != COSINE
    for query in range(len(queries)):
        square, scale = query_squares[query] if len(query_squares) else 0.0, unit_scale(query_squares, query)
        for column in range(width):
            scaled[column] = at(queries, query * width)[column] * scale
        if metric == EUCLIDEAN:  # The commonest gets a loop with nothing to decide.
            _measure_leaves(EUCLIDEAN, leaves, scaled, totals)
        else:
            _measure_leaves(metric, leaves, scaled, totals)
        # The likeliest rows go first, and their limit rules out the others, usually all of them.
        floor, limit = -np.inf, total_limit(metric, shortlist.limits[query], width)
        if len(leaves) and shortlist.limits[query] == np.inf:
            limit = smaller(cutoff(totals, FLOAT64, count, k) * 1.000001 + 1e-300, limit)
        while limit > floor:
            ceiling, furthest, offered = limit, 0.0, 0
            for start in range(0, count, 64 * 64):
                words = chosen = 0
                for word in range((count - start + 63) >> 6 if count - start < 64 * 64 else 64):
                    first = start + 64 * word
                    masks[word] = between(at(totals, first), floor, limit) & first_bits(count - first)
                    chosen, words = chosen + bit_count(masks[word]), words | (masks[word] != 0) << word
                for _ in range(chosen):
                    place, words = take_bit(masks, words)
                    place += start
                    if totals[place] > limit:
                        continue
                    if summed_in_order:
                        distance = from_total(metric, totals[place])
                    else:
                        row, later = places[place], places[place + 4 if place + 4 < count else place]
                        distance = distance_to(metric, rows, squares, row, at(queries, query * width), square, later)
                    offer(shortlist, query, distance, numbers[place])
                    furthest, offered = larger(furthest, distance), offered + 1
                    if shortlist.counts[query] - k > k + 8 and tighten(shortlist, query, 0):
                        limit = smaller(limit, total_limit(metric, shortlist.limits[query], width))
            if offered >= k:
                shortlist.limits[query] = smaller(furthest, shortlist.limits[query])
            floor, limit = ceiling, total_limit(metric, shortlist.limits[query], width)


class General:
    """Any other metric, by SciPy or the caller's function. Sparse rows are made dense one small block at a time."""

    homes = None

    def __init__(self, vectors: Matrix, rows: Array, metric: Metric) -> None:
        self._matrix, self._rows, self._metric = vectors, rows, metric
        width = vectors.shape[1]
        self.chunk, self.effort = (
            max(1, min(64, 2**20 // width)),
            len(rows) * (5000.0 if callable(metric.name) else 2.0 * width + 20),
        )
        self._block = max(1, min(4096, 2**19 // width, 2**23 // width**2 if metric.name == "mahalanobis" else 4096))

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        asked = dense(queries.matrix)
        for window in slices(len(self._rows), self._block):
            rows = self._rows[window]
            offer_block(shortlist, self._metric.between(asked, dense(pick(self._matrix, rows))), rows[None])
