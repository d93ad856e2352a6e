"""Deciding what each column holds, from all its cells, and typing it so.

A column is first read every way it could be. Where its cells leave a choice, that is settled by the user's option,
then by the file's other columns, then by how the known table was read. What is still open becomes a doubt.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from nearkin.feedback import collecting, note, note_first
from nearkin.read_options import ReadOptions, flag
from nearkin.tables import dates, levels, numbers
from nearkin.tables.clock import Clock, read_clock
from nearkin.tables.grid import Source
from nearkin.tables.spellings import (
    is_gap,
    is_listed_unit,
    looks_like_number,
    looks_like_time,
    may_be_date,
    may_be_number,
    quoted,
    unit_key,
)
from nearkin.tables.strays import Column, Typed, are_strays, in_doubt, unread, with_strays
from nearkin.tables.values import Format, as_kind, conform, kind_of, plain_values

_LONG = 100_000  # Rows, above which threads pay.
_SIGNS_OF_CUSTOM = "[,]", r"^\s*-?[1-9][0-9]*\s*$", r"\.[0-9]{2}0\b"


def type_columns(
    source: Source, options: ReadOptions, known: Mapping[str, Format], kinds: Mapping[str, str]
) -> tuple[pl.DataFrame, dict[str, Format]]:
    typed: dict[str, Typed] = {}
    columns: dict[str, Column] = {}
    values = plain_values(source.cells)
    lengths = () if values is source.cells else source.cells.select(pl.col(pl.Duration)).columns
    for series in values.get_columns():
        name, form = series.name, known.get(series.name, {})
        kind = kinds.get(name) or ("text" if name in source.categories else None)
        series = as_kind(series, kind, form)
        if series.dtype == pl.String:
            columns[name] = Column(series, source, form, kind, cache(partial(levels.distinct_spellings, series)))
        else:
            series = conform(series, form)
            is_marked = source.decimal and series.dtype.is_numeric()
            typed[name] = series, kind_of(series) | ({"decimal": source.decimal} if is_marked else {})
            if name in lengths:  # One new row may then hold a timedelta, which comes as text.
                typed[name][1]["clock"] = True

    clocks = {
        name: clock
        for name, column in columns.items()
        if _may_be_clock(column) and _is_clock(column, clock := read_clock(column.cells))
    }
    candidates = [name for name, column in columns.items() if name not in clocks and _may_be(column, "number")]
    surveyed = numbers.survey([columns[name].cells for name in candidates], source.census)
    surveys = dict(zip(candidates, surveyed, strict=True))
    del surveyed
    rejected = {name: surveys.pop(name) for name in candidates if not _is_number(columns[name], surveys[name])}
    readings = {
        name: found
        for name, column in columns.items()
        if name not in surveys and name not in clocks and _may_be(column, "date")
        if _is_date(column, found := dates.read_dates(column.cells, surely=column.kind == "date"))
    }
    if census := source.census:
        readings = {name: replace(found, tally=census.whole(name, found.tally)) for name, found in readings.items()}
        for name, column in columns.items():
            kind = "number" if name in surveys else "date" if name in readings else "text"
            kind = _clock_kind(column, clocks[name]) if name in clocks else kind
            column.anywhere(kind, kind != "text" or not all(map(is_gap, column.spellings())))
    mark = options.decimal or _unanimous([source.decimal, *(found.mark for found in surveys.values())])
    order = _unanimous(found.best_orders()[0] for found in readings.values() if len(found.best_orders()) == 1)
    uses_na = source.uses_na or any(found.uses_na for found in surveys.values())

    if values.height > _LONG:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            for name in columns.keys() - surveys.keys() - readings.keys() - clocks.keys():
                pool.submit(columns[name].spellings)
    for name, column in columns.items():
        # Columns that the known table lacks are only carried along, so their oddities are no concern.
        with collecting(mute=True) if known and not column.known else nullcontext():
            if name in surveys:
                typed[name] = _as_numbers(column, surveys.pop(name), mark)
            elif name in readings:
                typed[name] = _as_dates(column, readings.pop(name), options.date_order, order)
            elif name in clocks:
                typed[name] = _as_clock(column, clocks.pop(name))
            else:
                typed[name] = _as_words(column, uses_na)
                _note_mostly_numbers(column, rejected.get(name))
    names = values.columns
    formats = {name: typed[name][1] for name in names}
    if columns or known or kinds:
        values = pl.DataFrame([typed[name][0] for name in names])
    return values, formats


def _unanimous(choices: Iterable[str | None]) -> str | None:
    made = set(choices) - {None}
    return made.pop() if len(made) == 1 else None


def _may_be(column: Column, kind: str) -> bool:
    """A glance, to spare columns of plain words the full reading. Only the full reading can accept a column."""
    if column.kind or not len(column.cells):
        return column.kind == kind
    looks_right = may_be_number if kind == "number" else may_be_date
    if (first := column.cells[0]) is not None and looks_right(first):
        return True
    if sum(map(looks_right, column.sample)) > len(column.sample) // 25:
        return True
    return column.cells.count() >= 200 and all(map(is_gap, column.sample))


def _may_be_clock(column: Column) -> bool:
    if column.kind == "time" or column.known:
        return column.kind == "time" or (column.kind == "number" and "clock" in column.known)
    if column.kind not in (None, "number") or (len(column.cells) and looks_like_number(column.cells[0] or "")):
        return False
    return any(map(looks_like_time, column.sample))


def _is_number(column: Column, found: numbers.Survey) -> bool:
    is_worded = found.unit and not is_listed_unit(found.unit)
    if column.kind or (found.count and not found.is_code and not len(found.words) and not is_worded):
        return True
    distinct = pl.Series(found.values).drop_nans().n_unique()
    if found.is_code or found.count < 2 or (is_worded and distinct < 3):  # "2 Door" and "4 Door" are levels.
        return False
    if is_worded and column.cells.str.contains(r"^\s*0[0-9]").any():  # "001 AB" is a code.
        return False
    varied = distinct > min(12, 0.7 * found.count) or bool((found.values > np.floor(found.values)).any())
    return are_strays(column.cells[found.words], found.count, varied)


def _is_date(column: Column, found: dates.Readings) -> bool:
    if column.kind or 0 < max(found.tally.values()) == column.cells.count():
        return True
    read = (
        found.by_order["dmy"].is_not_null() | found.by_order["mdy"].is_not_null() | found.by_order["ymd"].is_not_null()
    )
    count, words = int(read.sum()), column.cells.filter(~read & ~found.gaps)
    return count > len(words) and are_strays(words, count, varied=True)


def _clock_kind(column: Column, found: Clock) -> str:
    return column.kind or ("number" if found.spans.count() > found.times.count() else "time")


def _is_clock(column: Column, found: Clock) -> bool:
    read = found.times if _clock_kind(column, found) == "time" else found.spans
    words = column.cells.filter(read.is_null() & ~found.gaps)
    if column.kind == "number":  # New rows may give the plain numbers.
        return read.count() >= len(words)
    return bool(column.kind) or (read.count() > len(words) and are_strays(words, read.count(), varied=True))


def _as_clock(column: Column, found: Clock) -> Typed:
    series, form = found.times, kind_of(found.times)
    if _clock_kind(column, found) == "number":
        series = found.spans.fill_null(column.cells.cast(pl.Float64, strict=False)) if column.known else found.spans
        series = conform(series.fill_nan(None), {"whole": True} | column.known)
        form = kind_of(series) | {"clock": True}
        note(f"Read {column.where} as lengths of time, counted in their last part: 1:30 is 90.")
    return with_strays(column, series, form, unread(series, found.gaps))


def _as_numbers(column: Column, found: numbers.Survey, files_mark: str | None) -> Typed:
    mark, values = found.mark or files_mark or column.known.get("decimal"), found.values
    if not mark and column.source.census and found.with_comma is None:
        _customary_mark(column, found)  # Its signs may matter to another piece.
    if found.with_comma is not None:
        row = int(np.flatnonzero((values != found.with_comma) & ~np.isnan(values))[0])
        cell, with_point, with_comma = quoted(column.cells[row]), values[row], found.with_comma[row]
        if not (mark := mark or _customary_mark(column, found)):
            return in_doubt(
                column,
                f"is ambiguous: {cell} could be {with_point:g} or {with_comma:g}. "
                f"Name the decimal mark: {flag('decimal', '.')} or {flag('decimal', ',')}.",
            )
        if mark == "," and not files_mark:
            text = f"In {column.where}, read {cell} as {with_comma:g}, taking the comma as the decimal mark."
            note_first(("comma", column.where), text)
        values = values if mark == "." else found.with_comma
    series = numbers.to_series(column.cells, values, whole=column.known.get("whole", True))
    if series is None:
        if not column.kind:
            return _as_words(column, found.uses_na)
        series = pl.Series(column.cells.name, values, nan_to_null=True)
    form = kind_of(series) | ({"decimal": mark} if mark else {})
    if found.unit:
        form["unit"] = found.unit
        usual = column.known.get("unit")
        is_new = bool(column.known) and not usual
        if (usual and unit_key(usual) != unit_key(found.unit)) or (is_new and not is_listed_unit(found.unit)):
            theirs = f"in {usual}" if usual else "plain numbers"
            return in_doubt(column, f"is in {found.unit}, but the known rows are {theirs}. Convert it.")
        note(f"Read {column.where} as numbers in {found.unit}, without that sign.", warn=is_new)
    return with_strays(column, series, form, found.words)


def _customary_mark(column: Column, found: numbers.Survey) -> str | None:
    """The decimal mark that the delimiter implies, when nothing else says how to read 1,234 or 1.234."""
    delimiter = column.source.delimiter
    has_comma, has_whole, has_last_zero = (
        column.anywhere(sign, column.cells.str.contains(sign).any()) for sign in _SIGNS_OF_CUSTOM
    )
    if has_comma:
        return {";": ",", "\t": None, "|": None}.get(delimiter or "", ".")
    if delimiter == ";" or found.unit == "€":
        return None
    # Whole numbers beside 12.500 come from no program that writes decimals.
    return None if has_whole and (delimiter in ("\t", "|") or has_last_zero) else "."


def _as_dates(column: Column, found: dates.Readings, given: str | None, files_order: str | None) -> Typed:
    best = found.best_orders()
    if given and found.count(given) >= found.count(best[0]) / 2:
        order: str | None = given
    elif found.is_mixed():
        order = None
    elif column.known.get("order") == "ymd" and found.count("ymd") == found.count(best[0]):
        order = "ymd"
    elif len(best) == 1:
        order = best[0]
    else:
        order = files_order or column.known.get("order")
        order = order if order in best else None
    if order is None and found.differ():
        cell = column.cells.filter(found.by_order["dmy"].ne_missing(found.by_order["mdy"]))[0]
        problem = (
            "mixes day-first and month-first dates"
            if found.is_mixed()
            else f"is ambiguous: {quoted(cell)} could be day-first or month-first"
        )
        return in_doubt(column, f"{problem}. Say which: {flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}.")
    stamps = found.by_order[order or "dmy"]
    series = conform(dates.simplest(stamps), column.known)
    form = kind_of(series) | ({"order": order} if order else {}) | ({"zone": True} if found.has_zone else {})
    return with_strays(column, series, form, unread(stamps, found.gaps))


def _as_words(column: Column, uses_na: bool) -> Typed:
    na = column.known.get("na", uses_na)
    cells, left = levels.clean(column.cells, column.spellings(), column.where, na=na)
    if column.known:  # No new row's reading may depend on its company.
        variants = {slip: usual for slip, usual in column.known.get("variants", {}).items() if slip in left}
    else:
        variants = levels.rare_variants(cells, left, column.where)
    cells, left = levels.respell(cells, variants, column.where), {variants.get(level, level) for level in left}
    form: Format = ({"na": na} if na or "NA" in left else {}) | ({"variants": variants} if variants else {})
    pair = levels.boolean_pair(left) if column.kind in (None, "boolean") else None
    if pair or column.kind == "boolean":
        series = levels.to_booleans(cells, left)
        form = kind_of(series) | ({"words": list(pair)} if pair and pair[0] != "true" else {})
    elif order := column.known.get("levels"):
        series = levels.match_levels(cells, order).cast(pl.Enum(order), strict=False)
        form |= kind_of(series)
    else:
        return cells, kind_of(cells) | form
    rows = unread(series, cells.is_null()).tolist()
    return with_strays(column, series, form, np.array([row for row in rows if not is_gap(cells[row])], np.intp))


def _note_mostly_numbers(column: Column, found: numbers.Survey | None) -> None:
    if found and found.is_code:
        note(f"Kept {column.where} as text, since its leading zeros mark it as a code.")
    elif found and found.count > len(found.words) > 0:
        word = quoted(column.cells[int(found.words[0])])
        note(
            f"Kept {column.where} as text: {found.count:,} cells are numbers, but {len(found.words):,} are like {word}."
        )
