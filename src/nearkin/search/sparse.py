"""The route for sparse rows: an inverted index for the rare columns, and a k-d tree for the common ones.

A total of gaps splits into the common columns' total, plus each vector's own total over the rare columns (its rest),
less a saving for every rare column that both use. Few rows share a rare column with a query, and the inverted index
finds those. For all others, a row's rest is just one more coordinate, in which the query is 0. Words have almost no
common columns; a table with a huge category has almost no rare entries; both are quick.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.exact import (
    CHEBYSHEV,
    COSINE,
    MANHATTAN,
    Array,
    add_term,
    fold,
    from_product,
    from_total,
    laned_columns,
    reach_of,
    rounding,
    total_within,
)
from nearkin.search.leaves import LEAF, measure_leaf, passing
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer, tighten
from nearkin.search.simd import LANES, at, entry, inner, load, lowest_bit, magnitude, scratch_floats, splat, store
from nearkin.search.vectors import Matrix

_COMMON = 1 / 12  # The share of rows that a common column fills.


class Compressed(NamedTuple):
    """CSR rows, as kernels see them."""

    starts: Array
    columns: Array
    values: Array
    width: int

    @classmethod
    def of(cls, matrix: Matrix) -> "Compressed":
        index = np.int32 if matrix.shape[1] < 2**31 else np.int64
        columns = matrix.indices.astype(index, copy=False)
        return cls(matrix.indptr.astype(np.int64), columns, np.ascontiguousarray(matrix.data), matrix.shape[1])


class Split(NamedTuple):
    """Vectors as the filter sees them."""

    common: Array  # And in the last column, for rows, the length of the rest.
    rests: Array
    rare: Compressed


class Sparse:
    def __init__(self, points: Points, rows: Array, metric: int, threads: int) -> None:
        self._points, self._metric, self._matrix = points, metric, Compressed.of(points.matrix)
        if len(rows) < points.matrix.shape[0]:
            points = Points(points.matrix[rows], points.squares[rows] if metric == COSINE else points.squares)
        # Only columns in use are numbered, as hashed features can be billions wide.
        self._used, filled = np.unique(points.matrix.indices, return_counts=True)
        self._common = (filled > _COMMON * len(rows)) & (metric != COSINE)
        common, rests, rare = self._split(points)
        common[:, -1] = rests if metric in (MANHATTAN, CHEBYSHEV) else np.sqrt(rests)
        self._leaves = np.empty((-(-len(rows) // LEAF), common.shape[1], LEAF))
        self._partition = partition(common, LEAF, threads, self._leaves)
        self._rows = rows[self._partition.order]
        self._postings = Compressed.of(rare[self._partition.order].T.tocsr())
        self.chunk = max(8, min(512, 2**24 // len(rows)))

    def _split(self, points: Points) -> tuple[Array, Array, Matrix]:
        """The common columns with a spare one, each vector's rest, and its entries in rare columns that rows use."""
        from scipy.sparse import csr_array

        matrix, count = points.matrix, points.matrix.shape[0]
        owners = np.repeat(np.arange(count), np.diff(matrix.indptr))
        values = matrix.data * points.scales()[owners] if self._metric == COSINE else matrix.data
        places = np.searchsorted(self._used, matrix.indices)
        used = np.append(self._used, -1)[places] == matrix.indices
        shared = used & np.append(self._common, False)[places]
        common, rests = np.zeros((count, self._common.sum() + 1)), np.zeros(count)
        common[owners[shared], (np.cumsum(self._common) - 1)[places[shared]]] = values[shared]
        sizes = np.where(shared, 0, np.abs(values))
        if self._metric == CHEBYSHEV:
            np.maximum.at(rests, owners, sizes)
        else:
            rests += np.bincount(owners, sizes if self._metric == MANHATTAN else sizes * sizes, count)
        rare = used & ~shared
        starts = np.append(0, np.cumsum(rare))[matrix.indptr]
        return common, rests, csr_array((values[rare], places[rare], starts), (count, len(self._used) + 1))

    def homes(self, queries: Points) -> None:
        return None

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        common, rests, rare = self._split(queries)
        savings, shared = np.zeros(self._leaves.shape[::2]), np.zeros(-(-len(self._leaves) // 8) * 8, np.uint8)
        _search(
            self._metric,
            self._partition.boxes,
            self._leaves,
            self._rows,
            self._postings,
            Split(common, rests, Compressed.of(rare)),
            savings,
            shared,
            shared.view(np.int64),
            self._matrix,
            self._points.squares,
            Compressed.of(queries.matrix),
            queries.squares,
            shortlist,
        )


def squares_of(matrix: Matrix) -> Array:
    squares = np.empty(matrix.shape[0])
    _square(Compressed.of(matrix), squares)
    return squares


@inner
def _total_of(metric: int, rows: Compressed, row: int, others: Compressed, other: int) -> Any:
    """The exact total, with every term added just where it would be if both rows were dense."""
    lanes, laned = scratch_floats(), laned_columns(rows.width)
    store(lanes, 0, splat(0.0))
    a, a_end, b, b_end = rows.starts[row], rows.starts[row + 1], others.starts[other], others.starts[other + 1]
    total, folded = 0.0, False
    while a < a_end or b < b_end:
        a_column = at(rows.columns, a)[0] if a < a_end else rows.width
        b_column = at(others.columns, b)[0] if b < b_end else rows.width
        column = a_column if a_column < b_column else b_column
        value = at(rows.values, a)[0] if a_column == column else 0.0
        other_value = at(others.values, b)[0] if b_column == column else 0.0
        a, b = a + (a_column == column), b + (b_column == column)
        if column < laned:
            lanes[column & LANES - 1] = add_term(metric, lanes[column & LANES - 1], value, other_value)
        else:
            total, folded = (
                add_term(metric, total if folded else fold(metric, load(lanes, 0)), value, other_value),
                True,
            )
    return total if folded else fold(metric, load(lanes, 0))


@entry
def _square(rows: Compressed, squares: Array) -> None:
    for row in range(len(squares)):
        squares[row] = _total_of(COSINE, rows, row, rows, row)


@inner
def _note_savings(
    metric: int, postings: Compressed, rare: Compressed, query: int, savings: Array, shared: Array
) -> None:
    """Savings are overstated by more than rounding could take from them or the rests, and are never exactly 0."""
    slack = 4 * rounding(postings.starts[-1] + rare.starts[-1])
    for entry_ in range(rare.starts[query], rare.starts[query + 1]):
        column, own = rare.columns[entry_], rare.values[entry_]
        for posting in range(postings.starts[column], postings.starts[column + 1]):
            place, value = at(postings.columns, posting)[0], at(postings.values, posting)[0]
            if metric == CHEBYSHEV:  # A largest gap does not split, so every row that shares a column is measured.
                saving = np.inf
            elif metric == MANHATTAN:
                saving = magnitude(own) + magnitude(value) - magnitude(own - value)
            else:
                saving = 2 * own * value
            at(savings, place)[0] += (saving if saving > 0 else 0.0) * (1 + slack) + 1e-300
            at(shared, place >> 5)[0] = 1


@entry
def _search(
    metric: int,
    boxes: Boxes,
    leaves: Array,
    rows: Array,
    postings: Compressed,
    split: Split,
    savings: Array,
    shared: Array,
    shared_words: Array,
    matrix: Compressed,
    squares: Array,
    queries: Compressed,
    query_squares: Array,
    shortlist: Shortlist,
) -> None:
    width, walk, totals, shrink = leaves.shape[1], scratch_floats(), scratch_floats(), 1 - rounding(matrix.width)
    for query in range(len(split.rests)):
        _note_savings(metric, postings, split.rare, query, savings, shared)
        point, rest = at(split.common, query * width), 0.0 if metric == CHEBYSHEV else split.rests[query]
        begin_walk(boxes, walk)
        word, marks = -1, 0
        while True:
            limit = total_within(metric, reach_of(metric, shortlist.limits[query], matrix.width))
            while not marks and word + 1 < len(shared_words):
                word += 1
                marks = shared_words[word]
            if marks:  # First the leaves that share a rare column, then the nearest of the rest.
                leaf = 8 * word + (lowest_bit(marks) >> 3)
                marks &= marks - 1
            else:
                leaf = next_leaf(boxes, metric, point, walk, limit / shrink - rest * shrink)
                if leaf < 0:
                    break
                if shared[leaf]:
                    continue
            measure_leaf(metric, at(leaves, leaf * width * LEAF), 0, width, point, totals)
            saved = at(savings, leaf * LEAF)
            for start in range(0, LEAF, LANES):
                store(totals, start, (load(totals, start) + rest) * shrink - load(saved, start))
            mask = passing(totals, limit, len(rows) - leaf * LEAF)
            while mask:
                place = lowest_bit(mask)
                mask &= mask - 1
                row = rows[leaf * LEAF + place]
                total = _total_of(metric, matrix, row, queries, query) if metric != COSINE or saved[place] else 0.0
                if metric == COSINE:
                    offer(shortlist, query, from_product(total, squares[row], query_squares[query]), row)
                else:
                    offer(shortlist, query, from_total(metric, total), row)
            tighten(shortlist, query, shortlist.k >> 2)
            for start in range(0, LEAF, LANES):
                store(saved, start, splat(0.0))
        for word in range(len(shared_words)):
            shared_words[word] = 0
