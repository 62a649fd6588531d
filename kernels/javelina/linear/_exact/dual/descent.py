"""The outer loop of dual descent, over one block or a batch of them.

It is compiled, since Python would be nearly all of a small problem's time, and it can be left at
any row and taken up again. Sweeps alternate with checks, which measure the duality gap.

The intercept follows the proximal method of multipliers. A constant feature of 1 would raise every
Q_ii, and could not be left unpenalised. So a sweep sees a smaller one: b = centre + bias_square ×
Σ yᵢ αᵢ. Between sweeps the centre follows b, until that sum is the gradient of the true penalty: b,
or 0 for a free intercept. A capped column is treated likewise: it is scaled by the root of its
`share`, so its true penalty is that share of ½w², and a centre makes up for the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import shuffle_in_place
from javelina._data.rows import Array
from javelina.linear._exact.block import Block
from javelina.linear._exact.dual.sweep import GAP, LOSS, MASS, PULL, SWEEP, SweepBuffers
from javelina.linear._exact.stopping import compiled_allowed_gaps
from javelina.linear._exact.targets import block_of_batch
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import write

_SWEEPS_BETWEEN_CHECKS = 12  # These are full ones. Inactive rows come back at a check.
_LEAST_SWEEP = 64  # A sweep counts as at least 1/64 of a full one, so that checks go on.
_VISITS_PER_FEATURE = 0.5  # They pass between sums of ‖w‖², so that wide weights cost little.
LEAST_GAP = 1e-6  # Float32 can show no smaller part of the objective.
_WEAK = 1.1  # A weak model's objective, times this, exceeds a constant model's loss.

RUN = np.dtype(
    [
        *((name, np.int64) for name in ("sweeps", "max_sweeps", "is_check")),
        # Each has a bit a lane. An active lane that is not open is left to a solver in float64.
        *((name, np.int64) for name in ("active", "open")),
        # A pass is at `position` among `n_active` rows, and has `kept` some for the next.
        *((name, np.int64) for name in ("n_active", "position", "kept")),
        *((name, np.int64) for name in ("visits", "checked_at", "summed_at")),
    ]
)
LANE = np.dtype(
    [
        ("n_iter", np.int64),
        ("tol", np.float64),  # The last check allowed the gap this part of the objective.
        # Rounding may hold the gap at `noise`. A free intercept may curve by only 1 / `leeway`.
        *((name, np.float64) for name in ("noise", "checked_gap", "leeway")),
        *((name, np.float64) for name in ("baseline", "centre", "ridge", "objective", "last_gap")),
    ]
)


class Descent(NamedTuple):
    """Block `b` has the rows `offsets[b]:offsets[b + 1]`."""

    tol: float
    seed: int
    penalize_intercept: bool
    offsets: Array
    norms: Array
    runs: Array  # (blocks,) of RUN
    lanes: Array  # (blocks, lanes) of LANE
    factors: Array  # (blocks, 2, lanes)
    bias_square: Array  # (blocks, lanes)
    masks: Array  # See `Problem`.
    capped: Array  # Only a lone block has capped columns.
    shares: Array  # (features,), or empty
    centres: Array  # (features, lanes), or empty
    weights: Array  # (blocks, features + 1, lanes) float32. Only the intercepts begin nonzero.
    duals: Array  # (most rows, lanes). This and the next two are scratch.
    order: Array  # (most rows,)
    sums: Array  # (4, lanes)


@kernel
def begin_pass(job: Descent, number: int) -> None:
    run, n_rows = job.runs[number], job.offsets[number + 1] - job.offsets[number]
    run.position = run.kept = 0
    for at in range(job.sums.size):
        write(job.sums, at, 0)
    if run.is_check or not run.sweeps:
        run.n_active = n_rows
        for index in range(n_rows):
            write(job.order, index, index)
    if run.is_check:
        return
    for at in range(0 if run.sweeps else n_rows * job.duals.shape[1]):
        write(job.duals, at, 0)
    intercepts = job.weights[number, -1]
    for index, lane in enumerate(job.lanes[number]):
        if run.open >> index & 1:
            decay = 1 - job.bias_square[number, index] * job.penalize_intercept
            centre = decay * intercepts[index]
            intercepts[index] += centre - lane.centre
            lane.centre = centre
            for column in job.capped:
                centre = (1 - job.shares[column]) * job.weights[0, column, index]
                job.weights[0, column, index] += centre - job.centres[column, index]
                job.centres[column, index] = centre
    shuffle_in_place(job.order, run.n_active, job.seed + (run.sweeps << 32))
    run.sweeps += 1


@inline
def _sum_ridges(job: Descent, weights: Array, lanes: Array) -> None:
    size, squares = weights.size - len(lanes), simd.full(0, np.float64)
    for at in range(0, size, LANES):
        chunk = simd.cast(simd.load_first(weights, at, size - at), np.float64)
        squares = simd.fma(chunk, chunk, squares)
    for index, lane in enumerate(lanes):
        lane.ridge = (simd.lane(squares, index) if len(lanes) > 1 else simd.sum(squares)) / 2
        for column in job.capped:
            lane.ridge -= (1 - job.shares[column]) * np.float64(weights[column, index]) ** 2 / 2


@inline
def _intercept_terms(job: Descent, number: int, index: int) -> tuple[float, float]:
    """Its penalty, and its part of the gap: exact with a penalty, and an estimate without."""
    intercept, square = np.float64(job.weights[number, -1, index]), job.bias_square[number, index]
    dual_sum = (intercept - job.lanes[number, index].centre) / square if square else 0.0
    if job.penalize_intercept:
        return intercept**2 / 2, (dual_sum - intercept) ** 2 / 2
    return 0.0, dual_sum**2 * 2 * max(square, job.lanes[number, index].leeway)


@inline
def _check(job: Descent, number: int, index: int, gap: float) -> None:
    """Close a lane whose gap is small enough, or as small as float32 can show."""
    run, lane, intercepts = job.runs[number], job.lanes[number, index], job.weights[number, -1]
    allowed = compiled_allowed_gaps(job.tol, lane.objective, lane.ridge, lane.baseline)[0]
    least = min(LEAST_GAP * lane.objective, lane.noise or np.inf)
    lane.n_iter, lane.tol = run.sweeps, max(allowed, least) / (lane.objective + 1e-300)
    is_stalled, lane.checked_gap = 0 < lane.checked_gap < gap < lane.noise, gap
    if gap <= max(allowed, least) or is_stalled:
        run.open &= ~(1 << index)
    if gap <= allowed and (least <= allowed or gap == 0):  # At a vertex, nothing is rounded.
        run.active &= ~(1 << index)
        # The gap hardly feels the intercept of a weak model, so that takes a Newton step.
        mass, is_fitted = job.sums[MASS, index], job.bias_square[number, index] > 0
        if is_fitted and mass > 0 and lane.baseline < _WEAK * lane.objective:
            pull = job.sums[PULL, index] - job.penalize_intercept * intercepts[index]
            intercepts[index] += pull / (mass + job.penalize_intercept)


@kernel
def end_pass(job: Descent, number: int) -> None:
    """Take in the sums of a sweep or a check, and choose which of the two comes next."""
    run, n_rows = job.runs[number], job.offsets[number + 1] - job.offsets[number]
    run.visits += run.n_active + n_rows // _LEAST_SWEEP + 1
    run.n_active = run.kept
    if run.is_check or run.visits - run.summed_at > _VISITS_PER_FEATURE * job.weights.shape[1]:
        _sum_ridges(job, job.weights[number], job.lanes[number])
        run.summed_at = run.visits
    looks_done = True
    for index, lane in enumerate(job.lanes[number]):
        if not run.open >> index & 1:
            continue
        penalty, centres_gap = _intercept_terms(job, number, index)
        objective, gap = job.sums[LOSS, index] + lane.ridge + penalty, job.sums[GAP, index]
        for column in job.capped:
            centre = (1 - job.shares[column]) * job.weights[0, column, index]
            centres_gap += (centre - job.centres[column, index]) ** 2 / (2 * job.shares[column])
        if run.is_check:
            lane.objective = objective
            _check(job, number, index, gap + centres_gap)
        else:
            # A sweep's running sum lags: the gap is by now smaller, by part of the last decline.
            decline = np.sqrt(abs(gap) / (max(lane.last_gap, abs(gap)) + 1e-300))
            looks_done &= gap * decline + centres_gap <= lane.tol * max(objective, lane.objective)
            lane.last_gap = gap
    is_over = run.sweeps == run.max_sweeps
    if run.is_check:
        run.checked_at, run.is_check, run.open = run.visits, 0, 0 if is_over else run.open
    else:
        is_due = run.visits - run.checked_at > _SWEEPS_BETWEEN_CHECKS * n_rows
        run.is_check = looks_done or is_due or is_over


@kernel_factory
def _descent_kernel(lanes: int) -> Any:
    sweep = SWEEP[lanes]

    @kernel
    def descend(batch: Block, job: Descent, first: int, most_visits: int) -> int:
        """Go on from block `first` for `most_visits` of rows. Returns the block it has reached."""
        for number in range(first, len(job.runs)):
            run, own = job.runs[number], slice(job.offsets[number], job.offsets[number + 1])
            targets = block_of_batch(batch.targets, own, job.factors[number])
            block = Block(batch.X, batch.rows[own], targets, batch.loss)
            weights, bias_square = job.weights[number], job.bias_square[number]
            work = SweepBuffers(
                weights, job.duals, bias_square, job.norms[own], job.order, job.sums, job.masks
            )
            while run.open:
                if most_visits <= 0:
                    return number
                if not run.position:
                    begin_pass(job, number)
                start, stop = run.position, min(run.position + most_visits, run.n_active)
                run.kept = sweep(block, work, run.open, start, stop, run.kept, not run.is_check)
                most_visits -= stop - start + 1
                run.position = stop if stop < run.n_active else 0
                if not run.position:
                    end_pass(job, number)
        return len(job.runs)

    return descend


DESCEND = {lanes: _descent_kernel(lanes) for lanes in (1, LANES)}
