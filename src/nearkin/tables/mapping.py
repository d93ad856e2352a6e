"""A frame whose columns lie in a temporary file. Polars maps no file itself, but takes Arrow buffers as they lie."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import nanoarrow
import numpy as np
import polars as pl

from nearkin.spill import moved

_ROWS_AT_ONCE = 2**18


def _is_flat(kind: pl.DataType) -> bool:
    """Whether Arrow has this type, and holds it in buffers alone."""
    plain = kind.is_numeric() or kind.is_temporal() or kind in (pl.String, pl.Binary, pl.Boolean)
    return plain and kind not in (pl.Int128, pl.UInt128)


def mapped_columns(scan: pl.LazyFrame) -> dict[str, pl.Series]:
    """The scan's columns, of which only a run of one is in memory at a time. Those that are not flat stay there."""
    rows, schema = scan.select(pl.len()).collect().item(), scan.collect_schema()
    flat = [name for name, kind in schema.items() if _is_flat(kind)]
    layouts: list[tuple[str, Any, int, int, int, int]] = []

    def buffers() -> Iterator[Any]:
        for name in flat:
            for start in range(0, rows, _ROWS_AT_ONCE):
                for chunk in nanoarrow.c_array_stream(scan.select(name).slice(start, _ROWS_AT_ONCE).collect()[name]):
                    layouts.append((name, chunk.schema, chunk.length, chunk.n_buffers, chunk.null_count, chunk.offset))
                    yield from (np.frombuffer(buffer, np.uint8) for buffer in chunk.view().buffers)

    copies, chunks = iter(moved(buffers())), {name: list[pl.Series]() for name in flat}
    for name, kind, length, count, gaps, offset in layouts:
        own = [buffer if len(buffer) else None for buffer in islice(copies, count)]
        chunks[name].append(pl.Series(nanoarrow.c_array_from_buffers(kind, length, own, gaps, offset)))
    return {
        name: pl.concat(chunks[name], rechunk=False) if chunks.get(name) else scan.select(name).collect()[name]
        for name in schema
    }
