"""`report`: gathers the numbers, fills the template and writes the file."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import nearkin
from nearkin.atomic import PathLike, check_writable, replacing
from nearkin.errors import NearkinError
from nearkin.extras import require
from nearkin.feedback import collecting, note
from nearkin.model.model import Model, request_for
from nearkin.page import sections
from nearkin.page.explorer import on_screen
from nearkin.page.palette import SHAPES
from nearkin.page.text import aligned, amount, rate, short
from nearkin.wording import counted, figure, percent


def report(table: Any, target: Any = None, new: Any = None, path: PathLike = "report.html", **options: Any) -> Path:
    """Write one HTML page that shows the answers, their evidence and their accuracy, and give back its path.

    `table` is any table, or a `Model`; `options` are those of `fit`. The reader chooses among the rows of `new`;
    without it, among the rows that lack a target, or else some known rows. The page contains rows of the data.
    """
    check_page(path, [table, new])
    if not isinstance(model := table, Model) or target is not None or options:
        with collecting() as notes:
            model = Model.of(request_for(table, target, options), notes)
    model.require_rows("make a report")
    model, rows = model.asked(new)
    page = _filled(sections.gathered(model, rows))
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", newline="\n")
    note(f"Wrote {path}. It contains rows of the data, so share it only as you would share them.")
    return Path(path).expanduser()


def check_page(path: PathLike, inputs: list[Any]) -> None:
    """Refuse now what would fail after the work is done. The ending guards a table against a slip of the hand."""
    require("report", "matplotlib", "jinja2")
    check_writable(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise NearkinError(f"A report is a web page, so its name must end in .html, which {path} does not.")


def _asset(name: str) -> str:
    return (files("nearkin.page") / "assets" / name).read_text(encoding="utf-8")


@cache
def _templates() -> Any:
    """Kept, since compiling them takes longer than filling them."""
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    templates = Environment(loader=FunctionLoader(_asset), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {
        each.__name__: each for each in (aligned, amount, counted, figure, on_screen, percent, rate, short)
    }
    return templates


def _filled(context: dict[str, Any]) -> str:
    script, page = _asset("page.js"), _templates().get_template("page.html")
    return page.render(
        context,
        shapes=SHAPES,
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        version=nearkin.__version__,
    )
