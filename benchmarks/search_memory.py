"""Peak memory of building and searching, beyond the input and the result. Each case runs in a process of its own."""

import multiprocessing
import resource

import numpy as np

from nearkin import Index

CASES = {
    "noise, float32": (1_000_000, 128, "f4", "cosine", 128),
    "structured, float32": (500_000, 256, "f4", "euclidean", 12),
    "structured, float64": (1_000_000, 40, "f8", "euclidean", 6),
    "noise, uint8": (2_000_000, 128, "u1", "euclidean", 128),
    "narrow, float32": (5_000_000, 3, "f4", "euclidean", 3),
    "narrow, float64": (5_000_000, 3, "f8", "euclidean", 3),
}


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # Linux counts kilobytes.


def measure(count, width, dtype, metric, intrinsic):
    random = np.random.default_rng(0)
    rows, mixing = np.empty((count, width), dtype), random.standard_normal((intrinsic, width), "f4") / intrinsic**0.5
    for start in range(0, count, 10_000):
        rows[start : start + 10_000] = (random.standard_normal((10_000, intrinsic), "f4") @ mixing * 25 + 128).clip(
            0, 255
        )
    Index(rows[:20_000], metric).search(k=1)  # Loads the compiled code.
    before = megabytes()
    Index(rows, metric).search(rows[:500], 10)
    return rows.nbytes / 1e6, megabytes() - before


if __name__ == "__main__":
    for name, case in CASES.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            size, extra = pool.apply(measure, case)
        print(f"{name}, {case[0]:,} x {case[1]}: input {size:.0f} MB, and {extra:.0f} MB more ({extra / size:.2f}x)")
