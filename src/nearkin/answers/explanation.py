"""One answer with its evidence: the rows that voted, and each column's share of their distances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import time
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from nearkin.search import distance as between
from nearkin.space import Array, Space
from nearkin.space.base import as_shares
from nearkin.space.columns import hours
from nearkin.tables import Table
from nearkin.wording import Grid, Readable, counted, figure, percent

_MOST_LISTED, _MOST_COMPARED, _MOST_COLUMNS = 10, 3, 8
_SMALL_VOTE = 0.01


@dataclass(frozen=True)
class Neighbor:
    row: int
    distance: float
    weight: float
    """Its part of the vote. These sum to 1."""
    target: Any
    adjustment: float
    """What a regression adds to `target`, for the ways in which the two rows differ."""
    shares: dict[str, float] | None
    """Each column's part of the distance, where the metric has parts."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows asked, whose terms are worked out together, since starting costs as much as a hundred voters."""

    space: Space
    known: Table
    asked: Table
    voters: dict[int, Array]
    """For each row asked, its voters' places in `known`."""

    def terms_for(self, voters: dict[int, Array]) -> dict[int, Array | None]:
        """For each of these rows: its voters x the space's features, where the metric has terms."""
        counts = list(map(len, voters.values()))
        first, second = np.repeat(list(voters), counts), np.concatenate(list(voters.values()))
        if (terms := self.space.terms(self.asked.frame[first], self.known.frame[second])) is None:
            return dict.fromkeys(voters)
        return dict(zip(voters, np.split(self.space.by_feature(terms), np.cumsum(counts)[:-1]), strict=True))

    @cached_property
    def terms(self) -> dict[int, Array | None]:
        return self.terms_for(self.voters)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Readable):
    prediction: Any
    confidence: float | None
    interval: tuple[float, float] | None
    unusual: bool
    votes: pl.DataFrame
    """`row`, `distance`, `weight`, `target` and `adjustment`, nearest first."""
    target: str
    warning: str | None
    _batch: Batch
    _row: int
    _id: str | None = None
    """The column that names rows."""

    def renumbered(self, numbers: Array) -> "Explanation":
        """For voters that were found among just the known rows with these rising numbers."""
        return replace(self, votes=self.votes.with_columns(row=numbers[self.votes["row"].to_numpy()]))

    @cached_property
    def neighbors(self) -> list[Neighbor]:
        shares, columns = self._shares(), list(self._features)
        named = repeat(None) if shares is None else (dict(zip(columns, own, strict=True)) for own in shares.tolist())
        return list(map(Neighbor, *(cells.to_list() for cells in self.votes), named))

    def to_frame(self) -> pl.DataFrame:
        """`votes`, and a `share_COLUMN` for each column."""
        if (shares := self._shares()) is None:
            return self.votes
        return self.votes.hstack(pl.DataFrame(shares, [f"share_{name}" for name in self._features], orient="row"))

    @cached_property
    def _features(self) -> dict[str, list[str]]:
        """What has a share, with its column or its two, in the table's order."""
        columns, places = (
            self._batch.space.columns,
            {name: at for at, name in enumerate(self._batch.known.frame.columns)},
        )
        features = {name: [columns[at] for at in own] for name, own in self._batch.space.features.items()}
        return dict(sorted(features.items(), key=lambda feature: places[feature[1][0]]))

    def _in_order(self, terms: Array | None) -> Array | None:
        places = {name: place for place, name in enumerate(self._batch.space.features)}
        return None if terms is None else terms[:, [places[name] for name in self._features]]

    def _shares(self) -> Array | None:
        return None if (terms := self._in_order(self._batch.terms[self._row])) is None else as_shares(terms)

    @property
    def headline(self) -> str:
        if self.votes.is_empty():
            return f"{self.target}: no answer, since no known row passes the filters."
        answer = f"{self.target}: {figure(self.prediction, 6)}"
        if self.confidence is not None:
            answer += f", with {percent(self.confidence)} of the vote"
        elif self.interval and np.isfinite(self.interval).all():
            answer += f", likely between {figure(self.interval[0])} and {figure(self.interval[1])}"
        return answer + (". This row is unusual: it is far from every known row." if self.unusual else "")

    def blocks(self, first_row: int = 0) -> Iterator[str | Grid]:
        """The explanation as paragraphs and tables. Rows count from `first_row`."""
        yield self.headline
        if self.votes.is_empty():
            return
        places = self._batch.voters[self._row]
        names = [self._batch.known.cells[self._id][places[:_MOST_LISTED]]] if self._id else []
        weights = self.votes["weight"].to_numpy()
        listed = len(weights)
        if listed > _MOST_LISTED:
            listed = int(np.clip((weights >= _SMALL_VOTE).sum(), _MOST_COMPARED, _MOST_LISTED - 1))
        votes, adjusted = self.votes.head(listed), bool(self.votes["adjustment"].to_numpy().any())
        yield Grid(
            f"{counted(len(weights), 'known row')} voted",
            ["row", *(cells.name for cells in names), self.target, *["adjustment"] * adjusted, "distance", "vote"],
            [
                [
                    row + first_row,
                    *(cells[place] for cells in names),
                    target,
                    *[adjustment] * adjusted,
                    distance,
                    percent(weight),
                ]
                for place, (row, distance, weight, target, adjustment) in enumerate(votes.iter_rows())
            ],
            self._tail(self.votes[listed:]),
        )
        compared = votes.head(listed if listed <= 5 else _MOST_COMPARED)
        terms = self._in_order(self._batch.terms_for({self._row: places[: len(compared)]})[self._row])
        for place, (row, distance, *_) in enumerate(compared.iter_rows()):
            name = "".join(f" ({cells[place]})" for cells in names)
            title = f"Row {row + first_row}{name}, at distance {figure(distance)}"
            yield self._comparison(title, int(places[place]), None if terms is None else terms[place])
        if self.warning:
            yield self.warning

    def _tail(self, votes: pl.DataFrame) -> str:
        if votes.is_empty():
            return ""
        weights, text = votes["weight"].to_numpy(), f"and {counted(len(votes), 'more row')}"
        if self.confidence is None:
            mean = np.average((votes["target"] + votes["adjustment"]).to_numpy(), weights=weights)
            return f"{text} with {percent(weights.sum())} of the vote, for {figure(mean)} on average"
        classes = votes.group_by("target", maintain_order=True).agg(pl.sum("weight")).sort("weight", descending=True)
        parts = [f"{percent(weight)} for {label}" for label, weight in classes.head(4).iter_rows()]
        return f"{text}: {', '.join(parts)}{', ...' if len(classes) > 4 else ''}"

    def _comparison(self, title: str, row: int, terms: Array | None) -> Grid:
        asked, known, features = self._batch.asked, self._batch.known, list(self._features.items())
        order = np.arange(len(features)) if terms is None else np.argsort(-terms, kind="stable")
        shown, rest, body = order[:_MOST_COLUMNS], order[_MOST_COLUMNS:], []
        for place in shown:
            name, columns = features[place]
            ours, theirs = (table.frame[at, columns].row(0) for table, at in ((asked, self._row), (known, row)))
            cells = [table.cells[at, columns].row(0) for table, at in ((asked, self._row), (known, row))]
            if len(columns) == 1:
                body.append([name, cells[0][0], cells[1][0], _difference(ours[0], theirs[0])])
            else:
                apart = "gap" if None in ours + theirs else f"{figure(between(ours, theirs, 'haversine'))} km"
                body.append([name, *(", ".join(figure(cell, 7) for cell in both) for both in cells), apart])
            if terms is not None:
                body[-1] += [terms[place], percent(terms[place] / (terms.sum() or 1))]
        footer = f"and {counted(len(rest), 'more column')}" if len(rest) else ""
        if footer and terms is not None:
            footer += f" with {percent(terms[rest].sum() / (terms.sum() or 1))} of the distance"
        header = ["column", "this row", "known row", "difference", "term", "share"]
        return Grid(title, header[: len(body[0])], body, footer)


def _difference(ours: Any, theirs: Any) -> Any:
    if ours is None or theirs is None:
        return "same" if ours is theirs else "gap"
    if isinstance(ours, str | bool):
        return "same" if ours == theirs else "differs"
    if isinstance(ours, int | float):
        return ours - theirs
    if isinstance(ours, time):  # The short way round.
        return f"{figure((np.diff(hours(pl.Series([theirs, ours]))).item() + 12) % 24 - 12)} hours"
    return f"{figure((pl.Series([ours]).dt.epoch('s') - pl.Series([theirs]).dt.epoch('s'))[0] / 86_400)} days"
