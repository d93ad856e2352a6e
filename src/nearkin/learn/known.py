"""The known rows, as learning sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.answers import Targets, Voters
from nearkin.space import Array, Metric, Points


@dataclass(frozen=True)
class Known:
    """In canonical order, so any run of them is a fair sample, and the same one whatever the table's order."""

    frame: pl.DataFrame
    targets: Targets
    rows: Array
    """Their numbers in the table."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Any) -> "Known":
        return Known(self.frame[rows], self.targets.take(rows), self.rows[rows])

    def voters(self, points: Points, metric: Metric, ties: str, threads: int, marks: Sequence[Array] = ()) -> Voters:
        return Voters(points, self.targets, metric, threads, self.rows if ties == "first" else None, marks)
