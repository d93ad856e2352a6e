"""Everything that the page's script can show, worked out and worded here. The script only puts it in place.

The many small parts are tuples, which the garbage collector need not keep visiting.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from nearkin.answers.voters import TIE
from nearkin.model import Model
from nearkin.page.cases import MOST_COMPARED, NEIGHBOURS_WITHOUT_TARGET, Case, Cases, Outcome
from nearkin.page.chart import Chart
from nearkin.page.embedding import png
from nearkin.page.palette import targets
from nearkin.page.text import aligned, amount, rate, short, signed
from nearkin.space import Array
from nearkin.tables import Table
from nearkin.wording import counted, percent

_MOST_COLUMNS, _MOST_TALLIED = 6, 4
_WIDEST_CELL = 32
_CLOSEST_ZOOM = 40
_FAINT = 5  # Per cent of the strongest vote. A zoom may leave out fainter ones that are not listed.


def on_screen(places: Array) -> Array:
    """Places on the map as percentages, from its top left."""
    return (100 * np.stack([places[..., 0], 1 - places[..., 1]], axis=-1)).round(3)


def row_name(model: Model, table: Table, row: int) -> str:
    """The row's number from 1, and its name if the user chose a column to name rows by."""
    naming = model.request.options.id
    name = _cells(table, row, [naming]) if naming and naming in table.cells else ""
    return f"{row + 1:,}" + f" ({short(name, 24)})" * bool(name)


def _cells(table: Table, row: int, columns: list[str]) -> str:
    return ", ".join(filter(None, (short(table.cells[name][row], _WIDEST_CELL) for name in columns)))


class Explorer:
    def __init__(self, model: Model, cases: Cases, chart: Chart, importance: dict[str, float]) -> None:
        self._model, self._cases, self._chart = model, cases, chart
        self._known, space = model.request.table, model.decided.space
        self._features = list(space.features)
        self._columns = [[space.columns[at] for at in places] for places in space.features.values()]
        self._importance = np.array([importance.get(name, 0) for name in self._features])
        self._labels = [] if model.target is None else list(map(short, model.pollster.target.labels(self._known)))
        self._ours, self._theirs = (cache(partial(self._feature, table)) for table in (cases.table, self._known))
        values = [] if model.target is None else targets(model, chart.rows).tolist()
        self._targets = dict(zip(chart.rows.tolist(), values, strict=False))
        self._k = min(NEIGHBOURS_WITHOUT_TARGET, cases.ks[-1]) if model.target is None else model.k

    def data(self) -> dict[str, Any]:
        return {
            "start": self._cases.ks.index(self._k),
            "steps": list(map(self._step, self._cases.ks)),
            "columns": list(map(short, self._features)),
            "cases": list(map(self._case, self._cases.each, self._chart.case_places)),
        }

    def _step(self, k: int) -> dict[str, Any]:
        model, regions, notes = self._model, self._chart.regions.get(k), []
        if model.target is not None:
            notes.append("The model's own k." if k == model.k else f"The model uses {model.k}.")
            if (error := {int(tried): error for tried, error in model.pollster.choice.curve}.get(k)) is not None:
                text = f"{rate(error)} wrong" if model.task == "classify" else f"RMSE {amount(error)}"
                notes.append(f"In trials of this k: {text}.")
        return {"k": k, "note": " ".join(notes), "regions": regions is not None and png(self._chart.coloured(regions))}

    def _case(self, case: Case, place: Array) -> dict[str, Any]:
        chart, voters = self._chart, self._chart.find(case.voters)
        places, actual = chart.places[voters], self._target(case.row) if self._cases.known else ""
        name = title = f"Row {row_name(self._model, self._cases.table, case.row)}"
        if outcome := case.outcomes.get(self._k):
            wrong = self._cases.known and outcome.shares is not None and outcome.answer != self._targets[case.row]
            name += f": {short(self._worded(outcome.answer), 24)}{', wrong' * wrong}"
        return {
            "name": name + ", unusual" * case.unusual,
            "title": title,
            "actual": actual,
            "unusual": case.unusual,
            "at": on_screen(place).tolist(),
            "voters": tuple(zip(*on_screen(places).T.tolist(), chart.tones[voters].tolist(), strict=True)),
            "listed": self._listed(case),
            "votes": self._votes(case, np.abs(places - place).max(axis=1)),
        }

    def _worded(self, answer: Any) -> str:
        return self._labels[answer] if self._labels else amount(answer)

    def _target(self, row: int) -> str:
        return "" if self._model.target is None else self._worded(self._targets[row])

    def _feature(self, table: Table, row: int, at: int) -> str:
        return _cells(table, row, self._columns[at])

    def _listed(self, case: Case) -> list[dict[str, Any]]:
        """Each neighbour beside the row. Of the columns on which they agree, the most important come first."""
        rows, count = case.voters[:MOST_COMPARED].tolist(), len(self._columns)
        shown = min(count, _MOST_COLUMNS + (count == _MOST_COLUMNS + 1))

        def beside(row: int, distance: str, shares: Array | None) -> dict[str, Any]:
            order, parts = np.arange(count), [""] * (shown + 1)
            if shares is not None:
                order = np.lexsort((-self._importance, -shares))
                parts = list(map(percent, [*shares[order[:shown]].tolist(), shares[order[shown:]].sum()]))
            return {
                "row": row_name(self._model, self._known, row),
                "target": self._target(row),
                "distance": distance,
                "columns": [
                    (at, self._ours(case.row, at), self._theirs(row, at), part)
                    for at, part in zip(order[:shown].tolist(), parts, strict=False)
                ],
                "rest": count - shown and [counted(count - shown, "more column"), parts[-1]],
            }

        distances = aligned(case.distances[:MOST_COMPARED].tolist())
        return list(map(beside, rows, distances, [None] * len(rows) if case.shares is None else case.shares))

    def _votes(self, case: Case, offsets: Array) -> list[dict[str, Any]]:
        """One for each k. `offsets` are how far each voter is from the row on the map."""
        ks, ranks = self._cases.ks, np.arange(len(offsets))
        weights = np.array([case.outcomes[k].weights if case.outcomes else 1.0 * (ranks < k) for k in ks])
        strengths = np.ceil(100 * (weights / weights.max(axis=1, keepdims=True))).astype(int)
        reaches = (offsets * (strengths > np.where(ranks < MOST_COMPARED, 0, _FAINT))).max(axis=1)
        zooms = (0.44 / reaches.clip(1e-9)).clip(1, _CLOSEST_ZOOM).tolist()
        ends = ((ranks + 1) * (strengths > 0)).max(axis=1)
        return [
            {"lines": tuple(line[:end]), "zoom": round(zoom, 1)}
            | (self._outcome(case.outcomes[k], k) if case.outcomes else {})
            for k, line, end, zoom in zip(ks, strengths.tolist(), ends, zooms, strict=True)
        ]

    def _outcome(self, outcome: Outcome, k: int) -> dict[str, Any]:
        listed = outcome.weights[:MOST_COMPARED].tolist()
        while listed and not listed[-1]:
            listed.pop()
        unlisted, voted = outcome.voting - len(listed) + listed.count(0), counted(outcome.voting, "neighbour")
        voted += " (counting ties)" * (outcome.voting > k)
        worded = {
            "answer": self._worded(outcome.answer),
            "tone": int(self._chart.palette.tones(outcome.answer)),
            "weights": tuple(map(percent, listed)),
            "tail": f"and {unlisted:,} more, with {percent(max(0, 1 - sum(listed)))} of the vote" * bool(unlisted),
        }
        if outcome.shares is not None:
            shares = outcome.shares.tolist()
            detail = f"with {percent(shares[outcome.answer])} of the vote of {voted}"
            return worded | {"detail": detail, "tally": self._tally(shares)}
        assert outcome.unadjusted is not None
        detail = f"The weighted mean of {voted}"
        if abs(change := outcome.answer - outcome.unadjusted) > TIE * abs(outcome.answer):
            detail += f" is {amount(outcome.unadjusted)}, adjusted by {signed(change)} for how this row differs"
            worded["adjustments"] = tuple(map(signed, outcome.adjustments[: len(listed)].tolist()))
        if outcome.interval:
            low, high = map(amount, outcome.interval)
            detail += f". Its {percent(self._model.request.options.coverage)} range is {low} to {high}"
        return worded | {"detail": detail + "."}

    def _tally(self, shares: list[float]) -> tuple[tuple[int | None, str, str], ...]:
        """The leading classes, in the legend's order so that the bar holds still as k moves; then the rest."""
        voted = sorted((code for code, share in enumerate(shares) if share), key=lambda code: -shares[code])
        tones, rest = self._chart.palette.key, [shares[code] for code in voted[_MOST_TALLIED:]]
        tally = sorted((int(tones[code]), self._labels[code], percent(shares[code])) for code in voted[:_MOST_TALLIED])
        return (*tally, (None, counted(len(rest), "other"), percent(sum(rest)))) if rest else tuple(tally)
