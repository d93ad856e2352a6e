"""Boxes around leaves, nested eight to a box, and a walk that visits the leaves within reach, nearer boxes first."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.exact import NO_SQUARES, Array, add_gap, rows_of
from nearkin.search.leaves import LEAF, lay_out, room_for_leaves
from nearkin.search.simd import (
    FLOAT32,
    FLOAT64,
    LANES,
    Lanes,
    Pointer,
    at,
    at_most,
    entry,
    inline,
    larger,
    largest_of,
    load,
    lowest_bit,
    read,
    smaller,
    smallest_of,
    splat,
    store,
)

_ONE_INFINITY = np.where(np.arange(2 * LANES - 1) == LANES - 1, np.inf, 0)  # A window puts it in any lane.


class Boxes(NamedTuple):
    corners: Array  # (group of eight, column, low or high, box). A missing box is infinitely far from everything.
    firsts: Array  # The first group of each level, from the leaves up.

    @property
    def walk_size(self) -> int:
        """A walk holds its level, group and highest level, then each level's totals for the boxes not yet entered."""
        return LANES * (len(self.firsts) + 1)


def corners_of(matrix: Array, places: Array, size: int, leaves: Array | None = None) -> Array:
    """The box of each run of `size` among some rows of a readable matrix. They are laid out in `leaves` on the way."""
    leaves = room_for_leaves(matrix, len(places)) if leaves is None else leaves
    lay_out(rows_of(matrix), NO_SQUARES, places, leaves)
    _enclose(leaves, size // LEAF, corners := np.empty((-(-len(places) // size), matrix.shape[1], 2)))
    return corners


@entry
def _enclose(leaves: Array, together: int, corners: Array) -> None:
    """The lowest and highest value in each column, for leaves taken so many together."""
    (count, width, size), kind = leaves.shape, FLOAT32 if leaves.itemsize == 4 else FLOAT64
    for box in range(len(corners)):
        for column in range(width):
            low, high = splat(np.inf), splat(-np.inf)
            for leaf in range(box * together, (box + 1) * together if box + 1 < len(corners) else count):
                for place in range(0, size, LANES):
                    values = read(leaves, kind, (leaf * width + column) * size + place)
                    low, high = smaller(low, values), larger(high, values)
            corners[box, column, 0], corners[box, column, 1] = smallest_of(low), largest_of(high)


def nest(corners: Array) -> Boxes:
    groups = [-(-len(corners) // LANES)]
    while groups[-1] > 1:
        groups.append(-(-groups[-1] // LANES))
    boxes = Boxes(np.empty((sum(groups), *corners.shape[1:], LANES)), np.array([0, *accumulate(groups[:-1])]))
    _fill_levels(corners, *boxes)
    return boxes


@entry
def _fill_levels(corners: Array, nested: Array, firsts: Array) -> None:
    below, count = 0, len(corners)
    for first in firsts:
        for box in range(count + 7 & -LANES):
            for column in range(corners.shape[1]):
                low, high, inside = np.inf, -np.inf, at(nested, ((below + box) * corners.shape[1] + column) * 2 * LANES)
                if box < count and not first:
                    low, high = corners[box, column, 0], corners[box, column, 1]
                elif box < count:
                    low, high = smallest_of(load(inside, 0)), largest_of(load(inside, LANES))
                nested[first + (box >> 3), column, 0, box & 7] = low
                nested[first + (box >> 3), column, 1, box & 7] = high
        below, count = first, count + 7 >> 3


@inline
def _totals(boxes: Boxes, norm: int, point: Pointer, level: int, group: int) -> Lanes:
    """The total of gaps from a point to each box of a group."""
    width, totals = boxes.corners.shape[1], splat(0.0)
    corners = at(boxes.corners, (at(boxes.firsts, level)[0] + group) * width * 2 * LANES)
    for column in range(width):
        value, low = splat(point[column]), 2 * LANES * column
        gaps = larger(load(corners, low) - value, value - load(corners, low + LANES))
        totals = add_gap(norm, totals, larger(gaps, 0.0))
    return totals


@inline
def _without(totals: Lanes, box: int) -> Lanes:
    return larger(totals, load(_ONE_INFINITY, LANES - 1 - box))


@inline
def begin_walk(boxes: Boxes, norm: int, point: Pointer, walk: Pointer, home: int) -> None:
    """Start out from a leaf, which the walk then leaves out."""
    walk[0], walk[1], walk[2] = 0, home >> 3, 0
    store(walk, LANES, _without(_totals(boxes, norm, point, 0, home >> 3), home & 7))


@inline
def next_leaf(boxes: Boxes, norm: int, point: Pointer, walk: Pointer, limit: float) -> Any:
    """Another leaf whose box has a total of gaps of at most `limit`, which may only fall; or -1 at the end."""
    level, group, highest = int(walk[0]), int(walk[1]), int(walk[2])
    totals = load(walk, LANES * (level + 1))
    while True:
        if at_most(totals, limit):
            box = lowest_bit(at_most(totals, smallest_of(totals)))
            store(walk, LANES * (level + 1), _without(totals, box))
            if level == 0:
                walk[0], walk[1], walk[2] = level, group, highest
                return LANES * group + box
            level, group = level - 1, LANES * group + box
            totals = _totals(boxes, norm, point, level, group)
        elif level < highest:
            level, group = level + 1, group >> 3
            totals = load(walk, LANES * (level + 1))
        elif level + 1 < len(boxes.firsts):
            totals = _without(_totals(boxes, norm, point, level + 1, group >> 3), group & 7)
            level, group, highest = level + 1, group >> 3, level + 1
        else:
            walk[0], walk[2] = level, level
            store(walk, LANES * (level + 1), totals)
            return -1
