"""The table that the solvers see in place of `X`, and the problems that are set up on it.

A hashed matrix loses the columns that no row uses, whose weights are zero at the optimum, so that a
fit costs by use and not by width. And a constant feature of s, whose weight is penalised, is one of
1 beside `X / s`, so that no solver need know `intercept_scaling`.
"""

import math

import numpy as np

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix, Rows, as_rows, read_only, stored_entries
from javelina._data.used_columns import without_unused
from javelina.linear._exact.block import Block, squared_norms
from javelina.linear._exact.problem import Problem, State
from javelina.linear._exact.proximal.columns import columns_of
from javelina.linear._exact.solve import Settings, block_memory
from javelina.linear._exact.targets import Classes, Labels, Targets
from javelina.linear._penalties import Penalty
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team

# Renumbering copies 4 bytes an entry, and a column costs a solver 64 bytes or more.
_ENTRIES_PER_COLUMN = 16
_NARROW = 4096  # So few columns stay in cache, used or not.
_LARGEST_SCALE = 1e100  # The square of cost × Σ ‖x‖² must not overflow.
_SURELY_FITS = 100_000  # With fewer cells × outputs, the estimate of memory would show in the time.


def _narrowed(X: Matrix, rows: Array | None, team: Team) -> tuple[Matrix, Array | None]:
    """`X` on the columns that `rows` use, and those columns, if dropping the others pays."""
    width = X.shape[1]
    if isinstance(X, np.ndarray) or width <= max(_NARROW, X.nnz // _ENTRIES_PER_COLUMN):
        return X, None
    return without_unused(X, rows, team, max(width // 2, X.nnz // _ENTRIES_PER_COLUMN))


def _divided(X: Matrix, settings: Settings) -> tuple[Matrix, Settings]:
    """The weights grow by `intercept_scaling`, and the whole objective by its square."""
    scale, values = settings.intercept_scaling, X if isinstance(X, np.ndarray) else X.data
    if scale == 1:
        return X, settings
    C, (l2, l1) = settings.C * scale * scale, settings.penalty.strengths
    if math.isfinite(settings.C) and not 0 < C < math.inf:
        raise ValueError(f"C times the square of intercept_scaling={scale:g} is out of range.")
    require_memory(8 * values.size, "intercept_scaling's copy of X", "Leave it at 1.")
    with np.errstate(over="ignore"):  # `costs_and_norms` refuses an infinity.
        values = np.divide(values, scale, dtype=np.float64)
    X = values if isinstance(X, np.ndarray) else csr_from(values, X.indices, X.indptr, X.shape)
    penalty = settings.penalty._replace(strengths=Penalty(l2, l1 * scale))
    return X, settings._replace(C=C, penalty=penalty)


def costs_and_norms(
    X: Rows, rows: Array | None, C: float, sample_weight: Array | None, team: Team
) -> tuple[Array, Array, Array, float]:
    """The `rows` (None for all), C times their weights, their squared lengths, and the mean."""
    listed = np.empty(X.shape[0], np.int64) if rows is None else rows
    costs, norms = np.empty(len(listed)), np.empty(len(listed))

    def fill(first: int, last: int) -> float:
        own = slice(first, last)
        if rows is None:
            listed[own] = np.arange(first, last)
        costs[own] = C if sample_weight is None else C * sample_weight[listed[own]]
        return squared_norms(X, read_only(listed), first, last, norms)

    total = sum(team.map_rows(fill, len(listed), stored_entries(X) / X.shape[0] * len(listed)))
    heaviest = C if sample_weight is None else costs.max(initial=0)
    if not float(heaviest) * (total + 1) < _LARGEST_SCALE:
        raise ValueError(
            "X, C or sample_weight holds values so large that the fit would overflow. "
            "Scale them down."
        )
    return read_only(listed), read_only(costs), read_only(norms), total / max(len(listed), 1)


def working_memory(X: Matrix, n_outputs: int, settings: Settings, is_multinomial: bool) -> int:
    """The most bytes of a table and one block on it."""
    with Team(1) as team:
        used, columns = _narrowed(X, None, team)
    entry_bytes = 4 * (columns is not None) + 8 * (settings.intercept_scaling != 1)
    return entry_bytes * stored_entries(X) + block_memory(used, n_outputs, settings, is_multinomial)


class Table:
    """What all the problems of one fit share. Its `settings` give the caller's model on it."""

    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        settings: Settings,
        sample_weight: Array | None = None,
        rows: Array | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._targets, self._scale, self._width = targets, settings.intercept_scaling, X.shape[1]
        is_multinomial = isinstance(targets, Classes)
        with Team(n_jobs) as team:
            X, self.columns = _narrowed(X, rows, team)
            X, self.settings = _divided(X, settings)
            is_large = X.shape[0] * X.shape[1] * targets.n_outputs > _SURELY_FITS
            require_memory(
                is_large and block_memory(X, targets.n_outputs, settings, is_multinomial),
                f"Fitting linear models of {X.shape[1]:,} features to {X.shape[0]:,} rows",
                "Drop rare features, or use SGDClassifier or SGDRegressor.",
            )
            self._lanes = settings.lanes_for(X, targets.n_outputs)
            self.groups = targets.groups(self._lanes)
            if sample_weight is not None:
                rows = sample_weight.nonzero()[0] if rows is None else rows[sample_weight[rows] > 0]
            self._X, self._by_column = as_rows(X), None
            C = self.settings.C if math.isfinite(settings.C) else 1
            measured = costs_and_norms(self._X, rows, C, sample_weight, team)
            self._rows, self._costs, self._norms, self._mean_norm = measured
            if settings.is_proximal:
                may_centre = settings.penalty.has_free_intercept
                self._by_column = columns_of(self._X, self._rows, may_centre, team)

    def set_up(self, group: Array) -> tuple[Problem, State]:
        """The problem of one of `groups`, and a start at its constant model."""
        loss, penalty, rows = self.settings.loss, self.settings.penalty, self._rows
        targets, constant = self._targets.encode(
            group, self._lanes, rows, self._costs, loss, penalty
        )
        block = Block(self._X, rows, targets, loss)
        problem = Problem(block, penalty, constant, self._norms, self._mean_norm, self._by_column)
        if isinstance(self._targets, Labels) and self._targets.masks is not None:
            problem = problem._replace(masks=self._lane_masks(self._targets.masks[group]))
        return problem, State.at_constant(problem)

    def _lane_masks(self, masks: Array) -> Array:
        if self.columns is not None:
            first = self._width - masks.shape[1]
            masks = masks[:, self.columns[self.columns >= first] - first]
        by_lane = np.zeros((masks.shape[1], self._lanes), np.float32)
        by_lane[:, : len(masks)] = masks.T
        return by_lane

    def solvers_models(self, coef: Array, intercept: Array) -> Array:
        """(outputs, columns + 1), from the caller's weights."""
        used = coef if self.columns is None else coef[:, self.columns]
        return np.column_stack([used * self._scale, intercept])

    def callers_models(self, state: State, n_outputs: int) -> tuple[Array, Array]:
        """The weights of `columns` on the caller's scale, and the intercepts."""
        models = state.models()[:n_outputs]
        return models[:, :-1] if self._scale == 1 else models[:, :-1] / self._scale, models[:, -1]
