"""A first guess at every gap, from how the columns vary together.

Rows can then be compared whatever they lack, and a neighbour's value can be adjusted for how it differs from the row
being filled. The guess is the conditional mean of a normal distribution, whose covariance is found by a few rounds of
expectation and maximisation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.learn import Order
from nearkin.learn.wild import standardised
from nearkin.space import Array, Column

_ROUNDS = 4
_MOST_ROWS = 4000  # That the covariance is taken from.
_MOST_COORDINATES = 16  # For one category. More levels than that get random directions.
_FEWEST_TO_DOUBT = 20
_VALUES_AT_ONCE = 2**20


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
        guessed, doubt = sample.astype(np.float64), np.zeros(ridge.shape)
        for _ in range(_ROUNDS):
            precision = np.linalg.inv((guessed.T @ guessed + doubt) / len(sample) + ridge)
            doubt = _guess(guessed, lacking, precision, with_doubt=True)
        _guess(values, gaps, precision)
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
    points = np.vstack([points, np.full(points.shape[1], np.nan)])  # An unseen level says no more than a gap.
    return points.astype(np.float32)[column.codes(frame, levels)], 1.0


def _guess(values: Array, gaps: Array, precision: Array, *, with_doubt: bool = False) -> Array:
    """Fill in `values`. `with_doubt` sums the guesses' own covariances, which the guesses themselves lack."""
    width, doubt = len(precision), np.zeros(precision.size)
    for rows, places in _by_count(gaps):
        pulls = (np.where(gaps[rows], 0, values[rows])[:, None] @ precision)[:, 0]
        pulls, cells = np.take_along_axis(pulls, places, axis=1)[..., None], places[..., None] * width + places[:, None]
        if with_doubt:
            covariances = np.linalg.inv(precision.ravel()[cells])
            doubt += np.bincount(cells.ravel(), covariances.ravel(), len(doubt))
            values[rows[:, None], places] = -(covariances @ pulls)[..., 0]
        else:
            values[rows[:, None], places] = -np.linalg.solve(precision.ravel()[cells], pulls)[..., 0]
    return doubt.reshape(precision.shape)


def _by_count(gaps: Array) -> Iterator[tuple[Array, Array]]:
    """Batches of rows with equally many gaps, and where those are."""
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows, step = np.flatnonzero(counts == count), max(1, _VALUES_AT_ONCE // (count**2 + gaps.shape[1]))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            yield some, np.nonzero(gaps[some])[1].reshape(len(some), count)
