"""The time and size of a report on a large made-up table, beside the time of the fit.

python benchmarks/report.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time

import nearkin

NEW_ROWS = 200


def main(rows):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(rows + NEW_ROWS, 8)).round(4)
    table = pl.DataFrame(numbers).with_columns(town=random.choice(list("ABCDEF"), len(numbers)))
    amounts = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + random.normal(0, 0.5, len(numbers))
    targets = {"regress": amounts[:rows], "classify": np.digitize(amounts[:rows], [-1, 1]), "no target": None}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        nearkin.report(table[:200], amounts[:200], path=path)  # Loads the kernels and matplotlib.
        for name, target in targets.items():
            fit, model = best_time(lambda target=target: nearkin.fit(table[:rows], target), 1, warm_up=False)
            page, _ = best_time(lambda model=model: nearkin.report(model, new=table[rows:], path=path), 1, False)
            print(f"{name:10} fit {fit:5.1f} s   page {page:5.1f} s   {path.stat().st_size / 1e6:.2f} MB", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
