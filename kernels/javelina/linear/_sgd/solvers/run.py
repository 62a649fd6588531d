"""What a descent keeps from one epoch to the next, and what it asks of a strategy."""

import math
from copy import copy
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from javelina._data.rows import Array
from javelina.linear._gradient import padded
from javelina.linear._preconditioner import Preconditioner, dot
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sharded import Hyperplane, RowProblem
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.simd import LANES

SUMS = [opt.LOSS_SUM, opt.N_AVERAGED, opt.INTERCEPT_SUM]  # These add up over workers.


class Run:
    """The descent on one problem. `optimizer_state` describes `buffers`, `weight_sums` and `state`.

    `stable_rate` is about the largest rate at which the loss does not blow up.
    """

    def __init__(
        self, problem: RowProblem, hyper: opt.Hyperparameters, stable_rate: float, buffers: Array
    ) -> None:
        self.problem = problem
        self.hyper = hyper
        self.stable_rate = stable_rate
        self.buffers = buffers
        self.width: int = self.buffers.shape[1]  # It counts the padding to whole vectors.
        self.weight_sums = np.zeros(self.width)
        self.state = opt.new_state()
        self.scratch = np.empty(hyper.batch_size + 2 * LANES)[LANES:]  # It shares no cache line.

        # These are the last epoch's results.
        self.coef = np.zeros(self.width, buffers.dtype)
        self.intercept = 0.0
        self.objective = math.inf
        self.validation_loss = math.inf

        # These decide when to stop.
        self.best_loss = math.inf
        self.best_model: tuple[Array, float] | None = None
        self.n_stalls = 0
        self.is_active = True
        self.is_rate_lowered = False

    def has_oblique_l1(self) -> bool:
        """Whether L1's zeros lie off the axes. They are then where not all of it has been paid."""
        return self.hyper.l1 > 0 and len(self.hyper.factor) > 1

    def forget_penalties(self, kept: float) -> None:
        self.state[opt.CUMULATIVE_PENALTY] *= kept
        self.buffers[opt.APPLIED_PENALTY] *= kept

    def model(self, preconditioner: Preconditioner | None) -> Hyperplane:
        """The last epoch's, for the rows as they were given."""
        if preconditioner is None:
            return Hyperplane(self.problem, self.coef, self.intercept)
        n_features = len(preconditioner.centre)
        weights = preconditioner.outward(self.coef, 0.0)[0]
        if self.has_oblique_l1():
            owed = self.coef.dtype.type(self.state[opt.CUMULATIVE_PENALTY])
            is_zero = np.abs(self.buffers[opt.APPLIED_PENALTY, :n_features]) < owed
            weights = preconditioner.zeroed(weights, is_zero)
        coef = padded(weights, self.coef.dtype)
        # The intercept makes up for the rounding of the weights, which a large centre magnifies.
        intercept = self.intercept - dot(preconditioner.centre, coef[:n_features])
        return Hyperplane(self.problem, coef, float(intercept))

    def copy(self, *, is_worker: bool = False) -> "Run":
        """It lies on cache lines of its own. A worker's starts with empty sums."""
        twin = copy(self)
        twin.state, twin.scratch = opt.new_state(), np.empty(len(self.scratch) + LANES)[LANES:]
        twin.state[:] = self.state
        for name in "buffers", "weight_sums", "coef":
            own = getattr(self, name)
            setattr(twin, name, aligned := aligned_zeros(own.shape, own.dtype))
            aligned[:] = own
        if is_worker:
            twin.weight_sums[:] = twin.state[SUMS] = 0
        return twin


@dataclass
class Descent:
    """All that a checkpoint must hold."""

    runs: list[Run]
    objectives: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    is_stopped: bool = False


class Strategy(Protocol):
    n_rows: int  # An epoch visits so many rows.
    n_steps: int  # An epoch advances a run's step number by this.

    def epoch(self, runs: list[Run], number: int) -> None:
        """Take each run through the training rows once, and add their losses to its `LOSS_SUM`."""
