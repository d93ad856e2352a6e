"""A k-d partition: rows halved at the median of their widest column, down to leaves of one size.

Leaves are numbered from the left and only the last may be short, so the tree needs no pointers. The splits only
steer: bounds come from boxes around the rows themselves.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, corners_of, nest
from nearkin.search.exact import COSINE, EUCLIDEAN, NO_SQUARES, Array, Rows, rows_of
from nearkin.search.leaves import lay_out
from nearkin.search.simd import (
    FLOAT32,
    FLOAT64,
    at,
    entry,
    inline,
    larger,
    magnitude,
    prefetch,
    read_one,
    scratch_floats,
    scratch_ints,
    smaller,
)
from nearkin.search.sphere import SPHERICAL, locate, on_sphere, width_of_points
from nearkin.search.vectors import pick, slices
from nearkin.threads import in_threads

_LOCAL = 2**15  # Rows that one thread copies out, to finish within its own cache.
_MOST_COORDINATES = 2**23  # With more, points on the sphere are worked out afresh for each split.


class Partition(NamedTuple):
    order: Array  # The rows, leaf by leaf.
    columns: Array  # Each split is filed under the first leaf to its right; one with none has an infinite threshold.
    thresholds: Array
    boxes: Boxes

    def homes(self, points: Array) -> Array:
        """The leaf that each point falls in."""
        homes = np.empty(len(points), np.int64)
        descend(self.columns, self.thresholds, points, homes)
        return homes


def partition(
    matrix: Array,
    size: int,
    threads: int,
    leaves: Array | None = None,
    rows: Array | None = None,
    metric: int = EUCLIDEAN,
) -> Partition:
    """Split a readable matrix into leaves of `size` rows, a power of two. Fill `leaves`, by column, if given.

    With `rows`, split only those; that array becomes the order. Under a spherical `metric`, it is the rows' points
    on the sphere that are split and boxed; but cosine needs the rows themselves in the leaves.
    """
    order = np.arange(len(matrix)) if rows is None else rows
    count, width = len(order), width_of_points(metric, matrix)
    leaf_count = -(-count // size)
    span = size << (leaf_count - 1).bit_length()
    columns, thresholds = np.zeros(span // size, np.int64), np.full(span // size, np.inf)
    corners = np.empty((leaf_count, width, 2))

    def halve(metric: int, rows: Rows, keys: Array, first: int, span: int, mask: int) -> None:
        """Split every run of `span` keys. A key is a float64 whose last bits are replaced by a row's number."""
        half, whole = span // 2, len(keys) // span * span
        _make_keys(
            metric, width, rows, keys, keys.view(np.float64), mask, span, size, columns[first:], thresholds[first:]
        )
        values = keys.view(np.float64)
        if whole:
            values[:whole].reshape(-1, span).partition(half)
        if len(keys) - whole > half:
            values[whole:].partition(half)
        medians = values[half::span]
        thresholds[first + half // size :: span // size][: len(medians)] += medians

    def halve_run(source: tuple[int, Rows], span: int, run: slice) -> None:
        halve(*source, order[run], run.start // size, span, row_mask)

    source, row_mask = (metric, rows_of(matrix)), (1 << len(matrix).bit_length()) - 1
    if metric in SPHERICAL and 4096 < len(matrix) < min(2 * count, _MOST_COORDINATES / width):
        source = EUCLIDEAN, rows_of(on_sphere(metric, matrix, threads))
    while span > max(size, _LOCAL) or (span > max(size, 4096) and span * threads > count * 1.2 and threads > 1):
        runs = slices(count, span)
        in_threads(partial(halve_run, source, span), runs, threads)
        span //= 2
    del source

    def finish(run: slice) -> None:
        numbers = order[run] & row_mask
        local, keys, first = pick(matrix, numbers), np.arange(len(numbers)), run.start // size
        own_rows = rows_of(points := on_sphere(metric, local) if metric in SPHERICAL else local)
        for level in range((span // size).bit_length() - 1):
            halve(EUCLIDEAN, own_rows, keys, first, span >> level, span - 1)
        keys &= span - 1
        order[run] = numbers.take(keys)
        own = slice(first, -(-run.stop // size))
        corners[own] = corners_of(points, keys, size, None if leaves is None or metric == COSINE else leaves[own])
        if leaves is not None and metric == COSINE:
            lay_out(rows_of(local), NO_SQUARES, keys, leaves[own])

    in_threads(finish, slices(count, span), threads)
    return Partition(order, columns, thresholds, nest(corners))


@inline
def _coordinate(metric: int, rows: Rows, row: int, column: int) -> Any:
    if metric not in SPHERICAL:
        return read_one(rows.data, rows.kind, row * rows.width + column)
    point = scratch_floats()
    locate(metric, rows, row, point)
    return point[column]


@entry
def _make_keys(
    metric: int,
    width: int,
    rows: Rows,
    keys: Array,
    values: Array,
    mask: int,
    span: int,
    size: int,
    columns: Array,
    thresholds: Array,
) -> None:
    """Key each run by its widest column in a sample, less a typical value, so that no offset wastes the key's bits."""
    sample, sampled = scratch_floats(), scratch_ints()
    samples = 64 if span > 4096 else 32 if span > 256 else 16 if span > 64 else 8
    for start in range(0, len(keys), span):
        count = len(keys) - start if len(keys) - start < span else span
        if 2 * count <= span:
            continue
        for place in range(samples):
            sampled[place] = keys[start + place * (count // samples)] & mask
        widest, column, centre = -1.0, 0, 0.0
        for candidate in range(width):
            mean = spread = 0.0
            for place in range(samples):
                sample[place] = _coordinate(metric, rows, sampled[place], candidate)
                mean += sample[place]
            mean /= samples
            for place in range(samples):
                spread += magnitude(sample[place] - mean)
            if spread > widest:
                a, b, c = sample[0], sample[samples // 2], sample[samples - 1]
                widest, column, centre = spread, candidate, larger(smaller(a, b), smaller(larger(a, b), c))
        split = (start + span // 2) // size
        columns[split], thresholds[split] = column, centre
        run = at(keys, start), at(values, start), count, mask, column, centre, span > _LOCAL
        if metric not in SPHERICAL and rows.kind == FLOAT32:  # The commonest kinds get loops with nothing to decide.
            _key_run(EUCLIDEAN, Rows(rows.data, FLOAT32, rows.width, rows.row_bytes), run)
        elif metric not in SPHERICAL and rows.kind == FLOAT64:
            _key_run(EUCLIDEAN, Rows(rows.data, FLOAT64, rows.width, rows.row_bytes), run)
        else:
            _key_run(metric, rows, run)


@inline
def _key_run(metric: int, rows: Rows, run: Any) -> None:
    keys, values, count, mask, column, centre, scattered = run
    offset = column * rows.row_bytes // rows.width
    for place in range(count):
        row = keys[place] & mask
        if scattered and place + 32 < count:
            prefetch(rows.data, (keys[place + 32] & mask) * rows.row_bytes + offset)
        # The tiny addition keeps keys clear of denormals, which some processor modes would flush, row and all.
        values[place] = _coordinate(metric, rows, row, column) - centre + 1e-290
        keys[place] = keys[place] & ~mask | row


@entry
def descend(columns: Array, thresholds: Array, points: Array, homes: Array) -> None:
    step = len(columns)
    for point in range(len(points)):
        at(homes, point)[0] = 0
    while step > 1:  # Level by level, so that the points' lookups overlap.
        step >>= 1
        for point in range(len(points)):
            home = at(homes, point)
            split = (2 * home[0] + 1) * step
            beyond = at(points, point * points.shape[1])[at(columns, split)[0]] >= at(thresholds, split)[0]
            home[0] = 2 * home[0] + beyond
