"""Tries spaces and rules on known rows that are left out, within what the user has fixed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.answers import Ballots, Rule, Voters
from nearkin.learn.known import Known
from nearkin.learn.trials import FEWEST_FOR_FADING, Errors, Score, Trial, best_k, errors_of
from nearkin.options import Options
from nearkin.space import Array, Column, FixedSpace, Metric, Points

ASKED_TO_TUNE = 3000
_LARGEST_K = 100
_CLEAR_LEAD = 2.5  # Standard errors.


@dataclass(frozen=True)
class Judge:
    known: Known
    options: Options
    threads: int

    def fixed(self, columns: Sequence[Column], scale: str) -> FixedSpace:
        copies, metric = self.known.targets.copies, Metric(self.options.metric, self.options.p)
        return FixedSpace.fit(columns, self.known.frame, scale, metric, None if (copies == 1).all() else copies)

    def asked(self, most: int) -> int:
        """Fewer with very many classes, each of which is tallied for every row."""
        return int(np.clip(500_000 // (self.known.targets.classes or 1), 200, most))

    @cached_property
    def ks(self) -> list[int]:
        """Every k up to 30, and then in steps of about a sixth. Heavy rows take several places each."""
        ks, heaviness = [*range(1, 31), *np.geomspace(35, _LARGEST_K, 8)], np.median(self.known.targets.copies)
        ks = [round(k * scale) for k in ks for scale in {1, max(1, heaviness / 2)}]
        if (given := self.options.k) != "auto":
            ks = [given, *(k for k in ks if k <= max(15, given))]
        most = max(1, self.known.targets.copies.sum() - self.known.targets.copies.max())
        return sorted({k for k in ks if k <= most or k == given})

    @cached_property
    def rule(self) -> Rule:
        values, k = self.known.targets.values, self.ks[-1] if self.options.k == "auto" else int(self.options.k)
        return Rule(k, ties=self.options.ties, lowest=float(values.min()), highest=float(values.max()))

    def ballots(self, voters: Voters, points: Points, asked: Array) -> Iterator[Ballots]:
        for ballots in voters.ballots(points.take(asked), self.ks[-1], selves=asked):
            yield replace(ballots, asked=asked[ballots.asked])

    def leave_out(self, points: Points, asked: Array) -> Iterator[Ballots]:
        return self.ballots(self.known.voters(points, Metric(), self.options.ties, self.threads), points, asked)

    def loss(self, trial: Trial) -> float:
        """About the best that a space allows, without the full search for k."""
        if self.options.k == "auto" and self.options.weights != "auto":
            ks = {*self.ks[:1], *self.ks[2::6]}
            return min(score.loss for score in trial.curve(replace(self.rule, weights=self.options.weights), ks))
        return trial.best_weights(self.rule, self.options.weights).loss

    def tune(self, trial: Trial) -> tuple[Score, Sequence[list[float]]]:
        """The best rule, and its error with each k."""
        best = trial.best_weights(self.rule, self.options.weights)
        if self.options.k != "auto":
            return best, Errors(trial, best.rule, self.ks)
        best = best_k(curve := trial.curve(best.rule, self.ks), self.known.targets.classes > 0)
        if self.options.weights != "auto" or len(self.known) < FEWEST_FOR_FADING:
            return best, errors_of(curve)
        # The best of many rules may owe its lead to luck, and would then be too sure of itself. Where it is not
        # clearly better than the flattest vote, take the flattest that is about as good.
        flat = trial.score(self.rule)
        if flat.rule == best.rule or best.lead(flat) > _CLEAR_LEAD:
            return best, errors_of(curve)
        gentler = (replace(best.rule, k=self.rule.k, sharpness=best.rule.sharpness * part) for part in (0.25, 0.5))
        best = next((score for score in (flat, *map(trial.score, gentler)) if best.lead(score) < 1), best)
        return best, Errors(trial, best.rule, self.ks)
