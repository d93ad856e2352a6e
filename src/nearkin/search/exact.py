"""The one float64 function of each tuned metric, and how far the routes must look to satisfy it.

The order of summation is fixed. From 16 columns up, column c adds into lane c % 8, and the lanes are folded in
halves; the columns left over, or all of them in narrower data, are then added from left to right. A zero term
changes no sum, so sparse and dense rows give the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.simd import (
    FLOAT32,
    FLOAT64,
    INT8,
    KINDS,
    LANES,
    UINT8,
    Lanes,
    Pointer,
    at,
    entry,
    if_above,
    inline,
    inner,
    larger,
    largest_of,
    load,
    magnitude,
    prefetch,
    read,
    read_one,
    root,
    rounded,
    shared,
    smaller,
    splat,
    squared_byte_gaps,
    store,
    sum_of,
)

Array = NDArray[Any]

# The first three double as norms: every metric here rises with one of them, between suitable points.
EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, HAVERSINE, SQEUCLIDEAN = range(6)
LANED_FROM = 16
NO_SQUARES, _BYTE = np.empty(0), np.dtype(np.uint8)
_long_gaps, _short_gaps = squared_byte_gaps(64), squared_byte_gaps(16)
EARTH_DIAMETER = 2 * 6371.0088  # Kilometres; the mean.


class Rows(NamedTuple):
    """A contiguous matrix of any kind, as kernels see it."""

    data: Array
    kind: int
    width: int
    row_bytes: int


def rows_of(matrix: Array) -> Rows:
    data, width = np.frombuffer(matrix, _BYTE), matrix.shape[-1]
    data.setflags(write=False)  # As a memory map may be: a writable array would compile a second copy.
    return Rows(data, KINDS[matrix.dtype], width, width * matrix.itemsize)


def norm_of(metric: int) -> int:
    return metric if metric < COSINE else EUCLIDEAN


@inline
def add_gap(norm: int, total: Lanes, gap: Lanes) -> Lanes:
    if norm == MANHATTAN:
        return total + magnitude(gap)
    if norm == CHEBYSHEV:
        return larger(total, magnitude(gap))
    return total + gap * gap


@inline
def add_term(metric: int, total: Lanes, value: Lanes, other: Lanes) -> Lanes:
    return total + value * other if metric == COSINE else add_gap(metric, total, value - other)


@inline
def laned_columns(width: int) -> int:
    return width & -LANES if width >= LANED_FROM else 0


@inline
def fold(metric: int, lanes: Lanes) -> Any:
    return largest_of(lanes) if metric == CHEBYSHEV else sum_of(lanes)


@inner
def total_of(metric: int, row: Pointer, kind: int, width: int, query: Pointer, later: Pointer, row_bytes: int) -> Any:
    """The sum of a metric's terms between a row of any kind and a float64 query.

    A `later` row is fetched bit by bit meanwhile. Asked for all at once, it would hold up the sum.
    """
    if metric == EUCLIDEAN and kind == FLOAT32:  # The commonest cases get loops with nothing to decide.
        return _total_of(EUCLIDEAN, row, FLOAT32, width, query, later, 4)
    if metric == COSINE and kind == FLOAT32:
        return _total_of(COSINE, row, FLOAT32, width, query, later, 4)
    if metric == EUCLIDEAN and kind == FLOAT64:
        return _total_of(EUCLIDEAN, row, FLOAT64, width, query, later, 8)
    return _total_of(metric, row, kind, width, query, later, row_bytes // width)


@inline
def _total_of(metric: int, row: Pointer, kind: int, width: int, query: Pointer, later: Pointer, size: int) -> Any:
    laned, lanes = laned_columns(width), splat(0.0)
    for column in range(0, laned, LANES):
        prefetch(later, column * size)
        lanes = add_term(metric, lanes, read(row, kind, column), load(query, column))
    prefetch(later, laned * size)
    prefetch(later, width * size - 1)
    total = fold(metric, lanes)
    for column in range(laned, width):
        total = add_term(metric, total, read_one(row, kind, column), query[column])
    return total


@inline
def from_total(metric: int, total: float) -> Any:
    """The distance for a total of gaps. Haversine's gaps are between points on the unit sphere."""
    if metric == EUCLIDEAN:
        return root(total)
    if metric != HAVERSINE:
        return total
    sine, square = root(total) * 0.5, total * 0.25
    if sine < 2.0**-7:  # Within 100 km the series is exact to the last bit, and several times quicker.
        return EARTH_DIAMETER * (sine + sine * square * (1 / 6 + square * (3 / 40 + square * (15 / 336))))
    return EARTH_DIAMETER * math.asin(smaller(sine, 1.0))


@inline
def from_product(product: Lanes, square: Lanes, other_square: float) -> Any:
    """The cosine distance. The root of a rounded square is the number itself, so equal rows give exactly 0."""
    both = square * other_square
    shift = if_above(both, 1e300, 2.0**-540, if_above(both, 1e-300, 1.0, 2.0**540))
    cosine = product * shift / root((square * shift) * (shift * other_square))
    with_zero = if_above(larger(square, other_square), 0.0, 1.0, 0.0)
    return if_above(smaller(square, other_square), 0.0, smaller(larger(cosine * -1.0 + 1.0, 0.0), 2.0), with_zero)


@inline
def distance_to(metric: int, rows: Rows, squares: Array, row: int, query: Pointer, square: float, later: int) -> Any:
    """The reported distance, with a `later` row fetched meanwhile. Only cosine reads the squared lengths."""
    data, kind, width, row_bytes = rows
    total = total_of(metric, at(data, row * row_bytes), kind, width, query, at(data, later * row_bytes), row_bytes)
    return from_product(total, squares[row], square) if metric == COSINE else from_total(metric, total)


@shared
def as_bytes(metric: int, rows: Rows, queries: Array) -> Array:
    """The queries as `byte_distance` takes them; or none, unless they and the rows are all bytes."""
    if metric in (EUCLIDEAN, SQEUCLIDEAN) and rows.kind in (UINT8, INT8) and 32 <= rows.width <= 2**15:
        whole = np.empty(queries.shape, np.int16)
        if _narrow(queries, 128.0 * (rows.kind == INT8), whole):
            return whole
    return np.empty((0, 0), np.int16)


@entry
def _narrow(queries: Array, shift: float, whole: Array) -> bool:
    fits = True
    for place in range(queries.size):
        value = at(queries, 0)[place]
        byte = rounded(smaller(larger(value + shift, 0.0), 255.0))
        at(whole, 0)[place] = np.int32(byte)
        fits &= byte - shift == value
    return fits


@inline
def byte_distance(metric: int, rows: Rows, row: int, query: Pointer, later: int) -> Any:
    """The same distance, four times sooner: between bytes no sum is rounded, so the order is of no account."""
    values, flip = at(rows.data, row * rows.width), 128 if rows.kind == INT8 else 0
    ahead, done = at(rows.data, later * rows.width), rows.width & -64
    total = _long_gaps(values, flip, query, rows.width >> 6, ahead)
    if rows.width & 48:
        total += _short_gaps(at(values, done), flip, at(query, done), rows.width >> 4 & 3, at(ahead, done))
    prefetch(ahead, rows.width - 1)
    for column in range(rows.width & -16, rows.width):
        gap = np.int64(values[column] ^ flip) - query[column]
        total += gap * gap
    return from_total(metric, float(total))


@inline
def rounding(width: int) -> float:
    """Eight times the worst relative error of a float64 sum over `width` columns and a few steps more."""
    return (width + 16) * 2.0**-50


@inline
def reach_of(metric: int, distance: float, width: int) -> Any:
    """How far away, in the metric's norm, a row can truly be if its reported distance is at most `distance`.

    Cosine measures between unit vectors, whose squared gap is twice the distance; its error is absolute. A zero
    vector lies at the origin, nearer than it is reported. Squares that underflow lose under 1e-155 of distance.
    """
    if metric == COSINE:
        distance = root(2 * distance + 2 * rounding(width))
    elif metric == SQEUCLIDEAN:
        distance = root(distance)
    elif metric == HAVERSINE:
        angle = smaller(distance / EARTH_DIAMETER, math.pi / 2)
        distance = 2 * angle if angle < 0.05 else 2 * math.sin(angle)
    return distance * (1 + rounding(width)) + 2.0**-510


@inline
def total_within(metric: int, reach: float) -> Any:
    """The largest total of gaps within `reach`. It is finite, so that infinity can stand for nothing at all."""
    return smaller(reach if metric == MANHATTAN or metric == CHEBYSHEV else reach * reach, 1e308)  # noqa: SIM109


@inline
def total_limit(metric: int, distance: float, width: int) -> Any:
    """The largest total of gaps that a row can have, however summed, if it is reported at most `distance` away."""
    return total_within(metric, reach_of(metric, distance, width))


@entry
def square_rows(rows: Rows, widened: Array, squares: Array) -> None:
    """Each row's product with itself, by the same sum as any other product."""
    for row in range(len(squares)):
        start, later = at(rows.data, row * rows.row_bytes), at(rows.data, (row + 2) * rows.row_bytes)
        for column in range(0, rows.width - LANES + 1, LANES):
            store(widened, column, read(start, rows.kind, column))
        for column in range(rows.width & -LANES, rows.width):
            widened[column] = read_one(start, rows.kind, column)
        squares[row] = total_of(COSINE, start, rows.kind, rows.width, at(widened, 0), later, rows.row_bytes)
