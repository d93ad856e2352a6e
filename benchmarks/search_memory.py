"""Peak memory of building and searching, beyond the input and the result. Each case runs in a process of its own."""

import multiprocessing
import resource

import numpy as np
import scipy.sparse

from nearkin import Index

CASES = {
    "noise, float32": (1_000_000, 128, "f4", "cosine", 128),
    "structured, float32": (500_000, 256, "f4", "euclidean", 12),
    "structured, float64": (1_000_000, 40, "f8", "euclidean", 6),
    "noise, uint8": (2_000_000, 128, "u1", "euclidean", 128),
    "narrow, float32": (5_000_000, 3, "f4", "euclidean", 3),
    "narrow, float64": (5_000_000, 3, "f8", "euclidean", 3),
    "narrow and long, float32": (12_000_000, 3, "f4", "euclidean", 3),
    "narrow and long, cosine": (12_000_000, 3, "f4", "cosine", 3),
    "narrow and long, repeating": (12_000_000, 3, "i4", "euclidean", 3),
    "places": (12_000_000, 2, "f4", "haversine", 2),
    "colours": (12_000_000, 3, "u1", "euclidean", 3),
    "sparse, float64, 50 a row": (500_000, 100_000, "sparse f8", "cosine", 50),
    "sparse, float32, 50 a row": (500_000, 100_000, "sparse f4", "cosine", 50),
}


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # Linux counts kilobytes.


def sparse_rows(random, count, width, dtype, each):
    columns = random.integers(width // each, size=(count, each), dtype="i4")
    columns += np.arange(each, dtype="i4") * (width // each)
    starts = np.arange(count + 1, dtype="i4") * each
    return scipy.sparse.csr_array((random.random(count * each, dtype), columns.ravel(), starts), (count, width))


def dense_rows(random, count, width, dtype, intrinsic):
    rows, mixing = np.empty((count, width), dtype), random.standard_normal((intrinsic, width), "f4") / intrinsic**0.5
    for start in range(0, count, 10_000):
        rows[start : start + 10_000] = (random.standard_normal((10_000, intrinsic), "f4") @ mixing * 25 + 128).clip(
            0, 255
        )
    return rows


def measure(count, width, dtype, metric, intrinsic):
    random = np.random.default_rng(0)
    if dtype.startswith("sparse"):
        rows = sparse_rows(random, count, width, dtype[-2:], intrinsic)
        size = rows.data.nbytes + rows.indices.nbytes
    else:
        size = (rows := dense_rows(random, count, width, dtype, intrinsic)).nbytes
    if metric == "haversine":
        rows *= 90 / 255
    Index(rows[:20_000], metric).search(k=1)  # Loads the compiled code.
    before = megabytes()
    Index(rows, metric).search(rows[:1000], 10)
    return size / 1e6, megabytes() - before


if __name__ == "__main__":
    for name, case in CASES.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            size, extra = pool.apply(measure, case)
        print(f"{name}, {case[0]:,} x {case[1]}: input {size:.0f} MB, and {extra:.0f} MB more ({extra / size:.2f}x)")
