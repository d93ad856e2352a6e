"""What the byte filter sees of a vector: all its columns, or its leading principal components.

A projection brings no two points further apart, so a distance between sketches bounds the true one from below.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.exact import NO_SQUARES, Array, Rows, rows_of
from nearkin.search.leaves import unit_scale
from nearkin.search.points import Points
from nearkin.search.simd import (
    FLOAT32,
    LANES,
    UINT8,
    Pointer,
    at,
    entry,
    inline,
    larger,
    load,
    prefetch,
    read,
    read_one,
    smaller,
    store,
)
from nearkin.search.vectors import some_of
from nearkin.threads import single_blas

LEADING = 16
_FIRST = np.arange(LEADING)
_CLIP = 1e15  # Keeps float32 products finite. Clipping, too, brings no two points further apart.


class Sketched(NamedTuple):
    """Queries' sketches. A true reach, times `gain`, plus the query's margin, is a reach between sketches."""

    sketches: Array
    leads: Array
    gain: float
    margins: Array


class Source(NamedTuple):
    """Some rows of a matrix, to be taken at unit length if there are squared lengths."""

    matrix: Rows
    squares: Array
    rows: Array

    @classmethod
    def of(cls, points: Points, rows: Array) -> "Source":
        return cls(rows_of(points.matrix), points.squares, rows)


class Flags(NamedTuple):
    """Leading columns of two values each, such as one-hot levels. A split at the median would leave both values on
    one side, and no box narrower. So their pattern, as one more column, steers the splits until it is used up."""

    middles: Array
    bits: Array  # What each flag adds to that column: so much that it is always the widest.

    def steered(self, leads: Array) -> Array:
        pattern = np.einsum("ij,j", leads[:, : len(self.bits)] > self.middles, self.bits)
        return np.column_stack([leads, pattern])


class Columns(NamedTuple):
    """Every column as it is."""

    width: int  # Padded to a multiple of eight.
    leading: Array  # The few columns that cells are split and boxed on.
    stage: int = 0
    flags: Flags | None = None

    @classmethod
    def of_width(cls, width: int, leading: int = LEADING) -> "Columns":
        return cls(-(-width // LANES) * LANES, _FIRST[: min(width, leading)])

    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def of(self, points: Points, rows: Array) -> Array:
        return gathered(points, rows, np.zeros(self.width), 1.0, np.float64)

    def source(self, points: Points, rows: Array) -> Source:
        return Source.of(points, rows)

    def lead(self, points: Points, rows: Array) -> Array:
        lead = some_of(points.matrix, rows).take(self.leading, axis=1)
        if len(points.squares):
            lead = (lead * points.scales(rows)[:, None]).astype(np.float32)
        return self._steered(lead)

    def _steered(self, leads: Array) -> Array:
        return self.flags.steered(leads) if self.flags else leads

    def of_queries(self, queries: Points) -> Sketched:
        ready = queries.matrix.shape[1] == self.width and not len(queries.squares)
        sketches = queries.matrix if ready else self.of(queries, np.arange(len(queries.matrix)))
        margins = np.full(len(sketches), 2.0**-23 if len(queries.squares) else 0.0)  # Unit rows' leads are float32.
        return Sketched(sketches, self._steered(sketches.take(self.leading, axis=1)), 1.0, margins)


class Components(NamedTuple):
    """Vectors centred, scaled to a moderate size, and projected in float32."""

    centre: Array
    gain: float
    basis: Array
    leading: Array
    stage: int  # If not 0, each run of so many columns holds the next so many components.

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    def working(self) -> AbstractContextManager[None]:
        """To be held around calls of the methods below."""
        return single_blas()

    def source(self, points: Points, rows: Array) -> Source:
        sketches = gathered(points, rows, self.centre, self.gain, np.float32) @ self.basis
        return Source(rows_of(sketches), NO_SQUARES, np.arange(len(rows)))

    def lead(self, points: Points, rows: Array) -> Array:
        return np.asarray(gathered(points, rows, self.centre, self.gain, np.float32) @ self.leading)

    def of_queries(self, queries: Points) -> Sketched:
        """Each of p components is off by at most (d + 4) 2^-24 times the centred vector's length. A row within
        reach is no longer than the query plus the reach, so a wild row costs nothing here."""
        centred = gathered(queries, np.arange(len(queries.matrix)), self.centre, self.gain, np.float32)
        sketches, leads = ((centred @ basis).astype(np.float64) for basis in (self.basis, self.leading))
        squares = np.einsum("ij,ij->i", centred, centred).astype(np.float64)
        error = 1.1 * self.width**0.5 * (len(self.basis) + 4) * 2.0**-24
        margins = 2.1 * error * np.sqrt(squares) + 1e-15
        return Sketched(sketches, leads, self.gain * (1 + error), margins)


Sketch = Columns | Components


def gathered(points: Points, rows: Array, centre: Array, gain: float, dtype: type) -> Array:
    """Some rows, at unit length under cosine, less the centre and times the gain."""
    out: Array = np.empty((len(rows), len(centre)), dtype)
    gather(Source.of(points, rows), centre, gain, _CLIP if dtype is np.float32 else np.inf, out)
    return out


@entry
def gather(source: Source, centre: Array, gain: float, clip: float, out: Array) -> None:
    for place in range(len(out)):
        gather_row(source, place, centre, gain, clip, at(out, place * len(centre)))


@inline
def _move(row: Pointer, kind: int, size: int, count: int, later: Pointer, change: Any, to: Pointer) -> None:
    """The `later` row, whose values are also of this `size`, is fetched meanwhile."""
    scale, centre, gain, clip = change
    for column in range(0, count, LANES):
        prefetch(later, column * size)
        values = (read(row, kind, column) * scale - load(centre, column)) * gain
        store(to, column, smaller(larger(values, -clip), clip))


@inline
def gather_row(source: Source, place: int, centre: Array, gain: float, clip: float, target: Pointer) -> None:
    matrix, squares, rows = source
    row, whole = at(matrix.data, rows[place] * matrix.row_bytes), matrix.width & -LANES
    ahead = rows[place + 4 if place + 4 < len(rows) else place]
    later, scale = at(matrix.data, ahead * matrix.row_bytes), unit_scale(squares, rows[place])
    prefetch(later, matrix.row_bytes - 1)
    prefetch(squares, ahead if len(squares) else 0)
    change = scale, centre, gain, clip
    if matrix.kind == FLOAT32:  # The commonest kinds get loops with nothing to decide.
        _move(row, FLOAT32, 4, whole, later, change, target)
    elif matrix.kind == UINT8:
        _move(row, UINT8, 1, whole, later, change, target)
    else:
        _move(row, matrix.kind, matrix.row_bytes // matrix.width, whole, later, change, target)
    for column in range(whole, len(centre)):
        value = (read_one(row, matrix.kind, column) * scale - centre[column]) * gain if column < matrix.width else 0
        target[column] = smaller(larger(value, -clip), clip)
