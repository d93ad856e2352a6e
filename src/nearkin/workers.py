"""Dask's workers, which hold shards of the known rows. Dask itself is imported only once it is asked for."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from nearkin.errors import NearkinError
from nearkin.extras import require

# New rows travel inside their task, so that no lost worker takes them along. Dask frowns on a task above 10 MB.
MESSAGE_BYTES = 8 << 20


def is_dask(value: object) -> bool:
    return "dask" in sys.modules and hasattr(type(value), "__dask_graph__")


def connected() -> Any:
    """The current Dask client, or None. None is ever started here: Dask's default listens on every interface."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def current_client() -> Any:
    require("dask", "distributed")
    if (client := connected()) is None:
        raise NearkinError(
            "A Dask array or frame is worked on by a cluster, and there is no Dask client. Connect one first, with "
            "distributed.Client(ADDRESS), or bring the data here with .compute()."
        )
    return client


@contextmanager
def connection(address: str) -> Iterator[None]:
    """Make the scheduler at this address the current one."""
    require("dask", "distributed")
    if not address.strip():  # Dask would start a cluster of its own.
        raise NearkinError("--cluster needs the scheduler's address, such as tcp://10.0.0.5:8786.")
    import dask
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise NearkinError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        yield


def places(client: Any) -> list[str]:
    """Each worker's address, once for each of its threads, and in turns."""
    if not client.nthreads():
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise NearkinError("The cluster has had no worker for a minute. Start one with `dask worker`.") from error
    threads = client.nthreads()
    return [address for turn in range(max(threads.values())) for address in sorted(threads) if threads[address] > turn]


def spread(client: Any, build: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Any]:
    """Build shards on the workers in turn, as futures. Dask builds one again elsewhere if its worker is lost.

    Dask would also give a queued build to an idle worker, and the shard would stay there. So no build is left to queue:
    they begin once their arguments are ready, one for each thread at a time.
    """
    from distributed import futures_of

    every, turns, built = list(arguments), places(client), []
    awaited = futures_of(every)
    for start in range(0, len(every), len(turns)):
        for future in awaited:
            future.exception()  # Waits. Any fault is raised when the shard is first asked.
        awaited = [
            client.submit(build, *own, workers=[place], allow_other_workers=True, pure=False)
            for own, place in zip(every[start:], turns, strict=False)
        ]
        built += awaited
    return built


def ask(client: Any, question: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Any]:
    """The answers of all at once. Dask runs each where the shard among its arguments lies."""
    from distributed.client import ClosedClientError

    try:
        return list(client.gather([client.submit(question, *own, pure=False) for own in arguments]))
    except (ClosedClientError, CancelledError) as error:
        raise NearkinError(
            "The known rows were on a Dask cluster, and its client has been closed or restarted. Connect one, and "
            "make the index or model again."
        ) from error
