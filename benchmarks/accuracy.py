"""Accuracy, calibration and time on tables, beside tuned k-NN, a forest and boosting.

    python benchmarks/accuracy.py [--made-up] [--peers NAME,...] [TABLE ...]

The real tables come from NEARKIN_DATA, with the peers' errors recorded there. Peers named with --peers are run as
well, in this process, for their time and Brier score; made-up tables have no record, so all the peers are run.
"""

import argparse
import logging
import os
import time
import warnings
from pathlib import Path

import made_up
import numpy as np
import polars as pl
from table_peers import error, folds, peer, ratio, real_tables

import nearkin

PEERS = ("tuned_knn", "forest", "boosting", "catboost")


def brier(shares, labels, actual):
    return ((shares - (actual[:, None].astype(str) == np.array(labels).astype(str))) ** 2).sum(axis=1)


def ours(known, new, target, task):
    start = time.perf_counter()
    model = nearkin.fit(known, target, task=task)
    answers = model.predict(new.drop(target), probabilities=True)
    found, actual = {"seconds": time.perf_counter() - start}, new[target].to_numpy()
    if task == "classify":
        found["brier"] = brier(answers.select("^probability_.*$").to_numpy(), model.classes, actual)
    else:
        found["covered"] = (answers["low"].to_numpy() <= actual) & (actual <= answers["high"].to_numpy())
    return found | {"predicted": answers["prediction"].to_numpy()}


def theirs(name, known, new, target, task):
    columns, asked = known.drop(target).to_pandas(), new.drop(target).to_pandas()
    start = time.perf_counter()
    model = peer(name, task).fit(columns, known[target].to_numpy())
    found = {"predicted": model.predict(asked), "seconds": time.perf_counter() - start}
    if task == "classify":
        found["brier"] = brier(model.predict_proba(asked), model.classes_, new[target].to_numpy())
    return found


def measure(rows, target, task, peers):
    """For nearkin and each peer, over the three folds: error, seconds, and the Brier score or the coverage."""
    splits, measured = folds(rows), {}
    actual = np.concatenate([new[target].to_numpy() for _, new in splits])
    for name in ("nearkin", *peers):
        runs = [ours(*s, target, task) if name == "nearkin" else theirs(name, *s, target, task) for s in splits]
        pooled = {part: np.hstack([run[part] for run in runs]) for part in runs[0]}
        measured[name] = {"error": error(pooled.pop("predicted"), actual, task), "seconds": pooled.pop("seconds").sum()}
        measured[name] |= {part: values.mean() for part, values in pooled.items()}
    return measured


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--made-up", action="store_true")
    parser.add_argument("--peers", type=lambda names: [name for name in names.split(",") if name])
    arguments = parser.parse_args()
    peers = arguments.peers if arguments.peers is not None else PEERS[:3] * arguments.made_up
    logging.getLogger("nearkin").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    recorded = {}
    if not arguments.made_up:
        recorded = pl.read_csv(Path(os.environ["NEARKIN_DATA"]) / "tables/peers.csv").rows_by_key(
            "name", named=True, unique=True
        )
    for _, rows, target, task in made_up.tables():  # Warm up, so that no clock includes compiling or starting workers.
        measure(rows.head(300), target, task, peers)
        break

    results, ratios = [], {}
    for name, rows, target, task in made_up.tables() if arguments.made_up else real_tables():
        if arguments.tables and name not in arguments.tables:
            continue
        results.append(measured := measure(rows, target, task, peers))
        own, errors = measured["nearkin"], {other: measured[other]["error"] for other in peers} | recorded.get(name, {})
        line = f"{name:20} error {own['error']:<9.4g}"
        for other in filter(errors.__contains__, PEERS):
            ratios.setdefault(other, []).append(ratio(own["error"], errors[other], task))
            line += f" {other} {ratios[other][-1]:.2f}x"
        line += f"  covered {own['covered']:.1%}" if task == "regress" else f"  brier {own['brier']:.4f}"
        line += "  seconds " + " / ".join(f"{found['seconds']:.2f}" for found in measured.values())
        slack = 3 / min(len(rows), 9000) if task == "classify" else 0
        print(
            line + ("  OVER 10% WORSE" if own["error"] > 1.1 * errors.get("tuned_knn", np.inf) + slack else ""),
            flush=True,
        )

    print("\nError ratio, geometric mean:", {other: round(geometric_mean(all_), 3) for other, all_ in ratios.items()})
    print(
        "Seconds:",
        {name: round(float(sum(found[name]["seconds"] for found in results)), 1) for name in ("nearkin", *peers)},
    )
    classified = [found for found in results if "brier" in found["nearkin"]]
    for other in peers if classified else ():
        scores = [ratio(found["nearkin"]["brier"], found[other]["brier"], "classify") for found in classified]
        print(f"Brier score over {other}'s, geometric mean: {geometric_mean(scores):.3f}")


if __name__ == "__main__":
    main()
