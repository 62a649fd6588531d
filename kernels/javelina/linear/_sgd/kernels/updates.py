"""Stochastic gradient descent over a given list of rows.

With the rate eta at its step number, a minibatch of k rows makes the update

    w <- (1 - eta * l2) * w + eta / k * sum_i residual_i * x_i,

and then applies the L1 penalty to the weights of those rows' nonzeros.

`descend` is the one row loop. Serial SGD calls it on the model, Hogwild on a model that is partly
shared, and elastic averaging on a worker's own. `sum_gradient` and `apply_gradient` are its two
halves, for minibatches that are split over threads or machines.
"""

from typing import Any

from javelina._data.rows import Array, Csr, Rows, span
from javelina.linear._gradient import Targets, loss_and_residual
from javelina.linear._sgd.kernels.factored_penalty import shrink_if_due
from javelina.linear._sgd.kernels.optimizer_state import (
    INTERCEPT,
    LOSS_SUM,
    SCALE,
    SCALE_SUM,
    STEP,
    SUM_CORRECTION,
    Hyperparameters,
    apply_l1,
    begin_step,
    compiled_row_loss,
    end_step,
    has_axial_l1,
    intercept_gain_at,
    l1_terms,
    rate_at,
)
from javelina.linear._weight_access import axpy, position_of
from javelina.runtime import simd
from javelina.runtime.compiler.dispatch import by_first_argument, is_array
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write


def _dense_l1(X: Array, start: int, stop: int, buffers: Array, offsets: None, terms: Any) -> None:
    for column in range(0, stop - start, LANES):
        is_due = simd.load_first(X, start + column, stop - start - column) != 0
        apply_l1(buffers, column, simd.load(buffers, column), is_due, terms)


def _sparse_l1(X: Csr, start: int, stop: int, buffers: Array, offsets: Any, terms: Any) -> None:
    for at in range(start, stop):
        position = position_of(offsets, read(X.indices, at))
        is_due = simd.load(X.data, at, 1) != 0
        apply_l1(buffers, position, simd.load(buffers, position, 1), is_due, terms)


_apply_l1_to_nonzeros = by_first_argument(is_array, _dense_l1, _sparse_l1)


@inline
def _add_row(
    X: Rows,
    row: int,
    step: float,
    hyper: Hyperparameters,
    buffers: Array,
    state: Array,
    offsets: Array | None,
) -> None:
    """Add `step` times a row to the true weights, and leave their sum over past steps as it is."""
    start, stop = span(X, row)
    scaled_step = step * (1 / state[SCALE])  # this division does not wait for the row's score
    axpy(X, start, stop, scaled_step, buffers, 0, offsets, hyper.private_gain)
    if state[SCALE_SUM] != 0:
        correction = scaled_step * state[SCALE_SUM]
        origin = SUM_CORRECTION * buffers.shape[1]
        axpy(X, start, stop, correction, buffers, origin, offsets, hyper.private_gain)


@kernel
def descend(
    X: Rows,
    targets: Targets,
    rows: Array,
    hyper: Hyperparameters,
    buffers: Array,
    weight_sums: Array,
    state: Array,
    scratch: Array,
    offsets: Array | None,
) -> None:
    """Make one update for each minibatch of `rows`. `scratch` has an entry a row of a batch."""
    loss = compiled_row_loss(hyper)
    rate = intercept_gain = 0.0
    until = 0
    first = 0
    while first < len(rows):
        if state[STEP] >= until:
            rate, until = rate_at(hyper, int(state[STEP]))
            intercept_gain = intercept_gain_at(hyper, rate)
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
                state[SCALE],
                state[INTERCEPT],
                offsets,
            )
            state[LOSS_SUM] += value
            write(scratch, member, residual * row_rate)
        begin_step(hyper, rate * (count / hyper.batch_size), buffers, weight_sums, state)
        for member in range(count):
            step = read(scratch, member)
            if step != 0:
                _add_row(X, read(rows, first + member), step, hyper, buffers, state, offsets)
                state[INTERCEPT] += step * (intercept_gain * hyper.private_gain)
        shrink_if_due(hyper, rate * (count / hyper.batch_size), buffers, state)
        if has_axial_l1(hyper):
            for member in range(count):
                start, stop = span(X, read(rows, first + member))
                _apply_l1_to_nonzeros(X, start, stop, buffers, offsets, l1_terms(hyper, state))
        end_step(hyper, state)
        first += count


@kernel
def apply_gradient(
    sums: Array,
    residual_sum: float,
    count: int,
    hyper: Hyperparameters,
    buffers: Array,
    weight_sums: Array,
    state: Array,
) -> None:
    """Make the update of a minibatch of `count` rows, from what `sum_gradient` found."""
    rate = rate_at(hyper, int(state[STEP]))[0]
    begin_step(hyper, rate * (count / hyper.batch_size), buffers, weight_sums, state)
    _add_row(sums, 0, rate / hyper.batch_size, hyper, buffers, state, None)
    state[INTERCEPT] += residual_sum * rate / hyper.batch_size * intercept_gain_at(hyper, rate)
    shrink_if_due(hyper, rate * (count / hyper.batch_size), buffers, state)
    if has_axial_l1(hyper):
        start, stop = span(sums, 1)
        _apply_l1_to_nonzeros(sums, start, stop, buffers, None, l1_terms(hyper, state))
    end_step(hyper, state)
