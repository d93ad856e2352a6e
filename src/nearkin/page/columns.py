"""What each column holds, and its share of the distance."""

from dataclasses import dataclass

import polars as pl

from nearkin.model import Model
from nearkin.page.chart import sample
from nearkin.page.text import amount, short
from nearkin.space import FixedSpace
from nearkin.wording import counted

_MOST_TO_SCALE = 20_000


def importance(model: Model) -> dict[str, float]:
    """As `inspect` gives it, largest first. Empty where the metric has no parts."""
    return dict(model.inspect().columns.drop_nulls("importance")["column", "importance"].rows())


@dataclass(frozen=True)
class Scaling:
    """Each column's share of a typical distance, on the raw numbers and on scaled ones."""

    before: dict[str, float]
    after: dict[str, float]
    scale: str
    """The model's own; or `standard`, where the model learns its distance or scales nothing."""

    @classmethod
    def of(cls, model: Model) -> "Scaling":
        space, frame = model.decided.space, model.request.table.frame
        scale = space.scale if isinstance(space, FixedSpace) and space.scale != "none" else "standard"
        spaces = (
            space
            if isinstance(space, FixedSpace) and space.scale == name
            else FixedSpace.fit(space.sources, frame[sample(model, _MOST_TO_SCALE)], name, space.metric)
            for name in ("none", scale)
        )
        before, after = (scaled.importance(frame[model.decided.rows[:500]]) for scaled in spaces)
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
