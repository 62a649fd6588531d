"""Which problems get a worker each (MultiClass), and which get every thread (MatOp).

After Dong and Tian's parallel relevance vector machine, which leaves their hybrid open. A problem's
threads are BLAS's or a team's. BLAS rounds differently on each thread count, which can lead a
sequential solver to another maximum; a team does not. A team also needs no plan, since workers
that have run out of problems join those that remain.
"""

import heapq
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.tasks import is_dispatching, run_tasks
from javelina.runtime.parallel.team import Team, thread_count
from javelina.rvm._gram.costs import MIN_THREADED_NS, THREAD_EFFICIENCY

Result = TypeVar("Result")


def _makespan(costs: Sequence[float], workers: int) -> float:
    loads = [0.0] * workers
    for cost in costs:
        heapq.heapreplace(loads, loads[0] + cost)
    return max(loads)


def threaded_count(descending_costs: Sequence[float], threads: int, workers: int) -> int:
    """How many of the costliest problems should have all the threads, one after the other."""
    speedup = 1 + THREAD_EFFICIENCY * (threads - 1)
    large = sum(cost >= MIN_THREADED_NS for cost in descending_costs)
    if workers == 1:
        return large if threads > 1 else 0

    def duration(count: int) -> float:
        threaded, tasks = descending_costs[:count], descending_costs[count:]
        return sum(threaded) / speedup + _makespan(tasks, workers)

    return min(range(min(large, workers) + 1), key=duration)


def solve_all(
    solve: Callable[[int, Team | None], Result],
    costs: Sequence[float],
    *,
    parallel: str,
    uses_team: bool,
    n_jobs: int | None,
    most_at_once: int,
    verbose: int,
) -> list[Result]:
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
    if may_join:  # problems that exceed a worker's share begin with the threads that are left over
        share = sum(costs) / threads
        n_large = min(sum(cost > share for cost in costs), threads // 4)
        most_at_once = min(most_at_once, threads - n_large)
    elif parallel in ("auto", "hybrid"):
        count = threaded_count(sorted(costs, reverse=True), threads, min(threads, most_at_once))

    with progress(len(costs), "problems", verbose * (len(costs) > 1)) as advance:

        def counted(threads: int | None, problem: int) -> Result:
            result = solve_on(threads, problem)
            advance()
            return result

        with blas_threads(1):
            alone = partial(counted, None if may_join else 1)
            small = run_tasks(alone, order[count:], n_jobs=n_jobs, most_at_once=most_at_once)
        large = [counted(threads, problem) for problem in order[:count]]
    by_problem = dict(zip(order, large + small, strict=True))
    return [by_problem[problem] for problem in range(len(costs))]
