import csv
import gzip
import json

import polars as pl

import nearkin
from nearkin.feedback import collecting
from nearkin.tables.names import distinct_names


def listed(folder):
    with (folder / "index.csv").open(encoding="utf-8") as index:
        return list(csv.DictReader(index))


def test_messy_files_give_their_shape_and_header(data):
    found, right = {}, {}
    for entry in listed(data / "messy"):
        frame, width = nearkin.read(data / "messy" / entry["file"]), int(entry["columns"])
        names = [f"x{at}" for at in range(width)] if entry["header"] == "none" else json.loads(entry["header"])
        found[entry["file"]] = frame.height, frame.columns
        right[entry["file"]] = int(entry["rows"]), distinct_names(names)
    assert found == right


def test_clean_tables_keep_every_value(data):
    for entry in listed(data / "tables"):
        path = data / "tables" / f"{entry['name']}.csv.gz"
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            names, *rows = csv.reader(file)
        with collecting() as notes:
            frame = nearkin.read(path)
        assert (frame.columns, frame.height) == (names, len(rows)), path
        assert not [text for text in notes if "Skipped" in text or "gaps" in text], path
        for column, cells in zip(frame, zip(*rows, strict=True), strict=True):
            cells = pl.Series(cells).str.strip_chars().replace("", None)
            where = path.name, column.name
            assert column.is_null().equals(cells.is_null()), where
            if column.dtype.is_numeric():
                assert column.cast(pl.Float64).equals(cells.cast(pl.Float64)), where
            elif column.dtype in (pl.Boolean, pl.Date):
                assert column.n_unique() == cells.n_unique(), where
            else:
                assert column.cast(pl.String).equals(cells), where
