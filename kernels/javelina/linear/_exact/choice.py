"""Choosing the solvers of a problem from its shape, by an estimate of each one's cost.

Dual coordinate descent needs few sweeps while cost × ‖x‖² is small, and runs in float32. L-BFGS
works on rows as if they were dense, in float64, and does not mind their scale. The truncated Newton
method takes what is too sparse for that, a loss with a corner, and whatever the others have not
finished. Descent gains least from threads, so their number counts in a large problem's choice.
"""

import math
from functools import partial

import numpy as np

from javelina._data.rows import is_dense
from javelina.linear import _costs
from javelina.linear._exact import axes
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.dual.parts import DAMPING_PER_PART, MOST_PARTS
from javelina.linear._exact.lbfgs import solver as lbfgs
from javelina.linear._exact.newton import solver as newton
from javelina.linear._exact.newton.objective import shards_of
from javelina.linear._exact.problem import Control, Problem, Solver, State
from javelina.linear._exact.proximal import solver as proximal
from javelina.runtime.parallel.team import assured_threads

# Limits on the condition of a coordinate, loss″ × Q_ii. Sweeps grow in proportion to it. Newton's
# passes grow slowly, most so on dense data.
_MAX_CONDITION_DENSE = 10.0
_MAX_CONDITION_SPARSE = 40.0
_MAX_CONDITION_ALONE = 4.0  # One problem's passes are cheap beside its sweeps.
_LEAST_CONDITION = 0.02  # Below it, L-BFGS fits many classes in two or three passes.
_TALL = 100  # So many rows a feature make sparse data as easy for Newton's method as dense.
_SWEEPS = 200
_SWEEPS_IF_NEWTON_IS_SLOW = 400  # It must smooth a corner in stages, or the rows are separable.
_STEPS_UNLESS_SEPARABLE = 15  # If Newton's method needs more, descent will be quicker.
_SWEEPS_IF_SEPARABLE = 700
_PATIENCE = 2  # Descent may cost this many times the estimate for L-BFGS before it hands over.
# Typical counts, from the sweep of `bench/test_linear_tables.py`.
_LEAST_SWEEPS = 5
_SWEEPS_PER_CONDITION = 4
_MOST_SWEEPS = 60
_NEWTON_IN_SWEEPS = 2.5  # its work, beside that of an easy descent

_STIFF_ITERATIONS = 200  # of L-BFGS, before Newton's method takes over
_FIRST_STEPS = 100  # of a Newton method, before it is led through stages
_EASY_CONDITION = 100.0
_STAGE_GROWTH = 10.0
_STAGE_STEPS = 25


def solve_penalised(problem: Problem, state: State, control: Control) -> None:
    """`control.max_iter` bounds `state.n_iter`: the sweeps and steps of all solvers together."""
    if problem.columns is not None:
        _solve_in_stages(proximal.solve, problem, state, control)
        return
    suits_lbfgs = problem.block.loss.properties.is_smooth and lbfgs.suits(problem.block.X)
    is_cold = np.count_nonzero(state.active) and not state.is_warm
    if is_cold and dual.can_solve(problem, control.tol, problem.mean_cost, problem.mean_norm):
        n_parts, sweeps = _plan_descent(problem, state, control, suits_lbfgs)
        if not sweeps and not suits_lbfgs and problem.may_separate:
            _run(newton.solve, problem, state, control, _STEPS_UNLESS_SEPARABLE)
            sweeps = _SWEEPS_IF_SEPARABLE
        _run(partial(dual.solve, n_parts=n_parts), problem, state, control, sweeps)
    is_stiff = math.isinf(problem.block.loss.properties.max_hessian)  # a corner, or an exponential
    may_turn = is_stiff and np.count_nonzero(state.active) and axes.cost(problem) < math.inf
    if may_turn and axes.solve(partial(_solve_in_stages, newton.solve), problem, state, control):
        return
    if suits_lbfgs:
        _run(lbfgs.solve, problem, state, control, _STIFF_ITERATIONS if is_stiff else math.inf)
    _solve_in_stages(newton.solve, problem, state, control)


def _run(
    solver: Solver, problem: Problem, state: State, control: Control, most: float = math.inf
) -> None:
    remaining = int(min(most, control.max_iter - max(state.n_iter.tolist())))
    if remaining > 0 and np.count_nonzero(state.active):
        solver(problem, state, control._replace(max_iter=remaining))


def _solve_in_stages(solver: Solver, problem: Problem, state: State, control: Control) -> None:
    """If a Newton method proves slow at a large C, lead it there through smaller ones.

    Each of its steps brings few rows to their margins, and a smaller C has nearly the same there.
    """
    if not np.count_nonzero(state.active):
        return
    condition = problem.hessian * problem.mean_cost * problem.mean_norm
    n_stages = int(math.log(max(condition / _EASY_CONDITION, 1), _STAGE_GROWTH))
    if n_stages and control.max_iter > 2 * _FIRST_STEPS:
        _run(solver, problem, state, control, _FIRST_STEPS)
        is_open = state.active
        for stage in range(n_stages if is_open.any() else 0, 0, -1):
            _run(solver, problem.rescaled(_STAGE_GROWTH**-stage), state, control, _STAGE_STEPS)
            state.active = is_open
    _run(solver, problem, state, control)


def _plan_descent(
    problem: Problem, state: State, control: Control, suits_lbfgs: bool
) -> tuple[int, float]:
    """The parts that threads divide its rows into, and the sweeps that it may try."""
    X, n_rows, mean_cost = problem.block.X, len(problem.block.rows), problem.mean_cost
    condition = problem.hessian * mean_cost * problem.mean_norm
    if problem.n_classes and condition:  # Newton's method is often quick, so the long rows decide.
        condition *= float(np.square(problem.norms / problem.mean_norm).mean())
    # With fewer rows than features, the rows' own Gram matrix conditions the dual.
    is_wide = n_rows * (2 if problem.n_classes else 1) < X.shape[1]
    is_smooth = problem.block.loss.properties.is_smooth
    is_easy = is_dense(X) or n_rows > _TALL * X.shape[1]
    limit = _MAX_CONDITION_DENSE if is_easy else _MAX_CONDITION_SPARSE
    if is_smooth and (len(state.active) == 1 or problem.n_classes):
        limit = _MAX_CONDITION_ALONE
    is_weak = problem.n_classes and suits_lbfgs and condition < _LEAST_CONDITION
    if is_weak or (condition > limit and not is_wide):
        return 1, 0
    sweep, threads = _costs.SWEEP + n_rows * dual.row_cost(X) * problem.n_panels, 1
    if not is_smooth or ((is_wide or problem.n_classes) and not suits_lbfgs):
        return 1, min(_SWEEPS_IF_NEWTON_IS_SLOW, (_costs.LONE_PROBLEM + axes.cost(problem)) / sweep)
    if sweep > _costs.DIVIDED_SWEEP:
        most = len(shards_of(X, n_rows, len(state.active)))
        threads = min(assured_threads(control.n_jobs), most)
    alone = min(_LEAST_SWEEPS + _SWEEPS_PER_CONDITION * condition, _MOST_SWEEPS)
    n_parts = 1 if problem.n_classes else min(threads, MOST_PARTS)
    damping = max(1, DAMPING_PER_PART * n_parts)  # it multiplies the condition
    expected = (_LEAST_SWEEPS + (alone - _LEAST_SWEEPS) * damping) / n_parts
    rival = lbfgs.expected_cost(problem, state, alone) / sweep if suits_lbfgs else math.inf
    if expected >= (rival if suits_lbfgs else _NEWTON_IN_SWEEPS * alone) / threads:
        return 1, 0
    return n_parts, min(_PATIENCE * rival, _SWEEPS)
