"""Spellings that mean the same: of column names, and of the levels of a category."""

import unicodedata
from collections.abc import Iterable

import polars as pl


def fold(text: str) -> str:
    """What is left of a spelling without its case, padding and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def match_levels(series: pl.Series, levels: Iterable[str]) -> pl.Series:
    """Respell the values that differ from exactly one known level only by case, padding or Unicode form."""
    series, levels = series.cast(pl.String), list(levels)
    known = {fold(level): level for level in levels}
    unseen = set(series.drop_nulls().unique()) - set(levels)
    return series.replace({value: known[fold(value)] for value in unseen if fold(value) in known})
