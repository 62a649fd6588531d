"""Cosine distance: 1 - x·q / (|x| |q|), clipped to [0, 2]. A row of zeros is at 1 from all.

Correlation distance is the same between rows less their own means.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from javelina._data.structure import checked_matrix
from javelina.neighbors._metrics.definition import (
    FLOAT32_LARGE,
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
    require_dense,
    unit_rows,
)
from javelina.neighbors._metrics.euclidean import add_squares, product, square
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.memory import require_memory


@inline
def add_products(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return partials + row * query


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> float:
    """Minus infinity, which tops any list, if float64 cannot tell."""
    dot: float = simd.sum(partials)
    low, high = min(row_square, query_square), max(row_square, query_square)
    if high == math.inf or 0 < low < UNDERFLOW**2:
        return -math.inf
    if low == 0:
        return 1.0
    if low > UNDERFLOW and high < 1 / UNDERFLOW:
        lengths = math.sqrt(low * high)  # With one root, a row is at 0 from itself.
    else:
        lengths = math.sqrt(low) * math.sqrt(high)
    return min(max(1 - dot / lengths, 0.0), 2.0)


@inline
def add_products_fused(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return simd.fma(row, query, partials)


@inline
def _threshold(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> float:
    """The least signed square of a similarity, which spares a root for each row."""
    similarity = 1 - radius - rounding
    return similarity * abs(similarity)


@inline
def _exceeds(partials: Vector, row_square: float, threshold: float) -> Any:
    dot = simd.sum(partials)
    return FLOAT32_SMALL < row_square < FLOAT32_LARGE and dot * abs(dot) < threshold * row_square


def _chord(distance: Any, rounding: float, p: float) -> Any:
    """Between rows of length one, |x - q|² is twice the cosine distance."""
    return np.sqrt(2 * (distance + rounding))


@inline
def _estimate(dot: Any, lengths: Any, length: float) -> tuple[Any, Any]:
    """The distance times |x| |q|."""
    return lengths * length - dot, lengths * length


@inline
def _sparse_exceeds(lowest: Vector, scales: Vector, radii: Vector, apart: Any, p: float) -> Vector:
    # Rows with no common column tie at 1, often by the thousand, and a later row loses a tie.
    return (lowest > radii * scales) | (apart & (radii <= 1) & (scales >= 0))


@inline
def _to_distance(estimate: float, scale: float, p: float) -> float:
    return estimate / scale


@inline
def _squared_chord(radius: float, width: int, p: float) -> float:
    return 2 * (radius + (width + 16) * ROUNDING)


def _centered(X: Any) -> Any:
    """The first value goes first, so that a constant row becomes exact zeros."""
    require_dense(X, "correlation")
    require_memory(8 * X.size, "Centering X", 'Center the rows, and use metric="cosine".')
    with np.errstate(all="ignore"):
        rows = np.subtract(X, X[:, :1], dtype=np.float64)
        rows -= rows.mean(axis=1, keepdims=True)
    return checked_matrix(rows, "X, less each row's mean,")


COSINE = Metric(
    "cosine",
    ExactDistance(add_products, _finish, is_inner_product=True),
    RoundedBound(add_products_fused, _threshold, _exceeds, normalizes=True),
    Embedding(norm=2, normalizes=True, radius=_chord),
    SparseBound(square, product, _estimate, _sparse_exceeds, _to_distance),
    TreeBound(add_squares, _squared_chord, unit_rows),
)
CORRELATION = replace(COSINE, transform=_centered)
