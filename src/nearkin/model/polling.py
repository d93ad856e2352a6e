"""Putting rows to the vote: new rows, or known rows without themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.answers import Rule, Vote, Voters
from nearkin.answers.explanation import Explanation
from nearkin.errors import NearkinError
from nearkin.feedback import progress
from nearkin.learn import Known
from nearkin.model.fitting import Fit
from nearkin.model.request import Request
from nearkin.space import Array, Space
from nearkin.tables import Table
from nearkin.threads import usable

_ROWS_AT_ONCE = 65_536


class Poll(NamedTuple):
    """The vote for some of the rows asked."""

    rows: Array
    vote: Vote
    voters: Voters
    space: Space


@dataclass(frozen=True)
class Answers:
    values: Array
    """Amounts, or class codes."""
    confidence: Array
    low: Array
    high: Array
    unusual: Array
    shares: Array
    """Rows x classes, if they were asked for."""


class Pollster:
    def __init__(self, request: Request, fit: Fit, voters: Voters | None = None) -> None:
        assert fit.target is not None
        assert fit.choice is not None
        self._request, self._fit, self.target, self.choice = request, fit, fit.target, fit.choice
        self._threads, self._voters = usable(request.options.threads), voters

    @cached_property
    def _known(self) -> Known:
        return self._fit.known(self._request)

    def _voters_in(self, space: Space) -> Voters:
        if space is self._fit.space and self._voters:
            return self._voters
        points = space.encode(self._known.frame, self._threads)
        voters = self._known.voters(points, space.metric, self.choice.rule.ties, self._threads)
        if space is self._fit.space:
            self._voters = voters
        return voters

    def polls(self, new: Table | None, only: Array | None = None, rule: Rule | None = None) -> Iterator[Poll]:
        """Without `new`, for the table itself. A known row is then answered in a space that did not learn from it."""
        table, rule = self._request.table if new is None else new, rule or self.choice.rule
        wanted = np.arange(len(table)) if only is None else np.unique(only)
        with progress("Voting", len(wanted)) as advance:
            for space, voters, rows, selves in self._sets(new, wanted):
                for start in range(0, len(rows), _ROWS_AT_ONCE):
                    part = slice(start, start + _ROWS_AT_ONCE)
                    points = space.encode(table.frame[rows[part]], self._threads)
                    for ballots in voters.ballots(points, rule.k, None if selves is None else selves[part]):
                        yield Poll(
                            rows[part][ballots.asked], Vote(ballots, rule, voters.targets.classes), voters, space
                        )
                        advance(len(ballots.asked))

    def _sets(self, new: Table | None, wanted: Array) -> Iterator[tuple[Space, Voters, Array, Array | None]]:
        space, known = self._fit.space, self._fit.rows
        if len(others := wanted if new is not None else wanted[~np.isin(wanted, known)]):
            yield space, self._voters_in(space), others, None
        if len(others) == len(wanted):
            return
        if len(known) == 1:
            raise NearkinError("There is only one known row, so no other row can answer for it.")
        for fold_space, selves in self.choice.folds(space, len(known)):
            if len(selves := selves[np.isin(known[selves], wanted)]):
                yield fold_space, self._voters_in(fold_space), known[selves], selves

    def answers(
        self, new: Table | None, only: Array | None = None, coverage: float | None = None, *, shares: bool = False
    ) -> Answers:
        rows, classes = len(self._request.table if new is None else new), len(self.target.examples)
        confidence, low, high = np.empty((3, rows))
        values, unusual = np.empty(rows, int if classes else float), np.empty(rows, bool)
        tallies = np.empty((rows, classes if shares else 0))
        for asked, vote, _, _ in self.polls(new, only):
            values[asked], unusual[asked] = vote.answers, self.choice.trust.unusual(vote)
            if classes:
                confidence[asked], tallies[asked] = vote.confidence, vote.shares[:, : tallies.shape[1]]
            else:
                low[asked], high[asked] = self.choice.trust.interval(vote, coverage or self._request.options.coverage)
        return Answers(
            *(part if only is None else part[only] for part in (values, confidence, low, high, unusual, tallies))
        )

    def explanations(self, new: Table | None, only: Array | None) -> list[Explanation]:
        table, explanations = self._request.table, {}
        labels = self.target.labels(table)
        for asked, vote, voters, space in self.polls(new, only):
            unusual = self.choice.trust.unusual(vote)
            if not vote.classes:
                low, high = self.choice.trust.interval(vote, self._request.options.coverage)
            for place, row in enumerate(asked.tolist()):
                members, distances, weights, gaps = voters.members(vote.ballots, place, vote.weights[place])
                targets, adjust = voters.targets.values[members], 0 if vote.classes else vote.adjust[place]
                votes = pl.DataFrame(
                    {
                        "row": self._fit.rows[members],
                        "distance": distances,
                        "weight": weights,
                        "target": labels[targets] if vote.classes else targets,
                        "adjustment": adjust * gaps + 0.0,
                    }
                )
                explanations[row] = Explanation(
                    labels[int(vote.winners[place])] if vote.classes else float(vote.means[place]),
                    float(vote.confidence[place]) if vote.classes else None,
                    None if vote.classes else (float(low[place]), float(high[place])),
                    bool(unusual[place]),
                    votes.sort("distance", "row"),
                    self.target.name,
                    self._fit.warning,
                    space,
                    table,
                    table if new is None else new,
                    row,
                )
        return [explanations[row] for row in (range(len(explanations)) if only is None else only.tolist())]
