"""SGD's optimiser state, and the part of a step that depends on the step number alone.

A model is three arrays: `buffers`, with three rows of one entry a feature; `weight_sums`; and
`state`, a vector of scalars. With them a step touches only the weights of its row's nonzeros.

- L2: the true weights are `state[SCALE] * buffers[WEIGHTS]`, so decay is one multiplication.
- Averaging: the sum of the true weights over the averaged steps is
  `weight_sums + state[SCALE_SUM] * buffers[WEIGHTS] - buffers[SUM_CORRECTION]`. Unless
  `state[RECENCY]` is 0, step t counts `(t * state[RECENCY]) ** 3` times, except in `skip`.
- L1: `state[CUMULATIVE_PENALTY]` is what a weight could have been penalised by so far, and
  `buffers[APPLIED_PENALTY]` what each has been. They are u and q in Tsuruoka, Tsujii and Ananiadou,
  "Stochastic Gradient Descent Training for L1-regularized Log-linear Models with Cumulative
  Penalty".
- Preconditioned weights v stand for T v, so they do not all decay alike. `factor` is then T, or
  one row with its diagonal, and `factored_penalty` takes the steps that touch all weights.

The rate changes at each of the first 2,048 steps, and after them whenever the step number has
grown by a thousandth. That takes the power out of the row loop, and lets the state skip ahead.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._gradient import RowLoss
from javelina.linear._penalties import Penalty, compiled_penalty_value, l2_decay, soft_threshold
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.lanes import load_like

# Checkpoints store `buffers` and `state` whole, so these positions are part of their format.
N_BUFFERS = 3
WEIGHTS, SUM_CORRECTION, APPLIED_PENALTY = range(N_BUFFERS)
STATE_SIZE = 9
STEP, SCALE, CUMULATIVE_PENALTY, SCALE_SUM, N_AVERAGED, INTERCEPT, INTERCEPT_SUM = range(7)
LOSS_SUM, RECENCY = range(7, STATE_SIZE)

NEVER = 2**62  # No fit reaches this step.
MIN_SCALE = 1e-3  # Below it, float32 averages would cancel badly.
_EXACT_STEPS = 2048  # Later, a rate holds for at most 1 / 1024 of the steps so far.


class Hyperparameters(NamedTuple):
    """The rate at step t, counted from 1, is `min(max_rate, rate / (t + delay) ** power)`."""

    loss: int
    epsilon: float = 0.0
    rate: float = 0.0
    delay: float = 0.0
    power: float = 0.0
    max_rate: float = math.inf
    l2: float = 0.0
    l1: float = 0.0
    intercept_gain: float = 0.0  # It is the square of the intercept's feature, or 0 without one.
    curvature: float = 0.0  # Unless it is 0, no row's step goes past the minimum of its own loss.
    batch_size: int = 1
    average_from: int = NEVER
    private_gain: float = 1.0  # It multiplies the steps of a Hogwild thread's private copies.
    max_intercept_rate: float = math.inf
    passive_aggressive: int = 0  # It is as in `RowLoss`, and the aggressiveness is then `rate`.
    factor: Array = np.empty((0, 0))  # It is padded to whole vectors.
    factored_l2: float = 0.0  # It takes the place of `l2`.
    penalty_period: int = 1


def row_loss(hyper: Hyperparameters) -> RowLoss:
    loss = hyper.loss, hyper.epsilon, hyper.curvature, hyper.intercept_gain
    return RowLoss(*loss, hyper.passive_aggressive, hyper.rate)


compiled_row_loss = inline(row_loss)


def new_state() -> Array:
    """It is written at every row, so it shares no cache line with another thread's."""
    state = aligned_zeros(LANES, float)[:STATE_SIZE]
    state[STEP] = state[SCALE] = 1
    return state


def new_buffers(n_features: int, dtype: Any) -> Array:
    return aligned_zeros((N_BUFFERS, round_up(n_features, LANES)), dtype)


@kernel
def rate_at(hyper: Hyperparameters, step: int) -> tuple[float, int]:
    """The rate at a step, and the first step at which it may differ."""
    stride = 1
    while step >= stride * _EXACT_STEPS:
        stride *= 2
    first = step & -stride
    return min(hyper.max_rate, hyper.rate / (first + hyper.delay) ** hyper.power), first + stride


@inline
def intercept_gain_at(hyper: Hyperparameters, rate: float) -> float:
    """What a step at this rate is multiplied by for the intercept."""
    if rate <= hyper.max_intercept_rate:
        return hyper.intercept_gain
    return hyper.intercept_gain * (hyper.max_intercept_rate / rate)


@kernel
def skip(hyper: Hyperparameters, state: Array, n_steps: int) -> None:
    """Advance `state` as `n_steps` updates would. None of them may decay the weights to zero."""
    step = int(state[STEP])
    stop = step + n_steps
    while step < stop:
        rate, until = rate_at(hyper, step)
        is_averaging = step >= hyper.average_from
        count = min(until, stop, stop if is_averaging else hyper.average_from) - step
        decay = rate * hyper.l2
        lost = -math.expm1(count * math.log1p(-decay))  # This is 1 - (1 - decay) ** count.
        if is_averaging:
            state[SCALE_SUM] += state[SCALE] * ((1 - decay) * lost / decay if decay else count)
            state[N_AVERAGED] += count
        state[SCALE] *= 1 - lost
        state[CUMULATIVE_PENALTY] += count * rate * hyper.l1
        step += count
    state[STEP] = stop


@kernel
def rescale(buffers: Array, weight_sums: Array, state: Array) -> None:
    """Multiply the scale into the weights, and move their pending sum into `weight_sums`."""
    corrections = SUM_CORRECTION * buffers.shape[1]
    scale, scale_sum = state[SCALE], state[SCALE_SUM]
    for column in range(0, len(weight_sums), LANES):
        weights = simd.cast(simd.load(buffers, column), weight_sums)
        if scale_sum != 0:
            correction = simd.cast(simd.load(buffers, corrections + column), weight_sums)
            pending = weights * scale_sum - correction
            simd.store(weight_sums, column, simd.load(weight_sums, column) + pending)
            simd.store(buffers, corrections + column, simd.full(0, buffers))
        # A weight that only decays would end as a denormal, which is very slow.
        scaled = weights * scale
        scaled = simd.where(simd.abs(scaled) < negligible(buffers), 0, scaled)
        simd.store(buffers, column, simd.cast(scaled, buffers))
    state[SCALE], state[SCALE_SUM] = 1.0, 0.0


@inline
def negligible(buffers: Array) -> float:
    return 1e-34 if buffers.itemsize == 4 else 1e-300


@inline
def begin_step(
    hyper: Hyperparameters, rate: float, buffers: Array, weight_sums: Array, state: Array
) -> None:
    state[SCALE] *= l2_decay(hyper.l2, rate)
    state[CUMULATIVE_PENALTY] += rate * hyper.l1
    if state[SCALE] < MIN_SCALE:
        rescale(buffers, weight_sums, state)


@inline
def end_step(hyper: Hyperparameters, state: Array) -> None:
    if state[STEP] >= hyper.average_from:
        weight = (state[STEP] * state[RECENCY]) ** 3 if state[RECENCY] else 1.0
        state[SCALE_SUM] += state[SCALE] * weight
        state[INTERCEPT_SUM] += state[INTERCEPT] * weight
        state[N_AVERAGED] += weight
    state[STEP] += 1


@inline
def has_axial_l1(hyper: Hyperparameters) -> bool:
    """Whether `apply_l1` is due, since each weight is a multiple of one of the caller's."""
    return hyper.l1 != 0 and len(hyper.factor) <= 1


@inline
def l1_terms(hyper: Hyperparameters, state: Array) -> tuple[float, float, float, float, Array]:
    """What `apply_l1` needs of the state, read once a row."""
    return state[CUMULATIVE_PENALTY], state[SCALE], 1 / state[SCALE], state[SCALE_SUM], hyper.factor


@inline
def apply_l1(buffers: Array, position: int, weights: Any, is_due: Any, terms: Any) -> None:
    """Give a vector of weights, where due, the rest of the cumulative penalty."""
    cumulative, scale, inverse_scale, scale_sum, factor = terms
    applied_at = APPLIED_PENALTY * buffers.shape[1] + position
    applied = load_like(buffers, applied_at, weights)
    lower, upper = (applied - cumulative) * inverse_scale, (applied + cumulative) * inverse_scale
    if len(factor):
        diagonal = simd.cast(load_like(factor, position, simd.cast(weights, factor)), buffers)
        lower, upper = lower * diagonal, upper * diagonal
    shrunk = simd.where(is_due, soft_threshold(weights, lower, upper), weights)
    change = shrunk - weights
    simd.store(buffers, position, shrunk)
    paid = change / diagonal if len(factor) else change
    simd.store(buffers, applied_at, simd.fma(paid, scale, applied))
    if scale_sum != 0:
        correction_at = SUM_CORRECTION * buffers.shape[1] + position
        correction = load_like(buffers, correction_at, weights)
        simd.store(buffers, correction_at, simd.fma(change, scale_sum, correction))


@kernel
def finish_epoch(
    hyper: Hyperparameters,
    buffers: Array,
    weight_sums: Array,
    state: Array,
    keep_zeros: bool,
    kept: float,
    coef: Array,
) -> float:
    """Bring every weight up to date, write the fitted ones to `coef`, and return their penalty.

    `kept` is the part of them that `coef` so far makes up. With `keep_zeros`, a weight that ends at
    zero is not averaged. The penalty is not finite if a weight is not.
    """
    rescale(buffers, weight_sums, state)
    squares = absolutes = simd.full(0, weight_sums)
    for column in range(0, len(weight_sums), LANES):
        if has_axial_l1(hyper):
            weights = simd.load(buffers, column)
            apply_l1(buffers, column, weights, weights != 0, l1_terms(hyper, state))
        fitted = simd.load(buffers, column)
        if state[N_AVERAGED] > 0:
            mean = simd.cast(simd.load(weight_sums, column) * (1 / state[N_AVERAGED]), buffers)
            fitted = simd.where(fitted == 0, 0, mean) if keep_zeros else mean
        if kept != 0:
            blend = simd.fma(simd.load(coef, column) - fitted, kept, fitted)
            fitted = simd.where(fitted == 0, 0, blend) if keep_zeros else blend
        simd.store(coef, column, fitted)
        wide = simd.cast(fitted, weight_sums)
        squares = simd.fma(wide, wide, squares)
        absolutes += simd.abs(wide)
    penalty = Penalty(hyper.l2, hyper.l1)
    return float(compiled_penalty_value(penalty, simd.sum(squares), simd.sum(absolutes)))
