"""What a filter would cost, tried on a sample. Costs are rough counts of processor cycles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearkin.search.codes import FILL, Coding
from nearkin.search.exact import EUCLIDEAN, Array
from nearkin.search.tile import sweep_cost, tile_for
from nearkin.search.vectors import slices
from nearkin.threads import in_threads

WIDTHS = (16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384)
PROBES, STAGE = 64, 32


def check_cost(width: int, as_bytes: bool = False) -> float:
    """Of fetching and measuring one row."""
    return 130 + width * (0.4 if as_bytes else 0.7)


def squared_lengths(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


def _least(squares: Array) -> Array:
    return np.maximum(np.sort(np.partition(squares, min(15, squares.shape[1] - 1))[:, :16]), 1e-20)


class Probe:
    """A few sampled rows as queries against the others, to see how many rows a filter would let through."""

    def __init__(self, sample: Array, count: int, k: float, checking: float) -> None:
        self.sample, self.squares = sample, self._between(sample)
        self._count, self._k, self._checking = count, k, checking
        nearest = _least(self.squares)
        self._radius = np.sqrt(0.6 * nearest[:, 15:])  # Of the cell around each probe.
        self._least_visited = min(1, 2000 / count)
        self._aim(nearest, self.squares.shape[1])

    def look_further(self, scaled: Callable[[Array], Array], rows: Array, threads: int) -> None:
        """Take the reach from more rows. From too few, it comes out far too short."""

        def nearest_in(run: slice) -> Array:
            return _least(self._between(np.vstack([self.sample[:PROBES], scaled(rows[run])])))

        runs = slices(len(rows), min(1024, 2**18 // self.sample.shape[1] + 16))
        self._aim(_least(np.hstack(in_threads(nearest_in, runs, threads))), len(rows))

    def _aim(self, nearest: Array, seen: int) -> None:
        """Distances grow as a power of rank, which carries the nearest seen over to the k-th among all rows."""
        power = min(2, np.median(np.log(nearest[:, 15] / nearest[:, 1])) / np.log(8))
        self.reach = nearest[:, 3:4] * (self._k * seen / self._count / 4) ** power
        self._wanted = np.mean(self.squares <= self.reach)

    @staticmethod
    def _between(vectors: Array) -> Array:
        vectors = vectors.astype(np.float64)
        squares = squared_lengths(vectors)
        between: Array = -2 * vectors[:PROBES] @ vectors[PROBES:].T
        between += squares[PROBES:]
        between += squares[:PROBES, None]
        return between

    def cost(self, squares: Array, kept: int, code_bytes: int, visited: float, fill: float = FILL) -> float:
        """Cycles per pair, for a sketch of `kept` columns between which these are the squared distances."""
        width = self.sample.shape[1]
        coding = Coding.of(tile_for(EUCLIDEAN, code_bytes), kept, projected=kept < width, fill=fill)
        longest, widest = (1, 3.6 / kept**0.5) if kept < width else self._extremes
        step = max(longest / coding.extent / coding.segments**0.5, widest / coding.filled)
        errors = 2 * (kept / 12) ** 0.5 * self._radius * step
        if kept < width:
            errors = errors + 2 * kept**0.5 * width * 2.0**-24 * np.sqrt(squared_lengths(self.sample[:PROBES]))[:, None]
        passed = max(0, np.mean(squares <= (np.sqrt(self.reach) + errors) ** 2) - self._wanted)
        return float(visited * sweep_cost(kept, code_bytes) + 3 * passed * self._checking)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """The length and the largest value of the rows that set a frame's step, over the length of a typical row."""
        lengths, widest = np.sqrt(squared_lengths(self.sample[:128])), np.abs(self.sample[:128]).max(axis=1)
        typical, rank = np.median(lengths) + 1e-10, len(lengths) * 15 // 16
        return np.sort(lengths)[rank] / typical, np.sort(widest)[rank] / typical

    def directions(self) -> float:
        """Noise of how many columns would have rows as nearly at right angles as these are."""
        centred = self.sample[:256] - self.sample[:256].mean(axis=0)
        units = centred / (np.sqrt(squared_lengths(centred)) + 1e-10).astype(np.float32)[:, None]
        return float(1 / (np.mean((units[:32] @ units[32:].T) ** 2) + 1e-10))

    def visited(self, two_columns: Array) -> float:
        """Roughly, the share of cells that a query will visit, from the two columns that they are most split on."""
        return max(float(np.mean(self._between(two_columns) <= self.reach)), self._least_visited)

    def suits_stages(self, projected: Array) -> bool:
        """Whether most tiles would be left after a stage or two. A faster tile would spend the gain on looking."""
        slow = tile_for(EUCLIDEAN, 1).lane_bits == 16 and 2 * STAGE <= projected.shape[1] <= 256
        return slow and bool(np.mean(self._between(projected[:, :STAGE]) <= self.reach) < 0.02)

    def best_width(self, projected: Array, queries: int) -> tuple[float, int, float]:
        """The least cost, its number of components, and the share of cells that a query will visit."""
        costs, squares, done, width = [], np.zeros(1), 0, self.sample.shape[1]
        visited = self.visited(projected[:, :2])
        for kept in WIDTHS:
            if kept <= projected.shape[1]:
                squares, done = squares + self._between(projected[:, done:kept]), kept
                costs.append((self.cost(squares, kept, 1, visited) + width * kept / 12 / queries, kept))
        return *min(costs), visited
