"""Text as its character pairs and triples, so that a name with a typo lies near the original.

Each n-gram is hashed to one of a fixed number of coordinates, with a sign, and a cell's vector has length 1. Two
unrelated texts are then about as far apart as two levels of a category.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.jit import kernel
from nearkin.space.columns import Array, Column, spelled
from nearkin.space.parts import Block

_BUCKETS = 2**15  # For counting how common each n-gram is.
_RARE = 1 / 50  # An n-gram in up to this share of the cells has full weight. "@gmail" and "Street" have less.
_LONGEST = 2000  # Characters of a cell that count.
_LETTERS = r"\p{L}\p{N}\p{M}\p{So}"
# Letters that neither lowering nor decomposing brings to the plain ones that people type for them.
_UNACCENTED = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "ς": "\u03c3"}
_AT_ONCE = 2**16  # Characters, whose hashes stay in the processor's cache.
_PLAIN = pl.concat_str(
    pl.lit(" "),
    pl.col("text")
    .str.slice(0, _LONGEST)
    .str.normalize("NFKD")
    .str.to_lowercase()
    .str.replace_many(_UNACCENTED)
    .str.replace_all("[\u0300-\u036f'\u2019]", "")
    .str.replace_all(f"[^{_LETTERS}]{{2,}}|[^ {_LETTERS}]", " ")
    .str.strip_chars()
    .str.replace_all(r"(\d) (\d)", "${1}${2}"),
    pl.lit(" "),
).fill_null("")


def text_width(rows: int, columns: int) -> int:
    """Coordinates for each text column. More make fewer chance collisions, but cost time and memory in a big table."""
    return int(np.clip(np.clip(24_000_000 // max(rows, 1), 160, 1024) // max(columns, 1) // 8 * 8, 16, 256))


@dataclass(frozen=True)
class Grams:
    """A gap lies at the origin, one step off to the side, and so as far from any text as an unrelated one."""

    column: Column
    width: int
    rarity: Array
    """The weight of the n-grams in each bucket."""
    has_gaps: bool

    @classmethod
    def fit(cls, column: Column, frame: pl.DataFrame, width: int) -> "Grams":
        cells, counts = frame[column.name], np.zeros(_BUCKETS)
        for _, _, hashes in _grams(cells):
            counts += np.bincount(hashes & (_BUCKETS - 1), minlength=_BUCKETS)
        shares = counts.clip(1) / (cells.count() + 2 / _RARE)  # In a small table, a few repeats prove nothing.
        rarity = (np.log(shares) / np.log(_RARE)).clip(0.1, 1)
        return cls(column, width, rarity.astype(np.float32), cells.has_nulls())

    @property
    def names(self) -> list[str]:
        name = self.column.name
        return [*(f"{name} [{place + 1}]" for place in range(self.width)), *[f"{name} is missing"] * self.has_gaps]

    @property
    def gap(self) -> int | None:
        return self.width if self.has_gaps else None

    def encode(self, frame: pl.DataFrame) -> Block:
        cells, weight = frame[self.column.name], float(self.column.weight)
        vectors, rarity = np.empty((len(cells), self.width), np.float32), np.array(self.rarity)
        for rows, ends, hashes in _grams(cells):
            _add_grams(hashes, ends, rarity, weight, np.empty(self.width), vectors[rows])
        vectors = vectors.T
        gaps = cells.is_null().to_numpy() * weight
        if self.has_gaps:
            return Block([slice(self.width), self.width], [vectors, gaps])
        return Block([slice(self.width)], [vectors], gaps if gaps.any() else None)

    def widened(self, frame: pl.DataFrame) -> "Grams":
        return replace(self, has_gaps=self.has_gaps or frame[self.column.name].has_nulls())


def without_fillers(cells: pl.Series) -> pl.Series:
    """A cell of only punctuation, such as "-", is how many people write a gap."""
    return cells.set(~cells.str.contains(f"[{_LETTERS}]"), None) if cells.dtype == pl.String else cells


def _plain(cells: pl.Series) -> pl.Series:
    """Without case, accents and punctuation, and between spaces. (555) 123-4567 is 5551234567, and a gap is empty."""
    return spelled(cells).to_frame("text").select(_PLAIN).to_series()


def _grams(cells: pl.Series) -> Iterator[tuple[slice, Array, Array]]:
    """For each run of rows: the run, where each row's n-grams end, and their hashes."""
    text = _plain(cells)
    lengths = text.str.len_chars().to_numpy().astype(np.int64)
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(lengths) // _AT_ONCE)) + 1).tolist(), len(text)]
    for rows in map(slice, edges, edges[1:]):
        letters = np.frombuffer("".join(text[rows].to_list()).encode("utf-32-le"), np.uint32)
        counts = (2 * lengths[rows] - 3).clip(0)
        _hash_grams(letters, lengths[rows], hashes := np.empty(counts.sum(), np.int64))
        yield rows, np.cumsum(counts), hashes


@kernel
def _hash_grams(letters: Array, lengths: Array, hashes: Array) -> None:
    """Each text's pairs, then its triples, in 32 bits. The hash is part of the file format."""
    start = filled = 0
    for length in lengths:
        for size in range(2, 4):
            for first in range(start, start + length - size + 1):
                key = np.uint64(0)
                for place in range(first, first + size):
                    key = key << np.uint64(21) | letters[place]
                key *= np.uint64(0x9E3779B97F4A7C15)
                hashes[filled] = (key ^ key >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
                filled += 1
        start += length


@kernel
def _add_grams(hashes: Array, ends: Array, rarity: Array, length: float, sums: Array, vectors: Array) -> None:
    """A hash's low bits are its bucket and its sign, and its high bits its coordinate."""
    for row in range(len(ends)):
        sums[:], square = 0, 0.0
        for bits in hashes[ends[row - 1] if row else 0 : ends[row]]:
            sums[(bits >> 16) * len(sums) >> 16] += rarity[bits & (_BUCKETS - 1)] * (1 - (bits >> 14 & 2))
        for total in sums:
            square += total * total
        scale = length / np.sqrt(square) if square else 0.0
        for place in range(len(sums)):
            vectors[row, place] = sums[place] * scale
