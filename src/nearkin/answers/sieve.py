"""The nearest rows among those that filters let through.

A condition on the known rows is one mask. "The same town" would be a mask for each town, so the towns are halved
again and again instead, down to one town, or to so few rows that all can be measured and the wrong ones struck out.
For "another town", the half that a row's own town is not in is searched whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.search import Neighbors, nearest_of
from nearkin.space import Array, Metric, Points

_SPARE = 8
_FEW_PAIRS = 2**14  # Measuring this many takes about as long as starting a search.


class Match(NamedTuple):
    """One column's values as numbers, which must be the `same` in two rows, or must not."""

    known: Array
    asked: Array
    same: bool


@dataclass(frozen=True)
class Sieve:
    allowed: Array | None = None
    matches: Sequence[Match] = ()
    max_distance: float = np.inf

    def __bool__(self) -> bool:
        return self.allowed is not None or bool(self.matches) or self.max_distance < np.inf

    def among(self, known: Array) -> "Sieve":
        """For some of the known rows, which are numbered afresh."""
        matches = [match._replace(known=match.known[known]) for match in self.matches]
        return replace(self, allowed=None if self.allowed is None else self.allowed[known], matches=matches)

    def asking(self, asked: Array) -> "Sieve":
        """For some of the rows asked."""
        return replace(self, matches=[match._replace(asked=match.asked[asked]) for match in self.matches])

    @property
    def marks(self) -> list[Array]:
        """All that the sieve knows of each known row."""
        return [*(match.known for match in self.matches), *([] if self.allowed is None else [self.allowed])]

    def order(self, count: int) -> Array:
        """The `count` rows asked, with those of one value together, so that a batch needs few searches."""
        return np.lexsort([match.asked for match in reversed(self.matches)]) if self.matches else np.arange(count)

    def nearest(self, index: Any, metric: Metric, points: Points, k: int) -> Neighbors:
        """The places that too few rows leave over are at an endless distance."""
        if self.allowed is None and not self.matches and k <= len(index):
            distances, rows = index.search(points.vectors, k)
        else:
            search = _Search(index, points.vectors, k)
            known = np.arange(len(index)) if self.allowed is None else np.flatnonzero(self.allowed)
            asked = np.arange(len(points))
            if self.matches and len(known) and not any(match.same for match in self.matches):
                asked = search.glance(known, asked, self.matches)
            search.within(known, asked, self.matches)
            distances, rows = search.found
        distances = metric.reported(points, distances)
        if self.max_distance < np.inf:
            distances[distances > self.max_distance] = np.inf
        return Neighbors(distances, rows)


class _Search:
    def __init__(self, index: Any, queries: Any, k: int) -> None:
        self._index, self._queries, self._k = index, queries, k
        self.found = Neighbors(np.full((queries.shape[0], k), np.inf), np.zeros((queries.shape[0], k), np.int64))

    def glance(self, known: Array, asked: Array, matches: Sequence[Match]) -> Array:
        """Most rows have few of their own value nearby, and one wider search settles them. Gives the others."""
        self._measure(known, asked, matches, self._k + _SPARE)
        asked = asked[np.isinf(self.found.distances[:, -1])]
        self.found.distances[asked] = np.inf
        return asked

    def within(self, known: Array, asked: Array, matches: Sequence[Match]) -> None:
        if not (len(known) and len(asked)):
            return
        if not matches or len(known) * len(asked) <= _FEW_PAIRS:
            self._measure(known, asked, matches, len(known) if matches else self._k)
            return
        (keys, own, same), others = matches[0], matches[1:]
        keys, own = keys[known], own[asked]
        lowest, highest = keys.min(), keys.max()
        inside = (lowest <= own) & (own <= highest)
        if not same:
            self.within(known, asked[~inside], others)
        if lowest < highest:
            lower = keys <= (lowest + highest) // 2
            for half in (lower, ~lower):
                self.within(known[half], asked[inside], matches)
        elif same:
            self.within(known, asked[inside], others)

    def _measure(self, known: Array, asked: Array, matches: Sequence[Match], wanted: int) -> None:
        where = np.zeros(len(self._index), bool)
        where[known] = True
        distances, rows = self._index.search(self._queries[asked], min(wanted, len(known)), where=where)
        for keys, own, same in matches:
            distances[(keys[rows] == own[asked, None]) != same] = np.inf
        so_far = Neighbors(self.found.distances[asked], self.found.rows[asked])
        self.found.distances[asked], self.found.rows[asked] = nearest_of(self._k, so_far, Neighbors(distances, rows))
