"""What every space has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.search import Index
from nearkin.space.columns import Array as Array
from nearkin.space.columns import Column, joint_name, places_among
from nearkin.threads import single_blas

_NO_SPREAD = 1e-11  # Of a standardised direction's variance; less is rounding.


@dataclass(frozen=True)
class Metric:
    name: Any = "euclidean"
    p: float | None = None

    @property
    def power(self) -> float | None:
        """The exponent, for a metric of the Minkowski family."""
        return {"euclidean": 2, "manhattan": 1, "cityblock": 1, "chebyshev": np.inf, "minkowski": self.p or 2}.get(
            self.name
        )

    def index(self, vectors: Any, threads: int) -> Index:
        options: dict[str, Any] = {} if self.p is None else {"p": self.p}
        if self.name in ("mahalanobis", "seuclidean") and not options:
            options = _spread(_dense(vectors), full=self.name == "mahalanobis")
        return Index(vectors, self.name, threads=threads, **options)

    def check(self) -> None:
        """Refuse a misspelt name now, and not at the first search."""
        if self.name == "haversine":
            raise NearkinError(
                "haversine needs a latitude and a longitude, and no other column. Name them with --columns and --kinds."
            )
        if self.name != "euclidean" and not callable(self.name):
            self.index(np.eye(3)[:, :2], 1)

    def reported(self, points: "Points", distances: Array) -> Array:
        """These rows' distances from the index, each with its row's step beyond added."""
        if points.beyond is None or (power := self.power) is None:
            return distances
        step = np.linalg.norm(points.beyond, power, axis=1, keepdims=True)
        joined = np.linalg.norm(np.stack(np.broadcast_arrays(distances, step)), power, axis=0)
        return np.where(step > 0, joined, distances)


@dataclass(frozen=True)
class Points:
    """Rows, placed in a space."""

    vectors: Any
    """A dense array, or a sparse matrix where a category has very many levels."""
    trend: Array
    """The target's general level at each row. A regression adjusts a neighbour by the difference."""
    beyond: Array | None = None
    """Per row and column, a step in a direction where no known row goes: a first gap, or an unseen level. It
    lengthens all of that row's distances alike, so it needs no coordinate in the index."""

    def __len__(self) -> int:
        return len(self.trend)

    def take(self, rows: Any) -> "Points":
        return Points(self.vectors[rows], self.trend[rows], None if self.beyond is None else self.beyond[rows])


class Space(ABC):
    metric: Metric

    @property
    @abstractmethod
    def sources(self) -> list[Column]:
        """The columns that count, in the order of their coordinates."""

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.sources]

    @property
    def features(self) -> dict[str, list[int]]:
        """What has a share of a distance, with its places in `columns`: a column, or a latitude and its longitude."""
        places = {name: [place] for place, name in enumerate(self.columns)}
        for latitude, longitude in places_among(self.sources).items():
            places[joint_name(latitude, longitude.name)] = places.pop(latitude) + places.pop(longitude.name)
        return places

    def by_feature(self, terms: Array) -> Array:
        """Columns' terms, summed for each of the `features`."""
        if len(features := self.features) == terms.shape[1]:
            return terms
        return np.column_stack([terms[:, places].sum(axis=1) for places in features.values()])

    @property
    @abstractmethod
    def coordinates(self) -> list[tuple[str | None, str]]:
        """Each coordinate's column (None where several feed it) and name."""

    @property
    @abstractmethod
    def dense_type(self) -> type | None:
        """The type of the coordinates, or None where they come as a sparse matrix."""

    @abstractmethod
    def encode(self, frame: pl.DataFrame, threads: int = 1) -> Points:
        """Place rows. A row's place does not depend on the other rows."""

    @abstractmethod
    def terms(self, first: pl.DataFrame, second: pl.DataFrame) -> Array | None:
        """For each pair of rows, each column's term of their distance (a square, for Euclidean), where the metric
        has terms. `second` holds known rows."""

    @abstractmethod
    def widened(self, frame: pl.DataFrame) -> Self:
        """The same distance, with a coordinate for whatever these rows have that no known row had."""

    def importance(self, frame: pl.DataFrame) -> dict[str, float]:
        """Each column's share of the distance between typical known rows, largest first."""
        frame = frame.head(500)
        others = frame[np.roll(np.arange(len(frame)), 1)]
        if (terms := self.terms(frame, others)) is None:
            return {}
        shares = as_shares(terms.sum(axis=0, keepdims=True))[0]
        return {self.columns[place]: float(shares[place]) for place in np.argsort(-shares, kind="stable")}


def _spread(vectors: Array, *, full: bool) -> dict[str, Array]:
    """SciPy's V or VI. A table's coordinates need not vary freely: a category's always sum to 1. In a direction where
    no known rows differ, the spread counts as 1, which changes no distance between them."""
    centred, degrees = vectors - vectors.mean(axis=0, dtype=np.float64), max(1, len(vectors) - 1)
    variances = np.where(np.ptp(vectors, axis=0) > 0, (centred**2).sum(axis=0) / degrees, 1)
    if not full:
        return {"V": variances}
    centred /= (deviations := np.sqrt(variances))
    with single_blas():
        spreads, directions = np.linalg.eigh(centred.T @ centred / degrees)
        whitening = directions / np.sqrt(np.where(spreads > _NO_SPREAD, spreads, 1)) / deviations[:, None]
        return {"VI": whitening @ whitening.T}


def as_shares(terms: Array) -> Array:
    totals = terms.sum(axis=1, keepdims=True)
    return terms / np.where(totals > 0, totals, 1)


def column_terms(first: Points, second: Points, widths: list[int], metric: Metric) -> Array | None:
    """The terms of the leading coordinates, of which each column owns `widths` in turn."""
    power, (ours, theirs) = metric.power, (first.vectors, second.vectors)
    if metric.name == "cosine":
        power, ours, theirs = 2, _unit(ours), _unit(theirs)
    if power is None:
        return None
    differences = abs(ours.astype(np.float64) - theirs)
    steps = [points.beyond for points in (first, second) if points.beyond is not None and metric.power]
    terms = np.zeros((len(first), len(widths)))
    for place, (end, width) in enumerate(zip(np.cumsum(widths), widths, strict=True)):
        if (block := differences[:, end - width : end]).shape[1]:
            terms[:, place] = _dense(block.max(axis=1) if power == np.inf else (block**power).sum(axis=1))
    if power == np.inf:
        terms = np.max([terms, *steps], axis=0)
        return terms * (np.arange(len(widths)) == terms.argmax(axis=1)[:, None])
    return terms + sum(step**power for step in steps)


def _dense(values: Any) -> Array:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _unit(vectors: Any) -> Any:
    lengths = np.sqrt(_dense((vectors**2).sum(axis=1)))
    scaled = vectors * (1 / np.where(lengths > 0, lengths, 1))[:, None]
    return scaled.tocsr() if hasattr(scaled, "tocsr") else scaled
