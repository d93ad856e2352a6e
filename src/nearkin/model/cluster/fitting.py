"""A fit on a cluster: learn from a sample, build shards where the rows lie, and tune the vote against all of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearkin import workers
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note
from nearkin.learn.judge import ASKED_TO_TUNE, Judge
from nearkin.learn.wild import wild
from nearkin.model.adding import with_rows
from nearkin.model.cluster.asking import ClusterPollster, Shards
from nearkin.model.cluster.model import ClusterModel
from nearkin.model.cluster.sampling import Partitions
from nearkin.model.cluster.shard import Shard, joined, typed, without_rows
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit, fitted
from nearkin.model.model import Model
from nearkin.model.request import Request
from nearkin.options import Options
from nearkin.space import Array
from nearkin.wording import counted

SAMPLE_ROWS = 200_000
_MOST_ROWS = 5_000_000  # In a shard. Few and large ones prune best, but each must be able to move.


def fit_on_cluster(source: Any, target: Any, options: dict[str, Any], notes: list[str]) -> Model:
    """`source` is a Dask frame, or a folder of Parquet files that the workers see at the same path."""
    client = workers.current_client()
    _check(target, Options.split(options)[0])
    parts = Partitions.of(client, source, target)
    rows, voters = int(parts.lengths.sum()), int(parts.counts.sum())
    if rows <= SAMPLE_ROWS + ASKED_TO_TUNE:  # The sample would be all of it.
        return Model.of(Request.of(joined(client.gather(parts.futures)), target, options), notes)
    if not voters:
        raise NearkinError(f"The target {target!r} is empty in every row.")
    if voters < rows:
        note(f"{counted(rows - voters, 'row')} without a {target!r} will not vote.", warn=True)
    drawn = np.random.default_rng(0).choice(voters, min(voters, SAMPLE_ROWS + ASKED_TO_TUNE), replace=False)
    probes, sample = map(np.sort, np.split(drawn, [min(ASKED_TO_TUNE, len(drawn) // 2)]))
    note(f"Learning from a sample of {len(sample):,} of the {counted(voters, 'known row')}.")
    request = Request.of(parts.drawn(sample)[0], target, options)
    if serials := dict.fromkeys(parts.serials(request), "id"):
        request = replace(request, options=replace(request.options, kinds={**(request.options.kinds or {}), **serials}))
    request, fit = _covering(parts, request, fitted(request)[0])
    shards, pollster = _shards(parts, request, fit), None
    if fit.target:
        pollster = _tuned(shards, request, fit, *parts.drawn(probes))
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


def _covering(parts: Partitions, request: Request, fit: Fit) -> tuple[Request, Fit]:
    """The fit, with a place for what the sample missed: rare levels and classes, gaps, and the target's extremes."""
    columns, frame = [*fit.space.sources, *([fit.target.column] if fit.target else [])], request.table.frame[fit.rows]
    seen = [(column, column.levels(frame) if column.kind == "category" else None) for column in columns]
    found = parts.novelties(request, seen)
    with collecting(mute=True):
        request, fit = with_rows(request, fit, request.new_rows(found), None, None)
    if fit.target and fit.choice and fit.target.task == "regress" and request.scale == "auto":
        values = fit.known(request).targets.values
        values = values[~wild(values)]  # As on one machine, a slip does not stretch the range.
        rule = replace(fit.choice.rule, lowest=float(values.min()), highest=float(values.max()))
        fit = replace(fit, choice=replace(fit.choice, rule=rule))
    return request, fit


def _shards(parts: Partitions, request: Request, fit: Fit) -> Shards:
    """Runs of partitions, of about equal length, and as many for each of the workers' threads."""
    client, lengths = parts.client, parts.lengths
    threads, firsts = len(workers.places(client)), np.cumsum(lengths) - lengths
    count = threads * -(-lengths.sum() // (threads * _MOST_ROWS))
    owners, shared = (firsts + lengths // 2) * count // lengths.sum(), without_rows(request, fit)
    runs = [np.flatnonzero((owners == owner) & (lengths > 0)) for owner in np.unique(owners[lengths > 0])]
    futures = workers.spread(
        client, Shard, ((int(firsts[run[0]]), *shared, *(parts.futures[at] for at in run)) for run in runs)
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
    best, errors = judge.tune(trial)
    note(f"Among all {counted(shards.voters, 'known row')}: k = {best.rule.k}, with {best.rule.weights} weights.")
    choice = replace(fit.choice, rule=best.rule, trust=trial.trust(best.rule), curve=errors)
    return ClusterPollster(request, replace(fit, choice=choice), shards, *held)
