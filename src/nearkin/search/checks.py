"""Exact checks of the rows that pass the filter, made at once or deferred.

Most rows pass only by the allowance for rounding, and will not lower the limit. They are deferred, each with the least
reach at which it would pass. By the end the limit has fallen, and few of them are still within it.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.codes import Coding, least_reach
from nearkin.search.exact import Array, Rows, byte_distance, distance_to, reach_of
from nearkin.search.shortlist import Shortlist, allows, offer, tighten
from nearkin.search.simd import Pointer, at, entry, inline, prefetch


class Asked(NamedTuple):
    """A chunk of queries."""

    vectors: Array
    squares: Array
    bytes: Array  # The vectors again, if `byte_distance` can take them.
    sketches: Array
    gain: float
    margins: Array


class Deferred(NamedTuple):
    reaches: Array
    queries: Array
    rows: Array
    filled: Array

    @classmethod
    def empty(cls, room: int) -> "Deferred":
        return cls(np.empty(room), np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(1, np.int64))


@inline
def reach_for(metric: int, asked: Asked, query: int, shortlist: Shortlist) -> Any:
    """How far a wanted row's sketch can be from the query's."""
    reach = reach_of(metric, at(shortlist.limits, query)[0], asked.vectors.shape[1])
    return reach * asked.gain + at(asked.margins, query)[0]


@inline
def fetch(matrix: Rows, row: int) -> None:
    for line in range(0, matrix.row_bytes + 63 if matrix.row_bytes < 1024 else 1024, 64):
        prefetch(matrix.data, row * matrix.row_bytes + line)


@inline
def measure(metric: int, matrix: Rows, squares: Array, row: int, asked: Asked, query: int) -> Any:
    if len(asked.bytes):
        return byte_distance(metric, matrix, row, at(asked.bytes, query * matrix.width))
    square = asked.squares[query] if len(squares) else 0.0
    return distance_to(metric, matrix, squares, row, at(asked.vectors, query * matrix.width), square)


@inline
def _write(deferred: Deferred, place: int, reach: float, query: int, row: int) -> None:
    at(deferred.reaches, place)[0], at(deferred.queries, place)[0], at(deferred.rows, place)[0] = reach, query, row


@inline
def defer(
    deferred: Deferred,
    coding: Coding,
    frame: Pointer,
    aim: Pointer,
    query: int,
    likely: float,
    scores: Pointer,
    rows: Pointer,
    count: int,
) -> int:
    """Take the rows with scores above `likely` off a list, if there is room for them, and give the number left."""
    filled, left = deferred.filled[0], 0
    if filled + count > len(deferred.rows):
        return count
    for place in range(count):
        score, row = scores[place], rows[place]
        scores[left], rows[left] = score, row
        _write(deferred, filled, least_reach(coding, frame, aim, score), query, row)
        filled, left = filled + (score > likely), left + (score <= likely)
    deferred.filled[0] = filled
    return left


@entry
def check_deferred(
    metric: int, matrix: Rows, squares: Array, asked: Asked, deferred: Deferred, shortlist: Shortlist
) -> None:
    (reaches, queries, rows, filled), count = deferred, 0
    for place in range(filled[0]):
        reach, query = reaches[place], queries[place]
        _write(deferred, count, reach, query, rows[place])
        count += (reach <= reach_for(metric, asked, query, shortlist)) & allows(shortlist, rows[count])
    for place in range(count):
        fetch(matrix, rows[place + 4 if place + 4 < count else place])
        query, row = queries[place], rows[place]
        offer(shortlist, query, measure(metric, matrix, squares, row, asked, query), row)
        tighten(shortlist, query, shortlist.k)
    filled[0] = 0
