"""Learning the distance, and making it earn its place.

A learned distance flatters the rows that it learned from. So it is learned four times, each time without one fold of
the rows, and is judged by how each fold is answered under the lesson that never saw it. The model's distance is the
mean of the four, blended with as much of the plain distance as those answers call for.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.answers import Ballots
from nearkin.feedback import progress
from nearkin.learn.blending import Blender
from nearkin.learn.descent import descend, steps_for
from nearkin.learn.judge import ASKED_TO_TUNE, Judge
from nearkin.learn.network import Lesson
from nearkin.learn.order import Order
from nearkin.learn.start import Start, starts
from nearkin.learn.trials import Trial
from nearkin.learn.wild import standardised
from nearkin.space import Array, Column, LearnedSpace, Space
from nearkin.space.learned import Link
from nearkin.space.slots import Places, locate
from nearkin.threads import in_threads

FOLDS = 4
ASKED_TO_COMPARE = 1600
_MOST_TO_COMPARE = 12_000  # Spaces are compared among this many known rows at most.
_MOST_TO_LEARN = 300_000
_MOST_ONE_HOT = 100  # Levels. With more, one-hot says little but that rows differ, and is slow to search.
_MOST_SKEW = 1.1
_PLAINNESS = (0.1, 0.6, 0.92)
_HANDICAP = 0.03  # On plainness. The mean of the lessons does about this much better than the one that is judged.


class Learned(NamedTuple):
    space: Space
    fold_spaces: Sequence[Space] = ()
    learned_rows: int = 0
    trial: Trial | None = None
    """Out of fold, among all the known rows. A large table has none: it can spare rows to try the space itself."""


class Learner:
    def __init__(self, judge: Judge, columns: Sequence[Column], order: Order) -> None:
        self._judge, self._columns, self._order, known = judge, columns, order, judge.known
        self._large = len(known) > _MOST_TO_COMPARE
        self._few = replace(judge, known=known.take(slice(_MOST_TO_COMPARE))) if self._large else judge
        self._asked = np.arange(min(len(known), judge.asked(ASKED_TO_COMPARE)))
        self._learned_rows = min(len(known) - ASKED_TO_TUNE, _MOST_TO_LEARN) if self._large else len(known)
        self._sample = known.take(slice(max(self._learned_rows, _MOST_TO_COMPARE)))

    def best(self) -> Learned:
        plain_loss, scale = self._best_plain()
        by_name = {column.name: column for column in self._columns}
        in_order = [by_name[name] for name in self._order.columns if name in by_name]
        layout = starts(in_order, self._sample.frame, self._order.levels, scale)
        axes = [start.axis for start in layout]
        places = locate(axes, self._sample.frame, grain=2**-8)
        places.fractions.clip(0, 1, out=places.fractions)  # While learning, the maps are level beyond their knots.
        lessons, link = self._lessons(layout, places)
        blender, compared = Blender(layout, places, link), locate(axes, self._few.known.frame)

        def tried(plainness: float) -> tuple[float, float, list[LearnedSpace], Trial]:
            spaces = [blender.space([lesson], plainness) for lesson in lessons]
            trial = self._out_of_fold(spaces, compared, self._asked)
            return self._few.loss(trial) * (1 + _HANDICAP * plainness), plainness, spaces, trial

        best = tried(_PLAINNESS[0])
        for plainer in map(tried, _PLAINNESS[1:]):
            if plainer[0] >= best[0]:
                break
            best = plainer
        loss, plainness, spaces, trial = best
        if plain_loss * (1 + _HANDICAP) <= loss:
            return Learned(self._judge.fixed(self._columns, scale))
        space = blender.space(lessons, plainness)
        if self._large:
            used = space.spares_used(self._judge.known.frame[len(self._sample) :])
            return Learned(space.with_spares(used), [fold.with_spares(used) for fold in spaces], self._learned_rows)
        if len(self._asked) < (more := min(self._learned_rows, self._judge.asked(ASKED_TO_TUNE))):
            trial = self._out_of_fold(spaces, compared, np.arange(more))
        return Learned(space, spaces, self._learned_rows, trial)

    def _best_plain(self) -> tuple[float, str]:
        """Its loss, if it could stand in for a learned distance, and its scale. On pixels, `range` is unscaled."""
        few = self._few
        columns = [column for column in self._columns if len(self._order.levels.get(column.name, ())) <= _MOST_ONE_HOT]
        scales = ["standard", "range"][: bool(columns) + any(column.kind != "category" for column in columns)]

        def loss(scale: str) -> float:
            points = few.fixed(columns, scale).encode(few.known.frame)
            return few.loss(Trial.of(few.leave_out(points, self._asked), few.known.targets))

        losses = in_threads(loss, scales, few.threads)
        scale = scales[int(np.argmin(losses))] if scales else "standard"
        return min(losses) if len(columns) == len(self._columns) else np.inf, scale

    def _lessons(self, layout: Sequence[Start], places: Places) -> tuple[list[Lesson], Link]:
        """One without each fold, and the way back from the target as they saw it."""
        targets, link = self._sample.targets, Link()
        if not targets.classes:
            values, link = _linked(targets.values)
            targets = replace(targets, values=values)
        without = [np.flatnonzero(np.arange(self._learned_rows) % FOLDS != fold) for fold in range(FOLDS)]
        with progress("Learning the distance", sum(steps_for(len(rows), len(layout)) for rows in without)) as advance:

            def lesson(fold: int) -> Lesson:
                return descend(layout, places, targets, without[fold], fold, advance)

            return in_threads(lesson, range(FOLDS), self._judge.threads), link

    def _out_of_fold(self, spaces: Sequence[LearnedSpace], places: Places, asked: Array) -> Trial:
        def answer(fold: int) -> list[Ballots]:
            return list(self._few.leave_out(spaces[fold].place(places), asked[fold::FOLDS]))

        folds = in_threads(answer, range(FOLDS), self._judge.threads)
        return Trial.of((ballots for fold in folds for ballots in fold), self._few.known.targets)


def _linked(values: Array) -> tuple[Array, Link]:
    """A target with a long upper tail is learned as a root, so that adjustments are small where its values are."""
    span = float(np.ptp(values)) or 1
    for power in (1, 2, 4):
        roots = ((values - values.min()) / span) ** (1 / power)
        scores, unit = standardised(roots, roots)
        if (scores**3).mean() < _MOST_SKEW:
            break
    return scores, Link(float(roots.mean() / unit), span * unit**power, power)
