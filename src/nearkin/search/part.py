"""One run of an index's rows, and the choice of route through it.

Nothing is built until it pays: a part compares plainly until that has cost, or is about to cost, more than building
would. Wide rows then get rough cells, neither planned nor sorted, until those in turn have cost enough. A small search
makes its own, until keeping them would have paid. Costs are rough counts of processor cycles.
"""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np

from nearkin.search.exact import COSINE, HAVERSINE, LANED_FROM, NO_SQUARES, Array
from nearkin.search.metrics import Metric
from nearkin.search.plain import General, Plain, plain_cost
from nearkin.search.points import Points, Route, points_of
from nearkin.search.shortcuts import MOST_NEIGHBORS, by_comparing, by_tree
from nearkin.search.shortlist import Shortlist, room_for, shortlist_for
from nearkin.search.simd import KINDS
from nearkin.search.sphere import SPHERICAL
from nearkin.search.thrift import thrift
from nearkin.search.tile import sweep_cost
from nearkin.search.tree import Tree
from nearkin.search.vectors import Matrix, dense, is_readable, is_sparse, pick, readable, slices
from nearkin.threads import Once, in_threads, usable

_BEFORE_SHORTCUT = 10  # Small searches of a tree: its shortcut, too, has to be compiled.
_SMALL, _SMALL_FOR_CACHED, _SMALL_FOR_TREE = 3e6, 1.2e7, 40_000  # The most that a shortcut takes on.
_WORTH_A_THREAD, _LONGEST_CALL = 1e6, 5e7  # Ctrl-C is noticed between calls.
_FRESH_FROM = 8  # With fewer columns, a tree does better.
_MOST_CODING, _MOST_ASKING = 7e6, 5e8  # With fresh cells.
_MOST_POINTS = 2**21
_FIRST_ROWS = np.arange(2**12)
_ROW, _FLOATS = np.dtype(np.int64), {np.dtype(np.float32), np.dtype(np.float64)}


class Part:
    def __init__(self, vectors: Matrix, metric: Metric, threads: int | None, mask: Array | None = None) -> None:
        self.vectors, self._metric, self._threads, self._mask = vectors, metric, threads, mask
        self._readable, self._points = Once(readable), Once(type(self)._make_points)
        self.count = int(vectors.shape[0] if mask is None else np.count_nonzero(mask))
        self._by_tree: Callable[..., bool] | None = None
        self._tuned = Once(type(self)._build)  # Not bound: a cycle would keep the vectors alive until it was collected.
        self._rough, self._swept = Once(type(self)._build), 0.0
        self._width, self._most_neighbors = vectors.shape[1], min(self.count, MOST_NEIGHBORS)
        self._unmasked: Route | None = None
        self._narrowed: Part | None = None
        self._spent, self._small_searches = 0.0, 0

    @property
    def built(self) -> Route | None:
        return self._tuned.result

    @property
    def _climbs(self) -> bool:
        """Whether there is a choice of routes."""
        return self._metric.code is not None and not is_sparse(self.vectors)

    @property
    def _rows(self) -> Array:
        """To be read only, as parts share theirs."""
        few = self._mask is None and self.count <= len(_FIRST_ROWS)
        return _FIRST_ROWS[: self.count] if few else self._fresh_rows()

    def _fresh_rows(self) -> Array:
        return np.arange(self.count) if self._mask is None else np.flatnonzero(self._mask)

    def _make_points(self) -> Points:
        return points_of(self._readable(self.vectors), self._metric, usable(self._threads))

    def _plain_points(self) -> Points | None:
        """The points, unless they would take much room, which a tree would then have no use for."""
        bulky = self._metric.code in SPHERICAL and self._is_narrow() and len(self.vectors) > _MOST_POINTS
        return self._points(self) if is_readable(self.vectors) and not bulky else None

    def only(self, mask: Array) -> "Part":
        """The part with just some rows. The last is remembered, so asking again with one mask builds only once."""
        part = self._narrowed
        if part is None or part._mask is None or not np.array_equal(mask, part._mask):
            self._narrowed = part = type(self)(self.vectors, self._metric, self._threads, mask.copy())
            part._readable, part._points = self._readable, self._points
            if 10 * part.count > self.count and self._climbs:
                self.route(1, 10)  # If the masks keep changing, only a route for all rows will ever pay.
        part._unmasked = self.built or self._rough.result
        return self if part.count == self.count else part

    def shortcut(self, queries: Array, k: int) -> tuple[Array, Array] | None:
        """The distances and rows of a small search with nothing unusual about it."""
        if queries.ndim != 2:
            return self.shortcut(queries[None], k) if queries.ndim == 1 else None
        count, width = queries.shape
        if width != self._width or not 0 < k <= self._most_neighbors:
            return None
        ready = queries.dtype in _FLOATS and queries.flags.carray  # Each other kind would compile another copy.
        if not (ready or queries.dtype in KINDS):
            return None
        distances, rows = np.empty((count, k)), np.empty((count, k), _ROW)
        if self._by_tree and count * (k + 50) < _SMALL_FOR_TREE:
            found = self._by_tree(queries if ready else queries.astype(np.float64, "C"), distances, rows)
        else:
            found = count > 0 and self._whole(queries, distances, rows)
        return (distances, rows) if found else None

    def _whole(self, queries: Array, distances: Array, rows: Array) -> bool:
        (count, k), code, built = rows.shape, self._metric.code, self._tuned.result
        if isinstance(built, Tree):
            self._small_searches += count < 100
            if self._small_searches >= _BEFORE_SHORTCUT:
                self._by_tree = partial(by_tree, *built.taken_apart)
        if built or code is None or code == HAVERSINE or is_sparse(self.vectors) or not is_readable(self.vectors):
            return False
        plain = plain_cost(self.count, self._width, count)
        if costs := self._costs_afresh(plain, count, k):
            from nearkin.search.fresh import by_fresh_cells

            coding, asking = costs
            answered = self._in_runs(partial(by_fresh_cells, code, self.vectors), asking, queries, distances, rows)
            self._spent += coding * answered
            return answered
        effort = plain + 100 * k * count
        if effort > (_SMALL_FOR_CACHED if self.vectors.size <= 2**16 else _SMALL) or self._pays(plain, count):
            return False
        points = self._points(self) if code == COSINE else Points(self.vectors, NO_SQUARES)
        return self._in_runs(partial(by_comparing, self._metric, points, self._rows), effort, queries, distances, rows)

    def _in_runs(self, search: Callable[..., bool], effort: float, *arrays: Array) -> bool:
        if effort < 2 * _WORTH_A_THREAD:
            return search(*arrays)
        count, threads = len(arrays[0]), min(usable(self._threads), int(effort / _WORTH_A_THREAD))
        runs = slices(count, ceil(count / threads / ceil(effort / threads / _LONGEST_CALL)))
        return all(in_threads(lambda run: search(*(array[run] for array in arrays)), runs, threads))

    def _costs_afresh(self, plain: float, queries: int, k: int) -> tuple[float, float] | None:
        """Of coding and of asking, if cells made for this search alone beat both the `plain` cost and kept ones."""
        if (width := self._width) < _FRESH_FROM or thrift.one_job or self._spent > self._building:
            return None
        coding, sweeping = self.count * (50 + 2.5 * width), queries * self.count * (0.5 + width / 80)
        asking = sweeping + queries * (300 + 5 * width + k * (80 + width / 4))
        if 5e5 + coding + asking > plain or asking > _MOST_ASKING:
            return None
        if coding > min(2e6 + asking / 4, _MOST_CODING):  # Each call codes again, and in vain if the filter is blunt.
            return None
        if sweeping > (self._building if self._is_narrow() else 1e6 * (10 + width)):  # Pruning could spare more.
            return None
        return (coding, asking) if thrift.allows("fresh", "encode_and_scan", plain) else None

    def route(self, queries: int, k: float) -> Route:
        """The route for a search of this size, in which each query should find about `k` rows."""
        if self.built or not self._climbs:
            return self.built or self._tuned(self, queries, k)
        plain, (masked, stopgap) = plain_cost(self.count, self._width, queries), self._masked(queries, k)
        wasted = plain if plain < masked else masked * (1 - self.count / self.vectors.shape[0])
        if self._pays(wasted, queries):
            if self._rough_will_do(queries):
                return self._rough(self, 0, k)
            keeps = k >= 1 or self._is_narrow()  # A filter for the closest pairs would be too blunt for other searches.
            return self._tuned(self, queries or 1, k) if keeps else self._build(queries, k)
        if stopgap and masked < plain:
            return stopgap
        return Plain(self.vectors, self._plain_points(), self._rows, self._metric)

    def _masked(self, queries: int, k: float) -> tuple[float, Route | None]:
        """The cost of using the route already built for all rows, and that route, if it can serve."""
        if self._mask is None or self._unmasked is None:
            return np.inf, None
        from nearkin.search.identical import Grouped

        if isinstance(self._unmasked, Grouped):  # A mask may split a group.
            return np.inf, None
        cost = queries * (self._unmasked.effort + 300 * k * len(self._mask) / self.count)
        return cost, _Masked(self._unmasked, self._mask)

    def _pays(self, cost: float, queries: int) -> bool:
        """Whether to build, rather than spend `cost` on making do."""
        self._spent += cost
        if self._spent < self._building + queries * (500 + 20 * self._width):
            return False
        return (
            thrift.allows("tree", "search_tree", cost)
            if self._is_narrow()
            else thrift.allows("scan", "scan_cells", cost)
        )

    @property
    def _building(self) -> float:
        return float(4e6 + 250 * self.count if self._is_narrow() else 1.5e6 + self.count * (30 + 3 * self._width))

    def _rough_will_do(self, queries: int) -> bool:
        self._swept += max(queries, 12) * self.count * (0.3 + sweep_cost(self._width, 1))  # Fewer read every code.
        if not self._is_narrow() and self.count > 1024 and self._swept < 2e7 + self.count * (200 + 7 * self._width):
            return True
        self._rough, self._narrowed = Once(type(self)._build), None  # Frees them.
        return False

    def _is_narrow(self) -> bool:
        return bool(self._width < LANED_FROM)

    def _build(self, queries: int, k: float) -> Route:
        """A route to suit so many queries; for none, a rough one."""
        from nearkin.search.identical import Grouped, Groups, bring_together, repeats_often

        matrix = self._readable(self.vectors) if self._climbs else self.vectors
        rows = self._fresh_rows()
        if len(rows) < 2000 or not repeats_often(matrix, rows):
            return self._over(rows, queries, k)
        leads = bring_together(matrix, rows)
        rows = rows.astype(np.int32 if matrix.shape[0] < 2**31 else np.int64)
        groups = Groups.of(rows, leads, matrix.shape[0])
        return Grouped(self._over(np.flatnonzero(groups.starts), queries, k), groups)

    def _over(self, rows: Array, queries: int, k: float) -> Route:
        queries = queries and max(queries, 2000)  # Whoever has made an index will probably ask again.
        threads = usable(self._threads)
        if (code := self._metric.code) is None:
            return General(self.vectors, rows, self._metric)
        if is_sparse(self.vectors):
            from nearkin.search.sparse import Sparse

            return Sparse(self._points(self), rows, code, threads)
        if self._is_narrow():
            tree = Tree(self._readable(self.vectors), rows, code, threads)
            if self._width <= 4 or _prunes_well(tree, self.vectors, rows, self._metric, queries):
                return tree
            del tree
            rows.sort()
        from nearkin.search.cells import Cells

        return Cells(self._points(self), rows, code, threads, queries, min(k, 100))


def _prunes_well(tree: Tree, vectors: Array, rows: Array, metric: Metric, queries: int) -> bool:
    """Whether a few of the rows find their neighbours in few leaves. That depends more on the data than its width."""
    probes = dense(pick(vectors, rows[:: -(-len(rows) // 24)]))
    leaves = tree.fill(points_of(probes, metric), shortlist_for(len(probes), room_for(11), 11, np.inf))
    each = (2 if metric.code == COSINE else 1) + (0 if tree.has_leaves else 4)
    return bool(leaves / len(probes) * each < 100 + 2 * len(rows) / queries)


class _Masked:
    """A route over all rows, with the shortlist refusing those that are not allowed."""

    def __init__(self, route: Route, mask: Array) -> None:
        self._route, self._mask = route, mask
        self.chunk, self.effort, self.homes = route.chunk, route.effort, route.homes

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        self._route.fill(queries, shortlist._replace(allowed=self._mask))
