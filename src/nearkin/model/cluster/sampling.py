"""A table's partitions on the workers, and the few rows of them that a fit on the client needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin import workers
from nearkin.errors import NearkinError
from nearkin.feedback import collecting
from nearkin.model.cluster.shard import joined, rows_of, typed
from nearkin.model.request import Request
from nearkin.space import Array, Column
from nearkin.space.kinds import may_be_serial, uninformative
from nearkin.tables import files, load_table

_STRETCH = 1000  # Of a column's values, in which a serial number would show a run.


@dataclass(frozen=True)
class Partitions:
    client: Any
    futures: list[Any]
    lengths: Array
    voters: list[Any]
    """For each, a future of its rows that have a target."""
    counts: Array
    """How many those are."""

    @classmethod
    def of(cls, client: Any, source: Any, target: Any) -> "Partitions":
        if not workers.is_dask(source):
            futures = [client.submit(_read, scan, str(source), pure=False) for scan in files.parquet_scans(source)]
        elif hasattr(source, "columns"):
            futures = list(client.compute(source.to_delayed()))
        else:
            raise NearkinError("fit takes a Dask frame. For a Dask array, use nearkin.Index, or .to_dask_dataframe().")
        voters = [client.submit(_voters, part, target, pure=False) for part in futures]
        lengths, counts = (np.array(workers.ask(client, len, zip(each))) for each in (futures, voters))
        return cls(client, futures, lengths, voters, counts)

    def drawn(self, places: Array) -> tuple[Any, Array]:
        """The rows at these rising places among all the voters, and their numbers in the table."""
        ends, firsts = np.cumsum(self.counts), np.cumsum(self.lengths) - self.lengths
        own = map(np.subtract, np.split(places, np.searchsorted(places, ends[:-1])), ends - self.counts)
        found = workers.ask(self.client, _drawn, zip(self.futures, self.voters, own, firsts, strict=True))
        return joined([rows for rows, _ in found]), np.concatenate([numbers for _, numbers in found])

    def serials(self, request: Request) -> list[str]:
        """The columns that are serial numbers. A sample cannot show that, since it has no runs."""
        frame, kinds, blank = request.table.frame, request.options.kinds or {}, _reading(request)
        names = [name for name in request.eligible if name not in kinds] if request.options.columns is None else []
        middles = {name: frame[name].median() for name in names if may_be_serial(frame[name])}
        if not middles:
            return []
        found = workers.ask(self.client, _stretches, ((part, blank, middles) for part in self.futures))
        stretches = {name: pl.concat(each[name] for each in found) for name in middles}
        return [name for name, cells in stretches.items() if len(cells) and uninformative(cells, len(cells))]

    def novelties(self, request: Request, seen: list[tuple[Column, Any]]) -> Any:
        """Rows with what the sample may lack: a gap, a level that was not `seen`, or an extreme of the target."""
        blank = _reading(request)
        return joined(workers.ask(self.client, _novelties, ((part, blank, seen) for part in self.futures)))


def _reading(request: Request) -> Request:
    """Enough of it to read more rows by."""
    return replace(request, table=request.table.take([]))


def _read(scan: pl.LazyFrame, name: str) -> pl.DataFrame:
    try:
        return files.from_parquet(scan.collect(), name).cells
    except (OSError, pl.exceptions.PolarsError) as error:
        raise NearkinError(f"A worker cannot read {name}, which must be at the same path for all: {error}") from error


def _voters(part: Any, target: Any) -> Array:
    if target is None:
        return np.arange(len(part))
    with collecting(mute=True):
        table = load_table(part)
    return np.flatnonzero(table.frame[table.resolve(target)].is_not_null())


def _drawn(part: Any, voters: Array, places: Array, first: int) -> tuple[Any, Array]:
    return rows_of(part, voters[places]), voters[places] + first


def _stretches(part: Any, request: Request, middles: dict[str, Any]) -> dict[str, pl.Series]:
    table, voters = typed(part, request)
    columns = (table.frame[name][voters].cast(pl.Float64) for name in middles)
    return {cells.name: cells.filter((cells - middles[cells.name]).abs() < _STRETCH / 2) for cells in columns}


def _novelties(part: Any, request: Request, seen: list[tuple[Column, Any]]) -> Any:
    table, voters = typed(part, request)
    table.require(column.name for column, _ in seen)
    frame, rows = table.frame[voters], []
    for column, levels in seen:
        cells = frame[column.name]
        rows += cells.is_null().arg_true()[:1].to_list()
        if levels is not None:
            with collecting(mute=True):
                unseen = column.codes(frame, levels) == len(levels)
            rows += np.flatnonzero(unseen & cells.is_first_distinct().to_numpy()).tolist()
        elif column.name == request.target and len(cells):
            rows += [cells.arg_min(), cells.arg_max()]
    return rows_of(part, voters[np.unique(rows).astype(np.int64)])
