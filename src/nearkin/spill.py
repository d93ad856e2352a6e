"""Arrays in unnamed temporary files, mapped into memory. The system can drop any of them when memory is short.

The rule throughout is that what is built from mapped rows is mapped too.
"""

import io
import mmap
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import NearkinError

_SMALL = 2**14  # Bytes that are not worth moving.

Built = TypeVar("Built")


def is_mapped(values: object) -> bool:
    while isinstance(values, np.ndarray):
        values = values.base
    return values is not None and isinstance(values.obj if isinstance(values, memoryview) else values, mmap.mmap)


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """It has no name, and goes when nothing maps it any more."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise NearkinError(
            f"Rows that are mapped need room in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Set TMPDIR to a folder on a larger disk."
        ) from error


def on_disk(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An array to fill."""
    with temporary_file() as file:
        if hasattr(os, "posix_fallocate"):  # A disk that fills under a map would kill the process.
            os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def picked(matrix: Any, rows: NDArray[Any]) -> Any:
    """Some rows of a matrix, on disk if it is mapped."""
    if not is_mapped(matrix):
        return matrix[rows]
    # In its default mode, `take` would go through a copy in memory.
    return matrix.take(rows, 0, on_disk((len(rows), matrix.shape[1]), matrix.dtype), "clip")


def moved(arrays: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
    """Copies of some arrays, all in one file. Each can be freed before the next is made."""
    places = []
    with temporary_file() as file:
        for array in arrays:
            places.append((array.shape, array.dtype, file.tell(), array.flags.writeable))
            file.write(np.ascontiguousarray(array).data)
            file.write(bytes(64 + -file.tell() % 64))  # Kernels load whole cache lines, and a little past the end.
        file.flush()
        mapped = np.memmap(file, mode="r+") if places else None
    copies: list[NDArray[Any]] = []
    for shape, dtype, start, writeable in places:
        copies.append(np.ndarray(shape, dtype, mapped, start))
        copies[-1].flags.writeable = writeable  # Or kernels would be compiled again.
    return copies


def spilled(built: Built) -> Built:
    """A copy of anything, with its large arrays moved. Pickle only does the walking: its bytes stay in here."""
    arrays: dict[int, NDArray[Any]] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return id(arrays.setdefault(id(value), value)) if isinstance(value, np.ndarray) else None

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: int) -> NDArray[Any]:
            return arrays[key]

    Packer(packed := io.BytesIO()).dump(built)
    if not (large := {key: array for key, array in arrays.items() if array.nbytes > _SMALL and not is_mapped(array)}):
        return built
    arrays.update(zip(large, moved(large.values()), strict=True))
    copy = Unpacker(io.BytesIO(packed.getvalue())).load()
    arrays.clear()  # The classes above hold it, and would until they were collected.
    return copy


def kept_like(source: object, built: Built) -> Built:
    """`built`, spilled if `source` is mapped."""
    return spilled(built) if is_mapped(source) else built
