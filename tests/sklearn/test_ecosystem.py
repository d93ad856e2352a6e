"""The estimators inside the tools that people use them with."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import OneSidedSelection
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute, neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
import nearkin.sklearn as ours

ROWS, LABELS = make_blobs([70, 35, 15], 4, cluster_std=4, random_state=0)


def test_a_grid_search_in_processes_scores_as_with_scikit_learn():
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < [0.2, 0, 0, 0], np.nan, ROWS)
    grid = {"kneighborsclassifier__n_neighbors": [1, 6], "kneighborsclassifier__p": [1, 2]}
    mine, theirs = (
        GridSearchCV(
            make_pipeline(imputer(), StandardScaler(), voter()), grid, cv=2, n_jobs=n_jobs, error_score="raise"
        )
        for imputer, voter, n_jobs in [
            (ours.KNNImputer, ours.KNeighborsClassifier, 2),
            (impute.KNNImputer, neighbors.KNeighborsClassifier, None),
        ]
    )
    assert_array_equal(*(search.fit(rows, LABELS).cv_results_["mean_test_score"] for search in (mine, theirs)))
    assert_array_equal(pickle.loads(pickle.dumps(mine)).predict(rows), theirs.predict(rows))


def test_the_graphs_feed_dbscan_isomap_and_tsne():
    clusters = make_pipeline(ours.RadiusNeighborsTransformer(radius=5), DBSCAN(5, metric="precomputed"))
    assert_array_equal(clusters.fit_predict(ROWS), DBSCAN(5).fit_predict(ROWS))
    unrolled = make_pipeline(ours.KNeighborsTransformer(n_neighbors=20), Isomap(n_neighbors=20, metric="precomputed"))
    assert_allclose(unrolled.fit_transform(ROWS), Isomap(n_neighbors=20).fit_transform(ROWS), atol=1e-8)
    tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=300, random_state=0, n_jobs=1)
    assert (
        trustworthiness(ROWS, make_pipeline(ours.KNeighborsTransformer(n_neighbors=16), tsne).fit_transform(ROWS)) > 0.9
    )


def test_imbalanced_learn_takes_them():
    smote = (SMOTE(k_neighbors=finder, random_state=0) for finder in (ours.NearestNeighbors(n_neighbors=6), 5))
    assert_array_equal(*(each.fit_resample(ROWS, LABELS)[0] for each in smote))
    selection = (OneSidedSelection(n_neighbors=voter, random_state=0) for voter in (ours.KNeighborsClassifier(1), 1))
    assert_array_equal(*(each.fit_resample(ROWS, LABELS)[0] for each in selection))


@pytest.mark.parametrize("form", [lambda table: table, lambda table: table.to_pandas(), lambda table: table.to_dicts()])
def test_the_learners_are_nearkin_fit_on_raw_tables(houses, form):
    known, new, weights = houses(120), houses(20, seed=1).drop("price", "sold"), np.arange(120) % 3 + 1
    rows, options = known.drop("price", "sold"), {"scale": "robust"}
    classifier = ours.NearkinClassifier(**options).fit(form(rows), known["sold"], sample_weight=weights)
    model = nearkin.fit(rows, known["sold"], row_weights=weights, **options)
    assert classifier.predict(form(new)).tolist() == model.predict(new)["prediction"].to_list()
    assert classifier.predict(None).tolist() == model.predict()["prediction"].to_list()
    assert_allclose(classifier.predict_proba(form(new)), model.probabilities(new)[classifier.classes_.tolist()])
    assert [each.prediction for each in classifier.explain(form(new))] == classifier.predict(form(new)).tolist()
    assert classifier.model_.target == "sold"
    regressor = ours.NearkinRegressor(**options).fit(form(rows), known["price"])
    assert_allclose(
        regressor.predict(form(new)), nearkin.fit(rows, known["price"], **options).predict(new)["prediction"]
    )


def test_the_learners_work_in_a_grid_search_in_processes(houses):
    table = houses(120).to_pandas()
    rows = table.drop(columns=["price", "sold"])
    for learner, target, least in [(ours.NearkinClassifier, "sold", 0.6), (ours.NearkinRegressor, "price", 0.7)]:
        grid = {"ignore": [None, ["area"]]}
        search = GridSearchCV(clone(learner()), grid, cv=2, n_jobs=2, error_score="raise").fit(rows, table[target])
        assert search.best_params_ == {"ignore": None}
        assert search.best_score_ > least
        assert_array_equal(pickle.loads(pickle.dumps(search)).predict(rows), search.predict(rows))


@pytest.mark.parametrize(
    "classes",
    [
        [10, 9, -1],
        [True, False],
        [2.0, 1.0],
        ["10", "9", "01"],
        ["1", "01", "1.0"],
        ["yes", "Yes", "no"],
        ["a", "a ", "b"],
        ["?", "n/a", "null", ""],
        ["2024-01-01", "2024-1-1"],
    ],
)
def test_every_label_is_a_class_of_its_own(classes):
    labels = np.repeat(classes, [300, *[2] * (len(classes) - 1)])
    rows = np.unique(labels, return_inverse=True)[1][:, None] * 1.5
    classifier = ours.NearkinClassifier(1, scale="none").fit(rows, labels)
    assert_array_equal(classifier.predict(rows), labels, strict=True)
    assert_array_equal(classifier.predict_proba(rows), labels[:, None] == classifier.classes_)
    assert [each.prediction for each in classifier.explain(rows[-3:])] == labels[-3:].tolist()


def test_a_class_without_weight_keeps_its_column():
    classifier = ours.NearkinClassifier(1).fit([[0.5], [1.5], [2.5]], list("abc"), sample_weight=[1, 0, 1])
    assert classifier.predict_proba([[2.0]]).tolist() == [[0, 0, 1]]


def test_a_learner_fitted_on_an_array_takes_a_frame_by_place():
    classifier = ours.NearkinClassifier(3, scale="standard").fit(ROWS, LABELS, sample_weight=1.0)
    assert_array_equal(classifier.predict(pd.DataFrame(ROWS)), classifier.predict(ROWS))
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_array_equal(classifier.predict(pd.DataFrame(ROWS, columns=list("dcba"))), classifier.predict(ROWS))
