"""A copy that `add` brings in is left out with its original, as it would be in a fresh fit."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.page.accuracy import Accuracy


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(random.normal(size=(rows, 3))).with_columns(y=random.random(rows) < 0.5)


@pytest.mark.parametrize("scale", ["standard", "auto"])
@pytest.mark.parametrize("twice", [False, True])
def test_a_copy_does_not_vote_for_its_original(scale, twice, tmp_path):
    rows, more = noise(400), noise(200, 1)
    table = [pl.concat([rows, rows[:100]]) if twice else rows, pl.concat([more, rows[50:], more]), rows[:50]]
    model = nearkin.fit(table[0], "y", scale=scale, k=1)
    for added in table[1:]:
        model.add(added)
    model.save(tmp_path / "model.nearkin")
    for each in (model, nearkin.load(tmp_path / "model.nearkin")):
        assert (each.predict()["prediction"] == pl.concat(table)["y"]).mean() == pytest.approx(0.5, abs=0.08)
        assert each.predict(more)["prediction"].equals(more["y"], check_names=False)


def test_copies_do_not_flatter_a_large_report():
    model = nearkin.fit(rows := noise(13_000), "y", scale="standard", k=1)
    model.add(rows)
    assert Accuracy.of(model).ours == pytest.approx(0.5, abs=0.03)


def test_rows_that_repeat_by_nature_still_vote_for_each_other():
    cells = np.random.default_rng(0).integers(4, size=(300, 2))
    rows = pl.DataFrame(cells).with_columns(y=cells.sum(axis=1) % 2 == 0)
    model = nearkin.fit(rows[:200], "y", scale="standard", k=1)
    model.add(rows[200:])
    assert model.predict()["prediction"].equals(rows["y"], check_names=False)
