"""How much each column should count in finding the rows that one column is filled from.

A table may have a hundred columns to fill, so this is a far lighter lesson than a fit's: one weight for each column,
and a few steps down the error of a soft leave-one-out vote.
"""

import numpy as np

from nearkin.jit import kernel
from nearkin.learn.gradients import faded, least_of
from nearkin.learn.products import product
from nearkin.space import Array

_ASKED, _VOTERS = 128, 768
_FEWEST_STEPS, _MOST_STEPS = 6, 12  # More rows bear more steps without overfitting.
_FIRST_STRIDE = 0.8  # In the logarithm of a weight.
_FULL_LESSON = 600  # Rows. With fewer, the strides shorten, since more of what is seen is chance.
f32 = np.float32


def relevance(coordinates: Array, owners: Array, targets: Array) -> Array:
    """The weight of each owner's squared differences. Rows are in canonical order; `targets` has a row for each."""
    rows, count = len(coordinates), owners.max() + 1
    steps, voters = min(max(round(rows**0.5 / 4), _FEWEST_STEPS), _MOST_STEPS), min(rows, _VOTERS)
    order = np.arange((steps - 1) * _ASKED + voters) % rows
    logs, stride = np.full(count, np.log(4 / count)), _FIRST_STRIDE * min(1, rows / _FULL_LESSON) ** 0.5
    _descend(coordinates.take(order, axis=0), owners, targets.take(order, axis=0), steps, voters, stride, logs)
    return np.exp(logs)


@kernel
def _descend(
    coordinates: Array, owners: Array, targets: Array, steps: int, voters: int, stride: float, logs: Array
) -> None:
    count = len(logs)
    drift, size, weights = np.zeros(count), np.zeros(count), np.empty(len(owners), f32)
    for step in range(steps):
        for at in range(len(owners)):
            weights[at] = np.exp(logs[owners[at]])
        batch, slopes, floor = slice(step * _ASKED, step * _ASKED + voters), np.zeros(count), 0.0
        for at, slope in enumerate(_slopes(coordinates[batch], weights, targets[batch])):
            slopes[owners[at]] += slope * weights[at]
        for at in range(count):
            drift[at], size[at] = 0.7 * drift[at] + 0.3 * slopes[at], 0.9 * size[at] + 0.1 * slopes[at] ** 2
            floor += 0.02 * size[at] / count
        # Each weight by its own typical slope, but one whose slopes are next to nothing does not wander.
        for at in range(count):
            typical = np.sqrt((size[at] + floor) / (1 - 0.9 ** (step + 1))) + 1e-12
            logs[at] -= stride * (1 - 0.7 * step / steps) * drift[at] / (1 - 0.7 ** (step + 1)) / typical


@kernel(fastmath=True, no_cpython_wrapper=True)
def _slopes(voters: Array, weights: Array, targets: Array) -> Array:
    """Of the squared error of the first rows' votes, by each coordinate's weight."""
    asked, (rows, width) = voters[:_ASKED], voters.shape
    weighted, lengths, totals, slopes = (
        np.empty_like(asked),
        np.zeros(rows, f32),
        np.zeros(rows, f32),
        np.zeros(width, f32),
    )
    for row in range(rows):
        for at in range(width if row < _ASKED else 0):
            weighted[row, at] = voters[row, at] * weights[at]
        length = f32(0)
        for at in range(width):
            length += voters[row, at] * voters[row, at] * weights[at]
        lengths[row] = length
    pulls = product(weighted, voters.T)
    _pull(pulls, lengths, targets.T.copy(), totals)
    pulled = product(pulls, voters)
    for row in range(rows):
        for at in range(width if row < _ASKED else 0):
            slopes[at] += f32(2) * voters[row, at] * pulled[row, at]
        for at in range(width):
            slopes[at] -= totals[row] * voters[row, at] * voters[row, at]
    return slopes


@kernel(fastmath=True, no_cpython_wrapper=True)
def _pull(dots: Array, lengths: Array, targets: Array, totals: Array) -> None:
    """Overwrite each dot product with how the error changes as that voter comes nearer, and total those by voter.

    The vote's weights are exp(-squared distance). `targets` is coordinates x voters.
    """
    voters = len(lengths)
    shares = np.empty(voters, f32)
    for row in range(len(dots)):
        line, length = dots[row], lengths[row]
        for other in range(voters):
            line[other] = max(length + lengths[other] - f32(2) * line[other], f32(0))
        line[row] = 1e18
        nearest, total = least_of(line), f32(0)
        for other in range(voters):
            shares[other], line[other] = faded(line[other] - nearest), 0
            total += shares[other]
        for place in range(len(targets)):
            values, answer = targets[place], f32(0)
            for other in range(voters):
                answer += shares[other] * values[other]
            answer /= total
            error = (answer - values[row]) / total
            for other in range(voters):
                line[other] += error * (values[other] - answer) * shares[other]
        for other in range(voters):
            totals[other] += line[other]
