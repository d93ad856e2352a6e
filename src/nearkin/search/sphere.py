"""Latitudes and longitudes as points on the unit sphere, where the nearest place is the nearest point."""

import math
from typing import Any

import numpy as np

from nearkin.errors import NearkinError
from nearkin.search.exact import Array
from nearkin.search.simd import at, entry, inline, rounded
from nearkin.search.vectors import Matrix, dense

_SINE = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, 0, -1))
_COSINE = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, 0, -1))


def check_degrees(degrees: Matrix, what: str) -> None:
    for column, (name, bound) in enumerate((("latitude", 90), ("longitude", 360))):
        values = dense(degrees[:, column : column + 1])[:, 0]
        if len(wrong := np.flatnonzero(np.abs(values) > bound)):
            raise NearkinError(
                f"Row {wrong[0]} of the {what} has the {name} {values[wrong[0]]:g}, outside -{bound} to {bound}. "
                "haversine takes latitude, then longitude, in degrees."
            )


@inline
def _sine_and_cosine(degrees: float) -> tuple[Any, Any]:
    """By series, which is quick and the same everywhere. Right angles come off exactly, so 180 east is 180 west."""
    quarters = rounded(degrees * (1 / 90))
    angle = (degrees - 90 * quarters) * (math.pi / 180)
    square, sine, cosine = angle * angle, 0.0, 0.0
    for term in range(8):
        sine, cosine = (sine + _SINE[term]) * square, (cosine + _COSINE[term]) * square
    sine, cosine = angle + angle * sine, 1 + cosine
    quarters -= 4 * rounded(quarters * 0.25 - 0.375)
    if quarters == 1 or quarters == 3:
        sine, cosine = cosine, -sine
    return (sine, cosine) if quarters < 2 else (-sine, -cosine)


@entry
def place_on_sphere(degrees: Array, points: Array) -> None:
    for row in range(len(points)):
        up, across = _sine_and_cosine(at(degrees, 2 * row)[0])
        east, front = _sine_and_cosine(at(degrees, 2 * row)[1])
        point = at(points, 3 * row)
        point[0], point[1], point[2] = across * front, across * east, up
