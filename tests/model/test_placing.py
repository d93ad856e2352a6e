"""Large tables take other ways to the same places and answers."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.model import contenders, placing, polling
from nearkin.space import Column
from nearkin.spill import is_mapped


@pytest.fixture(params=["price", "sold"])
def model(houses, request):
    table = houses(300)
    weights = np.arange(len(table)) % 4 / 2
    model = nearkin.fit(table, request.param, ignore=list({"price", "sold"} - {request.param}), row_weights=weights)
    assert "learned" in repr(model)
    model.add(pl.concat([houses(1500, seed=1), *[table[:3]] * 40]), row_weights=np.full(1620, 0.5))
    return model


def test_the_first_answers_need_few_known_rows_and_are_the_same(model, houses, monkeypatch):
    new = pl.concat([houses(300)[:3], houses(6, seed=2)])
    new[4, "town"], new[5, "area"], new[6, "area"] = "Zelkova", None, 100_000
    expected, why = model.predict(new), model.explain(new)
    kept = []

    def counted(*arguments):
        kept.append(near := contenders.contenders(*arguments))
        return near

    monkeypatch.setattr(polling, "relative_cost", lambda known, asked: 0)
    monkeypatch.setattr(polling, "contenders", counted)
    fresh = nearkin.Model(model.request, model.decided, [])
    assert fresh.predict(new).equals(expected)
    for row in range(len(new)):
        assert fresh.predict(new, rows=[row]).equals(expected[row])
        assert fresh.explain(new[row])[0].neighbors == why[row].neighbors
    assert np.median([near.mean() for near in kept]) < 0.3


def test_a_mapped_model_stays_mapped_where_few_rows_can_be_ruled_out(model, houses, monkeypatch, tmp_path):
    new, mapped = houses(1, seed=2), []

    def watched(*arguments):
        mapped.append(is_mapped((points := placing.placed(*arguments)).vectors))
        return points

    model.add(houses(1000, seed=3))
    expected = model.predict(new)
    model.save(tmp_path / "model.nearkin")
    monkeypatch.setattr(polling, "relative_cost", lambda known, asked: 0)
    monkeypatch.setattr(polling, "_MOST_CONTENDERS", 0)
    monkeypatch.setattr(polling, "placed", watched)
    assert nearkin.load(tmp_path / "model.nearkin", mapped=True).predict(new).equals(expected)
    assert mapped == [True]


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_rows_placed_in_blocks_lie_where_they_would_alone(houses, monkeypatch, scale):
    model = nearkin.fit(table := houses(200), "price", ignore=["sold"], scale=scale)
    space, frame, whole = model.decided.space, model.request.table.frame, model.transform(table)
    rows = np.random.default_rng(0).permutation(200)
    rows = rows[rows % 50 > 20]
    monkeypatch.setattr(placing, "_PLACED_TOGETHER", 16)
    monkeypatch.setattr(placing, "_TURNED_TOGETHER", 5)
    found, expected = placing.placed(space, frame, rows, 2), space.encode(frame[rows])
    assert np.array_equal(found.vectors, expected.vectors)
    assert np.array_equal(found.trend, expected.trend)
    assert model.transform(table).equals(whole)


@pytest.mark.parametrize("blank", [[], [None]])
def test_many_cells_find_their_levels(blank):
    rng, words = np.random.default_rng(0), ["", *(f"w{'x' * (n % 30)}{n}" for n in range(3000)), None]
    levels = [*words[:1000], *blank, *words[1000:2000]]
    cells = [words[at] for at in rng.integers(len(words), size=20_000)] + [None, ""]
    places = {level: place for place, level in enumerate(levels)}
    codes = Column("word", "category").codes(pl.DataFrame({"word": cells}), levels)
    assert codes.tolist() == [places.get(cell, len(levels)) for cell in cells]
