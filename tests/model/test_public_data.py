"""Published figures, and the right defaults on real tables."""

import numpy as np
import polars as pl
import pytest

import nearkin

TEXTBOOK = {"scale": "none", "weights": "uniform", "ties": "first"}
DIGITS_RIGHT = {
    "optdigits": [1761, 1750, 1758, 1754, 1759, 1757, 1755, 1755, 1756, 1753, 1759],
    "pendigits": [3419, 3406, 3421, 3416, 3414, 3413, 3412, 3412, 3409, 3410, 3405],
}


def digits_right(data, name, **options):
    known, new = (nearkin.read(data / f"published/{name}_{part}.csv.gz") for part in ("train", "test"))
    return (nearkin.fit(known, "digit", **options).predict(new)["prediction"] == new["digit"]).sum()


@pytest.mark.parametrize("name", DIGITS_RIGHT)
def test_the_digits_as_published_by_alpaydin_and_others(data, name):
    assert [digits_right(data, name, k=k, **TEXTBOOK) for k in range(1, 12)] == DIGITS_RIGHT[name]


def test_the_default_beats_every_unscaled_k_on_optdigits(data):
    assert digits_right(data, "optdigits") > max(DIGITS_RIGHT["optdigits"])


def test_the_stock_market_as_in_an_introduction_to_statistical_learning(data):
    days = nearkin.read(data / "published/smarket.csv.gz")
    known, new = days.filter(pl.col("Year") < 2005), days.filter(pl.col("Year") == 2005)
    predicted = nearkin.fit(known, "Direction", columns=["Lag1", "Lag2"], k=1, **TEXTBOOK).predict(new)["prediction"]
    counts = {(said, right): int(((predicted == said) & ((predicted == new["Direction"]) == right)).sum())
              for said in ("Down", "Up") for right in (True, False)}  # fmt: skip
    assert counts == {("Down", True): 43, ("Down", False): 58, ("Up", True): 83, ("Up", False): 68}


@pytest.fixture(scope="module")
def ames(data):
    return nearkin.read(data / "tables/ames.csv.gz")


def test_a_few_prices_are_amounts(ames):
    assert nearkin.fit(ames.filter(Neighborhood="NPkVill"), "price").task == "regress"


def test_identifiers_are_left_out_but_distinct_measures_are_not(ames, data):
    assert {"Order", "PID"} <= nearkin.fit(ames).decided.left_out.keys()
    assert "id" in nearkin.fit(data / "tables/breast_cancer_wdbc.csv.gz").decided.left_out
    assert "area" in nearkin.fit(ames.unique("area", maintain_order=True).head(30), "price").columns


def test_no_pool_is_at_0_from_no_pool(ames):
    assert nearkin.fit(ames, columns=["Pool.QC"]).neighbors({"Pool.QC": None}, k=1)["distance"][0] == 0


def test_labels_that_differ_by_case(data, tmp_path):
    assert {"hid", "hId"} <= set(nearkin.fit(data / "tables/vowel.csv.gz", "Class", scale="standard").classes)
    churn = pl.read_csv(data / "tables/telco_churn.csv.gz", infer_schema=False)
    churn[int(np.argmax(churn["Churn"] == "Yes")), "Churn"] = "yes"
    churn.write_csv(path := tmp_path / "churn.csv")
    model = nearkin.fit(path, "Churn", scale="standard")
    assert model.classes == ["No", "Yes"]
    assert any("'yes'" in note for note in model.notes)


def test_the_known_file_as_new_rows_gets_honest_answers(data):
    path = data / "tables/telco_churn.csv.gz"
    assert 0.77 < (nearkin.fit(path, "Churn").predict(path)["prediction"] == pl.read_csv(path)["Churn"]).mean() < 0.82
