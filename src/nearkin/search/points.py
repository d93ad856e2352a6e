"""Vectors made ready for a metric: rows of the index and chunks of queries alike."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin.search.exact import COSINE, HAVERSINE, NO_SQUARES, Array, rows_of, square_rows
from nearkin.search.metrics import Metric
from nearkin.search.shortlist import Shortlist
from nearkin.search.sphere import on_sphere
from nearkin.search.vectors import Matrix, is_sparse, windows
from nearkin.threads import in_threads


class Points(NamedTuple):
    matrix: Matrix
    squares: Array  # Squared lengths, which only cosine has.

    def scales(self, rows: Array | slice = slice(None)) -> Array:
        """What takes rows to unit length, under cosine. A zero vector stays at the origin."""
        if not len(self.squares):
            return NO_SQUARES
        lengths = np.sqrt(self.squares[rows])
        return np.asarray(np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0))


class Route(Protocol):
    """A way to find, among some rows, all that belong on a shortlist. No route changes the answer.

    A route may also have `fill_onward`, as `Cells` does, which finds a pair of its own rows from only one end.
    """

    chunk: int  # How many queries to take at a time: enough to be efficient, few enough to let Ctrl-C through.
    effort: float  # Roughly, the cycles that one query takes.

    @property
    def homes(self) -> Callable[[Points], Array] | None:
        """If it helps: a number for each query, such that queries with close numbers are best asked together."""

    def fill(self, queries: Points, shortlist: Shortlist) -> Any:
        """Offer every row that may be within a query's limit."""


def points_of(matrix: Matrix, metric: Metric, threads: int = 1) -> Points:
    """A dense matrix must be readable."""
    if metric.code == HAVERSINE:
        return Points(on_sphere(HAVERSINE, matrix, threads), NO_SQUARES)
    if metric.code != COSINE:
        return Points(matrix, NO_SQUARES)
    if is_sparse(matrix):
        from nearkin.search.sparse import squares_of

        return Points(matrix, squares_of(matrix))
    squares = np.empty(len(matrix))

    def square(window: slice) -> None:
        square_rows(rows_of(matrix[window]), np.empty(matrix.shape[1]), squares[window])

    in_threads(square, windows(matrix, 2**20), threads)
    return Points(matrix, squares)
