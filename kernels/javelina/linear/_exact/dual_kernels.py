"""One sweep of dual coordinate descent over a block of binary problems.

A row's dual variable is stored as a fraction of its cost, so that w = Σ sign × cost × dual × x
and a lane that does not know the row simply has no cost. The duality gap is a sum of one
non-negative term a row. Summed while the weights move it is a free estimate, and summed while
they stand still it bounds the distance to the optimum.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, entry, is_dense, span
from javelina.linear._exact.block import AXPY, DOT, KNOWN_SHIFT, Block
from javelina.linear._losses import derivatives, dual_step
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

_AHEAD = 4  # rows between the three stages of prefetching
_PREFETCHED_ENTRIES = 128
_CACHED_WEIGHTS = 1 << 19  # 2 MB in float32: beyond it, most of a row's weights miss the L2 cache


class SweepBuffers(NamedTuple):
    weights: Array  # (features + 1, lanes); its dtype is the one that a sweep computes in
    duals: Array  # (rows, lanes)
    bias_square: Array  # (lanes,): the square of the constant feature behind the intercept
    norms: Array  # each row's squared length
    order: Array  # positions in the block's rows; the active set comes first
    sums: Array  # (4, lanes) float64: the loss, the gap, and the intercept's pull and curvature


@inline
def _prefetch_ahead(block: Block, buffers: SweepBuffers, visit: int, last: int) -> None:
    """A shuffled row is three dependent misses away: its number, its extent, its entries."""
    index = read(buffers.order, min(visit + 3 * _AHEAD, last - 1))
    prefetch(block.rows, index)
    prefetch(block.targets, index)
    prefetch(block.costs, index)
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
    dot, axpy = DOT[lanes], AXPY[lanes]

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
        X, weights, duals = block.X, buffers.weights, buffers.duals
        if_negative = simd.cast(simd.load(block.factors, 0, lanes), weights)
        if_positive = simd.cast(simd.load(block.factors, lanes, lanes), weights)
        bias_square = simd.load(buffers.bias_square, 0, lanes)
        intercept = simd.load(weights, X.shape[1] * lanes, lanes)
        losses, gaps = simd.load(buffers.sums, 0, lanes), simd.load(buffers.sums, lanes, lanes)
        pulls = simd.load(buffers.sums, 2 * lanes, lanes)
        masses = simd.load(buffers.sums, 3 * lanes, lanes)
        is_wide = not is_dense(X) and weights.size > _CACHED_WEIGHTS
        for visit in range(first, last):
            if is_wide:
                _prefetch_weights(block, buffers, min(visit + 1, last - 1), lanes)
            if update:
                _prefetch_ahead(block, buffers, visit, last)
            index = read(buffers.order, visit)
            row, target = read(block.rows, index), np.int64(read(block.targets, index))
            known = wanted & target >> KNOWN_SHIFT
            if known == 0:
                continue
            positive = simd.to_mask(target, lanes)
            cost = simd.where(positive, if_positive, if_negative) * read(block.costs, index)
            cost = simd.where(simd.to_mask(known, lanes), cost, 0.0)
            score = dot(X, row, weights, 0) + intercept
            margin = simd.where(positive, score, -score)
            dual = simd.load(duals, index * lanes, lanes)
            norm = bias_square + read(buffers.norms, index)
            best, loss, gap, active = dual_step(block.loss, margin, dual, cost, norm, not update)
            losses += simd.cast(cost * loss, np.float64)
            gaps += simd.cast(cost * gap, np.float64)
            if not update:
                sign = simd.where(positive, simd.full(1, weights, lanes), -1.0)
                _, pull, mass = derivatives(block.loss, score, sign, cost, np.inf)
                pulls += simd.cast(pull, np.float64)
                masses += simd.cast(mass, np.float64)
            write(buffers.order, kept, index)
            kept += simd.to_bits(active) & known != 0
            step = (best - dual) * simd.where(positive, cost, -cost)
            if update and simd.to_bits(step != 0):
                simd.store(duals, index * lanes, simd.where(cost > 0, best, dual))
                intercept = simd.fma(step, bias_square, intercept)
                axpy(X, row, step, weights, 0, False)
        simd.store(weights, X.shape[1] * lanes, intercept)
        simd.store(buffers.sums, 0, losses)
        simd.store(buffers.sums, lanes, gaps)
        simd.store(buffers.sums, 2 * lanes, pulls)
        simd.store(buffers.sums, 3 * lanes, masses)
        return kept

    return sweep


@kernel
def add_squares(weights: Array, sums: Array) -> None:
    """Add the squares of the flat `weights` to the 16 float64 `sums`, in turn."""
    total = simd.load(sums, 0)
    for position in range(0, len(weights), LANES):
        chunk = simd.cast(simd.load_first(weights, position, len(weights) - position), np.float64)
        total = simd.fma(chunk, chunk, total)
    simd.store(sums, 0, total)


SWEEP = {lanes: _sweep_kernel(lanes) for lanes in (1, LANES)}
