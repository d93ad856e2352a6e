"""What each column holds, and its share of the distance."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.model import Model
from nearkin.page.text import amount, short
from nearkin.space import FixedSpace, Metric, Space
from nearkin.wording import counted

_MOST_TO_SCALE = 20_000


def importance(model: Model, space: Space | None = None) -> dict[str, float]:
    """Each feature's share of a typical distance, largest first. Empty where the metric has no parts."""
    space = space or model.decided.space
    if not (shares := space.importance(model.request.table.frame[model.decided.sample(500)])):
        return {}
    summed = space.by_feature(np.array([[shares[name] for name in space.columns]]))[0].tolist()
    return dict(sorted(zip(space.features, summed, strict=True), key=lambda each: -each[1]))


@dataclass(frozen=True)
class Scaling:
    """Each column's share of a typical distance, on the raw numbers and on scaled ones."""

    before: dict[str, float]
    after: dict[str, float]
    scale: str
    """The model's own; or `standard`, where the model learns its distance or scales nothing."""

    @classmethod
    def of(cls, model: Model) -> "Scaling":
        space, frame = model.decided.space, model.request.table.frame[model.decided.sample(_MOST_TO_SCALE)]
        scale = space.scale if isinstance(space, FixedSpace) and space.scale != "none" else "standard"
        metric = Metric("manhattan") if space.metric.name == "gower" else space.metric  # Gower's is always scaled.
        before, after = (
            importance(model, FixedSpace.fit(space.sources, frame, name, metric)) for name in ("none", scale)
        )
        return cls(before, after, scale)


def holdings(cells: pl.Series, kind: str) -> str:
    """A column's range or its commonest levels, in a few words."""
    if (cells := cells.drop_nulls()).is_empty():
        return ""
    if kind in ("category", "ordered", "boolean"):
        counts = cells.rename("level").value_counts().sort("count", "level", descending=[True, False])
        common = ", ".join(short(level, 16) for level in counts["level"].head(3))
        return common if len(counts) <= 3 else f"{common}, … ({counted(len(counts), 'level')})"
    if cells.dtype == pl.String:
        return ""
    ends = (cells.min(), cells.max())
    return " to ".join(amount(end) if isinstance(end, int | float) else short(end) for end in ends)
