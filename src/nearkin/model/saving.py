"""A model as JSON settings and arrays. docs/file-format.md describes it.

The records below and their fields are the file format: renaming one needs a new format version and a migration.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from nearkin import store
from nearkin.answers import Rule, Trust
from nearkin.atomic import PathLike
from nearkin.errors import NearkinError
from nearkin.learn import Choice
from nearkin.model.fitting import Fit
from nearkin.model.request import Request
from nearkin.model.target import Target
from nearkin.options import Options
from nearkin.space import Array, Column, FixedSpace, LearnedSpace, Metric
from nearkin.space.gower import Gower, Ranged
from nearkin.space.learned import Link
from nearkin.space.parts import OneHot, Scaled
from nearkin.space.places import Dial, Kilometres, Partner, Place
from nearkin.space.slots import Knots, Levels
from nearkin.space.text import Grams
from nearkin.tables import Table, from_bytes, to_bytes

_PLAIN = {str, int, float, bool, type(None)}
_PARTS = (Scaled, OneHot, Grams, Place, Partner, Dial, Ranged, Knots, Levels, Link)
_SPACES = (Column, Metric, Kilometres, Gower, FixedSpace, LearnedSpace, *_PARTS)
_RECORDS = {record.__name__: record for record in (Request, Options, Fit, Target, Choice, Rule, Trust, *_SPACES)}
_FIELDS = {record: [part.name for part in fields(record)] for record in _RECORDS.values()}


def save(path: PathLike, request: Request, fit: Fit, notes: list[str]) -> None:
    arrays: dict[str, Array] = {}

    def packed(value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if type(value) in _FIELDS:
            return {type(value).__name__: {name: packed(getattr(value, name)) for name in _FIELDS[type(value)]}}
        if isinstance(value, np.ndarray | Table):
            arrays[name := str(len(arrays))] = to_bytes(value) if isinstance(value, Table) else value
            return {"table" if isinstance(value, Table) else "array": name}
        if isinstance(value, Mapping):
            return {"dict": {name: packed(item) for name, item in value.items()}}
        if isinstance(value, Sequence) and not isinstance(value, str):
            return list(map(packed, value))
        if callable(value):
            raise NearkinError("A model whose metric is a function cannot be saved, since a saved file holds no code.")
        return value.item() if isinstance(value, np.generic) else value

    request = replace(request, options=replace(request.options, threads=None))
    store.save(path, "model", {"request": packed(request), "fit": packed(fit), "notes": notes}, arrays)


def restore(saved: store.Saved, path: PathLike) -> tuple[Request, Fit, list[str]]:
    def unpacked(value: Any, field: str = "") -> Any:
        if type(value) is not dict:
            return list(map(unpacked, value)) if type(value) is list else value
        ((kind, content),) = value.items()
        if kind == "table":
            return from_bytes(saved.arrays[content])
        if kind == "array":  # Only those as long as the table stay mapped.
            return saved.arrays[content] if field in ("rows", "twins") else saved.arrays[content].copy()
        parts = {name: unpacked(part, name) for name, part in content.items()}
        return parts if kind == "dict" else _RECORDS[kind](**parts)

    try:
        request, fit, notes = (unpacked(saved.settings[part]) for part in ("request", "fit", "notes"))
        if not (isinstance(request, Request) and isinstance(fit, Fit)):
            raise TypeError("it holds other records")
        return request, fit, notes
    except NearkinError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise NearkinError(f"{path} is not a model that nearkin can read: {error}. Fit and save it again.") from error
