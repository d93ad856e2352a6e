"""Cells of text as dates, under each order of day, month and year."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from nearkin.tables.clock import TIME, plain_text, since_midnight
from nearkin.tables.distinct import distinct_cells
from nearkin.tables.spellings import GAP, MONTH, MONTHS

ORDERS = ("dmy", "mdy", "ymd")
STAMP = pl.Datetime("us")

_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_DAY = r"(?<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"(?<y>[0-9]{4}|[0-9]{2})\b"
_NAMED = rf"(?<m>{MONTH})\.?,?"
# Dates with a month's name have only one reading, so they are rewritten with the year first.
_REWRITES = {
    rf"^{_NAMED} +{_DAY} (?<time>[0-9:]{{8}}(?: utc| gmt)?) {_YEAR}$": "${y}-${m}-${d} ${time}",
    r"^([0-9]{2}[a-z]{3}[0-9]{4}):": "${1} ",
    rf"^{_DAY}(?: of |[-/ ]*){_NAMED}[-/ ]*{_YEAR}": "${y}-${m}-${d}",
    rf"^{_NAMED}[-/ ]+{_DAY},?[-/ ]+{_YEAR}": "${y}-${m}-${d}",
    rf"^{_NAMED}[-/ ]+(?<y>[0-9]{{4}})$": "${y}-${m}-1",
    rf"^{_NAMED}-(?<y>[0-9]{{2}})$": "${y}-${m}-1",  # Excel's month. Its day is 23-Jan.
    r"^(?<y>[12][0-9]{3})[-/](?<m>[01][0-9])$": "${y}-${m}-1",
    r"^(?<m>[01][0-9])[-/](?<y>(?:19|20)[0-9]{2})$": "${y}-${m}-1",
    r"^(?<y>[12][0-9]{3})[-/ ]?(?<q>q[1-4])$|^(?<r>q[1-4])[-/ ]?(?<z>[12][0-9]{3})$": "${y}${z}-${q}${r}-1",
    r"^(?<y>[0-9]{4})[年년] ?(?<m>[0-9]+)[月월] ?(?<d>[0-9]+)[日일]": "${y}-${m}-${d}",
}
_NAMED_MONTHS = {name: str(at + 1) for at, name in enumerate(MONTHS)} | {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
_FIELD = r"[0-9]{4}|[0-9]{1,2}"
_PARTS = (
    rf"^(?<a>{_FIELD})(?:[-/]|\. ?)(?<b>[0-9]{{1,2}}|{MONTH}|q[1-4])(?:[-/]|\. ?)(?<c>{_FIELD})\.?"
    rf"(?:(?:t|,? +(?:at )?){TIME})?$"
)
_VERSION = r"^(?:[0-9]\.[0-9]+|[0-9]{2}\.[0-9])\.[0-9]{1,2}$"
_ISO_BY_LENGTH = {10: "%Y-%m-%d", 19: "%Y-%m-%d{}%H:%M:%S", 23: "%Y-%m-%d{}%H:%M:%S%.3f", 26: "%Y-%m-%d{}%H:%M:%S%.6f"}


@dataclass(frozen=True)
class Readings:
    """What a column's cells say when read as dates."""

    by_order: dict[str, pl.Series]
    """The dates under each order; null where a cell has no such reading."""
    gaps: pl.Series
    tally: Counter[str]
    """How many cells each order reads, and how many only it. For a piece of a file, those of the whole."""
    has_zone: bool = False

    @classmethod
    def of(cls, by_order: dict[str, pl.Series], gaps: pl.Series, has_zone: bool = False) -> "Readings":
        tally = Counter({order: stamps.count() for order, stamps in by_order.items()})
        dmy, mdy = by_order["dmy"], by_order["mdy"]
        both = dmy.count() if dmy is mdy else int((dmy.is_not_null() & mdy.is_not_null()).sum())
        tally.update({f"only {order}": tally[order] - both for order in ORDERS[:2]})
        return cls(by_order, gaps, tally, has_zone)

    def count(self, order: str) -> int:
        return self.tally[order]

    def best_orders(self) -> list[str]:
        """The orders that read the most cells. Nobody means the year 2015 by 15/02/23, so ymd must read more."""
        most = max(map(self.count, ORDERS))
        return [order for order in ORDERS[:2] if self.count(order) == most] or ["ymd"]

    def differ(self) -> bool:
        return not self.by_order["dmy"].cast(STAMP).equals(self.by_order["mdy"].cast(STAMP))

    def is_mixed(self) -> bool:
        """Whether more than the odd cell can only be day-first, and as many only month-first."""
        fewer, more = sorted([self.tally["only dmy"], self.tally["only mdy"]])
        return fewer > more / 20


def read_dates(cells: pl.Series, *, surely: bool = False) -> Readings:
    """With `surely`, the column is known to hold dates, so 20230215 and spreadsheets' day numbers count too."""
    if (plain := _read_iso(cells)) is not None:
        return Readings.of(dict.fromkeys(ORDERS, plain), cells.is_null())
    (distinct, places), text = distinct_cells(cells), pl.col("text")
    rewritten = text.str.replace(_WEEKDAY, "")
    for pattern, replacement in _REWRITES.items():
        rewritten = rewritten.str.replace(pattern, replacement)
    if surely:
        rewritten = rewritten.str.replace(r"^([12][0-9]{3})([01][0-9])([0-3][0-9])$", "${1}-${2}-${3}")
    else:
        rewritten = pl.when(~text.str.contains(_VERSION) & ~_is_span_of_years(text)).then(rewritten)
    serial = pl.when(pl.lit(surely) & text.str.contains(r"^[1-9][0-9]{4}(?:\.[0-9]+)?$")).then(
        text.cast(pl.Float64, strict=False)
    )
    from_serial = pl.lit(datetime(1899, 12, 30)) + pl.duration(seconds=(serial * 86_400).round().cast(pl.Int64))
    read = (
        distinct.with_columns(text=plain_text(pl.col("cell")))
        .with_columns(parts=rewritten.str.extract_groups(_PARTS))
        .unnest("parts")
        .with_columns(time=since_midnight())
        .select(
            *((_date(order).cast(STAMP) + pl.col("time")).fill_null(from_serial).alias(order) for order in ORDERS),
            gap=text.str.contains(GAP),
            zone=pl.col("zone").is_not_null(),
        )
        .collect()
    )
    found = pl.DataFrame([read["gap"], *(simplest(read[order].cast(STAMP)) for order in ORDERS)])[places]
    by_order = {order: found[order].alias(cells.name) for order in ORDERS}
    return Readings.of(by_order, found["gap"].fill_null(True), bool(read["zone"].any()))


def simplest(stamps: pl.Series) -> pl.Series:
    """Plain dates if no value has a time of day."""
    dates = stamps.cast(pl.Date)
    return dates if stamps.dtype == pl.Date or dates.cast(stamps.dtype).equals(stamps) else stamps


def _read_iso(cells: pl.Series) -> pl.Series | None:
    """The quick way, for a column that is ISO 8601 throughout."""
    first = next((cell for cell in cells.head(100).to_list() if cell is not None), "")
    if len(first) not in _ISO_BY_LENGTH or first[4] != "-" or first[10:11] not in ("", " ", "T"):
        return None
    if (cells.str.len_bytes() != len(first)).any():
        return None
    layout = _ISO_BY_LENGTH[len(first)].format(first[10:11])
    stamps = cells.str.to_datetime(layout, time_unit="us", strict=False)
    return stamps if stamps.null_count() == cells.null_count() else None


def _is_span_of_years(text: pl.Expr) -> pl.Expr:
    """Whether the whole column is like 2010-11: seasons, not months."""
    first, second = (text.str.slice(at, 2).cast(pl.Int32, strict=False) for at in (2, 5))
    return ((text.str.len_bytes() == 7) & ((first + 1) % 100 == second)).all()


def _date(order: str) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    named = b.str.slice(0, 3).replace_strict(_NAMED_MONTHS, default=None)
    year_first = (a.str.len_bytes() == 4) | named.is_not_null()
    parts = dict(zip(order, (a, b, c), strict=True))
    year, month, day = (
        pl.when(year_first).then(settled).otherwise(parts[part])
        for part, settled in zip("ymd", (a, named.fill_null(b), c), strict=True)
    )
    # Two-digit years turn over at 69, as in POSIX.
    century = (
        pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    )
    spelt = pl.concat_str(century, year, pl.lit("-"), month.str.zfill(2), pl.lit("-"), day.str.zfill(2))
    return pl.when((spelt.str.len_bytes() == 10) & (spelt >= "0001")).then(spelt.str.to_date("%Y-%m-%d", strict=False))
