"""Any source to a table: get its cells, match their names to the known ones, and type them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from nearkin.errors import NearkinError
from nearkin.read_options import ReadOptions
from nearkin.tables.columns import type_columns
from nearkin.tables.files import from_content, from_file
from nearkin.tables.frames import from_memory
from nearkin.tables.grid import Source
from nearkin.tables.names import match_names, renamed, resolve
from nearkin.tables.table import Table
from nearkin.tables.values import Format, kind_of

_FORCIBLE = ("number", "date", "time", "text")


def read(source: Any, **options: Any) -> pl.DataFrame:
    """Read a table as nearkin sees it: found among titles and totals, with each column typed from all its cells.

    `source` is a path (CSV, TSV, Excel, Parquet, JSON Lines or .npy; text may be gzipped; "-" is standard input),
    an open file, a frame, a list of dicts or a 2-D array. The options are `sheet`, `encoding`, `delimiter`, `header`,
    `footer`, `decimal` and `date_order`, and each is worked out unless it is given.
    """
    reading = ReadOptions.of(**options)
    if isinstance(source, str | os.PathLike):
        return type_columns(from_file(source, reading, (), keep_cells=False), reading, {}, {})[0]
    if hasattr(source, "read") and not hasattr(source, "columns"):
        if isinstance(content := source.read(), str):
            content, reading = content.encode(), replace(reading, encoding="utf-8")
        return type_columns(
            from_content(content, str(getattr(source, "name", "the file")), reading, ()), reading, {}, {}
        )[0]
    return load_table(source, reading).frame


def load_table(
    source: Any,
    options: ReadOptions | None = None,
    *,
    formats: Mapping[str, Format] | None = None,
    types: Mapping[str, str] | None = None,
    target: str | None = None,
) -> Table:
    """Read a table. With the known table's `formats`, read it as new rows, under the known names and types.

    `types` forces columns to be "number", "date", "time" or "text". `target` is the known column that new rows may
    leave out even if they are matched by place, as an array is.
    """
    options, known = options or ReadOptions(), formats or {}
    if isinstance(source, Table):
        return _retyped(source, options, known, types, target) if formats or types else source
    found = from_file(source, options, known) if isinstance(source, str | os.PathLike) else from_memory(source)
    return typed_table(found, options, known, types, target)


def typed_table(
    source: Source,
    options: ReadOptions,
    known: Mapping[str, Format],
    types: Mapping[str, str] | None,
    target: str | None,
) -> Table:
    own = source.cells.columns
    names = match_names(own, known, target) if known else own
    forced = {}
    for name, kind in (types or {}).items():
        if kind not in _FORCIBLE:
            raise NearkinError(f"Column {name!r} can be read as {' or '.join(_FORCIBLE)}, not as {kind!r}.")
        forced[name if name in known else resolve(str(name), names, source.name)] = kind
    kinds = {name: form["kind"] for name, form in known.items()} | forced
    if source.spelt:
        early = {name: kind_of(column)["kind"] for name, column in zip(names, source.cells, strict=True)}
        if any(kind not in ("text", kinds.get(name, kind)) for name, kind in early.items()):
            source = replace(source, cells=source.spelt(), spelt=None)  # Typed too early, and as the wrong kind.
    if names != own:
        source = replace(source, cells=renamed(source.cells, names))
    frame, formats = type_columns(source, options, known, kinds)
    return Table(frame, source.spelt or source.cells, formats, source.name, source.bare, source.origin, source.index)


def _retyped(
    table: Table, options: ReadOptions, known: Mapping[str, Format], types: Mapping[str, str] | None, target: str | None
) -> Table:
    """Columns of the right kind keep their values, which the file's dialect settled. Others start from their cells."""
    names = match_names(table.frame.columns, known, target)
    forced = {resolve(str(name), names, table.name): kind for name, kind in (types or {}).items() if name not in known}
    columns, kept, texts = [], {}, set()
    for name, typed, cells in zip(names, table.frame, table.cells, strict=True):
        own = table.formats[typed.name]
        if own["kind"] == "text":
            texts |= set() if "doubt" in own else {name}
        elif own["kind"] == (forced.get(name) or known.get(name, own)["kind"]):
            kept[name] = own
        columns.append((typed if name in kept else cells).alias(name))
    source = Source(pl.DataFrame(columns), table.name, categories=frozenset(texts))
    new = typed_table(source, options, known, types, target)
    formats = {name: kept.get(name, {}) | form for name, form in new.formats.items()}
    return replace(table, frame=new.frame, cells=renamed(table.cells, names), formats=formats)
