"""One sweep of dual coordinate descent over a block of problems.

A row's dual variable is stored as a fraction of its cost, so that w = Σ sign × cost × dual × x
and a lane that does not know the row simply has no cost. The duality gap is a sum of one
non-negative term a row. Summed while the weights move it is a free estimate, and summed while
they stand still it bounds the distance to the optimum.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, Rows, entry, is_dense, span
from javelina.linear._exact.block import AXPY, DOT, Block
from javelina.linear._exact.targets import ACROSS_LANES, prefetch_targets
from javelina.linear._losses import derivatives, dual_step
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

_AHEAD = 4  # So many rows lie between the three stages of prefetching.
_PREFETCHED_ENTRIES = 128
_CACHED_WEIGHTS = 1 << 19  # With more, most of a row's weights miss the L2 cache.
_BELOW_ONE = 1 - 1e-5  # Rounding must not make what is left of a length negative.
LOSS, GAP, PULL, MASS = range(4)  # The last two are the intercept's, and only a check sums them.


class SweepBuffers(NamedTuple):
    weights: Array  # (features + 1, lanes). A sweep computes in its dtype.
    duals: Array  # (rows, lanes)
    bias_square: Array  # (lanes,). This is the square of the intercept's constant feature.
    norms: Array  # These are the rows' squared lengths.
    order: Array  # It lists positions in the block's rows, with the active set first.
    sums: Array  # (4, lanes) float64. Each sweep adds to them.
    masks: Array  # See `Problem`. A row's entries in the masked columns are its last.


@inline
def _prefetch_ahead(block: Block, buffers: SweepBuffers, visit: int, last: int) -> None:
    """A shuffled row is three dependent misses away: its number, its extent, its entries."""
    index = read(buffers.order, min(visit + 3 * _AHEAD, last - 1))
    prefetch(block.rows, index)
    prefetch_targets(block.targets, index)
    prefetch(buffers.norms, index)
    prefetch(buffers.duals, index * buffers.duals.shape[1])
    near = read(block.rows, read(buffers.order, min(visit + _AHEAD, last - 1)))
    far = read(block.rows, read(buffers.order, min(visit + 2 * _AHEAD, last - 1)))
    prefetch_rows(block.X, near, far, _PREFETCHED_ENTRIES)


@inline
def _prefetch_weights(block: Block, buffers: SweepBuffers, visit: int, lanes: int) -> None:
    """A row's dot product would otherwise wait for the weights of its rare features."""
    start, stop = span(block.X, read(block.rows, read(buffers.order, visit)))
    for position in range(start, min(stop, start + _PREFETCHED_ENTRIES)):
        prefetch(buffers.weights, entry(block.X, start, position)[0] * lanes)


@kernel_factory
def _sweep_kernel(lanes: int) -> Any:
    dot, axpy, decode = DOT[lanes], AXPY[lanes], ACROSS_LANES[lanes]

    @inline
    def apply_masks(X: Rows, row: int, buffers: SweepBuffers) -> Any:
        """Zero the row's masked weights. Returns their entries' part of its squared length."""
        (start, position), first = span(X, row), X.shape[1] - len(buffers.masks)
        weights, hidden = buffers.weights, simd.full(0, buffers.weights, lanes)
        while position > start and entry(X, start, position - 1)[0] >= first:
            position -= 1
            column, value = entry(X, start, position)
            mask = simd.load(buffers.masks, (column - first) * lanes, lanes)
            simd.store(weights, column * lanes, simd.load(weights, column * lanes, lanes) * mask)
            hidden = simd.fma(value * value * _BELOW_ONE, 1 - mask, hidden)
        return hidden

    @kernel
    def sweep(
        block: Block,
        buffers: SweepBuffers,
        wanted: int,
        first: int,
        last: int,
        kept: int,
        update: bool,
    ) -> int:
        """Visit `order[first:last]` for the `wanted` lanes (a bit each), and `update` them or not.

        Rows that stay active are appended to `order[:kept]`, and the new `kept` is returned.
        """
        X, loss, weights, duals = block.X, block.loss, buffers.weights, buffers.duals
        bias_square = simd.load(buffers.bias_square, 0, lanes)
        intercept = simd.load(weights, X.shape[1] * lanes, lanes)
        losses = gaps = pulls = masses = simd.full(0, np.float64, lanes)
        is_wide = not is_dense(X) and weights.size > _CACHED_WEIGHTS
        for visit in range(first, last):
            if is_wide:
                _prefetch_weights(block, buffers, min(visit + 1, last - 1), lanes)
            if update:
                _prefetch_ahead(block, buffers, visit, last)
            index = read(buffers.order, visit)
            target, cost, known = decode(block.targets, index, wanted, weights)
            if known == 0:
                continue
            row, dual = read(block.rows, index), simd.load(duals, index * lanes, lanes)
            score = dot(X, row, weights, 0) + intercept
            square = bias_square + read(buffers.norms, index)
            if len(buffers.masks):
                square -= apply_masks(X, row, buffers)
            q_ii = cost * square
            best, sign, value, gap, active = dual_step(loss, score, target, dual, q_ii, not update)
            losses += simd.cast(cost * value, np.float64)
            gaps += simd.cast(cost * gap, np.float64)
            write(buffers.order, kept, index)
            kept += active & known != 0
            best = simd.where(cost > 0, best, dual)
            step = (best - dual) * (cost * sign)
            if not update:
                _, pull, mass = derivatives(loss.code, score, target, cost, loss.epsilon)
                pulls += simd.cast(pull, np.float64)
                masses += simd.cast(mass, np.float64)
            elif simd.to_bits(step != 0):
                simd.store(duals, index * lanes, best)
                intercept = simd.fma(step, bias_square, intercept)
                axpy(X, row, step, weights, 0, False)
                if len(buffers.masks):
                    apply_masks(X, row, buffers)
        simd.store(weights, X.shape[1] * lanes, intercept)
        for at, total in enumerate((losses, gaps, pulls, masses)):
            simd.store(buffers.sums, at * lanes, simd.load(buffers.sums, at * lanes, lanes) + total)
        return kept

    return sweep


SWEEP = {lanes: _sweep_kernel(lanes) for lanes in (1, LANES)}
