"""One run of an index's rows, and the choice of route through it.

Nothing is built until it pays: a part compares plainly until that has cost, or is about to cost, more than building
would. Costs are rough counts of processor cycles.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.jit import is_compiled
from nearkin.search.exact import COSINE, HAVERSINE, LANED_FROM, Array
from nearkin.search.metrics import Metric
from nearkin.search.plain import General, Plain, plain_cost
from nearkin.search.points import Points, Route
from nearkin.search.shortlist import Shortlist, room_for
from nearkin.search.vectors import Matrix, dense, is_readable, is_sparse, pick
from nearkin.threads import Once

# Compiling a tuned route takes seconds, and even loading one takes longer than a small table's whole search. So a
# process first spends this much on plain searches.
_BEFORE_LOADING, _BEFORE_COMPILING = 1e7, 3e9
_BEFORE_LOADING_FOR_ONE_JOB = 5e8  # What loading costs, where no later job will share it.
_BEFORE_SHORTCUT = 10  # Searches for one query: the shortcut, too, has to be compiled.


class Part:
    _spent_by_all, _before_loading = 0.0, _BEFORE_LOADING

    @staticmethod
    def expect_one_job() -> None:
        """Say that this process does one job and ends, as a command does."""
        Part._before_loading = _BEFORE_LOADING_FOR_ONE_JOB

    def __init__(
        self, vectors: Matrix, points: Points, metric: Metric, threads: int, mask: Array | None = None
    ) -> None:
        self.vectors, self.points, self._metric, self._threads, self._mask = vectors, points, metric, threads, mask
        self.count = int(vectors.shape[0] if mask is None else np.count_nonzero(mask))
        self.shortcut: Callable[[Array, int], Any] | None = None
        self._tuned = Once(type(self)._build)  # Not bound: a cycle would keep the vectors alive until it was collected.
        self._unmasked: Route | None = None
        self._narrowed: Part | None = None
        self._spent, self._lone_queries = 0.0, 0

    @property
    def built(self) -> Route | None:
        return self._tuned.result

    @property
    def _rows(self) -> Array:
        return np.arange(self.count) if self._mask is None else np.flatnonzero(self._mask)

    def only(self, mask: Array) -> "Part":
        """The part with just some rows. The last is remembered, so asking again with one mask builds only once."""
        part = self._narrowed
        if part is None or part._mask is None or not np.array_equal(mask, part._mask):
            self._narrowed = part = type(self)(self.vectors, self.points, self._metric, self._threads, mask.copy())
        part._unmasked = self.built
        return self if part.count == self.count else part

    def route(self, queries: int, k: int) -> Route:
        """The route for a search of this size."""
        code, matrix = self._metric.code, self.points.matrix
        if self.built:
            self._lone_queries += queries == 1
            if self._lone_queries > _BEFORE_SHORTCUT and code != HAVERSINE and hasattr(self.built, "shortcut"):
                self.shortcut = self.built.shortcut()
            return self.built
        if code is None or is_sparse(matrix):
            return self._tuned(self, queries, k)
        plain, (masked, stopgap) = plain_cost(self.count, matrix.shape[1], queries), self._masked(queries, k)
        if is_readable(matrix) and self._pays(min(plain, masked), queries):
            return self._tuned(self, queries, k)
        return stopgap if stopgap and masked < plain else Plain(self.points, self._rows, code)

    def _masked(self, queries: int, k: int) -> tuple[float, Route | None]:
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
        width = self.points.matrix.shape[1]
        self._spent += cost
        if self._spent < 1.5e6 + self.count * (60 + 6 * width) + queries * (500 + 20 * width):
            return False
        Part._spent_by_all += cost
        spent = Part._spent_by_all
        return spent > _BEFORE_COMPILING or (spent > Part._before_loading and self._is_compiled())

    def _is_narrow(self) -> bool:
        return bool(self.points.matrix.shape[1] < LANED_FROM and self._metric.code != COSINE)

    def _is_compiled(self) -> bool:
        if self._is_narrow():
            from nearkin.search.tree import search_tree

            return is_compiled(search_tree)
        from nearkin.search.scan import scan_cells

        return is_compiled(scan_cells)

    def _build(self, queries: int, k: int) -> Route:
        from nearkin.search.identical import Grouped, groups_among, repeats_often

        rows = self._rows
        if len(rows) < 2000 or not repeats_often(self.points.matrix, rows):
            return self._over(rows, queries, k)
        first, group = groups_among(self.points.matrix, rows)
        return Grouped(self._over(rows[first], queries, k), rows, first, group)

    def _over(self, rows: Array, queries: int, k: int) -> Route:
        code, points = self._metric.code, self.points
        queries = max(queries, 2000)  # Whoever has made an index will probably ask again.
        if code is None:
            return General(points, rows, self._metric)
        if is_sparse(points.matrix):
            from nearkin.search.sparse import Sparse

            return Sparse(points, rows, code, self._threads)
        if self._is_narrow():
            from nearkin.search.tree import Tree

            tree = Tree(points, rows, code, self._threads)
            if points.matrix.shape[1] <= 4 or _prunes_well(tree, points, rows, queries):
                return tree
        from nearkin.search.cells import Cells

        return Cells(points, rows, code, self._threads, queries, min(k, 100))


def _prunes_well(tree: Route, points: Points, rows: Array, queries: int) -> bool:
    """Whether a few of the rows find their neighbours in few leaves. That depends more on the data than its width."""
    probes = dense(pick(points.matrix, rows[:: -(-len(rows) // 24)]))
    leaves = tree.fill(Points(probes, points.squares), Shortlist.empty(len(probes), room_for(11), 11, np.inf))
    return bool(leaves / len(probes) < 100 + 2 * len(rows) / queries)


class _Masked:
    """A route over all rows, with the shortlist refusing those that are not allowed."""

    def __init__(self, route: Route, mask: Array) -> None:
        self._route, self._mask = route, mask
        self.chunk, self.effort, self.homes = route.chunk, route.effort, route.homes

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        self._route.fill(queries, shortlist._replace(allowed=self._mask))
