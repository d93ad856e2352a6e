"""Columns that give the target away, as one filled in after the fact would."""

from collections.abc import Sequence

import numpy as np

from nearkin.learn.known import Known
from nearkin.learn.wild import reined
from nearkin.space import Column

_FEWEST_ROWS, _MOST_ROWS = 30, 3000
_NEARLY_NONE = 0.005


def giveaways(known: Known, columns: Sequence[Column]) -> list[str]:
    """Sort by the column alone, and see whether each row's target is all but that of the row before it."""
    known = known.take(slice(_MOST_ROWS))
    targets, classes = known.targets.values, known.targets.classes

    targets = targets if classes else reined(targets)

    def unevenness(values: np.ndarray) -> float:
        steps = np.diff(values)
        if classes:  # Sorted rows must change class a few times.
            return float(np.count_nonzero(steps) - np.count_nonzero(np.bincount(values)) + 1)
        return float(steps @ steps)

    if len(known) < _FEWEST_ROWS or len(columns) < 2 or (by_chance := unevenness(targets)) < 10 * bool(classes):
        return []
    found = []
    for column in columns:
        if column.kind in ("category", "text"):
            codes = column.codes(known.frame, column.levels(known.frame))
            # Levels have no order of their own, so they are put in that of their targets. A level's only row
            # would then fit by construction.
            counts = np.bincount(codes)
            if (counts[codes] == 1).mean() > 0.1:
                continue
            order = np.lexsort((codes, (np.bincount(codes, targets) / counts)[codes]))
        else:
            order = np.argsort(column.numbers(known.frame), kind="stable")
        if unevenness(targets[order]) < _NEARLY_NONE * by_chance:
            found.append(column.name)
    return found
