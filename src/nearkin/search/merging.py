"""Finished searches among different rows, put through the one merge."""

import numpy as np

from nearkin.search.index import Neighbors
from nearkin.search.shortlist import offer_block, room_for, settle, shortlist_for


def nearest_of(k: int, *found: Neighbors) -> Neighbors:
    """The `k` nearest of them all. A place that is left over, here or in any of them, is at an endless distance."""
    queries = len(found[0].rows)
    shortlist = shortlist_for(queries, room_for(k), k, np.finfo(float).max)
    for distances, rows in found:
        offer_block(shortlist, np.array(distances, np.float64, order="C"), np.array(rows, np.int64, order="C"))
    nearest = Neighbors(np.full((queries, k), np.inf), np.zeros((queries, k), np.int64))
    settle(shortlist, np.empty(0, np.int64), np.arange(queries) * k, *nearest)
    return nearest
