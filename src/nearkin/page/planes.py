"""Two ways to lay rows out flat: on their own one or two columns, or by projecting the model's space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin.page.text import amount, short
from nearkin.space import Array, Column, FixedSpace, Metric, Space
from nearkin.space.columns import DEGREES, MICROSECONDS_A_DAY, Level
from nearkin.wording import percent

SHAPE = np.array([8, 7])  # The map's width to its height.
_MARGIN = 0.05
_MOST_LEVELS = 8
_MOST_COORDINATES = 1000


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[tuple[float, str]] = ()
    """Like every place on the map, from 0 to 1."""
    named: bool = False
    """Whether the ticks are names, which may be cut short."""


@dataclass(frozen=True)
class Ruler:
    """A column along one side of the map. Levels take a stretch each, and gaps lie in a strip before the values."""

    column: Column
    levels: Sequence[Level]
    samples: pl.Series
    """A cell for each level; else none, but of the column's type."""
    low: float
    high: float
    gap: float | None = None

    @classmethod
    def of(cls, column: Column, frame: pl.DataFrame) -> "Ruler | None":
        cells = frame[column.name]
        if column.kind in ("number", "date", *DEGREES):
            numbers = column.numbers(frame)
            if (gaps := np.isnan(numbers)).all():
                return None
            low, high = np.nanmin(numbers), np.nanmax(numbers)
            margin = _MARGIN * ((high - low) or abs(high) or 1)
            gap = low - 2 * margin if gaps.any() else None
            return cls(column, [], cells.clear(), (low if gap is None else gap) - margin, high + margin, gap)
        if column.kind not in ("category", "boolean", "ordered") or cells.n_unique() > _MOST_LEVELS:
            return None
        levels = [*column.order, *[None] * cells.has_nulls()] if column.order else column.levels(frame)
        codes = column.codes(frame, levels)
        present, firsts = np.unique(codes, return_index=True)
        return cls(column, [levels[code] for code in present], cells[firsts], -0.5, len(present) - 0.5)

    def place(self, frame: pl.DataFrame, scatter: Array) -> Array:
        """`scatter` parts the rows that share a level."""
        if self.levels:
            return self._scaled(self.column.codes(frame, self.levels) + scatter)
        return self._scaled(np.nan_to_num(self.column.numbers(frame), nan=self.gap or 0))

    def cells(self, places: Array) -> pl.Series:
        """What a row at each of these places would hold."""
        values = self.low + places * (self.high - self.low)
        if self.levels:
            return self.samples[values.round().astype(int)]
        if self.gap is not None:
            values[values < 2 * self.gap - self.low] = np.nan
        cells = pl.Series(self.column.name, self._on_globe(values), nan_to_null=True)
        if self.column.kind == "date":
            return (cells * MICROSECONDS_A_DAY).cast(pl.Int64).cast(pl.Datetime("us"))
        return cells

    @property
    def axis(self) -> Axis:
        if self.levels:
            ticks = [
                (float(at), short(level or "gap", min(14, 64 // len(self.levels))))
                for at, level in enumerate(self.levels)
            ]
        elif self.gap is None:
            ticks = self._round_ticks(self.low)
        else:
            ticks = [(self.gap, "gap"), *self._round_ticks(self.gap + 0.14 * (self.high - self.low))]
        placed = [(float(self._scaled(at)), text) for at, text in ticks]
        return Axis(short(self.column.name, 40), placed, named=bool(self.levels))

    def _round_ticks(self, start: float) -> list[tuple[float, str]]:
        span, dates = self.high - self.low, self.column.kind == "date"
        long = dates or max(-self.low, self.high) > 1e6  # Long labels need more room, at the ends too.
        least, end = (span / 3.5, 0.14 * span) if long else (span / 6, 0.03 * span)
        step = next(step for step in 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10]) if step >= least)
        values = np.arange(np.ceil(max(start, self.low + end) / step), (self.high - end) / step) * step + 0.0
        if dates:
            stamps = (values * MICROSECONDS_A_DAY).astype("datetime64[us]")
            return list(zip(values, np.datetime_as_string(stamps, "D" if step >= 1 else "m"), strict=True))
        return [(value, amount(self._on_globe(value), 10)) for value in values]

    def _on_globe(self, values: Any) -> Any:
        """The map's margin may reach past a pole, and a longitude's line past the date line."""
        if self.column.kind == "longitude":
            return (values + 180) % 360 - 180
        return np.clip(values, -90, 90) if self.column.kind == "latitude" else values

    def _scaled(self, values: Any) -> Array:
        return (values - self.low) / (self.high - self.low)


def on_rulers(rulers: Sequence[Ruler], frame: pl.DataFrame) -> Array:
    """With only one ruler, rows are spread at random up the other side."""
    scatter = np.random.default_rng(0).uniform(-0.36, 0.36, (len(frame), 2))
    places = 0.5 + scatter
    for side, ruler in enumerate(rulers):
        places[:, side] = ruler.place(frame, scatter[:, side])
    return places


def projected(space: Space, frame: pl.DataFrame, typical: int) -> tuple[Array, list[Axis], float]:
    """The rows on the two principal directions of the first `typical`, both to one scale; the two axes; and the
    share of the variance that they hold."""
    if space.metric.name == "gower":  # Its own coordinates are codes. These are the nearest thing to its space.
        space = FixedSpace.fit(space.sources, frame, "range", Metric("manhattan"))
    vectors = space.encode(frame).vectors.astype(np.float64)
    if space.metric.name == "cosine":
        vectors = vectors * (1 / np.sqrt((vectors**2).sum(axis=1)).clip(1e-300))[:, None]
    if sparse := hasattr(vectors, "toarray"):
        vectors = vectors.tocsr()
        variances = (vectors[:typical] ** 2).mean(axis=0) - vectors[:typical].mean(axis=0) ** 2
    else:
        variances = vectors[:typical].var(axis=0)
    widest = np.argsort(-variances, kind="stable")[:_MOST_COORDINATES]
    centred = vectors[:, widest].toarray() if sparse else vectors[:, widest]
    centred = np.pad(centred - centred[:typical].mean(axis=0), ((0, 0), (0, 1)))  # So that there are two directions.
    held, directions = (part[..., :-3:-1] for part in np.linalg.eigh(centred[:typical].T @ centred[:typical] / typical))
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    shares = (held / (variances.sum() or 1)).clip(0, 1)

    flat = centred @ directions
    flat -= (flat.min(axis=0) + flat.max(axis=0)) / 2
    extent = (np.ptp(flat, axis=0) / SHAPE).max() * (1 + 2 * _MARGIN) or 1
    named = {space.columns[at]: feature for feature, places in space.features.items() for at in places}
    owners = np.array([named.get(owner or "") for owner, _ in space.coordinates], object)[widest]
    axes = [
        Axis(f"{percent(share)} of the spread{_mostly(owners, direction[:-1] ** 2)}")
        for share, direction in zip(shares, directions.T, strict=True)
    ]
    return 0.5 + flat / (extent * SHAPE), axes, float(shares.sum())


def _mostly(owners: Array, parts: Array) -> str:
    """The one or two columns that make up most of a direction, if so few do."""
    totals = {owner: parts[owners == owner].sum() for owner in dict.fromkeys(owners) if owner is not None}
    leading = sorted(totals, key=lambda owner: -totals[owner])
    for few in (leading[:1], leading[:2]):
        if sum(totals[owner] for owner in few) > 0.6:
            return f", mostly {short(' and '.join(few), 24)}" if len(few) == 1 or len("".join(few)) < 20 else ""
    return ""
