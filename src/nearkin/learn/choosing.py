"""From known rows to a space and a rule of voting.

A learned distance flatters the rows that it learned from. So it is learned four times, each time without one fold of
the rows, and every choice and figure rests on how a fold is answered by the lesson that never saw it. The model's
distance is the mean of the four.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.answers import Ballots, Rule, Trust, Voters
from nearkin.feedback import progress
from nearkin.learn.blending import Blender
from nearkin.learn.descent import descend, steps_for
from nearkin.learn.judge import Judge
from nearkin.learn.known import Known
from nearkin.learn.order import Order
from nearkin.learn.start import starts
from nearkin.learn.trials import Trial
from nearkin.options import Options
from nearkin.space import Array, Column, LearnedSpace, Space
from nearkin.space.slots import locate, rounded
from nearkin.threads import in_threads, usable

FOLDS = 4
_FEWEST_TO_LEARN = 30
_MOST_TO_LEARN = 300_000
_MOST_TO_COMPARE = 12_000  # Spaces are compared on this many known rows at most.
_ASKED_TO_COMPARE = 1600
_ASKED_TO_TUNE = 3000
_PLAIN_HANDICAP = 0.01  # Between near equals, the more learned distance gives the more telling explanation.
_PLAINNESS = (0.1, 0.6, 0.92)


@dataclass(frozen=True)
class Choice:
    rule: Rule
    trust: Trust
    curve: list[list[float]]
    """Held-out error against k, as pairs."""
    fold_spaces: Sequence[Space] = ()
    """For each fold, the space that was learned without it."""
    learned_rows: int = 0
    """How many of the known rows, from the first, were learned from. They take turns in the folds."""

    def folds(self, space: Space, known: int) -> Iterator[tuple[Space, Array]]:
        """All the known rows, in sets, each with a space that did not learn from it. `space` is the model's."""
        for fold, fold_space in enumerate(self.fold_spaces):
            yield fold_space, np.arange(fold, self.learned_rows, len(self.fold_spaces))
        if known > self.learned_rows:
            yield space, np.arange(self.learned_rows, known)

    def spared(self, known: int, most: int) -> Array:
        """Up to `most` known rows, from a large table, whose answers played no part in choosing the space or rule."""
        first, end = max(self.learned_rows, _ASKED_TO_COMPARE), known - _ASKED_TO_TUNE
        pool = np.arange(first if end - first >= most else _ASKED_TO_TUNE, end)  # The first need no fold's space.
        return pool[np.linspace(0, len(pool), min(most, len(pool)), endpoint=False).astype(int)]


def choose(
    known: Known, columns: Sequence[Column], order: Order, scale: str, options: Options
) -> tuple[Space, Choice, Voters]:
    """Also gives the voters in the chosen space, which took time to index."""
    judge = Judge(known, options, threads := usable(options.threads))
    if scale == "auto" and len(known) >= _FEWEST_TO_LEARN:
        space, fold_spaces, learned_rows, trial = _learn(known, columns, order, judge)
    else:
        space, fold_spaces, learned_rows, trial = judge.fixed(columns, scale.replace("auto", "standard")), [], 0, None
    points = space.encode(known.frame, threads)
    voters = known.voters(points, space.metric, options.ties, threads)
    if len(known) == 1:
        return space, Choice(judge.rule, Trust.of([], []), []), voters
    if trial is None:
        asked = np.arange(max(learned_rows, len(known) - judge.asked(_ASKED_TO_TUNE)), len(known))
        trial = Trial.of(judge.ballots(voters, points, asked), known.targets)
    best, curve = judge.tune(trial)
    errors = [[score.rule.k, score.error] for score in curve]
    return space, Choice(best.rule, trial.trust(best.rule), errors, fold_spaces, learned_rows), voters


def _learn(
    known: Known, columns: Sequence[Column], order: Order, judge: Judge
) -> tuple[Space, Sequence[Space], int, Trial | None]:
    """The best of the plain spaces and the learned ones; with its trial, if that had all the known rows as voters."""
    few = judge if len(known) <= _MOST_TO_COMPARE else replace(judge, known=known.take(slice(_MOST_TO_COMPARE)))
    asked = np.arange(min(len(few.known), few.asked(_ASKED_TO_COMPARE)))

    def try_plain(scale: str) -> float:
        space = few.fixed(columns, scale)
        return few.loss(Trial.of(few.leave_out(space.encode(few.known.frame), asked), known.targets))

    scales = ["standard", "range"] if any(column.kind != "category" for column in columns) else ["standard"]
    plain_loss, scale = min(zip(in_threads(try_plain, scales, judge.threads), scales, strict=True), key=lambda s: s[0])

    # A large table can spare rows that no lesson sees, and those judge the final space itself.
    learned_rows = len(known) if few is judge else min(len(known) - _ASKED_TO_TUNE, _MOST_TO_LEARN)
    pupils = known.take(slice(max(learned_rows, len(few.known))))
    by_name = {column.name: column for column in columns}
    layout = starts([by_name[name] for name in order.columns if name in by_name], pupils.frame, order.levels, scale)
    places = locate([start.axis for start in layout], pupils.frame, grain=2**-8)
    targets, unit = pupils.targets, 0.0
    if not targets.classes:
        values, unit = _standardised(targets.values)
        targets = replace(targets, values=values)
    without = [np.flatnonzero(np.arange(learned_rows) % FOLDS != fold) for fold in range(FOLDS)]
    with progress("Learning the distance", sum(steps_for(len(rows), len(layout)) for rows in without)) as advance:
        lessons = in_threads(
            lambda fold: descend(layout, places, targets, without[fold], fold, advance), range(FOLDS), judge.threads
        )

    blender, compared = Blender(layout, places, unit), locate([start.axis for start in layout], few.known.frame)

    def out_of_fold(spaces: Sequence[LearnedSpace], asked: Array) -> Trial:
        def answer(fold: int) -> list[Ballots]:
            return list(few.leave_out(spaces[fold].place(compared), asked[fold::FOLDS]))

        return Trial.of(
            (b for batches in in_threads(answer, range(FOLDS), judge.threads) for b in batches), known.targets
        )

    def try_blend(plainness: float) -> tuple[float, float, list[LearnedSpace], Trial]:
        spaces = [blender.space([lesson], plainness) for lesson in lessons]
        return few.loss(trial := out_of_fold(spaces, asked)), plainness, spaces, trial

    loss, plainness, spaces, trial = min(map(try_blend, _PLAINNESS), key=lambda tried: tried[0] * (1 + _PLAIN_HANDICAP * tried[1]))
    if plain_loss <= loss:
        return judge.fixed(columns, scale), [], 0, None
    space = blender.space(lessons, plainness)
    if few is not judge:
        rest = known.frame[len(pupils) :]
        return space.widened(rest), [fold.widened(rest) for fold in spaces], learned_rows, None
    if len(asked) < (more := min(len(known), judge.asked(_ASKED_TO_TUNE))):
        trial = out_of_fold(spaces, np.arange(more))
    return space, spaces, learned_rows, trial


def _standardised(values: Array) -> tuple[Array, float]:
    """With the unit. A few wild targets are reined in, or their errors would be all that is learned."""
    low, high = np.quantile(values, [0.005, 0.995])
    values = values.clip(2 * low - high, 2 * high - low) if high > low else values
    unit = float(values.std()) or 1
    return rounded((values - values.mean()) / unit, 2**-10).astype(np.float32), unit
