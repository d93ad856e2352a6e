"""The one vote. Predictions, the choice of k and explanations all come from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.answers.voters import TIE, Ballots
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
        strength = ballots.admitted(rule.k, rule.ties) * self._closeness()
        self.weights: Array = strength / strength.sum(axis=1, keepdims=True)
        """Each group's part of the vote."""

    def _closeness(self) -> Array | float:
        distances, nearest = self.ballots.distances, self.ballots.nearest
        if self.rule.weights == "fading":
            return np.exp(-self.rule.sharpness * (distances - nearest).clip(0))
        if self.rule.weights == "distance":  # Exact matches, if there are any, share the whole vote.
            return np.divide(nearest, distances, out=np.ones(distances.shape), where=distances > 0)
        return 1.0

    def _mean(self, values: Array) -> Array:
        return (self.weights * values).sum(axis=1)

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the vote."""
        rows = len(self.weights)
        cells = np.arange(rows)[:, None] * self.classes + self.ballots.values
        shares = np.bincount(cells.ravel(), self.weights.ravel(), rows * self.classes).reshape(rows, self.classes)
        return shares / shares.sum(axis=1, keepdims=True)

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
