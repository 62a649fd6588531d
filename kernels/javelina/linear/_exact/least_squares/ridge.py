"""Ridge regression in closed form, and its leave-one-out errors.

A tall table is solved through its moments, and a wide one through the products of its rows. The
errors follow Rifkin and Lippert, "Notes on Regularized Least Squares". Functions take `alphas` of
(models, targets), and give weights of (models, targets, features) with their intercepts.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from javelina._data.layouts import dense_layout
from javelina._data.rows import Array, stored_entries
from javelina._ext.laplace import invert_lower
from javelina.linear._exact.least_squares.moments import (
    BLOCK_ENTRIES,
    Moments,
    Samples,
    is_full,
    require_in_range,
    shifted,
    sum_blocks,
)
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import thread_local_limit
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import Team, stop_if_cancelled

_COLLINEAR = 1e-10  # A pivot under this part of its column's square may be mere rounding.
_ROUNDING = 1e-13  # An eigenvalue of the correlations is uncertain by this much.
_UNINVOLVED = 1e-11  # A smaller part of a column in a dependence is rounding.
_LEAST_ALPHA = 1e-11  # Under this part of their squares, repeated rows would amplify rounding.
_DOMINANT = 1e5  # A column whose square is so many times the others' would hide their digits.
_FEW_ALPHAS = 8  # So many factors cost less than one eigendecomposition.
_AT_ONCE = 3  # Each factor that is being made is as large as the rows' products.
_THREADED_ROWS = 400  # Fewer are factored before a second thread has helped.


def _penalised(matrix: Array, penalty: Any) -> Array:
    diagonal, copy = np.maximum(matrix.diagonal(), 0) + penalty, matrix.copy()
    copy.flat[:: len(copy) + 1] = diagonal + (diagonal == 0)
    return copy


def _cholesky(matrix: Array, penalty: Any) -> Array | None:
    """U of UᵀU = `matrix` + diag(`penalty`), in Fortran's order; None if columns are collinear."""
    copy = _penalised(matrix, penalty)
    least = _COLLINEAR * copy.diagonal()
    factor, failed = lapack.dpotrf(copy.T, overwrite_a=True)
    return None if failed or (factor.diagonal() ** 2 < least).any() else factor


def _whitener(matrix: Array, penalty: Any) -> Array:
    """F of FFᵀ = (`matrix` + diag(`penalty`))⁻¹, or of the pseudo-inverse, whatever the scales."""
    if (factor := _cholesky(matrix, penalty)) is not None:
        invert_lower(factor.T)
        return factor
    matrix = _penalised(matrix, penalty)
    scales = matrix.diagonal()[:, np.newaxis] ** -0.5
    values, vectors = np.linalg.eigh(matrix * scales * scales.T)
    is_null = values < _ROUNDING * (1 + values[-1] / 100)
    null = vectors[:, is_null] * (np.abs(vectors[:, is_null]) > _UNINVOLVED)
    whitener = vectors * scales / np.sqrt(np.where(is_null, np.inf, values))
    null *= scales
    null /= np.abs(null).max(axis=0)
    return np.asarray(whitener - null @ np.linalg.lstsq(null, whitener, 1e-8)[0])


def solve_tall(moments: Moments, alphas: Array) -> tuple[Array, Array]:
    size = len(moments.products)
    coef = np.empty((*alphas.shape, size))
    for alpha in set(alphas.ravel().tolist()):
        stop_if_cancelled()
        places = np.nonzero(alphas == alpha)
        targets = moments.products[:, size + places[1]]
        if (factor := _cholesky(moments.products[:, :size], alpha)) is not None:
            coef[places] = lapack.dpotrs(factor, targets)[0].T
        else:
            whitener = _whitener(moments.products[:, :size], alpha)
            coef[places] = targets.T @ whitener @ whitener.T
    return coef, moments.means[size:] - coef @ moments.means[:size]


def tall_errors(samples: Samples, moments: Moments, alphas: Array, out: Array, team: Team) -> Array:
    """Σ weight × error² as (targets, alphas). `out` gets each row's errors, if it has rows."""
    size = len(moments.products)
    # One basis serves every alpha. Whitening first keeps a large column from hiding the others.
    basis = _whitener(moments.products[:, :size], alphas.min())
    inverses, rotation = np.linalg.eigh(basis.T @ basis)
    basis = np.matmul(basis, rotation, out=rotation)
    filters = 1 / (1 + np.maximum(inverses, 0)[:, np.newaxis] * (alphas - alphas.min()))
    models = (basis.T @ moments.products[:, size:])[:, :, np.newaxis] * filters[:, np.newaxis]
    centre, of_intercept = moments.means[:size] @ basis, samples.fit_intercept / moments.weight
    step = 64 + BLOCK_ENTRIES // max(size, models[0].size)

    def add_block(own: slice, total: Array) -> None:
        (X, Y), weights = samples.take(own), np.square(samples.roots(own))
        with thread_local_limit(1):
            rotated = X.dot(basis)
            rotated -= centre
            fitted = (models.reshape(size, -1).T @ rotated.T).reshape(*models.shape[1:], -1)
            leverages = filters.T @ np.square(rotated, out=rotated).T + of_intercept
        errors = np.subtract((Y - moments.means[size:]).T[:, np.newaxis], fitted, out=fitted)
        errors /= np.maximum(1 - leverages * weights, np.finfo(float).eps)
        if len(out):
            out[samples.rows[own]] = errors.transpose(2, 0, 1)
        total += np.einsum("tai,tai,i->ta", errors, errors, weights)

    n_rows, entries = len(samples.rows), len(samples.rows) * (size + models[0].size)
    return sum_blocks(add_block, models.shape[1:], n_rows, step, entries, 2 + size / 16, team)


class WideRidge:
    """The dual problem, in which w = Xᵀa.

    A column far larger than the rest would hide them in the rows' products. So such columns stay
    in the primal, beside the intercept, and are eliminated by Woodbury's identity.
    """

    def __init__(self, samples: Samples, alphas: Array, team: Team) -> None:
        count, size, has_intercept = len(samples.rows), samples.X.shape[1], samples.fit_intercept
        task = f"Ridge regression on {count:,} rows of {size:,} features"
        way_out = "Drop rare features, or give RidgeCV a number of folds as cv."
        require_memory(64 * count * count + 120 * size, task, way_out)
        (X, Y), self._roots = samples.take(), samples.roots()
        self._X = dense_layout(X, team.size) if is_full(X) else X
        origin = samples._replace(X=self._X, rows=np.arange(count)).origin()
        self._origin, self._centre = origin * has_intercept, Y[0] * has_intercept
        self._Y = shifted(Y, self._centre, self._roots)
        self._kernel, squares = self._products(np.zeros(size, bool), team)
        require_in_range(self._X, self._kernel, np.einsum("ij,ij->j", self._Y, self._Y))
        usual = np.partition(squares, rank := max(size - count - 1, 0))[rank]
        self._is_primal = large = squares > _DOMINANT * (usual + alphas.min())
        if large.any():
            self._kernel, _ = self._products(large, team)
        ones, self._scale = self._roots * has_intercept, self._kernel.trace() / count or 1.0
        primal = shifted(dense_layout(self._X[:, large], 1), self._origin[large], self._roots)
        self._primal, self._team = np.column_stack([primal, ones]), team
        # The intercept makes this term free, and it removes a null direction.
        self._kernel += np.outer(ones * self._scale / (self._roots @ self._roots), ones)
        self._spectrum = np.linalg.eigh(self._kernel) if len(set(alphas.flat)) > _FEW_ALPHAS else ()
        self._solutions: dict[float, tuple[Array, Array, Array]] = {}

    def _products(self, is_left_out: Array, team: Team) -> tuple[Array, Array]:
        """Those of the rows, and each column's square."""
        (count, size), squares = self._X.shape, np.empty(len(is_left_out))
        X, is_dense = self._X, isinstance(self._X, np.ndarray)

        def add_block(own: slice, total: Array) -> None:
            part = shifted(X[:, own], self._origin[own], self._roots)
            squares[own] = np.einsum("ij,ij->j", part, part) if is_dense else part.power(2).sum(0)
            part = part[:, ~is_left_out[own]] if is_left_out.any() else part
            with thread_local_limit(1):
                total += dense_layout(part @ part.T, 1)

        step, cost = max(256, BLOCK_ENTRIES // count) if is_dense else size, 1 + count / 32
        products = sum_blocks(add_block, (count, count), size, step, stored_entries(X), cost, team)
        return products, squares

    def _each(self, alphas: list[float]) -> list[tuple[Array, Array, Array]]:
        """For each alpha, the dual and the primal weights, and the errors of rows left out."""
        fresh = [alpha for alpha in alphas if alpha not in self._solutions]
        is_large = len(self._Y) > _THREADED_ROWS
        options: Any = {"n_jobs": self._team.size if is_large else 1, "uses_blas": is_large}
        solved = run_tasks(self._solve, fresh, most_at_once=_AT_ONCE, **options)
        self._solutions.update(zip(fresh, solved, strict=True))
        return [self._solutions[alpha] for alpha in alphas]

    def _solve(self, asked: float) -> tuple[Array, Array, Array]:
        alpha = max(asked, _LEAST_ALPHA * self._scale)
        if self._spectrum:
            whitener = self._spectrum[1] / np.sqrt(np.maximum(self._spectrum[0], 0) + alpha)
        else:
            whitener = _whitener(self._kernel, alpha)
        primal = whitener.T @ self._primal
        inner = _whitener(primal.T @ primal, np.append(np.ones(len(primal.T) - 1), 0))
        explained = np.square(whitener @ (primal @ inner)).sum(axis=1)
        slopes = np.maximum(np.einsum("ij,ij->i", whitener, whitener) - explained, 1e-150)

        def fitted_to(Y: Array) -> tuple[Array, Array]:
            targets = whitener.T @ Y
            weights = inner @ ((primal @ inner).T @ targets)
            return whitener @ (targets - primal @ weights), weights

        duals, weights = fitted_to(self._Y)
        errors = duals / slopes[:, np.newaxis]
        if asked < alpha:  # What no model fits makes huge duals, whose sum would be rounding.
            duals, weights = fitted_to(self._Y - alpha * duals)
        return duals, weights, errors

    def errors(self, alphas: Array, out: Array, rows: Array) -> Array:
        """As `tall_errors`."""
        ratios = [errors.T for *_, errors in self._each(alphas.tolist())]
        if len(out):
            out[rows] = np.transpose(ratios / self._roots)
        return np.asarray(np.square(ratios).sum(axis=2).T)

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        coef, intercept = np.empty((*alphas.shape, self._X.shape[1])), np.empty(alphas.shape)
        distinct = list(set(alphas.ravel().tolist()))
        for alpha, (all_duals, all_weights, _) in zip(distinct, self._each(distinct), strict=True):
            places = np.nonzero(alphas == alpha)
            duals, weights = all_duals.T[places[1]] * self._roots, all_weights.T[places[1]]
            found = duals @ self._X - np.outer(duals.sum(axis=1), self._origin)
            found[:, self._is_primal] = weights[:, :-1]
            coef[places] = found
            intercept[places] = weights[:, -1] + self._centre[places[1]] - found @ self._origin
        return coef, intercept
