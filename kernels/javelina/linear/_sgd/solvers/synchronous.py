"""Synchronous SGD: each minibatch's gradient is summed over threads and shards, for one update.

Section 2.1 of Basava and Jawahar, "Scaling up Stochastic Gradient Descent using Data Parallelism".
"""

from functools import partial

import numpy as np

from javelina._data.rows import Array
from javelina.linear._gradient import RowLoss, sum_gradient
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.updates import apply_gradient
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sharded import Order, RowProblem, row_work, sum_over_rows, targets_of
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team, stop_if_cancelled

# A shard needs a run's problem and loss, a row's rate, the weights with their scale and
# intercept, and the rows of sums. With L1, a second row counts each column's nonzeros.
_Model = tuple[RowProblem, RowLoss, float, Array, float, float, int]


class Sync:
    def __init__(self, shards: Shards, order: Order, batch_size: int) -> None:
        self.shards = shards
        self.order = order
        self.batch_size = batch_size
        self.n_rows = order.n_rows
        self.n_steps = -(-order.n_rows // batch_size)

    def epoch(self, runs: list[Run], number: int) -> None:
        losses = [opt.row_loss(run.hyper) for run in runs]
        for start in range(0, self.n_rows, self.batch_size):
            stop_if_cancelled()
            stop = min(start + self.batch_size, self.n_rows)
            models = list(map(_model_of, runs, losses))
            batch = partial(_gradients, self.order, (number, start, stop), models)
            for run, packed in zip(runs, self.shards.reduce(batch), strict=True):
                sums = packed[:-2].reshape(-1, run.width)
                model = run.buffers, run.weight_sums, run.state
                apply_gradient(sums, packed[-1], stop - start, run.hyper, *model)
                run.state[opt.LOSS_SUM] += packed[-2]


def _model_of(run: Run, loss: RowLoss) -> _Model:
    hyper, state = run.hyper, run.state.tolist()
    row_rate = opt.rate_at(hyper, int(state[opt.STEP]))[0] / hyper.batch_size
    n_sums = 2 if hyper.l1 else 1
    model = run.buffers[opt.WEIGHTS], state[opt.SCALE], state[opt.INTERCEPT]
    return run.problem, loss, row_rate, *model, n_sums


def _gradients(
    order: Order, batch: tuple[int, int, int], models: list[_Model], shard: Shard, team: Team
) -> Array:
    """For each model, `sum_gradient`'s sums and then its two results, over a shard's rows."""

    def gradient(model: _Model, rows: Array) -> Array:
        problem, loss, row_rate, weights, scale, intercept, n_sums = model
        packed = aligned_zeros(n_sums * len(weights) + 2, np.float64)
        sums = packed[:-2].reshape(n_sums, -1)
        targets = targets_of(shard, problem)
        weights = weights.astype(shard.X.dtype, copy=False)
        for block in order.blocks(shard, rows, 1):
            arguments = block.arguments(targets)
            packed[-2:] += sum_gradient(*arguments, loss, row_rate, weights, scale, intercept, sums)
        return packed

    rows = order.rows(shard, *batch)
    work = row_work(shard)
    return np.array([sum_over_rows(shard, team, rows, work, partial(gradient, m)) for m in models])
