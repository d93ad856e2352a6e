"""Rows in a memory map that may be larger than memory.

The map is cut into parts, and what is built for each is moved to a temporary file and mapped in turn. The system can
then drop any of it when memory is short, and a search needs room for only one part's building.
"""

import io
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, TypeVar

import numpy as np

from nearkin.errors import NearkinError
from nearkin.search.exact import Array
from nearkin.search.metrics import Metric
from nearkin.search.part import Part
from nearkin.search.points import Route, points_of
from nearkin.search.vectors import Matrix, is_mapped, is_sparse, slices, stacked

MOST_VALUES, MOST_ROWS = 2**27, 2**22  # In one part. Its route then takes up to about 300 MB.
_SMALL = 2**14  # Bytes that are not worth moving.

Built = TypeVar("Built")


class MappedPart(Part):
    @property
    def _rows(self) -> Array:
        return _counting(self.count) if self._mask is None else np.flatnonzero(self._mask)

    def _build(self, queries: int, k: int) -> Route:
        return _spilled(super()._build(queries, k))


@lru_cache(2)
def _counting(count: int) -> Array:
    """One array for all the parts of a size."""
    return np.arange(count)


def parts_of(matrix: Matrix, metric: Metric, threads: int) -> list[Part]:
    step = max(1, min(MOST_ROWS, MOST_VALUES // matrix.shape[1]))
    if matrix.shape[0] <= step or not is_mapped(matrix):
        return [Part(matrix, points_of(matrix, metric, threads), metric, threads)]
    runs = (matrix[run] for run in slices(len(matrix), -(-len(matrix) // -(-len(matrix) // step))))
    return [MappedPart(rows, _spilled(points_of(rows, metric, threads)), metric, threads) for rows in runs]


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


@contextmanager
def _temporary_file() -> Iterator[IO[bytes]]:
    """It has no name, and goes when nothing maps it any more."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise NearkinError(
            f"An index of this size needs room in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Set TMPDIR to a folder on a larger disk."
        ) from error


def on_disk(shape: tuple[int, ...], dtype: Any) -> Array:
    with _temporary_file() as file:
        if hasattr(os, "posix_fallocate"):  # A disk that fills under a map would kill the process.
            os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def _spilled(built: Built) -> Built:
    """A copy whose large arrays are in one temporary file. Pickle only does the walking: its bytes stay in here."""
    arrays: dict[int, Array] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return id(arrays.setdefault(id(value), value)) if isinstance(value, np.ndarray) else None

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: int) -> Array:
            return arrays[key]

    Packer(packed := io.BytesIO()).dump(built)
    if not (large := [key for key, array in arrays.items() if array.nbytes > _SMALL and not is_mapped(array)]):
        return built
    with _temporary_file() as file:
        starts = []
        for key in large:
            starts.append(file.tell())
            file.write(np.ascontiguousarray(arrays[key]).data)
            file.write(bytes(64 + -file.tell() % 64))  # Kernels load whole cache lines, and a little past the end.
        file.flush()
        mapped = np.memmap(file, mode="r+")
    for key, start in zip(large, starts, strict=True):
        old = arrays[key]
        arrays[key] = np.ndarray(old.shape, old.dtype, mapped, start)
        arrays[key].flags.writeable = old.flags.writeable  # Or kernels would be compiled again.
    return Unpacker(io.BytesIO(packed.getvalue())).load()
