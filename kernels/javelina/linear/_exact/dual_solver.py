"""Dual coordinate descent with shrinking, stopped by the duality gap.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A Dual Coordinate Descent Method for Large-scale
Linear SVM", Algorithm 3, for any loss with a `dual_step`. In each lane it minimises

    ½ αᵀQα + Σᵢ costᵢ × conjugate(−αᵢ / costᵢ),    Q_ij = yᵢ yⱼ xᵢ·xⱼ,

and keeps w = Σᵢ yᵢ αᵢ xᵢ. The paper shrinks and stops by the projected gradient. Here a row leaves
the active set by its margin, and the stop is a duality gap under `tol` of the objective.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.random import shuffle_in_place
from javelina._data.rows import Array, stored_entries
from javelina.linear._exact.dual_kernels import SWEEP, SweepBuffers, add_squares
from javelina.linear._exact.problem import DualSolution, Problem, Regulariser, State, lane_gaps
from javelina.linear._losses import PROPERTIES
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import SHARD_WORK, stop_if_cancelled
from javelina.runtime.simd import LANES

_ROW_OVERHEAD = 30  # in entries
_WEAK = 1.1  # times the objective: a constant model's loss, at most
_LEAST_GAP = 1e-6  # of the objective: float32 can show no less
_SWEEPS_BETWEEN_CHECKS = 12  # full ones; inactive rows come back at a check
_LEAST_SWEEP = 64  # a sweep counts as at least 1/64 of a full one, so that checks go on
_CHEAP_WORK = 200_000  # sweeps this small cost less than looking at their result
_UNWATCHED = 4  # such sweeps are run in a row up to 1/4 of those so far, which bounds the waste
# The square of the constant feature, as a proportion of the mean ‖x‖².
_BIAS_SQUARE_FOR_MARGINS = 0.1
_BIAS_SQUARE_FOR_LOG_ODDS = 0.3


class _Sweeper:
    """Runs the kernel over the active set, in calls short enough to be interrupted."""

    def __init__(self, problem: Problem, buffers: SweepBuffers) -> None:
        self._block = problem.block
        self._buffers = buffers
        self._kernel = SWEEP[len(buffers.bias_square)]
        self.n_active = len(buffers.order)
        self.row_work = stored_entries(self._block.X) // self._block.X.shape[0] + _ROW_OVERHEAD

    def sweep(self, lanes: int, *, update: bool) -> None:
        self._buffers.sums.fill(0)
        kept, stride = 0, max(1, SHARD_WORK // self.row_work)
        for first in range(0, self.n_active, stride):
            stop_if_cancelled()
            last = min(first + stride, self.n_active)
            kept = self._kernel(self._block, self._buffers, lanes, first, last, kept, update)
        self.n_active = kept

    def unshrink(self, lanes: int) -> None:
        """Sum the loss and the gap over every row, and choose the active set afresh."""
        self.n_active = len(self._buffers.order)
        self._buffers.order[:] = np.arange(self.n_active)
        self.sweep(lanes, update=False)


class _Intercept:
    """The intercept, by the proximal method of multipliers.

    A constant feature of 1 would raise every Q_ii, and could not be left unpenalised. So a sweep
    sees a smaller one: b = centre + bias_square × Σ yᵢ αᵢ. Between sweeps the centre follows b,
    until that sum is the gradient of the true penalty: b, or 0 for a free intercept.
    """

    def __init__(self, buffers: SweepBuffers, penalty: Regulariser, offset: Array) -> None:
        self._value = buffers.weights[-1]
        self._bias_square = buffers.bias_square
        self._penalty = penalty
        self._centre = self._value - offset
        self._decay = 1 - buffers.bias_square * penalty.penalize_intercept

    def recentre(self) -> None:
        centre = self._decay * self._value
        self._value += centre - self._centre
        self._centre = centre

    def offset(self) -> Array:
        return np.asarray(self._value - self._centre)

    def gap(self) -> Array | float:
        """Its part of the duality gap: exact with a penalty, and an estimate without."""
        if not self._penalty.fit_intercept:
            return 0.0
        dual_sum = (self._value - self._centre) / self._bias_square
        if self._penalty.penalize_intercept:
            return np.asarray(np.square(dual_sum - self._value, dtype=np.float64) / 2)
        return np.asarray(np.square(dual_sum, dtype=np.float64) * (2 * self._bias_square))


def bias_square_for(problem: Problem, mean_norm: float | Array) -> Array:
    negatives, positives = problem.class_costs
    if not problem.penalty.fit_intercept:
        return np.zeros(len(negatives), np.float32)
    is_log_odds = PROPERTIES[problem.block.loss].scores_are_log_odds
    proportion = _BIAS_SQUARE_FOR_LOG_ODDS if is_log_odds else _BIAS_SQUARE_FOR_MARGINS
    square: Array = np.maximum(proportion * mean_norm, 1 / negatives + 1 / positives)
    if problem.penalty.penalize_intercept:
        square = np.minimum(square, 1)
    return square.astype(np.float32)


def _starting_point(problem: Problem, state: State) -> DualSolution:
    """The state's own duals. Weights do not tell theirs, so without them α = 0 and w = 0."""
    if state.dual is not None and state.dual.problem is problem:
        return state.dual
    weights = aligned_zeros(state.weights.shape, np.float32)
    weights[0, -1] = state.weights[0, -1]
    state.weights = weights
    duals = aligned_zeros((len(problem.norms), len(state.active)), np.float32)
    return DualSolution(problem, duals, np.zeros(len(state.active), np.float32), sweeps=0)


def _penalty(weights: Array) -> Array:
    """½‖w‖² in each lane. With a large vocabulary, NumPy would take longer than the sweep."""
    sums = np.zeros(LANES)
    add_squares(weights.reshape(-1), sums)
    return sums / 2 if weights.shape[1] == LANES else sums.sum(keepdims=True) / 2


def _bits(mask: Array) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _current_gap(running: Array, previous: Array) -> Array:
    """A sweep's running sum lags: the gap is by now smaller, by part of the last decline."""
    size = np.abs(running)
    return np.asarray(running * np.sqrt(size / (np.maximum(previous, size) + 1e-300)))


class DualDescent(NamedTuple):
    tol: float
    max_iter: int
    seed: int = 0

    def solve(self, problem: Problem, state: State) -> int:
        """Improve the active lanes of a binary problem, in float32. Returns the sweeps made.

        It resumes from its own duals for this problem. Of any other state it keeps the intercept.
        """
        start = _starting_point(problem, state)
        n_rows, width = start.duals.shape
        weights, sums = state.weights[0], np.zeros((4, width))
        order = np.arange(n_rows)
        buffers = SweepBuffers(
            weights,
            start.duals,
            bias_square_for(problem, problem.mean_norm),
            problem.norms,
            order,
            sums,
        )
        sweeper = _Sweeper(problem, buffers)
        intercept = _Intercept(buffers, problem.penalty, start.intercept_offset)
        loss, running_gap, pull, mass = sums
        previous_gap, objective = np.zeros((2, width))
        checked_intercept, n_iter = weights[-1].copy(), np.zeros(width, np.int32)
        lanes, is_open = _bits(state.active), state.active
        share = np.full(width, self.tol)  # of the objective, that the last check allowed
        sweeps = unchecked_rows = 0

        while lanes and sweeps < self.max_iter:
            cheap = _CHEAP_WORK // (sweeper.n_active * sweeper.row_work + 1)
            for _ in range(max(1, min(sweeps // _UNWATCHED, cheap, self.max_iter - sweeps))):
                intercept.recentre()
                seed = self.seed + ((start.sweeps + sweeps) << 32)
                shuffle_in_place(order, sweeper.n_active, seed)
                unchecked_rows += sweeper.n_active + n_rows // _LEAST_SWEEP + 1
                sweeper.sweep(lanes, update=True)
                sweeps += 1

            intercept_gap = intercept.gap()
            expected_gap = _current_gap(running_gap, previous_gap) + intercept_gap
            previous_gap = running_gap.copy()
            ridge = _penalty(weights[:-1])
            penalty = ridge + problem.penalty.penalize_intercept * weights[-1] ** 2 / 2
            expected = np.maximum(loss + penalty, objective)
            looks_done = expected_gap <= share * expected
            is_due = unchecked_rows > _SWEEPS_BETWEEN_CHECKS * n_rows or sweeps == self.max_iter
            if is_due or looks_done[is_open].all():
                sweeper.unshrink(lanes)
                unchecked_rows = 0
                gap, objective = running_gap + intercept_gap, loss + penalty
                n_iter[is_open] = sweeps
                allowed = lane_gaps(problem, self.tol, objective, ridge)[0]
                # The gap hardly feels the intercept of a weak model, so that takes a Newton step.
                is_weak = (
                    (problem.constant_loss < _WEAK * objective) & (mass > 0) & (gap <= allowed)
                )
                own = problem.penalty.penalize_intercept
                step = (pull - own * weights[-1]) / (mass + own + 1e-300)
                best = weights[-1] + step * is_weak * problem.penalty.fit_intercept
                checked_intercept[is_open] = best[is_open]
                least = _LEAST_GAP * objective
                share = np.maximum(allowed, least) / (objective + 1e-300)
                state.active = state.active & ~(is_open & (np.maximum(gap, least) <= allowed))
                is_open = is_open & state.active & ~(gap <= least)
                lanes = _bits(is_open)

        state.dual = DualSolution(problem, start.duals, intercept.offset(), start.sweeps + sweeps)
        state.n_iter += n_iter
        weights[-1] = checked_intercept  # recentring does not spare the lanes that are done
        return sweeps
