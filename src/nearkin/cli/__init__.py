"""The command line. A command parses, makes one library call, and prints.

Nothing here imports the library until a command runs, so that `--help` is instant.
"""

import atexit
import gc
from typing import Any

import click

import nearkin
from nearkin.cli import jobs, models, report, rows
from nearkin.cli.console import reporting, say
from nearkin.errors import NearkinError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Importing the libraries makes a great many objects and next to no garbage. Looking for some took a tenth
        # of a small job's time, at the start and again at the end.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            with reporting():
                return super().invoke(ctx)
        except NearkinError as error:
            say(f"Error: {error}")
            ctx.exit(2)
        except MemoryError:
            say("Error: there is not enough memory for this job.")
            ctx.exit(1)


@click.group(
    "nearkin",
    cls=_Commands,
    commands=[
        rows.predict,
        rows.explain,
        rows.neighbors,
        jobs.pairs,
        jobs.impute,
        jobs.outliers,
        models.fit,
        models.inspect,
        models.evaluate,
        report.report,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(nearkin.__version__, prog_name="nearkin")
def main() -> None:
    """Which known rows is a new row most like, so what is it, and why?

    KNOWN is a table (CSV, TSV, Excel, Parquet or JSON Lines; - for standard input) or a saved model. On a terminal a
    result is a readable table; piped, it is CSV. Rows count from 1.
    """
