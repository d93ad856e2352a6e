"""A file to its cells. Its contents decide how it is read, since endings are often wrong."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.atomic import PathLike
from nearkin.errors import NearkinError, suggest
from nearkin.read_options import ReadOptions
from nearkin.tables import bulk, delimited, excel, limits
from nearkin.tables.frames import from_memory, from_rows
from nearkin.tables.grid import Source
from nearkin.tables.layout import find_table

_NOT_TABLES = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x1f\x8b": "an archive that must be unpacked first",
    rb"(?s).{8}\{\"__metadata__\"": "a saved model",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml)": "a web page or XML",
}
_REMARK = rb"(?:#|//|```)"
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def from_file(path: PathLike, options: ReadOptions, expected: Collection[str], *, keep_cells: bool = True) -> Source:
    """Without `keep_cells`, a long file need not be copied into memory, but its cells are then lost if it changes."""
    name, file = "standard input" if path == "-" else str(path), Path(path).expanduser()
    in_place = not keep_cells and path != "-" and os.path.isfile(file) and file.stat().st_size >= bulk.LEAST_BYTES  # noqa: PTH113
    if in_place and (source := bulk.read_in_bulk(lambda: file.open("rb"), name, options, expected)):
        return source
    content = _content(path, name)
    if content.startswith(b"\x1f\x8b"):
        content, in_place = _unpacked(content, name), False
    if content.startswith(excel.SIGNATURES):
        return find_table(excel.read_sheet(content, name, options.sheet), name, options, expected)
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:1000]):
        return _from_parquet(content, name)
    if content.startswith(b"\x93NUMPY"):
        return _from_npy(content, name)
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, content[:100]):
            raise NearkinError(f"{name} is {what}, not a table. Give CSV, TSV, Excel, Parquet, JSON Lines or .npy.")
    is_long = not in_place and len(content) >= bulk.LEAST_BYTES
    if is_long and (source := bulk.read_in_bulk(partial(io.BytesIO, content), name, options, expected)):
        return source
    content = delimited.to_utf8(content, name, options.encoding)
    if re.match(rb"(?:\s*+" + _REMARK + rb'.*\n)*+\s*(?:\[\s*)?\{\s*["}]', content):
        return _from_json(content, name)
    if content.count(b"\0", 0, 1000) > min(len(content), 1000) / 4:
        raise NearkinError(f"{name} is not text. Give CSV, TSV, Excel, Parquet, JSON Lines or .npy.")
    return find_table(delimited.split(content, name, options), name, options, expected)


def _content(path: PathLike, name: str) -> bytes:
    # Libraries are given bytes, never the path, which they might take for a pattern or a web address.
    file = Path(path).expanduser()
    try:
        return sys.stdin.buffer.read() if path == "-" else file.read_bytes()
    except FileNotFoundError as error:
        near = [other.name for other in file.parent.glob("*") if other.is_file()]
        hint = suggest(file.name, near)
        raise NearkinError(f"There is no file {name}.{f' {hint}' if hint.endswith('?') else ''}") from error
    except (OSError, ValueError) as error:
        raise NearkinError(f"Cannot read {name[:200]}: {getattr(error, 'strerror', None) or error}.") from error


def _unpacked(content: bytes, name: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while block := file.read(1 << 22):
                unpacked.write(block)
                limits.check_unpacked(name, len(content), unpacked.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise NearkinError(f"{name} is a cut or damaged gzip file ({error}).") from error
    return unpacked.getvalue()


def _from_parquet(content: bytes, name: str) -> Source:
    try:
        scan = pl.scan_parquet(content)
        limits.check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
    except _POLARS_ERRORS as error:
        raise NearkinError(f"{name} is a cut or damaged Parquet file ({str(error).splitlines()[0]}).") from error
    return from_memory(frame.drop("__index_level_0__", strict=False), name)  # The row labels that pandas leaves.


def _from_npy(content: bytes, name: str) -> Source:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # A damaged header fails in the tokeniser, the parser or the allocator.
        raise NearkinError(f"{name} is not a whole .npy file of plain values ({error}).") from error
    return from_memory(array, name)


def _from_json(content: bytes, name: str) -> Source:
    """JSON Lines, or one JSON list of rows."""
    is_list = content.lstrip().startswith(b"[")
    try:
        # Polars is quick but strict, and would round long whole numbers that stand beside fractions.
        if not is_list and not re.search(rb":\s*-?\d{16}", content):
            return from_memory(pl.read_ndjson(content, infer_schema_length=None), name)
    except _POLARS_ERRORS:
        pass
    rows = []
    for number, line in enumerate([content] if is_list else content.splitlines(), 1):
        try:
            found = json.loads(line) if line.strip() and not re.match(_REMARK, line) else []
        except (ValueError, RecursionError) as error:
            at = number + getattr(error, "lineno", 1) - 1
            raise NearkinError(
                f"Line {at:,} of {name} is not valid JSON. Each line must hold one whole row."
            ) from error
        rows += found if isinstance(found, list) else [found]
    return from_rows(rows, name)
