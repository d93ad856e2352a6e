"""What callers hand in, as a checked matrix: a NumPy array, a memory map, or a canonical SciPy CSR array."""

import math
import sys
from typing import Any

import numpy as np

from nearkin.errors import NearkinError
from nearkin.search.exact import Array
from nearkin.search.simd import KINDS
from nearkin.spill import is_mapped as is_mapped
from nearkin.spill import on_disk
from nearkin.threads import in_threads, usable

Matrix = Any
LARGEST = 4e153  # Beyond this, over the root of the width, a sum of squared gaps could overflow.
_SPARE_BYTES, _FEW_VALUES = 150e6, 2**19


def is_sparse(values: object) -> bool:
    return (
        type(values) is not np.ndarray
        and "scipy.sparse" in sys.modules
        and sys.modules["scipy.sparse"].issparse(values)
    )


def is_readable(matrix: Array) -> bool:
    """Whether kernels can read a dense matrix where it lies."""
    return matrix.flags.c_contiguous and matrix.dtype in KINDS


def _readable_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    return native if native in KINDS else np.dtype(np.float64)


def can_spare(size: float, matrix: Array) -> bool:
    """Whether a route may take so many bytes: half as many as the rows do, and some more."""
    return bool(size < matrix.nbytes / 2 + _SPARE_BYTES or is_mapped(matrix))


def readable(matrix: Matrix) -> Matrix:
    """The matrix itself; or, for a map that kernels cannot read, a copy in a temporary file."""
    if is_sparse(matrix) or is_readable(matrix):
        return matrix
    copy = on_disk(matrix.shape, _readable_dtype(matrix.dtype))
    for window in windows(matrix):
        copy[window] = matrix[window]
    return copy


def dense(matrix: Matrix) -> Array:
    return np.ascontiguousarray(matrix.toarray() if is_sparse(matrix) else matrix, np.float64)


def sparse(matrix: Matrix) -> Matrix:
    """A CSR copy, in float32 if that holds its values, with sorted columns, and neither repeats nor stored zeros."""
    from scipy.sparse import csr_array

    dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
    matrix = csr_array(matrix if is_sparse(matrix) else dense(matrix), dtype=dtype, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def pick(matrix: Matrix, rows: Array) -> Matrix:
    """A copy of some rows. `take` is the quicker by far, but would first copy all of a scattered array."""
    contiguous = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous and matrix.flags.aligned
    return matrix.take(rows, axis=0) if contiguous else matrix[rows]


def some_of(matrix: Matrix, rows: Array) -> Matrix:
    """Ascending rows of a matrix: a view, if they are a run."""
    run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return matrix[rows[0] : rows[-1] + 1] if run else pick(matrix, rows)


def stacked(matrices: list[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if is_sparse(matrices[0]):
        return sys.modules["scipy.sparse"].vstack(matrices, format="csr")
    return np.concatenate(matrices, dtype=_readable_dtype(np.result_type(*matrices)))


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def windows(matrix: Matrix, values: int = 2**18) -> list[slice]:
    """Runs of rows that are small enough to convert, and to stay in the cache meanwhile."""
    return slices(matrix.shape[0], max(1, values // matrix.shape[1]))


def as_matrix(values: Any, what: str, *, one_allowed: bool = False) -> Matrix:
    """`values` as a 2-D matrix of real numbers, copied only if it must be. Its values are not yet checked."""
    if (type(values) is np.ndarray and values.dtype.kind != "O") or is_sparse(values):
        matrix = values
    elif "numpy.ma" in sys.modules and np.ma.isMaskedArray(values):
        matrix = np.ma.filled(values.astype(np.float64), np.nan)
    else:
        try:
            matrix = np.asarray(values)
            if matrix.dtype == object and not any(isinstance(value, str | bytes) for value in matrix.flat):
                matrix = matrix.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise NearkinError(f"The {what} must be rows of numbers, all of one length ({error}).") from error
    if matrix.dtype.kind not in "fiub":
        raise NearkinError(
            f"The {what} must be real numbers or booleans, not {matrix.dtype}. For a table with text, use nearkin.fit."
        )
    if matrix.ndim == 1 and one_allowed:
        matrix = matrix.reshape(1, -1)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise NearkinError(
            f"The {what} must be 2-D, with a row for each vector and at least one column, but have the shape "
            f"{matrix.shape}." + (" For a single column, use reshape(-1, 1)." if matrix.ndim == 1 else "")
        )
    if is_sparse(matrix):
        return sparse(matrix)
    return matrix.view(np.uint8) if matrix.dtype.kind == "b" else matrix


def check_values(matrix: Matrix, what: str, first: int = 0) -> None:
    """Refuse NaN, infinity, and values that are too large."""
    values = matrix.data if is_sparse(matrix) else matrix
    if values.dtype.kind != "f" or not values.size:
        return
    bound = LARGEST / math.sqrt(matrix.shape[1])
    if values.size <= _FEW_VALUES:  # These start sooner, but may copy.
        low, high = values.item(values.argmin()), values.item(values.argmax())
    else:
        low, high = values.min(), values.max()
    if -bound <= float(low) and float(high) <= bound:
        return
    place = np.argmin(np.abs(values) <= np.float64(bound))
    if is_sparse(matrix):
        row, column = np.searchsorted(matrix.indptr, place, side="right") - 1, matrix.indices[place]
    else:
        row, column = divmod(place, matrix.shape[1])
    value = values.flat[place]
    advice = "That is too large to square: rescale." if np.isfinite(value) else "Fill that in, or leave the row out."
    raise NearkinError(f"Row {first + row}, column {column} of the {what} is {value}. {advice}")


def kept(matrix: Matrix, threads: int | None) -> Matrix:
    """A checked matrix that the caller cannot change: a copy, unless it is a memory map."""
    if is_sparse(matrix):
        check_values(matrix, "vectors")
        return matrix
    mapped, dtype = is_mapped(matrix), _readable_dtype(matrix.dtype)
    if matrix.size <= _FEW_VALUES:
        check_values(own := matrix if mapped else matrix.astype(dtype, "C"), "vectors")
        return own
    own = matrix if mapped else np.empty(matrix.shape, dtype)

    def keep(window: slice) -> None:
        if not mapped:
            own[window] = matrix[window]
        check_values(own[window], "vectors", window.start)

    in_threads(keep, windows(matrix), usable(threads))
    return own
