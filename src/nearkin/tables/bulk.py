"""The quick way through a long, clean text file: numbers are parsed as it is split, and never held as text.

The first rows, read the usual way, say which columns are plain. Polars then reads the whole file strictly. Whatever
it refuses, and whatever it would let pass but the usual way would not, sends the file the usual way after all. So both
ways give the same table.
"""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from io import BufferedIOBase
from typing import Any, BinaryIO, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note
from nearkin.read_options import ReadOptions
from nearkin.tables import delimited, formulas, numbers
from nearkin.tables.footer import count_footer
from nearkin.tables.grid import Source
from nearkin.tables.layout import GLANCE_COLUMNS, TAIL_ROWS, find_table, glance
from nearkin.tables.spellings import is_gap, looks_like_number
from nearkin.tables.subtotals import find_subtotals
from nearkin.tables.values import as_text, conform

LEAST_BYTES = 1 << 20
_HEAD_BYTES, _HEAD_LINES = 1 << 15, 20
_BLOCK_BYTES = 1 << 19  # Stays in the cache through the few passes over it.
_DIGITS, _IN_DATES = (np.isin(np.arange(256), list(codes)) for codes in (b"0123456789", b"-./:"))

Opener = Callable[[], BufferedIOBase]
Bytes = NDArray[np.uint8]


def read_in_bulk(opened: Opener, name: str, options: ReadOptions, expected: Collection[str]) -> Source | None:
    """None if the file is not plain enough. The cells as text are read from `opened` only when they are wanted."""
    if options.encoding or options.footer:
        return None
    try:
        return _read(opened, name, options, expected)
    except (NearkinError, UnicodeError, OSError, pl.exceptions.PolarsError):
        return None


def _read(opened: Opener, name: str, options: ReadOptions, expected: Collection[str]) -> Source | None:
    with opened() as file:
        head = file.read(_HEAD_BYTES) + b"".join(file.readline(1 << 22) for _ in range(_HEAD_LINES))
    if b"\0" in head or b'\\"' in head or head.decode("utf-8-sig").lstrip().startswith(("{", "[", "sep=")):
        return None
    with collecting(mute=True) as notes:
        grid = delimited.split(head.decode("utf-8-sig").encode(), name, options)
        sample = find_table(grid, name, replace(options, footer=0), expected).cells
    above, delimiter = grid.rows.height - sample.height, grid.delimiter
    widths = np.full(grid.rows.height, sample.width) if grid.widths is None else grid.widths
    if delimiter is None or delimiter == " " or f'{delimiter} "'.encode() in head or not sample.height:
        return None
    if (
        grid.rows.width != sample.width
        or (widths[above:] != sample.width).any()
        or grid.rows.row(above) != sample.row(0)
    ):
        return None

    firsts = zip(sample.get_columns(), sample.row(0), strict=True)
    likely = [column for column, first in firsts if first is None or looks_like_number(first) or is_gap(first)]
    surveys = {column.name: found for column, found in zip(likely, numbers.survey(likely), strict=True)}
    marks = {found.mark for found in surveys.values() if found.count > len(found.words)} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    if mark == delimiter or options.decimal not in (None, mark):
        mark = None
    schema = {column.name: _plain_type(column, surveys.get(column.name), mark) for column in sample.get_columns()}
    numeric = [name for name, dtype in schema.items() if dtype.is_numeric()]
    whole = [name for name in numeric if numbers.is_whole(surveys[name].values)]
    if _has_leading_zero(np.frombuffer(head, np.uint8), delimiter):  # Only their text can tell which columns do.
        schema, whole = schema | dict.fromkeys(whole, pl.String), []
        numeric = [name for name in numeric if schema[name].is_numeric()]
    if all(dtype == pl.String for dtype in schema.values()):
        return None

    uses_na = any(surveys[name].uses_na for name in numeric)
    gaps = dict.fromkeys(numeric, "NA") if uses_na else None
    split = partial(_split, opened, delimiter, above)
    with ThreadPoolExecutor(1) as pool:
        scan = pool.submit(_scan, opened, delimiter, zeros=bool(whole), groups=mark == ",")
        frame = split(schema, decimal_comma=mark == ",", null_values=gaps)
    misleads, has_apostrophe = scan.result()
    height = frame.height
    while height > max(0, frame.height - TAIL_ROWS) and all(cell is None for cell in frame.row(height - 1)):
        height -= 1
    frame = frame.head(height) if height < frame.height else frame
    if misleads or not _is_regular(frame, opened, delimiter, int((widths[:above] - 1).sum())):
        return None
    if narrowed := [conform(frame[name], {"whole": True}) for name in whole if schema[name] == pl.Float64]:
        frame = frame.with_columns(narrowed)
    for text in notes:
        note(text)
    spelt = partial(split, dict.fromkeys(schema, pl.String), restore=has_apostrophe, n_rows=frame.height)
    frame = formulas.restore(frame) if has_apostrophe else frame
    return Source(frame, name, delimiter, spelt=spelt, decimal=mark, uses_na=uses_na)


def _plain_type(column: pl.Series, found: numbers.Survey | None, mark: str | None) -> Any:
    if found and found.is_plain and found.count and not found.is_code:
        if found.mark is None and found.with_comma is None:
            return pl.Int64
        return pl.Float64 if mark and found.mark in (None, mark) else pl.String
    if column.null_count() == len(column) or (found and found.count):
        return pl.String
    if column.str.contains(r"^(?:true|false|True|False|TRUE|FALSE)$").all():
        return pl.Boolean
    return pl.Date if column.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all() else pl.String


def _split(
    opened: Opener, delimiter: str, above: int, schema: dict[str, Any], *, restore: bool = False, **more: Any
) -> pl.DataFrame:
    with opened() as file:
        frame = pl.read_csv(
            cast(BinaryIO, file), has_header=False, skip_rows=above, separator=delimiter, schema=schema, **more
        )
    return formulas.restore(frame) if restore else frame


def _blocks(opened: Opener, overlap: int = 0) -> Iterator[bytearray]:
    """The file in blocks, all in one buffer. Each starts with the `overlap` bytes before it, and line ends follow."""
    block = bytearray(overlap + _BLOCK_BYTES)
    with opened() as file:
        while size := file.readinto(memoryview(block)[overlap:]):
            block[overlap + size :] = b"\n" * (_BLOCK_BYTES - size)
            yield block
            block[:overlap] = block[len(block) - overlap :]


def _scan(opened: Opener, delimiter: str, *, zeros: bool, groups: bool) -> tuple[bool, bool]:
    """Whether the file has a 01234 or a 1.234 that Polars would misread, and whether it has an apostrophe."""
    has_apostrophe = False
    for block in _blocks(opened, overlap=4):
        codes = np.frombuffer(block, np.uint8)
        if (zeros and _has_leading_zero(codes, delimiter)) or (groups and b"." in block and _has_group(codes)):
            return True, has_apostrophe
        has_apostrophe = has_apostrophe or b"'" in block
    return False, has_apostrophe


def _has_leading_zero(codes: Bytes, delimiter: str) -> bool:
    # Line ends, spaces and quotes all come before the comma in ASCII.
    before = codes[:-3]
    found = before <= ord(",") if delimiter == "," else (before <= ord('"')) | (before == ord(delimiter))
    found &= codes[1:-2] == ord("0")
    found &= codes[2:-1] >= ord("0")
    at = np.flatnonzero(found)
    return bool((_DIGITS[codes[at + 2]] & ~_IN_DATES[codes[at + 3]]).any())


def _has_group(codes: Bytes) -> bool:
    digit = codes - np.uint8(ord("0")) < 10
    found = codes[:-4] == ord(".")
    found &= digit[3:-1] > digit[4:]
    at = np.flatnonzero(found)
    return bool((digit[at + 1] & digit[at + 2]).any())


def _is_regular(frame: pl.DataFrame, opened: Opener, delimiter: str, delimiters_above: int) -> bool:
    """Whether it is free of empty rows, short rows, totals, and years of two digits."""
    columns, kinds = frame.get_columns(), list(map(type, frame.dtypes))
    if any(kind is pl.Date and (columns[at] < date(1000, 1, 1)).any() for at, kind in enumerate(kinds)):
        return False
    typed = [at for at, kind in enumerate(kinds) if kind is not pl.String]
    if (
        all(columns[at].has_nulls() for at in typed)
        and frame[:, typed].select(pl.all_horizontal(pl.all().is_null()).any()).item()
    ):
        return False
    if columns[-1].has_nulls():
        marks = sum(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(delimiter)) for block in _blocks(opened))
        if marks < (frame.width - 1) * frame.height + delimiters_above:
            return False
    corner = frame[:, :GLANCE_COLUMNS]
    if any(map(len, find_subtotals(corner))):
        return False
    tail = glance(pl.DataFrame([as_text(column) for column in corner.tail(TAIL_ROWS).get_columns()]))
    return not count_footer(tail, corner, [at for at in typed if at < corner.width and kinds[at] is not pl.Boolean])
