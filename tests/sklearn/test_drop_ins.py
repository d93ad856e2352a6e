"""The drop-ins give scikit-learn's results, and the right ones where it does not."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import config_context, impute, neighbors
from threadpoolctl import threadpool_limits

import nearkin.sklearn as ours
from nearkin import NearkinError
from nearkin.sklearn.finders import threads_for
from nearkin.threads import usable

RANDOM = np.random.default_rng(0)
ROWS, NEW = RANDOM.random((120, 4)), RANDOM.random((30, 4))
LABELS, AMOUNTS = RANDOM.choice(["ash", "elm", "oak"], 120), RANDOM.normal(size=(120, 2))
METRICS = [
    {},
    {"p": 1},
    {"p": np.inf},
    {"p": 3},
    {"p": None, "metric_params": {"p": 1}},
    {"metric_params": {"w": [1, 2, 3, 4]}},
    {"metric": "cosine"},
    {"metric": "sqeuclidean"},
    {"metric": "infinity"},
    {"metric": "nan_euclidean"},
    {"metric": "seuclidean", "metric_params": {"V": ROWS.var(axis=0)}},
    {"metric": lambda first, second: abs(first[0] - second[0])},
]


def both(name, *data, **settings):
    return [getattr(module, name)(**settings).fit(*data) for module in (ours, neighbors)]


def test_every_public_name_is_there_with_the_same_signature():
    for module, name in [(impute, "KNNImputer"), *((neighbors, name) for name in neighbors.__all__)]:
        mine, theirs = getattr(ours, name), getattr(module, name)
        if mine is not theirs:
            shapes = [
                [(p.name, p.kind, repr(p.default)) for p in inspect.signature(f).parameters.values()]
                for f in (mine, theirs)
            ]
            assert shapes[0] == shapes[1]
            assert theirs.__doc__ in mine.__doc__


@pytest.mark.parametrize("settings", METRICS)
def test_neighbours_and_fitted_attributes_match(settings):
    mine, theirs = both("NearestNeighbors", ROWS, radius=0.2, **settings)
    assert mine.get_params().keys() == theirs.get_params().keys()
    assert mine.algorithm == "auto"
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_equal(getattr(mine, name), getattr(theirs, name))
    for queries in (NEW, None):
        for found, expected in zip(mine.kneighbors(queries), theirs.kneighbors(queries), strict=True):
            assert_allclose(found, expected, atol=1e-12)
        graphs = (each.radius_neighbors_graph(queries, mode="distance").toarray() for each in (mine, theirs))
        assert_allclose(*graphs, atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize(
    ("kind", "settings"), [("K", {"n_neighbors": 4}), ("Radius", {"radius": 0.6}), ("Radius", {"radius": 0.6, "p": 3})]
)
def test_votes_match_even_when_tied(kind, settings, weights):
    for labels in (LABELS, np.column_stack([LABELS, LABELS[::-1]]), np.arange(120) % 70):
        mine, theirs = both(f"{kind}NeighborsClassifier", ROWS, labels, weights=weights, **settings)
        assert_array_equal(mine.predict(NEW), theirs.predict(NEW))
        assert_array_equal(mine.predict(None), theirs.predict(None))
        assert_allclose(mine.predict_proba(NEW), theirs.predict_proba(NEW))
    mine, theirs = both(f"{kind}NeighborsRegressor", ROWS, AMOUNTS, weights=weights, **settings)
    assert_allclose(mine.predict(NEW), theirs.predict(NEW))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_every_class_is_exact_far_from_the_origin(form, algorithm):
    """scikit-learn's brute force takes row 0 here, so this also shows that no class slips back to it."""
    rows, asked = np.zeros((40, 16)), np.zeros((1, 16))
    rows[:, 0], asked[0, 0] = 1.7e9 + np.r_[0, 5, 9, 20, 1000:1036], 1.7e9 + 8
    rows, asked, one, near = form(rows), form(asked), {"n_neighbors": 1}, {"radius": 2}
    for labels in (np.arange(40) % 7, np.tile(np.arange(40)[:, None] % 7, 2)):
        for kind, settings in [
            (ours.KNeighborsClassifier, one),
            (ours.KNeighborsRegressor, one),
            (ours.RadiusNeighborsClassifier, near),
            (ours.RadiusNeighborsRegressor, near),
        ]:
            assert (kind(algorithm=algorithm, **settings).fit(rows, labels).predict(asked) == 2).all()
    assert ours.KNeighborsTransformer(**one).fit(rows).transform(asked).data.tolist() == [1, 3]
    assert ours.RadiusNeighborsTransformer(**near).fit(rows).transform(asked).data.tolist() == [1]
    assert ours.kneighbors_graph(rows, 1, mode="distance").data[:4].tolist() == [5, 4, 4, 11]
    assert ours.radius_neighbors_graph(rows, 4, mode="distance").data[:2].tolist() == [4, 4]
    moved = csr_array(rows).toarray()[:, :1] - 1.7e9
    scores = (ours.LocalOutlierFactor(3).fit(each).negative_outlier_factor_ for each in (rows, moved))
    assert_array_equal(*scores)


@pytest.mark.parametrize("settings", [{}, {"contamination": 0.1, "p": 3}, {"n_neighbors": 1}, {"n_neighbors": 120}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_outlier_factors_match(settings, dtype):
    rows, new = np.random.default_rng(1).normal(size=(2, 120 if settings else 2000, 4)).astype(dtype)
    mine, theirs = both("LocalOutlierFactor", rows, novelty=True, **settings)
    rounding = 50 * np.finfo(dtype).eps
    assert mine.n_neighbors_ == theirs.n_neighbors_
    assert_allclose(mine.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=rounding, strict=True)
    assert_allclose(mine.decision_function(new), theirs.decision_function(new), rounding, rounding, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, "Int64", "category"])
def test_labels_come_back_in_a_plain_type(dtype):
    mine, theirs = both("KNeighborsClassifier", ROWS, pd.Series(np.arange(120) % 3 * 7).astype(dtype))
    assert_array_equal(mine.predict(NEW), theirs.predict(NEW), strict=True)
    assert mine.predict(NEW).dtype.metadata is None


def test_equal_rows_find_each_other_by_row_and_never_themselves():
    finder = ours.NearestNeighbors(n_neighbors=1, radius=0).fit([[4], [4], [4], [9]])
    assert finder.kneighbors()[1].ravel().tolist() == [1, 0, 0, 0]
    assert [own.tolist() for own in finder.radius_neighbors()[1]] == [[1, 2], [0, 2], [0, 1], []]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("radius", [0.25, 0.5])
@pytest.mark.filterwarnings("ignore:One or more samples")
def test_radius_votes_match_with_few_voters_and_in_any_company(weights, radius):
    asked, settings = np.vstack([NEW, ROWS[:3], NEW[:1] + 9]), {"weights": weights, "radius": radius}
    mine, theirs = both("RadiusNeighborsClassifier", ROWS, LABELS, outlier_label="elm", **settings)
    assert_allclose(mine.predict_proba(asked), theirs.predict_proba(asked))
    assert_array_equal(mine.predict(asked), theirs.predict(asked))
    for amounts in (AMOUNTS, AMOUNTS[:, :1], AMOUNTS[:, 0].astype(np.float32)):
        mine, theirs = both("RadiusNeighborsRegressor", ROWS, amounts, **settings)
        assert_allclose(mine.predict(asked), theirs.predict(asked), atol=1e-6, strict=True)
        assert_array_equal(mine.predict(asked), [mine.predict([row])[0] for row in asked])


def test_an_empty_radius_predicts_nan_for_whole_numbers():
    regressor = ours.RadiusNeighborsRegressor().fit([[0], [1]], [10, 20])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(regressor.predict([[50]]), [np.nan])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_zero_vector_is_at_one_from_everything(form):
    rows = form(np.array([[1.0, 2], [0, 0], [2, 1], [0, 0]]))
    mine, theirs = both("NearestNeighbors", rows, metric="cosine", n_neighbors=3)
    assert_allclose(mine.kneighbors(rows[[1, 2]])[0], theirs.kneighbors(rows[[1, 2]])[0], atol=1e-12)
    assert_allclose(mine.kneighbors()[0], theirs.kneighbors()[0])
    assert mine.kneighbors()[1][[1, 3]].tolist() == [[0, 2, 3], [0, 1, 2]]
    for radius in (0.5, 1):
        graphs = (each.radius_neighbors_graph(rows[[1, 2]], radius).toarray() for each in (mine, theirs))
        assert_array_equal(*graphs)


def test_haversine_is_in_radians():
    places = np.radians(RANDOM.uniform([-90, -180], [90, 720], (200, 2)))
    mine, theirs = both("NearestNeighbors", places, metric="haversine", algorithm="ball_tree")
    distances, rows = mine.kneighbors(places[:20] * 0.99)
    assert_allclose((distances, rows), theirs.kneighbors(places[:20] * 0.99), atol=1e-12)
    for radii, count in ((distances[:, -1], 5), (np.nextafter(distances[:, -1], 0), 4)):
        assert_array_equal(np.stack(mine.radius_neighbors(places[:20] * 0.99, radii)[1]), rows[:, :count])


def test_haversine_refuses_other_than_two_columns_at_the_fit():
    with pytest.raises(ValueError, match="2 dimensions"):
        ours.NearestNeighbors(metric="haversine").fit(ROWS)


@pytest.mark.parametrize("module", [ours, neighbors])
def test_warnings_are_caught_by_the_same_filters(module):
    with pytest.warns(UserWarning, match=r"^n_neighbors \(20\) is greater than the total number of samples \(9\)"):
        module.LocalOutlierFactor().fit(ROWS[:9])
    with pytest.warns(UserWarning, match=r"^Outlier label fir is not in training classes\."):
        module.RadiusNeighborsClassifier(outlier_label="fir").fit(ROWS, LABELS).predict(NEW + 9)


def test_degrees_given_as_radians_get_the_same_answer_and_a_warning():
    degrees = RANDOM.uniform([-90, -180], [90, 180], (50, 2))
    with pytest.warns(UserWarning, match="numpy.radians"):
        mine, theirs = both("NearestNeighbors", degrees, metric="haversine", algorithm="brute")
    assert_allclose(mine.kneighbors(), theirs.kneighbors(), atol=1e-9)


def test_each_row_may_have_its_own_radius():
    mine, theirs = both("NearestNeighbors", ROWS)
    radii = np.r_[0, np.inf, RANDOM.random(28)]
    found, expected = (each.radius_neighbors(NEW, radii, sort_results=True)[1] for each in (mine, theirs))
    assert [own.tolist() for own in found] == [own.tolist() for own in expected]
    with pytest.raises(NearkinError, match="each of the 30 rows"):
        mine.radius_neighbors(NEW, radii[:5])


def test_names_are_checked_and_the_sparse_setting_is_kept():
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    transformer = ours.KNeighborsTransformer().fit(frame)
    with pytest.raises(ValueError, match="same order"):
        transformer.transform(frame[list("dcba")])
    with config_context(sparse_interface="sparray"):
        assert isinstance(transformer.transform(frame), csr_array)


def test_a_refit_forgets_the_old_rows_and_metric():
    finder = ours.NearestNeighbors().fit(ROWS)
    for settings in ({"p": 1}, {"p": 3}, {"p": 2}):
        expected = neighbors.NearestNeighbors(**settings).fit(NEW).kneighbors(ROWS)
        assert_allclose(finder.set_params(**settings).fit(NEW).kneighbors(ROWS), expected)


def test_a_pickle_holds_the_rows_once():
    rows = RANDOM.random((5000, 4))
    for estimator in (ours.NearestNeighbors(), ours.KNNImputer()):
        assert len(pickle.dumps(estimator.fit(rows))) < 1.2 * rows.nbytes
    finder = ours.NearestNeighbors().fit(rows)
    assert_array_equal(pickle.loads(pickle.dumps(finder)).kneighbors(NEW), finder.kneighbors(NEW))


def test_threads_follow_n_jobs_or_the_limit_in_force():
    assert (threads_for(1), threads_for(999)) == (1, usable(None))
    for limit in (1, 2):
        with threadpool_limits(limit, user_api="openmp"):
            assert threads_for(None) == usable(limit)


def test_importing_needs_the_extra_but_not_polars():
    script = """
import sys
sys.modules["sklearn"] = None
try:
    import nearkin.sklearn
except ImportError as error:
    print(error)
del sys.modules["sklearn"]
from nearkin.sklearn import KNeighborsClassifier
KNeighborsClassifier(1).fit([[0], [1]], [0, 1]).predict([[2]])
print("polars" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.endswith('pip install ".[sklearn]"\nFalse\n')
