"""A first guess at every gap, from how the columns vary together.

Rows can then be compared whatever they lack, and a neighbour's value can be adjusted for how it differs from the row
being filled. The guess is the conditional mean of a normal distribution, whose covariance is found by a few rounds of
expectation and maximisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.jit import kernel
from nearkin.learn import Order
from nearkin.learn.wild import standardised
from nearkin.space import Array, Column

_ROUNDS = 4
_MOST_ROWS = 4000  # That the covariance is taken from.
_MOST_COORDINATES = 16  # For one category. More levels than that get random directions.
_FEWEST_TO_DOUBT = 20


@dataclass(frozen=True)
class Trends:
    coordinates: Array
    """Rows x coordinates, centred, with the gaps guessed."""
    gaps: Array
    owners: Array
    """Each coordinate's column."""
    units: list[float]
    """Of each column's coordinates."""
    precision: Array
    """The inverse of the covariance."""

    @classmethod
    def of(cls, columns: Sequence[Column], frame: pl.DataFrame, known: int, order: Order) -> "Trends":
        """Only the first `known` rows, which are in canonical order, are learned from."""
        blocks, units = zip(*(_placed(column, frame, known, order) for column in columns), strict=True)
        values = np.hstack(blocks)
        gaps = np.isnan(values)
        sample, lacking = values[: min(known, _MOST_ROWS)], gaps[: min(known, _MOST_ROWS)]
        values -= np.nansum(sample, axis=0) / (~lacking).sum(axis=0).clip(1)
        values[gaps] = 0
        # The fewer rows there are to each coordinate, the more the covariance is drawn towards none at all.
        ridge = np.eye(values.shape[1]) * (1e-3 + 0.1 * values.shape[1] / len(sample))
        doubt = np.zeros(ridge.shape)
        for _ in range(_ROUNDS):
            guessed = sample.astype(np.float64)
            precision = np.linalg.inv((guessed.T @ guessed + doubt) / len(sample) + ridge)
            doubt = _guess(sample, lacking, precision)
        _guess(values[len(sample) :], gaps[len(sample) :], precision)
        return cls(values, gaps, np.repeat(np.arange(len(blocks)), [b.shape[1] for b in blocks]), [*units], precision)

    def without(self, column: int, rows: Array) -> Array:
        """These rows' coordinates, as they would be guessed if that column were empty too."""
        values = self.coordinates[rows]
        _guess(values, self.gaps[rows] | (self.owners == column), self.precision)
        return values

    def completed(self, column: int, numbers: Array, known: int) -> Array:
        """A column's numbers, with the guesses in its gaps."""
        guesses = self.coordinates[:, np.argmax(self.owners == column)].astype(np.float64) * self.units[column]
        return np.where(np.isnan(numbers), guesses + np.nanmedian((numbers - guesses)[:known]), numbers)

    def slopes(self, column: int) -> Array:
        """What the other columns say of this one: for each of its coordinates, a weight for every coordinate."""
        own = self.owners == column
        return -np.linalg.solve(self.precision[own][:, own], self.precision[own] * ~own).astype(np.float32)


def slips(values: Array) -> Array:
    """The highest or lowest value, if it lies over twice the span of the rest beyond them, as after a slip of the pen.

    One such value would spoil every fill near it. Several may be a pattern, and are kept.
    """
    if len(values) < _FEWEST_TO_DOUBT:
        return np.zeros(len(values), bool)
    low, high = np.partition(values, [1, -2])[[1, -2]]
    return (high > low) & ((values - high > 2.1 * (high - low)) | (low - values > 2.1 * (high - low)))


def _placed(column: Column, frame: pl.DataFrame, known: int, order: Order) -> tuple[Array, float]:
    """A column's coordinates, NaN for a gap, and their unit."""
    if column.kind not in ("category", "text"):
        numbers = column.numbers(frame)
        seen = numbers[:known][~np.isnan(numbers[:known])]
        values, unit = standardised(numbers, by=seen[~slips(seen)])
        return values[:, None], unit
    levels = [level for level in order.levels[column.name] if level is not None]
    if len(levels) <= 2:
        points = np.arange(len(levels))[:, None] * np.sqrt(2)
    elif len(levels) <= _MOST_COORDINATES:
        points = np.eye(len(levels))
    else:
        points = np.random.default_rng(0).normal(size=(len(levels), _MOST_COORDINATES))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = np.vstack([points, np.full((2, points.shape[1]), np.nan)])  # An unseen level says no more than a gap.
    return points.astype(np.float32)[column.codes(frame, [*levels, None])], 1.0


@kernel(fastmath=True)
def _guess(values: Array, gaps: Array, precision: Array) -> Array:
    """Fill in `values`. Gives the sum of the guesses' own covariances, which the guesses themselves lack."""
    width = len(precision)
    doubt, places, known = np.zeros((width, width)), np.empty(width, np.int64), np.empty(width)
    for row in range(len(values)):
        count = 0
        for at in range(width):
            places[count], known[at] = at, 0 if gaps[row, at] else values[row, at]
            count += gaps[row, at]
        if not count:
            continue
        system = np.empty((count, count + 1))
        for gap in range(count):
            line, pull = precision[places[gap]], 0.0
            for at in range(width):
                pull += line[at] * known[at]
            for other in range(count):
                system[gap, other] = line[places[other]]
            system[gap, count] = -pull
        _solve(system)
        for gap in range(count):
            values[row, places[gap]] = system[gap, count]
            for other in range(count):
                doubt[places[gap], places[other]] += system[gap, other]
    return doubt


@kernel(fastmath=True, no_cpython_wrapper=True)
def _solve(system: Array) -> None:
    """Gauss-Jordan: a positive definite matrix becomes its inverse, and the column beside it the solution."""
    count, line = len(system), np.empty(len(system) + 1)
    for pivot in range(count):
        scale, system[pivot, pivot] = 1 / system[pivot, pivot], 1
        for at in range(count + 1):
            system[pivot, at] = line[at] = system[pivot, at] * scale
        for row in range(count):
            if row != pivot:
                factor, system[row, pivot] = system[row, pivot], 0
                for at in range(count + 1):
                    system[row, at] -= factor * line[at]
