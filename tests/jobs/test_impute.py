import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin
from nearkin.feedback import collecting


def hidden(table, share=0.1):
    rng = np.random.default_rng(1)
    return pl.DataFrame(cells.set(pl.Series(rng.random(len(table)) < share), None) for cells in table)


def test_an_empty_column_is_kept_and_noted():
    table = pl.DataFrame({"a": [1, 2], "b": pl.Series([None, None], dtype=pl.Float64), "c": [5, 6]})
    with collecting() as notes:
        assert nearkin.impute(table).equals(table)
    assert any("left as they are in b (empty)" in note for note in notes)


@pytest.mark.parametrize("rows", [1, 30])
def test_a_code_is_one_that_a_neighbour_has(rows):
    table = {"x": np.r_[np.linspace(-2, -1, rows), 0, np.linspace(1, 2, rows)], "c": [0] * rows + [None] + [2] * rows}
    for kinds in ({}, {"c": "category"}):
        assert nearkin.impute(table, kinds=kinds, k=2)["c"][rows] in (0, 2)


def test_from_nothing_comes_a_typical_value_and_says_so():
    with collecting() as notes:
        filled, log = nearkin.impute({"x": [1, 2, None, 99]}, log=True)
    assert filled["x"].to_list() == [1, 2, 2, 99]
    assert log.rows() == [(2, "x", "2", None, "nothing to go on, so a typical value")]
    assert any("nothing else to go on" in note for note in notes)


def test_an_emptier_row_is_not_nearer():
    rows = np.vstack([[1, np.nan, np.nan, np.nan], [1.1, 2, 3, 4], np.random.default_rng(0).normal(2, 3, (8, 4))])
    assert nearkin.fit(pl.DataFrame(rows)).neighbors(pl.DataFrame([[1.0], [2.0], [3.0], [4.0]]), 1)["row"][0] == 1


def test_the_textbook_fill_is_the_neighbours_mean():
    table = {"x": [1.0, 2, 3, 4, 50], "y": [10.0, 20, None, 60, 0]}
    assert nearkin.impute(table, k=2, weights="uniform", scale="standard")["y"][2] == 40


def test_fills_follow_what_matters_and_the_log_says_what_that_was():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.uniform(-1, 1, (800, 8)), list("abcdefgh"))
    truth = table.with_columns(
        bowl=pl.col("a") ** 2, side=pl.when(pl.col("b") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    )
    gappy = truth.with_columns(hidden(truth["bowl", "side"]))
    filled, log = nearkin.impute(gappy, log=True)
    assert len(log) == sum(gappy.null_count().row(0))
    assert (filled["bowl"] - truth["bowl"]).filter(gappy["bowl"].is_null()).abs().mean() < 0.05  # The mean: 0.26.
    assert (filled["side"] != truth["side"]).sum() <= 3
    for row, column, value, donors, by in log.rows():
        assert by.startswith({"bowl": "a (", "side": "b ("}[column])
        assert value == str(filled[column][row]) or float(value) == filled[column][row]
        cells = gappy[column][list(map(int, donors.split()))]
        assert not cells.has_nulls()
        assert column == "bowl" or (cells == value).all()


@pytest.mark.parametrize("options", [{}, {"scale": "robust"}, {"metric": "gower"}])
def test_only_gaps_change_and_order_and_units_do_not_matter(houses, options):
    table, order = hidden(houses(150)), np.random.default_rng(0).permutation(150)
    filled = nearkin.impute(table, **options)
    assert filled.schema == table.schema
    assert sum(filled.null_count().row(0)) == 0
    assert all((filled[cells.name] == cells).all() for cells in table)
    changed = table[order, ::-1].with_columns(pl.col("area") * 10.764, town="z" + pl.col("town").str.reverse())
    again = nearkin.impute(changed, threads=1, **options)
    assert np.allclose(again["area"] / 10.764, filled["area"][order])
    assert np.allclose(again["price"], filled["price"][order])
    assert again["town"].str.slice(1).str.reverse().equals(filled["town"][order])
    assert again["listed", "garden", "sold"].equals(filled[order, ["listed", "garden", "sold"]])


def test_a_pandas_frame_keeps_its_types_and_labels():
    steps = np.arange(40) / 2
    frame = pd.DataFrame(
        {
            "x": steps,
            7: pd.array(steps * 6, "Int16"),
            "single": steps.astype("float32"),
            "flag": pd.array(steps > 9, "boolean"),
            "size": pd.Categorical(np.where(steps > 9, "L", "S"), ["S", "M", "L"], ordered=True),
            "grade": pd.Categorical(np.where(steps > 9, 30, 10), ordered=True),
            "code": pd.Categorical(np.where(steps > 9, 4, 8)),
            "word": pd.Series(np.where(steps > 9, "late", "early"), dtype=object),
            "answer": np.where(steps > 9, "Yes", "No"),
            "seen": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(steps * 2, "D"),
            "day": [datetime.date(2024, 1, 1 + n // 20) for n in range(40)],
            "took": pd.to_timedelta(steps * 2, "s"),
        }
    ).set_axis([f"r{n % 39}" for n in range(40)])
    gappy = frame.copy()
    gappy.iloc[30, 1:] = None
    filled = nearkin.impute(gappy)
    pd.testing.assert_series_equal(filled.dtypes, frame.dtypes)
    pd.testing.assert_frame_equal(filled.drop("r30"), frame.drop("r30"))
    assert filled.iloc[30, 3:9].tolist() == [True, "L", 30, 4, "late", "Yes"]
    assert type(filled["day"].iloc[30]) is datetime.date
    assert abs(filled["seen"].iloc[30] - frame["seen"].iloc[30]) <= pd.Timedelta(days=1)
    assert abs(filled["took"].iloc[30] - frame["took"].iloc[30]) <= pd.Timedelta(seconds=1)
    assert gappy.iloc[30, 1:].isna().all()


def test_polars_and_arrow_keep_their_types():
    table = pl.DataFrame(
        {
            "x": [1.0, 2, 3, 9],
            "nan": [5.0, np.nan, 7, 30],
            "money": [Decimal("1.50"), None, Decimal("2.50"), Decimal("9.00")],
            "kind": pl.Series(["a", None, "a", "b"], dtype=pl.Categorical),
            "size": pl.Series(["S", None, "S", "L"], dtype=pl.Enum(["S", "L"])),
            "day": [datetime.date(2024, 1, day) if day else None for day in (1, 0, 5, 30)],
            "at": [datetime.time(9), None, datetime.time(9), datetime.time(17)],
        }
    )
    filled = nearkin.impute(table, k=2, weights="uniform")
    assert filled.schema == table.schema
    assert filled.row(1) == (2, 6, Decimal(2), "a", "S", datetime.date(2024, 1, 3), datetime.time(9))
    arrow = pa.table({"x": [1.0, 2, 3, 9], "word": ["a", None, "a", "b"], "n": pa.array([2, None, 40, 90], pa.int8())})
    assert nearkin.impute(arrow).schema == arrow.schema


def test_new_rows_are_filled_from_the_known_alone(houses):
    known, new = houses(200), hidden(houses(30, 1).drop("price"), 0.2)
    filled = nearkin.impute(known, new)
    assert filled.schema == new.schema
    assert sum(filled.null_count().row(0)) == 0
    assert nearkin.impute(nearkin.fit(known), new[:7]).equals(filled[:7])


def test_identifiers_and_columns_not_asked_for_stay_empty(houses):
    table = hidden(houses(60).with_columns(email=pl.format("p{}@example.com", pl.int_range(60))))
    assert nearkin.impute(table)["email"].equals(table["email"])
    only = nearkin.impute(table, fill="area")
    assert only.drop("area").equals(table.drop("area"))
    assert not only["area"].has_nulls()


def test_one_wild_value_spoils_no_fill(examples):
    homes = nearkin.read(examples / "homes.csv")
    assert homes["area"].max() == 1100
    assert 120 < nearkin.impute(homes)["area"][4] < 150  # Its town's price for a square metre makes it 135.


def test_a_longitude_is_filled_across_the_date_line():
    table = {"x": [1.0, 2, 3, 9], "lat": [1.0, 1, 1, 5], "lon": [179, None, -178, 100]}
    assert nearkin.impute(table, k=2, weights="uniform")["lon"][1] in (-179, -180, 180)


@pytest.mark.parametrize(
    ("early", "late", "dtype"),
    [
        (datetime.time(9), datetime.time(17), object),
        (Decimal("1.50"), Decimal("2.25"), object),
        ("many", 7, object),
        (b"a", b"b", object),
        ([1], [2, 3], object),
        (False, True, "category"),
        (pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-01"), "category"),
        (4, 8, "category"),
        (0.5, 1.5, "Sparse[float]"),
    ],
)
def test_a_fill_is_of_the_type_of_the_other_cells(early, late, dtype):
    frame = pd.DataFrame({"x": np.r_[0:6, 50:56] / 2, "c": pd.Series([early] * 6 + [late] * 6, dtype=dtype)})
    gappy = frame.assign(c=frame["c"].where(frame.index != 9))
    pd.testing.assert_frame_equal(nearkin.impute(gappy), frame)
    if dtype != "Sparse[float]" and early != "many":
        assert nearkin.impute(pa.table(gappy)).to_pylist() == pa.table(frame).to_pylist()
        assert nearkin.impute(pa.table(gappy)).schema == pa.table(gappy).schema


@pytest.mark.parametrize(
    ("known", "new", "wanted"),
    [
        (["a", "a", "b", "b"], pl.Series([np.nan, np.nan]), ["a", "b"]),
        (["a", "a", "b", "b"], pl.Series([None, None], dtype=pl.Datetime), ["a", "b"]),
        ([True, True, False, False], pl.Series([np.nan, np.nan]), [True, False]),
        ([datetime.date(2024, 1, day) for day in (1, 1, 9, 9)], pl.Series([None, None], dtype=pl.Float64), None),
        (["a", "a", "b", "b"], pl.Series([None, "b"], dtype=pl.Enum(["b"])), ["a", "b"]),
        ([0.25, 0.25, 1.5, 2.5], pl.Series([None, 2]), [0.25, 2]),
        ([1000, 1000, 3, 4], pl.Series([None, 2], dtype=pl.Int8), [1000, 2]),
    ],
)
def test_a_column_of_new_rows_is_widened_to_hold_its_fills(known, new, wanted):
    table, new = {"x": [1.0, 1.5, 8, 9], "c": known}, pl.DataFrame({"x": [1.2, 8.5], "c": new})
    for given in (new, new.to_pandas(use_pyarrow_extension_array=new["c"].dtype.is_integer()), new.to_arrow()):
        filled = pl.DataFrame(nearkin.impute(table, given, k=2))["c"]
        assert (filled if wanted else filled.cast(pl.Date)).to_list() == (wanted or known[1:3])


def test_a_filled_time_names_its_zone_where_the_others_do():
    table = {"x": [1.0, 2, 3], "at": ["2023-02-01T10:00:00+09:00", None, "2023-02-03T10:00:00+09:00"]}
    filled = nearkin.impute(table, k=2, weights="uniform")
    assert filled["at"][1] == "2023-02-02 01:00:00+00:00"
    assert nearkin.read(filled)["at"][1] == datetime.datetime(2023, 2, 2, 1)


def test_new_rows_keep_their_headers_and_may_be_one_pandas_row():
    known = pd.DataFrame({"x": [1.0, 2, 8, 9], "y": [5.0, 5, 7, 7]})
    assert nearkin.impute(known, pl.DataFrame({"Y": [None], "X": [1.5]})).to_dicts() == [{"Y": 5, "X": 1.5}]
    assert nearkin.impute(known, pd.Series({"x": 1.5, "y": np.nan})).to_dicts() == [{"x": 1.5, "y": 5}]
    assert len(nearkin.outliers(known, known.iloc[0])) == 1
