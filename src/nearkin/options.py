"""What a user can ask of a fit. The command line makes a flag of each field, so this module imports little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from nearkin.errors import NearkinError, suggest
from nearkin.read_options import ReadOptions, option

KINDS = ("number", "category", "date", "time", "text", "latitude", "longitude", "id")


@dataclass(frozen=True)
class Options:
    k: int | str = option("How many neighbours vote. Default: chosen by leave-one-out.", default="auto", form="count")
    scale: str = option(
        "How columns are made comparable. Default: learned from the target.",
        *("auto", "standard", "robust", "range", "none"),
        default="auto",
    )
    metric: Any = option(
        "euclidean (the default), manhattan, gower, cosine, or another vector metric.", default="euclidean"
    )
    p: float | None = option("The exponent of the minkowski metric, which it implies.", form="number")
    weights: str = option("How a vote falls with distance.", "auto", "uniform", "distance", default="auto")
    ties: str = option("Whether tied rows share a place, or the first takes it.", "share", "first", default="share")
    task: str = option("Whether the target is a class or an amount.", "auto", "classify", "regress", default="auto")
    columns: Sequence[str] | None = option("Only these columns count.", form="names")
    ignore: Sequence[str] | None = option("These columns do not count.", form="names")
    id: str | None = option("A column that names the rows in results. It does not count.")
    kinds: Mapping[str, Any] | None = option(
        f"COLUMN=KIND: {', '.join(KINDS)}, or ordered levels such as size=S,M,L.", form="pairs"
    )
    column_weights: Mapping[str, float] | None = option("COLUMN=WEIGHT multiplies its differences.", form="pairs")
    row_weights: Any = option("A column that says how many copies each known row stands for.")
    balance: bool = option("Give every class the same total vote.", default=False, form="switch")
    coverage: float = option("How often low and high should hold the truth. Default: 0.9.", default=0.9, form="number")
    threads: int | None = option("The most threads to use. Default: all.", form="count")

    def __post_init__(self) -> None:
        for known in fields(self):
            value, choices = getattr(self, known.name), known.metadata["choices"]
            if choices and value not in choices:
                raise NearkinError(f"There is no {known.name} {value!r}. {suggest(str(value), choices)}")
            if known.metadata["form"] == "names" and value is not None:
                names = [value] if isinstance(value, str | int) else value
                object.__setattr__(self, known.name, list(map(str, names)))
            if known.metadata["form"] == "pairs" and not isinstance(value, Mapping | None):
                raise NearkinError(f"{known.name} must be a dict with column names as keys, not {value!r}.")
        if self.k != "auto":
            object.__setattr__(self, "k", count("k", self.k))
        check_coverage(self.coverage)
        for name, kind in (self.kinds or {}).items():
            if isinstance(kind, str) and kind not in KINDS:
                raise NearkinError(f"There is no kind {kind!r}, given for column {name!r}. {suggest(kind, KINDS)}")
            if not isinstance(kind, str) and not (isinstance(kind, Sequence) and 0 < len(set(kind)) == len(kind)):
                raise NearkinError(f"The ordered levels of {name!r} must be a list without repeats, not {kind!r}.")
        for name, weight in (self.column_weights or {}).items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < float("inf")):
                raise NearkinError(f"The weight of column {name!r} must be a number from 0 up, not {weight!r}.")

    @classmethod
    def split(cls, options: Mapping[str, Any]) -> tuple[Self, ReadOptions]:
        """A user's keywords, as the options of the fit and those of reading."""
        ours, reading = ([known.name for known in fields(kind)] for kind in (cls, ReadOptions))
        for name in options:
            if name not in ours + reading:
                raise NearkinError(f"There is no option {name!r}. {suggest(name, ours + reading)}")
        given = {name: value for name, value in options.items() if value is not None}
        if "p" in given:
            given.setdefault("metric", "minkowski")
        return cls(**{name: given[name] for name in ours if name in given}), ReadOptions(
            **{name: given[name] for name in reading if name in given}
        )


def count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise NearkinError(f"{name} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def check_coverage(coverage: Any) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise NearkinError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
