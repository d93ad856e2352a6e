"""Rows that are far from the others."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers import Rule, Targets, Vote, Voters
from nearkin.errors import NearkinError
from nearkin.feedback import note, progress
from nearkin.jobs.cells import is_stray
from nearkin.jobs.reasons import largest
from nearkin.jobs.setting import Placed, Setting, tables_for
from nearkin.model.nearest import beside
from nearkin.model.request import Request
from nearkin.space import Array, Column, Points
from nearkin.space.base import as_shares
from nearkin.tables import Table
from nearkin.wording import counted, figure

_FEWEST_K, _MOST_K, _ROWS_FOR_EACH = 10, 20, 2000  # In a large table, even odd rows have a few others nearby.
_LOCAL = 0.75  # The neighbours' own part in what is usual.
_CROWD = 20  # A row with this many copies is not odd, however far it lies from the rest.
_ODD = 1.5  # Scores above this get a reason, and no lower one is flagged unasked.
_BREAK = 2


def outliers(table: Any, new: Any = None, *, threshold: float | None = None, target: Any = None, **options: Any) -> Any:
    """How odd each row is among the others; or with `new`, each new row among those of `table`.

    `score` is about 1 for an ordinary row, and 3 for one that is three times as far from its `k` neighbours as is
    usual. `outlier` is whether it passes `threshold`, and `reason` names the columns that set an odd row apart.
    `table` may be a `Model`; `options` are those of `fit`.
    """
    request, asked, scores = scored(table, new, threshold, target, options)
    if (name := request.options.id) is not None and name in asked.formats:
        scores = beside(scores, (asked.frame if request.from_file else asked.cells)[:, [name]])
    return (asked if hasattr(new, "columns") else request.table).give_back(
        scores, keep_index=new is None or hasattr(new, "columns")
    )


def scored(
    source: Any, new: Any, threshold: float | None, target: Any, options: dict[str, Any]
) -> tuple[Request, Table, pl.DataFrame]:
    """The request, the rows asked about, and their `score`, `outlier` and `reason`."""
    if threshold is not None and not (isinstance(threshold, Real) and float(threshold) > 0):
        raise NearkinError(f"threshold must be a score above 0, such as 3, not {threshold!r}.")
    k = options.pop("k", None)  # Not the k of a model's vote, so no reason to fit it again.
    request, asked = tables_for(source, new, target, options)
    setting = Setting.of(source, request, text=False, distinct=True)
    crowd = _Crowd(setting, replace(request.options, k=k or "auto").k)
    limit = crowd.threshold if threshold is None else float(threshold)
    if asked is None:
        rows, near, scores, back, breaks = crowd.known, crowd.near, crowd.scores, crowd.place, {}
    else:
        asked.require(setting.space.columns)
        rows = Placed(asked.frame, setting.space.encode(asked.frame, setting.threads))
        near, back = crowd.around(rows.points), np.arange(len(asked))
        scores, breaks = crowd.score(near), _broken_constants(setting, asked)
    # There is no spread to measure such a break by, so each counts for a fixed multiple of what it takes to be flagged.
    extra = {name: broken * (_BREAK * crowd.threshold) ** 2 for name, broken in breaks.items()}
    plain, scores = scores, np.sqrt(scores**2 + sum(extra.values())) if extra else scores
    odd = np.flatnonzero(scores > min(_ODD, limit))
    terms = {name: share * plain[odd] ** 2 for name, share in crowd.shares(rows, near, odd).items()}
    terms |= {name: term[odd] + terms.get(name, 0) for name, term in extra.items()}
    reasons = pl.repeat(None, len(scores), dtype=pl.String, eager=True)
    if terms:
        reasons.scatter(odd, largest(as_shares(np.column_stack([*terms.values()])), list(terms), 3))
    found = pl.DataFrame({"score": scores, "outlier": scores > limit, "reason": reasons})[back]
    note(f"Flagged {counted(int(found['outlier'].sum()), 'row')} with a score above {figure(limit, 3)}.")
    return request, request.table if asked is None else asked, found


def _broken_constants(setting: Setting, new: Table) -> dict[str, Array]:
    """For each column with just one value among the known rows, the new rows that have another, if any do."""
    request, breaks = setting.request, {}
    known, options = request.table, request.options
    aside = {name for name, kind in (options.kinds or {}).items() if kind == "id"}
    aside |= {name for name, weight in (options.column_weights or {}).items() if not weight}
    aside |= set(setting.space.columns if request.scale == "none" else ())  # Their own units measure a break.
    for name in (name for name in request.eligible if name in new.formats and name not in aside):
        usual, cells = known.frame[name].drop_nulls(), new.frame[name]
        if not len(usual) or len(known) < 2 or usual.min() != usual.max():
            continue
        new.require([name])
        if usual.dtype.is_float() or cells.dtype.is_float():  # In single precision, 0.1 is another number.
            other = ~np.isclose(cells.cast(pl.Float64).to_numpy(), usual[0], rtol=1e-7, atol=0)
        elif usual.dtype == pl.String:
            other = Column(name, "category").codes(new.frame, [usual[0]]) > 0
        else:
            other = (cells != usual[:1]).fill_null(False).to_numpy()
        other, gaps = other & cells.is_not_null().to_numpy(), np.flatnonzero(cells.is_null())
        other[gaps] = is_stray(new, name, gaps)
        if other.any():
            breaks[name] = other
            note(
                f"Every known row has {str(usual[0])!r} in {name!r}, so {counted(int(other.sum()), 'new row')} with "
                "another value will stand out. If that means nothing, leave it out with --ignore (ignore=)."
            )
    return breaks


@dataclass(frozen=True)
class _Near:
    """Each row's neighbours, one after another, with weights that sum to 1 for the row."""

    reach: Array
    """The mean distance to them."""
    owners: Array
    neighbors: Array
    weights: Array


class _Crowd:
    """The distinct known rows. Copies are counted once, so no number of them makes a region look dense."""

    def __init__(self, setting: Setting, k: int | str) -> None:
        assert setting.originals is not None
        space, frame, threads = setting.space, setting.request.table.frame, setting.threads
        first, self.place = np.unique(setting.originals, return_inverse=True)
        frame = frame[first] if len(first) < len(frame) else frame
        points, ones = space.encode(frame, threads), np.ones(len(first))
        self.setting, self.known = setting, Placed(frame, points)
        usual = min(max(_FEWEST_K, len(first) // _ROWS_FOR_EACH), _MOST_K)
        self._k = max(1, min(usual, len(first) // 3)) if k == "auto" else int(k)
        if k != "auto" and self._k >= len(first):
            raise NearkinError(
                f"k is {k}, but {setting.request.table.name} has only {counted(len(first), 'distinct row')}."
            )
        self._voters = Voters(points, Targets(np.zeros(len(first), int), 1, ones, ones), space.metric, threads)
        self._crowded = np.bincount(self.place) >= _CROWD
        if len(first) == 1:
            self.near = _Near(ones, np.zeros(1, int), np.zeros(1, int), ones)
        else:
            self.near = self.around(points, np.arange(len(first)))
        self._usual = float(np.median(self.near.reach) or self.near.reach.max()) or 1
        self.scores = self.score(self.near)
        self.scores[self._crowded] = self.scores[self._crowded].clip(max=1)

    def around(self, points: Points, selves: Array | None = None) -> _Near:
        reach, parts = np.empty(len(points)), [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        with progress("Scoring", len(points)) as advance:
            for ballots in self._voters.ballots(points, self._k, selves):
                weights = Vote(ballots, Rule(self._k), 1).weights
                reach[ballots.asked] = np.einsum("ij,ij->i", weights, ballots.distances)
                voting = weights > 0
                owners = np.repeat(ballots.asked, voting.sum(axis=1))
                parts.append((owners, self._voters.first[ballots.groups[voting]], weights[voting]))
                advance(len(ballots.asked))
        return _Near(reach, *map(np.concatenate, zip(*parts, strict=True)))

    def score(self, near: _Near) -> Array:
        """A row's reach over what is usual: mostly its neighbours' reach, and partly the typical row's.

        The first lets a sparse region be sparse. The second keeps a tight knot from making its fringe look wild.
        """
        local = np.bincount(near.owners, near.weights * self.near.reach[near.neighbors], len(near.reach))
        return near.reach / (_LOCAL * local + (1 - _LOCAL) * self._usual)

    @property
    def threshold(self) -> float:
        """Beyond the scores' own tail, which is long in one or two columns and short in many."""
        middle, high = np.quantile(self.scores, [0.5, 0.9], method="lower")
        return float(max(_ODD, high + 3 * (high - middle)))

    def shares(self, rows: Placed, near: _Near, odd: Array) -> dict[str, Array]:
        """Each column's share of the distances to the neighbours, where the metric has shares."""
        place = np.full(len(near.reach), -1)
        place[odd] = np.arange(len(odd))
        own = np.flatnonzero(place[near.owners] >= 0)
        terms = self.setting.terms(rows, near.owners[own], self.known, near.neighbors[own])
        if terms is None:
            return {}
        totals = [np.bincount(place[near.owners[own]], near.weights[own] * term, len(odd)) for term in terms.T]
        return dict(zip(self.setting.space.features, as_shares(np.column_stack(totals)).T, strict=True))
