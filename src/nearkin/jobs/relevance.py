"""How much each column should count in finding the rows that one column is filled from.

A table may have a hundred columns to fill, so this is a far lighter lesson than a fit's: one weight for each column,
and a few steps down the error of a soft leave-one-out vote.
"""

import numpy as np

from nearkin.jit import kernel
from nearkin.learn.gradients import faded, least_of
from nearkin.space import Array

_ASKED, _VOTERS = 128, 768
_FEWEST_STEPS, _MOST_STEPS = 6, 12  # More rows bear more steps without overfitting.
_FIRST_STRIDE = 0.8  # In the logarithm of a weight.
_FULL_LESSON = 600  # Rows. With fewer, the strides shorten, since more of what is seen is chance.
f32 = np.float32


def relevance(coordinates: Array, owners: Array, targets: Array) -> Array:
    """The weight of each owner's squared differences. Rows are in canonical order; `targets` has a row for each."""
    rows, count = len(coordinates), owners.max() + 1
    logs, drift, size = np.full(count, np.log(4 / count)), np.zeros(count), np.zeros(count)
    steps = min(max(round(rows**0.5 / 4), _FEWEST_STEPS), _MOST_STEPS)
    order = np.arange(steps * _ASKED + _VOTERS) % rows
    coordinates, targets = coordinates[order], targets[order]
    squares = coordinates**2
    for step in range(steps):
        batch = slice(step * _ASKED, step * _ASKED + min(rows, _VOTERS))
        weights = np.exp(logs)
        slopes = _slopes(coordinates[batch], squares[batch], weights[owners].astype(f32), targets[batch])
        slopes = np.bincount(owners, slopes) * weights
        drift, size = 0.7 * drift + 0.3 * slopes, 0.9 * size + 0.1 * slopes**2
        # Each weight by its own typical slope, but one whose slopes are next to nothing does not wander.
        typical = np.sqrt((size + 0.02 * np.mean(size)) / (1 - 0.9 ** (step + 1))) + 1e-12
        stride = _FIRST_STRIDE * min(1, rows / _FULL_LESSON) ** 0.5 * (1 - 0.7 * step / steps)
        logs -= stride * drift / (1 - 0.7 ** (step + 1)) / typical
    return np.exp(logs)


def _slopes(voters: Array, squares: Array, weights: Array, targets: Array) -> Array:
    """Of the squared error of the first rows' votes, by each coordinate's weight."""
    asked = voters[:_ASKED]
    pulls, totals = (asked * weights) @ voters.T, np.zeros(len(voters), f32)
    _pull(pulls, squares @ weights, np.array(targets.T, f32, order="C"), totals)
    return 2 * np.einsum("ij,ij->j", asked, pulls @ voters) - totals @ squares


@kernel(fastmath=True)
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
