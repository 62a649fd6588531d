"""Manhattan distance: Σ |x_j - q_j|."""

from typing import Any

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
from javelina.neighbors._metrics.euclidean import sum_exceeds
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline


@inline
def _accumulate(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return partials + simd.abs(row - query)


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> Any:
    return simd.sum(partials)


@inline
def widened_radius(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> float:
    return (radius + query_error + UNDERFLOW) * (1 + rounding) + FLOAT32_SMALL


@inline
def _size_term(value: float) -> float:
    return abs(value)


@inline
def _overlap_term(queries: Vector, value: float) -> Vector:
    """What a common column takes off the sum of the two rows' sizes."""
    return simd.abs(queries - value) - simd.abs(queries) - abs(value)


@inline
def _estimate(overlap: Any, lengths: Any, length: float) -> tuple[Any, Any]:
    sizes = lengths * lengths + length * length
    return sizes + overlap, sizes


@inline
def _sparse_exceeds(lowest: Vector, scales: Vector, radii: Vector, apart: Any, p: float) -> Vector:
    return lowest > radii


def same_radius(distance: Any, rounding: float, p: float) -> Any:
    return distance


@inline
def same_estimate(estimate: float, scale: float, p: float) -> float:
    return estimate


@inline
def _add_gaps(sums: Vector, gaps: Vector, p: float) -> Vector:
    return sums + simd.abs(gaps)


@inline
def widened_for_tree(radius: float, width: int, p: float) -> float:
    return radius * (1 + (width + 16) * ROUNDING)


MANHATTAN = Metric(
    "manhattan",
    ExactDistance(_accumulate, _finish),
    RoundedBound(_accumulate, widened_radius, sum_exceeds, error_norm=1),
    Embedding(norm=1, normalizes=False, radius=same_radius),
    SparseBound(_size_term, _overlap_term, _estimate, _sparse_exceeds, same_estimate),
    TreeBound(_add_gaps, widened_for_tree),
    aliases=("l1", "cityblock"),
    p=1.0,
)
