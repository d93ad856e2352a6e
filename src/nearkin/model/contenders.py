"""The known rows that could vote for a few new ones, found without placing them all.

In a learned space, the columns' own coordinates are quick to work out, and the shared ones only add to a distance.
So the rows that are nearest by the first are placed, and their k-th distance rules out nearly all the others.
"""

import numpy as np
import polars as pl

from nearkin.space import Array, LearnedSpace
from nearkin.threads import in_threads

_FEWEST_TRIED, _ROWS_AT_ONCE = 512, 65_536
_ROUNDING = 1 + 1e-4


def relative_cost(known: int, asked: int) -> float:
    """Roughly, the time that `contenders` takes over the time to place all the known rows."""
    return (3 + asked) * (1 / 16 + 2000 / known)


def contenders(
    space: LearnedSpace, frame: pl.DataFrame, copies: Array, asked: pl.DataFrame, k: int, threads: int
) -> Array:
    """A mask of the table's rows, true for all within the k-th place of any row asked. Known rows have `copies`."""
    if np.count_nonzero(known := copies > 0) <= (most := max(_FEWEST_TRIED, 4 * k)):
        return known
    points, near, frame = space.encode(asked), np.zeros(len(frame), bool), frame[:, space.columns]
    bounds = np.full((len(asked), len(frame)), np.inf, np.float32)
    run = min(_ROWS_AT_ONCE, len(frame) // threads + 1)

    def bound(start: int) -> None:
        own = known[start : start + run]
        squares = space.own_squares(points.vectors, frame[start : start + run].filter(own))
        for least, found in zip(bounds[:, start : start + run], squares, strict=True):
            least[own] = found

    in_threads(bound, range(0, len(frame), run), threads)
    for row, least in enumerate(bounds):
        tried = np.flatnonzero(known & (least <= np.partition(least, most)[most]))[: 4 * most]
        squares = np.square(space.encode(frame[tried]).vectors - points.vectors[row], dtype=np.float64).sum(axis=1)
        order = np.argsort(squares)
        edge = np.append(squares[order], np.inf)[np.searchsorted(np.cumsum(copies[tried[order]]), k)]
        step = 0.0 if points.beyond is None else (points.beyond[row] ** 2).sum()  # It widens what counts as a tie.
        near |= least <= (edge + step) * _ROUNDING - step
    return near & known
