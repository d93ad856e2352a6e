"""A saved model that is opened mapped answers as one in memory does."""

import datetime
import decimal
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin
from nearkin import NearkinError, spill, store
from nearkin.model import placing
from nearkin.search import mapped
from nearkin.tables import mapping


@pytest.fixture(autouse=True)
def _small_runs(monkeypatch):
    monkeypatch.setattr(mapping, "_ROWS_AT_ONCE", 250)
    monkeypatch.setattr(placing, "_VALUES_AT_ONCE", 5000)
    monkeypatch.setattr(mapped, "MOST_ROWS", 400)
    monkeypatch.setattr(spill, "_SMALL", 0)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "price", "ignore": ["sold"]},
        {"target": "sold", "columns": ["town", "garden"], "scale": "standard", "balance": True},
        {"target": "sold", "scale": "range", "ties": "first", "metric": "cosine"},
        {"target": "price", "metric": "gower"},
        {"target": "price", "scale": "standard", "kinds": {"noise": "category"}},  # Sparse.
        {},
    ],
)
def test_same_answers(houses, tmp_path, options):
    pl.concat([houses(600), houses(600)[:60]]).write_csv(tmp_path / "known.csv")
    nearkin.fit(tmp_path / "known.csv", **options).save(path := tmp_path / "model.nearkin")
    whole, model, new = nearkin.load(path), nearkin.load(path, mapped=True), houses(20, 1)
    assert (spill.is_mapped(whole.decided.rows), spill.is_mapped(model.decided.rows)) == (False, True)
    for asked, filters in ((new, {}), (None, {}), (new, {"same": "town", "where": "age < 40"})):
        assert model.neighbors(asked, **filters).equals(whole.neighbors(asked, **filters))
        if options:
            assert model.predict(asked, **filters).equals(whole.predict(asked, **filters))
            assert str(model.explain(asked, rows=[3], **filters)) == str(whole.explain(asked, rows=[3], **filters))
    model.save(path)  # Over the very file that it maps.
    for each in (pickle.loads(pickle.dumps(model)), nearkin.load(path), model):
        each.add(new)
        assert each.neighbors(new, 1)["row"].to_list() == list(range(660, 680)) or "columns" in options


def test_every_type_of_cell_comes_back(tmp_path, monkeypatch):
    cells = {
        "x": [1.5, None, 3.0],
        "long": ["a cell that is too long for a view", None, ""],
        "truth": [True, None, False],
        "level": pl.Series(["S", "L", None], dtype=pl.Enum(["S", "L"])),
        "kind": pl.Series(["a", None, "b"], dtype=pl.Categorical),
        "money": [decimal.Decimal("1.10"), None, decimal.Decimal("2.25")],
        "when": pl.Series([datetime.datetime(2024, 1, 2), None, None]).dt.replace_time_zone("Europe/Paris"),
        "hour": [datetime.time(3), None, None],
        "wait": [datetime.timedelta(3), None, None],
        "huge": pl.Series([2**70, None, 1], dtype=pl.Int128),
        "list": [[1], [], None],
        "nothing": [None] * 3,
    }
    nearkin.fit(pl.concat([pl.DataFrame(cells)] * 200), columns=["x"]).save(path := tmp_path / "model.nearkin")
    whole = nearkin.load(path).request.table
    monkeypatch.setitem(store._MAPPED_FROM, "model", 1)
    table = nearkin.load(path).request.table
    assert table.frame["x"].n_chunks() == 3
    assert_frame_equal(table.frame, whole.frame, check_exact=True)
    assert_frame_equal(table.cells, whole.cells, check_exact=True)


def test_without_room_on_disk(houses, tmp_path, monkeypatch):
    nearkin.fit(houses(20)).save(path := tmp_path / "model.nearkin")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(NearkinError, match=r"^Rows that are mapped need room.*TMPDIR"):
        nearkin.load(path, mapped=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_rows_take_little_private_memory(tmp_path):
    rng = np.random.default_rng(0)
    known = pl.DataFrame(rng.integers(0, 9, (300_000, 40)).astype(float)).with_columns(remark=pl.lit("long " * 30))
    model = nearkin.fit(known[:50], "column_0", scale="standard", k=3)
    model.add(known)
    model.save(path := tmp_path / "model.nearkin")
    script = f"""
import re, nearkin, nearkin.model.placing, nearkin.tables.mapping
nearkin.model.placing._VALUES_AT_ONCE = 2**18
private = lambda: int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
nearkin.fit([{{"x": 1, "y": 2}}, {{"x": 2, "y": 3}}], "y").predict()
before, model = private(), nearkin.load({str(path)!r}, mapped=True)
model.explain({known.row(0, named=True)})
print(private() - before)
"""
    held = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert held < known.estimated_size() / 2
