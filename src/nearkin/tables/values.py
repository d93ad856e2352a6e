"""Columns that come with types, from frames and typed files, brought to the few types that nearkin works with."""

import json
from typing import Any

import polars as pl

from nearkin.tables.dates import STAMP, simplest

# How a column was read. `kind` is number, date, time, boolean or text; docs/file-format.md lists the other keys.
Format = dict[str, Any]

_KEPT: set[Any] = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_KEPT |= {pl.Float32, pl.Float64, pl.String, pl.Boolean, pl.Date, pl.Time, pl.Enum}


def plain_values(cells: pl.DataFrame) -> pl.DataFrame:
    """Only integers, floats, booleans, dates, times, ordered levels and text, with null for NaN."""
    columns = cells.get_columns()
    changed = [_plain(column) for column in columns if _needs_change(column)]
    return cells.with_columns(changed) if changed else cells


def kind_of(series: pl.Series) -> Format:
    dtype = series.dtype
    if dtype.is_numeric():
        return {"kind": "number", "whole": dtype.is_integer()}
    if dtype == pl.Time:
        return {"kind": "time"}
    if dtype.is_temporal():
        return {"kind": "date", "time": dtype != pl.Date}
    if isinstance(dtype, pl.Enum):
        return {"kind": "text", "levels": dtype.categories.to_list()}
    return {"kind": "boolean" if dtype == pl.Boolean else "text"}


def as_kind(series: pl.Series, kind: str | None, known: Format) -> pl.Series:
    """The column itself if it is of this kind, else its values as text, to be read like any cells."""
    if kind is None:
        return series
    own = kind_of(series)
    if own["kind"] == kind and (not known or own.get("levels") == known.get("levels")):
        return series
    if own["kind"] == "boolean" and kind == "number":
        return series.cast(pl.Int64)
    return as_text(series)


def as_text(series: pl.Series) -> pl.Series:
    """Values as they would be typed: 3.0 is 3, and midnight is just the date."""
    if isinstance(series.dtype, pl.BaseExtension):  # Such as pandas' periods and intervals, by way of Arrow.
        series = series.ext.storage()
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        return pl.Series(series.name, [spell(value) for value in series.to_list()], pl.String)
    if series.dtype == pl.Duration:
        return series.dt.to_string()
    text = series.cast(pl.String)
    if series.dtype.is_float():
        return text.str.strip_suffix(".0")
    return text.str.replace(r"(?: 00:00:00)?(?:\.0+)?$", "") if series.dtype == pl.Datetime else text


def spell(value: object) -> str | None:
    """One Python value as the text of a cell."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def conform(series: pl.Series, known: Format) -> pl.Series:
    """The known column's type, as far as that loses nothing."""
    if known.get("whole") is False and series.dtype.is_integer():
        return series.cast(pl.Float64)
    if known.get("whole") and series.dtype.is_float():
        whole = series.cast(pl.Int64, strict=False)
        return whole if whole.cast(series.dtype).equals(series) else series
    if "time" in known and series.dtype.is_temporal():
        return series.cast(STAMP) if known["time"] else simplest(series)
    return series


def _needs_change(column: pl.Series) -> bool:
    dtype = column.dtype
    if dtype.base_type() not in _KEPT:
        return dtype != STAMP
    return dtype.is_float() and (total := column.sum()) != total  # Only NaN differs from itself.


def _plain(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime):
        return (column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else column).cast(
            STAMP
        )
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype.is_float():
        return column.cast(pl.Float64 if dtype == pl.Float64 else pl.Float32).fill_nan(None)
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return column.cast(pl.Float64)
    return as_text(column)
