"""A linear model's loss and gradient on a list of rows, for SGD and Pegasos.

Rows come in random order, so each prefetches those that are a few places further down the list.
A row's score is `scale * (weights . x) + intercept`, and its "residual" is the negative gradient
of its weighted loss in that score.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.row_algebra import prefetch_rows, serial_squared_norm, squared_norm
from javelina._data.rows import Array, Rows, entry, read_only, span, values
from javelina.linear import _costs
from javelina.linear._losses import PERCEPTRON, derivatives
from javelina.linear._weight_access import axpy, dot
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

ENTRIES_PER_SUM = 8  # A thread reads at least this many entries for each one of its own gradient.
NO_LABELS = read_only(np.empty(0, np.int32))
NO_VALUES = read_only(np.empty(0))

TRUNCATED = 3  # This kind of step stops where the row's linearised loss is zero.

_NO_SUMS = np.empty((0, 0))
_NEAR, _FAR = 6, 16  # Entries, and the offsets that find them, are fetched so many rows ahead.
_PREFETCHED_ENTRIES = 256


class RowTargets(NamedTuple):
    """Real `values`, or `labels` of which `positive` counts as +1 and the others as -1."""

    labels: Array = NO_LABELS
    values: Array = NO_VALUES
    weights: Array = NO_VALUES  # If it is empty, every weight is one.
    positive: int = 1
    class_weights: tuple[float, float] = (1.0, 1.0)  # The negative rows' weight comes first.


class RowLoss(NamedTuple):
    """A loss. With a `curvature`, a residual is cut so that its step stops at the row's minimum."""

    code: int
    epsilon: float = 0.0
    curvature: float = 0.0
    intercept_gain: float = 0.0  # The intercept adds this to a row's squared norm.
    passive_aggressive: int = 0  # It is 1 for PA-I, 2 for PA-II, or `TRUNCATED`.
    aggressiveness: float = 0.0  # This is the C of PA-I and PA-II.


def random_row_work(entries: float) -> float:
    """What a row costs when rows come in random order: a dot product, an axpy and the wait."""
    return 2 * entries + as_work(_costs.SHUFFLED_ROW)


def padded(weights: Array, dtype: np.dtype[Any]) -> Array:
    """A copy with zeros up to a multiple of `LANES`. A weight that overflows becomes infinite."""
    copy = aligned_zeros(round_up(len(weights), LANES), dtype)
    with np.errstate(over="ignore"):
        copy[: len(weights)] = weights
    return copy


@inline
def loss_and_residual(
    X: Rows,
    targets: RowTargets,
    rows: Array,
    position: int,
    loss: RowLoss,
    rate: float,
    weights: Array,
    scale: float,
    intercept: float,
    offsets: Array | None,
) -> tuple[float, float]:
    """Those of `rows[position]`. `rate` is what the residual will be multiplied by."""
    last = len(rows) - 1
    row, far = read(rows, position), read(rows, min(position + _FAR, last))
    prefetch_rows(X, read(rows, min(position + _NEAR, last)), far, _PREFETCHED_ENTRIES)
    if len(targets.labels):
        prefetch(targets.labels, far)
        is_positive = read(targets.labels, row) == targets.positive
        target = 2.0 * is_positive - 1.0
        cost = targets.class_weights[0] * (1 - is_positive)
        cost += targets.class_weights[1] * is_positive
    else:
        prefetch(targets.values, far)
        target = read(targets.values, row)
        cost = 1.0
    if len(targets.weights):
        prefetch(targets.weights, far)
        cost *= read(targets.weights, row)

    start, stop = span(X, row)
    score = scale * dot(X, start, stop, weights, offsets) + intercept
    value, negative_gradient, _ = derivatives(loss.code, score, target, 1.0, loss.epsilon)
    step_cost = cost
    if loss.curvature != 0:
        norm = squared_norm(X, start, stop, values(X)) + loss.intercept_gain
        step_cost = min(cost, 1 / (rate * loss.curvature * norm))
    elif loss.passive_aggressive == TRUNCATED:
        if negative_gradient != 0:
            norm = squared_norm(X, start, stop, values(X)) + loss.intercept_gain
            descent = rate * norm * negative_gradient * negative_gradient
            room = value + (loss.code == PERCEPTRON)  # The perceptron must move even without loss.
            if cost * descent > room:
                return cost * value, room / descent * negative_gradient
    elif loss.passive_aggressive != 0 and negative_gradient != 0:
        norm = squared_norm(X, start, stop, values(X))
        C = max(rate, loss.aggressiveness)  # A step that Hogwild amplifies must not overshoot.
        # The step τ, over C, of Crammer et al., "Online Passive-Aggressive Algorithms".
        if loss.passive_aggressive == 1:
            step_cost *= min(1.0, value / (C * norm)) if norm > 0 else 0.0
        elif loss.passive_aggressive == 2:
            step_cost *= value / (C * norm + 0.5)
        else:
            raise ValueError("Unknown passive-aggressive variant.")
    return cost * value, step_cost * negative_gradient


@kernel
def sum_gradient(
    X: Rows,
    targets: RowTargets,
    rows: Array,
    loss: RowLoss,
    rate: float,
    weights: Array,
    scale: float,
    intercept: float,
    sums: Array,
) -> tuple[float, float]:
    """Return the sums of the rows' losses and residuals, and add residual times row to `sums[0]`.

    `sums` has no row if only the loss is wanted. A second one counts each column's nonzeros.
    """
    loss_sum = residual_sum = 0.0
    for position in range(len(rows)):
        value, residual = loss_and_residual(
            X, targets, rows, position, loss, rate, weights, scale, intercept, None
        )
        loss_sum += value
        residual_sum += residual
        start, stop = span(X, read(rows, position))
        if residual != 0 and len(sums) > 0:
            axpy(X, read(rows, position), residual, sums, 0, None, 1.0)
        if len(sums) > 1:
            for at in range(start, stop):
                column, stored = entry(X, start, at)
                sums[1, column] += stored != 0
    return loss_sum, residual_sum


def sum_losses(
    X: Rows, targets: RowTargets, rows: Array, loss: RowLoss, weights: Array, intercept: float
) -> float:
    return sum_gradient(X, targets, rows, loss, 0.0, weights, 1.0, intercept, _NO_SUMS)[0]


@kernel
def squared_norms(X: Rows, rows: Array, out: Array) -> int:
    """Write the rows' squared norms, and return the number of their nonzeros."""
    n_nonzeros = 0
    for position in range(len(rows)):
        start, stop = span(X, read(rows, position))
        write(out, position, serial_squared_norm(X, start, stop, out))
        for at in range(start, stop):
            n_nonzeros += entry(X, start, at)[1] != 0
    return n_nonzeros
