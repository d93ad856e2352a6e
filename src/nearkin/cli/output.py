"""A result to a file, a pipe or the terminal."""

import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from nearkin.errors import NearkinError
from nearkin.model.streaming import Result
from nearkin.tables import check_output, write
from nearkin.wording import Grid, counted, lines

_MOST_ROWS_SHOWN = 100


@dataclass(frozen=True)
class Output:
    path: str | None
    text: bool
    inputs: tuple[str | None, ...]

    def __post_init__(self) -> None:
        if self.inputs.count("-") > 1:
            raise NearkinError("Standard input can be read only once. Give KNOWN or NEW as a file.")
        check_output(self.path, self.inputs)

    @property
    def readable(self) -> bool:
        return self.path is None and (self.text or sys.stdout.isatty())

    @property
    def has_sheets(self) -> bool:
        return self.path is not None and self.path.lower().endswith(".xlsx")

    def frame(
        self, frame: pl.DataFrame, own: Iterable[str] = (), sheets: dict[str, pl.DataFrame] | None = None
    ) -> None:
        """`own` names the user's columns, of which a narrow terminal may show only the first."""
        if self.readable:
            print(_fitted(frame, list(own), len(frame)))
        else:
            write(frame, self.path, inputs=self.inputs, sheets=sheets)

    def results(self, results: Iterable[Result], sheets: dict[str, pl.DataFrame] | None = None) -> None:
        """A result that comes in pieces."""
        if not self.readable:
            write((result.frame for result in results), self.path, inputs=self.inputs, sheets=sheets)
            return
        head, rows = pl.DataFrame(), 0
        for result in results:
            head = pl.concat([head, result.frame]) if rows else result.frame
            head, rows = head.head(_MOST_ROWS_SHOWN), rows + len(result.frame)
        print(_fitted(head, result.own, rows))

    def report(
        self,
        blocks: Iterable[str | Grid],
        as_frame: Callable[[], pl.DataFrame],
        sheets: dict[str, pl.DataFrame] | None = None,
    ) -> None:
        if self.readable:
            print(lines(blocks))
        else:
            self.frame(as_frame(), sheets=sheets)


def counted_from_one(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    return frame.with_columns(frame[name] + 1 for name in names)


def _fitted(frame: pl.DataFrame, own: list[str], rows: int) -> str:
    head = frame.head(_MOST_ROWS_SHOWN)
    room = shutil.get_terminal_size((120, 24)).columns if sys.stdout.isatty() else sys.maxsize
    hidden = set(own[room // 3 :])
    while True:
        shown = head[:, [name for name in head.columns if name not in hidden]]
        unseen = [counted(n, noun) for n, noun in ((rows - len(head), "more row"), (len(hidden), "more column")) if n]
        footer = f"and {' and '.join(unseen)}; -o FILE writes it all" if unseen else ""
        text = lines([Grid("", shown.columns, shown.rows(), footer)])
        if len(text.partition("\n")[0]) <= room - 2 or len(own) - len(hidden) <= 1:
            return text
        hidden.add(own[-1 - len(hidden)])
