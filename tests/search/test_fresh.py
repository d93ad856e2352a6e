"""Small searches of wide rows, which make their own cells."""

import numpy as np
import pytest

from nearkin import Index, NearkinError
from nearkin.search import fresh
from nearkin.search.thrift import thrift
from nearkin.threads import usable


@pytest.fixture
def outcomes(monkeypatch):
    """For each call of fresh cells, whether they gave the answer. A search makes one for each thread."""
    seen, search = [], fresh.by_fresh_cells
    monkeypatch.setattr(thrift, "spent", 1e12)
    monkeypatch.setattr(thrift, "one_job", False)
    monkeypatch.setattr(fresh, "by_fresh_cells", lambda *given: seen.append(answered := search(*given)) or answered)
    return seen


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "sqeuclidean"])
def test_every_shape_of_data(metric, outcomes, oracle):
    for seed, shape in enumerate(oracle.shapes):
        values, last = oracle.make(shape, 600, (64, 77, 131)[seed % 3], seed)
        rows, queries = values[:501], np.vstack([last, values[501:]])
        found = Index(rows, metric, 1).search(queries, (1, 10, 33)[seed % 4 % 3])
        oracle.assert_nearest(found, oracle.distances(queries, rows, metric))
    assert sum(outcomes) > len(oracle.shapes) / 2


@pytest.mark.parametrize("kept", ["u1", "i1", "f2", "f4", "i8"])
def test_every_kind_of_rows_and_queries(kept, outcomes, oracle):
    values = np.random.default_rng(0).integers(0, 120, (380, 147)) - 60 * (kept != "u1")
    rows, queries = values[:300].astype(kept), values[300:]
    frozen = queries + 0.5
    frozen.flags.writeable = False
    for asked in (queries.astype(kept), queries.astype("f4"), frozen, np.asfortranarray(queries), queries[::-1]):
        oracle.assert_nearest(Index(rows).search(asked, 5), oracle.distances(asked, rows, "euclidean"))
    assert outcomes == [True] * 5


@pytest.mark.parametrize(
    ("count", "width", "asked"),
    [(9000, 20, 40), (200, 1100, 50), (1100, 9, 2500), (40, 900, 99), (900, 99, 43), (900, 99, 42)],
)
def test_several_cells_finer_codes_and_threads(count, width, asked, outcomes, oracle):
    values = oracle.make("normal", count + asked, width)[0]
    rows, queries = values[:count], values[count:]
    oracle.assert_nearest(Index(rows).search(queries, 2), oracle.distances(queries, rows, "euclidean"))
    assert set(outcomes) == {True}
    assert asked < 2500 or len(outcomes) >= min(2, usable(None))


def test_finer_codes_take_over_where_bytes_turn_blunt(outcomes, monkeypatch, oracle):
    answered, scan = [], fresh.encode_and_scan
    monkeypatch.setattr(fresh, "encode_and_scan", lambda *given: answered.append(scan(*given)) or answered[-1])
    values = oracle.make("normal", 3300, 24)[0]
    values[1::2] /= 30
    rows, queries = values[:3000], np.vstack([values[3000::2] * 1.5, values[3001::2]])
    oracle.assert_nearest(Index(rows, threads=1).search(queries, 5), oracle.distances(queries, rows, "euclidean"))
    assert outcomes == [True]
    assert len(answered) == 2
    assert min(answered) > 0


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_wild_query_is_put_off_and_then_answered(metric, outcomes, oracle):
    values = oracle.make("normal", 6090, 40)[0]
    rows, queries = values[:6000], values[6000:]
    queries[50] *= 1e30
    oracle.assert_nearest(Index(rows, metric, 1).search(queries, 5), oracle.distances(queries, rows, metric))
    assert outcomes == [True]


@pytest.mark.parametrize(("count", "distinct"), [(500, 1), (15_000, 30)])
def test_repeated_rows_are_left_to_the_usual_way(count, distinct, outcomes, oracle):
    rows, queries = np.split(oracle.make("normal", distinct, 40)[0][np.arange(count + 200) % distinct], [count])
    oracle.assert_nearest(Index(rows).search(queries, 3), oracle.distances(queries, rows, "euclidean"))
    assert set(outcomes) == {False}


@pytest.mark.parametrize(
    ("dtype", "wrong", "message"),
    [(dtype, wrong, f"is {wrong}") for dtype in ("f2", "f4", "f8") for wrong in (np.nan, -np.inf)]
    + [("f8", 1e200, "too large")],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_unfit_query_is_explained(metric, dtype, wrong, message, outcomes, oracle):
    rows = oracle.make("normal", 500, 70)[0]
    queries = rows.astype(dtype)
    queries[497, 69] = wrong
    with pytest.raises(NearkinError, match=f"Row 497, column 69 .* {message}"):
        Index(rows, metric).search(queries)
    assert False in outcomes


def test_cells_are_kept_once_that_would_have_paid(outcomes, oracle):
    rows, queries = oracle.make("normal", 900, 100)
    index, truth = Index(rows), oracle.distances(queries, rows, "euclidean")
    for _ in range(30):
        oracle.assert_nearest(index.search(queries, 4), truth)
    assert 2 < len(outcomes) < 20
    assert index._parts[0].built


def test_a_command_or_a_young_process_compiles_none(outcomes, monkeypatch, oracle):
    rows, queries = oracle.make("normal", 900, 100)
    monkeypatch.setattr(thrift, "one_job", True)
    Index(rows).search(queries)
    monkeypatch.setattr(thrift, "one_job", False)
    monkeypatch.setattr(thrift, "spent", 0.0)
    Index(rows).search(queries)
    assert not outcomes
