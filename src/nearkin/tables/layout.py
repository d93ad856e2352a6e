"""Finding the table in a grid: past titles and units, short of totals and notes, without empty rows and columns."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.feedback import note, note_total
from nearkin.read_options import ReadOptions, flag
from nearkin.tables import limits
from nearkin.tables.footer import count_footer
from nearkin.tables.grid import Grid, Place, Source
from nearkin.tables.header import Row, Top, find_top, value_columns
from nearkin.tables.names import distinct_names, renamed, unnamed
from nearkin.tables.spellings import PADDING, quoted
from nearkin.tables.subtotals import find_subtotals

# Header and footer are found from a corner of the grid, so their cost does not grow with it.
_GLANCE_ROWS = 100
GLANCE_COLUMNS = 60
TAIL_ROWS = 30
_WHOLE = Place()


def find_table(grid: Grid, name: str, options: ReadOptions, expected: Collection[str], place: Place = _WHOLE) -> Source:
    """`expected` are the known table's column names, if these are new rows for it."""
    height = grid.rows.height
    used = [column for column in grid.rows.get_columns() if column.null_count() < height]
    empty = _empty_rows(used, height)
    if empty.all():
        raise NearkinError(f"{name} is empty.")
    if grid.rows.width == 1:
        empty &= grid.rows.to_series().ne_missing("").to_numpy()  # "" is how a lone column writes a gap.
    filled = np.flatnonzero(~empty)
    first, end = int(filled[0]), int(filled[-1]) + 1 if place.is_last else len(empty)
    corner = pl.DataFrame(used[:GLANCE_COLUMNS])

    header, start = _top(corner, first, end, name, options, expected)
    own = max(start, place.repeated)

    def earlier() -> Iterator[pl.DataFrame]:
        return (pl.concat([corner.clear(), rows], how="diagonal")[corner.columns] for rows in place.earlier(start))

    if not place.is_last:
        stop = end
    elif options.footer is None:
        values = value_columns(glance(corner[start : min(end, start + _GLANCE_ROWS)]))
        stop = end - count_footer(glance(corner[max(own, end - TAIL_ROWS) : end]), corner[own:end], values, earlier)
    else:
        stop = int(np.r_[0, filled + 1][max(0, len(filled) - options.footer)])
    stop = max(own, stop)
    _report(corner, name, options, Top(header, start), footer := filled[filled >= stop], first)

    # In a lone column, an empty row is a gap. A header met again comes from files that were joined.
    skipped = (empty & (len(used) > 1)) | _comments_and_repeats(corner, header)
    subtotals = filled[:0] if options.footer == 0 else own + _subtotals(corner[own:stop], own + place.skipped, name)
    skipped[subtotals] = True
    kept = start + np.flatnonzero(~skipped[start:stop])
    body = grid.rows[start:stop] if len(kept) == stop - start else grid.rows[kept]
    again, kept = int((kept < own).sum()), kept[kept >= own]
    if inside := stop - own - len(kept) - len(subtotals):
        wording = "Skipped {:,} empty, comment or repeated header row(s) inside "
        note_total(("skipped", name), inside, lambda count: wording.format(count) + f"{name}.")
    labels = None if header is None else glance(grid.rows[header : header + 1])[0]
    limits.check_cell(name, max(map(len, labels or [""])))
    if grid.widths is not None and len(kept):
        width = None if header is None else grid.widths[header]
        labels = _check_widths(body[again:], labels, grid.widths[kept], width, kept + place.skipped, place.first, name)
    cells = _named(body, labels, len(expected))[again:]
    return Source(cells, name, grid.delimiter, footer=len(footer), subtotals=len(subtotals), first=place.first)


def glance(rows: pl.DataFrame) -> list[Row]:
    return [[(cell or "").strip(PADDING) for cell in row] for row in rows.rows()]


def _is_blank(column: pl.Series) -> pl.Series:
    return column.str.strip_chars(PADDING).fill_null("") == ""


def _empty_rows(used: list[pl.Series], height: int) -> NDArray[np.bool_]:
    suspects = np.arange(height)
    # The fullest columns clear most rows at once, which leaves few to look at whole.
    columns = sorted(used, key=pl.Series.null_count)
    for column in columns[:8]:
        if len(suspects):
            suspects = suspects[_is_blank(column if len(suspects) == len(column) else column[suspects]).to_numpy()]
    if len(columns) > 8 and len(suspects):
        blank = _is_blank(pl.concat(pl.DataFrame(columns)[suspects].get_columns())).to_numpy()
        suspects = suspects[blank.reshape(len(columns), -1).all(axis=0)]
    empty = np.zeros(height, bool)
    empty[suspects] = True
    return empty


def _top(corner: pl.DataFrame, first: int, end: int, name: str, options: ReadOptions, expected: Collection[str]) -> Top:
    if options.header == 0:
        return Top(None, first)
    given = None if options.header is None else int(options.header) - 1
    if given is not None:
        if given >= end:
            raise NearkinError(f"{name} has only {end:,} rows, so its header cannot be row {given + 1:,}.")
        first = given
    rows = glance(corner[first : min(end, first + _GLANCE_ROWS)])
    if not any(map(any, rows)):
        return Top(first, first + 1)
    header, start = find_top(rows, expected, None if given is None else 0)
    return Top(None if header is None else first + header, first + start)


def _report(
    corner: pl.DataFrame, name: str, options: ReadOptions, top: Top, footer: NDArray[np.intp], first: int
) -> None:
    begins = partial(_beginning, corner)
    if options.header is None and top.header is None:
        note(f"{name} has no header, so its columns are x0, x1 and so on. If it has one, say {flag('header', 1)}.")
    if options.header is None and (above := top.start if top.header is None else top.header) > first:
        note(f"Skipped {begins(first)} and all above row {above + 1} of {name}. To change that: {flag('header', 1)}.")
    if top.header is not None and top.start > top.header + 1:
        note(f"Skipped row {top.start} of {name} as units: {begins(top.start - 1)}.", warn=True)
    if options.footer is None and len(footer):
        note(
            f"Skipped the last {len(footer)} row(s) of {name} as totals or notes, from {begins(int(footer[0]))}. "
            f"To keep them: {flag('footer', 0)}.",
            warn=True,
        )


def _beginning(rows: pl.DataFrame, row: int) -> str:
    return quoted(", ".join(filter(None, glance(rows[row : row + 1])[0])))


def _subtotals(body: pl.DataFrame, above: int, name: str) -> NDArray[Any]:
    """`above` is how many of the file's rows come before the body."""

    def first_of(rows: Any) -> str:
        return f"first row {above + rows[0] + 1:,}: {_beginning(body, int(rows[0]))}"

    found, doubted = find_subtotals(body)
    if len(found):
        note(
            f"Skipped {len(found):,} row(s) of {name} as subtotals, {first_of(found)}. "
            f"To keep them: {flag('footer', 0)}.",
            warn=True,
        )
    if len(doubted):
        rest = f"row(s) of {name} that look like subtotals but whose sums do not prove it, {first_of(doubted)}."
        note_total(
            ("subtotals", name),
            len(doubted),
            lambda count: f"Kept {count:,} {rest} If they are, delete them.",
            warn=True,
        )
    return found


def _comments_and_repeats(corner: pl.DataFrame, header: int | None) -> NDArray[np.bool_]:
    found = np.zeros(corner.height, bool)
    if corner.width < 2:
        return found
    lead = corner.to_series(0)
    if corner.to_series(1).has_nulls() and len(suspects := lead.str.starts_with("# ").arg_true()):
        found[suspects.to_numpy()] = [not any(row[1:]) for row in glance(corner[suspects])]
    if header is not None and (again := lead.is_null() if lead[header] is None else lead == lead[header]).sum() > 1:
        suspects = again.arg_true()
        same = pl.all_horizontal(
            pl.nth(at).eq_missing(pl.lit(cell, pl.String)) for at, cell in enumerate(corner.row(header))
        )
        found[suspects.to_numpy()] |= corner[suspects].select(same).to_series().to_numpy()
    return found


def _check_widths(
    body: pl.DataFrame,
    labels: Row | None,
    widths: NDArray[np.int64],
    header_width: int | None,
    rows: NDArray[np.intp],
    first: int,
    name: str,
) -> Row | None:
    """Refuse rows with cells beyond the header, whose values have slid into the wrong columns."""
    width = int(np.bincount(widths).argmax() if header_width is None else header_width)
    if labels and len(widths) > 1 and (widths == width + 1).all() and not _is_blank(body.to_series(width)).all():
        lead = body.to_series(0)
        numbers = lead.cast(pl.Float64, strict=False)
        counts_rows = numbers.to_list() == list(range(first + 1, first + len(lead) + 1))
        if lead.is_unique().all() and (numbers.is_null().all() or counts_rows):
            note(
                f"The header of {name} is one name short, so its first column is read as row names, as R writes them.",
                warn=True,
            )
            return ["", *labels[:-1]]
    for column in body.get_columns()[width:]:
        if len(long := (~_is_blank(column)).arg_true()):
            raise NearkinError(
                f"Row {rows[long[0]] + 1:,} of {name} has {widths[long[0]]} cells, but the table has {width} columns. "
                f"Put quotes around a cell that holds the delimiter, or name the right one: {flag('delimiter', ';')}."
            )
    needed = max(at + 1 for at, label in enumerate(labels) if label) if labels and any(labels) else width
    if len(short := np.flatnonzero(widths < needed)) and needed > 1:
        rest = f"row(s) of {name} have fewer than {needed} cells, first row {rows[short[0]] + 1:,}."
        note_total(
            ("short", name),
            len(short),
            lambda count: f"{count:,} {rest} Their last columns are read as gaps.",
            warn=True,
        )
    return labels


def _named(body: pl.DataFrame, labels: Row | None, expected_width: int) -> pl.DataFrame:
    """Name the columns, and drop those with neither a name nor a value."""

    def holds_values(column: pl.Series) -> bool:
        return column.null_count() < len(column) and bool((column[0] or "").strip() or not _is_blank(column).all())

    columns = body.get_columns()
    if labels is None:
        # Without names, a column's place is all that identifies it, so only the margins go.
        held = [at for at, column in enumerate(columns) if holds_values(column)]
        if held and len(columns) != expected_width:
            body = body[:, held[0] : held[-1] + 1]
        return renamed(body, unnamed(body.width))
    places = [at for at, column in enumerate(columns) if labels[at] or holds_values(column)]
    return renamed(
        body if len(places) == body.width else body[:, places], distinct_names([labels[at] for at in places])
    )
