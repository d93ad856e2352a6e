"""New rows are read the way the known ones were, and known rows survive being kept."""

import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import NearkinError
from nearkin.tables import concat, from_bytes, load_table, match_levels, to_bytes

KNOWN = "Größe;code;day;ripe;n\n1.234,5;A1;25/03/2021;Yes;1\n2,5;3;26/03/2021;No;2\n"
ROW = {"Größe": 1500.0, "code": "3", "day": date(2021, 2, 1), "ripe": True, "n": 5}


@pytest.fixture
def known(loaded):
    return loaded(KNOWN)


@pytest.mark.parametrize(
    "new",
    [
        "Größe;code;day;ripe;n\n1.500;3;01/02/2021;yes;5\n",
        " N ,RIPE,extra,Day,Code,Gro\u0308ße\n5.0,1,x,2021-02-01,3,1500.0\n",
        "1.500;3;01/02/2021;TRUE;5\n",
        {"größe": "1500", "code": 3, "day": "1.2.2021", "ripe": "y", "n": "5"},
        pd.DataFrame({"Größe": [1500], "code": [3.0], "day": pd.to_datetime(["2021-02-01"]), "ripe": [1], "n": [5.0]}),
        [[1500, 3, 44228, True, 5]],
    ],
)
def test_new_rows_take_the_known_names_and_types(known, loaded, new):
    table = loaded(new, known) if isinstance(new, str) else load_table(new, formats=known.formats)
    table.require(ROW)
    assert table.frame[list(ROW)].to_dicts() == [ROW]
    assert table.frame[list(ROW)].schema == known.frame.schema


def test_a_table_already_loaded_is_conformed(known, loaded):
    new = load_table(loaded("GRÖSSE;code;day;ripe;n\n1.500;3;01/02/2021;yes;5\n"), formats=known.formats)
    assert new.frame.to_dicts() == [ROW]
    assert new.cells.row(0) == ("1.500", "3", "01/02/2021", "yes", "5")
    assert load_table(known) is known


def test_a_new_file_with_its_own_dialect(known, loaded):
    new = loaded("Größe,day\n1.500,01/02/2021\n2.25,01/13/2021\n", known)
    assert new.frame.row(0) == (1.5, date(2021, 1, 2))


def test_names_match_however_their_words_are_joined(loaded):
    known = loaded("body_mass,PassengerId,a1.1\n1,2,3\n")
    assert loaded("Body Mass,passenger.id,a11\n1,2,3\n", known).frame.columns == ["body_mass", "PassengerId", "a11"]


def test_a_missing_column_suggests_the_nearest(known, loaded):
    with pytest.raises(NearkinError, match=r"no column 'ripe'.*Did you mean 'ripen'"):
        loaded("n,ripen\n1,yes\n", known).require(["n", "ripe"])
    assert known.resolve(" grösse") == "Größe"
    with pytest.raises(NearkinError, match="Did you mean 'code'"):
        known.resolve("coed")


def test_words_in_a_new_number_column_are_never_silent(known, loaded, caplog):
    assert loaded("n,code\n5,a\nfive,b\n", known).frame["n"].to_list() == [5, None]
    assert "'five'" in caplog.text
    with pytest.raises(NearkinError, match=r"'five'.*not a number"):
        load_table({"n": "five"}, formats=known.formats).require(["n"])


def test_empty_new_columns_have_the_known_types(known, loaded):
    new = loaded("Größe,code,day,ripe,n\n,x,,,\n", known)
    assert (new.frame.schema, new.frame.row(0)) == (known.frame.schema, (None, "x", None, None, None))
    assert loaded("Größe,code,day,ripe,n\n", known).frame.schema == known.frame.schema


def test_the_known_file_reads_the_same_as_new_rows(loaded):
    text = "x,n\n" + "Apple,1\n" * 6 + "apple.,2\nPear,3\n"
    known = loaded(text)
    assert loaded(text, known).frame.equals(known.frame)
    assert known.frame["x"].n_unique() == 2


def test_another_unit_is_refused(loaded):
    with pytest.raises(NearkinError, match="is in g, but the known rows are in kg"):
        loaded("w,n\n500 g,1\n", loaded("w,n\n5 kg,1\n")).require(["w"])
    with pytest.raises(NearkinError, match="is in million, but the known rows are plain numbers"):
        loaded("w,n\n2 million,1\n", loaded("w,n\n5,1\n")).require(["w"])
    assert loaded("w,n\n1 Bed,1\n", loaded("w,n\n2 beds,1\n3 beds,1\n4 beds,1\n")).frame["w"].item() == 1


def test_na_means_what_it_did_in_the_known_rows(loaded):
    assert loaded("x,n\nNA,1\n", loaded("x,n\nZA,1\nNA,NA\nZA,3\n")).frame["x"][0] is None
    assert loaded("x,n\nNA,NA\nZA,1\n", loaded("x,n\nZA,1\nNA,2\n")).frame["x"][0] == "NA"


def test_an_array_may_leave_out_the_target():
    known = load_table(np.array([[0, 1.5, 2.5]]))
    new = load_table(np.array([[7.0, 8.0]]), formats=known.formats, target="x0")
    assert new.frame.to_dicts() == [{"x1": 7, "x2": 8}]


def test_ordered_levels(caplog):
    order = pl.Enum(["low", "high"])
    known = load_table(pl.DataFrame({"x": pl.Series(["low"], dtype=order)}))
    new = load_table({"x": ["HIGH", "middling"]}, formats=known.formats).frame["x"]
    assert (new.dtype, new.to_list()) == (order, ["high", None])
    assert "middling" in caplog.text


def test_match_levels():
    new = pl.Series([" apple", "HID", "hId", "1234", "kiwi", None])
    assert match_levels(new, ["Apple", "hid", "hId", "01234"]).to_list() == [
        "Apple",
        "HID",
        "hId",
        "01234",
        "kiwi",
        None,
    ]


def test_tables_are_kept_exactly(known):
    typed = pl.DataFrame({"e": pl.Series(["b"], dtype=pl.Enum(["b", "a"])), "u": np.uint8([7]), "f": [float("nan")]})
    for table in (known, load_table(typed), load_table(np.eye(3, dtype=np.float32))):
        back = from_bytes(to_bytes(table))
        assert back.frame.equals(table.frame)
        assert back.cells.equals(table.cells)
        assert (back.frame.schema, back.cells.schema, back.bare) == (table.frame.schema, table.cells.schema, table.bare)
        assert back.formats == table.formats == json.loads(json.dumps(table.formats))
    with pytest.raises(NearkinError, match="damaged"):
        from_bytes(to_bytes(known)[:-20])


def test_concat_widens_rather_than_rounds(known):
    both = concat(known, load_table({"n": 2.5, "code": 7, "other": 1}, formats=known.formats))
    assert both.frame.row(2) == (None, "7", None, None, 2.5)
    assert both.cells.row(2) == (None, "7", None, None, "2.5")
    small = load_table(np.uint8([[1, 2]]))
    both = concat(small, load_table([["3", 300]], formats=small.formats))
    assert (both.cells.rows(), both.cells["x0"].dtype) == ([(1, 2), (3, 300)], pl.UInt8)


def test_take(known):
    for rows in ([1], np.array([False, True]), slice(1, None)):
        assert (known.take(rows).frame["n"].to_list(), known.take(rows).cells["n"].to_list()) == ([2], ["2"])
