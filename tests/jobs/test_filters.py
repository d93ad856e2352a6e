"""Filters, against fitting on just the rows that they let through."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin.feedback import collecting

PLAIN = {"scale": "none", "columns": ["x", "y"]}


def shops(rows, towns, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 12, (2, rows))  # So there are ties, and identical rows in different towns.
    town, owner = (pl.Series(rng.integers(0, count, rows)).cast(pl.String) for count in (towns, 3))
    return pl.DataFrame({"x": x, "y": y, "town": "T" + town, "owner": "O" + owner, "takings": rng.normal(size=rows)})


def oracle(known, new, where=None, same=(), different=(), max_distance=np.inf):
    """Every distance, endless where a filter strikes it out."""
    asked = known if new is None else new
    distances = cdist(asked["x", "y"].to_numpy(), known["x", "y"].to_numpy())
    for name in [*same, *different]:
        distances[(asked[name].to_numpy()[:, None] == known[name].to_numpy()) != (name in same)] = np.inf
    if where is not None:
        distances[:, ~known.select(where).to_series().to_numpy()] = np.inf
    if new is None:
        np.fill_diagonal(distances, np.inf)
    return np.where(distances > max_distance, np.inf, distances)


FILTERS = [
    {"same": ["town"]},
    {"different": ["town"]},
    {"different": ["town", "owner"], "max_distance": 1},
    {"same": ["owner"], "different": ["town"], "where": pl.col("takings") > 1},
    {"same": ["town", "owner"], "max_distance": 3},
    {"max_distance": 0},
]


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize(("towns", "own"), [(2, True), (150, True), (150, False)])
def test_neighbours_are_the_nearest_that_pass(filters, towns, own):
    known, new = shops(500, towns), None if own else shops(200, towns + 9, 1)
    distances = oracle(known, new, **filters)
    wanted = [
        (query, rank, row, own[row])
        for query, own in enumerate(distances)
        for rank, row in enumerate(np.argsort(own, kind="stable")[:4], 1)
        if own[row] < np.inf
    ]
    assert nearkin.fit(known, **PLAIN).neighbors(new, 4, **filters)[:, :4].rows() == wanted


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("own", [True, False])
def test_the_vote_is_of_the_nearest_that_pass(filters, own):
    known, new = shops(400, 60), None if own else shops(100, 70, 1)
    model = nearkin.fit(known, "takings", k=3, weights="uniform", **PLAIN)
    wanted = []
    for distances in oracle(known, new, **filters):
        edge = np.sort(distances)[2]
        inside, tied = distances < edge, (distances == edge) & (edge < np.inf)
        weights = inside + tied * (3 - inside.sum()) / max(tied.sum(), 1)
        wanted.append(np.average(known["takings"], weights=weights) if weights.any() else np.nan)
    answers = model.predict(new, **filters)["prediction"]
    assert np.allclose(answers.to_numpy(), wanted, equal_nan=True)
    assert answers.null_count() == np.isnan(wanted).sum()
    for explanation, answer in zip(model.explain(new, rows=range(12), **filters), answers, strict=False):
        assert explanation.prediction == pytest.approx(answer)
        assert sum(voter.weight * voter.target for voter in explanation.neighbors) == pytest.approx(answer or 0)


def test_a_row_without_voters_has_an_empty_answer_and_a_note(houses):
    known = houses(120).drop("price")
    model, new = nearkin.fit(known, "sold"), known[1:3].with_columns(town=pl.Series(["Ash", "Nowhere"]))
    with collecting() as notes:
        answers = model.predict(new, same="town", probabilities=True)
    assert None not in answers.row(0)
    assert answers.row(1) == (None, None, True, None, None, None)
    assert any("1 row with no voter" in note for note in notes)
    first, second = model.explain(new, same="town")
    assert {known["town"][voter.row] for voter in first.neighbors} == {"Ash"}
    assert (second.prediction, second.neighbors, len(second.to_frame())) == (None, [], 0)
    assert "no answer" in str(second)
    assert model.predict(where="area < 0")["prediction"].null_count() == len(known)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ("area >= 90.5", pl.col("area") >= 90.5),
        ("TOWN = ash", pl.col("town") == "Ash"),
        ("town != 'Ash'", pl.col("town").ne_missing("Ash")),
        ("age=", pl.col("age").is_null()),
        ("garden=yes", pl.col("garden")),
        (["listed<2024-06-01", "age>30"], (pl.col("listed") < datetime.date(2024, 6, 1)) & (pl.col("age") > 30)),
        ({"town": ["Ash", "Elm"], "garden": False}, pl.col("town").is_in(["Ash", "Elm"]) & ~pl.col("garden")),
        (np.arange(60) % 2 == 0, pl.int_range(60) % 2 == 0),
    ],
)
def test_conditions(houses, where, wanted):
    known = houses(60)
    found = nearkin.fit(known).neighbors(known.head(1), k=60, where=where)
    assert sorted(found["row"]) == known.select(wanted).to_series().arg_true().to_list()


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"where": "area"}, "not a condition"),
        ({"where": "aera<3"}, "Did you mean 'area'"),
        ({"where": "area<big"}, "plain number"),
        ({"where": "town<Elm"}, "needs a number"),
        ({"where": [True]}, "30 booleans"),
        ({"where": pl.col("nothing") > 1}, "cannot be used"),
        ({"same": "twon"}, "Did you mean 'town'"),
        ({"max_distance": -1}, "from 0 up"),
        ({"smae": "town"}, "Did you mean 'same'"),
    ],
)
def test_bad_filters(houses, filters, message):
    with pytest.raises(nearkin.NearkinError, match=message):
        nearkin.fit(houses(30)).neighbors(**filters)


def test_id_names_rows_and_does_not_count(examples):
    model = nearkin.fit(examples / "homes.csv", "price", id="ref", scale="standard", k=2)
    assert "ref" not in model.columns
    assert model.neighbors(examples / "new_homes.csv", 1)["query_ref"].to_list() == ["N1", "N2"]
    explanation = model.explain(examples / "new_homes.csv")[0]
    assert f"(H{explanation.neighbors[0].row + 1:02})" in str(explanation)


SALES = pd.DataFrame(
    {
        "town": list("AABBCC"),
        "rate": np.float32([0.1, 0.1, 0.2, 0.3, 0.3, 0.4]),
        "rooms": pd.array([1, 2, None, 4, 5, 6]),
        "day": pd.date_range("2024-01-01", periods=6, tz="Asia/Tokyo"),
    },
    index=[5, 3, 1, 0, 2, 4],
)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        (SALES.sort_index()["town"] == "A", [0, 1]),
        (SALES["rooms"] > 1, [1, 3, 4, 5]),
        ([SALES["rooms"] > 1, "town=C"], [4, 5]),
        ({"town": SALES["town"][:3].unique()}, [0, 1, 2, 3]),
        ({"rooms": range(2, 5)}, [1, 3]),
        ("rate=0.1", [0, 1]),
        ("rate<=0.3", [0, 1, 2, 3, 4]),
        ("day>=2024-01-03", [2, 3, 4, 5]),
        ({"day": SALES["day"].iloc[2]}, [2]),
    ],
)
def test_conditions_mean_what_they_do_in_pandas(where, wanted):
    assert sorted(nearkin.fit(SALES).neighbors(SALES.head(1), k=6, where=where)["row"]) == wanted


def test_a_level_that_no_row_has_is_pointed_out(houses):
    with collecting() as notes:
        assert nearkin.pairs(houses(30), where="town=Ashh").is_empty()
    assert any("has 'Ashh' in 'town'. Did you mean 'Ash'" in note for note in notes)


def test_columns_may_be_named_by_numbers():
    table = pd.DataFrame([[0, 1.0], [1, 1.1], [0, 5.0], [1, np.nan]])
    assert nearkin.pairs(table, same=0)["first"].sort_values().tolist() == [0, 1]
    assert not nearkin.impute(table, fill=[1])[1].hasnans


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_intervals_hold_under_filters(houses, scale):
    model, new = nearkin.fit(houses(800), "price", ignore="sold", scale=scale), houses(2000, seed=1)
    for filters in ({"where": "area < 60"}, {"different": "town", "where": pl.col("garden")}, {"same": "age"}):
        answers = model.predict(new, **filters)
        assert 0.87 < new["price"].is_between(answers["low"], answers["high"]).mean() < 0.93
        assert model.explain(new[1], **filters)[0].interval == answers["low", "high"].row(1)
