"""A small search of wide rows in one compiled call, from making rough cells to the answer. Nothing is kept.

The queries are widened a few at a time, so they stay in the cache. Each thread makes its own codes, which is quicker
than waiting for another's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.jit import kernel
from nearkin.search.codes import FRAME_EXTRAS, Coding, encode
from nearkin.search.exact import COSINE, Array, Rows, as_bytes, norm_of, rows_of, square_rows
from nearkin.search.plan import rough_plan
from nearkin.search.scan import QUERY_BITS, Asked, Coded, room_for_codes, scan_cells, scratch_for
from nearkin.search.shortcuts import are_fit, begin_anew
from nearkin.search.shortlist import room_for, settle, shortlist_for
from nearkin.search.simd import shared
from nearkin.search.sketch import Source, gather
from nearkin.search.sweep import sweep_address
from nearkin.search.tile import QUERIES, tile_for
from nearkin.search.vectors import dense, is_readable

_TOGETHER = 6 * QUERIES


def by_fresh_cells(metric: int, matrix: Array) -> Callable[[Array, Array, Array], bool]:
    """A function that fills in queries' distances and rows, unless one is not fit to ask or the filter proves blunt."""
    plan = rough_plan(matrix, len(matrix), norm := norm_of(metric))
    coding = Coding.of(tile := tile_for(norm, plan.code_bytes), plan.sketch.width, projected=False, fill=plan.fill)
    # Plain tuples are quicker to pass than named ones.
    given = metric, (*coding,), plan.size, sweep_address(tile, QUERIES, coding.scoring), (*rows_of(matrix),)

    def search(queries: Array, distances: Array, found: Array) -> bool:
        asked = rows_of(queries if is_readable(queries) else dense(queries))
        return encode_and_scan(*given, (*asked,), distances, found)

    return search


@shared
def _all_of(metric: int, matrix: Rows) -> Source:
    count = len(matrix.data) // matrix.row_bytes
    squares = np.empty(count if metric == COSINE else 0)
    square_rows(matrix, np.empty(matrix.width), squares)
    return Source(matrix, squares, np.arange(count))


@shared
def _widened(queries: Source, start: int, squares: Array, columns: int) -> Array:
    some = Source(queries.matrix, squares, queries.rows[start : start + _TOGETHER])
    vectors = np.empty((len(some.rows), columns))
    gather(some, np.zeros(columns), 1.0, np.inf, vectors)
    return vectors


@kernel
def encode_and_scan(
    metric: int, coded_as: Any, size: int, sweep: int, matrix: Any, asked: Any, distances: Array, found: Array
) -> bool:
    """The filter is blunt if it passes more than one row in 32, beyond a few for each that is wanted."""
    coding, rows, queries = Coding(*coded_as), _all_of(metric, Rows(*matrix)), _all_of(metric, Rows(*asked))
    cells, width, k = -(-len(rows.rows) // size), rows.matrix.width, found.shape[1]
    frames, (codes, biases) = np.zeros((cells, coding.columns + FRAME_EXTRAS)), room_for_codes(coding, cells * size)
    encode(coding, rows, size, frames, codes, biases)
    coded = Coded(coding, rows.rows, size, frames, False, codes, biases, sweep, sweep)
    scratch, shortlist, passed = scratch_for(coded, _TOGETHER), shortlist_for(_TOGETHER, room_for(k), k, np.inf), 0
    for start in range(0, len(found), _TOGETHER):
        sketches = vectors = _widened(queries, start, queries.squares[:0], width)
        if passed > start * (4 * k + len(rows.rows) // 32) or not are_fit(vectors):
            return False
        if metric == COSINE or coding.columns != width:
            sketches = _widened(queries, start, queries.squares, coding.columns)
        whole, margins = as_bytes(metric, rows.matrix, vectors), np.zeros(len(vectors))
        some = Asked(vectors, queries.squares[start:], whole, sketches, 1.0, margins)
        starts, visits = np.empty(len(vectors), np.int64), np.empty(cells * len(vectors), np.int64)
        for visit in range(len(visits)):
            visits[visit] = visit // len(vectors) << QUERY_BITS | visit % len(vectors)
        begin_anew(shortlist, starts, start)
        # No more than `size` rows can pass, so no visit is put off.
        passed += scan_cells(
            metric, rows.matrix, rows.squares, coded, some, scratch, visits, size, starts[:0], shortlist
        )
        settle(shortlist, starts[:0], starts, distances, found)
    return True
