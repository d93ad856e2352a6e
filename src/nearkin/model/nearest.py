"""The nearest known rows, one by one."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.feedback import note_total
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.placing import placed
from nearkin.model.request import Request
from nearkin.options import count
from nearkin.search import Index, Neighbors
from nearkin.spill import kept_like
from nearkin.tables import Table
from nearkin.threads import usable
from nearkin.wording import counted

_USUAL_K = 5


class Finder:
    def __init__(self, request: Request, fit: Fit) -> None:
        self._request, self._fit, self._threads = request, fit, usable(request.options.threads)

    def __len__(self) -> int:
        return len(self._fit.rows)

    @cached_property
    def rows(self) -> np.ndarray:
        """The known rows in the table's order, which is how equal distances are listed."""
        return kept_like(self._fit.rows, np.sort(self._fit.rows))

    @cached_property
    def index(self) -> Index:
        space = self._fit.space
        points = placed(space, self._request.table.frame, self.rows, self._threads)
        return space.metric.index(points.vectors, self._threads)

    def known(self, rows: pl.Series, view: Callable[[Table], pl.DataFrame]) -> pl.DataFrame:
        """Some known rows, as `view` shows a table."""
        return view(self._request.table)[rows]

    def wanted(self, k: int | None, available: int | None = None) -> int:
        """How many neighbours to list."""
        if k is not None:
            return count("k", k)
        usual = _USUAL_K if self._request.options.k == "auto" else int(self._request.options.k)
        return usual if available is None else max(1, min(usual, available))

    def search(self, new: Table | None, k: int, filters: Filters) -> Neighbors:
        """The places that filters leave over are at an endless distance."""
        table, space = self._request.table, self._fit.space
        sieve = filters.sieve(table, new).among(self.rows)
        points = space.encode((table if new is None else new).frame, self._threads)
        distances, found = sieve.nearest(self.index, space.metric, points, k)
        return Neighbors(distances, self.rows[found])

    def nearest(self, new: Table | None, k: int | None, filters: Filters | None = None) -> pl.DataFrame:
        """`query`, `rank` (from 1), `row` and `distance`. Filters may leave a query fewer than `k` rows, or none."""
        k = self.wanted(k, available := len(self) - (new is None))
        if k > available and not filters:
            raise NearkinError(f"k is {k}, but a row has only {counted(available, 'known row')} to be near.")
        distances, found = self.search(new, min(k + (new is None), len(self)), filters or Filters())
        queries, listed = np.arange(len(found)), np.isfinite(distances)
        if new is None:
            listed &= found != queries[:, None]
        ranks = np.cumsum(listed, axis=1)
        _note_short(ranks[:, -1], k)
        listed &= ranks <= k
        asked = np.repeat(queries, listed.sum(axis=1))
        return pl.DataFrame(
            {"query": asked, "rank": ranks[listed], "row": found[listed], "distance": distances[listed]}
        )


def _note_short(found: np.ndarray, k: int) -> None:
    """Tell of the rows that `found` fewer than `k` neighbours."""

    def wording(rows: np.ndarray) -> str:
        return f"The filters leave {counted(rows[0], 'row')} under {counted(k, 'neighbour')}, {rows[1]:,} with none."

    if (found < k).any():
        note_total("few neighbours", np.array([(found < k).sum(), (found == 0).sum()]), wording, warn=not found.all())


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
