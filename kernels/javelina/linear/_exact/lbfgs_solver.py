"""L-BFGS on factored Hessians, for a smooth loss and rows that are dense or short.

Each output's own Hessian, from a sample of the rows, is the initial matrix of the quasi-Newton
update, as in Byrd, Chin, Neveitt and Nocedal, "On the Use of Stochastic Hessian Information in
Optimization Methods for Machine Learning". It is renewed whenever the passes since the last one
have cost as much, each time from a larger sample. So with few features this is Newton's method,
whatever their scales; with many it starts from the diagonal, and factors only if that proves slow.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array, Matrix, read_only
from javelina.linear._exact.lbfgs_kernels import (
    CONVERGED,
    FIRST_PASS,
    MODEL,
    N_VECTORS,
    STOPPED,
    TRIAL,
    WEIGHTS,
    Policy,
    Search,
    advance,
)
from javelina.linear._exact.lbfgs_objective import (
    Costs,
    TiledObjective,
    costs_of,
    factor_bytes,
    row_shards,
)
from javelina.linear._exact.problem import Problem, State
from javelina.linear._exact.tiles import tile_shape
from javelina.linear._losses import LOGISTIC, MULTINOMIAL, SQUARED_HINGE
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import Team

_MEMORY = 20  # pairs of a step and the gradient's change
# These were chosen on the everyday tables and the sweep of `bench/test_linear_tables.py`.
_ROWS_A_FEATURE = 6  # in the first Hessian's sample
_LEAST_SAMPLE = 1000
_SAMPLE_A_PASS = 0.1  # on tall data, the first sample costs this part of a pass
_PASSES_SAVED = 10  # by a factored Hessian over its diagonal, even where features are uncorrelated
_PASSES_A_DIAGONAL = 8.0
# Hessians are charged at these multiples of their cost. A class's own is only a part of the whole.
_PRICE = {SQUARED_HINGE: 0.3, LOGISTIC: 0.6, MULTINOMIAL: 1.5}
# See `Policy.last_decrease`. Rows that are about to leave the squared hinge's active set make its
# gain no guide at all, so it stops by the duality gap alone.
_LAST_DECREASE = {LOGISTIC: 1.0, MULTINOMIAL: 1e-3, SQUARED_HINGE: 0.0}
# A tall problem starts from the rough optimum of one row in `_THINNING`, if enough remain.
_THINNING = 16
_THIN_ROWS = 2000
_THIN_ROWS_A_WEIGHT = 10  # in the rarest class
_THIN_TOL = 0.1
_THIN_ITERATIONS = 10


def lbfgs_memory(X: Matrix, n_outputs: int) -> int:
    """The most bytes that a solve needs."""
    n_rows, n_features = X.shape
    height, width = tile_shape(n_features)
    n_shards = len(row_shards(n_rows, n_features, n_outputs))
    vectors = n_outputs * (N_VECTORS + 2 * _MEMORY + 4) + n_shards * (n_outputs + height)
    return int(8 * width * vectors + 16 * n_outputs * n_rows + factor_bytes(X, n_outputs))


def _first_sample(costs: Costs, n_features: int) -> float:
    tall = _SAMPLE_A_PASS * costs.one_pass / costs.sampled_row
    return max(_ROWS_A_FEATURE * n_features, _LEAST_SAMPLE, tall)


def hessian_cost(problem: Problem, costs: Costs, n_outputs: int) -> float:
    """Of one output's first factored Hessian; infinite if there is no room for the factors."""
    X, n_rows = problem.block.X, len(problem.block.rows)
    if not factor_bytes(X, n_outputs):
        return math.inf
    return costs.factor + min(_first_sample(costs, X.shape[1]), n_rows) * costs.sampled_row


def _thinned(problem: Problem, active: Array) -> Problem | None:
    """The problem on a part of its rows, which stand for all; None if too few would remain."""
    block, count = problem.block, len(problem.block.rows) // _THINNING
    if count < _THIN_ROWS:
        return None
    by_class = problem.class_costs if problem.n_classes else problem.class_costs[:, active]
    rarest = count * (by_class / by_class.sum(axis=0)).min()
    if rarest < _THIN_ROWS_A_WEIGHT * (block.X.shape[1] + 1):
        return None
    kept = stratified_rows(len(block.rows), count)
    rows, costs = read_only(block.rows[kept]), read_only(block.costs[kept] * _THINNING)
    thin = block._replace(rows=rows, targets=block.targets[kept], costs=costs)
    return problem._replace(block=thin, constant_loss=problem.constant_loss * 2)  # any gain will do


def _start(problem: Problem, state: State, n_outputs: int, costs: Costs) -> Search:
    height, n_models = state.weights.shape[1], 1 if problem.n_classes else n_outputs
    shape = n_outputs, tile_shape(height - 1)[1]
    buffer = aligned_zeros((N_VECTORS + 2 * _MEMORY, *shape), np.float64)
    vectors, history = buffer[:N_VECTORS], buffer[N_VECTORS:].reshape(2, _MEMORY, *shape)
    weights = state.weights.transpose(0, 2, 1).reshape(-1, height)[:n_outputs]
    if problem.n_classes:  # steps keep the sum over the classes, which is zero at the optimum
        weights = weights - weights.sum(axis=0) / n_outputs
    vectors[: TRIAL + 1, :, :height] = weights
    models = np.zeros(n_models, MODEL)
    models["status"] = np.where(state.active[:n_models], FIRST_PASS, CONVERGED)
    models["constant_loss"] = problem.constant_loss[:n_models]
    models["sample_size"] = _first_sample(costs, height - 1)
    return Search(models, vectors, history, np.empty((n_models, 2, _MEMORY)), np.empty(n_outputs))


def _finish(search: Search, state: State) -> None:
    panels, height, lanes = state.weights.shape
    state.dual = None
    state.weights = state.weights.astype(np.float64, copy=False)
    for panel in range(panels):
        weights = search.vectors[WEIGHTS, panel * lanes : (panel + 1) * lanes, :height]
        state.weights[panel, :, : len(weights)] = weights.T
    state.n_iter += search.models["n_iter"]
    state.active = state.active & (search.models["status"] == STOPPED)


class QuasiNewton(NamedTuple):
    tol: float
    max_iter: int  # an iteration is up to ten steps with one Hessian
    n_jobs: int | None = None
    on_step: Callable[[], object] | None = None

    def solve(self, problem: Problem, state: State) -> int:
        """Improve the active lanes in float64, from any weights. Returns the most iterations made.

        A lane stays active before `max_iter` only if rounding has left it no way down.
        """
        if not np.count_nonzero(state.active):
            return 0
        with Team(self.n_jobs) as team:
            return self._solve(problem, state, team)

    def _solve(self, problem: Problem, state: State, team: Team) -> int:
        is_cold = not state.weights[:, :-1].any()
        if is_cold and (thinned := _thinned(problem, state.active)) is not None:
            rough = State(state.weights, state.active, np.zeros_like(state.n_iter))
            QuasiNewton(_THIN_TOL, _THIN_ITERATIONS)._solve(thinned, rough, team)
            state.weights = rough.weights

        n_rows, n_outputs = len(problem.block.rows), problem.n_classes or len(state.active)
        costs = costs_of(n_rows, problem.block.X.shape[1], n_outputs)
        search = _start(problem, state, n_outputs, costs)
        objective = TiledObjective(problem, search.vectors[TRIAL], costs, team)
        passes_until_factors = hessian_cost(problem, costs, n_outputs) / costs.one_pass
        policy = self._policy(problem, None)
        waiting = np.empty((2, n_outputs), np.int64)

        def take_in(has_new_hessians: bool) -> tuple[int, int]:
            preconditioner, sums = objective.preconditioner, objective.sums
            return advance(search, preconditioner, policy, sums, has_new_hessians, waiting)

        outputs = np.arange(n_outputs) if problem.n_classes else state.active.nonzero()[0]
        while len(outputs):
            objective.evaluate(outputs)
            for_pass, for_hessian = take_in(False)
            if for_hessian:
                if not objective.uses_factors and passes_until_factors <= _PASSES_SAVED:
                    objective.use_factors()
                    policy = self._policy(problem, costs)
                objective.estimate_hessians(waiting[1, :for_hessian], search.thresholds)
                for_pass, _ = take_in(True)
                if self.on_step is not None:
                    self.on_step()
            outputs = waiting[0, :for_pass]
            passes_until_factors -= 1
        _finish(search, state)
        return int(max(search.models["n_iter"].tolist()))

    def _policy(self, problem: Problem, factored: Costs | None) -> Policy:
        """For diagonal Hessians, or for `factored` ones at these costs."""
        a_row, fixed = 0.0, _PASSES_A_DIAGONAL
        if factored is not None:
            price = _PRICE[problem.block.loss] / factored.one_pass
            a_row, fixed = price * factored.sampled_row, price * factored.factor
        last_decrease, n_rows = _LAST_DECREASE[problem.block.loss], len(problem.block.rows)
        return Policy(float(self.tol), int(self.max_iter), last_decrease, a_row, fixed, n_rows)
