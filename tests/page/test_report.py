import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import nearkin
from nearkin.cli import main
from nearkin.page.findings import Findings


def test_the_top_gives_the_accuracy_and_the_baseline(written, examples):
    words, numbers = written(examples / "fruit.csv", "fruit", examples / "mystery.csv")
    assert f"right {nearkin.evaluate(examples / 'fruit.csv', 'fruit').scores['accuracy']:.1%} of the time" in words
    assert "gets 50.0%" in words
    assert "chance could explain the difference" in words
    assert "A projection" in words
    assert [case["name"] for case in numbers["cases"]] == ["Row 1: orange"]


def test_rows_without_a_target_are_the_new_rows(house_page):
    assert "the 4 rows without" in house_page.read_text(encoding="utf-8")


def test_the_page_holds_no_folder_and_no_cell_of_a_column_that_does_not_count(tmp_path, houses):
    (folder := tmp_path / "private").mkdir()
    owners = pl.Series("owner", [f"secret{row}" for row in range(len(houses))])
    houses.with_columns(owners, pl.col("town").replace({"A": "hidden"})).write_csv(folder / "houses.csv")
    page = nearkin.report(folder / "houses.csv", "price", path=tmp_path / "r.html", ignore="town", scale="standard")
    assert [word for word in ("private", "secret", "hidden,") if word in page.read_text(encoding="utf-8")] == []


def test_a_column_that_gives_the_answer_away_is_named_at_the_top(written, houses):
    words, _ = written(houses.with_columns(tax=pl.col("price") / 7), "price", scale="standard")
    assert "The column tax alone all but gives the answer away" in words


def test_a_large_table_is_sampled_and_says_so(written, tmp_path):
    random = np.random.default_rng(0)
    rows = random.normal(size=(40_150, 4))
    words, numbers = written(rows[150:], rows[150:].sum(axis=1), rows[:150], scale="standard", k=100)
    assert "a sample of 3,000 of the 40,000 known rows" in words
    assert "A sample of 5,000 of the 40,000 known rows was tested" in words
    assert "the first 100 of the 150 new rows" in words
    assert len(numbers["cases"]) == 100
    assert (tmp_path / "report.html").stat().st_size < 3e6


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        ({"x": [1.5], "y": ["a"]}, {}, "could not be measured"),
        ({"x": [1.5, 2.5, 4], "y": ["a", "b", "a"]}, {"k": 3}, "could not be measured"),
        ({"x": [1.5, 2.5, 4], "y": ["a", "a", "a"]}, {}, "right 100.0%"),
        ({"x": [1.5, 2.5, 4], "y": [0.5, 0.5, 0.5]}, {}, "off by 0 "),
        ({"x": [1, 2, 4], "z": [3, 1, 2], "y": [0.5, 2, 9]}, {"metric": "canberra"}, "cannot be shared out"),
        ({"x": [1, 2, 4], "z": [3, 1, 2], "w": [0, 1, 0], "y": [0.5, 2, 9]}, {"metric": "cosine"}, "A projection"),
        ({"x": [1, None, 4], "z": [3, 1, 2], "w": list("aba"), "y": [0.5, 2, 9]}, {"metric": "gower"}, "Gower"),
    ],
)
def test_odd_tables_still_get_a_page(written, table, options, said):
    assert said in written(table, "y", **options)[0]


def test_the_command_takes_a_saved_model_and_a_typed_row(tmp_path, examples):
    nearkin.fit(examples / "fruit.csv", "fruit").save(model := tmp_path / "fruit.nearkin")
    result = CliRunner().invoke(main, ["report", str(model), "--set", "orangeness=0.1", "-o", str(tmp_path / "r.html")])
    assert result.exit_code == 0, result.output
    assert "contains rows of the data" in result.stderr
    assert "Row 1: apple" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_table_is_never_written_over(tmp_path, examples):
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(nearkin.NearkinError, match=r"must end in \.html"):
        nearkin.report(examples / "fruit.csv", "fruit", path=other)
    assert other.read_text() == "a,b\n1,2\n"


def test_a_missing_extra_names_its_install_command(examples, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(nearkin.NearkinError, match=r'jinja2.*pip install "\.\[report\]"'):
        nearkin.report(examples / "fruit.csv", "fruit", path=tmp_path / "r.html")


def test_heavy_libraries_load_only_on_use():
    script = """
import sys, nearkin, nearkin.cli
nearkin.cli.main(["report", "--help"], standalone_mode=False)
assert not {"numba", "polars", "matplotlib"} & set(sys.modules)
nearkin.plot.map, nearkin.report
assert not {"matplotlib", "jinja2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_a_sampled_search_keeps_the_tables_row_numbers(written, monkeypatch):
    monkeypatch.setattr("nearkin.page.findings._MOST_SEARCHED", 150)
    twins = np.repeat(np.random.default_rng(0).normal(size=(200, 3)), 2, axis=0)
    words, _ = written(twins)
    first, second = map(int, re.search(r"closest rows are (\d+) and (\d+), which are the same", words).groups())
    assert (first % 2, second) == (1, first + 1)
    assert "a sample of 150 of the 400 rows" in words


def test_long_cells_cost_rows_not_megabytes(written, tmp_path):
    random = np.random.default_rng(0)
    table = pl.DataFrame({f"c{at}": random.choice([letter * 40 for letter in "𐌰𐌱𐌲𐌳"], 400) for at in range(7)})
    words, numbers = written(table[100:], random.normal(size=300), table[:100], scale="standard", k=5)
    assert f"the first {len(numbers['cases'])} of the 100 new rows" in words
    assert (tmp_path / "report.html").stat().st_size < 3e6


@pytest.mark.parametrize("rows", [1, 2])
def test_a_tiny_table_without_a_target(written, rows):
    assert "no outliers" in written({"x": [1.5, 4][:rows], "z": [2, 7][:rows]})[0]


def test_a_place_is_a_map_with_north_up_even_across_the_date_line(written):
    lat, lon = np.random.default_rng(0).uniform([-20, 176], [-15, 184], (24, 2)).round(2).T
    table = {"lat": lat, "lon": (lon + 180) % 360 - 180, "side": np.where(lon < 180, "west", "east")}
    _, numbers = written(table | {"isle": [f"isle {row}" for row in range(24)]}, "side", id="isle")
    across, down = np.array([case["at"] for case in numbers["cases"]]).T
    assert (np.corrcoef(across, lon)[0, 1], np.corrcoef(down, lat)[0, 1]) == pytest.approx((1, -1))
    assert numbers["columns"] == ["lat, lon"]
    assert numbers["cases"][2]["title"] == "Row 3 (isle 2)"


def test_no_note_quotes_a_column_that_is_left_out(tmp_path):
    rows = [f"{row % 7},{row % 5},{'HUSH' if row == 7 else row * 7919},Zurich" for row in range(1, 40)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,salary,city", *rows, "1,2,3,zurich", "Total,,HUSH,"]))
    page = nearkin.report(tmp_path / "t.csv", path=tmp_path / "r.html", columns="a").read_text(encoding="utf-8")
    assert [word for word in ("HUSH", "urich") if word in page] == []


def test_rows_of_no_weight_are_not_among_the_findings():
    table = {"x": [1.0, 1.0, 5, 9, 9.5, 20], "w": [0, 1, 1, 1, 1, 1]}
    assert Findings.of(nearkin.fit(table, row_weights="w")).pairs.row(0)[:2] == (3, 4)
