"""The route for wide data: cells of similar rows, skipped by their boxes, filtered as bytes, then checked exactly.

Each query walks to its nearest cells first, in rounds of growing size. Within a round the work goes cell by cell, so
that a cell's codes are fetched once for all the queries that need it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.codes import AIM_SIZE, FRAME_EXTRAS, Coding, encode, score_limit, take_aim
from nearkin.search.exact import Array, Rows, distance_to, norm_of, reach_of, rows_of, total_within
from nearkin.search.partition import partition
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, arrange, offer, tighten
from nearkin.search.simd import Pointer, at, entry, inline, lowest_bit, prefetch, scratch_floats, scratch_ints
from nearkin.search.sketch import sketch_for
from nearkin.search.tile import QUERIES, sweep, sweep_address, tile_for
from nearkin.search.vectors import slices
from nearkin.threads import in_threads, single_blas

_FEW = 2  # So few queries get a smaller tile.
_QUERY_BITS = 12
_SIZE = 512


class Coded(NamedTuple):
    """The rows, in the order of their cells."""

    rows: Array
    size: int  # Rows in a cell.
    panel: int
    frames: Array
    codes: Array
    biases: Array  # As bytes, since their width is the tile's.
    bias_bytes: int
    sweep: int
    sweep_few: int


class Asked(NamedTuple):
    """A chunk of queries."""

    vectors: Array
    squares: Array
    sketches: Array
    gain: float
    margins: Array


class Scratch(NamedTuple):
    codes: Array
    words: Array
    scores: Array
    masks: Array
    passed: Array
    passed_rows: Array

    @classmethod
    def of(cls, size: int, columns: int) -> "Scratch":
        codes, words = np.zeros((QUERIES, columns), np.uint8), np.empty((QUERIES, 4 * columns), np.uint8)
        scores, masks = np.empty((QUERIES, size), np.uint32), np.zeros((QUERIES, size // 64), np.int64)
        return cls(codes, words, scores, masks, np.empty((QUERIES, size + 8)), np.empty((QUERIES, size + 8), np.int64))


class Cells:
    def __init__(self, points: Points, rows: Array, metric: int, threads: int, queries: int, k: int) -> None:
        """Built to suit about this many `queries` for `k` rows each."""
        self._points, self._metric, self._matrix = points, metric, rows_of(points.matrix)
        tile, width = tile_for(norm_of(metric)), points.matrix.shape[1]
        with single_blas():
            self._sketch = sketch = sketch_for(points, rows, tile.norm, queries, k)
            self._coding = coding = Coding.of(tile, sketch.width)
            size = _SIZE
            runs = slices(len(rows), size * max(1, 2**17 // (size * width)))
            lead = np.concatenate(in_threads(lambda run: sketch.lead(points, rows[run]), runs, threads))
            self._partition = partition(lead, size, threads)
            del lead
            rows, cells, lane = rows[self._partition.order], -(-len(rows) // size), np.dtype(f"u{tile.lane_bits // 8}")
            frames = np.empty((cells, sketch.width + FRAME_EXTRAS))
            codes = (
                _aligned(cells * size * sketch.width).view(lane).reshape(-1, sketch.width // lane.itemsize, tile.panel)
            )
            biases = np.zeros(cells * size, lane)

            def code(run: slice) -> None:
                own = frames[run.start // size : -(-run.stop // size)]
                flat, wide = np.zeros((len(own) * size, sketch.width), np.uint8), np.zeros(len(own) * size, np.int64)
                encode(coding, sketch.of(points, rows[run])[0], size, own, flat, wide)
                panels = flat.view(lane).reshape(-1, tile.panel, codes.shape[1]).transpose(0, 2, 1)
                codes[run.start // tile.panel :][: len(panels)], biases[run.start :][: len(wide)] = panels, wide

            in_threads(code, runs, threads)
        sweeps = sweep_address(tile, QUERIES), sweep_address(tile, _FEW)
        as_bytes = codes.reshape(-1).view(np.uint8), biases.view(np.uint8)
        self._coded = Coded(rows, size, tile.panel, frames, *as_bytes, lane.itemsize, *sweeps)
        self.chunk = max(QUERIES, min(1020, 2**19 // width))

    def homes(self, queries: Points) -> Array:
        with single_blas():
            lead = self._sketch.lead(queries, np.arange(len(queries.matrix)))
        return self._partition.homes(lead.astype(np.float64))

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        count, boxes, coded = len(queries.matrix), self._partition.boxes, self._coded
        with single_blas():
            sketches, centred = self._sketch.of(queries, np.arange(count))
        asked = Asked(*queries, sketches, *self._sketch.allowance(centred))
        leads, walks = sketches.take(self._sketch.leading, axis=1), np.empty((count, boxes.walk_size))
        scratch, batch = Scratch.of(coded.size, self._sketch.width), 1
        while True:
            visits = np.empty(count * min(batch, len(coded.frames)), np.int64)
            listed = _list_visits(self._metric, boxes, asked, leads, walks, shortlist.limits, batch, visits)
            visits = visits[:listed]
            visits.sort()
            for run in slices(listed, max(QUERIES, 2**28 // (coded.size * self._matrix.width))):
                scan_cells(
                    self._metric,
                    self._coding,
                    coded,
                    self._matrix,
                    self._points.squares,
                    asked,
                    visits[run],
                    scratch,
                    shortlist,
                )
            if listed < batch or batch >= len(coded.frames):
                return
            batch = min(batch * 6, 1296)


def _aligned(size: int) -> Array:
    """Bytes that begin on a cache line, so that no vector load straddles two."""
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size]


@inline
def _reach(metric: int, asked: Asked, query: int, limit: float) -> float:
    return float(reach_of(metric, limit, asked.vectors.shape[1]) * asked.gain + at(asked.margins, query)[0])


@entry
def _list_visits(
    metric: int, boxes: Boxes, asked: Asked, leads: Array, walks: Array, limits: Array, batch: int, visits: Array
) -> int:
    """Each query's next `batch` cells, as numbers that sort by cell. A batch of one begins the walks."""
    listed = 0
    for query in range(len(leads)):
        walk, limit = (
            at(walks, query * walks.shape[1]),
            total_within(metric, _reach(metric, asked, query, limits[query])),
        )
        if batch == 1:
            begin_walk(boxes, walk)
        for _ in range(batch):
            cell = next_leaf(boxes, metric, at(leads, query * leads.shape[1]), walk, limit)
            if cell < 0:
                break
            visits[listed] = cell << _QUERY_BITS | query
            listed += 1
    return listed


@entry
def scan_cells(
    metric: int,
    coding: Coding,
    coded: Coded,
    matrix: Rows,
    squares: Array,
    asked: Asked,
    visits: Array,
    scratch: Scratch,
    shortlist: Shortlist,
) -> None:
    columns, size, visit = coding.columns, coded.size, 0
    queries, terms, limits, counts, aims = (
        scratch_ints(),
        scratch_ints(),
        scratch_ints(),
        scratch_ints(),
        scratch_floats(),
    )
    while visit < len(visits):
        cell, seated = visits[visit] >> _QUERY_BITS, 0
        frame = at(coded.frames, cell * coded.frames.shape[1])
        while seated < QUERIES and visit < len(visits) and visits[visit] >> _QUERY_BITS == cell:
            query, aim = visits[visit] & ((1 << _QUERY_BITS) - 1), at(aims, seated * AIM_SIZE)
            reach, codes = _reach(metric, asked, query, shortlist.limits[query]), at(scratch.codes, seated * columns)
            visit += 1
            terms[seated] = take_aim(coding, at(asked.sketches, query * columns), frame, reach, codes, aim)
            limit = score_limit(coding, frame, aim, reach) if terms[seated] >= 0 else -1.0
            if limit >= 0:
                queries[seated], limits[seated] = query, int(limit)
                seated += 1
        for seat in range(seated, QUERIES):
            terms[seat] = limits[seat] = 0
        count = size if (cell + 1) * size < len(coded.rows) else len(coded.rows) - cell * size
        if not seated or not sweep(
            coded.sweep if seated > _FEW else coded.sweep_few,
            at(coded.codes, cell * size * columns),
            at(coded.biases, cell * size * coded.bias_bytes),
            (count + coded.panel - 1) // coded.panel,
            columns,
            scratch.codes,
            scratch.words,
            terms,
            limits,
            scratch.scores,
            scratch.masks,
            size,
        ):
            continue
        for seat in range(QUERIES):
            counts[seat] = _collect(scratch, seat, at(coded.rows, cell * size), count if seat < seated else 0, matrix)
        for seat in range(seated):
            query, limit, k = queries[seat], float(limits[seat]), shortlist.k
            scores, rows = at(scratch.passed, seat * (size + 8)), at(scratch.passed_rows, seat * (size + 8))
            vector, square = at(asked.vectors, query * matrix.width), asked.squares[query] if len(squares) else 0.0
            if counts[seat] > k + 4:  # The likeliest go first, and their limit rules out most of the others.
                arrange(scores, rows, counts[seat], k - 1, k)
            for place in range(counts[seat]):
                if scores[place] <= limit:
                    offer(
                        shortlist, query, distance_to(metric, matrix, squares, rows[place], vector, square), rows[place]
                    )
                    if tighten(shortlist, query, 0 if place == k - 1 else 1 + (k >> 2)):
                        reach = _reach(metric, asked, query, shortlist.limits[query])
                        limit = score_limit(coding, frame, at(aims, seat * AIM_SIZE), reach)


@inline
def _collect(scratch: Scratch, seat: int, rows: Pointer, count: int, matrix: Rows) -> int:
    """List the rows that passed for one query, start fetching the first few, and clear their marks."""
    size, listed = scratch.scores.shape[1], 0
    masks, scores = at(scratch.masks, seat * size >> 6), at(scratch.scores, seat * size)
    passed, passed_rows = at(scratch.passed, seat * (size + 8)), at(scratch.passed_rows, seat * (size + 8))
    for word in range(size >> 6):
        mask, masks[word] = masks[word], 0
        while mask:
            place = 64 * word + lowest_bit(mask)
            mask &= mask - 1
            if place < count:
                passed[listed], passed_rows[listed] = scores[place], rows[place]
                listed += 1
    for place in range(listed if listed < 16 else 16):
        for line in range(0, matrix.row_bytes if matrix.row_bytes < 512 else 512, 64):
            prefetch(matrix.data, passed_rows[place] * matrix.row_bytes + line)
    return listed
