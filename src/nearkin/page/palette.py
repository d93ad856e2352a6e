"""The mark that stands for a class, or for a band of amounts. Marks are numbered, and the number is a tone."""

from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np

from nearkin.model import Model
from nearkin.page.text import amount, short
from nearkin.space import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart, less the two that vanish on white or black.
_CLASS_COLOURS = ("#0a7bbd", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
# These rise steadily in lightness, so their order survives in grey.
_AMOUNT_COLOURS = ("#56399b", "#3b5ea8", "#2a82a0", "#1fa187", "#4ac16d", "#97cf3a", "#ecd224")


def _polygon(corners: int, *radii: float, turn: float = 0) -> Array:
    angles = 2 * np.pi * (np.arange(corners) + turn) / corners
    return np.c_[np.sin(angles), np.cos(angles)] * np.resize(radii, corners)[:, None]


# Of about equal area. Six shapes and seven colours come round together only after 42 classes.
_SHAPE_NAMES = ("circle", "triangle", "square", "diamond", "wedge", "star")
SHAPES = (
    _polygon(24, 1),
    _polygon(3, 1.45),
    _polygon(4, 1.25, turn=0.5),
    _polygon(4, 1.3),
    _polygon(3, 1.45, turn=0.5),
    _polygon(10, 1.5, 0.7),
)
_MOST_TONES = len(SHAPES) * len(_CLASS_COLOURS)


@dataclass(frozen=True)
class Mark:
    label: str
    colour: str
    shape: int = 0


@dataclass(frozen=True)
class Palette:
    title: str
    marks: list[Mark]
    key: Array
    """Each class's tone; or, where `banded`, the amounts at which one band ends and the next begins."""
    banded: bool = False

    @classmethod
    def of(cls, model: Model) -> "Palette":
        """Without a target, the two classes are the ordinary rows and the outliers."""
        if model.target is None:
            return cls("", [Mark("row", _CLASS_COLOURS[0]), Mark("outlier", _CLASS_COLOURS[1], 1)], np.arange(2))
        target, table, values = model.pollster.target, model.request.table, targets(model, model.decided.rows)
        if target.task == "regress":
            return cls._of_amounts(short(target.name), values)
        codes, labels = target.in_label_order(table), target.labels(table)
        if crowded := len(codes) > _MOST_TONES:
            codes = codes[np.isin(codes, np.argsort(-np.bincount(values), kind="stable")[: _MOST_TONES - 1])]
        by_code = np.full(len(labels), len(codes))
        by_code[codes] = np.arange(len(codes))
        names = [*map(short, labels[codes]), *["any other"] * crowded]
        shapes = [tone % len(SHAPES) for tone in range(len(names))]
        if {name.lower() for name in names} <= set(_SHAPE_NAMES):  # A square drawn as a triangle would mislead.
            shapes = [_SHAPE_NAMES.index(name.lower()) for name in names]
        marks = list(map(Mark, names, cycle(_CLASS_COLOURS), shapes))
        return cls(short(target.name), marks, by_code)

    @classmethod
    def _of_amounts(cls, title: str, values: Array) -> "Palette":
        """Bands of about equally many rows, so that a few huge values do not use up the scale."""
        edges = np.quantile(values, np.linspace(0, 1, len(_AMOUNT_COLOURS) + 1)[1:-1], method="nearest")
        step = 10 ** np.floor(np.log10(np.diff(np.unique(edges)).min(initial=np.ptp(edges) or np.ptp(values) or 1)))
        edges = np.unique((edges / step).round() * step)
        edges = edges[(values.min() < edges) & (edges <= values.max())]
        texts = [amount(edge, 8) for edge in edges]
        names = ["all"]
        if texts:
            names = [f"under {texts[0]}", *map(" to ".join, pairwise(texts)), f"{texts[-1]} or more"]
        colours = np.linspace(0, len(_AMOUNT_COLOURS) - 1, len(names)).round().astype(int)
        marks = [Mark(name, _AMOUNT_COLOURS[at]) for name, at in zip(names, colours, strict=True)]
        return cls(title, marks, edges, banded=True)

    def tones(self, values: Array) -> Array:
        """For class codes, or amounts."""
        return np.searchsorted(self.key, values, "right") if self.banded else self.key[values]


def targets(model: Model, rows: Array) -> Array:
    """The class codes or amounts of some known rows."""
    table = model.request.table
    return model.pollster.target.of_rows(table, rows, np.ones(len(table)), balance=False).values
