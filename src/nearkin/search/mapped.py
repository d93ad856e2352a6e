"""Rows in a memory map that may be larger than memory.

The map is cut into parts, and what is built for each is spilled, so a search needs room for only one part's building.
"""

from functools import lru_cache

import numpy as np

from nearkin.search.exact import Array
from nearkin.search.metrics import Metric
from nearkin.search.part import Part
from nearkin.search.points import Points, Route
from nearkin.search.vectors import Matrix, is_sparse, slices, stacked
from nearkin.spill import is_mapped, on_disk, spilled

MOST_VALUES, MOST_ROWS = 2**27, 2**22  # In one part. Its route then takes up to about 300 MB.


class MappedPart(Part):
    @property
    def _rows(self) -> Array:
        return _counting(self.count) if self._mask is None else self._fresh_rows()

    def _make_points(self) -> Points:
        return spilled(super()._make_points())

    def _build(self, queries: int, k: float) -> Route:
        return spilled(super()._build(queries, k))


@lru_cache(2)
def _counting(count: int) -> Array:
    """One array for all the parts of a size."""
    return np.arange(count)


def parts_of(matrix: Matrix, metric: Metric, threads: int | None) -> list[Part]:
    if not is_mapped(matrix) or len(matrix) <= (step := max(1, min(MOST_ROWS, MOST_VALUES // matrix.shape[1]))):
        return [Part(matrix, metric, threads)]
    runs = (matrix[run] for run in slices(len(matrix), -(-len(matrix) // -(-len(matrix) // step))))
    return [MappedPart(rows, metric, threads) for rows in runs]


def rejoined(matrices: list[Matrix]) -> Matrix:
    """The rows of some parts as one matrix, without bringing a map into memory."""
    if len(matrices) == 1 or is_sparse(matrices[0]) or not any(map(is_mapped, matrices)):
        return stacked(matrices)
    first, sizes = matrices[0], list(map(len, matrices))
    shape, starts = (sum(sizes), first.shape[1]), np.cumsum([0, *sizes[:-1]])
    if all(
        matrix.base is first.base
        and (matrix.dtype, matrix.strides) == (first.dtype, first.strides)
        and matrix.ctypes.data == first.ctypes.data + start * first.strides[0]
        for matrix, start in zip(matrices, starts, strict=True)
    ):
        return np.lib.stride_tricks.as_strided(first, shape, writeable=False)
    return np.concatenate(matrices, out=on_disk(shape, np.result_type(*matrices)))
