"""The known rows inside a model: as bytes, and with more rows added."""

import io
import json
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import NearkinError
from nearkin.spill import is_mapped, temporary_file
from nearkin.tables.table import Table


def to_bytes(table: Table) -> NDArray[np.uint8]:
    """The table as a Parquet file: its typed values, its cells where they differ, and how it was read."""
    columns, levels = {}, {}
    for place, (typed, cells) in enumerate(zip(table.frame, table.cells, strict=True)):
        same = table.cells is table.frame or cells.equals(typed, check_dtypes=True)
        for key, column in {f"typed {place}": typed, **({} if same else {f"cells {place}": cells})}.items():
            # Parquet has no ordered levels, and the way Polars marks them may change.
            if isinstance(column.dtype, pl.Enum):
                levels[key] = column.dtype.categories.to_list()
                column = column.cast(pl.String)
            columns[key] = column
    about = {"name": table.name, "bare": table.bare, "columns": table.frame.columns}
    about |= {"formats": table.formats, "levels": levels}
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(
        file, compression_level=1, statistics=False, metadata={"nearkin": json.dumps(about)}
    )
    return np.frombuffer(file.getvalue(), np.uint8)


def from_bytes(array: NDArray[np.uint8]) -> Table:
    """The table that `to_bytes` was given. Nothing is typed afresh, so later rules of typing cannot change it.

    From a memory map, its columns are mapped too.
    """
    try:
        about, kept = _unpacked(array)
        kept |= {key: kept[key].cast(pl.Enum(levels)) for key, levels in about["levels"].items()}
        names = list(enumerate(about["columns"]))
        frame = cells = pl.DataFrame({name: kept[f"typed {place}"] for place, name in names})
        if len(kept) > frame.width:
            cells = pl.DataFrame({name: kept.get(f"cells {place}", kept[f"typed {place}"]) for place, name in names})
        return Table(frame, cells, {name: about["formats"][name] for _, name in names}, about["name"], about["bare"])
    except NearkinError:
        raise
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
    ) as error:
        raise NearkinError("The known rows in the saved file are damaged. Fit and save it again.") from error


def _unpacked(array: NDArray[np.uint8]) -> tuple[Any, dict[str, pl.Series]]:
    with temporary_file() if is_mapped(array) else io.BytesIO() as file:
        file.write(array.data)
        file.seek(0)
        about = json.loads(pl.read_parquet_metadata(file)["nearkin"])
        file.seek(0)
        if not is_mapped(array):
            return about, pl.read_parquet(file).to_dict()
        from nearkin.tables.mapping import mapped_columns

        return about, mapped_columns(pl.scan_parquet(file))


def concat(first: Table, second: Table) -> Table:
    """Append rows that were loaded with the first table's formats. Columns that they lack are left empty."""
    typed_columns, cell_columns = [], []
    for typed, cells in zip(first.frame, first.cells, strict=True):
        if typed.name in second.formats:
            more, more_cells = second.frame[typed.name], second.cells[typed.name]
        else:
            more = more_cells = typed.clear(len(second))
        typed_columns.append(_append(typed, more))
        # The first table's cells keep their type, since labels come back in it.
        cell_columns.append(_append(cells, more_cells if cells.dtype in (pl.String, more_cells.dtype) else more))
    formats = {
        name: form | {"strays": True} if second.formats.get(name, {}).get("strays") else form
        for name, form in first.formats.items()
    }
    return replace(
        first, frame=pl.DataFrame(typed_columns), cells=pl.DataFrame(cell_columns), formats=formats, index=None
    )


def _append(column: pl.Series, more: pl.Series) -> pl.Series:
    if more.dtype == column.dtype:
        return pl.concat([column, more], rechunk=True)
    if isinstance(column.dtype, pl.Enum):
        more = more.cast(pl.String)
        levels = pl.Enum(pl.concat([column.dtype.categories, more.drop_nulls()]).unique(maintain_order=True))
        return pl.concat([column.cast(pl.String), more]).cast(levels)
    narrowed = more.cast(column.dtype, strict=False)
    if column.dtype == pl.String or narrowed.cast(more.dtype, strict=False).equals(more):
        return pl.concat([column, narrowed], rechunk=True)
    return pl.concat([column.to_frame(), more.to_frame(column.name)], how="vertical_relaxed", rechunk=True).to_series()
