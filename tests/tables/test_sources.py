"""Workbooks, typed files, frames and arrays."""

import io
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin
from nearkin import NearkinError
from nearkin.tables import load_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_excel_values_arrive_exactly(loaded):
    rows = [
        (1e-12, "01234", date(2023, 2, 1), datetime(2023, 2, 1, 3, 4, 5), True, "NA", 1.234, 1.5e25),
        (0.1234567890123, "98765", date(2023, 3, 4), datetime(2023, 2, 2), False, "None", 2.345, 2.0),
    ]
    assert loaded(workbook(data=[["Title"], [], list("abcdefgh"), *rows])).frame.rows() == rows
    assert loaded(workbook(data=[["at", "n"], [time(3, 4), 1]])).frame.rows() == [(time(3, 4), 1)]


def test_a_late_word_in_an_excel_column_is_reported(loaded, caplog):
    table = loaded(workbook(data=[["n", "x"], *([at, at + 0.5] for at in range(1500)), [0, "<5"]]))
    assert (table.frame["x"].dtype, table.cells["x"][-1]) == (pl.Float64, "<5")
    assert "'<5'" in caplog.text


def test_the_sheet_that_holds_the_table(loaded):
    book = workbook(Empty=[], About=[["Read me"]], Data=[["a", "b"], [1, 2]], Other=[["c"], [3]])
    assert loaded(book).frame.columns == ["a", "b"]
    assert loaded(book, sheet="other").frame.columns == loaded(book, sheet="4").frame.columns == ["c"]
    with pytest.raises(NearkinError, match="Did you mean 'Data'"):
        loaded(book, sheet="Dta")
    with pytest.raises(NearkinError, match="is empty"):
        loaded(book, sheet="Empty")


def test_a_cell_in_a_sheets_far_corner_is_refused(loaded):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(file := io.BytesIO())
    with pytest.raises(NearkinError, match="limit"):
        loaded(file.getvalue())


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{"x": 1}\n' * 300 + '{"x": 2.7}', [1] * 300 + [2.7]),
        ('{"x": 1}\n{"x": "2"}\n\n{"y": 1}\n', [1, 2, None]),
        ('{"x": NaN}\n{"x": 1.5}\n', [None, 1.5]),
        ('{"x": 9007199254740993}\n{"x": 1}\n', [9007199254740993, 1]),
        ('{"x": "a"}\n{"x": 1.5}\n{"x": true}\n', ["a", "1.5", "true"]),
        ('// made up\n{"x": 1}\n', [1]),
        ('{"x": [1, 2]}\n{"x": [3]}\n', ["[1, 2]", "[3]"]),
        ('[\n{"x": "01"},\n{"x": "02"}]', ["01", "02"]),
    ],
)
def test_json(loaded, text, values):
    assert loaded(text).frame["x"].to_list() == values


def test_npy(loaded):
    np.save(file := io.BytesIO(), np.arange(6, dtype=">u2").reshape(2, 3))
    table = loaded(file.getvalue())
    assert (table.bare, table.frame.dtypes, table.frame.rows()) == (True, [pl.UInt16] * 3, [(0, 1, 2), (3, 4, 5)])
    np.save(file := io.BytesIO(), np.array([[{}]]), allow_pickle=True)
    with pytest.raises(NearkinError, match="plain values"):
        loaded(file.getvalue())


def awkward_pandas():
    return pd.DataFrame(
        {
            "nullable": pd.array([1, None, 2**60 + 1], "Int64"),
            "float": [1.5, np.nan, np.inf],
            "flag": pd.array([True, None, False], "boolean"),
            "text": ["a ", None, "b"],
            "mixed": [1, "2.5", pd.NA],
            "objects": np.array([1, np.nan, np.int8(3)], object),
            "codes": pd.Categorical([10, None, 20]),
            "ordered": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
            "when": pd.to_datetime(["2023-01-01 12:00", None, "2023-01-02 12:00"]).tz_localize("Europe/Paris"),
            7: pd.to_timedelta([1, 2, None], "min"),
        },
        index=["p", "q", "r"],
    )


def test_pandas_columns_of_every_sort():
    table = load_table(awkward_pandas())
    assert table.frame.to_dict(as_series=False) == {
        "nullable": [1, None, 2**60 + 1],
        "float": [1.5, None, np.inf],
        "flag": [True, None, False],
        "text": ["a", None, "b"],
        "mixed": [1, 2.5, None],
        "objects": [1, None, 3],
        "codes": ["10", None, "20"],
        "ordered": ["low", "high", None],
        "when": [datetime(2023, 1, 1, 11), None, datetime(2023, 1, 2, 11)],
        "7": [60, 120, None],
    }
    assert table.frame["ordered"].dtype == pl.Enum(["low", "mid", "high"])
    assert table.cells["codes"].to_list() == [10, None, 20]


def test_results_come_back_as_the_callers_kind():
    given = awkward_pandas()
    table = load_table(given)
    back, same = table.give_back(table.cells, keep_index=True), ["nullable", "float", "flag", "text", "ordered", "when"]
    pd.testing.assert_frame_equal(back[same], given[same], check_column_type=False)
    assert table.give_back(table.cells).index.tolist() == [0, 1, 2]
    assert (last := table.take([2])).give_back(last.frame, keep_index=True).index.tolist() == ["r"]
    assert isinstance(load_table(pa.table({"a": [1]})).give_back(table.frame), pa.Table)
    assert isinstance(load_table([{"a": 1}]).give_back(table.frame), pl.DataFrame)


def test_pandas_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from nearkin.tables import load_table
frame = pd.DataFrame({"a": ["x", None], "b": pd.array([1, None], "Int64"), "c": pd.Categorical(["u", "v"])})
table = load_table(frame)
pd.testing.assert_frame_equal(table.give_back(table.cells), frame)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_polars_and_arrow_columns_of_every_sort():
    frame = pl.DataFrame(
        {
            "nan": [float("nan"), 1.0],
            "decimal": [Decimal("1.5"), None],
            "category": pl.Series(["1", "2"], dtype=pl.Categorical),
            "ordered": pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])),
            "zoned": [datetime(2023, 1, 1, tzinfo=UTC), None],
            "list": [[1], []],
            "nothing": [None, None],
        }
    )
    rows = [(None, 1.5, "1", "b", datetime(2023, 1, 1), "[1]", None), (1.0, None, "2", "a", None, "[]", None)]
    assert (
        nearkin.read(frame).rows() == nearkin.read(frame.lazy()).rows() == nearkin.read(frame.to_arrow()).rows() == rows
    )
    ordered = pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True)
    assert nearkin.read(pa.table({"x": ordered}))["x"].dtype == pl.Enum(["low", "high"])


def test_python_tables():
    right = [{"a": 1, "b": "x"}, {"a": 2, "b": None}]
    assert nearkin.read([{"a": 1, "b": "x"}, {"a": "2"}]).to_dicts() == right
    assert nearkin.read({"a": np.array([1, 2]), "b": ("x", None)}).to_dicts() == right
    assert nearkin.read({"a": "1", "b": "x"}).to_dicts() == right[:1]
    assert nearkin.read([[1, "x"], [2.5, "y"]]).rows() == [(1, "x"), (2.5, "y")]


def test_arrays_keep_their_type_and_are_copied():
    array = np.asfortranarray(np.random.default_rng(0).integers(0, 256, (600, 5), np.uint8))
    table, before = load_table(array), array.copy()
    array[:] = 0
    assert (table.bare, set(table.frame.dtypes)) == (True, {pl.UInt8})
    assert np.array_equal(table.frame.to_numpy(), before)
    assert nearkin.read(np.array([[1, np.nan]], np.float16)).rows() == [(1, None)]


@pytest.mark.parametrize(
    "source", [None, 5, [], {}, [1, 2], [[1], [1, 2]], {"a": [1], "b": [1, 2]}, np.zeros(3), np.zeros((2, 2), complex)]
)
def test_what_is_no_table(source):
    with pytest.raises(NearkinError):
        nearkin.read(source)


def test_a_clean_csv_needs_no_slow_imports(saved):
    script = f"import sys, nearkin; nearkin.read({str(saved('a,b' + chr(10) + '1,x'))!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"chardet", "clevercsv", "fastexcel", "xlsxwriter", "pandas", "numba"} & set(modules)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "split", "table", "values"])
def test_json_as_pandas_writes_it(loaded, orient, indent):
    text = pd.DataFrame({"a": [1, 2], "b": ["x", None]}).to_json(orient=orient, indent=indent)
    assert loaded(text).frame[:, -2:].rows() == [(1, "x"), (2, None)]


def test_json_of_columns_or_of_one_row(loaded):
    assert loaded('{"a": [1, 2], "b": ["x", "y"]}').frame.rows() == [(1, "x"), (2, "y")]
    assert loaded('{\n "a": 1,\n "b": ["x"]\n}\n').frame.rows() == [(1, '["x"]')]


def test_lengths_of_time_in_a_workbook(loaded):
    lengths = [["t", "n"], [timedelta(hours=26, minutes=5), 1], [timedelta(minutes=45), 1], [timedelta(hours=48), 1]]
    assert loaded(workbook(data=lengths)).frame["t"].to_list() == [93_900, 2700, 172_800]


def test_a_zipped_table_is_not_taken_for_a_workbook(loaded):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    with pytest.raises(NearkinError, match="unpacked first"):
        loaded(content.getvalue())


def test_open_files_and_dicts_of_dicts():
    frame = pd.DataFrame({"a": [1, 2], "b": ["é", "y"]})
    text = frame.to_csv(index=False)
    for source in (io.StringIO(text), io.BytesIO(text.encode("cp1252")), frame.to_dict()):
        assert nearkin.read(source).rows() == [(1, "é"), (2, "y")]
