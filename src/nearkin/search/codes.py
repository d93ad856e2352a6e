"""Points as small integers, in the frame of one cell, and the score that a row within reach cannot exceed.

A frame is a centre and a step, taken from the bulk of the cell's rows, so that neither an offset nor a wild row
blunts it. Measure everything in steps from the centre, and let R be a query's reach.

Rows and queries are clipped to one box, which brings no two points further apart. Rounding then moves each by its
recorded error. So, by the triangle inequality, a row within R of a query has a code within R plus both errors.

Clipping would lose too much of a far query q, so under the Euclidean norm it is first pulled in, to p = q / s. Since

    |q - x|^2 = s |p - x|^2 + (s^2 - s) |p|^2 - (s - 1) |x|^2,

a row x within R of q, and within r of the centre, is within the root of (R^2 - (s^2 - s) |p|^2 + (s - 1) r^2) / s of p.
Under the Manhattan norm, what clipping took from the query, less what it took from the row, comes straight off R.

A Euclidean score is half the squared distance between codes: half the squares of each, rounded up, less their
product. The tile can only add products, so rows are negated, and their bias cancels the query's offset. Where one
lane would be too coarse for all columns, each segment is scored alone, and the scores are shifted down and added.
Wrapping around and shifting only ever lower a score. Where the first principal components rule most rows out, the
segments are stages: they add up unshifted, and since none is negative, a row that fails early would fail at the end.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from nearkin.search.exact import CHEBYSHEV, EUCLIDEAN, MANHATTAN, Array, add_gap, fold, rounding
from nearkin.search.simd import (
    LANES,
    Lanes,
    Pointer,
    as_words,
    at,
    copy_bytes,
    entry,
    inline,
    inner,
    interleave,
    larger,
    largest_of,
    load,
    magnitude,
    root,
    rounded,
    scratch_floats,
    shared,
    smaller,
    splat,
    store,
    sum_of,
)
from nearkin.search.sketch import Source, gather_row
from nearkin.search.tile import Tile

# A frame is its centre, and then these.
PER_STEP, ERROR, RADIUS, CLIPPED, FRAME_EXTRAS = range(5)
# An aim is how a query's reach becomes a limit on scores, in one frame.
PULL, SHIFT, ERRORS, AIM_SIZE = range(4)
_SAMPLES, _CACHED_BYTES = 64, 2**18
_TOGETHER = 8  # Rows that `interleave` moves to their panel at once. No panel has fewer.
# How much of the codes' range the bulk of a cell takes. The rest is for queries, which need less if cells overlap,
# and more if they are unlike the rows.
FILL, OVERLAPPING_FILL, UNLIKE_FILL = 0.6, 0.95, 0.15
Scoring = Literal["whole", "staged", "shifted"]


class Coding(NamedTuple):
    norm: int
    code_bytes: int
    lane_bytes: int
    panel: int
    block: int  # Rows whose codes stay in the cache, while several tiles sweep them. A power of two.
    columns: int  # A multiple of eight, as is the segment.
    segment: int
    segments: int
    shift: int
    bound: float
    offset: float
    top_score: float
    extent: float  # The length that rows' segments are scaled to, so that few scores wrap around.
    farthest: float  # A query with a longer segment is pulled in, for the same reason.
    filled: float  # What rows' largest values are scaled to.

    @classmethod
    def of(cls, tile: Tile, columns: int, *, projected: bool, stage: int = 0, fill: float = FILL) -> "Coding":
        top = 2.0 ** min(tile.lane_bits, 32) - 1
        room, segment = min(top, 2.0**30) ** 0.5, columns
        if (tile.norm, tile.lane_bits) == (EUCLIDEAN, 16) and columns > 256:
            segment = -(-columns // (LANES * -(-columns // 192))) * LANES
        segment = stage or segment
        segments = -(-columns // segment)
        # Between few components, rows often lie opposite a query, so they are given less room.
        extent, farthest = (0.57 * room, 1.22 * room) if projected else (0.82 * room, 1.1 * room)
        if tile.code_bytes == 2:  # Just fine enough, as distances crowd together with width.
            extent = min(extent, fill * (3333 + 20 * columns))
        extent = {EUCLIDEAN: extent, MANHATTAN: top / 2, CHEBYSHEV: np.inf}[tile.norm]
        shape = columns, segment, segments, 0 if stage else (segments - 1).bit_length()
        block = max(16, tile.panel, 1 << (_CACHED_BYTES // (columns * tile.code_bytes)).bit_length() >> 1)
        return cls(
            tile.norm,
            tile.code_bytes,
            tile.lane_bits // 8,
            tile.panel,
            block,
            *shape,
            float(tile.bound),
            float(tile.offset),
            top,
            extent,
            farthest,
            fill * tile.bound,
        )

    @property
    def scoring(self) -> Scoring:
        return "shifted" if self.shift else "staged" if self.segments > 1 else "whole"


@inline
def _length(norm: int, total: float) -> Any:
    return root(total) if norm == EUCLIDEAN else total


@inline
def _stop(coding: Coding, start: int) -> int:
    return start + coding.segment if start + coding.segment < coding.columns else coding.columns


@inline
def _size(coding: Coding, point: Pointer, frame: Pointer, factor: float) -> tuple[float, float, float]:
    """A point's distance from the centre, the longest part that a lane scores, and its largest gap, times `factor`."""
    whole, longest, widest = 0.0, 0.0, splat(0.0)
    for segment in range(coding.segments):
        total, start = splat(0.0), segment * coding.segment
        for column in range(start, _stop(coding, start), LANES):
            gap = (load(point, column) - load(frame, column)) * factor
            total, widest = add_gap(coding.norm, total, gap), larger(widest, magnitude(gap))
        part = fold(coding.norm, total)
        whole, longest = whole + part, larger(longest, part)
    return _length(coding.norm, whole), _length(coding.norm, longest if coding.shift else whole), largest_of(widest)


@inline
def _round(
    coding: Coding, point: Pointer, frame: Pointer, factor: float, offset: float, codes: Pointer, terms: Pointer
) -> tuple[float, float]:
    """Write a point's codes plus `offset`, and each segment's term of the score, which cancels the other side's
    offset. Gives the rounding error, and the last segment's total in the norm."""
    errors, total = splat(0.0), 0.0
    for segment in range(coding.segments):
        totals, sums, start = splat(0.0), splat(0.0), segment * coding.segment
        for column in range(start, _stop(coding, start), LANES):
            steps = smaller(larger((load(point, column) - load(frame, column)) * factor, -coding.bound), coding.bound)
            code = rounded(steps)
            errors, totals = add_gap(coding.norm, errors, steps - code), add_gap(coding.norm, totals, code)
            sums += code
            if coding.code_bytes == 1:
                store(codes, column, code + offset)
            else:
                store(as_words(codes), column, code)
        total = sum_of(totals)
        terms[segment] = ((int(total) + 1) >> 1) - int((coding.offset - offset) * sum_of(sums))
    # The last term covers float64's own rounding: a few parts in 1e16 of the bound, in each column.
    return _length(coding.norm, fold(coding.norm, errors)) + 1e-9 * coding.columns, total


@inline
def _middle(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return larger(smaller(a, b), smaller(larger(a, b), c))


@inner
def _choose_frame(coding: Coding, samples: Pointer, frame: Pointer) -> None:
    """The centre is the middle of three means. The step fits all but the three largest of the samples."""
    columns, needs = coding.columns, scratch_floats()
    for column in range(0, columns, LANES):
        a = b = c = splat(0.0)
        for sample in range(0, _SAMPLES - 1, 3):
            a += load(samples, sample * columns + column)
            b += load(samples, (sample + 1) * columns + column)
            c += load(samples, (sample + 2) * columns + column)
        store(frame, column, _middle(a, b, c) * (1 / (_SAMPLES // 3)))
    needs[0] = needs[1] = needs[2] = needs[3] = 1e-155
    for sample in range(_SAMPLES):
        _, longest, widest = _size(coding, at(samples, sample * columns), frame, 1.0)
        need = larger(longest / coding.extent, widest / coding.filled)
        for place in range(4):
            needs[place], need = larger(needs[place], need), smaller(needs[place], need)
    frame[columns + PER_STEP] = 1 / needs[3]


@shared
def encode(coding: Coding, source: Source, size: int, frames: Array, codes: Array, biases: Array) -> None:
    """Give each run of `size` rows a frame, if it has none, and write its codes and biases, as (panel, lane, row)."""
    points, waiting = np.empty((_SAMPLES, coding.columns)), np.empty((_TOGETHER, row_bytes_of(coding)), np.uint8)
    spare = np.zeros(coding.columns), points, waiting, np.empty(coding.segments, np.int64)
    _encode(coding, source, size, frames, codes, biases, spare)


@shared
def row_bytes_of(coding: Coding) -> int:
    return coding.columns * coding.code_bytes


@entry
def _encode(coding: Coding, source: Source, size: int, frames: Array, codes: Array, biases: Array, spare: Any) -> None:
    origin, points, waiting, terms = spare
    columns, panel, lane_bytes = coding.columns, coding.panel, coding.lane_bytes
    for cell in range((len(source.rows) + size - 1) // size):
        start, frame, point = cell * size, at(frames, cell * frames.shape[1]), at(points, 0)
        count = size if start + size < len(source.rows) else len(source.rows) - start
        if not frame[columns + PER_STEP]:
            for sample in range(_SAMPLES):
                row = start + sample * count // _SAMPLES
                gather_row(source, row, origin, 1.0, np.inf, at(points, sample * columns))
            _choose_frame(coding, point, frame)
        per_step, worst, radius, clipped = frame[columns + PER_STEP], 0.0, 0.0, 0.0
        factor, offset = (-per_step, 0.0) if coding.norm == EUCLIDEAN else (per_step, coding.offset)
        for row in range(start, start + count):
            gather_row(source, row, origin, 1.0, np.inf, point)
            length = _size(coding, point, frame, per_step)[0] * (1 + rounding(columns))
            row_codes = at(waiting, row % _TOGETHER * waiting.shape[1])
            error, total = _round(coding, point, frame, factor, offset, row_codes, at(terms, 0))
            worst, radius = larger(worst, error), larger(radius, length)
            clipped = larger(clipped, length - total + error)
            first, place = row & -panel, row & panel - 1
            if row % _TOGETHER == _TOGETHER - 1 or row == start + count - 1:
                own = at(codes, first * waiting.shape[1] + (place & -_TOGETHER) * lane_bytes)
                interleave(waiting, waiting.shape[1], lane_bytes, panel, own)
            for segment in range(len(terms)):
                bias = at(biases, (first * len(terms) + segment * panel + place) * lane_bytes)
                copy_bytes(bias, at(terms, segment), lane_bytes)
        frame[columns + ERROR], frame[columns + RADIUS], frame[columns + CLIPPED] = worst, radius, clipped


@inline
def take_aim(
    coding: Coding, query: Pointer, frame: Pointer, reach: float, codes: Pointer, terms: Pointer, aim: Pointer
) -> Any:
    """Write a query's codes, terms and aim, and give its `score_limit`."""
    columns, slack = coding.columns, rounding(coding.columns)
    per_step, radius = frame[columns + PER_STEP], frame[columns + RADIUS]
    length, longest, widest = _size(coding, query, frame, per_step)
    if reach * per_step + radius < length * (1 - slack) < np.inf:
        return -1.0
    pull, shift = larger(longest / coding.farthest, widest / (1.3 * coding.bound)), 0.0
    # With a wild row in the cell, r is so large that pulling would lose more than clipping.
    if coding.norm == EUCLIDEAN and 1 < pull < 1e100 and radius * pull < 2.5 * length:
        shift = (pull - 1) * (radius * radius * (1 + slack) - length * length / pull * (1 - slack))
    else:
        pull = 1.0
    error, total = _round(coding, query, frame, per_step / pull, coding.offset, codes, terms)
    if coding.norm == MANHATTAN and length < np.inf:
        shift = smaller(frame[columns + CLIPPED] - (length * (1 - slack) - total - error), 0.0)
    aim[PULL], aim[SHIFT], aim[ERRORS] = pull, shift, error + frame[columns + ERROR]
    return score_limit(coding, frame, aim, reach)


@inline
def score_limit(coding: Coding, frame: Pointer, aim: Pointer, reach: float) -> Any:
    """The highest score that a row within reach can have; negative if there can be no such row."""
    steps = reach * frame[coding.columns + PER_STEP] * (1 + 2.0**-48)
    if coding.norm != EUCLIDEAN:
        return smaller(larger(steps + aim[SHIFT] + aim[ERRORS], -1.0), coding.top_score)
    square = (steps * steps + aim[SHIFT]) / aim[PULL]
    if square < 0:
        return -1.0
    steps = root(square) + aim[ERRORS]
    # Rounding two halves up adds at most 1 to each segment's score.
    return smaller((steps * steps / 2 + 1.001 * coding.segments) / (1 << coding.shift), coding.top_score)
