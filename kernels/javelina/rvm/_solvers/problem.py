"""One binary or regression problem, and what a solver makes of it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from javelina._core.division import Processes
from javelina._data.rows import Array, read_only
from javelina._ext.laplace import Solver
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.products import workers_of

# A likelihood is known by the precision of its noise.
BERNOULLI = 0.0  # It stands for P(t = 1) = σ(y).
GAUSSIAN = 10.0  # In t ~ N(y, σ²), a fit starts with σ² at a tenth of its target's variance.
MIN_NOISE = 1e-6  # The compiled solvers take σ² no lower.
SAMPLE_SIZE = 256  # So many functions stand for all.
_FINAL_TOLERANCE = 1e-12  # The last mode is found to so many nats.


class RvmProblem(NamedTuple):
    """Basis function `i` is the kernel at `centres[i]`; function `len(centres)` is the bias."""

    centres: Array  # They are training rows, by default the problem's own.
    target: Array
    weights: Array  # Each is positive, and multiplies its row's log-likelihood.
    precision: float  # A solver starts from it.
    evaluate: Callable[[], Array]  # It gives all functions × the own rows.
    team: Team | None  # It divides the products. Without one, BLAS's threads may.
    processes: Processes | None  # They share the rows, so collective calls must come in one order.
    own: Array | slice  # This process works on these rows.

    def solver(self, max_whole: int | None = None) -> Solver:
        """At the model with no basis function. The processes spread a Hessian above `max_whole`."""
        workers = workers_of(self.team, self.processes, max_whole)
        return Solver(self.target[self.own], self.weights[self.own], self.precision, workers)

    def shuffled_functions(self) -> Array:
        """The bias, then the centres in an order that owes nothing to the user's."""
        return _order(len(self.centres))


@lru_cache(maxsize=32)  # Seeding a generator would show in a small problem.
def _order(n_rows: int) -> Array:
    return read_only(np.append(n_rows, np.random.default_rng(0).permutation(n_rows)))


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    max_vectors: int


class Solution(NamedTuple):
    functions: Array  # The solver's functions have these numbers in the problem.
    solver: Solver
    n_iter: int
    converged: bool


class SparseModel(NamedTuple):
    """`weights`, `alpha` and `covariance` end with the bias. An unused one has an infinite α."""

    rows: Array
    weights: Array
    alpha: Array
    covariance: Array
    precision: float  # It is the noise's.
    log_evidence: float
    mean_square: float  # It is taken over the model's outputs.
    n_iter: int
    converged: bool

    def outputs(self, values: Array) -> Array:
        """From the kernel's values, this model's vectors × rows."""
        return np.asarray(self.weights[:-1] @ values + self.weights[-1])

    def scaled(self, factor: float, total_weight: float) -> "SparseModel":
        """The model of a real target times `factor`."""
        return self._replace(
            weights=self.weights * factor,
            alpha=self.alpha / factor**2,
            covariance=self.covariance * factor**2,
            precision=self.precision / factor**2,
            log_evidence=self.log_evidence - total_weight * math.log(factor),
            mean_square=self.mean_square * factor**2,
        )


def finish(problem: RvmProblem, solution: Solution) -> SparseModel:
    """Solvers leave the mode inexact, and the functions in no order."""
    functions, solver, n_iter, converged = solution
    rows, processes = problem.centres, problem.processes
    solver.refine(_FINAL_TOLERANCE)
    is_vector = functions < len(rows)
    numbers = np.where(is_vector, rows.take(functions, mode="clip"), np.iinfo(rows.dtype).max)
    order = numbers.argsort()
    size, n_vectors = len(order), np.count_nonzero(is_vector)
    weights, alpha = np.zeros(n_vectors + 1), np.full(n_vectors + 1, np.inf)
    covariance = np.zeros((n_vectors + 1, n_vectors + 1))
    weights[:size] = solver.weights[order]
    alpha[:size] = solver.alpha[order]
    covariance[:size, :size] = solver.covariance[order[:, None], order]
    squares = float(np.square(solver.outputs).sum())
    if processes is not None:
        parts = processes.gather("comparing models", (squares, weights))
        if not all(np.array_equal(weights, theirs, equal_nan=True) for _, theirs in parts):
            raise RuntimeError("The ranks round differently, and have reached different models.")
        squares = sum(theirs for theirs, _ in parts)
    return SparseModel(
        numbers[order[:n_vectors]],
        weights,
        alpha,
        covariance,
        solver.precision,
        solver.log_evidence,
        squares / max(len(problem.target), 1),
        n_iter,
        converged,
    )
