"""Euclidean distance: the root of Σ (x_j - q_j)². Its bounds work on the square.

The squared distance shares its kernels, which tell the two apart by `p`.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from javelina.neighbors._metrics.definition import (
    FLOAT32_SMALL,
    ROUNDING,
    UNDERFLOW,
    Embedding,
    ExactDistance,
    Metric,
    RoundedBound,
    SparseBound,
    TreeBound,
    Vector,
)
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline

_SQUARED = 0.0  # As `p`, it asks for the squared distance.


def _length(distance: Any, rounding: float, p: float) -> Any:
    return np.sqrt(distance) if p == _SQUARED else distance


@inline
def _to_distance(square: float, scale: float, p: float) -> float:
    return square if p == _SQUARED else math.sqrt(max(square, 0.0))


@inline
def _accumulate(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    gap = row - query
    return partials + gap * gap


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> float:
    return _to_distance(simd.sum(partials), 1.0, p)


@inline
def _accumulate_fused(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return add_squares(partials, row - query, p)


@inline
def _threshold(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> float:
    widened = (math.sqrt(radius) if p == _SQUARED else radius) + query_error + UNDERFLOW
    return widened * widened * (1 + rounding) + FLOAT32_SMALL


@inline
def sum_exceeds(partials: Vector, row_square: float, threshold: float) -> Any:
    return simd.sum(partials) > simd.cast(threshold, partials)


@inline
def square(value: float) -> float:
    return value * value


@inline
def product(queries: Vector, value: float) -> Vector:
    return queries * value


@inline
def _estimate(dot: Any, lengths: Any, length: float) -> tuple[Any, Any]:
    """|x - q|² = |x|² + |q|² - 2 x·q."""
    sizes = lengths * lengths + length * length
    return sizes - 2 * dot, sizes


@inline
def _sparse_exceeds(lowest: Vector, scales: Vector, radii: Vector, apart: Any, p: float) -> Vector:
    return lowest > (radii if p == _SQUARED else radii * radii)


@inline
def add_squares(sums: Vector, gaps: Vector, p: float) -> Vector:
    return simd.fma(gaps, gaps, sums)


@inline
def _tree_threshold(radius: float, width: int, p: float) -> float:
    widened = (math.sqrt(radius) if p == _SQUARED else radius) + UNDERFLOW
    return widened * widened * (1 + (width + 16) * ROUNDING)


EUCLIDEAN = Metric(
    "euclidean",
    ExactDistance(_accumulate, _finish),
    RoundedBound(_accumulate_fused, _threshold, sum_exceeds),
    Embedding(norm=2, normalizes=False, radius=_length),
    SparseBound(square, product, _estimate, _sparse_exceeds, _to_distance),
    TreeBound(add_squares, _tree_threshold),
    aliases=("l2",),
    p=2.0,
)
SQEUCLIDEAN = replace(EUCLIDEAN, aliases=(), p=_SQUARED)
