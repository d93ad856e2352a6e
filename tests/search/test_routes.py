"""Every route gives the oracle's rows and distances, to the last bit."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import haversine_distances

from nearkin import Index, NearkinError
from nearkin.search import cells, part, partition, plan, sparse, vectors
from nearkin.search.cells import Cells
from nearkin.search.identical import Grouped
from nearkin.search.part import Part
from nearkin.search.shortcuts import by_comparing
from nearkin.search.thrift import thrift

WIDTHS = {"plain": (3, 21), "tree": (2, 9), "cells": (5, 43), "sparse": (6, 43)}
ROUTES = pytest.mark.parametrize("route", WIDTHS)


def keep_little(monkeypatch):
    """As an index does for tens of millions of rows."""
    monkeypatch.setattr(vectors, "_SPARE_BYTES", -np.inf)
    monkeypatch.setattr(part, "_MOST_POINTS", 0)
    monkeypatch.setattr(partition, "_MOST_COORDINATES", 0)


@ROUTES
def test_awkward_data(route, oracle):
    for seed, shape in enumerate(oracle.shapes):
        for width in WIDTHS[route]:
            rows, queries = oracle.make(shape, 2300, width, seed)
            for metric in oracle.metrics:
                print(shape, width, metric)
                index, truth = oracle.routed(route, rows, metric), oracle.distances(queries, rows, metric)
                oracle.assert_nearest(index.search(queries, 7), truth)
                radius = np.sort(truth[0])[12]
                oracle.assert_within(index.within(queries, radius), truth, radius)


@ROUTES
@settings(max_examples=60)
@given(data=st.data())
def test_any_size(route, oracle, data):
    count = data.draw(st.integers(1, 70) | st.integers(70, 5000))
    width = data.draw(st.integers(1, 15 if route == "tree" else 70))
    rows, queries = oracle.make(
        data.draw(st.sampled_from(oracle.shapes)), count + 4, width, data.draw(st.integers(0, 99))
    )
    rows, queries = rows[:count], queries[: data.draw(st.integers(1, 20))]
    metric = data.draw(st.sampled_from(oracle.metrics))
    k = data.draw(st.integers(1, min(count, 20)) | st.integers(1, count))
    oracle.assert_nearest(
        oracle.routed(route, rows, metric).search(queries, k), oracle.distances(queries, rows, metric)
    )


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?", ">f4"])
def test_every_dtype(dtype, oracle):
    random = np.random.default_rng(0)
    for route, width in (("plain", 19), ("tree", 3), ("cells", 19), ("sparse", 19))[
        : 3 if dtype in ("f2", ">f4") else 4
    ]:
        if np.dtype(dtype).kind in "iu":
            values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (1220, width), dtype, endpoint=True)
        else:
            values = random.normal(size=(1220, width)) * 10.0 ** random.integers(-7, 4, (1220, 1))
            values = values > 0 if dtype == "?" else values.astype(dtype)
        rows, queries = values[20:], values[:20]
        for metric in ("euclidean", "manhattan", "cosine"):
            index, truth = oracle.routed(route, rows, metric), oracle.distances(queries, rows, metric)
            oracle.assert_nearest(index.search(queries, 5), truth)
            oracle.assert_nearest(index.search(queries[:2], 5), truth[:2])


@pytest.mark.parametrize("shape", ["structured", "huge offset", "wild row", "far from structure", "vast"])
def test_structure_is_projected(shape, oracle):
    rows, queries = oracle.make(shape, 3000, 300)
    index = oracle.routed("cells", rows)
    assert index._parts[0].built._sketch.width < 100
    oracle.assert_nearest(index.search(queries, 10), oracle.distances(queries, rows, "euclidean"))


@pytest.mark.filterwarnings("error")
def test_planning_survives_rows_of_every_size(oracle):
    for seed in range(6):
        rows, queries = oracle.make("mixed rows", 3000, 420, seed)
        oracle.assert_nearest(
            oracle.routed("cells", rows).search(queries[:6], 3), oracle.distances(queries[:6], rows, "euclidean")
        )


def test_noise_is_not_projected(oracle):
    assert oracle.routed("cells", oracle.make("normal", 3000, 96)[0])._parts[0].built._sketch.width == 96


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_ten_thousand_columns(metric, oracle):
    rows, queries = oracle.make("ties", 300, 10_000)
    found = oracle.routed("cells", rows, metric).search(queries[:7], 3)
    oracle.assert_nearest(found, np.vstack([oracle.distances([query], rows, metric) for query in queries[:7]]))


@pytest.mark.usefixtures("room")
@pytest.mark.parametrize("route", ["tree", "cells", "sparse"])
def test_haversine(route, oracle):
    random = np.random.default_rng(0)
    places = random.uniform(-1, 1, (9000, 2)) * [90, 180]
    places[:1500] = random.normal([51, 179], 0.2, (1500, 2))
    queries = np.vstack([places[1490:1510], [[90, 0], [-51, -1], [51, -180]]])
    index = (
        Index(scipy.sparse.csr_array(places), "haversine")
        if route == "sparse"
        else oracle.routed(route, places, "haversine")
    )
    everything = oracle.routed("plain", places, "haversine").search(queries, 9000)
    truth = np.empty_like(everything.distances)
    np.put_along_axis(truth, everything.rows, everything.distances, 1)
    textbook = haversine_distances(np.radians(queries), np.radians(places)) * 6371.0088
    np.testing.assert_allclose(truth, textbook, rtol=1e-10, atol=1e-9)
    for k in (1, 40, 2990):
        oracle.assert_nearest(index.search(queries, k), truth)
    oracle.assert_within(index.within(queries, truth[0, 7]), truth, truth[0, 7])
    for query in range(len(queries)):
        oracle.assert_nearest(index.search(queries[query], 5), truth[query, None])
    with pytest.raises(NearkinError, match="latitude 91"):
        index.search(np.array([91.0, 0]), 1)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_numbers_beside_a_huge_category(metric, monkeypatch, oracle):
    monkeypatch.setattr(sparse, "_AT_ONCE", 1000)
    random = np.random.default_rng(0)
    levels = np.minimum(random.zipf(1.2, 3030), 400) - 1
    table = np.hstack([random.normal(1e3, 1, (3030, 3)), np.eye(400)[levels] * 0.7])
    rows, queries = table[30:], table[:30]
    found = Index(scipy.sparse.csr_array(rows), metric).search(scipy.sparse.csr_array(queries), 25)
    oracle.assert_nearest(found, oracle.distances(queries, rows, metric))


def test_masses_of_identical_rows_are_searched_once():
    rows = np.random.default_rng(0).normal(size=(3, 20))[np.arange(150_000) % 3]
    index = Index(rows)
    found = index.search(k=2)
    assert isinstance(index._parts[0].built, Grouped)
    assert not found.distances.any()
    assert found.rows[[0, 3, 4, -1]].tolist() == [[3, 6], [0, 6], [1, 7], [2, 5]]
    assert np.column_stack(index.pairs(3)[:2]).tolist() == [[0, 3], [0, 6], [0, 9]]


@pytest.mark.parametrize(
    ("metric", "width", "levels", "most"),
    [("euclidean", 3, 10**6, 13), ("cosine", 3, 10**6, 13), ("haversine", 2, 10**6, 13), ("euclidean", 3, 20, 16)],
)
def test_long_narrow_rows_need_few_bytes_each(metric, width, levels, most, monkeypatch, oracle):
    keep_little(monkeypatch)
    rows = (np.random.default_rng(0).integers(1, levels, size=(2_000_000, width)) * (90 / levels)).astype("f4")
    oracle.routed("tree", rows[:40_000], metric, threads=1)  # Loads the kernels.
    tracemalloc.start()
    try:
        oracle.routed("tree", rows, metric, threads=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (peak - rows.nbytes) / len(rows) < most


@pytest.mark.parametrize(("intrinsic", "expected"), [(2, "Tree"), (14, "Cells")])
def test_the_route_follows_the_data_not_the_width(intrinsic, expected):
    random = np.random.default_rng(0)
    index = Index(random.normal(size=(40_000, intrinsic)) @ np.linalg.qr(random.normal(size=(14, 14)))[0][:intrinsic])
    assert type(index._parts[0].route(10**5, 10)).__name__ == expected


@pytest.mark.parametrize(("route", "width"), [("tree", 3), ("cells", 40), ("plain", 8), ("sparse", 8)])
def test_threads_and_batches_change_nothing(route, width, oracle):
    rows = oracle.make("decimal ties", 5000, width)[0]
    together = oracle.routed(route, rows).search(rows + 0.1, 5)
    alone = oracle.routed(route, rows, threads=1)
    np.testing.assert_array_equal(alone.search(rows + 0.1, 5), together)
    np.testing.assert_array_equal(alone.search(rows[-1] + 0.1, 5), [values[-1:] for values in together])
    oracle.assert_nearest(
        type(together)(*(values[::500] for values in together)), oracle.distances(rows[::500] + 0.1, rows, "euclidean")
    )


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_bytes_at_their_extremes(dtype, oracle):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.random.default_rng(0).choice([low, low + 1, high], (1210, 333)).astype(dtype)
    index = oracle.routed("cells", values[10:])
    for queries in (values[:10], values[:10] + 0.5, values[:10] + 1.0):
        oracle.assert_nearest(index.search(queries, 5), oracle.distances(queries, values[10:], "euclidean"))


def test_one_query_at_a_time_takes_the_shortcut(oracle):
    rows, queries = oracle.make("ties", 1500, 3)
    index, truth = oracle.routed("tree", rows), oracle.distances(queries, rows, "euclidean")
    for place, query in enumerate(queries):
        oracle.assert_nearest(index.search(query, 1 + 5 * place), truth[place : place + 1])
    assert index._parts[0]._by_tree
    with pytest.raises(NearkinError, match="is nan"):
        index.search(queries[0] * np.nan, 1)
    index.add(queries[0] + 0.125)
    assert index.search(queries[0] + 0.125, 1).rows.item() == 1500


@pytest.mark.parametrize(("route", "width"), [("tree", 3), ("cells", 40)])
def test_a_new_mask_for_each_query_builds_nothing(route, width, oracle):
    rows, queries = oracle.make("far queries", 20_000, width)
    index, truth = oracle.routed(route, rows), oracle.distances(queries, rows, "euclidean")
    for place, query in enumerate(queries):
        mask = np.random.default_rng(place).random(len(rows)) < 0.3 if place % 2 else rows[:, 0] > 0.3
        oracle.assert_nearest(index.search(query, 9, where=mask), np.where(mask, truth[place : place + 1], np.inf))
    assert type(index._parts[0].only(mask).route(1, 9)).__name__ == "_Masked"


def test_sparse_rows_stay_sparse():
    random = np.random.default_rng(0)
    rows = scipy.sparse.csr_array(random.random((2100, 300)) * (random.random((2100, 300)) < 0.1))
    hashed = scipy.sparse.csr_array(
        (rows.data, rows.indices.astype(np.int64) * 7_000_000, rows.indptr), (2100, 2**31 - 8)
    )
    index = Index(hashed)
    np.testing.assert_array_equal(index.search(hashed[:5], 4).rows, Index(rows.toarray()).search(rows[:5], 4).rows)
    assert index._parts[0].built._leaves.shape[1] < 30


@pytest.mark.parametrize("shape", ["normal", "structured", "ties", "far queries", "wild row"])
def test_a_guessed_limit_loses_no_row(shape, monkeypatch, oracle):
    rows, queries = oracle.make(shape, 4000, 24)
    index, truth, guess = oracle.routed("cells", rows), oracle.distances(queries, rows, "euclidean"), Cells._guesses
    mask, asked = np.arange(len(rows)) % 3 > 0, []
    for factor in (1, 0.97, 0):
        monkeypatch.setattr(Cells, "_guesses", lambda *given, by=factor: asked.append(by) or guess(*given) * by)
        oracle.assert_nearest(index.search(queries, 100), truth)
        oracle.assert_nearest(index.search(queries[:1], 70, where=mask), np.where(mask, truth[:1], np.inf))
    assert set(asked) == {1, 0.97, 0}


@pytest.mark.parametrize("route", ["plain", "tree"])
def test_small_searches_take_any_kind_of_array(route, oracle):
    rows, queries = oracle.make("ties", 1500, 3)
    index, truth = oracle.routed(route, rows), oracle.distances(queries, rows, "euclidean")
    frozen = queries.copy()
    frozen.flags.writeable = False
    kinds = [queries.astype(dtype) for dtype in ("f4", "f2", "i1", "i8", ">f8")]
    for asked in [*kinds, frozen, np.asfortranarray(queries), np.repeat(queries, 2, axis=1)[:, ::2]] * 2:
        for k in (1, 236, 237):
            oracle.assert_nearest(index.search(asked, k), truth)
    assert index.search(queries[:0], 3).rows.shape == (0, 3)
    for wrong, message in ((queries[:, :2], "2 columns"), (queries * 1e200, "too large"), (queries[None], "2-D")):
        with pytest.raises(NearkinError, match=message):
            index.search(wrong, 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_plain_shortcut_shares_its_queries_among_threads(metric, monkeypatch, oracle):
    shares = []
    monkeypatch.setattr(part, "usable", lambda _: 2)
    monkeypatch.setattr(part, "by_comparing", lambda *given: shares.append(len(given[-1])) or by_comparing(*given))
    values = oracle.make("ties", 1801, 3)[0]
    rows, queries = values[:300], values[300:]
    oracle.assert_nearest(Index(rows, metric).search(queries, 11), oracle.distances(queries, rows, metric))
    assert sorted(shares) == [750, 751]
    queries[-1, 2] = np.nan
    with pytest.raises(NearkinError, match="Row 1500, column 2"):
        Index(rows, metric).search(queries, 11)


def test_wide_rows_climb_from_plain_through_rough_to_tuned(monkeypatch, oracle):
    monkeypatch.setattr(thrift, "spent", 1e12)
    rows, queries = oracle.make("structured", 9000, 40)
    index, truth, seen = Index(rows), oracle.distances(queries, rows, "euclidean"), []
    for asked in [1, *[20] * 110]:
        oracle.assert_nearest(index.search(queries[:asked], 70), truth[:asked])
        oracle.assert_within(index.within(queries[:asked], truth[0, 5]), truth[:asked], truth[0, 5])
        seen.append((index._parts[0]._rough.result is not None, index._parts[0].built is not None))
    assert list(dict.fromkeys(seen)) == [(False, False), (True, False), (False, True)]


def test_changing_masks_build_one_route_and_a_wide_mask_no_other(monkeypatch, oracle):
    monkeypatch.setattr(thrift, "spent", 1e12)
    rows, queries = oracle.make("structured", 9000, 40)
    index, truth = Index(rows), oracle.distances(queries, rows, "euclidean")
    for seed in range(450):
        mask = np.random.default_rng(seed).random(len(rows)) < 0.97
        oracle.assert_nearest(index.search(queries[0], 5, where=mask), np.where(mask, truth[:1], np.inf))
    assert index._parts[0].built
    for _ in range(3):
        index.search(rows[:500], 5, where=mask)
    assert type(index._parts[0].only(mask).route(1, 5)).__name__ == "_Masked"


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda rows: (rows + 9).astype("u4"), lambda rows: rows.astype(">f4")]
)
def test_a_map_of_any_layout_gets_a_route(convert, monkeypatch, tmp_path, oracle):
    monkeypatch.setattr(thrift, "spent", 1e12)
    np.save(tmp_path / "rows.npy", rows := convert(oracle.make("ties", 9000, 3)[0]))
    index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    found = index.search(rows[:3000], 5)
    assert index._parts[0].built
    oracle.assert_nearest(
        type(found)(*(values[:20] for values in found)), oracle.distances(rows[:20], rows, "euclidean")
    )


@pytest.fixture(params=["roomy", "cramped"])
def room(request, monkeypatch):
    if request.param == "cramped":
        keep_little(monkeypatch)


@pytest.mark.usefixtures("room")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("shape", "dtype"), [("normal", "f4"), ("ties", "i2"), ("repeats", "f8"), ("wild row", "f8")])
def test_a_tree_with_and_without_leaves(shape, dtype, metric, oracle):
    rows, queries = (values.astype(dtype) for values in oracle.make(shape, 9001, 15))
    index, truth = oracle.routed("tree", rows, metric), oracle.distances(queries, rows, metric)
    oracle.assert_nearest(index.search(queries, 7), truth)
    oracle.assert_nearest(oracle.routed("plain", rows, metric).search(queries, 7), truth)
    for query in range(len(queries)):
        oracle.assert_nearest(index.search(queries[query], 40), truth[query, None])
    oracle.assert_within(index.within(queries, radius := np.sort(truth[0])[12]), truth, radius)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_frame_for_all_cells_loses_no_row(metric, monkeypatch, oracle):
    monkeypatch.setattr(cells, "plan_for", lambda *given: plan.plan_for(*given)._replace(size=128, formless=True))
    for seed, shape in enumerate(oracle.shapes):
        rows, queries = oracle.make(shape, 1500, 300 if seed % 4 == 0 else 30, seed)
        found = oracle.routed("cells", rows, metric).search(queries, 9)
        oracle.assert_nearest(found, oracle.distances(queries, rows, metric))


def test_the_filter_for_pairs_is_not_kept_for_other_searches(monkeypatch, oracle):
    monkeypatch.setattr(Part, "_pays", lambda *_: True)
    index = Index(oracle.make("structured", 20_000, 40)[0])
    closest = index.pairs(5)
    assert not index._parts[0].built
    assert index.search(k=1).distances.min() == closest.distances[0]
    assert index._parts[0].built


@pytest.mark.parametrize("last", [1, 2, 9])
def test_rows_of_a_short_last_cell_are_kept_through_a_crowded_visit(last, oracle):
    for seed in range(100, 106):
        rows = oracle.make("structured", 4096 + last, 24, seed)[0]
        index = oracle.routed("cells", rows)
        queries = rows[index._parts[0].built._coded.rows[-last:]]
        oracle.assert_nearest(index.search(queries, 10), oracle.distances(queries, rows, "euclidean"))


def test_many_small_clusters_are_not_mistaken_for_few_directions(oracle):
    random = np.random.default_rng(0)
    rows = 2 * random.normal(size=(100, 48))[random.integers(100, size=150_000)] + random.normal(size=(150_000, 48))
    assert oracle.routed("cells", rows)._parts[0].built._sketch.width == 48


@pytest.mark.parametrize("count", [900, 1500])  # Only the second has its cells sorted.
@pytest.mark.parametrize("shape", ["normal", "structured", "ties", "wild row", "mostly zero"])
def test_pairs_are_found_from_the_earlier_cell(shape, count, monkeypatch, oracle):
    monkeypatch.setattr(cells, "plan_for", lambda *given: plan.plan_for(*given)._replace(size=64))
    monkeypatch.setattr(Part, "_pays", lambda *_: True)
    rows = oracle.make(shape, count + 300, 20)[0]
    first, second = np.triu_indices(len(rows), 1)
    distances = np.vstack([oracle.distances(some, rows, "euclidean") for some in np.split(rows, 12)])[first, second]
    order = np.argsort(distances, kind="stable")
    truth, index = np.array([first[order], second[order], distances[order]]), oracle.routed("cells", rows[:count])
    index.add(rows[count:])
    for top in (1, 40, 5000):
        np.testing.assert_array_equal(index.pairs(top), truth[:, :top])
    np.testing.assert_array_equal(index.pairs(radius=truth[2, 3000]), truth[:, truth[2] <= truth[2, 3000]])


@pytest.mark.parametrize(("shape", "formless"), [("normal", True), ("far clusters", False), ("heavy tails", False)])
def test_only_formless_rows_share_a_frame(shape, formless, oracle):
    assert oracle.routed("cells", oracle.make(shape, 3000, 64)[0])._parts[0].built._coded.alike == formless


@pytest.mark.parametrize("spoil", [lambda rows: rows, lambda rows: rows + 1e9, np.round, lambda rows: rows**5])
def test_stages_lose_no_row(spoil, monkeypatch, oracle):
    monkeypatch.setattr(plan.Probe, "suits_stages", lambda *_: True)
    monkeypatch.setattr(plan.Probe, "best_width", lambda *_: (0, 72, 1))
    values = spoil(np.random.default_rng(0).normal(size=(3030, 100)) * 30 / np.arange(1, 101))
    rows, queries = values[30:], values[:30] * np.repeat([1, 1, -50], 10)[:, None]
    index = oracle.routed("cells", rows)
    assert index._parts[0].built._coded.coding.scoring == "staged"
    oracle.assert_nearest(index.search(queries, 10), oracle.distances(queries, rows, "euclidean"))
