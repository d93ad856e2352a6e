"""Answers for a file of new rows, a piece at a time and in order, so that its length costs no memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from nearkin.atomic import PathLike
from nearkin.errors import NearkinError
from nearkin.feedback import progress, summing
from nearkin.model.filters import Filters
from nearkin.model.nearest import beside, with_names
from nearkin.model.request import is_path
from nearkin.tables import Pieces, ReadOptions, Table, check_output, in_pieces, write

if TYPE_CHECKING:
    from nearkin.model.model import Model

_MOST_PROBABILITIES = 10
_MOST_CELLS = 8_000_000  # In the result for one piece.

Rows = Pieces | Table | None
"""None stands for the model's own."""


class Result(NamedTuple):
    frame: pl.DataFrame
    own: list[str]
    """The columns that are the user's."""
    asked: int
    """How many rows it answers for."""


Answer = Callable[["Model", Table | None], Result]


def predictions(
    model: "Model", table: Table | None, output: PathLike | None, rows: Sequence[int] | None = None, **options: Any
) -> Result:
    """The rows as they were typed, then the answers. Without a `table`, for these `rows` of the model's own."""
    shares = model.task == "classify" and len(model.classes) <= _MOST_PROBABILITIES
    answers = model.answers(table, rows, probabilities=shares, **options)
    if table is None:
        table = model.request.table if rows is None else model.request.table.take(rows)
    both = beside(answers, table.shown(output))
    own = both.columns[answers.width :]
    return Result(both[:, own + answers.columns], own, len(table))


def neighbours(
    model: "Model", table: Table | None, output: PathLike | None, k: int | None, first_row: int = 0, **filters: Any
) -> Result:
    """Each row's nearest, as they were typed. Rows count from `first_row`."""
    found, asked = model.finder.nearest(table, k, Filters.of(filters)), model.request.table if table is None else table
    found = with_names(found, model.request.options.id, asked.shown(output))
    cells = model.finder.known(found["row"], lambda known: known.shown(output))
    both = beside(found.with_columns(pl.col("query") + asked.first + first_row, pl.col("row") + first_row), cells)
    return Result(both, both.columns[found.width :], len(asked))


@contextmanager
def rows_in(model: "Model", path: PathLike, reading: ReadOptions, output: PathLike | None) -> Iterator[Rows]:
    """A file's rows. While pieces of it are being answered, notes are summed."""
    with in_pieces(path, reading, model.request.formats, model.target) as rows:
        # A workbook is made in memory anyway, and a file as long as the known rows may be just those.
        if isinstance(rows, Pieces) and (
            str(output).lower().endswith(".xlsx") or len(rows) == len(model.request.table)
        ):
            rows = rows.joined()
        if isinstance(rows, Table):
            yield model.asked(rows, from_file=True)[1]
        else:
            with summing():
                yield rows


def results(model: "Model", rows: Rows, answer: Answer, lines: int = 1, *, cluster: bool = False) -> Iterator[Result]:
    """`lines` is how many known rows the result lists for each row asked."""
    if not isinstance(rows, Pieces):
        yield answer(model, rows)
        return
    step = max(1, _MOST_CELLS // (lines * (model.request.table.frame.width + 4)))

    def tables() -> Iterator[Table]:
        for table in rows:
            model.asked(table, itself=False, from_file=True)
            for start in range(0, len(table), step):
                yield replace(table.take(slice(start, start + step)), first=table.first + start)

    with progress("Answering", len(rows)) as advance:
        for result in model.shared_out(answer, tables()) if cluster else (answer(model, table) for table in tables()):
            yield result
            advance(result.asked)


def answer_file(
    model: "Model", new: PathLike, output: PathLike, reading: dict[str, Any], answer: Answer, lines: int = 1
) -> None:
    if not (is_path(new) and is_path(output)):
        raise NearkinError(
            "Give the path of the new rows, and the path to write. For a frame, use predict or neighbors."
        )
    check_output(output, [new])
    with rows_in(model, new, ReadOptions.of(**reading), output) as rows:
        write((result.frame for result in results(model, rows, answer, lines)), output)
