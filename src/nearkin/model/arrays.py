"""A target or weights that were given as an array, as one more column of the table."""

from dataclasses import replace
from typing import Any

import polars as pl

from nearkin.errors import NearkinError
from nearkin.tables import Table, load_table

_FEWEST_TO_MATCH = 10  # Rows. Fewer could be equal by chance.


def as_column(table: Table, values: Any, what: str) -> Table:
    """The values as a table of one column, with a row for each of `table`'s."""
    if getattr(values, "ndim", 1) == 2 or isinstance(values, pl.DataFrame):
        given = load_table(values)
    elif hasattr(values, "__len__") and not isinstance(values, str):
        given = load_table(values.to_frame() if hasattr(values, "to_frame") else {what: values})
    else:
        raise NearkinError(f"{what} must be a column's name or one value for each row, not {values!r}.")
    if given.frame.shape != (len(table), 1):
        shape = " x ".join(map(str, given.frame.shape))
        raise NearkinError(f"{what} must have one value for each of the {len(table):,} rows, but has {shape}.")
    ours, theirs = table.index, given.index
    if ours is not None and theirs is not None and not ours.equals(theirs) and set(ours) == set(theirs):
        raise NearkinError(
            f"{what} has the table's index, but in another order. Line it up with .loc[table.index], "
            "or pair the rows by position with .to_numpy()."
        )
    return given


def with_column(table: Table, given: Table, name: str) -> Table:
    frame, cells = (
        part.with_columns(more.to_series().alias(name))
        for part, more in ((table.frame, given.frame), (table.cells, given.cells))
    )
    return replace(
        table, frame=frame, cells=cells, formats=table.formats | dict.fromkeys([name], *given.formats.values())
    )


def attached(table: Table, values: Any, what: str) -> tuple[Table, str]:
    """The table with the values in it, and their column's name.

    Values such as `frame["price"]` are a column already, which must not stay among those that count.
    """
    given = as_column(table, values, what)
    column = given.frame.to_series()
    name = column.name if isinstance(getattr(values, "name", None), str) and values.name else what
    if not table.bare and table.frame.width > 1:
        for other in table.frame:
            if (
                (other.name == name or len(table) >= _FEWEST_TO_MATCH)
                and other.dtype == column.dtype
                and other.equals(column)
            ):
                return table, other.name
    while name in table.formats:
        name += "_"
    return with_column(table, given, name), name
