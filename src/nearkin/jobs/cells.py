"""Filled values, written into a table in its own types and spellings."""

import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from nearkin.jobs.donors import Gifts
from nearkin.space import Array, Column
from nearkin.space.columns import MICROSECONDS_A_DAY
from nearkin.tables import Format, Table
from nearkin.tables.clock import spell_span
from nearkin.tables.frames import for_pandas
from nearkin.tables.spellings import CURRENCY, is_gap, says_nothing
from nearkin.tables.values import as_text, kind_of, plain_values, spell

_DIGITS = r"[-+(\u2212]?[.,]?\d(?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?\)?"
_DAY_FIRST_OR_SECOND = re.compile(r"\s*\d\d?([-/.])\d\d?\1\d\d")


@dataclass(frozen=True)
class Patch:
    name: str
    rows: Array
    values: pl.Series
    """In the type of the known table's column."""
    known: Table
    sources: Array | None
    """The known rows whose cells are copied, if they are."""

    @classmethod
    def of(cls, column: Column, known: Table, gifts: Gifts) -> "Patch":
        typed, numbers = known.frame[column.name], gifts.values
        if gifts.copied:
            return cls(column.name, gifts.rows, typed[numbers], known, numbers)
        if column.kind == "longitude":
            numbers = np.where(numbers > (360 if (typed > 180).any() else 180), numbers - 360, numbers)
            numbers = np.where(numbers < (0 if (typed > 180).any() else -180), numbers + 360, numbers)
        if typed.dtype.is_temporal():
            stamps = typed.dt.epoch("us").drop_nulls().to_numpy()
            grain = next(size for size in (int(MICROSECONDS_A_DAY), 60 * 10**6, 10**6, 1) if not (stamps % size).any())
            numbers = _nearest_whole(numbers * MICROSECONDS_A_DAY / grain).astype(np.int64) * grain
            return cls(
                column.name, gifts.rows, pl.Series(numbers).cast(pl.Datetime("us")).cast(typed.dtype), known, None
            )
        values = pl.Series(_nearest_whole(numbers) if typed.dtype.is_integer() else numbers)
        # Past 2 ** 53, the float for the largest value can be too large for the type.
        values = values.cast(typed.dtype, strict=False)
        values = values.fill_null(typed.max()) if values.has_nulls() else values
        return cls(column.name, gifts.rows, values, known, None)

    def written(self, cells: pl.Series, form: Format) -> pl.Series:
        """`cells` are typed values, or the user's own. `form` is how they were read."""
        own = self.known.cells[self.name]
        if self.sources is not None and own.dtype == cells.dtype and own.dtype not in (pl.String, pl.Categorical):
            more = own[self.sources]
        elif cells.dtype != pl.String:
            cells, more = _in_one_type(cells, self.values)
        elif self.sources is not None and (own.dtype == pl.String or form["kind"] == "text"):
            # A level takes its usual spelling, and not a donor's slip.
            more = as_text(self.values) if form["kind"] == "text" else own[self.sources]
        else:
            more = self._spelled(cells, form)
        places = np.arange(len(cells))
        places[self.rows] = len(cells) + np.arange(len(more))
        if cells.dtype == more.dtype:
            return pl.concat([cells, more])[places]
        return pl.concat([cells.to_frame(), more.to_frame(self.name)], how="vertical_relaxed").to_series()[places]

    def _spelled(self, cells: pl.Series, form: Format) -> pl.Series:
        example = next((cell for cell in cells if not is_gap(cell) and re.search(r"\d", cell)), "")
        if "clock" in form or "clock" in self.known.formats[self.name]:
            return pl.Series(list(map(spell_span, self.values)))
        if self.values.dtype in (pl.Date, pl.Datetime):
            found = _DAY_FIRST_OR_SECOND.match(example)
            order = {"dmy": ["%d", "%m", "%Y"], "mdy": ["%m", "%d", "%Y"]}.get(form.get("order", ""))
            day = found[1].join(order) if found and order else "%Y-%m-%d"
            if "zone" in form:  # Beside times that name their zone, a bare one would be taken for local.
                return self.values.cast(pl.Datetime("us")).dt.to_string(day + " %H:%M:%S%.f+00:00")
            return self.values.dt.to_string(day + " %H:%M:%S%.f" * (self.values.dtype != pl.Date))
        text = as_text(self.values)
        if self.values.dtype.is_float():
            decimals = _decimals(self.known.frame[self.name].drop_nulls().to_numpy())
            text = text if decimals is None else pl.Series([f"{value:z.{decimals}f}" for value in self.values])
        if form.get("decimal") == ",":
            text = text.str.replace(".", ",", literal=True)
        if "unit" in form and len(around := re.split(_DIGITS, example, maxsplit=1)) == 2:
            after = around[1].strip("-)")
            if re.fullmatch(CURRENCY, form["unit"]):  # The M of one sum, or its ",-", is not for the next.
                after = "".join(re.findall(rf"\s*{CURRENCY}", after))
            return around[0].strip("-+(\u2212") + text + after
        return text


def is_stray(table: Table, name: str, rows: Array) -> Array:
    """Which of these gaps hold something, such as "<5" or "none", that could not be read, and must not be lost."""
    if not table.formats[name].get("strays"):
        return np.zeros(len(rows), bool)
    return np.array([says_nothing(cell) or not is_gap(cell) for cell in as_text(table.cells[name][rows])], bool)


def into_pandas(given: Any, filled: pl.DataFrame, patches: list[Patch], cells: pl.DataFrame) -> Any:
    """A copy of the caller's frame, so that its labels, its types and its other cells are untouched."""
    import pandas as pd

    result = given.to_frame().copy() if given.ndim == 1 else given.copy()
    for patch in patches:
        place = filled.get_column_index(patch.name)
        column, fills = result.iloc[:, place], filled[patch.name][patch.rows]
        if column.dtype == object:
            column = column.copy()
            column.iloc[patch.rows] = _as_objects(column, fills, patch.values)
        elif column.dtype.name == "category":
            more = _as_categories(column, pd.Series(for_pandas(fills)))
            column = column.cat.add_categories(more[~more.isin(column.cat.categories)].unique())
            column.iloc[patch.rows] = more.astype(column.dtype).array
        elif fills.dtype != cells[patch.name].dtype:
            column = pd.Series(for_pandas(filled[patch.name])).array
        else:
            dense = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column
            values = dense.array.copy()
            values[patch.rows] = pd.array(for_pandas(fills), dense.dtype)
            column = values.astype(column.dtype, copy=False)
        result.isetitem(place, column)
    return result


def into_arrow(given: Any, filled: pl.DataFrame, patches: list[Patch], cells: pl.DataFrame) -> Any:
    for name in dict.fromkeys(patch.name for patch in patches):
        place, column = filled.get_column_index(name), filled[name].to_arrow()
        field = given.schema.field(place)
        if filled.schema[name] == cells.schema[name]:
            if hasattr(field.type, "index_type") and not hasattr(column.type, "index_type"):
                column = column.dictionary_encode()
            column = column.cast(field.type)
        given = given.set_column(place, field.with_type(column.type), column)
    return given


def _as_objects(column: Any, fills: pl.Series, values: pl.Series) -> Array:
    """Python's own values, such as times and decimals, which have become text on the way."""
    more = fills.to_list()
    if fills.dtype == pl.String:
        held = [cell for cell in column.dropna() if not isinstance(cell, str)]
        spelled = {spell(cell): cell for cell in held}
        if any(isinstance(cell, Decimal) for cell in held) and values.dtype.is_numeric():
            more = list(map(Decimal, more))
        elif any(isinstance(cell, timedelta) for cell in held) and values.dtype.is_numeric():
            more = [timedelta(seconds=value) for value in values]
        elif held and values.dtype != pl.String:
            more = [spelled.get(text, value) for text, value in zip(more, values, strict=True)]
        else:
            more = [spelled.get(text, text) for text in more]
    return np.fromiter(more, object)


def _as_categories(column: Any, values: Any) -> Any:
    """Ordered levels have become text on the way, whatever they were."""
    spelled = {str(level).removesuffix(".0"): level for level in column.cat.categories}
    return values.astype(object).map(lambda value: spelled.get(str(value).removesuffix(".0"), value))


def _in_one_type(cells: pl.Series, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The type of an empty column says nothing, unless it is of the fills' own kind."""
    gapped = cells.fill_nan(None) if cells.dtype.is_float() else cells
    if not gapped.count() and kind_of(plain_values(cells.to_frame()).to_series())["kind"] != kind_of(values)["kind"]:
        return values.clear(len(cells)).alias(cells.name), values
    more = _in_type(values, cells.dtype)
    return as_text(gapped) if more.dtype == pl.String else cells, more


def _in_type(values: pl.Series, dtype: Any) -> pl.Series:
    """Typed values in the type of the caller's own column, unless it is one of new rows and cannot hold them."""
    if dtype == pl.Null:
        return values
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return (
            values.cast(pl.Datetime("us")).dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone).cast(dtype)
        )
    if dtype == pl.Duration:
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).cast(dtype)
    if dtype == pl.Time and values.dtype == pl.String:
        return values.str.to_time()
    if dtype in (pl.Categorical, pl.Enum):
        values = as_text(values)
    more = values.cast(dtype, strict=False)
    is_rounded = dtype.is_integer() and values.dtype.is_float() and (more != values).any()
    return values if more.has_nulls() or is_rounded else more


def _nearest_whole(numbers: Array) -> Array:
    return np.rint(numbers.round(6))  # The last bits must not decide a half.


def _decimals(values: Array) -> int | None:
    """How many decimals the column is written with, unless that is many."""
    return next((count for count in range(10) if (values.round(count) == values).all()), None)
