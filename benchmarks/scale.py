"""Past memory, and past one process. It needs Linux, the `dask` extra, and 9 GB free in the temporary folder.

    python benchmarks/scale.py [rows] [vectors] [model] [workers] [table]

Under a cap on private memory, `rows` predicts 10,000,000 rows of a CSV file, `vectors` searches a 4 GB file, and
`model` asks a saved model of 2 GB of rows. `workers` races one and two Dask workers against a plain index, and `table`
fits and predicts on two.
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


def _under_cap(function, arguments, cap):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))  # It counts all private memory, but no shared map of a file.
    function(*arguments)


def private(process):
    memory = process.memory_info()
    return memory.rss - memory.shared


def capped(what, function, *arguments, cap=CAP):
    child = multiprocessing.get_context("spawn").Process(target=_under_cap, args=(function, arguments, cap))
    start, peak, processor = time.perf_counter(), 0, 0
    child.start()
    watched = psutil.Process(child.pid)
    while child.is_alive():
        peak, processor = max(peak, private(watched)), sum(watched.cpu_times()[:2])
        time.sleep(0.02)
    assert child.exitcode == 0
    print(f"{what}: {time.perf_counter() - start:.1f} s, {processor:.1f} s of CPU, peak {peak / 1e6:,.0f} MB private")


def _predict(model, new, output):
    from nearkin.cli import main

    main(["predict", str(model), str(new), "-o", str(output)])


def rows(folder):
    fitted = nearkin.fit(sales(20_000, 0), "price", k=10)
    fitted.save(folder / "model.nearkin")
    for millions in (1, 10):
        with (folder / "new.csv").open("wb") as file:
            for seed in range(1, millions + 1):
                (last := sales(1_000_000, seed).drop("price")).write_csv(file, include_header=seed == 1)
        what = f"{millions},000,000 rows, {(folder / 'new.csv').stat().st_size / 1e6:.0f} MB, k = {fitted.k}"
        capped(what, _predict, *(folder / name for name in ("model.nearkin", "new.csv", "answers.csv")))
        answers = pl.scan_csv(folder / "answers.csv")
        assert answers.select(pl.len()).collect().item() == millions * 1_000_000
        assert answers.tail(1000).collect()["prediction"].equals(fitted.predict(last.tail(1000))["prediction"])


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


def listings(rows, seed):
    """Sales with a long remark, which does not count."""
    frame = sales(rows, seed)
    words = (f"{word} {{}}, " for word in ("Built", "Extended", "Roof", "Boiler", "Wiring", "Kitchen", "Windows") * 4)
    return frame.with_columns(remark=pl.format("".join(words), *[1930 + pl.col("age")] * 28))


def _ask(folder, mapped):
    new, model = listings(10_000, 100), nearkin.load(folder / "model.nearkin", mapped=mapped)
    model.predict(new).write_parquet(folder / f"mapped {mapped}.parquet")
    assert model.explain(new[0])[0].neighbors
    print(f"  {private(psutil.Process()) / 1e6:,.0f} MB private after predicting {len(new):,} rows and explaining one")


def model(folder):
    large = nearkin.fit(listings(5000, 0), "price", ignore="remark")
    large.add(listings(4_995_000, 1))
    large.save(path := folder / "model.nearkin")
    size = large.request.table.frame.estimated_size()
    print(f"5,000,000 known rows: {size / 1e6:,.0f} MB in memory, and {path.stat().st_size / 1e6:.0f} MB saved")
    del large
    capped("Mapped", _ask, folder, True)
    capped("Whole, with no cap", _ask, folder, False, cap=resource.RLIM_INFINITY)
    assert pl.read_parquet(folder / "mapped True.parquet").equals(pl.read_parquet(folder / "mapped False.parquet"))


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

    blocks, size, queries = 4, 500_000, embeddings(8000, 1000)

    def searched(index):
        index.search(queries[:2000])  # Builds it.
        return best_time(lambda: index.search(queries), 3, warm_up=False)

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
        sales(250_000, seed).write_parquet(folder / f"part.{seed}.parquet")
    new = sales(20_000, 100)

    def measured(where):
        fitting, model = best_time(lambda: nearkin.fit(folder, "price"), 1, warm_up=False)
        predicting, answers = best_time(lambda: model.predict(new), 1, warm_up=False)
        error = ((answers["prediction"] - new["price"]) ** 2).mean() ** 0.5
        covered = new["price"].is_between(answers["low"], answers["high"]).mean()
        print(f"{where}: fit {fitting:.1f} s, predict {predicting:.1f} s, RMSE {error:.2f}, {covered:.1%} covered")

    measured("1,000,000 known and 20,000 new rows, in one process")
    with cluster(2):
        measured("On two workers")


if __name__ == "__main__":
    for case in (rows, vectors, model, workers, table):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                case(Path(folder))
