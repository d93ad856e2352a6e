"""Answers for a long file are those for the same file read whole."""

from pathlib import Path

import polars as pl
import pytest

import nearkin
from nearkin import NearkinError
from nearkin.model import streaming
from nearkin.tables import cutting


@pytest.fixture(scope="module")
def files(houses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    houses().write_csv(folder / "known.csv")
    new = houses(500, 1).with_columns(pl.col("area").cast(pl.String).replace({"80.1": "big", "99.3": "?x"}))
    new.with_columns(new["town"].scatter([30, 470], ["ash", "ELM"]).scatter([100, 400], ["Oak", "Yew"])).write_csv(
        folder / "new.csv"
    )
    for target in ("price", "sold"):
        nearkin.fit(folder / "known.csv", target, scale="standard", ignore=["sold"] * (target == "price")).save(
            folder / f"{target}.nearkin"
        )
    return folder


@pytest.mark.parametrize(
    ("command", "model", "flags"),
    [
        ("predict", "sold", []),
        ("predict", "price", ["--same", "town", "--max-distance", "1.5"]),
        ("predict", "price", ["-o", "out.parquet"]),
        ("predict", "sold", ["--text"]),
        ("neighbors", "price", ["--k", "3", "--max-distance", "1.5", "-o", "out.jsonl"]),
    ],
)
def test_commands(run, files, request, monkeypatch, command, model, flags):
    def outcome():
        result = run(command, files / f"{model}.nearkin", "-", *flags, stdin=(files / "new.csv").read_bytes())
        written = [nearkin.read(path) for path in Path().iterdir()]
        return result.stdout, sorted(result.stderr.splitlines()), [(each.schema, each.rows()) for each in written]

    printed, notes, written = outcome()
    request.getfixturevalue("small_pieces")
    monkeypatch.setattr(streaming, "_MOST_CELLS", 1500)
    assert outcome() == (printed, sorted(set(notes)), written)
    assert "'ELM' as 'Elm', 'ash' as 'Ash'" in str(notes)
    assert "No known row has 'Oak'" in str(notes)


@pytest.mark.usefixtures("small_pieces")
def test_a_long_file_of_the_known_rows_gets_honest_answers(run, files):
    twice = run("predict", files / "sold.nearkin", files / "known.csv")
    assert (files / "known.csv").stat().st_size > 4 * cutting.PIECE_BYTES
    assert twice.stdout == run("predict", files / "sold.nearkin", "--known").stdout


@pytest.mark.usefixtures("small_pieces")
def test_library(files, tmp_path):
    model, new = nearkin.load(files / "price.nearkin"), files / "new.csv"
    model.predict_file(new, tmp_path / "answers.parquet", coverage=0.5, different="town", decimal=".")
    answers = model.predict(new, coverage=0.5, different="town")
    assert pl.read_parquet(tmp_path / "answers.parquet")[answers.columns].equals(answers)
    model.neighbors_file(new, tmp_path / "near.parquet", 2)
    assert pl.read_parquet(tmp_path / "near.parquet").equals(model.neighbors(new, 2))
    with pytest.raises(NearkinError, match="also an input"):
        model.predict_file(new, new)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_error_leaves_the_old_output(files, houses, tmp_path, name):
    new = houses(500, 1)
    new.with_columns(new["area"].scatter(480, 1e200)).write_csv(tmp_path / "new.csv")
    (tmp_path / name).write_text("old")
    with pytest.raises(NearkinError, match="'area' holds 1e"):
        nearkin.load(files / "price.nearkin").predict_file(tmp_path / "new.csv", tmp_path / name)
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"new.csv", name}
