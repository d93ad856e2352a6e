"""How people spell gaps, units and values. The patterns suit both Python's and Polars' regular expressions."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

PADDING = " \t\r\n\v\f\0\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"

# In text, "None", "NA" and "-" can be real values. Among numbers and dates they cannot.
TEXT_GAPS = frozenset({"", "?", "n/a", "#n/a", "null"})
GAP = (
    r"(?i)^(?:|\?+|#?n[/.]?a\.?|<na>|nan|nat|null|\(null\)|none|nil|missing|\\n|n[/.]d\.?|k\.a\."
    r"|[$€£]? *[-\u2013\u2014]+|\.+|\*+|#+|#(?:div/0|value|ref|num|null|name|wert|zahl)[!?]|#nv"
    r"|0000-00-00(?: 00:00:00)?)$"
)

CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|CZK|BRL|kr\.?|Rs\.?|zł|Kč)"
MEASURE = (
    r"(?:[%‰℃℉]|°[CF]?|[kmµμ]g|[kcmµμn]m[23²³]?|m[23²³]|[mc][lL]|lbs?|oz|ft|sq ?ft|mi|mph|km/h|m/s|ms|min|sec|hrs?"
    r"|kWh?|[kMG]?Hz|[kKMGT]B|kcal|[hk]Pa|psi|mmHg|bpm|rpm|ppm|hp|cc|dB)"
)
# These are units only after a space: "5A" and "10s" are more often labels.
SPACED_MEASURE = r"(?:[gmlLshtWVJN]|in|days?|weeks?|months?|years?)"
UNIT = rf"(?:{CURRENCY}|{MEASURE}|{SPACED_MEASURE})"
# Any other word is a unit only if a whole column bears it out: "74 bhp", but not one "2 million" among plain numbers.
WORD_UNIT = r"(?:sq\.? )?[^\W\d_]{2,12}(?:/[^\W\d_]{1,6})?\.?"
MULTIPLES = {
    "k": 1e3,
    "m": 1e6,
    "mn": 1e6,
    "b": 1e9,
    "bn": 1e9,
}  # Only of money: 4K and 5m are no thousands or millions.

TOTAL = (
    r"(?:(?:(?:grand|sub|sous|overall)[- ]?)?(?:totals?|totaa?le?|totaux|sum|suma|somme)|(?:zwischen|gesamt)?summe"
    r"|(?:gesamt)?ergebnis|(?:ins)?gesamt|итого|合计|合計|小计|小計)"
)

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)

_GAP = re.compile(GAP)
_NUMBER = re.compile(
    r"(?!\d+\. ?\d\d?\. ?\d)"  # Not 15.02.2023.
    rf"[-+(\u2212\s]*(?:{CURRENCY}[-(\s]*)?[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+|(?<=[.,])-+\s*)?{UNIT}?[-)]?"
    r"|[-+]?(?i:inf|infinity)"
)
_DATE = re.compile(
    rf"(?i)\d[-\d/.:,+\stz年月日년월일]*(?:[ap]m|utc)?|(?:[a-z]+,? )?(?:\d+[-/\s.a-z]{{0,6}})?{MONTH}[-/.,\s]*\d.*"
)
_TIME = re.compile(
    r"(?i)-?(?:\d+ days?,? \+?)?\d+(?::\d\d){1,2}(?:[.,]\d+)?\s?[-+:.a-z\d]{0,6}"
    r"|\d\d?h\d\d|\d\d?(?:\.\d\d)?\s?[ap]\.?m\.?"
)
# Too like names to tell a header by, but worth a full reading.
_RARE_NUMBER = re.compile(rf"[-+]?\d[\d.,'\s]*\s{WORD_UNIT}|-?{CURRENCY} ?\d[\d.,]* ?(?i:{'|'.join(MULTIPLES)})")
_RARE_DATE = re.compile(r"(?i)q[1-4][-/ ]?\d{4}|\d{4}[-/ ]?q[1-4]")
_PHONE = re.compile(r"^\d{3}[-/. ]|^\d+[-/. ]\d{3}[-/. ]")  # Three digits are no day, month or year.
_NOTHING = re.compile(r"(?i)none|nil")
_LONGEST_VALUE = 60


def matching(cells: pl.Series, pattern: str, *, literal: bool = False) -> NDArray[np.bool_]:
    """Which cells hold the pattern. An empty one does not."""
    found = cells.str.contains(pattern, literal=literal)
    return found.fill_null(False).to_numpy() if found.any() else np.zeros(len(cells), bool)


def is_gap(cell: str | None) -> bool:
    return cell is None or bool(_GAP.match(cell.strip(PADDING)))


def says_nothing(cell: str | None) -> bool:
    """Whether a gap is spelt as a person might write 0, or say that there is no such thing."""
    return cell is not None and bool(_NOTHING.fullmatch(cell.strip(PADDING)))


def looks_like_number(cell: str) -> bool:
    return len(cell) <= _LONGEST_VALUE and bool(_NUMBER.fullmatch(cell.strip(PADDING)))


def looks_like_date(cell: str) -> bool:
    return len(cell) <= _LONGEST_VALUE and bool(_DATE.fullmatch(cell.strip(PADDING))) and not looks_like_number(cell)


def may_be_number(cell: str) -> bool:
    return looks_like_number(cell) or (
        len(cell) <= _LONGEST_VALUE and bool(_RARE_NUMBER.fullmatch(cell.strip(PADDING)))
    )


def may_be_date(cell: str) -> bool:
    if _PHONE.search(cell):
        return False
    return looks_like_date(cell) or bool(_RARE_DATE.fullmatch(cell.strip(PADDING)))


def is_listed_unit(unit: str) -> bool:
    return bool(re.fullmatch(UNIT, unit))


def unit_key(unit: str) -> str:
    """One key for kg, Kg and kgs. A first M keeps its case, since mW is not MW."""
    key = unit.replace(".", "").replace(" ", "").lower()
    key = key.removesuffix("s") if len(key) > 2 else key
    return unit[0] + key[1:] if key.startswith("m") and len(key) <= 3 and key not in ("min", "mph", "mpg") else key


def looks_like_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell.strip(PADDING)))


def looks_like_value(cell: str) -> bool:
    """A quick glance, for finding the table: whether this could be a number, date or time rather than a word."""
    return looks_like_number(cell) or looks_like_date(cell) or looks_like_time(cell)


def quoted(cell: object) -> str:
    """A cell for a message: short, and with its control codes spelt out."""
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
