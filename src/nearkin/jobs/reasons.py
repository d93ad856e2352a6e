"""Columns' shares of a distance, in a few words for each row."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.space import Array


def largest(shares: Array, names: Sequence[str], most: int, shown: Array | None = None) -> pl.Series:
    """Such as "area (71%), age (20%)". It names those with a tenth or more, or accounts for all that are `shown`."""
    shares, order = shares.round(9), np.argsort(names)  # Equal shares go by name, not by place in the table.
    if shown is None:
        shown = (shares >= np.minimum(0.1, shares.max(axis=1, keepdims=True))) & (shares > 0)
        count = shown.sum(axis=1).clip(max=most)
    else:
        count = shown.sum(axis=1)
    rows = np.arange(len(shares))
    left = np.where(shown, shares, -1)[:, order]
    words, percents = pl.Series(names)[order], pl.Series([f" ({share}%)" for share in range(101)] + [""])
    parts = {"none": pl.repeat(None, len(rows), dtype=pl.String, eager=True)}
    for rank in range(min(most, count.max(initial=0))):
        best = left.argmax(axis=1)
        share = np.where(left[rows, best] > 0, np.rint(100 * left[rows, best]), 101).astype(int)
        parts[str(rank)] = (words[best] + percents[share]).set(pl.Series(count <= rank), None)
        left[rows, best] = -1
    parts["more"] = ("and " + pl.Series(count - most).cast(pl.String) + " more").set(pl.Series(count <= most), None)
    text = pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=", ", ignore_nulls=True)).to_series()
    return text.set(pl.Series(count == 0), None)
