"""The nearest known rows, one by one."""

from functools import cached_property

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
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

    def nearest(self, new: Table | None, k: int | None) -> pl.DataFrame:
        """`query`, `rank` (from 1), `row` and `distance`."""
        available, asked_for = len(self.rows) - (new is None), self._request.options.k
        k = count("k", k) if k is not None else max(1, min(5, available)) if asked_for == "auto" else int(asked_for)
        if k > available:
            raise NearkinError(f"k is {k}, but a row has only {counted(available, 'known row')} to be near.")
        if new is None:
            queries, (distances, found) = self.rows, self.index.search(k=k)
        else:
            points = self._fit.space.encode(new.frame, self._threads)
            queries, (distances, found) = np.arange(len(new)), self.index.search(points.vectors, k)
            distances = self._fit.space.metric.reported(points, distances)
        ranks = np.tile(np.arange(1, k + 1), len(queries))
        return pl.DataFrame(
            {
                "query": np.repeat(queries, k),
                "rank": ranks,
                "row": self.rows[found].ravel(),
                "distance": distances.ravel(),
            }
        )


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
