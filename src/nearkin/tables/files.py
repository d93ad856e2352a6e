"""A file to its cells. Its contents decide how it is read, since endings are often wrong."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearkin.atomic import PathLike
from nearkin.errors import NearkinError, meant
from nearkin.read_options import ReadOptions
from nearkin.tables import bulk, delimited, excel, limits
from nearkin.tables.frames import from_memory, from_rows, rows_in
from nearkin.tables.grid import Source
from nearkin.tables.layout import find_table

_NOT_TABLES = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"SQLite format 3\0": "an SQLite database",
    rb"ARROW1|FEA1": "an Arrow file",
    rb"<stata_dta>|\$FL[23]@|\x89HDF|RD[AX][23]\n": "a file of Stata, SPSS, HDF5 or R",
    rb"(?i)@relation ": "an ARFF file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x1f\x8b": "an archive that must be unpacked first",
    rb"(?s).{8}\{\"__metadata__\"": "a saved model",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml)": "a web page or XML",
}
GZIP = b"\x1f\x8b"
_ROW_LABELS = "__index_level_0__", "__null_dask_index__"  # What pandas and Dask leave in Parquet.
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"
_WRAPPERS = "data", "records", "rows", "results", "items", "value"
_REMARK = rb"(?:#|//|```)"
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def from_file(path: PathLike, options: ReadOptions, expected: Collection[str], *, keep_cells: bool = True) -> Source:
    """Without `keep_cells`, a long file need not be copied into memory, but its cells are then lost if it changes."""
    name, file = name_of(path), Path(path).expanduser()
    if parquet_parts(path):
        return _from_scan(joined(parquet_scans(path)), name)
    in_place = not keep_cells and path != "-" and os.path.isfile(file) and file.stat().st_size >= bulk.LEAST_BYTES  # noqa: PTH113
    if in_place and (source := bulk.read_in_bulk(lambda: file.open("rb"), name, options, expected)):
        return source
    with opened(path) as stream:
        content = stream.read()
    return from_content(content, name, options, expected, try_bulk=not in_place)


def from_content(
    content: bytes, name: str, options: ReadOptions, expected: Collection[str], *, try_bulk: bool = True
) -> Source:
    if content.startswith(GZIP):
        content, try_bulk = b"".join(unpacked(io.BytesIO(content), len(content), name)), True
    if content.startswith(excel.SIGNATURES):
        return find_table(excel.read_sheet(content, name, options.sheet), name, options, expected)
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:1000]):
        return _from_scan(pl.scan_parquet(content), name)
    if content.startswith(b"\x93NUMPY"):
        return _from_npy(content, name)
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, content[:100]):
            raise NearkinError(f"{name} is {what}, not a table. Give CSV, TSV, Excel, Parquet, JSON Lines or .npy.")
    is_long = try_bulk and len(content) >= bulk.LEAST_BYTES
    if is_long and (source := bulk.read_in_bulk(partial(io.BytesIO, content), name, options, expected)):
        return source
    content = delimited.to_utf8(content, name, options.encoding)
    if is_json(content):
        return from_json(content, name)
    if is_binary(content):
        raise NearkinError(f"{name} is not text. Give CSV, TSV, Excel, Parquet, JSON Lines or .npy.")
    return find_table(delimited.split(content, name, options), name, options, expected)


def name_of(path: PathLike) -> str:
    return "standard input" if path == "-" else str(path)


def may_be_text(start: bytes) -> bool:
    """Whether a file that starts so is none of the other formats."""
    others = start.startswith((*excel.SIGNATURES, b"PAR1", b"\x93NUMPY"))
    return not others and not any(re.match(signature, start[:100]) for signature in _NOT_TABLES)


def is_binary(content: bytes) -> bool:
    return content.count(b"\0", 0, 1000) > min(len(content), 1000) / 4


def is_json(content: bytes) -> bool:
    return bool(re.match(rb"(?:\s*+" + _REMARK + rb'.*\n)*+\s*(?:(?:\[\s*)?\{\s*["}]|\[\s*\[)', content))


def is_json_document(content: bytes) -> bool:
    """Whether JSON is one list or object, and not a row on each line."""
    start = content.lstrip()
    return start.startswith(b"[") or (start.startswith(b"{") and not re.match(rb"\{.*\}[ \t,]*[\r\n]\s*\S", start))


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    # Libraries are given bytes, never the path as typed, which they might take for a pattern or a web address.
    name, file = name_of(path), Path(path).expanduser()
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else file.open("rb") as stream:
            yield stream
    except NearkinError:
        raise
    except FileNotFoundError as error:
        near = [other.name for other in file.parent.glob("*") if other.is_file()]
        raise NearkinError(f"There is no file {name}. {meant(file.name, near)}".rstrip()) from error
    except (OSError, ValueError) as error:
        raise NearkinError(f"Cannot read {name[:200]}: {getattr(error, 'strerror', None) or error}.") from error


def unpacked(packed: IO[bytes], size: int, name: str, step: int = 1 << 22, *, held: bool = True) -> Iterator[bytes]:
    """A gzip file of `size` bytes, in blocks. Less is allowed of what is all `held` in memory."""
    try:
        with gzip.open(packed) as file:
            while block := file.read(step):
                limits.check_unpacked(name, size, file.tell(), held=held)
                yield block
    except (OSError, EOFError, zlib.error) as error:
        raise NearkinError(f"{name} is a cut or damaged gzip file ({error}).") from error


def parquet_parts(path: PathLike) -> list[Path]:
    """The files of a table that is a folder, with part.2 before part.10. None if it is no folder."""
    if path == "-" or not os.path.isdir(folder := Path(path).expanduser()):  # noqa: PTH112
        return []
    folder = folder.absolute()
    parts = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq") and file.is_file()
        if not any(step.startswith((".", "_")) for step in file.relative_to(folder).parts)  # Drafts and logs.
    ]
    if not parts:
        raise NearkinError(f"{path} is a folder, and holds no Parquet files. Name a file.")
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def parquet_scans(path: PathLike) -> list[pl.LazyFrame]:
    """Absolute paths cannot be taken for web addresses. Folders such as year=2024 within the table are columns."""
    root = Path(path).expanduser().absolute()

    def scan(file: Path) -> pl.LazyFrame:
        keys = (step.split("=", 1) for step in file.relative_to(root).parts[:-1] if "=" in step)
        values = {unquote(key): None if value == _HIVE_GAP else unquote(value) for key, value in keys}
        rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        return rows.with_columns(pl.lit(value, pl.String).alias(key) for key, value in values.items())

    return list(map(scan, parquet_parts(path) or [root]))


def joined(scans: list[pl.LazyFrame]) -> pl.LazyFrame:
    return pl.concat(scans, how="diagonal_relaxed")


@contextmanager
def reading_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except _POLARS_ERRORS as error:
        raise NearkinError(f"{name} is a cut or damaged Parquet file ({str(error).splitlines()[0]}).") from error


def from_parquet(frame: pl.DataFrame, name: str) -> Source:
    return from_memory(frame.drop(_ROW_LABELS, strict=False), name)


def _from_scan(scan: pl.LazyFrame, name: str) -> Source:
    with reading_parquet(name):
        limits.check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return from_parquet(scan.collect(), name)


def _from_npy(content: bytes, name: str) -> Source:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # A damaged header fails in the tokeniser, the parser or the allocator.
        raise NearkinError(f"{name} is not a whole .npy file of plain values ({error}).") from error
    return from_memory(array, name)


def from_json(content: bytes, name: str, lines_skipped: int = 0) -> Source:
    """JSON Lines, or one JSON document."""
    is_document = is_json_document(content)
    try:
        # Polars is quick but strict, and would round long whole numbers that stand beside fractions.
        if not is_document and not re.search(rb":\s*-?\d{16}", content):
            return from_memory(pl.read_ndjson(content, infer_schema_length=None), name)
    except _POLARS_ERRORS:
        pass
    rows = []
    for number, line in enumerate([content] if is_document else content.splitlines(), lines_skipped + 1):
        try:
            found = json.loads(line) if line.strip() and not re.match(_REMARK, line) else []
        except (ValueError, RecursionError) as error:
            at = number + getattr(error, "lineno", 1) - 1
            raise NearkinError(
                f"Line {at:,} of {name} is not valid JSON. Each line must hold one whole row."
            ) from error
        rows += found if isinstance(found, list) else _unwrapped(found) if is_document else [found]
    return from_rows(rows, name)


def _unwrapped(document: dict[str, Any]) -> list[Any]:
    """An object may hold its rows under a key, as pandas and web services write them."""
    if isinstance(names := document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in document["data"]]
    for key in _WRAPPERS:
        if isinstance(rows := document.get(key), list) and rows and isinstance(rows[0], dict):
            return rows
    return rows_in(document)
