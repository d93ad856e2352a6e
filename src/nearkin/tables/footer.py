"""How many of a table's last rows are totals and notes rather than data."""

import re
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import polars as pl

from nearkin.tables.header import Row
from nearkin.tables.numbers import survey
from nearkin.tables.spellings import TOTAL, is_gap, looks_like_number, looks_like_value
from nearkin.tables.subtotals import MOST_COLUMNS, ROUNDING
from nearkin.tables.values import as_text

_TOTAL = re.compile(rf"(?i){TOTAL}\b\W*")
_STATISTIC = re.compile(r"(?i)(?:average|avg|mean|median|min|max|minimum|maximum|count|std|sd)\W*")
_NOTE = re.compile(
    r"(?i)(?:sources?|notes?|quelle|fuente|fonte)\b.*[:.]"
    r"|(?:generated|exported|printed|copyright|end of|last updated)\b|[*†©]+\s*\w+ \w|# |```|\(\d+ rows?"
)

Pieces = Callable[[], Iterable[pl.DataFrame]]


def count_footer(tail: list[Row], body: pl.DataFrame, values: list[int], earlier: Pieces = tuple) -> int:
    """`tail` holds the last rows of `body`, and `values` lists its columns of numbers or dates. If `body` is the
    last piece of a file, `earlier` reads the others.

    Losing a real row is worse than keeping a note, so a row that could be either goes only if it lies below an
    empty row or a sure one.
    """
    full = [at for at, row in enumerate(tail) if any(row)]
    end = len(tail)
    for place in range(len(full) - 1, 0, -1):  # The first row is data, whatever it looks like.
        at, above = full[place], [tail[before] for before in full[:place]]
        row = tail[at]

        def rows_above(end: int = body.height - len(tail) + at) -> Iterable[pl.DataFrame]:
            return chain([body[:end]], earlier())

        if _is_total(row, above, rows_above, values) or _is_note(row, above, values):
            end = at
        elif not _may_be_footer(row, values):
            break
        elif not any(tail[at - 1]) and all(map(any, tail[full[0] : full[place - 1]])):
            end = at
    return len(tail) - end


def _words(row: Row) -> list[tuple[int, str]]:
    return [(at, cell) for at, cell in enumerate(row) if not is_gap(cell) and not looks_like_value(cell)]


def _is_remark(row: Row, values: list[int], most_cells: float) -> bool:
    return len(row) - row.count("") <= most_cells and not any(looks_like_number(row[at]) for at in values)


def _may_be_footer(row: Row, values: list[int]) -> bool:
    words = _words(row)
    if len(words) == 1 and _STATISTIC.fullmatch(words[0][1]):
        return True
    return bool(words) and words[0][0] == 0 and _is_remark(row, values, min(2, len(row) / 2))


def _is_note(row: Row, above: list[Row], values: list[int]) -> bool:
    first = next(filter(None, row))
    if first.startswith("```"):
        return True
    if _NOTE.match(first) and (len(row) > 1 or values):
        return _is_remark(row, values, max(1, len(row) - 1))
    if len(row) == 1 or _words(row) != [(0, first)] or not _is_remark(row, values, 1):
        return False
    # A sentence, alone where the others have a number or a far shorter name.
    longest = max((len(earlier[0]) for earlier in above if any(earlier[1:])), default=len(first))
    return len(first.split()) > 2 and (0 in values or (len(row) > 2 and len(first) > 20 + 2 * longest))


def _is_total(row: Row, above: list[Row], rows_above: Pieces, values: list[int]) -> bool:
    if not (words := _words(row)):
        # Without a label, it shows by its sums and by leaving out the first cell, which every other row has.
        leaves_out = not row[0] and all(earlier[0] for earlier in above)
        is_no_chance = len(above) * sum(map(looks_like_number, row)) > 5
        return leaves_out and is_no_chance and _agrees(row, rows_above, values)
    at, label = words[0]
    is_mean = len(words) == 1 and label.lower().rstrip(":") in ("average", "avg", "mean")
    if not values or not (is_mean or _TOTAL.match(label)):
        return False
    if any((as_text(rows.to_series(at)).str.strip_chars() == label).any() for rows in rows_above()):
        return False
    if is_mean:  # "Average" could be a rating.
        return _agrees(row, rows_above, values, mean=True)
    # "Total" beside other words could be the oil company, and "Total Recall" the film.
    return (len(words) == 1 and bool(_TOTAL.fullmatch(label))) or _agrees(row, rows_above, values)


def _agrees(row: Row, rows_above: Pieces, values: list[int], *, mean: bool = False) -> bool:
    """Whether most of the row's numbers are the sum, or the mean, of the numbers above them."""
    places = [at for at in values[:MOST_COLUMNS] if looks_like_number(row[at])]
    sums, counts, nonzero, stated = np.zeros((4, len(places)))
    with np.errstate(all="ignore"):
        for rows in rows_above() if places else ():
            columns = [pl.concat([as_text(rows.to_series(at)), pl.Series([row[at]])]) for at in places]
            numbers = np.array([found.values for found in survey(columns)])
            parts, stated = np.nan_to_num(numbers[:, :-1], posinf=0, neginf=0), numbers[:, -1]
            sums += parts.sum(axis=1)
            counts += np.isfinite(numbers[:, :-1]).sum(axis=1)
            nonzero += np.count_nonzero(parts, axis=1)
        matches = (nonzero > 1) & (abs((sums / counts if mean else sums) - stated) < ROUNDING * abs(stated))
    return bool(matches.sum() > len(places) / 2)
