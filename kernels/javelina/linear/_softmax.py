"""The multinomial loss, which couples a row's scores.

A vector holds one class of 16 rows, or several classes of one row. The wrong classes' odds are
summed apart, which keeps a tiny loss exact.
"""

from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import LANES, vector_math

_LEAST_LOG_ODDS = -200.0  # A class less likely than this gets 0, which avoids denormals.


def _softmax(lanes: int, is_true: Any, top_of: Any, sum_of: Any) -> Any:
    @inline
    def softmax(scores: Array, start: int, count: int, stride: int, truth: Any) -> Any:
        """Turn `count` vectors of scores into odds. Returns the loss, and `class_terms`' shares."""
        top = simd.load(scores, start, lanes)
        for index in range(1, count):
            top = simd.maximum(top, simd.load(scores, start + index * stride, lanes))
        top = top_of(top)
        shortfall = right = wrong = simd.full(0, np.float64, lanes)
        for index in range(count):
            shifted = simd.load(scores, start + index * stride, lanes) - top
            odds = vector_math.exp(simd.maximum(shifted, _LEAST_LOG_ODDS))
            odds, own = simd.where(shifted > _LEAST_LOG_ODDS, odds, 0.0), is_true(truth, index)
            simd.store(scores, start + index * stride, odds)
            shortfall = simd.where(own, -shifted, shortfall)
            right = simd.where(own, odds, right)
            wrong += simd.where(own, 0.0, odds)
        right, wrong = sum_of(right), sum_of(wrong)
        total = right + wrong
        inverse = 1.0 / total
        lost_in_rounding = (wrong + (right - 1.0) - (total - 1.0)) * inverse
        return sum_of(shortfall) + vector_math.log(total) + lost_in_rounding, (inverse, wrong)

    return softmax


@inline
def _is_class(truth: Any, index: int) -> Any:
    return truth == index


@inline
def _itself(vector: Any) -> Any:
    return vector


softmax_along_rows = _softmax(LANES, _is_class, _itself, _itself)


def softmax_across_lanes(lanes: int) -> tuple[Any, Any]:
    """The softmax of one row, and the mask of its class in each vector."""

    @inline
    def is_true(truth: int, index: int) -> Any:
        return simd.to_mask((truth // lanes == index) << truth % lanes, lanes)

    @inline
    def top_of(vector: Any) -> Any:
        return simd.full(simd.max(vector), np.float64, lanes)

    @inline
    def sum_of(vector: Any) -> Any:
        return simd.full(simd.sum(vector), np.float64, lanes)

    return _softmax(lanes, is_true, top_of, sum_of), is_true


@inline
def class_terms(odds: Any, is_true: Any, shares: tuple[Any, Any]) -> tuple[Any, Any, Any]:
    """A class's probability, the loss's gradient in its score, and the Hessian's diagonal."""
    inverse, wrong = shares
    chance = odds * inverse
    rest = simd.where(is_true, wrong * inverse, 1.0 - chance)
    return chance, simd.where(is_true, -rest, chance), chance * rest


@inline
def class_gap(score: Any, is_true: Any, pull: Any) -> Any:
    """A class's part of Fenchel's gap, less the loss. The conjugate is the negative entropy."""
    chance = simd.where(is_true, 1.0 - pull, -pull)
    return chance * vector_math.log(simd.maximum(chance, 1e-300)) + pull * score
