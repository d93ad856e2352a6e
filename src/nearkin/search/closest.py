"""The closest pairs of an index's rows, from searches that never look further than the pairs found so far."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.asking import Found
from nearkin.search.exact import Array
from nearkin.search.shortlist import EVERY


class Pairs(NamedTuple):
    """In order of distance, then `first`, then `second`."""

    first: Array
    second: Array
    distances: Array


def closest_pairs(ask: Callable[[Array, float, int], Found], count: int, top: int | None, radius: float) -> Pairs:
    """`ask(rows, radius, k)` gives up to k rows within the radius of each row asked, itself included, unless alone."""
    best = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    if top is None:
        found = ask(np.arange(count), radius, EVERY)
        owners = np.repeat(np.arange(count), found.counts)
        ahead = np.flatnonzero(owners < found.rows)
        order = ahead[np.argsort(found.distances[ahead], kind="stable")]
        return Pairs(owners[order], found.rows[order], found.distances[order])
    # A first few rows set a radius, within which the rest have little to look at.
    few = max(count // 64, min(count, 2 * top))
    for rows in (np.arange(few), np.arange(few, count)):
        k = min(count, 2 + 2 * top // few)
        while len(rows):
            found = ask(rows, radius, k)
            owners = np.repeat(rows, found.counts)
            pairs = Pairs(np.minimum(owners, found.rows), np.maximum(owners, found.rows), found.distances)
            best = _best_of(best, pairs, top)
            # A row's pairs come in the final order, so it has more to give only if its last was good enough.
            unfinished = (found.counts == k) & (k < count)
            if len(best.first) == top:
                radius = float(best.distances[-1])
                last = np.cumsum(found.counts)[unfinished] - 1
                unfinished[unfinished] = (pairs.distances[last] < radius) | (
                    (pairs.distances[last] == radius)
                    & (pairs.first[last] * count + pairs.second[last] <= best.first[-1] * count + best.second[-1])
                    | (pairs.first[last] == pairs.second[last])
                )
            rows, k = rows[unfinished], min(count, 4 * k)
    return best


def _best_of(best: Pairs, more: Pairs, top: int) -> Pairs:
    keep = more.first != more.second
    if keep.sum() > 2 * top:  # A pair can be found from both ends.
        keep &= more.distances <= np.partition(more.distances[keep], 2 * top)[2 * top]
    first, second, distances = (np.concatenate([old, new[keep]]) for old, new in zip(best, more, strict=True))
    order = np.lexsort((second, first, distances))
    keys = first[order] << 32 | second[order]
    order = order[np.sort(np.unique(keys, return_index=True)[1])[:top]]
    return Pairs(first[order], second[order], distances[order])
