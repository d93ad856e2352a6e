"""The numbers that are learned, how they place rows, and the gradient of the loss by each of them.

    cell --(a piecewise-linear map, or a point per level)--> u --(a weight per column)--> own coordinates
    all the u --(a gate per column)--> hidden layer --> shared coordinates, and a direct guess at the target

The direct guess gives the hidden layer an early, clear signal. In a regression it is also the trend.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from nearkin.answers import Targets
from nearkin.learn.gradients import bend_lines, soft_vote, spread_back, unbend_lines
from nearkin.learn.start import Start
from nearkin.space import Array
from nearkin.space.slots import Knots, Places, first_slots, read

HIDDEN = 64
SHARED = 8
_GUESS_WEIGHT = 0.3  # Of the direct guess's loss, beside the vote's.
_ADJUST = 0.7  # Were the whole trend taken off, a column that it explains would not need to count as near.
_MOST_GUESSED_CLASSES = 64  # The commonest. The rest are guessed as one.
f32 = np.float32


class Numbers(NamedTuple):
    """Views into one flat array, so that the optimiser handles them all at once."""

    bends: Array
    """Per slot and coordinate: the change in the rise from the knot before, or in a level's point."""
    weights: Array
    gates: Array
    """Per column, as logarithms."""
    sharpness: Array
    """The logarithm of a weight that all columns share, which no prior holds back."""
    inward: Array
    hidden_bias: Array
    outward: Array
    direct: Array
    """From the columns straight to the outputs."""
    bias: Array


class Lesson(NamedTuple):
    """What one descent found, laid out as `LearnedSpace` applies it."""

    own: Array
    mixing: Array
    readout: Array


def first_sharpness(columns: int) -> float:
    return float(4 / np.sqrt(columns))


class Network:
    def __init__(self, starts: Sequence[Start], classes: int, occupancy: Array, rng: np.random.Generator) -> None:
        """`occupancy` is the share of rows in each slot."""
        self.classes = min(classes, _MOST_GUESSED_CLASSES)
        self.widths = np.array([start.points.shape[1] for start in starts])
        self.firsts = first_slots([start.axis for start in starts])
        columns, slots = len(starts), self.firsts[-1] + 1
        self._column_of_coordinate = np.repeat(np.arange(columns), self.widths)
        self._first_coordinates = np.cumsum(self.widths) - self.widths
        self._emphasis = np.array([start.emphasis for start in starts], f32)
        self._start, self.free = np.zeros((2, slots, self.widths.max()), f32)
        self.on_line, self.pace = np.zeros((slots, 1), f32), np.ones((slots, 1), f32)
        spans, turns = [], np.zeros(slots, f32)
        for start, first, end, width in zip(starts, self.firsts, self.firsts[1:], self.widths, strict=False):
            self._start[first:end, :width], self.free[first:end, :width] = start.points, 1
            if isinstance(start.axis, Knots):
                self.on_line[first : end - 1] = 1
                spans.append((first, end - 1))
                self.free[[first, first + 1, end - 2]] = 0  # No rise to the first real knot, or past the last.
                self.pace[first : end - 1] = np.sqrt(8 / max(end - first - 3, 8))  # Many small rises add up.
                if start.axis.column.kind == "time":
                    turns[first : end - 1] = np.pad(np.linspace(0, 1, end - first - 3), 1, "edge")
        self._lines = np.array(spans, np.int64).reshape(-1, 2), turns, occupancy.astype(f32)

        inputs, outputs = self.widths.sum(), SHARED + (self.classes or 1)
        self._shapes = [self._start.shape, (columns,), (columns,), (1,), (inputs, HIDDEN), (HIDDEN,)]
        self._shapes += [(HIDDEN, outputs), (inputs, outputs), (outputs,)]
        self.flat, self.numbers = self.blank()
        self.numbers.bends[:] = rng.normal(0, 0.03, self.free.shape) * self.free * np.sqrt(self.pace)
        self.numbers.sharpness[:] = np.log(first_sharpness(columns))
        self.numbers.inward[:] = rng.normal(0, 1 / np.sqrt(columns), (inputs, HIDDEN))
        self.numbers.hidden_bias[:] = rng.normal(0, 0.3, HIDDEN)
        self.numbers.outward[:, :SHARED] = rng.normal(0, 0.5 / np.sqrt(HIDDEN), (HIDDEN, SHARED))

    def blank(self) -> tuple[Array, Numbers]:
        sizes = list(map(prod, self._shapes))
        parts = np.split(flat := np.zeros(sum(sizes), f32), np.cumsum(sizes)[:-1])
        return flat, Numbers(*(part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)))

    def _table(self) -> Array:
        table = self.numbers.bends.copy()
        bend_lines(table, *self._lines)
        return table + self._start

    def _bends_gradient(self, by_table: Array) -> Array:
        unbend_lines(by_table, *self._lines)
        return by_table * self.free

    def _factors(self) -> tuple[Array, Array]:
        """Each coordinate's weight, and as a column its gate."""
        numbers, owner = self.numbers, self._column_of_coordinate
        weights, gates = np.exp(numbers.weights + numbers.sharpness), np.exp(numbers.gates)
        return (weights * self._emphasis)[owner], (gates * self._emphasis)[owner, None]

    def gradient(self, places: Places, targets: Targets, asked: int, kept: Array, into: Numbers) -> float:
        """The loss on a batch whose first `asked` rows are put to the vote. `kept` is the hidden layer's dropout."""
        numbers, (weights, gates), rows = self.numbers, self._factors(), len(kept)
        inward, direct, own = numbers.inward * gates, numbers.direct * gates, len(weights)
        inputs = read(places, self._table(), self.widths)
        hidden = inputs @ inward
        hidden += numbers.hidden_bias
        passed = (hidden > 0) * kept
        hidden *= passed
        outputs = hidden @ numbers.outward + inputs @ direct + numbers.bias
        points = np.concatenate([inputs * weights, outputs[:, :SHARED]], axis=1)

        loss, by_points, by_guess = self._loss(points, outputs[:, SHARED:], targets, asked)

        by_own, by_outputs = by_points[:, :own], np.concatenate([by_points[:, own:], by_guess], axis=1)
        by_hidden = by_outputs @ numbers.outward.T
        by_hidden *= passed
        ones = np.ones(rows, f32)
        into.outward[:], into.bias[:] = hidden.T @ by_outputs, ones @ by_outputs
        into.inward[:], into.hidden_bias[:] = inputs.T @ by_hidden * gates, ones @ by_hidden
        into.direct[:] = inputs.T @ by_outputs * gates
        by_gates = np.vecdot(into.inward, numbers.inward) + np.vecdot(into.direct, numbers.direct)
        into.gates[:] = np.add.reduceat(by_gates, self._first_coordinates)
        into.weights[:] = np.add.reduceat(ones @ (by_own * points[:, :own]), self._first_coordinates)
        into.sharpness[:] = into.weights.sum()
        by_inputs, by_table = by_hidden @ inward.T + by_outputs @ direct.T + by_own * weights, np.zeros_like(self.free)
        spread_back(places.slots, places.fractions, self.widths, by_inputs, by_table)
        into.bends[:] = self._bends_gradient(by_table)
        return loss

    def _loss(self, points: Array, guess: Array, targets: Targets, asked: int) -> tuple[float, Array, Array]:
        """With its gradients by `points` and `guess`. Squared errors enter by their logarithm, so that they keep
        their strength against the priors as they shrink."""
        rows, mass, pulls = len(points), targets.mass, np.zeros(len(points), f32)
        values = targets.values.astype(f32) if self.classes else targets.values - _ADJUST * guess[:, 0]
        pairs = points[:asked] @ points.T
        loss = soft_vote(pairs, np.einsum("ij,ij->i", points, points), values, mass, self.classes > 0, pulls) / asked
        if self.classes:
            chances = np.array(guess.T, order="C")  # Classes are few, and NumPy is slow along a short axis.
            chances = np.exp(chances - chances.max(axis=0))
            chances /= chances.sum(axis=0)
            truths = np.minimum(targets.values, self.classes - 1), np.arange(rows)
            loss -= _GUESS_WEIGHT * float(mass @ np.log(chances[truths] + 1e-30)) / rows
            chances[truths] -= 1
            strength, by_guess = 1 / asked, (chances * (mass * (_GUESS_WEIGHT / rows))).T
        else:
            misses = targets.values - guess[:, 0]
            voted, guessed = 2 * loss + 1e-3, float(mass @ misses**2) / rows + 1e-3
            loss, strength = (np.log(voted) + _GUESS_WEIGHT * np.log(guessed)) / 2, 1 / asked / voted
            by_guess = (pulls * (_ADJUST * strength) - misses * mass * (_GUESS_WEIGHT / rows / guessed))[:, None]
        # Each pair moves both its rows along their difference. A column of ones gets the sums in the same product.
        padded = np.concatenate([points, np.ones((rows, 1), f32)], axis=1)
        sums = pairs.T @ padded[:asked]
        sums[:asked] += pairs @ padded
        return loss, (sums[:, -1:] * points - sums[:, :-1]) * strength, by_guess

    def lesson(self) -> Lesson:
        numbers, table, (weights, gates) = self.numbers, self._table(), self._factors()
        outputs = SHARED + 1
        layer = np.hstack([numbers.inward, numbers.direct[:, :outputs]]) * gates
        mixing = np.zeros((len(table), HIDDEN + outputs), f32)
        for first, end, start, width in zip(
            self.firsts, self.firsts[1:], self._first_coordinates, self.widths, strict=False
        ):
            mixing[first:end] = table[first:end, :width] @ layer[start : start + width]
            table[first:end] *= weights[start]
        # Every row reads the first column once, so its slots can carry the biases.
        mixing[: self.firsts[1]] += np.r_[numbers.hidden_bias, numbers.bias[:outputs]]
        return Lesson(table, mixing, numbers.outward[:, :outputs])
