"""What a table without a target has to show: its closest pairs and its oddest rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.feedback import collecting
from nearkin.jobs.oddities import scored
from nearkin.jobs.pairing import Pairing
from nearkin.model import Model
from nearkin.model.filters import Filters
from nearkin.space import Array

_MOST_SEARCHED = 50_000  # Rows. Each is compared with all the others, so the work grows faster than the table.
_MOST_LISTED = 10


@dataclass(frozen=True)
class Findings:
    searched: int
    pairs: pl.DataFrame
    """`first`, `second`, `distance` and `differences`."""
    oddest: pl.DataFrame
    """`row`, `score`, `outlier` and `reason`."""
    outliers: Array
    """Every row that is flagged, the oddest first."""

    @classmethod
    def of(cls, model: Model) -> "Findings":
        rows = np.sort(model.decided.sample(_MOST_SEARCHED))
        if len(rows) < len(model.request.table):
            request = replace(model.request, table=model.request.table.take(rows))
            model = Model(request, replace(model.decided, rows=np.arange(len(rows))), [])
        with collecting(mute=True):
            pairs = Pairing.of(model, None, _MOST_LISTED, Filters(), None, {}).pairs
            _, _, scores = scored(model, None, None, None, {})
        pairs = pairs.with_columns(pl.Series(side, rows[pairs[side].to_numpy()]) for side in ("first", "second"))
        scores = pl.DataFrame({"row": rows}).hstack(scores).sort("score", descending=True, maintain_order=True)
        return cls(len(rows), pairs, scores.head(_MOST_LISTED), scores.filter("outlier")["row"].to_numpy())

    @property
    def rows(self) -> list[int]:
        """Those that a reader may want to look at."""
        return list(dict.fromkeys([*self.oddest["row"], *self.pairs["first"]]))
