"""New rows from a file of any length, in flat memory, and typed as they would be if the file were read whole.

A cell's meaning can hang on one far below it: 03/04/2024 is settled by a later 25/04/2024. So the file is read at
least twice. The first reading takes a census, and meets any fault of the file before there is output.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from nearkin.atomic import PathLike
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note, progress, summing
from nearkin.read_options import ReadOptions
from nearkin.tables import cutting, files
from nearkin.tables.grid import Census, Source
from nearkin.tables.loading import load_table, typed_table
from nearkin.tables.table import Table
from nearkin.tables.values import Format, as_text, kind_of

_FEWEST_PIECES = 4  # A shorter file is read whole, which is quicker.


class Pieces:
    """The rows of a long file. Each time through gives the same tables, with the same columns and types."""

    def __init__(
        self, sources: Iterable[Source], options: ReadOptions, known: Mapping[str, Format], target: str | None
    ) -> None:
        self._sources, self._census, self._kinds = sources, Census(), dict[str, str]()
        self._typed = partial(typed_table, options=options, known=known, target=target)
        agree = self._survey()
        self._census.is_complete = True
        for name, counts in self._census.counts.items():
            kinds = [kind for kind in ("number", "date", "time", "text") if counts[kind]]
            if name not in known and kinds not in ([], ["text"]):
                self._kinds[name] = kinds[0] if len(kinds) == 1 else "text"
        if not agree:
            self._survey()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Table]:
        for source in self._sources:
            table = self._table(source)
            doubts = {name: form for name, form in table.formats.items() if "doubt" in form}
            formats = doubts | {
                name: form for name, form in self._formats.items() if name not in doubts or "doubt" in form
            }
            columns = [
                typed if typed.name in doubts else _as_type(typed, cells, self._types[typed.name])
                for typed, cells in zip(table.frame, table.cells, strict=True)
            ]
            formats = {name: formats[name] for name in table.formats}
            yield replace(table, frame=pl.DataFrame(columns), formats=formats, first=source.first)

    def joined(self) -> Table:
        tables = list(self)
        frames, cells = zip(*((table.frame, table.cells) for table in tables), strict=True)
        return replace(tables[0], frame=pl.concat(frames), cells=pl.concat(cells))

    def _table(self, source: Source) -> Table:
        return self._typed(replace(source, census=self._census), types=self._kinds)

    def _survey(self) -> bool:
        """Count the rows and find each column's type. Says whether all the pieces were read alike."""
        forms: dict[str, list[Format]] = {}
        types: dict[str, list[pl.DataType]] = {}
        self._count = 0
        for source in self._sources:
            with collecting(mute=True):
                table = self._table(source)
            self._count += len(table)
            for column in table.frame:
                form, own = table.formats[column.name], types.setdefault(column.name, [])
                if form not in forms.setdefault(column.name, []):
                    forms[column.name].append(form)
                if column.dtype not in own and (column.dtype != pl.String or column.null_count() < len(column)):
                    own.append(column.dtype)
        self._types = {name: _common_type(own) for name, own in types.items()}
        self._formats = {
            name: dict(chain.from_iterable(form.items() for form in reversed(own)))
            | kind_of(pl.Series(dtype=self._types[name]))
            for name, own in forms.items()
        }
        plain = {"strays": True}
        return all("doubt" not in form and form | plain == own[0] | plain for own in forms.values() for form in own)


def _common_type(types: list[pl.DataType]) -> pl.DataType:
    if not types or pl.String in types:
        return pl.String()
    return pl.concat([pl.DataFrame(schema={"": dtype}) for dtype in types], how="vertical_relaxed").dtypes[0]


def _as_type(typed: pl.Series, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if typed.null_count() == len(typed):
        return pl.Series(typed.name, dtype=dtype).clear(len(typed))
    return as_text(cells) if dtype == pl.String != typed.dtype else typed.cast(dtype)


@contextmanager
def in_pieces(
    path: PathLike, options: ReadOptions, known: Mapping[str, Format], target: str | None = None
) -> Iterator[Pieces | Table]:
    """The file's pieces, or one table if it is short, or a workbook, an array or a JSON list."""
    name, short, file = files.name_of(path), None, Path(path).expanduser()
    with ExitStack() as stack:
        if path == "-" or not (os.path.isfile(file) or os.path.isdir(file)):  # noqa: PTH112, PTH113
            short, path = _taken_from(path, stack)
        try:
            with summing():
                sources = _sources(path, name, options, known) if short is None else None
                pieces = None if sources is None else Pieces(sources, options, known, target)
        except cutting.IrregularError as error:
            note(f"Reading all of {name} into memory, because {error}.")
            pieces = None
        if pieces is not None:
            yield pieces
        elif name == str(path) and short is None:
            yield load_table(path, options, formats=known, target=target)
        else:
            content = Path(path).read_bytes() if short is None else short
            yield typed_table(files.from_content(content, name, options, known), options, known, None, target)


def _taken_from(pipe: PathLike, stack: ExitStack) -> tuple[bytes | None, PathLike]:
    """A pipe can be read only once. Gives its content if that is short, or else the path of a temporary copy."""
    with files.opened(pipe) as stream:
        if len(start := stream.read(cutting.PIECE_BYTES)) < cutting.PIECE_BYTES:
            return start, pipe
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearkin-")), "input")
        with path.open("wb") as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy)
    return None, path


def _sources(path: PathLike, name: str, options: ReadOptions, known: Mapping[str, Format]) -> Iterable[Source] | None:
    least_bytes = _FEWEST_PIECES * cutting.PIECE_BYTES
    if not (is_parquet := bool(files.parquet_parts(path))):
        with files.opened(path) as stream:
            start, seen = stream.read(1000), os.fstat(stream.fileno())
        is_parquet = start.startswith(b"PAR1") and b"\0" in start
    if is_parquet:
        pieces = cutting.ParquetPieces(files.parquet_scans(path), name)
        return pieces if pieces.cells >= _FEWEST_PIECES * cutting.PIECE_CELLS else None
    if seen.st_size < least_bytes and not start.startswith(files.GZIP):
        return None

    def blocks() -> Iterator[bytes]:
        with files.opened(path) as stream, progress("Reading", seen.st_size) as advance:
            unpacked = files.unpacked(stream, seen.st_size, name, cutting.PIECE_BYTES, held=False)
            plain, done = iter(partial(stream.read, cutting.PIECE_BYTES), b""), 0
            for block in unpacked if start.startswith(files.GZIP) else plain:
                yield block
                advance(stream.tell() - done)
                done = stream.tell()
            if ((now := os.fstat(stream.fileno())).st_size, now.st_mtime_ns) != (seen.st_size, seen.st_mtime_ns):
                raise NearkinError(f"{name} changed while it was being read. Try again when it is complete.")

    if len(head := _first(least_bytes, blocks())) < least_bytes or not files.may_be_text(head):
        return None
    text = cutting.Text(blocks, name, options.encoding)
    head = _first(1 << 20, text)
    if files.is_json(head):
        return None if files.is_json_document(head) else cutting.JsonPieces(text, name)
    return None if files.is_binary(head) else cutting.DelimitedPieces(text, head, name, options, known)


def _first(size: int, blocks: Iterable[bytes]) -> bytes:
    """At least so many bytes, if there are."""
    head = b""
    for block in blocks:
        if len(head := head + block) >= size:
            break
    return head
