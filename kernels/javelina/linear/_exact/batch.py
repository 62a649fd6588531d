"""Many small binary problems in one call: the nodes of a label tree, or pairs of labels.

Setting up and steering one problem from Python costs about a millisecond, whatever its size. Here
all are set up together, and solved by a compiled loop to the same duality gap. A problem that is
large, or that dual descent cannot finish, is left for the caller to solve alone.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix, as_rows, read_only, stored_entries
from javelina.linear._exact.batch_kernels import DESCEND, Batch, Descent, class_totals
from javelina.linear._exact.block import squared_norms
from javelina.linear._exact.dual_solver import bias_square_for
from javelina.linear._exact.fit import ClassFactors
from javelina.linear._exact.problem import TrainingRows, set_up_binary
from javelina.linear._exact.solve import Settings
from javelina.linear._losses import PROPERTIES
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import SHARD_WORK, stop_if_cancelled
from javelina.runtime.simd import LANES

_ROW_OVERHEAD = 30  # in entries
_LONE_WORK = 2_000_000  # what setting up and steering a lone problem costs
_MOST_WORK = 15 * SHARD_WORK  # for one block, which cannot be interrupted
_USUAL_SWEEPS = 30  # at a condition of 2, which is unit rows at C = 1; they grow in proportion
_MOST_SWEEPS = 300  # past this, Newton's method would have been faster
_FLOAT32_TOL = 1e-5  # about a hundred roundings
_FLOAT32_SCALE = 1e9  # the square of cost × ‖x‖² stays finite


class BatchFit(NamedTuple):
    weights: Array  # (blocks, features + 1, lanes) float32, with the intercepts last
    unsolved: Array  # the numbers of the blocks whose weights mean nothing


def _max_sweeps(
    X: Matrix, settings: Settings, sizes: Array, row_work: Array, mean_cost: Array, mean_norm: Array
) -> Array:
    """For each block; 0 if trying is likely to cost more than it saves."""
    loss = PROPERTIES[settings.loss]
    condition = min(loss.max_hessian, 2) * mean_cost * mean_norm
    # With fewer rows than features, the rows' own Gram matrix conditions the dual.
    condition = np.where(sizes < X.shape[1], np.minimum(condition, 2), condition)
    expected = _USUAL_SWEEPS * np.maximum(condition / 2, 1)
    sweep_work = sizes * row_work + 1
    affordable = np.minimum(_MOST_SWEEPS + _LONE_WORK // sweep_work, _MOST_WORK // sweep_work)
    fits_float32 = (
        (settings.tol >= _FLOAT32_TOL)
        & (mean_cost > 1 / _FLOAT32_SCALE)
        & (np.maximum(mean_cost, mean_norm) < _FLOAT32_SCALE)
    )
    allowed = np.minimum(affordable, min(settings.max_iter, _MOST_WORK))
    return np.where(fits_float32 & (expected <= affordable), allowed, 0)


def solve_batch(
    X: Matrix,
    batch: Batch,
    lanes: int,
    settings: Settings,
    sample_weight: Array | None = None,
    class_factors: ClassFactors | None = None,
) -> BatchFit:
    """Solve blocks of 1 or 16 `lanes` on one thread. Each has rows, all of positive weight.

    `class_factors` numbers the lanes of all blocks in a row.
    """
    matrix, rows = as_rows(X), read_only(batch.rows)
    batch = batch._replace(rows=rows)
    starts, sizes = batch.offsets[:-1], np.diff(batch.offsets)
    n_blocks = len(sizes)
    weights = aligned_zeros((n_blocks, X.shape[1] + 1, lanes), np.float32)
    if not settings.is_plain_ridge:
        return BatchFit(weights, np.arange(n_blocks))
    costs = read_only(
        settings.C * (np.ones(len(rows)) if sample_weight is None else sample_weight[rows])
    )
    norms = np.empty(len(rows))
    row_work = np.full(n_blocks, stored_entries(X) // X.shape[0] + _ROW_OVERHEAD)
    stride = max(1, SHARD_WORK // int(row_work[0]))
    for first in range(0, len(rows), stride):
        stop_if_cancelled()
        squared_norms(matrix, rows, first, min(first + stride, len(rows)), norms)
    by_block = np.empty((2, n_blocks, LANES))
    class_totals(batch, costs, by_block)
    totals = by_block[..., :lanes].reshape(2, -1)
    factors = np.ones_like(totals)
    if class_factors is not None:
        factors = class_factors(np.arange(n_blocks * lanes), totals)

    with np.errstate(all="ignore"):  # a block that overflows is not tried
        # Side by side, the lanes are one block that has no features: only intercepts are set up.
        featureless = TrainingRows(np.empty((X.shape[0], 0)), rows, costs, norms)
        problem, state = set_up_binary(
            featureless, batch.targets, totals, factors, settings.loss, settings.penalty
        )
        mean_norm = np.add.reduceat(norms, starts) / sizes
        mean_cost = (totals * factors).sum(axis=0).reshape(n_blocks, lanes).max(axis=1) / sizes
        max_sweeps = _max_sweeps(X, settings, sizes, row_work, mean_cost, mean_norm)
        bias_square = bias_square_for(problem, mean_norm.repeat(lanes))
        weights[:, -1] = state.weights.reshape(n_blocks, lanes)

    most_rows = int(sizes.max(where=max_sweeps > 0, initial=0))
    job = Descent(
        settings.loss,
        settings.tol,
        settings.seed,
        settings.penalty.penalize_intercept,
        problem.constant_loss.reshape(n_blocks, lanes),
        costs,
        read_only(norms),
        np.ascontiguousarray(factors.reshape(2, n_blocks, lanes).transpose(1, 0, 2)),
        bias_square.reshape(n_blocks, lanes),
        max_sweeps,
        row_work,
        (state.active.reshape(n_blocks, lanes) << np.arange(lanes)).sum(axis=1) * (max_sweeps > 0),
        weights,
        aligned_zeros((most_rows, lanes), np.float32),
        np.empty(most_rows, np.int64),
        np.empty((4, lanes)),
    )
    done = 0 if most_rows else n_blocks
    while done < n_blocks:
        stop_if_cancelled()
        done = DESCEND[lanes](matrix, batch, job, done, SHARD_WORK)
    return BatchFit(weights, np.flatnonzero((job.active != 0) | (max_sweeps == 0)))
