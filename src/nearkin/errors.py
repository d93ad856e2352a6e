"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class NearkinError(ValueError):
    """Bad input. The message names the file, column and value at fault, and the way out."""


def suggest(wanted: str, names: Iterable[str]) -> str:
    """A sentence to end an error with: the name that was probably meant, else the names there are."""
    names = list(names)
    folded = {name.casefold(): name for name in names}
    if close := get_close_matches(wanted.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    listed = ", ".join(map(repr, names[:12]))
    return f"Choose from {listed}{', ...' if len(names) > 12 else ''}."
