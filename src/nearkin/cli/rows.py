"""The commands that answer for rows."""

from functools import partial
from typing import Any

import click

from nearkin.cli import flags
from nearkin.errors import NearkinError
from nearkin.feedback import collecting, note

_MOST_EXPLAINED = 10
_MOST_WITH_COMPARABLES = 1000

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
    from nearkin.model.streaming import predictions, results

    out, coverage, filters = Output(output, text, (known, new)), options.pop("coverage"), flags.take_filters(options)
    model = open_model(known, target, options)
    _ = model.task  # Without a target, say so before the new rows are read.
    with stream_rows(model, new, typed, new_sheet, options, output) as (model, table):
        rows = _own_rows(model, table, new, of_known)
        answer = partial(predictions, output=output, rows=rows, coverage=coverage, **filters)
        sheets = _first_comparables(model, table, rows, filters, output) if out.has_sheets else None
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
    import polars as pl

    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.cli.output import Output, counted_from_one
    from nearkin.model.nearest import beside, with_names

    out, filters = Output(output, text, (known, new)), flags.take_filters(options)
    model, table = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    asked = model.request.table if table is None else table
    if (row or 1) > len(asked):
        raise NearkinError(f"There is no row {row or 1} in {asked.name}, which has {len(asked):,}.")
    own = None if row and table is None else _own_rows(model, table, new, of_known)
    rows = [row - 1] if row else own or range(len(asked))
    shown = rows[:_MOST_EXPLAINED] if out.readable else rows
    explained = list(zip(shown, model.explain(table, rows=shown, **filters), strict=True))

    def blocks() -> Any:
        for number, explanation in explained:
            if len(rows) > 1:
                yield f"=== Row {number + 1} of {asked.name} ==="
            yield from explanation.blocks(first_row=1)
        if len(rows) > len(shown):
            yield f"These are the first {len(shown)} of {len(rows):,} rows. --row N picks one, and -o FILE writes all."

    def votes(number: int, explanation: Any) -> pl.DataFrame:
        frame = explanation.to_frame()
        frame = frame if len(frame) else frame.clear(1)  # A row without voters still has its line.
        return beside(
            pl.DataFrame({"query": [number], "prediction": [explanation.prediction]})[[0] * len(frame)], frame
        )

    def all_votes() -> pl.DataFrame:
        found = pl.concat((votes(*each) for each in explained), how="vertical_relaxed")
        if (name := model.request.options.id) is not None:
            found = with_names(found, name, asked.shown(output))
            found = beside(found, model.finder.known(found["row"], lambda known: known.shown(output))[:, [name]])
        return counted_from_one(found, "query", "row")

    out.report(blocks(), all_votes, _comparables(model, asked, explained, output) if out.has_sheets else None)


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


def _first_comparables(model: Any, table: Any, rows: Any, filters: dict[str, Any], output: str | None) -> Any:
    asked = model.request.table.take(rows) if table is None else table
    if len(asked) > _MOST_WITH_COMPARABLES:
        note(f"The sheet of comparables covers the first {_MOST_WITH_COMPARABLES:,} rows.", warn=True)
    first = range(min(len(asked), _MOST_WITH_COMPARABLES))
    with collecting(mute=True):
        explanations = model.explain(table, rows=first if rows is None else rows[: len(first)], **filters)
    return _comparables(model, asked, list(enumerate(explanations)), output)


def _comparables(model: Any, asked: Any, explained: list[tuple[int, Any]], output: str | None) -> dict[str, Any]:
    """A sheet of the known rows that voted, whole, each after its `query`: a row of `asked`."""
    import polars as pl

    from nearkin.cli.output import counted_from_one
    from nearkin.model.nearest import beside, with_names

    if not explained:
        return {}
    votes = pl.concat(each.votes.select(pl.lit(row, pl.Int64).alias("query"), pl.all()) for row, each in explained)
    votes = votes.drop("target", *["adjustment"] * (model.task == "classify"))
    votes = with_names(votes, model.request.options.id, asked.shown(output))
    cells = model.finder.known(votes["row"], lambda known: known.shown(output))
    return {"comparables": beside(counted_from_one(votes, "query", "row"), cells)}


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
