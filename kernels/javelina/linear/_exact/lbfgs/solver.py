"""L-BFGS on factored Hessians, for a smooth loss and rows that are dense or short.

Each output's own Hessian, from a sample of the rows, is the initial matrix of the quasi-Newton
update, as in Byrd, Chin, Neveitt and Nocedal, "On the Use of Stochastic Hessian Information in
Optimization Methods for Machine Learning". It is renewed whenever the passes since the last one
have cost as much, each time from a larger sample. So with few features this is Newton's method,
whatever their scales; with many it starts from the diagonal, and factors only if that proves slow.
"""

import math

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Matrix, Rows, read_only, stored_entries
from javelina.linear._exact.lbfgs.objective import (
    Costs,
    TiledObjective,
    costs_of,
    factor_bytes,
    row_shards,
)
from javelina.linear._exact.lbfgs.search import (
    CONVERGED,
    FIRST_PASS,
    MODEL,
    N_VECTORS,
    SAMPLE_GROWTH,
    STOPPED,
    TRIAL,
    WEIGHTS,
    Policy,
    Search,
    advance,
)
from javelina.linear._exact.lbfgs.tiles import tile_shape
from javelina.linear._exact.problem import Control, Problem, State
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import Team

_MEMORY = 20  # So many pairs of a step and the gradient's change are kept.
_ROWS_PER_FEATURE = 6  # The first Hessian's sample has at least so many.
_LEAST_SAMPLE = 1000
_MOST_ROWS_PER_FEATURE = 1000  # A larger sample would not save a step.
_SAMPLE_PER_PASS = 0.2  # On tall data, the first sample costs this part of a pass.
_PASSES_SAVED = 10  # A factor saves these over a diagonal, even if features are uncorrelated.
_PASSES_PER_DIAGONAL = 8.0
_MOST_PASSES_PER_DIAGONAL = 24.0
# Each pair is a Hessian's price as a multiple of its cost, and `Policy.last_decrease`.
_USUAL = 0.6, 1.0
_COUPLED = 1.5, 1e-3  # A class's own Hessian is only a part of the whole.
_PARTLY_FLAT = 0.3, 0.0  # Rows about to leave the Hessian make a step's gain no guide.
_STRETCH = 0.7  # The logistic loss flattens as the classes part, so Newton's steps fall short.
# A tall problem starts from the rough optimum of one row in `_THINNING`, if enough remain.
_THINNING = 10
_THIN_RUN = 8  # Neighbouring rows share their cache misses.
_THIN_ROWS = 2000
_THIN_ROWS_PER_WEIGHT = 10, 1500  # The sample's rarest class stays within these bounds.
_ROUGH_TOL = 0.1
_ROUGH_ITERATIONS = 10
# A sparse row is worth expanding up to this many columns for each entry, and some more.
_COLUMNS_PER_ENTRY = 16
_FREE_COLUMNS = 64
# These typical counts give an estimate of the whole cost.
_PASSES_IF_FACTORED = 8
_HESSIANS = 2
_PASSES_PER_SWEEP = 3  # A diagonal Hessian needs so many for each sweep of dual descent.
_SLOWDOWN_IF_SEPARABLE = 5
_WEAK_SWEEPS = 5.08  # With fewer, the penalty is nearly the whole Hessian of a multinomial model.


def suits(X: Matrix | Rows) -> bool:
    n_rows, n_features = X.shape
    is_full = (n_features - _FREE_COLUMNS) * n_rows <= _COLUMNS_PER_ENTRY * stored_entries(X)
    return bool(is_full and n_rows < 1 << 32)  # A sample's row numbers have 32 bits.


def memory(X: Matrix, n_outputs: int) -> int:
    """The most bytes that a solve needs."""
    if not suits(X):
        return 0
    n_rows, n_features = X.shape
    height, width = tile_shape(n_features)
    n_shards = len(row_shards(n_rows, n_features, n_outputs))
    vectors = n_outputs * (N_VECTORS + 2 * _MEMORY + 4 + height) + n_shards * (n_outputs + height)
    return int(8 * width * vectors + 12 * n_outputs * n_rows + factor_bytes(X, n_outputs))


def _first_sample(costs: Costs, n_features: int) -> float:
    tall = _SAMPLE_PER_PASS * costs.one_pass / costs.sampled_row
    tall = min(tall, _MOST_ROWS_PER_FEATURE * n_features)
    return max(_ROWS_PER_FEATURE * n_features, _LEAST_SAMPLE, tall)


def _hessian_cost(problem: Problem, costs: Costs, n_outputs: int) -> float:
    """Of one output's first factored Hessian; infinite if there is no room for the factors."""
    X, n_rows = problem.block.X, len(problem.block.rows)
    if not factor_bytes(X, n_outputs):
        return math.inf
    return costs.factor + min(_first_sample(costs, X.shape[1]), n_rows) * costs.sampled_row


def expected_cost(problem: Problem, state: State, sweeps: float) -> float:
    """In nanoseconds, for a problem on which dual descent would need so many `sweeps`."""
    n_rows, n_features = len(problem.block.rows), problem.block.X.shape[1]
    n_active = problem.n_classes or int(np.count_nonzero(state.active))
    costs = costs_of(n_rows, n_features, n_active)
    hessians = _HESSIANS * _hessian_cost(problem, costs, problem.n_classes or len(state.active))
    factored = _PASSES_IF_FACTORED * costs.one_pass + hessians
    passes = 1 if problem.n_classes and sweeps < _WEAK_SWEEPS else _PASSES_PER_SWEEP * sweeps
    cost = n_active * min(factored, passes * costs.one_pass)
    return cost * _SLOWDOWN_IF_SEPARABLE if problem.may_separate else cost


def _thinned(problem: Problem, state: State) -> Problem | None:
    """The problem on a part of its rows, which stand for all, for a cold start on enough."""
    block, count = problem.block, len(problem.block.rows) // _THINNING
    if count < _THIN_ROWS or state.weights[:, :-1].any():
        return None
    by_class = problem.constant.class_costs[:, problem.open_lanes(state.active)]
    rarest = (by_class / by_class.sum(axis=0)).min() / (block.X.shape[1] + 1)
    if count * rarest < _THIN_ROWS_PER_WEIGHT[0]:
        return None
    count = min(count, int(_THIN_ROWS_PER_WEIGHT[1] / rarest))
    runs = stratified_rows(len(block.rows) // _THIN_RUN, count // _THIN_RUN)
    kept = (_THIN_RUN * runs[:, np.newaxis] + np.arange(_THIN_RUN)).ravel()
    targets = block.targets.sample(kept, len(block.rows) / len(kept))
    thin = block._replace(rows=read_only(block.rows[kept]), targets=targets)
    # The sample's own constant is unknown, and any gain will do.
    constant = problem.constant._replace(loss=problem.constant.loss * 2)
    return problem._replace(block=thin, constant=constant, norms=read_only(problem.norms[kept]))


def _start(problem: Problem, state: State, n_outputs: int, costs: Costs) -> Search:
    height, n_models = state.weights.shape[1], 1 if problem.n_classes else n_outputs
    shape = n_outputs, tile_shape(height - 1)[1]
    buffer = aligned_zeros((N_VECTORS + 2 * _MEMORY, *shape), np.float64)
    vectors, history = buffer[:N_VECTORS], buffer[N_VECTORS:].reshape(2, _MEMORY, *shape)
    weights = state.models()[:n_outputs]
    if problem.n_classes:  # Steps keep the sum over the classes, which is zero at the optimum.
        weights = weights - weights.sum(axis=0) / n_outputs
    vectors[: TRIAL + 1, :, :height] = weights
    models = np.zeros(n_models, MODEL)
    models["status"] = np.where(state.active[:n_models], FIRST_PASS, CONVERGED)
    models["baseline"] = problem.baseline()[:n_models]
    # From a similar problem's optimum, a step that promises nothing need not be tried.
    models["decrease"] = 0 if state.is_warm and not problem.n_classes else np.inf
    models["sample_size"] = _first_sample(costs, height - 1)
    return Search(models, vectors, history, np.empty((n_models, 2, _MEMORY)), np.empty(n_outputs))


def _policy(problem: Problem, control: Control, costs: Costs, until_factors: float) -> Policy:
    """For factored Hessians, or for diagonal ones if those are still some passes away."""
    loss, n_rows = problem.block.loss.properties, len(problem.norms)
    alone = _PARTLY_FLAT if loss.has_flat_part else _USUAL
    price, last_decrease = _COUPLED if problem.n_classes else alone
    stretch = _STRETCH * (loss.scores_are_log_odds and not problem.n_classes)
    a_row, fixed = price * costs.sampled_row / costs.one_pass, price * costs.factor / costs.one_pass
    if until_factors:
        # A new diagonal misleads the pairs that couple the classes, so they wait for the factors.
        wait = min(until_factors, _MOST_PASSES_PER_DIAGONAL) * bool(problem.n_classes)
        a_row, fixed = 0.0, max(wait, _PASSES_PER_DIAGONAL)
    return Policy(control.tol, control.max_iter, last_decrease, stretch, a_row, fixed, n_rows)


def solve(problem: Problem, state: State, control: Control) -> None:
    """Improve the active lanes in float64, from any weights.

    An iteration is up to ten steps with one Hessian. A lane stays active before `max_iter` only if
    rounding has left it no way down.
    """
    if (thinned := _thinned(problem, state)) is not None:
        start_roughly(thinned, state, control)
    n_rows, n_outputs = len(problem.block.rows), problem.n_classes or len(state.active)
    costs = costs_of(n_rows, problem.block.X.shape[1], n_outputs)
    search = _start(problem, state, n_outputs, costs)
    team = Team(control.n_jobs)
    objective = TiledObjective(problem, search.vectors[TRIAL], costs, team)
    until_factors = _hessian_cost(problem, costs, n_outputs) / costs.one_pass - _PASSES_SAVED
    policy = _policy(problem, control, costs, max(until_factors, 1))
    waiting = np.empty((2, n_outputs), np.int64)

    def take_in(has_new_hessians: bool) -> tuple[int, int]:
        preconditioner, sums = objective.preconditioner, objective.sums
        return advance(search, preconditioner, policy, sums, has_new_hessians, waiting)

    outputs = np.arange(n_outputs) if problem.n_classes else state.active.nonzero()[0]
    with team:
        while len(outputs):
            objective.evaluate(outputs)
            for_pass, for_hessian = take_in(False)
            if for_hessian:
                if not objective.uses_factors and until_factors <= 0:
                    objective.use_factors()
                    policy = _policy(problem, control, costs, 0)
                objective.estimate_hessians(waiting[1, :for_hessian], search.thresholds)
                if problem.n_classes:  # As they part, few rows curve each, so samples are small.
                    drawn = int(SAMPLE_GROWTH * objective.sample.sizes.sum() / n_outputs)
                    policy = policy._replace(most_rows=min(drawn, n_rows))
                for_pass, _ = take_in(True)
                control.on_step()
            outputs = waiting[0, :for_pass]
            until_factors -= 1
    state.put(0, search.vectors[WEIGHTS, :, : state.weights.shape[1]])
    state.n_iter += search.models["n_iter"]
    state.active = state.active & (search.models["status"] == STOPPED)


def start_roughly(problem: Problem, state: State, control: Control) -> None:
    """Move the weights near this problem's optimum, and count no iteration."""
    rough = State(state.weights, state.active, np.zeros_like(state.n_iter))
    solve(problem, rough, Control(_ROUGH_TOL, _ROUGH_ITERATIONS, n_jobs=control.n_jobs))
    state.weights = rough.weights
