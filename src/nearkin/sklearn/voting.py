"""nearkin's vote, on neighbours as a finder gives them, for where scikit-learn would count row by row."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.search.asking import Found
from nearkin.search.exact import Array
from nearkin.search.vectors import slices

if TYPE_CHECKING:
    from nearkin.answers import Vote

_VOTERS_AT_ONCE = 2**15


def vote_of(distances: Array, values: Array, weights: Any, classes: int = 0) -> "Vote":
    """`weights` is as scikit-learn takes it. A voter at the distance NaN has no say."""
    from nearkin.answers import Ballots, Rule, Vote  # These bring in Polars, which most drop-ins can do without.

    present, nothing = 1.0 - np.isnan(distances), np.zeros(distances.shape)
    given = weights(distances) if callable(weights) else None
    ballots = Ballots(
        asked=np.arange(len(values)),
        selves=np.full(len(values), -1),
        trend=nothing[:, 0],
        groups=nothing,
        distances=np.fmin(distances, np.inf),
        copies=present,
        mass=present if given is None else np.where(np.isnan(given), 0.0, given),
        values=values,
        variances=nothing,
        gaps=nothing,
    )
    return Vote(
        ballots, Rule(values.shape[1], "distance" if weights == "distance" else "uniform", ties="first"), classes
    )


def padded(found: Found) -> Iterator[tuple[Array, Array, Array]]:
    """Queries that found any rows, with their distances and rows in equal lengths, made up with NaN.

    A query's length follows from its own count, so the company that it is asked in changes no sum.
    """
    starts, lengths = np.cumsum(found.counts) - found.counts, 8 << np.frexp((found.counts - 1) >> 3)[1]
    lengths[found.counts == 0] = 0
    for length in np.unique(lengths[lengths > 0]):
        queries, ranks = np.flatnonzero(lengths == length), np.arange(length)
        for run in slices(len(queries), max(1, _VOTERS_AT_ONCE // length)):
            some = queries[run]
            real = ranks < found.counts[some, None]
            places = starts[some, None] + ranks * real
            yield some, np.where(real, found.distances[places], np.nan), found.rows[places]
