"""Sequential maximisation of the log evidence, log ∫ p(t | w) N(w | 0, A⁻¹) dw, over A = diag(α).

After Tipping and Faul, "Fast Marginal Likelihood Maximisation for Sparse Bayesian Models": add,
re-estimate or delete one basis function at a time. The moves are compiled, in `_ext.laplace`. Here
it is chosen where they start.
"""

import numpy as np

from javelina._data.rows import Array
from javelina.rvm._solvers.problem import RvmProblem, Solution, Stopping

FULL_BASIS_ROWS = 2048  # Up to here, every row is a candidate at once.
_WARM_START_ITERATIONS = 10
_MIN_SAMPLE = 40
_ROWS_PER_SAMPLED_FUNCTION = 12


def cells_per_row(n_candidates: int, n_vectors: int) -> int:
    """The candidates, the working set, two posteriors and a scratch copy."""
    return n_candidates + min(5 * n_vectors, 4 * n_candidates)


def maximise(problem: RvmProblem, basis: Array, start: Solution, stopping: Stopping) -> Solution:
    """Improve a solution whose functions are positions in `basis` (functions × rows)."""
    active, solver, n_iter, _ = start
    rounds, converged = solver.maximise(
        basis, active, stopping.max_vectors + 1, stopping.max_iter - n_iter, stopping.tol
    )
    return Solution(solver.functions, solver, n_iter + rounds, converged)


def reestimated(
    problem: RvmProblem, basis: Array, functions: Array, fresh: Array, stopping: Stopping
) -> Solution:
    """A start: what survives a short re-estimation of these functions and some `fresh` ones."""
    fresh = fresh[: stopping.max_vectors + 1 - len(functions)]
    sample, solver = np.union1d(functions, fresh) if len(functions) else fresh, problem.solver()
    solver.reestimate(basis.take(sample, 0), len(sample), _WARM_START_ITERATIONS, stopping.tol)
    return Solution(sample[solver.functions], solver, 0, False)


def solve_from_nothing(problem: RvmProblem, stopping: Stopping) -> Solution:
    start = Solution(np.empty(0, np.int64), problem.solver(), 0, False)
    return maximise(problem, problem.evaluate(), start, stopping)


def solve_from_sample(problem: RvmProblem, stopping: Stopping) -> Solution:
    """Start from a few rounds of re-estimation on a sample, which finds what helps in pairs.

    Its survivors then meet a second sample in the same way. That gains more evidence than one
    sample of twice the size, in less time.
    """
    basis, order, n_rows = problem.evaluate(), problem.shuffled_functions(), len(problem.centres)
    size = min(max(_MIN_SAMPLE, n_rows // _ROWS_PER_SAMPLED_FUNCTION), 1 + n_rows // 3)
    first = reestimated(problem, basis, order[:0], order[:size], stopping)
    fresh = np.append(n_rows, order[size : 2 * size])
    second = reestimated(problem, basis, first.functions, fresh, stopping)
    return maximise(problem, basis, second, stopping)
