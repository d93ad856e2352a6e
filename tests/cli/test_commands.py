import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import nearkin
from nearkin.cli import console, main
from nearkin.feedback import progress, showing_progress

COMMAND = [sys.executable, "-m", "nearkin"]


@pytest.fixture
def fruit(examples):
    return examples / "fruit.csv", examples / "mystery.csv", "--target", "fruit"


def test_predict_prints_the_rows_as_typed_and_then_the_answers(run, examples):
    Path("new.csv").write_text("note,orangeness,weight,diameter\n007,.850,195,7.60\n")
    result = run("predict", examples / "fruit.csv", "new.csv", "--target", "fruit", "--k", 3)
    header, row = result.stdout.splitlines()
    assert (
        header == "note,orangeness,weight,diameter,prediction,confidence,unusual,probability_apple,probability_orange"
    )
    assert row.startswith("007,.850,195,7.60,orange,")
    assert "k = 3" in result.stderr


def test_without_new_rows_it_predicts_those_with_no_target(run):
    Path("pets.csv").write_text("kg,pet\n3.5,cat\n4,cat\n30,\n28,dog\n33,dog\n")
    assert run("predict", "pets.csv", "-t", "pet").table["kg", "prediction"].rows() == [(30, "dog")]
    assert run("predict", "pets.csv", "-t", "pet", "--known").table["kg"].to_list() == [3.5, 4, 28, 33]
    assert set(run("explain", "pets.csv", "-t", "pet").table["query"]) == {3}


def test_the_same_file_twice_acts_as_known(run, examples):
    shapes = examples / "shapes.csv"
    assert (
        run("predict", shapes, shapes, "-t", "shape").stdout == run("predict", shapes, "-t", "shape", "--known").stdout
    )


def test_rows_count_from_one(run, fruit):
    assert run("neighbors", *fruit, "--k", 1).table["query", "rank", "row", "weight"].rows() == [(1, 1, 2, 170)]
    assert run("explain", *fruit, "--k", 1).table["query", "row", "weight"].rows() == [(1, 2, 1)]
    text = run("explain", fruit[0], *fruit[2:], "--row", 2, "--k", 1, "--text").stdout
    assert "Row 4, at distance" in text


def test_an_explanation_shows_its_arithmetic(run, fruit):
    text = run("explain", *fruit, "--scale", "none", "--k", 5, "--text").stdout
    assert ["weight", "195", "170", "25", "625", "99.97%"] in [line.split() for line in text.splitlines()]


def test_a_row_can_be_typed_in(run, fruit):
    result = run("predict", fruit[0], *fruit[2:], "--set", "Orangeness=0.2")
    assert result.table["prediction"].to_list() == ["apple"]
    assert "only orangeness" in result.stderr


def test_flags_reach_the_library(run, houses):
    houses(40).write_csv("houses.csv")
    flags = "--ignore noise,sold --ignore listed --kinds town=Ash,Birch,Cedar,Elm --column-weights area=2 --scale range"
    result = run("predict", "houses.csv", "-t", "price", "--known", "--coverage", 0.5, *flags.split())
    options = {"kinds": {"town": ["Ash", "Birch", "Cedar", "Elm"]}, "column_weights": {"area": 2}, "scale": "range"}
    expected = nearkin.fit("houses.csv", "price", ignore=["noise", "sold", "listed"], coverage=0.5, **options).predict()
    assert result.table[expected.columns].equals(expected)


def test_a_saved_model_stands_for_its_table(run, examples):
    shapes, new = examples / "shapes.csv", examples / "new_shapes.csv"
    run("fit", shapes, "-t", "shape", "-o", "shapes.nearkin")
    for command, *rest in (["predict", new], ["predict", new, "--k", 1], ["inspect"], ["evaluate", "--folds", 2]):
        assert run(command, "shapes.nearkin", *rest).stdout == run(command, shapes, "-t", "shape", *rest).stdout


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_output_files(run, fruit, ending):
    assert not run("predict", *fruit, "-o", f"out.{ending}").stdout
    assert nearkin.read(f"out.{ending}")["weight", "prediction"].rows() == [(195, "orange")]


def test_standard_input(run, fruit):
    assert run("predict", fruit[0], "-", *fruit[2:], stdin=fruit[1].read_text()).table["prediction"][0] == "orange"


@pytest.mark.parametrize("command", [["predict", "--known"], ["fit"]])
def test_no_output_replaces_an_input(run, fruit, command):
    Path("fruit.csv").write_text(before := fruit[0].read_text())
    run(*command, "fruit.csv", "-t", "fruit", "-o", "./fruit.csv", code=2)
    assert Path("fruit.csv").read_text() == before


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n", "a"),
        ("x,y\n1,a\n2,a\n", "a"),
        ("x,z,y\n1,,a\n9,,b\n", "a"),
        ("x,y\n1,\n9,\n", "empty"),
        ("x,y\n1,a\ninf,b\n", "inf"),
        ("x,yy\n1,a\n9,b\n", "Did you mean 'yy'"),
    ],
)
def test_odd_files_end_in_an_answer_or_a_one_line_error(run, content, outcome):
    Path("known.csv").write_text(content)
    result = run("predict", "known.csv", "-t", "y", "--set", "x=2", code=0 if outcome == "a" else 2)
    if outcome == "a":
        assert result.table["prediction"].to_list() == ["a"]
    else:
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        assert outcome in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", [["predict", "--known"], ["explain", "--row", 1], ["inspect"], ["evaluate"]])
def test_control_codes_and_markup_do_nothing_on_a_terminal(run, command):
    Path("known.csv").write_text("x\x1b[2J,y\n1,[red]a\x1b[0m\n2,[red]a\x1b[0m\n8,b\x07\n9,b\x07\n")
    result = run(*command, "known.csv", "-t", "y", "--text")
    assert not {"\x1b", "\x07"} & set(result.stdout + result.stderr)
    assert "\\x1b" in result.stdout


def test_a_terminal_gets_a_table_that_fits(fruit):
    reader, terminal = pty.openpty()
    subprocess.run([*COMMAND, "predict", *fruit], stdout=terminal, check=True, env=os.environ | {"COLUMNS": "88"})
    header, row, footer = os.read(reader, 10_000).decode().splitlines()
    assert header.split()[:2] == ["weight", "prediction"]
    assert "orange" in row
    assert "2 more columns" in footer


def test_long_work_shows_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(console, "_PATIENCE", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress(bars := console._Bars()), progress("Learning", 4) as advance:
        advance(1)
        bars._display.refresh()
    assert "25%" in capsys.readouterr().err


def test_a_closed_pipe_ends_quietly(examples):
    arguments = [*COMMAND, "neighbors", examples / "shapes.csv", "--k", "79"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.parametrize("arguments", [["--help"], ["predict", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "polars", "numpy"}


def test_every_command_and_flag_is_documented():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    for name, command in main.commands.items():
        assert f"nearkin {name}" in manual
        assert not [flag.opts[0] for flag in command.params if flag.opts[0][0] == "-" and flag.opts[0] not in manual]


def test_every_public_table_runs_with_only_a_target(run, data):
    """On their first rows, to be quick; `benchmarks/commands.py` runs them whole."""
    for name, target in pl.read_csv(data / "tables/index.csv")["name", "target"].iter_rows():
        rows = pl.read_csv(data / f"tables/{name}.csv.gz", infer_schema=False).sample(200, shuffle=True, seed=0)
        rows[:190].write_csv("known.csv")
        rows[190:].drop(target).write_csv("new.csv")
        answers = run("predict", "known.csv", "new.csv", "--target", target).table
        assert len(answers) == 10
        assert answers["prediction"].null_count() == 0


def test_flags_as_people_type_them(run, examples):
    def distances(*flags):
        return run("neighbors", examples / "homes.csv", *flags).table["distance"].to_list()

    apart = ["--kinds", "rooms=1,2,3,4,5,6,7", "--kinds", "built=category", "--column-weights", "area=2"]
    together = ["--kinds", "rooms=1,2,3,4,5,6,7,built=category", "--column-weights", "area=2,town=1"]
    assert distances(*apart) == distances(*together)
    assert distances("-t", "price", "--p", "1") == distances("-t", "price", "--metric", "Manhattan")
    assert "given twice" in run("neighbors", examples / "homes.csv", "--set", "a=1", "--set", "a=2", code=2).stderr
    assert "only once" in run("neighbors", "-", "-", code=2).stderr
    assert "to a file" in run("fit", examples / "homes.csv", "-o", "-", code=2).stderr
