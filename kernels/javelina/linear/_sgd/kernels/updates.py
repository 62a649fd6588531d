"""Stochastic gradient descent over a given list of rows.

With the rate eta at its step number, a minibatch of k rows makes the update

    w <- (1 - eta * l2) * w + eta / k * sum_i residual_i * x_i,

and then applies the L1 penalty to the weights of those rows' nonzeros.

`descend` is the one row loop. Serial SGD calls it on the model, Hogwild on a model that is partly
shared, and elastic averaging on a worker's own. `sum_gradient` and `apply_gradient` are its two
halves, for minibatches that are split over threads or machines.
"""

from typing import Any

from javelina._data.rows import Array, Rows, entry, is_dense, span, values
from javelina.linear._gradient import RowTargets, loss_and_residual
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.factored_penalty import shrink_if_due
from javelina.linear._weight_access import axpy, position_of
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write


@inline
def _apply_l1_to_row(X: Rows, row: int, buffers: Array, offsets: Array | None, terms: Any) -> None:
    start, stop = span(X, row)
    if is_dense(X):
        for column in range(0, stop - start, LANES):
            is_due = simd.load_first(values(X), start + column, stop - start - column) != 0
            opt.apply_l1(buffers, column, simd.load(buffers, column), is_due, terms)
        return
    for at in range(start, stop):
        position = position_of(offsets, entry(X, start, at)[0])
        is_nonzero = simd.load(values(X), at, 1) != 0
        opt.apply_l1(buffers, position, simd.load(buffers, position, 1), is_nonzero, terms)


@inline
def _add_row(
    X: Rows,
    row: int,
    step: float,
    hyper: opt.Hyperparameters,
    buffers: Array,
    state: Array,
    offsets: Array | None,
) -> None:
    """Add `step` times a row to the true weights, and leave their sum over past steps as it is."""
    scaled_step = step * (1 / state[opt.SCALE])  # The division need not wait for the score.
    axpy(X, row, scaled_step, buffers, 0, offsets, hyper.private_gain)
    if state[opt.SCALE_SUM] != 0:
        correction = scaled_step * state[opt.SCALE_SUM]
        origin = opt.SUM_CORRECTION * buffers.shape[1]
        axpy(X, row, correction, buffers, origin, offsets, hyper.private_gain)


@kernel
def descend(
    X: Rows,
    targets: RowTargets,
    rows: Array,
    hyper: opt.Hyperparameters,
    buffers: Array,
    weight_sums: Array,
    state: Array,
    scratch: Array,
    offsets: Array | None,
) -> None:
    """Make one update for each minibatch of `rows`. `scratch` has an entry a row of a batch."""
    loss = opt.compiled_row_loss(hyper)
    rate = intercept_gain = 0.0
    until = 0
    first = 0
    while first < len(rows):
        if state[opt.STEP] >= until:
            rate, until = opt.rate_at(hyper, int(state[opt.STEP]))
            intercept_gain = opt.intercept_gain_at(hyper, rate)
        count = min(hyper.batch_size, len(rows) - first)
        row_rate = rate / hyper.batch_size
        for member in range(count):
            value, residual = loss_and_residual(
                X,
                targets,
                rows,
                first + member,
                loss,
                row_rate * hyper.private_gain,
                buffers,
                state[opt.SCALE],
                state[opt.INTERCEPT],
                offsets,
            )
            state[opt.LOSS_SUM] += value
            write(scratch, member, residual * row_rate)
        opt.begin_step(hyper, rate * (count / hyper.batch_size), buffers, weight_sums, state)
        for member in range(count):
            step = read(scratch, member)
            if step != 0:
                _add_row(X, read(rows, first + member), step, hyper, buffers, state, offsets)
                state[opt.INTERCEPT] += step * (intercept_gain * hyper.private_gain)
        shrink_if_due(hyper, rate * (count / hyper.batch_size), buffers, state)
        if opt.has_axial_l1(hyper):
            for member in range(count):
                _apply_l1_to_row(
                    X, read(rows, first + member), buffers, offsets, opt.l1_terms(hyper, state)
                )
        opt.end_step(hyper, state)
        first += count


@kernel
def apply_gradient(
    sums: Array,
    residual_sum: float,
    count: int,
    hyper: opt.Hyperparameters,
    buffers: Array,
    weight_sums: Array,
    state: Array,
) -> None:
    """Make the update of a minibatch of `count` rows, from what `sum_gradient` found."""
    rate = opt.rate_at(hyper, int(state[opt.STEP]))[0]
    opt.begin_step(hyper, rate * (count / hyper.batch_size), buffers, weight_sums, state)
    _add_row(sums, 0, rate / hyper.batch_size, hyper, buffers, state, None)
    state[opt.INTERCEPT] += (
        residual_sum * rate / hyper.batch_size * opt.intercept_gain_at(hyper, rate)
    )
    shrink_if_due(hyper, rate * (count / hyper.batch_size), buffers, state)
    if opt.has_axial_l1(hyper):
        _apply_l1_to_row(sums, 1, buffers, None, opt.l1_terms(hyper, state))
    opt.end_step(hyper, state)
