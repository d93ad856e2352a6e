"""What the byte filter sees of a vector: all its columns, or its leading principal components.

A projection brings no two points further apart, so a distance between sketches bounds the true one from below. It is
worth its cost only if the data has structure, which a sample decides.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.exact import EUCLIDEAN, Array, Rows, rows_of
from nearkin.search.points import Points
from nearkin.search.simd import LANES, at, entry, larger, load, prefetch, read, read_one, smaller, store
from nearkin.search.vectors import pick

LEADING = 16  # The columns that cells are split and boxed on.
_CLIP = 1e15  # Keeps float32 products finite. Clipping, too, brings no two points further apart.
_PROBES, _PROBED, _FITTED = 96, 1024, 1536


class Sketch(NamedTuple):
    width: int
    leading: Array
    centre: Array
    gain: float = 1.0  # A sketch's distances are at most this many times the true ones, but for rounding.
    basis: Array | None = None

    def of(self, points: Points, rows: Array) -> tuple[Array, Array]:
        """The sketches of some rows, as float64 padded to a multiple of eight, and the centred rows behind them."""
        centred = self._centred(points, rows)
        return (centred if self.basis is None else (centred @ self.basis).astype(np.float64)), centred

    def lead(self, points: Points, rows: Array) -> Array:
        """Just the leading columns."""
        if self.basis is not None:
            return np.asarray(self._centred(points, rows) @ self.basis[:, :LEADING])
        lead = pick(points.matrix, rows).take(self.leading, axis=1)
        return np.asarray(lead * points.scales(rows)[:, None] if len(points.squares) else lead)

    def allowance(self, centred: Array) -> tuple[float, Array]:
        """A factor, and a margin for each query, that turn a true reach into one between sketches.

        In float32, each of p components is off by at most (d + 2) 2^-24 times the centred vector's length. A row
        within reach is no longer than the query plus the reach, so a wild row costs nothing here.
        """
        if self.basis is None:
            return 1.0, np.zeros(len(centred))
        error = 1.01 * self.width**0.5 * (len(self.basis) + 4) * 2.0**-24
        lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred), dtype=np.float64)
        return self.gain * (1 + error), 2.1 * error * lengths + 1e-15

    def _centred(self, points: Points, rows: Array) -> Array:
        projected = self.basis is not None
        centred = np.empty((len(rows), len(self.centre)), np.float32 if projected else np.float64)
        clip = _CLIP if projected else np.inf
        _gather(rows_of(points.matrix), rows, points.scales(rows), self.centre, self.gain, clip, centred)
        return centred


@entry
def _gather(matrix: Rows, rows: Array, scales: Array, centre: Array, gain: float, clip: float, out: Array) -> None:
    whole = matrix.width & -LANES
    for place in range(len(rows)):
        if place + 4 < len(rows):
            for line in range(0, matrix.row_bytes, 64):
                prefetch(matrix.data, rows[place + 4] * matrix.row_bytes + line)
        row, target = at(matrix.data, rows[place] * matrix.row_bytes), at(out, place * len(centre))
        scale = scales[place] if len(scales) else 1.0
        for column in range(0, whole, LANES):
            values = (read(row, matrix.kind, column) * scale - load(centre, column)) * gain
            store(target, column, smaller(larger(values, -clip), clip))
        for column in range(whole, len(centre)):
            value = (read_one(row, matrix.kind, column) * scale - centre[column]) * gain if column < matrix.width else 0
            target[column] = smaller(larger(value, -clip), clip)


def sketch_for(points: Points, rows: Array, norm: int, queries: int, k: int) -> Sketch:
    """The sketch that should answer so many queries soonest."""
    count, width = len(rows), points.matrix.shape[1]
    padded = -(-width // LANES) * LANES
    whole = Sketch(padded, np.arange(width), np.zeros(padded))
    if width <= LEADING:
        return whole
    random = np.random.default_rng(0)
    few = whole.of(points, rows[random.integers(count, size=min(127, count // 8 + 1))])[0]
    centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
    gaps = np.abs(few - centre)
    whole = whole._replace(leading=np.argsort(-gaps.sum(axis=0)[:width], kind="stable")[:LEADING])
    most = min(padded * 3 // 4, count // 2, 256) // LANES * LANES
    analysis = 2e6 + _FITTED * padded * min(padded, 3 * most) / 10 + 5 * most**3
    typical = np.sort(gaps.max(axis=1))[len(few) // 2]
    if norm != EUCLIDEAN or most < LEADING or count * queries * padded / 55 < 8 * analysis or not typical > 1e-150:
        return whole
    sampled = rows[random.choice(count, min(count, _PROBES + _PROBED + _FITTED), replace=False)]
    sketch = Sketch(most, np.arange(LEADING), centre, 1 / typical, np.empty(0))
    sample = sketch._centred(points, sampled)
    held_out = min(_PROBES + _PROBED, len(sample) // 2)
    basis = _principal(sample[held_out:], most)
    kept = _best_width(sample[:held_out], basis, count, queries, k)
    return whole if kept > most else sketch._replace(width=kept, basis=np.ascontiguousarray(basis[:, :kept]))


def _principal(sample: Array, count: int) -> Array:
    """Leading directions of a sample, as float32 columns that together stretch no vector."""
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample)) + np.float32(1e-10)
    sample = sample * np.minimum(1, 3 * np.median(lengths) / lengths)[:, None]  # No wild row takes a direction.
    sample -= sample.mean(axis=0)
    if sample.shape[1] > 1.5 * count:
        span = np.linalg.qr(sample.T @ (sample @ sample[:count].T))[0]
        sample = sample @ span
        basis = span @ np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    else:
        basis = np.linalg.eigh(sample.T @ sample)[1][:, : -count - 1 : -1]
    exact = basis.astype(np.float64)
    stretch = np.abs(exact.T @ exact).sum(axis=1).max() ** 0.5  # Gershgorin's bound on the largest singular value.
    return np.asarray(exact / (stretch * (1 + 1e-5)), np.float32)


def _best_width(sample: Array, basis: Array, count: int, queries: int, k: int) -> int:
    """The cheapest number of components, in cycles per pair, or the full width if none pays."""
    width, probes = sample.shape[1], min(_PROBES, len(sample) // 4)

    def squares(vectors: Array) -> Array:
        vectors = vectors.astype(np.float64)
        lengths = np.einsum("ij,ij->i", vectors, vectors)
        return np.asarray(lengths[:probes, None] + lengths[probes:] - 2 * vectors[:probes] @ vectors[probes:].T)

    # Distances grow as a power of rank, which carries the sample's nearest over to the k-th among all rows.
    nearest = np.maximum(np.sort(squares(sample))[:, :16], 1e-20)
    power = np.median(np.log(nearest[:, -1] / nearest[:, 1])) / np.log(8)
    reach = nearest[:, 3:4] * (k * (len(sample) - probes) / count / 4) ** power
    projected = sample @ basis
    rounding = 2 * basis.shape[1] ** 0.5 * width * 2.0**-24 * np.linalg.norm(sample[:probes], axis=1, keepdims=True)
    reach = (1.08 * np.sqrt(reach) + rounding) ** 2
    visited = np.mean(squares(projected[:, :2]) <= reach)
    costs, so_far, done = {width: float(visited * width / 55)}, np.zeros(1), 0
    for kept in (16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256):
        if kept <= basis.shape[1]:
            so_far, done = so_far + squares(projected[:, done:kept]), kept
            passed = max(0, np.mean(so_far <= reach) - np.mean(nearest <= reach) * 16 / (len(sample) - probes))
            costs[kept] = visited * kept / 55 + passed * (120 + width / 2) + width * kept / 12 / queries
    return int(min(costs, key=costs.__getitem__))
