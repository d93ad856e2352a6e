"""k-nearest neighbours done properly: any table, a learned distance, exact search, and the rows that voted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.errors import NearkinError as NearkinError

if TYPE_CHECKING:
    from nearkin import plot as plot
    from nearkin.jobs.evaluation import evaluate as evaluate
    from nearkin.jobs.imputing import impute as impute
    from nearkin.jobs.oddities import outliers as outliers
    from nearkin.jobs.pairing import pairs as pairs
    from nearkin.model import Model as Model
    from nearkin.model import fit as fit
    from nearkin.model import load as load
    from nearkin.page import report as report
    from nearkin.search import Index as Index
    from nearkin.search import distance as distance
    from nearkin.tables import read as read

__version__ = "0.1.0"

# Names load on first use, so that `nearkin --help` pays for neither Numba nor Polars.
_HOMES = {
    "Index": "search",
    "Model": "model",
    "evaluate": "jobs.evaluation",
    "fit": "model",
    "load": "model",
    "impute": "jobs.imputing",
    "outliers": "jobs.oddities",
    "pairs": "jobs.pairing",
    "distance": "search",
    "plot": "plot",
    "read": "tables",
    "report": "page",
}

__all__ = ["NearkinError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    home = import_module(f"nearkin.{_HOMES[name]}")
    globals()[name] = value = home if name == _HOMES[name] else getattr(home, name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
