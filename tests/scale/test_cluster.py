"""Work on real worker processes, which listen on this machine only."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin
from nearkin import Index, NearkinError
from nearkin.model import Model

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 20), ("haversine", 2), ("seuclidean", 5)])
def test_same_answers(client, tied, assert_same_index, metric, width):
    vectors = tied(1500, width)
    index = Index(da.from_array(vectors, (400, 3)), metric)
    assert sorted(map(len, client.who_has(index._parts[0].futures).values())) == [1, 1]
    assert len(set().union(*client.who_has(index._parts[0].futures).values())) == 2
    assert_same_index(index, Index(vectors, metric), tied(30, width, seed=1))


def test_adding_and_saving(client, tied, tmp_path):
    vectors, queries = tied(300, 4), tied(10, 4, seed=1)
    array = da.from_array(vectors[:200], 70)
    index = Index(array[array[:, 0] < 9], "cosine")  # Dask does not know its length.
    index.add(vectors[200:203].astype(int))
    index.add(da.from_array(vectors[203:], 50))
    index.save(tmp_path / "index.nearkin")
    for each in (index, nearkin.load(tmp_path / "index.nearkin"), pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(each.search(queries, 250), Index(vectors, "cosine").search(queries, 250))


def test_errors(client, tied):
    vectors = tied(300, 4)
    with pytest.raises(NearkinError, match="k is 301"):
        Index(da.from_array(vectors)).search(vectors, 301)
    with pytest.raises(NearkinError, match="must be 2-D"):
        Index(da.from_array(vectors[0]))
    vectors[280, 1] = np.nan
    with pytest.raises(NearkinError, match="Row 280, column 1 of the vectors is nan"):
        Index(da.from_array(vectors))


@pytest.fixture
def small_sample(client, monkeypatch):
    monkeypatch.setattr("nearkin.model.cluster.fitting.SAMPLE_ROWS", 150)
    monkeypatch.setattr("nearkin.model.cluster.fitting.ASKED_TO_TUNE", 200)
    monkeypatch.setattr("nearkin.model.cluster.asking.Shards.most_asked", lambda *_: 120)
    # As if the sample were so large that an ordinary model would answer its first rows from part of it.
    monkeypatch.setattr("nearkin.model.polling.relative_cost", lambda *_: 0)


@pytest.fixture(scope="module")
def known(houses):
    """With rows that a sample is likely to miss: a rare town, a rare class, a gap in area, and no target."""
    rows = houses(1200).drop("noise")
    return rows.with_columns(
        rows["town"].scatter([700, 1100], ["Oak", "Yew"]),
        rows["sold"].scatter([700, 3, 900], ["never", None, None]),
        rows["area"].scatter(1100, None),
    ).to_pandas()


def on_one_machine(model, known):
    """An ordinary model of all the rows, with the distance and rule of one on the cluster."""
    request, fit = model.request, model.decided
    table = request.new_rows(known)
    rows = np.flatnonzero(known[model.target].notna())
    target = fit.target
    if model.task == "classify":
        target = replace(target, examples=target.examples[:0]).with_classes(table, rows, target.levels(request.table))
    plain = Model(replace(request, table=table), replace(fit, rows=rows, target=target, twins=None), [])
    plain.pollster.trust = model.pollster.trust  # Under filters, it would calibrate on other rows.
    return plain


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("price", {"ignore": "sold"}),
        ("sold", {"columns": ["town", "garden"], "scale": "standard"}),  # Hundreds of rows tie.
        ("sold", {"columns": ["town", "area"], "scale": "range", "ties": "first", "k": 4}),
    ],
)
def test_fit_on_a_dask_frame(known, houses, target, options):
    model = nearkin.fit(dd.from_pandas(known, npartitions=5), target, **options)
    plain, new = on_one_machine(model, known), pd.concat([houses(60, 1).to_pandas(), known[699:702], known[1100:1101]])
    new = new.set_axis(range(100, 164))
    assert len(model.request.table) < 200
    assert model.inspect().settings["known rows"] == known[target].count()
    assert target == "price" or "never" in model.classes
    for filters in ({}, {"same": "town", "where": ["age < 20", pl.col("area") > 30]}, {"where": "age < 0"}):
        expected = plain.predict(new, **filters)
        pd.testing.assert_frame_equal(model.predict(new, **filters), expected, rtol=1e-12)
        lazy = model.predict(dd.from_pandas(new, npartitions=2), **filters).compute()
        pd.testing.assert_frame_equal(lazy, expected.astype(lazy.dtypes), rtol=1e-12)  # Dask has its own type of text.
        pd.testing.assert_frame_equal(model.neighbors(new, 7, **filters), plain.neighbors(new, 7, **filters))
        rows = [63, 0, 61, 5]
        for ours, theirs in zip(*(each.explain(new, rows=rows, **filters) for each in (model, plain)), strict=True):
            assert str(ours) == str(theirs)
            assert_frame_equal(ours.to_frame(), theirs.to_frame(), rel_tol=1e-12)
    assert pd.concat(model.predict(new[at : at + 1]) for at in range(9)).equals(model.predict(new)[:9])


@pytest.mark.usefixtures("small_sample")
def test_intervals_hold_under_filters(known, houses, tmp_path):
    model = nearkin.fit(dd.from_pandas(known, npartitions=3), "price", ignore="sold", scale="standard")
    answers = model.predict(new := houses(1000, 1), different="town")
    dd.from_pandas(new.with_row_index("n").to_pandas(), npartitions=4).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path, calculate_divisions=True)[[*model.columns, "n"]]
    lazy = model.predict(lazy[lazy["n"] >= 250], different="town")  # One partition is empty, and others go in runs.
    assert lazy.npartitions == 4
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), answers[250:].to_pandas())
    assert 0.84 < new["price"].is_between(answers["low"], answers["high"]).mean() < 0.96


@pytest.mark.usefixtures("small_sample")
def test_what_a_model_on_a_cluster_cannot_do(known, tmp_path, caplog):
    (frame := dd.from_pandas(known, npartitions=3)).to_parquet(tmp_path / "known")
    model, new = nearkin.fit(tmp_path / "known", "price", scale="standard"), known[:3]
    assert "1,200 known rows" in repr(model)
    for refused in (
        model.predict,
        lambda: model.predict(tmp_path / "known"),  # Each row would vote for itself.
        lambda: model.predict({"area": 3}),
        lambda: model.add(new),
        lambda: model.save(tmp_path / "model.nearkin"),
        lambda: pickle.dumps(model),
        lambda: nearkin.plot.map(model),
        lambda: nearkin.report(model, path=tmp_path / "report.html"),
        *(
            partial(job, model)
            for job in (nearkin.fit, nearkin.evaluate, nearkin.pairs, nearkin.impute, nearkin.outliers)
        ),
    ):
        with pytest.raises(NearkinError, match=r"on a cluster, so it cannot .* fit on one machine"):
            refused()
    for where in (known["age"] < 9, [True] * 600, pl.col("age") < pl.col("age").median()):
        for method in (model.predict, model.neighbors, model.explain):
            with pytest.raises(NearkinError, match="settle `where` by itself"):
                method(new, where=where)
    assert nearkin.report(tmp_path / "known", "price", path=tmp_path / "report.html", scale="standard").exists()
    nearkin.fit(frame, "price", scale="standard").predict(frame)
    assert "will vote for itself" in caplog.text


@pytest.mark.usefixtures("small_sample")
def test_rows_that_tune_the_vote_do_not_vote_for_themselves():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=["a", "b", "y"])
    model = nearkin.fit(dd.from_pandas(noise, npartitions=4), "y", scale="standard")
    assert model.inspect().errors["error"][0] > 1.2  # One stranger's value is off by the root of 2.


@pytest.mark.usefixtures("small_sample")
def test_the_sample_is_of_rows_with_a_target_and_is_not_fooled_by_a_serial(houses):
    known = houses(3000).with_row_index("n", 500).to_pandas().sample(frac=1, random_state=0, ignore_index=True)
    known["views"] = known["n"] * 37 + known.index % 5  # As distinct, but with no runs.
    model = nearkin.fit(dd.from_pandas(known, npartitions=4), "price", scale="standard")
    assert model.columns == nearkin.fit(known, "price", scale="standard").columns
    assert ("n" in model.columns, "views" in model.columns) == (False, True)
    known.loc[:2599, "price"] = None
    model = nearkin.fit(dd.from_pandas(known, npartitions=4), "price", scale="standard")
    assert model.notes[:2] == [
        "2,600 rows without a 'price' will not vote.",
        "Learning from a sample of 175 of the 400 known rows.",
    ]
    assert np.isfinite(model.predict(known[:5])["high"]).all()


def test_a_closed_client(client, tied):
    with distributed.Client(client.scheduler.address):
        index = Index(da.from_array(vectors := tied(20, 3)))
    with pytest.raises(NearkinError, match="has been closed"):
        index.search(vectors)


def test_predict_maps_over_partitions(client, known):
    model, new = nearkin.fit(known[:300], "sold", scale="standard"), known[300:]
    lazy = model.probabilities(dd.from_pandas(new, npartitions=3))
    assert lazy.npartitions == 3
    pd.testing.assert_frame_equal(lazy.compute(), model.probabilities(new))
    with pytest.raises(NearkinError, match="no column 'area'"):
        model.predict(dd.from_pandas(new.drop(columns="area"), npartitions=3))
    with pytest.raises(NearkinError, match="compute"):
        nearkin.evaluate(dd.from_pandas(new, npartitions=3), "sold")


@pytest.mark.usefixtures("small_sample", "small_pieces")
def test_command_line(client, known, run, tmp_path):
    known = known.dropna(subset=["area", "age"])  # What stands in for a gap depends on the sample.
    dd.from_pandas(known, npartitions=12).to_parquet(tmp_path / "known")
    pl.from_pandas(known[:600]).write_csv(tmp_path / "new.csv")
    known[600:].to_csv(tmp_path / "known.csv", index=False)
    flags = ["--columns", "area,age", "--scale", "none", "--k", "3"]
    for command, table, more in [
        ("predict", "known.csv", ["-t", "sold", "--max-distance", "1"]),
        ("neighbors", "known", []),
    ]:
        there = run(command, table, "new.csv", *flags, *more, "--cluster", client.scheduler.address)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("nearkin.workers.connected", lambda: None)
            here = run(command, table, "new.csv", *flags, *more)
        assert there.stdout == here.stdout
        assert there.stderr == here.stderr if command == "predict" else "a sample of 175" in there.stderr
    for command, more in [("predict", ["-o", "out.xlsx"]), ("explain", ["--id", "listed", "--max-distance", "1"])]:
        there = run(command, "known", "new.csv", "-t", "price", *flags, *more, "--cluster", client.scheduler.address)
    assert there.table["query"].n_unique() == 600
    assert nearkin.read("out.xlsx", sheet="comparables")["query"].n_unique() == 600
    assert "address" in run("predict", "known", "new.csv", "--cluster", "", code=2).stderr


def test_a_worker_is_killed_during_a_search(client, tied, tmp_path):
    vectors, queries, mark = tied(60, 3), tied(5, 3, seed=1), tmp_path / "killed"
    victim = min(client.run(os.getpid).values())

    def dying(first, second):
        if os.getpid() == victim and first.sum() == queries[2].sum():
            mark.touch()
            os.kill(victim, signal.SIGKILL)
        return abs(first - second).sum()

    found = Index(da.from_array(vectors, 20), dying).search(queries, 40)
    assert mark.exists()
    np.testing.assert_array_equal(found, Index(vectors, "manhattan").search(queries, 40))
    client.wait_for_workers(2)


@pytest.mark.usefixtures("small_sample")
def test_a_worker_is_killed_during_a_prediction(client, tmp_path):
    known = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (400, 3)), columns=["a", "b", "y"])
    new, mark, victim = known[:5].assign(a=99), tmp_path / "killed", min(client.run(os.getpid).values())

    def dying(first, second):
        if os.getpid() == victim and first[0] == 99:
            mark.touch()
            os.kill(victim, signal.SIGKILL)
        return abs(first - second).sum()

    options = {"task": "regress", "scale": "none", "k": 7, "weights": "distance"}
    answers = nearkin.fit(dd.from_pandas(known, npartitions=4), "y", metric=dying, **options).predict(new)
    assert mark.exists()
    expected = nearkin.fit(known, "y", metric="manhattan", **options).predict(new)
    np.testing.assert_allclose(answers["prediction"], expected["prediction"], rtol=1e-12)
    client.wait_for_workers(2)


def test_dask_is_neither_imported_nor_started_unasked():
    script = """
import sys, nearkin, nearkin.cli, nearkin.cli.output, nearkin.model, nearkin.search
assert "dask" not in sys.modules
import dask.array
try:
    nearkin.Index(dask.array.ones((3, 2)))
except nearkin.NearkinError as error:
    print(error)
"""
    assert "no Dask client" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_shards_stay_apart_when_their_rows_come_late(client):
    def block(seconds):
        time.sleep(seconds)
        return np.ones((50, 3))

    Index(da.ones((4, 3)))  # So that neither worker is held up by imports.
    # The first shard's rows are ready while its worker is still busy making the second's.
    places = zip((0, 1.5), sorted(client.nthreads(), reverse=True), strict=True)
    blocks = [client.submit(block, seconds, workers=[place], pure=False) for seconds, place in places]
    index = Index(da.concatenate([da.from_delayed(each, (50, 3), float) for each in blocks]))
    assert len(set().union(*client.who_has(index._parts[0].futures).values())) == 2


def test_more_shards_than_threads_are_shared_evenly(client, tied, monkeypatch):
    vectors = tied(600, 4)
    monkeypatch.setattr("nearkin.search.shards._MOST_BYTES", vectors.nbytes // 6)
    index = Index(da.from_array(vectors, 100))
    holders = Counter(chain.from_iterable(client.who_has(index._parts[0].futures).values()))
    assert list(holders.values()) == [3, 3]
    np.testing.assert_array_equal(index.search(vectors[:9]), Index(vectors).search(vectors[:9]))
