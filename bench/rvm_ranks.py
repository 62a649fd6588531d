"""What `test_mpi_rvm.py` runs on the ranks: `SIZE time|memory CASE...`. Rank 0 prints JSON."""

import json
import resource
import sys

import numpy as np
from sklearn.base import clone

from bench import harness
from bench.harness import sized, timed
from bench.mpi_ranks import WORLD, wait_for_all
from bench.workloads.rvm import generated_regression
from javelina import RVC, RVR, mpi
from tests.mpi.turns import short_turns

N_TEST = 5000
WARM_UP_ROWS = 520  # enough to reach ScaLAPACK
ROUNDS = 2
SAME_PREDICTION = 0.5  # of the noise's deviation
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Case:
    """Friedman's function, or whether it is above its mean. Each rank passes its shard."""

    def __init__(self, name):
        kind, solver = name.split("-")
        is_dense = solver == "reestimate"
        self.n_rows = sized(tiny=WARM_UP_ROWS, usual=3000 if is_dense else 20_000)
        X, y = generated_regression(N_TEST + self.n_rows)
        if kind == "RVC":
            self.machine, y = RVC(gamma="scale", solver=solver, parallel="matop"), y > y.mean()
        else:
            self.machine = RVR(
                gamma="scale", noise="gaussian", solver=solver, parallel="matop", calibrate=False
            )
        self.X_test, self.X, self.y = X[:N_TEST], X[N_TEST:], y[N_TEST:]

    def on_threads(self, n_rows=None):
        """On rank 0, while the others sleep."""
        machine = clone(self.machine).set_params(n_jobs=2)
        run = None if WORLD.rank else timed(lambda: machine.fit(self.X[:n_rows], self.y[:n_rows]))
        wait_for_all()
        return run

    def on_ranks(self, n_rows=None):
        machine = clone(self.machine).set_params(n_jobs=1)
        own = [np.array_split(table[:n_rows], WORLD.size)[WORLD.rank] for table in (self.X, self.y)]
        return timed(lambda: mpi.fit(machine, *own, sharded=True))

    def warm_up(self):
        self.on_threads(WARM_UP_ROWS)
        with short_turns():
            self.on_ranks(WARM_UP_ROWS)

    def quality(self, local, spread):
        expected, found = local.predict(self.X_test), spread.predict(self.X_test)
        if isinstance(local, RVC):
            agrees = found == expected
        else:
            agrees = abs(found - expected) < SAME_PREDICTION * np.sqrt(local.noise_variance_)
        gap = float(np.max(abs(spread.log_evidence_ / local.log_evidence_ - 1)))
        return {"rows": self.n_rows, "evidence": gap, "agreement": float(agrees.mean())}


def time(case):
    runs = [(case.on_threads(), case.on_ranks()) for _ in range(sized(tiny=1, usual=ROUNDS))]
    if WORLD.rank:
        return None
    threads, ranks = (min(way, key=lambda run: run[0]) for way in zip(*runs, strict=True))
    return {"threads": threads[0], "ranks": ranks[0], **case.quality(threads[1], ranks[1])}


def peak():
    """Resident bytes, which unlike Python's own count include ScaLAPACK's and MPI's."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_BYTES


def memory(case):
    """A process's peak only rises, so a launch measures one case, and the smaller fit first."""
    before = peak()
    with short_turns():  # there may be only two cores
        seconds, spread = case.on_ranks()
    growth, whole = np.max(WORLD.allgather((peak() - before, peak())), axis=0).tolist()
    run = case.on_threads()
    if WORLD.rank:
        return None
    peaks = {"rank": growth, "local": peak() - before, "rank whole": whole, "local whole": peak()}
    return {"seconds": seconds, **peaks, **case.quality(run[1], spread)}


def main(measure, *names):
    figures = {}
    for name in names:
        case = Case(name)
        if harness.size != "tiny":
            case.warm_up()
        figures[name] = {"time": time, "memory": memory}[measure](case)
    if WORLD.rank == 0:
        print(json.dumps(figures))


if __name__ == "__main__":
    harness.size = sys.argv[1]
    main(*sys.argv[2:])
