"""Putting rows to the vote: new rows, or known rows without themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.answers import Ballots, Rule, Trust, Vote, Voters
from nearkin.answers.explanation import Explanation
from nearkin.answers.sieve import Sieve
from nearkin.answers.voters import TIE
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note_total, progress
from nearkin.learn import Known
from nearkin.learn.trials import Trial
from nearkin.model.contenders import contenders, relative_cost
from nearkin.model.explaining import explanations
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.placing import placed
from nearkin.model.request import Request
from nearkin.space import Array, LearnedSpace, Space
from nearkin.spill import kept_like
from nearkin.tables import Table
from nearkin.threads import usable
from nearkin.wording import counted

_ROWS_AT_ONCE = 65_536
_ASKED_TO_CALIBRATE = 2000
_MOST_CALIBRATIONS = 256
_MOST_CONTENDERS = 100_000  # They are placed in memory, even where the model is mapped, and are not kept.


class Poll(NamedTuple):
    """The vote for some of the rows asked."""

    rows: Array
    vote: Vote
    voters: Voters
    space: Space


@dataclass(frozen=True)
class Answers:
    values: Array
    """Amounts, or class codes. Where filters left no voter, these and the rest are NaN, or -1 for a code."""
    confidence: Array
    low: Array
    high: Array
    unusual: Array
    shares: Array
    """Rows x classes, if they were asked for."""


def _note_left(rows: int, how: str) -> None:
    note_total(how, rows, lambda total: f"The filters leave {counted(total, 'row')} {how}.", warn=True)


class Pollster:
    _has_the_rows = True  # Not where ballots come from elsewhere.

    def __init__(self, request: Request, fit: Fit, voters: Voters | None = None) -> None:
        assert fit.target is not None
        assert fit.choice is not None
        self._request, self._fit, self.target, self.choice = request, fit, fit.target, fit.choice
        self._threads, self._voters = usable(request.options.threads), voters
        self._trusts: dict[object, Trust] = {}
        self._spent = 0.0

    @cached_property
    def _known(self) -> Known:
        known, rule = self._fit.known(self._request, cells=False), self.choice.rule
        return kept_like(known.rows, known if known.targets.classes else known.within(rule.lowest, rule.highest))

    def prepare(self) -> None:
        """Place all the known rows now, as a fit does."""
        self._voters_in(self._fit.space, Sieve())

    def _narrowed(self, new: Table | None, only: Array | None, filters: Filters | None) -> "Pollster":
        """One that gives these rows the same answers. For the first few, it has only the known rows that could vote."""
        request, fit, space = self._request, self._fit, self._fit.space
        if self._voters or new is None or filters or not self._has_the_rows:
            return self
        if request.options.balance or not isinstance(space, LearnedSpace):
            return self
        asked = new.frame if only is None else new.frame[only]
        self._spent += relative_cost(len(fit.rows), len(asked))
        if self._spent > 1 or asked.is_empty():
            return self
        known = np.zeros(len(request.table), bool)
        known[fit.rows] = True
        near = contenders(
            space, request.table.frame, known * request.copies(), asked, self.choice.rule.k, self._threads
        )
        if np.count_nonzero(near) > _MOST_CONTENDERS:
            return self
        return Pollster(request, replace(fit, rows=fit.rows[near[fit.rows]], twins=None))

    def _voters_in(self, space: Space, sieve: Sieve) -> Voters:
        if space is self._fit.space and self._voters and self._voters.tells_apart(sieve.marks):
            return self._voters
        points = placed(space, self._request.table.frame, self._known.rows, self._threads)
        voters = self._known.voters(points, space.metric, self.choice.rule.ties, self._threads, sieve.marks)
        if space is self._fit.space and not sieve.marks:
            self._voters = voters
        return voters

    def polls(
        self, new: Table | None, only: Array | None = None, rule: Rule | None = None, filters: Filters | None = None
    ) -> Iterator[Poll]:
        """Without `new`, for the table itself. A known row is then answered in a space that did not learn from it.

        There is no poll for a row that `filters` leave no voter.
        """
        table, rule = self._request.table if new is None else new, rule or self.choice.rule
        wanted = np.arange(len(table)) if only is None else np.unique(only)
        unanswered, short, filters = len(wanted), 0, filters or Filters()
        with progress("Voting", len(wanted)) as advance:
            for rows, ballots, voters, space in self.ballots(new, wanted, rule.k, filters):
                yield Poll(rows, Vote(ballots, rule, len(self.target.examples)), voters, space)
                advance(len(rows))
                unanswered -= len(rows)
                short += int((ballots.places_taken[:, -1] < rule.k * (1 - TIE)).sum())
        if short and filters:
            _note_left(short, f"with fewer than {rule.k} voters")
        if unanswered:
            _note_left(unanswered, "with no voter, and so with no answer")

    def ballots(
        self, new: Table | None, wanted: Array, k: int, filters: Filters
    ) -> Iterator[tuple[Array, Ballots, Voters, Space]]:
        """Batches of the `wanted` rows, each with its ballots, and the voters and space that those came from."""
        table = self._request.table if new is None else new
        sieve = filters.sieve(self._request.table, new).among(self._fit.rows)
        for space, rows, selves in self._sets(new, wanted):
            voters, order = self._voters_in(space, sieve), sieve.asking(rows).order(len(rows))
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = order[start : start + _ROWS_AT_ONCE]
                points = space.encode(table.frame[rows[part]], self._threads)
                own = None if selves is None else selves[part]
                for ballots in voters.ballots(points, k, own, sieve.asking(rows[part])):
                    yield rows[part][ballots.asked], ballots, voters, space

    def _sets(self, new: Table | None, wanted: Array) -> Iterator[tuple[Space, Array, Array | None]]:
        space, known = self._fit.space, self._fit.rows
        if len(others := wanted if new is not None else wanted[~np.isin(wanted, known)]):
            yield space, others, None
        if len(others) == len(wanted):
            return
        if len(known) == 1:
            raise NearkinError("There is only one known row, so no other row can answer for it.")
        for fold_space, selves in self.choice.folds(space, self._known):
            if len(selves := selves[np.isin(known[selves], wanted)]):
                yield fold_space, known[selves], selves

    def trust(self, filters: Filters | None) -> Trust:
        """Filters leave other voters, with other errors, so intervals are calibrated again under the same filters."""
        rule, trust = self.choice.rule, self.choice.trust
        if not filters or not len(trust.misses):
            return trust
        if (found := self._trusts.get(key := filters.key)) is None:
            with collecting(mute=True):
                found = replace(self.held_out(rule.k, filters).trust(rule), far=trust.far)
            self._trusts = dict([*self._trusts.items(), (key, found)][-_MOST_CALIBRATIONS:])
        return found

    def held_out(self, k: int, filters: Filters) -> Trial:
        """Some known rows, each put to the others. Where enough were not learned from, they need no fold's space."""
        known, learned, distinct = self._known, self.choice.learned_rows, len(self._fit.distinct)
        first = learned if distinct - learned >= _ASKED_TO_CALIBRATE else 0
        places = np.unique(np.linspace(first, distinct - 1, _ASKED_TO_CALIBRATE).astype(int))
        places = places[np.argsort(known.rows[places])]
        batches = self.ballots(None, rows := known.rows[places], k, filters)
        return Trial.of(
            (replace(ballots, asked=np.searchsorted(rows, asked)) for asked, ballots, _, _ in batches),
            known.targets.take(places),
        )

    def explanations(self, new: Table | None, only: Array | None, filters: Filters) -> list[Explanation]:
        asked, pollster = self._request.table if new is None else new, self._narrowed(new, only, filters)
        polls = pollster.polls(new, only, filters=filters)
        return explanations(self._request, pollster._fit, asked, only, polls, self.trust(filters))

    def answers(
        self,
        new: Table | None,
        only: Array | None = None,
        coverage: float | None = None,
        *,
        shares: bool = False,
        filters: Filters | None = None,
    ) -> Answers:
        rows, classes = len(self._request.table if new is None else new), len(self.target.examples)
        confidence, low, high = np.full((3, rows), np.nan)
        values, unusual = np.full(rows, -1 if classes else np.nan), np.ones(rows, bool)
        tallies = np.full((rows, classes if shares else 0), np.nan)
        trust = self.trust(filters)
        for asked, vote, _, _ in self._narrowed(new, only, filters).polls(new, only, filters=filters):
            values[asked], unusual[asked] = vote.answers, trust.unusual(vote)
            if classes:
                confidence[asked], tallies[asked] = vote.confidence, vote.shares[:, : tallies.shape[1]]
            else:
                low[asked], high[asked] = trust.interval(vote, coverage or self._request.options.coverage)
        return Answers(
            *(part if only is None else part[only] for part in (values, confidence, low, high, unusual, tallies))
        )
