"""Work on real worker processes, which listen on this machine only."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import nearkin
from nearkin import Index, NearkinError

da = pytest.importorskip("dask.array")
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
