"""The relevance vector machine's building blocks."""

import math
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._data.rows import Array
from javelina._data.structure import checked_matrix
from javelina._ext.laplace import Solver
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.team import thread_count
from javelina.rvm._coupling import coupled
from javelina.rvm._gram.kernel_matrix import Kernel, as_points, finish_rbf, kernel_values
from javelina.rvm._gram.products import workers_of
from javelina.rvm._solvers.problem import BERNOULLI

__all__ = ["couple_pairs", "logistic_posterior", "rbf_from_products_kernel", "rbf_matrix"]

rbf_from_products_kernel = finish_rbf


def _dense(X: Any, name: str) -> Array:
    matrix = checked_matrix(X, name, (np.float64,))
    if not isinstance(matrix, np.ndarray):
        raise ValueError(f"{name} must be a dense array.")
    return matrix


@public("javelina.ops")
def rbf_matrix(X: Any, Y: Any, gamma: float, *, n_jobs: int | None = None) -> Array:
    """exp(−γ‖x − y‖²) as float64, m × n, for `X` (m × d) and `Y` (n × d), dense or sparse.

    The product runs on up to `n_jobs` BLAS threads.
    """
    X, Y = checked_matrix(X, "X"), checked_matrix(Y, "Y")
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features and Y has {Y.shape[1]}.")
    if not 0 <= gamma < math.inf:
        raise ValueError(f"gamma must be finite and not negative, got {gamma!r}.")
    require_memory(8 * X.shape[0] * Y.shape[0], "This kernel matrix", "Pass X in blocks.")
    origin = None
    if isinstance(X, np.ndarray) and isinstance(Y, np.ndarray) and len(X):
        origin = X.mean(axis=0, dtype=np.float64)
    with blas_threads(thread_count(n_jobs)):
        spec = Kernel("rbf", float(gamma))
        return kernel_values(spec, as_points(X, origin), as_points(Y, origin))


@public("javelina.ops")
def logistic_posterior(
    design: Any, y: Any, alpha: Any, *, n_jobs: int | None = None
) -> tuple[Array, Array, float]:
    """The Laplace posterior of logistic regression under priors of precision `alpha`.

    `design` is dense, n × m; `y` holds n zeros and ones; `alpha` holds m positive numbers.
    Returns the mode (m), the covariance (m × m), both float64, and the log evidence.
    The Hessian is built and factored on up to `n_jobs` BLAS threads.
    """
    design = _dense(design, "design")
    require_memory(design.nbytes, "A transposed copy of design", "Use fewer rows.")
    basis = np.ascontiguousarray(design.T)
    target, alpha = np.ascontiguousarray(y, np.float64), np.ascontiguousarray(alpha, np.float64)
    if target.shape != basis.shape[1:] or not target.size or not np.isin(target, (0, 1)).all():
        raise ValueError("y must hold a 0 or a 1 for each row of design, which needs a row.")
    if alpha.shape != basis.shape[:1] or not ((alpha > 0) & (alpha < np.inf)).all():
        raise ValueError("alpha must hold a positive, finite number for each column of design.")
    needed = 24 * len(alpha) ** 2 + basis.nbytes + 64 * len(target)
    require_memory(needed, "This posterior", "Use fewer rows or columns.")
    with blas_threads(thread_count(n_jobs)):
        solver = Solver(target, np.ones(len(target)), BERNOULLI, workers_of(None))
        solver.start_at(basis, alpha, np.zeros(len(alpha)), 1e-16)
        return solver.weights, solver.covariance, solver.log_evidence


@public("javelina.ops")
def couple_pairs(log_odds: Any, n_classes: int) -> Array:
    """Class probabilities (rows × classes, float64) from pairwise log-odds (rows × pairs).

    Pairs are in the order (0, 1), (0, 2), …, (1, 2), …; a positive value favours the second
    class.
    """
    return coupled(_dense(log_odds, "log_odds"), check_integer(n_classes, "n_classes", 2))
