"""The quick way through long files gives what the usual way gives."""

import pickle

import pytest

import nearkin
from nearkin import NearkinError
from nearkin.feedback import collecting
from nearkin.tables import bulk, load_table

HEADER = "kind,count,size,whole,day,ripe\n"
BODY = "".join(f"level {at % 3},{at},{at}.25,{at}.0,2021-03-{at % 28 + 1:02},{at % 2 == 0}\n" for at in range(60))
LATE_ROWS = [
    "x,1,2.5,3,2021-03-04,True",
    "x,,,,2021-03-04,",
    "LEVEL 1 ,1,nan,3,2021-03-04,True",
    "'=x,1,2.5,3.5,2021-03-04,True",
    "é,2.7,2.5,3,2021-03-04,True",
    "x,007,2.5,3,2021-03-04,True",
    'x,1,2.5,"03",2021-03-04,True',
    "x,NA,<5,3,2021-03-04,True",
    "x,1,1.234,3,2021-03-04,True",
    "x,99999999999999999999,inf,3,2021-03-04,True",
    "x,1,2.5,3,21-03-04,True",
    "x,1,2.5,3,2021-03-04 10:00,maybe",
    "x,1,2.5",
    "x,1,2.5,3,2021-03-04,True,more",
    "",
    ",,,,,",
    "# remark",
    HEADER.strip(),
    "Total,1770,1785.0,1770.0,,",
    "Subtotal,1,2.5,3,,",
    ",1770,1785.0,1770.0,,",
    '"open,1,2.5,3,2021-03-04,True',
]


def outcome(path, **how):
    try:
        with collecting() as notes:
            table = pickle.loads(pickle.dumps(load_table(path, **how)))
    except NearkinError as error:
        return str(error)
    return table.frame.schema, table.frame.rows(), table.cells.to_dicts(), table.formats, notes


@pytest.fixture
def both_ways(monkeypatch):
    def compare(path, **how):
        usual = outcome(path, **how)
        monkeypatch.setattr(bulk, "LEAST_BYTES", 0)
        monkeypatch.setattr(bulk, "_HEAD_BYTES", 100)
        monkeypatch.setattr(bulk, "_BLOCK_BYTES", 100)
        assert outcome(path, **how) == usual

    return compare


@pytest.mark.parametrize("late", LATE_ROWS)
@pytest.mark.parametrize("german", [False, True])
@pytest.mark.parametrize("after", ["", BODY], ids=["last", "inside"])
def test_a_late_oddity_is_not_missed(saved, both_ways, late, german, after):
    text = HEADER + BODY + late + "\n" + after
    both_ways(saved(text.replace(",", ";").replace(".", ",").replace("1,234", "1.234") if german else text))


@pytest.mark.parametrize("top", ["", "\ufeff" + HEADER, f'\nTitle\n\n"Two\nlines"\n{HEADER}', HEADER + ",,cm,kg,,\n"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_titles_and_empty_ends_do_not_slow_it(saved, both_ways, top, end):
    both_ways(path := saved((top + BODY + "x,1,2.5,3,2021-03-04,\n\n\n").replace("\n", end)))
    assert callable(vars(load_table(path))["cells"])


def test_gaps_as_r_writes_them(saved, both_ways):
    both_ways(path := saved(HEADER + "NA,NA,NA,1.0,2021-03-04,True\n" + BODY + "NA,1,2.5,NA,2021-03-04,True\n"))
    assert callable(vars(load_table(path))["cells"])


def test_new_rows_keep_their_spelling_in_a_known_text_column(saved, both_ways):
    both_ways(saved(HEADER + BODY), formats={"WHOLE": {"kind": "text"}, "Count": {"kind": "number", "whole": False}})


def test_cells_outlive_the_file(saved, monkeypatch):
    monkeypatch.setattr(bulk, "LEAST_BYTES", 0)
    table = load_table(path := saved(HEADER + BODY))
    assert callable(vars(table)["cells"])
    assert nearkin.read(path).equals(table.frame)
    path.write_text("changed")
    assert table.cells["whole"][1] == "1.0"
