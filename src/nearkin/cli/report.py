"""The command that writes the page."""

from typing import Any

import click

import nearkin
from nearkin.cli import flags


@click.command()
@click.option("--output", "-o", metavar="FILE", default="report.html", help="The page to write. Default: report.html.")
@flags.together(flags.known, flags.target, flags.new_rows, flags.options())
def report(
    known: str, target: str | None, new: str | None, typed: Any, new_sheet: str | None, output: str, **options: Any
) -> None:
    """Write one web page that shows the answers, and how far to trust them.

    The page needs no server or network, and contains rows of the data. Without a target, it shows the closest pairs
    and the outliers.
    """
    from nearkin.cli.inputs import open_model, open_rows
    from nearkin.page.writing import check_page

    check_page(output, [known, new])
    model, rows = open_rows(open_model(known, target, options), new, typed, new_sheet, options)
    nearkin.report(model, new=rows, path=output)
