"""The whole command, from starting Python to the last answer, beside a pandas and scikit-learn script.

    python benchmarks/commands.py [small] [first] [all]

`small` races the two on small tables, `first` times the first run ever (with nothing compiled), and `all` runs each
table in NEARKIN_DATA whole, with only --target.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

SCRIPT = """
import sys
import pandas as pd
from sklearn.compose import make_column_selector as select, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

known, new = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
labels = known.pop(sys.argv[3])
encoding = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), select(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), select(dtype_exclude="number")),
)
model = make_pipeline(encoding, KNeighborsClassifier()).fit(known, labels)
new.assign(prediction=model.predict(new)).to_csv(sys.stdout, index=False)
"""
EXAMPLES = Path(__file__).parent.parent / "examples"


def seconds(*command, **environment):
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def predict(known, new, target, **environment):
    return seconds("-m", "nearkin", "predict", known, new, "--target", target, **environment)


def split(folder, names=None):
    """Each table as a file of known rows, a file of every tenth row without its target, and the target."""
    tables = Path(os.environ["NEARKIN_DATA"]) / "tables"
    for name, target in pl.read_csv(tables / "index.csv")["name", "target"].iter_rows():
        if names is None or name in names:
            rows, held = pl.read_csv(tables / f"{name}.csv.gz", infer_schema=False), pl.row_index() % 10 == 0
            rows.filter(~held).write_csv(known := folder / f"{name}.csv")
            rows.filter(held).drop(target).write_csv(new := folder / "new.csv")
            yield known, new, target


def small_cases(folder):
    yield EXAMPLES / "fruit.csv", EXAMPLES / "mystery.csv", "fruit"
    yield from split(folder, ["penguins", "titanic"])


def small(folder):
    for case in small_cases(folder):
        ours, theirs = map(min, zip(*((predict(*case), seconds("-c", SCRIPT, *case)) for _ in range(4)), strict=True))
        print(f"{case[0].stem:10} nearkin {ours:.2f} s, script {theirs:.2f} s, {theirs / ours:.2f}x", flush=True)
    print(f"--help {min(seconds('-m', 'nearkin', '--help') for _ in range(4)):.2f} s")


def first(folder):
    for case in small_cases(folder):
        print(f"{case[0].stem:10} first run {predict(*case, NUMBA_CACHE_DIR=str(folder / case[0].stem)):.1f} s")


def every_table(folder):
    for case in split(folder):
        print(f"{case[0].stem:20} {predict(*case):.1f} s", flush=True)


if __name__ == "__main__":
    cases = {"small": small, "first": first, "all": every_table}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
