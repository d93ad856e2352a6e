"""Ways to split rows into those that a fit sees and those that it is tested on. Rows come in canonical order."""

import numpy as np

from nearkin.space import Array

Split = tuple[Array, Array]


def in_turn(classes: Array, twins: Array | None, folds: int) -> list[Split]:
    """Each class is spread evenly over the folds, and twins go with the first of them."""
    twins = np.arange(len(classes)) if twins is None else twins
    fold = np.empty(twins.max() + 1, int)
    fold[np.argsort(classes[: len(fold)], kind="stable")] = np.arange(len(fold)) % folds
    return _each_held_out(fold[twins])


def by_group(groups: Array, folds: int) -> list[Split]:
    """No group is on both sides. The largest go first, each to the emptiest fold."""
    _, first, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    fold, filled = np.empty(len(sizes), int), [0] * folds
    for group in np.lexsort((first, -sizes)):
        fold[group] = emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[group]
    return _each_held_out(fold[groups])


def by_time(times: Array, folds: int) -> list[Split]:
    """Each period is predicted from all the earlier ones. The first is only learned from."""
    period = np.searchsorted(np.sort(times), times) * (folds + 1) // len(times)
    return [(np.flatnonzero(period < now), np.flatnonzero(period == now)) for now in np.unique(period)[1:]]


def _each_held_out(fold: Array) -> list[Split]:
    present = np.unique(fold)
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in present if len(present) > 1]
