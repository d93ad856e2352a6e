"""Times of day, yes and no, "none", and constants, from the file to the answer."""

from datetime import time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin import NearkinError


def spelt(minutes):
    return [f"{(at // 60 + 11) % 12 + 1}:{at % 60:02} {'AM' if at < 720 else 'PM'}" for at in minutes]


@pytest.fixture
def shifts():
    minutes = np.random.default_rng(0).integers(0, 1440, 400)
    return pl.DataFrame({"at": spelt(minutes), "shift": np.where((minutes < 360) | (minutes >= 1320), "night", "day")})


def test_midnight_is_like_any_other_time():
    model = nearkin.fit({"at": [f"{hour}:00" for hour in range(24)]}, scale="none")
    for asked, rows in {"23:50": [0, 23, 1], "0:40": [1, 0, 2], "12:10 PM": [12, 13, 11]}.items():
        assert model.neighbors({"at": asked}, k=3)["row"].to_list() == rows
    assert model.neighbors({"at": time(23, 50)}, k=1)["distance"].item() == pytest.approx(1 / 6, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"metric": "gower"}])
def test_unseen_times_are_answered_by_those_around_them(shifts, options, tmp_path):
    nearkin.fit(shifts, "shift", **options).save(tmp_path / "model")
    model, new = nearkin.load(tmp_path / "model"), {"at": ["23:59:30", "00:00:30", "03:33:30", "07:00:30", "14:00:30"]}
    assert model.predict(new)["prediction"].to_list() == ["night"] * 3 + ["day"] * 2
    assert model.neighbors({"at": "9:00"}, k=1, where="at>=17:00")["row"].len() == 1
    assert "hours" in str(model.explain(new)[0])


def test_the_learned_dial_is_closed(shifts):
    model = nearkin.fit(shifts, "shift")
    places = model.transform({"at": spelt(range(1440))}).to_numpy()
    steps = np.linalg.norm(places - np.roll(places, 1, axis=0), axis=1)
    assert steps.max() < 0.02 * np.linalg.norm(places - places[0], axis=1).max()


def test_times_can_still_be_levels_or_amounts():
    table = {"at": ["9:30", "10:00", "11:15"] * 4, "lap": [f"1:{at}" for at in range(20, 32)], "n": [1.5, 2.5, 3.5] * 4}
    assert nearkin.fit(table, "at").predict({"lap": "1:21", "n": 2.5})["prediction"].item() in table["at"]
    ordered = nearkin.fit(table, columns="at", kinds={"at": ["9:30", "11:15", "10:00"]}, scale="none")
    assert ordered.transform({"at": "11:15"}).item() == 1
    laps = nearkin.fit(table, "lap", kinds={"lap": "number"}, task="regress", k=12, scale="none", weights="uniform")
    assert laps.predict({"at": "9:30", "n": 1})["prediction"].item() == pytest.approx(85.5)
    with pytest.raises(NearkinError, match="--kinds lap=number"):
        nearkin.fit(table, "lap", task="regress")


def test_filled_times_are_spelt_like_the_others():
    x = np.arange(12) / 2
    table = pd.DataFrame({"x": x, "at": spelt([1430, 10] * 6), "lap": [f"{30 + at}:00" for at in range(12)]})
    table.loc[5, ["at", "lap"]] = None
    filled = nearkin.impute(table, k=2, scale="standard")
    assert (filled["at"][5], filled["lap"][5]) == ("11:50 PM", "35:00")
    typed = pl.DataFrame({"x": x, "at": [time(9)] * 5 + [None] + [time(9)] + [time(20)] * 5})
    assert nearkin.impute(typed, k=2)["at"][5] == time(9)


@pytest.mark.parametrize(
    ("word", "least", "is_left"), [("none", 0, True), ("Nil", 3, True), ("None", 1, True), ("None", 18, False)]
)
def test_none_is_not_filled_where_it_may_be_an_answer(word, least, is_left, caplog):
    table = {"x": np.arange(8) / 2, "children": [str(least + at) for at in range(6)] + [word, ""]}
    filled = nearkin.impute(table)["children"]
    assert filled[7].isdigit()
    assert (filled[6] == word, "write 0" in caplog.text) == (is_left, is_left)


def test_a_third_answer_is_taken_alone_as_it_is_in_company(caplog):
    model = nearkin.fit({"x": np.arange(6) / 2, "pets": ["Yes", "No"] * 3})
    alone = model.neighbors({"x": 1, "pets": "Maybe"}, k=6)
    assert "not being yes or no, first 'Maybe'" in caplog.text
    assert alone.equals(model.neighbors({"x": [1, 1], "pets": ["Maybe", "Yes"]}, k=6).head(6))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_yes_or_no_target_takes_a_third_class(from_file, tmp_path):
    table = pl.DataFrame({"x": np.arange(6) / 2, "will": ["Yes", "Yes", "YES", "No", "No", "No"]})
    table.write_csv(path := tmp_path / "known.csv")
    model = nearkin.fit(path if from_file else table, "will", k=1)
    model.add([{"x": 9, "will": "Maybe"}, {"x": -9, "will": "no"}])
    model.add({"x": 20}, target=["Never"])
    model.save(path := tmp_path / "model")
    model = nearkin.load(path)
    assert model.classes == ["Maybe", "Never", "No", "Yes"]
    assert model.predict({"x": [1, 9, -9, 20]})["prediction"].to_list() == ["Yes", "Maybe", "No", "Never"]


@pytest.mark.parametrize(
    ("usual", "same", "other"), [(230, 230.0, 231), (1e-9, 1e-9, 2e-9), ("ok", "OK", "bad"), (True, True, False)]
)
def test_a_new_row_that_breaks_a_constant_is_an_outlier(usual, same, other):
    known = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 5))).with_columns(state=pl.lit(usual))
    new = pl.DataFrame(np.zeros((3, 5))).with_columns(state=pl.Series([same, other, None]))
    scores = nearkin.outliers(known, new)
    assert scores["outlier"].to_list() == [False, True, False]
    assert scores["reason"][1].startswith("state (")
    assert not nearkin.outliers(known, new, ignore="state")["outlier"].any()


def test_mahalanobis_takes_categories_and_gaps(houses):
    """It does not depend on the coding, so dummies with one level dropped are an oracle."""
    table = houses(80).select("area", "town", "garden", "age", twice=2 * pl.col("area"))
    model = nearkin.fit(table, metric="mahalanobis")
    gaps = table.drop("twice").with_columns(pl.col("age").fill_null(0), unknown=pl.col("age").is_null())
    vectors = gaps.to_dummies("town", drop_first=True).cast(pl.Float64).to_numpy()
    expected = cdist(vectors, vectors, "mahalanobis", VI=np.linalg.inv(np.cov(vectors.T)))
    assert model.neighbors(k=3)["distance"].to_numpy() == pytest.approx(np.sort(expected)[:, 1:4].ravel())
    assert model.neighbors(table[:1].with_columns(town=pl.lit("Fir")), k=1)["distance"].item() > 0
    assert nearkin.evaluate(houses(80).drop("price"), "sold", metric="mahalanobis").scores["accuracy"] > 0.4


def test_one_row_may_hold_a_length_of_time():
    table = pd.DataFrame({"took": pd.to_timedelta([1.5, 5, 30], unit="h"), "x": 1.0})
    model = nearkin.fit(table)
    assert model.neighbors(table.iloc[2], k=1)["row"].item() == 2
    assert model.neighbors({"took": timedelta(hours=4)}, k=1)["row"].item() == 1


@pytest.mark.parametrize(("cells", "filled"), [(["€1.5M", "€500K"], "€1000000"), (["50,- €", "70,- €"], "60 €")])
def test_a_filled_sum_of_money_is_written_out(cells, filled):
    table = {"x": [0.5, 1.5, 1.0], "worth": [*cells, None]}
    assert nearkin.impute(table, k=2, scale="standard")["worth"][2] == filled
