"""Rows among the data that sum up a group of the others.

A label only makes a row a suspect, since Total is also an oil company and a kind of loss. It takes the sums to convict.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.numbers import Floats, Rows, survey
from nearkin.tables.spellings import TOTAL, looks_like_number, matching

ROUNDING = 2e-3  # How far a sum as it is shown may be from the sum of what is shown.
_FLAT = 10 * ROUNDING  # Values that spread less, such as years or latitudes, all pass for their own mean.
MOST_COLUMNS = 20
_GLANCE_ROWS = 1000
_TRIED = 30
_MOST_NESTED = 50  # Groups within a group.
_TOTALS = rf"(?i)^\W*{TOTAL}\b|\b{TOTAL}\W*$"
_AVERAGES = r"(?i)^\W*(?:average|mean)\b|\b(?:average|mean)\W*$"
_HINTS = rf"(?i){TOTAL}|average|mean"  # Quicker to rule out than those two.
_SURELY = r"(?i)sub[- ]?total|sous[- ]total|zwischensumme"


def find_subtotals(body: pl.DataFrame) -> tuple[Rows, Rows]:
    """The rows that are subtotals, and those that look so but are not proved."""
    found, doubted = np.zeros((2, body.height), bool)
    for suspects, is_labelled in _suspects(body):
        if not len(rows := np.flatnonzero(suspects & ~found)):
            continue
        # Gaps in the first column, or a level called Total, are soon seen to be nothing of the sort.
        if len(rows) > _TRIED and _judged(body[: rows[_TRIED]], rows[:_TRIED], found)[0].mean() < 1 / 3:
            agrees = sums = means = np.zeros(len(rows), np.intp)
        else:
            agrees, sums, means = _judged(body, rows, found)
        if is_labelled:
            surely = _having(body[rows], _SURELY)
            if surely.all():
                is_proved = agrees.mean() > 0.5 and sums.any()
            else:  # One 8 below two 4s may be chance, as may a few sums among many zeros.
                is_proved = sums.sum() > 1 and np.count_nonzero(sums) > np.count_nonzero(agrees == 0)
            doubted[rows] = (agrees.mean() > 1 / 3 and sums.any()) or surely
        else:
            is_proved = agrees.all() and sums.sum() + means.sum() > 2
        if is_proved:
            found[rows[agrees > 0]] = True
    return np.flatnonzero(found), np.flatnonzero(doubted & ~found)


def _suspects(body: pl.DataFrame) -> Iterator[tuple[NDArray[np.bool_], bool]]:
    """Each kind of suspect, and whether it says that it is a total.

    The first group or the last has its subtotal near an end, so a long table without one there is spared the search.
    """
    ends = body if body.height <= 2 * _GLANCE_ROWS else pl.concat([body.head(_GLANCE_ROWS), body.tail(_GLANCE_ROWS)])
    for pattern in (_TOTALS, _AVERAGES) if _having(ends, _HINTS).any() else ():
        if _having(ends, pattern).any():
            yield _having(body, pattern), pattern == _TOTALS
    if body.width > 1 and ends.to_series().has_nulls() and body.to_series().null_count() < body.height / 2:
        yield (
            body.select(pl.first().is_null() & pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy(),
            False,
        )


def _having(rows: pl.DataFrame, pattern: str) -> NDArray[np.bool_]:
    if not (texts := [column for column in rows.get_columns() if column.dtype == pl.String]):
        return np.zeros(rows.height, bool)
    found = matching(pl.concat(texts), pattern)
    return np.asarray(found.reshape(len(texts), rows.height).any(axis=0))


def _judged(body: pl.DataFrame, suspects: Rows, found: NDArray[np.bool_]) -> NDArray[np.intp]:
    """`_agreement` with the rows above the suspects, or with those below, whichever is better."""
    numbers = _numbers(body, suspects)
    stated = numbers[:, suspects].T
    numbers[:, suspects] = numbers[:, found[: body.height]] = np.nan
    present, starts = np.isfinite(numbers), np.r_[0, suspects]
    numbers[~present] = 0
    with np.errstate(all="ignore"):
        parts = numbers, numbers**2, present, numbers != 0
        groups = np.stack([np.add.reduceat(part, starts, axis=1, dtype=float).T for part in parts])
        above, below = _agreement(groups[:, :-1], stated), _agreement(groups[:, :0:-1], stated[::-1])[:, ::-1]
    return max(above, below, key=lambda agreement: agreement[0].sum())


def _numbers(body: pl.DataFrame, suspects: Rows) -> Floats:
    """The columns in which the suspects have numbers, one to a row; NaN for anything else."""

    def states_numbers(column: pl.Series) -> bool:
        cells = column[suspects[:10]].drop_nulls()
        return (
            any(map(looks_like_number, cells))
            if column.dtype == pl.String
            else column.dtype.is_numeric() and len(cells) > 0
        )

    columns = list(filter(states_numbers, body.get_columns()))[:MOST_COLUMNS]
    read = iter(survey([column for column in columns if column.dtype == pl.String]))
    values = [next(read).values if column.dtype == pl.String else column.cast(float).to_numpy() for column in columns]
    return np.array(values).reshape(len(columns), body.height)


def _agreement(groups: Floats, stated: Floats) -> NDArray[np.intp]:
    """`groups` has the sum, sum of squares, count and count without zeros of the rows up to each suspect, which
    `stated` its numbers.

    For each suspect: whether most of those are the sum or mean of its group, of the last few, or of all so far. Then
    how many are sums, and how many means, of more than one value, which would hardly agree by chance. A number that
    is much the same as all those of its group, as any row's would be, counts neither for nor against.
    """
    agreement, left = np.zeros((3, len(stated)), np.intp), np.arange(len(stated))
    running = np.pad(groups.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    for back in (*range(_MOST_NESTED), len(stated)):
        totals, squares, counts, terms = running[:, left + 1] - running[:, (left - back).clip(0)]
        kinds = [(counts > 0) & np.isclose(value, stated[left], ROUNDING, 0) for value in (totals, totals / counts)]
        idle = kinds[1] & (squares * counts <= totals**2 * (1 + _FLAT**2))
        kinds = [kind & ~idle for kind in kinds]
        telling = (np.isfinite(stated[left]) & ~idle).sum(axis=1)
        agrees = np.where(telling > 0, 2 * (kinds[0] | kinds[1]).sum(axis=1) > telling, idle.any(axis=1))
        agreement[:, left] = agrees * np.array([agrees, *((kind & (terms > 1)).sum(axis=1) for kind in kinds)])
        left = left[~agrees]
        if not 0 < len(left) <= len(stated) / 2:  # Most subtotals are of the rows right beside them.
            break
    return agreement
