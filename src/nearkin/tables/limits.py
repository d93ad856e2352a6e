"""Limits far above real use, so that a broken or hostile file is refused before it fills the memory."""

from nearkin.errors import NearkinError

COLUMNS = 100_000
CELL_LENGTH = 1_000_000
CELLS = 2_000_000_000
SHEET_CELLS = 200_000_000
UNPACKED_BYTES = 8 << 30
# Real tables shrink up to about a hundredfold. Below the allowance, any ratio is harmless.
UNPACKED_RATIO = 400
UNPACKED_ALLOWANCE = 256 << 20


def check_shape(name: str, rows: int, columns: int, most_cells: int = CELLS) -> None:
    if columns > COLUMNS:
        raise NearkinError(f"{name} has {columns:,} columns, and the limit is {COLUMNS:,}. Are its line ends missing?")
    if rows * columns > most_cells:
        raise NearkinError(f"{name} spans {rows:,} x {columns:,} cells, and the limit is {most_cells:,} cells.")


def check_cell(name: str, size: int) -> None:
    if size > CELL_LENGTH:
        raise NearkinError(f"{name} has a cell above the limit of {CELL_LENGTH:,} characters. Is a quote left open?")


def check_unpacked(name: str, packed: int, unpacked: int, *, held: bool = True) -> None:
    limit = max(UNPACKED_ALLOWANCE, UNPACKED_RATIO * packed)
    if unpacked > (limit := min(UNPACKED_BYTES, limit) if held else limit):
        raise NearkinError(
            f"{name} unpacks to more than {limit >> 20:,} MiB, the limit for a file of its size. "
            "If it is a real table, unpack it or save it as plain CSV."
        )
