"""Ballots from several shards of the known rows, merged for the one vote.

A voter within the k-th place of all the rows is within the k-th place of its own shard, so no shard need send more.
Ties give each row asked its own number of them, so they travel singly: as ballots of one group, a line for each.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nearkin.answers.voters import BALLOTS_AT_ONCE, NOBODY, TIE, Ballots
from nearkin.search import Neighbors, nearest_of


def singly(ballots: Ballots, k: float) -> Ballots:
    """What a shard sends."""
    wanted = ballots.distances <= ballots.edge(k) * (1 + TIE)
    wanted[:, 1:] |= wanted[:, :-1]  # One more, which tells how far a row is from those that are not its copies.
    rows, groups = np.nonzero(wanted & (ballots.copies > 0))
    return Ballots(*(part[rows] if part.ndim == 1 else part[rows, groups, None] for part in ballots.parts))


def merged(shards: Iterable[Iterable[Ballots]], classes: int) -> Iterator[Ballots]:
    """Equal distances keep the order of the shards. A row's width, and so its rounding, depends on no other row."""
    if not (sent := [lines for shard in shards for lines in shard]):
        return
    lines = Ballots.joined(sent)
    by_row, counts = np.argsort(lines.asked, kind="stable"), np.bincount(lines.asked)
    starts, widths = np.cumsum(counts) - counts, np.where(counts > 0, 2 ** np.frexp(counts - 1)[1], 0)
    for width in np.unique(widths[counts > 0]).tolist():
        rows, step = np.flatnonzero(widths == width), max(1, BALLOTS_AT_ONCE // max(width, classes))
        for asked in np.split(rows, range(step, len(rows), step)):
            filled = np.arange(width) < counts[asked, None]
            own = by_row.take(starts[asked, None] + np.arange(width), mode="clip")
            distances, own = nearest_of(width, Neighbors(np.where(filled, lines.distances[own, 0], np.inf), own))
            parts = (part[own[:, 0]] if part.ndim == 1 else np.where(filled, part[own, 0], 0) for part in lines.parts)
            yield replace(Ballots(*parts), distances=np.where(filled, distances, NOBODY))
