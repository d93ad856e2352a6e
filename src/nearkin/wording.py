"""Results in words and plain tables, the same in Python, on a terminal and in a notebook."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from math import floor, isfinite, log10
from typing import Any, NamedTuple

_WIDEST_CELL = 40
# Control codes, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Grid(NamedTuple):
    """A small table for reading. Its cells are values of any type."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    footer: str = ""


class Readable(ABC):
    """A result that prints as paragraphs and tables."""

    @abstractmethod
    def blocks(self) -> Iterator[str | Grid]: ...

    def __repr__(self) -> str:
        return lines(self.blocks())

    def _repr_html_(self) -> str:
        return markup(self.blocks())


def figure(value: Any, digits: int = 4) -> str:
    """A value for reading: a float to so many significant digits, but never with its whole part rounded."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not isfinite(value) or not 1e-5 < abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    text = f"{value:.{max(0, digits - 1 - floor(log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """With more digits where fewer would round to none or all."""
    nearest_end = min(share, 1 - share)
    decimals = 0 if nearest_end >= 0.01 or nearest_end < 5e-5 else 1 if nearest_end >= 0.001 else 2
    return f"{share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Text that a terminal shows rather than obeys: control codes are spelt out, as in Python."""
    return _UNPRINTABLE.sub(lambda code: ascii(code[0])[1:-1], text)


def lines(blocks: Iterable[str | Grid]) -> str:
    """Paragraphs and tables as text that can do nothing to a terminal."""
    return "\n\n".join(printable(block) if isinstance(block, str) else _drawn(block) for block in blocks)


def _drawn(grid: Grid) -> str:
    from rich.cells import cell_len

    def cell(value: Any) -> str:
        text = printable(figure(value))
        return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."

    columns = []
    for name, *values in zip(grid.header, *grid.rows, strict=True):
        texts = [cell(name), *map(cell, values)]
        width, numeric = max(map(cell_len, texts)), all(_is_figure(text) for text in texts[1:] if text)
        pads = [" " * (width - cell_len(text)) for text in texts]
        columns.append([pad + text if numeric else text + pad for text, pad in zip(texts, pads, strict=True)])
    body = ["  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join(filter(None, [printable(grid.title), *body, grid.footer and "  " + printable(grid.footer)]))


def markup(blocks: Iterable[str | Grid]) -> str:
    """Paragraphs and tables as HTML for a notebook, in the notebook's own colours."""
    parts = (f"<p>{_escaped(block)}</p>" if isinstance(block, str) else _table(block) for block in blocks)
    # The classes keep MathJax from reading the text between two prices as a formula.
    return f'<div class="nearkin tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(grid: Grid) -> str:
    rows = [list(map(_escaped, row)) for row in (grid.header, *grid.rows)]
    numeric = [all(_is_figure(text) for text in column[1:] if text) for column in zip(*rows, strict=True)]

    def line(texts: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if right else "left"}">{text}</{tag}>'
            for text, right in zip(texts, numeric, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    title = grid.title and f'<p style="margin:1em 0 .3em"><b>{_escaped(grid.title)}</b></p>'
    body = f"<thead>{line(rows[0], 'th')}</thead><tbody>{''.join(line(row, 'td') for row in rows[1:])}</tbody>"
    footer = grid.footer and f'<p style="margin:0;opacity:.75">{_escaped(grid.footer)}</p>'
    return f'{title}<table style="margin:0;font-variant-numeric:tabular-nums">{body}</table>{footer}'


def _escaped(value: Any) -> str:
    return escape(figure(value))


def _is_figure(text: str) -> bool:
    return text.lstrip("-+.")[:1].isdigit()
