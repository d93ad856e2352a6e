"""An index whose rows lie on Dask's workers, each shard of them in an ordinary index that stays built.

To the index on the client, the shards together are one part with one route. So queries are checked and chunked, rows
leave themselves out, and results are merged by the code that does so on one machine.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np

from nearkin import workers
from nearkin.errors import NearkinError
from nearkin.search.asking import Asker, Found
from nearkin.search.exact import Array
from nearkin.search.index import Index, _allowed
from nearkin.search.metrics import Metric, MetricName, metric_for
from nearkin.search.points import Points
from nearkin.search.shortlist import Shortlist, offer_block
from nearkin.search.vectors import Matrix, as_matrix, check_values, dense, is_sparse
from nearkin.spill import on_disk
from nearkin.threads import ProcessLock, usable

_MOST_BYTES = 1 << 30  # In a shard. Few and large ones prune best, but each must be able to move.


class Shard(Index):
    @classmethod
    def of(cls, block: Any, first: int, metric: Metric, threads: int) -> "Shard":
        check_values(block := as_matrix(block, "vectors"), "vectors", first)
        try:
            return cls(dense(block) if is_sparse(block) else block, metric.name, threads, **metric.options)
        except NearkinError as error:
            raise NearkinError(f"Counting from row {first}: {error}") from error

    def find(self, queries: Array, radius: float, k: int, mask: Array | None) -> Found:
        return self._asker(_allowed(self._parts, mask), len(queries), min(k, 100)).within(queries, radius, k)

    def vectors(self) -> Array:
        return self._vectors()

    def kind(self) -> Any:
        return self._vectors().dtype

    def __sizeof__(self) -> int:
        """Dask goes by this to bring the queries to the shard, and not the shard to the queries."""
        return int(self._vectors().nbytes)


class Shards:
    """All the shards, as a part and as its route."""

    homes = None

    def __init__(self, client: Any, futures: list[Any], vectors: Any, mask: Array | None = None) -> None:
        self.client, self.futures, self.vectors, self._mask = client, futures, vectors, mask
        self.count = len(vectors) if mask is None else int(np.count_nonzero(mask))
        self.chunk, self.effort = max(1, workers.MESSAGE_BYTES // (8 * vectors.shape[1])), vectors.size / 100

    def shortcut(self, queries: Array, k: int) -> None:
        """There is none to the workers."""

    def only(self, mask: Array) -> "Shards":
        return Shards(self.client, self.futures, self.vectors, mask)

    def fill(self, queries: Points, shortlist: Shortlist) -> None:
        radius, room, asked = float(shortlist.limits.max()), shortlist.rows.shape[1], {}
        sizes = self.vectors.chunks[0]
        for future, size, first in zip(self.futures, sizes, accumulate(sizes, initial=0), strict=False):
            mask = None if self._mask is None else self._mask[first : first + size]
            if mask is None or mask.any():
                asked[first] = future, queries.matrix, radius, shortlist.k, mask
        for first, found in zip(asked, workers.ask(self.client, Shard.find, asked.values()), strict=True):
            places = np.arange(min(room, found.counts.max()))
            taken = (np.cumsum(found.counts) - found.counts)[:, None] + places
            distances = np.where(places < found.counts[:, None], found.distances.take(taken, mode="clip"), np.nan)
            offer_block(shortlist, distances, found.rows.take(taken, mode="clip") + first)  # NaN is within no limit.
            shortlist.counts[:] += (found.counts - room).clip(0)  # Such a query is asked again, with more room.


class ShardedIndex(Index):
    """What `Index` gives for a Dask array. `threads` is for each shard, and there is one for each thread of Dask's."""

    _parts: list[Any]

    def __init__(
        self, vectors: Any, metric: MetricName = "euclidean", threads: int | None = None, **parameters: Any
    ) -> None:
        usable(threads)
        self._client, self._asked_threads, self._adding = workers.current_client(), threads, ProcessLock()
        if not len(array := self._in_shards(vectors, "vectors")):
            raise NearkinError("An index needs at least one row, and the vectors have none.")
        self._metric, self.width, self._parts = metric_for(metric, parameters, array), array.shape[1], []
        self._append(array)

    def add(self, vectors: Any) -> None:
        if workers.is_dask(vectors):
            array = self._in_shards(vectors, "new vectors")
            self._fitting(np.zeros((1, array.shape[1])), "new vectors")
        else:
            matrix = self._fitting(vectors, "new vectors")
            array = da.from_array(dense(matrix) if is_sparse(matrix) else matrix.copy(), -1, name=False)
        if len(array):
            with self._adding():
                self._append(array)

    def _in_shards(self, vectors: Any, what: str) -> Any:
        array = vectors if isinstance(vectors, da.Array) else vectors.to_dask_array()
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        as_matrix(np.broadcast_to(np.zeros((), array.dtype), array.shape if array.dtype != object else (1, 1)), what)
        if not len(array):
            return array
        threads = len(workers.places(self._client))
        shards = threads * -(-array.nbytes // (threads * _MOST_BYTES))
        return self._client.persist(array.rechunk((-(-len(array) // shards), -1)))

    def _append(self, array: Any) -> None:
        client, sizes = self._client, array.chunks[0]
        blocks, firsts = client.compute(list(array.to_delayed().ravel())), accumulate(sizes, initial=len(self))
        build = partial(Shard.of, metric=self._metric, threads=self._asked_threads or 1)
        futures = workers.spread(client, build, zip(blocks, firsts, strict=False))
        kinds = workers.ask(client, Shard.kind, zip(futures))  # Any fault in the rows is raised here.
        views = [
            da.from_delayed(dask.delayed(Shard.vectors)(future), (size, self.width), kind)
            for future, size, kind in zip(futures, sizes, kinds, strict=True)
        ]
        for old in self._parts:
            futures, views = old.futures + futures, [old.vectors, *views]
        self._parts = [Shards(client, futures, da.concatenate(views))]

    def _asker(self, parts: list[tuple[int, Any]], queries: int, k: float) -> Asker:
        """Queries go as they are, for the shards to prepare; and one chunk at a time, so that no task waits and
        tempts Dask to move its shard."""
        return Asker(parts, replace(self._metric, code=None), False, 1)

    def _vectors(self) -> Matrix:
        vectors = self._parts[0].vectors
        gathered, first = on_disk(vectors.shape, vectors.dtype), 0
        for block in vectors.blocks:
            gathered[first : (first := first + len(block))] = block.compute(scheduler=self._client)
        return gathered

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Index, **self._metric.options), (self._vectors(), self.metric, self._asked_threads)
