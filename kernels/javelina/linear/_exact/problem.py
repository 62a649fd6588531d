"""What a solver is given: a problem, and the state that it improves in place.

In each lane, minimise over w and b

    penalty(w) + Σᵢ costᵢ × loss(yᵢ, w·xᵢ + b)    (+ penalty(b) if the intercept is penalised)

The penalty is ½‖w‖² for every solver but `proximal_solver` and `unpenalised_solver`.

A solver is a tuple of its own options, with `solve(problem, state)`. It may be called again on the
state that it, or another solver, has left.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Rows, read_only
from javelina.linear._exact.block import Block
from javelina.linear._exact.columns import Columns
from javelina.linear._exact.stopping import allowed_gaps
from javelina.linear._losses import MULTINOMIAL, PROPERTIES
from javelina.linear._penalties import RIDGE, Penalty
from javelina.runtime.memory import aligned_zeros

_NO_CLASS = -1e30  # the intercept of a spare lane, which gives it a probability of 0
_WILD_ROWS = 2
_LEAST_PRIOR = 1e-15  # of a class without weight, beside the largest


class Regulariser(NamedTuple):
    """The weights' penalty, and what becomes of the intercept."""

    fit_intercept: bool
    penalize_intercept: bool
    strengths: Penalty = RIDGE

    @property
    def has_free_intercept(self) -> bool:
        return self.fit_intercept and not self.penalize_intercept


class TrainingRows(NamedTuple):
    """What all the problems of one fit have in common. Vectors follow `rows`."""

    X: Rows
    rows: Array
    costs: Array  # C times the sample weight
    norms: Array  # each row's squared length
    columns: Columns | None = None  # the same rows column by column, for an L1 term


class Problem(NamedTuple):
    block: Block  # the data and the loss, as the kernels take them
    penalty: Regulariser
    norms: Array
    mean_norm: float
    mean_cost: float  # in the lane where it is largest
    class_costs: Array  # each class's total; for binary problems (2, lanes), with their prior
    constant_loss: Array  # (lanes,): the least loss of a model that has only a free intercept
    n_classes: int = 0  # of a multinomial model, whose lanes form one problem; else 0
    columns: Columns | None = None


class DualSolution(NamedTuple):
    """The dual variables behind some weights. They hold for one problem only."""

    problem: Problem
    duals: Array  # (rows, lanes)
    intercept_offset: Array  # (lanes,): the part of the intercept that the duals make
    sweeps: int


@dataclass(slots=True)
class State:
    weights: Array  # (panels, features + 1, lanes), in the dtype of the last solver
    active: Array  # (lanes,): not converged yet. Set it again to go on to a tighter `tol`.
    n_iter: Array  # (lanes,): summed over the solvers
    dual: DualSolution | None = None  # while the weights are those that dual descent left
    is_warm: bool = False  # the weights are a similar problem's optimum, so worth keeping
    n_separable: int = 0  # problems whose loss, without a penalty, has no minimum


def lane_gaps(problem: Problem, tol: float, value: Array, ridge: Array) -> Array:
    """`allowed_gaps` in each lane, as (2, lanes)."""
    lanes = zip(value.tolist(), ridge.tolist(), problem.constant_loss.tolist(), strict=True)
    return np.array([allowed_gaps(tol, *lane) for lane in lanes]).T


def rescaled(problem: Problem, factor: float) -> Problem:
    """The same problem with C multiplied by `factor`."""
    return problem._replace(
        block=problem.block._replace(costs=read_only(problem.block.costs * factor)),
        mean_cost=problem.mean_cost * factor,
        class_costs=problem.class_costs * factor,
        constant_loss=problem.constant_loss * factor,
    )


def weights_by_output(weights: Array, n_outputs: int) -> Array:
    """A state's weights as (outputs, features + 1): a view, unless both panels and lanes vary."""
    return weights.transpose(0, 2, 1).reshape(-1, weights.shape[1])[:n_outputs]


def _start(problem: Problem, intercept: Array, active: Array) -> State:
    lanes = len(active)
    shape = len(intercept) // lanes, problem.block.X.shape[1] + 1, lanes
    weights = aligned_zeros(shape, np.float64)
    weights[:, -1] = intercept.reshape(-1, lanes)
    return State(weights, active, np.zeros(lanes, np.int32))


def binary_prior(class_costs: Array, loss: int, penalty: Regulariser) -> Array:
    """About the best intercept of each lane, for a model with no weights."""
    negatives, positives = class_costs
    if not penalty.fit_intercept:
        return np.zeros(len(negatives))
    if PROPERTIES[loss].scores_are_log_odds:
        return np.asarray(np.log(positives) - np.log(negatives))
    return np.asarray((positives - negatives) / (positives + negatives))


def multinomial_prior(class_costs: Array, penalty: Regulariser) -> Array:
    if not penalty.has_free_intercept:
        return np.zeros(len(class_costs))
    log_prior = np.log(np.maximum(class_costs, _LEAST_PRIOR * class_costs.max()))
    return np.asarray(log_prior - log_prior.mean())


def _constant_loss(class_costs: Array, loss: int, n_rows: int) -> Array:
    """Less a few rows' part, since a row with a wild value can be fitted without learning."""
    total, kept = class_costs.sum(axis=0) + 1e-300, max(1 - _WILD_ROWS / n_rows, 0)
    if PROPERTIES[loss].scores_are_log_odds:
        return np.asarray((class_costs * np.log(class_costs / total + 1e-300)).sum(axis=0) * -kept)
    if PROPERTIES[loss].is_smooth:
        return np.asarray(class_costs[0] / total * class_costs[1] * (4 * kept))
    return np.asarray(class_costs.min(axis=0) * (2 * kept))


def set_up_binary(
    data: TrainingRows,
    targets: Array,
    totals: Array,
    factors: Array,
    loss: int,
    penalty: Regulariser,
) -> tuple[Problem, State]:
    """A binary problem a lane, and a start at no weights and about the best intercept.

    `totals` and `factors` (2, lanes) are the cost and the class weight of negatives and positives.
    """
    class_costs, n_rows = totals * factors, max(len(data.rows), 1)
    negatives, positives = class_costs[0], class_costs[1]
    mean_cost = max((negatives + positives).tolist()) / n_rows
    constant = _constant_loss(class_costs, loss, n_rows)
    if penalty.has_free_intercept:
        # With one class, a free intercept would run to infinity. It gets half a row of the other.
        active = np.minimum(negatives, positives) > 0
        if np.count_nonzero(active) < len(active):
            half_row = data.costs.mean() / 2 if len(data.costs) else 1.0
            class_costs += np.where(active, 0, half_row)
    else:
        active = np.maximum(negatives, positives) > 0
        class_costs += 1.0
    block = Block(data.X, data.rows, targets, data.costs, factors, loss)
    mean_norm = float(data.norms.sum()) / n_rows
    problem = Problem(
        block, penalty, data.norms, mean_norm, mean_cost, class_costs, constant, 0, data.columns
    )
    return problem, _start(problem, binary_prior(class_costs, loss, penalty), active)


def set_up_multinomial(
    data: TrainingRows, codes: Array, n_classes: int, lanes: int, penalty: Regulariser
) -> tuple[Problem, State]:
    """Softmax regression on class numbers, and a start at no weights and the classes' prior."""
    targets = codes[data.rows].astype(np.uint32)
    class_costs = np.bincount(targets, data.costs, n_classes)
    intercept = np.full(-(-n_classes // lanes) * lanes, _NO_CLASS)
    intercept[:n_classes] = multinomial_prior(class_costs, penalty)
    block = Block(data.X, data.rows, targets, data.costs, np.ones((2, lanes)), MULTINOMIAL)
    mean_norm = float(data.norms.sum()) / len(targets)
    mean_cost = float(class_costs.sum()) / len(targets)
    least = np.full(lanes, _constant_loss(class_costs, MULTINOMIAL, len(targets)))
    problem = Problem(
        block,
        penalty,
        data.norms,
        mean_norm,
        mean_cost,
        class_costs,
        least,
        n_classes,
        data.columns,
    )
    return problem, _start(problem, intercept, np.ones(lanes, bool))
