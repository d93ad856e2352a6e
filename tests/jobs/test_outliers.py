import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin


def test_duplicates_inflate_no_score():
    found = nearkin.outliers({"x": [5, 5, 5, 5, 5.1, 5.2, 5.3, 5.4, 60]}, k=3)
    assert found["outlier"].to_list() == [False] * 8 + [True]
    assert found["score"][:8].max() < 2 < found["score"][8]


def test_copies_change_no_other_score_and_a_crowd_is_not_odd(houses):
    table = houses(150)
    table[7, "area"] = 5000
    alone = nearkin.outliers(table)
    twice, crowd = (nearkin.outliers(pl.concat([table, table[[7] * copies + [3] * 10]])) for copies in (1, 50))
    assert np.allclose(twice["score"][:150], alone["score"])
    assert twice["outlier"][7]
    assert not crowd["outlier"][7]


def test_the_reason_names_the_columns(houses):
    table = houses(300)["area", "town", "price"]
    table[5, "area"], table[9, "price"] = 900, -900
    found = nearkin.outliers(table)
    assert set(found["score"].arg_sort()[-2:]) == {5, 9}
    assert found["reason"][5].startswith("area (9")
    assert found["reason"][9].startswith("price (9")
    assert found.filter("outlier")["reason"].null_count() == 0


@pytest.mark.parametrize("width", [1, 2, 5, 20])
def test_few_ordinary_rows_are_flagged_and_a_wild_one_is(width):
    rows = np.random.default_rng(0).normal(size=(1000, width))
    rows[0, 0] = 9
    flags = nearkin.outliers(rows)["outlier"]
    assert flags[0]
    assert flags.mean() < 0.025


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_new_rows_are_judged_each_on_its_own(houses, metric):
    known = houses(200).drop("noise", "sold").to_pandas()
    new = pd.concat([known[1:2], known[2:3].assign(area=4000.0)]).set_axis(["usual", "vast"])
    found = nearkin.outliers(known, new, metric=metric)
    assert found["outlier"].to_dict() == {"usual": False, "vast": True}
    assert found["reason"]["vast"].startswith("area")
    assert nearkin.outliers(known, new[:1], metric=metric)["score"].iloc[0] == found["score"].iloc[0]
    assert nearkin.outliers(known, new, metric=metric, threshold=0.01)["outlier"].all()


def test_order_and_units_change_nothing(houses):
    table, order = houses(120)["town", "garden", "sold", "age"], np.random.default_rng(0).permutation(120)
    found = nearkin.outliers(table)[order]
    again = nearkin.outliers(table[order, ::-1].with_columns(pl.col("age") * 12), threads=1)
    assert np.allclose(again["score"], found["score"])
    assert again["outlier", "reason"].equals(found["outlier", "reason"])


def test_tiny_tables():
    assert nearkin.outliers({"x": [1.5, 1.5]})["outlier"].to_list() == [False, False]
    assert nearkin.outliers({"x": [1.5, 2.5]})["score"].to_list() == [1, 1]
    with pytest.raises(nearkin.NearkinError, match="only 2 distinct rows"):
        nearkin.outliers({"x": [1, 1, 2]}, k=2)


@pytest.mark.parametrize("job", [nearkin.outliers, nearkin.pairs, nearkin.impute])
def test_a_file_given_twice_is_not_compared_with_itself(examples, job):
    assert job(examples / "homes.csv", examples / "homes.csv").equals(job(examples / "homes.csv"))


def test_rows_entered_twice_do_not_make_an_identifier_count():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 2))).with_row_index("id")
    assert nearkin.outliers(pl.concat([table, table[:10]]))[:60].equals(nearkin.outliers(table))
