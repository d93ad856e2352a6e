"""Groups of identical rows, and a route that searches each group once, so that masses of them are not quadratic."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.exact import Array
from nearkin.search.points import Points, Route
from nearkin.search.shortlist import EVERY, Shortlist, arrange, offer, room_for, shortlist_for, tighten
from nearkin.search.simd import LANES, at, entry, prefetch
from nearkin.search.vectors import Matrix, as_matrix, check_values, is_sparse, pick, slices


def identical_rows(vectors: Any) -> tuple[Array, Array]:
    """The first row of each group of identical rows, and each row's group. Groups go by first appearance."""
    matrix = as_matrix(vectors, "vectors")
    check_values(matrix, "vectors")
    leads = bring_together(matrix, rows := np.arange(matrix.shape[0]))
    is_first, groups = np.zeros(len(rows), bool), np.empty_like(rows)
    is_first[firsts := rows[leads]] = True
    groups[rows] = (np.cumsum(is_first) - 1)[firsts][np.cumsum(leads) - 1]
    return np.flatnonzero(is_first), groups


def bring_together(matrix: Matrix, rows: Array) -> Array:
    """Reorder `rows` so that identical ones lie together, ascending. Gives whether each is the first of its group.

    Each row's number is topped with its hash, so that one sort in place does it.
    """
    keys, mask = rows.view(np.uint64), np.uint64((1 << matrix.shape[0].bit_length()) - 1)
    for run in _runs(matrix, len(rows)):
        keys[run] |= _hashes(matrix, rows[run]) & ~mask
    keys.sort()
    leads, doubted = np.ones(len(rows), bool), []
    for run in _runs(matrix, len(rows) - 1):
        leads[1:][run] = apart = keys[run] ^ keys[1:][run] > mask
        own, later = keys[run][~apart], keys[1:][run][~apart]
        doubted.append(own[_differ(matrix, (own & mask).view(np.int64), (later & mask).view(np.int64))] & ~mask)
    hashes = np.unique(np.concatenate([keys[:0], *doubted]))
    mixed = list(zip(np.searchsorted(keys, hashes), np.searchsorted(keys, hashes | mask, "right"), strict=True))
    keys &= mask
    for start, stop in mixed:  # Hashes only suggest. Where rows that differ share one, take off a group at a time.
        left = rows[start:stop]
        while len(left):
            leads[stop - len(left)], first = True, np.full(len(left), left[0])
            differ = np.concatenate([_differ(matrix, left[run], first[run]) for run in _runs(matrix, len(left))])
            left[:] = np.append(left[~differ], left[differ])
            left = left[np.count_nonzero(~differ) :]
    return leads


def repeats_often(matrix: Matrix, rows: Array) -> bool:
    """Whether a row has, on average, more than a few twins. That is the birthday problem, so a small sample tells."""
    size = min(len(rows), 2 * int(len(rows) ** 0.5))
    sample = rows[(_weights(np.arange(size)) >> np.uint64(1)).view(np.int64) % len(rows)]  # Quicker than a generator.
    hashes = np.sort(np.concatenate([_hashes(matrix, sample[run]) for run in _runs(matrix, size)]))
    twins = np.arange(size) - np.searchsorted(hashes, hashes)
    return bool(twins.sum() * len(rows) > 3.5 * size**2)  # A row drawn twice accounts for a half.


def _runs(matrix: Matrix, count: int) -> list[slice]:
    """Of rows that stay in the cache while they are worked on."""
    width = matrix.nnz // max(matrix.shape[0], 1) // 8 if is_sparse(matrix) else matrix.shape[1]
    return slices(count, max(1, 2**16 // (width + 2)))


def _mixed(bits: Array) -> Array:
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ bits >> np.uint64(29))


def _weights(columns: Array) -> Array:
    return np.asarray(_mixed(_mixed(columns.astype(np.uint64) + np.uint64(1))) | np.uint64(1))


@lru_cache(4)
def _weights_for(width: int) -> Array:
    return _weights(np.arange(width))


def _hashes(matrix: Matrix, rows: Array) -> Array:
    if is_sparse(matrix):
        matrix = matrix[rows]
        sums = np.cumsum(
            np.append(np.uint64(0), _mixed(matrix.data.astype(float).view(np.uint64)) * _weights(matrix.indices))
        )
        return _mixed(np.diff(sums[matrix.indptr]))
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    words = np.add(pick(matrix, rows), 0.0, dtype=dtype, order="C").view(np.uint32)  # Adding 0 turns -0.0 into 0.0.
    return _mixed(np.einsum("ij,j->i", words, _weights_for(words.shape[1])))  # Words this short need no mixing.


def _differ(matrix: Matrix, rows: Array, others: Array) -> Array:
    unequal = pick(matrix, rows) != pick(matrix, others)
    if is_sparse(matrix):
        return np.asarray(np.diff(unequal.indptr) > 0)
    return np.asarray(unequal.any(axis=1) if unequal.any() else np.zeros(len(rows), bool))


class Groups(NamedTuple):
    starts: Array  # By row: 0, unless it is the first of a group, and then where the group's other members start.
    members: Array  # Group by group, with each one's size in place of its first row.

    @classmethod
    def of(cls, rows: Array, leads: Array, count: int) -> "Groups":
        """It takes over `rows`, brought together from among `count`."""
        _file_groups(leads, groups := cls(np.zeros(count, rows.dtype), rows))
        return groups


@entry
def _file_groups(leads: Array, groups: Groups) -> None:
    stop = len(leads)
    for place in range(len(leads) - 1, -1, -1):
        if leads[place]:
            groups.starts[groups.members[place]] = place + 1
            groups.members[place], stop = stop - place, place


class Grouped:
    """Searches the first row of each group. The k nearest rows all belong to the k nearest of those."""

    def __init__(self, route: Route, groups: Groups) -> None:
        self._route, self.chunk, self.effort, self.homes = route, route.chunk, route.effort, route.homes
        self._groups = groups

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        room = shortlist.rows.shape[1] if shortlist.k == EVERY else room_for(shortlist.k)
        groups = shortlist_for(len(shortlist.rows), room, shortlist.k, 0)._replace(limits=shortlist.limits.copy())
        self._route.fill(queries, groups)
        _offer_members(groups, *self._groups, shortlist)


@entry
def _offer_members(groups: Shortlist, starts: Array, members: Array, shortlist: Shortlist) -> None:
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
            prefetch(starts, firsts[place])
        for place in range(count):
            prefetch(members, starts[firsts[place]] - 1)
        if k < EVERY:
            arrange(distances, firsts, count, 0, k)
        for place in range(count):
            start = starts[firsts[place]] - 1
            size = members[start]
            if distances[place] > shortlist.limits[query]:
                break
            for member in range(start, start + (size if size < k else k)):
                offer(shortlist, query, distances[place], members[member] if member > start else firsts[place])
                tighten(shortlist, query, k)
