"""A model whose known rows lie on the workers."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn

import dask
import dask.dataframe as dd

from nearkin.answers import Ballots
from nearkin.atomic import is_same_file
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note
from nearkin.model.cluster.asking import ClusterFinder, Counter, Shards, check_filters
from nearkin.model.cluster.shard import Shard, joined, without_rows
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.inspection import Inspection
from nearkin.model.model import Model
from nearkin.model.polling import Pollster
from nearkin.model.request import Request
from nearkin.model.streaming import Answer, Result
from nearkin.tables import Table

_ON_ONE_MACHINE = (
    "For that, fit on one machine: a Dask frame's .compute() or .sample(frac=0.01).compute(), or a folder without "
    "--cluster or a Dask client."
)


class ClusterModel(Model):
    """Its own table is only the sample that it learned from. `source` is the folder, or the Dask frame's name."""

    def __init__(
        self, request: Request, fit: Fit, notes: list[str], pollster: Pollster | None, shards: Shards, source: str
    ) -> None:
        super().__init__(request, fit, notes, pollster)
        self.finder, self._shards, self._source = ClusterFinder(request, fit, shards), shards, source

    def require_rows(self, purpose: str) -> NoReturn:
        raise NearkinError(f"This model's known rows are on a cluster, so it cannot {purpose}. {_ON_ONE_MACHINE}")

    def inspect(self) -> Inspection:
        """Gaps and importance are the sample's."""
        inspection = super().inspect()
        return replace(inspection, settings=inspection.settings | {"known rows": len(self.finder)})

    def asked(self, new: Any, reading: Any = None, **how: Any) -> tuple[Model, Table | None]:
        table = None if new is None else super().asked(new, reading, **how | {"itself": False})[1]
        if table is None or is_same_file(self._source, table.name):
            self.require_rows("answer for those rows, each without itself, but only for new ones")
        return self, table

    def _on_columns(self, given: list[str]) -> Model:
        self.require_rows(f"answer a row that lacks {next(name for name in self.columns if name not in given)!r}")

    def shared_out(self, answer: Answer, tables: Iterable[Table]) -> Iterable[Result]:
        """The workers are all busy with each piece."""
        return (answer(self, table) for table in tables)

    def _over_partitions(self, new: Any, method: str, options: dict[str, Any], meta: Any) -> Any:
        """For each run of each partition, a task at each shard, and one that counts their ballots."""
        if new._name == self._source:
            note("These are the known rows themselves, and each will vote for itself.", warn=True)
        check_filters(filters := Filters.of(Filters.taken_from(options)))
        request, fit = without_rows(self.request, self.decided)
        fit = replace(fit, choice=replace(self.pollster.choice, trust=self.pollster.trust(filters), fold_spaces=()))
        job = dask.delayed((request, fit, filters, method, options), traverse=False)
        step, parts = self._shards.most_asked(self.k), new.to_delayed(optimize_graph=False)  # That would fuse some.

        def answered(run: Any) -> Any:
            sent = [dask.delayed(_sent)(job, run, shard) for shard in self._shards.futures]
            return dask.delayed(_counted)(job, run, sent)

        results = [
            dask.delayed(joined)([answered(part.iloc[a:b]) for a, b in pairwise([0, *range(step, length, step), None])])
            for part, length in zip(parts, dask.compute(*map(dask.delayed(len), parts)), strict=True)
        ]
        return dd.from_delayed(results, meta, new.divisions if new.known_divisions else None, verify_meta=False)

    def __reduce__(self) -> NoReturn:
        self.require_rows("be copied or pickled")


def _sent(job: Any, part: Any, shard: Shard) -> list[Ballots]:
    request, fit, filters, _, _ = job
    with collecting(mute=True):
        return shard.ballots(request.new_rows(part), fit.choice.rule.k, filters)


def _counted(job: Any, part: Any, sent: list[list[Ballots]]) -> Any:
    request, fit, _, method, options = job
    with collecting(mute=True):
        return getattr(Model(request, fit, [], Counter(request, fit, sent)), method)(request.new_rows(part), **options)
