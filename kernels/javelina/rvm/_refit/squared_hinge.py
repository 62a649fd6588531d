"""The second stage's binary problem: λ‖w‖² / 2 + Σ cᵢ max(0, 1 − tᵢ zᵢᵀw)² / 2, with t = ±1.

It is solved by the finite Newton method of Keerthi and DeCoste, "A Modified Finite Newton Method
for Fast Solution of Large Scale Linear SVMs". A step is ridge regression on the active rows, those
with a margin under one. So it costs by the rows near the boundary, and ridge regression's
leave-one-out formula gives held-out margins from the last step's factor.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from javelina._data.rows import Array
from javelina._ext.laplace import invert_lower
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.factors import cholesky, column_norms
from javelina.rvm._gram.products import end_step

_MAX_STEPS = 50
_TOLERANCE = 1e-3  # If the objective falls by a smaller part, no further step is taken.
_LINE_STEPS = 3
_MIN_GROWTH = 64  # A guess of the active rows may always grow by so many.
_MIN_FREEDOM = 1e-9  # Rounding can take 1 − leverage to zero.
_CHUNK = 512  # A task has at most so many rows.
_CHUNKS_AT_ONCE = 8  # Each has a Hessian of its own.


class HingeFit(NamedTuple):
    weights: Array
    margins: Array
    held_out: Array  # Each row has this margin under the model without it.


class _Ridge:
    """Ridge regression of the signs, on a set of active rows that changes little."""

    def __init__(self, X: Array, signs: Array, costs: Array, penalty: float, team: Team) -> None:
        self.X, self.signs, self.costs, self.penalty, self.team = X, signs, costs, penalty, team
        self.is_summed, self.hessian = np.zeros(len(X), bool), np.zeros((X.shape[1],) * 2)

    def _moments(self, rows: Array) -> Array:
        end_step()
        scaled = self.X[rows]
        scaled *= np.sqrt(self.costs[rows, None])
        return np.asarray(scaled.T @ scaled)

    def _solved(self, gram: Array, ridge: Array | float, values: Array) -> Array:
        self.factor = cholesky(gram, ridge)
        return np.asarray(cho_solve((self.factor.T, False), values, check_finite=False))

    def solve(self, is_active: Array) -> Array:
        """The weights. It keeps the factor of the smaller system, the dual or the primal."""
        active = self.active = np.flatnonzero(is_active)
        if len(active) <= self.X.shape[1]:
            rows, ridge = self.X[active], self.penalty / self.costs[active]
            self.duals = self._solved(rows @ rows.T, ridge, self.signs[active])
            return np.asarray(self.duals @ rows)
        changes = (np.add, is_active > self.is_summed), (np.subtract, is_active < self.is_summed)
        parts = [(way, rows) for way, mask in changes for rows in _chunks(np.flatnonzero(mask))]
        for first in range(0, len(parts), _CHUNKS_AT_ONCE):
            ways, chunks = zip(*parts[first : first + _CHUNKS_AT_ONCE], strict=True)
            for way, moments in zip(ways, self.team.map(self._moments, chunks), strict=True):
                way(self.hessian, moments, out=self.hessian)
        self.is_summed, pulls = is_active, self.costs * self.signs * is_active
        return self._solved(self.hessian.copy(), self.penalty, pulls @ self.X)

    def held_out(self, weights: Array) -> Array:
        """The active rows' margins, each under the last solution without it."""
        invert_lower(self.factor)
        if len(self.active) <= self.X.shape[1]:
            return np.asarray(1 - self.signs[self.active] * self.duals / column_norms(self.factor))

        def margins(rows: Array) -> Array:
            end_step()
            own = self.X[rows]
            freedom = 1 - self.costs[rows] * column_norms(self.factor @ own.T)
            slack = 1 - own @ weights * self.signs[rows]
            return np.asarray(1 - slack / np.maximum(freedom, _MIN_FREEDOM))

        return np.concatenate(self.team.map(margins, _chunks(self.active)))


def _chunks(rows: Array) -> list[Array]:
    """A power of two of them, which teams divide well."""
    return np.array_split(rows, 1 << (len(rows) // _CHUNK).bit_length()) if len(rows) else []


def _step_length(
    slack: Array, change: Array, costs: Array, slope: float, curvature: float
) -> float:
    """Newton's method along a line, on which the penalty has this slope and curvature at zero."""
    step = 1.0
    for _ in range(_LINE_STEPS):
        weighted = np.where(slack > step * change, costs * change, 0)
        step = max(0.0, (weighted @ slack - slope) / (weighted @ change + curvature))
    return step


def fit_squared_hinge(
    X: Array, signs: Array, costs: Array, penalty: float, is_active: Array, team: Team
) -> HingeFit:
    """`X` has the rows zᵢ, `costs` are positive, and `is_active` is a first guess."""
    weights, margins = np.zeros(X.shape[1]), np.zeros(len(X))
    ridge, objective, is_guess = _Ridge(X, signs, costs, penalty, team), np.inf, True
    for _ in range(_MAX_STEPS):
        end_step()
        goal, active = ridge.solve(is_active), ridge.active
        direction = goal - weights
        change = X @ direction * signs
        step = 1.0
        if not is_guess and direction.any():
            along = penalty * direction
            slope, curvature = float(along @ weights), float(along @ direction)
            step = _step_length(1 - margins, change, costs, slope, curvature)
        weights += step * direction
        margins += step * change
        before = objective
        objective = penalty * weights @ weights + costs @ np.maximum(1 - margins, 0) ** 2
        is_active, most = margins < 1, 2 * len(active) + _MIN_GROWTH
        # Too small a guess leaves nearly all rows active, where its worst few would have done.
        if is_guess := is_guess and int(is_active.sum()) > most:
            is_active[np.argsort(margins, kind="stable")[most - len(active) :]] = False
            is_active[active], objective = True, np.inf
        elif objective > (1 - _TOLERANCE) * before:
            break
    held_out = margins.copy()
    held_out[active] = np.minimum(ridge.held_out(goal), margins[active])
    return HingeFit(weights, margins, held_out)
