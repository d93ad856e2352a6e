"""Columns of words: booleans, and the levels of a category with their stray spellings."""

import re
from collections import Counter
from collections.abc import Iterable

import polars as pl

from nearkin.feedback import note, note_total
from nearkin.tables import limits
from nearkin.tables.names import by_fold, flatten, fold, tidy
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

_FIRST_ROWS = 15_000
_MANY_LEVELS = 2000
_UNTIDY = r"(?i)^\s|\s$|\s\s|[^ -~]|\.$|^(?:|\?|#?n/a|null|na)$"


def clean(cells: pl.Series, spellings: list[str], where: str, *, na: bool) -> tuple[pl.Series, set[str]]:
    """Take off padding and make gaps null. Also gives the levels, or a sample of them if there are very many."""
    limits.check_cell(where, max(map(len, spellings), default=0))
    tidied = {cell: tidy(cell) for cell in spellings}
    gaps = {cell for cell, level in tidied.items() if level.lower() in TEXT_GAPS or (na and level == "NA")}
    if changes := {
        cell: None if cell in gaps else level for cell, level in tidied.items() if cell in gaps or level != cell
    }:
        cells = cells.replace(changes)
    return cells, {level for cell, level in tidied.items() if cell not in gaps}


def respell(cells: pl.Series, spellings: dict[str, str], where: str) -> pl.Series:
    if not spellings:
        return cells

    def wording(changes: Counter[tuple[str, str]]) -> str:
        shown = ", ".join(f"{quoted(old)} as {quoted(new)}" for old, new in sorted(changes)[:3])
        more = f", and {len(changes) - 3:,} more like them" if len(changes) > 3 else ""
        return f"In {where}, read {shown}{more}."

    note_total(("respelt", where), Counter(spellings.items()), wording, warn=True)
    return cells.replace(spellings)


def distinct_spellings(cells: pl.Series) -> list[str]:
    """The distinct cells. Of very many, only a sample and those that cleaning could touch."""
    if len(cells) <= _MANY_LEVELS:  # Sooner done than a Polars query is begun.
        return [cell for cell in dict.fromkeys(cells.to_list()) if cell is not None]
    distinct = cells.head(_FIRST_ROWS).unique()
    if len(cells) > _FIRST_ROWS:
        # The first rows usually hold every level, and comparing hashes is quicker than comparing text.
        later = cells.filter(~cells.hash().is_in(distinct.hash().implode()))
        distinct = pl.concat([distinct, later.unique()])
    if len(distinct) > _MANY_LEVELS:
        cell = pl.first()
        untidy = cell.str.contains(_UNTIDY) | (cell.str.len_bytes() > limits.CELL_LENGTH)
        wanted = untidy | (pl.int_range(pl.len()) < 100)
        if len(distinct) < len(cells) - cells.null_count():  # A variant is rare only beside a spelling that repeats.
            wanted |= cell.str.replace_all(r"\s", "").str.strip_suffix(".").str.to_lowercase().hash().is_duplicated()
        distinct = distinct.to_frame().filter(wanted).to_series()
    return [cell for cell in distinct.to_list() if cell is not None]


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
    answers = pl.Series(cells.name, dtype=pl.Boolean).clear(len(cells))
    for level in levels:
        if (truth := TRUTHS.get(fold(level))) is not None:  # True or null is true, and false and null is false.
            answers = answers | (cells == level) if truth else answers & (cells != level)
    return answers


def match_levels(series: pl.Series, levels: Iterable[str]) -> pl.Series:
    """Respell each value that differs from exactly one known level only by case, padding or Unicode form.

    Leading zeros count as padding, since spreadsheets drop them.
    """
    series, known = series.cast(pl.String), {level for level in levels if level is not None}
    if not (unseen := set(series.unique().drop_nulls().to_list()) - known):
        return series
    groups = by_fold(known, _fold_level)
    found = {value: groups.get(_fold_level(value), []) for value in unseen}
    respelt = {value: spellings[0] for value, spellings in found.items() if len(spellings) == 1}
    return respell(series, respelt, f"column {series.name!r} of the new rows")


def _fold_level(level: str) -> str:
    key = fold(level)
    return digits[1] if (digits := re.fullmatch(r"0*(\d+)(?:\.0+)?", key)) else key


def rare_variants(cells: pl.Series, levels: set[str], where: str) -> dict[str, str]:
    """Each level that is a slip for another, with that other."""
    groups = by_fold(levels, lambda level: fold(level).removesuffix("."))
    if not (rivals := [spellings for spellings in groups.values() if len(spellings) > 1]):
        return {}
    contested = cells.filter(cells.is_in([level for spellings in rivals for level in spellings]))
    counts = dict(contested.alias("level").value_counts().rows())
    merged: dict[str, str] = {}
    for spellings in rivals:
        usual, *others = sorted(spellings, key=lambda level: (-counts[level], level))
        merged |= {level: usual for level in others if _is_slip(level, usual, counts)}
    if apart := sorted(sorted(left) for spellings in rivals if len(left := set(spellings) - merged.keys()) > 1):
        note(f"In {where}, {quoted(apart[0][0])} and {quoted(apart[0][1])} stay apart, as neither is much rarer.")
    return dict(sorted(merged.items()))


def _is_slip(level: str, usual: str, counts: dict[str, int]) -> bool:
    """The vowels hid and hId are both real, so another case is a slip only beside a much commoner spelling."""
    if flatten(level) == flatten(usual):
        return True
    if len(usual) <= 2:  # A code, in which case often counts.
        return counts[usual] >= 20 * counts[level]
    return counts[usual] >= 5 * counts[level] or counts[usual] > counts[level] == 1
