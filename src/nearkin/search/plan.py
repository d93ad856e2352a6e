"""How to lay out cells, decided from a sample: which sketch, how fine its codes, and how many rows to a cell.

A plan only ever changes the time that a search takes. Costs are rough counts of processor cycles.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.search.codes import FILL, OVERLAPPING_FILL
from nearkin.search.exact import EUCLIDEAN, Array
from nearkin.search.points import Points
from nearkin.search.probe import PROBES, STAGE, WIDTHS, Probe, check_cost, squared_lengths
from nearkin.search.simd import LANES
from nearkin.search.sketch import LEADING, Columns, Components, Flags, Sketch, gathered
from nearkin.search.tile import sweep_cost
from nearkin.search.vectors import can_spare, slices
from nearkin.threads import in_threads, single_blas

_MOST_FLAGS, _QUERIES_FOR_FLAGS = 32, 5000  # Fewer queries would not repay the wider boxes.
_FLAGS_GAIN = 50  # Asked of the estimate, since boxes see only part of what flags do.
_PROBED, _FITTED = 768, 1536
_LARGEST = 4096  # Rows in a cell: a bit for each word of 64 must fit one word.
_THINNED, _MANY_MORE = 32, 3000  # The probes are also compared with one row in so many, if that makes so many.


class Plan(NamedTuple):
    sketch: Sketch
    size: int
    code_bytes: int = 1
    formless: bool = False  # Whether cells differ so little that one frame suits them all.
    fill: float = FILL


def rough_plan(matrix: Array, count: int, norm: int) -> Plan:
    """The quickest to build, for so many of the rows. Cells that are never skipped are best large."""
    width, room = matrix.shape[1], 1 << max(6, (count - 1).bit_length())
    columns, finest = Columns.of_width(width, leading=0), _finest(matrix, count, norm)
    if width > 1024 and finest == 2:  # Such codes are fine enough for one frame, and large cells leave fewer checks.
        return Plan(columns, min(room, _LARGEST), finest, True, OVERLAPPING_FILL)
    # Among few rows, the checks that finer codes spare are worth the longer sweep. Heavy tails need them.
    code_bytes = finest if count <= 1024 and matrix.itemsize > 1 else 1
    return Plan(columns, min(room, max(1024, largest_cell(width))), code_bytes, False, OVERLAPPING_FILL)


def _finest(matrix: Array, count: int, norm: int) -> int:
    """16-bit codes of a large array of small values would take more room than the array."""
    return 2 if norm == EUCLIDEAN and (matrix.itemsize > 2 or count * matrix.shape[1] < 5e7) else 1


def plan_for(points: Points, rows: Array, norm: int, queries: int, k: float, threads: int) -> Plan:
    """The plan that should answer so many queries soonest. For none, it is the rough one."""
    count, width = len(rows), points.matrix.shape[1]
    if count <= 1024 or not queries:
        return rough_plan(points.matrix, count, norm)
    columns, finest = Columns.of_width(width), _finest(points.matrix, count, norm)
    if width <= LEADING:
        return Plan(columns, _size(count, columns.width, 0.35))
    few = columns.of(points, rows[np.random.default_rng(0).integers(count, size=63)])
    centre = np.partition(few, 31, axis=0)[31]
    gaps = np.abs(few - centre)
    leading = LEADING  # They are copied, to split the rows on.
    while leading > 2 and not can_spare(count * (24 + leading * max(4, points.matrix.itemsize)), points.matrix):
        leading //= 2
    columns = columns._replace(leading=np.argsort(-gaps.sum(axis=0)[:width], kind="stable")[:leading])
    plan, typical = Plan(columns, _size(count, columns.width, 0.64)), np.sort(gaps.max(axis=1))[31]
    scanning = count * queries * sweep_cost(columns.width, 1)
    if norm != EUCLIDEAN or not typical > 1e-150 or scanning < 2e7 + 4e4 * width:
        return plan
    most = min(columns.width * 3 // 4, count // 4, WIDTHS[-1] if width > 1000 else 256) // LANES * LANES
    project = scanning > _FITTED * width * min(width, 3 * most) / 2 + 40 * most**3
    size = min(count, PROBES + _PROBED + _FITTED) if project else min(256, PROBES + 32 + 2**18 // width)
    sampled = rows[np.random.default_rng(0).choice(count, size, False)]
    scaled = partial(gathered, points, centre=centre, gain=1 / typical, dtype=np.float32)
    sample = scaled(sampled)
    with single_blas():
        probed = sample[: min(PROBES + _PROBED, len(sample) // 2)] if project else sample
        k = max(k, 8 * min(k, 1))  # The nearest row's distance varies too much to carry over from a sample.
        probe = Probe(probed, count, k, check_cost(width, points.matrix.itemsize == 1))
        if count > _THINNED * _MANY_MORE:
            others = rows[np.sort(np.random.default_rng(1).choice(count, count // _THINNED, False))]
            probe.look_further(scaled, others[~np.isin(others, sampled[:PROBES], kind="sort")], threads)
        visited = probe.visited(probed[:, columns.leading[:2]])
        if queries >= _QUERIES_FOR_FLAGS and (flagged := _flagged(columns, points, sampled, probe, visited)):
            return Plan(flagged, 512)
        formless = probe.directions() > min(width / 2, 128)
        fill = OVERLAPPING_FILL if formless or visited > 0.8 else FILL
        costs = {each: probe.cost(probe.squares, columns.width, each, visited, fill) for each in (1, finest)}
        if project:
            basis = _principal(sample[len(probed) :], most, threads)
            cost, kept, share = probe.best_width(projected := _product(probed, basis, threads), queries)
            if cost < min(costs.values()):
                stage = STAGE if probe.suits_stages(projected[:, :kept]) else 0
                blocks = (basis[:, run] for run in slices(kept, stage or kept))
                mixed = _harmless(np.hstack([block @ _mixing(block.shape[1]) for block in blocks]))
                sketch = Components(centre, 1 / typical, mixed, _harmless(basis[:, :leading]), stage)
                return Plan(sketch, _size(count, kept, share))
    size = _LARGEST if formless else _size(count, columns.width, visited)  # Large cells leave fewer rows to check.
    return Plan(columns, size, min(costs, key=costs.__getitem__), formless, fill)


def _flagged(columns: Columns, points: Points, sampled: Array, probe: Probe, visited: float) -> Columns | None:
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


def largest_cell(width: int) -> int:
    """The most rows whose codes take only a few megabytes."""
    return 1 << min(max(256, 2**21 // width), _LARGEST).bit_length() >> 1


def _size(count: int, width: int, visited: float) -> int:
    """Small cells are skipped more finely, and large ones visited less often."""
    return min(1 << int(np.log2(max(256, 17 * count**0.5 * visited**0.85))), largest_cell(width))


def _product(left: Array, right: Array, threads: int) -> Array:
    if left.size * right.shape[1] < 2e7:
        return np.asarray(left @ right)
    return np.vstack(in_threads(lambda rows: rows @ right, np.array_split(left, threads), threads))


def _principal(sample: Array, count: int, threads: int) -> Array:
    """The leading directions of a sample, as columns."""
    lengths = np.sqrt(squared_lengths(sample)) + 1e-10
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
