"""The closest pairs of an index's rows, from searches that never look further than the pairs found so far."""

from collections.abc import Callable
from itertools import pairwise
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
    """`ask(rows, radius, k)` gives up to k rows within the radius of each row asked, itself included, unless alone.

    It need give a pair from only one end, but always from the same one.
    """
    if top is None:
        found = ask(rows := np.arange(count), radius, EVERY)
        return _in_order(_pairs_of(rows, found))
    best = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    # A first few rows set a radius, within which the rest have little to look at.
    few = max(count // 512, min(count, 2 * top))
    for start, stop in pairwise(sorted({0, few, max(few, count // 16), count})):
        rows, k = np.arange(start, stop), min(count, 2 + 2 * top // few)
        while len(rows):
            found = ask(rows, radius, k)
            pairs = _pairs_of(rows, found)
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
    joined = Pairs(*(np.concatenate([old, new[keep]]) for old, new in zip(best, more, strict=True)))
    return Pairs(*(part[:top] for part in _in_order(joined)))


def _pairs_of(rows: Array, found: Found) -> Pairs:
    owners = np.repeat(rows, found.counts)
    return Pairs(np.minimum(owners, found.rows), np.maximum(owners, found.rows), found.distances)


def _in_order(pairs: Pairs) -> Pairs:
    """Each pair once, and no row with itself."""
    order = np.flatnonzero(pairs.first != pairs.second)
    keys = pairs.first[order] << 32 | pairs.second[order]
    by_key = np.argsort(keys)
    order = order[by_key[np.diff(keys[by_key], prepend=-1) > 0]]
    order = order[np.argsort(pairs.distances[order], kind="stable")]
    return Pairs(*(part[order] for part in pairs))
