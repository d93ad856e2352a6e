"""Several lessons and the plain distance, as one space.

Averaging squared distances is the same as laying coordinates side by side. Most of them then say the same thing, so
only their leading principal directions are kept, which makes the search quicker and hardly changes a distance.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.learn.descent import occupancy
from nearkin.learn.network import HIDDEN, SHARED, Lesson, first_sharpness
from nearkin.learn.start import Start
from nearkin.space import Array, LearnedSpace
from nearkin.space.learned import Link
from nearkin.space.slots import Knots, Places, first_slots, read

_KEPT_VARIANCE = 0.98
f32 = np.float32


class Blender:
    def __init__(self, starts: Sequence[Start], places: Places, link: Link) -> None:
        self._starts, self._sample, self._link = starts, places.take(slice(1000)), link
        self._firsts = first_slots([start.axis for start in starts])
        self._occupancy = occupancy(starts, places)
        self._spares_used = (places.slots == self._firsts[1:] - 1).any(axis=0)

    def space(self, lessons: Sequence[Lesson], plainness: float) -> LearnedSpace:
        """`plainness` is the plain distance's part of the squared distance; the lessons share the rest."""
        each = np.sqrt((1 - plainness) / len(lessons))
        plain = np.sqrt(plainness) * first_sharpness(len(self._starts))
        maps, spares = [], []
        for start, first, end in zip(self._starts, self._firsts, self._firsts[1:], strict=False):
            learned = [each * lesson.own[first:end, : start.points.shape[1]] for lesson in lessons]
            points = np.hstack([*learned, plain * start.emphasis * start.plain]) * start.axis.column.weight
            points, spare = _own_map(points, self._occupancy[first:end], isinstance(start.axis, Knots))
            maps.append(points)
            spares.append(spare)
        widths = np.array([points.shape[1] for points in maps])
        own = np.zeros((self._firsts[-1] + 1, widths.max()), f32)
        for points, first in zip(maps, self._firsts, strict=False):
            own[first : first + len(points), : points.shape[1]] = points
        axes = [start.axis for start in self._starts]
        space = LearnedSpace(axes, own, widths, np.array(spares), *self._mixing(lessons, each), self._link)
        return space.with_spares(self._spares_used)

    def _mixing(self, lessons: Sequence[Lesson], each: float) -> tuple[Array, Array]:
        """One hidden layer with all the lessons' units, read out to the shared coordinates and the mean trend."""
        shared = []
        emphasis = np.repeat([start.axis.column.weight for start in self._starts], np.diff(self._firsts))
        if (emphasis < 1).any():
            lessons = [lesson._replace(mixing=self._quietened(lesson.mixing, emphasis)) for lesson in lessons]
        for lesson in lessons:
            mixed = read(self._sample, lesson.mixing, np.full(len(self._starts), lesson.mixing.shape[1]), summed=True)
            shared.append((mixed[:, HIDDEN:] + mixed[:, :HIDDEN].clip(0) @ lesson.readout)[:, :SHARED])
        sample = np.hstack(shared).astype(np.float64)
        directions = _leading(sample - sample.mean(axis=0), np.ones(len(sample)))
        turns = np.zeros((len(lessons), SHARED + 1, directions.shape[1] + 1))
        turns[:, :-1, :-1] = each * directions.reshape(len(lessons), SHARED, -1)
        turns[:, -1, -1] = 1 / len(lessons)
        direct = sum(lesson.mixing[:, HIDDEN:] @ turn for lesson, turn in zip(lessons, turns, strict=True))
        readout = np.vstack([lesson.readout @ turn for lesson, turn in zip(lessons, turns, strict=True)])
        return np.hstack([*(lesson.mixing[:, :HIDDEN] for lesson in lessons), direct]).astype(f32), readout.astype(f32)

    def _quietened(self, mixing: Array, emphasis: Array) -> Array:
        """A column that the user gave less weight is drawn towards its mean, so it cannot speak through the others."""
        means = np.add.reduceat(mixing[:-1] * self._occupancy[:-1, None], self._firsts[:-1])
        means, quietened = np.repeat(means, np.diff(self._firsts), axis=0), mixing.copy()
        quietened[:-1] = means + (mixing[:-1] - means) * emphasis.clip(max=1)[:, None]
        return quietened


def _own_map(points: Array, occupancy: Array, on_line: bool) -> tuple[Array, float]:
    """One column's slots in few coordinates, and how far beyond those its spare slot lies."""
    presence = occupancy[:-1] + 0.25 / len(points)  # Rare slots count too.
    if not len(presence):
        return np.zeros((1, 1)), 0.0
    points = points - presence @ points[:-1] / presence.sum()
    spread = float(np.sqrt(presence @ (points[:-1] ** 2).sum(axis=1) / presence.sum()))
    kept = points @ _leading(points[:-1], presence)
    # However learning placed it, a gap is about a typical difference from the values.
    spare = np.sqrt(max(points[-1] @ points[-1], spread**2, kept[-1] @ kept[-1]) - kept[-1] @ kept[-1])
    if on_line:  # Outside the known values the map runs on, away from the centre, at a typical rate.
        for outer, inner in ((0, 1), (-2, -3)):
            length = np.linalg.norm(kept[inner])
            kept[outer] = kept[inner] + (kept[inner] * spread / length if length > 1e-6 else spare * (outer + 1))
    return kept, float(spare)


def _leading(centred: Array, presence: Array) -> Array:
    """The fewest principal directions that hold nearly all the variance."""
    variances, directions = np.linalg.eigh((centred.T * presence) @ centred)
    held = np.cumsum(variances[::-1])
    return directions[:, ::-1][:, : 1 + np.searchsorted(held[:-1], _KEPT_VARIANCE * held[-1])]
