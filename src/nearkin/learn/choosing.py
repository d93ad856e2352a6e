"""From known rows to a space, a rule of voting, and how far to trust them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.answers import Rule, Trust, Voters
from nearkin.learn.judge import ASKED_TO_TUNE, Judge
from nearkin.learn.known import Known
from nearkin.learn.learner import ASKED_TO_COMPARE, Learned, Learner
from nearkin.learn.order import Order
from nearkin.learn.trials import Trial
from nearkin.learn.wild import wild
from nearkin.options import Options
from nearkin.space import Array, Column, Space
from nearkin.threads import usable

_FEWEST_TO_LEARN = 30


@dataclass(frozen=True)
class Choice:
    rule: Rule
    trust: Trust
    curve: Sequence[list[float]]
    """Held-out error against k, as pairs."""
    fold_spaces: Sequence[Space] = ()
    """For each fold, the space that was learned without it."""
    learned_rows: int = 0
    """How many of the known rows, from the first, were learned from. They take turns in the folds."""

    def folds(self, space: Space, known: Known) -> Iterator[tuple[Space, Array]]:
        """All the known rows, in sets, each with a space that did not learn from it. `space` is the model's."""
        places = np.arange(len(known)) if known.twins is None else known.twins
        for fold, fold_space in enumerate(self.fold_spaces):
            yield fold_space, np.flatnonzero((places < self.learned_rows) & (places % len(self.fold_spaces) == fold))
        yield space, np.flatnonzero(places >= self.learned_rows)

    def spared(self, known: int, most: int) -> Array:
        """Up to `most` known rows, from a large table, whose answers played no part in choosing the space or rule."""
        first, end = max(self.learned_rows, ASKED_TO_COMPARE), known - ASKED_TO_TUNE
        pool = np.arange(first if end - first >= most else ASKED_TO_TUNE, end)  # The first need no fold's space.
        return pool[np.linspace(0, len(pool), min(most, len(pool)), endpoint=False).astype(int)]


def choose(
    known: Known, columns: Sequence[Column], order: Order, scale: str, options: Options
) -> tuple[Space, Choice, Voters | None]:
    """Also gives the voters in the chosen space, which took time to index, if they are the known rows as they stand."""
    whole, known = known, known.merged()
    values = whole.targets.values
    if not known.targets.classes and scale == "auto" and (strays := wild(values)).any():
        values = values[~strays]
        known = known.within(values.min(), values.max())
    judge = Judge(known, options, threads := usable(options.threads))
    if scale == "auto" and len(known) >= _FEWEST_TO_LEARN:
        space, fold_spaces, learned_rows, trial = Learner(judge, columns, order).best()
    else:
        space, fold_spaces, learned_rows, trial = Learned(judge.fixed(columns, scale.replace("auto", "standard")))
    points = space.encode(known.frame, threads)
    voters = known.voters(points, space.metric, options.ties, threads)
    if len(known) == 1:
        return space, Choice(judge.rule, Trust.of([], []), []), voters
    if trial is None:
        asked = np.arange(max(learned_rows, len(known) - judge.asked(ASKED_TO_TUNE)), len(known))
        trial = Trial.of(judge.ballots(voters, points, asked), known.targets)
    best, errors = judge.tune(trial)
    choice = Choice(best.rule, trial.trust(best.rule), errors, fold_spaces, learned_rows)
    return space, choice, voters if known is whole else None
