"""Dual coordinate descent with shrinking, in float32, stopped by the duality gap.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A Dual Coordinate Descent Method for Large-scale
Linear SVM", Algorithm 3, for any loss with a `dual_step`. In each lane it minimises

    ½ αᵀQα + Σᵢ costᵢ × conjugate(−αᵢ / costᵢ),    Q_ij = yᵢ yⱼ xᵢ·xⱼ,

and keeps w = Σᵢ yᵢ αᵢ xᵢ. The paper shrinks and stops by the projected gradient. Here a row leaves
the active set by its margin, and the stop is the duality gap.
"""

from typing import Any

import numpy as np

from javelina._data.costs import LONGEST_CALL
from javelina._data.rows import Array, Rows, is_dense, stored_entries
from javelina.linear import _costs
from javelina.linear._exact.dual.descent import DESCEND, LANE, RUN, Descent
from javelina.linear._exact.dual.multinomial import ascend
from javelina.linear._exact.dual.parts import descend_in_parts
from javelina.linear._exact.problem import Control, Problem, State
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import stop_if_cancelled

# The square of the constant feature, as a proportion of the mean ‖x‖².
_BIAS_SQUARE = 0.1
_BIAS_SQUARE_IF_SOFT = 0.3  # log-odds curve little, unless each row has a direction of its own
_FLOAT32_TOL = 1e-5  # about a hundred roundings
_FLOAT32_SCALE = 1e9  # the square of cost × ‖x‖² stays finite
_FLOAT32_OFFSET = 100  # of real targets, in units of their spread


def row_cost(X: Rows) -> float:
    entry = _costs.SWEPT_DENSE_ENTRY if is_dense(X) else _costs.SWEPT_SPARSE_ENTRY
    return _costs.SWEPT_ROW + entry * stored_entries(X) / int(X.shape[0])


def can_solve(problem: Problem, tol: float, mean_cost: Any, mean_norm: Any) -> Any:
    """Whether the loss has a dual step and float32 will do, for one block or each of a batch."""
    if tol < _FLOAT32_TOL or not problem.block.loss.properties.has_dual:
        return False
    intercept, spread = problem.constant.intercept, problem.constant.spread
    if problem.n_classes:  # A class without weight has no best intercept.
        is_usual = problem.constant.class_costs > 0
    else:
        is_usual = (np.abs(intercept) < _FLOAT32_OFFSET * spread) & (abs(np.log10(spread)) < 6)
    in_range = (mean_cost > 1 / _FLOAT32_SCALE) & (mean_cost < _FLOAT32_SCALE)
    return in_range & (mean_norm < _FLOAT32_SCALE) & is_usual.all()


def _bias_square(problem: Problem, mean_norm: Array) -> Array:
    penalty, is_log_odds = problem.penalty, problem.block.loss.properties.scores_are_log_odds
    is_wide = is_dense(problem.block.X) and len(problem.norms) < problem.block.X.shape[1]
    proportion = _BIAS_SQUARE_IF_SOFT if is_log_odds and not is_wide else _BIAS_SQUARE
    inverses = 1 / (problem.constant.class_costs + (penalty.penalize_intercept or 1e-30))
    # The inverse of the loss's curvature along the intercept, which at a corner goes by the spread.
    scale = problem.constant.spread if problem.block.loss.properties.has_corner else 1
    least = (scale * np.sort(inverses, axis=0)[-2:].sum(axis=0)).reshape(len(mean_norm), -1)
    square = np.maximum(proportion * mean_norm[:, np.newaxis], least)
    most = 1 if penalty.penalize_intercept else 1e30 * penalty.fit_intercept
    return np.asarray(np.minimum(square, most), np.float32)


def solve_blocks(
    problem: Problem,
    offsets: Array,
    mean_norm: Array,
    max_sweeps: Array,
    control: Control,
    n_parts: int = 1,
) -> tuple[Array, Array, Array]:
    """Solve blocks whose lanes stand side by side in `problem`, each on its own range of rows.

    Returns their weights, and as (blocks, lanes) the sweeps made and which lanes are still active.
    """
    block, constant, sizes = problem.block, problem.constant, offsets[1:] - offsets[:-1]
    shape = n_blocks, width = len(sizes), len(constant.intercept) // len(sizes)
    weights = aligned_zeros((n_blocks, block.X.shape[1] + 1, width), np.float32)
    runs, lanes, bits = np.zeros(n_blocks, RUN), np.zeros(shape, LANE), 1 << np.arange(width)
    weights[:, -1] = constant.intercept.reshape(shape)
    lanes["centre"], lanes["tol"] = weights[:, -1], control.tol
    lanes["baseline"] = problem.baseline(sizes.repeat(width)).reshape(shape)
    runs["active"] = constant.is_solvable.reshape(shape) @ bits
    runs["open"], runs["max_sweeps"] = runs["active"] * (max_sweeps > 0), max_sweeps
    most_rows = int((sizes * (max_sweeps > 0)).max())
    job = Descent(
        control.tol,
        control.seed,
        problem.penalty.penalize_intercept,
        offsets,
        problem.norms,
        runs,
        lanes,
        np.ascontiguousarray(block.targets.factors.reshape(2, *shape).transpose(1, 0, 2)),
        _bias_square(problem, mean_norm),
        problem.masks,
        weights,
        aligned_zeros((most_rows, width), np.float32),
        np.empty(most_rows, np.int64),
        np.empty((4, width)),
    )
    most_visits, done = int(LONGEST_CALL / row_cost(block.X)) + 1, 0
    if n_parts > 1:
        descend_in_parts(block, job, n_parts, most_visits)
    while n_parts == 1 and done < n_blocks:
        stop_if_cancelled()
        done = DESCEND[width](block, job, done, most_visits)
    return weights, lanes["n_iter"], runs["active"][:, np.newaxis] & bits != 0


def solve(problem: Problem, state: State, control: Control, n_parts: int = 1) -> None:
    """Weights do not tell their duals, so this starts afresh from the constant model."""
    offsets, mean_norm = np.array([0, len(problem.norms)]), np.array([problem.mean_norm])
    if problem.n_classes:
        most_visits = int(LONGEST_CALL / row_cost(problem.block.X) / problem.n_panels) + 1
        ascend(problem, state, control, _bias_square(problem, mean_norm).item(), most_visits)
        return
    max_sweeps = np.array([control.max_iter])
    solved = solve_blocks(problem, offsets, mean_norm, max_sweeps, control, n_parts)
    state.weights, sweeps, active = solved
    state.active = active[0]
    state.n_iter += sweeps[0]
