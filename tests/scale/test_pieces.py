"""A file read in pieces gives what it gives read whole."""

import gzip
import json

import polars as pl
import pytest

from nearkin import NearkinError
from nearkin.feedback import collecting, summing
from nearkin.tables import Pieces, ReadOptions, in_pieces, load_table, write

pytestmark = pytest.mark.usefixtures("small_pieces")

HEADER = "kind,count,size,day,remark,extra"
ROWS = [f"level {at % 3},{at},{at}.25,2021-03-{at % 28 + 1:02},seen,{at % 7}" for at in range(700)]
KNOWN = load_table({"kind": ["level 0"], "count": [1], "size": [2.5], "day": ["2021-03-04"]}).formats


def text(rows=ROWS, header=HEADER, end="\n", **changes):
    """`at123=` replaces a row."""
    return end.join([header, *(changes.get(f"at{at}", row) for at, row in enumerate(rows)), ""])


def column(name, cells, delimiter=","):
    """The table with one more column, or with other cells in one."""
    frame = pl.read_csv(text().encode(), infer_schema=False)
    return frame.with_columns(pl.Series(name, cells, pl.String)).write_csv(separator=delimiter)


def late(usual, cell):
    return [usual] * 600 + [cell] + [usual] * 99


def json_lines(**late_values):
    rows = pl.read_csv(text().encode()).to_dicts()
    rows[600] |= late_values
    return "".join(json.dumps(row) + "\n" for row in rows)


TOTALS = f"{sum(range(700))},{sum(range(700)) + 175},,,{21 * 100}"
BREAKS = [f'line one\n"two", {at}\n\nthree' for at in range(700)]
FILES = {
    "plain": text(),
    "no last line end": text()[:-1],
    "titles and totals": f"Sales of 2021\n\n{text()}Total,{TOTALS}\n\nSource: the till.\n",
    "unlabelled totals": f"{text()},{TOTALS}\n",
    "a mean": f"{text()}Average,349.5,349.75,,,3\n",
    "a row called Total": text(at3="Total,1,2.5,,,1") + "Total,1,2.5,,,1\n",
    "totals above many empty rows": f"{text()}Total,{TOTALS}\n" + ",,,,,\n" * 3000,
    "empty rows": text([row + "\n" * (at % 3) for at, row in enumerate(ROWS)]),
    "joined files": text() + "# second part\n" + text(),
    "units": text([",pieces,kg,,,m", *ROWS]),
    "no header": "\n".join(row.rsplit(",", 2)[0] for row in ROWS),
    "row names": text([f"{at + 1},{row}" for at, row in enumerate(ROWS)]),
    "short rows": text(at5="x,1", at400="x,1,2.5", at650="x"),
    "a long row": text(at600="x,1,2.5,2021-03-04,a,1,more"),
    "an open quote": text(at600='x,1,2.5,2021-03-04,"open,1'),
    "quoted line breaks": column("remark", BREAKS),
    "backslashes": column("remark", BREAKS).replace('""', '\\"'),
    "an inch mark among line breaks": column("remark", BREAKS).replace("level 1,400,", '5" nail,400,'),
    "an inch mark among spaces": text(at600='5" nail,1,2.5,,"a" ,1').replace(",seen", ", seen"),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "sep=": "sep=|\n" + text().replace(",", "|"),
    "UTF-16": text(at600="é,1,2.5,,,").replace(",", "\t").encode("utf-16"),
    "UTF-8 with a mark": column("remark", ["déjà vu €"] * 700).encode("utf-8-sig"),
    "late UTF-8": text(at600="crème brûlée,1,2.5,,,"),
    "late Windows-1252": text(at600="crème brûlée,1,2.5,,,").encode("cp1252"),
    "gzip": gzip.compress(text().encode()),
    "cut gzip": gzip.compress(text(ROWS * 3).encode(), 0)[:-3000],
    "late fraction": column("count", late("3", "2.7")),
    "late decimal comma": column("size", late("1.234", "2,5"), ";"),
    "early decimal point": column("size", ["2.5"] + ["1,234"] * 699, ";"),
    "mark from another column": column("extra", late("1", "2,5"), ";").replace(".25", ".250"),
    "mixed marks": column("size", ["2,5"] * 200 + ["1.234"] * 250 + ["2.5"] * 250, ";"),
    "ambiguous numbers": column("size", late("1", "1.234"), ";"),
    "customary mark": column("size", late("1.234", "12")).replace("level 0,3,1.234", "level 0,3,1.230"),
    "late day": column("day", late("03/04/2021", "25/04/2021")),
    "ambiguous days": column("day", late("04/04/2021", "03/04/2021")),
    "mixed days": column("day", ["25/04/2021"] * 350 + ["04/25/2021"] * 350),
    "late time": column("day", late("2021-03-04", "2021-03-04 10:00")),
    "strays": column("size", ["2.5", "<5", "about 3"] * 200 + ["lost"] * 100),
    "late strays": column("size", late("2.5", "<5")),
    "pieces of strays alone": column("size", ["unknown"] * 600 + ["2.5"] * 100),
    "two units": column("size", ["2 lb"] * 300 + ["2 kg"] * 400),
    "late NA": column("size", late("2.5", "NA")).replace("level 2", "NA"),
    "carried, late number": column("extra", late(None, "5")),
    "carried, late word": column("extra", ["5"] * 300 + ["five"] * 400),
    "carried, late code": column("extra", late("5", "007")),
    "carried, late truth": column("extra", late(None, "true")),
    "carried, late day": column("extra", late("03/04/2021", "25/04/2021")),
    "carried formulas": column("remark", late("seen", "'=1+2")),
    "one column": "size\n" + "".join("\n" if at % 3 else f"{at}.25\n" for at in range(9000)),
    "JSON Lines": json_lines(),
    "JSON with a late key": json_lines(count=2.5, late=True),
    "broken JSON": json_lines() + "{oops\n",
}


def outcome(read):
    try:
        with collecting() as notes:
            tables = read()
    except NearkinError as error:
        return str(error)
    doubts = {name: form.get("doubt") for name, form in tables[-1].formats.items()}
    used = [name for name in KNOWN if name in doubts and not doubts[name]]
    frames = [
        pl.concat(part(table) for table in tables)
        for part in (lambda table: table.frame[used], lambda table: table.cells, lambda table: table.shown("a.parquet"))
    ]
    return [(frame.schema, frame.rows()) for frame in frames], doubts, sorted(notes)


def both_ways(path, **options):
    def read():
        with summing(), in_pieces(path, ReadOptions(**options), KNOWN) as pieces:
            assert isinstance(pieces, Pieces)
            tables = list(pieces)
        assert len(tables) > 1
        assert [table.first + len(table) for table in tables] == [*(table.first for table in tables[1:]), len(pieces)]
        return tables

    return outcome(read), outcome(lambda: [load_table(path, ReadOptions(**options), formats=KNOWN)])


@pytest.mark.parametrize("name", FILES)
def test_text(name, tmp_path):
    (path := tmp_path / "new").write_bytes(FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode())
    pieces, whole = both_ways(path)
    assert pieces == whole


@pytest.mark.parametrize("options", [{"footer": 150}, {"header": 3}, {"decimal": ","}, {"encoding": "cp1251"}])
def test_options(options, tmp_path):
    (path := tmp_path / "new").write_text("a\nb\n" + column("size", late("1,234", "Жук")), "cp1251")
    pieces, whole = both_ways(path, **options)
    assert pieces == whole


def test_parquet_file_and_folder(tmp_path):
    frame = pl.read_csv(column("day", late("03/04/2021", "25/04/2021")).encode())
    frame.write_parquet(tmp_path / "new.parquet", row_group_size=170)
    for number, part in enumerate(frame.iter_slices(60)):
        (folder := tmp_path / "folder" / f"year={2020 + number // 11}").mkdir(parents=True, exist_ok=True)
        part.write_parquet(folder / f"part.{number}.parquet")
    for path in (tmp_path / "new.parquet", tmp_path / "folder"):
        pieces, whole = both_ways(path)
        assert pieces == whole
    joined = load_table(tmp_path / "folder").frame
    assert joined["count"].to_list() == list(range(700))
    assert joined["year"].to_list() == [2020] * 660 + [2021] * 40
    with pytest.raises(NearkinError, match="also an input"):
        write(joined, folder / "part.11.parquet", inputs=[tmp_path / "folder"])


@pytest.mark.parametrize("content", [json_lines(size="big"), text(header=HEADER + ",", at600="x,1,2.5,,a,1,late")])
def test_a_file_that_pieces_would_change_is_read_whole(content, tmp_path):
    (path := tmp_path / "new").write_text(content)
    with collecting() as notes, in_pieces(path, ReadOptions(), KNOWN) as table:
        assert table.cells.equals(load_table(path, formats=KNOWN).cells)
    assert "into memory" in notes[0]


def test_a_file_that_changes_between_readings_is_refused(tmp_path):
    (path := tmp_path / "new").write_text(text())
    with in_pieces(path, ReadOptions(), KNOWN) as pieces:
        path.write_text(text(ROWS[:-1]))
        with pytest.raises(NearkinError, match="changed while"):
            list(pieces)
