"""The protocol for measuring accuracy on tables, and scikit-learn's models as a careful user sets them up."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from product_theirs import GRID
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def real_tables():
    """Each table's name, rows, target and task."""
    folder = Path(os.environ["NEARKIN_DATA"]) / "tables"
    for entry in pl.read_csv(folder / "index.csv").iter_rows(named=True):
        rows = pl.read_csv(folder / f"{entry['name']}.csv.gz", infer_schema_length=None)
        yield entry["name"], rows, entry["target"], "classify" if entry["task"] == "classification" else "regress"


def folds(rows):
    """Three pairs of known and new rows, from at most 9,000 in a fixed random order."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:9000]]
    fold = np.arange(len(rows)) % 3
    return [(rows.filter(fold != held), rows.filter(fold == held)) for held in range(3)]


def error(predicted, actual, task):
    return np.mean(predicted != actual) if task == "classify" else np.sqrt(np.mean((predicted - actual) ** 2))


def ratio(ours, theirs, task):
    floor = 0.005 if task == "classify" else 0
    return (ours + floor) / (theirs + floor)


def peer(name, task):
    """`tuned_knn`, `forest` or `boosting`, for a pandas frame. The encoding is fitted once, outside the grid."""
    classify = task == "classify"
    if name == "tuned_knn":
        plain = neighbors.KNeighborsClassifier() if classify else neighbors.KNeighborsRegressor()
        model = GridSearchCV(plain, GRID, cv=5, n_jobs=-1)
    elif name == "forest":
        forest = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        model = forest(random_state=0, n_jobs=-1)
    else:
        boosting = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
        model = boosting(early_stopping=False, random_state=0)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(max_categories=40, handle_unknown="ignore", sparse_output=False)
    encoding = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(encoding, model)
