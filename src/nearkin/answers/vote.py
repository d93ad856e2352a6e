"""The one vote. Predictions, the choice of k and explanations all come from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.answers.voters import TIE, Ballots, packed
from nearkin.jit import kernel
from nearkin.space import Array


@dataclass(frozen=True)
class Rule:
    k: int
    weights: str = "uniform"
    """`uniform`, `distance` (1/d), or `fading`: exp(-sharpness x the distance beyond the nearest voter's)."""
    sharpness: float = 0.0
    ties: str = "share"
    adjust: float = 0.0
    """How much of the difference in trend is added to a neighbour's target."""
    lowest: float = 0.0
    highest: float = 0.0
    """The known targets' range, which adjustments never leave. A wild target outside it votes as its end."""


class Vote:
    def __init__(self, ballots: Ballots, rule: Rule, classes: int) -> None:
        self.ballots, self.rule, self.classes = ballots, rule, classes
        self.weights: Array = ballots.admitted(rule.k, rule.ties)
        """Each group's part of the vote."""
        sharpness = float(rule.sharpness) if rule.weights == "fading" else 0.0
        _weigh(self.weights, packed(ballots.distances), ballots.nearest, sharpness, rule.weights == "distance")

    def _mean(self, values: Array) -> Array:
        means = np.zeros(len(self.weights))
        _add_weighted(self.weights, packed(values), means)
        return means

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the vote."""
        shares = np.zeros((len(self.weights), self.classes))
        _tally(self.weights, packed(self.ballots.values, np.int64), shares)
        return shares

    @cached_property
    def winners(self) -> Array:
        """The class with the most votes; of several, the nearer (unless ties go to the first), then the lower."""
        leading = self.shares >= self.shares.max(axis=1, keepdims=True) * (1 - TIE)
        winners = leading.argmax(axis=1)
        if self.rule.ties != "first" and len(tied := np.flatnonzero(leading.sum(axis=1) > 1)):
            classes = self.ballots.values[tied]
            contending = np.take_along_axis(leading[tied], classes, axis=1) & (self.weights[tied] > 0)
            distances = np.where(contending, self.ballots.distances[tied], np.inf)
            nearest = distances <= distances.min(axis=1, keepdims=True) * (1 + TIE)
            winners[tied] = np.where(nearest, classes, self.classes).min(axis=1)
        return winners

    @cached_property
    def confidence(self) -> Array:
        return np.take_along_axis(self.shares, self.winners[:, None], axis=1)[:, 0]

    @cached_property
    def unadjusted(self) -> Array:
        # As steps from the weightiest voter's value, so that voters who agree give exactly that value.
        origin = np.take_along_axis(self.ballots.values, self.weights.argmax(axis=1)[:, None], axis=1)
        return origin[:, 0] + self._mean(self.ballots.values - origin)

    @cached_property
    def gap(self) -> Array:
        return self._mean(self.ballots.gaps)

    @cached_property
    def adjust(self) -> Array:
        """The rule's `adjust` for each row. It tapers as the answer nears the end of the known range."""
        room = np.where(self.gap > 0, self.rule.highest, self.rule.lowest) - self.unadjusted
        most = np.divide(room, self.gap, out=np.zeros(len(room)), where=self.gap != 0).clip(0, 1e6)
        return most * np.tanh(np.divide(self.rule.adjust, most, out=np.zeros(len(room)), where=most > 0))

    @cached_property
    def means(self) -> Array:
        return self.unadjusted + self.adjust * self.gap

    @cached_property
    def spreads(self) -> Array:
        """How much the voters disagree: the standard deviation of their adjusted values."""
        offsets = self.ballots.values + self.adjust[:, None] * self.ballots.gaps - self.means[:, None]
        return np.sqrt(self._mean(offsets**2 + self.ballots.variances))

    @property
    def answers(self) -> Array:
        return self.winners if self.classes else self.means


@kernel
def _weigh(weights: Array, distances: Array, nearest: Array, sharpness: float, inverse: bool) -> None:
    """From each group's admitted mass to its part of the vote."""
    for row in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            if weights[row, place] > 0:
                distance = distances[row, place]
                if inverse and distance > 0:  # Exact matches, if there are any, share the whole vote.
                    weights[row, place] *= nearest[row, 0] / distance
                elif sharpness:
                    weights[row, place] *= np.exp(-sharpness * max(distance - nearest[row, 0], 0.0))
                total += weights[row, place]
        for place in range(weights.shape[1]):
            weights[row, place] /= total


@kernel
def _add_weighted(weights: Array, values: Array, sums: Array) -> None:
    """In order, so that the groups beyond the k-th place, however many were found, do not change the rounding."""
    for row in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            total += weights[row, place] * values[row, place]
        sums[row] = total


@kernel
def _tally(weights: Array, classes: Array, shares: Array) -> None:
    for row in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            if weights[row, place] > 0:
                shares[row, classes[row, place]] += weights[row, place]
        for share in shares[row]:
            total += share
        for place in range(shares.shape[1]):
            shares[row, place] /= total
