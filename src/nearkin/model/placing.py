"""Rows' places in a space: as named columns for a user, or for the search, in memory or on disk."""

import numpy as np
import polars as pl

from nearkin.space import Array, FixedSpace, Points, Space
from nearkin.spill import is_mapped, on_disk
from nearkin.threads import in_threads

_VALUES_AT_ONCE = 2**22
_PLACED_TOGETHER, _TURNED_TOGETHER = 16_384, 2048  # Rows.


def coordinates(space: Space, frame: pl.DataFrame, columns: list[str], threads: int) -> list[pl.DataFrame]:
    """Each coordinate under its name, in the order of `columns`, and then the shared ones."""
    vectors = _by_column(space, frame, threads)
    places = {name: place for place, name in enumerate(columns)}
    owners, names = zip(*space.coordinates, strict=True)
    order = np.argsort([places.get(owner, len(places)) for owner in owners], kind="stable")
    return [pl.DataFrame({names[at]: vectors[:, at]}) for at in order]


def _by_column(space: Space, frame: pl.DataFrame, threads: int) -> Array:
    if isinstance(space, FixedSpace):  # It fills them that way round.
        vectors = space.encode(frame, threads).vectors
        return vectors if space.dense_type else vectors.toarray("F")
    vectors = np.empty((len(frame), len(space.coordinates)), space.dense_type, "F")

    def place(start: int) -> None:
        part = space.encode(frame[run := slice(start, start + _PLACED_TOGETHER)]).vectors
        for first in range(0, len(part), _TURNED_TOGETHER):  # So few stay in the processor's cache.
            vectors[run][first : first + _TURNED_TOGETHER] = part[first : first + _TURNED_TOGETHER]

    in_threads(place, range(0, len(frame), _PLACED_TOGETHER), threads)
    return vectors


def placed(space: Space, frame: pl.DataFrame, rows: Array, threads: int) -> Points:
    """Some rows of a frame. If their numbers are mapped, so are their coordinates, unless those are sparse."""
    frame, mapped = frame[:, space.columns], is_mapped(rows)
    scattered = len(rows) > _PLACED_TOGETHER and (np.diff(rows) < 0).any()
    if not (space.dense_type and (mapped or scattered)):
        return space.encode(frame[rows], threads)
    blank, width, step = np.empty, len(space.coordinates), _PLACED_TOGETHER
    if mapped:
        blank, step = on_disk, min(step, _VALUES_AT_ONCE // width + 1)  # type: ignore[assignment]
    points = Points(blank((len(rows), width), space.dense_type), blank(rows.shape, float))
    places = np.full(len(frame), -1)
    places[rows] = np.arange(len(rows))

    def place(start: int) -> None:  # In the table's order: picking cells at random takes longer than placing them.
        own = places[start : start + step]
        part = space.encode(frame[start : start + step].filter(wanted := own >= 0), threads)
        points.vectors[own[wanted]], points.trend[own[wanted]] = part.vectors, part.trend

    in_threads(place, range(0, len(frame), step), threads)
    return points
