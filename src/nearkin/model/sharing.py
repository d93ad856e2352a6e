"""New rows answered on the workers, each of which gets its own copy of the model."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nearkin import workers
from nearkin.feedback import Totals, collecting, holding_back, pass_on
from nearkin.model.streaming import Answer, Result
from nearkin.tables import Table

if TYPE_CHECKING:
    from nearkin.model.model import Model


def _for_workers(model: "Model") -> "Model":
    """Dask has a thread for each core already, so a task takes one unless the user says otherwise."""
    options = replace(model.request.options, threads=model.request.options.threads or 1)
    return type(model)(replace(model.request, options=options), model.decided, [])


def over_partitions(model: "Model", new: Any, method: str, options: dict[str, Any], meta: Any) -> Any:
    import dask

    job = dask.delayed((_for_workers(model), method, options), traverse=False)
    return new.map_partitions(_answer_partition, job, meta=meta)


def _answer_partition(part: Any, job: tuple["Model", str, dict[str, Any]]) -> Any:
    model, method, options = job
    with collecting(mute=True):
        return getattr(model, method)(part, **options)


def on_workers(answer: Answer, model: "Model", tables: Iterable[Table]) -> Iterator[Result]:
    """Results in order, with only enough pieces under way to keep the workers busy."""
    client = workers.current_client()
    held, most = client.submit(_for_workers, model, pure=False), 2 * len(workers.places(client))
    under_way: deque[Any] = deque()

    def finished() -> Result:
        result, notes = under_way.popleft().result()
        pass_on(notes)
        return result

    for table in tables:
        under_way.append(client.submit(_answer_piece, answer, held, table, pure=False))
        if len(under_way) > most:
            yield finished()
    while under_way:
        yield finished()


def _answer_piece(answer: Answer, model: "Model", table: Table) -> tuple[Result, Totals]:
    with holding_back() as notes:
        return answer(model, table), notes
