import io

import polars as pl
import pytest
from click.testing import CliRunner

from nearkin.cli import main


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
