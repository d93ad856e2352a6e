"""How to lay out cells, decided from a sample: which sketch, how fine its codes, and how many rows to a cell.

A plan only ever changes the time that a search takes. Costs are rough counts of processor cycles.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.codes import FILL, Coding
from nearkin.search.exact import EUCLIDEAN, Array
from nearkin.search.points import Points
from nearkin.search.simd import LANES
from nearkin.search.sketch import LEADING, Columns, Components, Flags, Sketch, gathered
from nearkin.search.tile import tile_for
from nearkin.search.vectors import can_spare, slices
from nearkin.threads import in_threads, single_blas

_WIDTHS = (16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384)
_MOST_FLAGS, _QUERIES_FOR_FLAGS = 32, 5000  # Fewer queries would not repay the wider boxes.
_FLAGS_GAIN = 50  # Asked of the estimate, since boxes see only part of what flags do.
_PROBES, _PROBED, _FITTED = 64, 768, 1536
_STAGE = 32


class Plan(NamedTuple):
    sketch: Sketch
    size: int
    code_bytes: int = 1
    formless: bool = False  # Whether cells differ so little that one frame suits them all.


def sweep_cost(width: int, code_bytes: int) -> float:
    """Of filtering one row for one query."""
    return width * code_bytes / (100 if tile_for(EUCLIDEAN, 1).vector_bits == 512 else 52)


def check_cost(width: int, as_bytes: bool = False) -> float:
    """Of fetching and measuring one row."""
    return 130 + width * (0.4 if as_bytes else 0.7)


def plan_for(points: Points, rows: Array, norm: int, queries: int, k: int, threads: int) -> Plan:
    """The plan that should answer so many queries soonest. For none, it is the quickest to build."""
    count, width = len(rows), points.matrix.shape[1]
    columns = Columns.of_width(width)
    # 16-bit codes of a large array of small values would take more room than the array.
    finest = 2 if norm == EUCLIDEAN and (points.matrix.itemsize > 2 or count * width < 5e7) else 1
    if count <= 1024 or not queries:  # Cells that are never skipped are best large.
        size = min(1 << max(6, (count - 1).bit_length()), max(1024, _size(2**16, width, 1)))
        return Plan(columns._replace(leading=np.arange(0)), size, finest if width > 1024 else 1)
    if width <= LEADING:
        return Plan(columns, _size(count, columns.width, 0.3))
    few = columns.of(points, rows[np.random.default_rng(0).integers(count, size=63)])
    centre = np.partition(few, 31, axis=0)[31]
    gaps = np.abs(few - centre)
    copied = count * (16 + LEADING * max(4, points.matrix.itemsize))  # To split the rows on.
    leading = LEADING if can_spare(copied, points.matrix) else LEADING // 2
    columns = columns._replace(leading=np.argsort(-gaps.sum(axis=0)[:width], kind="stable")[:leading])
    plan, typical = Plan(columns, _size(count, columns.width, 0.6)), np.sort(gaps.max(axis=1))[31]
    scanning = count * queries * sweep_cost(columns.width, 1)
    if norm != EUCLIDEAN or not typical > 1e-150 or scanning < 2e7 + 4e4 * width:
        return plan
    most = min(columns.width * 3 // 4, count // 4, _WIDTHS[-1] if width > 1000 else 256) // LANES * LANES
    project = scanning > _FITTED * width * min(width, 3 * most) / 2 + 40 * most**3
    size = min(count, _PROBES + _PROBED + _FITTED) if project else min(256, _PROBES + 32 + 2**18 // width)
    sampled = np.random.default_rng(0).choice(count, size, False)
    sample = gathered(points, rows[sampled], centre, 1 / typical, np.float32)
    with single_blas():
        probed = sample[: min(_PROBES + _PROBED, len(sample) // 2)] if project else sample
        k = max(k, 8)  # The nearest row's distance varies too much to carry over from a sample.
        probe = _Probe(probed, count, k, check_cost(width, points.matrix.itemsize == 1))
        visited = probe.visited(probed[:, columns.leading[:2]])
        if queries >= _QUERIES_FOR_FLAGS and (flagged := _flagged(columns, points, rows[sampled], probe, visited)):
            return Plan(flagged, 512)
        formless = probe.directions() > min(width / 2, 128)
        costs = {each: probe.cost(probe.squares, columns.width, each, visited) for each in (1, finest)}
        if project:
            basis = _principal(sample[len(probed) :], most, threads)
            cost, kept, share = probe.best_width(projected := _product(probed, basis, threads), queries)
            if cost < min(costs.values()):
                stage = _STAGE if probe.suits_stages(projected[:, :kept]) else 0
                blocks = (basis[:, run] for run in slices(kept, stage or kept))
                mixed = _harmless(np.hstack([block @ _mixing(block.shape[1]) for block in blocks]))
                sketch = Components(centre, 1 / typical, mixed, _harmless(basis[:, :leading]), stage)
                return Plan(sketch, _size(count, kept, share))
    return Plan(columns, _size(count, columns.width, visited), min(costs, key=costs.__getitem__), formless)


def _flagged(columns: Columns, points: Points, sampled: Array, probe: "_Probe", visited: float) -> Columns | None:
    """The same columns led by flags, if those would leave far fewer cells to be `visited`."""
    sample = probe.sample[:, : points.matrix.shape[1]]
    low, high = sample.min(axis=0), sample.max(axis=0)
    is_flag = ((sample == low) | (sample == high)).all(axis=0) & (low < high)
    if not is_flag.any():
        return None
    widest = np.argsort(-sample.std(axis=0, dtype=np.float64), kind="stable")
    flags, others = widest[is_flag[widest]][:_MOST_FLAGS], widest[~is_flag[widest]][: len(columns.leading) - 1]
    if _FLAGS_GAIN * probe.visited(sample[:, [*flags, *others[:2]]]) > visited:
        return None
    values = columns.of(points, sampled[: len(sample)])
    low, high = values.min(axis=0), values.max(axis=0)
    powers = np.frexp((high - low).max())[1].clip(-80, 80) + 10 + np.arange(len(flags))[::-1]
    bits = (2.0**powers).astype(np.promote_types(points.matrix.dtype, np.float32))
    return columns._replace(leading=np.r_[flags, others], flags=Flags((low + high)[flags] / 2, bits))


def _size(count: int, width: int, visited: float) -> int:
    """Small cells are skipped more finely, and large ones visited less often. One must stay in the cache."""
    size = min(max(256, 17 * count**0.5 * visited**0.75), 4096, max(256, 2**21 // width))
    return 1 << int(np.log2(size))


def _squared(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


class _Probe:
    """A few sampled rows as queries against the others, to see how many rows a filter would let through."""

    def __init__(self, sample: Array, count: int, k: int, checking: float) -> None:
        self.sample, self.squares, self._checking = sample, self._between(sample), checking
        # Distances grow as a power of rank, which carries the sample's nearest over to the k-th among all rows.
        nearest = np.maximum(np.sort(self.squares)[:, :16], 1e-20)
        power = min(2, np.median(np.log(nearest[:, 15] / nearest[:, 1])) / np.log(8))
        self.reach = nearest[:, 3:4] * (k * self.squares.shape[1] / count / 4) ** power
        self._radius = np.sqrt(0.6 * nearest[:, 15:])  # Of the cell around each probe.
        self._least_visited = min(1, 2000 / count)
        self._wanted = np.mean(self.squares <= self.reach)

    @staticmethod
    def _between(vectors: Array) -> Array:
        vectors = vectors.astype(np.float64)
        squares = _squared(vectors)
        return np.asarray(squares[:_PROBES, None] + squares[_PROBES:] - 2 * vectors[:_PROBES] @ vectors[_PROBES:].T)

    def cost(self, squares: Array, kept: int, code_bytes: int, visited: float) -> float:
        """Cycles per pair, for a sketch of `kept` columns between which these are the squared distances."""
        width = self.sample.shape[1]
        coding = Coding.of(tile_for(EUCLIDEAN, code_bytes), kept, projected=kept < width)
        step = max(1 / coding.extent / coding.segments**0.5, 3.6 / kept**0.5 / (FILL * coding.bound))
        errors = 2 * (kept / 12) ** 0.5 * self._radius * step
        if kept < width:
            errors = errors + 2 * kept**0.5 * width * 2.0**-24 * np.sqrt(_squared(self.sample[:_PROBES]))[:, None]
        passed = max(0, np.mean(squares <= (np.sqrt(self.reach) + errors) ** 2) - self._wanted)
        return float(visited * sweep_cost(kept, code_bytes) + 3 * passed * self._checking)

    def directions(self) -> float:
        """Noise of how many columns would have rows as nearly at right angles as these are."""
        centred = self.sample[:256] - self.sample[:256].mean(axis=0)
        units = centred / (np.sqrt(_squared(centred)) + 1e-10).astype(np.float32)[:, None]
        return float(1 / (np.mean((units[:32] @ units[32:].T) ** 2) + 1e-10))

    def visited(self, two_columns: Array) -> float:
        """Roughly, the share of cells that a query will visit, from the two columns that they are most split on."""
        return max(float(np.mean(self._between(two_columns) <= self.reach)), self._least_visited)

    def suits_stages(self, projected: Array) -> bool:
        """Whether most tiles would be left after a stage or two. A faster tile would spend the gain on looking."""
        slow = tile_for(EUCLIDEAN, 1).lane_bits == 16 and 2 * _STAGE <= projected.shape[1] <= 256
        return slow and bool(np.mean(self._between(projected[:, :_STAGE]) <= self.reach) < 0.02)

    def best_width(self, projected: Array, queries: int) -> tuple[float, int, float]:
        """The least cost, its number of components, and the share of cells that a query will visit."""
        costs, squares, done, width = [], np.zeros(1), 0, self.sample.shape[1]
        visited = self.visited(projected[:, :2])
        for kept in _WIDTHS:
            if kept <= projected.shape[1]:
                squares, done = squares + self._between(projected[:, done:kept]), kept
                costs.append((self.cost(squares, kept, 1, visited) + width * kept / 12 / queries, kept))
        return *min(costs), visited


def _product(left: Array, right: Array, threads: int) -> Array:
    if left.size * right.shape[1] < 2e7:
        return np.asarray(left @ right)
    return np.vstack(in_threads(lambda rows: rows @ right, np.array_split(left, threads), threads))


def _principal(sample: Array, count: int, threads: int) -> Array:
    """The leading directions of a sample, as columns."""
    lengths = np.sqrt(_squared(sample)) + 1e-10
    shrink = 1 / np.maximum(lengths, 3 * np.median(lengths))  # No wild row takes a direction, and nothing overflows.
    sample = sample * shrink.astype(np.float32)[:, None]
    sample -= sample.mean(axis=0)
    if sample.shape[1] <= 1.5 * count:
        return np.linalg.eigh(sample.T @ sample)[1][:, : -count - 1 : -1]
    span = _product(sample.T, _product(sample, sample[:count].T, threads), threads).astype(np.float64)
    # Cholesky's factor makes columns orthonormal in half the time of QR. The ridge shrinks those that add nothing.
    gram = span.T @ span
    factor = np.linalg.cholesky(gram + np.eye(count) * (1e-12 * np.trace(gram) + 1e-300))
    span = _product(span, np.linalg.inv(factor).T, threads).astype(np.float32)
    sample = _product(sample, span, threads)
    return np.asarray(span @ np.linalg.eigh(sample.T @ sample)[1][:, ::-1])


def _mixing(size: int) -> Array:
    """The Hartley transform: a rotation that spreads each component over all, so that each fills its byte."""
    angles = np.outer(np.arange(size), np.arange(size)) * (2 * np.pi / size)
    return np.asarray((np.cos(angles) + np.sin(angles)) / size**0.5)


def _harmless(basis: Array) -> Array:
    """Nearly orthonormal columns, shrunk so that they stretch no vector, even once rounded to float32."""
    exact = basis.astype(np.float64)
    stretch = np.abs(exact.T @ exact).sum(axis=1).max() ** 0.5  # Gershgorin's bound on the largest singular value.
    return np.ascontiguousarray(exact / (stretch * (1 + 1e-5)), np.float32)
