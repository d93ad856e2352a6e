"""Boxes around leaves, nested eight to a box, and a walk that visits the leaves within reach, nearer boxes first."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.exact import Array, Rows, add_gap
from nearkin.search.simd import (
    LANES,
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


class Boxes(NamedTuple):
    corners: Array  # (group of eight, column, low or high, box). A missing box is infinitely far from everything.
    firsts: Array  # The first group of each level, from the leaves up.

    @property
    def walk_size(self) -> int:
        """A walk holds its level and group, and for each level the totals of the boxes not yet entered."""
        return 2 + LANES * (len(self.firsts) + 1)


@entry
def enclose(leaves: Rows, corners: Array) -> None:
    """The lowest and highest value in each column of each leaf."""
    for run in range(corners.size // 2):
        low, high = splat(np.inf), splat(-np.inf)
        for start in range(run * leaves.width, (run + 1) * leaves.width, LANES):
            values = read(leaves.data, leaves.kind, start)
            low, high = smaller(low, values), larger(high, values)
        at(corners, 2 * run)[0], at(corners, 2 * run)[1] = smallest_of(low), largest_of(high)


def nest(corners: Array) -> Boxes:
    levels: list[Array] = []
    while not levels or len(corners) > 1:
        padded = np.empty((-(-len(corners) // LANES) * LANES, *corners.shape[1:]))
        padded[: len(corners)], padded[len(corners) :] = corners, (np.inf, -np.inf)
        eights = padded.reshape(-1, LANES, *corners.shape[1:])
        levels.append(eights.transpose(0, 2, 3, 1))
        corners = np.empty((len(eights), *corners.shape[1:]))
        across = np.ascontiguousarray(eights.transpose(3, 1, 0, 2))
        corners[..., 0], corners[..., 1] = across[0].min(axis=0), across[1].max(axis=0)
    return Boxes(np.ascontiguousarray(np.concatenate(levels)), np.cumsum([0, *map(len, levels[:-1])]))


@inline
def begin_walk(boxes: Boxes, walk: Pointer) -> None:
    top = len(boxes.firsts)
    store(walk, 2 + LANES * top, splat(np.inf))
    walk[0], walk[1], walk[2 + LANES * top] = top, 0, 0


@inline
def next_leaf(boxes: Boxes, norm: int, point: Pointer, walk: Pointer, limit: float) -> Any:
    """Another leaf whose box has a total of gaps of at most `limit`, which may only fall; or -1 at the end."""
    level, group, width = int(walk[0]), int(walk[1]), boxes.corners.shape[1]
    totals = load(walk, 2 + LANES * level)
    while True:
        if not at_most(totals, limit):
            if level >= len(boxes.firsts) - 1:
                return -1
            level, group = level + 1, group >> 3
            walk[0], walk[1] = level, group
            totals = load(walk, 2 + LANES * level)
            continue
        child = lowest_bit(at_most(totals, smallest_of(totals)))
        store(walk, 2 + LANES * level, larger(totals, load(_ENTERED, LANES - 1 - child)))
        if level == 0:
            return LANES * group + child
        level, group = level - 1, LANES * group + child
        walk[0], walk[1] = level, group
        corners, totals = at(boxes.corners, (at(boxes.firsts, level)[0] + group) * width * 2 * LANES), splat(0.0)
        for column in range(width):
            value = splat(point[column])
            below, above = load(corners, 16 * column) - value, value - load(corners, 16 * column + LANES)
            totals = add_gap(norm, totals, larger(larger(below, above), 0.0))
        store(walk, 2 + LANES * level, totals)


# A window onto this has infinity in just one lane.
_ENTERED = np.where(np.arange(2 * LANES - 1) == LANES - 1, np.inf, 0)
