"""Dual coordinate descent over many small problems, with the outer loop compiled.

The method is that of `dual_solver`, whose Python would be nearly all of a small problem's time.
Problem `p` has the positions `offsets[p]:offsets[p + 1]` of each vector of a `Batch`.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import shuffle_in_place
from javelina._data.rows import Array, Rows
from javelina.linear._exact.block import KNOWN_SHIFT, Block
from javelina.linear._exact.dual_kernels import SWEEP, SweepBuffers
from javelina.linear._exact.stopping import compiled_allowed_gaps
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

_SWEEPS_BETWEEN_CHECKS = 12  # full ones; inactive rows come back at a check
_WEAK = 1.1  # times the objective: a constant model's loss, at most
_LEAST_GAP = 1e-6  # of the objective: float32 can show no less
_VISITS_A_FEATURE = 0.5  # between two sums of ‖w‖², so that wide weights cost little beside rows


class Batch(NamedTuple):
    """Blocks of binary problems on one matrix. Each block has its own rows."""

    offsets: Array  # int64, one more than there are blocks
    rows: Array  # int64 row numbers, ascending in a block
    targets: Array  # uint32, as in `Block`


class Descent(NamedTuple):
    """All that the descent needs beside the batch."""

    loss: int
    tol: float
    seed: int
    penalize_intercept: bool
    constant_loss: Array  # (blocks, lanes)
    costs: Array  # by position
    norms: Array  # by position
    factors: Array  # (blocks, 2, lanes)
    bias_square: Array  # (blocks, lanes)
    max_sweeps: Array  # (blocks,)
    row_work: Array  # (blocks,): the work of visiting one row
    active: Array  # (blocks,): a bit for each lane that has not converged. Updated.
    weights: Array  # (blocks, features + 1, lanes) float32, zero but for the intercepts. Updated.
    duals: Array  # scratch, like the next two: (most rows, lanes)
    order: Array  # (most rows,)
    sums: Array  # (4, lanes)


@kernel
def class_totals(batch: Batch, costs: Array, out: Array) -> None:
    """Fill `out` (2, blocks, 16) with the cost of each lane's negatives and positives."""
    n_blocks = len(batch.offsets) - 1
    for block in range(n_blocks):
        negatives = positives = zero = simd.full(0, np.float64)
        for position in range(read(batch.offsets, block), read(batch.offsets, block + 1)):
            target, cost = np.int64(read(batch.targets, position)), read(costs, position)
            known = target >> KNOWN_SHIFT
            negatives += simd.where(simd.to_mask(known & ~target), cost, zero)
            positives += simd.where(simd.to_mask(known & target), cost, zero)
        simd.store(out, block * LANES, negatives)
        simd.store(out, (n_blocks + block) * LANES, positives)


@kernel_factory
def _descent_kernel(lanes: int) -> Any:
    sweep = SWEEP[lanes]

    @inline
    def half_square(weights: Array, n_weights: int) -> Any:
        squares = simd.full(0, np.float64, lanes)
        for feature in range(n_weights):
            weight = simd.cast(simd.load(weights, feature * lanes, lanes), np.float64)
            squares = simd.fma(weight, weight, squares)
        return squares * 0.5

    @inline
    def run(block: Block, buffers: SweepBuffers, wanted: int, n_rows: int, update: np.bool_) -> Any:
        """One sweep. Returns the rows that stay active, the loss and the gap."""
        zero = simd.full(0, np.float64, lanes)
        for at in range(0, buffers.sums.size, lanes):
            simd.store(buffers.sums, at, zero)
        start = np.int64(0)  # a literal would compile the sweep once more
        kept = sweep(block, buffers, wanted, start, n_rows, start, update)
        return kept, simd.load(buffers.sums, 0, lanes), simd.load(buffers.sums, lanes, lanes)

    @inline
    def allowed_gaps(job: Descent, number: int, objective: Any, ridge: Any) -> Any:
        for lane in range(lanes):
            given = simd.lane(objective, lane), simd.lane(ridge, lane)
            constant = job.constant_loss[number, lane]
            write(job.sums, lane, compiled_allowed_gaps(job.tol, *given, constant)[0])
        return simd.load(job.sums, 0, lanes)

    @inline
    def solve(block: Block, buffers: SweepBuffers, job: Descent, number: int) -> int:
        """Returns the rows visited. The intercept moves as in `dual_solver._Intercept`."""
        weights, n_rows, n_features = buffers.weights, len(block.rows), block.X.shape[1]
        for index in range(n_rows):
            write(buffers.order, index, index)
            simd.store(buffers.duals, index * lanes, simd.full(0, np.float32, lanes))
        bias_square = simd.load(buffers.bias_square, 0, lanes)
        decay = 1.0 - bias_square * np.float32(job.penalize_intercept)
        at_intercept = n_features * lanes
        centre = simd.load(weights, at_intercept, lanes)
        ridge = objective = previous_gap = simd.full(0, np.float64, lanes)
        active, n_active = job.active[number], n_rows
        share = simd.full(job.tol, np.float64, lanes)
        visits = checked_at = summed_at = 0
        for sweeps in range(1, job.max_sweeps[number] + 1):
            intercept = simd.load(weights, at_intercept, lanes)
            moved = simd.where(simd.to_mask(active, lanes), decay * intercept, centre)
            simd.store(weights, at_intercept, intercept + (moved - centre))
            centre = moved
            shuffle_in_place(buffers.order, n_active, job.seed + ((sweeps - 1) << 32))
            visits += n_active + 1
            n_active, loss, running_gap = run(block, buffers, active, n_active, np.bool_(1))

            intercept = simd.load(weights, at_intercept, lanes)
            dual_sum = simd.where(bias_square > 0, (intercept - centre) / bias_square, 0.0)
            if job.penalize_intercept:
                miss = simd.cast(dual_sum - intercept, np.float64)
                intercept_gap = miss * miss * 0.5
            else:
                intercept_gap = simd.cast(dual_sum * dual_sum * bias_square * 2.0, np.float64)
            if visits - summed_at > _VISITS_A_FEATURE * n_features:
                ridge = half_square(weights, n_features)
                summed_at = visits
            size = simd.abs(running_gap)
            decline = simd.sqrt(size / (simd.maximum(previous_gap, size) + 1e-300))
            previous_gap = running_gap
            own = simd.cast(intercept * intercept, np.float64) * (job.penalize_intercept / 2)
            expected = simd.maximum(loss + ridge + own, objective)
            allowed = share * expected
            looks_done = simd.to_bits(running_gap * decline + intercept_gap <= allowed)
            is_due = visits - checked_at > _SWEEPS_BETWEEN_CHECKS * n_rows
            if is_due or not active & ~looks_done or sweeps == job.max_sweeps[number]:
                for index in range(n_rows):
                    write(buffers.order, index, index)
                n_active, loss, gap = run(block, buffers, active, n_rows, np.bool_(0))
                visits += n_rows
                checked_at = summed_at = visits
                ridge = half_square(weights, n_features)
                gap, objective = gap + intercept_gap, loss + ridge + own
                allowed, least = allowed_gaps(job, number, objective, ridge), objective * _LEAST_GAP
                share = simd.maximum(allowed, least) / (objective + 1e-300)
                pull = simd.load(job.sums, 2 * lanes, lanes)
                mass, pen = simd.load(job.sums, 3 * lanes, lanes), job.penalize_intercept * 1.0
                step = (pull - simd.cast(intercept, np.float64) * pen) / (mass + pen)
                constant = simd.load(job.constant_loss, number * lanes, lanes)
                is_weak = (constant < objective * _WEAK) & (mass > 0) & (gap <= allowed)
                steps = simd.to_mask(
                    active & simd.to_bits(is_weak) & simd.to_bits(bias_square > 0), lanes
                )
                best = simd.where(steps, intercept + simd.cast(step, np.float32), intercept)
                simd.store(weights, at_intercept, best)
                job.active[number] &= ~(active & simd.to_bits(simd.maximum(gap, least) <= allowed))
                active &= job.active[number] & ~simd.to_bits(gap <= least)
                if not active:
                    break
        return visits

    @kernel
    def descend(X: Rows, batch: Batch, job: Descent, first: int, most_work: int) -> int:
        """Solve the blocks from `first` on, until `most_work` is passed. Returns the next one."""
        work = 0
        for number in range(first, len(job.active)):
            if work > most_work:
                return number
            if not job.active[number]:
                continue
            own = slice(batch.offsets[number], batch.offsets[number + 1])
            factors, bias_square = job.factors[number], job.bias_square[number]
            block = Block(X, batch.rows[own], batch.targets[own], job.costs[own], factors, job.loss)
            buffers = SweepBuffers(
                job.weights[number], job.duals, bias_square, job.norms[own], job.order, job.sums
            )
            work += solve(block, buffers, job, number) * job.row_work[number]
        return len(job.active)

    return descend


DESCEND = {lanes: _descent_kernel(lanes) for lanes in (1, LANES)}
