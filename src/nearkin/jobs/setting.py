"""What the jobs that need no target start from: a table, a distance, and its rows' places."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.feedback import note
from nearkin.model.model import Model, request_for
from nearkin.model.request import Request, is_path
from nearkin.options import Options
from nearkin.space import Array, Column, FixedSpace, Metric, Points, Space
from nearkin.tables import Table
from nearkin.threads import usable

_COORDINATES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Setting:
    request: Request
    space: Space
    originals: Array | None = None
    """For each row, the first that is equal to it in the columns that count; only where `distinct` was asked."""

    @classmethod
    def of(cls, source: Any, request: Request, *, text: bool, distinct: bool = False) -> "Setting":
        """A model keeps its distance, unless `request` asks for another.

        `text` is whether text counts unasked. With `distinct`, equal rows count once in the columns' scales.
        """
        frame = request.table.frame
        model = source if isinstance(source, Model) and _is_same(source.request, request) else None
        if (model and text) or request.target is not None:
            space = (model or Model.of(request, [])).decided.space.widened(frame)  # Rows without a target take part.
            return cls(request, space, _originals(frame, space.sources) if distinct else None)
        columns, _ = request.columns(_entered_once(frame) if distinct else np.arange(len(frame)), text=text)
        originals = _originals(frame, columns) if distinct else None
        if originals is not None and not (first := originals == np.arange(len(frame))).all():
            frame = frame.filter(first)
        metric = Metric(request.options.metric, request.options.p)
        return cls(request, FixedSpace.fit(columns, frame, request.scale, metric), originals)

    @property
    def threads(self) -> int:
        return usable(self.request.options.threads)

    def terms(self, first: "Placed", ours: Array, second: "Placed", theirs: Array) -> Array | None:
        """Each feature's term of the distance between some rows and as many known rows."""
        parts = [np.zeros((0, len(self.space.columns)))]
        step = max(64, _COORDINATES_AT_ONCE // min(first.points.vectors.shape[1], 1024))
        for start in range(0, len(ours), step):
            one, other = ours[start : start + step], theirs[start : start + step]
            if isinstance(self.space, FixedSpace):
                terms = self.space.terms_between(first.points.take(one), second.points.take(other))
            else:
                terms = self.space.terms(first.frame[one], second.frame[other])
            if terms is None:
                return None
            parts.append(terms)
        return self.space.by_feature(np.concatenate(parts))


@dataclass(frozen=True)
class Placed:
    frame: pl.DataFrame
    points: Points


def tables_for(source: Any, second: Any, target: Any, options: dict[str, Any]) -> tuple[Request, Table | None]:
    """The request for a job, and its second table, read as the first was."""
    sheet = options.pop("new_sheet", None)
    request = request_for(source, target, options)
    if second is None:
        return request, None
    if hasattr(second, "iloc") and second.ndim == 1 and second.index.isin(list(request.formats)).any():
        second = second.to_dict()  # One row of a pandas frame.
    new = request.new_rows(second, replace(Options.split(options)[1], sheet=sheet))
    if is_path(second) and len(new) > 1 and new.frame.equals(request.table.frame[:, list(request.formats)]):
        note(f"{new.name} holds the known rows themselves, so no row is compared with itself.", warn=True)
        return request, None
    return request, new


def _entered_once(frame: pl.DataFrame) -> Array:
    """Without whole rows that repeat, which would make an identifier look like a measure.

    Where most rows repeat, they are a few common kinds, and what tells the kinds apart is no identifier.
    """
    rows = frame.hash_rows().arg_unique().to_numpy()
    return rows if 2 * len(rows) > len(frame) else np.arange(len(frame))


def _originals(frame: pl.DataFrame, columns: list[Column]) -> Array:
    cells = pl.DataFrame({str(place): frame[column.name] for place, column in enumerate(columns)})
    return cells.with_row_index().select(pl.col("index").first().over(cells.columns)).to_series().to_numpy()


def _is_same(old: Request, new: Request) -> bool:
    return old.target == new.target and old.options == replace(new.options, threads=old.options.threads)
