"""Excel workbooks: a sheet to a grid of text, and frames to sheets in which text stays text."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from datetime import date
from typing import Any

import polars as pl

from nearkin.errors import NearkinError, suggest
from nearkin.feedback import note
from nearkin.read_options import flag
from nearkin.tables import limits
from nearkin.tables.grid import Grid
from nearkin.tables.names import by_fold, fold
from nearkin.tables.values import as_text

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _EXACT_BELOW = 1_048_575, 16_384, 32_767, 10**15


def read_sheet(content: bytes, name: str, wanted: str | int | None) -> Grid:
    import fastexcel

    try:
        if content.startswith(SIGNATURES[0]):
            _check_size(content, name)
        book = fastexcel.read_excel(content)

        def load(sheet: str, dtype: Any) -> Any:
            return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)

        sheets = {sheet: load(sheet, "string") for sheet in _wanted_sheets(book.sheet_names, wanted, name)}
        texts = {sheet: loaded.to_polars() for sheet, loaded in sheets.items()}
        sizes = {sheet: sum(column.count() for column in text) for sheet, text in texts.items()}
        chosen = max(sheets, key=lambda sheet: (sizes[sheet] > 0, sheets[sheet].visible == "visible", sizes[sheet]))
        if sum(size > 0 for size in sizes.values()) > 1:
            note(f"Read {chosen!r}, the fullest sheet of {name}. To read another: {flag('sheet', 'NAME')}.", warn=True)
        rows = texts[chosen]
        # As text, numbers come rounded to nine decimals. As floats they are exact, but words are lost.
        if rows.width:
            rows = _merged(rows, load(chosen, "float").to_polars())
    except NearkinError:
        raise
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise NearkinError(f"{name} is not a whole Excel workbook, or has a password ({reason}).") from error
    return Grid(rows)


def _wanted_sheets(names: list[str], wanted: str | int | None, name: str) -> list[str]:
    if wanted is None:
        return names
    if matches := by_fold(names).get(fold(str(wanted))):
        return matches[:1]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return [names[int(wanted) - 1]]
    raise NearkinError(f"There is no sheet {wanted!r} in {name}. {suggest(str(wanted), names)}")


def _check_size(content: bytes, name: str) -> None:
    """The reader holds a sheet's whole rectangle, so one stray cell in the far corner would exhaust the memory."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            raise NearkinError(f"{name} is an archive that must be unpacked first.")
        limits.check_unpacked(name, len(content), sum(member.file_size for member in archive.infolist()))
        for member in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
            with archive.open(member) as sheet:
                stated = re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if not stated or math.prod(_extent(stated)) > limits.SHEET_CELLS:
                # The stated size may count cells that have only a style.
                held = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(member))
                limits.check_shape(name, *_extent(held), limits.SHEET_CELLS)


def _extent(cells: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column), default=b"")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    return max((int(row) for _, row in cells), default=0), width


def _merged(texts: pl.DataFrame, floats: pl.DataFrame) -> pl.DataFrame:
    """Each cell as a person would type it: numbers in full, dates without midnight, times without a date."""
    text, number = pl.col("text"), pl.col("number")
    rounded = text.cast(pl.Float64, strict=False) != number
    typed = text.str.replace(r"^1899-12-31 (\d\d:)|^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}${2}")
    # A length of time past 24 hours comes as a time in the first month of Excel's calendar.
    hours = text.str.slice(8, 2).cast(pl.Int32, strict=False) * 24 + text.str.slice(11, 2).cast(pl.Int32, strict=False)
    is_length = text.str.starts_with("1900-01-") & (text.str.len_bytes() == 19) & (text != "1900-01-01 00:00:00")
    typed = pl.when(is_length).then(hours.cast(pl.String) + text.str.slice(13)).otherwise(typed)
    # So many digits match a float's only if they were made from it; a long id's do not.
    expanded = (text.str.len_bytes() > 21) & (number.cast(pl.Int128, strict=False).cast(pl.String) == text).fill_null(
        True
    )
    cell = pl.when((rounded | expanded) & number.is_finite()).then(number.cast(pl.String)).otherwise(typed)
    stacked = pl.DataFrame({"text": pl.concat(texts.get_columns()), "number": pl.concat(floats.get_columns())})
    cells = stacked.select(cell).to_series()
    return pl.DataFrame([cells.slice(at * texts.height, texts.height).alias(str(at)) for at in range(texts.width)])


def write_sheets(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    import xlsxwriter

    file = io.BytesIO()
    book = xlsxwriter.Workbook(file, {"in_memory": True, "use_zip64": True, "remove_timezone": True})
    bold = book.add_format({"bold": True})
    styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}
    styles = {dtype: book.add_format({"num_format": style}) for dtype, style in styles.items()}
    for title, frame in sheets.items():
        if frame.height > _MOST_ROWS or frame.width > _MOST_COLUMNS:
            raise NearkinError(
                f"An Excel sheet cannot hold {frame.height:,} x {frame.width:,} cells. Write CSV or Parquet."
            )
        sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\']", " ", title)[:31])
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(frame.get_columns()):
            _write_text(sheet, 0, at, column.name, bold)
            _write_column(sheet, at, column, styles.get(column.dtype.base_type()))
    book.close()
    return file.getvalue()


def _write_column(sheet: Any, at: int, column: pl.Series, date_style: Any) -> None:
    """What Excel cannot hold exactly (long ids, infinities, dates before 1900) goes in as text."""
    is_typed = column.dtype.is_numeric() or column.dtype == pl.Boolean or date_style is not None
    values = (column if is_typed else as_text(column)).to_list()
    longest = max((len(str(value)) for value in values[:200] if value is not None), default=0)
    sheet.set_column(at, at, min(50, max(len(column.name), longest, 8) + 2))
    for row, value in enumerate(values, 1):
        if value is None or value != value:
            continue
        if isinstance(value, bool):
            sheet.write_boolean(row, at, value)
        elif isinstance(value, date) and value.year > 1900:
            sheet.write_datetime(row, at, value, date_style)
        elif isinstance(value, str | date) or abs(value) >= (math.inf if isinstance(value, float) else _EXACT_BELOW):
            _write_text(sheet, row, at, str(value))
        else:
            sheet.write_number(row, at, value)


def _write_text(sheet: Any, row: int, at: int, text: str, style: Any = None) -> None:
    if len(text) > _LONGEST_TEXT:
        raise NearkinError(f"Row {row:,} has more text in one cell than Excel can hold. Write CSV or Parquet.")
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own markup.
        sheet.write_rich_string(row, at, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, at, text, style)
