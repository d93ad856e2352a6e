"""Notes and progress bars, on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from nearkin.feedback import Advance, log, showing_progress
from nearkin.wording import lines

_PATIENCE = 0.7  # Seconds of work before a bar is worth showing.


def say(text: str) -> None:
    print(lines([text]), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _Bars:
    """One bar for each piece of work under way, from when it has gone on for a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._display: Any = None

    @contextmanager
    def __call__(self, description: str, total: int) -> Iterator[Advance]:
        started, done, task = time.monotonic(), 0, None

        def advance(units: int) -> None:
            nonlocal done, task
            with self._lock:
                done += units
                if task is None and done < total and time.monotonic() - started > _PATIENCE:
                    task = self._started().add_task(description, total=total)
                if task is not None:
                    self._display.update(task, completed=done)

        try:
            yield advance
        finally:
            with self._lock:
                if task is not None:
                    self._display.remove_task(task)
                    if not self._display.tasks:
                        self._display.stop()

    def _started(self) -> Any:
        from rich.console import Console
        from rich.progress import Progress

        self._display = self._display or Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._display.start()
        return self._display


@contextmanager
def reporting() -> Iterator[None]:
    handler, level = _Notes(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with showing_progress(_Bars()) if sys.stderr.isatty() else nullcontext():
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
