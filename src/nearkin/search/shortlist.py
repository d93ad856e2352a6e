"""The nearest rows found so far, for a chunk of queries: the one (distance, row) order, and the one merge.

Routes, parts of an index and blocks of results all offer rows to the same shortlist. Offers pile up unsorted, and
now and then are cut back to the best k, which lowers the limit. That is much cheaper than a heap.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.exact import Array
from nearkin.search.simd import (
    LANES,
    NO_COUNT,
    Lanes,
    Pointer,
    at,
    entry,
    inline,
    inner,
    larger,
    largest_of,
    load,
    lowest_bit,
    prefetch,
    read,
    scratch_floats,
    scratch_ints,
    shared,
    smaller,
    splat,
    store,
    tally,
    word_at_most,
)

EVERY = 2**60  # The k of a radius search.
_RANKED = 40  # Up to this many, comparing all with all beats partitioning.
_INFINITE_TAIL = np.repeat([-np.inf, np.inf], LANES)


class Shortlist(NamedTuple):
    distances: Array
    rows: Array
    counts: Array
    limits: Array  # No row further than this is wanted.
    k: int
    first: int  # Added to the rows offered: where the part being searched begins.
    allowed: Array  # Which of the part's rows may be listed; or empty, if all may.


@shared
def shortlist_for(queries: int, room: int, k: int, radius: float) -> Shortlist:
    """With `room` for no more than k rows, the surplus is only counted: ask again with more."""
    distances, rows, limits = np.empty((queries, room)), np.empty((queries, room), np.int64), np.empty(queries)
    limits.fill(radius)
    return Shortlist(distances, rows, np.zeros(queries, np.int64), limits, k, 0, np.empty(0, np.bool_))


@inline
def _before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _count_below(values: Pointer, count: int, lanes: Lanes) -> Lanes:
    """For each lane, NO_COUNT plus the number of values below it. They are taken eight at a time."""
    below = splat(NO_COUNT)
    for start in range(0, count, LANES):
        for place in range(LANES):
            below = tally(below, values[start + place], lanes)
    return below


@inline
def _rank(distances: Pointer, rows: Pointer, count: int) -> None:
    """Sort a few by counting, for each, how many are nearer: no branch depends on the data, unless there are ties."""
    old, taken = scratch_floats(), scratch_ints()
    old_rows, ranks = at(taken, _RANKED), at(taken, 2 * _RANKED)
    for start in range(0, count, LANES):
        left = count - start if count - start < LANES else LANES
        store(old, start, larger(load(distances, start), load(_INFINITE_TAIL, LANES - left)))
        store(old_rows, start, load(rows, start))
    for start in range(0, count, LANES):
        store(ranks, start, _count_below(old, count, load(old, start)))
    for start in range(0, _RANKED, LANES):
        store(taken, start, splat(0.0))
    for source in range(count):
        rank, row = ranks[source] & 255, old_rows[source]
        place = rank + taken[rank]
        taken[rank] += 1
        distances[place] = old[source]
        while place > rank and rows[place - 1] > row:
            rows[place] = rows[place - 1]
            place -= 1
        rows[place] = row


@inner
def arrange(distances: Pointer, rows: Pointer, count: int, start: int, stop: int) -> None:
    """Put places `start` to `stop` in their final order, with all nearer before and all further after.

    It reads, but never writes, up to seven elements past `count`.
    """
    pending, depth = scratch_ints(), 2
    pending[0], pending[1] = 0, count
    while depth:
        depth -= 2
        low, high = pending[depth], pending[depth + 1]
        if high <= start or low >= stop:
            continue
        if high - low <= _RANKED:
            _rank(at(distances, low), at(rows, low), high - low)
            continue
        quarter = (high - low) >> 2
        a, b, c = low + quarter, low + 2 * quarter, high - quarter
        rising = _before(distances[a], rows[a], distances[b], rows[b])
        if rising != _before(distances[b], rows[b], distances[c], rows[c]):
            b = c if rising == _before(distances[a], rows[a], distances[c], rows[c]) else a
        pivot, pivot_row = distances[b], rows[b]
        distances[b], rows[b] = distances[high - 1], rows[high - 1]
        middle = low
        for place in range(low, high - 1):
            distance, row = distances[place], rows[place]
            distances[place], rows[place] = distances[middle], rows[middle]
            distances[middle], rows[middle] = distance, row
            middle += _before(distance, row, pivot, pivot_row)
        distances[high - 1], rows[high - 1] = distances[middle], rows[middle]
        distances[middle], rows[middle] = pivot, pivot_row
        left = 2 if 2 * middle < low + high else 0  # The smaller side goes on top, which bounds the depth.
        pending[depth + left], pending[depth + left + 1] = low, middle
        pending[depth + 2 - left], pending[depth + 3 - left] = middle + 1, high
        depth += 4


@inline
def cutoff(values: Pointer, kind: int, count: int, k: int) -> Any:
    """A value that k of the values, and few more, are at most; or infinity, where that takes too long to find.

    It is the k-th smallest of the minima of a few more than k groups.
    """
    groups, minima = (k + (k >> 1) + LANES - 1) & -LANES, scratch_floats()
    groups = groups if groups < 128 else 128
    groups = groups if groups <= count else count & -LANES
    if k > groups:
        return np.inf
    for start in range(0, groups, LANES):
        lanes = splat(np.inf)
        for place in range(start, count - LANES + 1, groups):
            lanes = smaller(lanes, read(values, kind, place))
        store(minima, start, lanes)
    kth = splat(-np.inf)
    for start in range(0, groups, LANES):
        lanes = load(minima, start)
        surplus = larger(_count_below(minima, groups, lanes) - (NO_COUNT + (k - 1)), 0.0)
        kth = larger(kth, lanes - surplus * 1e308)
    return largest_of(kth)


@inline
def between(values: Pointer, floor: float, ceiling: float) -> Any:
    """One bit for each of 64 values that is above `floor` and at most `ceiling`."""
    return word_at_most(values, ceiling) & ~(word_at_most(values, floor) if floor > -np.inf else 0)


@inline
def first_bits(count: int) -> int:
    return -1 if count >= 64 else (1 << count) - 1


@inline
def take_bit(masks: Pointer, words: int) -> tuple[int, int]:
    """Clear the first bit of some masks, without a branch. Gives its place, and the `words` that still have bits."""
    word = lowest_bit(words)
    place, masks[word] = 64 * word + lowest_bit(masks[word]), masks[word] & masks[word] - 1
    return place, words & words - (masks[word] == 0)


@inline
def fetch_ahead(shortlist: Shortlist, query: int) -> None:
    """Start fetching a later query's shortlist, as a chunk's are too many to stay in the cache."""
    for place in range(0, 3 * LANES, LANES):
        prefetch(shortlist.distances, (query + 2) * shortlist.rows.shape[1] + place)
        prefetch(shortlist.rows, (query + 2) * shortlist.rows.shape[1] + place)


@inline
def tighten(shortlist: Shortlist, query: int, spare: int) -> bool:
    """Cut back to the best k, if there is no limit yet or more than `spare` rows to drop. Says whether it did."""
    count, k = shortlist.counts[query], shortlist.k
    if count < k or (count <= k + spare and shortlist.limits[query] < np.inf):
        return False
    start = query * shortlist.rows.shape[1]
    distances = at(shortlist.distances, start)
    if count > k:
        arrange(distances, at(shortlist.rows, start), count, k - 1, k)
    furthest = distances[k - 1]
    for place in range(k if count == k else 0):
        furthest = larger(furthest, distances[place])
    shortlist.counts[query], shortlist.limits[query] = k, furthest
    return True


@inline
def allows(shortlist: Shortlist, row: int) -> Any:
    return len(shortlist.allowed) == 0 or shortlist.allowed[row]


@inline
def offer(shortlist: Shortlist, query: int, distance: float, row: int) -> None:
    """Note a row, if it is within the limit. Call `tighten` at least once in 32 offers, with `spare` at most k."""
    count, room = at(shortlist.counts, query), shortlist.rows.shape[1]
    place = query * room + (count[0] if count[0] < room else room - 1)
    at(shortlist.distances, place)[0], at(shortlist.rows, place)[0] = distance, row + shortlist.first
    count[0] += (distance <= at(shortlist.limits, query)[0]) & allows(shortlist, row)


@shared
def room_for(k: int) -> int:
    return 2 * k + 32 + LANES


@entry
def offer_block(shortlist: Shortlist, distances: Array, rows: Array) -> None:
    """Merge in results from elsewhere: a row of `distances` for each query, and one row of `rows` for each or all."""
    for query in range(len(distances)):
        for column in range(distances.shape[1]):
            offer(shortlist, query, distances[query, column], rows[query % len(rows), column])
            tighten(shortlist, query, shortlist.k)


@entry
def settle(shortlist: Shortlist, own: Array, starts: Array, distances: Array, rows: Array) -> None:
    """Write each query's best k, in order, from its place in `starts`. With `own` rows, write the best k - 1 others."""
    for query in range(len(starts)):
        count, start = shortlist.counts[query], query * shortlist.rows.shape[1]
        found, found_rows = at(shortlist.distances, start), at(shortlist.rows, start)
        if not count:
            continue
        fetch_ahead(shortlist, query)
        later = starts[query + 4 if query + 4 < len(starts) else query]
        for place in range(later, later + 3 * LANES, LANES):
            prefetch(distances, place)
            prefetch(rows, place)
        wanted = count if count < shortlist.k else shortlist.k
        arrange(found, found_rows, count, 0, wanted)
        itself, place = own[query] if len(own) else -1, 0
        for written in range(starts[query], starts[query] + wanted - (itself >= 0)):
            place += found_rows[place] == itself
            at(distances, written)[0], at(rows, written)[0] = found[place], found_rows[place]
            place += 1
