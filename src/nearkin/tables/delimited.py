"""Bytes of CSV, TSV and their kin to a grid of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.read_options import ReadOptions, flag
from nearkin.tables import formulas, limits
from nearkin.tables.grid import Grid
from nearkin.tables.spellings import looks_like_number

# With more candidates, a single accent is often taken for Cyrillic.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# Commas come last because they are the likeliest to stand inside cells.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
NO_DELIMITER = "\x1f"  # A lone column is split at a control code that text does not hold.


def encoding_of(content: bytes, name: str) -> str | None:
    """None for ASCII, which needs no decoding and spares most runs the import of chardet."""
    if content.isascii() and b"\0" not in content[:4]:
        return None
    import chardet

    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))["encoding"] or "utf-8"
    if "1252" in encoding:
        note(f"Read {name} as Windows-1252. If its letters look wrong, name another: {flag('encoding', 'cp1251')}.")
    return encoding


def to_utf8(content: bytes, name: str, encoding: str | None) -> bytes:
    if not (encoding := encoding or encoding_of(content, name)):
        return content
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise NearkinError(
            f"{name} is not text in {encoding}. If it is a table, name its encoding: {flag('encoding', 'cp1251')}."
        ) from error


def dialect(content: bytes, options: ReadOptions) -> tuple[bytes, str | None, bool]:
    """The text with plain line ends, its delimiter, and whether backslashes escape its quotes."""
    content = _with_plain_line_ends(content)
    delimiter = options.delimiter
    if stated := re.match(rb'"?sep=([ -~\t])"?[,;\t]*(?=\r?\n)', content):  # Excel's way to name the delimiter.
        content, delimiter = content[stated.end() :], delimiter or stated[1].decode()
    sample = _sample(content)
    delimiter = delimiter or _find_delimiter(sample)
    return content, delimiter, delimiter is not None and _escapes_quotes(sample, delimiter)


def split(content: bytes, name: str, options: ReadOptions, *, lenient: bool = False, lines_skipped: int = 0) -> Grid:
    """Split UTF-8 text into cells, all left as they were typed. The keywords are for a piece of a file."""
    content, delimiter, escapes = dialect(content, options)
    if escapes:
        content = content.replace(b'\\"', b'""')
    quick = None if lenient else _split_quickly(content, _sample(content), delimiter or NO_DELIMITER, name)
    rows, widths = quick or _split_leniently(content, delimiter or NO_DELIMITER, name, lines_skipped)
    if b"'" in content and re.search(rb"'[-+=@\s\xef]", content):
        rows = formulas.restore(rows)
    return Grid(rows, delimiter, widths, lenient=not quick)


def _escapes_quotes(sample: str, delimiter: str) -> bool:
    """Whether a quote inside a cell is written with a backslash, as databases do, rather than doubled."""
    if '\\"' not in sample:
        return False
    try:
        list(_reader(sample, delimiter, strict=True))
    except csv.Error as error:
        return "expected after" in str(error)
    return False


def _with_plain_line_ends(content: bytes) -> bytes:
    content = content.removesuffix(b"\x1a")  # The end-of-file mark of DOS.
    if b"\r" not in content or not re.search(rb"\r[^\n]", content):
        return content
    return re.sub(rb'("[^"]*")|\r+\n|\r', lambda found: found[1] or b"\n", content)


def _sample(content: bytes) -> str:
    """The first lines: enough to get past any titles, and fewer where they are very long."""
    end = 0
    for _ in range(_SAMPLE_ROWS):
        end = content.find(b"\n", end) + 1 or len(content)
        if end > 1 << 20:
            break
    return content[: min(end, 1 << 24)].decode(errors="ignore")


def _reader(text: str, delimiter: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_LENGTH + 1))
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sample_rows(sample: str, delimiter: str) -> Iterator[list[str]]:
    try:
        yield from (row for row in _reader(sample, delimiter) if len(row) > 1 or "".join(row).strip())
    except csv.Error:  # Splitting the whole file will report it.
        return


def _find_delimiter(sample: str) -> str | None:
    """The character that cuts the most rows into one same number of cells; None for a single column."""
    agreeing = {}
    for delimiter in filter(sample.__contains__, _DELIMITERS):
        widths = [len(row) for row in _sample_rows(sample, delimiter)]
        cut = Counter(width for width in widths if width > 1)
        # Titles and notes aside, a delimiter is in every row. Otherwise it is a character in some cells.
        if cut and (widths[0] > 1 or cut.total() >= max(2, len(widths) / 3) or min(widths[-2:]) > 1):
            agreeing[delimiter] = max(cut.values())
    if not agreeing:
        return " " if _is_spaced_numbers(sample) else None
    best = [delimiter for delimiter, count in agreeing.items() if count == max(agreeing.values())]
    if len(best) > 1:
        import clevercsv  # Slow to import, so it is asked only to settle a tie.

        dialect = clevercsv.Detector().detect(sample[:20_000].replace("\0", ""), delimiters=best)
        return str(dialect.delimiter) if dialect and dialect.delimiter in best else best[0]
    one_column_of_decimal_commas = re.fullmatch(r"[^,\n]*\n(?:\s*-?[\d.]+(?:,\d+)?\s*?(?:\n|$))++\s*", sample)
    return None if best == [","] and one_column_of_decimal_commas else best[0]


def _is_spaced_numbers(sample: str) -> bool:
    rows = [line.split() for line in sample.splitlines() if line.strip() and not line.startswith("#")]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    return sum(map(looks_like_number, rows[-1])) > len(rows[-1]) / 2


def _split_quickly(
    content: bytes, sample: str, delimiter: str, name: str
) -> tuple[pl.DataFrame, NDArray[np.int64] | None] | None:
    """Polars' reader, for text that keeps to the standard. None if it does not."""
    widths = {len(row) for row in islice(_sample_rows(sample, delimiter), _SAMPLE_ROWS)}
    width = max(widths, default=1)
    limits.check_shape(name, 1, width)
    if width > 1000:
        limits.check_shape(name, content.count(b"\n"), width)
    if delimiter == " " or re.search(rf'{re.escape(delimiter)} +"[^"{re.escape(delimiter)}\r\n]', sample):
        return None  # Polars would keep quotes that come after a space.
    try:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        rows = pl.read_csv(content, has_header=False, separator=delimiter, schema=schema, missing_columns="insert")
    except pl.exceptions.PolarsError:
        return None
    # Polars fills short rows up with gaps, and only counting the delimiters shows that there were any.
    mark, last = delimiter.encode(), rows.to_series(width - 1)
    if len(widths) == 1 and (not last.has_nulls() or content.count(mark) >= (width - 1) * rows.height):
        return rows, None
    lines = re.sub(rb'"[^"]*"', b"", content).split(b"\n")[: rows.height]
    return (rows, np.array([line.count(mark) + 1 for line in lines])) if len(lines) == rows.height else None


def _split_leniently(
    content: bytes, delimiter: str, name: str, lines_skipped: int
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Python's reader, which takes inch marks inside cells, spaces around quotes, and rows of any length."""
    text = content.decode()
    if delimiter == " ":
        text = re.sub(r"(?m) +(?=\r?$)", "", text)
    else:
        text = re.sub(rf'(?m)(?<=[^"{re.escape(delimiter)}\n])" +(?={re.escape(delimiter)}|\r?$)', '"', text)
    reader, rows, line = _reader(text, delimiter, strict=True), [], 0
    try:
        for row in reader:
            rows.append(row)
            line = reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            limits.check_cell(name, limits.CELL_LENGTH + 1)
        raise NearkinError(
            f"Line {lines_skipped + line + 1:,} of {name} has a quote that is not closed at the end of its cell. "
            'Close it, and double any quote inside a cell ("").'
        ) from error
    widths = np.array([len(row) for row in rows], np.int64)
    limits.check_shape(name, len(rows), int(widths.max(initial=0)), limits.SHEET_CELLS)
    columns = (
        pl.Series(str(at), [cell or None for cell in cells], pl.String) for at, cells in enumerate(zip_longest(*rows))
    )
    return pl.DataFrame(list(columns)), widths
