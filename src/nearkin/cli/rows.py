"""The commands that answer for rows."""

from functools import partial
from typing import Any

import click

from nearkin.cli import flags
from nearkin.errors import NearkinError

_MOST_EXPLAINED = 10

known_flag = click.option("--known", "of_known", is_flag=True, help="Answer for the known rows, each without itself.")


@click.command()
@flags.together(flags.known, flags.target, flags.new_rows, known_flag, flags.filters, flags.output, flags.options())
@flags.cluster
def predict(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, of_known: bool,
    output: str | None, text: bool, cluster: bool, **options: Any,
) -> None:  # fmt: skip
    """Predict the target of each new row.

    Without NEW, the new rows are those of KNOWN whose target is empty.
    """
    from nearkin.cli.inputs import open_model, stream_rows
    from nearkin.cli.output import Output
    from nearkin.cli.votes import Votes
    from nearkin.model.streaming import predictions, results

    out, coverage, filters = Output(output, text, (known, new)), options.pop("coverage"), flags.take_filters(options)
    model = open_model(known, target, options)
    _ = model.task  # Without a target, say so before the new rows are read.
    with stream_rows(model, new, typed, new_sheet, options, output) as (model, table):
        rows = _own_rows(model, table, new, of_known)
        answer = partial(predictions, output=output, rows=rows, coverage=coverage, **filters)
        sheets = Votes.behind_predictions(model, table, rows, filters, output).sheets() if out.has_sheets else None
        out.results(results(model, table, answer, cluster=cluster), sheets)


@click.command()
@click.option("--row", type=click.IntRange(min=1), metavar="N", help="Only this row of NEW, or else of KNOWN.")
@flags.together(flags.known, flags.target, flags.new_rows, known_flag, flags.filters, flags.output, flags.options())
@flags.cluster
def explain(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, of_known: bool,
    row: int | None, output: str | None, text: bool, cluster: bool, **options: Any,
) -> None:  # fmt: skip
    """Show the known rows that voted, and why they are near."""
    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.cli.output import Output
    from nearkin.cli.votes import Votes

    out, filters = Output(output, text, (known, new)), flags.take_filters(options)
    model, table = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    asked = model.request.table if table is None else table
    if (row or 1) > len(asked):
        raise NearkinError(f"There is no row {row or 1} in {asked.name}, which has {len(asked):,}.")
    own = None if row and table is None else _own_rows(model, table, new, of_known)
    rows = [row - 1] if row else own or range(len(asked))
    shown = rows[:_MOST_EXPLAINED] if out.readable else rows
    votes = Votes(model, asked, dict(zip(shown, model.explain(table, rows=shown, **filters), strict=True)), output)
    out.report(votes.blocks(len(rows)), votes.to_frame, votes.sheets() if out.has_sheets else None)


@click.command()
@click.option("--k", type=click.IntRange(min=1), metavar="N", help="How many to list for each row. Default: 5.")
@flags.together(flags.known, flags.target, flags.new_rows, flags.filters, flags.output)
@flags.options(without=("k", "coverage"))
@flags.cluster
def neighbors(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, k: int | None,
    output: str | None, text: bool, cluster: bool, **options: Any,
) -> None:  # fmt: skip
    """List the known rows nearest to each new row.

    Without NEW, list each known row's nearest others. With a target, the distance is learned from it.
    """
    from nearkin.cli.inputs import open_model, stream_rows
    from nearkin.cli.output import Output
    from nearkin.model.streaming import neighbours, results

    out, filters = Output(output, text, (known, new)), flags.take_filters(options)
    with stream_rows(open_model(known, target, options), new, typed, new_sheet, options, output) as (model, table):
        answer = partial(neighbours, output=output, k=k, first_row=1, **filters)
        out.results(results(model, table, answer, model.finder.wanted(k), cluster=cluster))


def _own_rows(model: Any, asked: Any, new: str | None, of_known: bool) -> list[int] | None:
    """Unless new rows are `asked` about: the model's own rows that have a target, or those that lack one."""
    if asked is not None:
        if of_known:
            raise NearkinError("--known answers for the rows of KNOWN, so leave out the new rows.")
        return None
    table, of_known = model.request.table, of_known or new is not None  # NEW was the known table itself.
    targets = table.frame[model.pollster.target.name]
    if not (rows := (targets.is_not_null() if of_known else targets.is_null()).arg_true().to_list()):
        raise NearkinError(
            f"Every row in {table.name} has a {model.target!r} already. Give a file of new rows, type one in with "
            "--set, or use --known to answer for the known rows."
        )
    return list(rows)
