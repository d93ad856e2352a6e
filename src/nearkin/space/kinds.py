"""Which columns count, and as what."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.options import Options
from nearkin.space.columns import DEGREES, HOURS_A_DAY, Array, Column, hours, places_among, spelled, stem

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "key", "no", "nr", "num", "code", "idx"}
_NUMBERED = {"account", "customer", "order", "invoice", "serial", "row", "case", "part", "policy", "ticket", "phone"}
_ID_NAMES = {
    "index",
    "number",
    "order",
    "row",
    "rowid",
    "rownames",
    "instant",
    "serial",
    "unnamed 0",
    "sku",
    "isbn",
    "name",
}
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "fax"}
_PERSONAL_WORDS = _PHONE_WORDS | {"zip", "post", "postal", "email", "mail", "address"}
_DEGREE_WORDS = dict.fromkeys(["lat", "latitude"], "latitude") | dict.fromkeys(
    ["lon", "lng", "long", "longitude"], "longitude"
)
_MAY_BE_DEGREES = re.compile("(?i)lat|lon|lng")
_MANY_LEVELS = 50  # More are rarely a closed list, and more often words with typos among them.
_MOST_SHORT_CODES = 400  # Such as countries, whose spelling says nothing. More would be too wide as levels.
_NEARLY_UNIQUE = 0.95
_RUN = 50
_FEW_ROWS = 12  # Below this, a real category may well have no repeats.


def choose_columns(
    frame: pl.DataFrame, options: Options, *, vector: bool, text: bool
) -> tuple[list[Column], dict[str, str]]:
    """The columns that count, and why each other one is left out.

    Columns that the user named, or gave a kind, are never taken for identifiers or free text. Where the columns are
    one `vector`, even its constants stay. With `text`, names and the like count as text.
    """
    kinds, weights, named = options.kinds or {}, options.column_weights or {}, options.columns is not None
    gower, vector = options.metric == "gower", vector or options.metric == "cosine"
    # For a textbook distance, nothing that could be a number or a category is taken for a place or for text.
    textbook = options.scale != "auto" or options.metric not in ("euclidean", "haversine")
    columns, left_out = [], {}
    if not textbook:
        kinds = _places(frame, kinds, weights) | dict(kinds)
    for cells in frame:
        name, kind = cells.name, kinds.get(cells.name)
        filled = cells.drop_nulls() if cells.has_nulls() else cells
        if text and not gower and kind is None and _is_text(filled, named, textbook):
            kind = "text"
        columns.append(_column(cells, kind, weights.get(name, 1.0)))
        if kind == "id" or not columns[-1].weight:
            left_out[name] = "marked as an identifier" if kind == "id" else "weight 0"
        elif cells.null_count() == len(cells):
            left_out[name] = "empty"
        elif kind in ("latitude", "longitude") or (vector and cells.dtype.is_numeric()):
            continue
        elif _is_constant(cells) and not gower:  # Its mean is over all the columns.
            left_out[name] = "constant"
        elif not named and kind is None and (reason := uninformative(filled, len(cells))):
            left_out[name] = reason
    if len(left_out) == len(columns):
        # A guess may not leave nothing to measure: x = 1 to 100 alone is a number, and one known row is all constant.
        guessed = "identifier" if "identifier" in left_out.values() else "constant"
        left_out = {name: reason for name, reason in left_out.items() if reason != guessed}
    if len(left_out) == len(columns):
        reasons = "".join(f" {name!r} is {reason}." for name, reason in list(left_out.items())[:5])
        raise NearkinError(f"No column is left to measure distance by.{reasons} Name some with --columns (columns=).")
    columns = [column for column in columns if column.name not in left_out]
    places_among(columns)  # Each latitude must have its longitude.
    return columns, left_out


def _column(cells: pl.Series, kind: Any, weight: float) -> Column:
    name, dtype = cells.name, cells.dtype
    if kind is not None and not isinstance(kind, str):
        order = spelled(pl.Series(list(kind), strict=False)).to_list()
        if dtype == pl.Boolean:  # "no" and "yes" were read as booleans, which are in order already.
            return Column(name, "boolean", weight=weight)
        return Column(name, "ordered", order, weight)
    if kind == "text":
        return Column(name, "text", weight=weight)
    if kind in DEGREES:
        seam = _seam(cells.cast(pl.Float64).to_numpy(), 360) if kind == "longitude" else -180.0
        return Column(name, kind, weight=weight, seam=seam)
    if kind == "category" or dtype == pl.String:
        return Column(name, "category", weight=weight)
    if dtype == pl.Time:
        return Column(name, "time", weight=weight, seam=_seam(hours(cells), HOURS_A_DAY))
    if isinstance(dtype, pl.Enum):
        return Column(name, "ordered", dtype.categories.to_list(), weight)
    return Column(name, "date" if dtype.is_temporal() else "boolean" if dtype == pl.Boolean else "number", (), weight)


def _places(frame: pl.DataFrame, kinds: Mapping[str, Any], weights: Mapping[str, float]) -> dict[str, str]:
    """The pairs of columns that are named as a latitude and a longitude, and hold degrees."""
    by_stem: dict[str, dict[str, str]] = {}
    for name in filter(_MAY_BE_DEGREES.search, frame.columns):
        named = next((_DEGREE_WORDS[word] for word in _words(name) if word in _DEGREE_WORDS), None)
        if named and kinds.get(name, named) == named and weights.get(name, 1) and frame[name].dtype.is_numeric():
            inside = frame[name].cast(pl.Float64).is_between(*DEGREES[named])
            if inside.count() and inside.all():
                by_stem.setdefault(stem(name), {})[named] = name
    return {name: kind for pair in by_stem.values() if len(pair) == 2 for kind, name in pair.items()}


def _seam(values: Array, turn: int) -> float:
    """The middle of the widest empty stretch, moved by whole turns to just below the least value."""
    values = values[~np.isnan(values)]
    if not len(values) or not np.isfinite(values).all():
        return -180.0
    around = np.unique(values % turn)
    stretches = np.diff(around, append=around[0] + turn)
    seam = around[stretches.argmax()] + stretches.max() / 2
    return float(seam - turn * np.ceil((seam - values.min()) / turn))


def _is_text(cells: pl.Series, named: bool, textbook: bool) -> bool:
    """Whether the spelling of these words says which rows are alike: not so for a few levels, or for a serial."""
    if cells.dtype != pl.String:  # A phone number is only digits, and a typo in the first is no worse than in the last.
        dialled = cells.dtype.is_numeric() and not textbook and _PHONE_WORDS.intersection(_words(cells.name))
        return bool(dialled and len(cells) and spelled(cells).str.contains(r"^\d{7,}$").all())
    levels = cells.unique()
    if len(levels) < 3 or (levels.str.len_chars().to_numpy().mean() <= 3 and len(levels) <= _MOST_SHORT_CODES):
        return False
    if not named and _is_serial(levels, len(cells)):
        return False
    if textbook:
        return uninformative(cells, len(cells)) is not None
    return len(levels) > min(_MANY_LEVELS, len(cells) / 2)


def _is_serial(levels: pl.Series, rows: int) -> bool:
    """Codes such as C-1041: nearly unique, and named like an identifier or alike but for a number that counts up."""
    if len(levels) < _NEARLY_UNIQUE * rows or levels.str.contains(r"\d").to_numpy().mean() < 0.9:
        return False
    if _PERSONAL_WORDS.intersection(_words(levels.name)):
        return False
    if _named_like_id(levels.name):
        return True
    if levels.str.replace(r"\d+", "").n_unique() > 1:
        return False
    numbers = levels.str.extract(r"(\d+)").cast(pl.Float64, strict=False).to_numpy()
    return bool(np.ptp(numbers) < 2 * len(levels))


def _is_constant(cells: pl.Series) -> bool:
    return not cells.null_count() and cells.min() == cells.max()


def may_be_serial(sample: pl.Series) -> bool:
    """Whether only the want of a run keeps these numbers from being an identifier."""
    cells = sample.drop_nulls()
    if not (cells.dtype.is_numeric() and cells.n_unique() >= _NEARLY_UNIQUE * len(sample)):
        return False
    return bool((cells.floor() == cells).all()) and not uninformative(cells, len(sample))


def uninformative(cells: pl.Series, rows: int) -> str | None:
    """Why a column that varies still says nothing about which rows are alike."""
    if cells.dtype == pl.String:
        distinct = cells.n_unique() / len(cells)
        if distinct > 0.5 and cells.str.count_matches(r"\S+").to_numpy().mean() >= 4:
            return "free text"
        if distinct >= _NEARLY_UNIQUE and (len(cells) >= _FEW_ROWS or _named_like_id(cells.name)):
            return "identifier"
    elif cells.dtype.is_numeric():
        values = cells.to_numpy()
        if cells.dtype.is_float() and (values[:100] != np.floor(values[:100])).any():
            return None
        if float(values.max()) - float(values.min()) + 1 < _NEARLY_UNIQUE * len(values):
            return None
        unique = np.unique(values)
        if len(unique) >= _NEARLY_UNIQUE * len(values) and (unique == np.floor(unique)).all():
            has_run = len(unique) >= _RUN and (unique[_RUN - 1 :] - unique[: 1 - _RUN] == _RUN - 1).any()
            if (has_run and len(unique) >= _NEARLY_UNIQUE * rows) or _named_like_id(cells.name):
                return "identifier"
    return None


def _words(name: str) -> Sequence[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named_like_id(name: str) -> bool:
    if not (words := _words(name)):
        return name.strip() in ("", "#", "\N{NUMERO SIGN}")  # Not % or a currency's sign.
    if " ".join(words) in _ID_NAMES or words[-1] in _ID_WORDS or words[0] == "id":
        return True
    return words[-1] in ("number", "index") and words[-2] in _NUMBERED  # Not a Reynolds number or a price index.
