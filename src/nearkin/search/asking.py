"""Queries put to routes, a chunk at a time and in threads, and their shortlists written out in order."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from nearkin.feedback import progress
from nearkin.search.exact import Array
from nearkin.search.metrics import Metric
from nearkin.search.points import Points, Route, points_of
from nearkin.search.shortlist import EVERY, Shortlist, room_for, settle, shortlist_for
from nearkin.search.simd import LANES
from nearkin.search.vectors import Matrix, dense, is_sparse, pick, slices, sparse, windows
from nearkin.threads import in_threads

_NOBODY = np.empty(0, np.int64)
_ENTRIES = 2**20  # The most in one shortlist: 16 MB.
_QUIET = nullcontext(lambda done: None)
_WORTH_THREADS, _WORTH_SHOWING = 3e6, 2e9  # Cycles.


class Found(NamedTuple):
    """Results of differing lengths: each query's lie together, nearest first, and the queries are in order."""

    counts: Array
    distances: Array
    rows: Array


class Asker(NamedTuple):
    routes: list[tuple[int, Route]]  # Each with the number of its part's first row.
    metric: Metric
    sparse: bool
    threads: int

    def nearest(self, queries: Matrix, distances: Array, rows: Array, own_from: int | None) -> None:
        """Fill in each query's k nearest. With `own_from`, they are the rows from there on, and skip themselves."""
        k = rows.shape[1]
        wanted = k + (own_from is not None)

        def answer(chunk: Array, points: Points) -> None:
            shortlist = self._shortlist(points, room_for(wanted), wanted, np.inf)
            settle(shortlist, _NOBODY if own_from is None else chunk + own_from, chunk * k, distances, rows)

        self._by_chunk(queries, room_for(wanted), answer)

    def within(self, queries: Matrix, radius: float, k: int = EVERY, own: Array | None = None) -> Found:
        """Each query's rows within `radius`, or the k nearest of them.

        Queries may be the first part's `own` rows. Two of those then need find each other from only one end, and one
        that finds only itself gives none.
        """
        # Room that goes unused is still a page to touch, which matters where asking again would cost little.
        room = room_for(k) if k < EVERY else 136 if self._effort < 20_000 else 520
        counts, pieces = np.zeros(queries.shape[0], np.int64), []

        def gather(chunk: Array, points: Points, room: int) -> list[tuple[Array, int]]:
            """Gives the queries to ask again, in runs, each with the room that it needs."""
            shortlist = self._shortlist(points, room, k, radius, None if own is None else own[chunk])
            crowded = shortlist.counts > room - LANES
            needed = 2 * int(shortlist.counts.max())
            shortlist.counts[crowded] = 0
            if own is not None:
                shortlist.counts[:] -= (shortlist.counts == 1) & (shortlist.rows[:, 0] == own[chunk])
            sizes = np.minimum(shortlist.counts, k)
            distances, rows, some = np.empty((1, total := sizes.sum())), np.empty((1, total), np.int64), sizes > 0
            settle(shortlist, _NOBODY, np.cumsum(sizes) - sizes, distances, rows)
            counts[chunk[some]] = sizes[some]
            pieces.append((chunk[some], sizes[some], distances[0], rows[0]))
            again = chunk[crowded]
            return [(again[run], needed) for run in slices(len(again), max(1, _ENTRIES // max(needed, 1)))]

        def answer(chunk: Array, points: Points) -> None:
            waiting = gather(chunk, points, room)  # Not by recursion: that cycle would keep the index alive.
            while waiting:
                again, needed = waiting.pop()
                waiting += gather(again, self._points(pick(queries, again)), needed)

        self._by_chunk(queries, room, answer)
        found = Found(counts, np.empty(counts.sum()), np.empty(counts.sum(), np.int64))
        ends = np.cumsum(counts)

        def place(_: int) -> None:
            chunk, sizes, distances, rows = pieces.pop()
            places = np.repeat(ends[chunk] - np.cumsum(sizes), sizes) + np.arange(len(rows))
            found.distances[places], found.rows[places] = distances, rows

        in_threads(place, range(len(pieces)), self.threads)
        return found

    @property
    def _effort(self) -> float:
        return sum(route.effort for _, route in self.routes)

    def _points(self, queries: Matrix) -> Points:
        if not self.sparse:
            matrix = dense(queries)  # A read-only one would compile second copies of kernels.
            return points_of(matrix if matrix.flags.writeable and matrix.flags.aligned else matrix.copy(), self.metric)
        return points_of((queries if is_sparse(queries) else sparse(queries)).astype(float, copy=False), self.metric)

    def _shortlist(self, points: Points, room: int, k: int, radius: float, own: Array | None = None) -> Shortlist:
        shortlist = shortlist_for(points.matrix.shape[0], room, k, radius)
        for first, route in self.routes:
            numbered = shortlist._replace(first=first) if first else shortlist
            if own is not None and first == self.routes[0][0] and hasattr(route, "fill_onward"):
                route.fill_onward(points, own - first, numbered)
            else:
                route.fill(points, numbered)
        return shortlist

    def _by_chunk(self, queries: Matrix, room: int, answer: Callable[[Array, Points], None]) -> None:
        count = queries.shape[0]
        step = max(1, min([_ENTRIES // room, *(route.chunk for _, route in self.routes)]))
        effort = count * (30 * room + self._effort)
        threads = self.threads if effort > _WORTH_THREADS else 1
        if count == 1 or (0 < count <= step and threads == 1):
            answer(np.arange(count), self._points(queries))
        elif count:
            chunks = -(-count // (step * threads)) * threads
            order = self._order(queries) if count >= 512 and self.routes else np.arange(count)
            with progress("Searching", count) if effort > _WORTH_SHOWING else _QUIET as advance:

                def work(run: slice) -> None:
                    answer(order[run], self._points(pick(queries, order[run])))
                    advance(run.stop - run.start)

                in_threads(work, slices(count, -(-count // chunks)), threads)

    def _order(self, queries: Matrix) -> Array:
        """The queries with neighbours together, so that a chunk keeps to one region of the largest part."""
        route = self.routes[0][1]
        if not (homes := route.homes):
            return np.arange(queries.shape[0])
        runs = windows(queries, 2**16)
        joined = np.concatenate(in_threads(lambda run: homes(self._points(queries[run])), runs, self.threads))
        coarse = joined >> max(0, int(joined.max()).bit_length() - 16)  # 16 bits sort in linear time.
        return np.argsort(coarse.astype(np.uint16), kind="stable")
