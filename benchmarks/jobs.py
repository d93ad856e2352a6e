"""impute and outliers on real tables, beside scikit-learn.

    python benchmarks/jobs.py impute [TABLE ...]      error and time against KNNImputer, with 10% of cells hidden
    python benchmarks/jobs.py outliers [TABLE ...]    AUC and time against LocalOutlierFactor, on planted outliers

The real tables come from NEARKIN_DATA.
"""

import logging
import os
import sys
import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path

import jobs_tables
import numpy as np
import polars as pl
from product_side import filling_error
from timing import best_time, geometric_mean

import nearkin

FOR_IMPUTING = "abalone auto_mpg concrete diamonds adult insurance penguins pima_diabetes vehicle telco_churn"
FOR_OUTLIERS = "abalone adult california_housing diamonds letter magic phoneme protein_casp satimage telco_churn"
MOST_ROWS = {"impute": 3000, "outliers": 20_000}


def real_table(name, most):
    """Numbers as floats, so that both sides may answer with fractions, and without serial numbers."""
    rows = pl.read_csv(Path(os.environ["NEARKIN_DATA"]) / f"tables/{name}.csv.gz", infer_schema_length=None)
    rows = rows.drop("customerID", "instant", "name", strict=False).with_columns(
        pl.selectors.numeric().cast(pl.Float64)
    )
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]


def encoded(rows):
    """For scikit-learn: z-scores and one-hot levels, NaN for a gap, and each column's coordinates."""
    blocks = []
    for cells in rows:
        if cells.dtype.is_numeric():
            blocks.append(((cells - cells.mean()) / (cells.std() or 1)).to_numpy()[:, None])
        else:
            one_hot = [(cells == level).cast(pl.Float64).to_numpy() for level in cells.drop_nulls().unique().sort()]
            blocks.append(np.column_stack(one_hot))
    ends = np.cumsum([block.shape[1] for block in blocks])
    return np.hstack(blocks), list(map(slice, [0, *ends], ends))


def knn_imputer(rows):
    from sklearn.impute import KNNImputer

    vectors, places = encoded(rows)
    filled = KNNImputer().fit_transform(vectors)
    return pl.DataFrame(
        {
            cells.name: filled[:, own.start] * (cells.std() or 1) + cells.mean()
            if cells.dtype.is_numeric()
            else cells.drop_nulls().unique().sort()[filled[:, own].argmax(axis=1)]
            for cells, own in zip(rows, places, strict=True)
        }
    )


def impute(names):
    """A name may end in a number of rows, as in letter:20000."""
    for rows in (500, 20_000):  # So that no clock includes loading kernels.
        for width in (4, 15):
            nearkin.impute(jobs_tables.hidden(jobs_tables.mixed(rows)[:, :width]))
    knn_imputer(jobs_tables.hidden(jobs_tables.mixed(100)))
    ratios = []
    for name, _, most in (name.partition(":") for name in names or FOR_IMPUTING.split()):
        gappy = jobs_tables.hidden(truth := real_table(name, int(most or MOST_ROWS["impute"])))
        (ours, filled), (theirs, peers) = (
            best_time(lambda fill=fill, gappy=gappy: fill(gappy), 1, False) for fill in (nearkin.impute, knn_imputer)
        )
        error, peer_error = (filling_error(*(t.to_pandas() for t in (truth, gappy, each))) for each in (filled, peers))
        ratios.append(error / peer_error)
        print(
            f"{name:20} {len(truth):6} rows  error {error:.3f} / {peer_error:.3f} = {ratios[-1]:.2f}"
            f"  seconds {ours:.2f} / {theirs:.2f}, {theirs / ours:.1f}x faster",
            flush=True,
        )
    print(f"Error over KNNImputer's, geometric mean: {geometric_mean(ratios):.3f}")


def local_outlier_factor(rows, algorithm):
    from sklearn.neighbors import LocalOutlierFactor

    return (
        -LocalOutlierFactor(algorithm=algorithm, n_jobs=-1)
        .fit(np.nan_to_num(encoded(rows)[0]))
        .negative_outlier_factor_
    )


def outliers(names):
    from sklearn.metrics import roc_auc_score

    warnings.filterwarnings("ignore", "Duplicate values")
    nearkin.outliers(jobs_tables.mixed(20_000))  # So that no clock includes loading kernels.
    local_outlier_factor(jobs_tables.mixed(100), "brute")
    areas, speeds = [], []
    for name in names or FOR_OUTLIERS.split():
        rows, planted = jobs_tables.with_outliers(real_table(name, MOST_ROWS["outliers"]))
        ours, scores = best_time(lambda rows=rows: nearkin.outliers(rows)["score"], 2, False)
        algorithms = ["brute", "kd_tree"] if encoded(rows)[0].shape[1] <= 15 else ["brute"]
        theirs, peers = min(
            (best_time(partial(local_outlier_factor, rows, each), 2, False) for each in algorithms), key=itemgetter(0)
        )
        areas.append([roc_auc_score(planted, each) for each in (scores, peers)])
        speeds.append(theirs / ours)
        print(
            f"{name:20} {len(rows):6} rows  AUC {areas[-1][0]:.3f} / {areas[-1][1]:.3f}"
            f"  seconds {ours:.3f} / {theirs:.3f}, {speeds[-1]:.1f}x faster",
            flush=True,
        )
    print("Mean AUC {:.3f} / {:.3f};".format(*np.mean(areas, axis=0)), f"{geometric_mean(speeds):.1f}x faster")


if __name__ == "__main__":
    logging.getLogger("nearkin").setLevel(logging.ERROR)
    commands = {command.__name__: command for command in (impute, outliers)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](sys.argv[2:])
