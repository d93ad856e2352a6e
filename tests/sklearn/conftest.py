import numpy as np
import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "thread_unsafe: used by scikit-learn's own tests")


# scikit-learn's own tests ask for these two, and these are their defaults there.
@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture
def global_random_seed():
    return 42
