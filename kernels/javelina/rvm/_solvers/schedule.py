"""Which problems get a worker each (MultiClass), and which get every thread (MatOp).

After Dong and Tian's parallel relevance vector machine, which leaves their hybrid open. A problem's
threads are BLAS's or a team's. BLAS rounds differently on each thread count, which can lead a
sequential solver to another maximum; a team does not. A team also needs no plan, since workers
that have run out of problems join those that remain.
"""

import heapq
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.tasks import is_dispatching, run_tasks
from javelina.runtime.parallel.team import Team, thread_count
from javelina.rvm._gram.costs import MIN_THREADED_NS, THREAD_EFFICIENCY
from javelina.rvm._gram.products import Result
from javelina.rvm._solvers.problem import MIN_NOISE, Stopping


class Options(NamedTuple):
    name: str  # Messages call the estimator so.
    solver: str
    parallel: str
    stopping: Stopping
    n_jobs: int | None
    verbose: int
    min_noise: float = MIN_NOISE  # A regression's noise has at least this variance.

    @property
    def uses_team(self) -> bool:
        """Re-estimation is mostly large factorisations, which only BLAS's threads can divide."""
        return self.solver != "reestimate" and self.parallel in ("auto", "multiclass")


def threaded_count(descending_costs: Sequence[float], threads: int, workers: int) -> int:
    """How many of the costliest problems should have all the threads, one after the other."""
    speedup = 1 + THREAD_EFFICIENCY * (threads - 1)
    large = sum(cost >= MIN_THREADED_NS for cost in descending_costs)
    if workers == 1:
        return large if threads > 1 else 0

    def duration(count: int) -> float:
        loads = [0.0] * workers
        for cost in descending_costs[count:]:
            heapq.heapreplace(loads, loads[0] + cost)
        return sum(descending_costs[:count]) / speedup + max(loads)

    return min(range(min(large, workers) + 1), key=duration)


def solve_all(
    solve: Callable[[int, Team | None], Result], costs: list[float], options: Options, at_once: int
) -> list[Result]:
    """Memory allows `at_once` tasks. With none, as on ranks that share rows, this is MatOp."""
    parallel = options.parallel if at_once else "matop"
    uses_team, n_jobs = options.uses_team, options.n_jobs

    def solve_on(threads: int | None, problem: int) -> Result:
        with blas_threads(1 if uses_team else thread_count(threads)), Team(threads) as team:
            return solve(problem, team if uses_team else None)

    def solve_remotely(problem: int) -> Result:
        return solve_on(1 if parallel == "multiclass" else thread_count(n_jobs), problem)

    if is_dispatching():
        return run_tasks(solve_remotely, range(len(costs)), costs=costs, n_jobs=n_jobs)
    threads = thread_count(n_jobs)
    order = sorted(range(len(costs)), key=lambda problem: -costs[problem])
    count, may_join = len(costs) * (parallel == "matop"), uses_team and parallel == "auto"
    if parallel in ("auto", "hybrid") and not may_join:
        count = threaded_count(sorted(costs, reverse=True), threads, min(threads, at_once))

    with progress(len(costs), "problems", options.verbose * (len(costs) > 1)) as advance:

        def counted(threads: int | None, problem: int) -> Result:
            result = solve_on(threads, problem)
            advance()
            return result

        with blas_threads(1):
            alone = partial(counted, None if may_join else 1)
            small = run_tasks(alone, order[count:], n_jobs=n_jobs, most_at_once=at_once or 1)
        large = [counted(threads, problem) for problem in order[:count]]
    by_problem = dict(zip(order, large + small, strict=True))
    return [by_problem[problem] for problem in range(len(costs))]
