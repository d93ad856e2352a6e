"""Tables with repeats, slips and long tails, and calls that are easy to get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin


def noisy(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    return pl.DataFrame({"x": x, "z": z, "c": rng.choice(list("pqr"), rows), "y": 3 * x + rng.normal(size=rows)})


def misses(model, new):
    return (model.predict(new)["prediction"] - new["y"]).abs()


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_repeated_rows_are_held_out_together(scale, tmp_path):
    known, new = noisy(300), noisy(1000, seed=1)
    doubled = pl.concat([known, known])
    nearkin.fit(doubled, "y", scale=scale).save(tmp_path / "m.nearkin")
    model = nearkin.load(tmp_path / "m.nearkin")
    model.add(new.head(2))
    answers = model.predict(new)
    assert new["y"].is_between(answers["low"], answers["high"]).mean() == pytest.approx(0.9, abs=0.05)
    assert (model.predict()["prediction"].head(600) - doubled["y"]).std() > 0.9
    voters = model.explain(rows=[0])[0].neighbors
    assert not {0, 300} & {voter.row for voter in voters}
    assert sum(voter.weight for voter in voters) == pytest.approx(1)
    assert nearkin.evaluate(doubled, "y", scale=scale, folds=2).scores["rmse"] > 0.9


def test_repeats_among_few_categories_are_real_cases():
    cells = np.random.default_rng(0).integers(3, size=(300, 3))
    labels = cells.sum(axis=1) % 2
    assert (nearkin.fit(cells, labels).predict()["prediction"].to_numpy() == labels).mean() > 0.98


def test_one_wild_target_spoils_only_its_surroundings():
    known, new = noisy(200), noisy(300, seed=1)
    known[0, "y"] = 1e9
    model = nearkin.fit(known, "y")
    assert misses(model, new).median() < 1.2
    (why,) = model.explain(known.head(1))
    assert why.neighbors[0].target == 1e9
    assert sum(v.weight * (v.target + v.adjustment) for v in why.neighbors) == pytest.approx(why.prediction)
    assert any("holds 1000000000" in note for note in model.notes)


def test_one_wild_cell_does_not_make_far_rows_usual():
    known = noisy(200)
    known[0, "x"] = 999_999
    assert nearkin.fit(known, "y").predict(noisy(5, seed=1).with_columns(x=500))["unusual"].all()


def test_a_long_tailed_target_is_right_in_proportion_at_its_low_end():
    known, new = (
        noisy(600, seed).with_columns(y=(pl.col("x") + pl.col("y") / 3 + pl.col("z")).exp()) for seed in (0, 1)
    )
    assert (nearkin.fit(known, "y").predict(new)["prediction"] / new["y"]).log().abs().median() < 0.35


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_targets_unit_may_be_extreme(unit):
    known, new = noisy(100), noisy(5, seed=1)
    scaled = nearkin.fit(known.with_columns(pl.col("y") * unit), "y").predict(new)["prediction"]
    np.testing.assert_allclose(scaled / unit, nearkin.fit(known, "y").predict(new)["prediction"], rtol=1e-6)


def test_a_few_rows_of_noise_give_little_confidence():
    rng = np.random.default_rng(0)
    fits = (nearkin.fit(rng.normal(size=(100, 8)), rng.permutation(100) % 2) for _ in range(10))
    assert np.mean([model.predict(rng.normal(size=(100, 8)))["confidence"].mean() for model in fits]) < 0.58


def test_added_levels_stay_apart():
    known = noisy(200).with_columns(pl.col("y") + 20 * (pl.col("c") == "p") - 20 * (pl.col("c") == "q"))
    model = nearkin.fit(known, "y", k=8)
    for level, y in (("up", 100.0), ("down", -100.0)):
        model.add(noisy(30, seed=1).with_columns(c=pl.lit(level), y=y))
    asked = pl.DataFrame({"x": 0.0, "z": 0.0, "c": ["up", "down"]})
    assert model.predict(asked)["prediction"].to_list() == pytest.approx([100, -100], abs=10)


def test_arrays_given_to_add_stand_in_for_the_columns():
    model, new = nearkin.fit(noisy(20), "y", k=2, weights="uniform", row_weights=np.full(20, 0.01)), noisy(1, seed=1)
    model.add(new.with_columns(y=None), target=[50.0])
    nearest = model.explain(new)[0].neighbors[0]
    assert (nearest.target, nearest.weight) == (50, pytest.approx(0.5))


def test_a_small_column_weight_quietens_a_learned_column():
    columns = nearkin.fit(noisy(200), "y", column_weights={"x": 1e-6}).inspect().columns
    assert columns.filter(column="x")["importance"].item() < 1e-6


def test_arrays_never_count_as_columns():
    frame = noisy(20).to_pandas().assign(w=np.arange(20) % 3 + 1.0)
    assert nearkin.fit(frame, frame["y"].to_numpy(), row_weights=frame["w"].to_numpy()).columns == ["x", "z", "c"]
    weighted = nearkin.fit(noisy(20), "y", row_weights=np.arange(20) + 0.5)
    assert nearkin.fit(weighted, row_weights=np.ones(20)).columns == ["x", "z", "c"]
    with pytest.raises(nearkin.NearkinError, match="another order"):
        nearkin.fit(frame.drop(columns="y"), frame["y"].sort_values())


def test_a_row_of_a_pandas_frame_is_one_row():
    frame = noisy(20).to_pandas()
    model = nearkin.fit(frame, "y")
    pd.testing.assert_frame_equal(model.predict(frame.iloc[0]), model.predict(frame.head(1)))


def test_a_mistyped_level_is_pointed_out(caplog):
    nearkin.fit(noisy(20), "y").predict({"x": 0, "z": 0, "c": "pp"})
    assert "'pp'" in caplog.text


def test_an_array_of_the_wrong_width_is_refused():
    with pytest.raises(nearkin.NearkinError, match="3 columns without names, not 2"):
        nearkin.fit(np.eye(2), ["a", "b"]).predict(np.ones((1, 3)))


def test_rows_are_picked_by_number_mask_or_slice():
    model = nearkin.fit(noisy(4), "y")
    for rows in ([2, 3], [False, False, True, True], slice(2, None)):
        assert model.predict(rows=rows).equals(model.predict().tail(2))
    with pytest.raises(nearkin.NearkinError, match="row numbers"):
        model.predict(rows=[1.7])


def test_rows_without_a_target_have_neighbours_too():
    known = noisy(4).with_columns(y=pl.Series([1.5, None, 2.5, 3.5]))
    assert nearkin.fit(known, "y").neighbors(k=1)["query"].to_list() == [0, 1, 2, 3]


def test_new_rows_on_the_same_grid_are_still_new_rows(tmp_path):
    (known := tmp_path / "jan.csv").write_text("order_id,size,sold\nA1,1,no\nA2,2,yes\nA3,5,no\n")
    (new := tmp_path / "feb.csv").write_text("order_id,size\nB1,1\nB2,2\nB3,5\n")
    assert nearkin.fit(known, "sold", k=1).predict(new)["prediction"].to_list() == ["no", "yes", "no"]


def test_saving_never_replaces_the_table(tmp_path):
    noisy(5).write_csv(path := tmp_path / "known.csv")
    with pytest.raises(nearkin.NearkinError, match="input"):
        nearkin.fit(path, "y").save(path)
    assert pl.read_csv(path).equals(noisy(5))


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10", "1.2"], ["$2", "$3"], ["15/02/2020", "16/02/2020"], [*"01234" * 40, "U"]]
)
def test_classes_keep_their_spelling(tmp_path, labels):
    pl.DataFrame({"x": np.arange(len(labels)) / 2, "y": labels}).write_csv(path := tmp_path / "known.csv")
    assert nearkin.fit(path, "y", task="classify", scale="none").classes == sorted(set(labels))


def test_a_kind_that_cannot_be_read_is_an_error(tmp_path):
    (path := tmp_path / "known.csv").write_text("day,word,y\n08/01/2020,red,a\n09/02/2020,blue,b\n")
    for options, message in (
        ({"kinds": {"day": "date"}}, "date-order"),
        ({"kinds": {"word": "number"}, "ignore": "day"}, "'red'"),
    ):
        with pytest.raises(nearkin.NearkinError, match=message):
            nearkin.fit(path, "y", **options)


def test_periods_and_intervals_survive_the_way_through_arrow():
    months = pd.period_range("2020-01", periods=4, freq="M")
    known = pa.table(pd.DataFrame({"month": months, "band": pd.cut([1, 2, 8, 9], 2), "y": list("aabb")}))
    assert nearkin.fit(known, "y", k=1).predict()["prediction"].to_pylist() == list("aabb")
