"""The installed scikit-learn's own tests, run where they lie, with its imports answered by nearkin's classes."""

import builtins
import inspect
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import sklearn

import nearkin.sklearn

FILES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_lof.py",
    "impute/tests/test_knn.py",
    "impute/tests/test_common.py",
]
FAILING = {
    "test_auto_algorithm": "reads the private name of the tree that scikit-learn would build",
    "test_predict_sparse_ball_kd_tree": "expects sparse queries to be refused once a tree is named; we answer them",
    "test_k_and_radius_neighbors_train_is_not_query": "expects unsorted neighbours by row; ours are nearest first",
    "test_k_and_radius_neighbors_duplicates": "expects that order too, and an arbitrary choice among equal rows",
}
# Warnings come by the hundred from scikit-learn's own code. Tests that expect one still see it.
pytestmark = pytest.mark.filterwarnings("ignore")


def overlaid(module, **names):
    return SimpleNamespace(**vars(module) | names)


NEIGHBORS = overlaid(
    import_module("sklearn.neighbors"), **{name: getattr(nearkin.sklearn, name) for name in nearkin.sklearn.__all__}
)
SWAPS = {
    "sklearn": {"neighbors": NEIGHBORS},
    "sklearn.neighbors": vars(NEIGHBORS),
    "sklearn.impute": {"KNNImputer": nearkin.sklearn.KNNImputer},
}


def import_ours(name, *arguments):
    module = builtins.__import__(name, *arguments)
    return overlaid(module, **SWAPS[name]) if name in SWAPS else module


def loaded(file):
    """Only this file sees the swap, so the rest of scikit-learn stays as it is for other tests to compare with."""
    path = Path(sklearn.__file__).parent / file
    names = {"__name__": f"upstream.{path.stem}", "__builtins__": vars(builtins) | {"__import__": import_ours}}
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), names)
    return names


def marked(name, test):
    some_pass = name == "test_auto_algorithm"
    return pytest.mark.xfail(reason=FAILING[name], strict=not some_pass)(test) if name in FAILING else test


MODULES = {file: loaded(file) for file in FILES}
UPSTREAM = {
    f"{Path(file).stem}__{name}": marked(name, test)
    for file, names in MODULES.items()
    for name, test in names.items()
    if name.startswith("test_")
}
globals().update(UPSTREAM)


def test_the_swap_reaches_every_file_and_nothing_else():
    for names in MODULES.values():
        seen = names | (vars(names["neighbors"]) if "neighbors" in names else {})
        ours = seen.keys() & nearkin.sklearn.__all__
        swapped = [inspect.unwrap(seen[name]) is inspect.unwrap(getattr(nearkin.sklearn, name)) for name in ours]
        assert swapped
        assert all(swapped)
    assert import_module("sklearn.neighbors").NearestNeighbors is not nearkin.sklearn.NearestNeighbors


def test_nine_in_ten_pass_and_the_guide_lists_the_rest():
    guide = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text()
    assert len(FAILING) <= 0.1 * len(UPSTREAM)
    assert all(f"`{name}`" in guide for name in FAILING)
