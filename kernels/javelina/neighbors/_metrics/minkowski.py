"""Minkowski distance: (Σ |x_j - q_j|^p)^(1/p), for any finite p > 0.

The whole part of p is applied by multiplication, so that equal sums of integers tie. A sum that
leaves float64's range, as it soon does for a large p, is taken again in units of the largest gap.
"""

import math
from typing import Any

from javelina.neighbors._metrics.chebyshev import CHEBYSHEV
from javelina.neighbors._metrics.definition import (
    FLOAT32_LARGE,
    FLOAT32_SMALL,
    ROUNDING,
    UNDERFLOW,
    ExactDistance,
    Metric,
    RoundedBound,
    TreeBound,
    Vector,
)
from javelina.neighbors._metrics.euclidean import sum_exceeds
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd.vector_math import exp, log

_MAX_WHOLE = 2.0**62  # Any higher power of a float64 is 0, 1 or infinity as well.
_MIN_NORMAL = 2.0**-1022
_MIN_NORMAL_FLOAT32 = 2.0**-126
# A logarithm is at most 710, or 89 in float32, and multiplies the error of a power or a root.
_LOG_RANGE = 710
_LOG_RANGE_IN_SUMS = 8  # Twice 89 roundings are within this many of the shortest sum's 68.


@inline
def _power(gaps: Vector, p: float, smallest: float) -> Vector:
    """|gaps|^p. A gap under `smallest`, which must be a normal number, may count as zero."""
    base = simd.abs(gaps)
    whole = int(min(p, _MAX_WHOLE))
    fraction = p - whole if p < _MAX_WHOLE else 0.0
    if fraction == 0:
        result = simd.where(base > 0, 1, base)
    elif fraction == 0.5:
        result = simd.sqrt(base)
    else:
        result = simd.where(base >= smallest, exp(log(base) * fraction), 0)
        result = simd.where(base < math.inf, result, base)
    while whole:
        if whole & 1:
            result *= base
        whole >>= 1
        base *= base
    return result


@inline
def _add_gaps(sums: Vector, gaps: Vector, p: float) -> Vector:
    return sums + _power(gaps, p, _MIN_NORMAL)


@inline
def _accumulate(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return _add_gaps(partials, row - query, p)


@inline
def _finish(partials: Vector, row_square: float, query_square: float, p: float) -> Any:
    sum_of_powers = simd.sum(partials)
    if not UNDERFLOW**2 < sum_of_powers < math.inf:
        return math.nan
    # 1 / p is rounded. A Newton step makes the distance of a lone gap that gap.
    root = sum_of_powers ** (1 / p)
    error = (root**p - sum_of_powers) / sum_of_powers
    return root - root * error / p if abs(error) < 1 else root


@inline
def _accumulate_in_units(partials: Vector, row: Vector, query: Vector, p_and_unit: Any) -> Vector:
    p, unit = p_and_unit
    return _add_gaps(partials, (row - query) / unit, p)


@inline
def _finish_in_units(
    partials: Vector, row_square: float, query_square: float, p_and_unit: Any
) -> Any:
    p, unit = p_and_unit
    return unit * simd.sum(partials) ** (1 / p)


@inline
def _accumulate_rounded(partials: Vector, row: Vector, query: Vector, p: float) -> Vector:
    return partials + _power(row - query, p, _MIN_NORMAL_FLOAT32)


@inline
def _threshold(
    radius: float, query_error: float, query_length: float, rounding: float, p: float
) -> float:
    if p < 1 and query_error > 0:  # The triangle inequality does not hold.
        return math.inf
    widening = 1 + _LOG_RANGE_IN_SUMS * rounding + _LOG_RANGE * ROUNDING
    power: float = ((radius + query_error + UNDERFLOW) * widening) ** p * widening
    # A gap that overflows float32 has an infinite power, even where a small p would shrink it.
    return power + FLOAT32_SMALL if radius + query_error < FLOAT32_LARGE else math.inf


@inline
def _tree_threshold(radius: float, width: int, p: float) -> float:
    widening = 1 + (width + _LOG_RANGE) * ROUNDING
    power: float = ((radius + UNDERFLOW) * widening) ** p * widening
    return power + UNDERFLOW**2


MINKOWSKI = Metric(
    "minkowski",
    ExactDistance(
        _accumulate,
        _finish,
        rescue=(CHEBYSHEV.exact, ExactDistance(_accumulate_in_units, _finish_in_units)),
    ),
    RoundedBound(_accumulate_rounded, _threshold, sum_exceeds, error_norm=1),
    tree=TreeBound(_add_gaps, _tree_threshold),
    p=3.0,  # `metric_named` sets it.
    slowness=12,
)
