"""The search for pairs: where rows lie for it, and the closest pairs that filters let through."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers.sieve import Sieve
from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.jobs.setting import Placed, Setting
from nearkin.search import Pairs
from nearkin.search.asking import Found
from nearkin.search.closest import closest_pairs
from nearkin.space import Array, FixedSpace, Metric, Points
from nearkin.wording import counted

_MOST_PAIRS = 10_000_000


def placed_for_pairs(setting: Setting, frames: list[pl.DataFrame]) -> list[Placed]:
    """Two gaps usually match. Those of a mostly empty row do not, or such rows would be the closest of all.

    Where there is text, what is sought is one thing entered twice. Text tells that far better than a number or a
    level does, so those count half; and a gap in it is no sign of another thing, so it counts less than other text.
    """
    space = setting.space
    filled = [sum(frame[name].is_not_null().to_numpy().astype(int) for name in space.columns) for frame in frames]
    thin: list[Any] = [2 * counts < np.quantile(filled[0], 0.9, method="higher") for counts in filled]
    if not (isinstance(space, FixedSpace) and space.metric.power):
        if rows := int(sum(map(np.sum, thin))):
            empty = counted(rows, "mostly empty row")
            note(f"Under this distance, {empty} can be near others merely for lack of cells to differ in.", warn=True)
        return [Placed(frame, space.encode(frame, setting.threads)) for frame in frames]
    lenient = setting.request.options.scale == "auto" and any(column.kind == "text" for column in space.sources)
    if lenient:
        halved = [replace(part, column=replace(part.column, weight=part.column.weight / 2)) for part in space.parts]
        parts = [part if part.column.kind == "text" else half for part, half in zip(space.parts, halved, strict=True)]
        space = replace(space, parts=parts)
    return [
        Placed(frame, space.encode(frame, setting.threads, aloof=aloof, lenient=lenient))
        for frame, aloof in zip(frames, thin, strict=True)
    ]


class Closest:
    """The rows of a second table are numbered on from the first's, and only they ask."""

    def __init__(self, setting: Setting, points: list[Points], sieve: Sieve) -> None:
        self._metric, self._sieve, self._asked = setting.space.metric, sieve, points[-1]
        known, self._offset = points[0], len(points[0]) * (len(points) > 1)
        self._plain = not (self._offset or sieve.marks) and known.beyond is None and type(self._metric) is Metric
        if known.beyond is not None:  # A known row's step beyond is one more coordinate, in which no asking row moves.
            step = np.linalg.norm(known.beyond, self._metric.power, axis=1)
            known, self._asked = _lifted(known, step), _lifted(self._asked, np.zeros(len(self._asked)))
        self._index = self._metric.index(known.vectors, setting.threads)

    def top(self, top: int | None) -> Pairs:
        rows, within = len(self._index), self._sieve.max_distance
        possible = rows * len(self._asked) if self._offset else rows * (rows - 1) // 2
        if not (wanted := min(top or possible, possible)):
            return Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        # How many pairs pass a filter is not known, so ask for more until fewer come.
        tried = min(wanted, max(rows // 4, 1000)) if self._sieve else wanted
        while tried <= _MOST_PAIRS:
            if self._plain:
                found = self._index.pairs(tried, radius=within)
            else:
                found = closest_pairs(self._ask, self._offset + len(self._asked), tried, within)
            if len(found.first) < tried or tried == wanted:
                return found._replace(second=found.second - self._offset)
            tried = min(wanted, 8 * tried)
        raise NearkinError("That would be millions of pairs. Ask for fewer with --top or --max-distance.")

    def _ask(self, rows: Array, radius: float, k: int) -> Found:
        asks, sieve, counts = rows >= self._offset, self._sieve, np.zeros(len(rows), np.int64)
        if sieve.allowed is not None and not self._offset:
            asks &= sieve.allowed[rows]
        asked = rows[asks] - self._offset
        sieve = replace(sieve.asking(asked), max_distance=radius)
        distances, found = sieve.nearest(self._index, self._metric, self._asked.take(asked), min(k, len(self._index)))
        near = np.isfinite(distances)
        counts[asks] = near.sum(axis=1)
        return Found(counts, distances[near], found[near])


def _lifted(points: Points, values: Array) -> Points:
    values = values[:, None].astype(points.vectors.dtype)
    if isinstance(points.vectors, np.ndarray):
        return replace(points, vectors=np.hstack([points.vectors, values]))
    from scipy.sparse import hstack

    return replace(points, vectors=hstack([points.vectors, values], "csr"))
