"""The two ways to come by a model."""

from dataclasses import replace
from typing import Any

from nearkin import store, workers
from nearkin.atomic import PathLike
from nearkin.feedback import collecting
from nearkin.model import saving
from nearkin.model.model import Model, request_for
from nearkin.model.request import is_path
from nearkin.search import Index
from nearkin.tables.files import parquet_parts


def fit(table: Any, target: Any = None, **options: Any) -> Model:
    """Work out what "near" means in a table, and how its rows should vote.

    `table` is a path, a pandas, Polars or Arrow frame, a list of dicts, a 2-D array, or a model to fit again.
    `target` is a column's name or an array; without one the model still finds neighbours. `options` are those of
    `nearkin.options.Options`, and for a file those of `read`.

    A Dask frame stays on the cluster, as does a folder of Parquet files if a Dask client is connected.
    """
    with collecting() as notes:
        if workers.is_dask(table) or (workers.connected() and is_path(table) and parquet_parts(table)):
            workers.current_client()
            from nearkin.model.cluster.fitting import fit_on_cluster  # It imports Dask.

            return fit_on_cluster(table, target, options, notes)
        return Model.of(request_for(table, target, options), notes)


def load(path: PathLike, *, threads: int | None = None, mapped: bool | None = None) -> Any:
    """Open a saved `Model` or `Index`. Nothing in the file is run.

    From a large file, the rows stay on disk, as memory maps, unless `mapped` says otherwise.
    """
    saved = store.load(path, mapped)
    if saved.kind == "index":
        return Index.restore(saved, threads)
    request, decided, notes = saving.restore(saved, path)
    return Model(replace(request, options=replace(request.options, threads=threads)), decided, notes)
