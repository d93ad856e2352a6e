"""The commands that answer for rows."""

from typing import Any

import click

from nearkin.cli import flags
from nearkin.errors import NearkinError

_MOST_PROBABILITIES = 10
_MOST_EXPLAINED = 10

known_flag = click.option("--known", "of_known", is_flag=True, help="Answer for the known rows, each without itself.")


@click.command()
@flags.together(flags.known, flags.target, flags.new_rows, known_flag, flags.output, flags.options())
def predict(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, of_known: bool,
    output: str | None, text: bool, **options: Any,
) -> None:  # fmt: skip
    """Predict the target of each new row.

    Without NEW, the new rows are those of KNOWN whose target is empty.
    """
    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.cli.output import Output
    from nearkin.model.nearest import beside

    out, coverage = Output(output, text, (known, new)), options.pop("coverage")
    model, table = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    shares = model.task == "classify" and len(model.classes) <= _MOST_PROBABILITIES
    if table is not None:
        _refuse_known(of_known)
        answers = model.predict(table, coverage=coverage, probabilities=shares)
    else:
        rows = _own_rows(model, of_known or new is not None)
        table = model.request.table.take(rows)
        answers = model.predict(coverage=coverage, probabilities=shares, rows=rows)
    both = beside(answers, table.shown(output))
    own = both.columns[answers.width :]
    out.frame(both[:, own + answers.columns], own)


@click.command()
@click.option("--row", type=click.IntRange(min=1), metavar="N", help="Only this row of NEW, or else of KNOWN.")
@flags.together(flags.known, flags.target, flags.new_rows, known_flag, flags.output, flags.options())
def explain(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, of_known: bool,
    row: int | None, output: str | None, text: bool, **options: Any,
) -> None:  # fmt: skip
    """Show the known rows that voted, and why they are near."""
    import polars as pl

    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.cli.output import Output, counted_from_one
    from nearkin.model.nearest import beside

    out = Output(output, text, (known, new))
    model, table = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    asked = model.request.table if table is None else table
    if (row or 1) > len(asked):
        raise NearkinError(f"There is no row {row or 1} in {asked.name}, which has {len(asked):,}.")
    if table is not None:
        _refuse_known(of_known)
    rows = [row - 1] if row else _own_rows(model, of_known or new is not None) if table is None else range(len(table))
    shown = rows[:_MOST_EXPLAINED] if out.readable else rows
    explained = list(zip(shown, model.explain(table, rows=shown), strict=True))

    def blocks() -> Any:
        for number, explanation in explained:
            if len(rows) > 1:
                yield f"=== Row {number + 1} of {asked.name} ==="
            yield from explanation.blocks(first_row=1)
        if len(rows) > len(shown):
            yield f"These are the first {len(shown)} of {len(rows):,} rows. --row N picks one, and -o FILE writes all."

    def votes(number: int, explanation: Any) -> pl.DataFrame:
        frame = explanation.to_frame()
        return beside(
            pl.DataFrame({"query": [number], "prediction": [explanation.prediction]})[[0] * len(frame)], frame
        )

    out.report(blocks(), lambda: counted_from_one(pl.concat(votes(*each) for each in explained), "query", "row"))


@click.command()
@click.option("--k", type=click.IntRange(min=1), metavar="N", help="How many to list for each row. Default: 5.")
@flags.together(flags.known, flags.target, flags.new_rows, flags.output, flags.options(without=("k", "coverage")))
def neighbors(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, k: int | None,
    output: str | None, text: bool, **options: Any,
) -> None:  # fmt: skip
    """List the known rows nearest to each new row.

    Without NEW, list each known row's nearest others. With a target, the distance is learned from it.
    """
    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.cli.output import Output, counted_from_one
    from nearkin.model.nearest import beside

    out = Output(output, text, (known, new))
    model, table = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    found = model.finder.nearest(table, k)
    both = beside(counted_from_one(found, "query", "row"), model.request.table.shown(output)[found["row"]])
    out.frame(both, both.columns[found.width :])


def _own_rows(model: Any, of_known: bool) -> list[int]:
    """The model's own rows that have a target, or those that lack one."""
    table = model.request.table
    targets = table.frame[model.pollster.target.name]
    if not (rows := (targets.is_not_null() if of_known else targets.is_null()).arg_true().to_list()):
        raise NearkinError(
            f"Every row in {table.name} has a {model.target!r} already. Give a file of new rows, type one in with "
            "--set, or use --known to answer for the known rows."
        )
    return list(rows)


def _refuse_known(of_known: bool) -> None:
    if of_known:
        raise NearkinError("--known answers for the rows of KNOWN, so leave out the new rows.")
