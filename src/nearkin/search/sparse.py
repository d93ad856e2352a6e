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
    add_gap,
    add_term,
    fold,
    from_product,
    from_total,
    laned_columns,
    rounding,
    total_limit,
)
from nearkin.search.leaves import LEAF, measure_leaf, passing
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer, tighten
from nearkin.search.simd import (
    FLOAT64,
    LANES,
    at,
    entry,
    inner,
    load,
    lowest_bit,
    magnitude,
    scratch_floats,
    splat,
    store,
)
from nearkin.search.vectors import Matrix, slices

_AT_ONCE = 2**20  # Entries that are split at a time, so that building needs no more copies of the matrix.
_FAIRLY_COMMON = 24  # The most columns that count as common though they are mostly empty.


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

    common: Array  # Then two more columns: for rows, the length of the rest; and the crowd.
    rests: Array
    rare: Compressed  # Without the columns that no row uses.


class Sparse:
    homes = None

    def __init__(self, points: Points, rows: Array, metric: int, threads: int) -> None:
        self._points, self._metric, self._matrix = points, metric, Compressed.of(points.matrix)
        if len(rows) < points.matrix.shape[0]:
            points = _taken(points, rows)
        # Only columns in use are numbered, as hashed features can be billions wide.
        self._used, self._filled = np.unique(points.matrix.indices, return_counts=True)
        self._used = self._used.astype(self._matrix.columns.dtype)
        common = self._filled > len(rows) / 2  # Such a column takes no more room dense than it does in the index.
        fullest = np.argsort(-self._filled, kind="stable")[: common.sum() + _FAIRLY_COMMON]
        common[fullest] = self._filled[fullest] > len(rows) / (3 if metric == COSINE else 12)
        self._slots = np.where(common, np.cumsum(common) - 1, -1)
        self._width = int(common.sum()) + 2
        values = points.matrix.data
        self._apart = 1e6 * (1.0 if metric == COSINE else float(max(values.max(initial=0), -values.min(initial=0))))
        runs = slices(len(rows), max(1, _AT_ONCE * len(rows) // (len(values) + 1)))
        places = np.concatenate([self._places(_taken(points, run)) for run in runs])
        self._leaves = np.empty((-(-len(rows) // LEAF), self._width, LEAF))
        self._partition = partition(places, LEAF, threads, self._leaves)
        corners, firsts = self._partition.boxes
        self._boxes, self._rows = Boxes(corners[:, :-1].copy(), firsts), rows[self._partition.order]
        ends = np.append(0, np.cumsum(np.where(common, 0, self._filled)))
        self._postings = Compressed(ends, np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int32), len(rows))
        filling = ends.copy()
        for run in runs:
            _post(self._split(_taken(points, self._partition.order[run])).rare, run.start, filling, self._postings)
        postings = (self._filled[~common].astype(np.float64) ** 2).sum() / len(rows)
        self.effort = 10_000 + len(rows) / 50 + 8 * postings + (len(rows) if self._width > 12 else 0) * self._width / 8
        self.chunk = int(max(8, min(512, 2e8 / self.effort)))

    def _places(self, points: Points) -> Array:
        """Where rows lie in the tree."""
        common, rests, _ = self._split(points)
        common[:, -2] = rests if self._metric in (MANHATTAN, CHEBYSHEV) else np.sqrt(rests)
        return common

    def _split(self, points: Points) -> Split:
        matrix, count = Compressed.of(points.matrix), points.matrix.shape[0]
        starts, columns, values = (
            np.zeros(count + 1, np.int64),
            np.empty_like(matrix.columns),
            np.empty(len(matrix.values)),
        )
        split = Split(
            np.zeros((count, self._width)), np.zeros(count), Compressed(starts, columns, values, len(self._used) + 1)
        )
        _split(self._metric, matrix, points.scales(), self._used, self._slots, self._filled, self._apart, split)
        return split

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        split = self._split(queries)
        savings, shared = np.zeros(self._leaves.shape[::2]), np.zeros(max(8, len(self._partition.columns)), np.uint8)
        _search(
            self._metric,
            self._boxes,
            self._leaves,
            self._rows,
            self._postings,
            split,
            self._partition.homes(split.common),
            savings,
            shared,
            shared.view(np.int64),
            self._matrix,
            self._points.squares,
            Compressed.of(queries.matrix),
            queries.squares,
            shortlist,
        )


def _taken(points: Points, rows: Array | slice) -> Points:
    return Points(points.matrix[rows], points.squares[rows] if len(points.squares) else points.squares)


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


@entry
def _split(
    metric: int, matrix: Compressed, scales: Array, used: Array, slots: Array, filled: Array, apart: float, split: Split
) -> None:
    """A vector's crowd is the most used of its rare columns, if that fills several leaves. It is spaced far `apart`,
    and only steers the partition, so that the rows which share the column share leaves too."""
    rare, kept = split.rare, 0
    for row in range(len(split.rests)):
        scale, rest, crowd = scales[row] if len(scales) else 1.0, 0.0, 4 * LEAF
        for place in range(matrix.starts[row], matrix.starts[row + 1]):
            column, value = matrix.columns[place], matrix.values[place] * scale
            low, high = 0, len(used)
            if column < high and used[column] == column:
                low = high = column
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if used[middle] < column else (low, middle)
            known = low < len(used) and used[low] == column
            if known and slots[low] >= 0:
                split.common[row, slots[low]] = value
                continue
            rest = add_gap(metric, rest, value)
            if known:
                rare.columns[kept], rare.values[kept], kept = low, value, kept + 1
                if filled[low] > crowd:
                    crowd, split.common[row, -1] = filled[low], (low + 1) * apart
        split.rests[row], rare.starts[row + 1] = rest, kept


@entry
def _post(rare: Compressed, first: int, filling: Array, postings: Compressed) -> None:
    """Add rows, numbered from `first`, to the inverted index. `filling` has each column's next free place.

    A value is kept as the upper half of its bits, rounded away from 0, which can only overstate a saving.
    """
    for row in range(len(rare.starts) - 1):
        for place in range(rare.starts[row], rare.starts[row + 1]):
            free = at(filling, rare.columns[place])
            upper = (np.float64(rare.values[place]).view(np.int64) + 0xFFFFFFFF) >> 32
            postings.columns[free[0]], postings.values[free[0]] = first + row, upper
            free[0] += 1


@inner
def _note_savings(
    metric: int, postings: Compressed, rare: Compressed, query: int, savings: Array, shared: Array
) -> None:
    """Savings are overstated by more than rounding could take from them or the rests, and are never exactly 0."""
    slack = 4 * rounding(postings.starts[-1] + rare.starts[-1])
    for entry_ in range(rare.starts[query], rare.starts[query + 1]):
        column, own = rare.columns[entry_], rare.values[entry_]
        for posting in range(postings.starts[column], postings.starts[column + 1]):
            place, upper = at(postings.columns, posting)[0], np.int64(at(postings.values, posting)[0])
            value = np.int64(upper << 32).view(np.float64)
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
    homes: Array,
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
        begin_walk(boxes, metric, point, walk, homes[query])
        shared[homes[query]] = 1
        word, marks, apart = -1, 0, metric == COSINE
        for column in range(width - 1):
            apart &= point[column] == 0  # If so, rows that share no rare column share none: their product is 0.
        while True:
            limit = total_limit(metric, shortlist.limits[query], matrix.width)
            while not marks and word + 1 < len(shared_words):
                word += 1
                marks = shared_words[word ^ homes[query] >> 3]  # Outwards from the query's own leaf.
            if marks:  # First the leaves that share a rare column, then the nearest of the rest.
                leaf = 8 * (word ^ homes[query] >> 3) + (lowest_bit(marks) >> 3)
                marks &= marks - 1
            else:
                leaf = next_leaf(boxes, metric, point, walk, limit / shrink - rest * shrink)
                if leaf < 0:
                    break
                if shared[leaf]:
                    continue
            measure_leaf(metric, at(leaves, leaf * width * LEAF), FLOAT64, width - 1, point, totals)
            saved = at(savings, leaf * LEAF)
            for start in range(0, LEAF, LANES):
                store(totals, start, (load(totals, start) + rest) * shrink - load(saved, start))
            mask = passing(totals, limit, len(rows) - leaf * LEAF)
            while mask:
                place = lowest_bit(mask)
                mask &= mask - 1
                row = rows[leaf * LEAF + place]
                total = _total_of(metric, matrix, row, queries, query) if saved[place] or not apart else 0.0
                if metric == COSINE:
                    offer(shortlist, query, from_product(total, squares[row], query_squares[query]), row)
                else:
                    offer(shortlist, query, from_total(metric, total), row)
            tighten(shortlist, query, shortlist.k >> 2)
            for start in range(0, LEAF, LANES):
                store(saved, start, splat(0.0))
        for word in range(len(shared_words)):
            shared_words[word] = 0
