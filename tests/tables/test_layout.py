"""Finding the table in a text file."""

import gzip
import io
import sys

import pytest

import nearkin
from nearkin import NearkinError
from nearkin.tables import limits

HEADER = "name,weight,size\n"
BODY = "apple,150,7.5\npear,170,6.25\nplum,40,3.5\n"
ROWS = [("apple", 150, 7.5), ("pear", 170, 6.25), ("plum", 40, 3.5)]


@pytest.mark.parametrize(
    "above",
    [
        "Fruit survey\n",
        "Fruit survey,,\n,,\n",
        "Fruit survey, spring 2024\n",
        "\n\n",
        "# made by hand, in a hurry, on Monday\n",
        "# one, two, three, four, five\n# six\n",
        "Exported,2024-01-05\nBy,Ann\n",
        "Rows,3,\n\n",
        ",measured,\n",
        "what,measured,measured\n",
        "sep=,\n",
        "```csv\n",
        "Fruit; a survey; by hand\n",
    ],
)
def test_what_stands_above_the_header_is_skipped(loaded, above):
    frame = loaded(above + HEADER + BODY).frame
    assert (frame.columns, frame.rows()) == (["name", "weight", "size"], ROWS)


@pytest.mark.parametrize(
    "units", [",g,cm\n", ",(g),(cm)\n", "-,[g],[cm]\n", "text,grams,centimetres\n", ",-,$\n", ",-,-\n"]
)
def test_a_units_row_is_not_data(loaded, units, caplog):
    frame = loaded(HEADER + units + BODY).frame
    assert (frame.columns, frame.rows()) == (["name", "weight", "size"], ROWS)
    assert "as units" in caplog.text


@pytest.mark.parametrize(
    "below",
    [
        "Total,360,17.25\n",
        "Grand total:,360,\n",
        "Total of all fruit,360,17.25\n",
        ",360,17.25\n",
        "Mean,120,5.75\n",
        "\nMin,40,3.5\nMax,170,7.5\n",
        "Total,360,17.25\nAverage,120,5.75\n",
        "\nTotal,360,17.25\n\nSource: the garden\nNote: weighed wet, then dried\n",
        "\nweighed by hand\n",
        "* plums were unripe\n",
        "All fruit was weighed on the kitchen scales,,\n",
    ],
)
def test_totals_and_notes_are_not_data(loaded, below, caplog):
    assert loaded(HEADER + BODY + below).frame.rows() == ROWS
    assert "--footer 0" in caplog.text


@pytest.mark.parametrize(
    "last", ["fig,,\n", "Total Recall,90,5\n", ",90,5\n", "fig,360,17.25\n", "#5,,\n", "Sumac,1,2\n"]
)
def test_a_last_row_of_data_is_kept(loaded, last):
    assert len(loaded(HEADER + BODY + last)) == 4


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\n3,4\n4,6\n8,\n",
        "y,x\na,1\nb,3\nc,4\n,8\n",
        "rating,x\ngood,1\nbad,5\npoor,9\nAverage,3\n",
        "review,stars\nfine,3\ngood,4\nbad,1\nthe longest review of all is the one to be predicted,\n",
        "doors,seats,class\n5more,more,good\n2,2,bad\n4,4,good\n3,2,good\n",
    ],
)
def test_rows_that_only_resemble_totals_notes_or_units_are_kept(loaded, text):
    assert len(loaded(text)) == 4


@pytest.mark.parametrize("wider", ["\nc,d,e\nu,v,w\n", "fig, dried,20\npear,5\nplum,6\n"])
def test_a_narrow_table_is_never_taken_for_a_title(loaded, wider):
    with pytest.raises(NearkinError, match="has 3 cells"):
        loaded("a,b\n1,2\n3,4\n" + wider)


def test_total_can_be_a_company(loaded):
    assert len(loaded("firm,country,staff\nShell,UK,90\nEni,Italy,30\nTotal,France,100\n")) == 3


@pytest.mark.parametrize("between", ["\n", ",,\n", "   \n", '"","",""\n', " , , \n", HEADER, "# second day\n"])
def test_rows_that_hold_no_data_are_skipped(loaded, between):
    assert loaded(HEADER + BODY + between + BODY).frame.rows() == ROWS * 2


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        (BODY, ["x0", "x1", "x2"], 3),
        ("1,2,3\n4,5,6\n7,8,9\n", ["x0", "x1", "x2"], 3),
        ("1,2,3\n9,5,6\n7,1,9\n", ["x0", "x1", "x2"], 3),
        ("apple,?,7.5\npear,170,6.25\nplum,40,3.5\n", ["x0", "x1", "x2"], 3),
        ("red,round\ngreen,long\nred,long\ngreen,round\n", ["x0", "x1"], 4),
        ("5\n7\n", ["x0"], 2),
        ("colour,shape\nred,round\ngreen,long\n", ["colour", "shape"], 2),
        ("colour,shape,note\nred,round,\ngreen,long,odd\n", ["colour", "shape", "note"], 2),
        ("colour,shape,\nred,round,ripe\ngreen,long,odd\nblue,flat,odd\n", ["colour", "shape", "column_3"], 3),
        ("Colours and shapes\n\ncolour,shape\nred,round\ngreen,long\n", ["colour", "shape"], 2),
        (
            "looks,,taste,\ncolour,shape,sweet,sour\nred,round,a,b\ngreen,long,a,c\n",
            ["colour", "shape", "sweet", "sour"],
            2,
        ),
        ("country,2019,2020\nChad,1.5,2.5\nPeru,3,4\n", ["country", "2019", "2020"], 2),
        ("0,1,2\n5.1,3.5,1.4\n4.9,3.0,1.4\n", ["0", "1", "2"], 2),
        (",a,b\n0,5,6\n1,7,8\n", ["index", "a", "b"], 2),
        (",a\n0,5\n1,7\n", ["index", "a"], 2),
        ("a,b\nfirst,5,6\nsecond,7,8\n", ["index", "a", "b"], 2),
        ("X,Y,X,X_2,X\n1,2,3,4,5\n", ["X", "Y", "X_3", "X_2", "X_4"], 1),
        (",a,,b,\n,1,,2,\n", ["a", "b"], 1),
        ("a,b,label\n1,2,\n3,4,\n", ["a", "b", "label"], 2),
        ("a,b,label\n1,2\n3,4\n", ["a", "b", "label"], 2),
        ("a,b\n", ["a", "b"], 0),
        ("# energy, count\n0.5, 3\n0.7, 4\n", ["# energy", "count"], 2),
        ("By,Ann\nRows,2\n\nname,size\napple,1\npear,2\n", ["name", "size"], 2),
        ("m,s,kg\n1,2,3\n", ["m", "s", "kg"], 1),
        ("x   y\n1.5  2\n 3   4 \n", ["x", "y"], 2),
        ("full name\nJo Bloggs\nAl Green\n", ["full name"], 2),
        ("name\nBloggs, Jo\nAl\nBo\nCy\n", ["name"], 4),
        ("^a$,*\n1,2\n", ["^a$_", "*_"], 1),
    ],
)
def test_headers(loaded, text, names, height):
    frame = loaded(text).frame
    assert (frame.columns, frame.height) == (names, height)


def test_a_first_row_with_a_stray_word_is_data(loaded):
    assert len(loaded("name,weight\nfig,unknown\n" + "apple,150\npear,170\nplum,40\nlime,50\n")) == 5


def test_options_overrule_every_guess(loaded):
    assert loaded("7,3\n5,9\n", header=1).frame.to_dicts() == [{"7": 5, "3": 9}]
    assert len(loaded("a,b\nc,d\n", header="none")) == len(loaded("a,b\nc,d\n", header=False)) == 2
    assert loaded("x,y,z\n" + HEADER + BODY, header=2).frame.columns == ["name", "weight", "size"]
    assert len(loaded(HEADER + BODY + "Total,360,17.25\n", footer=0)) == 4
    assert len(loaded(HEADER + BODY, footer=1)) == 2
    assert loaded("a:b\n1:2\n", delimiter=":").frame.rows() == [(1, 2)]
    assert loaded("имя,x\nЮля,1\n".encode("cp1251"), encoding="cp1251").frame.rows() == [("Юля", 1)]


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"header": "top"}, {"encoding": "rot13"}, {"delimiter": "ab"}, {"seet": 1}, {"header": 9}],
)
def test_bad_options_are_named(saved, options):
    with pytest.raises(NearkinError, match=next(iter(options))):
        nearkin.read(saved(HEADER + BODY), **options)


def test_decimal_commas_are_not_delimiters(loaded):
    assert loaded("1,5;2,5\n3,5;4,5\n").frame.rows() == [(1.5, 2.5), (3.5, 4.5)]
    assert loaded("size\n1,5\n2\n3,25\n").frame["size"].to_list() == [1.5, 2, 3.25]


def test_quotes_as_people_type_them(loaded):
    assert loaded('part,n\n5" nail,2\nbolt,3\n6" nail,4\n').frame["part"].to_list() == ['5" nail', "bolt", '6" nail']
    assert loaded('n, part\n1, "a, b"\n2, "c" \n').frame["part"].to_list() == ["a, b", "c"]
    assert loaded('n,part\n1,"say \\"hi\\""\n').frame["part"].to_list() == ['say "hi"']
    assert loaded('n,folder\n1,"C:\\"\n').frame["folder"].to_list() == ["C:\\"]
    assert loaded('n,part\r1,"a\rb"\r').frame["part"].to_list() == ["a\rb"]


def test_a_gap_in_a_lone_column_is_a_row(loaded):
    assert loaded("x\n1\n2\n\n99\n\n").frame["x"].to_list() == [1, 2, None, 99]


@pytest.mark.parametrize("rows_before", [1, 500])
def test_a_row_with_too_many_cells_is_refused(loaded, rows_before):
    with pytest.raises(NearkinError, match=f"Row {3 * rows_before + 2:,} .* has 4 cells"):
        loaded(HEADER + BODY * rows_before + "fig, dried,20,2\n" + BODY)


@pytest.mark.parametrize("rows_before", [1, 500])
def test_a_row_with_too_few_cells_is_reported(loaded, rows_before, caplog):
    assert loaded(HEADER + BODY * rows_before + "fig,20").frame.row(-1) == ("fig", 20, None)
    assert "fewer than 3 cells" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n,,\n", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (b'a,b\n1,2\n"open,3\n4,5\n', "Line 3 .* quote"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"PK\x03\x04 cut", "Excel"),
        (b"PAR1\x00\x00", "Parquet"),
        (b"\x93NUMPY\x01", ".npy"),
        (gzip.compress(BODY.encode(), mtime=0)[:-9], "gzip"),
        (b'{"a": 1}\n{"a": \n', "Line 2 .* JSON"),
        (bytes(100), "not text"),
    ],
)
def test_broken_files_are_named(loaded, content, message):
    with pytest.raises(NearkinError, match=message):
        loaded(content)


def test_a_missing_file_suggests_the_nearest(saved):
    with pytest.raises(NearkinError, match=r"Did you mean 'fruit\.csv'"):
        nearkin.read(saved(BODY, "fruit.csv").with_name("friut.csv"))


def test_paths_are_not_patterns(saved):
    assert nearkin.read(saved(HEADER + BODY, "fruit [1].csv")).rows() == ROWS


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress((HEADER + BODY).encode()))))
    assert nearkin.read("-").rows() == ROWS


def test_limits(loaded, monkeypatch):
    with pytest.raises(NearkinError, match="columns, and the limit"):
        loaded("1," * (limits.COLUMNS + 1))
    for text in ("a,b\n1,{}\n", "a,{}\n1,2\n", "a,b\n" + "1,2\n" * 300 + "1,{}\n"):
        with pytest.raises(NearkinError, match="cell above the limit"):
            loaded(text.format("x" * (limits.CELL_LENGTH + 5)))
    monkeypatch.setattr(limits, "UNPACKED_ALLOWANCE", 1 << 20)
    with pytest.raises(NearkinError, match="unpacks to more than"):
        loaded(gzip.compress(b"0\n" * 5_000_000))
