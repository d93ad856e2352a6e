"""Work shared among threads. Kernels release the GIL, so plain threads are enough."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from nearkin.errors import NearkinError

Item = TypeVar("Item")
Result = TypeVar("Result")


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and (isinstance(threads, bool) or not isinstance(threads, Integral) or threads < 1):
        raise NearkinError(f"threads must be a whole number from 1 up, not {threads!r}. Leave it out to use them all.")
    return threads


def usable(threads: int | None) -> int:
    """How many threads to run: as many as were asked for, up to the processors that this process may use."""
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(checked_threads(threads) or processors), processors)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`function` of each item, in order, on at most `threads` threads, of which the caller's is one.

    Ctrl-C is noticed between kernel calls, so keep those short. Nested calls divide the outer call's threads.
    """
    items = list(items)
    if outer := _enclosing.get():
        outer.raise_if_interrupted()
        threads = min(threads, outer.share)
    workers = min(threads, len(items))
    if workers <= 1 and not outer:
        return [function(item) for item in items]
    job = _Job(function, items, threads // max(workers, 1), outer)
    try:
        _shared.start([partial(copy_context().run, job.help) for _ in range(workers - 1)])
        job.work()
        return job.finish()
    except BaseException:
        job.interrupted = True
        raise


class ProcessLock:
    """A lock for each process, since one that is held at a fork stays held in the child."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())


class Once(Generic[Result]):
    """A result that is made when first asked for, by just one of the threads that ask."""

    def __init__(self, make: Callable[..., Result]) -> None:
        self._make = make
        self.result: Result | None = None
        self._lock = ProcessLock()

    def __call__(self, *arguments: Any) -> Result:
        if self.result is None:
            with self._lock():
                if self.result is None:
                    self.result = self._make(*arguments)
        return self.result


class _Job(Generic[Item, Result]):
    """Items that threads take in turn. The caller works too, and waits only for helpers that have begun, so a
    busy pool slows a job but cannot block it."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item], share: int, outer: Any) -> None:
        self.function, self.share, self.outer = function, share, outer
        self.waiting = list(enumerate(items))[::-1]
        self.results: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.helping: list[threading.Lock] = []
        self.interrupted = False

    def raise_if_interrupted(self) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        if self.outer:
            self.outer.raise_if_interrupted()

    def work(self, caught: type[BaseException] = Exception) -> None:
        token = _enclosing.set(self)
        try:
            while not self.errors:
                try:
                    place, item = self.waiting.pop()
                except IndexError:
                    return
                try:
                    self.raise_if_interrupted()
                    self.results[place] = self.function(item)
                except caught as error:
                    self.errors[place] = error
        finally:
            _enclosing.reset(token)

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helping.append(busy)
            with single_blas() if _shared.blas_holders and self.waiting else nullcontext():
                self.work(BaseException)

    def finish(self) -> list[Result]:
        for busy in self.helping:
            with busy:
                pass
        del self.function  # A helper that has yet to wake holds this job, and must not keep the caller's data alive.
        if self.errors:
            raise self.errors[min(self.errors)]  # The one that a single thread would have met.
        return self.results


class _Shared:
    """What all calls in a process share: the helper threads, and the hold on BLAS."""

    def __init__(self) -> None:
        self.blas_limit: Any = None
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's threads."""
        self.lock = threading.Lock()
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.helpers = self.blas_holders = 0

    def start(self, tasks: list[Any]) -> None:
        with self.lock:
            while self.helpers < len(tasks):
                threading.Thread(target=self.serve, name="nearkin", daemon=True).start()
                self.helpers += 1
        for task in tasks:
            self.tasks.put(task)

    def serve(self) -> None:
        while True:
            self.tasks.get()()


_enclosing: ContextVar[_Job[Any, Any] | None] = ContextVar("enclosing", default=None)
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


@cache
def _pools(with_scipy: bool) -> tuple[Any, Any]:
    """The thread pools whose limit holds for the process, and those whose limit holds only for the thread that sets it.

    An OpenBLAS built on OpenMP is of the second kind: limited by one thread and released by another, it would leave
    the first thread's OpenMP limited for good. Finding pools is slow: look again only once SciPy brings its own.
    """
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    libraries = pools.select(user_api="blas").info()
    own = [
        found for found in libraries if (found["internal_api"], found.get("threading_layer")) != ("openblas", "openmp")
    ]
    shared = pools.select(filepath=[found["filepath"] for found in own])
    return shared, pools.select(user_api="openmp" if len(own) < len(libraries) else [])


def _resize(pools: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """Set each pool's threads, and give what they were."""
    before = [(pool, pool.num_threads) for pool, _ in pools]
    for pool, threads in pools:
        # threadpoolctl heeds only the thread that last set OpenBLAS, but a hold may begin in one and end in another.
        release = getattr(pool, "clear_controlling_thread", lambda force: None)
        release(force=True)
        pool.set_num_threads(threads)
        release(force=True)
    return before


@contextmanager
def single_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that `threads` is a true cap and sums do not vary with it."""
    with _shared.lock:
        for_process, for_thread = _pools("scipy.linalg" in sys.modules)
        if not _shared.blas_limit:
            _shared.blas_limit = _resize([(pool, 1) for pool in for_process.lib_controllers])
        _shared.blas_holders += 1
    own = _resize([(pool, 1) for pool in for_thread.lib_controllers])
    try:
        yield
    finally:
        _resize(own)
        with _shared.lock:
            _shared.blas_holders = max(_shared.blas_holders - 1, 0)
            if _shared.blas_limit and not _shared.blas_holders:
                _resize(_shared.blas_limit)
                _shared.blas_limit = None
