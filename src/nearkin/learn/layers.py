"""A batch of rows through the layers and back, in one compiled call, so that lessons can run side by side.

    units:    the hidden layer | the inputs, gated | 1
    outputs:  the shared coordinates | the direct guess
    points:   the shared coordinates | the inputs, weighted | 1

The direct guess gives the hidden layer an early, clear signal. In a regression it is also the trend.
"""

from typing import NamedTuple

import numpy as np

from nearkin.jit import kernel
from nearkin.learn.gradients import soft_vote
from nearkin.learn.products import product
from nearkin.space import Array

HIDDEN = 64
SHARED = 8
_GUESS_WEIGHT = 0.3  # Of the direct guess's loss, beside the vote's.
_ADJUST = 0.7  # Were the whole trend taken off, a column that it explains would not need to count as near.
f32 = np.float32


class Batch(NamedTuple):
    inputs: Array
    values: Array
    """Class codes or standardised amounts, as float32."""
    mass: Array
    kept: Array
    """The hidden layer's dropout."""
    asked: int
    """How many rows, from the first, are put to the vote."""
    classify: bool


@kernel(fastmath=True)
def through_layers(
    batch: Batch, weights: Array, gates: Array, inward: Array, outward: Array
) -> tuple[float, Array, Array, Array, Array]:
    """The loss, and its gradients: by the inputs, by the logarithms of `weights` and `gates`, and by the layers."""
    inputs, kept, (rows, own) = batch.inputs, batch.kept, batch.inputs.shape
    units, points = np.empty((rows, HIDDEN + own + 1), f32), np.empty((rows, SHARED + own + 1), f32)
    for row in range(rows):
        for at in range(own):
            units[row, HIDDEN + at], points[row, SHARED + at] = (
                inputs[row, at] * gates[at],
                inputs[row, at] * weights[at],
            )
        units[row, -1] = points[row, -1] = 1
    hidden = product(units[:, HIDDEN:], inward)
    for row in range(rows):
        for at in range(HIDDEN):
            units[row, at] = max(hidden[row, at], f32(0)) * kept[row, at]
    outputs = product(units, outward)
    for row in range(rows):
        for at in range(SHARED):
            points[row, at] = outputs[row, at]

    loss = _loss(batch, points, outputs)
    by_points, by_outputs, by_hidden = points, outputs, hidden

    by_units = product(by_outputs, outward.T)
    for row in range(rows):
        for at in range(HIDDEN):
            by_hidden[row, at] = by_units[row, at] * kept[row, at] * f32(hidden[row, at] > 0)
    by_inputs, by_factors = product(by_hidden, inward[:-1].T), np.zeros((2, own), f32)
    for row in range(rows):
        for at in range(own):
            weighted = by_points[row, SHARED + at] * weights[at]
            gated = (by_inputs[row, at] + by_units[row, HIDDEN + at]) * gates[at]
            by_factors[0, at] += weighted * inputs[row, at]
            by_factors[1, at] += gated * inputs[row, at]
            by_inputs[row, at] = weighted + gated
    return loss, by_inputs, by_factors, product(units[:, HIDDEN:].T, by_hidden), product(units.T, by_outputs)


@kernel(fastmath=True, no_cpython_wrapper=True)
def _loss(batch: Batch, points: Array, outputs: Array) -> float:
    """Overwrites `points` and `outputs` with its gradients by them. Squared errors enter by their logarithm, so that
    they keep their strength against the priors as they shrink."""
    _, truths, mass, _, asked, classify = batch
    rows, width = points.shape
    values, lengths, pulls = np.empty(rows, f32), np.empty(rows, f32), np.zeros(rows, f32)
    for row in range(rows):
        length = f32(0)
        for at in range(width):
            length += points[row, at] * points[row, at]
        lengths[row], values[row] = length, truths[row] - (0 if classify else _ADJUST * outputs[row, SHARED])
    pairs = product(points[:asked], points.T)
    loss, strength = soft_vote(pairs, lengths, values, mass, classify, pulls) / asked, 1 / asked
    if classify:
        loss += _guess_classes(outputs, truths, mass)
    else:
        voted, guessed = 2 * loss + 1e-3, 1e-3
        for row in range(rows):
            guessed += mass[row] * (truths[row] - outputs[row, SHARED]) ** 2 / rows
        loss, strength = (np.log(voted) + _GUESS_WEIGHT * np.log(guessed)) / 2, strength / voted
        for row in range(rows):
            miss = (truths[row] - outputs[row, SHARED]) * mass[row]
            outputs[row, SHARED] = pulls[row] * _ADJUST * strength - miss * _GUESS_WEIGHT / rows / guessed
    # Each pair moves both its rows along their difference. The column of ones gets the sums in the same product.
    sums, own_sums = product(pairs.T, points[:asked]), product(pairs, points)
    for row in range(rows):
        for at in range(width if row < asked else 0):
            sums[row, at] += own_sums[row, at]
        total = sums[row, -1]
        for at in range(width):
            points[row, at] = (total * points[row, at] - sums[row, at]) * f32(strength)
        for at in range(SHARED):
            outputs[row, at] = points[row, at]
    return loss


@kernel(fastmath=True, no_cpython_wrapper=True)
def _guess_classes(outputs: Array, truths: Array, mass: Array) -> float:
    """The cross-entropy of the direct guess, which is overwritten with its gradient. The last class is all the rest."""
    loss = 0.0
    for row in range(len(outputs)):
        guess, strength = outputs[row, SHARED:], f32(mass[row] * _GUESS_WEIGHT / len(outputs))
        truth, most, total = min(int(truths[row]), len(guess) - 1), guess[0], f32(0)
        for at in range(len(guess)):
            most = max(most, guess[at])
        for at in range(len(guess)):
            guess[at] = np.exp(guess[at] - most)
            total += guess[at]
        loss -= strength * np.log(guess[truth] / total + f32(1e-30))
        for at in range(len(guess)):
            guess[at] = (guess[at] / total - f32(at == truth)) * strength
    return loss
