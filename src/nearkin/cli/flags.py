"""The library's options as flags."""

import os
import re
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, TypeVar

import click

from nearkin.options import Options
from nearkin.read_options import ReadOptions

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def pairs(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    """NAME=VALUE flags as a dict."""
    parsed: dict[str, Any] = {}
    # A typed cell may hold anything. Elsewhere, a comma before another NAME= starts a new pair.
    for pair in given if flag.name == "typed" else (part for text in given for part in _several_pairs(text)):
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not COLUMN=VALUE.")
        if name in parsed:
            raise click.BadParameter(f"{name!r} is given twice.")
        parsed[name] = value
        if flag.name == "column_weights":
            parsed[name] = click.FLOAT(value, flag, context)
        elif flag.name == "kinds" and "," in value:
            parsed[name] = [level.strip() for level in value.split(",")]
    return parsed or None


def _several_pairs(text: str) -> list[str]:
    name, equals, rest = text.partition("=")
    first, *others = re.split(r",(?=[^,=]*[^,=<>!]=)", rest)
    return [name + equals + first, *others]


def _count(context: click.Context, flag: click.Parameter, given: str | None) -> Any:
    value = given if given in (None, "auto") else click.IntRange(min=1)(given, flag, context)
    if flag.name == "threads" and isinstance(value, int):
        os.environ["POLARS_MAX_THREADS"] = str(value)  # Polars reads this once, when it is imported.
    return value


def _connect(context: click.Context, flag: click.Parameter, address: str | None) -> bool:
    if address is not None:
        from nearkin.workers import connection

        context.with_resource(connection(address))
    return address is not None


_FORMS: dict[str, dict[str, Any]] = {
    "count": {"callback": _count, "metavar": "N"},
    "number": {"type": float, "metavar": "X"},
    "switch": {"is_flag": True},
    "names": {"multiple": True, "metavar": "COLUMN,...", "callback": lambda _, __, names: list(names) or None},
    "pairs": {"multiple": True, "metavar": "COLUMN=VALUE", "callback": pairs},
}


def _flag(option: Field[Any]) -> Any:
    settings = _FORMS.get(option.metadata["form"], {})
    if choices := option.metadata["choices"]:
        settings = {"type": click.Choice(choices, case_sensitive=False)}
    elif option.name == "metric":
        settings = {"type": str.lower, "metavar": "NAME"}
    return click.option(f"--{option.name.replace('_', '-')}", default=None, help=option.metadata["help"], **settings)


def options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """A flag for each option of a fit and of reading. One that is not given arrives as None."""
    return together(*(_flag(option) for option in fields(Options) + fields(ReadOptions) if option.name not in without))


def take_filters(flags: dict[str, Any]) -> dict[str, Any]:
    """Move the filters that were given out of `flags`."""
    taken = {name: flags.pop(name) for name in ("where", "same", "different", "max_distance")}
    return {name: value for name, value in taken.items() if value not in (None, ())}


known = click.argument("known")
target = click.option("--target", "-t", metavar="COLUMN", help="The column to predict.")
new_file = together(
    click.argument("new", required=False),
    click.option("--new-sheet", metavar="SHEET", help="The Excel sheet that holds the new rows."),
)
new_rows = together(
    new_file,
    click.option("--set", "typed", multiple=True, metavar="COLUMN=VALUE", callback=pairs, help="Type a new row in."),
)
filters = together(
    click.option("--where", multiple=True, metavar="CONDITION", help="Only known rows with, say, 'price<300000'."),
    click.option("--same", multiple=True, metavar="COLUMN,...", help="Only neighbours with the row's own value."),
    click.option("--different", multiple=True, metavar="COLUMN,...", help="Only neighbours with another value."),
    click.option("--max-distance", type=float, metavar="X", help="Only neighbours at most this far away."),
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", callback=_connect, help="Work on the Dask scheduler there, which must be trusted."
)
output = together(
    click.option("--output", "-o", metavar="FILE", help="Write .csv, .tsv, .xlsx, .parquet or .jsonl."),
    click.option("--text", is_flag=True, help="Print the readable form, even when piped."),
)
