"""Choosing a solver from a problem's shape, by an estimate of each one's cost.

Dual coordinate descent needs few sweeps while cost × ‖x‖² is small, and runs in float32 on one
thread. L-BFGS works on rows as if they were dense, in float64, and does not mind their scale. The
truncated Newton method takes what is too sparse for that, a loss with a corner, and whatever the
others have not finished. The thread count has no part in the choice, so it changes no result.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Matrix, Rows, is_dense, stored_entries
from javelina.linear._exact.dual_solver import DualDescent
from javelina.linear._exact.lbfgs_objective import costs_of
from javelina.linear._exact.lbfgs_solver import QuasiNewton, hessian_cost, lbfgs_memory
from javelina.linear._exact.newton_objective import newton_memory
from javelina.linear._exact.newton_solver import Newton
from javelina.linear._exact.problem import Problem, State, rescaled
from javelina.linear._losses import PROPERTIES, SQUARED_HINGE

# Limits on the condition of a coordinate, loss″ × Q_ii. Sweeps grow in proportion to it. Newton's
# passes grow slowly, most so on dense data.
_MAX_CONDITION_DENSE = 10.0
_MAX_CONDITION_SPARSE = 40.0
_MAX_CONDITION_ALONE = 4.0  # one lane's passes are cheap beside its sweeps, and threads share them
_CORNER_HESSIAN = 2.0  # the hinge is given the squared hinge's
_SWEEPS = 200
_SWEEPS_IF_NEWTON_IS_SLOW = 400  # it must smooth a corner in stages, or the rows are separable
_PATIENCE = 2  # descent may cost this many times the estimate for L-BFGS before it hands over
_EASY_CONDITION = 100.0
_STAGE_GROWTH = 10.0
_STAGE_STEPS = 50
_FIRST_STEPS = 200  # are tried without stages
_FLOAT32_TOL = 1e-5  # about a hundred roundings
_FLOAT32_SCALE = 1e9  # the square of cost × ‖x‖² stays finite

# A sparse row is worth expanding up to this many columns for each entry, and some more.
_COLUMNS_AN_ENTRY = 16
_FREE_COLUMNS = 64
# A sweep's cost, in the nanoseconds of `lbfgs_objective`.
_SWEEP = 40_000.0
_SWEPT_ROW = 50.0
_SWEPT_ENTRY_DENSE = 0.4
_SWEPT_ENTRY_SPARSE = 1.5
# Typical counts, from the sweep of `bench/test_linear_tables.py`.
_LEAST_SWEEPS = 5
_SWEEPS_A_CONDITION = 4
_MOST_SWEEPS = 60
_PASSES_IF_FACTORED = 8
_HESSIANS = 2
_PASSES_A_SWEEP = 3  # with a diagonal Hessian
# On separable rows the squared hinge's active set changes for many steps.
_SEPARABLE_ROWS_A_FEATURE = 2
_SLOWDOWN_IF_SEPARABLE = 5


def _suits_tiles(X: Matrix | Rows) -> bool:
    n_rows, n_features = X.shape
    return bool((n_features - _FREE_COLUMNS) * n_rows <= _COLUMNS_AN_ENTRY * stored_entries(X))


def solver_memory(X: Matrix, n_outputs: int) -> int:
    """The most bytes that a solver needs beyond Newton's vectors along the rows."""
    return max(newton_memory(X, n_outputs), lbfgs_memory(X, n_outputs) if _suits_tiles(X) else 0)


def _condition(problem: Problem) -> float:
    loss = PROPERTIES[problem.block.loss]
    hessian = loss.max_hessian if loss.is_smooth else _CORNER_HESSIAN
    return hessian * problem.mean_cost * problem.mean_norm


def _lbfgs_in_sweeps(problem: Problem, state: State, sweeps: float) -> float:
    """What L-BFGS is expected to cost, where dual descent is expected to need so many `sweeps`.

    A sweep serves all lanes at once, while a pass costs by the active ones.
    """
    X, n_rows = problem.block.X, len(problem.block.rows)
    n_active = int(np.count_nonzero(state.active))
    an_entry = _SWEPT_ENTRY_DENSE if is_dense(X) else _SWEPT_ENTRY_SPARSE
    sweep = _SWEEP + n_rows * (_SWEPT_ROW + an_entry * stored_entries(X) / X.shape[0])
    costs = costs_of(n_rows, X.shape[1], n_active)
    hessians = _HESSIANS * hessian_cost(problem, costs, len(state.active))
    factored = _PASSES_IF_FACTORED * costs.one_pass + hessians
    cost = n_active * min(factored, _PASSES_A_SWEEP * sweeps * costs.one_pass)
    if problem.block.loss == SQUARED_HINGE and n_rows < _SEPARABLE_ROWS_A_FEATURE * X.shape[1]:
        cost *= _SLOWDOWN_IF_SEPARABLE
    return float(cost / sweep)


def solve_in_stages(solver: Any, problem: Problem, state: State) -> None:
    """If a Newton method proves slow at a large C, lead it there through smaller ones.

    Each of its steps brings few rows to their margins, and a smaller C has nearly the same there.
    """
    n_stages = int(math.log(max(_condition(problem) / _EASY_CONDITION, 1), _STAGE_GROWTH))
    budget = solver.max_iter + int(state.n_iter.max())

    def run(problem: Problem, most: int) -> None:
        remaining = min(most, budget - int(state.n_iter.max()))
        if remaining > 0 and np.count_nonzero(state.active):
            solver._replace(max_iter=remaining).solve(problem, state)

    if n_stages and solver.max_iter > 2 * _FIRST_STEPS:
        run(problem, _FIRST_STEPS)
        is_open = state.active
        for stage in range(n_stages if is_open.any() else 0, 0, -1):
            run(rescaled(problem, _STAGE_GROWTH**-stage), _STAGE_STEPS)
            state.active = is_open
    run(problem, budget)


class AutoSolver(NamedTuple):
    tol: float
    max_iter: int  # the sweeps and iterations of all solvers together
    seed: int = 0
    n_jobs: int | None = None
    on_step: Callable[[], object] | None = None

    def solve(self, problem: Problem, state: State) -> None:
        if not np.count_nonzero(state.active):
            return
        suits_lbfgs = PROPERTIES[problem.block.loss].is_smooth and _suits_tiles(problem.block.X)
        remaining = self.max_iter
        if sweeps := min(self._sweeps_to_try(problem, state, suits_lbfgs), remaining):
            remaining -= DualDescent(self.tol, sweeps, self.seed).solve(problem, state)
        if remaining and suits_lbfgs:
            solver = QuasiNewton(self.tol, remaining, self.n_jobs, self.on_step)
            remaining -= solver.solve(problem, state)
        solve_in_stages(Newton(self.tol, remaining, self.n_jobs, self.on_step), problem, state)

    def _sweeps_to_try(self, problem: Problem, state: State, suits_lbfgs: bool) -> int:
        if problem.n_classes or state.is_warm or not self._fits_float32(problem):
            return 0
        block, condition = problem.block, _condition(problem)
        # With fewer rows than features, the rows' own Gram matrix conditions the dual.
        is_wide = len(block.rows) < block.X.shape[1]
        is_smooth = PROPERTIES[block.loss].is_smooth
        limit = _MAX_CONDITION_DENSE if is_dense(block.X) else _MAX_CONDITION_SPARSE
        if is_smooth and len(state.active) == 1:
            limit = _MAX_CONDITION_ALONE
        if condition > limit and not is_wide:
            return 0
        if not is_smooth or (is_wide and not suits_lbfgs):
            return _SWEEPS_IF_NEWTON_IS_SLOW
        if not suits_lbfgs:
            return _SWEEPS
        expected = min(_LEAST_SWEEPS + _SWEEPS_A_CONDITION * condition, _MOST_SWEEPS)
        rival = _lbfgs_in_sweeps(problem, state, expected)
        return int(min(_PATIENCE * rival, _SWEEPS)) if expected < rival else 0

    def _fits_float32(self, problem: Problem) -> bool:
        return (
            self.tol >= _FLOAT32_TOL
            and 1 / _FLOAT32_SCALE < problem.mean_cost < _FLOAT32_SCALE
            and problem.mean_norm < _FLOAT32_SCALE
        )
