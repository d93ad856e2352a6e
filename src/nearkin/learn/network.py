"""The numbers that are learned, how they place rows, and the gradient of the loss by each of them.

cell --(a piecewise-linear map, or a point per level)--> u --(a weight per column)--> own coordinates
all the u --(a gate per column)--> hidden layer --> shared coordinates, and a direct guess at the target
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from nearkin.answers import Targets
from nearkin.learn.gradients import bend_lines, spread_back, unbend_lines
from nearkin.learn.layers import HIDDEN, SHARED, Batch, through_layers
from nearkin.learn.start import Start
from nearkin.space import Array
from nearkin.space.slots import Knots, Places, first_slots, read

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
    """To the hidden layer: from the inputs, and last its bias."""
    outward: Array
    """To the outputs: from the hidden layer, straight from the inputs, and last their bias."""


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
        self._shapes = [self._start.shape, (columns,), (columns,), (1,)]
        self._shapes += [(inputs + 1, HIDDEN), (HIDDEN + inputs + 1, outputs)]
        self.flat, self.numbers = self.blank()
        self.numbers.bends[:] = rng.normal(0, 0.03, self.free.shape) * self.free * np.sqrt(self.pace)
        self.numbers.sharpness[:] = np.log(first_sharpness(columns))
        self.numbers.inward[:-1] = rng.normal(0, 1 / np.sqrt(columns), (inputs, HIDDEN))
        self.numbers.inward[-1] = rng.normal(0, 0.3, HIDDEN)
        self.numbers.outward[:HIDDEN, :SHARED] = rng.normal(0, 0.5 / np.sqrt(HIDDEN), (HIDDEN, SHARED))

    def blank(self) -> tuple[Array, Numbers]:
        sizes = list(map(prod, self._shapes))
        parts = np.split(flat := np.zeros(sum(sizes), f32), np.cumsum(sizes)[:-1])
        return flat, Numbers(*(part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)))

    def _table(self) -> Array:
        table = self.numbers.bends.copy()
        bend_lines(table, *self._lines)
        return table + self._start

    def _factors(self) -> tuple[Array, Array]:
        """Each coordinate's weight and gate."""
        numbers, owner = self.numbers, self._column_of_coordinate
        weights, gates = np.exp(numbers.weights + numbers.sharpness), np.exp(numbers.gates)
        return (weights * self._emphasis)[owner], (gates * self._emphasis)[owner]

    def gradient(self, places: Places, targets: Targets, asked: int, kept: Array, into: Numbers) -> float:
        """The loss on a batch whose first `asked` rows are put to the vote. `kept` is the hidden layer's dropout."""
        inputs, values = read(places, self._table(), self.widths), targets.values.astype(f32)
        batch = Batch(inputs, values, targets.mass, kept, asked, self.classes > 0)
        loss, by_inputs, by_factors, into.inward[:], into.outward[:] = through_layers(
            batch, *self._factors(), self.numbers.inward, self.numbers.outward
        )
        into.weights[:], into.gates[:] = np.add.reduceat(by_factors, self._first_coordinates, axis=1)
        into.sharpness[:], into.bends[:] = into.weights.sum(), 0
        spread_back(places.slots, places.fractions, self.widths, by_inputs, into.bends)
        unbend_lines(into.bends, *self._lines)
        into.bends[:] *= self.free
        return loss

    def lesson(self) -> Lesson:
        numbers, table, (weights, gates) = self.numbers, self._table(), self._factors()
        outputs = SHARED + 1
        layer = np.hstack([numbers.inward, numbers.outward[HIDDEN:, :outputs]])
        layer[:-1] *= gates[:, None]
        mixing = np.zeros((len(table), HIDDEN + outputs), f32)
        for first, end, start, width in zip(
            self.firsts, self.firsts[1:], self._first_coordinates, self.widths, strict=False
        ):
            mixing[first:end] = table[first:end, :width] @ layer[start : start + width]
            table[first:end] *= weights[start]
        # Every row reads the first column once, so its slots can carry the biases.
        mixing[: self.firsts[1]] += layer[-1]
        return Lesson(table, mixing, numbers.outward[:HIDDEN, :outputs])
