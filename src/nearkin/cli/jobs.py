"""The commands that need no target."""

from typing import Any

import click

from nearkin.cli import flags

_OF_VOTING = ("weights", "ties", "balance", "coverage", "row_weights")
_MOST_PAIRS_SHOWN = 25


def _top(context: click.Context, flag: click.Parameter, given: str) -> Any:
    return given if given in ("auto", "all") else click.IntRange(min=1)(given, flag, context)


@click.command()
@click.option(
    "--top",
    default="auto",
    callback=_top,
    metavar="N",
    help="How many pairs, or 'all'. Default: 10, or all within --max-distance.",
)
@click.option("--groups", is_flag=True, help="Number the groups of rows that the pairs link together.")
@flags.together(flags.known, flags.new_file, flags.target, flags.filters, flags.output)
@flags.options(without=("k", *_OF_VOTING))
def pairs(
    known: str, new: str | None, target: str | None, top: Any, groups: bool, output: str | None, text: bool,
    **options: Any,
) -> None:  # fmt: skip
    """List the most similar rows, such as a customer entered twice.

    With NEW, each pair is one row of KNOWN and one of NEW.
    """
    from nearkin.cli.inputs import source
    from nearkin.cli.output import Output, counted_from_one
    from nearkin.jobs.pairing import Pairing
    from nearkin.model.filters import Filters

    out, filters = Output(output, text, (known, new)), Filters(**flags.take_filters(options))
    found = Pairing.of(source(known, options), new, top, filters, target, options)

    def side_by_side() -> Any:
        both = found.beside(found.request.table.shown(output), found.second.shown(output), groups=groups)
        return counted_from_one(both, "first", "second")

    out.report(found.blocks(_MOST_PAIRS_SHOWN, groups=groups), side_by_side)


@click.command()
@click.option("--k", type=click.IntRange(min=1), metavar="N", help="How many rows vote for each gap.")
@click.option("--fill", multiple=True, metavar="COLUMN,...", help="Fill only these columns.")
@click.option("--log", is_flag=True, help="List what was filled, and from which rows, instead of the table.")
@flags.together(flags.known, flags.new_file, flags.output)
@flags.options(without=("k", "ties", "task", "balance", "coverage", "row_weights"))
def impute(
    known: str, new: str | None, fill: tuple[str, ...], log: bool, output: str | None, text: bool, **options: Any
) -> None:
    """Fill the gaps from similar rows.

    With NEW, fill its gaps from the rows of KNOWN. An Excel output also lists what was filled.
    """
    from nearkin.cli.inputs import source
    from nearkin.cli.output import Output, counted_from_one
    from nearkin.jobs.imputing import Filling

    out = Output(output, text, (known, new))
    filling = Filling.of(source(known, options), new, list(fill) or None, options, logged=log or out.has_sheets)
    listing = counted_from_one(filling.log(first_row=1), "row") if log or out.has_sheets else None
    if log and listing is not None:
        out.frame(listing)
    else:
        filled = filling.written(filling.table.shown(output))
        out.frame(filled, filled.columns, None if listing is None else {"filled": listing})


@click.command()
@click.option("--k", type=click.IntRange(min=1), metavar="N", help="How many neighbours a row is judged by.")
@click.option("--threshold", type=float, metavar="X", help="Flag scores above this. Default: from the scores.")
@flags.together(flags.known, flags.new_file, flags.target, flags.output, flags.options(without=("k", *_OF_VOTING)))
def outliers(
    known: str, new: str | None, target: str | None, threshold: float | None, output: str | None, text: bool,
    **options: Any,
) -> None:  # fmt: skip
    """Score how odd each row is, and say which columns make it so.

    With NEW, score its rows against those of KNOWN. On a terminal the oddest come first.
    """
    from nearkin.cli.inputs import source
    from nearkin.cli.output import Output
    from nearkin.jobs.oddities import scored
    from nearkin.model.nearest import beside

    out = Output(output, text, (known, new))
    request, table, scores = scored(source(known, options), new, threshold, target, options)
    if out.readable:
        scores = scores.with_row_index("row", 1)
    both = beside(scores, table.shown(output))
    own = sorted(both.columns[scores.width :], key=lambda name: name != request.options.id or not out.readable)
    if out.readable:
        out.frame(both[:, scores.columns + own].sort("score", descending=True, maintain_order=True), own)
    else:
        out.frame(both[:, own + scores.columns])
