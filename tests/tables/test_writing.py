import csv
import os
import sys
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import NearkinError
from nearkin.tables import check_output, load_table, write
from nearkin.wording import printable

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-2+3", "=cmd|' /C calc'!A0"]
HARMLESS = ["-5", "+5", "-1,5", "-1.5e-3", "-5%", "-", "+", "a=b", "'quoted'"]


def test_csv_neutralises_formulas_and_nothing_else(tmp_path):
    write(pl.DataFrame({"=name": FORMULAS + HARMLESS, "n": -1}), path := tmp_path / "out.csv")
    with path.open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=name", *("'" + cell for cell in FORMULAS), *HARMLESS]
    assert load_table(path).cells["=name"].to_list() == FORMULAS + HARMLESS


@given(
    st.lists(st.text("'=+-@ \t\r\n\",;a1", min_size=1, max_size=5), min_size=1, max_size=6),
    st.sampled_from(["csv", "tsv"]),
)
def test_any_text_reads_back_unchanged(tmp_path_factory, cells, ending):
    path = tmp_path_factory.getbasetemp() / f"text.{ending}"
    write(pl.DataFrame({"n": range(len(cells)), "text": cells, "last": 1.5}), path)
    assert load_table(path).cells["text"].to_list() == cells


def test_a_lone_column_keeps_its_gaps(tmp_path):
    write(pl.DataFrame({"x": [None, 1, None]}), tmp_path / "out.csv")
    assert load_table(tmp_path / "out.csv").frame["x"].to_list() == [None, 1, None]


def test_excel_text_stays_text(tmp_path):
    texts = [*FORMULAS, "{=1+1}", "https://example.org", "01234", "<r><t>x</t></r>", "<r>&</r>"]
    write(pl.DataFrame({"=x": texts}), tmp_path / "out.xlsx", sheets={"a/b": pl.DataFrame({"k": [3]})})
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [(cell.value, cell.data_type, cell.hyperlink) for (cell,) in book.active] == [
        (t, "s", None) for t in ["=x", *texts]
    ]
    assert list(book["a b"].values) == [("k",), (3,)]


def test_excel_loses_no_value(tmp_path):
    frame = pl.DataFrame({"id": [2**53 + 1, 5], "x": [float("inf"), 0.5], "day": [date(1850, 1, 2), date(2020, 1, 2)]})
    write(frame, tmp_path / "out.xlsx")
    assert load_table(tmp_path / "out.xlsx").frame.equals(frame)
    with pytest.raises(NearkinError, match="CSV or Parquet"):
        write(pl.DataFrame({"x": ["x" * 40_000]}), tmp_path / "long.xlsx")


def test_cells_come_out_as_typed_or_with_their_types(loaded, tmp_path, capsys):
    text = 'size,zip,day,ripe,share\n"1,200.50",01234,25/03/2021,Yes,5%\n3.10,98765,26/03/2021,No,6%\n'
    table = loaded(text)
    write(table.shown(None), None)
    assert capsys.readouterr().out == text
    write(table.shown(path := tmp_path / "out.xlsx"), path)
    assert list(openpyxl.load_workbook(path).active.values)[1] == (1200.5, "01234", datetime(2021, 3, 25), "Yes", "5%")


def test_control_codes_do_nothing_on_a_terminal(capsys, monkeypatch):
    assert printable("é\x1b[31m\x9b\u202e\n👩\u200d🎨") == "é\\x1b[31m\\x9b\\u202e\\n👩\u200d🎨"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write(pl.DataFrame({"x": ["\x1b[2J"]}), None)
    assert capsys.readouterr().out == "x\n\\x1b[2J\n"


def test_no_output_replaces_an_input(saved, tmp_path):
    known = saved("a\n1\n")
    (tmp_path / "link.csv").symlink_to(known)
    os.link(known, tmp_path / "hard.csv")
    for name in ("table.csv", "link.csv", "hard.csv"):
        with pytest.raises(NearkinError, match="also an input"):
            write(pl.DataFrame({"b": [2]}), tmp_path / name, inputs=[None, pl.DataFrame(), known])
    assert known.read_text() == "a\n1\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xls", "ending"), ("out.xlsx.gz", "ending"), ("no/out.csv", "no folder"), ("", "a folder")],
)
def test_a_bad_output_is_refused_up_front(tmp_path, name, message):
    with pytest.raises(NearkinError, match=message):
        check_output(tmp_path / name)
