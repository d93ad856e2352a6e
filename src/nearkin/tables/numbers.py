"""Cells of text as numbers, under either decimal mark.

Short columns are stacked and read together, so that a wide table costs no more than a long one of the same size.
Each step takes only the cells that the one before could not read: plain numbers, then padding and decimal commas,
then signs, units and thousands separators.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.distinct import distinct_cells
from nearkin.tables.grid import Census
from nearkin.tables.spellings import (
    CURRENCY,
    GAP,
    MEASURE,
    MULTIPLES,
    PADDING,
    SPACED_MEASURE,
    WORD_UNIT,
    is_listed_unit,
    matching,
    unit_key,
)

Floats = NDArray[np.float64]
Rows = NDArray[np.integer[Any]]

_BATCH_CELLS = 500_000
_IN = "in "  # Before a unit, where its cells are counted.
_EXACT_BELOW = 2.0**53
_ONE_GROUP = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
_PROVES_POINT = r"^-?[0-9]*\.(?:[0-9]{1,2}|[0-9]{4,})$|^-?0\.[0-9]+$"
_CODE = r"^\s*(?:0[0-9]+|\+[0-9]{8,})\s*$"
_UNIT = rf"{CURRENCY}|{MEASURE}$|\s{SPACED_MEASURE}$|\s{WORD_UNIT}$"
_MULTIPLE = rf"(?i)^(.*[0-9]) ?({'|'.join(MULTIPLES)})$"


@dataclass
class Survey:
    """What a column's cells say when read as numbers."""

    values: Floats
    """NaN for gaps and words. If the cells leave the decimal mark open, this is the reading with a point."""
    with_comma: Floats | None
    """The other reading, if the cells leave the mark open and it matters."""
    mark: str | None
    """The decimal mark, if the cells prove one."""
    count: int
    words: Rows
    """The rows that hold neither a number nor a gap."""
    unit: str | None
    is_code: bool
    """Whether reading numbers would lose something, such as the zero of the postcode 01234."""
    uses_na: bool
    is_plain: bool
    """Whether every cell is empty, NA, or has just a sign, digits and a decimal mark."""


def survey(columns: list[pl.Series], census: Census | None = None) -> list[Survey]:
    """Survey columns of text of one length. In a piece of a file, the `census` settles the mark and the unit."""
    if not columns:
        return []
    step = max(1, _BATCH_CELLS // max(1, len(columns[0])))
    batches = [columns[at : at + step] for at in range(0, len(columns), step)]
    if len(batches) == 1:
        return _survey_batch(columns, census)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return [found for batch in pool.map(partial(_survey_batch, census=census), batches) for found in batch]


def to_series(cells: pl.Series, values: Floats, *, whole: bool = True) -> pl.Series | None:
    """Integers if every value is whole and `whole` allows it, else floats. None for digits too many to keep exact."""
    floats = pl.Series(cells.name, values, nan_to_null=True)
    if not whole or not (is_whole(values[:64]) and is_whole(values)):
        return floats
    if not (np.abs(values) >= _EXACT_BELOW).any():
        return floats.cast(pl.Int64) if floats.has_nulls() else pl.Series(cells.name, values.astype(np.int64))
    digits = cells.str.strip_chars(PADDING).set(floats.is_null(), None)
    for dtype in (pl.Int64, pl.UInt64):
        if (exact := digits.cast(dtype, strict=False)).null_count() == floats.null_count():
            return exact
    return None if digits.str.contains(r"^[0-9]+$").all() else floats


def is_whole(values: Floats) -> bool:
    return not (len(values) and float(values[0]) % 1 > 0) and not (values > np.floor(values)).any()


def _survey_batch(columns: list[pl.Series], census: Census | None) -> list[Survey]:
    cells = pl.concat(columns)
    shape = len(columns), len(columns[0])
    point, comma, odd = _read_simple(cells, alone=len(columns) == 1 and not census)
    words, na, units = np.zeros(len(cells), bool), np.zeros(len(cells), bool), None
    if len(odd):
        read = _read_decorated(cells[odd])
        point[odd], comma[odd] = read["point"].to_numpy(), read["comma"].to_numpy()
        words[odd], na[odd] = read["word"].to_numpy(), read["na"].to_numpy()
        if read["unit"].null_count() < len(odd):
            units = np.full(len(cells), "", object)
            units[odd] = read["unit"].fill_null("").to_numpy()
    decorated = np.bincount(odd[~na[odd]] // max(1, shape[1]), minlength=len(columns))
    point, comma = point.reshape(shape), comma.reshape(shape)
    by_point, by_comma = ~np.isnan(point), ~np.isnan(comma)
    counts = zip(*(_count(mask) for mask in (by_point, by_comma, by_point | by_comma)), strict=True)
    differ = by_point & by_comma & (point != comma)
    codes = _codes(cells, point)
    words, uses_na = words.reshape(shape), _count(na.reshape(shape))

    surveys = []
    for at, (points, commas, count) in enumerate(counts):
        own_units = np.empty(0, object) if units is None else units.reshape(shape)[at]
        tally = {".": points, ",": commas, "NA": uses_na[at]}
        if len(own_units):
            tally |= {_IN + unit: cells for unit, cells in Counter(own_units.tolist()).items() if unit}
        tally = census.whole(columns[at].name, Counter(tally)) if census else tally
        mark = None if tally["."] == tally[","] else "." if tally["."] > tally[","] else ","
        values, other = (comma[at], point[at]) if mark == "," else (point[at], comma[at])
        if count > (commas if mark == "," else points):  # Typed by hand, with now one mark and now the other.
            values = np.where(np.isnan(values), other, values)
        with_comma = np.where(np.isnan(other), values, other) if mark is None and differ[at].any() else None
        found = Survey(
            values,
            with_comma,
            mark,
            count,
            words=words[at].nonzero()[0],
            unit=_usual_unit(tally) if len(tally) > 3 else None,
            is_code=bool(codes[at]),
            uses_na=tally["NA"] > 0,
            is_plain=not decorated[at],
        )
        if len(own_units):
            _keep_one_unit(found, own_units)
        surveys.append(found)
    return surveys


def _count(mask: NDArray[np.bool_]) -> list[int]:
    return [int(np.count_nonzero(row)) for row in mask] if mask.shape[1] > 1000 else mask.sum(axis=1).tolist()


def _codes(cells: pl.Series, values: Floats) -> NDArray[np.bool_]:
    """Which columns are whole numbers of which some have leading zeros."""
    codes = np.zeros(len(values), bool)
    if not (values[:, :64] > np.floor(values[:, :64])).any(axis=1).all() and not np.isnan(values).all():
        codes = matching(cells, _CODE).reshape(values.shape).any(axis=1)  # type: ignore[assignment]
        codes[codes] = [is_whole(column) for column in values[codes]]
    return codes


def _read_simple(cells: pl.Series, *, alone: bool) -> tuple[Floats, Floats, Rows]:
    """The readings with a point and with a comma of the cells with one mark at most, and the rows of the others."""
    plain = cells.cast(pl.Float64, strict=False)
    values = plain.to_numpy(writable=True)
    has_comma, odd = np.zeros(len(cells), bool), np.empty(0, np.intp)
    if plain.null_count() > cells.null_count():
        odd = (plain.is_null() & cells.is_not_null()).arg_true().to_numpy().astype(np.intp)
        rest = cells[odd].str.strip_chars(PADDING)
        values[odd] = rest.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        has_comma[odd] = rest.str.contains(",", literal=True).to_numpy()
        odd = odd[np.isnan(values[odd])]
    if alone and not has_comma.any() and cells.head(100).str.contains(_PROVES_POINT).any():
        return values, np.full(len(cells), np.nan), odd
    has_point = matching(cells, ".", literal=True)
    if not (marked := has_point | has_comma).any():
        return values, values.copy(), odd
    # Taken the other way, the mark separates thousands, which only a cell such as 1.234 allows.
    thousands = np.full(len(cells), np.nan)
    lengths = cells.str.len_bytes().to_numpy()
    maybe = np.flatnonzero(marked & (lengths >= 5) & (lengths <= 10) & (np.abs(values) >= 1) & (np.abs(values) < 1000))
    grouped = maybe[matching(cells[maybe], _ONE_GROUP)] if len(maybe) else maybe
    thousands[grouped] = np.rint(values[grouped] * 1000)
    return np.where(has_comma, thousands, values), np.where(has_point, thousands, values), odd


def _read_decorated(cells: pl.Series) -> pl.DataFrame:
    """Read cells such as "$1,234.50", "(12)", "5,-", "€1.2M" and "1 234,5 kg", and tell gaps from words."""
    cell, text, digits = pl.col("cell"), pl.col("text"), pl.col("digits")
    distinct, places = distinct_cells(cells)
    # Only full-width forms are normalised, since NFKC would also turn 10² into 102.
    narrow = pl.when(cell.str.contains(r"[\uff01-\uff5e]")).then(cell.str.normalize("NFKC")).otherwise(cell)
    is_money = pl.col("unit").str.contains(f"^{CURRENCY}$")
    multiple = digits.str.extract(_MULTIPLE, 2).str.to_lowercase().replace_strict(MULTIPLES, default=None)
    read = (
        distinct.with_columns(text=narrow.str.strip_chars(PADDING).str.replace(r"[\u2212\u2013]", "-"))
        .with_columns(digits=text.str.replace(_UNIT, "").str.strip_chars(), unit=text.str.extract(_UNIT, 0))
        .with_columns(digits=digits.str.replace(r"([0-9][.,])-+$", "${1}0"), multiple=pl.when(is_money).then(multiple))
        .with_columns(
            digits=pl.when(pl.col("multiple").is_null()).then(digits).otherwise(digits.str.replace(_MULTIPLE, "${1}"))
        )
        .with_columns(negative=digits.str.contains(r"^-|^\(.*\)$|-$"))
        .with_columns(digits=digits.str.replace(r"^(?:\(\s*(.*?)\s*\)|[-+]\s*(.*)|(.*)-)$", "${1}${2}${3}"))
        .with_columns(point=_number(digits, ".", ","), comma=_number(digits, ",", "."))
        .with_columns(number=pl.col("point").is_not_null() | pl.col("comma").is_not_null())
        .select(
            pl.col("point", "comma") * (1 - 2 * pl.col("negative").cast(pl.Float64)) * pl.col("multiple").fill_null(1),
            unit=pl.when("number").then(pl.col("unit").str.strip_chars()),
            word=~pl.col("number") & ~text.str.contains(GAP),
            na=text == "NA",
        )
    )
    return read.collect()[places]


def _number(digits: pl.Expr, mark: str, separator: str) -> pl.Expr:
    group = rf"[{separator}'\u2019\s]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    fits = digits.str.contains(rf"^(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$")
    plain = digits.str.replace_all(group, "").str.replace(mark, ".", literal=True)
    return pl.when(fits).then(plain.cast(pl.Float64, strict=False))


def _usual_unit(tally: dict[str, int]) -> str | None:
    """The commonest spelling of the commonest unit."""
    counts = {key.removeprefix(_IN): tally[key] for key in sorted(tally) if key.startswith(_IN)}
    totals: Counter[str] = Counter()
    for unit, count in counts.items():
        totals[unit_key(unit)] += count
    numbers = max(tally["."], tally[","])
    borne_out = (unit for unit in counts if is_listed_unit(unit) or totals[unit_key(unit)] > 0.8 * numbers)
    return max(borne_out, key=lambda unit: (totals[unit_key(unit)], counts[unit]), default=None)


def _keep_one_unit(found: Survey, units: NDArray[Any]) -> None:
    """Numbers in another unit than the column's usual one cannot be compared with it, so they count as words."""
    key = found.unit and unit_key(found.unit)
    others = np.flatnonzero(np.isin(units, [unit for unit in set(units.tolist()) if unit and unit_key(unit) != key]))
    for values in (found.values, found.with_comma):
        if values is not None:
            values[others] = np.nan
    found.count -= len(others)
    found.words = np.sort(np.concatenate([found.words, others]))
