"""Cells with colons: times of day such as 9:30 PM, and lengths of time such as 45:12 that no clock shows."""

from dataclasses import dataclass

import polars as pl

from nearkin.tables.distinct import distinct_cells
from nearkin.tables.spellings import GAP, PADDING

_SECONDS = r"[0-5][0-9](?:[.,][0-9]+)?"
TIME = (
    rf"(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])(?::(?<second>{_SECONDS}))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<zone>z|utc|gmt|(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?"
)
_REWRITES = {
    r"^([0-9]{1,2}) ?([ap]\.?m)": "${1}:00${2}",
    r"^([0-9]{1,2})\.([0-9]{2}) ?([ap]\.?m)": "${1}:${2}${3}",
    r"^([0-9]{1,2})h([0-9]{2})$": "${1}:${2}",
    r" ?(?:uhr|h|hrs)$": "",
    r"^(?:24:00(?::00)?|midnight)$": "0:00",
    r"^noon$": "12:00",
}
_SPAN = rf"^(?:(?<days>-?[0-9]+) days?,? \+?|(?<minus>-))?(?:(?<large>[0-9]+):)?(?<middle>[0-9]+):(?<small>{_SECONDS})$"
_MICROSECONDS_A_DAY = 86_400_000_000


@dataclass(frozen=True)
class Clock:
    """What a column's cells say in either sense. Null where a cell has no such reading."""

    times: pl.Series
    spans: pl.Series
    """Counted in the last part: 45:12 is 2712 and 1:02:03 is 3723, since nothing tells hours from minutes."""
    gaps: pl.Series


def read_clock(cells: pl.Series) -> Clock:
    (distinct, places), text = distinct_cells(cells), pl.col("text")
    rewritten = text
    for pattern, replacement in _REWRITES.items():
        rewritten = rewritten.str.replace(pattern, replacement)
    of_day = since_midnight().dt.total_microseconds() % _MICROSECONDS_A_DAY
    is_range = pl.col("sign").eq_missing("-") & pl.col("second").is_null()  # 9:30-10:30 names no zone.
    span = ((_part("days") * 24 + _part("large")) * 60 + _part("middle")) * 60 + _part("small")
    read = (
        distinct.with_columns(text=plain_text(pl.col("cell")))
        .with_columns(time=rewritten.str.extract_groups(f"^{TIME}$"), span=text.str.extract_groups(_SPAN))
        .unnest("time", "span")
        .select(
            time=pl.when(pl.col("hour").is_not_null() & ~is_range).then((of_day * 1000).cast(pl.Time)),
            span=pl.when(pl.col("minus").is_not_null()).then(-span).when(pl.col("small").is_not_null()).then(span),
            gap=text.str.contains(GAP),
        )
    )
    found = read.collect()[places]
    return Clock(found["time"].alias(cells.name), found["span"].alias(cells.name), found["gap"].fill_null(True))


def spell_span(span: float) -> str:
    """A length of time as it would be typed."""
    middle, small = divmod(round(abs(span), 3), 60)
    large, middle = divmod(int(middle), 60)
    start = f"{large}:{middle:02}" if large else str(middle)
    return f"{'-' * (span < 0)}{start}:{'0' * (small < 10)}{small:g}"


def plain_text(cells: pl.Expr) -> pl.Expr:
    return cells.str.normalize("NFKC").str.strip_chars(PADDING).str.to_lowercase()


def since_midnight() -> pl.Expr:
    """From columns for the groups of `TIME`. In UTC if the cell names a zone."""
    half, hour = pl.col("half"), _part("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Float64))
    offset = (_part("zone_hour") * 60 + _part("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + _part("minute") - offset) * 60 + _part("second")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))


def _part(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
