import pytest

from nearkin.tables import ReadOptions, load_table


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def loaded(saved):
    """The table in some text, optionally as new rows for a known table."""

    def load(content, known=None, types=None, **options):
        return load_table(saved(content), ReadOptions(**options), formats=known and known.formats, types=types)

    return load
