"""The second stage's binary problem: λ‖w‖² / 2 + Σ cᵢ max(0, 1 − tᵢ zᵢᵀw)² / 2, with t = ±1.

It is solved by the finite Newton method of Keerthi and DeCoste, "A Modified Finite Newton Method
for Fast Solution of Large Scale Linear SVMs". A step is ridge regression on the active rows, those
with a margin under one. So it costs by the rows near the boundary, and ridge regression's
leave-one-out formula gives held-out margins from the last step's factor.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.rvm._gram.factors import column_norms, inverse_cholesky
from javelina.rvm._gram.products import end_step

_MAX_STEPS = 50
_TOLERANCE = 1e-3  # of the objective: the fall that is too small for another step
_LINE_STEPS = 3
_MIN_GROWTH = 64  # rows, by which a guess of the active ones may grow
_MIN_FREEDOM = 1e-9  # 1 − leverage, which rounding can take to zero
_CHUNK = 2048  # rows, so that Ctrl-C is heard


class HingeFit(NamedTuple):
    weights: Array
    margins: Array
    held_out: Array  # each row's margin under the model without it


def _primal_factor(signed: Array, costs: Array, penalty: float) -> Array:
    hessian = np.zeros((signed.shape[1],) * 2)
    for first in range(0, len(signed), _CHUNK):
        end_step()
        scaled = signed[first : first + _CHUNK] * np.sqrt(costs[first : first + _CHUNK, None])
        hessian += scaled.T @ scaled
    return inverse_cholesky(hessian, penalty)


def _ridge(signed: Array, costs: Array, penalty: float) -> tuple[Array, Array]:
    """The weights that take these rows' margins to one, and the smaller system's L⁻¹."""
    if len(signed) <= signed.shape[1]:
        factor = inverse_cholesky(signed @ signed.T, penalty / costs)
        return factor.sum(axis=1) @ factor @ signed, factor
    factor = _primal_factor(signed, costs, penalty)
    return factor @ (costs @ signed) @ factor, factor


def _held_out(signed: Array, costs: Array, weights: Array, factor: Array) -> Array:
    if len(signed) <= signed.shape[1]:
        return np.asarray(1 - factor.sum(axis=1) @ factor / column_norms(factor))
    leverage = np.empty(len(signed))
    for first in range(0, len(signed), _CHUNK):
        end_step()
        leverage[first : first + _CHUNK] = column_norms(factor @ signed[first : first + _CHUNK].T)
    return np.asarray(1 - (1 - signed @ weights) / np.maximum(1 - costs * leverage, _MIN_FREEDOM))


def _step_length(
    slack: Array, change: Array, costs: Array, slope: float, curvature: float
) -> float:
    """Newton's method along a line, on which the penalty has this slope and curvature at zero."""
    step = 1.0
    for _ in range(_LINE_STEPS):
        weighted = np.where(slack > step * change, costs * change, 0)
        step = max(0.0, (weighted @ slack - slope) / (weighted @ change + curvature))
    return step


def fit_squared_hinge(signed: Array, costs: Array, penalty: float, is_active: Array) -> HingeFit:
    """`signed` has the rows tᵢzᵢ, `costs` are positive, and `is_active` is a first guess."""
    weights, margins = np.zeros(signed.shape[1]), np.zeros(len(signed))
    objective, is_guess = np.inf, True
    for _ in range(_MAX_STEPS):
        end_step()
        active = np.flatnonzero(is_active)
        rows = signed[active]
        goal, factor = _ridge(rows, costs[active], penalty)
        direction = goal - weights
        change = signed @ direction
        step = 1.0
        if not is_guess and direction.any():
            along = penalty * direction
            slope, curvature = float(along @ weights), float(along @ direction)
            step = _step_length(1 - margins, change, costs, slope, curvature)
        weights += step * direction
        margins += step * change
        before = objective
        objective = penalty * weights @ weights + costs @ np.maximum(1 - margins, 0) ** 2
        is_active, most = margins < 1, 2 * len(active) + _MIN_GROWTH
        # Too small a guess leaves nearly all rows active, where its worst few would have done.
        if is_guess := is_guess and int(is_active.sum()) > most:
            is_active[np.argsort(margins, kind="stable")[most - len(active) :]] = False
            is_active[active], objective = True, np.inf
        elif objective > (1 - _TOLERANCE) * before:
            break
    held_out = margins.copy()
    held_out[active] = np.minimum(_held_out(rows, costs[active], goal, factor), margins[active])
    return HingeFit(weights, margins, held_out)
