"""One column's gaps, put to the vote of the rows that have it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.answers import Ballots, Rule, Targets, Vote, Voters
from nearkin.answers.voters import TIE
from nearkin.jobs.relevance import relevance
from nearkin.jobs.trends import Trends, slips
from nearkin.learn import Order
from nearkin.learn.trials import Trial
from nearkin.options import Options
from nearkin.space import Array, Column, FixedSpace, Metric, Points
from nearkin.space.base import as_shares

_FEWEST_TO_LEARN = 20
_MOST_VOTERS, _PLAIN_VOTERS = 32, 5
_ASKED_TO_TUNE = 400
_MOST_TO_LEARN = 4000
_NEGLIGIBLE = 0.003  # Of the largest column's part of a typical squared distance.
_MOST_CODES = 10
_DONORS_LISTED = 5


@dataclass(frozen=True)
class Gifts:
    """What some gaps of one column are filled with."""

    rows: Array
    values: Array
    """Numbers; or with `copied`, the rows whose cells are copied."""
    copied: bool
    donors: Array
    """The rows with most of each vote, then -1; only if they were asked for."""
    shares: dict[str, float]
    """How much each other column has to do with the fills."""
    is_typical: bool = False
    """Whether the rows had nothing to go on."""


@dataclass(frozen=True)
class Donation:
    """The first `known` rows of `frame` give, and are in canonical order. Any after them only receive."""

    columns: Sequence[Column]
    frame: pl.DataFrame
    known: int
    order: Order
    trends: Trends
    options: Options
    threads: int

    def typical(self, place: int, rows: Array) -> Gifts:
        """The commonest level, or the middle value."""
        donors, targets = self._donors(place)
        ranks = targets.values if targets.classes else np.abs(targets.values - _middle(targets.values))
        return Gifts(rows, np.full(len(rows), donors[ranks.argmin()]), True, np.full((len(rows), 1), -1), {}, True)

    def gifts(self, place: int, rows: Array, *, listed: bool) -> Gifts:
        donors, targets = self._donors(place)
        if self.options.scale == "auto" and not targets.classes:
            sound = ~slips(targets.values)
            donors, targets = donors[sound], targets.take(sound)
        learned = (
            self.options.scale == "auto" and self.options.metric == "euclidean" and len(donors) >= _FEWEST_TO_LEARN
        )
        learned &= all(column.kind != "text" for column in self.columns)
        voters, rule, batches, shares = (self._learned if learned else self._plain)(place, donors, targets, rows)
        copied = bool(targets.classes) or _are_codes(self.columns[place], self.frame, targets.values)
        values, most = np.empty(len(rows)), np.full((len(rows), _DONORS_LISTED * listed), -1)
        for ballots in batches:
            vote = Vote(ballots, rule, targets.classes)
            values[ballots.asked] = vote.answers if targets.classes or not copied else _held(vote, voters)
            for at, row in enumerate(ballots.asked if listed else ()):
                members, _, weights, _ = voters.members(ballots, at, vote.weights[at])
                if targets.classes:
                    weights = weights * (targets.values[members] == values[row])
                heaviest = np.argsort(-weights, kind="stable")[: min(_DONORS_LISTED, np.count_nonzero(weights))]
                most[row, : len(heaviest)] = donors[members[heaviest]]
        if copied:
            distinct, first = np.unique(targets.values, return_index=True)
            values = donors[first[np.searchsorted(distinct, values)]]
        return Gifts(rows, values, copied, most, shares)

    def _donors(self, place: int) -> tuple[Array, Targets]:
        column = self.columns[place]
        frame = self.frame[column.name].head(self.known).to_frame()
        if column.kind in ("category", "text"):
            levels = [level for level in self.order.levels[column.name] if level is not None]
            values, classes = column.codes(frame, [*levels, None]), len(levels)
            donors = np.flatnonzero(values < classes)
        else:
            values, classes = column.numbers(frame), 0
            donors = np.flatnonzero(~np.isnan(values))
        return donors, Targets(values[donors], classes, ones := np.ones(len(donors)), ones)

    def _rule(self, targets: Targets, k: int) -> Rule:
        k = max(1, k) if self.options.k == "auto" else int(self.options.k)
        return Rule(k, lowest=float(targets.values.min()), highest=float(targets.values.max()))

    @cached_property
    def _completed(self) -> tuple[list[Column], pl.DataFrame]:
        """With first guesses for numbers, since a row's other gaps would draw it to the middle. Gower skips them."""
        columns, frame = list(self.columns), self.frame
        for place, column in enumerate(columns if self.options.metric != "gower" else ()):
            if column.kind in ("number", "boolean", "date", "ordered"):
                numbers = self.trends.completed(place, column.numbers(frame), self.known)
                columns[place], frame = (
                    replace(column, kind="number"),
                    frame.with_columns(pl.Series(column.name, numbers)),
                )
        return columns, frame

    def _plain(
        self, place: int, donors: Array, targets: Targets, rows: Array
    ) -> tuple[Voters, Rule, Iterator[Ballots], dict[str, float]]:
        columns, frame = self._completed
        others = [column for at, column in enumerate(columns) if at != place]
        if self.columns[place].kind in ("latitude", "longitude"):  # Half a place is just a number.
            others = [replace(c, kind="number") if c.kind in ("latitude", "longitude") else c for c in others]
        scale, metric = self.options.scale.replace("auto", "standard"), Metric(self.options.metric, self.options.p)
        space = FixedSpace.fit(others, frame[: self.known], scale, metric)
        voters = Voters(space.encode(frame[donors], self.threads), targets, space.metric, self.threads)
        rule = self._rule(targets, min(_PLAIN_VOTERS, (len(donors) + 1) // 2))
        rule = replace(rule, weights=self.options.weights.replace("auto", "distance"))
        batches = voters.ballots(space.encode(frame[rows], self.threads), rule.k)
        return voters, rule, batches, space.importance(frame[donors[:500]])

    def _learned(
        self, place: int, donors: Array, targets: Targets, rows: Array
    ) -> tuple[Voters, Rule, Iterator[Ballots], dict[str, float]]:
        """What the other columns lead one to expect takes the column's own place among the coordinates."""
        trends, own = self.trends, self.trends.owners == place
        slopes = trends.slopes(place)

        def expecting(coordinates: Array) -> Array:
            coordinates[:, own] = np.einsum("ij,kj->ik", coordinates, slopes)  # BLAS would round by the batch.
            return coordinates

        pupils = donors[:_MOST_TO_LEARN]
        seen, truths = expecting(trends.coordinates[pupils]), trends.coordinates[pupils][:, own]
        weights = relevance(seen, trends.owners, truths if targets.classes else truths - seen[:, own])
        weights *= np.array([1 if at == place else column.weight for at, column in enumerate(self.columns)]) ** 2
        parts = weights * np.bincount(trends.owners, seen.var(axis=0))
        kept = (parts >= _NEGLIGIBLE * parts.max())[trends.owners]
        stretch = np.sqrt(weights[trends.owners][kept]).astype(np.float32)

        def points(coordinates: Array) -> Points:
            trend = expecting(coordinates)[:, own.argmax()].astype(np.float64) * trends.units[place]
            vectors = coordinates.compress(kept, axis=1)  # Row by row, as the search wants them.
            vectors *= stretch
            return Points(vectors, trend)

        voters = Voters(placed := points(trends.coordinates.take(donors, axis=0)), targets, Metric(), self.threads)

        def poll(coordinates: Array, rows: Array, selves: Array | None = None) -> Iterator[Ballots]:
            asking, guessed = points(coordinates), (trends.gaps[rows] & ~own)[:, kept]
            for ballots in voters.ballots(asking, rule.k, selves):
                at, members = ballots.asked, voters.first[ballots.groups]
                yield _without_guesses(ballots, asking.vectors[at], guessed[at], placed.vectors, members)

        rule, asked = self._rule(targets, min(_MOST_VOTERS, len(donors) // 3)), np.arange(len(donors[:_ASKED_TO_TUNE]))
        trial = Trial.of(poll(trends.without(place, donors[asked]), donors[asked], asked), targets)
        rule = trial.best_weights(rule, self.options.weights).rule
        # As far as the expectation explains the column, the credit goes to the columns that it is made from.
        makers = np.bincount(trends.owners, (trends.precision[own] ** 2).sum(axis=0) * seen.var(axis=0) * ~own)
        explained, parts[place] = min(1, seen[:, own].var(axis=0).sum() / (truths.var(axis=0).sum() or 1)), 0
        parts = np.array([explained, 1 - explained]) @ as_shares(np.array([makers, parts]))
        shares = dict(zip((column.name for column in self.columns), parts, strict=True))
        return voters, rule, poll(trends.coordinates[rows], rows), shares


def _without_guesses(ballots: Ballots, asked: Array, guessed: Array, donors: Array, members: Array) -> Ballots:
    """A row's other gaps were guessed in order to find its voters, but only its real cells rank them."""
    squares = ballots.distances**2
    for coordinate in np.flatnonzero(guessed.any(axis=0)):
        rows = np.flatnonzero(guessed[:, coordinate])
        squares[rows] -= (donors[members[rows], coordinate].astype(np.float64) - asked[rows, coordinate, None]) ** 2
    ballots = replace(ballots, distances=np.sqrt(np.where(squares > TIE * ballots.distances**2, squares, 0)))
    order = np.argsort(ballots.distances, kind="stable") + np.arange(0, squares.size, squares.shape[1])[:, None]
    return Ballots(*(part if part.ndim == 1 else part.take(order) for part in ballots.parts))


def _middle(values: Array) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _are_codes(column: Column, frame: pl.DataFrame, values: Array) -> bool:
    """Whether nothing may lie between the values: ordered levels, booleans, or a few numbers that repeat.

    Nor between times of day, whose mean can be on the wrong side of the clock.
    """
    if column.kind in ("ordered", "boolean", "time"):
        return True
    distinct = len(np.unique(values))
    digits = frame[column.name].dtype.is_integer() and np.abs(values).max() < 10
    return bool(distinct <= _MOST_CODES and len(values) >= (5 * distinct if distinct > 2 else 2 if digits else 4))


def _held(vote: Vote, voters: Voters) -> Array:
    """Of the values that voters hold, the nearest to the vote's. Of a group's, its first row's stands for all."""
    held = voters.targets.values[voters.first[vote.ballots.groups]]
    misses = np.abs(held - vote.means[:, None]) / (vote.rule.highest - vote.rule.lowest or 1)
    return held[np.arange(len(held)), np.where(vote.weights > 0, misses.round(9), np.inf).argmin(axis=1)]
