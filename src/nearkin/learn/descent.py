"""Gradient descent on the soft leave-one-out vote, as in neighbourhood components analysis.

Each step looks at one batch of rows, so neither its time nor its memory grows with the table.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.answers import Targets
from nearkin.feedback import Advance
from nearkin.jit import kernel
from nearkin.learn.network import HIDDEN, Lesson, Network
from nearkin.learn.start import Start
from nearkin.space import Array
from nearkin.space.slots import Places, first_slots

_SMALLEST_BATCH, _LARGEST_BATCH = 384, 768  # Rows. A third of a full batch is put to the vote.
_DROPOUT = 0.1
_WARM_UP = 8
f32 = np.float32


def steps_for(rows: int, columns: int) -> int:
    """More rows bear more steps without overfitting. Each step of a wide table is dear, so it gets fewer."""
    return int(np.clip(3.2 * np.sqrt(rows), 60, np.clip(6000 / np.sqrt(columns), 150, 600)))


def occupancy(starts: Sequence[Start], places: Places) -> Array:
    """The share of the rows that each slot holds."""
    size = first_slots([start.axis for start in starts])[-1] + 1
    slots, fractions = places.slots[:20_000].ravel(), places.fractions[:20_000].ravel().clip(0, 1)
    return (
        (np.bincount(slots, 1 - fractions, size) + np.bincount(slots + 1, fractions, size)) * len(starts) / len(slots)
    )


def descend(
    starts: Sequence[Start], places: Places, targets: Targets, rows: Array, seed: int, advance: Advance
) -> Lesson:
    """Learn from `rows`, by Adam with a cosine schedule. A regression's targets come standardised."""
    rng = np.random.default_rng(seed)
    network = Network(starts, targets.classes, occupancy(starts, places), rng)
    targets = replace(targets, mass=((mass := targets.tempered()) / mass.mean()).astype(f32))
    (flat, gradient), rates, priors = network.blank(), _rates(network), _priors(network, 2 / len(rows))
    momentum, power = np.zeros((2, len(flat)), f32)
    full = int(np.clip(len(rows) // 3, _SMALLEST_BATCH, _LARGEST_BATCH))
    size, steps = min(len(rows), full), steps_for(len(rows), len(starts))
    # Random numbers are slow, so each step takes another window onto one mask.
    kept = ((rng.random((size + 256, HIDDEN)) > _DROPOUT) / (1 - _DROPOUT)).astype(f32)
    for step in range(1, steps + 1):
        batch, window = rows[rng.choice(len(rows), size, replace=False)], kept[rng.integers(256) :][:size]
        network.gradient(places.take(batch), targets.take(batch), min(size, full // 3), window, gradient)
        _add_priors(flat, network.flat, *priors)
        pace = min(1, step / _WARM_UP) * (1 + np.cos(np.pi * step / steps)) / 2
        unbiased = np.sqrt(1 - 0.95**step) / (1 - 0.9**step)
        _adam(network.flat, flat, momentum, power, rates, f32(pace * unbiased))
        advance(1)
    return network.lesson()


def _rates(network: Network) -> Array:
    flat, rates = network.blank()
    flat[:] = 0.02
    rates.bends[:] = 0.04 * network.pace
    rates.weights[:] = rates.gates[:] = rates.sharpness[:] = 0.08
    rates.inward[:] *= np.sqrt(10 / len(network.widths))  # The more inputs a unit sums, the less each may move.
    rates.direct[:] *= 0.5 * np.sqrt(10 / len(network.widths))
    return flat


def _priors(network: Network, strength: float) -> tuple[Array, Array, Array]:
    """Each number's pull towards the start: its stiffness, and how it gives way, by a root or by a square.

    The pull fades as rows grow, and has heavy tails, so that a real threshold can be sharp and a useless column can
    vanish.
    """
    (stiffness, stiff), (roots, rooted), (squares, squared) = (network.blank() for _ in range(3))
    stiff.bends[:] = np.where(network.on_line, 15, 7.5) * strength / network.pace
    stiff.weights[:] = stiff.gates[:] = 2 * strength
    stiff.inward[:] = stiff.outward[:] = strength
    stiff.direct[:] = 3 * strength
    rooted.bends[:] = 25 / network.pace
    squared.weights[:] = squared.gates[:] = 1
    return stiffness, roots, squares


@kernel
def _add_priors(gradient: Array, numbers: Array, stiffness: Array, roots: Array, squares: Array) -> None:
    for at in range(len(numbers)):
        square = numbers[at] * numbers[at]
        gradient[at] += stiffness[at] * numbers[at] / (np.sqrt(f32(1) + roots[at] * square) + squares[at] * square)


@kernel
def _adam(numbers: Array, gradient: Array, momentum: Array, power: Array, rates: Array, pace: np.float32) -> None:
    for at in range(len(numbers)):
        momentum[at] += f32(0.1) * (gradient[at] - momentum[at])
        power[at] += f32(0.05) * (gradient[at] * gradient[at] - power[at])
        numbers[at] -= pace * rates[at] * momentum[at] / np.sqrt(power[at] + f32(1e-14))
