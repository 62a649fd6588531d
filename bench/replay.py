"""What a call would take on more cores than there are: a lower bound on its time.

The call is planned for P threads, and its tasks run one after another on this thread. Each is
timed, and the times are list-scheduled on P workers, with the measured cost of starting or waking
each. What runs outside any task counts in full, and so does BLAS, which is held to one thread. The
call can be no shorter than the time for which it holds the GIL. Memory bandwidth is left out.
"""

import ctypes
import heapq
import signal
import time
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits

from javelina._ext.scheduler import Scheduler
from javelina.runtime.parallel.helpers import dismiss_idle
from javelina.runtime.parallel.team import Team, thread_budget

_SAMPLE_SECONDS = 2e-4


class WorkerCosts(NamedTuple):
    """Seconds that each further worker adds to a step which has nothing to do."""

    start: float
    wake: float


@cache
def worker_costs(n_threads=8, rounds=50):
    def step():
        began = time.perf_counter()
        with Team(n_threads) as team:
            team.each(abs)
        return time.perf_counter() - began

    steps = []
    for _ in range(rounds):
        dismiss_idle()
        steps.append((step(), step()))
    return WorkerCosts(*(np.median(steps, axis=0) / (n_threads - 1)).tolist())


def sweep_seconds(block_seconds, n_threads, search_all):
    """The length of PLSA's sweep: the real scheduler, on blocks that take the given times."""
    scheduler = Scheduler(len(block_seconds), n_threads, search_all)
    now, running, idle = 0.0, [], list(range(n_threads))
    while True:
        for worker in list(idle):
            if (block := scheduler.try_next(worker)) >= 0:
                idle.remove(worker)
                heapq.heappush(running, (now + block_seconds.flat[block], worker))
        if not running:
            return now
        now, worker = heapq.heappop(running)
        idle.insert(0, worker)


class _Replay:
    """Stands in for the methods of `Team`, and keeps the clock of the imagined machine."""

    def __init__(self):
        self._costs = worker_costs()
        self._saved = 0.0
        self._n_started = 1  # a call finds no thread waiting
        self._sweep = None  # PLSA's scheduler, whose workers start next

    def now(self):
        return time.perf_counter() - self._saved

    def _timed(self, budget, work, *arguments):
        def seated():
            with thread_budget(budget):
                return work(*arguments)

        began = self.now()
        return copy_context().run(seated), self.now() - began

    def _ready_times(self, team, workers):
        """The caller rouses its helpers one by one, and then begins its own share."""
        workers = team.size if workers is None else max(1, min(workers, team.size))
        running, self._n_started = self._n_started, max(self._n_started, workers)
        costs = [self._costs.wake if at < running else self._costs.start for at in range(workers)]
        return np.roll(np.cumsum([*costs[1:], 0]), 1).tolist()

    def _schedule(self, team, workers, tasks):
        """Give each `task(worker)` to the worker that is idle first."""
        began, ready = self.now(), self._ready_times(team, workers)
        share, spare = divmod(team.size, len(ready))
        sweep, self._sweep = self._sweep, None
        results = []
        for task in tasks(len(ready)):
            worker = ready.index(min(ready))
            result, seconds = self._timed(share + (worker < spare), task)
            ready[worker] += seconds
            results.append(result)
        span = max(ready)
        if sweep is not None:  # the first worker has run all the blocks
            scheduler, search_all = sweep
            blocks = np.reshape(scheduler.block_seconds(), (scheduler.n_bands, -1))
            span += sweep_seconds(blocks, len(ready), search_all) - blocks.sum()
        self._saved += self.now() - began - span
        return results

    def map(self, team, work, items, workers=None):
        if len(items) <= 1 and team._n_jobs in (None, -1):
            self._sweep = None
            return [work(item) for item in items]
        tasks = [lambda item=item: work(item) for item in items]
        return self._schedule(team, min(workers or len(items), len(items)), lambda _: tasks)

    def drain(self, team, work, items, workers=None):
        """Each worker gets an equal share of the queue."""

        def tasks(count):
            return [lambda at=at: work(at, iter(items[at::count])) for at in range(count)]

        return self._schedule(team, workers, tasks)

    def each(self, team, work, workers=None):
        return self.drain(team, lambda worker, _: work(worker), (), workers)

    def scheduler(self, n_bands, n_workers, search_all):
        self._sweep = Scheduler(n_bands, n_workers, search_all), search_all
        return self._sweep[0]


def replayed_seconds(call, n_threads):
    """The time of `call`, whose estimators leave `n_jobs` at None, on `n_threads` cores."""
    replay = _Replay()
    with ExitStack() as stack:
        for name in ("map", "drain", "each"):
            method = getattr(replay, name)
            stack.enter_context(patch.object(Team, name, lambda *a, m=method, **k: m(*a, **k)))
        stack.enter_context(patch("javelina.topics._em.step.Scheduler", replay.scheduler))
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.enter_context(thread_budget(n_threads))
        began = replay.now()
        call()
        return replay.now() - began


@intrinsic
def _as_pointer(typing_context, address):
    pointer = numba.types.CPointer(numba.int64)

    def generate(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address), generate


@cache
def _gil_sampler():
    """A signal handler that counts its calls without the GIL and with it, and those two counts."""
    counts = np.zeros(2, np.int64)
    address = counts.ctypes.data
    holds_gil = numba.types.ExternalFunction("PyGILState_Check", numba.int32())

    @numba.cfunc(numba.void(numba.int32))
    def sample(signal_number):
        _as_pointer(address)[holds_gil()] += 1

    return sample, counts


def gil_share(call, n_threads):
    """The part of its tasks' and its own time for which `call` holds the GIL, by sampling."""
    sample, counts = _gil_sampler()
    counts[:] = 0
    handler = signal.getsignal(signal.SIGALRM)
    ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(sample.address))
    timer = signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    try:
        replayed_seconds(call, n_threads)
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
    return counts[1] / max(counts.sum(), 1)
