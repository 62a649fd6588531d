"""Dual coordinate ascent for the multinomial loss, a row's classes at a time, in float32.

A row's dual is a distribution q over the classes, and the weights are Σ cost × (truth − q) xᵀ. A
step moves q along the line to the softmax p of the row's scores, by a bound on the curvature. The
duality gap is Σ cost × KL(q ‖ p). The intercept is handled as in `descent`.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import shuffle_in_place
from javelina._data.row_algebra import lane_axpy, lane_dot, prefetch_rows
from javelina._data.rows import Array
from javelina.linear._exact.block import Block
from javelina.linear._exact.dual.descent import LEAST_GAP
from javelina.linear._exact.problem import NO_CLASS, Control, Problem, State
from javelina.linear._exact.stopping import allowed_gaps
from javelina.linear._exact.targets import class_of
from javelina.linear._softmax import class_terms, softmax_across_lanes
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import stop_if_cancelled
from javelina.runtime.simd import LANES, vector_math
from javelina.runtime.simd.machine import prefetch

_AHEAD = 4  # rows
_TINY = 1e-100
_MOST_REPEATS = 12
_FAR = 0.5  # A step that moves the scores this far yet goes less than half way is repeated.
_SCORES, _MISS, _STEP = range(3)
_softmax, _is_true = softmax_across_lanes(LANES)


class Ascent(NamedTuple):
    weights: Array  # (panels, features, LANES)
    intercepts: Array  # (panels × LANES,) float64
    bias_square: float
    duals: Array  # (rows, panels × LANES). Each holds q − truth.
    norms: Array
    work: Array  # (3, panels × LANES) float64


@inline
def _measure(work: Array, duals: Array, truth: int) -> tuple[Any, Any, Any, Any]:
    """A row's loss and gap, the entropy's least curvature along p − q, and that vector's square."""
    width = work.shape[1]
    for at in range(0, width, LANES):
        simd.store(work[_MISS], at, simd.load(work[_SCORES], at))
    loss, shares = _softmax(work[_MISS], 0, width // LANES, LANES, truth)
    gap = curvature = square = simd.full(0, np.float64)
    for at in range(0, width, LANES):
        is_true = _is_true(truth, at // LANES)
        p, error, _ = class_terms(simd.load(work[_MISS], at), is_true, shares)
        dual = simd.cast(simd.load(duals, at), work) + simd.load(work[_STEP], at)
        miss, q = error - dual, simd.maximum(simd.where(is_true, dual + 1.0, dual), _TINY)
        simd.store(work[_MISS], at, miss)
        gap += q * vector_math.log(q / simd.maximum(p, _TINY)) + miss
        curvature += miss * miss / simd.maximum(p, q)
        square += miss * miss
    return simd.lane(loss, 0), simd.sum(gap), simd.sum(curvature), simd.sum(square)


@kernel
def sweep_classes(block: Block, job: Ascent, order: Array, update: bool) -> tuple[float, float]:
    """Visit the rows in `order`, and `update` them or not. Returns their loss and their gap."""
    X, (weights, intercepts, bias_square, duals, norms, work) = block.X, job
    losses, gaps, last = 0.0, 0.0, len(order) - 1
    for visit, index in enumerate(order):
        near, far = order[min(visit + _AHEAD, last)], order[min(visit + 2 * _AHEAD, last)]
        prefetch_rows(X, block.rows[near], block.rows[far], 128)
        row, own, (truth, cost) = block.rows[index], duals[index], class_of(block.targets, index)
        for at in range(0, len(own), LANES):
            prefetch(duals[near], at)
            score = simd.cast(lane_dot(X, row, weights, at * X.shape[1]), work)
            simd.store(work[_SCORES], at, score + simd.load(intercepts, at))
            simd.store(work[_STEP], at, simd.full(0, work))
        loss, gap, curvature, square = _measure(work, own, truth)
        losses, gaps = losses + cost * loss, gaps + cost * gap
        q_ii = cost * (norms[index] + bias_square)
        for _ in range(_MOST_REPEATS * update):
            length = curvature / (curvature + q_ii * square + _TINY)  # It cannot overshoot.
            for at in range(0, len(own), LANES):
                step = simd.load(work[_MISS], at) * length
                simd.store(work[_STEP], at, simd.load(work[_STEP], at) + step)
                simd.store(work[_SCORES], at, simd.load(work[_SCORES], at) - step * q_ii)
            if length > 0.5 or (q_ii * length) ** 2 * square < _FAR**2:
                break
            _, _, curvature, square = _measure(work, own, truth)
        for at in range(0, len(own) * update, LANES):
            step = simd.load(work[_STEP], at)
            simd.store(own, at, simd.load(own, at) + simd.cast(step, own))
            simd.store(intercepts, at, simd.load(intercepts, at) - step * (cost * bias_square))
            lane_axpy(X, row, simd.cast(step * -cost, weights), weights, at * X.shape[1], False)
    return losses, gaps


def ascend(
    problem: Problem, state: State, control: Control, bias_square: float, most_visits: int
) -> None:
    """From the constant model. A gap that is too small for float32 leaves the problem active."""
    block, is_penalised = problem.block, problem.penalty.penalize_intercept
    order, width = np.arange(len(block.rows)), problem.n_panels * LANES
    weights = aligned_zeros((problem.n_panels, block.X.shape[1], LANES), np.float32)
    duals, padded = aligned_zeros((len(order), width), np.float32), np.full(width, NO_CLASS)
    job = Ascent(weights, padded, bias_square, duals, problem.norms, np.empty((3, width)))
    intercepts, centre = padded[: problem.n_classes], problem.constant.intercept
    intercepts[:] = centre

    def visit_all(update: bool) -> tuple[float, float, float]:
        """The objective, the gap, and what the gap may be."""
        sums = np.zeros(2)
        for first in range(0, len(order), most_visits):
            stop_if_cancelled()
            sums += sweep_classes(block, job, order[first : first + most_visits], update)
        ridge = float(np.einsum("ijk,ijk->jk", weights, weights).sum(dtype=float)) / 2
        value = sums[0] + ridge + is_penalised * np.square(intercepts).sum() / 2
        error = (intercepts - centre) / (bias_square or 1) - is_penalised * intercepts
        gap = sums[1] + np.square(error).sum() * (0.5 if is_penalised else 2 * bias_square)
        return value, gap, min(allowed_gaps(control.tol, value, ridge, problem.baseline()[0]))

    last_gap = 0.0
    for count in range(control.max_iter):
        moved = intercepts * (1 - bias_square * is_penalised)
        intercepts[:], centre = intercepts + (moved - centre), moved
        shuffle_in_place(order, len(order), control.seed + (count << 32))
        value, gap, allowed = visit_all(True)
        state.n_iter += 1
        control.on_step()
        # A sweep's running sum lags: the gap is by now smaller, by part of the last decline.
        expected, last_gap = gap * np.sqrt(abs(gap) / max(last_gap, abs(gap), _TINY)), gap
        if expected <= max(allowed, LEAST_GAP * value):
            value, gap, allowed = visit_all(False)
            if gap <= max(allowed, LEAST_GAP * value):
                state.active = state.active & (allowed < LEAST_GAP * value)
                break
    coef = weights.transpose(0, 2, 1).reshape(width, -1)[: problem.n_classes]
    state.put(0, np.column_stack([coef, intercepts]))
