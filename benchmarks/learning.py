"""The learned distance on a long table and on a wide one.

    python benchmarks/learning.py [long] [long-amounts] [fashion]

`long` is 1,000,000 x 20 made-up rows, beside histogram boosting at its defaults. `fashion` needs NEARKIN_VECTORS.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from table_peers import error

import nearkin


def clocked(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def long(task):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_020_000, 20))
    y = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + (x[:, 3] > 0.5) + x[:, 4:10].sum(axis=1) / 3 + rng.normal(0, 0.5, len(x))
    y = y > 1 if task == "classify" else y
    (new, known), (actual, targets) = np.split(x, [20_000]), np.split(y, [20_000])
    boosting = HistGradientBoostingClassifier() if task == "classify" else HistGradientBoostingRegressor()
    nearkin.fit(known[:20_000], targets[:20_000])  # So that the clock does not include compiling.
    peer, theirs = clocked(boosting.fit, known, targets)
    model, ours = clocked(nearkin.fit, known, targets)
    answers, predicting = clocked(model.predict, new)
    errors = [error(predicted, actual, task) for predicted in (answers["prediction"].to_numpy(), peer.predict(new))]
    print(f"1,000,000 x 20, {task}: fit {ours:.1f} s, boosting {theirs:.1f} s, {ours / theirs:.2f}x", end="; ")
    print(f"20,000 answers in {predicting:.1f} s; error {errors[0]:.4f}, boosting {errors[1]:.4f}")


def fashion():
    pictures = np.load(Path(os.environ["NEARKIN_VECTORS"]) / "fashion.npz")
    (known, new), (labels, actual) = (np.split(pictures[part], [60_000]) for part in "Xy")
    model, fitting = clocked(nearkin.fit, known, labels)
    answers, predicting = clocked(model.predict, new)
    right = (answers["prediction"].to_numpy() == actual).mean()
    print(f"fashion: {right:.2%} right; fit {fitting:.1f} s, predict {predicting:.1f} s")
    for metric in ("euclidean", "manhattan"):
        distances, rows = nearkin.Index(known, metric).search(new, 15)
        votes = labels[rows][..., None] == np.arange(10)
        tallies = (np.cumsum(votes * weights[..., None], axis=1) for weights in (distances**0, 1 / (distances + 1e-9)))
        best = max((tally.argmax(axis=2) == actual[:, None]).mean(axis=0).max() for tally in tallies)
        print(f"  unscaled {metric}, with the best k up to 15 and the best weights, in hindsight: {best:.2%}")


if __name__ == "__main__":
    cases = {"long": lambda: long("classify"), "long-amounts": lambda: long("regress"), "fashion": fashion}
    for name in sys.argv[1:] or cases:
        cases[name]()
