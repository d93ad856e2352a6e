"""Results to files."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from nearkin.atomic import PathLike, check_writable, replacing


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def keeps_types(path: PathLike) -> bool:
    return Path(path).suffix in (".xlsx", ".parquet", ".jsonl")


def check_output(path: PathLike | None, inputs: Iterable[object] = ()) -> None:
    if path is not None:
        check_writable(path, inputs)


def write(
    frame: pl.DataFrame,
    path: PathLike | None,
    *,
    inputs: Iterable[object] = (),
    sheets: Mapping[str, pl.DataFrame] | None = None,
) -> None:
    check_output(path, inputs)
    if path is None:
        sys.stdout.write(frame.write_csv())
        return
    with replacing(path) as draft:
        if Path(path).suffix == ".parquet":
            frame.write_parquet(draft)
        else:
            frame.write_csv(draft)
