"""Leaves: 32 vectors stored column by column, so that one pass measures them all."""

from typing import Any

import numpy as np

from nearkin.search.exact import NO_SQUARES, Array, Rows, add_gap, rows_of
from nearkin.search.simd import Pointer, at, at_most, entry, inline, load, read, read_one, root, splat, store

LEAF = 32


def by_column(matrix: Array, places: Array, size: int = LEAF, out: Array | None = None) -> Array:
    """Some rows of a readable matrix, as (leaf, column, place in the leaf)."""
    leaves = room_for_leaves(matrix, -(-len(places) // size), size) if out is None else out
    lay_out(rows_of(matrix), NO_SQUARES, places, leaves)
    return leaves


def room_for_leaves(matrix: Array, count: int, size: int = LEAF) -> Array:
    return np.empty((count, matrix.shape[1], size), np.result_type(matrix, np.float32))


@inline
def unit_scale(squares: Array, row: int) -> float:
    return 1 / root(squares[row]) if len(squares) and squares[row] else 1.0


@entry
def lay_out(rows: Rows, squares: Array, places: Array, leaves: Array) -> None:
    """Fill the leaves, at unit length if there are squared lengths. The last row is repeated to fill the last."""
    size = leaves.shape[2]
    for leaf in range(len(leaves)):
        for place in range(leaf * size, (leaf + 1) * size):
            row = places[place if place < len(places) else -1]
            scale, target = unit_scale(squares, row), at(leaves, leaf * size * (rows.width - 1) + place)
            for column in range(rows.width):
                target[column * size] = read_one(rows.data, rows.kind, row * rows.width + column) * scale


@inline
def measure_leaf(norm: int, leaf: Pointer, kind: int, width: int, point: Pointer, totals: Pointer) -> None:
    """The total of gaps from a point to each vector of a leaf, added from left to right."""
    a = b = c = d = splat(0.0)
    for column in range(width):
        value, start = splat(point[column]), column * LEAF
        a = add_gap(norm, a, read(leaf, kind, start) - value)
        b = add_gap(norm, b, read(leaf, kind, start + 8) - value)
        c = add_gap(norm, c, read(leaf, kind, start + 16) - value)
        d = add_gap(norm, d, read(leaf, kind, start + 24) - value)
    store(totals, 0, a)
    store(totals, 8, b)
    store(totals, 16, c)
    store(totals, 24, d)


@inline
def passing(totals: Pointer, limit: float, count: int) -> Any:
    """One bit for each of a leaf's totals that is at most `limit`, among the first `count`."""
    mask = 0
    for start in range(0, LEAF, 8):
        mask |= at_most(load(totals, start), limit) << start
    return mask if count >= LEAF else mask & ((1 << count) - 1)
