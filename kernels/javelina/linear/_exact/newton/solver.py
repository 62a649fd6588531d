"""A truncated Newton method with a line search, stopped by the duality gap.

Nocedal and Wright, "Numerical Optimization", Algorithm 7.1, on the objective of `problem`,

    f(w) = ½‖w‖² + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b).

The Hessian I + XᵀDX is never formed, as in Lin, Weng and Keerthi, "Trust Region Newton Method for
Large-Scale Logistic Regression". A loss with a corner is smoothed, and the method of multipliers
moves the smoothing until the two have the same optimum.
"""

from functools import partial

import numpy as np

from javelina._data.rows import Array, Matrix, is_dense
from javelina.linear import _costs
from javelina.linear._exact.line_search import search_line
from javelina.linear._exact.newton.objective import SUMS_PER_SHARD, Objective, shards_of
from javelina.linear._exact.problem import Control, Problem, State
from javelina.linear._exact.stopping import ROUNDING, allowed_gaps
from javelina.runtime.parallel.team import Team

_SHARPENING = 3.0  # Each move of the multipliers sharpens the loss by this factor.
_MAX_SHARPNESS = 1e4  # It multiplies the Hessian's condition.
_NOISE = 1e-8  # Columns far from zero round away a gain of this part of the objective.
_MAX_IDLE_STEPS = 2  # Steps that promise less than rounding hides are the last that can help.
_VECTORS = 16  # The system, a shard's sums and the line search hold so many sets of weights.
_WORK_PER_SWEEP = 2.5  # A fit does so many times the work of an easy dual descent.
_MOST_ALONE, _MOST_DENSE, _MOST_SPARSE = 21, 45, 165  # It levels off at so many sweeps' work.
_TALL = 100  # So many rows a feature make sparse data as easy as dense.


def memory(X: Matrix, width: int, is_multinomial: bool) -> int:
    """The bytes of the vectors along the features and the rows, for `width` lanes in all."""
    vectors = _VECTORS + SUMS_PER_SHARD * (len(shards_of(X, X.shape[0], width)) - 1)
    row_bytes = 8 + 8 * width * (1 if is_multinomial else 3)
    return int(8 * (X.shape[1] + 1) * width * vectors + row_bytes * X.shape[0])


def expected_cost(problem: Problem, state: State, sweep: float, sweeps: float) -> float:
    """In nanoseconds, for a problem on which dual descent needs `sweeps` that each cost `sweep`."""
    is_easy = is_dense(problem.block.X) or len(problem.norms) > _TALL * problem.block.X.shape[1]
    most: float = _MOST_DENSE if is_easy else _MOST_SPARSE
    if problem.block.loss.properties.has_corner:  # Its many steps are each steered from Python.
        most += _costs.LONE_PROBLEM / sweep
    elif len(state.active) == 1 or problem.n_classes:
        most = _MOST_ALONE
    return sweep * min(_WORK_PER_SWEEP * sweeps, np.inf if problem.is_wide else most)


def solve(problem: Problem, state: State, control: Control) -> None:
    """Improve the active lanes in float64, from any weights."""
    state.widen()
    with Team(control.n_jobs) as team:
        _iterate(problem, Objective(problem, state.weights.shape, team), state, control)


def _iterate(problem: Problem, objective: Objective, state: State, control: Control) -> None:
    def move(start: Array, step: Array, length: Array) -> Array:
        return objective.evaluate(np.add(start, step * length, out=weights))

    weights, baseline = state.weights, problem.baseline()
    centres, duals, sharpness = objective.smoothing
    value = objective.evaluate(weights)
    idle_steps = np.zeros(len(value), np.int32)
    least = max(min(control.tol / 2, _NOISE), ROUNDING)  # Smoothing may always add this part.
    for count in range(control.max_iter + 1):
        system = objective.system()
        gap = objective.gap(system)
        primal, smoothing_gap = (
            objective.unsmoothed(value) if objective.is_smoothed else (value, gap)
        )
        # At a very large C, errors that are mere rounding can outweigh all the rest.
        primal, negligible = np.minimum(primal, 2 * value), least * np.maximum(primal, baseline)
        lanes = zip(primal.tolist(), objective.ridge.tolist(), baseline.tolist(), strict=True)
        allowed, for_intercept = np.array([allowed_gaps(control.tol, *lane) for lane in lanes]).T
        if objective.is_smoothed:
            # The multipliers move when it is the smoothing that keeps the gap open.
            is_too_smooth = smoothing_gap > np.maximum(allowed / 2, negligible)
            moves = state.active & is_too_smooth & ((gap <= smoothing_gap) | (idle_steps > 0))
            gap = np.where(is_too_smooth, np.inf, 2 * gap)
        has_converged = (gap <= allowed) & (objective.intercept_gain(system) <= for_intercept)
        state.active = state.active & ~has_converged & (idle_steps < _MAX_IDLE_STEPS)
        if count == control.max_iter or not np.count_nonzero(state.active):
            return
        if objective.is_smoothed and moves.any():
            np.copyto(centres, duals, where=moves)
            sharpest = _MAX_SHARPNESS / problem.constant.spread
            np.minimum(sharpness * _SHARPENING, sharpest, out=sharpness, where=moves)
            idle_steps[moves] = 0
            value = objective.evaluate(weights)
            system = objective.system()

        step = objective.newton_direction(system, value, state.active)
        slope_there = partial(objective.inner, objective.gradient, step)
        before, slope, along = value, slope_there(), partial(move, weights.copy(), step)
        value = search_line(along, before, slope, slope_there=slope_there)
        noise = np.where(value < before, ROUNDING * before, _NOISE * np.maximum(before, baseline))
        idle_steps += -slope <= noise
        state.n_iter += state.active
        control.on_step()
