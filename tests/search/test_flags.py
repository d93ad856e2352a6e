"""Cells that are split on columns of two values."""

import numpy as np
import pytest

from nearkin.search import plan


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
def test_cells_keep_one_hot_levels_apart(dtype, oracle, monkeypatch):
    monkeypatch.setattr(plan, "_FLAGS_GAIN", 0)
    random, count = np.random.default_rng(0), 150_000
    levels = (np.eye(size)[random.integers(size, size=count)] for size in (4, 7, 9))
    rows = np.hstack([*(100 * each for each in levels), random.uniform(0, 40, (count, 5))]).astype(dtype)
    rows[7, 2], rows[8, 3] = 50, 250  # A sample does not show every value of a flag.
    queries = np.vstack([rows[:12], random.uniform(-50, 150, (4, 25)), np.zeros(25)])
    for metric in ("euclidean", "cosine"):
        index = oracle.routed("cells", rows, metric)
        assert metric == "cosine" or index._parts[0].built._sketch.flags
        oracle.assert_nearest(index.search(queries, 9), oracle.distances(queries, rows, metric))
