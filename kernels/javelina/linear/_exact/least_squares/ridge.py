"""Ridge regression in closed form, and its leave-one-out errors.

A tall table is solved through its moments, and a wide one through the products of its rows. The
errors follow Rifkin and Lippert, "Notes on Regularized Least Squares". Functions take `alphas` of
(models, targets), and give weights of (models, targets, features) with their intercepts.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from javelina._data.layouts import dense_layout
from javelina._data.rows import Array, is_dense, stored_entries
from javelina.linear._exact.least_squares import moments as blocks
from javelina.linear._exact.least_squares.moments import Moments, Samples, require_in_range, shifted
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, stop_if_cancelled

_DAMPINGS = 1e-14, 1e-11, 1e-8, 1e-5  # of the diagonal, for columns that are collinear
_LEAST_ALPHA = 1e-11  # of the rows' squares: below it, repeated rows would amplify rounding
_DOMINANT = 1e5  # a column's square, over that of the others, whose digits it would hide
_FEW_ALPHAS = 8  # so many factors cost less than one eigendecomposition


def _cholesky(matrix: Array, penalty: Any) -> Array:
    """L of LLᵀ = `matrix` + diag(`penalty`). No column's scale matters to its precision."""
    diagonal = np.maximum(matrix.diagonal(), 0) + penalty
    for damping in _DAMPINGS:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] = diagonal * (1 + damping) + (diagonal == 0)
        factor, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            return np.asarray(factor)
    raise ValueError("X is so small that its squares underflow. Scale it up.")


def _whitener(matrix: Array, penalty: Any) -> Array:
    """F of FFᵀ = (`matrix` + diag(`penalty`))⁻¹."""
    return np.asarray(lapack.dtrtri(_cholesky(matrix, penalty), lower=True, overwrite_c=True)[0].T)


def solve_tall(moments: Moments, alphas: Array) -> tuple[Array, Array]:
    size = len(moments.products)
    coef = np.empty((*alphas.shape, size))
    for alpha in set(alphas.ravel().tolist()):
        stop_if_cancelled()
        factor, places = _cholesky(moments.products[:, :size], alpha), np.nonzero(alphas == alpha)
        coef[places] = lapack.dpotrs(factor, moments.products[:, size + places[1]], lower=True)[0].T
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
    step = 64 + blocks.BLOCK_ENTRIES // max(size, models[0].size)

    def add_block(own: slice, total: Array) -> None:
        (X, Y), weights = samples.take(own), np.square(samples.roots(own))
        rotated = X.dot(basis)
        rotated -= centre
        fitted = (models.reshape(size, -1).T @ rotated.T).reshape(*models.shape[1:], -1)
        leverages = filters.T @ np.square(rotated, out=rotated).T + of_intercept
        errors = np.subtract((Y - moments.means[size:]).T[:, np.newaxis], fitted, out=fitted)
        errors /= np.maximum(1 - leverages * weights, np.finfo(float).eps)
        if len(out):
            out[samples.rows[own]] = errors.transpose(2, 0, 1)
        total += np.einsum("tai,tai,i->ta", errors, errors, weights)

    part, n_rows = partial(blocks.sum_blocks, add_block, models.shape[1:], step), len(samples.rows)
    work = n_rows * (size + models[0].size) * (2 + size / 16)
    return np.asarray(sum(team.map_rows(part, n_rows, work, most=n_rows // step + 1)))


class WideRidge:
    """The dual problem, in which w = Xᵀa.

    A column far larger than the rest would hide them in the rows' products. So such columns stay
    in the primal, beside the intercept, and are eliminated by Woodbury's identity.
    """

    def __init__(self, samples: Samples, alphas: Array, team: Team) -> None:
        count, size, has_intercept = len(samples.rows), samples.X.shape[1], samples.fit_intercept
        task = f"Ridge regression on {count:,} rows of {size:,} features"
        way_out = "Drop rare features, or give RidgeCV a number of folds as cv."
        require_memory(48 * count * count + 120 * size, task, way_out)
        (self._X, Y), self._roots = samples.take(), samples.roots()
        self._origin, self._centre = samples.origin() * has_intercept, Y[0] * has_intercept
        self._Y = shifted(Y, self._centre, self._roots)
        self._kernel, squares = self._products(np.zeros(size, bool), team)
        require_in_range(self._kernel, np.einsum("ij,ij->j", self._Y, self._Y))
        usual = np.sort(squares)[max(size - count - 1, 0)]
        self._is_primal = large = squares > _DOMINANT * (usual + alphas.min())
        if large.any():
            self._kernel, _ = self._products(large, team)
        ones, self._scale = self._roots * has_intercept, self._kernel.trace() / count or 1.0
        primal = shifted(self._X[:, large], self._origin[large], self._roots)
        self._primal = np.column_stack([dense_layout(primal, 1), ones])
        # The intercept makes this term free, and it removes a null direction.
        self._kernel += np.outer(ones * self._scale / (self._roots @ self._roots), ones)
        self._spectrum = np.linalg.eigh(self._kernel) if len(set(alphas.flat)) > _FEW_ALPHAS else ()

    def _products(self, is_left_out: Array, team: Team) -> tuple[Array, Array]:
        """Those of the rows, and each column's square."""
        (count, size), squares = self._X.shape, np.empty(len(is_left_out))
        step = max(blocks.LEAST_BLOCK, blocks.BLOCK_ENTRIES // count * is_dense(self._X) or size)

        def add_block(own: slice, total: Array) -> None:
            block = shifted(self._X[:, own], self._origin[own], self._roots)
            squares[own] = (block * block).sum(axis=0)
            block = block[:, ~is_left_out[own]] if is_left_out.any() else block
            total += dense_layout(block @ block.T, 1)

        part = partial(blocks.sum_blocks, add_block, (count, count), step)
        work, most = stored_entries(self._X) * (1 + count / 32), max(2, size // (32 * count) * 2)
        return reduce(np.add, team.map_rows(part, size, work, most=most)), squares

    def _solve(self, alpha: float) -> tuple[Array, Array, Array]:
        """The dual and the primal weights, and each dual's derivative by its row's target."""
        stop_if_cancelled()
        alpha = max(alpha, _LEAST_ALPHA * self._scale)
        if self._spectrum:
            whitener = self._spectrum[1] / np.sqrt(np.maximum(self._spectrum[0], 0) + alpha)
        else:
            whitener = _whitener(self._kernel, alpha)
        primal, targets = whitener.T @ self._primal, whitener.T @ self._Y
        inner = _whitener(primal.T @ primal, np.append(np.ones(len(primal.T) - 1), 0))
        weights = inner @ ((primal @ inner).T @ targets)
        explained = np.square(whitener @ (primal @ inner)).sum(axis=1)
        slopes = np.maximum(np.einsum("ij,ij->i", whitener, whitener) - explained, 1e-150)
        return whitener @ (targets - primal @ weights), weights, slopes

    def errors(self, alphas: Array, out: Array, rows: Array) -> Array:
        """As `tall_errors`."""
        ratios = [duals.T / slopes for duals, _, slopes in map(self._solve, alphas.tolist())]
        if len(out):
            out[rows] = np.transpose(ratios / self._roots)
        return np.asarray(np.square(ratios).sum(axis=2).T)

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        coef, intercept = np.empty((*alphas.shape, self._X.shape[1])), np.empty(alphas.shape)
        for alpha in set(alphas.ravel().tolist()):
            (duals, weights, _), places = self._solve(alpha), np.nonzero(alphas == alpha)
            duals, weights = duals.T[places[1]] * self._roots, weights.T[places[1]]
            found = duals @ self._X - np.outer(duals.sum(axis=1), self._origin)
            found[:, self._is_primal] = weights[:, :-1]
            coef[places] = found
            intercept[places] = weights[:, -1] + self._centre[places[1]] - found @ self._origin
        return coef, intercept
