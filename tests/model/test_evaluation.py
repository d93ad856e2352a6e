import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import nearkin
from nearkin.jobs.scores import amount_scores, class_scores

QUICK = {"scale": "standard"}


@pytest.mark.parametrize("classes", [2, 4])
def test_class_scores_are_scikit_learns(classes):
    rng = np.random.default_rng(0)
    actual, weights = rng.integers(classes, size=300), rng.uniform(0.5, 2, 300)
    shares = rng.integers(1, 4, (300, classes)) + 2.0 * np.eye(classes)[actual] * (rng.random((300, 1)) < 0.5)
    shares /= shares.sum(axis=1, keepdims=True)
    labels, weighted = (actual, shares.argmax(axis=1)), {"sample_weight": weights}
    assert class_scores(*labels, shares, weights) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*labels, **weighted),
            "balanced_accuracy": metrics.balanced_accuracy_score(*labels, **weighted),
            "log_loss": metrics.log_loss(actual, shares, **weighted),
            "brier": metrics.brier_score_loss(actual, shares, scale_by_half=False, **weighted),
            "auc": metrics.roc_auc_score(np.eye(classes)[actual], shares, **weighted),
            "precision": metrics.precision_score(*labels, average="macro", **weighted),
            "recall": metrics.recall_score(*labels, average="macro", **weighted),
        }
    )


def test_amount_scores_are_scikit_learns():
    actual, predicted, weights = np.random.default_rng(0).uniform(1, 2, (3, 50))
    theirs = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    expected = {name: score(actual, predicted, sample_weight=weights) for name, score in theirs.items()}
    assert amount_scores(actual, predicted, weights) == pytest.approx(expected)


def test_each_fold_is_a_fit_that_never_saw_it(houses):
    known = houses(120).drop("price")
    result = nearkin.evaluate(known, "sold", folds=3)
    held = (result.predictions["fold"] == 1).to_numpy()
    alone = nearkin.fit(known.filter(~held), "sold").predict(known.filter(held))
    assert alone["prediction"].equals(result.predictions["prediction"].filter(held))
    assert result.confusion.drop("actual").to_numpy().trace() / 120 == pytest.approx(result.scores["accuracy"])
    assert result.baseline["accuracy"] == pytest.approx(known["sold"].value_counts()["count"].max() / 120)
    assert nearkin.evaluate(known.reverse(), "sold", folds=3).scores == result.scores


def test_shuffled_labels_score_as_chance():
    rng = np.random.default_rng(0)
    scores = nearkin.evaluate(rng.normal(size=(800, 25)), rng.permutation(800) % 2).scores
    assert scores["accuracy"] == pytest.approx(0.5, abs=0.05)
    assert scores["auc"] == pytest.approx(0.5, abs=0.06)


def test_groups_stay_on_one_side():
    rng = np.random.default_rng(0)
    patient = np.arange(600) % 100
    visits = pl.DataFrame({"patient": patient, "x": rng.normal(size=100)[patient], "y": rng.normal(size=100)[patient]})
    assert nearkin.evaluate(visits, "y", ignore="patient", **QUICK).scores["r2"] > 0.9
    result = nearkin.evaluate(visits, "y", group="patient", **QUICK)
    assert result.scores["r2"] < 0.1
    assert result.predictions.group_by(pl.col("row") % 100).agg(pl.n_unique("fold"))["fold"].max() == 1


def test_the_future_is_predicted_from_the_past():
    day = np.random.default_rng(0).permutation(300) // 3
    result = nearkin.evaluate(pl.DataFrame({"day": day, "y": day * 1.5}), "y", time="day", **QUICK)
    assert (result.predictions["prediction"] < result.predictions["actual"]).all()
    assert day[result.predictions["row"]].min() > 10


def test_nothing_to_hold_out_is_an_error(houses):
    with pytest.raises(nearkin.NearkinError, match="nothing can be held out"):
        nearkin.evaluate(houses(30).with_columns(agent=pl.lit("one")), "price", group="agent")
