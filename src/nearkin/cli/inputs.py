"""A command's arguments as a model and rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import nearkin
from nearkin import store
from nearkin.errors import NearkinError
from nearkin.feedback import note
from nearkin.model.model import Model, request_for
from nearkin.model.streaming import Rows, rows_in
from nearkin.options import Options
from nearkin.search.thrift import thrift
from nearkin.tables import ReadOptions, Table


def saved_model(known: str, threads: int | None) -> Model | None:
    if not store.is_saved(known):
        return None
    if not isinstance(model := nearkin.load(known, threads=threads), Model):
        raise NearkinError(f"{known} is a saved Index of vectors, not a model of a table. Open it with nearkin.load.")
    return model


def source(known: str, flags: dict[str, Any]) -> Any:
    """KNOWN, as the library takes it."""
    return saved_model(known, flags["threads"]) or known


def open_model(known: str, target: str | None, flags: dict[str, Any]) -> Model:
    """Fit KNOWN, or load it. A saved model is fitted again if the flags ask for something that it is not."""
    thrift.one_job = True
    if (model := saved_model(known, flags["threads"])) is None:
        return nearkin.fit(known, target, **flags)
    saved, asked = (vars(r.options) | {"target": r.target} for r in (model.request, request_for(model, target, flags)))
    changed = [name for name in saved if saved[name] != asked[name] and name != "threads"]
    if not changed:
        return model
    note(f"Fitting the rows of {known} again, since --{changed[0].replace('_', '-')} differs from the saved model's.")
    return nearkin.fit(model, target, **flags)


def open_rows(
    model: Model, new: str | None, typed: dict[str, str] | None, sheet: str | None, flags: dict[str, Any]
) -> tuple[Model, Table | None]:
    """The model that answers, and the new rows; None where there are none but its own."""
    if new is not None and typed:
        raise NearkinError("Give either a file of new rows or --set, not both.")
    if typed:
        return model.asked({model.request.table.resolve(name): value for name, value in typed.items()})
    return model.asked(new, _reading(flags, sheet))


@contextmanager
def stream_rows(
    model: Model, new: str | None, typed: dict[str, str] | None, sheet: str | None, flags: dict[str, Any], output: Any
) -> Iterator[tuple[Model, Rows]]:
    """As `open_rows`, but a long file comes in pieces."""
    if new is None or typed:
        yield open_rows(model, new, typed, sheet, flags)
    else:
        with rows_in(model, new, _reading(flags, sheet), output) as rows:
            yield model, rows


def _reading(flags: dict[str, Any], sheet: str | None) -> ReadOptions:
    return replace(Options.split(flags)[1], sheet=sheet)
