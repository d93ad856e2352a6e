"""Cells repeat, so the slow readings take each spelling once."""

import polars as pl


def distinct_cells(cells: pl.Series) -> tuple[pl.LazyFrame, pl.Series]:
    """Each spelling, in the column `cell`, and every cell's place among them; null for an empty one."""
    rows = cells.to_frame("cell")
    distinct = rows.unique().drop_nulls()
    return distinct.lazy(), rows.join(distinct.with_row_index(), on="cell", how="left", maintain_order="left")["index"]
