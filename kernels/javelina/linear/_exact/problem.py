"""What a solver is given: a problem, the state that it improves in place, and when to stop.

In each lane, minimise over w and b

    penalty(w) + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b)    (+ penalty(b) if the intercept is penalised)

The penalty is ½‖w‖² for every solver but the proximal one. A solver may be called on the state
that any solver has left, of this problem or of a similar one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.linear._exact.block import Block
from javelina.linear._exact.targets import Constant
from javelina.linear._penalties import Regulariser
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES

NO_CLASS = -1e30  # This intercept gives a spare lane a probability of 0.
_WILD_ROWS = 2
_SEPARABLE_ROWS_PER_FEATURE = 2
_STEEPEST = 2.0  # It stands for the Hessian of a loss that has no bound on it.
_NO_MASKS = np.empty((0, 1), np.float32)


class Problem(NamedTuple):
    block: Block  # It holds the data and the loss, as the kernels take them.
    penalty: Regulariser
    constant: Constant
    norms: Array  # Each is a row's squared length.
    mean_norm: float
    columns: Any = None  # The proximal solver has this copy of the rows.
    masks: Array = _NO_MASKS  # (k, lanes). A float32 0 holds a weight of the last k columns at 0.

    @property
    def masked_columns(self) -> slice:
        return slice(self.block.X.shape[1] - len(self.masks), self.block.X.shape[1])

    @property
    def n_classes(self) -> int:
        """Of a multinomial model, whose lanes form one problem; else 0."""
        return self.block.targets.n_classes

    @property
    def n_panels(self) -> int:
        """Of 16 lanes, that its outputs fill."""
        return -(-self.n_classes // LANES) or 1

    @property
    def is_wide(self) -> bool:
        """The rows' own Gram matrix then conditions the dual."""
        return bool(len(self.norms) * (2 if self.n_classes else 1) < self.block.X.shape[1])

    @property
    def may_separate(self) -> bool:
        """Rows then enter and leave the loss's flat part for many steps of a Newton method."""
        has_few_rows = len(self.norms) < _SEPARABLE_ROWS_PER_FEATURE * self.block.X.shape[1]
        return has_few_rows and self.block.loss.properties.has_flat_part

    @property
    def mean_cost(self) -> float:
        """In the lane where it is largest."""
        totals: list[float] = np.add.reduce(self.constant.class_costs).tolist()
        return max(totals) / max(len(self.norms), 1)

    @property
    def hessian(self) -> float:
        """A usual size of the loss's second derivative."""
        loss = self.block.loss.properties
        if loss.has_corner:
            return float(_STEEPEST / self.constant.spread.min())
        return float(min(loss.max_hessian, max(_STEEPEST, self.constant.spread.max())))

    def baseline(self, n_rows: int | Array | None = None) -> Array:
        """The constant's loss, less a few rows' part: a wild value is fitted without learning."""
        n_rows = len(self.norms) if n_rows is None else n_rows
        return self.constant.loss * (1 - _WILD_ROWS / n_rows)

    def rescaled(self, factor: float) -> "Problem":
        """The same problem with C multiplied by `factor`."""
        targets, constant = self.block.targets, self.constant
        targets = targets._replace(costs=read_only(targets.costs * factor))
        loss, class_costs = constant.loss * factor, constant.class_costs * factor
        constant = constant._replace(loss=loss, class_costs=class_costs)
        return self._replace(block=self.block._replace(targets=targets), constant=constant)

    def outputs_of(self, lane: int) -> slice:
        """Every class of a multinomial problem, or else the lane's own output."""
        return slice(self.n_classes) if self.n_classes else slice(lane, lane + 1)

    def open_lanes(self, active: Array) -> list[int]:
        """One for each problem among the `active` lanes."""
        return list((active[:1] if self.n_classes else active).nonzero()[0].tolist())


@dataclass(slots=True)
class State:
    weights: Array  # (panels, features + 1, lanes). The last solver sets the dtype.
    active: Array  # (lanes,). These have not converged. Set it again to go on to a tighter `tol`.
    n_iter: Array  # (lanes,). Every solver adds to it.
    is_warm: bool = False  # The weights are a similar problem's optimum, and so worth keeping.
    n_separable: int = 0  # So many problems have a loss that, without a penalty, has no minimum.

    @classmethod
    def at_constant(cls, problem: Problem) -> "State":
        constant, lanes = problem.constant, len(problem.constant.is_solvable)
        intercept = np.full(round_up(len(constant.intercept), lanes), NO_CLASS)
        intercept[: len(constant.intercept)] = constant.intercept
        shape = len(intercept) // lanes, problem.block.X.shape[1] + 1, lanes
        weights = aligned_zeros(shape, np.float64)
        weights[:, -1] = intercept.reshape(-1, lanes)
        return cls(weights, constant.is_solvable, np.zeros(lanes, np.int32))

    def models(self) -> Array:
        """The weights as (outputs, features + 1): a view, unless both panels and lanes vary."""
        return self.weights.transpose(0, 2, 1).reshape(-1, self.weights.shape[1])

    def put(self, first: int, models: Array) -> None:
        """Set the weights of all outputs, or of the one in lane `first`, in float64."""
        self.widen()
        lanes = len(self.active)
        for panel, start in enumerate(range(0, len(models), lanes)):
            part = models[start : start + lanes]
            self.weights[panel, :, first : first + len(part)] = part.T

    def widen(self) -> None:
        if self.weights.dtype != np.float64:
            narrow, self.weights = self.weights, aligned_zeros(self.weights.shape, np.float64)
            self.weights[:] = narrow


class Control(NamedTuple):
    tol: float
    max_iter: int
    seed: int = 0
    n_jobs: int | None = None
    on_step: Callable[[], object] = lambda: None


Solver = Callable[[Problem, State, Control], None]
