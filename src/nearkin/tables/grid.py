"""What the readers hand on: a grid of text in which the table is still to be found, and then the table's cells."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Grid:
    """Every row of a text file or a sheet, as text."""

    rows: pl.DataFrame
    delimiter: str | None = None
    widths: NDArray[np.int64] | None = None
    """How many cells each row had, where the rows of a text file differ in that."""
    lenient: bool = False
    """Whether the text broke the standard, and took the slower reader."""


@dataclass(frozen=True)
class Place:
    """Where a grid lies in a file that is read in pieces. Each piece but the first repeats the top of the file."""

    repeated: int = 0
    """How many of its rows are that top."""
    skipped: int = 0
    """How many of the file's rows lie between those and its own."""
    first: int = 0
    """How many rows of the table came before."""
    is_last: bool = True
    earlier: Callable[[int], Iterable[pl.DataFrame]] = lambda start: ()
    """The earlier pieces' rows, from a row of the file on."""


@dataclass
class Census:
    """What the cells of all of a file's pieces show, such as how many need a decimal comma, counted by column."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)
    is_complete: bool = False

    def whole(self, column: str, own: Counter[str]) -> Counter[str]:
        """The whole file's counts. Until those are complete, a piece adds its own, and goes by them."""
        counts = self.counts.setdefault(column, Counter())
        if self.is_complete:
            return counts
        counts.update(own)
        return own


@dataclass(frozen=True)
class Source:
    """Named columns of cells, not yet typed."""

    cells: pl.DataFrame
    name: str = "the table"
    delimiter: str | None = None
    bare: bool = False
    origin: str = "polars"
    index: Any = None
    categories: frozenset[str] = field(default_factory=frozenset)
    """The columns that the caller gave as categories, whatever their values' type."""
    spelt: Callable[[], pl.DataFrame] | None = None
    """Gives the cells as text, if a long file's were typed on the way in."""
    decimal: str | None = None
    """The decimal mark that they were typed with."""
    uses_na: bool = False
    """Whether those numbers had NA for a gap."""
    footer: int = 0
    """How many rows below were left out as totals or notes."""
    subtotals: int = 0
    first: int = 0
    """For a piece of a file, how many rows came before."""
    census: Census | None = None
