"""The thread team: serial nogil kernels on Python threads that one call has to itself.

A team that is opened inside another team's work gets that worker's part of the threads, and stops
when the outer one does. Workers that have run out of items lend their threads to such teams.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from numbers import Integral
from operator import length_hint
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, TypeVar

from javelina.runtime.limits import usable_cores
from javelina.runtime.parallel.helpers import Helper, dismiss_idle

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in multiply-adds on data that streams from memory.
INLINE_WORK = 400_000  # Less work does not pay for waking a thread.
SHARD_WORK = 20_000_000  # This takes about 10 ms, so Ctrl-C is prompt.
_FEW_SHARDS = 16  # So many balance the load, as soon as each is worth a thread.
_MANY_SHARDS = 128  # So many serve many cores, once each is worth several threads.


class Cancelled(BaseException):
    """Unwinds a worker whose team has failed. It never reaches the caller of the team."""


class _Seat(NamedTuple):
    """What a worker inherits from the teams above it."""

    budget: int | None = None  # The worker may use so many threads.
    assured: int | None = None  # Any worker in its place would have got at least so many.
    failures: tuple[list[BaseException], ...] = ()
    spare: tuple[list[None], ...] = ()  # Each idle thread of a team above has an element here.


_OUTSIDE = _Seat()
_seat: ContextVar[_Seat] = ContextVar("javelina_seat", default=_OUTSIDE)


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`, within the budget of the team that the caller works for."""
    check_n_jobs(n_jobs)
    budget = _seat.get().budget
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs) if budget is None else min(int(n_jobs), budget)
    if budget is not None:
        return budget if n_jobs is None else max(1, budget + 1 + int(n_jobs))
    cores = usable_cores()
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    outermost_level = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    asked = int(outermost_level) if outermost_level.isdecimal() else 0
    return min(cores, asked) if asked else 1 if _is_pool_worker() else cores


def assured_threads(n_jobs: int | None) -> int:
    """A count that a method may be chosen by: it is the same whichever worker took the task."""
    threads = thread_count(n_jobs)
    return min(threads, _seat.get().assured or threads)


def _is_pool_worker() -> bool:
    """joblib's threading and multiprocessing workers are not told their part of the cores."""
    parallel = sys.modules.get("joblib.parallel")
    return parallel is not None and bool(parallel.get_active_backend()[0].nesting_level)


@contextmanager
def thread_budget(threads: int) -> Iterator[None]:
    """Cap every team opened in this block, as a cluster node's ranks must."""
    token = _seat.set(_seat.get()._replace(budget=thread_count(max(1, threads)), spare=()))
    try:
        yield
    finally:
        _seat.reset(token)


def stop_if_cancelled() -> None:
    """Leave the current task if its team has failed. Loops that use no team call this."""
    if any(_seat.get().failures):
        raise Cancelled


def shard_ranges(n_rows: int, work: float, *, most: int | None = None) -> list[tuple[int, int]]:
    """Cut rows into ranges by the job's size alone, so that sums ignore the thread count."""
    count = int(work // INLINE_WORK)
    if count > _FEW_SHARDS:  # A power of two divides evenly among the usual numbers of cores.
        many = min(1 << count.bit_length() - 4, _MANY_SHARDS)
        count = max(_FEW_SHARDS, many, int(work // SHARD_WORK))
    count = max(1, min(count, n_rows, n_rows if most is None else most))
    return list(itertools.pairwise(n_rows * shard // count for shard in range(count + 1)))


class Team:
    """The caller and up to `size - 1` helper threads, hired when first needed.

    Use it as a context manager. The first error in any worker, Ctrl-C included, stops the
    others at their next item and is raised in the caller.
    """

    def __init__(self, n_jobs: int | None) -> None:
        check_n_jobs(n_jobs)
        self._n_jobs = n_jobs
        self._size: int | None = None
        self._helpers: list[Helper] = []

    @property
    def size(self) -> int:
        # Not `cached_property`: on Python 3.11 a fork can catch its class-wide lock held.
        if self._size is None:
            self._size = thread_count(self._n_jobs)
        return self._size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        while self._helpers:
            self._helpers.pop().release()
        if error_type is not None:  # A failed call leaves no thread behind.
            dismiss_idle()

    def each(self, work: Callable[[int], Result], workers: int | None = None) -> list[Result]:
        """Run `work(worker)` on `workers` threads at once (by default, on the whole team)."""
        size = self.size
        return self._step(work, size if workers is None else max(1, min(workers, size)))

    def _seats(self, workers: int) -> list[_Seat]:
        """Each worker's seat. They share one new list of failures and one of spare threads."""
        above, (share, rest) = _seat.get(), divmod(max(self.size, workers), workers)
        assured = max(1, min(self.size, above.assured or self.size) // workers)
        # A count that the caller has set caps what inner teams may borrow too.
        lenders = above.spare if self._n_jobs in (None, -1) else ()
        inherited: tuple[Any, ...] = assured, ([], *above.failures), ([], *lenders)
        return [_Seat(share + 1, *inherited)] * rest + [_Seat(share, *inherited)] * (workers - rest)

    def _step(
        self, work: Callable[[int], Result], workers: int, waiting: Iterator[int] | None = None
    ) -> list[Result]:
        """Once the queue `waiting` is empty, no further helper is woken."""
        stop_if_cancelled()
        seats = self._seats(workers)
        failures, spare = seats[0].failures[0], seats[0].spare[0]
        results: dict[int, Result] = {}
        unfinished = set(range(workers))
        finished: SimpleQueue[None] = SimpleQueue()
        is_abandoned = False

        def serve(worker: int) -> None:
            try:
                _seat.set(seats[worker])
                if not is_abandoned:  # A thread whose start was interrupted is not joined.
                    results[worker] = work(worker)
                spare.extend([None] * (seats[worker].budget or 1))
            except BaseException as error:
                failures.append(error)
            finally:
                unfinished.remove(worker)
                if not unfinished:  # Only the last worker wakes the caller.
                    finished.put(None)

        try:
            for worker in range(1, workers):
                if not length_hint(waiting, 1):
                    copy_context().run(serve, worker)  # It finds no item, and lends its threads.
                    continue
                if worker > len(self._helpers):
                    self._helpers.append(Helper.hire())
                self._helpers[worker - 1].run(partial(copy_context().run, serve, worker))
            copy_context().run(serve, 0)
            finished.get()
        except BaseException as error:
            failures.append(error)
            is_abandoned = True
            while self._helpers:  # No helper may still write into the caller's buffers.
                self._helpers.pop().dismiss()
        if failures:
            try:
                raise _most_telling(failures)
            finally:
                failures.clear()  # A cycle through the traceback would keep the job's arrays.
        return [results[worker] for worker in range(workers)]

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], *, workers: int | None = None
    ) -> list[Result]:
        """Hand the items, in order, to whichever worker is idle. Results keep that order."""
        if len(items) <= 1 and self._n_jobs in (None, -1):  # An inner team needs no cap.
            stop_if_cancelled()
            return [work(item) for item in items]
        results: dict[int, Result] = {}
        waiting = iter(range(len(items)))

        def take(worker: int) -> None:
            for index in waiting:
                stop_if_cancelled()
                results[index] = work(items[index])

        wanted = len(items) if workers is None else min(workers, len(items))
        loans = self._borrow(wanted)
        try:
            self._step(take, max(1, min(wanted, self.size + len(loans))), waiting)
        finally:
            for spare in loans:
                spare.append(None)
        return [results[index] for index in range(len(items))]

    def _borrow(self, wanted: int) -> list[list[None]]:
        """Take idle threads of the teams above, to make up `wanted`. Returns each one's lender."""
        n_jobs, loans = self._n_jobs or -1, list[list[None]]()
        most = min(wanted, n_jobs) if n_jobs > 0 else wanted * (n_jobs == -1)
        for spare in _seat.get().spare:
            with suppress(IndexError):
                while spare and self.size + len(loans) < most:
                    spare.pop()
                    loans.append(spare)
        return loans

    def drain(
        self,
        work: Callable[[int, Iterator[Item]], Result],
        items: Sequence[Item],
        workers: int | None = None,
    ) -> list[Result]:
        """Run `work(worker, waiting)` on each worker. They take the items from one queue."""
        waiting = iter(items)
        return self.each(lambda worker: work(worker, waiting), workers)

    def map_rows(
        self,
        work: Callable[[int, int], Result],
        n_rows: int,
        total_work: float,
        *,
        most: int | None = None,
    ) -> list[Result]:
        """Run `work(start, stop)` over `shard_ranges`. A small job runs inline."""
        return self.map(lambda rows: work(*rows), shard_ranges(n_rows, total_work, most=most))


def _most_telling(failures: list[BaseException]) -> BaseException:
    """Ctrl-C first, then the earliest real error."""
    return min(
        failures, key=lambda e: (isinstance(e, Cancelled), not isinstance(e, KeyboardInterrupt))
    )
