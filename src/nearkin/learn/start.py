"""Where learning starts: each column's slots, laid out much as the plain distance would have them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.learn.wild import reined
from nearkin.space import Array, Column
from nearkin.space.columns import HOURS_A_DAY, Level, on_dial
from nearkin.space.slots import MOST_LEVELS, Axis, Knots, Levels, rounded

_MOST_SEGMENTS = 32
_DIAL_SEGMENTS = 8
_LEVEL_COORDINATES = 6
_WIDE = 100  # Columns. Past this a number gets one coordinate, not two, or each step would take too long.
_GRAIN = 2**-10  # Descent would magnify the last bits, which depend on units.


@dataclass(frozen=True)
class Start:
    axis: Axis
    points: Array
    """Slots x coordinates, centred on the known rows, and about 1 across."""
    plain: Array
    """The same under the plain distance, which a doubtful lesson is blended with."""
    emphasis: float = 1.0
    """The column's first weight."""


def starts(
    columns: Sequence[Column], frame: pl.DataFrame, levels: Mapping[str, Sequence[Level]], scale: str
) -> list[Start]:
    """`scale` is the plain distance: `standard`, or `range`, under which a column that seldom varies counts less."""
    numbers = {column.name: column.numbers(frame) for column in columns if column.kind != "category"}
    seen = {name: np.sort(reined(values[~np.isnan(values)])) for name, values in numbers.items()}
    emphasis = dict.fromkeys(seen, 1.0)
    if scale == "range" and seen:
        filling = np.array([v.std() / np.ptp(v) if len(v) and np.ptp(v) else 0.1 for v in seen.values()])
        emphasis = dict(zip(seen, rounded(filling / np.sqrt(np.mean(filling**2)), _GRAIN) + _GRAIN, strict=True))
    return [
        _number(column, seen[column.name], len(frame), len(columns) > _WIDE, emphasis[column.name])
        if column.name in seen
        else _category(column, frame, levels[column.name])
        for column in columns
    ]


def _number(column: Column, seen: Array, rows: int, wide: bool, emphasis: float) -> Start:
    """Knots at the quantiles, placed by a blend of z-score and rank, so that a long tail does not squash the rest."""
    distinct = np.unique(seen)
    if len(distinct) < 2:  # Only the gaps tell rows apart.
        only, points = distinct[0] if len(distinct) else 0.0, np.array([[0.0], [0], [0], [1]])
        return Start(Knots(column, only + np.array([-1, 0, 1]) * (abs(only) or 1)), points, points)
    segments, knots = int(np.clip(0.4 * np.sqrt(rows), 6, _MOST_SEGMENTS)), distinct
    if len(distinct) > segments + 1:
        knots = np.union1d(_evenly(seen, segments), _evenly(distinct, 4))
    if column.kind == "time":
        return _time(column, seen, knots, emphasis)
    mean, deviation = seen.mean(), seen.std()
    z = (knots - mean) / deviation
    ranks = (np.searchsorted(seen, knots, "left") + np.searchsorted(seen, knots, "right")) / 2

    def standardised(values: Array) -> Array:
        at_rows = np.interp(seen, knots, values)
        return (values - at_rows.mean()) / at_rows.std()

    line = standardised(z.clip(-6, 6) + standardised(ranks))
    if len(knots) == 2:  # A rare flag is not to outweigh all else.
        line *= min(1, 2 / (line[1] - line[0]))
    bends = len(seen) < rows or (len(knots) > 2 and not wide)
    points, plain = np.zeros((2, len(knots) + 3, 2))
    points[:-1, 0], plain[:-1, 0] = np.pad(line, 1, "edge"), np.pad(z, 1, "edge")
    points[-1, 1] = plain[-1, 1] = 1
    axis = Knots(column, np.r_[knots[0] - deviation, knots, knots[-1] + deviation])
    return Start(axis, rounded(points[:, : 1 + bends], _GRAIN), rounded(plain, _GRAIN), emphasis)


def _time(column: Column, seen: Array, knots: Array, emphasis: float) -> Start:
    """The knots go once round a dial, from the seam to the seam, so the line's two ends start at one point."""
    knots = np.union1d(knots, column.seam + np.linspace(0, HOURS_A_DAY, _DIAL_SEGMENTS + 1))
    at_rows, points = on_dial(seen), np.zeros((len(knots) + 3, 3))
    points[:-1, :2] = (on_dial(np.pad(knots, 1, "edge")).T - at_rows.mean(axis=1)) / np.sqrt(at_rows.var(axis=1).sum())
    points[-1, 2] = 1
    points = rounded(points, _GRAIN)
    return Start(Knots(column, np.r_[knots[0] - 1, knots, knots[-1] + 1]), points, points, emphasis)


def _evenly(values: Array, segments: int) -> Array:
    return values[np.arange(segments + 1) * (len(values) - 1) // segments]


def _category(column: Column, frame: pl.DataFrame, levels: Sequence[Level]) -> Start:
    """The commonest levels one-hot, and the others in random directions. Levels seen once share the spare slot."""
    counts = np.bincount(column.codes(frame, levels), minlength=len(levels))
    kept = np.flatnonzero(counts >= 2)[:MOST_LEVELS]
    width = int(np.clip(len(kept), 1, _LEVEL_COORDINATES))
    plain = np.random.default_rng(0).normal(size=(len(kept) + 1, width))
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    plain[:width] = np.eye(width)
    points = plain * np.where(np.arange(len(plain)) < width, 1, 0.5)[:, None]
    if len(kept) == 2 == len(levels):
        points = np.array([[0], [np.sqrt(2)], [0]])
    for layout in (points, plain):
        layout -= counts[kept] @ layout[:-1] / len(frame)
        layout[-1] = 0
    return Start(Levels(column, [levels[code] for code in kept]), rounded(points, _GRAIN), rounded(plain, _GRAIN))
