"""Tables held in memory, in and out: frames of any library, arrays, dicts and lists of rows."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.tables import limits
from nearkin.tables.grid import Source
from nearkin.tables.names import distinct_names, unnamed
from nearkin.tables.values import as_text, spell
from nearkin.workers import is_dask

_ONE_TYPE: dict[frozenset[type], Any] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({date}): pl.Date,
}


def from_memory(table: Any, name: str = "the table") -> Source:
    if is_dask(table):
        raise NearkinError("Only fit, predict and Index work on a cluster. For this, bring it here with .compute().")
    library = next((kind.__module__.partition(".")[0] for kind in type(table).__mro__ if _is_frame_type(kind)), None)
    if library == "pandas":
        return _from_pandas(table.to_frame() if table.ndim == 1 else table)
    if isinstance(table, pl.LazyFrame | pl.Series | pl.DataFrame):
        frame = (
            table.to_frame()
            if isinstance(table, pl.Series)
            else table.collect()
            if isinstance(table, pl.LazyFrame)
            else table
        )
        return _source(frame.columns, frame.get_columns(), name)
    if library == "pyarrow":
        return _source(
            table.schema.names, [_from_arrow_column(column) for column in table.columns], name, origin="arrow"
        )
    if isinstance(table, Mapping):
        return _from_mapping(table)
    if hasattr(table, "__arrow_c_stream__"):
        return from_memory(pl.DataFrame(table), name)
    if isinstance(table, list | tuple):
        return from_rows(table, name)
    if hasattr(table, "__array__"):
        return _from_array(np.asanyarray(table), name)
    hint = " Pass it through nearkin.read first." * hasattr(table, "read")
    raise NearkinError(
        f"A table is a path, a frame, a list of dicts or a 2-D array, not {type(table).__name__!r}.{hint}"
    )


def from_rows(rows: Sequence[Any], name: str) -> Source:
    if not rows:
        raise NearkinError(f"There are no rows in {name}.")
    if all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        limits.check_shape(name, len(rows), len(keys))
        return _source(keys, [_from_values([row.get(key) for row in rows]) for key in keys], name)
    if not all(map(_is_sequence, rows)) or len({len(row) for row in rows}) > 1:
        raise NearkinError(f"The rows of {name} must be all dicts, or all lists of one length. One row is [[1, 2, 3]].")
    columns = [_from_values(values) for values in zip(*rows, strict=True)]
    return _source(getattr(rows[0], "_fields", None), columns, name)


def rows_in(table: Mapping[Any, Any]) -> list[Any]:
    """If every value is a column, with the same row labels or as many rows, their rows. Else the mapping is one."""
    columns = [dict(enumerate(part)) if isinstance(part, list) else part for part in table.values()]
    if columns and all(isinstance(column, Mapping) and column.keys() == columns[0].keys() for column in columns):
        return [{name: column[row] for name, column in zip(table, columns, strict=True)} for row in columns[0]]
    return [table]


def to_callers(result: pl.DataFrame, origin: str, index: Any) -> Any:
    if origin == "arrow":
        return result.to_arrow()
    if origin != "pandas":
        return result
    import pandas as pd

    return pd.DataFrame({column.name: for_pandas(column) for column in result.get_columns()}, index=index)


def for_pandas(column: pl.Series) -> Any:
    """A column's values as an array. Polars' own conversion needs pyarrow, which pandas users may lack."""
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pl.Enum):
        return pd.Categorical(column.to_list(), dtype.categories.to_list(), ordered=True)
    if dtype == pl.Categorical:
        return pd.Categorical(column.to_list())
    if column.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        masked = pd.arrays.IntegerArray if dtype.is_integer() else pd.arrays.BooleanArray
        return masked(
            column.fill_null(strategy="zero").to_numpy(writable=True), column.is_null().to_numpy(writable=True)
        )
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    return pd.Series(column.to_list(), dtype=object).array if dtype.is_nested() else column.to_numpy()


def _is_frame_type(kind: type) -> bool:
    library = kind.__module__.partition(".")[0]
    return kind.__name__ in {"pandas": ("DataFrame", "Series"), "pyarrow": ("Table", "RecordBatch")}.get(library, ())


def _is_sequence(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0


def _source(labels: Iterable[object] | None, columns: list[pl.Series], name: str, **more: Any) -> Source:
    """Without labels, the columns are those of a bare array."""
    if not columns:
        raise NearkinError(f"There are no columns in {name}.")
    limits.check_shape(name, 0, len(columns))
    names = unnamed(len(columns)) if labels is None else distinct_names([str(label) for label in labels])
    given = more.pop("categories", ())
    categories = frozenset(
        names[at] for at, column in enumerate(columns) if at in given or column.dtype == pl.Categorical
    )
    cells = pl.DataFrame([column.alias(own) for column, own in zip(columns, names, strict=True)])
    return Source(cells, name, bare=labels is None, categories=categories, **more)


def _from_mapping(table: Mapping[Any, Any]) -> Source:
    if not any(map(_is_sequence, table.values())):
        return from_rows(rows := rows_in(table), "the row" if len(rows) == 1 else "the table")
    lengths = {key: len(values) if _is_sequence(values) else 1 for key, values in table.items()}
    if len(set(lengths.values())) > 1:
        short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
        raise NearkinError(f"Column {short!r} has {lengths[short]} values, but column {long!r} has {lengths[long]}.")
    return _source(
        table, [_column(values if _is_sequence(values) else [values]) for values in table.values()], "the table"
    )


def _column(values: Any) -> pl.Series:
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return _from_vector(values.copy())
    if _is_frame_type(type(values)) or isinstance(values, pl.Series):
        return from_memory(values).cells.to_series()
    return pl.Series(values) if hasattr(values, "__arrow_c_array__") else _from_values(values)


def _from_array(array: NDArray[Any], name: str) -> Source:
    if array.dtype.names and array.ndim == 1:
        return _source(array.dtype.names, [_column(array[field]) for field in array.dtype.names], name)
    if array.ndim != 2:
        hint = "One row is array[None], and one column array[:, None]." if array.ndim == 1 else "Reshape it."
        raise NearkinError(f"A table has rows and columns, but {name} has the shape {array.shape}. {hint}")
    limits.check_shape(name, 0, array.shape[1])
    if np.any(getattr(array, "mask", False)):
        return from_rows(array.tolist(), name)
    # Transposing in blocks that fit the cache is several times faster than all at once.
    columns = np.empty(array.shape[::-1], array.dtype.newbyteorder("="))
    for at in range(0, len(array), 256):
        columns[:, at : at + 256] = array[at : at + 256].T
    return _source(None, [_from_vector(column) for column in columns], name)


def _from_vector(values: NDArray[Any]) -> pl.Series:
    """A NumPy column that nobody else holds."""
    kind = values.dtype.kind
    if kind == "c":
        raise NearkinError("A table cannot hold complex numbers. Give their two parts a column each.")
    if kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{kind}8[us]")
    if kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    if kind in "biufmM":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False), nan_to_null=kind == "f")
    return _from_values(values.tolist())


def _from_values(values: Iterable[Any]) -> pl.Series:
    """Python values in their own type if they share one, else as text."""
    values = list(values)
    types = frozenset(map(type, values)) - {type(None)}
    if types not in _ONE_TYPE:
        values = [_builtin(value) for value in values]
        types = frozenset(map(type, values)) - {type(None)}
    largest = max((abs(value) for value in values if type(value) is int), default=0) if int in types else 0
    try:
        if types in _ONE_TYPE and largest < 2 ** (53 if float in types else 63):
            return pl.Series(values=values, dtype=_ONE_TYPE[types], strict=len(types) < 2)
        if types and all(issubclass(kind, datetime) for kind in types) and not any(v and v.tzinfo for v in values):
            return pl.Series(values=values, dtype=pl.Datetime("us"))
        return pl.Series(values=[spell(value) for value in values], dtype=pl.String)
    except UnicodeError as error:
        raise NearkinError(f"The table holds text that is not valid Unicode: {error}.") from error


def _builtin(value: Any) -> Any:
    """NumPy's scalars as Python's, and every library's missing value as None."""
    if isinstance(value, np.generic):
        value = (value.astype("M8[us]") if isinstance(value, np.datetime64) else value).item()
    pandas = sys.modules.get("pandas")
    if (isinstance(value, float) and math.isnan(value)) or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    return value


def _ordered(column: pl.Series, levels: pl.Series) -> pl.Series:
    return as_text(column).cast(pl.Enum(as_text(levels).unique(maintain_order=True)))


def _from_arrow_column(column: Any) -> pl.Series:
    if not getattr(column.type, "ordered", False):
        return pl.Series(column)
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return _ordered(pl.Series(whole.dictionary_decode()), pl.Series(whole.dictionary))


def _from_pandas(frame: Any) -> Source:
    given = [column for _, column in frame.items()]
    columns = list(map(_from_pandas_column, given))
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else label for label in frame.columns]
    categories = {at for at, column in enumerate(given) if column.dtype.kind == "O" and column.dtype.name == "category"}
    return _source(labels, columns, "the table", origin="pandas", index=frame.index, categories=categories)


def _from_pandas_column(column: Any) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _from_vector(column.to_numpy(copy=True))
    if dtype.name == "category":
        levels = _from_pandas_column(dtype.categories.to_series())
        values = levels.gather(pl.Series(column.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None))
        if dtype.ordered:
            return _ordered(values, levels)
        return values.cast(pl.Categorical) if values.dtype == pl.String else values
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if getattr(dtype, "tz", None):
        stamps = pl.Series(column.dt.tz_convert(None).to_numpy("M8[us]")).dt.replace_time_zone("UTC")
        return stamps.dt.convert_time_zone(dtype.tz.key) if hasattr(dtype.tz, "key") else stamps
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        values = pl.Series(column.to_numpy(dtype.numpy_dtype, copy=True, na_value=0))
        return values.scatter(np.flatnonzero(column.isna()), None)
    return _from_values(column.to_numpy(object, na_value=None))
