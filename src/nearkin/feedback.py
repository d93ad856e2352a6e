"""What nearkin says while it works: notes on what it decided, and progress on long work.

Notes go to the "nearkin" logger. Progress goes nowhere unless a face, such as the command line, shows it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]

log = logging.getLogger("nearkin")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_muted: ContextVar[bool] = ContextVar("muted", default=False)
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def note(text: str, *, warn: bool = False) -> None:
    """Tell the user of a decision. Python shows a warning by default, so keep `warn` for what may need action."""
    if (collected := _collected.get()) is not None:
        collected.append(text)
    if not _muted.get():
        log.log(logging.WARNING if warn else logging.INFO, text)


@contextmanager
def _holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def collecting(*, mute: bool = False) -> Iterator[list[str]]:
    """Gather the notes made inside. Mute the inner runs of a job, which would repeat themselves."""
    notes: list[str] = []
    with _holding(_collected, notes), _holding(_muted, mute or _muted.get()):
        yield notes


def progress(description: str, total: int) -> AbstractContextManager[Advance]:
    """Announce `total` units of work; the function given back counts units as done, from any thread."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda done: None)


def showing_progress(display: Display) -> AbstractContextManager[None]:
    return _holding(_display, display)
