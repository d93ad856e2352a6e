"""The commands that make or examine a model."""

from typing import Any

import click

import nearkin
from nearkin.cli import flags


@click.command()
@click.option("--output", "-o", metavar="MODEL", required=True, help="The file to save, such as houses.nearkin.")
@flags.together(flags.known, flags.target, flags.options())
def fit(known: str, target: str | None, output: str, **options: Any) -> None:
    """Fit once and save the model, to use as KNOWN later."""
    from nearkin.atomic import check_writable
    from nearkin.cli.inputs import open_model
    from nearkin.feedback import note

    if output == "-":
        raise click.BadParameter("a model is saved to a file, such as houses.nearkin.", param_hint="--output")
    check_writable(output, [known])
    open_model(known, target, options).save(output)
    note(f"Saved {output}. It holds the known rows, so share it only as you would share them.")


@click.command()
@flags.together(flags.known, flags.target, flags.output, flags.options())
def inspect(known: str, target: str | None, output: str | None, text: bool, **options: Any) -> None:
    """Show how each column was read, how much it matters, and the error against k."""
    from nearkin.cli.inputs import open_model
    from nearkin.cli.output import Output

    out = Output(output, text, (known,))
    inspection = open_model(known, target, options).inspect()
    out.report(inspection.blocks(), inspection.to_frame)


@click.command()
@click.option("--folds", type=click.IntRange(min=2), default=5, metavar="N", help="How many folds. Default: 5.")
@click.option("--group", metavar="COLUMN", help="Keep rows with the same value on one side, such as one patient's.")
@click.option("--time", metavar="COLUMN", help="Predict each period from the earlier ones.")
@flags.together(flags.known, flags.target, flags.output, flags.options())
def evaluate(known: str, target: str | None, output: str | None, text: bool, **options: Any) -> None:
    """Measure accuracy on rows that the fit did not see."""
    from nearkin.cli.inputs import source
    from nearkin.cli.output import Output

    out = Output(output, text, (known,))
    evaluation = nearkin.evaluate(source(known, options), target, **options)
    out.report(evaluation.blocks(), evaluation.to_frame)
