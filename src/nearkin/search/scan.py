"""The kernels that search cells: list the cells that queries must visit, then sweep each and check what passes."""

from typing import NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.checks import Asked, Deferred, defer, fetch, measure, reach_for
from nearkin.search.codes import AIM_SIZE, ERRORS, PULL, Coding, score_limit, take_aim
from nearkin.search.exact import Array, Rows, total_within
from nearkin.search.shortlist import Shortlist, allows, arrange, between, cutoff, first_bits, offer, tighten
from nearkin.search.simd import (
    INT32,
    LANES,
    Pointer,
    at,
    bit_count,
    entry,
    inline,
    lowest_bit,
    prefetch,
    scratch_floats,
    scratch_ints,
)
from nearkin.search.sweep import sweep
from nearkin.search.tile import FEW_QUERIES, QUERIES

QUERY_BITS = 12  # A visit is a cell's number above a query's, so visits sort by cell.
_QUERY_MASK = (1 << QUERY_BITS) - 1


class Coded(NamedTuple):
    """The rows, in the order of their cells."""

    coding: Coding
    rows: Array
    size: int  # Rows in a cell.
    frames: Array
    alike: bool  # Whether all cells have one frame, so that a query need take aim only once.
    codes: Array
    biases: Array  # As bytes, since their width is the tile's.
    bias_bytes: int  # For each row.
    sweep: int
    sweep_few: int


class Scratch(NamedTuple):
    codes: Array  # These three have a place for each seat in the tile; or, if frames are alike, for each query.
    terms: Array
    aims: Array
    words: Array  # The rest have a row for each seat.
    scores: Array
    masks: Array
    chosen: Array  # Except this: the rows to list next.
    listed_scores: Array
    listed_rows: Array

    @classmethod
    def of(cls, coded: Coded, queries: int) -> "Scratch":
        size, row_bytes = coded.size, coded.coding.columns * coded.coding.code_bytes
        places, listed = queries if coded.alike else QUERIES, (QUERIES, size + LANES)
        codes, terms = np.zeros((places, row_bytes), np.uint8), np.zeros((places, coded.coding.segments), np.int64)
        aims, words = np.zeros((places, AIM_SIZE)), np.empty((QUERIES, 4 * row_bytes), np.uint8)
        scores, masks = np.zeros((QUERIES, size), np.int32), np.zeros((QUERIES, size // 64), np.int64)
        chosen = masks[0].copy()
        return cls(codes, terms, aims, words, scores, masks, chosen, np.empty(listed), np.empty(listed, np.int64))


@entry
def list_visits(
    metric: int,
    boxes: Boxes,
    asked: Asked,
    homes: Array,
    leads: Array,
    walks: Array,
    shortlist: Shortlist,
    batch: int,
    visits: Array,
) -> int:
    """Each query's next `batch` cells; `homes` are their first visits, and a batch of none begins their walks."""
    listed = 0
    for home in homes:
        query = home & _QUERY_MASK
        lead, walk = at(leads, query * leads.shape[1]), at(walks, query * walks.shape[1])
        limit = total_within(metric, reach_for(metric, asked, query, shortlist))
        if not batch:
            begin_walk(boxes, metric, lead, walk, home >> QUERY_BITS)
        for _ in range(batch):
            cell = next_leaf(boxes, metric, lead, walk, limit)
            if cell < 0:
                break
            visits[listed] = cell << QUERY_BITS | query
            listed += 1
    return listed


@inline
def _choose(scratch: Scratch, seat: int, words: int, count: int, floor: float, ceiling: float) -> tuple[int, int]:
    """Of one query's rows marked in `words`, choose those with scores above `floor` and at most `ceiling`.

    Gives their number, and a bit for each word that has some.
    """
    size, chosen, filled = scratch.scores.shape[1], 0, 0
    masks, scores = at(scratch.masks, seat * size >> 6), at(scratch.scores, seat * size)
    while words:
        word = lowest_bit(words)
        words &= words - 1
        mask = masks[word] & first_bits(count - 64 * word)
        if (floor > -np.inf or ceiling < np.inf) and mask:
            mask &= between(at(scores, 64 * word), INT32, floor, ceiling)
        at(scratch.chosen, word)[0] = mask
        chosen, filled = chosen + bit_count(mask), filled | (mask != 0) << word
    return chosen, filled


@inline
def _lists(scratch: Scratch, seat: int) -> tuple[Pointer, Pointer]:
    start = seat * scratch.listed_rows.shape[1]
    return at(scratch.listed_scores, start), at(scratch.listed_rows, start)


@inline
def _list_chosen(scratch: Scratch, seat: int, rows: Pointer, words: int, chosen: int) -> None:
    """List the scores and numbers of the rows just chosen."""
    masks, scores = at(scratch.chosen, 0), at(scratch.scores, seat * scratch.scores.shape[1])
    listed_scores, listed_rows = _lists(scratch, seat)
    for count in range(chosen):
        word = lowest_bit(words)
        place, mask = 64 * word + lowest_bit(masks[word]), masks[word] & masks[word] - 1
        masks[word], words = mask, words & words - (mask == 0)
        listed_scores[count], listed_rows[count] = scores[place], rows[place]


@entry
def scan_cells(
    metric: int,
    matrix: Rows,
    squares: Array,
    coded: Coded,
    asked: Asked,
    scratch: Scratch,
    deferred: Deferred,
    visits: Array,
    blunt: int,
    put_off: Array,
    shortlist: Shortlist,
) -> None:
    """Seat up to six of a cell's visitors in the tile, sweep the cell, and measure the rows that pass.

    A visit in which more than `blunt` rows pass is not made; their number goes in `put_off`.
    """
    coding, row_bytes, size, k, visit = coded.coding, scratch.codes.shape[1], coded.size, shortlist.k, 0
    seats, places, limits = scratch_ints(), scratch_ints(), scratch_ints()
    counts, cutoffs = scratch_ints(), scratch_floats()
    while visit < len(visits):
        cell, seated = visits[visit] >> QUERY_BITS, 0
        frame, rows = at(coded.frames, cell * coded.frames.shape[1]), at(coded.rows, cell * size)
        count = size if (cell + 1) * size < len(coded.rows) else len(coded.rows) - cell * size
        while seated < QUERIES and visit < len(visits) and visits[visit] >> QUERY_BITS == cell:
            query = visits[visit] & _QUERY_MASK
            places[seated] = place = query if coded.alike else seated
            reach, aim = reach_for(metric, asked, query, shortlist), at(scratch.aims, place * AIM_SIZE)
            if coded.alike and aim[PULL]:
                limit = score_limit(coding, frame, aim, reach, aim[ERRORS])
            else:
                codes, terms = at(scratch.codes, place * row_bytes), at(scratch.terms, place * coding.segments)
                limit = take_aim(coding, at(asked.sketches, query * coding.columns), frame, reach, codes, terms, aim)
            if limit == coding.top_score and count > blunt and reach < np.inf:
                put_off[visit], limit = count, -1.0
            seats[seated], limits[seated] = visit, int(limit)
            visit, seated = visit + 1, seated + (limit >= 0)
        for seat in range(QUERIES):
            limits[seat] *= seat < seated
            places[seat] *= seat < seated
        if not seated:
            continue
        words = sweep(
            coded.sweep if seated > FEW_QUERIES else coded.sweep_few,
            at(coded.codes, cell * size * row_bytes),
            at(coded.biases, cell * size * coded.bias_bytes),
            count,
            row_bytes,
            coding.segment * coding.code_bytes,
            coding.shift,
            scratch.codes,
            scratch.terms,
            places,
            limits,
            scratch.words,
            scratch.scores,
            scratch.masks,
            size,
        )
        # The likeliest rows go first, and their limit rules out most others. On a first visit every row passes, and
        # it pays to list them in two goes, split at a cutoff.
        for again in range(2 if words else 0):
            for seat in range(seated):
                query, floor, ceiling = visits[seats[seat]] & _QUERY_MASK, -np.inf, np.inf
                if again:
                    floor, ceiling = cutoffs[seat], float(limits[seat])
                elif limits[seat] == coding.top_score and not shortlist.counts[query]:
                    ceiling = cutoff(at(scratch.scores, seat * size), INT32, count, k)
                cutoffs[seat] = ceiling
                counts[seat], filled = _choose(scratch, seat, words if floor < ceiling else 0, count, floor, ceiling)
                if counts[seat] > blunt and shortlist.limits[query] < np.inf:
                    put_off[seats[seat]], counts[seat], cutoffs[seat] = counts[seat], 0, np.inf
                    if again:  # The first go's rows will be offered again. The limit that they set still holds.
                        shortlist.counts[query] = 0
                if counts[seat]:
                    _list_chosen(scratch, seat, rows, filled, counts[seat])
                    (scores, passed), aim = _lists(scratch, seat), at(scratch.aims, places[seat] * AIM_SIZE)
                    likely = score_limit(coding, frame, aim, reach_for(metric, asked, query, shortlist), 0.0)
                    counts[seat] = defer(deferred, coding, frame, aim, query, likely, scores, passed, counts[seat])
                    for place in range(counts[seat]):
                        prefetch(squares, passed[place] if len(squares) else 0)
                        if place < 4:
                            fetch(matrix, passed[place])
            for seat in range(seated):
                query, (scores, passed) = visits[seats[seat]] & _QUERY_MASK, _lists(scratch, seat)
                if counts[seat] - 6 > k:
                    arrange(scores, passed, counts[seat], k - 1, k)
                for place in range(counts[seat]):
                    if place + 4 < counts[seat] and scores[place + 4] <= limits[seat]:
                        fetch(matrix, passed[place + 4])
                    if scores[place] > limits[seat] or not allows(shortlist, passed[place]):
                        continue
                    row = passed[place]
                    offer(shortlist, query, measure(metric, matrix, squares, row, asked, query), row)
                    if tighten(shortlist, query, 0 if place == k - 1 else 1 + (k >> 2)):
                        aim, reach = (
                            at(scratch.aims, places[seat] * AIM_SIZE),
                            reach_for(metric, asked, query, shortlist),
                        )
                        limits[seat] = int(score_limit(coding, frame, aim, reach, aim[ERRORS]))
        while words:
            for seat in range(QUERIES):
                at(scratch.masks, seat * size >> 6)[lowest_bit(words)] = 0
            words &= words - 1
