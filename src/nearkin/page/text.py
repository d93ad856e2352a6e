"""Values as short text for a page or a figure."""

from collections.abc import Sequence
from math import floor, log10
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from nearkin.wording import figure, printable


def short(value: Any, width: int = 60) -> str:
    """A cell, label or name, with control codes spelt out and a long one cut."""
    text = printable(figure(value, 6))[: 4 * width]
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def amount(value: float, digits: int = 4) -> str:
    """With its thousands grouped, unless it could be a year."""
    text = figure(float(value), digits)
    if "e" in text or not np.isfinite(value) or (text.isdigit() and 1800 <= value <= 2100):
        return text
    return f"{float(text):,.{len(text.partition('.')[2])}f}"


def rate(share: float) -> str:
    """A percentage to one decimal, or to more where that would round a few rows away."""
    return f"{share:.{2 if 1e-12 < min(share, 1 - share) < 1e-3 else 1}%}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "\N{MINUS SIGN}" if value < 0 else "") + amount(abs(value), 3)


def aligned(values: Sequence[float]) -> list[str]:
    """Numbers for one column of a table, all with the decimals that give the largest four digits."""
    if not 1e-4 < (largest := max(values, default=0)) < 1e15:
        return list(map(amount, values))
    return [f"{value:,.{max(0, 3 - floor(log10(largest)))}f}" for value in values]
