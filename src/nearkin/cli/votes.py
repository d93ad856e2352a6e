"""Explanations as a command gives them: to read, as one table of votes, or as a sheet of comparables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.answers.explanation import Explanation
from nearkin.cli.output import counted_from_one
from nearkin.feedback import collecting, note
from nearkin.model import Model
from nearkin.model.nearest import beside, with_names
from nearkin.tables import Table
from nearkin.wording import Grid

_MOST_WITH_COMPARABLES = 1000


@dataclass(frozen=True)
class Votes:
    model: Model
    asked: Table
    explained: dict[int, Explanation]
    """By row of `asked`."""
    output: str | None

    @classmethod
    def behind_predictions(
        cls, model: Model, new: Any, rows: Sequence[int] | None, filters: dict[str, Any], output: str | None
    ) -> "Votes":
        """For the first of the `new` rows, or else of these `rows` of the model's own."""
        asked = model.request.table.take(rows) if new is None else new
        if len(asked) > _MOST_WITH_COMPARABLES:
            note(f"The sheet of comparables covers the first {_MOST_WITH_COMPARABLES:,} rows.", warn=True)
        with collecting(mute=True):
            explanations = model.explain(new, rows=(rows or range(len(asked)))[:_MOST_WITH_COMPARABLES], **filters)
        return cls(model, asked, dict(enumerate(explanations)), output)

    def blocks(self, rows: int) -> Iterator[str | Grid]:
        """`rows` is how many were asked about."""
        for row, explanation in self.explained.items():
            if rows > 1:
                yield f"=== Row {row + 1} of {self.asked.name} ==="
            yield from explanation.blocks(first_row=1)
        if rows > (shown := len(self.explained)):
            yield f"These are the first {shown} of {rows:,} rows. --row N picks one, and -o FILE writes all."

    def to_frame(self) -> pl.DataFrame:
        def lines(row: int, explanation: Explanation) -> pl.DataFrame:
            frame = explanation.to_frame()
            frame = frame if len(frame) else frame.clear(1)  # A row without voters still has its line.
            answer = pl.DataFrame({"query": [row], "prediction": [explanation.prediction]})
            return beside(answer[[0] * len(frame)], frame)

        votes = pl.concat((lines(*each) for each in self.explained.items()), how="vertical_relaxed")
        return beside(self._named(votes), *([] if self._id is None else [self._voters(votes)[:, [self._id]]]))

    def sheets(self) -> dict[str, pl.DataFrame]:
        """The known rows that voted, whole, each after its `query`."""
        if not self.explained:
            return {}
        votes = pl.concat(
            each.votes.select(pl.lit(row, pl.Int64).alias("query"), pl.all()) for row, each in self.explained.items()
        )
        votes = votes.drop("target", *["adjustment"] * (self.model.task == "classify"))
        return {"comparables": beside(self._named(votes), self._voters(votes))}

    @property
    def _id(self) -> str | None:
        return self.model.request.options.id

    def _named(self, votes: pl.DataFrame) -> pl.DataFrame:
        named = votes if self._id is None else with_names(votes, self._id, self.asked.shown(self.output))
        return counted_from_one(named, "query", "row")

    def _voters(self, votes: pl.DataFrame) -> pl.DataFrame:
        return self.model.finder.known(votes["row"], lambda known: known.shown(self.output))
