"""Asynchronous SGD between processes, with the centre on a parameter server.

Sections 2.2 and 2.3 of Basava and Jawahar, "Scaling up Stochastic Gradient Descent using Data
Parallelism". The first process keeps the centre, and works too. A worker is assigned a segment of
the rows, descends on its own model, and reports. What a report holds and how it is merged is up to
a `Coupling`; how messages travel is up to `Peers`.

An epoch visits each row once, so uneven shards do not tilt the objective. Workers that all hold
all rows draw their segments from one queue, and a slow one takes fewer. A step of the rate's
schedule is one update by every worker, as among the threads of elastic averaging.
"""

import warnings
from typing import NamedTuple, Protocol

import numpy as np

from javelina._data.rows import Array
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.sampling import block_size
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sgd.solvers.skew import are_skewed
from javelina.linear._sharded import Order, row_work
from javelina.runtime.parallel.shards import Peers

_SEGMENT_WORK = 5_000_000  # A round trip is short beside a segment of some milliseconds.
_SEGMENT_WORK_PER_FEATURE = 100  # Sending the model is short beside this much work.
_MIN_SEGMENTS_PER_WORKER = 16

SENT_SCALARS = [opt.INTERCEPT, opt.CUMULATIVE_PENALTY]  # These belong to the model.


class Snapshot(NamedTuple):
    """A rescaled model, or a change in one, as it is sent."""

    buffers: Array  # They are laid out as `sent_buffers` has them.
    state: Array


def sent_buffers(run: Run) -> Array:
    """A view of the weights, and with L1 of the applied penalty below them."""
    stop = (opt.APPLIED_PENALTY if run.hyper.l1 else opt.WEIGHTS) + 1
    return run.buffers[opt.WEIGHTS : stop : opt.APPLIED_PENALTY - opt.WEIGHTS]


def snapshot(run: Run) -> Snapshot:
    return Snapshot(sent_buffers(run).copy(), run.state.copy())


class Coupling(Protocol):
    """How workers are tied to their centre. A list of snapshots has one a run."""

    name: str
    waitall_period: int | None  # After so many rounds of reports, the server waits for all.

    def report(self, reached: list[Snapshot], assigned: list[Snapshot] | None) -> list[Snapshot]:
        """What a worker sends after a segment. It may be written over `reached`."""

    def merge(
        self, centre: Run, report: Snapshot, n_workers: int, n_rows: int, segment_rows: int
    ) -> None:
        """Take in a report on `n_rows` rows, where a whole segment has `segment_rows`."""

    def reply(
        self, centres: list[Run], report: list[Snapshot] | None, has_rows: bool
    ) -> list[Snapshot] | None:
        """The models that a worker goes on from, after its merged report. None keeps its own."""


class _Assignment(NamedTuple):
    rows: range  # These are positions in the epoch's order. A worker that is done gets none.
    models: list[Snapshot] | None
    n_steps: int  # The epoch has had this many steps so far.


class ParameterServer:
    """The processes meet at the end of an epoch, and all leave it with the centre.

    `period` is a worker's steps between reports; None goes by the data's shape.
    """

    def __init__(
        self, peers: Peers, order: Order, batch_size: int, period: int | None, coupling: Coupling
    ) -> None:
        self.peers = peers
        self.batch_size = batch_size
        self.coupling = coupling
        self._serial: Serial | None = None
        self._workers: dict[Run, Run] = {}

        shard = peers.shard
        n_own, segment_rows = 0, 0.0
        if shard is not None:
            n_own = order.edges[shard.index + 1] - order.edges[shard.index]
            seed = None if order.seed is None else order.seed + shard.index
            block = block_size(shard) if batch_size == 1 else 1
            own_order = Order([n_own], seed, block, order.transform)
            self._serial = Serial(shard, peers.team, own_order, batch_size)
            work = max(_SEGMENT_WORK, _SEGMENT_WORK_PER_FEATURE * shard.X.shape[1])
            segment_rows = work / row_work(shard)
        sizes, lengths = zip(*peers.gather("planning segments", (n_own, segment_rows)), strict=True)
        self.queue_sizes = sizes[:1] if peers.are_copies else sizes
        self.n_workers = sum(map(bool, sizes))
        self.n_rows = order.n_rows
        self.n_steps = -(-self.n_rows // (batch_size * self.n_workers))
        longest = self.n_steps / _MIN_SEGMENTS_PER_WORKER
        default_period = max(1, int(min(max(lengths) / batch_size, longest)))
        self.segment_rows = min(period or default_period, self.n_steps) * batch_size
        if not peers.are_copies and are_skewed(peers):
            warnings.warn(
                f"The shards' targets differ widely, so strategy={coupling.name!r} will give a "
                "poor model. Deal the rows to ranks at random, or use strategy='sync'.",
                stacklevel=1,
            )

    def epoch(self, runs: list[Run], number: int) -> None:
        workers = [self._worker_of(run) for run in runs]
        first_steps = [run.state[opt.STEP] for run in runs]
        with self.peers.serve(f"epoch {number}", _Server(self, runs).handle) as request:
            assignment = request(None)
            while assignment is not None:
                for worker, model in zip(workers, assignment.models or (), strict=False):
                    sent_buffers(worker)[:] = model.buffers
                    worker.state[SENT_SCALARS] = model.state[SENT_SCALARS]
                if not assignment.rows:
                    break
                for worker, first_step in zip(workers, first_steps, strict=True):
                    worker.state[opt.STEP] = first_step + assignment.n_steps
                    worker.state[opt.LOSS_SUM] = 0
                assignment = request(self._descend(workers, number, assignment))

        centres = [(run.buffers, run.weight_sums, run.state) for run in runs]
        for run, centre in zip(runs, self.peers.broadcast("the centre", centres), strict=True):
            run.buffers[:], run.weight_sums[:], run.state[:] = centre
            run.state[opt.STEP] += self.n_steps

    def _worker_of(self, run: Run) -> Run:
        if run not in self._workers:
            self._workers[run] = run.copy(is_worker=True)
        worker = self._workers[run]
        # The centre takes a worker's part of each change, so a decaying rate makes up for it.
        gain = self.n_workers ** (1 - run.hyper.power) if run.hyper.power else 1
        worker.hyper = run.hyper._replace(rate=run.hyper.rate * gain, average_from=opt.NEVER)
        return worker

    def _descend(self, workers: list[Run], epoch: int, assignment: _Assignment) -> list[Snapshot]:
        """Returns the report."""
        assert self._serial is not None  # A process without rows is assigned none.
        self._serial.visit(workers, epoch, assignment.rows.start, assignment.rows.stop)
        for worker in workers:
            opt.rescale(worker.buffers, worker.weight_sums, worker.state)
        with np.errstate(all="ignore"):  # The solver reports a divergence.
            return self.coupling.report(list(map(snapshot, workers)), assignment.models)


class _Server:
    """The first process's side of one epoch."""

    def __init__(self, strategy: ParameterServer, centres: list[Run]) -> None:
        self._strategy = strategy
        self._centres = centres
        self._positions = [0] * len(strategy.queue_sizes)
        self._rows_under_way: dict[int, int] = {}
        self._waiting: dict[int, list[Snapshot] | None] = {}  # It maps them to their last reports.
        self._n_steps = 0.0
        self._n_reports = 0  # The count restarts whenever all workers have been waited for.

    def handle(self, worker: int, report: list[Snapshot] | None) -> dict[int, _Assignment]:
        if report is not None:
            self._merge(report, self._rows_under_way.pop(worker))
        self._waiting[worker] = report
        period = self._strategy.coupling.waitall_period
        if period is not None and self._n_reports >= period * self._strategy.n_workers:
            if self._rows_under_way:
                return {}
            self._n_reports = 0
        waiting, self._waiting = self._waiting, {}
        return {worker: self._assign(worker, report) for worker, report in waiting.items()}

    def _assign(self, worker: int, report: list[Snapshot] | None) -> _Assignment:
        strategy = self._strategy
        queue = 0 if strategy.peers.are_copies else worker
        start = self._positions[queue]
        rows = range(start, min(start + strategy.segment_rows, strategy.queue_sizes[queue]))
        self._positions[queue] = rows.stop
        if rows:
            self._rows_under_way[worker] = len(rows)
        models = strategy.coupling.reply(self._centres, report, bool(rows))
        return _Assignment(rows, models, int(self._n_steps))

    def _merge(self, report: list[Snapshot], n_rows: int) -> None:
        strategy = self._strategy
        n_workers = strategy.n_workers
        n_steps = n_rows / strategy.batch_size / n_workers
        self._n_steps += n_steps
        self._n_reports += 1
        with np.errstate(all="ignore"):  # The solver reports a divergence.
            for centre, model in zip(self._centres, report, strict=True):
                centre.state[opt.LOSS_SUM] += model.state[opt.LOSS_SUM]
                strategy.coupling.merge(centre, model, n_workers, n_rows, strategy.segment_rows)
                if centre.state[opt.STEP] + self._n_steps > centre.hyper.average_from:
                    centre.weight_sums += n_steps * centre.buffers[opt.WEIGHTS]
                    centre.state[opt.INTERCEPT_SUM] += n_steps * centre.state[opt.INTERCEPT]
                    centre.state[opt.N_AVERAGED] += n_steps
