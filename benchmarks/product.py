"""Every public call and command at three sizes, beside pandas and scikit-learn: time, peak memory and quality.

    python benchmarks/product.py [JOB ...] [--rows N,...] [--only nearkin|other] [--folder FOLDER]
    python benchmarks/product.py --table [--folder FOLDER]

A JOB is a name such as `impute` or `nearkin-impute`, or a pattern such as `index*`. The folder keeps the made-up files,
and results.json with the latest figures for each job, so the table can be built in several runs. Needs Linux or macOS.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from math import floor, log10
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZES = [1000, 100_000, 1_000_000]
CALLS = {
    "read": "`read`",
    "fit": "`fit` and `predict`, classes",
    "fit_amounts": "`fit` and `predict`, amounts",
    "fit_given": "The same for classes, with `k`, `scale` and `weights` given",
    "predict": "`predict`",
    "predict_one": "`predict`, one row",
    "predict_known": "`predict()` of the known rows",
    "probabilities": "`probabilities`",
    "transform": "`transform` of the known rows",
    "neighbors": "`fit` without a target, and `neighbors`",
    "explain": "`explain`, ten rows",
    "inspect": "`inspect`",
    "add": "`add` 100 rows, and `predict` one",
    "save": "`save`",
    "load": "`load`, and `predict` one row",
    "evaluate": "`evaluate`",
    "pairs": "`pairs`",
    "pairs_text": "`pairs` of contacts, by their text",
    "impute": "`impute`",
    "outliers": "`outliers`",
    "report": "`report`, with its fit",
    "report_scored": "The same, where the other side also cross-validates",
    "index_search": "`Index` and `search`",
    "index_within": "`Index` and `within`",
    "index_pairs": "`Index` and `pairs`",
    "drop_in": "`KNeighborsClassifier`",
    "estimator": "`NearkinClassifier`",
}
COMMANDS = {
    "nearkin-predict": "predict known.csv new.csv --target sale -o out.csv",
    "nearkin-given": "predict known.csv new.csv --target sale --k 15 --scale standard --weights distance -o out.csv",
    "nearkin-explain": "explain known.csv new.csv --target sale --row 1",
    "nearkin-fit": "fit known.csv --target sale -o out.nearkin",
    "nearkin-inspect": "inspect known.csv --target sale",
    "nearkin-neighbors": "neighbors plain.csv new.csv -o out.csv",
    "nearkin-evaluate": "evaluate known.csv --target sale",
    "nearkin-pairs": "pairs twice.csv --top 100 -o out.csv",
    "nearkin-impute": "impute plain.csv -o out.csv",
    "nearkin-outliers": "outliers spoilt.csv -o out.csv",
    "nearkin-report": "report known.csv more.csv --target sale -o out.html",
}
LABELS = CALLS | {name: f"`{name.replace('-', ' ')}`" for name in COMMANDS}
LABELS["nearkin-given"] = "`nearkin predict`, with `--k`, `--scale` and `--weights`"


def run(arguments, folder, cap=0):
    """A process's seconds and peak megabytes, and whether an alarm ended it. Its workers end with it."""
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            process_group=0,
            preexec_fn=lambda: signal.setitimer(signal.ITIMER_REAL, cap),
        )
        try:
            _, status, used = os.wait4(process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, -signal.SIGALRM):
            errors.seek(0)
            sys.exit(f"{arguments} failed:\n{errors.read()}")
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"seconds": seconds, "megabytes": megabytes, "stopped": process.returncode != 0}


def measure(name, side, folder, cap):
    script = HERE / ("product_ours.py" if side == "nearkin" else "product_theirs.py")
    if name in CALLS:
        figures = run([script, name, cap, "out.json"], folder)
        return figures | ({"seconds": cap} if figures["stopped"] else json.loads((folder / "out.json").read_text()))
    arguments = ["-m", "nearkin", *COMMANDS[name].split()] if side == "nearkin" else [script, name.split("-")[1]]
    runs = [run(arguments, folder, cap)]
    if runs[0]["seconds"] < 2:
        runs.append(run(arguments, folder, cap))
    return min(runs, key=lambda figures: figures["seconds"])


def short(number, down=False):
    """To two figures. A lower bound is rounded down."""
    unit = 10 ** (floor(log10(number)) - 1)
    return f"{(floor if down else round)(number / unit + 1e-9) * unit:,.10g}"


def timing(cell):
    ours, theirs = cell["nearkin"]["seconds"], cell["other"]["seconds"]
    over, (unit, name) = "over " * cell["other"]["stopped"], (1000, "ms") if max(ours, theirs) < 1 else (1, "s")
    ratio = f"{over}{short(theirs / ours, bool(over))}x"
    ratio = f"**{ratio}**" if theirs < ours else ratio
    return f"{short(ours * unit)} / {over}{short(theirs * unit, bool(over))} {name}, {ratio}"


def memory(cell):
    return " / ".join("over " * side["stopped"] + short(side["megabytes"], side["stopped"]) for side in cell.values())


def quality(cell):
    spelled = {"RMSE": "{:,.0f}", "Copies found": "{:.0%}"}.get(cell["nearkin"].get("measure"), "{:.3f}")
    return " / ".join(spelled.format(side["quality"]) if "quality" in side else "stopped" for side in cell.values())


def print_tables(results):
    for title, spell in (("Time", timing), ("Peak memory, MB", memory), ("Quality", quality)):
        print(f"\n| {title} | " + " | ".join(f"{rows:,} rows" for rows in SIZES) + " |\n" + "| --- " * 4 + "|")
        for name, label in LABELS.items():
            cells = [results.get(name, {}).get(str(rows), {}) for rows in SIZES]
            if spell is quality:
                if not (measured := cells[0].get("nearkin", {}).get("measure")):
                    continue
                label = f"{label}: {measured if measured.isupper() else measured.lower()}"
            print(f"| {label} | " + " | ".join(spell(cell) if len(cell) == 2 else "not run" for cell in cells) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["*"])
    parser.add_argument("--rows", type=lambda sizes: list(map(int, sizes.split(","))), default=SIZES)
    parser.add_argument("--only", choices=["nearkin", "other"])
    parser.add_argument("--patience", type=float, default=2, help="stop the other side at this multiple of our time")
    parser.add_argument("--at-least", type=float, default=10, help="but give it this many seconds")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build/product")
    parser.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    record = arguments.folder / "results.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    if arguments.table:
        return print_tables(results)
    for rows in arguments.rows:
        if not ((folder := arguments.folder.resolve() / str(rows)) / "model.nearkin").exists():
            folder.mkdir(parents=True, exist_ok=True)
            run([HERE / "product_tables.py", folder, rows], folder)
        for name in (name for name in LABELS if any(fnmatch(name, pattern) for pattern in arguments.jobs)):
            cell = results.setdefault(name, {}).setdefault(str(rows), {})
            if arguments.only != "other" or not cell:
                cell["nearkin"] = measure(name, "nearkin", folder, 0)
            if arguments.only != "nearkin":
                cap = max(arguments.at_least, arguments.patience * cell["nearkin"]["seconds"])
                cell["other"] = measure(name, "other", folder, cap)
            record.write_text(json.dumps(results, indent=1))
            line = timing(cell) if len(cell) == 2 else f"{short(cell['nearkin']['seconds'])} s"
            judged = quality(cell) if "quality" in cell["nearkin"] else ""
            print(f"{name:18} {rows:9,}  {line:34} {memory(cell) + ' MB':22} {judged}", flush=True)
    return None


if __name__ == "__main__":
    main()
