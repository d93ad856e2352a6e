"""Which columns count, and as what."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import NearkinError
from nearkin.space.columns import Column, spelled

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "key", "no", "nr", "num", "number", "code", "index", "idx"}
_ID_NAMES = {"order", "row", "rowid", "rownames", "instant", "serial", "unnamed 0", "sku", "isbn", "name", ""}
_NEARLY_UNIQUE = 0.95
_RUN = 50
_FEW_ROWS = 12  # Below this, a real category may well have no repeats.


def choose_columns(
    frame: pl.DataFrame, *, named: bool, kinds: Mapping[str, Any], weights: Mapping[str, float], whole: bool
) -> tuple[list[Column], dict[str, str]]:
    """The columns that count, and why each other one is left out.

    Columns that the user `named`, or gave a kind, are never taken for identifiers or free text. With `whole`, the
    columns are one vector, and even its constants stay.
    """
    columns, left_out = [], {}
    for cells in frame:
        name, kind = cells.name, kinds.get(cells.name)
        columns.append(_column(cells, kind, weights.get(name, 1.0)))
        if kind in ("id", "text") or not columns[-1].weight:
            left_out[name] = {"id": "marked as an identifier", "text": "marked as text"}.get(str(kind), "weight 0")
        elif cells.null_count() == len(cells):
            left_out[name] = "empty"
        elif whole and cells.dtype.is_numeric():
            continue
        elif _is_constant(cells):
            left_out[name] = "constant"
        elif not named and kind is None and (reason := _uninformative(cells.drop_nulls())):
            left_out[name] = reason
    if len(left_out) == len(columns):
        # A guess may not leave nothing to measure: x = 1 to 100 alone is a number, and one known row is all constant.
        guessed = "identifier" if "identifier" in left_out.values() else "constant"
        left_out = {name: reason for name, reason in left_out.items() if reason != guessed}
    if len(left_out) == len(columns):
        reasons = "".join(f" {name!r} is {reason}." for name, reason in list(left_out.items())[:5])
        raise NearkinError(f"No column is left to measure distance by.{reasons} Name some with --columns (columns=).")
    return [column for column in columns if column.name not in left_out], left_out


def _column(cells: pl.Series, kind: Any, weight: float) -> Column:
    name, dtype = cells.name, cells.dtype
    if kind is not None and not isinstance(kind, str):
        order = spelled(pl.Series(list(kind), strict=False)).to_list()
        if dtype == pl.Boolean:  # "no" and "yes" were read as booleans, which are in order already.
            return Column(name, "boolean", weight=weight)
        return Column(name, "ordered", order, weight)
    if kind == "category" or dtype == pl.String:
        return Column(name, "category", weight=weight)
    if isinstance(dtype, pl.Enum):
        return Column(name, "ordered", dtype.categories.to_list(), weight)
    return Column(name, "date" if dtype.is_temporal() else "boolean" if dtype == pl.Boolean else "number", (), weight)


def _is_constant(cells: pl.Series) -> bool:
    return not cells.null_count() and bool((cells == cells[0]).all())


def _uninformative(cells: pl.Series) -> str | None:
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
            if has_run or _named_like_id(cells.name):
                return "identifier"
    return None


def _named_like_id(name: str) -> bool:
    words: Sequence[str] = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return " ".join(words) in _ID_NAMES or words[-1] in _ID_WORDS or words[0] == "id"
