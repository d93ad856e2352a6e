"""Columns of words: booleans, and the levels of a category with their stray spellings."""

import re
from collections import Counter
from collections.abc import Iterable

import polars as pl

from nearkin.feedback import note
from nearkin.tables import limits
from nearkin.tables.names import by_fold, fold, tidy
from nearkin.tables.spellings import TEXT_GAPS, quoted

_PAIRS = [
    ("true", "false"),
    ("yes", "no"),
    ("t", "f"),
    ("y", "n"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
    ("ja", "nein"),
    ("oui", "non"),
    ("sí", "no"),
]
TRUTHS = {word: word == pair[0] for pair in [*_PAIRS, ("1", "0"), ("1.0", "0.0")] for word in pair}

# vowel names such as hid and hId are both real, so a variant is a slip only beside a spelling this much commoner.
_COMMONER = 5
_MANY_LEVELS = 2000
_UNTIDY = r"(?i)^\s|\s$|\s\s|[^ -~]|\.$|^(?:|\?|#?n/a|null|na)$"


def count_levels(cells: pl.Series, where: str) -> dict[str, int]:
    """How often each spelling occurs. Among very many, only those that cleaning could touch."""
    counts = cells.alias("cell").drop_nulls().value_counts()
    if counts.height > _MANY_LEVELS:
        cell = pl.col("cell")
        untidy = cell.str.contains(_UNTIDY) | (cell.str.len_bytes() > limits.CELL_BYTES)
        if counts["count"].max() > 1 or counts.select(untidy.any()).item():  # type: ignore[operator]
            key = cell.str.strip_chars().str.strip_suffix(".").str.to_lowercase()
            counts = counts.filter(untidy | key.is_duplicated() | (pl.int_range(pl.len()) < 100))
        else:
            counts = counts.head(100)
    levels = dict(counts.rows())
    limits.check_cell(where, max(map(len, levels), default=0))
    return levels


def clean(cells: pl.Series, levels: dict[str, int], where: str, *, na: bool, merge: bool) -> tuple[pl.Series, set[str]]:
    """Take off padding, make gaps null, and with `merge` respell rare variants. Also gives the levels left."""
    spelt: dict[str, str | None] = {}
    counts = Counter[str]()
    for cell, count in levels.items():
        level = tidy(cell)
        if level.lower() in TEXT_GAPS or (na and level == "NA"):
            spelt[cell] = None
        else:
            spelt[cell] = level
            counts[level] += count
    merged = _rare_variants(counts) if merge else {}
    _report(merged, where)
    changes = {cell: new for cell, level in spelt.items() if (new := level and merged.get(level, level)) != cell}
    return cells.replace(changes) if changes else cells, counts.keys() - merged.keys()


def boolean_pair(levels: set[str]) -> tuple[str, str] | None:
    """The pair of words that these levels are. It takes both, so that a column of F stays one of letters."""
    if not 0 < len(levels) < 10:
        return None
    words = set(map(fold, levels))
    if words <= {"true", "false"}:
        return _PAIRS[0]
    # T beside t may well be two things.
    return next((pair for pair in _PAIRS if words == set(pair) and (len(pair[0]) > 1 or len(levels) == 2)), None)


def to_booleans(cells: pl.Series, levels: set[str]) -> pl.Series:
    """Null for whatever is no word for true or false."""
    truths = {level: TRUTHS[fold(level)] for level in levels if fold(level) in TRUTHS}
    if not truths:
        return cells.clear(len(cells)).cast(pl.Null).cast(pl.Boolean)
    return cells.replace_strict(truths, default=None, return_dtype=pl.Boolean)


def match_levels(series: pl.Series, levels: Iterable[str]) -> pl.Series:
    """Respell each value that differs from exactly one known level only by case, padding or Unicode form.

    Leading zeros count as padding, since spreadsheets drop them.
    """
    series, known = series.cast(pl.String), {level for level in levels if level is not None}
    if not (unseen := set(series.unique().drop_nulls().to_list()) - known):
        return series
    groups: dict[str, list[str]] = {}
    for key, spellings in by_fold(known).items():
        groups.setdefault(_without_zeros(key), []).extend(spellings)
    found = {value: groups.get(_without_zeros(fold(value)), []) for value in unseen}
    respelt = {value: spellings[0] for value, spellings in found.items() if len(spellings) == 1}
    _report(respelt, f"column {series.name!r} of the new rows")
    return series.replace(respelt) if respelt else series


def _without_zeros(key: str) -> str:
    return digits[1] if (digits := re.fullmatch(r"0*(\d+)(?:\.0+)?", key)) else key


def _rare_variants(counts: Counter[str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for level in counts:
        groups.setdefault(fold(level).removesuffix("."), []).append(level)
    merged = {}
    for spellings in groups.values():
        if len(spellings) == 1:
            continue
        usual = max(spellings, key=lambda level: (counts[level], level))
        for level in spellings:
            # A lone "apple" beside a few "Apple" is a slip too. Single letters are codes, in which case counts.
            is_word = len(usual) > 2
            is_slip = is_word and counts[level] == 1 < counts[usual]
            if level != usual and (is_slip or counts[level] * _COMMONER * (1 if is_word else 4) <= counts[usual]):
                merged[level] = usual
    return merged


def _report(respelt: dict[str, str], where: str) -> None:
    if respelt:
        shown = ", ".join(f"{quoted(old)} as {quoted(new)}" for old, new in sorted(respelt.items())[:3])
        more = f", and {len(respelt) - 3:,} more like them" if len(respelt) > 3 else ""
        note(f"In {where}, read {shown}{more}.", warn=True)
