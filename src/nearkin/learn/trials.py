"""Rules of voting, tried on held-out rows. One search serves every k and every weighting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.answers import Ballots, Rule, Targets, Trust, Vote
from nearkin.space import Array

_SHARPNESS = (0, 0.5, 1, 1.5, 2.2, 3.2, 4.6, 6.6, 10, 15, 25, 50)  # Over the typical depth of a neighbourhood.
FEWEST_FOR_FADING = 20  # Rows. With fewer, a better score is luck, and a plain vote is easier to follow.
_NEARLY = 1.002  # Of two k whose losses are this close, the smaller makes the shorter explanation.


class Score(NamedTuple):
    rule: Rule
    loss: float
    """The Brier score, or the mean squared error over the targets' variance."""
    error: float
    """The share of wrong labels, or the root mean squared error."""
    losses: Array
    """Each row's part of `loss`."""

    def lead(self, other: "Score") -> float:
        """How much better than `other`, in standard errors."""
        gains = other.losses - self.losses
        return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) or np.inf))


@dataclass(frozen=True)
class Trial:
    """Ballots for held-out rows, each batch with those rows' true targets."""

    batches: list[tuple[Ballots, Targets]]

    @classmethod
    def of(cls, batches: Iterable[Ballots], targets: Targets) -> "Trial":
        """The batches' `asked` are places in `targets`. Those of one width are joined, to be voted on at once."""
        by_width: dict[int, list[Ballots]] = {}
        for ballots in batches:
            by_width.setdefault(ballots.distances.shape[1], []).append(ballots)
        joined = [Ballots.joined(alike) if len(alike) > 1 else alike[0] for _, alike in sorted(by_width.items())]
        targets = replace(targets, mass=targets.tempered())
        return cls([(ballots, targets.take(ballots.asked)) for ballots in joined])

    def within(self, k: int) -> "Trial":
        """Narrower, unless it is as narrow as a search for this k would be."""
        return Trial(
            [(each.within(k) if each.distances.shape[1] > k + 2 else each, truths) for each, truths in self.batches]
        )

    def _votes(self, rule: Rule) -> list[Vote]:
        return [Vote(ballots, rule, truths.classes) for ballots, truths in self.batches]

    @cached_property
    def _truths(self) -> tuple[Array, Array]:
        """The true targets, and each row's part of the whole."""
        mass = np.concatenate([truths.mass for _, truths in self.batches])
        return np.concatenate([truths.values for _, truths in self.batches]), mass / mass.sum()

    def score(self, rule: Rule) -> Score:
        """With the best `adjust` filled in."""
        votes, (truths, mass) = self._votes(rule), self._truths
        if votes[0].classes:
            shares, winners = np.vstack([v.shares for v in votes]), np.concatenate([v.winners for v in votes])
            shares[np.arange(len(truths)), truths] -= 1
            losses = mass * np.vecdot(shares, shares)
            return Score(rule, _settled(losses.sum()), _settled(mass @ (winners != truths)), losses)
        misses, gaps = truths - np.concatenate([v.unadjusted for v in votes]), np.concatenate([v.gap for v in votes])
        adjust = round(min(max(float(mass @ (misses * gaps) / (mass @ gaps**2 or 1)), 0.0), 1.0), 2)
        squares = mass * (misses - adjust * gaps) ** 2
        losses = squares / (mass @ (truths - mass @ truths) ** 2 or 1)
        return Score(replace(rule, adjust=adjust), _settled(losses.sum()), float(np.sqrt(squares.sum())), losses)

    def best_weights(self, rule: Rule, weights: str) -> Score:
        """`rule` with the given weights or, for `auto`, with the fading that is best calibrated."""
        if weights != "auto":
            return self.score(replace(rule, weights=weights))
        trial = self.within(rule.k)
        depths = np.concatenate([(ballots.edge(rule.k) - ballots.nearest)[:, 0] for ballots, _ in trial.batches])
        best = trial.score(rule)
        if len(depths) < FEWEST_FOR_FADING or not depths.any():
            return best
        depth, worse = float(np.median(depths[depths > 0])), 0
        for sharpness in _SHARPNESS[1:]:
            score = trial.score(replace(rule, weights="fading", sharpness=sharpness / depth))
            best, worse = (score, 0) if score.loss < best.loss else (best, worse + 1)
            if worse == 2:
                break
        return best

    def curve(self, rule: Rule, ks: Iterable[int]) -> list[Score]:
        scores, trial, served = [], self, np.inf
        for k in sorted(ks, reverse=True):
            if k < served / 2:  # Narrowing takes as long as a vote.
                trial, served = trial.within(k), k
            scores.append(trial.score(replace(rule, k=k)))
        return scores[::-1]

    def trust(self, rule: Rule) -> Trust:
        return Trust.of(self._votes(rule), [truths.values for _, truths in self.batches])


class Errors(Sequence[list[float]]):
    """Pairs of k and the held-out error, worked out only if someone looks."""

    def __init__(self, trial: Trial, rule: Rule, ks: list[int]) -> None:
        self._trial, self._rule, self._ks = trial, rule, ks

    @cached_property
    def _pairs(self) -> list[list[float]]:
        return errors_of(self._trial.curve(self._rule, self._ks))

    def __len__(self) -> int:
        return len(self._ks)

    def __getitem__(self, place: Any) -> Any:
        return self._pairs[place]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._pairs,)


def errors_of(curve: list[Score]) -> list[list[float]]:
    return [[score.rule.k, score.error] for score in curve]


def best_k(curve: list[Score], classify: bool) -> Score:
    """A tuned fading is judged by its calibration; a textbook vote, as in the textbooks, by its errors."""
    if curve[0].rule.weights != "fading":
        return min(curve, key=lambda score: (score.error if classify else 0, score.loss))
    least = min(score.loss for score in curve)
    return next(score for score in curve if score.loss <= least * _NEARLY + 1e-5)


def _settled(loss: float) -> float:
    """Without the last digits, which depend on units and must not decide between equals."""
    return round(float(loss), 7)
