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
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix, Rows, is_dense, read_only, stored_entries
from javelina.linear import _costs
from javelina.linear._exact.dual.descent import DESCEND, LANE, RUN, Descent
from javelina.linear._exact.dual.multinomial import ascend
from javelina.linear._exact.dual.parts import DAMPING_PER_PART, MOST_PARTS, descend_in_parts
from javelina.linear._exact.problem import Control, Problem, State
from javelina.runtime.memory import aligned_zeros, require_memory
from javelina.runtime.parallel.team import stop_if_cancelled

# The square of the constant feature, as a proportion of the mean ‖x‖².
_BIAS_SQUARE = 0.1
_BIAS_SQUARE_IF_SOFT = 0.3  # Log-odds curve little, unless each row has a direction of its own.
_BIAS_SQUARE_IF_FITTED = 0.02  # Where every row is fitted closely, a larger one slows them all.
_FLOAT32_TOL = 1e-5  # This is about a hundred roundings.
_FLOAT32_SCALE = 1e9  # The square of cost × ‖x‖² stays finite.
_FLOAT32_OFFSET = 100  # Real targets may lie so many spreads from zero.
_LEAST_SWEEPS, _SWEEPS_PER_CONDITION = 5, 4
_WIDE_CONDITION = 14.0  # The rows' own Gram matrix keeps that of a wide table about this low.
_COLUMN_CURVATURE = 30  # Under a lower cap, a column's weight would move too slowly.
_MOST_RELAXATION = 1.5
_DIVERGED = 1e3  # An objective so many times a constant model's is no start for another solver.
_NO_SHARES = np.ones(0)


def memory(X: Matrix, width: int) -> int:
    """The bytes of the duals, the rows' order, and the weights of all parts, for `width` lanes."""
    return int((4 * width + 8) * X.shape[0] + 4 * (MOST_PARTS + 3) * width * (X.shape[1] + 1))


def row_cost(X: Rows) -> float:
    entry = _costs.SWEPT_DENSE_ENTRY if is_dense(X) else _costs.SWEPT_SPARSE_ENTRY
    return _costs.SWEPT_ROW + entry * stored_entries(X) / int(X.shape[0])


def sweep_cost(problem: Problem) -> float:
    return _costs.SWEEP + len(problem.norms) * row_cost(problem.block.X) * problem.n_panels


def expected_sweeps(problem: Problem, n_parts: int = 1) -> float:
    """They grow with the condition of a coordinate, loss″ × Q_ii, and with the parts' damping."""
    loss, scale = problem.block.loss.properties, problem.mean_cost * problem.mean_norm + 1e-300
    condition = scale * (problem.hessian if loss.has_corner else loss.max_hessian)
    if problem.n_classes and problem.mean_norm:  # The long rows are the last to converge.
        condition *= float(np.square(problem.norms / problem.mean_norm).mean())
    if problem.is_wide and (condition < np.inf or not is_dense(problem.block.X)):
        condition = min(condition, _WIDE_CONDITION)
    return _LEAST_SWEEPS + _SWEEPS_PER_CONDITION * condition * max(1, DAMPING_PER_PART * n_parts)


def _fits_every_row(problem: Problem) -> bool:
    return problem.is_wide and len(problem.block.targets.values) > 0


def can_solve(problem: Problem, tol: float, mean_cost: Any, mean_norm: Any) -> Any:
    """Whether float32 will do, for one block or each of a batch."""
    if tol < _FLOAT32_TOL and not _fits_every_row(problem):  # That stops at its own noise.
        return False
    values, spread = problem.block.targets.values, problem.constant.spread
    if problem.n_classes:  # A class without weight has no best intercept.
        is_usual = problem.constant.class_costs > 0
    else:
        offset = np.abs(values[:8]).min(axis=0) if len(values) else 0
        is_usual = (offset < _FLOAT32_OFFSET * spread) & (abs(np.log10(spread)) < 6)
    in_range = (mean_cost > 1 / _FLOAT32_SCALE) & (mean_cost < _FLOAT32_SCALE)
    return in_range & (mean_norm < _FLOAT32_SCALE) & is_usual.all()


def _bias_square(problem: Problem, mean_norm: Array) -> Array:
    penalty, is_log_odds = problem.penalty, problem.block.loss.properties.scores_are_log_odds
    is_soft = is_log_odds and not (problem.is_wide and is_dense(problem.block.X))
    proportion = _BIAS_SQUARE_IF_SOFT if is_soft else _BIAS_SQUARE
    proportion = _BIAS_SQUARE_IF_FITTED if _fits_every_row(problem) else proportion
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
    shares: Array = _NO_SHARES,
) -> tuple[Array, Array, Array]:
    """Solve blocks whose lanes stand side by side in `problem`, each on its own range of rows.

    Returns their weights, and as (blocks, lanes) their `LANE` records and which are still active.
    """
    block, constant, sizes = problem.block, problem.constant, offsets[1:] - offsets[:-1]
    shape = n_blocks, width = len(sizes), len(constant.intercept) // len(sizes)
    weights = aligned_zeros((n_blocks, block.X.shape[1] + 1, width), np.float32)
    runs, lanes, bits = np.zeros(n_blocks, RUN), np.zeros(shape, LANE), 1 << np.arange(width)
    weights[:, -1] = constant.intercept.reshape(shape)
    lanes["centre"], lanes["tol"] = weights[:, -1], control.tol
    lanes["baseline"] = problem.baseline(sizes.repeat(width)).reshape(shape)
    if _fits_every_row(problem):
        error = np.finfo(np.float32).eps * (1 + np.abs(constant.intercept) / constant.spread)
        lanes["noise"] = constant.loss * error * (4 if block.loss.properties.has_corner else error)
        lanes["leeway"] = _BIAS_SQUARE * problem.mean_norm  # A large column can stand in for it.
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
        np.flatnonzero(shares < 1),
        shares,
        np.zeros((len(shares), width)),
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
    return weights, lanes, runs["active"][:, np.newaxis] & bits != 0


@np.errstate(all="ignore")  # Rows that do not count may hold anything.
def _evened(problem: Problem, X: Any) -> tuple[Problem, Array]:
    """Cap the columns that outweigh the rest of a wide sparse table. Returns their shares too.

    Steps along the other columns are over-relaxed, the more so the nearer the table is to square.
    """
    rows, size = problem.block.rows, stored_entries(X)
    require_memory(12 * size, "A scaled copy of X", "Drop rare features, or use SGDRegressor.")
    values = X.data[:size].astype(np.float32)
    squares = csr_from(np.square(values), X.indices[:size], X.indptr, X.shape)
    columns = np.bincount(rows, minlength=X.shape[0]).astype(np.float32) @ squares
    usual = float(np.partition(columns, -len(rows))[-len(rows)])
    cap = max(_COLUMN_CURVATURE / (problem.hessian * problem.mean_cost), 2 * usual)
    shares = np.fmin(cap / columns.astype(np.float64), 1)
    values *= np.sqrt(shares, dtype=np.float32)[X.indices[:size]] if shares.min() < 1 else 1
    relaxation = min(1 + len(rows) / (np.count_nonzero(columns) or 1), _MOST_RELAXATION)
    factors = np.where(shares < 1, shares, 1 / relaxation).astype(np.float32)
    norms = read_only((squares @ factors)[rows].astype(np.float64))
    block = problem.block._replace(X=X._replace(data=read_only(values)))
    return problem._replace(block=block, norms=norms), shares


def solve(problem: Problem, state: State, control: Control, n_parts: int = 1) -> None:
    """Weights do not tell their duals, so this starts afresh from the constant model."""
    is_hard = problem.hessian * problem.mean_cost * problem.mean_norm > _WIDE_CONDITION
    is_evened = is_hard and _fits_every_row(problem) and not is_dense(problem.block.X)
    problem, shares = _evened(problem, problem.block.X) if is_evened else (problem, _NO_SHARES)
    mean_norm = np.array([problem.norms.mean() if is_evened else problem.mean_norm])
    if problem.n_classes:
        most_visits = int(LONGEST_CALL / row_cost(problem.block.X) / problem.n_panels) + 1
        ascend(problem, state, control, _bias_square(problem, mean_norm).item(), most_visits)
        return
    given = np.array([0, len(problem.norms)]), mean_norm, np.array([control.max_iter])
    weights, (lanes,), (active,) = solve_blocks(problem, *given, control, n_parts, shares)
    weights[0, : len(shares)] *= np.sqrt(shares)[:, np.newaxis]
    if (lanes["objective"] < np.where(active, _DIVERGED * problem.constant.loss, np.inf)).all():
        state.weights, state.active = weights, active
    state.n_iter += lanes["n_iter"]
