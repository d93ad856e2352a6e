"""Which of a grid's first rows names the columns, and where the data starts."""

import re
from collections.abc import Collection, Sequence
from itertools import filterfalse, pairwise
from typing import NamedTuple

from nearkin.tables.names import fold
from nearkin.tables.spellings import UNIT, is_gap, looks_like_date, looks_like_value

Row = list[str]  # Cells without their padding; "" where there is none.

_UNIT_CELL = re.compile(
    rf"[(\[].*[)\]]|(?:in )?{UNIT}(?:/\w+)?|(?i:units?|count|number|text|date|[dmy]+([-/.])[dmy]+\1[dmy]+"
    r"|(?:kilo|centi|milli)?(?:gram|met(?:re|er)|lit(?:re|er)|second)s?|minutes|hours|degrees|percent|dollars|euros)"
)


class Top(NamedTuple):
    header: int | None
    start: int
    """The first row of data. Rows between the header and this one hold units."""


def find_top(rows: list[Row], expected: Collection[str], header: int | None = None) -> Top:
    """Find the header among the first rows, unless it is given. `expected` are the known table's column names."""
    values = value_columns(rows)
    if header is None:
        header = _naming(rows, expected)
    if header is None:
        first = _past_titles(rows, values)
        header = _best_header(rows, first, values)
        if header is None:
            if not _is_header_by_elimination(rows[first:], values, expected):
                return Top(None, first)
            header = first
    below = next((at for at in range(header + 1, len(rows)) if any(rows[at])), None)
    if below is not None and _is_units(rows[below], values) and not _recurs(rows[below:]):
        return Top(header, below + 1)
    return Top(header, header + 1)


def value_columns(rows: list[Row]) -> list[int]:
    """The columns of numbers or dates, going by the later rows, which lie clear of titles and headers."""
    full = [row for row in rows if _filled(row) > 1] or [row for row in rows if any(row)]
    return [at for at, cells in enumerate(zip(*full[len(full) // 2 :][-12:], strict=True)) if _are_values(cells)]


def _are_values(cells: Sequence[str]) -> bool:
    """Whether at least half are, gaps aside. It stops once the rest cannot change that."""
    values = words = 0
    for cell in filterfalse(is_gap, cells):
        values, words = (values + 1, words) if looks_like_value(cell) else (values, words + 1)
        if 2 * values >= len(cells) or 2 * words > len(cells):
            break
    return values >= max(words, 1)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _words(row: Row, columns: list[int]) -> int:
    return sum(not is_gap(row[at]) and not looks_like_value(row[at]) for at in columns)


def _naming(rows: list[Row], expected: Collection[str]) -> int | None:
    """The row made mostly of the expected names, which leaves nothing to guess."""
    wanted = set(map(fold, expected))
    counts = [len(wanted.intersection(map(fold, row))) for row in rows[:30]] if wanted else [0]
    best = counts.index(max(counts))
    return best if counts[best] > max(_filled(rows[best]), _filled(rows[len(rows) // 2])) / 2 else None


def _past_titles(rows: list[Row], values: list[int]) -> int:
    """The first row that is no title, comment or "key, value" line."""
    full = [at for at, row in enumerate(rows) if any(row)]
    plain = [at for at in full if not rows[at][0].startswith(("# ", "//", "```"))] or full
    fullest = max(_filled(rows[at]) for at in plain)

    def spans(row: Row) -> bool:
        # A column of row labels often has no name.
        return _filled(row) > fullest / 2 or (not row[0] and all(row[1:fullest]))

    first = next(at for at in plain if spans(rows[at]))
    if fullest > 2:
        wide = next(at for at in plain if _filled(rows[at]) > 2)
        narrow, rest = [rows[at] for at in plain if first <= at < wide], [rows[at] for at in plain if at > wide]
        are_keys = all(row[0] and not looks_like_value(row[0]) for row in narrow)
        is_table = 2 * sum(_filled(row) > 2 for row in rest) >= len(rest) >= len(narrow) / 10
        if are_keys and is_table and (_words(rows[wide], values) if values else fullest > 3 or len(narrow) > 1):
            first = wide
    else:
        # The table is as narrow as its titles, so only an empty row sets them apart.
        apart = [at for at in plain[1:12] if not any(rows[at - 1]) and spans(rows[at]) and _words(rows[at], values)]
        first = next((at for at in apart if len(full) - full.index(at) > full.index(at) / 2 + 1), first)
    # A comment right above the first row of data, and as wide, is the header.
    above = rows[first - 1] if first and first - 1 not in plain else []
    if _filled(above) == fullest and "```" not in above[0] and values and not _words(rows[first], values):
        return first - 1
    # So is a row of words that leaves most columns unnamed, as long as it is more than a title.
    above = rows[first - 1] if first and first - 1 in plain else []
    if _filled(above) > 1 and _words(above, values) and not _words(rows[first], values) and not _is_series(rows[first]):
        return first - 1
    return first


def _best_header(rows: list[Row], first: int, values: list[int]) -> int | None:
    """Of the rows that have words above numbers, the one that names the columns best."""
    candidates: list[int] = []
    for at in range(first, min(first + 8, len(rows))):
        if not any(rows[at]):
            continue
        words = _words(rows[at], values)
        if not words or (candidates and (words < len(values) / 2 or any(map(looks_like_value, rows[at])))):
            break
        if not candidates or not _is_spelt_as_units(rows[at]):
            candidates.append(at)
    if not values and len(rows) > first + 2 and rows[first][1:].count("") > 1 and all(rows[first + 1]):
        return (
            first + 1 if len(set(rows[first + 1])) == len(rows[first + 1]) and not _recurs(rows[first + 1 :]) else None
        )
    # Group names above the header leave gaps or repeat themselves.
    return max(candidates, key=lambda at: _filled(rows[at]) + len(set(rows[at]) - {""}), default=None)


def _is_header_by_elimination(rows: list[Row], values: list[int], expected: Collection[str]) -> bool:
    """Whether the first row is a header, though it has no word above a column of numbers."""
    first, rest = rows[0], [row for row in rows[1:] if any(row)]
    if expected and all(re.fullmatch(r"x\d+", name) for name in expected):  # The known table had no header either.
        return False
    if any(looks_like_value(first[at]) for at in values):
        return bool(rest) and _is_series(first) and not any(map(_is_series, rest[:3]))
    return not _recurs(rows)


def _recurs(rows: list[Row]) -> bool:
    """Whether most of the first row's cells come again in their columns, as values do and names do not."""
    rest = [row for row in rows[1:] if row != rows[0]]
    again = sum(any(row[at] == cell for row in rest) for at, cell in enumerate(rows[0]) if cell)
    return again > _filled(rows[0]) / 2


def _is_series(row: Row) -> bool:
    """Whether the row's values could be names: years, dates, 0, 1, 2 and so on, or a long rising scale."""
    cells = [cell for cell in row if looks_like_value(cell)]
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return len(set(cells)) == len(cells) > 2 and all(
            looks_like_date(c) and len(c) > 6 and "," not in c for c in cells
        )
    if len(set(numbers)) < len(numbers) or not numbers:
        return False
    if all(cell.isdecimal() and 1900 <= int(cell) <= 2100 for cell in cells):
        return len(cells) > 1
    counts_from = next((start for start in (0, 1) if cells == [str(start + at) for at in range(len(cells))]), None)
    if counts_from is not None and len(cells) > 1 + 2 * counts_from:
        return True
    return len(numbers) > 7 and len({a < b for a, b in pairwise(numbers)}) == 1


def _is_spelt_as_units(row: Row) -> bool:
    cells = [cell for cell in row if not is_gap(cell)]
    return sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in cells) >= max(1, len(cells) / 2)


def _is_units(row: Row, values: list[int]) -> bool:
    if values and not "".join(row).strip("-=:"):  # Dashes: no units, or a rule under the header.
        return len(row) > 1
    words = _words(row, values)
    if not words or any(map(looks_like_value, row)):
        return False
    only_above_values = words == sum(not is_gap(cell) for cell in row)
    distinct_words = len({row[at] for at in values if not is_gap(row[at])})
    return _is_spelt_as_units(row) or (only_above_values and (distinct_words > 1 or len(values) < len(row)))
