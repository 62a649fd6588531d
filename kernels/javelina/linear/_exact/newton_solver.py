"""A truncated Newton method with a line search, stopped by the duality gap.

Nocedal and Wright, "Numerical Optimization", Algorithm 7.1, on the objective of `problem`,

    f(w) = ½‖w‖² + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b).

The Hessian I + XᵀDX is never formed, as in Lin, Weng and Keerthi, "Trust Region Newton Method for
Large-Scale Logistic Regression". A loss with a corner is smoothed, and the method of multipliers
moves the smoothing until the two have the same optimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._exact.newton_kernels import Smoothing
from javelina.linear._exact.newton_objective import Objective
from javelina.linear._exact.problem import Problem, State, lane_gaps
from javelina.linear._exact.stopping import ROUNDING
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import Team

_SUFFICIENT_DECREASE = 1e-4  # Armijo's constant, at its usual value
# A backtrack goes to the vertex of a parabola, within these proportions of the last length.
_SHORTEST_BACKTRACK = 0.1
_LONGEST_BACKTRACK = 0.5
_MAX_BACKTRACKS = 40  # which leave less than 1e-12 of the step
_SHARPENING = 3.0  # at each move of the multipliers
_MAX_SHARPNESS = 1e4  # it multiplies the Hessian's condition
_NOISE = 1e-8  # of the objective: columns far from zero round away a gain this small
_MAX_IDLE_STEPS = 2  # steps that promise less than rounding hides are the last that can help


def _search_line(
    objective: Objective, weights: Array, step: Array, value: Array, slope: Array
) -> Array:
    """Move `weights` along `step`, backtracking lane by lane. Returns the new objective."""
    start = weights.copy()
    ceiling = value * (1 + ROUNDING)
    length: Array | float = 1.0
    weights += step
    for _ in range(_MAX_BACKTRACKS):
        new_value = objective.evaluate(weights)
        enough = new_value <= ceiling + _SUFFICIENT_DECREASE * length * slope
        if np.count_nonzero(enough) == len(enough):
            return new_value
        with np.errstate(all="ignore"):
            vertex = -slope * length / (2 * (new_value - value - slope * length))
        factor = np.fmin(np.fmax(vertex, _SHORTEST_BACKTRACK), _LONGEST_BACKTRACK)
        length = np.where(enough, length, length * factor)
        np.add(start, step * length, out=weights)
    return objective.evaluate(weights)


def _move_multipliers(smoothing: Smoothing, lanes: Array) -> None:
    centres, duals, sharpness = smoothing
    np.copyto(centres, duals, where=lanes)
    sharpness[lanes] = np.minimum(sharpness[lanes] * _SHARPENING, _MAX_SHARPNESS)


class Newton(NamedTuple):
    tol: float
    max_iter: int
    n_jobs: int | None = None
    on_step: Callable[[], object] | None = None

    def solve(self, problem: Problem, state: State) -> None:
        """Improve the active lanes in float64, from any weights: another problem's will do."""
        state.dual = None
        if state.weights.dtype != np.float64:
            weights = aligned_zeros(state.weights.shape, np.float64)
            weights[:] = state.weights
            state.weights = weights
        with Team(self.n_jobs) as team:
            self._iterate(problem, Objective(problem, state.weights.shape, team), state)

    def _iterate(self, problem: Problem, objective: Objective, state: State) -> None:
        weights = state.weights
        value = objective.evaluate(weights)
        idle_steps = np.zeros(len(value), np.int32)
        least = max(min(self.tol / 2, _NOISE), ROUNDING)  # that smoothing can be asked to add
        for count in range(self.max_iter + 1):
            system = objective.system()
            gap, primal = objective.gap(system), value
            if objective.is_smoothed:
                primal, smoothing_gap = objective.unsmoothed(weights)
            allowed, for_intercept = lane_gaps(problem, self.tol, primal, objective.ridge)
            if objective.is_smoothed:
                # The multipliers move when it is the smoothing that keeps the gap open.
                is_too_smooth = smoothing_gap > np.maximum(allowed / 2, least * primal)
                moves = state.active & is_too_smooth & ((gap <= smoothing_gap) | (idle_steps > 0))
                gap = np.where(is_too_smooth, np.inf, 2 * gap)
            has_converged = (gap <= allowed) & (objective.intercept_gain(system) <= for_intercept)
            state.active = state.active & ~has_converged & (idle_steps < _MAX_IDLE_STEPS)
            if count == self.max_iter or not np.count_nonzero(state.active):
                return
            if objective.is_smoothed and moves.any():
                _move_multipliers(objective.smoothing, moves)
                idle_steps[moves] = 0
                value = objective.evaluate(weights)
                system = objective.system()

            step = objective.newton_direction(system, value, state.active)
            slope = objective.inner(objective.gradient, step)
            before, value = value, _search_line(objective, weights, step, value, slope)
            idle_steps += -slope <= np.where(value < before, ROUNDING, _NOISE) * before
            state.n_iter += state.active
            if self.on_step is not None:
                self.on_step()
