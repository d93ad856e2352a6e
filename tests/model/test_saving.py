from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin
from nearkin import jit, store
from nearkin.feedback import collecting

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    "options",
    [
        {"target": "price", "ignore": ["sold"], "row_weights": np.arange(80) % 3},
        {"target": "sold", "ignore": ["price"], "balance": True},
        {"target": "sold", "scale": "robust", "metric": "minkowski", "p": 3, "ties": "first"},
        {"kinds": {"town": ["Ash", "Birch", "Cedar", "Elm"]}},
    ],
)
def test_a_loaded_model_answers_as_it_did(houses, tmp_path, options):
    model, new = nearkin.fit(houses(80), **options), houses(9, seed=1)
    model.add(houses(4, seed=2))
    model.save(path := tmp_path / "houses.nearkin")
    loaded = nearkin.load(path)
    assert loaded.notes == model.notes
    for asked in (new, None):
        assert loaded.neighbors(asked).equals(model.neighbors(asked))
        if "target" in options:
            assert loaded.predict(asked).equals(model.predict(asked))
            assert str(loaded.explain(asked, rows=[0])) == str(model.explain(asked, rows=[0]))


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("name", ["learned-1", "textbook-1", "gower-1", "dial-2", "learned-2"])
def test_each_format_keeps_opening(name, mapped):
    """The files hold made-up houses or trips. Beside each are its answers on the day it was saved."""
    model = nearkin.load(SAVED / f"{name}.nearkin", mapped=mapped)
    answers = model.predict(new := SAVED / ("new.csv" if name.endswith("1") else "new-2.csv"))
    assert_frame_equal(pl.concat([answers, model.predict()]), pl.read_parquet(SAVED / f"{name}.parquet"), rel_tol=1e-5)
    assert model.explain(new)[0].prediction == answers["prediction"][0]


def test_the_current_format_has_a_file_here():
    assert list(SAVED.glob(f"*-{store.FORMAT}.nearkin"))


def test_compiling_is_not_among_the_notes_that_a_model_keeps():
    with collecting() as notes:
        jit._announce.__wrapped__()
    assert not notes


def test_an_index_of_format_1_keeps_opening():
    found = nearkin.load(SAVED / "index-1.nearkin").search([[3, 3]], k=2)
    assert (found.rows.tolist(), found.distances.tolist()) == ([[1, 0]], [[1, 6]])


def test_a_file_of_other_records_is_refused(tmp_path):
    store.save(path := tmp_path / "odd.nearkin", "model", {"request": {"os.system": {}}, "fit": 1, "notes": []}, {})
    with pytest.raises(nearkin.NearkinError, match="not a model"):
        nearkin.load(path)


def test_a_function_is_not_saved(houses, tmp_path):
    with pytest.raises(nearkin.NearkinError, match="holds no code"):
        nearkin.fit(houses(5), metric=lambda a, b: abs(a - b).sum()).save(tmp_path / "m.nearkin")
    assert not list(tmp_path.iterdir())
