"""Ballots from several shards of the known rows, merged for the one vote.

A voter within the k-th place of all the rows is within the k-th place of its own shard, so no shard need send more.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nearkin.answers.voters import BALLOTS_AT_ONCE, NOBODY, TIE, Ballots
from nearkin.space import Array


class Slips(NamedTuple):
    """Ballots laid end to end, since ties give each row asked its own number of them."""

    asked: Array
    distances: Array
    copies: Array
    mass: Array
    values: Array
    variances: Array
    gaps: Array

    @classmethod
    def of(cls, rows: Array, ballots: Ballots, k: float) -> "Slips":
        wanted = ballots.distances <= ballots.edge(k) * (1 + TIE)
        wanted[:, 1:] |= wanted[:, :-1]  # One more, which tells how far a row is from those that are not its copies.
        wanted &= ballots.copies > 0
        return cls(np.repeat(rows, wanted.sum(axis=1)), *(getattr(ballots, name)[wanted] for name in cls._fields[1:]))


def merged(shards: Iterable[Iterable[Slips]], classes: int) -> Iterator[Ballots]:
    """In batches of about one width. Equal distances keep the order of the shards."""
    if not (batches := [batch for shard in shards for batch in shard]):
        return
    slips = Slips(*map(np.concatenate, zip(*batches, strict=True)))
    order, counts = np.argsort(slips.asked, kind="stable"), np.bincount(slips.asked)
    starts, sizes = np.cumsum(counts) - counts, np.frexp(counts)[1]
    for size in np.unique(sizes[counts > 0]):
        rows = np.flatnonzero(sizes == size)
        width = int(counts[rows].max())
        for asked in np.array_split(rows, min(len(rows), -(-len(rows) * max(width, classes) // BALLOTS_AT_ONCE))):
            filled = np.arange(width) < counts[asked, None]
            places = order.take(starts[asked, None] + np.arange(width), mode="clip")
            nearest_first = np.argsort(np.where(filled, slips.distances[places], np.inf), axis=1, kind="stable")
            places = np.take_along_axis(places, nearest_first, axis=1)
            distances = np.where(filled, slips.distances[places], NOBODY)
            rest = (np.where(filled, part[places], 0) for part in slips[2:])
            yield Ballots(asked, np.full(len(asked), -1), np.zeros(len(asked)), places, distances, *rest)
