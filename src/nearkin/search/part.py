"""One run of an index's rows, and the choice of route through it.

Nothing is built until it pays: a part compares plainly until that has cost, or is about to cost, more than building
would. Costs are rough counts of processor cycles.
"""

import os
import threading
from functools import cached_property

import numpy as np

from nearkin.jit import is_compiled
from nearkin.search.exact import COSINE, LANED_FROM, Array
from nearkin.search.metrics import Metric
from nearkin.search.plain import FEW, General, Plain
from nearkin.search.points import Points, Route, points_of
from nearkin.search.shortlist import Shortlist, room_for
from nearkin.search.vectors import Matrix, dense, is_readable, is_sparse, pick

# Compiling a tuned route takes seconds, and even loading one takes longer than a small table's whole search. So a
# process first spends this much on plain searches.
_BEFORE_LOADING, _BEFORE_COMPILING = 1e7, 3e9


class Part:
    _spent_by_all = 0.0

    def __init__(
        self, vectors: Matrix, metric: Metric, threads: int, points: Points | None = None, rows: Array | None = None
    ) -> None:
        self.vectors, self._metric, self._threads = vectors, metric, threads
        self.points = points_of(vectors, metric, threads) if points is None else points
        self._only, self._spent = rows, 0.0
        self._built: Route | None = None
        self._narrowed: Part | None = None
        self._locks: dict[int, threading.Lock] = {}

    def __len__(self) -> int:
        return int(self.vectors.shape[0] if self._only is None else len(self._only))

    @cached_property
    def _rows(self) -> Array:
        return np.arange(len(self)) if self._only is None else self._only

    def only(self, allowed: Array) -> "Part":
        """The part with just the allowed rows. The last is remembered, so asking again with one mask builds once."""
        rows, last = np.flatnonzero(allowed), self._narrowed
        if len(rows) == len(self):
            return self
        if last is None or not np.array_equal(rows, last._rows):
            self._narrowed = last = Part(self.vectors, self._metric, self._threads, self.points, rows)
        return last

    def route(self, queries: int, k: int) -> Route:
        """The route for a search of this size."""
        if self._built:
            return self._built
        code, matrix = self._metric.code, self.points.matrix
        if code is not None and not is_sparse(matrix) and not (is_readable(matrix) and self._pays(queries, k)):
            return Plain(self.points, self._rows, code)
        # A lock for each process, since one that was held at a fork is never released in the child.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._built = self._built or self._build(queries, k)
        return self._built

    def _pays(self, queries: int, k: int) -> bool:
        count, width = len(self), self.points.matrix.shape[1]
        plain = queries * count * (0.5 * width + 20 if queries < FEW else 0.35 * width + 1) + count * 2 * width
        plain += queries * min(k, count) * (width + 40) * max(0, np.log(count / k))
        self._spent += plain
        if self._spent < 2e5 + count * (60 + 6 * width) + queries * 2000 or count < 128:
            return False
        Part._spent_by_all += plain
        return Part._spent_by_all > _BEFORE_COMPILING or (Part._spent_by_all > _BEFORE_LOADING and self._is_compiled())

    def _is_narrow(self) -> bool:
        return bool(self.points.matrix.shape[1] < LANED_FROM and self._metric.code != COSINE)

    def _is_compiled(self) -> bool:
        from nearkin.search.cells import scan_cells
        from nearkin.search.tree import search_tree

        return is_compiled(search_tree if self._is_narrow() else scan_cells)

    def _build(self, queries: int, k: int) -> Route:
        from nearkin.search.identical import Grouped, groups_among, repeats_often

        rows = self._rows
        if len(rows) < 2000 or not repeats_often(self.points.matrix, rows):
            return self._over(rows, queries, k)
        first, group = groups_among(self.points.matrix, rows)
        return Grouped(self._over(rows[first], queries, k), rows, first, group)

    def _over(self, rows: Array, queries: int, k: int) -> Route:
        code, points = self._metric.code, self.points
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

        return Cells(points, rows, code, self._threads, max(queries, 2000), min(k, 100))


def _prunes_well(tree: Route, points: Points, rows: Array, queries: int) -> bool:
    """Whether a few of the rows find their neighbours in few leaves. That depends more on the data than its width."""
    probes = dense(pick(points.matrix, rows[:: -(-len(rows) // 24)]))
    leaves = tree.fill(Points(probes, points.squares), Shortlist.empty(len(probes), room_for(11), 11, np.inf))
    return bool(leaves / len(probes) < 60 + len(rows) / max(queries, 2000))
