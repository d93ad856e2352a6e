"""Groups of identical rows, and a route that searches each group once, so that masses of them are not quadratic."""

from typing import Any

import numpy as np

from nearkin.search.exact import Array
from nearkin.search.points import Points, Route
from nearkin.search.shortlist import EVERY, Shortlist, arrange, offer, room_for, tighten
from nearkin.search.simd import LANES, at, entry, prefetch
from nearkin.search.vectors import Matrix, as_matrix, check_values, is_sparse, pick, windows


def identical_rows(vectors: Any) -> tuple[Array, Array]:
    """The first row of each group of identical rows, and each row's group. Groups go by first appearance."""
    matrix = as_matrix(vectors, "vectors")
    check_values(matrix, "vectors")
    return groups_among(matrix, np.arange(matrix.shape[0]))


def groups_among(matrix: Matrix, rows: Array) -> tuple[Array, Array]:
    """As `identical_rows`, for some rows, which are numbered by their place in `rows`."""
    hashes = _hashes(matrix, rows)
    first = _first_with_hash(hashes)
    repeats = np.flatnonzero(first != np.arange(len(rows)))
    # Hashes only suggest. Rows that differ from the first with their hash start afresh among themselves.
    while len(repeats := repeats[_differ(matrix, rows[repeats], rows[first[repeats]])]):
        first[repeats] = repeats[_first_with_hash(hashes[repeats])]
    leads = first == np.arange(len(rows))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[first]


def repeats_often(matrix: Matrix, rows: Array) -> bool:
    """Whether a row has, on average, more than a few twins. That is the birthday problem, so a small sample tells."""
    size = min(len(rows), 2 * int(len(rows) ** 0.5))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    twins = np.bincount(_first_with_hash(_hashes(matrix, sample)))
    return bool((twins * (twins - 1)).sum() * len(rows) > 6 * size**2)


def _mixed(bits: Array) -> Array:
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ bits >> np.uint64(29))


def _weights(columns: Array) -> Array:
    return np.asarray(_mixed(_mixed(columns.astype(np.uint64) + np.uint64(1))) | np.uint64(1))


def _hashes(matrix: Matrix, rows: Array) -> Array:
    if is_sparse(matrix):
        matrix = matrix[rows]
        sums = np.cumsum(np.append(np.uint64(0), _mixed(matrix.data.view(np.uint64)) * _weights(matrix.indices)))
        return _mixed(np.diff(sums[matrix.indptr]))
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    hashes, weights = np.empty(len(rows), np.uint64), _weights(np.arange(matrix.shape[1] * dtype.itemsize // 4))
    for window in windows(np.broadcast_to(0, (len(rows), len(weights))), 2**16):
        block = np.add(pick(matrix, rows[window]), 0.0, dtype=dtype, order="C")  # Adding 0 turns -0.0 into 0.0.
        hashes[window] = np.einsum("ij,j->i", block.view(np.uint32), weights)  # Words this short need no mixing.
    return _mixed(hashes)


def _first_with_hash(hashes: Array) -> Array:
    """For each place, the first whose hash has the same leading bits. One sort of plain integers finds them all."""
    mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = np.sort(hashes & ~mask | np.arange(len(hashes), dtype=np.uint64))
    places, starts = (keys & mask).astype(np.int64), np.ones(len(keys), bool)
    starts[1:] = keys[1:] ^ keys[:-1] > mask
    first = np.empty(len(keys), np.int64)
    first[places] = places[starts][np.cumsum(starts) - 1]
    return first


def _differ(matrix: Matrix, rows: Array, others: Array) -> Array:
    if is_sparse(matrix):
        return np.asarray(np.diff((matrix[rows] != matrix[others]).indptr) > 0)
    differ = np.zeros(len(rows), bool)
    for window in windows(np.broadcast_to(0, (len(rows), matrix.shape[1])), 2**15):
        unequal = pick(matrix, rows[window]) != pick(matrix, others[window])
        if unequal.any():
            differ[window] = unequal.any(axis=1)
    return differ


class Grouped:
    """Searches the first row of each group. The k nearest rows all belong to the k nearest of those."""

    def __init__(self, route: Route, rows: Array, first: Array, group: Array) -> None:
        """`route` searches `rows[first]`."""
        self._route, self.chunk, self.effort, self.homes = route, route.chunk, route.effort, route.homes
        self._members = rows[np.sort(group * len(rows) + np.arange(len(rows))) % len(rows)]
        sizes = np.bincount(group)
        self._runs = np.empty((rows[first[-1]] + 1, 2), np.int64)  # Where, by first row, a group's members lie.
        self._runs[rows[first]] = np.stack([np.cumsum(sizes) - sizes, sizes], axis=1)

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        room = shortlist.rows.shape[1] if shortlist.k == EVERY else room_for(shortlist.k)
        groups = Shortlist.empty(len(shortlist.rows), room, shortlist.k, 0)._replace(limits=shortlist.limits.copy())
        self._route.fill(queries, groups)
        _offer_members(groups, self._runs, self._members, shortlist)


@entry
def _offer_members(groups: Shortlist, runs: Array, members: Array, shortlist: Shortlist) -> None:
    room, k = groups.rows.shape[1], groups.k
    for query in range(len(groups.rows)):
        count, distances, firsts = (
            groups.counts[query],
            at(groups.distances, query * room),
            at(groups.rows, query * room),
        )
        if count > room - LANES:  # Only a radius search runs out of room, and it will ask again.
            shortlist.counts[query] += count
            continue
        for place in range(count):
            prefetch(runs, 2 * firsts[place])
        if k < EVERY:
            arrange(distances, firsts, count, 0, k)
        for place in range(count):
            start, size = runs[firsts[place], 0], runs[firsts[place], 1]
            if distances[place] > shortlist.limits[query]:
                break
            for member in range(start, start + (size if size < k else k)):
                offer(shortlist, query, distances[place], members[member] if size > 1 else firsts[place])
                tighten(shortlist, query, k)
