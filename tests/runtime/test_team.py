import gc
import signal
import threading
import time
import weakref
from contextlib import nullcontext

import numpy as np
import pytest

from javelina.runtime.parallel.helpers import Helper, dismiss_idle
from javelina.runtime.parallel.team import (
    INLINE_WORK,
    SHARD_WORK,
    Team,
    _seat,
    assured_threads,
    shard_ranges,
    stop_if_cancelled,
    thread_budget,
    thread_count,
)
from tests.host import PATIENCE, in_forked_child, our_threads


def until_cancelled():
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        stop_if_cancelled()
        time.sleep(0.001)
    pytest.exit("a worker was never cancelled")  # an ordinary failure would lose to the first error


@pytest.mark.parametrize(
    ("n_jobs", "omp", "threads"),
    [
        (None, "", 8),
        (None, "3", 3),
        (None, " 3,2", 3),
        (None, "64", 8),
        (None, "0", 8),
        (None, "many", 8),
        (-1, "3", 8),
        (-2, "", 7),
        (-100, "", 1),
        (20, "3", 20),
        (np.int8(2), "", 2),
    ],
)
def test_n_jobs_on_eight_cores(monkeypatch, n_jobs, omp, threads):
    monkeypatch.setattr("javelina.runtime.parallel.team.usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert thread_count(n_jobs) == threads


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_n_jobs_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        Team(n_jobs)


def test_a_budget_caps_every_count_and_cannot_be_raised_from_inside():
    with thread_budget(3):
        assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 2, 9)] == [3, 3, 2, 2, 3]
        with thread_budget(50):
            assert thread_count(None) == 3
    assert thread_count(9) == 9


def test_workers_run_at_once_and_are_let_go_with_the_team():
    meeting = threading.Barrier(4, timeout=PATIENCE)

    def work(worker):
        meeting.wait()
        return threading.current_thread()

    with Team(4) as team:
        first, second = team.each(work), team.each(work)
    assert first == second
    assert first[0] is threading.current_thread()
    assert len(set(first)) == 4
    assert not our_threads()


def test_each_item_runs_once_and_results_keep_their_order():
    seen = []
    with Team(5) as team:
        assert team.map(lambda item: seen.append(item) or -item, range(999)) == [
            *range(0, -999, -1)
        ]
        assert team.map(seen.append, []) == []
    assert sorted(seen) == [*range(999)]


def test_no_helper_is_woken_for_an_empty_queue(monkeypatch):
    jobs = []
    monkeypatch.setattr(Helper, "run", lambda helper, job: jobs.append(job) or job())
    with Team(8) as team:
        assert team.map(abs, range(-8, 0)) == [*range(8, 0, -1)]
    assert len(jobs) == 1  # The first helper ran at once, and took every item.


def threads_of_a_team(size):
    with Team(size) as team:
        return team.each(lambda _: threading.current_thread())[1:]


def test_the_next_team_wakes_the_same_threads(monkeypatch):
    monkeypatch.setattr("javelina.runtime.parallel.helpers.IDLE_SECONDS", PATIENCE)
    dismiss_idle()
    assert threads_of_a_team(4) == threads_of_a_team(4)
    assert not our_threads()


def test_idle_threads_end_by_themselves():
    for thread in threads_of_a_team(4):
        thread.join(PATIENCE)
        assert not thread.is_alive()


def test_a_thread_that_is_hired_as_it_would_end_does_its_job(monkeypatch):
    monkeypatch.setattr("javelina.runtime.parallel.helpers.IDLE_SECONDS", 1e-5)
    assert all(len(set(threads_of_a_team(3))) == 2 for _ in range(300))


def test_a_forked_child_starts_threads_of_its_own():
    def child():
        team.__exit__(None)
        return len(set(threads_of_a_team(4)))

    with Team(4) as team:
        team.each(abs)
        assert in_forked_child(child) == 3


def test_a_failed_call_leaves_no_thread():
    threads = threads_of_a_team(4)
    with pytest.raises(ZeroDivisionError), Team(2) as team:
        team.each(lambda worker: 1 / worker)
    assert not any(thread.is_alive() for thread in threads)


def test_a_small_job_runs_on_the_callers_thread():
    with Team(4) as team:
        found = team.map_rows(lambda *rows: (rows, threading.current_thread()), 50, INLINE_WORK)
    assert found == [((0, 50), threading.current_thread())]


@pytest.mark.parametrize("n_rows", [0, 1, 7, 1000])
@pytest.mark.parametrize("work", [0, 5 * INLINE_WORK, 100 * SHARD_WORK])
def test_shards_cover_the_rows_evenly_in_short_calls(n_rows, work):
    shards = shard_ranges(n_rows, work)
    assert [row for shard in shards for row in range(*shard)] == [*range(n_rows)]
    assert np.ptp(np.diff(shards)) <= 1
    assert len(shards) >= min(n_rows, work / SHARD_WORK)
    assert len(shard_ranges(n_rows, work, most=3)) <= 3


@pytest.mark.parametrize(
    ("n_jobs", "n_items", "budgets"), [(7, 3, [2, 2, 3]), (2, 2, [1, 1]), (1, 1, [1]), (3, 1, [3])]
)
def test_inner_teams_share_the_outer_teams_threads(n_jobs, n_items, budgets):
    meeting = threading.Barrier(n_items, timeout=PATIENCE)

    def inner_size(item):
        meeting.wait()
        return Team(64).size

    with Team(n_jobs) as team:
        assert sorted(team.map(inner_size, range(n_items))) == budgets


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_stops_inner_teams_and_reaches_the_caller(failing):
    def work(worker):
        if worker == failing:
            raise LookupError("the cause")
        with Team(None) as inner:
            inner.each(lambda _: until_cancelled())

    with Team(4) as team:
        with pytest.raises(LookupError, match="the cause"):
            team.each(work, 2)
        assert team.map(abs, [-1, -2]) == [1, 2]
    assert not our_threads()


def test_no_item_starts_after_an_error():
    started = []

    def work(item):
        started.append(item)
        if item == 0:
            raise LookupError
        with pytest.raises(BaseException, match=r"^$"):
            until_cancelled()

    with Team(3) as team, pytest.raises(LookupError):
        team.map(work, range(100))
    assert len(started) <= 3


def test_ctrl_c_while_the_caller_waits_stops_the_helpers_first():
    caller_is_done, stopped = threading.Event(), []

    def work(worker):
        if worker == 0:
            return caller_is_done.set()
        caller_is_done.wait()
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            until_cancelled()
        finally:
            stopped.append(worker)

    with Team(2) as team:
        with pytest.raises(KeyboardInterrupt):
            team.each(work)
        assert stopped == [1]


def test_ctrl_c_wins_over_an_earlier_error():
    def work(worker):
        if worker:
            raise LookupError
        try:
            until_cancelled()
        finally:
            raise KeyboardInterrupt

    with Team(2) as team, pytest.raises(KeyboardInterrupt):
        team.each(work)


def test_a_thread_that_cannot_start_is_an_error_and_no_hang(monkeypatch):
    start = threading.Thread.start
    dismiss_idle()

    def start_only_one(thread):
        if our_threads():
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    with Team(4) as team, pytest.raises(RuntimeError, match="can't start"):
        team.each(abs)
    monkeypatch.setattr("javelina.runtime.memory.available_memory", lambda: 1000)
    with Team(4) as team, pytest.raises(MemoryError, match="Lower n_jobs"):
        team.each(abs)
    assert not our_threads()


def test_a_failed_jobs_arrays_are_freed_without_the_collector():
    arrays = []

    def work(worker):
        buffer = np.zeros(9)
        arrays.append(weakref.ref(buffer))
        raise LookupError

    gc.disable()
    try:
        with Team(2) as team, pytest.raises(LookupError):
            team.each(work)
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()


def test_a_waiting_helper_sleeps():
    with Team(2) as team:
        before = team.each(lambda _: time.thread_time())[1]
        time.sleep(0.3)
        assert team.each(lambda _: time.thread_time())[1] - before < 0.03  # its CPU time


@pytest.mark.parametrize(("inner_jobs", "cap", "helped"), [(None, 0, 4), (3, 0, 3), (None, 1, 1)])
def test_idle_workers_join_an_inner_team_within_its_caps(inner_jobs, cap, helped):
    def wait_for_the_others():
        deadline = time.monotonic() + PATIENCE
        while len(_seat.get().spare[0]) < 3 and time.monotonic() < deadline:
            time.sleep(0.001)

    def meet(item):
        meeting.wait()
        return threading.current_thread()

    def work(item):
        if item:
            return None
        wait_for_the_others()
        with thread_budget(cap) if cap else nullcontext(), Team(inner_jobs) as inner:
            return [len(set(inner.map(meet, range(12)))) for _ in range(2)]

    meeting = threading.Barrier(helped, timeout=PATIENCE)
    with Team(4) as team:
        assert team.map(work, range(4))[0] == [helped, helped]


def test_the_assured_count_is_the_same_for_every_worker():
    def inner(_):
        with Team(None) as team:
            return assured_threads(None), team.map(lambda _: assured_threads(None), range(2))

    with Team(14) as team:
        assert team.each(inner, 3) == [(4, [2, 2])] * 3
    assert assured_threads(5) == 5
