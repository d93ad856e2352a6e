"""Column names: making them distinct, and matching new rows' names to the known ones."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import polars as pl

from nearkin.errors import NearkinError, suggest
from nearkin.tables.spellings import PADDING

_PATTERN = re.compile(r"\*|\^.*\$")  # Names that Polars takes for patterns.


def tidy(text: str) -> str:
    """A spelling without its padding, in one Unicode form."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def flatten(text: str) -> str:
    """A spelling with plain single spaces, and without full-width letters and their like."""
    return " ".join(unicodedata.normalize("NFKC", text.strip(PADDING)).split())


def fold(text: str) -> str:
    """What is left of a spelling without its case, padding and Unicode form."""
    return flatten(text).casefold()


def _fold_name(name: str) -> str:
    """Body Mass, body_mass and body.mass are one name, as different programs write it."""
    return re.sub(r"(?<=\D)[ _.]|[ _.](?=\D)", "", fold(name))


def by_fold(spellings: Iterable[str], key: Callable[[str], str] = fold) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[key(spelling)].append(spelling)
    return dict(groups)


def unnamed(width: int) -> list[str]:
    return [f"x{at}" for at in range(width)]


def distinct_names(labels: list[str]) -> list[str]:
    """Tidy names for a header's cells. The second X becomes X_2, and an empty cell is named by its place."""
    names = [
        " ".join(tidy(label).split()) or (f"column_{at + 1}" if at else "index") for at, label in enumerate(labels)
    ]
    names = [f"{name}_" if _PATTERN.fullmatch(name) else name for name in names]
    taken, copies = set(names), defaultdict[str, int](int)
    for at, name in enumerate(names):
        copies[name] += 1
        if copies[name] > 1:
            while f"{name}_{copies[name]}" in taken:
                copies[name] += 1
            names[at] = f"{name}_{copies[name]}"
            taken.add(names[at])
    return names


def match_names(names: list[str], known: Collection[str], target: str | None) -> list[str]:
    """Respell the names that stand for a known column. Columns without names are matched by their place."""
    if names == unnamed(len(names)):
        places = [name for name in known if name != target or len(known) == len(names)]
        if len(places) == len(names) and set(places) != set(names):
            return places
    for key in (fold, _fold_name):
        present = set(names)
        missing = by_fold((name for name in known if name not in present), key)
        spare = by_fold((name for name in names if name not in known), key) if missing else {}
        respelt = {own[0]: missing[at][0] for at, own in spare.items() if len(own) == len(missing.get(at, ())) == 1}
        names = [respelt.get(name, name) for name in names]
    return names


def resolve(name: str, names: Collection[str], table: str) -> str:
    if name in names:
        return name
    matches = by_fold(names).get(fold(name)) or by_fold(names, _fold_name).get(_fold_name(name), [])
    if len(matches) != 1:
        raise NearkinError(f"There is no column {name!r} in {table}. {suggest(name, matches or names)}")
    return matches[0]


def renamed(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    cells = cells.clone()
    cells.columns = names
    return cells
