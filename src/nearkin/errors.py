"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class NearkinError(ValueError):
    """Bad input. The message names the file, column and value at fault, and the way out."""


def meant(wanted: str, names: Iterable[str]) -> str:
    """A question that gives the name that was probably meant, or nothing."""
    folded = {name.casefold(): name for name in names}
    close = get_close_matches(wanted.casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else ""


def suggest(wanted: str, names: Iterable[str]) -> str:
    """A sentence to end an error with: the name that was probably meant, else the names there are."""
    names = list(names)
    listed = ", ".join(map(repr, names[:12]))
    return meant(wanted, names) or f"Choose from {listed}{', ...' if len(names) > 12 else ''}."
