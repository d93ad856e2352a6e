"""A model whose known rows lie on the workers. Every shard is asked, and what they find is merged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl

from nearkin import workers
from nearkin.answers.merging import Slips, merged
from nearkin.errors import NearkinError
from nearkin.feedback import collecting
from nearkin.model.cluster.shard import Shard, without_rows
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.inspection import Inspection
from nearkin.model.model import Model
from nearkin.model.nearest import Finder, note_short
from nearkin.model.polling import Pollster
from nearkin.model.request import Request
from nearkin.space import Array
from nearkin.tables import Table, concat
from nearkin.wording import counted

_ROWS_AT_ONCE = 65_536

Canvass = Callable[[Table, int, Filters], list[list[Slips]]]


@dataclass(frozen=True)
class Shards:
    client: Any
    futures: list[Any]
    voters: int

    def ask(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        return workers.ask(self.client, question, ((future, *arguments) for future in self.futures))

    def canvass(self, new: Table, k: int, filters: Filters) -> list[list[Slips]]:
        return self.ask(Shard.slips, new, k, filters)


def _messages(new: Table, wanted: Array) -> Iterator[tuple[Array, Table]]:
    """Some rows in runs that are small enough to send, without their cells."""
    row_bytes = int(new.frame.estimated_size()) // max(1, len(new)) + 16 * new.frame.width
    step = max(1, min(_ROWS_AT_ONCE, workers.MESSAGE_BYTES // row_bytes))
    for start in range(0, len(wanted), step):
        yield (rows := wanted[start : start + step]), replace(new, cells=new.frame, index=None).take(rows)


class _Pollster(Pollster):
    def __init__(self, request: Request, fit: Fit, canvass: Canvass) -> None:
        super().__init__(request, fit)
        self._canvass = canvass

    def ballots(self, new: Any, wanted: Array, k: int, filters: Filters) -> Iterator[Any]:
        for rows, table in self._runs(new, wanted):
            for ballots in merged(self._canvass(table, k, filters), len(self.target.examples)):
                yield rows[ballots.asked], ballots.within(k), None, self._fit.space

    _runs = staticmethod(_messages)


class _Counter(_Pollster):
    """For a partition whose slips are all in."""

    @staticmethod
    def _runs(new: Table, wanted: Array) -> Iterator[tuple[Array, Table]]:
        yield wanted, new


class _Finder(Finder):
    def __init__(self, request: Request, fit: Fit, shards: Shards) -> None:
        super().__init__(request, fit)
        self._shards = shards

    def nearest(self, new: Any, k: int | None, filters: Filters | None = None) -> pl.DataFrame:
        k, filters = self.wanted(k, self._shards.voters), filters or Filters()
        if k > self._shards.voters and not filters:
            raise NearkinError(f"k is {k}, but there are only {counted(self._shards.voters, 'known row')} to be near.")
        runs = [pl.DataFrame(schema={"query": pl.Int64, "rank": pl.Int64, "row": pl.Int64, "distance": pl.Float64})]
        for rows, table in _messages(new, np.arange(len(new))):
            found = pl.concat(each for each in self._shards.ask(Shard.nearest, table, k, filters) if each is not None)
            ranks = pl.int_range(1, pl.len() + 1).over("query")
            found = found.sort("query", "distance", "row").with_columns(pl.col("query") + int(rows[0]), rank=ranks)
            runs.append(found.filter(pl.col("rank") <= k))
        found = pl.concat(runs, how="vertical_relaxed")
        note_short(np.bincount(found["query"], minlength=len(new)), k)
        return found

    def known(self, rows: pl.Series, view: Callable[[Table], pl.DataFrame]) -> pl.DataFrame:
        distinct, places = np.unique(rows.to_numpy(), return_inverse=True)
        return view(reduce(concat, self._shards.ask(Shard.known, distinct), self._request.table.take([])))[places]


class Asking(Model):
    """The model of the sample, which asks the shards instead of its own rows."""

    is_sharded = True

    def __init__(self, request: Request, decided: Fit, notes: list[str], shards: Shards) -> None:
        super().__init__(
            request, decided, notes, _Pollster(request, decided, shards.canvass) if decided.target else None
        )
        self.finder, self._shards = _Finder(request, decided, shards), shards

    def asked(self, new: Any, reading: Any = None, **how: Any) -> tuple[Model, Table | None]:
        if new is None:
            raise NearkinError("A model on a cluster answers only for new rows. Give some.")
        return super().asked(new, reading, **how | {"itself": False})

    def _on_columns(self, given: list[str]) -> Model:
        missing = next(name for name in self.columns if name not in given)
        raise NearkinError(f"The row lacks {missing!r}. A model on a cluster needs every column that counts.")

    def _over_partitions(self, new: Any, method: str, options: dict[str, Any], meta: Any) -> Any:
        filters = Filters(**{name: options[name] for name in Filters.__annotations__ if name in options})
        request, fit = (dask.delayed(part, traverse=False) for part in without_rows(self.request, self.decided))
        results, constants = [], dask.delayed((self.k, filters, method, options), traverse=False)
        for part in new.to_delayed():
            slips = [dask.delayed(_slips)(shard, request, part, constants) for shard in self._shards.futures]
            results.append(dask.delayed(_counted)(request, fit, part, slips, constants))
        return dd.from_delayed(results, meta, new.divisions if new.known_divisions else None, verify_meta=False)


def _slips(shard: Shard, request: Request, part: Any, constants: Any) -> list[Slips]:
    with collecting(mute=True):
        return shard.slips(request.new_rows(part), *constants[:2])


def _counted(request: Request, fit: Fit, part: Any, slips: list[list[Slips]], constants: Any) -> Any:
    method, options = constants[2:]
    with collecting(mute=True):
        model = Model(request, fit, [], _Counter(request, fit, lambda *_: slips))
        return getattr(model, method)(request.new_rows(part), **options)


class ClusterModel:
    """What `fit` gives where the known rows stay on a cluster. It answers for new rows as a `Model` does."""

    _METHODS = ("predict", "probabilities", "neighbors", "predict_file", "neighbors_file", "transform")
    _FACTS = ("target", "task", "k", "columns", "classes", "notes")

    def __init__(self, asking: Asking, voters: int) -> None:
        self.asking, self._voters = asking, voters

    def inspect(self) -> Inspection:
        """Gaps and importance are the sample's."""
        inspection = self.asking.inspect()
        return replace(inspection, settings=inspection.settings | {"known rows": self._voters})

    def __getattr__(self, name: str) -> Any:
        if name in self._METHODS + self._FACTS:
            return getattr(self.asking, name)
        raise AttributeError(f"A model on a cluster has no {name!r}. It has {', '.join(self._METHODS)} and inspect.")

    def __dir__(self) -> list[str]:
        return [*self._METHODS, *self._FACTS, "inspect"]

    def __repr__(self) -> str:
        aim = f"{self.task} {self.target!r} with k = {self.k}" if self.target else "no target"
        return f"<nearkin model on a cluster: {aim}; {counted(self._voters, 'known row')}>"
