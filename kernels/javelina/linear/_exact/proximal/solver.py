"""A proximal Newton method on a growing working set, stopped by the duality gap.

After Yuan, Ho and Lin, "An Improved GLMNET for L1-regularized Logistic Regression", for

    f(w) = penalty(w) + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b)

with any smooth loss, the multinomial one included. Each step minimises the penalty plus a quadratic
model of the loss, over the nonzero weights and those that most violate optimality, and then
searches the line to that point. Weights outside the working set stay exactly zero.
"""

import numpy as np

from javelina._data.rows import Array, Matrix, stored_entries
from javelina.linear._exact.line_search import search_line
from javelina.linear._exact.problem import Control, Problem, State
from javelina.linear._exact.proximal import kernels
from javelina.linear._exact.proximal.columns import Columns
from javelina.linear._exact.proximal.kernels import DIAGONAL, N_VECTORS, OFFSETS, WEIGHTS, Quadratic
from javelina.linear._exact.proximal.quadratic import dot, minimise
from javelina.linear._exact.row_loss import RowLoss
from javelina.linear._exact.stopping import ROUNDING, allowed_gaps
from javelina.runtime.parallel.team import Team

_LEAST_GROWTH = 500  # The working set may always gain so many. Beyond that it at most triples.
_GROWTH = 2
# The model's squared residual falls by the relative gap, within these limits. A tighter inner
# solve wastes sweeps, and a looser one adds Newton steps.
_LOOSEST_FORCING = 0.1
_TIGHTEST_FORCING = 1e-6
# Far on the wrong side, a loss may be a straight line. This least Hessian, as a proportion of the
# gradient, keeps Newton's step within what a line search can take back.
_LEAST_HESSIAN = 1e-4
_CONJUGATE_STEPS = 30  # Each Newton step adds one, since a slow fit has ill-conditioned columns.
_MAX_IDLE_STEPS = 3  # Steps that promise less than rounding hides are the last that can help.
_ROW_VECTORS = 10  # These are in float64, and each output has its own.
_FEATURE_VECTORS = 20

Coordinates = tuple[Array, Array]  # They are the outputs and the columns of some weights.


def memory(X: Matrix, n_outputs: int) -> int:
    """The bytes that one problem needs, with the columns."""
    n_rows, n_features = X.shape
    columns = (stored_entries(X) + n_rows) * (8 if isinstance(X, np.ndarray) else 12)
    return int(columns + 8 * n_outputs * (_ROW_VECTORS * n_rows + _FEATURE_VECTORS * n_features))


def is_near_ridge(problem: Problem) -> bool:
    """Few weights are zero if the table is tall and the gradient's noise exceeds the penalty."""
    n_rows, width = len(problem.norms), problem.block.X.shape[1]
    return bool(n_rows > 10 * width and problem.mean_cost**2 * problem.mean_norm * n_rows > width)


class _Iterate:
    """Weights of (outputs, features + 1) for the centred columns, with their scores and value."""

    def __init__(self, problem: Problem, weights: Array, team: Team) -> None:
        self._columns: Columns = problem.columns
        self._team = team
        self._masks, self._masked = problem.masks.T, problem.masked_columns
        self._penalty = problem.penalty
        self._loss = RowLoss(problem.block, team)
        self._least_hessian = _LEAST_HESSIAN / problem.constant.spread[0]
        self.weights = weights
        self._is_penalised = np.ones(weights.shape[1], bool)
        self._is_penalised[-1] = problem.penalty.penalize_intercept
        self._penalised = np.s_[:, : np.count_nonzero(self._is_penalised)]
        self._gradient = np.empty_like(weights)
        self._scores, nonzero = np.zeros(self._loss.shape), self._coordinates(weights)
        places = self._places(nonzero)
        kernels.add_scores(self._columns.transposed, places, weights[nonzero], self._scores)
        self.value = self._loss.evaluate(self._scores)
        self.value += self._penalty.value(weights[self._penalised])

    def _coordinates(self, chosen: Array) -> Coordinates:
        """Output by output, but with free intercepts last."""
        outputs, columns = chosen.nonzero()
        order = np.argsort(~self._is_penalised[columns], kind="stable")
        return outputs[order], columns[order]

    def _places(self, coordinates: Coordinates) -> Array:
        return np.column_stack([coordinates[1], coordinates[0] * self._loss.shape[1]])

    def measure(self) -> tuple[float, float, float]:
        """Take the gradient. Returns the gap, the intercept's part of it, and the L2 term.

        A free intercept's part is what its own Newton step would gain, which is an estimate.
        """
        loss, columns, gradient = self._loss, self._columns.transposed, self._gradient
        self._team.map(
            lambda shard: kernels.column_products(columns, loss.gradient, *shard, gradient),
            self._columns.shards,
        )
        gradient[:, self._masked] *= self._masks
        np.maximum(loss.hessian, np.abs(loss.gradient) * self._least_hessian, out=loss.hessian)
        pull = gradient[:, -1] * self._penalty.has_free_intercept
        promised = dot(pull, pull / (loss.hessian.sum(axis=1) + np.finfo(float).tiny))
        given = self.weights[self._penalised], gradient[self._penalised]
        gap = self._penalty.gap(*given, lambda scale: loss.gap(self._scores, scale))
        squares = dot(self.weights[:, :-1], self.weights[:, :-1])
        return gap + promised, promised, self._penalty.strengths.l2 * squares / 2

    def working_set(self) -> Coordinates:
        """The nonzero weights, the intercepts and the worst violators."""
        chosen = self.weights != 0
        chosen[:, -1] = self._penalty.fit_intercept
        excess = self._penalty.violations(self._gradient) * self._is_penalised
        violators = np.flatnonzero((excess > 0) & ~chosen)
        room = max(_LEAST_GROWTH, _GROWTH * int(np.count_nonzero(chosen)))
        if len(violators) > room:
            violators = violators[np.argsort(-excess.take(violators), kind="stable")[:room]]
        chosen.put(violators, True)
        return self._coordinates(chosen)

    def model(self, coordinates: Coordinates) -> Quadratic:
        loss, columns, places = self._loss, self._columns.transposed, self._places(coordinates)
        vectors, size = np.zeros((N_VECTORS, len(places))), len(places)
        vectors[WEIGHTS], vectors[OFFSETS] = self.weights[coordinates], self._gradient[coordinates]

        def fill(first: int, last: int) -> None:
            own = slice(first, last)
            kernels.fill_diagonal(columns, places[own], loss.hessian, vectors[DIAGONAL, own])

        self._team.map_rows(fill, size, stored_entries(columns) / columns.shape[0] * size)
        hessian = loss.hessian + np.square(loss.coupling) if len(loss.coupling) else loss.hessian
        state = np.zeros(hessian.size + loss.shape[1] + 1)
        work = np.empty(2 * len(state))
        state[-1], n_penalised = 1, int(self._is_penalised[coordinates[1]].sum())
        given = columns, False, 0.0, False, n_penalised, vectors, state, work, np.arange(size)
        return Quadratic(*given, places, hessian, loss.coupling)

    def search_line(self, coordinates: Coordinates, model: Quadratic) -> bool:
        """Move towards the model's weights. Returns whether that was idle."""
        start, end, scores = self.weights[coordinates], model.vectors[WEIGHTS], self._scores
        fall = model.state[: scores.size].reshape(scores.shape)

        def penalty(weights: Array) -> float:
            return self._penalty.value(weights[: model.n_penalised])

        def move(length: float) -> float:
            weights = end if length == 1 else start + length * (end - start)
            self.weights[coordinates] = weights
            self._scores = scores - length * fall
            return self._loss.evaluate(self._scores) + penalty(weights)

        slope = penalty(end) - penalty(start) + dot(model.vectors[OFFSETS], end - start)
        self.value = search_line(move, self.value, slope, cuts=(0.5, 0.5))
        return -slope <= ROUNDING * self.value or np.array_equal(self._scores, scores)


def solve(problem: Problem, state: State, control: Control) -> None:
    """Improve a problem of one lane that has its `columns`, from any feasible weights."""
    if problem.block.loss.properties.has_corner:
        raise ValueError("A penalty that holds weights at zero needs a smooth loss.")
    means, weights = problem.columns.means, state.models().astype(np.float64, order="C")
    weights[:, -1] += (weights[:, :-1] * means).sum(axis=1)
    with Team(control.n_jobs) as team:
        _iterate(problem, _Iterate(problem, weights, team), state, control)
    weights[:, -1] -= (weights[:, :-1] * means).sum(axis=1)
    if problem.n_classes and problem.penalty.has_free_intercept:
        weights[:, -1] -= weights[:, -1].mean()  # Only their differences matter.
    state.put(0, weights)


def _iterate(problem: Problem, iterate: _Iterate, state: State, control: Control) -> None:
    idle_steps, baseline = 0, problem.baseline()[0]
    for count in range(control.max_iter + 1):
        gap, promised, ridge = iterate.measure()
        allowed, for_intercept = allowed_gaps(control.tol, iterate.value, ridge, baseline)
        if (gap <= allowed and promised <= for_intercept) or idle_steps == _MAX_IDLE_STEPS:
            state.active = np.zeros(1, bool)
            return
        if count == control.max_iter:
            return
        coordinates = iterate.working_set()
        model = iterate.model(coordinates)
        forcing = min(max(gap / iterate.value, _TIGHTEST_FORCING), _LOOSEST_FORCING)
        steps = _CONJUGATE_STEPS + int(state.n_iter[0])
        minimise(model, problem.penalty.strengths, forcing, steps, control.seed + (count << 32))
        idle_steps += iterate.search_line(coordinates, model)
        state.n_iter += 1
        control.on_step()
