"""The route for wide data: cells of similar rows, skipped by their boxes, filtered as bytes, then checked exactly.

Each query walks out from its own cell, in rounds of growing size. Within a round the work goes cell by cell, so that
a cell's codes are fetched once for all the queries that need it. A cell too large for the cache is swept in blocks.

The plan suits queries that are like the rows. For others the filter may be blunt, and let much of a cell through.
Those visits are put off, and made with finer codes of every column, which bounds what any data can cost.

For a large k, the limit falls so slowly that most rows measured are displaced later. So it is first guessed from a
random sample of the rows. A query that then finds k rows has lost none; the few that do not are asked again.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nearkin.search.codes import FRAME_EXTRAS, UNLIKE_FILL, Coding, encode
from nearkin.search.cutting import cut_into_cells
from nearkin.search.exact import EUCLIDEAN, Array, as_bytes, norm_of, rows_of
from nearkin.search.plan import Plan, largest_cell, plan_for
from nearkin.search.points import Points
from nearkin.search.probe import check_cost
from nearkin.search.scan import (
    QUERY_BITS,
    QUERY_MASK,
    Asked,
    Coded,
    Scratch,
    list_visits,
    room_for_codes,
    scan_cells,
    scratch_for,
)
from nearkin.search.shortlist import Shortlist, room_for, settle, shortlist_for
from nearkin.search.sketch import Columns, Components
from nearkin.search.sweep import sweep_address
from nearkin.search.tile import FEW_QUERIES, QUERIES, sweep_cost, tile_for
from nearkin.search.vectors import slices
from nearkin.spill import kept_like
from nearkin.threads import Once, in_threads

_NEVER = 2**50
_FEW_ROWS = 256  # Enough to give a thread, if they are wide.
_MANY_ROWS = 20_000  # With fewer, the smaller tile is not worth compiling.
_GUESSED_FROM, _SAMPLED = 64, 32  # The least k for which a guess pays, and the rows for each that is sampled.


class _Filter(NamedTuple):
    """Codes for some cells, and a chunk of queries to match."""

    coded: Coded
    asked: Asked
    scratch: Scratch


class Cells:
    def __init__(self, points: Points, rows: Array, metric: int, threads: int, queries: int, k: float) -> None:
        """Built to suit about this many `queries`, for `k` rows each. It takes over `rows`, which must ascend."""
        self._points, self._metric, self._matrix = points, metric, rows_of(points.matrix)
        plan = plan_for(points, rows, norm_of(metric), queries, k, threads)
        self._sketch, self._size, width = plan.sketch, plan.size, self._matrix.width
        self._sorted = len(rows) > plan.size and plan.sketch.leading.size > 0
        with plan.sketch.working():
            if self._sorted:
                runs = self._runs(len(rows), plan.size)
                self._partition = cut_into_cells(plan.sketch, points, rows, runs, plan.size, threads)
                rows = self._partition.order
            self._coded = self._code(rows, plan, threads)
        can_refine = norm_of(metric) == EUCLIDEAN and plan.code_bytes == 1
        self._refined_cost = plan.size * sweep_cost(width, 2) + 4 * width if can_refine else _NEVER  # Of one visit.
        self.chunk = max(8 * QUERIES, min(2040, 2**21 // width))
        self._sample, self._cell_of = Once(Cells._sampled), Once(Cells._cells_by_row)
        self.effort = 5000 + (2000 + len(rows)) * sweep_cost(plan.sketch.width, plan.code_bytes)

    def _runs(self, count: int, step: int) -> list[slice]:
        return slices(count, step * max(1, 2**17 // (step * self._matrix.width)))

    def _code(self, rows: Array, plan: Plan, threads: int) -> Coded:
        sketch, size, code_bytes, alike, fill = plan
        tile, cells = tile_for(norm_of(self._metric), code_bytes), -(-len(rows) // size)
        coding = Coding.of(tile, sketch.width, projected=isinstance(sketch, Components), stage=sketch.stage, fill=fill)
        step = min(size, _FEW_ROWS) if alike else size  # The rows for each frame, until all are given the worst.
        frames = np.zeros((-(-len(rows) // step), sketch.width + FRAME_EXTRAS))
        codes, biases = room_for_codes(coding, cells * size)

        def code(some: Array, first: int) -> None:
            source = sketch.source(self._points, some)
            encode(coding, source, step, frames[first // step :], codes[first:], biases[first:])

        if alike:
            code(rows[:: -(-len(rows) // 64)], 0)
            frames[1:] = frames[0]
        in_threads(lambda run: code(rows[run], run.start), self._runs(len(rows), step), threads)
        if alike:
            frames = np.tile(frames.max(axis=0), (cells, 1))
        few = FEW_QUERIES if len(self._points.matrix) > _MANY_ROWS else QUERIES
        sweeps = (sweep_address(tile, seats, coding.scoring) for seats in (QUERIES, few))
        return Coded(coding, rows, size, frames, alike, codes, biases, *sweeps)

    @property
    def homes(self) -> Callable[[Points], Array] | None:
        return self._homes if self._sorted else None

    def _homes(self, queries: Points) -> Array:
        with self._sketch.working():
            lead = self._sketch.lead(queries, np.arange(len(queries.matrix)))
        return self._partition.homes(lead.astype(np.float64))

    def fill_onward(self, queries: Points, own: Array, shortlist: Shortlist) -> None:
        """For queries that are its `own` rows. Earlier cells are left out, as their rows will find these."""
        self._fill(queries, np.arange(len(own)), shortlist, self._cell_of(self)[own])

    def _cells_by_row(self) -> Array:
        cells = np.empty(len(self._points.matrix), np.int32)
        for cell, run in enumerate(slices(len(self._coded.rows), self._size)):
            cells[self._coded.rows[run]] = cell
        return kept_like(self._coded.rows, cells)

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        which, k = np.arange(len(queries.matrix)), shortlist.k
        if _GUESSED_FROM <= k <= len(self._coded.rows) / _SAMPLED and not shortlist.counts.any():
            limits = shortlist.limits.copy()
            guesses = np.minimum(limits, self._guesses(queries, shortlist), out=shortlist.limits).copy()
            self._fill(queries, which, shortlist)
            which = np.flatnonzero((shortlist.counts < k) & (guesses < limits))
            shortlist.counts[which], shortlist.limits[which] = 0, limits[which]
        if len(which):
            self._fill(queries, which, shortlist)

    def _sampled(self, queries: int) -> "Cells":
        rows = self._coded.rows
        sample = np.sort(np.random.default_rng(0).choice(rows, len(rows) // _SAMPLED, replace=False))
        return Cells(self._points, sample, self._metric, 1, queries, 10)

    def _guesses(self, queries: Points, shortlist: Shortlist) -> Array:
        """Distances that the k-th rows are within, for about 49 queries in 50."""
        count, expected = len(queries.matrix), shortlist.k / _SAMPLED
        k = int(expected + 2 * expected**0.5 + 2)
        found = shortlist_for(count, room_for(k), k, np.inf)._replace(allowed=shortlist.allowed)
        self._sample(self, count).fill(queries, found)
        distances, rows = np.full((count, k), np.inf), np.empty((count, k), np.int64)
        settle(found, rows[0, :0], np.arange(count) * k, distances, rows)
        return distances[:, -1]

    def _fill(self, queries: Points, which: Array, shortlist: Shortlist, first_cells: Array | None = None) -> None:
        with self._sketch.working():
            sketches, leads, gain, margins = self._sketch.of_queries(queries)
        asked = Asked(*queries, as_bytes(self._metric, self._matrix, queries.matrix), sketches, gain, margins)
        usual = _Filter(self._coded, asked, scratch_for(self._coded, len(leads)))
        checking = int(check_cost(self._matrix.width, len(asked.bytes) > 0))
        blunt = int(2 * self._refined_cost / checking) + 4 * min(shortlist.k, 2**20)
        put_off, hopeless = [], False
        for listed in self._rounds(asked, leads, which, shortlist):
            visits = listed if first_cells is None else listed[listed >> QUERY_BITS >= first_cells[listed & QUERY_MASK]]
            # Once a third of a large round is put off, the queries are unlike the rows, and trying more would be waste.
            passed = np.full(len(visits), 2 * blunt) if hopeless else self._scan(usual, visits, blunt, shortlist)
            if passed.any():
                put_off.append(np.stack([visits, passed * checking])[:, passed > 0])
                hopeless = 3 * int(np.count_nonzero(passed)) > max(len(visits), 3 * len(which), 1000)
            if sum(some.size for some in put_off) > 2**21:
                self._refine(usual, put_off, queries, shortlist)
        self._refine(usual, put_off, queries, shortlist)

    def _rounds(self, asked: Asked, leads: Array, which: Array, shortlist: Shortlist) -> Iterator[Array]:
        """The visits of each round, in order of cell. Each is listed under the limits that the last has left."""
        count, others, batch = len(leads), len(self._coded.frames) - 1, 0
        if not self._sorted:
            yield which
            for cells in slices(others, 64):
                yield (np.arange(cells.start + 1, cells.stop + 1)[:, None] << QUERY_BITS | which).ravel()
            return
        homes = self._partition.homes(leads)[which] << QUERY_BITS | which
        walking = (
            self._metric,
            self._partition.boxes,
            asked,
            homes,
            leads,
            np.empty((count, self._partition.boxes.walk_size)),
        )
        list_visits(*walking, shortlist, batch, visits := homes)
        while len(visits):
            yield np.sort(visits)
            batch = min(max(4, 6 * batch), 512, others)
            visits = np.empty(len(which) * batch, np.int64)
            visits = visits[: list_visits(*walking, shortlist, batch, visits)]

    def _refine(self, usual: _Filter, put_off: list[Array], queries: Points, shortlist: Shortlist) -> None:
        """Make, and clear, the visits that were put off. Each comes with the cost of measuring all that passed."""
        if not put_off:
            return
        together = np.hstack(put_off)
        put_off.clear()
        (visits, costs), width, fine = together[:, np.argsort(together[0])], self._matrix.width, None
        cells, starts = np.unique(visits >> QUERY_BITS, return_index=True)
        # A falling limit would have spared some checks, and finer codes will not spare them all.
        pays = np.add.reduceat(costs / 3 - self._refined_cost, starts) > 1e6 + 6 * self._size * width
        self._scan(usual, visits[np.repeat(~pays, np.diff(starts, append=len(visits)))], _NEVER, shortlist)
        finer = Plan(Columns.of_width(width), min(self._size, largest_cell(width)), 2, fill=UNLIKE_FILL)
        for cell, start, stop in zip(cells[pays], starts[pays], np.append(starts[1:], len(visits))[pays], strict=True):
            rows = self._coded.rows[cell * self._size :][: self._size]
            for piece in slices(len(rows), finer.size):
                coded = self._code(rows[piece], finer, 1)
                if fine is None:
                    sketches, _, gain, margins = finer.sketch.of_queries(queries)
                    asked = usual.asked._replace(sketches=sketches, gain=gain, margins=margins)
                    fine = _Filter(coded, asked, scratch_for(coded, len(sketches)))
                fine = fine._replace(coded=coded)
                self._scan(fine, visits[start:stop] & QUERY_MASK, _NEVER, shortlist)

    def _scan(self, using: _Filter, visits: Array, blunt: int, shortlist: Shortlist) -> Array:
        """Make the visits, except where more than `blunt` rows pass: for those, give the number."""
        passed, squares = np.zeros(len(visits), np.int64), self._points.squares
        step = max(len(using.scratch.scores), 8 * QUERIES * (2**25 // (self._size * self._matrix.width)))
        for run in slices(len(visits), step):
            scan_cells(self._metric, self._matrix, squares, *using, visits[run], blunt, passed[run], shortlist)
        return passed
