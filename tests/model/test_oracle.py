"""The vote, against one that is worked out row by row."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin


def slow_weights(distances, k, weights, ties):
    order = np.argsort(distances, kind="stable")
    edge = distances[order[k - 1]]
    if ties == "first":
        parts = np.isin(np.arange(len(distances)), order[:k]) * 1.0
    else:
        tied = np.isclose(distances, edge, rtol=1e-9, atol=0)
        inside = (distances < edge) & ~tied
        parts = inside + tied * (k - inside.sum()) / tied.sum()
    if weights == "distance":
        parts = parts * (distances == 0) if (distances == 0).any() else parts / distances
    return parts / parts.sum()


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(3, 60),
    values=st.sampled_from([2, 4, 1000]),
    weights=st.sampled_from(["uniform", "distance"]),
    ties=st.sampled_from(["share", "first"]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    task=st.sampled_from(["classify", "regress"]),
    itself=st.booleans(),
)
def test_votes_and_explanations(seed, rows, values, weights, ties, metric, task, itself):
    rng = np.random.default_rng(seed)
    known, targets, k = rng.integers(values, size=(rows, 3)), rng.integers(3, size=rows), int(rng.integers(1, rows))
    known[:2] = [[0], [1]]  # No column is constant.
    new = known if itself else rng.integers(values + 1, size=(7, 3))
    options = {"k": k, "weights": weights, "ties": ties, "metric": metric, "task": task}
    model = nearkin.fit(known, targets, scale="none", columns=["x0", "x1", "x2"], **options)

    terms = np.abs(new[:, None] - known) ** (2 if metric == "euclidean" else 1)
    distances = terms.sum(axis=2) ** (0.5 if metric == "euclidean" else 1.0)
    if itself:
        np.fill_diagonal(distances, np.inf)
    expected = np.array([slow_weights(row, k, weights, ties) for row in distances])
    asked = None if itself else new
    if task == "classify":
        np.testing.assert_allclose(
            model.probabilities(asked), expected @ (targets[:, None] == model.classes), atol=1e-12
        )
    else:
        np.testing.assert_allclose(model.predict(asked)["prediction"], expected @ targets, atol=1e-12)
    for query, explanation in enumerate(model.explain(asked)[:3]):
        assert {n.row: n.weight for n in explanation.neighbors} == pytest.approx(
            {row: weight for row, weight in enumerate(expected[query]) if weight}
        )
        for neighbor in explanation.neighbors:
            own = terms[query, neighbor.row]
            assert neighbor.distance == pytest.approx(distances[query, neighbor.row])
            assert list(neighbor.shares.values()) == pytest.approx(own / (own.sum() or 1))


def test_k_is_the_one_with_the_fewest_leave_one_out_errors(examples):
    options = {"scale": "none", "weights": "uniform"}
    table = nearkin.read(examples / "shapes.csv")
    model = nearkin.fit(table, "shape", **options)
    errors = dict(model.inspect().errors.iter_rows())
    for k in (1, 2, 3, 8, 25):
        wrong = nearkin.fit(table, "shape", k=k, **options).predict()["prediction"] != table["shape"]
        assert errors[k] == pytest.approx(wrong.mean())
    assert errors[model.k] == min(errors.values())


@pytest.mark.parametrize("scale", ["none", "standard", "robust", "range"])
@pytest.mark.parametrize("target", ["price", "sold"])
def test_a_whole_number_weight_votes_like_that_many_copies(houses, scale, target):
    known, new = houses(40).drop({"price", "sold"} - {target}), houses(20, seed=1)
    copies = np.random.default_rng(0).integers(0, 5, len(known))
    weighted = nearkin.fit(known, target, row_weights=copies, scale=scale, k=7, weights="distance")
    copied = nearkin.fit(known[np.repeat(np.arange(40), copies)], target, scale=scale, k=7, weights="distance")
    ours, theirs = (
        m.probabilities(new) if target == "sold" else m.predict(new)["prediction"] for m in (weighted, copied)
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_very_many_levels_are_sparse_and_measured_alike(metric):
    rng = np.random.default_rng(0)
    known = pl.DataFrame({"x": rng.normal(size=2000), "code": [f"c{n}" for n in rng.integers(900, size=2000)]})
    model = nearkin.fit(known, known["x"].to_numpy() > 0, metric=metric, scale="standard", k=3)
    assert hasattr(model.decided.space.encode(known).vectors, "nnz")
    dense = model.transform().to_numpy()
    for query, explanation in enumerate(model.explain(rows=[0, 1, 2])):
        for neighbor in explanation.neighbors[:3]:
            assert neighbor.distance == pytest.approx(nearkin.distance(dense[query], dense[neighbor.row], metric))
            assert sum(neighbor.shares.values()) == pytest.approx(1)
