"""What a column's cells are read as."""

import math
from datetime import date, datetime, time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import NearkinError
from nearkin.tables import load_table


@pytest.fixture
def column(loaded):
    def read(cells, delimiter=",", **options):
        rows = "".join(f'{at}{delimiter}"{cell}"\n' for at, cell in enumerate(cells))
        return loaded(f"n{delimiter}x\n{rows}", **options).frame["x"].to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "+3", "4e2", "-.5"], [1, 2, 3, 400, -0.5]),
        (["1,5", "2", "1.234,5"], [1.5, 2, 1234.5]),
        (["1,234", "12", "1,234,567"], [1234, 12, 1234567]),
        (["1,234", "12"], [1234, 12]),
        (["1.234", "12", "1.234.567"], [1234, 12, 1234567]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1.125", "2"], [1.125, 2]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.5", "2,5", "3.5"], [1.5, 2.5, 3.5]),
        (["1.5", "2,5"], [1.5, 2.5]),
        (["1\u202f234,5", "1\u00a0000", "2 000"], [1234.5, 1000, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ -"], [1200.5, -3, -4, -5, None]),
        (["12,50 €", "1.200,00 €"], [12.5, 1200]),
        (["5,-", "12,-", "7,50", "1.200,--"], [5, 12, 7.5, 1200]),
        (["1.200,-", "3.400,-"], [1200, 3400]),
        (["€1.2M", "€565K", "€0", "€2bn"], [1.2e6, 565e3, 0, 2e9]),
        (["23.4 kmpl", "18.9 kmpl", "21 KMPL", ""], [23.4, 18.9, 21, None]),
        (["3 beds", "1 bed", "2 Beds"], [3, 1, 2]),
        (["25 years", "1 year"], [25, 1]),
        (["5 Kg", "6 kg", "7kg"], [5, 6, 7]),
        (["1,200 sq. ft.", "900 sq ft", "750 sqft"], [1200, 900, 750]),
        (["Rs. 500", "Rs. 1,200"], [500, 1200]),
        (["1.5", "2.5", "3.5", "2 million"], [1.5, 2.5, 3.5, None]),
        (["5 ms", "6 ms", "7.5 ms", "8 m"], [5, 6, 7.5, None]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["12 kg", "7kg", "3"], [12, 7, 3]),
        (["\u22125", "(6)", "7-", "\uff11\uff12"], [-5, -6, -7, 12]),
        (["1", "NA", "nan", "-", "None", "#DIV/0!", "****", ".", "?", "", "N/A"], [1] + [None] * 10),
        (["1.5", "inf", "-Infinity"], [1.5, math.inf, -math.inf]),
        (["1", "inf"], [1, math.inf]),
        (["1e30", "2"], [1e30, 2]),
        (["9007199254740993", "1", ""], [9007199254740993, 1, None]),
        (["18446744073709551615", "1"], [18446744073709551615, 1]),
        (["00.5", "01.25"], [0.5, 1.25]),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98765"],
        ["+441234567890", "+441234567891"],
        ["123456789012345678901234567890", "123456789012345678901234567891"],
        ["NA", "ZA", "None", "-", "nan"],
        ["F", "F"],
        ["t", "f", "x"],
        ["y", "n", "b"],
        ["no", "no"],
        ["hid", "hId"] * 5,
        ["A"] * 6 + ["a"],
        ["0", "1", "2", "1", "0", "2", "3+"] * 3,
        ["5 kg", "700 g", "6 kg", "800 g"],
        ["4wd", "2wd"],
        ["4K", "8K", "2K"],
        ["2 Door", "4 Door", "4 Door"],
        ["001 AB", "002 AB", "010 AB", "120 AB"],
        ["1 Low", "2 Medium", "3 High"],
        ["12 Main St", "14 Main St", "15 Main St"],
        ["5 mW", "6 MW", "7 mW", "8 MW"],
        ["2010/11", "2011/12"],
        ["Q1", "Q2"],
        ["Feb 15 13:05:00", "Feb 16 14:05:00"],
        ["1.2.10", "1.3.11"],
        ["2010-11", "2011-12"],
        ["10²", "10³"],
        ["16:9", "4:3", "16:10"],
        ["9:30-10:30", "11:00-12:00"],
        ["9:30", "late", "early"],
        ["May", "June"],
    ],
)
def test_text_stays_as_it_is(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["9:30", "21:05:07", "00:00:01.5", "", "-"],
            [time(9, 30), time(21, 5, 7), time(0, 0, 1, 500_000), None, None],
        ),
        (
            ["9:30 AM", "12:15 am", "12:15\u202fPM", "9pm", "9.45 p.m."],
            [time(9, 30), time(0, 15), time(12, 15), time(21), time(21, 45)],
        ),
        (
            ["9h30", "10:15 Uhr", "24:00", "noon", "00:30+01:00"],
            [time(9, 30), time(10, 15), time(0), time(12), time(23, 30)],
        ),
        (["45:12", "1:02:03", "3:05", "-0:30", ""], [2712, 3723, 185, -30, None]),
        (["1 days 02:00:00", "1 day, 0:00:01", "0:00:05", "-1 days +23:00:00"], [93_600, 86_401, 5, -3600]),
        (["59:59.5", "100:00"], [3599.5, 6000]),
    ],
)
def test_times_of_day_and_lengths_of_time(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cell",
    ["04/2023", "2023/04", "Apr-23", "2023-Q2", "2023Q2", "Q2 2023", "Sat Apr  1 00:00:00 2023", "01APR2023:00:00:00"],
)
def test_months_quarters_and_the_dates_of_programs(column, cell):
    assert column([cell, "0000-00-00"]) == [date(2023, 4, 1), None]


def test_a_late_fraction_counts(column):
    assert column(["1"] * 30_000 + ["2.7"])[-1] == 2.7


def test_numbers_are_found_behind_many_gaps(column):
    assert column(["NA"] * 999 + ["2.5"] + ["NA"] * 999)[999] == 2.5


def test_stray_words_become_gaps_with_a_warning(loaded, caplog):
    table = loaded("n,x\n" + "".join(f"1,{at}\n" for at in range(20)) + "1,<5\n")
    assert table.frame["x"].to_list() == [*range(20), None]
    assert table.cells["x"][-1] == table.shown("out.xlsx")["x"][-1] == "<5"
    assert "'<5' in row 21" in caplog.text


def test_a_number_in_another_unit_is_a_stray(column, caplog):
    assert column(["5 kg", "6 kg", "7 kg", "800 g"]) == [5, 6, 7, None]
    assert "'800 g'" in caplog.text


def test_gaps_in_text(loaded):
    assert loaded("x,n\nred,1\n?,1\nN/a,1\n#n/a,1\nNULL,1\n ,1\n").frame["x"].to_list() == ["red"] + [None] * 5
    assert loaded("x,n\nZA,1\nNA,2\n").frame["x"].to_list() == ["ZA", "NA"]
    assert loaded("x,n\nZA,1\nNA,NA\nZA,2\n").frame["x"].to_list() == ["ZA", None, "ZA"]


def test_the_files_other_columns_settle_the_decimal_mark(loaded):
    assert loaded("a;b\n1.234;2,5\n").frame.row(0) == (1234, 2.5)
    assert loaded("a;b\n1.234;2.5\n").frame.row(0) == (1.234, 2.5)
    assert loaded("a;b\n1,234;2\n").frame.row(0) == (1.234, 2)


@pytest.mark.parametrize(
    "text", ["n;x\n1;1.234\n", "n\tx\n1\t1,234\n", "n\tx\n1\t1.234\n2\t987\n", "n,x\n1,12.500\n2,987\n"]
)
def test_an_open_decimal_mark_is_an_error_only_when_used(loaded, text):
    table = loaded(text)
    assert table.frame["x"].dtype == pl.String
    table.require(["n"])
    with pytest.raises(NearkinError, match=r"'x'.*--decimal"):
        table.require(["x"])
    readings = sorted(loaded(text, decimal=mark).frame["x"][0] for mark in ".,")
    assert readings[1] == pytest.approx(1000 * readings[0])


@pytest.mark.parametrize(
    "cell",
    [
        *("2023-02-15", "2023/2/15", "15/02/2023", "2/15/2023", "15.02.2023", "15.2.2023", "15/02/23", "15-02-23"),
        *("15 Feb 2023", "15-FEB-23", "February 15, 2023", "Wed, 15th of February 2023", "2023-02-15 00:00:00"),
        *("2023年2月15日", " 2023-02-15 "),
    ],
)
def test_dates(column, cell):
    assert column([cell, "", "NA"]) == [date(2023, 2, 15), None, None]


@pytest.mark.parametrize(
    "cell",
    [
        *("2023-02-15 13:05:00", "2023-02-15T13:05:00.000", "2023-02-15T13:05Z", "2023-02-15T14:05:00+01:00"),
        *("2/15/2023 1:05 PM", "15.02.2023, 13:05", "2023-02-15 07:35-0530"),
    ],
)
def test_times(column, cell):
    assert column([cell]) == [datetime(2023, 2, 15, 13, 5)]


def test_one_date_settles_the_order_of_all(loaded, column):
    assert column(["01/02/2023", "13/02/2023"])[0] == date(2023, 2, 1)
    assert column(["01/02/2023", "02/13/2023"])[0] == date(2023, 1, 2)
    assert column(["98/02/15", "01/02/03"])[1] == date(2001, 2, 3)
    assert loaded("a,b\n01/02/2023,13/02/2023\n").frame["a"][0] == date(2023, 2, 1)
    assert loaded("a,b\n01/02/2023,2023-02-13\n").frame["a"][0] == "01/02/2023"


@pytest.mark.parametrize("cells", ["01/02/2023\n03/04/2023\n", "01/02/2023\n13/01/2023\n01/13/2023\n"])
def test_an_open_date_order_stays_text_until_it_is_named(loaded, cells, caplog):
    table = loaded("day\n" + cells)
    assert table.frame["day"][0] == "01/02/2023"
    assert "stays text" in caplog.text
    with pytest.raises(NearkinError, match=r"""'day'.*`--date-order dmy` \(`date_order="dmy"`\)"""):
        table.require(["day"])
    assert loaded("day\n" + cells, date_order="dmy").frame["day"][0] == date(2023, 2, 1)
    assert loaded("day\n" + cells, date_order="mdy").frame["day"][0] == date(2023, 1, 2)


def test_an_impossible_date_is_reported(column, caplog):
    assert column(["2023-02-15", "2023-02-16", "2023-02-17", "2023-02-30"])[-1] is None
    assert "2023-02-30" in caplog.text


@pytest.mark.parametrize("cells", [("TRUE", "false"), ("Yes", "No"), ("y", "n"), ("T", "F"), ("WAHR", "FALSCH")])
def test_booleans(column, cells):
    assert column([*cells, ""]) == [True, False, None]


@pytest.mark.parametrize("crowd", [0, 20_000])
def test_rare_variants_join_the_common_spelling(column, caplog, crowd):
    others = [f"level {at}" for at in range(crowd)]
    cells = ["Café"] * 5 + [" Café ", "Cafe\u0301", "café", "CAFÉ", "Café."] + ["Tea"] * 5 + ["tea", "Milk ", "?"]
    assert column(others + cells) == others + ["Café"] * 10 + ["Tea"] * 6 + ["Milk", None]
    assert "'CAFÉ' as 'Café'" in caplog.text


def test_a_stray_yes_is_reported(column, caplog):
    assert column(["Yes"] * 9 + ["No", "yes"])[-1] is True
    assert "'yes' as 'Yes'" in caplog.text


def test_forced_kinds(loaded):
    text = "Zip,code,day\n01234,1,20230215\n98765,2.0,44972\n"
    frame = loaded(text, types={"zip": "number", "code": "text", "day": "date"}).frame
    assert frame.rows() == [(1234, "1", date(2023, 2, 15)), (98765, "2.0", date(2023, 2, 15))]
    with pytest.raises(NearkinError, match="Did you mean 'code'"):
        loaded(text, types={"coed": "text"})


def test_many_long_columns_match_a_plain_reading(loaded, monkeypatch):
    monkeypatch.setattr("nearkin.tables.numbers._BATCH_CELLS", 100)
    rows = [tuple(row * 0.5 + at for at in range(9)) for row in range(40)]
    text = "a;b;c;d;e;f;g;h;i\n" + "".join(";".join(map(str, row)).replace(".", ",") + "\n" for row in rows)
    assert loaded(text).frame.rows() == rows


SCRAPS = [
    *"0123456789.,-+/:e %$()",
    "NA",
    "inf",
    "2023",
    "Feb",
    "kg",
    "T",
    "z",
    "\u0663",
    "\uff11",
    "\0",
    "9" * 20,
    "yes",
]
CELLS = st.none() | st.text(max_size=5) | st.lists(st.sampled_from(SCRAPS), max_size=9).map("".join)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), st.sampled_from([None, "number", "date", "text"]))
def test_any_cells_are_typed_without_losing_a_row(rows, kind):
    cells = pl.DataFrame(rows, {"a": pl.String, "b": pl.String}, orient="row")
    table = load_table(cells, types=kind and {"a": kind})
    assert table.cells.equals(cells)
    assert table.frame.shape == load_table(cells.reverse(), formats=table.formats).frame.shape == cells.shape
