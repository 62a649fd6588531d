"""What `test_mpi.py` runs on two ranks. Rank 0 prints the figures as JSON.

Two threads on rank 0, while rank 1 sleeps, take turns with one thread on each rank.
"""

import json
import sys
import time
from functools import partial

import numpy as np
from mpi4py import MPI
from sklearn.base import clone

from bench import harness
from bench.harness import ROUNDS, sized, timed
from bench.workloads.sgd import higgs_shape
from javelina import RVC, KNeighborsClassifier, PegasosSVC, mpi
from tests.rvm.data import GAMMA, indian_pines

N_QUERIES, K = 200, 10
FEW_STEPS, MANY_STEPS = 10, 20  # a shorter fit ends with a check that would spoil the difference
FEW_ROWS = 100  # so few that a step is all messages and Python
TIMED_STEPS = 40  # on those rows
WORLD = MPI.COMM_WORLD


def wait_for_all():
    """A barrier that sleeps. MPI's own spins, and would take a core from rank 0's threads."""
    arrival = WORLD.Ibarrier()
    while not arrival.Test():
        time.sleep(0.002)
    WORLD.Barrier()


def in_turn(on_threads, on_ranks):
    """Each way's best seconds and its result, after a warm-up. Only rank 0's are complete."""
    runs = []
    for _ in range(1 + sized(tiny=1, usual=ROUNDS)):
        local = timed(on_threads) if WORLD.rank == 0 else (0.0, None)
        wait_for_all()
        runs.append((local, timed(on_ranks)))
    return [min(way, key=lambda run: run[0]) for way in zip(*runs[1:], strict=True)]


def median_seconds(call):
    return float(np.median([timed(call)[0] for _ in range(sized(tiny=2, usual=50))]))


def pegasos(whole, own):
    def race(steps):
        return in_turn(
            lambda: PegasosSVC(max_iter=steps, n_jobs=2).fit(*whole),
            lambda: mpi.fit(PegasosSVC(max_iter=steps, n_jobs=1), *own),
        )

    one, few, many = race(1), race(FEW_STEPS), race(MANY_STEPS)
    small = [table[:FEW_ROWS] for table in own]

    def fixed_cost(comm):
        short, long = (
            median_seconds(partial(mpi.fit, PegasosSVC(max_iter=n, n_jobs=1), *small, comm=comm))
            for n in (FEW_STEPS, FEW_STEPS + TIMED_STEPS)
        )
        return (long - short) / TIMED_STEPS

    fixed = [fixed_cost(comm) for comm in (MPI.COMM_SELF, WORLD)]
    if WORLD.rank:
        return None
    threads, step = (
        (b[0] - a[0]) / (MANY_STEPS - FEW_STEPS) for a, b in zip(few, many, strict=True)
    )
    local, shared = (model.coef_ for _, model in many)
    error = float(np.linalg.norm(shared - local) / np.linalg.norm(local))
    return {"threads": threads, "ranks": step, "first": one[1][0], "error": error, "fixed": fixed}


def neighbors(whole, own, queries):
    local = None if WORLD.rank else KNeighborsClassifier(K, n_jobs=2).fit(*whole)
    sharded = mpi.ShardedNeighbors(KNeighborsClassifier(K, n_jobs=1))

    def race(rows):
        return in_turn(lambda: local.predict(rows), lambda: sharded.predict(rows))

    sharded.fit(*own)
    many, one = race(queries), race(queries[:1])
    first_query = timed(lambda: sharded.fit(*own).predict(queries[:1]))[0]

    def fixed_cost(comm):
        small = mpi.ShardedNeighbors(sharded.estimator, comm=comm)
        small.fit(*(table[:FEW_ROWS] for table in own))
        return median_seconds(partial(small.predict, queries[:1]))

    return {
        "threads": many[0][0],
        "ranks": many[1][0],
        "same": bool(np.array_equal(many[0][1], many[1][1])),
        "first": first_query,
        "later": one[1][0],
        "fixed": [fixed_cost(comm) for comm in (MPI.COMM_SELF, WORLD)],
    }


def rvm_pairs():
    X, y, X_test, _ = indian_pines()
    step = sized(tiny=20, usual=5, full=1)
    X, y = X[::step], y[::step]
    machine = RVC(gamma=GAMMA)
    threads, tasks = in_turn(
        lambda: clone(machine).set_params(n_jobs=2).fit(X, y),
        lambda: mpi.fit(clone(machine).set_params(n_jobs=1), X, y),
    )
    if WORLD.rank:
        return None
    agreement = float(np.mean(threads[1].predict(X_test) == tasks[1].predict(X_test)))
    return {"threads": threads[0], "ranks": tasks[0], "agreement": agreement, "rows": len(y)}


def main():
    n_rows = sized(tiny=20_000, usual=10_500_000)  # the paper's training rows
    X, y = higgs_shape(N_QUERIES + n_rows)
    queries, whole = X[:N_QUERIES].copy(), (X[N_QUERIES:], y[N_QUERIES:])
    own = [np.array_split(table, 2)[WORLD.rank] for table in whole]
    figures = {
        "shape": {"rows": n_rows, "queries": N_QUERIES, "k": K},
        "pegasos": pegasos(whole, own),
        "neighbors": neighbors(whole, own, queries),
        "rvm": rvm_pairs(),
    }
    if WORLD.rank == 0:
        print(json.dumps(figures))


if __name__ == "__main__":
    harness.size = sys.argv[1]
    main()
