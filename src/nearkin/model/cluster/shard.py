"""Some of the known rows, on a worker: an ordinary model of them, with the distance and classes of the whole."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers import Ballots
from nearkin.answers.merging import singly
from nearkin.feedback import collecting
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.nearest import Finder
from nearkin.model.polling import Pollster
from nearkin.model.request import Request
from nearkin.search import Neighbors
from nearkin.space import Array
from nearkin.tables import Table, concat, load_table


def joined(parts: list[Any]) -> Any:
    """Partitions are pandas frames from Dask, or Polars frames from Parquet files."""
    if isinstance(parts[0], pl.DataFrame):
        return pl.concat(parts, how="diagonal_relaxed")
    import pandas as pd

    return pd.concat(parts)


def rows_of(part: Any, rows: Array) -> Any:
    return part[rows] if isinstance(part, pl.DataFrame) else part.iloc[rows]


def typed(part: Any, request: Request) -> tuple[Table, Array]:
    """The rows, read as the sample's were, and which of them can vote."""
    with collecting(mute=True):
        table = replace(load_table(part, formats=request.formats), index=None)
    if request.target is None:
        return table, np.arange(len(table))
    table.require([request.target])
    return table, table.frame[request.target].is_not_null().arg_true().to_numpy().astype(np.int64)


def without_rows(request: Request, fit: Fit) -> tuple[Request, Fit]:
    """All that shards need of a model. Its table keeps only one row of each class, to name it."""
    examples = fit.target.examples if fit.target else np.zeros(0, np.int64)
    options = replace(request.options, threads=request.options.threads or 1)
    choice = fit.choice and replace(fit.choice, fold_spaces=(), learned_rows=0)
    target = fit.target and replace(fit.target, examples=np.arange(len(examples)))
    return (
        replace(request, table=replace(request.table.take(examples), index=None), options=options),
        replace(fit, rows=examples[:0], target=target, choice=choice, twins=None),
    )


def holding(request: Request, fit: Fit, table: Table, rows: Array) -> tuple[Request, Fit]:
    """A model `without_rows`, with these `rows` of a table as its known ones."""
    target = fit.target and replace(fit.target, examples=fit.target.examples + len(table))
    return replace(request, table=concat(table, request.table)), replace(fit, rows=rows, target=target)


class Shard:
    """Rows are numbered as in the whole table, where this shard's begin at `first`."""

    def __init__(self, first: int, request: Request, fit: Fit, *parts: Any) -> None:
        table, rows = typed(joined(list(parts)), request)
        self.first, self.length, self.voters = first, len(table), len(rows)
        self._request, self._fit = holding(request, fit, table, rows)
        self._open()

    def _open(self) -> None:
        self._finder = Finder(self._request, self._fit)
        self._pollster = Pollster(self._request, self._fit) if self._fit.target else None

    def count(self) -> int:
        return self.voters

    def ballots(self, new: Table, k: int, filters: Filters, selves: Array | None = None) -> list[Ballots]:
        """`selves` says which known row each new one is, in rising order. It does not vote for itself."""
        if not (self._pollster and self.voters):
            return []
        places = np.full(len(new), -1) if selves is None else selves - self.first
        is_own = (places >= 0) & (places < self.length)
        with collecting(mute=True):
            batches = self._pollster.ballots(new, np.flatnonzero(~is_own), k, filters)
            sent = [singly(replace(ballots, asked=rows), k) for rows, ballots, _, _ in batches]
            if is_own.any() and self.voters > 1:
                batches = self._pollster.ballots(None, places[is_own], k, filters)
                sent += [singly(replace(each, asked=places.searchsorted(rows)), k) for rows, each, _, _ in batches]
        return sent

    def candidates(self, new: Table, k: int, filters: Filters) -> Array:
        """The rows that are within the k-th place here for any of the new ones."""
        found = [np.zeros(0, np.int64)]
        if self._pollster and self.voters:
            with collecting(mute=True):
                for _, ballots, voters, _ in self._pollster.ballots(new, np.arange(len(new)), k, filters):
                    admitted = ballots.admitted(k, self._pollster.choice.rule.ties)
                    found += [voters.members(ballots, row, own)[0] for row, own in enumerate(admitted)]
        return self._fit.rows[np.unique(np.concatenate(found))] + self.first

    def search(self, new: Table, k: int, filters: Filters) -> Neighbors:
        if not self.voters:
            return Neighbors(np.zeros((len(new), 0)), np.zeros((len(new), 0), np.int64))
        with collecting(mute=True):
            distances, rows = self._finder.search(new, min(k, self.voters), filters)
        return Neighbors(distances, rows + self.first)

    def known(self, rows: Array) -> Table:
        """Those of these rows that it has."""
        return self._request.table.take(rows[(rows >= self.first) & (rows < self.first + self.length)] - self.first)

    def __sizeof__(self) -> int:
        """Dask goes by this to bring new rows to the shard, and not the shard to them."""
        return int(self._request.table.frame.estimated_size()) * 4

    def __getstate__(self) -> dict[str, Any]:
        """What was built from the rows is built again, rather than sent."""
        return {name: value for name, value in vars(self).items() if name not in ("_finder", "_pollster")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()
