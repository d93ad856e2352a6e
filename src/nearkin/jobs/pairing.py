"""The most similar rows of one table, or of two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.feedback import note
from nearkin.jobs.closest import Closest, placed_for_pairs
from nearkin.jobs.reasons import largest
from nearkin.jobs.setting import Placed, Setting, tables_for
from nearkin.model import Model
from nearkin.model.filters import Filters
from nearkin.model.nearest import beside
from nearkin.model.request import Request
from nearkin.options import count
from nearkin.space import Array
from nearkin.space.base import as_shares
from nearkin.space.text import without_fillers
from nearkin.tables import Table
from nearkin.wording import Grid, figure, listed

_MOST_DIFFERENCES = 5


def pairs(
    table: Any,
    other: Any = None,
    *,
    top: int | str | None = "auto",
    max_distance: float | None = None,
    groups: bool = False,
    where: Any = None,
    same: Any = None,
    different: Any = None,
    target: Any = None,
    **options: Any,
) -> Any:
    """The closest pairs of rows of `table`, or of one row of `table` and one of `other`.

    The columns are `first`, `second`, `distance` and `differences`, then both rows side by side. `top` is 10, or
    every pair within `max_distance`; "all" or None lists every pair. `groups` adds `group`, which is the same for
    all pairs that are linked through shared rows. `table` may be a `Model`; `options` are those of `fit`.
    """
    found = Pairing.of(table, other, top, Filters(where, same, different, max_distance), target, options)
    second = found.second.frame if found.request.from_file else found.second.cells
    return found.request.table.give_back(found.beside(found.request.own, second, groups=groups))


@dataclass(frozen=True)
class Pairing:
    request: Request
    second: Table
    """The other table, or the first again."""
    pairs: pl.DataFrame
    """`first`, `second`, `distance` and `differences`."""

    @classmethod
    def of(cls, source: Any, other: Any, top: Any, filters: Filters, target: Any, options: dict[str, Any]) -> "Pairing":
        request, new = tables_for(source, other, target, options)
        if top == "auto":
            top = 10 if filters.max_distance is None else None
        top = None if top in (None, "all") else count("top", top)
        if new is not None and not isinstance(source, Model):
            request = _on_shared_columns(request, new)
        setting = Setting.of(source, request, text=True)
        tables = [request.table] if new is None else [request.table, new]
        tables[-1].require(setting.space.columns)
        texts = [column.name for column in setting.space.sources if column.kind == "text"]
        frames = [table.frame.with_columns(without_fillers(table.frame[name]) for name in texts) for table in tables]
        for frame in frames if texts else frames[1:]:
            setting = replace(setting, space=setting.space.widened(frame))
        placed = placed_for_pairs(setting, frames)
        sieve = filters.sieve(request.table, new)
        first, second, distances = Closest(setting, [each.points for each in placed], sieve).top(top)
        found = {"first": first, "second": second, "distance": distances}
        differences = _differences(setting, placed[0], first, placed[-1], second)
        return cls(request, tables[-1], pl.DataFrame(found | {"differences": differences}))

    def beside(self, first: pl.DataFrame, second: pl.DataFrame, *, groups: bool) -> pl.DataFrame:
        """The pairs with each column of the two tables twice over, the one that names the rows first."""
        found = self.pairs.clone().insert_column(3, self.groups()) if groups else self.pairs
        names = sorted(dict.fromkeys(first.columns + second.columns), key=lambda name: name != self.request.options.id)
        sides = ("first", first), ("second", second)
        cells = (
            frame[name][found[side]].to_frame(f"{name}_{side}")
            for name in names
            for side, frame in sides
            if name in frame
        )
        return beside(found, *cells)

    def blocks(self, most: int, *, groups: bool) -> Iterator[str | Grid]:
        """The first pairs for reading, with rows counted from 1 and a star at each cell that differs."""
        first, second = self.request.table, self.second
        names = sorted((n for n in first.formats if n in second.formats), key=lambda n: n != self.request.options.id)
        numbers = self.groups() if groups else None
        for place, (one, other, distance, _) in enumerate(self.pairs.head(most).iter_rows()):
            cells = [(name, first.cells[name][one], second.cells[name][other]) for name in names]
            yield Grid(
                f"Distance {figure(distance)}" + ("" if numbers is None else f", group {numbers[place]}"),
                ["", "column", f"row {one + 1}", f"row {other + 1}"],
                [["*" * (ours != theirs), name, ours, theirs] for name, ours, theirs in cells],
            )
        if self.pairs.is_empty():
            yield "There are no such pairs."
        if len(self.pairs) > most:
            yield f"These are the first {most} of {len(self.pairs):,} pairs. -o FILE writes them all."

    def groups(self) -> pl.Series:
        """Numbered from 1, in order of their closest pairs."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        rows, table = len(self.request.table), self.request.table
        first, second = self.pairs["first"].to_numpy(), self.pairs["second"].to_numpy()
        second, size = second + rows * (self.second is not table), rows + len(self.second)
        _, labels = connected_components(coo_array((np.ones(len(first)), (first, second)), (size, size)), False)
        _, earliest, labels = np.unique(labels[first], return_index=True, return_inverse=True)
        return pl.Series("group", np.argsort(np.argsort(earliest))[labels] + 1)


def _on_shared_columns(request: Request, new: Table) -> Request:
    ignored = list(request.options.ignore or ())
    lacking = [name for name in request.formats if name not in {*new.formats, *ignored, request.target}]
    if not lacking or request.options.columns is not None:
        return request
    note(f"Not compared, since {new.name} lacks them: {listed(lacking)}.", warn=True)
    return replace(request, options=replace(request.options, ignore=ignored + lacking))


def _differences(setting: Setting, first: Placed, ours: Array, second: Placed, theirs: Array) -> pl.Series:
    """The columns that differ, each with its share of the distance."""
    space, step, parts = setting.space, 2**22 // len(setting.space.columns) + 1, [pl.Series([], dtype=pl.String)]
    for start in range(0, len(ours), step):
        one, other = ours[start : start + step], theirs[start : start + step]
        if (terms := setting.terms(second, other, first, one)) is None:
            terms = np.zeros((len(one), len(space.features)))
        differ = [first.frame[name][one].ne_missing(second.frame[name][other]) for name in space.columns]
        shown = (terms > 0) | (space.by_feature(np.column_stack(differ)) > 0)
        parts.append(largest(as_shares(terms), list(space.features), _MOST_DIFFERENCES, shown))
    return pl.concat(parts)
