"""The files that product.py works on: made-up adverts for used cars, contacts and vectors, and what is planted in them.

python benchmarks/product_tables.py FOLDER ROWS
"""

import sys
from pathlib import Path

import jobs_tables
import numpy as np
import polars as pl

import nearkin

MAKES = "Arden Belmont Corsair Dunlin Everly Falk Garnet Hollis Isaro Jutland Kestrel Lorne".split()  # noqa: SIM905
BODIES = ["city", "hatchback", "saloon", "estate", "off-road", "van"]
REGIONS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "capital"]
GAPPY = {"mileage_km": 0.03, "power_kw": 0.06, "litres_per_100km": 0.1, "gearbox": 0.04, "owners": 0.08}


def cars(rows, rng):
    """Eight numbers in mixed units, five categories, a flag and a date; then `price`, and `sale` with three classes."""

    def noise(size):
        return rng.normal(0, size, rows)

    def drawn(count):
        odds = 1 / (np.arange(count) + 2)
        return rng.choice(count, rows, p=odds / odds.sum())

    make, region, age = drawn(len(MAKES)), drawn(len(REGIONS)), rng.gamma(3, 2.4, rows).clip(0.2, 30)
    prestige = np.sin(2.4 * make)
    body = np.rint(2.2 + 0.7 * prestige + noise(1.4)).clip(0, 5).astype(int)
    weight = 980 + 170 * body + 90 * prestige - 6 * age + noise(90)
    engine = (weight * np.exp(0.15 + 0.15 * prestige + noise(0.17))).round(-2)
    fuel = np.where(rng.random(rows) < 0.3 * np.exp(-age / 5), 2, weight + noise(300) > 1500)
    power = engine * (0.056 - 0.0008 * age + 0.008 * (fuel == 2)) * np.exp(noise(0.13))
    mileage = age * np.array([11_000, 18_000, 13_000])[fuel] * np.exp(noise(0.4))
    owners, damaged = 1 + rng.poisson(age / 5), rng.random(rows) < 0.03 + 0.006 * age
    automatic, photos = power + 25 * prestige - 2 * age + noise(25) > 85, rng.poisson(9, rows)
    worth = 7.6 + 0.6 * np.log(power) + 0.2 * prestige - 0.09 * np.minimum(age, 18) - mileage / 6e5 - 0.35 * damaged
    appeal = 0.25 * np.minimum(photos, 8) - 1.5 * damaged - 1.2 * (mileage > 150_000) + 0.6 * np.cos(1.7 * make)
    appeal += (region == 7) * (1.5 - 0.7 * body) + automatic * (power > 90) - (fuel == 1) * (age > 9) + noise(0.5)
    return pl.DataFrame(
        {
            "make": np.array(MAKES)[make],
            "body": np.array(BODIES)[body],
            "fuel": np.array(["petrol", "diesel", "hybrid"])[fuel],
            "gearbox": np.where(automatic, "automatic", "manual"),
            "region": np.array(REGIONS)[region],
            "registered": np.datetime64("2026-06-30") - (365 * age).astype(int),
            "mileage_km": mileage.round(-1),
            "engine_cc": engine.astype(int),
            "power_kw": power.round(),
            "weight_kg": weight.round().astype(int),
            "litres_per_100km": ((2 + weight / 500 + power / 60) * (1 - 0.15 * fuel) + noise(0.4)).round(1),
            "owners": owners,
            "seats": np.where(body >= 4, rng.choice([2, 5, 7], rows), 5 - (body == 0)),
            "photos": photos,
            "damaged": damaged,
            "price": np.exp(worth + 0.07 * automatic + 0.05 * (region == 7) + noise(0.1)).round(-1),
            "sale": np.array(["withdrawn", "slow", "quick"])[np.digitize(appeal, [0.8, 2.1])],
        }
    )


def with_gaps(table, rng):
    return table.with_columns(
        table[name].set(pl.Series(rng.random(len(table)) < share), None) for name, share in GAPPY.items()
    )


def with_copies(table, rng, count=100):
    """The last rows become the first ones advertised again, some days and kilometres later, with other photos."""
    again = table.head(count).with_columns(
        pl.col("mileage_km") + rng.integers(0, 50, count) * 10, pl.col("photos") + rng.integers(0, 2, count)
    )
    return pl.concat([table[:-count], again]), np.c_[np.arange(count), np.arange(len(table) - count, len(table))]


def vectors(rows, rng):
    """48 columns in 200 clusters, whose spread falls off as an embedding's does."""
    turn = np.linalg.qr(rng.normal(size=(48, 48)))[0] / np.sqrt(np.arange(1, 49))[:, None]
    points = rng.normal(size=(200, 48))[rng.integers(200, size=rows)] + rng.normal(0, 0.8, (rows, 48))
    return (points @ turn).astype(np.float32)


def write(folder, rows):
    rng, asked = np.random.default_rng(2027), min(rows, 10_000)
    whole = cars(rows + asked, rng)
    known, new = (table := with_gaps(whole, rng))[:rows], table[rows:]
    plain, targets = known.drop("price", "sale"), ["price", "sale"]
    twice, copies = with_copies(plain, rng)
    spoilt, odd = jobs_tables.with_outliers(plain.cast({pl.Int64: pl.Float64}), min(0.02, 2000 / rows))
    contacts, people = jobs_tables.contacts(rows, 100, seed=2027)
    tables = {"known": known.drop("price"), "priced": known.drop("sale"), "new": new.drop(targets), "plain": plain}
    tables |= {"more": new.drop("price").head(100), "twice": twice, "spoilt": spoilt, "contacts": contacts.drop("id")}
    for name, table in (tables | {"whole": whole[:rows].drop(targets), "answers": new[targets]}).items():
        table.write_csv(folder / f"{name}.csv")
        table.cast({pl.Date: pl.Datetime}).write_parquet(folder / f"{name}.parquet")
    indexed, queries = np.split(vectors(rows + asked, rng), [rows])
    radius = np.median(nearkin.Index(indexed).search(queries[:200], 10).distances[:, -1])
    arrays = {"vectors": indexed, "queries": queries, "radius": radius, "labels": known["sale"].rank("dense")}
    for name, array in (arrays | {"copies": copies, "odd": odd, "people": sorted(people)}).items():
        np.save(folder / f"{name}.npy", array)
    nearkin.fit(folder / "known.parquet", "sale").save(folder / "model.nearkin")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
