"""The nearest known rows, one by one."""

from functools import cached_property

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.request import Request
from nearkin.options import count
from nearkin.search import Index
from nearkin.tables import Table
from nearkin.threads import usable
from nearkin.wording import counted


class Finder:
    def __init__(self, request: Request, fit: Fit) -> None:
        self._request, self._fit, self._threads = request, fit, usable(request.options.threads)

    @cached_property
    def rows(self) -> np.ndarray:
        """The known rows in the table's order, which is how equal distances are listed."""
        return np.sort(self._fit.rows)

    @cached_property
    def index(self) -> Index:
        space = self._fit.space
        return space.metric.index(
            space.encode(self._request.table.frame[self.rows], self._threads).vectors, self._threads
        )

    def nearest(self, new: Table | None, k: int | None, filters: Filters | None = None) -> pl.DataFrame:
        """`query`, `rank` (from 1), `row` and `distance`. Filters may leave a query fewer than `k` rows, or none."""
        available, asked_for = len(self.rows) - (new is None), self._request.options.k
        k = count("k", k) if k is not None else max(1, min(5 if asked_for == "auto" else int(asked_for), available))
        table, space = self._request.table, self._fit.space
        sieve = (filters or Filters()).sieve(table, new).among(self.rows)
        if k > available and not sieve:
            raise NearkinError(f"k is {k}, but a row has only {counted(available, 'known row')} to be near.")
        frame = (table if new is None else new).frame
        queries = np.arange(len(frame))
        points, width = space.encode(frame, self._threads), min(k + (new is None), len(self.rows))
        distances, found = sieve.nearest(self.index, space.metric, points, width)
        found, listed = self.rows[found], np.isfinite(distances)
        if new is None:
            listed &= found != queries[:, None]
        ranks = np.cumsum(listed, axis=1)
        if short := int((ranks[:, -1] < k).sum()):
            none = int((ranks[:, -1] == 0).sum())
            note(
                f"The filters leave {counted(short, 'row')} under {counted(k, 'neighbour')}, {none:,} with none.",
                warn=none > 0,
            )
        listed &= ranks <= k
        asked = np.repeat(queries, listed.sum(axis=1))
        return pl.DataFrame(
            {"query": asked, "rank": ranks[listed], "row": found[listed], "distance": distances[listed]}
        )


def with_names(found: pl.DataFrame, name: str | None, asked: pl.DataFrame) -> pl.DataFrame:
    """With each query's own `id` cell, where there is one."""
    if name is None or name not in asked:
        return found
    return beside(found, asked[name][found["query"]].to_frame(f"query_{name}"))


def beside(*frames: pl.DataFrame) -> pl.DataFrame:
    """Frames side by side. A name that is taken already gets a number: the second X becomes X_2."""
    columns: dict[str, pl.Series] = {}
    for column in (column for frame in frames for column in frame):
        name, number = column.name, 1
        while name in columns:
            number += 1
            name = f"{column.name}_{number}"
        columns[name] = column
    return pl.DataFrame(columns)
