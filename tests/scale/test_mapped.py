"""An index over a memory map in parts gives exactly what one in memory gives."""

import pickle
import tracemalloc

import numpy as np
import pytest

import nearkin
from nearkin import Index, store
from nearkin.search import mapped, part
from nearkin.spill import is_mapped


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(mapped, "MOST_ROWS", 2500)
    monkeypatch.setattr(part.Part, "_pays", lambda *_: True)


def on_file(vectors, folder):
    np.save(folder / "vectors.npy", vectors)
    return np.load(folder / "vectors.npy", mmap_mode="r")


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 24), ("cosine", 24), ("euclidean", 2), ("haversine", 2)])
def test_same_answers(tied, assert_same_index, tmp_path, metric, width):
    vectors = tied(7000, width)
    index = Index(on_file(vectors, tmp_path), metric)
    assert len(index._parts) == 3
    assert_same_index(index, Index(vectors, metric), tied(50, width, seed=1))


def test_what_is_built_is_not_kept_in_memory(tied, tmp_path):
    vectors, queries = tied(40_000, 64), tied(20, 64)
    Index(vectors[:2500]).search(queries)  # Loads the kernels.
    tracemalloc.start()
    try:
        index = Index(on_file(vectors, tmp_path))
        index.search(queries)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert all(each.built or each._rough.result for each in index._parts)
    assert held < vectors.size / 4  # The codes alone take a byte for each value.


@pytest.mark.parametrize("dtype", ["longdouble", ">f4"])
def test_a_map_that_kernels_cannot_read_is_saved(dtype, tied, tmp_path):
    index = Index(on_file(np.asfortranarray(vectors := tied(300, 5), dtype), tmp_path))
    index.save(tmp_path / "index.nearkin")
    np.testing.assert_array_equal(nearkin.load(tmp_path / "index.nearkin").search(vectors), index.search(vectors))


def test_a_saved_index_opens_mapped(tied, tmp_path, monkeypatch):
    vectors, queries, path = tied(7000, 24), tied(20, 24, seed=1), tmp_path / "index.nearkin"
    index = Index(on_file(vectors[:6000], tmp_path), "manhattan")
    assert pickle.loads(pickle.dumps(index)).search(queries).rows.tolist() == index.search(queries).rows.tolist()
    index.add(vectors[6000:])
    index.save(path)
    assert not is_mapped(nearkin.load(path)._parts[0].vectors)
    monkeypatch.setitem(store._MAPPED_FROM, "index", vectors.nbytes)
    assert not is_mapped(nearkin.load(path, mapped=False)._parts[0].vectors)
    loaded = nearkin.load(path)
    assert all(is_mapped(each.vectors) for each in loaded._parts)
    loaded.save(path)  # Over the very file that it maps.
    for each in (loaded, nearkin.load(path)):
        np.testing.assert_array_equal(each.search(queries), Index(vectors, "manhattan").search(queries))
