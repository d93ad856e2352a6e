"""The one decorator for Numba kernels: no GIL, compiled once per machine, and never stale."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from nearkin.feedback import log

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, inline: bool | str = False, **options: Any) -> Any:
    """Compile `function` on first use. Division follows NumPy; other options, such as `fastmath`, are Numba's.

    `inline` leaves the inlining to LLVM, which is much quicker at it than Numba.
    """

    def decorate(function: Any) -> Any:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False, **options}
        dispatcher = numba.njit(forceinline=inline not in (False, "never"), **settings)(function)
        if not numba.config.DISABLE_JIT:
            dispatcher._cache = _Cache(function)
            dispatcher.get_call_template = partial(_without_literals, dispatcher.get_call_template)
        return dispatcher

    return decorate(function) if function else decorate


def is_compiled(function: Any) -> bool:
    """Whether a kernel has been compiled on this machine, so that calling it is unlikely to keep anyone waiting."""
    if function.overloads:
        return True
    with global_compiler_lock:
        return bool(function._cache.is_filled)


def _without_literals(typing: Any, arguments: Any, keywords: Any) -> Any:
    """Numba would compile another copy of a kernel for each constant that other kernels pass to it."""
    return typing(tuple(map(numba.types.unliteral, arguments)), keywords)


class _Cache(NullCache):  # type: ignore[misc]
    """Numba's cache on disk, opened at first use, and stamped with everything that the kernel is made from."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @cached_property
    def _disk(self) -> Any:
        try:
            disk = FunctionCache(self._function)
        except RuntimeError:  # No folder is writable, so each process compiles for itself.
            return None
        parts = sorted({_digest(__file__), *_ingredients(self._function, set())})
        stamp = hashlib.sha256("\n".join(parts).encode()).hexdigest()
        disk._cache_file = IndexDataCacheFile(disk.cache_path, disk._impl.filename_base, stamp)
        return disk

    @cached_property
    def is_filled(self) -> bool:
        return bool(self._disk and self._disk._cache_file._load_index())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first loads its whole compiler, and SciPy: a third of a second that finished code
        # does not need. Its runtime and the secret for hashing are enough.
        import_module("numba.cpython.hashing")
        rtsys.initialize(context)
        compiled = self._disk and self._disk._load_overload(signature, context)
        # Two processes that save at once can file one signature's code under another's name.
        if compiled and compiled.signature.args == tuple(signature):
            return compiled
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._disk:
            with suppress(OSError):  # A full disk costs only the next start.
                self._disk.save_overload(signature, compiled)


@cache
def _announce() -> None:
    """This is no note, since those are kept with a model and shown in its report."""
    log.info("Compiling for this machine. This takes a few seconds, once for each kind of job.")


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _ingredients(function: Any, seen: set[Any]) -> Iterator[str]:
    """The source file of `function`, the constants it reads, and the same for all it calls outside libraries."""
    seen.add(function)
    yield _digest(inspect.getfile(function))
    names = set(_names(function.__code__))
    scopes = [function.__globals__]
    scopes += [vars(module) for name in names if inspect.ismodule(module := scopes[0].get(name)) and _ours(module)]
    for name, value in ((name, scope[name]) for scope in scopes for name in names & scope.keys()):
        if isinstance(value, int | float | str | tuple):
            yield f"{name}={value!r}"
        elif inspect.isfunction(callee := inspect.unwrap(value)) and _ours(callee) and callee not in seen:
            yield from _ingredients(callee, seen)
        elif inspect.isclass(value) and _ours(value):
            yield _digest(inspect.getfile(value))


def _ours(thing: Any) -> bool:
    module = cast(str, thing.__name__ if inspect.ismodule(thing) else thing.__module__)
    return module.partition(".")[0] == __package__


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
