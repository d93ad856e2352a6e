"""A latitude and a longitude as one point on the globe, where the date line and the poles are like anywhere else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.space.base import Metric, Points
from nearkin.space.columns import Array, Column, joint_name
from nearkin.space.parts import Block, Scaled

_RADIUS = 6371.0088  # Kilometres; the mean.


@dataclass(frozen=True)
class Place:
    """Three coordinates in kilometres, over one unit. A gap lies at the known rows' centre, one deviation off."""

    column: Column
    """The latitude, which owns the coordinates."""
    longitude: Column
    centre: Sequence[float]
    unit: float
    deviation: float
    has_gaps: bool

    @classmethod
    def fit(cls, latitude: Column, longitude: Column, frame: pl.DataFrame, scale: str, copies: Array | None) -> "Place":
        axes = pl.DataFrame(_on_globe(latitude, longitude, frame).T, list("xyz"), orient="row").fill_nan(None)
        fits = [Scaled.fit(Column(name, "number"), axes, scale, copies) for name in axes.columns]
        varying = [fit for fit in fits if axes[fit.column.name].drop_nulls().n_unique() > 1]
        unit, deviation = (
            float(np.linalg.norm([getattr(fit, size) for fit in varying])) or 1 for size in ("unit", "deviation")
        )
        latitude = replace(latitude, weight=longitude.weight) if latitude.weight == 1 else latitude
        centre = [fit.typical for fit in fits]
        return cls(latitude, longitude, centre, 1 if scale == "none" else unit, deviation, fits[0].has_gaps)

    @property
    def names(self) -> list[str]:
        name = joint_name(self.column.name, self.longitude.name)
        return [*(f"{name} [{axis}]" for axis in "xyz"), *[f"{name} is missing"] * self.has_gaps]

    @property
    def gap(self) -> int | None:
        return 3 if self.has_gaps else None

    def encode(self, frame: pl.DataFrame) -> Block:
        axes, size = _on_globe(self.column, self.longitude, frame), self.column.weight / self.unit
        gaps = np.isnan(axes[0])
        axes, step = np.where(gaps, 0, axes - np.array(self.centre)[:, None]) * size, gaps * (self.deviation * size)
        if self.has_gaps:
            return Block([slice(3), 3], [axes, step])
        return Block([slice(3)], [axes], step if gaps.any() else None)

    def widened(self, frame: pl.DataFrame) -> "Place":
        gaps = frame[self.column.name].has_nulls() or frame[self.longitude.name].has_nulls()
        return replace(self, has_gaps=self.has_gaps or gaps)


@dataclass(frozen=True)
class Partner:
    """A longitude, whose coordinates and share are its latitude's."""

    column: Column
    gap = None

    @property
    def names(self) -> list[str]:
        return []

    def encode(self, frame: pl.DataFrame) -> Block:
        return Block([], [])

    def widened(self, frame: pl.DataFrame) -> "Partner":
        return self


@dataclass(frozen=True)
class Kilometres(Metric):
    """For a place alone. The straight line through the globe is searched, and the way over its surface reported."""

    name: Any = "kilometres"

    @property
    def power(self) -> float:
        return 2

    def index(self, vectors: Any, threads: int) -> Any:
        return Metric().index(vectors, threads)

    def reported(self, points: Points, distances: Array) -> Array:
        lines = super().reported(points, distances) / (2 * _RADIUS)
        return 2 * _RADIUS * (np.arcsin(lines.clip(max=1)) + (lines - 1).clip(0))  # Only a gap is further than 1.


def _on_globe(latitude: Column, longitude: Column, frame: pl.DataFrame) -> Array:
    """Axes x rows; NaN where either is missing. 180 and -180, or 350 and -10, give the same bits."""
    north, east = latitude.numbers(frame), frame[longitude.name].cast(pl.Float64).to_numpy()
    longitude.numbers(frame)  # For its check.
    north, east = np.radians(north + 0 * east), np.radians(np.where(east >= 180, east - 360, east))
    across = np.where(np.abs(north) == np.pi / 2, 0, np.cos(north))
    return _RADIUS * np.stack([across * np.cos(east), across * np.sin(east), np.sin(north)])
