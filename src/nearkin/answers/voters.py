"""The known rows as voters, and which of them are near enough to vote.

Rows that share a place (and a class) are searched and counted as one group, so a table of a few categories, with
thousands of rows tied at every distance, costs no more than its distinct rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearkin.answers.sieve import Sieve
from nearkin.jit import kernel
from nearkin.search import identical_rows
from nearkin.space import Array, Metric, Points
from nearkin.spill import kept_like, picked

TIE = 1e-9  # Distances or votes this close, relatively, are equal but for rounding.
BALLOTS_AT_ONCE = 2**20
NOBODY = 1e200  # The distance of a place that filters leave empty. It is finite, so that 0 times it is 0.


@dataclass(frozen=True)
class Targets:
    """What each known row votes for, and how strongly."""

    values: Array
    """Numbers, or class codes from 0. The lower code wins a vote that nothing else decides."""
    classes: int
    """0 for a regression."""
    copies: Array
    """How many of the k places the row takes."""
    mass: Array
    """Its copies, times the emphasis on its class."""

    def take(self, rows: Any) -> "Targets":
        return Targets(self.values[rows], self.classes, self.copies[rows], self.mass[rows])

    def tempered(self) -> Array:
        """The mass, for learning and tuning, where one row that stands for thousands is still one example."""
        return self.mass * np.minimum(1, 10 * np.median(self.copies) / self.copies)


@dataclass(frozen=True)
class Ballots:
    """For some of the rows asked, the nearest groups, nearest first."""

    asked: Array
    selves: Array
    """Which voter each row is, or -1."""
    trend: Array
    groups: Array
    """This and the rest are rows asked x groups."""
    distances: Array
    copies: Array
    mass: Array
    values: Array
    """The group's class, or the mean of its targets."""
    variances: Array
    """Of its targets."""
    gaps: Array
    """The trend at the row asked, less that at the group."""

    @property
    def parts(self) -> list[Array]:
        return [getattr(self, part.name) for part in fields(self)]

    @classmethod
    def joined(cls, batches: Sequence["Ballots"]) -> "Ballots":
        """Batches of one width, as one."""
        return cls(*map(np.concatenate, zip(*(ballots.parts for ballots in batches), strict=True)))

    def take(self, rows: Any = slice(None), groups: int | None = None) -> "Ballots":
        return Ballots(*(part[rows] if part.ndim == 1 else part[rows, :groups] for part in self.parts))

    def within(self, k: float) -> "Ballots":
        """Without the groups that lie beyond every row's k-th place."""
        needed = (self.distances <= self.edge(k) * (1 + TIE)).any(axis=0).sum()
        return Ballots(*map(np.ascontiguousarray, self.take(groups=needed).parts))

    @cached_property
    def places_taken(self) -> Array:
        return np.cumsum(self.copies, axis=1)

    def edge(self, k: float) -> Array:
        """The distance of the k-th place, as a column; or of the last, if there are fewer."""
        edges = np.empty((len(self.asked), 1))
        _find_edges(packed(self.distances), packed(self.copies), float(k), edges)
        return edges

    def admitted(self, k: int, ties: str) -> Array:
        """How much of each group's mass falls within the k places."""
        mass = np.zeros(self.mass.shape)
        distances, copies, whole = map(packed, (self.distances, self.copies, self.mass))
        _admit(distances, copies, whole, self.edge(k), float(k), ties == "first", mass)
        return mass

    @cached_property
    def nearest(self) -> Array:
        """The distance of the nearest voter, as a column."""
        return self.edge(np.finfo(float).tiny)


def packed(array: Array, dtype: type = np.float64) -> Array:
    """In one layout, so that a kernel is compiled only once."""
    return np.require(array, dtype, ("C", "W"))


@kernel
def _find_edges(distances: Array, copies: Array, k: float, edges: Array) -> None:
    for row in range(len(distances)):
        taken = 0.0
        for place in range(distances.shape[1]):
            edges[row, 0], taken = distances[row, place], taken + copies[row, place]
            if taken >= k * (1 - TIE):
                break


@kernel
def _admit(distances: Array, copies: Array, mass: Array, edges: Array, k: float, in_turn: bool, into: Array) -> None:
    """Groups inside the edge are admitted whole, and those on it share the places left, or take them `in_turn`."""
    width = distances.shape[1]
    for row in range(len(distances)):
        place, taken = 0, 0.0
        while place < width and distances[row, place] < edges[row, 0] * (1 - TIE):
            into[row, place], taken = mass[row, place], taken + copies[row, place]
            place += 1
        end, wanted = place, 0.0
        while end < width and distances[row, end] <= edges[row, 0] * (1 + TIE):
            wanted += copies[row, end]
            end += 1
        for tied in range(place, end):
            if in_turn:
                wanted = copies[row, tied]
            into[row, tied] = mass[row, tied] * min(max((k - taken) / (wanted if wanted > 0 else 1.0), 0.0), 1.0)
            taken += wanted * in_turn


class Voters:
    def __init__(
        self,
        points: Points,
        targets: Targets,
        metric: Metric,
        threads: int,
        ranks: Array | None = None,
        marks: Sequence[Array] = (),
        twins: Array | None = None,
    ) -> None:
        """With `ranks`, rows are not grouped, and equal distances go by rank. Rows whose `marks` differ stay apart.
        Rows with one number in `twins` are left out together."""
        self.targets, self.trend, self._metric, self._ranked = targets, points.trend, metric, ranks is not None
        if ranks is not None:
            first = np.argsort(ranks)
            self._group = np.argsort(first)
        elif metric.name in ("mahalanobis", "seuclidean"):  # These take their parameters from every row.
            first = self._group = np.arange(len(points))
        else:
            first, self._group = identical_rows(points.vectors)
            for mark in [*[targets.values] * bool(targets.classes), *marks] * (len(first) < len(points)):
                keys = self._group * (int(mark.max()) + 1) + mark
                _, first, self._group = np.unique(keys, return_index=True, return_inverse=True)
        self._keep = keep = partial(kept_like, self.trend)
        self._group, first = keep((self._group, first))
        self._twins, self.first = twins, first
        """A row of each group."""
        every_row = len(first) == len(points) and (np.diff(first) > 0).all()
        self._index = metric.index(points.vectors if every_row else picked(points.vectors, first), threads)
        self._rows = keep(np.bincount(self._group))
        self._copies, self._mass = self._sum(targets.copies), self._sum(targets.mass)
        # Sums of steps from the group's first target, which are exact where the targets agree.
        self._origin = keep(targets.values[first])
        self._steps = keep(targets.values - self._origin[self._group])
        self._sums = [self._sum(targets.mass * term) for term in (self._steps, self._steps**2, self.trend)]

    @cached_property
    def _selves(self) -> tuple[Array, ...]:
        """Each voter's set of twins, and for each set the rows, copies and mass that leave the vote with it."""
        sets = np.arange(len(self._group))
        if self._twins is not None:
            _, sets = np.unique(self._twins * len(self.first) + self._group, return_inverse=True)
        return self._keep((sets, *(np.bincount(sets, each) for each in (None, self.targets.copies, self.targets.mass))))

    def tells_apart(self, marks: Sequence[Array]) -> bool:
        return all((mark[self.first][self._group] == mark).all() for mark in marks)

    def _sum(self, values: Array) -> Array:
        return self._keep(np.bincount(self._group, values))

    def ballots(
        self, points: Points, k: float, selves: Array | None = None, sieve: Sieve | None = None
    ) -> Iterator[Ballots]:
        """Every group within the k-th place of each row, ties included, in batches and in no set order.

        `selves` says which voter each row is, and that one is left out. A row that `sieve` leaves no voter is left
        out too.
        """
        sieve = (sieve or Sieve()).among(self.first)
        asked, width = np.arange(len(points)), int(np.ceil(k / max(1, self._copies.min()))) + 2
        while len(asked):
            width, unsettled = min(width, len(self._index)), []
            step = max(1, BALLOTS_AT_ONCE // max(width, self.targets.classes))
            for start in range(0, len(asked), step):
                ballots = self._search(points, asked[start : start + step], width, selves, sieve)
                settled = ballots.places_taken[:, -1] >= k * (1 - TIE)
                if not self._ranked:
                    settled &= ballots.distances[:, -1] > ballots.edge(k)[:, 0] * (1 + TIE)
                settled |= (ballots.distances[:, -1] == NOBODY) | (width == len(self._index))
                unsettled.append(ballots.asked[~settled])
                if (ready := settled & (ballots.places_taken[:, -1] > 0)).any():
                    yield ballots if ready.all() else ballots.take(ready)
            asked, width = np.concatenate([asked[:0], *unsettled]), 3 * width

    def _search(self, points: Points, asked: Array, width: int, selves: Array | None, sieve: Sieve) -> Ballots:
        points = points.take(asked)
        distances, groups = sieve.asking(asked).nearest(self._index, self._metric, points, width)
        copies, mass, blank = self._copies[groups], self._mass[groups], np.broadcast_to(0.0, groups.shape)
        sums = [] if self.targets.classes else [total[groups] for total in self._sums]
        if sieve:
            nobody = np.isinf(distances)
            distances[nobody], copies[nobody], mass[nobody] = NOBODY, 0, 0
        if selves is not None:
            # Where a row finds its own group, its own part is taken back out of that group's totals.
            at = np.nonzero((groups == self._group[selves[asked], None]) & (copies > 0))
            own = selves[asked[at[0]]]
            own_rows, own_copies, own_mass = (part[self._selves[0][own]] for part in self._selves[1:])
            others, step = self._rows[groups[at]] > own_rows, self._steps[own]
            copies[at], mass[at] = others * (copies[at] - own_copies), others * (mass[at] - own_mass)
            for total, term in zip(sums, (step, step**2, self.trend[own]), strict=False):
                total[at] -= own_mass * term
        who = np.full(len(asked), -1) if selves is None else selves[asked]
        ballots = Ballots(asked, who, points.trend, groups, distances, copies, mass, self._origin[groups], blank, blank)
        if self.targets.classes:
            return ballots
        step, square, trend = (total / np.where(mass > 0, mass, np.inf) for total in sums)
        variances, gaps = (square - step**2).clip(0), points.trend[:, None] - trend
        return replace(ballots, values=ballots.values + step, variances=variances, gaps=gaps)

    def members(self, ballots: Ballots, row: int, weights: Array) -> tuple[Array, Array, Array, Array]:
        """One row's vote, voter by voter: who, how far, with what part of their group's `weights`, and the gap."""
        voting = np.flatnonzero(weights)
        groups, (by_group, starts) = ballots.groups[row, voting], self._by_group
        sizes = self._rows[groups]
        places = np.repeat(voting, sizes)
        members = by_group[np.arange(len(places)) + np.repeat(starts[groups] - (np.cumsum(sizes) - sizes), sizes)]
        if (own := ballots.selves[row]) >= 0:
            others = self._selves[0][members] != self._selves[0][own]
            members, places = members[others], places[others]
        parts = weights[places] * self.targets.mass[members] / ballots.mass[row, places]
        return members, ballots.distances[row, places], parts, ballots.trend[row] - self.trend[members]

    def places(self, ballots: Ballots, row: int, members: Array) -> Array:
        """Where each of these voters' groups stands in one row's ballots."""
        order = np.argsort(groups := ballots.groups[row])
        return order[np.searchsorted(groups, self._group[members], sorter=order)]

    @cached_property
    def _by_group(self) -> tuple[Array, Array]:
        return self._keep((np.argsort(self._group, kind="stable"), np.cumsum(self._rows) - self._rows))
