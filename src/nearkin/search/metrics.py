"""Metrics by name: which have tuned routes, and the parameters that the others fix when an index is built."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nearkin.errors import NearkinError, suggest
from nearkin.search import exact
from nearkin.search.exact import Array
from nearkin.search.vectors import Matrix, dense, windows
from nearkin.threads import single_blas

_TUNED = {
    "euclidean": exact.EUCLIDEAN,
    "manhattan": exact.MANHATTAN,
    "chebyshev": exact.CHEBYSHEV,
    "cosine": exact.COSINE,
    "haversine": exact.HAVERSINE,
    "sqeuclidean": exact.SQEUCLIDEAN,
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_LISTED = (
    *_TUNED,
    *("minkowski", "hamming", "braycurtis", "canberra", "correlation", "jaccard", "jensenshannon", "mahalanobis"),
    *("seuclidean", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"),
)

MetricName = str | Callable[..., float]


@dataclass(frozen=True)
class Metric:
    name: MetricName
    options: dict[str, Any]
    code: int | None  # Of the tuned function; without one, SciPy measures.

    def between(self, queries: Array, rows: Array) -> Array:
        """SciPy's distances, except that equal rows are at 0 even where it rounds, or divides 0 by 0."""
        from scipy.spatial.distance import cdist

        with np.errstate(all="ignore"):
            found: Array = cdist(queries, rows, "cityblock" if self.name == "manhattan" else self.name, **self.options)
        if isinstance(self.name, str):
            suspects = ~((found == 0) | (found > 1e-7))
            for query in np.flatnonzero(suspects.any(axis=1)):
                near = np.flatnonzero(suspects[query])
                found[query, near[(rows[near] == queries[query]).all(axis=1)]] = 0
        if not np.isfinite(found).all():
            query, row = np.argwhere(~np.isfinite(found))[0]
            pair = " and ".join(np.array2string(vector, threshold=8) for vector in (queries[query], rows[row]))
            raise NearkinError(
                f"The metric {self.name!r} gives {found[query, row]} between {pair}. "
                "Leave such rows out, or choose another metric."
            )
        return found


_READY = {name: Metric(name, {}, code) for name, code in _TUNED.items()}


def metric_for(name: MetricName, options: dict[str, Any], vectors: Matrix) -> Metric:
    """The metric that the caller means, with whatever it estimates from data estimated once, from `vectors`."""
    if callable(name):
        return Metric(name, options, None)
    if not isinstance(name, str):
        raise NearkinError(f"metric must be a name or a function of two vectors, not {name!r}.")
    name = _ALIASES.get(name.lower(), name.lower())
    options = {key: value for key, value in options.items() if value is not None}
    if name == "minkowski":
        power = options.get("p", 2)
        if not isinstance(power, Real) or not float(power) > 0:
            raise NearkinError(f"p must be a number above 0, not {power!r}.")
        if options.keys() <= {"p"} and float(power) in _POWERS:
            name, options = _POWERS[float(power)], {}
    if name == "haversine" and (vectors.shape[1] != 2 or options):
        raise NearkinError(
            f"haversine takes two columns, latitude and longitude, and no parameters; it got {vectors.shape[1]} "
            f"columns and {sorted(options) or 'no parameters'}."
        )
    if name in _TUNED and not options:
        return _READY[name]
    return _general(name, options, vectors)


def _general(name: str, options: dict[str, Any], vectors: Matrix) -> Metric:
    from scipy.spatial.distance import cdist

    # SciPy also knows these by short names, under which it would estimate afresh for every block.
    name = {"se": "seuclidean", "s": "seuclidean", "mahal": "mahalanobis", "mah": "mahalanobis"}.get(name, name)
    try:
        options = {key: np.array(value, np.float64)[()] for key, value in options.items()}
        if name == "seuclidean" and "V" not in options:
            options["V"] = _spread(vectors, name, "V")
        if name == "mahalanobis" and "VI" not in options:
            with single_blas():
                options["VI"] = np.linalg.inv(_spread(vectors, name, "VI")).T
        trial = np.ones((1, vectors.shape[1]))
        with np.errstate(all="ignore"):
            cdist(trial, trial, "cityblock" if name == "manhattan" else name, **options)
    except NearkinError:
        raise
    except (TypeError, ValueError) as error:
        if "Unknown Distance Metric" in str(error):
            raise NearkinError(f"There is no metric {name!r}. {suggest(name, _LISTED)}") from None
        reason = "" if isinstance(error, TypeError) else f": {error}"
        raise NearkinError(f"The metric {name!r} cannot use the parameters {sorted(options)}{reason}.") from error
    return Metric(name, options, None)


def _spread(vectors: Matrix, name: str, parameter: str) -> Array:
    """The columns' variances (for V) or covariances, summed window by window."""
    count, full = vectors.shape[0], parameter == "VI"
    mean = sum(dense(vectors[window]).sum(axis=0) for window in windows(vectors)) / max(count, 1)
    centred = (dense(vectors[window]) - mean for window in windows(vectors))
    spread = np.asarray(sum(np.einsum("ij,ik->jk" if full else "ij,ij->j", block, block) for block in centred))
    scale = np.sqrt(np.diag(spread) if full and count else spread)
    if count < 2 or not scale.all() or (full and np.linalg.matrix_rank(spread / np.outer(scale, scale)) < len(scale)):
        raise NearkinError(
            f"{name} cannot estimate {parameter} from these {count} rows: they are too few, or a column is constant "
            f"or follows from the others. Leave that column out, or pass {parameter}=."
        )
    return np.asarray(spread / (count - 1))
