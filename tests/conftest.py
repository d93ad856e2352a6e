import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("nearkin", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("nearkin")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not (folder := os.environ.get("NEARKIN_DATA")):
        pytest.skip("NEARKIN_DATA is not set, so the public data sets are not at hand")
    return Path(folder)
