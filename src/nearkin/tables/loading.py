"""Any source to a table."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.tables.options import ReadOptions
from nearkin.tables.table import Format, Table


def load_table(
    source: Any,
    options: ReadOptions | None = None,
    *,
    formats: Mapping[str, Format] | None = None,
    types: Mapping[str, str] | None = None,
) -> Table:
    if isinstance(source, Table):
        return source
    name, origin, index = "the table", "polars", None
    if isinstance(source, str | os.PathLike):
        name = str(source)
        try:
            content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        except OSError as error:
            raise NearkinError(f"Cannot read {name}: {error.strerror}.") from error
        cells, frame = pl.read_csv(content, infer_schema=False), pl.read_csv(content, infer_schema_length=None)
    elif isinstance(source, np.ndarray):
        cells = frame = pl.DataFrame(source, schema=[f"x{i}" for i in range(source.shape[1])], orient="row")
    else:
        if (library := type(source).__module__.partition(".")[0]) in ("pandas", "pyarrow"):
            origin, index = ("pandas", source.index) if library == "pandas" else ("arrow", None)
        cells = frame = pl.DataFrame(source)
    frame = frame.fill_nan(None)
    own = {c.name: {"kind": "number" if c.dtype.is_numeric() else "text"} for c in frame}
    for column, form in (formats or {}).items():
        if column in own and form["kind"] != own[column]["kind"]:
            frame = frame.cast({column: pl.Float64 if form["kind"] == "number" else pl.String})
    return Table(frame, cells, own, name, isinstance(source, np.ndarray), origin, index)


def read(source: Any, **options: Any) -> pl.DataFrame:
    return load_table(source, ReadOptions.of(**options)).frame
