"""A pollster and a finder that put each question to every shard, and merge what they find."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from nearkin import workers
from nearkin.answers import Ballots, Targets
from nearkin.answers.explanation import Explanation
from nearkin.answers.merging import merged, singly
from nearkin.errors import NearkinError
from nearkin.learn.trials import Trial
from nearkin.model.cluster.shard import Shard, holding, without_rows
from nearkin.model.explaining import explanations
from nearkin.model.filters import Filters
from nearkin.model.fitting import Fit
from nearkin.model.nearest import Finder
from nearkin.model.polling import Pollster
from nearkin.model.request import Request
from nearkin.search import Neighbors, nearest_of
from nearkin.space import Array
from nearkin.tables import Table, concat

_FOUND_AT_ONCE = 2**21  # By all the shards together, for one merge. Each takes 80 bytes.
_FEWEST_ASKED = 256


@dataclass(frozen=True)
class Shards:
    client: Any
    futures: list[Any]
    voters: int

    def ask(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        return workers.ask(self.client, question, ((future, *arguments) for future in self.futures))

    def most_asked(self, k: int) -> int:
        return max(_FEWEST_ASKED, _FOUND_AT_ONCE // ((k + 1) * len(self.futures)))

    def canvass(
        self, question: Callable[..., Any], new: Table, wanted: Array, k: int, filters: Filters, *more: Array
    ) -> Iterator[tuple[Array, list[Any]]]:
        """Runs of the `wanted` rows, each with the shards' answers. `more` have a value for each new row."""
        check_filters(filters)
        row_bytes = int(new.frame.estimated_size()) // max(1, len(new)) + 16 * new.frame.width
        step = max(1, min(self.most_asked(k), workers.MESSAGE_BYTES // row_bytes))
        for rows in np.split(wanted, range(step, len(wanted), step)):
            table = replace(new, cells=new.frame, index=None).take(rows)
            yield rows, self.ask(question, table, k, filters, *(each[rows] for each in more))

    def rows(self, numbers: Array, like: Table) -> Table:
        """The known rows with these rising numbers."""
        return reduce(concat, self.ask(Shard.known, numbers), like.take([]))


def check_filters(filters: Filters) -> None:
    if not filters.is_row_by_row:
        raise NearkinError(
            "On a cluster, each row must settle `where` by itself, so it takes no mask and no expression that looks "
            'at other rows. Give a condition such as "price < 300000".'
        )


class ClusterPollster(Pollster):
    _has_the_rows = False

    def __init__(self, request: Request, fit: Fit, shards: Shards, probes: Table, numbers: Array) -> None:
        """`probes` are known rows that the fit did not learn from, and `numbers` are theirs in the whole table."""
        super().__init__(request, fit)
        self.shards, self.probes, self.numbers = shards, probes, numbers

    def ballots(self, new: Any, wanted: Array, k: int, filters: Filters) -> Iterator[Any]:
        for rows, sent in self.shards.canvass(Shard.ballots, new, wanted, k, filters):
            for ballots in merged(sent, len(self.target.examples)):
                yield rows[ballots.asked], ballots, None, self._fit.space

    def held_out(self, k: int, filters: Filters) -> Trial:
        column, classes, rule = self.target.column, len(self.target.examples), self.choice.rule
        frame, ones = self.probes.frame, np.ones(len(self.probes))
        if classes:
            values = column.codes(frame, self.target.levels(self._request.table))
        else:
            values = column.numbers(frame).clip(rule.lowest, rule.highest)
        runs = self.shards.canvass(Shard.ballots, self.probes, np.arange(len(ones)), k, filters, self.numbers)
        # These are all kept, so each run is cut down to its k-th place as a shard's would be.
        kept = [singly(replace(b, asked=rows[b.asked]), k) for rows, sent in runs for b in merged(sent, classes)]
        return Trial.of(merged([kept], classes), Targets(values, classes, ones, ones))

    def explanations(self, new: Any, only: Array | None, filters: Filters) -> list[Explanation]:
        """Every row that may vote is fetched, and an ordinary model of those explains."""
        wanted = np.arange(len(new)) if only is None else np.unique(only)
        runs = self.shards.canvass(Shard.candidates, new, wanted, self.choice.rule.k, filters)
        numbers = np.unique(np.concatenate([some for _, sent in runs for some in sent]))
        request, fit = without_rows(self._request, self._fit)
        request, fit = holding(request, fit, self.shards.rows(numbers, request.table), np.arange(len(numbers)))
        polls = Pollster(request, fit).polls(new, only, filters=replace(filters, where=None)) if len(numbers) else ()
        found = explanations(request, fit, new, only, polls, self.trust(filters))
        return [explanation.renumbered(numbers) for explanation in found]


class Counter(Pollster):
    """For rows whose ballots are all in."""

    _has_the_rows = False

    def __init__(self, request: Request, fit: Fit, sent: list[list[Ballots]]) -> None:
        super().__init__(request, fit)
        self._sent = sent

    def ballots(self, new: Any, wanted: Array, k: int, filters: Filters) -> Iterator[Any]:
        return ((each.asked, each, None, self._fit.space) for each in merged(self._sent, len(self.target.examples)))


class ClusterFinder(Finder):
    def __init__(self, request: Request, fit: Fit, shards: Shards) -> None:
        super().__init__(request, fit)
        self._shards = shards

    def __len__(self) -> int:
        return self._shards.voters

    def search(self, new: Any, k: int, filters: Filters) -> Neighbors:
        runs = self._shards.canvass(Shard.search, new, np.arange(len(new)), k, filters)
        return Neighbors(*map(np.concatenate, zip(*(nearest_of(k, *sent) for _, sent in runs), strict=True)))

    def known(self, rows: pl.Series, view: Callable[[Table], pl.DataFrame]) -> pl.DataFrame:
        numbers = rows.drop_nulls().unique().sort().to_numpy()
        return view(self._shards.rows(numbers, self._request.table))[rows.rank("dense") - 1]
