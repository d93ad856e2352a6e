"""Routes that exist only for speed give what the plain ones give."""

import pickle

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.learn.order import _ranks
from nearkin.space import Column


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=(2, 400)), rng.choice(list("abc"), 400)
    return pl.DataFrame(
        {"u": x[0], "v": x[1], "kind": kind, "y": x[0] * x[1] + (kind == "a") + rng.normal(0, 0.5, 400)}
    )


def test_shares_do_not_depend_on_the_other_rows_explained(table):
    model, new = nearkin.fit(table[:300], "y", k=40), table[300:]
    together = model.explain(new)
    for row in (0, 45, 99):
        assert together[row].neighbors == model.explain(new[row : row + 1])[0].neighbors


def test_errors_against_k_are_there_when_k_is_given(table, tmp_path):
    options = {"scale": "standard", "weights": "uniform"}
    expected = nearkin.fit(table, "y", **options).inspect().errors.head(15)
    nearkin.fit(table, "y", k=3, **options).save(tmp_path / "model.nearkin")
    copied = pickle.loads(pickle.dumps(nearkin.fit(table, "y", k=3, **options)))
    for model in (nearkin.fit(table, "y", k=3, **options), copied, nearkin.load(tmp_path / "model.nearkin")):
        np.testing.assert_allclose(model.inspect().errors.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("repeats", [1, 1000])
@pytest.mark.parametrize(("levels", "expected"), [(["b", None, "a"], [2, 1, 0, 3, 0]), (["a", "b"], [0, 2, 1, 2, 1])])
def test_levels_in_short_and_long_columns(repeats, levels, expected):
    frame = pl.DataFrame({"x": ["a", None, "b", "c", " B"] * repeats})
    assert Column("x", "category").codes(frame, levels).tolist() == expected * repeats


@pytest.mark.parametrize(
    "values",
    [[3, -2, None, 3, 0], [0.5, 1.5, 0.5, None], [0.2, 0.7, 1.0], [1, 10**12, 5], [None, None], [1e-20, 0, -1]],
)
def test_counted_ranks_are_those_of_sorting(values):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64)})
    expected = np.unique(frame["x"].to_numpy(), return_inverse=True)[1]
    assert _ranks(Column("x", "number"), frame).tolist() == expected.tolist()
