"""The inner product, largest first. Searches rank by the "distance" -x·q, which may be negative."""

import math
from typing import Any

from javelina.neighbors._metrics.cosine import add_products, add_products_fused
from javelina.neighbors._metrics.definition import (
    FLOAT32_LARGE,
    FLOAT32_SMALL,
    NO_NORM,
    Embedding,
    ExactDistance,
    Metric,
    RoundedBound,
    SparseBound,
    Vector,
)
from javelina.neighbors._metrics.euclidean import product, square
from javelina.neighbors._metrics.manhattan import same_estimate, same_radius
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> float:
    """Minus infinity, which tops any list, if float64 cannot tell."""
    dot: float = simd.sum(partials)
    return 0.0 - dot if abs(dot) < math.inf else -math.inf


@inline
def _threshold(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> tuple[float, float]:
    """The least inner product, and the square of its error for a row of length one."""
    error = 2 * query_error + rounding * query_length + FLOAT32_SMALL
    can_overflow = not query_length * query_length < FLOAT32_LARGE
    return -radius - FLOAT32_SMALL, math.inf if can_overflow else error * error


@inline
def _exceeds(partials: Vector, row_square: float, threshold: tuple[float, float]) -> Any:
    min_dot, squared_error = threshold
    shortfall = min_dot - simd.sum(partials)
    is_short = shortfall * abs(shortfall) > squared_error * (row_square + FLOAT32_SMALL)
    return is_short and row_square < FLOAT32_LARGE


@inline
def _estimate(dot: Any, lengths: Any, length: float) -> tuple[Any, Any]:
    return -dot, lengths * length


@inline
def _sparse_exceeds(lowest: Vector, scales: Vector, radii: Vector, apart: Any, p: float) -> Vector:
    # Rows with no common column tie at 0, often by the thousand, and a later row loses a tie.
    return ((lowest > radii) & (scales > 0)) | (apart & (radii <= 0))


INNER_PRODUCT = Metric(
    "inner_product",
    ExactDistance(add_products, _finish, is_inner_product=True),
    RoundedBound(add_products_fused, _threshold, _exceeds),
    Embedding(NO_NORM, normalizes=False, radius=same_radius),
    SparseBound(square, product, _estimate, _sparse_exceeds, same_estimate),
    is_similarity=True,
)
