"""What the readers hand on: a grid of text in which the table is still to be found, and then the table's cells."""

from collections.abc import Callable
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
