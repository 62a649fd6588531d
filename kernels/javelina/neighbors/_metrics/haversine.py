"""Haversine distance: the angle between two (latitude, longitude) points, all in radians.

sin²(d / 2) = sin²(Δlatitude / 2) + cos(latitude) cos(latitude') sin²(Δlongitude / 2).
"""

import math
from typing import Any

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.neighbors._metrics.definition import (
    ExactDistance,
    Metric,
    RoundedBound,
    TreeBound,
    Vector,
)
from javelina.neighbors._metrics.euclidean import add_squares
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline

_BELOW_THE_POLE = 1.57
# Past a pole, a cosine is negative and the sum cancels: it is then off by a few times 2⁻⁵³, and
# the distance by the root of that.
_SQUARED_CHORD_ERROR = 1e-14
_ANGLE_ERROR = 1e-7
_ANGLE_SLACK = 1e-3  # This admits a pole that was rounded up.


def _require_radians(rows: Rows) -> None:
    """The longitude gives away degrees near the equator."""
    for column, (name, limit) in enumerate((("latitude", math.pi / 2), ("longitude", math.tau))):
        angles = (
            rows[:, column] if isinstance(rows, np.ndarray) else rows.data[rows.indices == column]
        )
        largest = max(float(angles.max(initial=0)), -float(angles.min(initial=0)))
        if largest > limit + _ANGLE_SLACK:
            raise ValueError(
                f"The haversine metric takes (latitude, longitude) in radians, so no {name} "
                f"exceeds {limit:.4f} in size, but one is {largest:g}. Convert degrees with "
                "np.radians, and put the latitude first."
            )


@inline
def _squared_half_sine(row: Vector, query: Vector, column: int) -> float:
    sine = math.sin((simd.lane(row, column) - simd.lane(query, column)) / 2)
    return sine * sine


@inline
def _accumulate(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    """Two columns fit in one vector, so this sees both at once."""
    cosines = math.cos(simd.lane(row, 0)) * math.cos(simd.lane(query, 0))
    haversine = _squared_half_sine(row, query, 0) + cosines * _squared_half_sine(row, query, 1)
    return simd.full(haversine, partials)


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> float:
    return 2 * math.asin(math.sqrt(min(max(simd.lane(partials, 0), 0.0), 1.0)))


@inline
def _latitude_gap(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    """In lane 0. Between the poles, no path is shorter."""
    is_between = simd.maximum(simd.abs(row), simd.abs(query)) < _BELOW_THE_POLE
    return simd.where(is_between, simd.abs(row - query), 0)


@inline
def _threshold(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> float:
    return (radius + query_error) * (1 + rounding) + _ANGLE_ERROR


@inline
def _exceeds(partials: Vector, row_square: float, threshold: float) -> Any:
    return simd.lane(partials, 0) > threshold


@inline
def _squared_chord(radius: float, width: int, p: float) -> float:
    if radius >= math.pi:
        return math.inf
    return 4 * math.sin(radius / 2) ** 2 + _SQUARED_CHORD_ERROR


def _on_the_sphere(rows: Array) -> Array:
    latitudes, longitudes = rows.astype(np.float64, copy=False).T
    cosines = np.cos(latitudes)
    return np.column_stack(
        [cosines * np.cos(longitudes), cosines * np.sin(longitudes), np.sin(latitudes)]
    )


HAVERSINE = Metric(
    "haversine",
    ExactDistance(_accumulate, _finish),
    RoundedBound(_latitude_gap, _threshold, _exceeds),
    tree=TreeBound(add_squares, _squared_chord, _on_the_sphere),
    columns=("latitude", "longitude"),
    check_values=_require_radians,
    slowness=20,
)
