"""The known rows, as learning sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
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
    twins: Array | None = None
    """As in `Order`."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Any) -> "Known":
        return Known(self.frame[rows], self.targets.take(rows), self.rows[rows])

    def merged(self) -> "Known":
        """With twins as one row, which stands for them all."""
        if self.twins is None:
            return self
        copies, mass = (np.bincount(self.twins, part) for part in (self.targets.copies, self.targets.mass))
        firsts = self.take(slice(len(copies)))
        return replace(firsts, targets=replace(firsts.targets, copies=copies, mass=mass))

    def within(self, lowest: float, highest: float) -> "Known":
        """With each amount brought into this range."""
        return replace(self, targets=replace(self.targets, values=self.targets.values.clip(lowest, highest)))

    def voters(self, points: Points, metric: Metric, ties: str, threads: int, marks: Sequence[Array] = ()) -> Voters:
        return Voters(points, self.targets, metric, threads, self.rows if ties == "first" else None, marks, self.twins)
