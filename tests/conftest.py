import io
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import settings

from nearkin.cli import main

settings.register_profile("nearkin", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("nearkin")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not (folder := os.environ.get("NEARKIN_DATA")):
        pytest.skip("NEARKIN_DATA is not set, so the public data sets are not at hand")
    return Path(folder)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def houses():
    """Makes a table of every kind of column, with gaps. `price` is an amount and `sold` a class."""

    def make(rows=300, seed=0):
        rng = np.random.default_rng(seed)
        area, town = rng.lognormal(4.5, 0.4, rows).round(1), rng.choice(["Ash", "Birch", "Cedar", "Elm"], rows)
        garden, age = rng.random(rows) < 0.4, rng.integers(0, 90, rows).astype(float)
        price = area * np.where(np.isin(town, ["Ash", "Elm"]), 3, 2) + 40 * garden - age / 2 + rng.normal(0, 15, rows)
        return pl.DataFrame(
            {
                "area": area,
                "town": pl.Series(town).scatter(np.arange(0, rows, 17), None),
                "garden": garden,
                "age": pl.Series(np.where(rng.random(rows) < 0.08, np.nan, age), nan_to_null=True),
                "listed": np.datetime64("2024-01-01") + rng.integers(0, 400, rows),
                "noise": rng.normal(0, 1000, rows),
                "price": price,
                "sold": np.array(["slowly", "soon", "at once"])[np.digitize(price, [200, 290])],
            }
        )

    return make


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a command in an empty folder, and checks its exit code. `.table` is its CSV."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        if result.stdout and not {"--text", "--help"} & set(arguments):
            result.table = pl.read_csv(io.BytesIO(result.stdout_bytes), infer_schema_length=None)
        return result

    return run
