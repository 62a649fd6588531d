"""A proximal Newton method on a growing working set, stopped by the duality gap.

After Yuan, Ho and Lin, "An Improved GLMNET for L1-regularized Logistic Regression", for

    f(w) = l1 ‖w‖₁ + ½ l2 ‖w‖² + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b)

with any smooth loss, the multinomial one included. Each step minimises the penalty plus a quadratic
model of the loss, over the nonzero weights and those that most violate optimality, and then
searches the line to that point. Weights outside the working set stay exactly zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.linear._exact.columns import Columns
from javelina.linear._exact.problem import Problem, State
from javelina.linear._exact.proximal_kernels import (
    GRADIENT,
    L1,
    L2,
    WEIGHTS,
    Model,
    add_scores,
    column_products,
)
from javelina.linear._exact.proximal_model import dot, minimise
from javelina.linear._exact.score_loss import ScoreLoss
from javelina.linear._exact.stopping import ROUNDING, allowed_gaps
from javelina.runtime.parallel.team import Team

_LEAST_GROWTH = 500  # of the working set in a step; beyond that it at most triples
_GROWTH = 2
# The model's squared residual falls by the relative gap, within these limits.
_LOOSEST_FORCING = 0.1  # 0.01 and 0.3 were each slower on some of text, digits and breast cancer
_TIGHTEST_FORCING = 1e-6
_SUFFICIENT_DECREASE = 1e-2  # the paper's σ
_MAX_BACKTRACKS = 40  # halvings, which leave less than 1e-12 of the step
_MAX_IDLE_STEPS = 3  # steps that promise less than rounding hides are the last that can help
_ROW_VECTORS = 10  # float64, for each output
_FEATURE_VECTORS = 20


def proximal_memory(X: Matrix, n_outputs: int) -> int:
    """The bytes that one problem needs, beside the columns."""
    n_rows, n_features = X.shape
    return int(8 * n_outputs * (_ROW_VECTORS * n_rows + _FEATURE_VECTORS * n_features))


class _Iterate:
    """Weights of (outputs, features + 1) for the centred columns, with their scores and value."""

    def __init__(self, problem: Problem, columns: Columns, weights: Array, team: Team) -> None:
        self._columns = columns
        self._team = team
        self._regulariser = problem.penalty
        self._loss = ScoreLoss(problem, team)
        self._constant_loss = float(problem.constant_loss[0])
        self.weights = weights
        self._is_penalised = np.ones(weights.shape[1])
        self._is_penalised[-1] = problem.penalty.penalize_intercept
        self._gradient = np.empty_like(weights)
        self._work = np.empty((len(weights) + 2, self._loss.shape[1]))
        self._scores = np.zeros(self._loss.shape)
        nonzero = np.flatnonzero(weights)
        add_scores(columns.transposed, *self._layout(nonzero), weights.take(nonzero), self._scores)
        self._loss_value = self._loss.evaluate(self._scores)
        self._penalty_value = self._penalty(weights * self._is_penalised)

    @property
    def value(self) -> float:
        return self._loss_value + self._penalty_value

    def _layout(self, coordinates: Array) -> tuple[Array, Array]:
        """Where each output begins among sorted flat `coordinates`, and their columns."""
        n_outputs, width = self.weights.shape
        return np.searchsorted(coordinates, np.arange(n_outputs + 1) * width), coordinates % width

    def _penalty(self, weights: Array) -> float:
        l2, l1 = self._regulariser.strengths
        return l1 * float(np.abs(weights).sum()) + l2 / 2 * dot(weights, weights)

    def update_gradient(self) -> None:
        columns, of_scores = self._columns.transposed, self._loss.derivatives.gradient
        self._team.map(
            lambda shard: column_products(columns, of_scores, *shard, self._gradient),
            self._columns.shards,
        )
        if not self._regulariser.fit_intercept:
            self._gradient[:, -1] = 0

    def gap(self) -> float:
        """The better of two dual points: the loss's gradient, and that scaled to be within `l1`.

        A free intercept adds what its own Newton step would gain, which is an estimate.
        """
        l2, l1 = self._regulariser.strengths
        sizes = np.abs(self._gradient) * self._is_penalised
        inner = dot(self._gradient * self._is_penalised, self.weights)
        scale = l1 / max(float(sizes.max()), l1)
        gap = self._penalty_value + scale * inner
        if scale < 1:
            gap += self._loss_value + self._loss.conjugate(self._scores, scale)
        if l2 > 0:
            excess = np.maximum(sizes - l1, 0)
            gap = min(gap, self._penalty_value + inner + dot(excess, excess) / (2 * l2))
        return gap + self._intercept_gain()

    def _intercept_gain(self) -> float:
        curvature = self._loss.derivatives.hessian.sum(axis=1) + np.finfo(float).tiny
        pull = self._gradient[:, -1] * self._regulariser.has_free_intercept
        return dot(pull, pull / curvature)

    def is_solved(self, gap: float, tol: float) -> bool:
        weights = self.weights[:, :-1]
        ridge = self._regulariser.strengths.l2 / 2 * dot(weights, weights)
        allowed, for_intercept = allowed_gaps(tol, self.value, ridge, self._constant_loss)
        return gap <= allowed and self._intercept_gain() <= for_intercept

    def working_set(self) -> Array:
        """Sorted flat coordinates: the nonzero weights, the intercepts and the worst violators."""
        chosen = self.weights != 0
        chosen[:, -1] = self._regulariser.fit_intercept
        sizes = np.abs(self._gradient)
        violators = np.flatnonzero((sizes > self._regulariser.strengths.l1) & ~chosen)
        room = max(_LEAST_GROWTH, _GROWTH * int(np.count_nonzero(chosen)))
        if len(violators) > room:
            violators = violators[np.argsort(-sizes.take(violators), kind="stable")[:room]]
        chosen.put(violators, True)
        return np.flatnonzero(chosen)

    def model(self, coordinates: Array) -> Model:
        starts, members = self._layout(coordinates)
        l2, l1 = self._regulariser.strengths
        terms = np.empty((5, len(members)))
        terms[GRADIENT] = self._gradient.take(coordinates)
        terms[L1] = l1 * self._is_penalised[members]
        terms[L2] = l2 * self._is_penalised[members]
        terms[WEIGHTS] = self.weights.take(coordinates)
        _, hessian, coupling = self._loss.derivatives
        change = np.zeros(self._loss.shape)
        columns = self._columns.transposed
        return Model(columns, starts, members, terms, hessian, coupling, change, self._work)

    def search_line(self, coordinates: Array, model: Model) -> float:
        """Move towards the model's weights. Returns the decrease that they promised, or 0."""
        start, end = self.weights.take(coordinates), model.terms[WEIGHTS]
        step, is_penalised = end - start, self._is_penalised[model.members]
        promised = self._penalty_value - self._penalty(end * is_penalised)
        promised -= dot(model.terms[GRADIENT], step)
        ceiling = self.value * (1 + ROUNDING)
        for halvings in range(_MAX_BACKTRACKS):
            length = 0.5**halvings
            weights = start + length * step if halvings else end
            scores = self._scores + length * model.change
            loss, penalty = self._loss.evaluate(scores), self._penalty(weights * is_penalised)
            if loss + penalty <= ceiling - _SUFFICIENT_DECREASE * length * promised:
                self.weights.put(coordinates, weights)
                self._scores = scores
                self._loss_value = loss
                self._penalty_value = penalty
                return promised
        self._loss.evaluate(self._scores)
        return 0.0


class ProximalNewton(NamedTuple):
    tol: float
    max_iter: int
    seed: int = 0
    n_jobs: int | None = None
    on_step: Callable[[], object] | None = None

    def solve(self, problem: Problem, state: State) -> None:
        """Improve a problem of one lane that has its `columns` and an L1 term, from any weights."""
        if problem.columns is None or state.weights.shape[2] != 1:
            raise ValueError("The proximal solver needs the columns of a problem of one lane.")
        if not state.active[0]:
            return
        means = problem.columns.means
        weights = state.weights[:, :, 0].astype(np.float64)
        weights[:, -1] += (weights[:, :-1] * means).sum(axis=1)
        with Team(self.n_jobs) as team:
            self._iterate(_Iterate(problem, problem.columns, weights, team), state, team)
        weights[:, -1] -= (weights[:, :-1] * means).sum(axis=1)
        if problem.n_classes and problem.penalty.has_free_intercept:
            weights[:, -1] -= weights[:, -1].mean()  # only their differences matter
        state.weights = weights[:, :, np.newaxis]
        state.dual = None

    def _iterate(self, iterate: _Iterate, state: State, team: Team) -> None:
        idle_steps = 0
        for count in range(self.max_iter + 1):
            iterate.update_gradient()
            gap, value = iterate.gap(), iterate.value
            if iterate.is_solved(gap, self.tol) or idle_steps == _MAX_IDLE_STEPS:
                state.active = np.zeros(1, bool)
                return
            if count == self.max_iter:
                return
            coordinates = iterate.working_set()
            model = iterate.model(coordinates)
            forcing = min(max(gap / value, _TIGHTEST_FORCING), _LOOSEST_FORCING)
            minimise(model, forcing, self.seed + (count << 32), team)
            idle_steps += iterate.search_line(coordinates, model) <= ROUNDING * value
            state.n_iter += 1
            if self.on_step is not None:
                self.on_step()
