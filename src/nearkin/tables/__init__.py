"""Files and frames to typed columns, and back. Nothing here knows of distance."""

from nearkin.read_options import ReadOptions
from nearkin.tables.keeping import concat, from_bytes, to_bytes
from nearkin.tables.levels import match_levels
from nearkin.tables.loading import load_table, read
from nearkin.tables.pieces import Pieces, in_pieces
from nearkin.tables.table import Table
from nearkin.tables.values import Format
from nearkin.tables.writing import check_output, write

__all__ = [
    "Format",
    "Pieces",
    "ReadOptions",
    "Table",
    "check_output",
    "concat",
    "from_bytes",
    "in_pieces",
    "load_table",
    "match_levels",
    "read",
    "to_bytes",
    "write",
]
