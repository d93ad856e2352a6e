"""Past memory, and past one process. It needs Linux, the `dask` extra, and 9 GB free in the temporary folder.

    python benchmarks/scale.py [rows] [vectors] [workers] [table]

`rows` predicts 10,000,000 rows of a CSV file, and `vectors` searches a 4 GB file, both under a cap on private memory.
`workers` races one and two Dask workers against a plain index, and `table` fits and predicts on two.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from timing import best_time

import nearkin

CAP = 1_500_000_000
WIDTH = 128


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    area, age, town = rng.lognormal(4.5, 0.4, rows).round(1), rng.integers(0, 90, rows), rng.integers(0, 12, rows)
    rooms, garden = (area / 25 + rng.normal(0, 1, rows)).clip(1).astype(int), rng.random(rows) < 0.4
    return pl.DataFrame(
        {
            "area": area,
            "age": age,
            "rooms": rooms,
            "town": pl.Series([f"Town {letter}" for letter in "ABCDEFGHIJKL"])[town],
            "garden": garden,
            "listed": np.datetime64("2024-01-01") + rng.integers(0, 400, rows),
            "price": (area * (2 + town % 3 / 2) + 40 * garden - age / 2 + rng.normal(0, 15, rows)).round(1),
        }
    )


def embeddings(rows, seed):
    """Normal in every column: no structure lets a search skip rows, so its work grows in step with them."""
    return np.random.default_rng(seed).standard_normal((rows, WIDTH), np.float32)


def _under_cap(function, arguments):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))  # It counts all private memory, but no shared map of a file.
    function(*arguments)


def capped(what, function, *arguments):
    child = multiprocessing.get_context("spawn").Process(target=_under_cap, args=(function, arguments))
    start, peak, processor = time.perf_counter(), 0, 0
    child.start()
    watched = psutil.Process(child.pid)
    while child.is_alive():
        memory = watched.memory_info()
        peak, processor = max(peak, memory.rss - memory.shared), sum(watched.cpu_times()[:2])
        time.sleep(0.02)
    assert child.exitcode == 0
    print(f"{what}: {time.perf_counter() - start:.1f} s, {processor:.1f} s of CPU, peak {peak / 1e6:,.0f} MB private")


def _predict(model, new, output):
    from nearkin.cli import main

    main(["predict", str(model), str(new), "-o", str(output)])


def rows(folder):
    model = nearkin.fit(sales(20_000, 0), "price", k=10)
    model.save(folder / "model.nearkin")
    for millions in (1, 10):
        with (folder / "new.csv").open("wb") as file:
            for seed in range(1, millions + 1):
                (last := sales(1_000_000, seed).drop("price")).write_csv(file, include_header=seed == 1)
        what = f"{millions},000,000 rows, {(folder / 'new.csv').stat().st_size / 1e6:.0f} MB, k = {model.k}"
        capped(what, _predict, *(folder / name for name in ("model.nearkin", "new.csv", "answers.csv")))
        answers = pl.scan_csv(folder / "answers.csv")
        assert answers.select(pl.len()).collect().item() == millions * 1_000_000
        assert answers.tail(1000).collect()["prediction"].equals(model.predict(last.tail(1000))["prediction"])


def _search(folder):
    vectors, queries = np.load(folder / "vectors.npy", mmap_mode="r"), embeddings(1000, 1000)
    index = nearkin.Index(vectors)
    for which in ("first", "second"):
        start, processor = time.perf_counter(), time.process_time()
        found = index.search(queries)
        wall, processor = time.perf_counter() - start, time.process_time() - processor
        print(f"  {which} search of 1,000 queries: {wall:.1f} s, {processor:.1f} s of CPU")
    blocks = (vectors[start : start + 100_000] - queries[0] for start in range(0, len(vectors), 100_000))
    squares = np.concatenate([np.einsum("ij,ij->i", block, block) for block in blocks])
    assert found.rows[0].tolist() == np.argsort(squares)[:10].tolist()
    index.save(folder / "index.nearkin")
    del index
    assert nearkin.load(folder / "index.nearkin").search(queries[:2]).rows.tolist() == found.rows[:2].tolist()


def vectors(folder):
    file = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float32, (8_000_000, WIDTH))
    for seed in range(16):
        file[seed * 500_000 :][:500_000] = embeddings(500_000, seed)
    file.flush()
    capped(f"{file.nbytes / 1e9:.1f} GB of vectors: searched, checked, saved and opened", _search, folder)


@contextmanager
def cluster(workers):
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=True, host="127.0.0.1", **quiet) as local,
        Client(local),
    ):
        yield


def workers(_):
    import dask
    import dask.array as da

    blocks, size, queries = 4, 250_000, embeddings(8000, 1000)

    def searched(index):
        index.search(queries[:2000])  # Builds it.
        return best_time(lambda: index.search(queries), 2, warm_up=False)

    plain, expected = searched(nearkin.Index(np.vstack([embeddings(size, n) for n in range(blocks)]), threads=1))
    print(f"{len(queries):,} queries among {blocks * size:,} x {WIDTH}. One thread, no Dask: {plain:.2f} s")
    lazy = [da.from_delayed(dask.delayed(embeddings)(size, n), (size, WIDTH), np.float32) for n in range(blocks)]
    seconds = {}
    for count in (1, 2):
        with cluster(count):
            seconds[count], found = searched(nearkin.Index(da.concatenate(lazy)))
        np.testing.assert_array_equal(found, expected)
    print(f"One worker: {seconds[1]:.2f} s, {plain / seconds[1]:.0%} of that speed")
    print(f"Two workers: {seconds[2]:.2f} s, {seconds[1] / seconds[2]:.2f}x one")


def table(folder):
    for seed in range(4):
        sales(500_000, seed).write_parquet(folder / f"part.{seed}.parquet")
    new = sales(50_000, 100)

    def measured(where):
        fitting, model = best_time(lambda: nearkin.fit(folder, "price"), 1, warm_up=False)
        predicting, answers = best_time(lambda: model.predict(new), 1, warm_up=False)
        error = ((answers["prediction"] - new["price"]) ** 2).mean() ** 0.5
        covered = new["price"].is_between(answers["low"], answers["high"]).mean()
        print(f"{where}: fit {fitting:.1f} s, predict {predicting:.1f} s, RMSE {error:.2f}, {covered:.1%} covered")

    measured("2,000,000 known and 50,000 new rows, in one process")
    with cluster(2):
        measured("On two workers")


if __name__ == "__main__":
    for case in (rows, vectors, workers, table):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                case(Path(folder))
