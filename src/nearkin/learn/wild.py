"""Wild values, such as a slip of the keyboard or 999999 for "unknown", which must not set the scale for the rest."""

import numpy as np

from nearkin.space import Array
from nearkin.space.slots import rounded

_FEWEST = 20  # With fewer values, nothing says what is usual.


def reined(values: Array, by: Array | None = None) -> Array:
    """The values, none further outside the middle 99% of them (or of `by`) than that is wide."""
    if len(by := values if by is None else by) < _FEWEST:
        return values
    outer = max(1, len(by) // 200)
    low, high = np.partition(by, [outer, -1 - outer])[[outer, -1 - outer]]
    return values.clip(2 * low - high, 2 * high - low) if high > low else values


def wild(values: Array) -> Array:
    """Which lie so far out that a long tail will hardly explain it."""
    usual = reined(values)
    return np.abs(values - usual) > np.ptp(usual)


def standardised(values: Array, by: Array) -> tuple[Array, float]:
    """Reined in, and as z-scores on the scale of `by`, with the unit. Rounded, so that no unit leaves a trace."""
    values, by = reined(values, by), reined(by)
    unit = float(by.std()) if np.ptp(by) else 1
    return rounded((values - by.mean()) / unit, 2**-10).astype(np.float32), unit
