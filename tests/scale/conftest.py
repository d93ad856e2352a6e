import pytest

from nearkin.tables import cutting


@pytest.fixture
def small_pieces(monkeypatch):
    """Files of a few hundred rows count as long."""
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4001)
    monkeypatch.setattr(cutting, "PIECE_CELLS", 600)
