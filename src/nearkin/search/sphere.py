"""Points on the unit sphere: places for haversine, and directions for cosine. The nearest row is the nearest point."""

import math
from typing import Any

import numpy as np

from nearkin.errors import NearkinError
from nearkin.search.exact import COSINE, HAVERSINE, Array, Rows
from nearkin.search.simd import Pointer, at, entry, inline, inner, read_one, root, rounded
from nearkin.search.vectors import Matrix, dense, is_sparse, windows
from nearkin.threads import in_threads

SPHERICAL = COSINE, HAVERSINE
MOST_LATITUDE, MOST_LONGITUDE = 90, 360
_SINE = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, 0, -1))
_COSINE = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, 0, -1))


def as_degrees(matrix: Matrix, what: str) -> Array:
    """Dense, and checked."""
    degrees: Array = dense(matrix) if is_sparse(matrix) else matrix
    for column, name, bound in ((0, "latitude", MOST_LATITUDE), (1, "longitude", MOST_LONGITUDE)):
        values = degrees[:, column]
        if len(values) and not -bound <= float(values.min()) <= float(values.max()) <= bound:
            wrong = np.argmax(np.abs(dense(values)) > bound)
            raise NearkinError(
                f"Row {wrong} of the {what} has the {name} {values[wrong]:g}, outside -{bound} to {bound}. "
                "haversine takes latitude, then longitude, in degrees."
            )
    return degrees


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


@inline
def place_of(latitude: float, longitude: float) -> tuple[Any, Any, Any]:
    up, across = _sine_and_cosine(latitude)
    east, front = _sine_and_cosine(longitude)
    return across * front, across * east, up


@inline
def direction_of(vector: Pointer, width: int, point: Pointer) -> float:
    """Write a vector at unit length, or a zero one as it is. Gives its squared length, added from left to right."""
    square = 0.0
    for column in range(width):
        square += vector[column] * vector[column]
    scale = 1 / root(square) if square else 1.0
    for column in range(width):
        point[column] = vector[column] * scale
    return square


@inner
def locate(metric: int, rows: Rows, row: int, point: Pointer) -> None:
    """Write one row's point."""
    for column in range(rows.width):
        point[column] = read_one(rows.data, rows.kind, row * rows.width + column)
    if metric == HAVERSINE:
        point[0], point[1], point[2] = place_of(point[0], point[1])
    else:
        direction_of(point, rows.width, point)


def width_of_points(metric: int, vectors: Matrix) -> int:
    return 3 if metric == HAVERSINE else int(vectors.shape[1])


def on_sphere(metric: int, vectors: Matrix, threads: int = 1) -> Array:
    points = np.empty((vectors.shape[0], width_of_points(metric, vectors)))
    place = _place_all if metric == HAVERSINE else _direct_all
    in_threads(lambda run: place(np.array(dense(vectors[run])), points[run]), windows(vectors, 2**16), threads)
    return points


@entry
def _place_all(degrees: Array, points: Array) -> None:
    for row in range(len(points)):
        place, point = at(degrees, 2 * row), at(points, 3 * row)
        point[0], point[1], point[2] = place_of(place[0], place[1])


@entry
def _direct_all(vectors: Array, points: Array) -> None:
    for start in range(0, points.size, points.shape[1]):
        direction_of(at(vectors, start), points.shape[1], at(points, start))
