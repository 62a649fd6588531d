"""Plain SGD: one thread takes a problem through the rows."""

from functools import cache, partial

from javelina.linear._sgd.kernels.updates import descend
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sharded import Order, RowBlock, row_work, targets_of
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import INLINE_WORK, SHARD_WORK, Team


class Serial:
    """Each problem visits the rows in order. Problems run side by side."""

    def __init__(self, shard: Shard, team: Team, order: Order, batch_size: int) -> None:
        self.shard = shard
        self.team = team
        self.order = order
        self.batch_size = batch_size
        self.row_work = row_work(shard)
        self.n_rows = order.n_rows
        self.n_steps = -(-order.n_rows // batch_size)
        self.rows_per_call = self.whole_batches(SHARD_WORK / self.row_work)
        self.targets = cache(lambda problem: targets_of(shard, problem))

    def whole_batches(self, n_rows: float) -> int:
        return max(1, int(n_rows // self.batch_size)) * self.batch_size

    def epoch(self, runs: list[Run], number: int) -> None:
        self.visit(runs, number, 0, self.n_rows)

    def visit(self, runs: list[Run], epoch: int, first: int, last: int) -> None:
        """Descend on the rows at positions `first` to `last` of an epoch's order."""
        for start in range(first, last, self.rows_per_call):
            stop = min(start + self.rows_per_call, last)
            rows = self.order.rows(self.shard, epoch, start, stop)
            for block in self.order.blocks(self.shard, rows, self.batch_size):
                if len(rows) * self.row_work * len(runs) < INLINE_WORK:
                    for run in runs:
                        self._descend(block, run)
                else:
                    self.team.map(partial(self._descend, block), runs)

    def _descend(self, block: RowBlock, run: Run) -> None:
        rows = block.arguments(self.targets(run.problem))
        descend(*rows, run.hyper, run.buffers, run.weight_sums, run.state, run.scratch, None)
