"""How far to trust an answer, judged from answers to known rows that the distance did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from nearkin.answers.vote import Vote
from nearkin.space import Array


@dataclass(frozen=True)
class Trust:
    far: float
    """A row whose nearest voter is further than this is unusual."""
    misses: Array
    """Sorted: each held-out row's error, in units of its voters' spread plus `calm`."""
    calm: float
    """Voters may agree by chance, so no interval rests on their spread alone."""

    @classmethod
    def of(cls, votes: Sequence[Vote], truths: Sequence[Array]) -> "Trust":
        # Copies of a row say nothing of how far apart rows usually are.
        apart = _joined([np.where(vote.ballots.distances > 0, vote.ballots.distances, np.inf).min(1) for vote in votes])
        apart = apart[np.isfinite(apart)]
        far = 1.25 * float(np.quantile(apart, 0.99)) if len(apart) else 0.0
        if not votes or votes[0].classes:
            return cls(far, np.zeros(0), 1.0)
        errors = np.abs(_joined([vote.means for vote in votes]) - _joined(truths))
        spreads = _joined([vote.spreads for vote in votes])
        calm = 0.5 * float(np.median(errors) or errors.mean()) or np.finfo(float).tiny
        return cls(far, np.sort(errors / (spreads + calm)), calm)

    def unusual(self, vote: Vote) -> Array:
        return vote.ballots.nearest[:, 0] > self.far

    def interval(self, vote: Vote, coverage: float) -> tuple[Array, Array]:
        """The split conformal interval. It is endless where there were too few rows to vouch for the coverage."""
        rank = ceil(round((len(self.misses) + 1) * coverage, 9))
        if rank > len(self.misses):
            return np.full(len(vote.means), -np.inf), np.full(len(vote.means), np.inf)
        margin = self.misses[rank - 1] * (vote.spreads + self.calm)
        floor = 0 if vote.rule.lowest >= 0 else -np.inf
        return np.maximum(vote.means - margin, floor), vote.means + margin


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])
