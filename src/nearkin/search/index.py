"""The index, and the distance between two vectors."""

from functools import partial
from itertools import accumulate, pairwise
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.errors import NearkinError
from nearkin.search.asking import Asker, Found
from nearkin.search.closest import Pairs, closest_pairs
from nearkin.search.exact import HAVERSINE, Array
from nearkin.search.mapped import parts_of, rejoined
from nearkin.search.metrics import MetricName, metric_for
from nearkin.search.part import Part
from nearkin.search.sphere import as_degrees
from nearkin.search.vectors import (
    Matrix,
    as_matrix,
    check_values,
    dense,
    is_mapped,
    is_sparse,
    kept,
    readable,
    some_of,
    sparse,
    stacked,
)
from nearkin.threads import ProcessLock, checked_threads, usable
from nearkin.workers import current_client, is_dask

if TYPE_CHECKING:
    from nearkin.store import Saved


class Neighbors(NamedTuple):
    """Nearest first, and equal distances by row. From `search`, two arrays; from `within`, two lists of arrays."""

    distances: Any
    rows: Any


def distance(first: Any, second: Any, metric: MetricName = "euclidean", **parameters: Any) -> float:
    """The distance between two vectors, exactly as an `Index` would report it.

    >>> distance([2, 3], [5, 7])
    5.0
    """
    one, other = (as_matrix(values, "vectors", one_allowed=True) for values in (first, second))
    if one.shape[0] != 1 or one.shape != other.shape:
        shapes = " and ".join(str(np.shape(values)) for values in (first, second))
        raise NearkinError(
            f"distance takes two vectors of one length, not the shapes {shapes}. For many, use an Index."
        )
    return float(Index(other, metric, 1, **parameters).search(one, 1).distances[0, 0])


class Index:
    """Exact nearest neighbours among `vectors`: a 2-D array, a memory map, a SciPy sparse matrix, or a Dask array.

    `metric` is a name or a function, and `parameters` are its own, such as `p`, `w`, `V` or `VI`.

    >>> Index([[0, 0], [3, 4], [6, 8]]).search([[3, 3]], k=2).rows
    array([[1, 0]])
    """

    def __new__(cls, vectors: Any, *_: Any, **__: Any) -> Any:
        if cls is Index and type(vectors) is not np.ndarray and is_dask(vectors):
            current_client()
            from nearkin.search.shards import ShardedIndex

            return object.__new__(ShardedIndex)
        return object.__new__(cls)

    def __init__(
        self, vectors: Any, metric: MetricName = "euclidean", threads: int | None = None, **parameters: Any
    ) -> None:
        self._threads = self._asked_threads = checked_threads(threads)
        if callable(metric):  # It would gain nothing from threads, and may not expect them.
            self._threads = 1
        matrix = kept(as_matrix(vectors, "vectors"), self._threads)
        if not matrix.shape[0]:
            raise NearkinError("An index needs at least one row, and the vectors have none.")
        self._metric = metric_for(metric, parameters, matrix)
        self.width: int = matrix.shape[1]
        self._parts = self._parts_of(matrix)  # Replaced, never changed, so that a search under way is not disturbed.
        self._adding = ProcessLock()

    @property
    def metric(self) -> MetricName:
        return self._metric.name

    def __len__(self) -> int:
        return sum(part.count for part in self._parts)

    def __repr__(self) -> str:
        return f"<nearkin.Index of {len(self):,} rows and {self.width:,} columns, metric={self.metric!r}>"

    def search(self, queries: Any = None, k: int = 10, *, where: Any = None) -> Neighbors:
        """The `k` nearest rows to each query; without queries, to each indexed row, itself left out.

        `where` has a boolean for each indexed row, and only those marked true are found.
        """
        parts = self._parts
        usual = len(parts) == 1 and where is None and type(k) is int and type(queries) is np.ndarray
        if usual and (found := parts[0].shortcut(queries, k)):
            return tuple.__new__(Neighbors, found)
        allowed = _allowed(parts, where)
        available = sum(part.count for _, part in allowed) - (queries is None)
        _check_count("k", k)
        if k > available:
            which = ("other " if queries is None else "") + ("rows" if where is None else "rows that where= allows")
            raise NearkinError(
                f"k is {k}, but the number of {which} is only {max(available, 0)}. Lower k, or add rows."
            )
        asked = [part.vectors for part in parts] if queries is None else [self._queries(queries)]
        count, start = sum(matrix.shape[0] for matrix in asked), 0
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        asker = self._asker(allowed, count, int(k))
        for matrix in asked:
            asker.nearest(matrix, distances[start:], rows[start:], start if queries is None else None)
            start += matrix.shape[0]
        return Neighbors(distances, rows)

    def within(self, queries: Any, radius: float, *, where: Any = None) -> Neighbors:
        """All rows at most `radius` from each query: one array of distances, and one of rows, for each."""
        found = self.within_joined(queries, radius, where=where)
        runs = list(pairwise([0, *np.cumsum(found.counts).tolist()]))
        return Neighbors(*([values[start:stop] for start, stop in runs] for values in found[1:]))

    def within_joined(self, queries: Any, radius: float, *, where: Any = None) -> Found:
        """The same, end to end: each query's count, then all the distances, then all the rows."""
        radius, asked = _checked_radius(radius), self._queries(queries)
        return self._asker(_allowed(self._parts, where), asked.shape[0], 10).within(asked, radius)

    def pairs(self, top: int | None = None, *, radius: float | None = None) -> Pairs:
        """The `top` closest pairs of rows (10 by default), or all within `radius`, or the top ones within it."""
        if top is not None:
            _check_count("top", top)
        elif radius is None:
            top = 10
        parts = _allowed(self._parts, None)
        count = sum(part.count for _, part in parts)
        asker = self._asker(parts, count, min(1, (top or count) / count))  # As a rule, most rows are in no pair.

        def ask(rows: Array, radius: float, k: int) -> Found:
            shares, found = np.split(rows, np.searchsorted(rows, [first for first, _ in parts[1:]])), []
            for place, ((first, part), own) in enumerate(zip(parts, shares, strict=True)):
                onward = asker._replace(routes=asker.routes[place:])  # A pair need be found from only one end.
                found.append(onward.within(some_of(part.vectors, own - first), radius, k, own))
            return Found(*map(np.concatenate, zip(*found, strict=True)))

        return closest_pairs(ask, count, top and int(top), np.inf if radius is None else _checked_radius(radius))

    def add(self, vectors: Any) -> None:
        """Add rows, numbered on from the last. What the metric estimated from the first rows stays as it is."""
        matrix = self._fitting(vectors, "new vectors")
        if is_sparse(matrix) != is_sparse(self._parts[0].vectors):
            matrix = dense(matrix) if is_sparse(matrix) else sparse(matrix)
        if not matrix.shape[0]:
            return
        added = self._parts_of(matrix := kept(matrix, self._threads))
        with self._adding():
            # Parts at least halve in size from one to the next, so there are few, and each row is copied few times.
            parts, last = self._parts.copy(), [matrix]
            while parts and parts[-1].count < 2 * sum(piece.shape[0] for piece in last):
                if is_mapped(parts[-1].vectors) or is_mapped(matrix):
                    break
                last.insert(0, parts.pop().vectors)
            self._parts = parts + (added if len(last) == 1 else self._parts_of(stacked(last)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the vectors and the metric to one file, which `nearkin.load` reads."""
        from nearkin import store

        if callable(self.metric):
            raise NearkinError("An index whose metric is a function cannot be saved. Save its vectors instead.")
        matrix = self._vectors()
        arrays = {f"parameter.{name}": np.asarray(value) for name, value in self._metric.options.items()}
        if is_sparse(matrix):
            arrays |= {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
        else:
            arrays["vectors"] = readable(matrix)
        store.save(path, "index", {"metric": self.metric, "width": self.width}, arrays)

    @classmethod
    def restore(cls, saved: "Saved", threads: int | None = None) -> "Index":
        """The index that `save` wrote."""
        arrays, settings = saved.arrays, saved.settings
        parameters = {name.removeprefix("parameter."): arrays[name][()] for name in arrays if "." in name}
        try:
            if "vectors" in arrays:
                return cls(arrays["vectors"], settings["metric"], threads, **parameters)
            from scipy.sparse import csr_array

            shape = len(arrays["starts"]) - 1, settings["width"]
            matrix = csr_array((arrays["values"], arrays["columns"], arrays["starts"]), shape)
            matrix.check_format()
            return cls(matrix, settings["metric"], threads, **parameters)
        except (LookupError, TypeError, ValueError) as error:
            raise NearkinError(f"The saved index is not as nearkin writes one ({error}).") from error

    def __reduce__(self) -> tuple[Any, ...]:
        """Routes hold addresses of compiled code, so a copy starts again from the vectors."""
        return partial(type(self), **self._metric.options), (self._vectors(), self.metric, self._asked_threads)

    def _vectors(self) -> Matrix:
        return rejoined([part.vectors for part in self._parts])

    def _parts_of(self, matrix: Matrix) -> list[Part]:
        if self._metric.code == HAVERSINE:
            matrix = as_degrees(matrix, "vectors")
        return parts_of(matrix, self._metric, self._threads)

    def _fitting(self, values: Any, what: str) -> Matrix:
        matrix = as_matrix(values, what, one_allowed=True)
        if matrix.shape[1] != self.width:
            raise NearkinError(
                f"The {what} have {matrix.shape[1]} columns, but the index has {self.width}. "
                "Give one row for each vector, with the same columns."
            )
        return matrix

    def _queries(self, queries: Any) -> Matrix:
        matrix = self._fitting(queries, "queries")
        check_values(matrix, "queries")
        return as_degrees(matrix, "queries") if self._metric.code == HAVERSINE else matrix

    def _asker(self, parts: list[tuple[int, Part]], queries: int, k: float) -> Asker:
        routes = [(first, part.route(queries, k)) for first, part in parts if part.count]
        return Asker(routes, self._metric, is_sparse(parts[0][1].vectors), usable(self._threads))


def _allowed(parts: list[Part], where: Any) -> list[tuple[int, Part]]:
    """Each part, narrowed to the rows allowed, with the number of its first row."""
    *firsts, count = accumulate((part.count for part in parts), initial=0)
    if where is None:
        return list(zip(firsts, parts, strict=True))
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != (count,):
        raise NearkinError(
            f"where must be {count} booleans, one for each indexed row, not {mask.dtype} of the shape {mask.shape}."
        )
    return [(first, part.only(mask[first : first + part.count])) for first, part in zip(firsts, parts, strict=True)]


def _check_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise NearkinError(f"{name} must be a whole number from 1 up, not {value!r}.")


def _checked_radius(radius: Any) -> float:
    if isinstance(radius, bool) or not isinstance(radius, Real) or not float(radius) >= 0:
        raise NearkinError(f"radius must be a number from 0 up, not {radius!r}.")
    return float(radius)
