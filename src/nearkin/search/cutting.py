"""Rows cut into cells on their leading columns, with a box around each cell."""

import numpy as np

from nearkin.search.boxes import corners_of, nest
from nearkin.search.exact import COSINE, EUCLIDEAN, Array
from nearkin.search.partition import Partition, partition
from nearkin.search.points import Points
from nearkin.search.sketch import LEADING, Columns, Sketch
from nearkin.threads import in_threads


def cut_into_cells(
    sketch: Sketch, points: Points, rows: Array, runs: list[slice], size: int, threads: int
) -> Partition:
    """It takes over `rows`, which must ascend, and reorders them. They are worked on in `runs` of whole cells."""
    if points.matrix.shape[1] <= LEADING:
        return partition(points.matrix, size, threads, rows=rows, metric=COSINE if len(points.squares) else EUCLIDEAN)
    flags = len(sketch.flags.bits) if isinstance(sketch, Columns) and sketch.flags else 0
    cut = partition(_leads(sketch, points, rows, runs, flags, threads), size, threads)
    rows[:] = rows[cut.order]
    if not (isinstance(sketch, Columns) and flags):
        return cut._replace(order=rows)

    def corners(run: slice) -> Array:
        """Of the flags themselves, and not of their pattern, which only steers."""
        values = sketch.of(points, rows[run]).take(sketch.leading, axis=1)
        return corners_of(values, np.arange(len(values)), size)

    boxes = nest(np.concatenate(in_threads(corners, runs, threads)))
    return Partition(rows, cut.columns + flags, cut.thresholds, boxes)


def _leads(sketch: Sketch, points: Points, rows: Array, runs: list[slice], skipped: int, threads: int) -> Array:
    first = sketch.lead(points, rows[:1])
    leads = np.empty((len(rows), first.shape[1] - skipped), first.dtype)
    in_threads(lambda run: np.copyto(leads[run], sketch.lead(points, rows[run])[:, skipped:]), runs, threads)
    return leads
