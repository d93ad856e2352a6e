"""Leaves: 32 vectors stored column by column, so that one pass measures them all."""

from typing import Any

import numpy as np

from nearkin.search.exact import Array, Rows, add_gap, from_product
from nearkin.search.simd import (
    LANES,
    Pointer,
    at,
    at_most,
    entry,
    inline,
    load,
    read,
    read_one,
    root,
    splat,
    store,
)

LEAF = 32


def room_for_leaves(matrix: Array, rows: int) -> Array:
    return np.empty((-(-rows // LEAF), matrix.shape[1], LEAF), np.result_type(matrix, np.float32))


@inline
def unit_scale(squares: Array, row: int) -> float:
    return 1 / root(squares[row]) if len(squares) and squares[row] else 1.0


@entry
def lay_out(rows: Rows, squares: Array, places: Array, leaves: Array) -> None:
    """Fill `leaves`, as (leaf, column, place), at unit length if there are squared lengths.

    The last row is repeated to fill the last leaf.
    """
    for place in range(len(leaves) * LEAF):
        row = places[place if place < len(places) else -1]
        scale, target = unit_scale(squares, row), at(leaves, (place & -LEAF) * rows.width + (place & LEAF - 1))
        for column in range(rows.width):
            target[column * LEAF] = read_one(rows.data, rows.kind, row * rows.width + column) * scale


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
def cosines_of_leaf(leaf: Pointer, kind: int, width: int, vector: Pointer, square: float, distances: Pointer) -> None:
    """The cosine distance from a vector of this squared length to each of a leaf's, added from left to right."""
    for start in range(0, LEAF, LANES):
        products = squares = splat(0.0)
        for column in range(width):
            values = read(leaf, kind, column * LEAF + start)
            products, squares = products + values * vector[column], squares + values * values
        store(distances, start, from_product(products, squares, square))


@inline
def passing(totals: Pointer, limit: float, count: int) -> Any:
    """One bit for each of a leaf's totals that is at most `limit`, among the first `count`."""
    mask = 0
    for start in range(0, LEAF, 8):
        mask |= at_most(load(totals, start), limit) << start
    return mask if count >= LEAF else mask & ((1 << count) - 1)
