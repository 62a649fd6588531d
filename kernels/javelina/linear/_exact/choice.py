"""Choosing the solvers of a problem from its shape, by an estimate of each one's cost.

Dual coordinate descent needs few sweeps while cost × ‖x‖² is small, and runs in float32. L-BFGS
works on rows as if they were dense, in float64, and does not mind their scale. The truncated Newton
method takes what is too sparse for that, a loss with a corner, and whatever the others have not
finished. Descent gains least from threads, so their number counts in a large problem's choice.
"""

import math
from functools import partial

import numpy as np

from javelina.linear import _costs
from javelina.linear._exact import axes
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.dual.parts import MOST_PARTS
from javelina.linear._exact.lbfgs import solver as lbfgs
from javelina.linear._exact.newton import solver as newton
from javelina.linear._exact.newton.objective import shards_of
from javelina.linear._exact.problem import Control, Problem, Solver, State
from javelina.linear._exact.proximal import solver as proximal
from javelina.runtime.parallel.team import assured_threads

_MOST_SWEEPS = 400
_PATIENCE = 2  # Descent may cost this many times the estimate for L-BFGS before it hands over.
_STEPS_UNLESS_SEPARABLE = 15  # If Newton's method needs more, descent will be quicker.
_SWEEPS_IF_SEPARABLE = 700
_STIFF_ITERATIONS = 200  # Newton's method takes over from L-BFGS after so many.
_FIRST_STEPS = 100  # A Newton method that needs more is led through stages.
_EASY_CONDITION = 100.0
_STAGE_GROWTH = 10.0
_STAGE_STEPS = 25


def solve_penalised(problem: Problem, state: State, control: Control) -> None:
    """`control.max_iter` bounds `state.n_iter`: the sweeps and steps of all solvers together."""
    if problem.columns is not None:
        if not state.is_warm and proximal.is_near_ridge(problem) and lbfgs.suits(problem.block.X):
            _run(lbfgs.start_roughly, problem, state, control)
        _solve_in_stages(proximal.solve, problem, state, control)
        return
    suits_lbfgs = problem.block.loss.properties.is_smooth and lbfgs.suits(problem.block.X)
    is_stiff = math.isinf(problem.block.loss.properties.max_hessian)  # It has a corner, or exp().
    if np.count_nonzero(state.active) and not state.is_warm:
        n_parts, sweeps = _plan_descent(problem, state, control, suits_lbfgs, is_stiff)
        is_wanted = sweeps or (problem.may_separate and not suits_lbfgs)
        if is_wanted and dual.can_solve(problem, control.tol, problem.mean_cost, problem.mean_norm):
            _run(newton.solve, problem, state, control, 0 if sweeps else _STEPS_UNLESS_SEPARABLE)
            descend = partial(dual.solve, n_parts=n_parts)
            _run(descend, problem, state, control, sweeps or _SWEEPS_IF_SEPARABLE)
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
    problem: Problem, state: State, control: Control, suits_lbfgs: bool, is_stiff: bool
) -> tuple[int, float]:
    """The parts that threads divide its rows into, and the sweeps that it may try."""
    sweep, sweeps = dual.sweep_cost(problem), dual.expected_sweeps(problem)
    rival = newton.expected_cost(problem, state, sweep, sweeps)
    if sweeps > min(rival / sweep, _MOST_SWEEPS):
        return 1, 0
    rival = lbfgs.expected_cost(problem, state, sweeps) if suits_lbfgs else rival
    allowed = _PATIENCE * rival if suits_lbfgs else axes.cost(problem) if is_stiff else math.inf
    # On these problems, threads do not make up for the many steps of a Newton method.
    is_far = is_stiff or ((problem.is_wide or problem.n_classes) and not suits_lbfgs)
    most = 1 if is_far else len(shards_of(problem.block.X, len(problem.norms), len(state.active)))
    threads = min(assured_threads(control.n_jobs), most) if sweep > _costs.DIVIDED_SWEEP else 1
    n_parts = 1 if problem.n_classes else min(threads, MOST_PARTS)
    cost = sweep * (dual.expected_sweeps(problem, n_parts) / n_parts if n_parts > 1 else sweeps)
    return (n_parts, min(allowed / sweep, _MOST_SWEEPS)) if cost <= rival / threads else (1, 0)
