"""The kernels that search cells: list the cells that queries must visit, then sweep each and check what passes."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.boxes import Boxes, begin_walk, next_leaf
from nearkin.search.codes import AIM_SIZE, PULL, Coding, row_bytes_of, score_limit, take_aim
from nearkin.search.exact import Array, Rows, byte_distance, distance_to, reach_of, total_within
from nearkin.search.shortlist import Shortlist, allows, arrange, between, cutoff, first_bits, offer, take_bit, tighten
from nearkin.search.simd import (
    INT32,
    LANES,
    Pointer,
    as_words,
    at,
    bit_count,
    entry,
    inline,
    lowest_bit,
    prefetch,
    scratch_floats,
    scratch_ints,
    shared,
)
from nearkin.search.sweep import sweep
from nearkin.search.tile import FEW_QUERIES, QUERIES

QUERY_BITS = 12  # A visit is a cell's number above a query's, so visits sort by cell.
QUERY_MASK = (1 << QUERY_BITS) - 1
_AHEAD = 4  # Rows that are being fetched while one is measured.
_MOST_TILES = 20  # Their seats fit a kernel's scratch.


class Coded(NamedTuple):
    """The rows, in the order of their cells."""

    coding: Coding
    rows: Array
    size: int  # Rows in a cell.
    frames: Array
    alike: bool  # Whether all cells have one frame, so that a query need take aim only once.
    codes: Array
    biases: Array  # As bytes, since their width is the tile's.
    sweep: int
    sweep_few: int


@shared
def room_for_codes(coding: Coding, rows: int) -> tuple[Array, Array]:
    """A row of codes and one of biases for each of so many rows, though `encode` lays them out by panel."""
    return _aligned(rows, row_bytes_of(coding)), _aligned(rows, coding.segments * coding.lane_bytes)


@shared
def _aligned(rows: int, row_bytes: int) -> Array:
    """Bytes that begin on a cache line, so that no vector load straddles two."""
    raw = np.empty(rows * row_bytes + 64, np.uint8)
    return raw[64 - np.int64(raw.ctypes.data & 63) :][: rows * row_bytes].reshape(rows, row_bytes)


@shared
def seats_for(coded: Coded) -> int:
    """In all the tiles that sweep one block in turn."""
    return QUERIES * min(-(-min(coded.size, len(coded.rows)) // coded.coding.block), _MOST_TILES)


class Asked(NamedTuple):
    """A chunk of queries."""

    vectors: Array
    squares: Array
    bytes: Array  # The vectors again, if `byte_distance` can take them.
    sketches: Array
    gain: float
    margins: Array


class Scratch(NamedTuple):
    codes: Array  # These three have a place for each seat; or, if frames are alike, for each query.
    terms: Array
    aims: Array
    scores: Array  # These two have a row for each seat.
    masks: Array
    chosen: Array  # The rows to list next.
    words: Array  # The rest have a row for each seat of one tile.
    listed_scores: Array
    listed_rows: Array


@shared
def scratch_for(coded: Coded, queries: int) -> Scratch:
    size, row_bytes = coded.size, row_bytes_of(coded.coding)
    seats = min(seats_for(coded), -(-queries // QUERIES) * QUERIES)
    places, listed = queries if coded.alike else seats, (QUERIES, size + LANES)
    codes, terms = np.zeros((places, row_bytes), np.uint8), np.zeros((places, coded.coding.segments), np.int64)
    aims, words = np.zeros((places, AIM_SIZE)), np.empty((QUERIES, 4 * row_bytes), np.uint8)
    scores, masks = np.zeros((seats, size), np.int32), np.zeros((seats, size // 64), np.int64)
    chosen = np.zeros((1, size // 64), np.int64)
    return Scratch(codes, terms, aims, scores, masks, chosen, words, np.empty(listed), np.empty(listed, np.int64))


@inline
def _reach(metric: int, asked: Asked, query: int, shortlist: Shortlist) -> Any:
    reach = reach_of(metric, at(shortlist.limits, query)[0], asked.vectors.shape[1])
    return reach * asked.gain + at(asked.margins, query)[0]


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
        query = home & QUERY_MASK
        lead, walk = at(leads, query * leads.shape[1]), at(walks, query * walks.shape[1])
        limit = total_within(metric, _reach(metric, asked, query, shortlist))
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
            mask &= between(at(scores, 64 * word), floor, ceiling)
        at(scratch.chosen, word)[0] = mask
        chosen, filled = chosen + bit_count(mask), filled | (mask != 0) << word
    return chosen, filled


@inline
def _listed(scratch: Scratch, seat: int) -> tuple[Pointer, Pointer]:
    start = seat % QUERIES * scratch.listed_rows.shape[1]
    return at(scratch.listed_scores, start), at(scratch.listed_rows, start)


@inline
def _list_chosen(
    scratch: Scratch, seat: int, rows: Pointer, words: int, chosen: int, matrix: Rows, squares: Array
) -> None:
    """List the scores and numbers of the rows just chosen, and start fetching the first few."""
    size, masks = scratch.scores.shape[1], at(scratch.chosen, 0)
    scores, (listed_scores, listed_rows) = at(scratch.scores, seat * size), _listed(scratch, seat)
    for count in range(chosen):
        place, words = take_bit(masks, words)
        listed_scores[count], listed_rows[count] = scores[place], rows[place]
        prefetch(squares, rows[place] if len(squares) else 0)
        if count < _AHEAD:
            _fetch(matrix, rows[place])


@inline
def _fetch(matrix: Rows, row: int) -> None:
    for line in range(0, matrix.row_bytes + 63 if matrix.row_bytes < 1024 else 1024, 64):
        prefetch(matrix.data, row * matrix.row_bytes + line)


@inline
def _sweep_cell(
    coded: Coded, scratch: Scratch, cell: int, count: int, seated: int, places: Pointer, limits: Pointer, found: Pointer
) -> None:
    """Score a cell's rows for every seat. At each tile's first seat, `found` gets a bit for each word with a mark."""
    coding, row_bytes, size = coded.coding, scratch.codes.shape[1], coded.size
    for seat in range(seated, seated + QUERIES - 1):
        limits[seat] = places[seat] = 0
    for start in range(0, count, coding.block):
        for seat in range(0, seated, QUERIES):
            words = sweep(
                coded.sweep if seated - seat > FEW_QUERIES else coded.sweep_few,
                at(coded.codes, (cell * size + start) * row_bytes),
                at(coded.biases, (cell * size + start) * coded.biases.shape[1]),
                coding.block if start + coding.block < count else count - start,
                row_bytes,
                coding.segment * coding.code_bytes,
                coding.shift,
                scratch.codes,
                scratch.terms,
                at(places, seat),
                at(limits, seat),
                scratch.words,
                at(scratch.scores, seat * size + start),
                at(as_words(scratch.masks), seat * size + start >> 4),
                size,
            )
            found[seat] = (found[seat] if start else 0) | words << (start >> 6)


@entry
def scan_cells(
    metric: int,
    matrix: Rows,
    squares: Array,
    coded: Coded,
    asked: Asked,
    scratch: Scratch,
    visits: Array,
    blunt: int,
    put_off: Array,
    shortlist: Shortlist,
) -> int:
    """Seat some of a cell's visitors in tiles, sweep the cell, and measure the rows that pass.

    A visit in which more than `blunt` rows pass is not made; their number goes in `put_off`. Gives the number of rows
    measured.
    """
    coding, row_bytes, size, k, visit = coded.coding, scratch.codes.shape[1], coded.size, shortlist.k, 0
    seats, places, limits = scratch_ints(), scratch_ints(), scratch_ints()
    found, counts, cutoffs = scratch_ints(), scratch_ints(), scratch_floats()
    measured = 0
    while visit < len(visits):
        cell, seated = visits[visit] >> QUERY_BITS, 0
        frame, rows = at(coded.frames, cell * coded.frames.shape[1]), at(coded.rows, cell * size)
        count = size if (cell + 1) * size < len(coded.rows) else len(coded.rows) - cell * size
        while seated < len(scratch.scores) and visit < len(visits) and visits[visit] >> QUERY_BITS == cell:
            query = visits[visit] & QUERY_MASK
            places[seated] = place = query if coded.alike else seated
            reach, aim = _reach(metric, asked, query, shortlist), at(scratch.aims, place * AIM_SIZE)
            if coded.alike and aim[PULL]:
                limit = score_limit(coding, frame, aim, reach)
            else:
                codes, terms = at(scratch.codes, place * row_bytes), at(scratch.terms, place * coding.segments)
                limit = take_aim(coding, at(asked.sketches, query * coding.columns), frame, reach, codes, terms, aim)
            if limit == coding.top_score and count > blunt and reach < np.inf:
                put_off[visit], limit = count, -1.0
            seats[seated], limits[seated] = visit, int(limit)
            visit, seated = visit + 1, seated + (limit >= 0)
        _sweep_cell(coded, scratch, cell, count, seated, places, limits, found)
        for first in range(0, seated, QUERIES):
            words, last = found[first], first + QUERIES if first + QUERIES < seated else seated
            # The likeliest rows go first, and their limit rules out most others. Where many pass, as on a first visit,
            # it pays to list them in two goes, split at a cutoff.
            for again in range(2 if words else 0):
                for seat in range(first, last):
                    query, floor, ceiling = visits[seats[seat]] & QUERY_MASK, -np.inf, np.inf
                    if again:
                        floor, ceiling = cutoffs[seat], float(limits[seat])
                    elif limits[seat] == coding.top_score and not shortlist.counts[query]:
                        ceiling = cutoff(at(scratch.scores, seat * size), INT32, count, k)
                    cutoffs[seat] = ceiling
                    marked = words if floor < ceiling else 0
                    counts[seat], filled = _choose(scratch, seat, marked, count, floor, ceiling)
                    if counts[seat] > blunt and shortlist.limits[query] < np.inf:
                        put_off[seats[seat]], counts[seat], cutoffs[seat] = counts[seat], 0, np.inf
                        # Only a visit that found the shortlist empty can be put off half way. The first go's rows
                        # will be offered again, and the limit that they set still holds.
                        if again:
                            shortlist.counts[query] = 0
                    elif count >> 3 < counts[seat] <= blunt and ceiling == np.inf and not again:
                        cutoffs[seat] = ceiling = cutoff(at(scratch.scores, seat * size), INT32, count, k)
                        counts[seat], filled = _choose(scratch, seat, words, count, floor, ceiling)
                    _list_chosen(scratch, seat, rows, filled, counts[seat], matrix, squares)
                for seat in range(first, last):
                    visitor = visits[seats[seat]] & QUERY_MASK, coding, frame, at(scratch.aims, places[seat] * AIM_SIZE)
                    listed = _listed(scratch, seat), counts[seat], limits[seat]
                    limits[seat], more = _offer_listed(metric, matrix, squares, asked, visitor, listed, shortlist)
                    measured += more
            while words:
                for seat in range(first, first + QUERIES):
                    at(scratch.masks, seat * size >> 6)[lowest_bit(words)] = 0
                words &= words - 1
    return measured


@inline
def _offer_listed(
    metric: int, matrix: Rows, squares: Array, asked: Asked, visitor: Any, listed: Any, shortlist: Shortlist
) -> tuple[int, int]:
    """Measure and offer a query's listed rows that are still within its falling limit. Gives that, and how many."""
    (query, coding, frame, aim), ((scores, rows), count, limit), k, ahead = visitor, listed, shortlist.k, _AHEAD - 1
    measured = 0
    if count - 6 - (k >> 2) > k:
        arrange(scores, rows, count, k - 1, k)
    for place in range(count):
        if scores[place] > limit or not allows(shortlist, rows[place]):
            continue
        ahead, measured = ahead + 1, measured + 1
        while ahead < count and scores[ahead] > limit:
            ahead += 1
        row, later = rows[place], rows[ahead if ahead < count else place]
        offer(shortlist, query, _measure(metric, matrix, squares, row, asked, query, later), row)
        if tighten(shortlist, query, 0 if place == k - 1 else 1 + (k >> 2)):
            limit = int(score_limit(coding, frame, aim, _reach(metric, asked, query, shortlist)))
    return limit, measured


@inline
def _measure(metric: int, matrix: Rows, squares: Array, row: int, asked: Asked, query: int, later: int) -> Any:
    if len(asked.bytes):
        return byte_distance(metric, matrix, row, at(asked.bytes, query * matrix.width), later)
    square = asked.squares[query] if len(squares) else 0.0
    return distance_to(metric, matrix, squares, row, at(asked.vectors, query * matrix.width), square, later)
