"""What a call would take on more cores than there are: a lower bound on its time.

The call is planned for P threads, and its tasks run one after another on this thread. Each is
timed, and the times are list-scheduled on P workers by the rules of `Team`, with the measured cost
of starting or waking each. What runs outside any task counts in full, and so does BLAS, which is
held to one thread. The call can be no shorter than the time for which it holds the GIL. Memory
bandwidth is left out.
"""

import ctypes
import heapq
import itertools
import signal
import time
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache, partial
from operator import length_hint
from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits

from bench.harness import timed
from javelina._ext.scheduler import Scheduler
from javelina.runtime.parallel.helpers import dismiss_idle
from javelina.runtime.parallel.team import Team, _seat, thread_budget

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


def sweep_seconds(block_seconds, n_threads, search_all, wake=0.0):
    """The length of PLSA's sweep: the real scheduler, on blocks that take the given times.

    Workers join `wake` seconds apart, and the time is counted from the last one's arrival.
    """
    scheduler = Scheduler(len(block_seconds), n_threads, search_all)
    last = max(n_threads - 2, 0)  # The caller begins with the last helper that it wakes.
    now, running, idle = 0.0, [(min(at - last, 0) * wake, at) for at in range(n_threads)], []
    while True:
        for worker in list(idle):
            if (block := scheduler.try_next(worker)) >= 0:
                idle.remove(worker)
                heapq.heappush(running, (now + block_seconds.flat[block], worker))
        if not running:
            return now
        now, worker = heapq.heappop(running)
        idle.insert(0, worker)


class Step(NamedTuple):
    """One use of a team. A trace lists such steps, and serial seconds or calls that give them."""

    size: int  # the team's own threads
    wanted: int  # the most that it can use
    n_lenders: int  # the teams above it whose idle threads it may borrow
    tasks: list  # a trace each


class _Recorder:
    """Stands in for the methods of `Team`, and traces what they are given."""

    def __init__(self):
        self._wake = worker_costs().wake
        self._trace, self._since = [], time.perf_counter()
        self._sweep = None  # PLSA's scheduler, whose workers start next

    def traced(self, task, seat):
        def seated():
            _seat.set(seat)
            self._since = time.perf_counter()
            return task()

        outer, self._trace = self._trace, []
        result = copy_context().run(seated)
        own, self._trace = [*self._trace, time.perf_counter() - self._since], outer
        return result, own

    def _step(self, team, wanted, tasks, may_borrow):
        self._trace.append(time.perf_counter() - self._since)
        above, sweep, self._sweep = _seat.get(), self._sweep, None
        workers = max(1, min(wanted, team.size))
        seats = team._seats(workers)
        ran = [self.traced(task, seats[min(at, workers - 1)]) for at, task in enumerate(tasks)]
        traces = [trace for _, trace in ran]
        if sweep is not None:  # the first worker has run all the blocks
            scheduler, search_all = sweep
            blocks = np.reshape(scheduler.block_seconds(), (scheduler.n_bands, -1))
            # It is worked out when the trace is played, lest it count as the call's own time.
            span = cache(partial(sweep_seconds, blocks, workers, search_all, self._wake))
            traces = [[sum(traces[0]) - blocks.sum(), span]] * workers
        wanted = min(wanted, team._n_jobs) if (team._n_jobs or 0) > 0 else wanted
        self._trace.append(Step(team.size, wanted, len(above.spare) * may_borrow, traces))
        self._since = time.perf_counter()
        return [result for result, _ in ran]

    def map(self, team, work, items, workers=None):
        if len(items) <= 1 and team._n_jobs in (None, -1):
            self._sweep = None
            return [work(item) for item in items]
        tasks = [partial(work, item) for item in items]
        return self._step(team, min(workers or len(items), len(items)), tasks, True)

    def drain(self, team, work, items, workers=None):
        """Each worker gets an equal share of the queue."""
        count = min(workers or team.size, team.size)
        tasks = [partial(work, at, iter(items[at::count])) for at in range(count)]
        return self._step(team, count, tasks, False)

    def each(self, team, work, workers=None):
        return self.drain(team, lambda worker, _: work(worker), (), workers)

    def scheduler(self, n_bands, n_workers, search_all):
        self._sweep = Scheduler(n_bands, n_workers, search_all), search_all
        return self._sweep[0]


def trace_of(call, n_threads):
    """The trace of `call`, whose estimators leave `n_jobs` at None, planned for `n_threads`."""
    recorder = _Recorder()
    with ExitStack() as stack:
        for name in ("map", "drain", "each"):
            method = getattr(recorder, name)
            stack.enter_context(patch.object(Team, name, lambda *a, m=method, **k: m(*a, **k)))
        stack.enter_context(patch("javelina.topics._em.step.Scheduler", recorder.scheduler))
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.enter_context(thread_budget(n_threads))
        return recorder.traced(call, _seat.get())[1]


class _Machine:
    """Plays a trace. A thread is a generator, which yields the seconds for which it is busy."""

    def __init__(self):
        self._costs = worker_costs()
        self._now, self._due, self._order = 0.0, [], itertools.count()
        self._n_asleep = 0  # a call finds no thread waiting

    def seconds(self, trace):
        self._resume(self._play(trace, []))
        while self._due:
            self._now, _, thread = heapq.heappop(self._due)
            self._resume(thread)
        return self._now

    def _resume(self, thread):
        wait = next(thread, None)
        if callable(wait):  # it joins its helpers, and the last of them resumes it
            wait(thread)
        elif wait is not None:
            heapq.heappush(self._due, (self._now + wait, next(self._order), thread))

    def _play(self, trace, lenders):
        for part in trace:
            if isinstance(part, Step):
                yield from self._step(part, lenders[: part.n_lenders])
            else:
                yield part() if callable(part) else part

    def _step(self, step, lenders):
        loans = []
        for lender in lenders:
            while lender and step.size + len(loans) < step.wanted:
                lender.pop()
                loans.append(lender)
        workers = max(1, min(step.wanted, step.size + len(loans)))
        share, rest = divmod(max(step.size, workers), workers)
        waiting, spare, busy, joining = iter(step.tasks), [], set(range(workers)), []

        def serve(worker):
            for task in waiting:
                yield from self._play(task, [spare, *lenders])
            spare.extend([None] * (share + (worker < rest)))
            busy.remove(worker)
            if joining and not busy:
                self._resume(joining.pop())

        n_woken = 0
        for worker in range(1, workers):
            if length_hint(waiting):
                yield self._costs.wake if self._n_asleep else self._costs.start
                self._n_asleep, n_woken = max(0, self._n_asleep - 1), n_woken + 1
            self._resume(serve(worker))
        yield from serve(0)
        if busy:
            yield joining.append
        self._n_asleep += n_woken
        for lender in loans:
            lender.append(None)


def played_seconds(trace):
    return _Machine().seconds(trace)


def replayed_seconds(call, n_threads):
    return played_seconds(trace_of(call, n_threads))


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


def gil_seconds(call, n_threads):
    """The time for which `call`, planned for `n_threads`, holds the GIL, by sampling."""
    sample, counts = _gil_sampler()

    def sampled():
        counts[:] = 0
        timer = signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
        try:
            elapsed.append(timed(call)[0])
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)

    handler, elapsed = signal.getsignal(signal.SIGALRM), []
    ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(sample.address))
    try:
        trace_of(sampled, n_threads)
    finally:
        signal.signal(signal.SIGALRM, handler)
    return elapsed[0] * counts[1] / max(counts.sum(), 1)
