"""The hinge loss and its gradient over consecutive rows, in one read of memory.

Sixteen rows at a time: their dot products are reduced together into one vector of scores, a
comparison turns those into residuals without a branch, and the rows, now in cache, are added up
with these. Only sums of sixteen dense rows are formed in their own precision; the rest is float64.
"""

from typing import Any

import numpy as np

from javelina._data.row_algebra import row_axpy, row_dot
from javelina._data.rows import Array, Rows, is_dense, values
from javelina.linear._gradient import RowLoss, RowTargets, sum_gradient
from javelina.linear._losses import HINGE, hinge
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.simd import LANES
from javelina.runtime.simd.lanes import item_bytes, pair_sums
from javelina.runtime.simd.machine import lowest_bit, prefetch, read, write

_AHEAD = 1024  # So many entries lie between a load and its prefetch, or sixteen rows if more.
HINGE_LOSS = RowLoss(HINGE)


@inline
def dot(left: Array, right: Array) -> Any:
    """The product over the length of `left`."""
    return row_dot(left[np.newaxis], 0, right, 0)


@inline
def blend(vector: Array, kept: float, other: Array, added: float) -> None:
    for at in range(len(vector)):
        vector[at] = kept * vector[at] + added * other[at]


@inline
def _multiply_add(X: Array, at: int, count: int, ahead: int, weights: Any, sums: Any) -> Any:
    prefetch(X, at + ahead)
    if item_bytes(X) == 8:
        prefetch(X, at + ahead + LANES // 2)
    return simd.fma(simd.load_first(X, at, count), weights, sums)


@inline
def _eight_dots(X: Array, width: int, first: int, weights: Array) -> Any:
    """The dot products of eight rows, each spread over two neighbouring lanes."""
    ahead = max(_AHEAD, LANES * width)
    a = b = c = d = e = f = g = h = simd.full(0, X)
    column = 0
    while column < width:
        at, count, chunk = first * width + column, width - column, simd.load(weights, column)
        a = _multiply_add(X, at, count, ahead, chunk, a)
        b = _multiply_add(X, at + width, count, ahead, chunk, b)
        c = _multiply_add(X, at + 2 * width, count, ahead, chunk, c)
        d = _multiply_add(X, at + 3 * width, count, ahead, chunk, d)
        e = _multiply_add(X, at + 4 * width, count, ahead, chunk, e)
        f = _multiply_add(X, at + 5 * width, count, ahead, chunk, f)
        g = _multiply_add(X, at + 6 * width, count, ahead, chunk, g)
        h = _multiply_add(X, at + 7 * width, count, ahead, chunk, h)
        column += LANES
    low = pair_sums(pair_sums(a, b), pair_sums(c, d))
    return pair_sums(low, pair_sums(pair_sums(e, f), pair_sums(g, h)))


@inline
def _add_rows(X: Array, width: int, first: int, residuals: Array, sums: Array) -> None:
    for column in range(0, width, LANES):
        at, count = first * width + column, width - column
        even = odd = simd.full(0, X)
        for row in range(0, LANES, 2):
            even = simd.fma(simd.load_first(X, at, count), read(residuals, row), even)
            odd = simd.fma(simd.load_first(X, at + width, count), read(residuals, row + 1), odd)
            at += 2 * width
        simd.store(sums, column, simd.load(sums, column) + simd.cast(even + odd, sums))


@kernel
def _sum_tiles(
    X: Rows,
    targets: RowTargets,
    start: int,
    stop: int,
    weights: Array,
    intercept: float,
    scratch: Array,
    sums: Array,
) -> tuple[float, float]:
    """`stop - start` is a multiple of `LANES`. Returns the sums of the losses and residuals."""
    entries, width = values(X), X.shape[1]
    loss_sums = residual_sums = simd.full(0, sums)
    ones = simd.full(1, entries)
    for first in range(start, stop, LANES):
        prefetch(targets.labels, first + 8 * LANES)
        if is_dense(X):
            low = _eight_dots(entries, width, first, weights)
            scores = pair_sums(low, _eight_dots(entries, width, first + 8, weights))
        else:
            for row in range(LANES):
                write(scratch, row, row_dot(X, first + row, weights, 0))
            scores = simd.load(scratch, 0)
        signs = simd.where(simd.load(targets.labels, first) == targets.positive, ones, -ones)
        losses, residuals, _ = hinge(scores + intercept, signs, ones)
        if len(targets.weights):
            row_weights = simd.cast(simd.load(targets.weights, first), entries)
            losses, residuals = losses * row_weights, residuals * row_weights
        simd.store(scratch, 0, residuals)
        loss_sums += simd.cast(losses, sums)
        residual_sums += simd.cast(residuals, sums)
        inside_margin = simd.to_bits(residuals != 0)
        if is_dense(X):
            _add_rows(entries, width, first, scratch, sums)
        while inside_margin and not is_dense(X):
            row = lowest_bit(inside_margin)
            row_axpy(X, first + row, read(scratch, row), sums, 0, False)
            inside_margin &= inside_margin - 1
    return simd.sum(loss_sums), simd.sum(residual_sums)


def hinge_sums(
    X: Rows, targets: RowTargets, rows: range | Array, weights: Array, intercept: float
) -> Array:
    """Over `rows`: minus the hinge loss's gradient in each weight and the intercept, then the loss.

    `weights` is `padded`, in the dtype of `X`. A range stands for all rows from its start to its
    stop, whatever its step.
    """
    spare = aligned_zeros(len(weights) + LANES, np.float64)  # The kernel's scratch is at its end.
    sums = spare[None, :-LANES]
    loss_sum = residual_sum = 0.0
    if isinstance(rows, range):
        stop = min(rows.stop, X.shape[0])
        tiled, scratch = stop - (stop - rows.start) % LANES, spare[-LANES:].view(weights.dtype)
        loss_sum, residual_sum = _sum_tiles(
            X, targets, rows.start, tiled, weights, intercept, scratch, sums
        )
        rows = np.arange(tiled, stop, dtype=np.int64)
    if len(rows):
        rest = sum_gradient(X, targets, rows, HINGE_LOSS, 0.0, weights, 1.0, intercept, sums)
        loss_sum, residual_sum = loss_sum + rest[0], residual_sum + rest[1]
    width = X.shape[1]
    spare[width], spare[width + 1] = residual_sum, loss_sum
    return spare[: width + 2]
