"""Solving a short, wide, dense table on its principal axes, where the L2 penalty is the same.

Nearly all its rows curve the loss, and on those axes their Hessian is close to diagonal. The axes
come from the rows' products, or from a singular value decomposition if those would lose digits.
"""

import math

import numpy as np

from javelina._data.rows import is_dense, read_only
from javelina.linear import _costs
from javelina.linear._exact.problem import Control, Problem, Solver, State
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads

# Each limit keeps one call of LAPACK, which Ctrl-C cannot cut short, to a second or two.
_MOST_ROWS = 2000
_LARGEST_SVD = 4e9  # rows² × features
_WIDEST_SPECTRUM = 1e11  # Beyond it, the largest axis rounds away the usual ones.
_ROUNDING = 1e-15  # Rounding moves the rows' products by this part of their trace.


def cost(problem: Problem) -> float:
    """Of solving on the axes, in nanoseconds; infinite if they do not suit the problem."""
    X, n_rows = problem.block.X, len(problem.norms)
    if not is_dense(X) or n_rows >= min(X.shape[1], _MOST_ROWS) or len(problem.masks):
        return math.inf
    finding = n_rows**2 * (_costs.GRAM_ENTRY * X.shape[1] + _costs.EIGENVECTORS * n_rows)
    return float(_costs.LONE_PROBLEM + finding)


def solve(solver: Solver, problem: Problem, state: State, control: Control) -> bool:
    """Run `solver` on the axes. Returns False, with nothing done, if they cannot be found."""
    X, rows, every = np.asarray(problem.block.X), problem.block.rows, np.arange(len(problem.norms))
    noise = _ROUNDING * problem.norms.sum() + 1e-300
    by_products = noise * problem.hessian * problem.mean_cost < control.tol
    if not by_products and len(rows) ** 2 * X.shape[1] > _LARGEST_SVD:
        return False
    is_in_order = np.array_equal(rows, every)
    copies = (not is_in_order) + (X.dtype != np.float64) + 3 * (not by_products)
    needed = 8 * len(rows) * (copies * X.shape[1] + 5 * len(rows))
    require_memory(needed, "Turning X to its principal axes", "Drop rare features, or use SGD.")
    with blas_threads(1):
        table = (X[: len(rows)] if is_in_order else X[rows]).astype(np.float64, copy=False)
        if by_products:
            squares, left = np.linalg.eigh(table @ table.T)
            sizes = np.sqrt(np.maximum(squares, noise))
            mix = left / sizes  # The axes are `mix.T @ table`.
        else:
            left, sizes, table = np.linalg.svd(table, full_matrices=False)
            mix = np.eye(len(rows))
            if not sizes[0] < _WIDEST_SPECTRUM * sizes[len(rows) // 2]:
                return False
        turned = np.ascontiguousarray(np.multiply(left, sizes, out=left))
        block = problem.block._replace(X=read_only(turned), rows=read_only(every))
        state.weights = np.hstack([mix.T @ (table @ state.weights[:, :-1]), state.weights[:, -1:]])
        solver(problem._replace(block=block), state, control)
        state.weights = np.hstack([table.T @ (mix @ state.weights[:, :-1]), state.weights[:, -1:]])
    return True
