"""The rows that a reader can choose, each with its neighbours and its vote for every k on the slider."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.answers import Vote
from nearkin.model import Model
from nearkin.model.polling import Poll
from nearkin.space import Array, Space
from nearkin.space.base import as_shares
from nearkin.tables import Table

MOST_CASES = 100
MOST_COMPARED = 10
NEIGHBOURS_WITHOUT_TARGET = 5
_MOST_EXAMPLES = 30
_MOST_VOTERS = 100
_SLIDER = {*range(1, 11), 12, 15, 20, 25, 30}
_SLIDER_STEP = 1.3  # Beyond those, the least ratio between one k and the next.


@dataclass(frozen=True)
class Outcome:
    """One row's vote with one k."""

    answer: Any
    """A class code, or an amount."""
    voting: int
    weights: Array
    """For each of the case's voters. These fall short of 1 only where more rows vote than a case keeps."""
    adjustments: Array
    shares: Array | None = None
    """Each class's share of the vote."""
    unadjusted: float | None = None
    interval: tuple[float, float] | None = None
    """Only for the model's own k, for which its coverage was measured."""


@dataclass(frozen=True)
class Case:
    row: int
    voters: Array
    """Known rows, nearest first."""
    distances: Array
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """Empty without a target."""
    unusual: bool = False
    shares: Array | None = None
    """The nearest voters x the space's features, where the metric has parts."""


@dataclass(frozen=True)
class Cases:
    table: Table
    known: bool
    """Whether they are known rows, each answered without itself."""
    available: int
    ks: list[int]
    each: list[Case]

    @classmethod
    def of(
        cls, model: Model, new: Table | None, rows: Sequence[int] | None = None, ks: list[int] | None = None
    ) -> "Cases":
        """Unless `rows` picks some: the new rows, else the rows that lack a target, else some known rows."""
        table = model.request.table if new is None else new
        wanted, ks = _offered(model, new) if rows is None else np.array(rows, int), ks or _slider(model, new)
        known = new is None and bool(np.isin(wanted, model.decided.rows).all())
        kept = wanted[: 0 if known and len(model.decided.rows) == 1 else MOST_CASES]
        found = _near(model, new, kept, ks[-1]) if model.target is None else _polled(model, new, kept, ks)
        by_row = {case.row: case for case in found}
        return cls(table, known, len(wanted), ks, [by_row[row] for row in kept])


def _offered(model: Model, new: Table | None) -> Array:
    if new is not None:
        return np.arange(len(new))
    if model.target is not None and len(lacking := model.request.table.frame[model.target].is_null().arg_true()):
        return lacking.to_numpy()
    # Learning takes the first rows, so the last ones need no other space than the model's own.
    return np.sort(model.decided.distinct[-_MOST_EXAMPLES:])


def _slider(model: Model, new: Table | None) -> list[int]:
    """Some of the k whose error was measured."""
    if model.target is None:
        return list(range(1, max(1, min(MOST_COMPARED, len(model.decided.rows) - (new is None))) + 1))
    ks = [model.k]
    for k in sorted((int(k) for k, _ in model.pollster.choice.curve), reverse=True):
        if k in _SLIDER or (k > max(_SLIDER) and (len(ks) == 1 or k * _SLIDER_STEP <= ks[-1])):
            ks.append(k)
    return sorted(set(ks))


def _polled(model: Model, new: Table | None, rows: Array, ks: list[int]) -> Iterator[Case]:
    """One search, at the largest k, serves them all."""
    rule = model.pollster.choice.rule
    for poll in model.pollster.polls(new, rows, replace(rule, k=ks[-1])):
        votes = {k: Vote(poll.vote.ballots, replace(rule, k=k), poll.vote.classes) for k in ks}
        yield from _compared(model, new, poll.space, [_case(model, poll, votes, at) for at in range(len(poll.rows))])


def _case(model: Model, poll: Poll, votes: dict[int, Vote], at: int) -> Case:
    ballots, trust = poll.vote.ballots, model.pollster.choice.trust
    ever_voting = np.any([vote.weights[at] for vote in votes.values()], axis=0)
    members, distances, parts, gaps = poll.voters.members(ballots, at, ever_voting * 1.0)
    rows, groups = model.decided.rows[members], poll.voters.places(ballots, at, members)
    sizes, kept = np.bincount(groups, minlength=len(ever_voting)), np.lexsort((rows, distances))[:_MOST_VOTERS]

    def outcome(k: int, vote: Vote) -> Outcome:
        weights = vote.weights[at]
        counted = vote.answers[at].item(), int(sizes[weights > 0].sum()), weights[groups[kept]] * parts[kept]
        if vote.classes:
            return Outcome(*counted, np.zeros(len(kept)), vote.shares[at])
        low, high = (float(end[at]) for end in trust.interval(vote, model.request.options.coverage))
        interval = (low, high) if k == model.k and np.isfinite(high) else None
        return Outcome(*counted, vote.adjust[at] * gaps[kept], None, float(vote.unadjusted[at]), interval)

    outcomes = {k: outcome(k, vote) for k, vote in votes.items()}
    return Case(int(poll.rows[at]), rows[kept], distances[kept], outcomes, bool(trust.unusual(poll.vote)[at]))


def _near(model: Model, new: Table | None, rows: Array, k: int) -> list[Case]:
    if not len(rows):
        return []
    found = model.finder.nearest((model.request.table if new is None else new).take(rows), k + (new is None))
    voters, distances = (found[name].to_numpy().reshape(len(rows), -1) for name in ("row", "distance"))
    others = (voters != rows[:, None]) | (new is not None)
    cases = [Case(int(row), voters[at, others[at]][:k], distances[at, others[at]][:k]) for at, row in enumerate(rows)]
    return _compared(model, new, model.decided.space, cases)


def _compared(model: Model, new: Table | None, space: Space, cases: list[Case]) -> list[Case]:
    """With each column's share of the distance to the nearest voters."""
    known, nearest = model.request.table.frame, [case.voters[:MOST_COMPARED] for case in cases]
    counts = list(map(len, nearest))
    asked = (known if new is None else new.frame)[np.repeat([case.row for case in cases], counts)]
    if (terms := space.terms(asked, known[np.concatenate(nearest)])) is None:
        return cases
    shares = np.split(as_shares(space.by_feature(terms)), np.cumsum(counts))
    return [replace(case, shares=own) for case, own in zip(cases, shares, strict=False)]
