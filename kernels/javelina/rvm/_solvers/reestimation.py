"""Tipping's solver: start from every function, re-estimate all α at once, and prune."""

from javelina.rvm._solvers.problem import SAMPLE_SIZE, RvmProblem, Solution, Stopping

MAX_WHOLE_HESSIAN = 512  # With fewer functions, messages cost more than shared factoring gains.


def solve_by_reestimation(problem: RvmProblem, stopping: Stopping) -> Solution:
    order, solver = problem.shuffled_functions(), problem.solver(MAX_WHOLE_HESSIAN)
    basis = problem.evaluate()[order]
    n_iter, converged = solver.reestimate(basis, min(SAMPLE_SIZE, len(order)), *stopping[:2])
    return Solution(order[solver.functions], solver, n_iter, converged)


def reestimation_bytes(n_rows: int, n_own: int, n_processes: int) -> int:
    """Of one process: its rows of the basis, and its parts of the Gram matrix and the factor."""
    return 8 * n_rows * (n_own + 2 * n_rows // n_processes)
