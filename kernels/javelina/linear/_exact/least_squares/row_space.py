"""Ridge regression on wide sparse rows, by conjugate gradients on its dual, in which w = Xᵀa.

Newton's method evens out the columns' scales. Where they are even already, evening out the rows'
halves the steps. The squared residual is twice the duality gap.
"""

from functools import reduce
from operator import iadd

import numpy as np

from javelina._data.row_algebra import row_axpy, row_dot
from javelina._data.rows import Array, Rows, as_rows, read_only, stored_entries
from javelina.linear._exact.block import squared_norms
from javelina.linear._exact.least_squares.moments import Samples, require_in_range
from javelina.linear._exact.stopping import ROUNDING, allowed_gaps
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team

_UNEVEN = 2  # the largest column's square, over the mean
_COLUMNS_PER_ROW = 1.5  # with fewer in use, the rows are nearly dependent
_MOST_STEPS = 200


@kernel
def _add_rows(X: Rows, rows: Array, factors: Array, squared: bool, out: Array) -> None:
    for index, row in enumerate(rows):
        row_axpy(X, row, factors[index], out, 0, squared)


@kernel
def _score_rows(X: Rows, rows: Array, weights: Array, out: Array) -> None:
    for index, row in enumerate(rows):
        out[index] = row_dot(X, row, weights, 0)


def solve(
    samples: Samples, alpha: float, tol: float, max_iter: int, team: Team
) -> tuple[Array, float, int] | None:
    """The weights, the intercept and the steps; None if another method suits the table better."""
    X, rows, roots = as_rows(samples.X), read_only(samples.rows), samples.roots()
    work, y = stored_entries(X), samples.Y[rows, 0]
    ones, scores = roots * samples.fit_intercept / np.linalg.norm(roots), np.empty(len(rows))

    def combined(factors: Array, squared: bool = False) -> Array:
        def part(first: int, last: int) -> Array:
            out = np.zeros(X.shape[1])
            _add_rows(X, rows[first:last], factors[first:last], squared, out)
            return out

        return reduce(iadd, team.map_rows(part, len(rows), work, most=work // X.shape[1] // 4 + 1))

    def scored(weights: Array) -> Array:
        team.map_rows(lambda a, b: _score_rows(X, rows[a:b], weights, scores[a:b]), len(y), work)
        return scores

    def centred(vector: Array) -> Array:
        return np.asarray(vector - ones * ones.dot(vector))

    squares = combined(roots * roots, squared=True)
    n_used, target = np.count_nonzero(squares), centred((y - y[0] * samples.fit_intercept) * roots)
    if n_used < _COLUMNS_PER_ROW * len(y) or not squares.max() * n_used < _UNEVEN * squares.sum():
        return None
    require_in_range(samples.X, np.einsum("i,i", target, target))
    squared_norms(X, rows, 0, len(y), scores)
    inverse, baseline = 1 / (scores * roots * roots + alpha), target.dot(target) / 2
    residual, duals, direction, rho = target.copy(), 0 * y, 0 * y, 1.0
    for count in range(min(max_iter, _MOST_STEPS)):
        value = max(alpha * duals.dot(target) / 2, ROUNDING**2 * baseline)
        if residual.dot(residual) / 2 <= allowed_gaps(tol, value, 0.0, baseline)[0]:
            coef = combined(duals * roots)
            intercept = float(np.average(y - scored(coef), 0, roots**2))
            return coef, intercept * samples.fit_intercept, count
        scaled = centred(residual * inverse)
        rho, previous = scaled.dot(residual), rho
        direction = scaled + rho / previous * direction
        product = centred(scored(combined(direction * roots)) * roots) + alpha * direction
        length = rho / direction.dot(product)
        duals += length * direction
        residual -= length * product
    return None
