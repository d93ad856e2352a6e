"""How much each column should count in finding the rows that one column is filled from.

A table may have a hundred columns to fill, so this is a far lighter lesson than a fit's: one weight for each column,
and a few steps down the error of a soft leave-one-out vote.
"""

import numpy as np

from nearkin.space import Array

_STEPS, _ASKED, _VOTERS = 24, 128, 768
_FIRST_STRIDE = 0.45  # In the logarithm of a weight.
_FULL_LESSON = 600  # Rows. With fewer, the strides shorten, since more of what is seen is chance.


def relevance(coordinates: Array, owners: Array, targets: Array) -> Array:
    """The weight of each owner's squared differences. Rows are in canonical order; `targets` has a row for each."""
    rows, count = len(coordinates), owners.max() + 1
    logs, drift, size = np.full(count, np.log(4 / count)), np.zeros(count), np.zeros(count)
    for step in range(_STEPS):
        batch = (step * _ASKED + np.arange(min(rows, _VOTERS))) % rows
        weights = np.exp(logs)
        slopes = np.bincount(owners, _slopes(coordinates[batch], weights[owners], targets[batch])) * weights
        drift, size = 0.7 * drift + 0.3 * slopes, 0.9 * size + 0.1 * slopes**2
        # Each weight by its own typical slope, but one whose slopes are next to nothing does not wander.
        typical = np.sqrt((size + 0.02 * np.mean(size)) / (1 - 0.9 ** (step + 1))) + 1e-12
        stride = _FIRST_STRIDE * min(1, rows / _FULL_LESSON) ** 0.5 * (1 - 0.7 * step / _STEPS)
        logs -= stride * drift / (1 - 0.7 ** (step + 1)) / typical
    return np.exp(logs)


def _slopes(voters: Array, weights: Array, targets: Array) -> Array:
    """Of the squared error of the first rows' votes, by each coordinate's weight."""
    asked, weights = voters[:_ASKED], weights.astype(np.float32)
    shares = (2 * asked * weights) @ voters.T
    shares -= voters**2 @ weights
    np.fill_diagonal(shares, -np.inf)
    shares -= shares.max(axis=1, keepdims=True)
    np.exp(np.maximum(shares, -40, out=shares), out=shares)  # Smaller shares would be subnormal, and slow.
    shares /= shares.sum(axis=1, keepdims=True)
    answers = shares @ targets
    errors = answers - targets[:_ASKED]
    pulls = errors @ targets.T if targets.shape[1] > 1 else errors * targets.T
    pulls -= (errors * answers).sum(axis=1, keepdims=True)
    pulls *= shares
    return 2 * (asked * (pulls @ voters)).sum(axis=0) - pulls.sum(axis=0) @ voters**2
