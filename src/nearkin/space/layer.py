"""The kernels that apply a learned space's tables to located cells."""

from typing import Any

import numpy as np

from nearkin.jit import kernel
from nearkin.search.simd import FLOAT32, LANES, inline, larger, load, read, splat, sum_of
from nearkin.space.base import Array


@kernel(fastmath=True)
def square_moves(
    slots: Array, fractions: Array, others: Array, other_fractions: Array, mixing: Array, readout: Array, squares: Array
) -> None:
    """For each pair of rows and each column, its squared step. `readout` is shared coordinates x hidden units."""
    (columns, width), (shared, hidden), zero = (slots.shape[1], mixing.shape[1]), readout.shape, np.float32(0)
    steps, start, slopes = (
        np.empty((columns, width), np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for pair in range(len(slots)):
        for unit in range(width):
            start[unit] = slopes[unit] = 0
        for column in range(columns):
            ours, fraction = slots[pair, column], fractions[pair, column]
            theirs, other = others[pair, column], other_fractions[pair, column]
            for unit in range(width):
                value = mixing[ours, unit] + fraction * (mixing[ours + 1, unit] - mixing[ours, unit])
                step = value - (mixing[theirs, unit] + other * (mixing[theirs + 1, unit] - mixing[theirs, unit]))
                steps[column, unit] = step
                start[unit] += value
                slopes[unit] += step
        for unit in range(hidden):
            one, two = start[unit], start[unit] - slopes[unit]
            slopes[unit] = (max(one, zero) - max(two, zero)) / (one - two) if one != two else np.float32(one > 0)
        for column in range(columns):
            if slots[pair, column] != others[pair, column] or fractions[pair, column] != other_fractions[pair, column]:
                for place in range(shared):
                    move = steps[column, hidden + place]
                    for unit in range(hidden):
                        move += steps[column, unit] * slopes[unit] * readout[place, unit]
                    squares[pair, column] += np.float64(move) ** 2


def lined_up(table: Array) -> Array:
    """A copy whose rows are whole vectors, none of which straddles two cache lines. They add twice as fast."""
    width = -(-table.shape[1] // LANES) * LANES
    room = np.zeros(len(table) * width + LANES, np.float32)
    copy = room[-room.ctypes.data // room.itemsize % LANES :][: len(table) * width].reshape(-1, width)
    copy[:, : table.shape[1]] = table
    return copy


@kernel
def place_rows(
    slots: Array,
    fractions: Array,
    own: Array,
    widths: Array,
    mixing: Array,
    readout: Array,
    mixed: Array,
    vectors: Array,
    trend: Array,
) -> None:
    """A row at a time, so that its hidden units, in `mixed`, never leave the nearest cache."""
    shared, one = len(readout) - 1, np.uint64(1)
    for row in range(len(slots)):
        start = np.uint64(0)
        for unit in range(len(mixed)):
            mixed[unit] = 0
        for column in range(len(widths)):
            slot, fraction = np.uint64(slots[row, column]), fractions[row, column]
            for place in range(np.uint64(widths[column])):
                vectors[row, start] = own[slot, place] + fraction * (own[slot + one, place] - own[slot, place])
                start += one
            if fraction == 0:  # As for every level, which spares half the reading.
                for unit in range(len(mixed)):
                    mixed[unit] += mixing[slot, unit]
            else:
                for unit in range(len(mixed)):
                    mixed[unit] += mixing[slot, unit] + fraction * (mixing[slot + one, unit] - mixing[slot, unit])
        for place in range(shared):
            vectors[row, place - shared] = _read_out(mixed, readout, place)
        trend[row] = _read_out(mixed, readout, shared)


@kernel
def add_squares(slots: Array, fractions: Array, own: Array, points: Array, squares: Array) -> None:
    """For one column."""
    for point in range(len(points)):
        for place in range(points.shape[1]):
            value, values, totals = points[point, place], own[:, place], squares[point]
            for row in range(len(slots)):
                low, high = values[np.uint64(slots[row])], values[np.uint64(slots[row] + 1)]
                totals[row] += (low + fractions[row] * (high - low) - value) ** 2


@inline
def _read_out(mixed: Array, readout: Array, output: int) -> Any:
    """Summed in one order everywhere. BLAS would round a row differently in another batch, or on another processor."""
    sums, hidden = splat(0.0), readout.shape[1]
    for unit in range(0, hidden, LANES):
        sums += larger(read(mixed, FLOAT32, unit), 0.0) * load(readout, output * hidden + unit)
    return mixed[hidden + output] + sum_of(sums)
