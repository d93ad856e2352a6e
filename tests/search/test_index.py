"""What `Index` and `distance` promise, through their public faces."""

import gc
import pickle
import tracemalloc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin import Index, NearkinError, distance, feedback, store
from nearkin.search import identical, identical_rows

ROUTES = pytest.mark.parametrize(("route", "width"), [("plain", 4), ("tree", 3), ("cells", 20), ("sparse", 20)])


def test_textbook_distances():
    assert distance([2, 3], [5, 7]) == distance([5, 7], [2, 3]) == 5
    assert distance([2, 3], [6, 3]) == distance([6, 3], [2, 3]) == 4
    assert distance([2, 3], [5, 7], metric="manhattan") == distance([2, 3], [5, 7], "minkowski", p=1) == 7
    assert distance([25, 0.4, 0.03], [0, 0, 0]) ** 2 == pytest.approx(625.1609, abs=1e-9)
    assert distance([1, 2], [2, 4], "cosine") == distance([0, 0], [0, 0], "cosine") == 0
    assert distance([1, 2], [0, 0], "cosine") == distance([1, 0], [0, 3], "cosine") == 1


def test_cancellation():
    rows = np.zeros((40, 16))
    rows[:, 0] = 1.7e9 + np.array([0, 5, 9, 20, *range(1000, 1036)])
    found = Index(rows).search([[1.7e9 + 8] + [0] * 15], 1)
    assert (found.rows.item(), found.distances.item()) == (2, 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "braycurtis", "jensenshannon"])
def test_equal_rows_are_at_exactly_zero(metric):
    rows = np.random.default_rng(0).random((20, 20)) * 100
    assert not Index(rows, metric).search(rows, 1).distances.any()


@pytest.mark.parametrize("batch", [1, 1000])
def test_batch_size(batch):
    rows = np.full((3, 128), 5000, np.float32)
    rows[:, 0] += [6, 3, 1]
    assert (Index(rows).search(np.full((batch, 128), 5000, np.float32), 3).rows == [2, 1, 0]).all()


def test_low_precision():
    rows = np.array([[2001, 0], [2002, 0], [2003, 0]], np.float32)
    assert Index(rows).search(rows[0], 3).distances.tolist() == [[0, 1, 2]]


def test_a_duplicate_is_not_its_own_neighbour():
    assert Index([[4], [4], [4], [9]]).search(k=1).rows.ravel().tolist() == [1, 0, 0, 0]


def test_degrees():
    found = Index([[51, 0], [56.283, 0]], "haversine").search([50, 0], 1)
    assert (found.rows.item(), round(found.distances.item())) == (0, 111)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index([[1], [2]]).search([[1]], 3), "k is 3, but the number of rows is only 2"),
        (lambda: Index([[1], [2]]).search(k=2), "other rows is only 1"),
        (lambda: Index([[1], [2]]).search([[1]], 2, where=[True, False]), "where= allows is only 1"),
        (lambda: Index([[1], [2]]).search([[1]], 1, where=[0, 1]), "where must be 2 booleans"),
        (lambda: Index([[1], [2]]).search([[1]], 1.5), "k must be a whole number"),
        (lambda: Index([[1], [2]]).search([[np.nan]], 1), "Row 0, column 0 of the queries is nan"),
        (lambda: Index([[1], [2]]).search([[1, 2]], 1), "have 2 columns, but the index has 1"),
        (lambda: Index([[1], [2]]).within([[1]], -1), "radius must be"),
        (lambda: Index([[1], [2]]).pairs(0), "top must be"),
        (lambda: Index([[1], [2]]).add([[np.inf]]), "is inf"),
        (lambda: Index(np.empty((0, 3))), "at least one row"),
        (lambda: Index([1, 2, 3]), "must be 2-D"),
        (lambda: Index([[1, 2], [3]]), "all of one length"),
        (lambda: Index([["1", "2"]]), "real numbers"),
        (lambda: Index([[1j]]), "real numbers"),
        (lambda: Index([[1, None]]), "column 1 of the vectors is nan"),
        (lambda: Index(np.ma.masked_equal([[1, 2]], 2)), "column 1 of the vectors is nan"),
        (lambda: Index(scipy.sparse.csr_array([[0, 0], [0, np.nan]])), "Row 1, column 1"),
        (lambda: Index([[1e200]]), "too large"),
        (lambda: Index([[1]], "euclidian"), "Did you mean 'euclidean'"),
        (lambda: Index([[1]], "minkowski", p=0), "p must be"),
        (lambda: Index([[1]], "euclidean", q=3), r"cannot use the parameters \['q'\]"),
        (lambda: Index([[1, 1], [2, 1]], "seuclidean"), "a column is constant"),
        (lambda: Index([[1, 2], [2, 4], [4, 8]], "mahalanobis"), "follows from the others"),
        (lambda: Index([[1, 1]], "correlation").search([[1, 2]], 1), "gives nan"),
        (lambda: Index([[120, 40]], "haversine"), "latitude 120"),
        (lambda: Index([[1, 2, 3]], "haversine"), "two columns"),
        (lambda: Index([[1]], threads=0), "threads must be"),
        (lambda: Index([[1]], max).save("unused"), "cannot be saved"),
        (lambda: distance([1, 2], [1]), "two vectors of one length"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(NearkinError, match=message):
        call()


def test_no_queries_and_no_results():
    index = Index([[1.0], [2.0]])
    assert index.search(np.empty((0, 1)), 2).rows.shape == (0, 2)
    assert index.within(np.empty((0, 1)), 1) == ([], [])
    assert index.within([[9]], 1).rows[0].shape == index.within([[1]], 1, where=[False, False]).rows[0].shape == (0,)
    assert Index([[1]]).pairs().first.shape == index.pairs(radius=0.5).first.shape == (0,)


@ROUTES
@pytest.mark.parametrize("shape", ["ties", "repeats"])
def test_self_search_and_where(route, width, shape, oracle):
    rows, queries = oracle.make(shape, 2100, width)
    index, truth = oracle.routed(route, rows), oracle.distances(rows[::50], rows, "euclidean")
    truth[np.arange(len(truth)), np.arange(0, 2100, 50)] = np.inf
    for share in (1, 0.5, 0.02):
        mask = np.random.default_rng(0).random(2100) < share
        found = index.search(k=6, where=mask)
        oracle.assert_nearest(type(found)(*(values[::50] for values in found)), np.where(mask, truth, np.inf))
        allowed = np.where(mask, oracle.distances(queries, rows, "euclidean"), np.inf)
        oracle.assert_nearest(index.search(queries, 6, where=mask), allowed)
        oracle.assert_within(index.within(queries, 5, where=mask), allowed, 5)


@ROUTES
@pytest.mark.parametrize("shape", ["normal", "ties", "repeats"])
def test_pairs(route, width, shape, oracle):
    rows = oracle.make(shape, 400, width)[0]
    first, second = np.triu_indices(400, 1)
    distances = oracle.distances(rows, rows, "euclidean")[first, second]
    order = np.argsort(distances, kind="stable")
    truth, index = np.array([first[order], second[order], distances[order]]), oracle.routed(route, rows)
    for top in (1, 10, 150, 3000, 10**6):
        np.testing.assert_array_equal(index.pairs(top), truth[:, :top])
    radius = truth[2, 500]
    np.testing.assert_array_equal(index.pairs(radius=radius), truth[:, truth[2] <= radius])
    np.testing.assert_array_equal(index.pairs(5, radius=radius), truth[:, :5])


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_add(convert, oracle):
    rows, queries = oracle.make("ties", 900, 6)
    index = Index(convert(rows[:600].astype(np.int8)), "cosine")
    rows[600:] += 0.25
    for start, stop in [(600, 800), *((row, row + 1) for row in range(800, 900))]:
        index.add(rows[start:stop] if start % 2 else scipy.sparse.csr_array(rows[start:stop]))
    assert len(index) == 900
    assert 1 < len(index._parts) < 9
    whole, mask = Index(rows, "cosine"), np.arange(900) % 3 == 0
    oracle.assert_nearest(index.search(queries, 30), oracle.distances(queries, rows, "cosine"))
    np.testing.assert_array_equal(index.search(k=4, where=mask), whole.search(k=4, where=mask))
    np.testing.assert_array_equal(index.pairs(50), whole.pairs(50))


def test_the_callers_array_may_change():
    rows = np.arange(12.0).reshape(6, 2)
    matrix = scipy.sparse.csr_array(rows)
    indexes = Index(rows), Index(matrix)
    rows[:], matrix.data[:] = 0, 0
    assert [index.search([10, 11], 1).rows.item() for index in indexes] == [5, 5]


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f4", "F"), (">f8", "C")])
def test_a_memory_map_is_not_copied(dtype, order, tmp_path, oracle):
    values, queries = oracle.make("normal", 30_000, 256)
    np.save(tmp_path / "rows.npy", values.astype(dtype, order))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    Index(rows[:100]).search(queries[:8], 3)
    tracemalloc.start()
    index = Index(rows)
    index.add(queries[0])
    found = index.search(queries[:2], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes * 0.6
    oracle.assert_nearest(found, oracle.distances(queries[:2], np.vstack([rows, queries[0]]), "euclidean"))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 0.5, "w": [1, 2, 3, 4, 0]}),
        ("euclidean", {"w": [1, 2, 3, 4, 0]}),
        ("hamming", {}),
        ("canberra", {}),
        ("seuclidean", {"V": [1, 2, 3, 4, 5]}),
        ("mahalanobis", {"VI": np.eye(5) + 0.5}),
        (lambda one, other, scale: scale * abs(one[0] - other[0]), {"scale": 2}),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_other_metrics(metric, parameters, convert, oracle):
    rows, queries = oracle.make("ties", 300 if callable(metric) else 4500, 5)
    index, truth = Index(convert(rows), metric, **parameters), cdist(queries, rows, metric, **parameters)
    oracle.assert_nearest(index.search(convert(queries), 50), truth)
    oracle.assert_within(index.within(queries, truth[0, 0]), truth, truth[0, 0])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_fitted_parameters_are_frozen(metric, oracle):
    rows, queries = oracle.make("normal", 200, 4)
    index = Index(rows, metric)
    before = index.search(queries[-1], 5)
    fitted = {"V": rows.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(rows.T))}
    np.testing.assert_allclose(before.distances, np.sort(cdist(queries[-1:], rows, metric, **fitted))[:, :5])
    index.add(rows[:3] + 1e6)
    np.testing.assert_array_equal([values[:1] for values in index.search([queries[-1], queries[0] * 1e5], 5)], before)


@pytest.mark.parametrize(("metric", "parameters"), [("cosine", {}), ("minkowski", {"p": 3}), ("mahalanobis", {})])
@pytest.mark.parametrize("convert", [np.float32, scipy.sparse.csr_array])
def test_saving_and_pickling(metric, parameters, convert, tmp_path, oracle):
    rows, queries = oracle.make("normal", 200, 5)
    index = Index(convert(rows), metric, **parameters)
    index.add(queries[:3])
    index.save(tmp_path / "index.nearkin")
    for copy in (Index.restore(store.load(tmp_path / "index.nearkin")), pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(copy.search(queries, 9), index.search(queries, 9))


def test_a_long_search_reports_progress():
    seen = []

    @contextmanager
    def display(description, total):
        seen.append(-total)
        yield seen.append

    rows = np.random.default_rng(0).random((700_000, 2))
    with feedback.showing_progress(display):
        Index(rows[:100]).search(k=1)
        assert not seen
        Index(rows).search(k=1)
    assert (seen[0], sum(seen)) == (-700_000, 0)


@given(
    st.lists(st.lists(st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5]), min_size=3, max_size=3), min_size=1), st.booleans()
)
def test_identical_rows(rows, colliding):
    numbers = {}
    groups = [numbers.setdefault(tuple(row), len(numbers)) for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        if colliding:
            patch.setattr(identical, "_mixed", np.zeros_like)
        for vectors in (rows, np.asfortranarray(rows, np.float32), scipy.sparse.csr_array(rows)):
            first, group = identical_rows(vectors)
            assert group.tolist() == groups
            assert first.tolist() == [groups.index(number) for number in range(len(numbers))]


@pytest.mark.parametrize(
    "ask", [Index.search, Index.pairs, lambda index: index.within([[0, 0]], 9)], ids=["search", "pairs", "within"]
)
def test_a_dropped_index_frees_its_vectors_at_once(ask):
    index = Index(np.random.default_rng(0).random((700, 2)))
    vectors = weakref.ref(index._parts[0].vectors)
    gc.disable()
    try:
        ask(index)
        del index
        assert vectors() is None
    finally:
        gc.enable()
