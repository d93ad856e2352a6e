"""The inner loops of a step of descent."""

import numpy as np

from nearkin.jit import kernel
from nearkin.space import Array

SOFTENING = 0.01  # Added under the root, where the gradient of a distance would be infinite at 0.
FORGIVENESS = 0.02  # Added under the logarithm, so that one mislabelled row cannot steer the descent.
f32 = np.float32


@kernel(fastmath=True, inline=True)
def least_of(values: Array) -> float:
    """Of float32 values from 0 up. They sort as their bits do, and only a minimum of integers is vectorised."""
    bits = values.view(np.int32)
    least = bits[0]
    for place in range(len(bits)):
        least = min(least, bits[place])
    return np.int32(least).view(np.float32)  # type: ignore[return-value]


@kernel(fastmath=True, inline=True)
def faded(excess: float) -> float:
    """exp(-x) as (1 - x/64)^64, which is vectorised, and stops short of the slow subnormal numbers."""
    weight = f32(1) - min(excess, f32(25)) * f32(1 / 64)  # type: ignore[operator]
    for _ in range(6):
        weight *= weight
    return weight


@kernel(fastmath=True)
def soft_vote(dots: Array, lengths: Array, values: Array, mass: Array, classify: bool, pulls: Array) -> float:
    """The loss when each asked row is answered by all the others, with weights exp(-distance), and its gradient.

    The asked rows come first among the candidates. `dots` holds their dot products, and is overwritten with twice
    the derivative of the loss by each squared distance. The loss is -log of the true class's share, or half the
    squared error; for that, `pulls` gains minus the derivative by each candidate's value.
    """
    asked, candidates = dots.shape
    weights, loss = np.empty(candidates, np.float32), 0.0
    for row in range(asked):
        line, truth, length = dots[row], values[row], lengths[row]
        for other in range(candidates):
            line[other] = np.sqrt(max(length + lengths[other] - f32(2) * line[other], f32(0)) + f32(SOFTENING))
        line[row] = 1e18
        nearest, total, answer = least_of(line), f32(0), f32(0)
        for other in range(candidates):
            weights[other] = weight = faded(line[other] - nearest) * mass[other]
            total += weight
            answer += weight * (f32(values[other] == truth) if classify else values[other])
        answer /= total
        if classify:
            loss -= mass[row] * np.log(answer + FORGIVENESS)
            slope = -mass[row] / (answer + f32(FORGIVENESS)) / total
        else:
            loss += mass[row] * (answer - truth) ** 2 / 2
            pulls[row] += mass[row] * (answer - truth)
            slope = mass[row] * (answer - truth) / total
        for other in range(candidates):
            vote, pull = f32(values[other] == truth) if classify else values[other], slope * weights[other]
            line[other] = pull * (answer - vote) / line[other]
            pulls[other] -= pull
    return loss


@kernel
def bend_lines(table: Array, spans: Array, turns: Array, occupancy: Array) -> None:
    """In each of the `spans` of slots, turn the rises from knot to knot into a line that is centred on the rows.

    `turns` is how far round a dial each slot is, or 0. Once round, a dial must be back where it began.
    """
    for line in range(len(spans)):
        first, end = spans[line, 0], spans[line, 1]
        for place in range(table.shape[1]):
            table[first, place] = 0
            for slot in range(first + 1, end):
                table[slot, place] += table[slot - 1, place]
            last, mean = table[end - 1, place], f32(0)
            for slot in range(first, end):
                table[slot, place] -= turns[slot] * last
                mean += table[slot, place] * occupancy[slot]
            for slot in range(first, end):
                table[slot, place] -= mean


@kernel
def unbend_lines(gradient: Array, spans: Array, turns: Array, occupancy: Array) -> None:
    """The transpose of `bend_lines`."""
    for line in range(len(spans)):
        first, end = spans[line, 0], spans[line, 1]
        for place in range(gradient.shape[1]):
            total = turned = f32(0)
            for slot in range(first, end):
                total += gradient[slot, place]
            for slot in range(first, end):
                gradient[slot, place] -= total * occupancy[slot]
                turned += turns[slot] * gradient[slot, place]
            gradient[end - 1, place] -= turned
            for slot in range(end - 2, first, -1):
                gradient[slot, place] += gradient[slot + 1, place]
            gradient[first, place] = 0


@kernel
def spread_back(slots: Array, fractions: Array, widths: Array, gradient: Array, table: Array) -> None:
    """The transpose of reading the cells' values side by side: add their `gradient` into `table`."""
    for row in range(slots.shape[0]):
        start = 0
        for column in range(slots.shape[1]):
            slot, fraction = slots[row, column], fractions[row, column]
            for place in range(widths[column]):
                table[slot, place] += (f32(1) - fraction) * gradient[row, start + place]
                table[slot + 1, place] += fraction * gradient[row, start + place]
            start += widths[column]
