"""Float64 matrix products on the BLAS that also factors the Hessian.

Without a team, a product is one call, which BLAS may spread over its own threads. With a team, it
is cut by its shape alone, so it rounds in the same way on any number of threads.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from javelina._core.division import Processes
from javelina._ext.laplace import PART_WORK, Workers
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.team import Team, stop_if_cancelled

Result = TypeVar("Result")

_advance: ContextVar[Callable[[], object]] = ContextVar("javelina_rvm_steps", default=lambda: None)


@contextmanager
def counting_steps(verbose: int) -> Iterator[None]:
    """Show a bar that `end_step` moves, from any thread of this fit."""
    with progress(None, "steps", verbose) as advance:
        token = _advance.set(advance)
        try:
            yield
        finally:
            _advance.reset(token)


def end_step() -> None:
    """Between two pieces of work: move the bar, and stop if the fit has been interrupted."""
    stop_if_cancelled()
    _advance.get()()


def in_parts(
    team: Team | None, work: Callable[[int, int], Result], length: int, cost: float, most: int
) -> list[Result]:
    """Run `work(start, stop)` on at most `most` ranges: a power of two, which teams divide well."""
    if team is None or cost < 2 * PART_WORK:
        return [work(0, length)]
    count = 1 << (min(int(cost // PART_WORK), most).bit_length() - 1)
    return team.map_rows(work, length, cost, most=count)


def workers_of(
    team: Team | None, processes: Processes | None = None, max_whole: int | None = None
) -> Workers:
    """`processes` share the rows, and any Hessian of more than `max_whole` functions."""
    divide = None if team is None else partial(in_parts, team)
    arguments: tuple[Any, ...] = divide, end_step, processes, max_whole
    return Workers(*arguments)
