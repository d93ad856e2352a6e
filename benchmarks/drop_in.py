"""The drop-ins beside scikit-learn and scikit-learn-intelex: fit plus predict, with all threads.

python benchmarks/drop_in.py [CASE ...] [--ours] [--repeats N]
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.datasets
import sklearn.impute
import sklearn.neighbors
from timing import best_time

import nearkin.sklearn

try:
    import sklearnex.neighbors as intel
except ImportError:  # It exists only for x86-64.
    intel = None

LONG = 3  # Seconds. A peer that takes longer is timed once.


def labelled(name):
    """Shuffled rows and their labels. A set without labels gets ten classes from its values."""
    random = np.random.default_rng(1)
    if name == "iris":
        rows, labels = sklearn.datasets.load_iris(return_X_y=True)
    elif name.startswith("normal-"):
        rows, labels = random.normal(size=(250_000, int(name.removeprefix("normal-")))), None
    else:
        folders = Path(os.environ["NEARKIN_DATA"], "vectors"), Path(os.environ["NEARKIN_VECTORS"])
        arrays = np.load(next(path for folder in folders if (path := folder / f"{name}.npz").exists()))
        rows, labels = arrays["X"], arrays.get("y")
    if labels is None:
        sums = rows[:, :3].sum(axis=1)
        labels = np.digitize(sums, np.quantile(sums, np.arange(1, 10) / 10))
    order = random.permutation(len(rows))
    return rows[order], labels[order]


def entrants(name, run, rows, **settings):
    """A call for us and each peer. Peers get wide rows as float32 before the clock starts."""
    wide = rows.shape[1] > 15
    theirs = rows.astype(np.float32) if wide else rows
    calls = {"nearkin": lambda: run(getattr(nearkin.sklearn, name)(**settings), rows)}
    for peer, module in {"scikit-learn": sklearn.neighbors, "intelex": intel}.items():
        for n_jobs in (-1,) if len(rows) > 1000 else (-1, None):  # On a tiny table, threads only cost time.
            if kind := getattr(module, name, None):
                label = peer if n_jobs else f"{peer}, one thread"
                calls[label] = lambda kind=kind, n_jobs=n_jobs: run(kind(n_jobs=n_jobs, **settings), theirs)
    return calls


def predicting(data, queries, name="KNeighborsClassifier", times=1, **settings):
    rows, labels = labelled(data)

    def run(estimator, rows):
        for _ in range(times):
            answers = estimator.fit(rows[queries:], labels[queries:]).predict(rows[:queries])
        return answers

    return entrants(name, run, rows, **settings)


def brief(shape, queries, name="KNeighborsClassifier", **settings):
    """A job of some milliseconds, on noise."""
    rows, labels = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    return entrants(
        name, lambda voter, rows: voter.fit(rows[queries:], labels[queries:]).predict(rows[:queries]), rows, **settings
    )


def outliers(data):
    return entrants("LocalOutlierFactor", lambda lof, rows: lof.fit_predict(rows), labelled(data)[0][:20_000])


def imputing(data, columns=None):
    """A tenth of the cells go missing, anywhere or in the first few `columns`."""
    rows = labelled(data)[0][:20_000].astype(np.float64)
    holed = rows[:, :columns]
    holed[np.random.default_rng(2).random(holed.shape) < 0.1] = np.nan
    modules = {"nearkin": nearkin.sklearn, "scikit-learn": sklearn.impute}
    return {name: partial(module.KNNImputer().fit_transform, rows) for name, module in modules.items()}


CASES = {
    "fashion": partial(predicting, "fashion", 5000),
    "sift": partial(predicting, "sift", 5000),
    "covertype": partial(predicting, "covertype", 5000),
    "narrow": partial(predicting, "normal-3", 50_000),
    "narrow-regression": partial(predicting, "normal-3", 50_000, "KNeighborsRegressor"),
    "narrow-radius": partial(predicting, "normal-3", 50_000, "RadiusNeighborsClassifier", radius=0.1, outlier_label=0),
    "iris": partial(predicting, "iris", 38, times=100),
    "few-wide-rows": partial(brief, (1500, 300), 300),
    "few-queries": partial(brief, (20_050, 300), 50),
    "broad-radius": partial(brief, (5300, 30), 300, "RadiusNeighborsClassifier", radius=8, outlier_label=0),
    "outliers-narrow": partial(outliers, "normal-3"),
    "outliers-covertype": partial(outliers, "covertype"),
    "outliers-sift": partial(outliers, "sift"),
    "impute-narrow": partial(imputing, "normal-6"),
    "impute-covertype": partial(imputing, "covertype"),
    "impute-few-patterns": partial(imputing, "normal-30", 3),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--ours", action="store_true", help="time only nearkin")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for case in arguments.cases or CASES:
        calls = CASES[case]()
        ours, answers = best_time(calls.pop("nearkin"), arguments.repeats)
        report, times = f"{case}: nearkin {ours:.4f} s", []
        for peer, call in {} if arguments.ours else calls.items():
            seconds, theirs = best_time(call, 1, warm_up=False)
            times.append(seconds if seconds > LONG else best_time(call, arguments.repeats, warm_up=False)[0])
            report += f"; {peer} {times[-1]:.4f} s ({np.isclose(answers, theirs).mean():.2%} the same)"
        print(report + (f"; ratio {min(times) / ours:.2f}" if times else ""), flush=True)


if __name__ == "__main__":
    main()
