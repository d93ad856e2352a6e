import numpy as np
import pytest

from nearkin.tables import cutting


@pytest.fixture
def small_pieces(monkeypatch):
    """Files of a few hundred rows count as long."""
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4001)
    monkeypatch.setattr(cutting, "PIECE_CELLS", 600)


@pytest.fixture(scope="session")
def tied():
    """Makes vectors of small whole numbers, so that many distances are equal."""
    return lambda rows, width, seed=0: np.random.default_rng(seed).integers(-3, 4, (rows, width)).astype(np.float32)


@pytest.fixture(scope="session")
def assert_same_index():
    def check(index, plain, queries):
        mask = np.arange(len(plain)) % 3 == 1
        mask[: len(mask) // 2] = False
        radius = float(np.quantile(plain.search(queries, min(len(plain), 700)).distances[:, -1], 0.6))
        for ask in (
            lambda each: each.search(queries, 12),
            lambda each: each.search(queries[0], 1),
            lambda each: each.search(queries, 12, where=mask),
            lambda each: each.search(k=2),
            lambda each: each.within(queries, radius),
            lambda each: each.pairs(15),
        ):
            np.testing.assert_equal(tuple(ask(index)), tuple(ask(plain)))

    return check
