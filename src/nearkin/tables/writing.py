"""Results to files and standard output, with the user's text kept harmless."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.atomic import PathLike, check_writable, replacing
from nearkin.errors import NearkinError
from nearkin.tables import excel, formulas
from nearkin.tables.files import parquet_parts
from nearkin.tables.values import as_text
from nearkin.wording import printable

_TEXT_ENDINGS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_ENDINGS = (*_TEXT_ENDINGS, ".xlsx", ".parquet")
_BLOCK_CELLS = 2_000_000


def keeps_types(path: PathLike) -> bool:
    """Whether a file with this ending tells numbers from text."""
    return path != "-" and _TEXT_ENDINGS.get(_ending(path)) is None


def check_output(path: PathLike | None, inputs: Iterable[object] = ()) -> None:
    """Refuse now what `write` would refuse after the work is done."""
    if path is not None and path != "-":
        paths = [source for source in inputs if isinstance(source, str | os.PathLike)]
        check_writable(path, chain(paths, *map(parquet_parts, paths)))
        _ending(path)


def write(
    frame: pl.DataFrame | Iterable[pl.DataFrame],
    path: PathLike | None,
    *,
    inputs: Iterable[object] = (),
    sheets: Mapping[str, pl.DataFrame] | None = None,
) -> None:
    """Write atomically in the format that the ending names, or as CSV to standard output.

    `frame` may come in pieces, which are not held all at once.
    No file among `inputs` is ever replaced. `sheets` follow the result in a workbook; other formats leave them out.
    """
    check_output(path, inputs)
    pieces = iter([frame] if isinstance(frame, pl.DataFrame) else frame)
    if path is None or path == "-":
        _print(pieces)
        return
    ending = _ending(path)
    with replacing(path) as draft, ExitStack() as stack:
        file: io.BufferedIOBase = stack.enter_context(draft.open("wb"))
        if _is_gzipped(path):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        # Every format is made in memory and written here, so a full disk is always a plain OSError.
        if ending == ".xlsx":
            file.write(excel.write_sheets({"result": pl.concat(pieces), **(sheets or {})}))
        elif ending == ".parquet":
            _write_parquet(pieces, file, draft)
        else:
            file.writelines(_text_blocks(pieces, _TEXT_ENDINGS[ending]))


def _write_parquet(pieces: Iterator[pl.DataFrame], file: Any, draft: Path) -> None:
    """Polars cannot append to a Parquet file, so pieces wait in files of their own."""

    def made(piece: pl.DataFrame) -> bytes:
        piece.write_parquet(content := io.BytesIO())
        return content.getvalue()

    contents = map(made, pieces)
    if len(leading := list(islice(contents, 2))) == 1:
        file.write(leading[0])
        return
    with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
        parts = []
        for number, content in enumerate(chain(leading, contents)):
            parts.append(part := Path(folder, str(number)))
            part.write_bytes(content)
        try:
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from error


def _is_gzipped(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def _ending(path: PathLike) -> str:
    ending = Path(Path(path).stem if _is_gzipped(path) else path).suffix.lower()
    if ending not in (_TEXT_ENDINGS if _is_gzipped(path) else _ENDINGS):
        raise NearkinError(
            f"Cannot tell from its ending how to write {path}. "
            "Use .csv, .tsv or .jsonl (each also with .gz), .xlsx or .parquet."
        )
    return ending


def _print(pieces: Iterator[pl.DataFrame]) -> None:
    sys.stdout.flush()
    for block in _text_blocks(pieces, ","):
        if sys.stdout.isatty():
            sys.stdout.write("\n".join(map(printable, block.decode().split("\n"))))
        elif hasattr(sys.stdout, "buffer"):  # UTF-8, whatever the locale.
            sys.stdout.buffer.write(block)
        else:
            sys.stdout.write(block.decode())
    sys.stdout.flush()


def _text_blocks(pieces: Iterator[pl.DataFrame], delimiter: str | None) -> Iterator[bytes]:
    """Delimited text, or JSON Lines without a delimiter, in blocks of rows."""
    frame = next(pieces)
    if delimiter:
        names = pl.DataFrame({"name": frame.columns}, {"name": pl.String})
        yield (formulas.neutralise(names).transpose().write_csv(separator=delimiter, include_header=False)).encode()
    step = max(1, _BLOCK_CELLS // max(1, frame.width))
    for block in (block for piece in chain([frame], pieces) for block in piece.iter_slices(step)):
        made = io.BytesIO()
        if delimiter is None:
            _for_json(block).write_ndjson(made)
        else:
            # In a lone column, a gap would be an empty line, which readers skip.
            gap = '""' if frame.width == 1 else ""
            _for_csv(block).write_csv(made, separator=delimiter, include_header=False, null_value=gap)
        yield made.getvalue()


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    plain = (pl.String, pl.Boolean, pl.Date)
    text = [
        as_text(column) for column in frame.get_columns() if not (column.dtype.is_numeric() or column.dtype in plain)
    ]
    return formulas.neutralise(frame.with_columns(text))


def _for_json(frame: pl.DataFrame) -> pl.DataFrame:
    """JSON has no infinity, and null would lose it, so such a column is written as text."""
    return frame.with_columns(
        as_text(column)
        for column in frame.get_columns()
        if column.dtype in (pl.Object, pl.Binary) or (column.dtype.is_float() and column.is_infinite().any())
    )
