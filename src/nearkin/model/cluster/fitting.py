"""A fit on a cluster: learn from a sample, build shards where the rows lie, and tune the vote against all of them."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin import workers
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note
from nearkin.learn.judge import ASKED_TO_TUNE, Judge
from nearkin.learn.wild import wild
from nearkin.model.adding import with_rows
from nearkin.model.cluster.asking import ClusterPollster, Shards
from nearkin.model.cluster.model import ClusterModel
from nearkin.model.cluster.shard import Shard, joined, rows_of, typed, without_rows
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit, fitted
from nearkin.model.model import Model
from nearkin.model.request import Request
from nearkin.options import Options
from nearkin.space import Array, Column
from nearkin.tables import files
from nearkin.wording import counted

SAMPLE_ROWS = 200_000
_MOST_ROWS = 5_000_000  # In a shard. Few and large ones prune best, but each must be able to move.


def fit_on_cluster(source: Any, target: Any, options: dict[str, Any], notes: list[str]) -> Model:
    """`source` is a Dask frame, or a folder of Parquet files that the workers see at the same path."""
    client = workers.current_client()
    _check(target, Options.split(options)[0])
    parts = _partitions(client, source)
    lengths = np.array(workers.ask(client, len, zip(parts)))
    if lengths.sum() <= SAMPLE_ROWS + ASKED_TO_TUNE:  # The sample would be all of it.
        return Model.of(Request.of(joined(client.gather(parts)), target, options), notes)

    def gathered(rows: Array) -> Any:
        own = np.split(rows, np.searchsorted(rows, np.cumsum(lengths)[:-1]))
        places = (some - first for some, first in zip(own, accumulate(lengths, initial=0), strict=False))
        return joined(workers.ask(client, rows_of, zip(parts, places, strict=True)))

    drawn = np.random.default_rng(0).choice(lengths.sum(), SAMPLE_ROWS + ASKED_TO_TUNE, replace=False)
    sample, probes = np.sort(drawn[:SAMPLE_ROWS]), np.sort(drawn[SAMPLE_ROWS:])
    note(f"Learning from a sample of {len(sample):,} of the {counted(int(lengths.sum()), 'row')}.")
    request = Request.of(gathered(sample), target, options)
    request, fit = _covering(client, parts, request, fitted(request)[0])
    shards = _shards(client, parts, lengths, request, fit)
    pollster = None
    if fit.target:
        pollster = _tuned(shards, request, fit, gathered(probes), probes)
        fit = replace(fit, choice=pollster.choice)
    name = source._name if workers.is_dask(source) else str(Path(source).expanduser().absolute())
    return ClusterModel(request, fit, notes, pollster, shards, name)


def _check(target: Any, options: Options) -> None:
    if not isinstance(target, str | int | None):
        raise NearkinError("On a cluster, the target must be one of the table's columns. Give its name.")
    if options.row_weights is not None or options.balance:
        raise NearkinError("A fit on a cluster takes neither row_weights nor balance. Leave them out.")
    if options.metric in ("mahalanobis", "seuclidean"):
        raise NearkinError(f"Each shard would estimate {options.metric} for itself. On a cluster, use another metric.")


def _partitions(client: Any, source: Any) -> list[Any]:
    if not workers.is_dask(source):
        scans = files.parquet_scans(source)
        return workers.spread(client, _read, ((scan, str(source)) for scan in scans))
    if not hasattr(source, "columns"):
        raise NearkinError("fit takes a Dask frame. For a Dask array, use nearkin.Index, or .to_dask_dataframe().")
    return list(client.compute(source.to_delayed()))


def _read(scan: pl.LazyFrame, name: str) -> pl.DataFrame:
    try:
        return files.from_parquet(scan.collect(), name).cells
    except (OSError, pl.exceptions.PolarsError) as error:
        raise NearkinError(f"A worker cannot read {name}, which must be at the same path for all: {error}") from error


def _covering(client: Any, parts: list[Any], request: Request, fit: Fit) -> tuple[Request, Fit]:
    """The fit, with a place for what the sample missed: rare levels and classes, gaps, and the target's extremes."""
    columns, frame = [*fit.space.sources, *([fit.target.column] if fit.target else [])], request.table.frame[fit.rows]
    seen = [(column, column.levels(frame) if column.kind == "category" else None) for column in columns]
    reading = without_rows(request, fit)[0]
    found = joined(workers.ask(client, _novelties, ((part, reading, seen) for part in parts)))
    with collecting(mute=True):
        request, fit = with_rows(request, fit, request.new_rows(found), None, None)
    if fit.target and fit.choice and fit.target.task == "regress" and request.scale == "auto":
        values = fit.known(request).targets.values
        values = values[~wild(values)]  # As on one machine, a slip does not stretch the range.
        rule = replace(fit.choice.rule, lowest=float(values.min()), highest=float(values.max()))
        fit = replace(fit, choice=replace(fit.choice, rule=rule))
    return request, fit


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


def _shards(client: Any, parts: list[Any], lengths: Array, request: Request, fit: Fit) -> Shards:
    """Runs of partitions, of about equal length, and as many for each of the workers' threads."""
    threads, firsts = len(workers.places(client)), np.cumsum(lengths) - lengths
    count = threads * -(-lengths.sum() // (threads * _MOST_ROWS))
    owners, shared = (firsts + lengths // 2) * count // lengths.sum(), without_rows(request, fit)
    runs = [np.flatnonzero((owners == owner) & (lengths > 0)) for owner in np.unique(owners[lengths > 0])]
    futures = workers.spread(
        client, Shard, ((int(firsts[run[0]]), *shared, *(parts[at] for at in run)) for run in runs)
    )
    return Shards(client, futures, sum(workers.ask(client, Shard.count, zip(futures))))


def _tuned(shards: Shards, request: Request, fit: Fit, probes: Any, rows: Array) -> ClusterPollster:
    """More rows lie closer together. So k, the weights and the intervals are chosen again, from rows that were not
    in the sample, each asked of all the others."""
    assert fit.choice is not None
    known, old = fit.known(request), fit.choice.rule
    judge = Judge(known if known.targets.classes else known.within(old.lowest, old.highest), request.options, 1)
    table, voters = typed(probes, request)
    voters = np.sort(np.random.default_rng(0).permutation(voters)[: judge.asked(ASKED_TO_TUNE)])
    held = table.take(voters), rows[voters]
    pollster = ClusterPollster(request, fit, shards, *held)
    if not len(voters):
        return pollster
    trial = pollster.held_out(judge.ks[-1], Filters())
    best, curve = judge.tune(trial)
    note(f"Among all {counted(shards.voters, 'known row')}: k = {best.rule.k}, with {best.rule.weights} weights.")
    errors = [[score.rule.k, score.error] for score in curve]
    choice = replace(fit.choice, rule=best.rule, trust=trial.trust(best.rule), curve=errors)
    return ClusterPollster(request, replace(fit, choice=choice), shards, *held)
