"""The one executor of independent tasks: labels, class pairs, ensemble members, folds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from javelina.runtime.parallel.blas import blas_threads, thread_local_limit
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.team import Team, thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Takes the work, the tasks (longest first) and `n_jobs`; returns results in the tasks' order.
Dispatcher = Callable[[Callable[[Any], Any], list[Any], int | None], list[Any]]

_dispatcher: ContextVar[Dispatcher | None] = ContextVar("javelina_dispatcher", default=None)


@contextmanager
def dispatching(dispatcher: Dispatcher | None) -> Iterator[None]:
    """Send the outermost task lists of this block to a cluster instead of to threads."""
    token = _dispatcher.set(dispatcher)
    try:
        yield
    finally:
        _dispatcher.reset(token)


def is_dispatching() -> bool:
    return _dispatcher.get() is not None


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    costs: Sequence[float] | None = None,
    n_jobs: int | None = None,
    most_at_once: int | None = None,
    uses_blas: bool = True,
    verbose: int = 0,
    label: str = "tasks",
) -> list[Result]:
    """Run `work(task)` for each task, costliest first, and return results in the given order.

    A task may run on another machine, so it returns its result and writes to nothing shared.
    `most_at_once` bounds memory; the threads that it leaves over go to teams inside the tasks.
    With `uses_blas`, BLAS runs on one thread for as long as several tasks may run at once.
    """
    order = list(range(len(tasks)))
    if costs is not None:
        order.sort(key=lambda index: -costs[index])
    queue = [tasks[index] for index in order]

    def run(task: Task) -> Result:
        with thread_local_limit(1) if uses_blas and len(queue) > 1 else nullcontext():
            result = work(task)
        advance()
        return result

    if (dispatcher := _dispatcher.get()) is not None:
        with dispatching(None):
            results = dispatcher(work, queue, n_jobs)
    else:
        guard = blas_threads(1 if len(queue) > 1 else thread_count(n_jobs)) if uses_blas else None
        bar = progress(len(queue), label, verbose)
        with bar as advance, guard or nullcontext(), Team(n_jobs) as team:
            results = team.map(run, queue, workers=most_at_once)
    by_index = dict(zip(order, results, strict=True))
    return [by_index[index] for index in range(len(tasks))]
