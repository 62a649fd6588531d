"""From what the user asked for to a solver, and what there is to tell of its result."""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix, as_rows, stored_entries
from javelina.linear import _costs
from javelina.linear._exact.choice import solve_penalised
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.dual.parts import MOST_PARTS
from javelina.linear._exact.lbfgs import solver as lbfgs
from javelina.linear._exact.newton import solver as newton
from javelina.linear._exact.newton.objective import shards_of
from javelina.linear._exact.problem import Control, Problem, State
from javelina.linear._exact.proximal import solver as proximal
from javelina.linear._exact.row_loss import RowLoss
from javelina.linear._exact.unpenalised import solve_unpenalised
from javelina.linear._losses import Loss
from javelina.linear._penalties import Regulariser
from javelina.runtime.memory import round_up
from javelina.runtime.parallel.team import INLINE_WORK, Team, thread_count
from javelina.runtime.simd import LANES

# Up to this many outputs, one at a time is faster than 16 lanes that are mostly empty.
_FEW_OUTPUTS, _FEW_WIDE_OUTPUTS = 4, 2  # The second is for sparse rows of many features.
_ENTRIES_PER_BLOCK_ROW = 64  # A block holds as much for each row as this many entries take.
_FEW_FEATURES = 1000  # Sixteen lanes of this many weights stay in cache.


class Settings(NamedTuple):
    loss: Loss
    C: float  # An infinite one means no penalty.
    penalty: Regulariser
    tol: float
    max_iter: int
    seed: int = 0
    intercept_scaling: float = 1.0  # This is the constant feature, if its weight is penalised.

    @property
    def is_proximal(self) -> bool:
        return self.penalty.strengths.l1 > 0 and math.isfinite(self.C)

    def control(self, n_jobs: int | None) -> Control:
        return Control(self.tol, self.max_iter, self.seed, n_jobs)

    def lanes_for(self, X: Matrix, n_outputs: int) -> int:
        if self.is_proximal or n_outputs == 1:  # Outputs with unlike zeros share no work.
            return 1
        if stored_entries(X) < INLINE_WORK // LANES and X.shape[1] < _FEW_FEATURES:
            return LANES  # A small job is mostly its outer loop, so run only one.
        is_compact = isinstance(X, np.ndarray) or X.shape[1] < _FEW_FEATURES
        return 1 if n_outputs <= (_FEW_OUTPUTS if is_compact else _FEW_WIDE_OUTPUTS) else LANES


class Outcome(NamedTuple):
    """What an estimator may have to warn of, in counts of problems."""

    n_problems: int = 0
    n_unconverged: int = 0
    n_separable: int = 0

    @classmethod
    def total(cls, outcomes: list["Outcome"]) -> "Outcome":
        return cls(*map(sum, zip(*outcomes, strict=True)))


def block_memory(X: Matrix, n_outputs: int, settings: Settings, is_multinomial: bool) -> int:
    """The most bytes that the solvers need for one block."""
    lanes = settings.lanes_for(X, n_outputs)
    width = round_up(n_outputs, lanes) if is_multinomial else lanes
    if settings.is_proximal:
        return proximal.memory(X, width)
    row_bytes = 40  # The table keeps a row's number, cost, norm and target.
    if math.isinf(settings.C):  # Each stage's scores are kept for the next.
        row_bytes += 64 * n_outputs if is_multinomial else 8 * width + 64
    own = dual.memory(X, width), newton.memory(X, width, is_multinomial), lbfgs.memory(X, width)
    return int(row_bytes * X.shape[0]) + max(own)


def blocks_at_once(X: Matrix, n_outputs: int, settings: Settings, n_jobs: int | None) -> int | None:
    """With far more threads than descent can use, blocks take solvers that hold more for each row.

    Those solvers share threads well, so only as many blocks then run as take the memory of `X`.
    """
    n_rows, loss = X.shape[0], settings.loss.properties
    if n_outputs <= LANES or settings.is_proximal or not loss.is_smooth:
        return None
    each = min(thread_count(n_jobs) // -(-n_outputs // LANES), len(shards_of(X, n_rows, LANES)))
    if each <= 2 * MOST_PARTS or n_rows * dual.row_cost(as_rows(X)) <= _costs.DIVIDED_SWEEP:
        return None
    return max(1, stored_entries(X) // (_ENTRIES_PER_BLOCK_ROW * n_rows))


def warm_start(
    problem: Problem, state: State, settings: Settings, models: Array, n_jobs: int | None
) -> None:
    """Put `models` (outputs, features + 1) into a fresh state, wherever they beat its constant.

    From a model of other data, on which the loss is flat, Newton's method may find no way back.
    """

    def objective(loss: RowLoss, own: Array) -> float:
        penalised = own if problem.penalty.penalize_intercept else own[:, :-1]
        penalty = problem.penalty.value(penalised, math.isfinite(settings.C))
        return loss.evaluate(loss.scores_of(own)) + penalty

    with Team(n_jobs) as team, np.errstate(over="ignore", invalid="ignore"):
        for lane in problem.open_lanes(state.active):
            loss, outputs = RowLoss(problem.block, team, lane), problem.outputs_of(lane)
            if objective(loss, models[outputs]) < objective(loss, state.models()[outputs]):
                state.put(lane, models[outputs])
                state.is_warm = True


def solve(problem: Problem, state: State, C: float, control: Control, n_outputs: int) -> Outcome:
    """Improve `state`. For an infinite `C`, the problem's costs are those of C = 1."""
    (solve_unpenalised if math.isinf(C) else solve_penalised)(problem, state, control)
    n_problems = 1 if problem.n_classes else n_outputs
    return Outcome(n_problems, len(problem.open_lanes(state.active)), state.n_separable)
