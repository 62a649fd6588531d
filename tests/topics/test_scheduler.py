import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from javelina._ext.scheduler import Scheduler

FINISHED, PAUSED, BLOCKED = -1, -2, -3


def sweep(n_bands, n_workers, search_all):
    """The blocks in the order they started, and the pairs that ran at once in one band."""
    scheduler, lock = Scheduler(n_bands, n_workers, search_all), threading.Lock()
    started, running, clashes = [], set(), []

    def work(worker):
        while (block := scheduler.try_next(worker, True)) != FINISHED:
            if block == PAUSED:
                continue
            cell = divmod(block, n_bands)
            with lock:
                clashes.extend((cell, c) for c in running if c[0] == cell[0] or c[1] == cell[1])
                running.add(cell)
                started.append(cell)
            time.sleep(1e-4 * (block % 5))
            with lock:
                running.remove(cell)

    with ThreadPoolExecutor(n_workers) as pool:
        list(pool.map(work, range(n_workers)))
    return started, clashes


@pytest.mark.parametrize("search_all", [False, True])
@pytest.mark.parametrize(("n", "n_workers"), [(1, 4), (2, 2), (3, 16), (9, 1), (24, 16)])
def test_each_block_runs_once_and_alone_in_its_bands(n, n_workers, search_all):
    started, clashes = sweep(n, n_workers, search_all)
    assert sorted(started) == [(row, column) for row in range(n) for column in range(n)]
    assert not clashes


def test_two_forward_visits_each_band_in_one_order():
    started, _ = sweep(11, 7, search_all=False)
    for band in range(11):
        assert [c for r, c in started if r == band] == [(band + k) % 11 for k in range(11)]
        assert [r for r, c in started if c == band] == [(band - k) % 11 for k in range(11)]


@pytest.mark.parametrize("search_all", [False, True])
def test_a_full_grid_blocks_a_worker_until_it_is_aborted(search_all):
    scheduler = Scheduler(2, 3, search_all)
    assert [scheduler.try_next(worker) for worker in range(3)] == [0, 3, BLOCKED]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(scheduler.try_next, 2, True)
        time.sleep(0.01)
        was_waiting = not waiting.done()
        scheduler.abort()
        assert was_waiting
        while (answer := waiting.result(30)) == PAUSED:
            waiting = pool.submit(scheduler.try_next, 2, True)
    assert answer == FINISHED


def test_a_worker_is_paused_after_a_time_slice_and_loses_no_block():
    scheduler = Scheduler(2, 1, False)
    answers = [scheduler.try_next(0, True)]
    time.sleep(0.06)
    answers += iter(lambda: scheduler.try_next(0, True), FINISHED)
    assert answers[1] == PAUSED
    assert sorted(block for block in answers if block >= 0) == [0, 1, 2, 3]


def test_bad_arguments():
    with pytest.raises(ValueError, match="bands"):
        Scheduler(0, 1, False)
    with pytest.raises(ValueError, match="worker must be"):
        Scheduler(2, 1, False).try_next(1, True)
