"""What nearkin says while it works: notes on what it decided, and progress on long work.

Notes go to the "nearkin" logger. Progress goes nowhere unless a face, such as the command line, shows it.
"""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]
Totals = dict[Hashable, tuple[Any, Callable[[Any], str], bool]]

log = logging.getLogger("nearkin")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_muted: ContextVar[bool] = ContextVar("muted", default=False)
_totals: ContextVar[Totals | None] = ContextVar("totals", default=None)
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def note(text: str, *, warn: bool = False) -> None:
    """Tell the user of a decision. Python shows a warning by default, so keep `warn` for what may need action."""
    if _totals.get() is not None:
        note_first(text, text, warn=warn)
        return
    if (collected := _collected.get()) is not None:
        collected.append(text)
    if not _muted.get():
        log.log(logging.WARNING if warn else logging.INFO, text)


def note_total(topic: Hashable, amount: Any, wording: Callable[[Any], str], *, warn: bool = False) -> None:
    """A note on an amount. Inside `summing`, a topic is told of once, in its first wording, with the amounts added."""
    if (totals := _totals.get()) is None:
        note(wording(amount), warn=warn)
    elif topic in totals:
        total, wording, warned = totals[topic]
        totals[topic] = total + amount, wording, warn or warned
    else:
        totals[topic] = amount, wording, warn


def note_first(topic: Hashable, text: str, *, warn: bool = False) -> None:
    """A note that gives an example. Inside `summing`, only a topic's first is said."""
    note_total(topic, 0, lambda _: text, warn=warn)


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
    with _holding(_collected, notes), _holding(_muted, mute or _muted.get()), _holding(_totals, None):
        yield notes


@contextmanager
def summing() -> Iterator[None]:
    """For work that is done in pieces: hold the notes back, and say each once when it has all gone well."""
    with holding_back() as totals:
        yield
    pass_on(totals)


@contextmanager
def holding_back() -> Iterator[Totals]:
    totals: Totals = {}
    with _holding(_totals, totals):
        yield totals


def pass_on(totals: Totals) -> None:
    for topic, (amount, wording, warn) in totals.items():
        note_total(topic, amount, wording, warn=warn)


def progress(description: str, total: int) -> AbstractContextManager[Advance]:
    """Announce `total` units of work; the function given back counts units as done, from any thread."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda done: None)


def showing_progress(display: Display) -> AbstractContextManager[None]:
    return _holding(_display, display)
