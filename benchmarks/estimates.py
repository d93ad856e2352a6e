"""How near the report's accuracy, and that of `evaluate`, come to a model's accuracy on rows that it never saw.

    python benchmarks/estimates.py

Small samples of the public tables in NEARKIN_DATA are fitted, and up to 3,000 of the other rows give the truth. So are
tables whose classes are pure noise, where choosing k can flatter most. A miss is the estimated error less the true
one, in standard errors, so a miss below 0 flatters.
"""

import logging

import numpy as np
import polars as pl
from table_peers import real_tables

import nearkin
from nearkin.page.accuracy import evaluated

SIZES, LEAST_SPARE, MOST_COLUMNS = (100, 300, 1000), 700, 70


def losses(predicted, actual, task):
    return ((predicted != actual) if task == "classify" else (predicted - actual).abs()).cast(float).to_numpy()


def misses(rows, size, target, task):
    model, new = nearkin.fit(rows[:size], target, task=task), rows[size : size + 3000]
    truth = losses(model.predict(new.drop(target))["prediction"], new[target], task)
    unit = max(truth.std() / size**0.5, (task == "classify") / size)
    estimates = (each.predictions for each in (evaluated(model), nearkin.evaluate(model)))
    return [(losses(each["prediction"], each["actual"], task).mean() - truth.mean()) / unit for each in estimates]


def public(size):
    for _, rows, target, task in real_tables():
        if len(rows) >= max(SIZES) + LEAST_SPARE and rows.width <= MOST_COLUMNS:
            for seed in range(2):
                yield misses(rows.sample(fraction=1, shuffle=True, seed=size + seed), size, target, task)


def noise(size):
    for random in map(np.random.default_rng, range(size, size + 30)):
        rows = pl.DataFrame(random.normal(size=(size + 3000, 8))).with_columns(y=random.random(size + 3000) < 0.5)
        yield misses(rows, size, "y", "classify")


if __name__ == "__main__":
    logging.getLogger("nearkin").setLevel(logging.ERROR)
    for tables in (public, noise):
        found = np.array([pair for size in SIZES for pair in tables(size)])
        for name, own in zip(("report", "evaluate"), found.T, strict=True):
            mean, typical = own.mean(), np.sqrt(np.mean(own**2))
            print(f"{tables.__name__}, {len(own)} fits, {name}: mean miss {mean:+.2f}, root mean square {typical:.2f}")
