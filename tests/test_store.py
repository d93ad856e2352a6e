import hashlib
import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from nearkin import NearkinError, store
from nearkin.atomic import replacing

SETTINGS = {"k": 3, "name": 'é"\\', "limit": float("inf")}
ARRAYS = {
    "turned": np.arange(6.0).reshape(2, 3).T,
    "strided": np.arange(9, dtype=np.uint8)[::2],
    "flags": np.array([True, False]),
    "nothing": np.zeros((0, 3), np.float32),
    "scalar": np.array(7),
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, modes and resource limits")


@pytest.fixture
def path(tmp_path):
    store.save(tmp_path / "saved", "model", SETTINGS, ARRAYS)
    return tmp_path / "saved"


def by_the_docs(entry, tensors, data=b""):
    """A file made from docs/file-format.md alone."""
    header = json.dumps({"__metadata__": {"nearkin": "@" * 94 + entry}, **tensors}, separators=(",", ":")).encode()
    before, after = (struct.pack("<Q", len(header)) + header + data).split(b"@" * 94, 1)
    seal = f"size={len(before) + 94 + len(after):016d} sha256={hashlib.sha256(before + after).hexdigest()} "
    return before + seal.encode() + after


def test_what_is_saved_comes_back(path):
    kind, settings, arrays = store.load(path)
    assert (kind, settings, arrays.keys()) == ("model", SETTINGS, ARRAYS.keys())
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)
    assert store.is_saved(path)


def test_the_documented_layout_loads(path):
    tensors = {"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}
    path.write_bytes(by_the_docs('{"format": 1, "kind": "index", "settings": {}}', tensors, b"\x05\x06"))
    assert store.load(path).arrays["x"].tolist() == [5, 6]


def test_a_flipped_bit_anywhere_is_damage(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert store.is_saved(path)
        with pytest.raises(NearkinError, match="is damaged"):
            store.load(path)


def test_a_cut_anywhere_is_a_cut(path):
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert store.is_saved(path) == (size >= 8)
        with pytest.raises(NearkinError, match="is cut short"):
            store.load(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(store, "FORMAT", store.FORMAT + 1)
        store.save(path, "model", {}, {})
    with pytest.raises(NearkinError, match=r"newer nearkin.*format 2"):
        store.load(path)


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n",
        b"name,weight\napple,150\n" * 9,
        safetensors.numpy.save({"x": np.eye(3)}, {"format": "pt"}),
        b"\x80\x04" * 40,
    ],
)
def test_a_foreign_file(path, content):
    path.write_bytes(content)
    assert not store.is_saved(path)
    with pytest.raises(NearkinError, match="not a file that nearkin saved"):
        store.load(path)


JSON = st.recursive(
    st.none() | st.integers(-2, 9) | st.sampled_from(["U8", "F64", "BF16", "F8_E4M3", "x"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
ENTRIES = st.fixed_dictionaries({"format": st.just(1) | JSON, "kind": JSON, "settings": st.just({}) | JSON}).map(
    json.dumps
)
TENSORS = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["U8", "BF16", "F8_E4M3", "x"]),
        "shape": st.sampled_from([[1], [2]]) | JSON,
        "data_offsets": st.just([0, 2]) | JSON,
    }
)


@given(ENTRIES | st.text(max_size=9), TENSORS)
def test_a_well_sealed_file_of_nonsense_gives_only_our_error(tmp_path_factory, entry, tensor):
    path = tmp_path_factory.getbasetemp() / "nonsense"
    path.write_bytes(by_the_docs(entry, {"x": tensor}, b"\0\0"))
    try:
        saved = store.load(path)
    except NearkinError:
        return
    assert saved.arrays["x"].nbytes == 2


# The child stops dead at its Nth call into the interpreter's built-in functions, for each N in turn.
KILLED_AT_EVERY_STEP = """
import itertools, os, signal, sys
import numpy as np
from nearkin import store
for step in itertools.count():
    store.save(sys.argv[1], "old", {}, {})
    if not (child := os.fork()):
        calls = itertools.count()
        die = lambda: os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(lambda _, event, __: event == "c_return" and next(calls) == step and die())
        store.save(sys.argv[1], "new", {}, {"x": np.arange(9.0)})
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    print(store.load(sys.argv[1]).kind)
    if not os.WIFSIGNALED(status):
        break
"""


def run(script, *arguments):
    single = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Forking is safe only without threads.
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=single)


@posix
def test_a_save_killed_at_any_step_leaves_a_whole_file(path):
    done = run(KILLED_AT_EVERY_STEP, path)
    kinds = done.stdout.split()
    assert done.returncode == 0, done.stderr
    assert kinds.count("old") > 20
    assert kinds == sorted(kinds, reverse=True)
    assert kinds[-1] == "new"


FULL_DISK = """
import resource, sys
import numpy as np, polars as pl
from nearkin import NearkinError, store, tables
values = np.random.default_rng(0).random(5000)
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
for path in sys.argv[1:]:
    try:
        tables.write(pl.DataFrame(values), path) if "out." in path else store.save(path, "new", {}, {"x": values})
    except NearkinError as error:
        print(error)
"""


@posix
def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path):
    paths = [tmp_path / name for name in ("model", "out.csv", "out.csv.gz", "out.jsonl", "out.parquet", "out.xlsx")]
    for path in paths:
        path.write_text("old")
    done = run(FULL_DISK, *paths)
    assert done.stdout.count("Cannot write") == len(paths), done.stderr
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "old")


@posix
def test_a_file_is_on_disk_before_it_takes_the_old_ones_place(path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(store.load(path).kind))
    store.save(path, "new", {}, {})
    assert seen == ["model", "new"]  # The draft, then the folder.


@posix
def test_replacing_keeps_the_mode_and_the_link(path):
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_the_store_needs_neither_polars_nor_numba():
    assert run("import sys, nearkin.store; print({'polars', 'numba'} & set(sys.modules))").stdout == "set()\n"
