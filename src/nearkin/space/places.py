"""Quantities that go round. A place is a point on the globe, where the date line and the poles are like anywhere else.
A time of day is a point on a dial, where midnight is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.space.base import Metric, Points
from nearkin.space.columns import Array, Column, hours, joint_name, on_dial
from nearkin.space.parts import Block, Scaled

_RADIUS = 6371.0088  # Kilometres; the mean.


@dataclass(frozen=True)
class _Round(ABC):
    """Several coordinates over one unit. A gap lies at the known rows' centre, one deviation off."""

    column: Column
    centre: Sequence[float]
    unit: float
    deviation: float
    has_gaps: bool

    @staticmethod
    def _sizes(points: Array, scale: str, copies: Array | None) -> tuple[list[float], float, float, bool]:
        axes = pl.DataFrame(points.T, orient="row").fill_nan(None)
        fits = [Scaled.fit(Column(name, "number"), axes, scale, copies) for name in axes.columns]
        varying = [fit for fit in fits if axes[fit.column.name].drop_nulls().n_unique() > 1]
        unit, deviation = (
            float(np.linalg.norm([getattr(fit, size) for fit in varying])) or 1 for size in ("unit", "deviation")
        )
        return [fit.typical for fit in fits], 1 if scale == "none" else unit, deviation, fits[0].has_gaps

    @abstractmethod
    def _points(self, frame: pl.DataFrame) -> Array:
        """Axes x rows; NaN for a gap."""

    @property
    def _name(self) -> str:
        return self.column.name

    @property
    def names(self) -> list[str]:
        axes = (f"{self._name} [{axis}]" for axis in "xyz"[: len(self.centre)])
        return [*axes, *[f"{self._name} is missing"] * self.has_gaps]

    @property
    def gap(self) -> int | None:
        return len(self.centre) if self.has_gaps else None

    def encode(self, frame: pl.DataFrame) -> Block:
        axes, size = self._points(frame), self.column.weight / self.unit
        gaps = np.isnan(axes[0])
        axes, step = np.where(gaps, 0, axes - np.array(self.centre)[:, None]) * size, gaps * (self.deviation * size)
        if self.has_gaps:
            return Block([slice(len(axes)), len(axes)], [axes, step])
        return Block([slice(len(axes))], [axes], step if gaps.any() else None)

    def widened(self, frame: pl.DataFrame) -> Self:
        return replace(self, has_gaps=self.has_gaps or bool(np.isnan(self._points(frame)[0]).any()))


@dataclass(frozen=True)
class Dial(_Round):
    """Two coordinates in hours."""

    @classmethod
    def fit(cls, column: Column, frame: pl.DataFrame, scale: str, copies: Array | None) -> "Dial":
        return cls(column, *cls._sizes(on_dial(hours(frame[column.name])), scale, copies))

    def _points(self, frame: pl.DataFrame) -> Array:
        return on_dial(hours(frame[self.column.name]))


@dataclass(frozen=True)
class Place(_Round):
    """Three coordinates in kilometres, which the latitude owns."""

    longitude: Column

    @classmethod
    def fit(cls, latitude: Column, longitude: Column, frame: pl.DataFrame, scale: str, copies: Array | None) -> "Place":
        owner = replace(latitude, weight=longitude.weight) if latitude.weight == 1 else latitude
        return cls(owner, *cls._sizes(_on_globe(latitude, longitude, frame), scale, copies), longitude)

    def _points(self, frame: pl.DataFrame) -> Array:
        return _on_globe(self.column, self.longitude, frame)

    @property
    def _name(self) -> str:
        return joint_name(self.column.name, self.longitude.name)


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
