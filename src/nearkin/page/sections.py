"""What each part of the page has to show."""

from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from nearkin.errors import NearkinError
from nearkin.learn import giveaways
from nearkin.model import Model
from nearkin.page import figures
from nearkin.page.accuracy import Accuracy, mix_ups
from nearkin.page.cases import Cases
from nearkin.page.chart import Chart
from nearkin.page.columns import Scaling, holdings, importance
from nearkin.page.embedding import svg
from nearkin.page.explorer import Explorer, row_name
from nearkin.page.findings import Findings
from nearkin.space import LearnedSpace
from nearkin.tables import Table
from nearkin.wording import printable

_MOST_BYTES = 1_800_000  # For the cases. The rest of a page is under 1 MB, so the whole can go by email.
_MOST_COLUMNS = 300
_MOST_NOTES = 30


def gathered(model: Model, new: Table | None) -> dict[str, Any]:
    """The template's variables."""
    from jinja2.utils import htmlsafe_json_dumps

    findings, shares = Findings.of(model) if model.target is None else None, importance(model)
    cases = Cases.of(model, new, findings.rows if findings and new is None else None)
    while True:
        chart = Chart.of(model, cases, findings.outliers if findings else ())
        explorer = Explorer(model, cases, chart, shares).data()
        numbers = htmlsafe_json_dumps(explorer, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        if len(cases.each) <= 1 or len(numbers.encode()) <= _MOST_BYTES:
            break
        cases = replace(cases, each=cases.each[: len(cases.each) * 2 // 3])
    return {
        "model": model,
        "source": _file_name(model.request.table),
        "own": new is None,
        "known": len(model.decided.rows),
        "learned": isinstance(model.decided.space, LearnedSpace),
        "row_name": partial(row_name, model, model.request.table),
        "cases": cases,
        "chart": chart,
        "explorer": explorer,
        "numbers": numbers,
        "findings": findings,
        "warnings": [model.decided.warning] if model.decided.warning else [],
        **_columns(model, shares),
        **({} if model.target is None else _trust(model)),
    }


def _file_name(table: Table) -> str:
    """The page travels, and the folder is no business of its readers."""
    return PurePath(table.name).name


def _trust(model: Model) -> dict[str, Any]:
    curve, space = model.pollster.choice.curve, model.decided.space
    context: dict[str, Any] = {
        "rule": model.pollster.choice.rule,
        "giveaways": giveaways(model.decided.known(model.request), space.sources),
        "errors_figure": curve and svg(figures.errors(curve, model.k, model.task)),
    }
    try:
        accuracy = Accuracy.of(model)
    except NearkinError as error:  # Too few rows, or too many classes. The rest of the page still stands.
        return context | {"accuracy": None, "unscored": _told(str(error), model)}
    evaluation, classify = accuracy.evaluation, model.task == "classify"
    return context | {
        "accuracy": accuracy,
        "misses_figure": svg((figures.confusion if classify else figures.predictions)(evaluation)),
        "mix_ups": mix_ups(evaluation, 2) if classify else [],
        "most_shown": figures.MOST_CLASSES if classify else figures.MOST_DOTS,
    }


def _columns(model: Model, shares: dict[str, float]) -> dict[str, Any]:
    inspection, frame, scaling = model.inspect(), model.request.table.frame, Scaling.of(model)
    counting = set(model.columns)
    return {
        "importance": shares,
        "importance_figure": len(shares) > 1 and svg(figures.importance(shares)),
        "scaling": scaling,
        "scaling_figure": len(scaling.before) > 1 and svg(figures.scaling(scaling)),
        "distance": inspection.settings["distance"],
        "columns": [
            (name, kind, holdings(frame[name], kind) if name in counting else "", gaps, share)
            for name, kind, gaps, share in inspection.columns.head(_MOST_COLUMNS).iter_rows()
        ],
        "all_columns": len(inspection.columns),
        "notes": [_told(note, model) for note in _open_notes(model)[:_MOST_NOTES]],
    }


def _open_notes(model: Model) -> list[str]:
    """A note on how a column was read may quote its cells, and those of a column that is left out are private."""
    shown, names = {*model.columns, model.target}, model.request.table.formats
    private = [f"olumn {name!r}" for name in names if name not in shown]
    private += ["Skipped "] * bool(private)  # A row of totals or titles is quoted across all the columns.
    return [note for note in model.notes if not any(words in note for words in private)]


def _told(note: str, model: Model) -> str:
    table = model.request.table
    return printable(note.replace(table.name, _file_name(table)))
