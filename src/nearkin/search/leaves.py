"""Leaves: 32 vectors stored column by column, so that one pass measures them all."""

from typing import Any

import numpy as np

from nearkin.search.exact import Array, add_gap
from nearkin.search.simd import Pointer, at_most, inline, load, read, splat, store

LEAF = 32


def by_column(matrix: Array, size: int = LEAF, out: Array | None = None) -> Array:
    """Rows as (leaf, column, place in the leaf). The last row is repeated to fill the last leaf."""
    whole, left = divmod(len(matrix), size)
    leaves = np.empty((whole + bool(left), matrix.shape[1], size), matrix.dtype) if out is None else out
    leaves[:whole] = matrix[: whole * size].reshape(whole, size, matrix.shape[1]).transpose(0, 2, 1)
    if left:
        leaves[whole, :, :left] = matrix[-left:].T
        leaves[whole, :, left:] = matrix[-1, :, None]
    return leaves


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
