"""A long file's cells, a piece at a time and as often as they are asked for.

Text is cut between rows. Each piece of delimited text is then read as a file of its own, with the top of the file put
before it, so that titles, header and dialect are found by the usual reader, and the same in every piece.
"""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from nearkin.feedback import collecting
from nearkin.read_options import ReadOptions
from nearkin.tables import delimited, files
from nearkin.tables.grid import Grid, Place, Source
from nearkin.tables.layout import TAIL_ROWS, find_table

PIECE_BYTES = 8 << 20
PIECE_CELLS = 1_000_000
_TOP_ROWS = 256  # More than the readers look at to find the dialect and the header.
_LONGEST_ROW = 64 << 20

Blocks = Callable[[], Iterable[bytes]]


class IrregularError(Exception):
    """The pieces would not give what the whole file gives. The message says why."""


class Text:
    """A file's text as UTF-8, in blocks."""

    def __init__(self, blocks: Blocks, name: str, encoding: str | None) -> None:
        self._blocks, self._name, self._encoding = blocks, name, encoding

    def __iter__(self) -> Iterator[bytes]:
        blocks, decoder = iter(self._blocks()), None
        try:
            for number, block in enumerate(blocks):
                if not self._encoding and not (number and block.isascii()):
                    block += next(blocks, b"")  # It may end in the middle of its only letter outside ASCII.
                    self._encoding = delimited.encoding_of(block, self._name)
                if self._encoding:
                    decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                    block = decoder.decode(block).encode()
                yield block if number else block.removeprefix(codecs.BOM_UTF8)
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise IrregularError(f"it is not all in {self._encoding}") from error


class _Rows:
    """Where rows end: at line breaks, except in a cell that starts with a quote. Without a delimiter, at all."""

    def __init__(self, delimiter: str | None = None, escapes: bool = False) -> None:
        self._quotes = delimiter is not None
        mark, end = re.escape(delimiter or " "), r"(?:\r*+\n|\r++(?=[^\n]))"
        inside = r'(?:[^"\\]++|\\"|\\|"")*+' if escapes else r'[^"]*+(?:""[^"]*+)*+'
        cell = rf'(?: *+"{inside}"|(?! *+"))[^{mark}\r\n]*+'
        self._row = rf'(?:[^"\r\n]*+|{cell}(?:{mark}{cell})*+){end}' if self._quotes else rf"[^\r\n]*+{end}"
        self._empty = rf'(?:(?:[ \t{mark}]|""(?!"))*+{end})'

    def end_of_all(self, text: bytes) -> int:
        if b"\n" in text and not (self._quotes and b'"' in text):
            return text.rfind(b"\n") + 1
        return self._end(rf"(?>{self._row})*+", text)

    def end_of_filled(self, count: int, text: bytes) -> int:
        """0 if there are not so many."""
        return self._end(rf"(?>{self._empty}*+{self._row}){{{count}}}", text)

    @staticmethod
    def _end(pattern: str, text: bytes) -> int:
        return found.end() if (found := re.match(pattern.encode(), text)) else 0

    def cut(self, blocks: Iterable[bytes], top: int, tail: int) -> Iterator[tuple[bytes, bool]]:
        """Runs of rows, and whether each is the last. The first has at least `top` filled rows, and the last `tail`."""
        held = rest = b""
        for block in blocks:
            rest += block
            if len(rest) < PIECE_BYTES:
                continue
            end = self.end_of_all(rest) or (len(rest) if len(rest) > _LONGEST_ROW else 0)  # A quote was left open.
            if end <= _LONGEST_ROW and not 0 < self.end_of_filled(tail, rest) <= end:
                continue
            if not top or self.end_of_filled(top, held):
                yield held, False
                held, top = b"", 0
            held, rest = held + rest[:end], rest[end:]
        yield held + rest, True


class DelimitedPieces:
    def __init__(self, text: Text, start: bytes, name: str, options: ReadOptions, expected: Collection[str]) -> None:
        self._text, self._name, self._options, self._expected = text, name, options, expected
        _, delimiter, escapes = delimited.dialect(start, options)
        self._rows = _Rows(delimiter or delimited.NO_DELIMITER, escapes)
        self._lenient = self._was_read = False

    def __iter__(self) -> Iterator[Source]:
        """Only the first reading makes notes."""
        first, names = 0, None
        for number, (grid, place) in enumerate(self._grids()):

            def earlier(start: int, pieces: int = number) -> Iterator[pl.DataFrame]:
                return (grid.rows[max(start, place.repeated) :] for grid, place in islice(self._grids(), pieces))

            with collecting(mute=True) if self._was_read else nullcontext():
                place = replace(place, first=first, earlier=earlier)
                source = find_table(grid, self._name, self._options, self._expected, place)
            if source.cells.columns != (names := names or source.cells.columns):
                raise IrregularError("a column without a name is filled only in part of it")
            if source.subtotals:
                raise IrregularError("it has subtotals, and a group may lie in two pieces")
            first += source.cells.height
            yield source
        self._options, self._was_read = replace(self._options, footer=source.footer), True

    def _grids(self) -> Iterator[tuple[Grid, Place]]:
        options, top, repeated, skipped, lines = self._options, b"", 0, 0, 0
        top_rows, tail_rows = _TOP_ROWS + int(options.header or 0), 2 * TAIL_ROWS + (options.footer or 0)
        for rows, is_last in self._rows.cut(self._text, top_rows, tail_rows):
            grid = delimited.split(top + rows, self._name, options, lenient=self._lenient, lines_skipped=lines)
            self._lenient |= grid.lenient  # As one odd line does for a whole file. It holds from the next reading on.
            yield grid, Place(repeated, skipped, is_last=is_last)
            if not top and not is_last:
                top, options = (
                    rows[: self._rows.end_of_filled(top_rows, rows)],
                    replace(options, delimiter=grid.delimiter),
                )
                repeated, lines = delimited.split(top, self._name, options).rows.height, -_lines(top)
            skipped += grid.rows.height - repeated
            lines += _lines(rows)


class JsonPieces:
    def __init__(self, text: Text, name: str) -> None:
        self._text, self._name = text, name
        self._types: dict[str, pl.DataType] = {}

    def __iter__(self) -> Iterator[Source]:
        self._types, first = self._types or self._common_types(), 0
        for cells in self._frames():
            filled = {column.name for column in cells if column.null_count() < len(column)}
            columns = (
                cells[name].cast(dtype) if name in filled else pl.Series(name, dtype=dtype).clear(len(cells))
                for name, dtype in self._types.items()
            )
            yield Source(pl.DataFrame(list(columns)), self._name, first=first)
            first += len(cells)

    def _frames(self) -> Iterator[pl.DataFrame]:
        lines = 0
        for rows, _ in _Rows().cut(self._text, 1, TAIL_ROWS):
            yield files.from_json(rows, self._name, lines).cells
            lines += _lines(rows)

    def _common_types(self) -> dict[str, pl.DataType]:
        """A row may leave a key out, so no piece need have them all."""
        found: dict[str, set[pl.DataType]] = {}
        inexact = set()
        for column in chain.from_iterable(self._frames()):
            found.setdefault(column.name, set()).update([column.dtype] * (column.null_count() < len(column)))
            if column.dtype == pl.Int64 and (column.cast(pl.Float64).abs() >= 2**53).any():
                inexact.add(column.name)
        for name, types in found.items():
            if len(types) > 1 and (types != {pl.Int64(), pl.Float64()} or name in inexact):
                raise IrregularError(f"the type of {name!r} changes along it")
        return {
            name: pl.Float64() if len(types) > 1 else next(iter(types), pl.String()) for name, types in found.items()
        }


class ParquetPieces:
    def __init__(self, scans: list[pl.LazyFrame], name: str) -> None:
        self._name = name
        with files.reading_parquet(name):
            empty = files.joined(scans).clear().collect().lazy()
            self._scans = [(files.joined([empty, scan]), scan.select(pl.len()).collect().item()) for scan in scans]
        self._width = max(1, len(empty.collect_schema()))
        self.cells = self._width * sum(rows for _, rows in self._scans)

    def __iter__(self) -> Iterator[Source]:
        first, step = 0, max(1, PIECE_CELLS // self._width)
        for scan, rows in self._scans:
            for start in range(0, rows, step):
                with files.reading_parquet(self._name):
                    source = files.from_parquet(scan.slice(start, step).collect(), self._name)
                yield replace(source, first=first + start)
            first += rows


def _lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")
