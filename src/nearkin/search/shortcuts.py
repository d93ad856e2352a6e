"""Small searches, whole, in one compiled call. Otherwise the calls around the work would cost more than the work.

Each fills in distances and rows, unless a query is not fit to ask, which the usual way then explains. The queries go
one or a few at a time, with a shortlist on the stack. The arguments are plain arrays and numbers, the quickest to pass.
"""

from typing import cast

import numpy as np
from numba import types

from nearkin.search.boxes import Boxes
from nearkin.search.exact import COSINE, HAVERSINE, Array, Rows, rows_of
from nearkin.search.leaves import LEAF, lay_out
from nearkin.search.metrics import Metric
from nearkin.search.partition import descend
from nearkin.search.plain import Block, compare, room_to_compare
from nearkin.search.points import Points, points_of
from nearkin.search.shortlist import Shortlist, room_for, settle
from nearkin.search.simd import at, entry, inline, magnitude, root, stack_array
from nearkin.search.sphere import MOST_LATITUDE, MOST_LONGITUDE, direction_of, place_of
from nearkin.search.tree import Recent, search_tree
from nearkin.search.vectors import LARGEST

_ROOM = 512
MOST_NEIGHBORS = (_ROOM - room_for(0)) // 2
_floats, _ints, _flags = (stack_array(dtype, _ROOM) for dtype in (types.float64, types.int64, types.boolean))


@inline
def are_fit(queries: Array) -> bool:
    fit, largest = True, LARGEST / root(float(queries.shape[1]))
    for place in range(queries.size):
        fit &= magnitude(np.float64(at(queries, 0)[place])) <= largest
    return fit


@inline
def begin_anew(shortlist: Shortlist, starts: Array, first: int) -> None:
    """Make a shortlist ready for the queries from the `first` on, and fill in where their answers start."""
    for place in range(len(starts)):
        shortlist.counts[place], shortlist.limits[place], starts[place] = 0, np.inf, (first + place) * shortlist.k


def by_comparing(metric: Metric, points: Points, places: Array, queries: Array, distances: Array, found: Array) -> bool:
    rows, asked = rows_of(points.matrix), points_of(queries.astype(np.float64, "C"), metric)
    room = room_to_compare(len(places), rows.width, len(queries))
    return _plainly(cast(int, metric.code), *rows, points.squares, places, *room, *asked, distances, found)


@entry
def _plainly(
    metric: int,
    data: Array,
    kind: int,
    width: int,
    row_bytes: int,
    squares: Array,
    places: Array,
    leaves: Array,
    spare: Array,
    queries: Array,
    query_squares: Array,
    distances: Array,
    found: Array,
) -> bool:
    k, most = found.shape[1], _ROOM // room_for(found.shape[1])
    shortlist = Shortlist(
        _floats(most, room_for(k)), _ints(most, room_for(k)), _ints(most), _floats(most), k, 0, _flags(0)
    )
    if not are_fit(queries):
        return False
    block = Block(Rows(data, kind, width, row_bytes), squares, places, places, leaves, spare)
    lay_out(block.rows, squares, places, leaves)
    for first in range(0, len(queries), most):
        some = queries[first : first + most]
        starts = _ints(len(some))
        begin_anew(shortlist, starts, first)
        compare(metric, block, some, query_squares[first:], shortlist)
        settle(shortlist, starts[:0], starts, distances, found)
    return True


@entry
def by_tree(
    metric: int,
    corners: Array,
    firsts: Array,
    data: Array,
    kind: int,
    width: int,
    row_bytes: int,
    rows: Array,
    columns: Array,
    thresholds: Array,
    queries: Array,
    distances: Array,
    found: Array,
) -> bool:
    columns_asked = queries.shape[1]
    k, starts, home, point = found.shape[1], _ints(1), _ints(1), _floats(1, corners.shape[1])
    shortlist = Shortlist(_floats(1, room_for(k)), _ints(1, room_for(k)), _ints(1), _floats(1), k, 0, _flags(0))
    if not are_fit(queries):
        return False
    boxes, source, room = Boxes(corners, firsts), Rows(data, kind, width, row_bytes), int(width != LEAF)
    recent, direction = Recent(_floats(room, point.shape[1], LEAF), _ints(room)), _floats(1, columns_asked)
    recent.numbers[:] = -1
    for query in range(len(queries)):
        for column in range(columns_asked):
            point[0, column] = queries[query, column]
        if metric == HAVERSINE:
            if magnitude(point[0, 0]) > MOST_LATITUDE or magnitude(point[0, 1]) > MOST_LONGITUDE:
                return False
            point[0, 0], point[0, 1], point[0, 2] = place_of(point[0, 0], point[0, 1])
        elif metric == COSINE:
            direction_of(at(point, 0), columns_asked, at(direction, 0))
        descend(columns, thresholds, direction if metric == COSINE else point, home)
        begin_anew(shortlist, starts, query)
        search_tree(metric, boxes, source, recent, rows, point, home, shortlist)
        settle(shortlist, starts[:0], starts, distances, found)
    return True
