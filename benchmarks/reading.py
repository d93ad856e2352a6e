"""Time `nearkin.read` against pandas, side by side, on made-up files.

    python benchmarks/reading.py [CASE ...] [--folder FOLDER] [--repeats N]

A folder keeps the files between runs; `--repeats 0` only makes them.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import nearkin
from nearkin.tables import write


def mixed(rows):
    """Fifteen columns: six of decimals (one with gaps), four of whole numbers, three categories, a flag, a date."""
    rng = np.random.default_rng(0)
    columns = {f"measure_{at}": rng.normal(50, 20, rows).round(at + 1) for at in range(6)}
    columns["measure_0"][rng.random(rows) < 0.05] = np.nan
    columns |= {f"count_{at}": rng.integers(0, 10 ** (at + 2), rows) for at in range(4)}
    columns |= {
        f"group_{size}": pl.Series([f"level {at}" for at in range(size)])[rng.integers(0, size, rows)]
        for size in (3, 40, 900)
    }
    columns["flag"] = rng.random(rows) < 0.5
    columns["day"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, rows)
    return pl.DataFrame(columns, nan_to_null=True)


def decimals(rows, width):
    return pl.DataFrame(np.random.default_rng(0).normal(size=(rows, width)).round(4), orient="row")


def pixels(rows, width):
    return pl.DataFrame(np.random.default_rng(0).integers(0, 256, (rows, width)), orient="row")


def write_german(frame, path):
    frame.write_csv(path, separator=";", decimal_comma=True, date_format="%d.%m.%Y")


# The file, its table, how it is written, and the pandas call.
CASES = {
    "mixed.csv": (lambda: mixed(1_000_000), write, pd.read_csv),
    "mixed_dates.csv": (lambda: mixed(1_000_000), write, lambda path: pd.read_csv(path, parse_dates=["day"])),
    "decimals.csv": (lambda: decimals(1_000_000, 15), write, pd.read_csv),
    "german.csv": (lambda: mixed(1_000_000), write_german, lambda path: pd.read_csv(path, sep=";", decimal=",")),
    "german_dates.csv": (
        lambda: mixed(1_000_000),
        write_german,
        lambda path: pd.read_csv(path, sep=";", decimal=",", parse_dates=["day"], date_format="%d.%m.%Y"),
    ),
    "pixels.csv": (lambda: pixels(20_000, 784), write, pd.read_csv),
    "wide.csv": (lambda: decimals(500, 10_000), write, pd.read_csv),
    "mixed.jsonl": (lambda: mixed(200_000), write, lambda path: pd.read_json(path, lines=True)),
    "mixed.xlsx": (lambda: mixed(100_000), write, pd.read_excel),
}


def timed(read, path):
    start = time.perf_counter()
    shape = read(path).shape
    return time.perf_counter() - start, shape


def race(path, repeats):
    make, save, peer = CASES[path.name]
    if not path.exists():
        save(make(), path)
    if runs := [(timed(nearkin.read, path), timed(peer, path)) for _ in range(repeats)]:
        (ours, shape), (theirs, their_shape) = map(min, zip(*runs, strict=True))
        assert shape == their_shape
        print(f"| {path.name} | {shape[0]:,} x {shape[1]:,} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2f}x |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| File | Shape | nearkin | pandas | Speed-up |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            race((options.folder or Path(scratch)) / case, options.repeats)


if __name__ == "__main__":
    main()
