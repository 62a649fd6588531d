"""Steps on the penalty of the weights T v, where SGD holds v. They are stable at any length.

A step touches every weight, so it is taken once in `penalty_period` updates, or more. With a full T
it goes through T's rows: each gives one of the caller's weights, and the direction that shrinks it.
"""

from typing import Any

from javelina._data.row_algebra import row_dot
from javelina._data.rows import Array
from javelina.linear._penalties import Penalty, compiled_penalty_value
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES

_PERIODS_PER_DOUBLING = 1024


@inline
def _subtract(change: Any, buffers: Array, column: int, scale_sum: float) -> None:
    weights = simd.load(buffers, column) - simd.cast(change, buffers)
    simd.store(buffers, column, simd.where(simd.abs(weights) < opt.negligible(buffers), 0, weights))
    at = opt.SUM_CORRECTION * buffers.shape[1] + column
    simd.store(buffers, at, simd.load(buffers, at) - simd.cast(change * scale_sum, buffers))


@kernel
def shrink(factor: Array, decay: float, is_reversed: bool, buffers: Array, state: Array) -> None:
    """An L2 step, where `decay` is rate times strength. With a full T, the L1 that is owed too."""
    width, owed = factor.shape[1], state[opt.CUMULATIVE_PENALTY]
    if len(factor) == 1:
        for column in range(0, width, LANES):
            own = simd.load(factor, column) * simd.load(factor, column) * decay
            weights = simd.cast(simd.load(buffers, column), factor)
            _subtract(weights * own / (own + 1.0), buffers, column, state[opt.SCALE_SUM])
        return
    for turn in range(len(factor)):
        row = len(factor) - 1 - turn if is_reversed else turn
        first = row - row % LANES  # T is upper triangular.
        products = squares = simd.full(0, factor)
        for column in range(first, width, LANES):
            entries = simd.load(factor, row * width + column)
            products = simd.fma(entries, simd.cast(simd.load(buffers, column), factor), products)
            squares = simd.fma(entries, entries, squares)
        weight, norm = simd.sum(products), simd.sum(squares)
        step = weight * decay / (1 + decay * norm)
        paid = buffers[opt.APPLIED_PENALTY, row]
        total = min(max(paid - (weight / norm - step), -owed), owed)
        buffers[opt.APPLIED_PENALTY, row] = total
        step += paid - total
        for column in range(first, width, LANES):
            change = simd.load(factor, row * width + column) * step
            _subtract(change, buffers, column, state[opt.SCALE_SUM])


@inline
def shrink_if_due(hyper: opt.Hyperparameters, rate: float, buffers: Array, state: Array) -> None:
    step, period = int(state[opt.STEP]), hyper.penalty_period
    if len(hyper.factor) and step % period == 0:
        while hyper.l1 == 0 and period * _PERIODS_PER_DOUBLING <= step:
            period *= 2  # The rate has fallen, so a longer period decays the weights no more.
        if step % period == 0:
            decay = rate * hyper.private_gain * period * hyper.factored_l2
            # Of two like columns, one order alone would always shrink the same one more.
            shrink(hyper.factor, decay, step // period % 2 == 1, buffers, state)


@kernel
def factored_penalty(hyper: opt.Hyperparameters, coef: Array) -> float:
    factor, squares, absolutes = hyper.factor, 0.0, 0.0
    for row in range(len(coef) if len(factor) == 1 else len(factor)):
        is_full, origin = len(factor) > 1, row * len(coef)
        weight = row_dot(coef[None], 0, factor, origin) if is_full else factor[0, row] * coef[row]
        squares += weight * weight
        absolutes += abs(weight)
    return float(compiled_penalty_value(Penalty(hyper.factored_l2, hyper.l1), squares, absolutes))
