"""Elastic averaging: each worker has its own model, tied by a spring to a centre.

Asynchronous EASGD, from Zhang, Choromanska and LeCun, "Deep Learning with Elastic
Averaging SGD". Every `period` (their tau) steps, `elastic_update` moves a worker and the centre
toward each other at the moving rate (alpha), which is `elasticity` (beta) over the number of
workers. The centre is the fitted model. `Elastic` does so between threads, and `ElasticCoupling`
through a parameter server.
"""

from functools import partial

import numpy as np

from javelina._data.costs import as_work
from javelina.linear import _costs
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.exchange import descend_elastically, elastic_update
from javelina.linear._sgd.solvers.parameter_server import Snapshot
from javelina.linear._sgd.solvers.run import SUMS, Run
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sharded import Order
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import Team, stop_if_cancelled

_PERIOD_WORK = 25 * as_work(_costs.ELASTIC_FEATURE)  # The default period's rows cost this much.
_MIN_PERIODS = 4  # By default, a thread has at least so many periods in an epoch.


class Elastic(Serial):
    """Each thread has its part of the rows, and updates the centre in shared memory."""

    def __init__(
        self,
        shard: Shard,
        team: Team,
        order: Order,
        batch_size: int,
        elasticity: float,
        period: int | None,
    ) -> None:
        super().__init__(shard, team, order, batch_size)
        self.n_workers = min(team.size, self.n_steps)
        self.n_steps //= self.n_workers
        self.moving_rate = elasticity / self.n_workers
        affordable = _PERIOD_WORK * shard.X.shape[1] / (self.row_work * batch_size)
        self.period = period or max(1, int(min(affordable, self.n_steps / _MIN_PERIODS)))
        self._workers: dict[Run, list[Run]] = {}

    def epoch(self, runs: list[Run], number: int) -> None:
        for centre in runs:
            if centre not in self._workers:
                needed = self.n_workers * (centre.buffers.nbytes + centre.weight_sums.nbytes)
                require_memory(needed, "Elastic averaging", "Lower n_jobs.")
                self._workers[centre] = [centre.copy(is_worker=True) for _ in range(self.n_workers)]
            _follow_ledger(centre, self._workers[centre])
            self.team.each(partial(self._work, centre, number), self.n_workers)
            with np.errstate(all="ignore"):  # The solver reports a divergence.
                _collect(centre, self._workers[centre])

    def _work(self, centre: Run, epoch: int, index: int) -> None:
        worker = self._workers[centre][index]
        model = worker.buffers, worker.weight_sums, worker.state
        spring = (centre.buffers, centre.state), self.period, self.moving_rate
        first, last = (self.n_rows * edge // self.n_workers for edge in (index, index + 1))
        period_work = self.period * self.batch_size * self.row_work
        overhead = as_work(_costs.ELASTIC_FEATURE) * self.shard.X.shape[1] / period_work
        length = self.whole_batches(self.rows_per_call / (1 + overhead))
        for start in range(first, last, length):
            stop_if_cancelled()
            rows = self.order.rows(self.shard, epoch, start, min(last, start + length))
            for block in self.order.blocks(self.shard, rows, self.batch_size):
                arguments = block.arguments(self.targets(centre.problem))
                descend_elastically(*arguments, centre.hyper, model, worker.scratch, *spring)
        opt.rescale(*model)


def _follow_ledger(centre: Run, workers: list[Run]) -> None:
    """Forget as much of the workers' L1 penalties as the centre has of their mean."""
    if owed := sum(worker.state[opt.CUMULATIVE_PENALTY] / len(workers) for worker in workers):
        for worker in workers:
            worker.forget_penalties(centre.state[opt.CUMULATIVE_PENALTY] / owed)


def _collect(centre: Run, workers: list[Run]) -> None:
    """Move the workers' sums to the centre, and give it their step number and mean L1 penalties."""
    centre.buffers[opt.APPLIED_PENALTY] = 0
    centre.state[opt.CUMULATIVE_PENALTY] = 0
    for worker in workers:
        centre.weight_sums += worker.weight_sums
        worker.weight_sums[:] = 0
        centre.state[SUMS] += worker.state[SUMS]
        worker.state[SUMS] = 0
        centre.buffers[opt.APPLIED_PENALTY] += worker.buffers[opt.APPLIED_PENALTY] / len(workers)
        centre.state[opt.CUMULATIVE_PENALTY] += worker.state[opt.CUMULATIVE_PENALTY] / len(workers)
    centre.state[opt.STEP] = min(worker.state[opt.STEP] for worker in workers)


class ElasticCoupling:
    """A worker reports its model, and gets it back moved toward the centre."""

    name = "elastic"
    waitall_period: int | None = None

    def __init__(self, elasticity: float) -> None:
        self._elasticity = elasticity

    def report(self, reached: list[Snapshot], assigned: list[Snapshot] | None) -> list[Snapshot]:
        return reached

    def merge(
        self, centre: Run, report: Snapshot, n_workers: int, n_rows: int, segment_rows: int
    ) -> None:
        # A short segment moves less, or a tiny shard would count as much as a large one.
        moving_rate = self._elasticity / n_workers * n_rows / segment_rows
        elastic_update(*report, centre.buffers, centre.state, centre.width, moving_rate)
        if centre.hyper.l1:
            applied = centre.buffers[opt.APPLIED_PENALTY]
            applied += moving_rate * (report.buffers[-1] - applied)
            distance = report.state[opt.CUMULATIVE_PENALTY] - centre.state[opt.CUMULATIVE_PENALTY]
            centre.state[opt.CUMULATIVE_PENALTY] += moving_rate * distance

    def reply(
        self, centres: list[Run], report: list[Snapshot] | None, has_rows: bool
    ) -> list[Snapshot] | None:
        return report
