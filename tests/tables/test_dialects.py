"""One table, written in many ways, reads back the same; and no bytes give anything but a table or a clear error."""

import csv
import gzip
import io
from contextlib import suppress
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin.tables import write

NAMES = ["größe", "count", "kind", "day", "ripe"]
KINDS = ["Café", "a, b", "c; d", 'the "best"', "two\nlines", "x|y", "None", "=1+1", "'-x"]
# The first row leaves no doubt about the decimal mark and the order of dates.
FIRST = (1234.5, 7, "plain", date(2021, 3, 25), True)
ROWS = st.lists(
    st.tuples(
        st.none() | st.integers(-(10**9), 10**9).map(lambda thousandths: thousandths / 1000),
        st.integers(-(10**7), 10**7),
        st.sampled_from(KINDS),
        st.none() | st.dates(date(1970, 1, 1), date(2060, 1, 1)),
        st.booleans(),
    ),
    max_size=6,
).map(lambda rows: [FIRST, *rows, (0.25, 1, "last", date(2020, 1, 1), False)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dialects")


@settings(max_examples=60)
@given(ROWS, st.data())
def test_text_dialects(folder, rows, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    marks = str.maketrans(dict(zip(",.", pick(("", "."), ("", ","), ",.", ".,", "\u00a0,", "'."), strict=True)))
    gap, money, pad = pick("", "NA", "?", "-", "#N/A"), pick("{}", "${}", "{} €", "{}%"), pick("", " ")
    day = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y")
    truth, margin = pick(("false", "true"), ("No", "Yes"), ("F", "T")), pick([], [""])
    lines = [
        *pick([], [["A title"], []], [["# one"], ["# two"]], [["Exported", "2024-01-01"]]),
        [pad + name for name in NAMES] + margin,
        *pick([], [["cm", "", "", "", "", *margin]]),
        *(
            [
                gap if size is None else money.format(f"{size:,}".translate(marks)),
                pad + f"{count:,}".translate(marks),
                ("'" if kind[0] in "='" else "") + kind + pad,
                gap if when is None else when.strftime(day),
                truth[ripe],
                *margin,
            ]
            for size, count, kind, when, ripe in rows
        ),
        *pick([], [[], []], [["Total", "5", "", "", ""]], [[], ["Source: made up"]]),
    ]
    text = io.StringIO()
    dialect = {"delimiter": pick(*",;\t|"), "quoting": pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)}
    ending = pick("\n", "\r\n", "\r")
    for line in lines:  # One by one, so that a line break in a cell is quoted whatever ends the lines.
        csv.writer(one := io.StringIO(), **dialect).writerow(line)
        text.write(one.getvalue().removesuffix("\r\n") + ending)
    content = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    (folder / "table.csv").write_bytes(pick(bytes, gzip.compress)(content))
    frame = nearkin.read(folder / "table.csv")
    assert (frame.columns, frame.rows()) == (NAMES, rows)


@given(ROWS, st.sampled_from(["csv", "tsv", "csv.gz", "xlsx", "parquet", "jsonl", "jsonl.gz"]))
def test_file_formats(folder, rows, ending):
    frame = pl.DataFrame(rows, NAMES, orient="row")
    write(frame, folder / f"table.{ending}")
    back = nearkin.read(folder / f"table.{ending}")
    assert (back.schema, back.rows()) == (frame.schema, rows)


PIECES = [
    b",",
    b",",
    b";",
    b"\t",
    b"\n",
    b"\n",
    b"\r",
    b'"',
    b" ",
    b"a",
    b"1",
    b"2.5",
    b"#",
    b"Total",
    b"\xe9",
    b"\0",
    b"'=",
]


@settings(max_examples=200)
@given(st.binary(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_a_table_or_a_clear_error(folder, content):
    (folder / "any.csv").write_bytes(content)
    with suppress(nearkin.NearkinError):
        assert nearkin.read(folder / "any.csv").width > 0
