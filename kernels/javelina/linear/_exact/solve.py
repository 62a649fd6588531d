"""From what the user asked for to a solver, and what there is to tell of its result."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._exact.auto_solver import AutoSolver, solve_in_stages
from javelina.linear._exact.problem import Problem, Regulariser, State
from javelina.linear._exact.proximal_solver import ProximalNewton
from javelina.linear._exact.score_loss import constant_models, objective_of
from javelina.linear._exact.unpenalised_solver import Unpenalised
from javelina.linear._penalties import Penalty
from javelina.runtime.parallel.team import Team


class Settings(NamedTuple):
    loss: int  # of the binary problems
    C: float  # infinite for no penalty
    penalty: Regulariser
    tol: float
    max_iter: int
    seed: int = 0
    intercept_scaling: float = 1.0  # the constant feature, if its weight is penalised

    @property
    def has_l1(self) -> bool:
        return self.penalty.strengths.l1 > 0 and math.isfinite(self.C)

    @property
    def is_plain_ridge(self) -> bool:
        """Whether `AutoSolver` alone, on `X` as it is, gives the model."""
        return math.isfinite(self.C) and not self.has_l1 and self.intercept_scaling == 1


class Outcome(NamedTuple):
    """What an estimator may have to warn of, over all the problems of a fit."""

    n_unconverged: int = 0
    n_separable: int = 0

    def merge(self, other: "Outcome") -> "Outcome":
        return Outcome(*map(operator.add, self, other))


def _as_asked(problem: Problem, settings: Settings) -> Problem:
    """An infinite C is no penalty, beside the costs of C = 1."""
    if math.isfinite(settings.C):
        return problem
    return problem._replace(penalty=problem.penalty._replace(strengths=Penalty()))


def warm_start(
    problem: Problem, state: State, settings: Settings, models: Array, n_jobs: int | None
) -> None:
    """Put `models` (outputs, features + 1) into a fresh state, wherever they beat its constant.

    From a model of other data, on which the loss is flat, Newton's method may find no way back.
    """
    problem = _as_asked(problem, settings)
    with Team(n_jobs) as team, np.errstate(over="ignore", invalid="ignore"):
        for lane in np.flatnonzero(state.active[: 1 if problem.n_classes else None]).tolist():
            own = models if problem.n_classes else models[lane : lane + 1]
            constant = objective_of(problem, constant_models(problem, lane), lane, team)
            if objective_of(problem, own, lane, team) < constant:
                panels, lanes = np.divmod(lane + np.arange(len(own)), len(state.active))
                state.weights[panels, :, lanes] = own
                state.is_warm = True


def solve(
    problem: Problem,
    state: State,
    settings: Settings,
    n_jobs: int | None,
    on_step: Callable[[], object] | None = None,
) -> Outcome:
    """Improve `state` with the solver for the penalty. Without one, the costs are of C = 1."""

    def solve_ridge(problem: Problem, state: State, tol: float, max_iter: int) -> None:
        AutoSolver(tol, max_iter, settings.seed, n_jobs, on_step).solve(problem, state)

    tol, max_iter = settings.tol, settings.max_iter
    if math.isinf(settings.C):
        problem = _as_asked(problem, settings)
        Unpenalised(solve_ridge, tol, max_iter, n_jobs).solve(problem, state)
    elif settings.has_l1:
        solver = ProximalNewton(tol, max_iter, settings.seed, n_jobs, on_step)
        solve_in_stages(solver, problem, state)
    elif max_iter:
        solve_ridge(problem, state, tol, max_iter)
    unconverged = state.active[:1] if problem.n_classes else state.active
    return Outcome(int(np.count_nonzero(unconverged)), state.n_separable)
