"""Small cases that can be checked by hand."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from pytest import approx  # noqa: PT013

import nearkin

PLAIN = {"scale": "none", "weights": "uniform"}


def answer(model, row):
    return model.predict(row).row(0, named=True)


@pytest.mark.parametrize(("other", "expected"), [([5, 7], 5), ([6, 3], 4)])
def test_distance_is_the_same_in_either_direction(other, expected):
    assert nearkin.distance([2, 3], other) == nearkin.distance(other, [2, 3]) == expected


def test_grams_drown_the_other_columns_and_it_is_said(examples):
    model = nearkin.fit(examples / "fruit.csv", "fruit", k=6, **PLAIN)
    (explanation,) = model.explain(examples / "mystery.csv")
    (orange,) = (neighbor for neighbor in explanation.neighbors if neighbor.row == 1)
    assert orange.distance**2 == approx(625.1609)
    assert round(100 * orange.shares["weight"], 2) == 99.97
    assert "'weight' makes up" in str(explanation)
    assert any("'weight' makes up" in note for note in model.notes)
    assert not any("makes up" in note for note in nearkin.fit(examples / "fruit.csv", "fruit").notes)


@pytest.mark.parametrize("k", ["auto", 1, 3])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scale": "none"}, "apple"),
        ({}, "orange"),
        ({"scale": "standard"}, "orange"),
        ({"scale": "range"}, "orange"),
        ({"scale": "none", "columns": ["orangeness"]}, "orange"),
        ({"scale": "none", "ignore": ["weight", "diameter"]}, "orange"),
    ],
)
def test_the_mystery_fruit(examples, options, expected, k):
    model = nearkin.fit(examples / "fruit.csv", "fruit", k=k, **options)
    assert answer(model, examples / "mystery.csv")["prediction"] == expected


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_three_circles_outvote_a_triangle(options):
    known = {"x": [2.7, 2.9, 3.3, 3.4], "shape": ["circle", "circle", "circle", "triangle"]}
    got = answer(nearkin.fit(pl.DataFrame(known), "shape", k=4, **options), {"x": 0})
    assert (got["prediction"], got["confidence"]) == ("circle", 0.75)


@pytest.mark.parametrize(
    ("scale", "expected"), [("range", 0.5), ("none", 100), ("standard", 25 / 6875**0.5), ("robust", 0.4)]
)
def test_scales(scale, expected):
    model = nearkin.fit(pl.DataFrame({"x": [0, 0, 100, 200]}), scale=scale)
    assert model.transform({"x": 100})["x"][0] == approx(expected)
    assert model.transform(pl.DataFrame({"x": [100.0, 1e6]}))["x"][0] == approx(expected)


def test_categories_are_one_hot_and_an_unseen_one_is_equally_far_from_all():
    model = nearkin.fit(pl.DataFrame({"shape": ["square", "round", "round"]}))
    assert model.transform().to_dict(as_series=False) == {"shape=round": [0, 1, 1], "shape=square": [1, 0, 0]}
    assert model.neighbors({"shape": "oval"}, k=3)["distance"].to_list() == approx([2**0.5] * 3)


def test_a_blank_category_is_a_level_of_its_own():
    model = nearkin.fit(pl.DataFrame({"pool": ["good", None, "fair", None]}))
    found = model.neighbors({"pool": None}, k=3)
    assert (found["row"].to_list(), found["distance"].to_list()) == ([1, 3, 0], approx([0, 0, 2**0.5]))


def test_ordered_levels_booleans_and_dates_lie_on_lines():
    days = [dt.date(2024, 1, day) for day in (1, 11, 21)]
    known = pl.DataFrame({"size": ["L", "S", "M"], "ripe": [True, False, True], "picked": days})
    model = nearkin.fit(known, scale="range", kinds={"size": ["S", "M", "L"]})
    assert model.transform().rows() == [(1, 1, 0), (0, 0, 0.5), (0.5, 1, 1)]
    with pytest.raises(nearkin.NearkinError, match=r"'size'.*'XL'"):
        model.transform({"size": "XL", "ripe": True, "picked": days[0]})


@pytest.mark.parametrize("scale", ["auto", "standard", "robust", "range", "none"])
@pytest.mark.parametrize("ordinary", [8, 200])
def test_an_emptier_row_does_not_win(scale, ordinary):
    rows = np.r_[
        [[1, np.nan, np.nan, np.nan], [1.1, 2, 3, 4]], np.random.default_rng(0).normal([1, 2, 3, 4], 2, (ordinary, 4))
    ]
    model = nearkin.fit(rows, np.nansum(rows, axis=1), scale=scale)
    assert model.neighbors(np.array([[1, 2, 3, 4]]), k=1)["row"][0] == 1


def test_a_gap_costs_a_typical_difference_even_where_no_known_row_has_one():
    known = pl.DataFrame({"a": [1.0, 2, 3, 4, 5], "b": [0.0, 0, 0, 0, 1]})
    found = nearkin.fit(known).neighbors({"a": None, "b": 0}, k=1)
    assert (found["row"][0], found["distance"][0]) == (2, approx(1))


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("labels", [("cat", "dog"), ("zcat", "dog")])
def test_rows_tied_for_the_last_place_share_it(flip, labels):
    def model(labels, flip):
        known = pl.DataFrame({"x": [7, 13], "pet": labels})
        return nearkin.fit(known.reverse() if flip else known, "pet", k=1)

    assert model(labels, flip).probabilities({"x": 10}).row(0) == (0.5, 0.5)
    first = answer(model(("cat", "dog"), False), {"x": 10})["prediction"]
    assert answer(model(labels, flip), {"x": 10})["prediction"].removeprefix("z") == first


@pytest.mark.parametrize("far", ["far", "zfar"])
def test_a_tied_vote_goes_to_the_nearer_class(far):
    model = nearkin.fit(pl.DataFrame({"x": [1, 9], "y": ["near", far]}), "y", k=2, weights="uniform")
    assert answer(model, {"x": 2})["prediction"] == "near"


def test_a_vote_tied_in_distance_too_goes_to_the_larger_class():
    known = pl.DataFrame({"x": [7, 13, 50], "y": ["a", "b", "b"]})
    assert answer(nearkin.fit(known, "y", k=2, **PLAIN), {"x": 10})["prediction"] == "b"


def test_ties_first_takes_the_earlier_row_and_then_the_smallest_label():
    known = pl.DataFrame({"x": [13, 7], "y": [10, 9]})
    assert answer(nearkin.fit(known, "y", k=1, ties="first", **PLAIN), {"x": 10})["prediction"] == 10
    assert answer(nearkin.fit(known, "y", k=2, ties="first", **PLAIN), {"x": 13})["prediction"] == 9


def test_exact_matches_take_the_whole_vote_under_distance_weights():
    model = nearkin.fit(pl.DataFrame({"x": [2, 2, 5], "y": [10, 20, 99]}), "y", k=3, weights="distance")
    assert answer(model, {"x": 2})["prediction"] == 15


def test_a_row_is_never_its_own_neighbour():
    found = nearkin.fit(pl.DataFrame({"x": [4, 4, 4, 9]})).neighbors(k=1)
    assert found["row"].to_list() == [1, 0, 0, 0]


def test_large_offsets_lose_nothing():
    known = pl.DataFrame({"t": 1.7e9 + np.r_[0, 5, 9, 20, 1000:1036]})
    found = nearkin.fit(known, scale="none").neighbors({"t": 1.7e9 + 8}, k=1)
    assert (found["row"][0], found["distance"][0]) == (2, 1)


def test_column_weights_multiply_differences():
    known = pl.DataFrame({"a": [0.0, 3], "b": [0.0, 1], "c": [5.0, 9]})
    model = nearkin.fit(known, scale="none", column_weights={"b": 4, "c": 0})
    assert model.neighbors(k=1)["distance"].to_list() == [5, 5]


def test_balance_gives_a_rare_class_an_equal_say():
    known = pl.DataFrame({"x": [0.0, 1, 2, 3], "y": ["common"] * 3 + ["rare"]})
    assert nearkin.fit(known, "y", k=4, balance=True, **PLAIN).probabilities({"x": 1}).row(0) == approx((0.5, 0.5))


def test_amounts_have_no_probabilities_to_add():
    model = nearkin.fit({"x": [1.0, 2.0, 3.0], "y": [1.5, 3.0, 4.5]}, "y", k=1, **PLAIN)
    assert model.predict({"x": 2.1}, probabilities=True).columns == ["prediction", "low", "high", "unusual"]
