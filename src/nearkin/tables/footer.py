"""How many of a table's last rows are totals and notes rather than data."""

import re

import numpy as np
import polars as pl

from nearkin.tables.header import Row
from nearkin.tables.numbers import survey
from nearkin.tables.spellings import is_gap, looks_like_number, looks_like_value
from nearkin.tables.values import as_text

_TOTAL = re.compile(
    r"(?i)(?:(?:grand|sub|overall)[- ]?)?(?:totals?|totaa?le?|totaux|sum|summe|suma|somme|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|average|avg|mean|median|итого|合计|合計)\b\W*"
)
_NOTE = re.compile(
    r"(?i)(?:sources?|notes?|quelle|fuente|fonte)\b.*[:.]"
    r"|(?:generated|exported|printed|copyright|end of|last updated)\b|[*†©]+\s*\w+ \w|# |```|\(\d+ rows?"
)


def count_footer(tail: list[Row], body: pl.DataFrame, values: list[int]) -> int:
    """`tail` holds the last rows of `body`, and `values` lists its columns of numbers or dates."""
    full = [at for at, row in enumerate(tail) if any(row)]
    end = len(tail)
    for place in range(len(full) - 1, 0, -1):  # The first row is data, whatever it looks like.
        at, above = full[place], [tail[earlier] for earlier in full[:place]]
        if _is_total(tail[at], above, body[: body.height - len(tail) + at], values) or _is_note(
            tail[at], above, values
        ):
            end = at
        elif not _is_remark(tail[at], values):
            break
        elif not any(tail[at - 1]) and all(map(any, tail[full[0] : full[place - 1]])):
            end = at  # Remarks are notes if an empty row, or a note, parts them from the data.
    return len(tail) - end


def _is_remark(row: Row, values: list[int]) -> bool:
    """Whether the row is a few words at the left, with most of the table's width empty."""
    cells = [cell for cell in row if cell]
    room = len(cells) <= min(2, len(row) / 2)
    return (
        room and bool(row[0]) and not looks_like_value(row[0]) and not any(looks_like_number(row[at]) for at in values)
    )


def _is_note(row: Row, above: list[Row], values: list[int]) -> bool:
    cells = [cell for cell in row if cell]
    if row[0].startswith("```"):
        return True
    if len(row) == 1 and not values:
        return False
    if (
        _NOTE.match(cells[0])
        and not any(looks_like_number(row[at]) for at in values)
        and len(cells) <= max(1, len(row) - 1)
    ):
        return True
    if len(cells) > 1 or not row[0] or is_gap(row[0]) or looks_like_value(row[0]) or len(row) == 1:
        return False
    longest = max((len(earlier[0]) for earlier in above if any(earlier[1:])), default=len(row[0]))
    return (0 in values and " " in row[0]) or (len(row[0].split()) > 3 and len(row[0]) > 2 * longest)


def _is_total(row: Row, above: list[Row], rows_above: pl.DataFrame, values: list[int]) -> bool:
    words = [(at, cell) for at, cell in enumerate(row) if not is_gap(cell) and not looks_like_value(cell)]
    if not words:
        # Without a label, it shows by its sums and by leaving out what every other row has.
        leaves_out = any(not cell and all(earlier[at] for earlier in above) for at, cell in enumerate(row))
        return leaves_out and len(above) > 2 and _adds_up(row, rows_above, values)
    at, label = words[0]
    if not values or not _TOTAL.match(label) or (as_text(rows_above.to_series(at)).str.strip_chars() == label).any():
        return False
    # "Total" beside other words could be the oil company, and "Total Recall" the film.
    return (len(words) == 1 and bool(_TOTAL.fullmatch(label))) or _adds_up(row, rows_above, values)


def _adds_up(row: Row, rows_above: pl.DataFrame, values: list[int]) -> bool:
    columns = [
        as_text(rows_above.to_series(at)).clone().append(pl.Series([row[at]]))
        for at in values[:20]
        if looks_like_number(row[at])
    ]
    matches = 0
    for found in survey(columns):
        parts, total = found.values[:-1], found.values[-1]
        with np.errstate(all="ignore"):
            if np.count_nonzero(np.nan_to_num(parts)) > 1 and abs(np.nansum(parts) - total) < 1e-3 * abs(total):
                matches += 1
    return matches > len(columns) / 2
