"""Threads, forks, Ctrl-C, and the cache of compiled code."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import nearkin
from nearkin import Index, NearkinError, threads
from nearkin.search.thrift import thrift
from nearkin.threads import in_threads, single_blas, usable


def run(script, folder, **environment):
    paths = os.pathsep.join([str(folder), str(Path(nearkin.__file__).parents[1])])
    environment = {**os.environ, "PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1", **environment}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_usable():
    assert usable(1) == 1 <= usable(None) == usable(10**6) <= os.cpu_count()
    for wrong in (0, -1, 1.5, True, "2"):
        with pytest.raises(NearkinError, match="threads must be"):
            usable(wrong)


def test_nested_calls_keep_order_context_and_the_cap():
    label, running, most = ContextVar("label"), set(), []
    label.set("outer")

    def innermost(item):
        running.add(item)
        most.append(len(running))
        time.sleep(0.002)
        running.remove(item)
        return item, label.get()

    in_threads(time.sleep, [0.01] * 8, 8)
    results = in_threads(lambda row: in_threads(innermost, range(4 * row, 4 * row + 4), 3), range(6), 3)
    assert [result for row in results for result in row] == [(item, "outer") for item in range(24)]
    assert 1 < max(most) <= 3


def test_a_helper_that_comes_late_holds_none_of_the_data(monkeypatch):
    late, data = [], np.arange(4)
    monkeypatch.setattr(threads._shared, "start", late.extend)
    assert in_threads(data.item, range(4), 2) == [0, 1, 2, 3]
    data = weakref.ref(data)
    assert data() is None
    late.pop()()


def test_the_first_error_is_raised():
    def fail(item):
        time.sleep(0.02 if item == 1 else 0)
        if item:
            raise KeyError(item)

    with pytest.raises(KeyError, match="1"):
        in_threads(fail, range(100), 4)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_the_helpers_too():
    done = []

    def work(item):
        if item == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        done.append(item)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        in_threads(work, range(1000), 2)
    signal.signal(signal.SIGINT, previous)
    time.sleep(0.05)
    stopped_at = len(done)
    time.sleep(0.05)
    assert len(done) == stopped_at < 100


def test_single_blas_nests():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2):
        before = counts()
        with single_blas():
            with single_blas():
                pass
            assert counts() == {1}
        assert counts() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("width", [3, 40])
def test_concurrent_calls_and_forks(width, monkeypatch, oracle):
    monkeypatch.setattr(thrift, "spent", 1e12)
    rows = oracle.make("structured", 6000, width)[0]
    expected, index = Index(rows, threads=1).search(k=5), Index(rows)
    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(index.search, k=5) for _ in range(4)]
        if "fork" in multiprocessing.get_all_start_methods():
            child = multiprocessing.get_context("fork").Process(
                target=lambda: np.testing.assert_array_equal(index.search(k=5), expected), daemon=True
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
        for search in searches:
            np.testing.assert_array_equal(search.result(), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_an_add_can_add():
    index = Index(np.eye(3))
    child = multiprocessing.get_context("fork").Process(target=lambda: index.add(np.eye(3)), daemon=True)
    with index._adding():
        child.start()
    child.join(60)
    assert child.exitcode == 0


CALLER = """
from nearkin.jit import kernel
from nearkin.callee import shifted
from nearkin.constants import FACTOR

@kernel
def answer(value):
    return shifted(value) * FACTOR
"""
ASK = """
import nearkin
nearkin.__path__.append("extra")
from nearkin import jit
from nearkin.caller import answer
print(answer(1), jit._announce.cache_info().currsize)
"""


def test_the_cache_follows_callees_and_constants_and_nothing_else(tmp_path):
    (extra := tmp_path / "extra").mkdir()
    (extra / "caller.py").write_text(CALLER)

    def ask(shift, constants, **environment):
        callee = f"from nearkin.jit import kernel\n@kernel\ndef shifted(value):\n    return value + {shift}\n"
        (extra / "callee.py").write_text(callee)
        (extra / "constants.py").write_text(constants)
        return run(ASK, tmp_path, **{"NUMBA_CACHE_DIR": "", **environment})

    assert ask(1, "FACTOR = 10") == ["20", "1"]
    assert ask(1, "FACTOR = 10\nUNUSED = 1") == ["20", "0"]
    assert ask(2, "FACTOR = 10") == ["30", "1"]
    assert ask(2, "FACTOR = 11") == ["33", "1"]
    # A file in the way of each cache folder stands for a read-only install, even to root.
    (extra / "__pycache__").rename(tmp_path / "old")
    (blocker := extra / "__pycache__").touch()
    assert ask(2, "FACTOR = 11", HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == ["33", "1"]


SMALL = """
import sys, numpy as np, nearkin
print(nearkin.Index(np.arange(3000.0).reshape(300, 10)).search(k=1).rows[7, 0])
print(*[name for name in ("scipy.linalg", "scipy.sparse", "nearkin.search.cells") if name in sys.modules])
"""


def test_a_small_search_loads_little(tmp_path):
    Index(np.arange(3000.0).reshape(300, 10)).search(k=1)
    assert run(SMALL, tmp_path) == ["6"]


GENERIC = """
import numpy as np
from nearkin import Index
from nearkin.search import tile
from nearkin.search.thrift import thrift
thrift.spent = 1e12
rows = np.load("rows.npy")
np.save("found.npy", Index(rows, "cosine").search(k=5))
print(tile.tile_for(0, 1).vector_bits)
"""


def test_the_same_bits_without_any_vector_extension(tmp_path, oracle):
    rows = oracle.make("structured", 3000, 45)[0].astype(np.float16)
    np.save(tmp_path / "rows.npy", rows)
    assert run(GENERIC, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == ["128"]
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), Index(rows, "cosine").search(k=5))


OVERLAPPING = """
import threading, faiss
from threadpoolctl import threadpool_info
from nearkin.threads import single_blas
before, entered, left = threadpool_info(), threading.Event(), threading.Event()
def hold():
    with single_blas():
        entered.set()
        left.wait()
with single_blas():
    (other := threading.Thread(target=hold)).start()
    entered.wait()
left.set()
other.join()
print(threadpool_info() == before)
"""


@pytest.mark.skipif(not find_spec("faiss"), reason="needs a BLAS built on OpenMP, such as FAISS brings")
def test_other_libraries_get_their_threads_back(tmp_path):
    assert run(OVERLAPPING, tmp_path) == ["True"]


def test_a_hold_may_end_in_another_thread():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before = counts()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            hold = single_blas()
            with single_blas():
                assert set(counts()) == {1}
                other.submit(hold.__enter__).result()
            other.submit(hold.__exit__, None, None, None).result()
            assert counts() == before
