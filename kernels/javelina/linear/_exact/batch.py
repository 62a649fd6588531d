"""Many small binary problems in one call: the nodes of a label tree, or pairs of labels.

Setting up and steering one problem from Python costs about the same whatever its size. Here all
are set up together, and go to dual descent at once. A problem that is large, or that dual descent
cannot finish, is then fitted alone.
"""

import math
from typing import Any

import numpy as np

from javelina._data.rows import Array, Matrix, as_rows
from javelina.linear import _costs
from javelina.linear._exact.block import Block
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.fit import fit
from javelina.linear._exact.problem import Problem
from javelina.linear._exact.solve import Outcome, Settings
from javelina.linear._exact.table import costs_and_norms
from javelina.linear._exact.targets import Batch, ClassFactors, Labels
from javelina.runtime.parallel.team import Team

_USUAL_SWEEPS = 30  # Unit rows at C = 1 have a condition of 2, and sweeps grow in proportion.
_MOST_SWEEPS = 300  # Past this, Newton's method is faster.
_MOST_PROBLEMS = 150  # A block that costs as much as so many set-ups deserves a choice of solver.


def _max_sweeps(problem: Problem, sizes: Array, mean_norm: Array, settings: Settings) -> Array:
    """For each block; 0 if trying is likely to cost more than it saves."""
    X, totals = problem.block.X, problem.constant.class_costs.sum(axis=0)
    mean_cost = totals.reshape(len(sizes), -1).max(axis=1) / sizes
    condition = problem.hessian * mean_cost * mean_norm
    # With fewer rows than features, the rows' own Gram matrix conditions the dual.
    condition = np.where(sizes < X.shape[1], np.minimum(condition, 2), condition)
    expected = _USUAL_SWEEPS * np.maximum(condition / 2, 1)
    set_up = _costs.LONE_PROBLEM / (sizes * dual.row_cost(X))
    affordable = np.minimum(_MOST_SWEEPS + set_up, _MOST_PROBLEMS * set_up)
    is_tried = dual.can_solve(problem, settings.tol, mean_cost, mean_norm) & (
        expected <= affordable
    )
    return np.where(is_tried, np.minimum(affordable, float(settings.max_iter)), 0).astype(np.int64)


def _descend(
    X: Matrix,
    batch: Batch,
    lanes: int,
    settings: Settings,
    sample_weight: Array | None,
    class_factors: ClassFactors | None,
) -> tuple[Array, Array]:
    """The float32 weights, and which blocks they do not solve."""
    matrix, sizes = as_rows(X), np.diff(batch.offsets)
    if settings.is_proximal or math.isinf(settings.C) or settings.intercept_scaling != 1:
        return np.zeros((len(sizes), X.shape[1] + 1, lanes)), np.ones(len(sizes), bool)
    with Team(None) as team:
        rows, costs, norms, _ = costs_and_norms(matrix, batch.rows, settings.C, sample_weight, team)
    loss, penalty = settings.loss, settings.penalty
    targets, constant = batch.encode(lanes, costs, class_factors, loss, penalty)
    problem = Problem(Block(matrix, rows, targets, loss), penalty, constant, norms, math.nan)
    mean_norm = np.add.reduceat(norms, batch.offsets[:-1]) / sizes
    max_sweeps = _max_sweeps(problem, sizes, mean_norm, settings)
    solved = dual.solve_blocks(problem, batch.offsets, mean_norm, max_sweeps, settings.control(1))
    return solved[0], np.asarray(solved[2].any(axis=1))


def fit_batch(
    X: Matrix,
    batch: Batch,
    lanes: int,
    settings: Settings,
    sample_weight: Array | None,
    class_factors: ClassFactors | None,
    dtype: Any,
) -> tuple[Array, Outcome]:
    """The weights (blocks, features + 1, lanes) of blocks of 1 or 16 `lanes`.

    Each block has rows, all of positive weight.
    """
    weights, is_unsolved = _descend(X, batch, lanes, settings, sample_weight, class_factors)
    weights, outcomes = weights.astype(dtype, copy=False), [Outcome()]
    for block in np.flatnonzero(is_unsolved).tolist():
        rows, used, labels = batch.alone(block, X.shape[0])
        if len(used):
            targets = Labels(labels, class_factors)
            alone = fit(X, targets, settings, sample_weight=sample_weight, rows=rows)
            weights[block][:, used] = np.column_stack([alone.coef, alone.intercept]).T
            outcomes.append(alone.outcome)
    return weights, Outcome.total(outcomes)
