"""Rows' places in a space: as named columns for a user, or for the search, in memory or on disk."""

import numpy as np
import polars as pl

from nearkin.space import Array, Points, Space
from nearkin.spill import is_mapped, on_disk
from nearkin.threads import in_threads

_VALUES_AT_ONCE = 2**22
_TURNED_TOGETHER = 2048  # Rows.


def coordinates(space: Space, frame: pl.DataFrame, columns: list[str], threads: int) -> list[pl.DataFrame]:
    """Each coordinate under its name, in the order of `columns`, and then the shared ones."""
    vectors = space.encode(frame, threads).vectors
    vectors = vectors.toarray() if hasattr(vectors, "toarray") else vectors
    if not vectors.flags.f_contiguous:  # Turned in blocks, which stay in the processor's cache.
        by_row, vectors = vectors, np.empty_like(vectors, order="F")
        blocks = [slice(start, start + _TURNED_TOGETHER) for start in range(0, len(frame), _TURNED_TOGETHER)]
        in_threads(lambda rows: np.copyto(vectors[rows], by_row[rows]), blocks, threads)
    places = {name: place for place, name in enumerate(columns)}
    owners, names = zip(*space.coordinates, strict=True)
    order = np.argsort([places.get(owner, len(places)) for owner in owners], kind="stable")
    return [pl.DataFrame({names[at]: vectors[:, at]}) for at in order]


def placed(space: Space, frame: pl.DataFrame, rows: Array, threads: int) -> Points:
    """Some rows of a frame. If their numbers are mapped, so are their coordinates, unless those are sparse."""
    frame = frame[:, space.columns]
    if not is_mapped(rows) or not isinstance(first := space.encode(frame[rows[:1]]).vectors, np.ndarray):
        return space.encode(frame[rows], threads)
    points = Points(on_disk((len(rows), first.shape[1]), first.dtype), on_disk(rows.shape, float))
    order, step = np.argsort(rows), max(1, _VALUES_AT_ONCE // max(first.shape[1], frame.width))
    for start in range(0, len(rows), step):  # In the table's order, so that it is read just once.
        run = order[start : start + step]
        part = space.encode(frame[rows[run]], threads)
        points.vectors[run], points.trend[run] = part.vectors, part.trend
    return points
