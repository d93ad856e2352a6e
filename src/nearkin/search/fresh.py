"""A small search of wide rows in one compiled call, from making rough cells to the answer. Nothing is kept.

The queries are widened a few at a time, so they stay in the cache. Each thread makes its own codes, which is quicker
than waiting for another's. If bytes let too many rows through, the remaining queries get 16-bit codes, where the norm
has them. Failing that, the usual way takes over, which also knows what to do about repeated rows.
"""

from typing import Any

import numpy as np

from nearkin.jit import kernel
from nearkin.search.codes import FRAME_EXTRAS, Coding, encode
from nearkin.search.exact import COSINE, EUCLIDEAN, Array, Rows, as_bytes, norm_of, rows_of, square_rows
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


def by_fresh_cells(metric: int, matrix: Array, queries: Array, distances: Array, found: Array) -> bool:
    """Fill in distances and rows, unless a query is not fit to ask, or even the finest codes prove blunt."""
    plan, done = rough_plan(matrix, len(matrix), norm := norm_of(metric)), 0
    if not is_readable(queries) or queries.dtype.char == "e":  # Kernels read a float16 NaN as a number.
        queries = dense(queries)
    finest = 2 if norm == EUCLIDEAN else 1
    for code_bytes in range(plan.code_bytes, finest + 1):
        coding = Coding.of(tile := tile_for(norm, code_bytes), plan.sketch.width, projected=False, fill=plan.fill)
        cells = (*coding,), plan.size, sweep_address(tile, QUERIES, coding.scoring)  # Named tuples are slower to pass.
        bearable = 4 * found.shape[1] + min(len(matrix) // (12 if code_bytes == finest else 128), 100)
        both = (*rows_of(matrix),), (*rows_of(queries[done:]),)
        done += encode_and_scan(metric, *cells, bearable, *both, distances[done:], found[done:])
        if done == len(queries):
            return True
    return False


@shared
def _all_of(metric: int, matrix: Rows) -> Source:
    count = len(matrix.data) // matrix.row_bytes
    squares = np.empty(count if metric == COSINE else 0)
    square_rows(matrix, np.empty(matrix.width), squares)
    return Source(matrix, squares, np.arange(count))


@shared
def _widened(source: Source, columns: int) -> Array:
    vectors = np.empty((len(source.rows), columns))
    gather(source, np.zeros(columns), 1.0, np.inf, vectors)
    return vectors


@kernel
def encode_and_scan(
    metric: int,
    coded_as: Any,
    size: int,
    sweep: int,
    bearable: int,
    matrix: Any,
    asked: Any,
    distances: Array,
    found: Array,
) -> int:
    """Gives the number of queries answered. It stops if it measures more rows for each than is `bearable`."""
    coding, rows, queries = Coding(*coded_as), _all_of(metric, Rows(*matrix)), _all_of(metric, Rows(*asked))
    cells, width, k = -(-len(rows.rows) // size), rows.matrix.width, found.shape[1]
    frames, (codes, biases) = np.zeros((cells, coding.columns + FRAME_EXTRAS)), room_for_codes(coding, cells * size)
    encode(coding, rows, size, frames, codes, biases)
    coded = Coded(coding, rows.rows, size, frames, False, codes, biases, sweep, sweep)
    scratch, shortlist, measured = scratch_for(coded, _TOGETHER), shortlist_for(_TOGETHER, room_for(k), k, np.inf), 0
    spare = len(rows.rows) + 1000  # For a wild query or two.
    for stop in range(QUERIES, len(found) + _TOGETHER, _TOGETHER):  # Few go first, lest the filter be blunt.
        start = max(0, stop - _TOGETHER)
        these = queries.rows[start:stop]
        sketches = vectors = _widened(Source(queries.matrix, queries.squares[:0], these), width)
        if measured > start * bearable + spare or not are_fit(vectors):
            return start
        if metric == COSINE or coding.columns != width:
            sketches = _widened(Source(queries.matrix, queries.squares, these), coding.columns)
        whole, margins = as_bytes(metric, rows.matrix, vectors), np.zeros(len(these))
        some = Asked(vectors, queries.squares[start:], whole, sketches, 1.0, margins)
        using = metric, rows.matrix, rows.squares, coded, some, scratch
        visits, put_off = np.empty(cells * len(these), np.int64), np.zeros(cells * len(these), np.int64)
        for visit in range(len(visits)):
            visits[visit] = visit // len(these) << QUERY_BITS | visit % len(these)
        starts = np.empty(len(these), np.int64)
        begin_anew(shortlist, starts, start)
        measured += scan_cells(*using, visits, 4 * bearable, put_off, shortlist)
        for visit in range(len(visits)):
            if put_off[visit] and measured + put_off[visit] > stop * bearable + spare:
                return start
            if put_off[visit]:
                measured += scan_cells(*using, visits[visit : visit + 1], size, put_off, shortlist)
        settle(shortlist, starts[:0], starts, distances, found)
    return len(found)
