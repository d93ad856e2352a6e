"""What is decided about a user's table, and what is refused."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin

QUICK = {"scale": "standard"}


def test_identifiers_free_text_and_constants_are_left_out(houses):
    rng = np.random.default_rng(0)
    known = houses(60).with_columns(
        line=pl.Series(rng.permutation(60)),
        customerID=pl.Series(rng.choice(10**6, 60, replace=False)),
        ref=pl.Series([f"A-{n}" for n in range(60)]),
        remark=pl.Series([f"seen on day {n // 2 * 2 if n < 20 else n} by the agent" for n in range(60)]),
        country=pl.lit("Chile"),
        blank=pl.lit(None, pl.Float64),
        grams=pl.Series(rng.choice(10**6, 60, replace=False)),
    )
    model = nearkin.fit(known, "sold", **QUICK)
    assert model.decided.left_out == {
        **dict.fromkeys(["line", "customerID", "ref"], "identifier"),
        "remark": "free text",
        "country": "constant",
        "blank": "empty",
    }
    assert any("customerID (identifier)" in note for note in model.notes)
    assert nearkin.fit(known, "sold", columns=["line", "area"], **QUICK).columns == ["area", "line"]


def test_a_lone_run_of_numbers_still_counts():
    model = nearkin.fit(pl.DataFrame({"x": range(100), "y": np.arange(100) * 0.5}), "y")
    assert model.predict({"x": 40})["prediction"][0] == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1000] * 20, "classify"),
        ([1, 2, 3, 5, 6] * 8, "classify"),
        ([1.0, 2.0, 3.0, 4.0] * 10, "classify"),
        ([True, False] * 20, "classify"),
        ([10, 200, 3000, 4000] * 10, "regress"),
        (list(range(10)) * 4, "regress"),
        ([0.5, 1.5] * 20, "regress"),
    ],
)
def test_the_task(values, task):
    assert nearkin.fit(np.random.default_rng(0).normal(size=(40, 2)), values, **QUICK).task == task


def test_labels_keep_their_spelling_and_type(tmp_path):
    (path := tmp_path / "churn.csv").write_text("x,left,code\n1.5,Yes,1\n2.5,Yes,1\n8.5,No,2\n9.5,No,2\n")
    assert nearkin.fit(path, "left", columns="x").predict({"x": 2})["prediction"].to_list() == ["Yes"]
    assert nearkin.fit(path, "code", columns="x").predict({"x": 9})["prediction"].to_list() == [2]
    for labels in (["1", "1", "2", "2"], ["yes", "yes", "no", "no"], [True, True, False, False]):
        model = nearkin.fit(np.array([[1.5], [2.5], [8.5], [9.5]]), labels)
        assert model.predict(np.array([[2.0]]))["prediction"].to_list() == labels[:1]
        assert model.probabilities(np.array([[2.0]])).columns == list(map(str, sorted(set(labels))))


def test_results_come_back_as_the_callers_kind_of_frame(houses):
    known = houses(20)
    frame = known.to_pandas().set_index(np.arange(100, 120))
    expected = nearkin.fit(known, "sold").predict(known.head(3))["prediction"].to_list()
    answers = nearkin.fit(frame, "sold").predict(frame.head(3))
    assert isinstance(answers, pd.DataFrame)
    assert (answers["prediction"].tolist(), answers.index.tolist()) == (expected, [100, 101, 102])
    assert isinstance(nearkin.fit(known.to_arrow(), "sold").predict(), pa.Table)
    assert nearkin.fit(known.to_dicts(), "sold").predict(known.head(3).to_dicts())["prediction"].to_list() == expected


def test_a_target_taken_from_the_frame_does_not_also_count_as_a_column(houses):
    frame = houses(20).to_pandas()
    assert "price" not in nearkin.fit(frame, frame["price"]).columns


def test_rows_without_names_may_leave_out_a_target_that_is_not_last():
    known = np.array([[10.5, 1, 100], [20.5, 2, 200], [30.5, 3, 300]])
    assert nearkin.fit(known, "x0", k=1).predict(np.array([[2, 200]]))["prediction"].to_list() == [20.5]


def test_rows_without_a_target_do_not_vote_but_are_answered():
    model = nearkin.fit(pl.DataFrame({"x": [1.0, 2, 3, 9], "y": ["a", None, "a", "b"]}), "y", k=1)
    assert any("1 row" in note and "will not vote" in note for note in model.notes)
    assert model.predict()["prediction"].to_list() == ["a", "a", "a", "a"]
    assert model.neighbors({"x": 2.1}, k=1)["row"].to_list() == [2]


def test_a_typed_row_with_some_columns_is_answered_by_a_fit_on_those(houses, caplog):
    known = houses(100).drop("sold")
    answer = nearkin.fit(known, "price").predict({"area": 90, "town": "Ash"})
    assert answer.equals(nearkin.fit(known, "price", columns=["area", "town"]).predict({"area": 90, "town": "Ash"}))
    assert "only area, town" in caplog.text
    with pytest.raises(nearkin.NearkinError, match="Did you mean 'area'"):
        nearkin.fit(known, "price", **QUICK).predict({"arae": 90})


def test_a_column_that_gives_the_target_away_is_pointed_out(houses):
    known = houses(200).with_columns(fee=pl.col("price") * 0.02, stage=pl.col("sold") + "!")
    for target, leaks in (("sold", {"price", "fee", "stage"}), ("price", {"fee"})):
        notes = [note for note in nearkin.fit(known, target, **QUICK).notes if "away" in note]
        assert {note.split("'")[1] for note in notes} == leaks


@pytest.mark.parametrize("scale", ["standard", "auto"])
def test_50000_levels_do_not_take_rows_times_levels_of_memory(scale):
    rng = np.random.default_rng(0)
    known = pl.DataFrame(
        {"code": [f"c{n // 2}" for n in range(100_000)], "x": (x := rng.normal(size=100_000)), "y": x > 0}
    )
    tracemalloc.start()
    try:
        answers = nearkin.fit(known, "y", scale=scale, k=5).predict(known.head(50))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6
    assert (answers["prediction"] == known["y"].head(50)).mean() > 0.9


def test_masses_of_identical_rows_vote_as_one():
    rng = np.random.default_rng(0)
    known = pl.DataFrame({"a": rng.choice(["p", "q"], 60_000), "y": rng.random(60_000) < 0.3})
    model = nearkin.fit(known, "y", k=5, **QUICK)
    assert model.probabilities({"a": "p"})["True"][0] == pytest.approx(known.filter(a="p")["y"].mean())
    assert len(str(model.explain({"a": "p"})[0]).splitlines()) < 30
    assert not model.predict()["prediction"].any()


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("target", ["only", 2.5])
def test_one_row_or_one_answer(houses, rows, target):
    model = nearkin.fit(houses(rows).with_columns(y=pl.lit(target)), "y")
    assert model.predict(houses(3, seed=1))["prediction"].to_list() == [target] * 3
    assert len(model.predict(houses(3).clear())) == 0


def test_a_model_survives_pickling(houses):
    model, new = nearkin.fit(houses(60), "sold"), houses(5, seed=1)
    assert pickle.loads(pickle.dumps(model)).predict(new).equals(model.predict(new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "prise"}, "Did you mean 'price'"),
        ({"target": [1, 2]}, "each of the 20 rows"),
        ({"k": 21}, "only 20 known rows"),
        ({"k": 0}, "whole number"),
        ({"k": 2.5}, "whole number"),
        ({"scale": "standart"}, "Did you mean 'standard'"),
        ({"scael": "none"}, "Did you mean 'scale'"),
        ({"metric": "manhatan"}, "manhattan"),
        ({"ignore": ["aera"]}, "Did you mean 'area'"),
        ({"columns": ["price"]}, "cannot also be"),
        ({"kinds": {"area": "numbr"}}, "Did you mean 'number'"),
        ({"column_weights": {"area": -1}}, "from 0 up"),
        ({"row_weights": "noise"}, "from 0 up"),
        ({"balance": True}, "evens out classes"),
        ({"coverage": 90}, "between 0 and 1"),
        ({"target": "sold", "task": "regress"}, "not a number"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_options_get_clear_errors(houses, options, message):
    with pytest.raises(nearkin.NearkinError, match=message):
        nearkin.fit(houses(20), **{"target": "price"} | options)


def test_bad_rows_get_clear_errors_and_leave_the_model_whole(houses):
    model, new = nearkin.fit(houses(20), "price"), houses(3, seed=1)
    before, wild = model.predict(new), new.with_columns(area=float("inf"))
    for call, rows, message in (
        (model.predict, wild, "'area' holds inf"),
        (model.add, wild, "'area' holds inf"),
        (model.predict, new.rename({"area": "areas"}), "Did you mean 'areas'"),
        (model.add, new.drop("price"), "no column 'price'"),
    ):
        with pytest.raises(nearkin.NearkinError, match=message):
            call(rows)
    assert model.predict(new).equals(before)
    with pytest.raises(nearkin.NearkinError, match="no target"):
        nearkin.fit(houses(20)).predict(new)
