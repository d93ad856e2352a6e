import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin


def grid(rows, seed=0):
    x, y, shop = np.random.default_rng(seed).integers(0, 9, (3, rows))
    return pl.DataFrame({"x": x, "y": y, "shop": shop})


def test_every_pair_is_counted_once(examples):
    assert len(nearkin.pairs(examples / "fruit.csv", top=100)) == 15
    assert len(nearkin.pairs(np.random.default_rng(0).random((1000, 2)), top="all")) == 499_500
    assert nearkin.pairs({"x": [1.5]}).is_empty()


@pytest.mark.parametrize("two", [False, True])
@pytest.mark.parametrize(
    "asked",
    [
        {"top": 7},
        {"top": 2000},
        {"max_distance": 1},
        {"top": 300, "same": "shop"},
        {"top": 300, "different": "shop", "where": "x>2"},
        {"max_distance": 1.5, "where": "x>20"},
    ],
)
def test_the_closest_pairs_equal_comparing_all(two, asked):
    table, other = grid(260), grid(90, 1) if two else None
    second = other if two else table
    distances = cdist(table["x", "y"].to_numpy(), second["x", "y"].to_numpy())
    allowed = (distances <= asked.get("max_distance", np.inf)) & (two or np.triu(np.ones(distances.shape, bool), 1))
    if "same" in asked or "different" in asked:
        allowed &= (table["shop"].to_numpy()[:, None] == second["shop"].to_numpy()) == ("same" in asked)
    if "where" in asked:
        meets = table["x"].to_numpy() > int(asked["where"][2:])
        allowed &= meets[:, None] & (two or meets)
    wanted = sorted((distances[pair], *pair) for pair in zip(*np.nonzero(allowed), strict=True))[: asked.get("top")]
    found = nearkin.pairs(table, other, ignore="shop", scale="none", **asked)
    assert found["distance", "first", "second"].rows() == wanted


def test_copies_are_found_and_mostly_empty_rows_are_not(examples):
    found = nearkin.pairs(examples / "customers.csv", top=4, groups=True)
    assert set(found["first", "second", "group"].rows()) == {(0, 11, 1), (0, 4, 1), (4, 11, 1), (1, 6, 2)}
    assert found.filter(first=1)["differences"].item() == "phone (100%), name"
    assert found.filter(first=1)["id_first", "id_second"].row(0) == ("C-102", "C-107")


def test_two_shared_gaps_match_unless_the_rows_are_mostly_empty():
    full = np.random.default_rng(0).normal(size=(30, 5))
    full[:2] = [1, 2, 3, 4, np.nan]
    full[2] = full[3] + 0.1
    full[4:10, 1:], full[4:10, 0], full[10:12] = np.nan, 0.5, np.nan
    found = nearkin.pairs(pl.DataFrame(full), top="all")
    assert found["first", "second"].rows()[:2] == [(0, 1), (2, 3)]
    assert found["distance"][0] == 0
    assert found.filter(first=4, second=5)["distance"].item() == pytest.approx(8**0.5)  # As two rows at random.
    between = nearkin.pairs(pl.DataFrame(full), pl.DataFrame(full[[4, 10, 20]] + 0.01), top=1)
    assert between["first", "second"].row(0) == (20, 2)


def test_order_and_units_change_nothing(houses):
    table, order = houses(80), np.random.default_rng(0).permutation(80)
    found = nearkin.pairs(table, top=20)
    changed = table[order, ::-1].with_columns(pl.col("area") * 10.764)
    again = nearkin.pairs(changed, top=20, threads=1)
    assert np.allclose(again["distance"], found["distance"])
    assert again["differences"].equals(found["differences"])
    assert np.sort(order[again["first", "second"].to_numpy()]).tolist() == found["first", "second"].to_numpy().tolist()


def test_two_tables_share_some_columns_and_come_back_as_given():
    ours = pd.DataFrame({"name": ["Ann Lee", "Bob Stone", "Cy Young"], "debt": [1, 5, 9]})
    found = nearkin.pairs(ours, pd.DataFrame({"name": ["bob ston", "Di Fox"], "city": ["a", "b"]}), top=1)
    assert found.columns[4:].tolist() == ["name_first", "name_second", "debt_first", "city_second"]
    assert found.iloc[0, 4:].tolist() == ["Bob Stone", "bob ston", 5, "a"]


def test_a_model_lends_its_distance(houses):
    model = nearkin.fit(houses(100).drop("sold"), "price")
    closest = model.neighbors(k=1).sort("distance").row(0, named=True)
    assert nearkin.pairs(model, top=1).row(0)[:3] == (closest["query"], closest["row"], closest["distance"])


def test_too_many_pairs_are_refused():
    with pytest.raises(nearkin.NearkinError, match="millions"):
        nearkin.pairs(np.zeros((6000, 1)), top="all")


PEOPLE = ["Ann Lee", "Bob Raymond", "Ann Lea", "Cy Twombly", "Dee Okafor", "Eli Stern"]


def test_rows_of_dashes_are_not_duplicates():
    table = {name: [f"{person}{end}" for person in PEOPLE] + ["-", "-"] for name, end in (("who", ""), ("mail", "@x"))}
    assert nearkin.pairs(table, top=1)["first", "second"].rows() == [(0, 2)]
    assert nearkin.pairs(table, top=1)["differences"][0].count("%") == 2


def test_letters_with_strokes_match_their_plain_spellings():
    table = {"who": [*PEOPLE, "Łukasz Strauß-Ørn", "LUKASZ STRAUSS ORN"]}
    assert nearkin.pairs(table, top=1)["first", "second", "distance"].rows() == [(6, 7, 0)]
