"""Which rows a user means: those to answer for, and what a neighbour must be besides near."""

import hashlib
import operator
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.answers.sieve import Match, Sieve
from nearkin.errors import NearkinError, suggest
from nearkin.feedback import collecting, note
from nearkin.model.request import resolved
from nearkin.space import Array, Column
from nearkin.tables import Table, load_table, match_levels
from nearkin.wording import counted

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class Filters:
    where: Any = None
    """Which known rows: a condition such as "price < 300000", a dict of allowed values, a Polars expression, a
    boolean for each row, or a list of these, which must all hold."""
    same: str | Sequence[str] | None = None
    """Columns in which a neighbour must have the row's own value. An empty cell is a value like any other."""
    different: str | Sequence[str] | None = None
    """Columns in which it must have another."""
    max_distance: float | None = None

    def __post_init__(self) -> None:
        most = self.max_distance
        if most is not None and (isinstance(most, bool) or not isinstance(most, Real) or not float(most) >= 0):
            raise NearkinError(f"max_distance must be a number from 0 up, not {most!r}.")

    def __bool__(self) -> bool:
        return any(given is not None for given in vars(self).values())

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Filters":
        for name in keywords.keys() - cls.__annotations__:
            raise NearkinError(f"There is no filter {name!r}. {suggest(name, cls.__annotations__)}")
        return cls(**keywords)

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Move the filters out of some other keywords."""
        return {name: keywords.pop(name) for name in cls.__annotations__ if name in keywords}

    @property
    def key(self) -> object:
        """The same for equal filters, where they can be compared."""
        try:
            return hashlib.sha256(pickle.dumps(self)).digest()
        except Exception:  # An expression may hold any function.
            return object()

    @property
    def is_row_by_row(self) -> bool:
        """Whether `where` can be settled for some of the known rows, without the others."""
        return self.where is None or all(
            each.meta.is_row_separable() if isinstance(each, pl.Expr) else isinstance(each, str | Mapping)
            for each in _conditions(self.where)
        )

    def sieve(self, known: Table, new: Table | None) -> Sieve:
        """For all the rows of `known`, asked about by those of `new`, or else by themselves."""
        matches = [
            Match(*_keys(name, known, new), same)
            for names, same in ((self.same, True), (self.different, False))
            for name in named(known, names)
        ]
        allowed = None if self.where is None else _all_of(known, (_allowed(c, known) for c in _conditions(self.where)))
        return Sieve(allowed, matches, np.inf if self.max_distance is None else float(self.max_distance))


def numbered(rows: Any, size: int) -> Array:
    """The rows meant by numbers, a slice or a mask."""
    wanted = np.arange(size)[rows] if isinstance(rows, slice) else np.array(rows, ndmin=1)
    if wanted.dtype == bool and wanted.shape == (size,):
        return np.flatnonzero(wanted)
    if wanted.ndim > 1 or (len(wanted) and wanted.dtype.kind not in "iu"):
        raise NearkinError(f"rows must be row numbers, a slice, or {size:,} booleans, not {rows!r:.60}.")
    wanted = wanted.astype(int)
    if len(outside := wanted[(wanted < 0) | (wanted >= size)]):
        raise NearkinError(f"There is no row {outside[0]}: there are {counted(size, 'row')}, counted from 0.")
    return wanted


def named(table: Table, names: Any) -> list[str]:
    """The columns meant by one name, several or none. Those of an array have numbers for names."""
    return [] if names is None else resolved(table, list(map(str, _several(names))))


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _keys(name: str, known: Table, new: Table | None) -> tuple[Array, Array]:
    """A number for each value, among the known rows and among the rows asked."""
    column = Column(name, "category")
    keys = column.codes(known.frame, levels := column.levels(known.frame))
    if new is None:
        return keys, keys
    new.require([name])
    return keys, column.codes(new.frame, levels)


def _conditions(where: Any) -> list[Any]:
    """A list holds conditions, unless it is itself a mask."""
    if isinstance(where, list | tuple) and (not where or any(isinstance(each, Iterable | pl.Expr) for each in where)):
        return [condition for each in where for condition in _conditions(each)]
    return [where]


def _all_of(table: Table, masks: Iterable[Array]) -> Array:
    return np.logical_and.reduce([np.ones(len(table), bool), *masks])


def _allowed(where: Any, table: Table) -> Array:
    if isinstance(where, str):
        if not (found := _CONDITION.fullmatch(where.strip())):
            raise NearkinError(f"{where!r} is not a condition. Write COLUMN=VALUE, or with !=, <, <=, > or >=.")
        name, sign, value = found.groups()
        quoted = len(value) > 1 and value[0] == value[-1] in "'\""
        return _meeting(table, name, sign, [value[1:-1]] if quoted else [value or None])
    if isinstance(where, Mapping):
        return _all_of(table, (_meeting(table, name, "=", _several(value)) for name, value in where.items()))
    return _mask(where, table)


def _mask(where: Any, table: Table) -> Array:
    if isinstance(where, pl.Expr):
        try:
            where = table.frame.select(where).to_series()
        except pl.exceptions.PolarsError as error:
            raise NearkinError(f"The condition cannot be used on {table.name}: {error}") from error
    if hasattr(where, "reindex") and where.ndim == 1:  # As in pandas, a mask goes by its labels, and NA is false.
        if table.index is not None and where.index.is_unique and table.index.isin(where.index).all():
            where = where.reindex(table.index)
        if where.dtype.kind == "b":
            where = where.to_numpy(bool, na_value=False)
    mask = np.asarray(where.fill_null(False) if isinstance(where, pl.Series) else where)
    if mask.dtype != bool or mask.shape != (len(table),):
        raise NearkinError(
            f'where must be a condition such as "price < 300000", or {len(table):,} booleans, one for each known row.'
        )
    return mask


def _meeting(table: Table, name: str, sign: str, values: list[Any]) -> Array:
    """The values are read as cells of the column would be. A gap meets no comparison."""
    table.require([name := table.resolve(name)])
    cells = table.frame[name]
    with collecting(mute=True):
        read = load_table({name: values or [None]}, formats={name: table.formats[name]})
    if "doubt" in (form := read.formats[name]) or "strays" in form:
        kind = "level" if isinstance(cells.dtype, pl.Enum) else table.formats[name]["kind"]
        raise NearkinError(f"Column {name!r} in {table.name} cannot be compared with {values}: give a plain {kind}.")
    wanted = read.frame[name][: len(values)]
    if cells.dtype == pl.Float32:  # Its 0.1 is not a double's.
        wanted = wanted.cast(pl.Float32)
    elif cells.dtype.is_temporal() and (zone := getattr(table.cells[name].dtype, "time_zone", None)):
        wanted = wanted if "zone" in form else _in_utc(wanted, zone)
    if sign in _COMPARISONS:
        if cells.dtype == pl.String or wanted.has_nulls():
            raise NearkinError(
                f"{name!r} {sign} {values[0]!r} needs a number, a date or an ordered level on each side."
            )
        return _COMPARISONS[sign](cells, wanted).fill_null(False).to_numpy()
    if cells.dtype == pl.String:
        levels = cells.drop_nulls().unique(maintain_order=True).to_list()
        with collecting(mute=True):
            wanted = match_levels(wanted, levels)
        for value in sorted(set(wanted.drop_nulls()) - set(levels))[:1]:
            note(f"No row of {table.name} has {value!r} in {name!r}. {suggest(value, levels[:1000])}", warn=True)
    elif cells.dtype != wanted.dtype:  # Whole numbers against fractions, or dates against times.
        both = pl.concat([cells.to_frame(), wanted.to_frame()], how="vertical_relaxed").to_series()
        cells, wanted = both[: len(cells)], both[len(cells) :]
    return cells.is_in(wanted.implode(), nulls_equal=True).to_numpy() != (sign == "!=")


def _in_utc(times: pl.Series, zone: str) -> pl.Series:
    """Times on that zone's clocks, as a table holds them."""
    local = times.cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
