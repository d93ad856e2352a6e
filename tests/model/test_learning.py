import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin
from nearkin.answers import Targets
from nearkin.learn.descent import occupancy
from nearkin.learn.network import HIDDEN, Network
from nearkin.learn.start import starts
from nearkin.space import Column, LearnedSpace
from nearkin.space.slots import locate


@pytest.fixture(scope="module", params=["price", "sold"])
def case(request, houses):
    target = request.param
    known, new = (houses(rows, seed).drop({"price", "sold"} - {target}) for seed, rows in enumerate((400, 600)))
    model = nearkin.fit(known, target)
    assert isinstance(model.decided.space, LearnedSpace)
    return known, new, target, model


def error(model, new):
    predicted, actual = model.predict(new)["prediction"], new[model.target]
    return (predicted != actual).mean() if model.task == "classify" else ((predicted - actual) ** 2).mean() ** 0.5


def test_learning_beats_scaling_and_finds_what_matters(case):
    known, new, target, model = case
    assert error(model, new) < 0.7 * error(nearkin.fit(known, target, scale="standard"), new)
    importance = dict(model.inspect().columns["column", "importance"].iter_rows())
    assert sum(importance.values()) == pytest.approx(1)
    assert importance["area"] > 3 * importance["noise"]


def test_order_threads_and_batches_change_nothing(case):
    known, new, target, model = case
    shuffled = known.sample(fraction=1, shuffle=True, seed=1).select(reversed(known.columns))
    assert nearkin.fit(shuffled, target, threads=1).predict(new).equals(model.predict(new))
    assert pl.concat(model.predict(new[row : row + 1]) for row in range(20)).equals(model.predict(new).head(20))


def test_names_and_units_change_nothing(case):
    known, new, target, model = case

    def disguised(table):
        table = table.with_columns(pl.col("area") * 10.7639, pl.col("age") / 7 + 273.15, pl.col("town").str.reverse())
        table = table.with_columns(pl.col("sold").str.reverse() if target == "sold" else pl.col("price") * 1.17)
        return table.rename({"area": "surface", "noise": "a"})

    answers = nearkin.fit(disguised(known), target).predict(disguised(new))
    undone = pl.col("prediction").str.reverse() if target == "sold" else pl.col("prediction", "low", "high") / 1.17
    assert_frame_equal(answers.with_columns(undone), model.predict(new), rel_tol=1e-5)


@pytest.mark.parametrize("itself", [False, True])
def test_explanations_add_up(case, itself):
    known, new, _, model = case
    strange = new.head(2).with_columns(area=pl.Series([None, 5000.0]), town=pl.lit("Oak"))
    asked = None if itself else pl.concat([strange, new.head(10)])
    for row, (explanation, answer) in enumerate(
        zip(model.explain(asked, rows=range(12)), model.predict(asked).rows(named=True), strict=False)
    ):
        voters = explanation.neighbors
        assert explanation.prediction == answer["prediction"]
        assert sum(voter.weight for voter in voters) == pytest.approx(1)
        assert [voter.target for voter in voters] == known[model.target][[voter.row for voter in voters]].to_list()
        if model.task == "regress":
            assert sum(v.weight * (v.target + v.adjustment) for v in voters) == pytest.approx(answer["prediction"])
        else:
            assert sum(v.weight for v in voters if v.target == answer["prediction"]) == pytest.approx(
                answer["confidence"]
            )
        for voter in voters:
            assert not itself or voter.row != row
            assert min(voter.shares.values()) >= 0
            assert sum(voter.shares.values()) == pytest.approx(1)
            if not itself and asked["garden"][row] == known["garden"][voter.row]:
                assert voter.shares["garden"] == 0
        terms = explanation._in_order(explanation._batch.terms[explanation._row])
        np.testing.assert_allclose(terms.sum(axis=1), [voter.distance**2 for voter in voters], rtol=1e-6)


def test_neighbours_are_the_nearest_in_the_transformed_space(case):
    _, new, _, model = case
    distances = np.linalg.norm(
        model.transform(new).to_numpy()[:50, None].astype(float) - model.transform().to_numpy(), axis=2
    )
    assert (model.neighbors(new.head(50), k=3)["row"].to_numpy() == distances.argsort(axis=1)[:, :3].ravel()).all()


def test_a_far_row_is_unusual_and_ordinary_ones_are_not(case):
    _, new, _, model = case
    assert model.predict(new)["unusual"].mean() < 0.03
    for column in ("area", "noise"):
        assert model.predict(new.head(5).with_columns(pl.col(column) + 1e6))["unusual"].all()


def test_added_rows_are_found_under_the_same_distance(case):
    known, new, target, _ = case
    model = nearkin.fit(known, target)
    before = model.neighbors(new.head(5), k=1)
    odd = new.head(1).with_columns(area=pl.lit(None, pl.Float64), town=pl.lit("Oak"), noise=1e5)
    model.add(odd.with_columns(pl.lit("never" if target == "sold" else 1e4).alias(target)))
    assert_frame_equal(model.neighbors(new.head(5), k=1), before)
    assert model.neighbors(odd, k=1)["row", "distance"].row(0) == (len(known), 0)
    assert model.predict(odd)["prediction"][0] == ("never" if target == "sold" else pytest.approx(1e4, rel=0.01))
    assert len(model.predict()) == len(known) + 1


def test_bytes_are_learned_as_the_numbers_that_they_are():
    x = np.random.default_rng(0).integers(20, 250, (120, 3))
    fits = [nearkin.fit(x[:100].astype(kind), x[:100, 0] > x[:100, 1]) for kind in (np.uint8, float)]
    assert fits[0].predict(x[100:]).equals(fits[1].predict(x[100:]))


def test_interactions_are_learned_among_useless_columns():
    x = np.random.default_rng(0).normal(size=(2000, 10))
    y = (x[:, 0] > 0.3) ^ (x[:, 1] > -0.2)
    assert (nearkin.fit(x[:1000], y[:1000]).predict(x[1000:])["prediction"].to_numpy() == y[1000:]).mean() > 0.93


def test_noise_gives_no_false_confidence():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 30)), rng.permutation(600) % 2
    model = nearkin.fit(x, y)
    assert 0.42 < (model.predict()["prediction"].to_numpy() == y).mean() < 0.58
    assert model.predict(rng.normal(size=(500, 30)))["confidence"].mean() < 0.6


@pytest.mark.parametrize("rows", [1500, 14_000])
def test_intervals_cover_and_widen_where_neighbours_disagree(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows + 4000, 3))
    y = 3 * x[:, 0] + rng.normal(size=len(x)) * np.where(x[:, 1] > 0, 1, 0.1)
    model, new, actual = nearkin.fit(x[:rows], y[:rows]), x[rows:], y[rows:]
    for coverage, asked, truth in ((None, new, actual), (0.5, new, actual), (None, None, y[:rows])):
        low, high = model.predict(asked, coverage=coverage)["low", "high"].to_numpy().T
        assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(coverage or 0.9, abs=0.03)
    width = model.predict(new).select(pl.col("high") - pl.col("low")).to_numpy()
    assert width[new[:, 1] > 0].mean() > 2 * width[new[:, 1] < 0].mean()


def test_confidence_is_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 5))
    y = rng.random(6000) < 1 / (1 + np.exp(-2 * x[:, 0] * x[:, 1]))
    answers = nearkin.fit(x[:2000], y[:2000]).predict(x[2000:])
    right, confidence = answers["prediction"].to_numpy() == y[2000:], answers["confidence"].to_numpy()
    for part in np.array_split(confidence.argsort(), 4):
        assert right[part].mean() == pytest.approx(confidence[part].mean(), abs=0.06)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_gradient_is_that_of_the_loss(houses, classes):
    rng, frame = np.random.default_rng(0), houses(60)
    frame = frame.with_columns(at=pl.Series(rng.integers(86_400, size=60) * 10**9).cast(pl.Time))
    town = Column("town", "category")
    columns = [Column("age", "number"), town, Column("at", "time", seam=0), Column("area", "number")]
    layout = starts(columns, frame, {"town": town.levels(frame)}, "range")
    places = locate([start.axis for start in layout], frame)
    network = Network(layout, classes, occupancy(layout, places), rng)
    values = rng.integers(classes, size=60) if classes else rng.normal(size=60).astype(np.float32)
    targets = Targets(values, classes, np.ones(60), rng.uniform(0.5, 2, 60).astype(np.float32))
    network.flat += rng.normal(0, 0.05, len(network.flat))
    network.numbers.bends[:] *= network.free

    def loss_and_gradient():
        _, gradient = network.blank()
        return network.gradient(places, targets, 40, np.ones((60, HIDDEN), np.float32), gradient), gradient

    for numbers, gradient in zip(network.numbers, loss_and_gradient()[1], strict=True):
        start, step, losses = numbers.copy(), 1e-2 * gradient / np.linalg.norm(gradient), []
        for sign in (1, -1):
            numbers[:] = start + sign * step
            losses.append(loss_and_gradient()[0])
        numbers[:] = start
        assert (losses[0] - losses[1]) / 2e-2 == pytest.approx(np.linalg.norm(gradient), rel=0.1)
