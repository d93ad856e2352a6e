from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import nearkin
from nearkin.jobs.evaluation import spot_check
from nearkin.page.accuracy import Accuracy, wilson
from nearkin.page.cases import Cases
from nearkin.page.chart import Chart
from nearkin.page.columns import Scaling
from nearkin.page.palette import Palette
from nearkin.page.planes import SHAPE


def charted(model, new=None):
    cases = Cases.of(*model.asked(new))
    return Chart.of(model, cases), cases


@pytest.mark.parametrize("options", [{}, {"ties": "first"}, {"row_weights": "copies", "balance": True}])
def test_each_k_votes_as_a_fit_with_that_k_would(options):
    random = np.random.default_rng(1)
    table = pl.DataFrame(random.integers(0, 3, (90, 4)), ["a", "b", "label", "copies"])  # Full of ties.
    options = {"scale": "standard", "weights": "uniform", "columns": ["a", "b"], **options}
    cases = Cases.of(nearkin.fit(table, "label", **options), None)
    for k in (1, 3, 20):
        model = nearkin.fit(table, "label", k=k, **options)
        for case, explanation in zip(cases.each, model.explain(rows=[c.row for c in cases.each]), strict=True):
            outcome = case.outcomes[k]
            voting = outcome.weights > 0
            assert case.row not in case.voters
            assert case.voters[voting].tolist() == explanation.votes["row"].to_list()
            assert outcome.weights[voting] == pytest.approx(explanation.votes["weight"].to_numpy())
            assert outcome.voting == len(explanation.votes)
            assert model.pollster.target.labels(model.request.table)[outcome.answer] == explanation.prediction


def test_known_rows_are_answered_in_a_space_that_did_not_learn_from_them(house_model):
    cases = Cases.of(house_model, None, range(8))
    for case, explanation in zip(cases.each, house_model.explain(rows=range(8)), strict=True):
        assert case.outcomes[house_model.k].answer == pytest.approx(explanation.prediction)
        shares = dict(zip(house_model.decided.space.columns, case.shares[0], strict=True))
        assert shares == pytest.approx(explanation.neighbors[0].shares)


def test_regions_are_the_models_answers(examples):
    model = nearkin.fit(examples / "shapes.csv", "shape", scale="none", k=3)
    chart, _ = charted(model)
    known, regions = model.request.table.frame[chart.rows], chart.regions[3]
    to_x, to_y = (np.poly1d(np.polyfit(chart.places[: len(known), side], known[:, side], 1)) for side in (0, 1))
    assert [float(text) for _, text in chart.axes[0].ticks] == pytest.approx(
        [to_x(at) for at, _ in chart.axes[0].ticks]
    )
    lines, places = (np.random.default_rng(0).integers(0, size, 300) for size in regions.shape)
    new = pl.DataFrame({"x": to_x((places + 0.5) / regions.shape[1]), "y": to_y((lines + 0.5) / regions.shape[0])})
    shaded = [chart.palette.marks[tone].label for tone in regions[lines, places]]
    assert shaded == model.predict(new)["prediction"].to_list()


@pytest.mark.parametrize("columns", [["day", "size"], ["town", "size"], ["open"], ["size"]])
def test_any_one_or_two_columns_make_a_real_field(columns):
    rows = np.arange(24)
    table = pl.DataFrame(
        {
            "day": [date(2020, 1, 1) + timedelta(9 * int(row)) for row in rows],
            "size": [None if row == 5 else row**2 / 7 for row in rows.tolist()],
            "town": ["A"] * 12 + ["B"] * 11 + [None],
            "open": rows >= 12,
            "label": np.where(rows < 12, "early", "late"),
        }
    )
    chart, _ = charted(nearkin.fit(table, "label", columns=columns, k=1))
    assert chart.held is None
    assert ((chart.places > 0) & (chart.places < 1)).all()
    regions = chart.regions[1]
    across, up = (chart.places[: chart.drawn] * regions.shape[::-1]).astype(int).T
    assert (regions[up, across] == chart.tones[: chart.drawn]).mean() > 0.9


def test_a_projection_keeps_the_distances_of_a_flat_table():
    flat = np.random.default_rng(0).normal(size=(40, 2)) * [5, 1] @ np.linalg.qr(np.arange(10.0).reshape(5, 2))[0].T
    chart, _ = charted(nearkin.fit(flat, np.arange(40) % 2, scale="none"))
    drawn, true = (np.linalg.norm(p[1:40] - p[0], axis=1) for p in (chart.places * SHAPE, flat[chart.rows]))
    assert chart.held == pytest.approx(1)
    assert drawn / drawn[0] == pytest.approx(true / true[0])


def test_scaling_shows_the_column_that_drowns_the_rest(examples):
    scaling = Scaling.of(nearkin.fit(examples / "fruit.csv", "fruit"))
    assert scaling.before["weight"] > 0.99
    assert max(scaling.after.values()) < 0.5


def test_every_class_has_a_mark_of_its_own_or_is_called_other():
    labels = np.repeat([f"class {code:02}" for code in range(50)], np.r_[[3] * 41, [1] * 9])
    palette = Palette.of(nearkin.fit({"x": np.arange(len(labels)) / 3}, labels, scale="none", k=1))
    assert len({(mark.colour, mark.shape) for mark in palette.marks}) == len(palette.marks) == 42
    assert [mark.label for mark in palette.marks[-2:]] == ["class 40", "any other"]


@pytest.mark.parametrize(("right", "rows"), [(0, 5), (4, 6), (72, 80), (500, 500)])
def test_wilsons_interval(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-4)


def test_noise_does_not_beat_the_baseline():
    random = np.random.default_rng(0)
    rows, noise = random.normal(size=(300, 3)), random.random(300) < 0.15
    assert Accuracy.of(nearkin.fit(rows, noise, scale="standard")).verdict == "unclear"
    assert Accuracy.of(nearkin.fit(rows, noise, scale="standard", k=1)).verdict == "worse"
    assert Accuracy.of(nearkin.fit(rows, rows[:, 0] > 0, scale="standard")).verdict == "better"


def test_a_spot_check_lets_no_row_vote_for_itself():
    random = np.random.default_rng(0)
    model = nearkin.fit(random.normal(size=(13_000, 2)), random.random(13_000) < 0.5, scale="standard", k=1)
    checked = spot_check(model, 2000)
    assert checked.predictions["row"].n_unique() == 2000
    assert checked.scores["accuracy"] == pytest.approx(0.5, abs=0.04)


def test_a_column_that_the_table_is_sorted_by_still_counts():
    scaling = Scaling.of(nearkin.fit({"sorted": np.arange(400) / 7, "noise": np.random.default_rng(0).random(400)}))
    assert scaling.after["sorted"] == pytest.approx(0.5, abs=0.08)


def test_a_sparse_space_is_projected_too():
    chart, _ = charted(nearkin.fit({"code": [f"n{row // 2}" for row in range(1020)], "x": np.arange(1020) / 7}))
    assert abs(np.corrcoef(chart.places[:, 0][:1020], chart.rows)[0, 1]) > 0.99


@pytest.mark.parametrize("distinct", [5000, 12_500])
def test_copies_of_a_row_do_not_flatter_the_accuracy(distinct):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {"x": random.random(distinct), "z": random.random(distinct), "y": random.random(distinct) < 0.5}
    )
    model = nearkin.fit(pl.concat([table] * 3), "y", scale="standard", k=1)
    accuracy = Accuracy.of(model)
    assert accuracy.ours == pytest.approx(0.5, abs=0.04)
    assert (accuracy.low, accuracy.high) == pytest.approx(wilson(accuracy.ours, 5000))
