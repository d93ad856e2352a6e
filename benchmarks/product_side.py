"""What both sides of product.py share: their inputs, the clock, and the measures of quality."""

import gc
import json
import signal
import sys
import time
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from timing import PAUSE

GIVEN, NEIGHBOURS, TOP = 15, 5, 100
LONG, ENOUGH, MOST_RUNS = 10, 0.7, 7  # Seconds: for a first run that is not repeated, and for all the repeats.


def frame(name):
    return pd.read_parquet(f"{name}.parquet")


def array(name):
    return np.load(f"{name}.npy")


def accuracy(predicted, table="answers"):
    return np.mean(np.asarray(predicted) == frame(table)["sale"].to_numpy())


def found(pairs, planted):
    return len({*zip(pairs["first"], pairs["second"], strict=True)} & {*map(tuple, array(planted))}) / TOP


def filling_error(truth, gappy, filled):
    """The mean over the columns: of the RMSE in standard deviations, or of the share of wrong levels."""
    gaps, errors = gappy.isna() & truth.notna(), []
    for name, cells in truth.loc[:, gaps.any()].items():
        actual, guessed = cells[gaps[name]], filled[name][gaps[name]]
        numeric = pd.api.types.is_numeric_dtype(cells)
        errors.append(((actual - guessed) ** 2).mean() ** 0.5 / cells.std() if numeric else (actual != guessed).mean())
    return np.mean(errors)


def auc(scores):
    ranks, odd = pd.Series(np.asarray(scores)).rank(), array("odd")
    return (ranks[odd].mean() - (odd.sum() + 1) / 2) / (~odd).sum()


QUALITY = {
    "fit": ("Accuracy", accuracy),
    "fit_amounts": ("RMSE", lambda prices: np.sqrt(np.mean((np.asarray(prices) - frame("answers")["price"]) ** 2))),
    "fit_given": ("Accuracy", accuracy),
    "predict": ("Accuracy", accuracy),
    "predict_known": ("Accuracy", lambda predicted: accuracy(predicted, "known")),
    "evaluate": ("Accuracy", float),
    "pairs": ("Copies found", lambda pairs: found(pairs, "copies")),
    "pairs_text": ("Copies found", lambda pairs: found(pairs, "people")),
    "impute": ("Error", lambda filled: filling_error(frame("whole"), frame("plain"), filled)),
    "outliers": ("AUC", auc),
    "estimator": ("Accuracy", accuracy),
}


def serve(jobs):
    """Time the job that the arguments name, and write the figures. The alarm ends a first run that passes the cap."""
    name, cap, output = sys.argv[1:]
    times, deadline = [], inf
    while len(times) < MOST_RUNS and time.perf_counter() < deadline:
        result = call = None  # So that the last run's memory is free.
        gc.collect()
        call = jobs[name]()  # Afresh, so that no run gains by what the last one built.
        time.sleep(PAUSE / 3)
        signal.setitimer(signal.ITIMER_REAL, 0 if times else float(cap))
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
        deadline = min(deadline, time.perf_counter() + ENOUGH * (times[0] < LONG))
    figures = {"seconds": min(times)}
    if name in QUALITY:
        figures |= {"measure": QUALITY[name][0], "quality": float(QUALITY[name][1](result))}
    Path(output).write_text(json.dumps(figures))
