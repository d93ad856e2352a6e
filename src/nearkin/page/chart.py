"""The map's numbers: where each row lies, from 0 to 1 on both sides, and what the vote would say in between."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.answers import Vote
from nearkin.model import Model
from nearkin.page.cases import Cases
from nearkin.page.palette import Palette, targets
from nearkin.page.planes import SHAPE, Axis, Ruler, on_rulers, projected
from nearkin.space import Array

_MOST_DRAWN, _MOST_OUTLIERS = 3000, 200
_REGION_CELLS = 24 * SHAPE


@dataclass(frozen=True)
class Chart:
    palette: Palette
    axes: list[Axis]
    held: float | None
    """The share of the variance that a projection shows. None where the sides are the table's own columns."""
    rows: Array
    """The known rows that are drawn, then any other neighbours of the cases."""
    drawn: int
    places: Array
    tones: Array
    case_places: Array
    regions: dict[int, Array]
    """For each k, the tone of the answer all over the map, bottom line first."""

    @classmethod
    def of(cls, model: Model, cases: Cases, outliers: Sequence[int] | Array = ()) -> "Chart":
        palette, space, known = Palette.of(model), model.decided.space, model.request.table.frame
        # Outliers go last, to lie on top. They take no part in choosing the projection's directions.
        odd = np.array(outliers[:_MOST_OUTLIERS], int)
        typical = np.setdiff1d(model.decided.sample(_MOST_DRAWN), odd, assume_unique=True)
        drawn = np.r_[typical, odd]
        wanted = [*(case.voters for case in cases.each), *([case.row] for case in cases.each if cases.known)]
        rows = np.r_[drawn, np.setdiff1d(np.concatenate([drawn, *wanted]), drawn)]
        asked = [case.row for case in cases.each]
        parts = [known[rows], cases.table.frame[asked]]
        frame = pl.concat([part[:, space.columns] for part in parts], how="vertical_relaxed")

        regions, held = {}, None
        if rulers := _rulers(model, frame):
            places, axes = on_rulers(rulers, frame), [*(ruler.axis for ruler in rulers), Axis("")][:2]
            regions = {} if model.target is None else _regions(model, rulers, cases.ks, palette)
        else:
            places, axes, held = projected(space, frame, len(typical))
        codes = np.isin(rows, outliers).astype(int) if model.target is None else targets(model, rows)
        chart = cls(palette, axes, held, rows, len(drawn), places, palette.tones(codes), places[len(rows) :], regions)
        return replace(chart, case_places=places[chart.find(asked)]) if cases.known else chart

    @property
    def mark_size(self) -> float:
        """A mark's radius in pixels: the more rows, the smaller."""
        return round(float(np.clip(14 / self.drawn**0.21, 2.6, 7)), 1)

    def find(self, rows: Sequence[int] | Array) -> Array:
        """Where these known rows are in `rows`, `places` and `tones`."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows, rows, sorter=order)]

    def coloured(self, tones: Array) -> Array:
        """A region's tones as red, green and blue bytes."""
        colours = [list(bytes.fromhex(mark.colour[1:])) for mark in self.palette.marks]
        return np.array(colours, np.uint8)[tones]


def _rulers(model: Model, frame: pl.DataFrame) -> list[Ruler]:
    """One for each column, if there are only one or two and each can be laid along a side."""
    if len(model.columns) > 2:
        return []
    columns = sorted(model.decided.space.sources, key=lambda column: model.columns.index(column.name))
    columns.sort(key=lambda column: column.kind == "latitude")  # North is up.
    rulers = [ruler for column in columns if (ruler := Ruler.of(column, frame))]
    return rulers if len(rulers) == len(model.columns) else []


def _regions(model: Model, rulers: list[Ruler], ks: list[int], palette: Palette) -> dict[int, Array]:
    """Put a row from every cell of a fine grid to the vote."""
    sizes = _REGION_CELLS[: len(rulers)]
    middles = np.meshgrid(*((np.arange(size) + 0.5) / size for size in sizes))
    frame = pl.DataFrame([ruler.cells(places.ravel()) for ruler, places in zip(rulers, middles, strict=True)])
    grid, rule = replace(model.request.table, frame=frame, cells=frame), model.pollster.choice.rule
    regions = {k: np.empty(len(frame), np.uint8) for k in ks}
    for rows, widest, _, _ in model.pollster.polls(grid, rule=replace(rule, k=ks[-1])):
        ballots = widest.ballots
        for k in reversed(ks):
            ballots = ballots.within(k)
            regions[k][rows] = palette.tones(Vote(ballots, replace(rule, k=k), widest.classes).answers)
    return {k: tones.reshape(-1, sizes[0]) for k, tones in regions.items()}
