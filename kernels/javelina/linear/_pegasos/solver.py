"""Pegasos: subgradient steps on sums over rows. For each problem it minimises

    alpha / 2 * ||w||**2 + 1 / n * sum_i max(0, 1 - y_i * w . x_i).

That is equation 1, and the steps are Algorithm 2, of Reyes-Ortiz, Oneto and Anguita, "Big Data
Analytics in the Cloud: Spark on Hadoop vs MPI/OpenMP on Beowulf". Minibatches and the projection
are from Shalev-Shwartz, Singer, Srebro and Cotter, "Pegasos: Primal Estimated sub-GrAdient SOlver
for SVM".
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array, as_rows, stored_entries
from javelina.linear import _costs
from javelina.linear._hinge_intercept import settled_intercept
from javelina.linear._pegasos.kernels import hinge_sums
from javelina.linear._pegasos.preconditioned import Metric, share_of
from javelina.linear._penalties import Penalty, penalty_value
from javelina.linear._sharded import Order, Problem, row_work, sum_over_rows, targets_of
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd import LANES


class Settings(Protocol):
    """The estimator's parameters of these names."""

    alpha: float
    max_iter: int
    tol: float | None
    fit_intercept: bool
    projection: bool
    verbose: int


@dataclass
class State:
    """`weights` has a row a problem, with the intercept last.

    The weights are a sum of rows, each times how often it was inside the margin. Those frequencies
    are a point of the dual problem, and `dual_mean` is their mean. Preconditioned weights are not
    that sum, so `dual_weights` holds it. `lead` and `lengths` belong to `Metric.step`.
    """

    weights: Array
    dual_mean: Array
    primal_sum: Array  # the objectives, summed over this pass through the rows
    dual_weights: Array
    lead: Array
    lengths: Array
    objectives: list[float] = field(default_factory=list)
    has_converged: bool = False


def solve(
    shards: Shards,
    problems: list[Problem],
    order: Order | None,
    metric: Metric | None,
    batch_size: int,
    settings: Settings,
) -> State:
    """`order` draws the minibatches; None takes all rows in each step."""
    n_problems, n_batches = len(problems), shards.n_rows // batch_size
    batch_weight = shards.reduce(_weight_sum) * (batch_size / shards.n_rows)
    weights = np.zeros((n_problems, shards.n_features + 1))
    dual_mean, primal_sum, lengths = np.zeros((3, n_problems))
    dual_weights, lead = np.zeros((2, n_problems, 0 if metric is None else weights.shape[1]))
    state = shards.resume(State(weights, dual_mean, primal_sum, dual_weights, lead, lengths))
    with progress(settings.max_iter, "steps", settings.verbose) as advance:
        while not state.has_converged and len(state.objectives) < settings.max_iter:
            stop_if_cancelled()
            epoch, batch = divmod(len(state.objectives), n_batches)
            positions = epoch, batch * batch_size, (batch + 1) * batch_size
            sums = shards.reduce(partial(_sums, problems, state.weights, order, positions))
            with np.errstate(all="ignore"):
                _step(state, sums / batch_weight, n_batches, metric, settings)
            shards.checkpoint(state)
            advance()
    if metric is not None and (sample := metric.faint_rows) is not None:
        for problem, row in zip(problems, state.weights, strict=True):
            row[-1] = settled_intercept(sample, problem, row[:-1], row[-1], settings.alpha)
    return state


def _step(
    state: State, means: Array, n_batches: int, metric: Metric | None, settings: Settings
) -> None:
    """w <- (1 - 1 / t) * w + 1 / (alpha * t) * the mean of y * x over rows inside the margin."""
    alpha = settings.alpha
    t = len(state.objectives) + 1
    negative_gradient, losses = means[:, :-1], means[:, -1]
    if not settings.fit_intercept:
        negative_gradient[:, -1] = 0
    old = state.weights
    if metric is None:
        new = (1 - 1 / t) * old + negative_gradient / (alpha * t)
    else:
        new = metric.step(t, old, state.lead, state.lengths, negative_gradient, losses)
    squared_norms = np.square(new).sum(axis=1)
    penalties = penalty_value(Penalty(alpha), np.square(old).sum(axis=1))
    objective = (losses + penalties).sum() / len(old)
    if not math.isfinite(objective + squared_norms.sum()):
        raise ValueError(
            f"Pegasos overflowed in step {t}: X is too large for alpha={alpha}. "
            "Standardise X, or raise alpha."
        )
    state.objectives.append(float(objective))
    # The projection onto the ball of radius alpha ** -0.5 divides by this.
    excess = np.maximum(1, np.sqrt(alpha * squared_norms)) if settings.projection else np.ones(1)
    if settings.tol is not None:
        state.primal_sum += losses + penalties
        if t % n_batches == 0:
            dual_weights = old if metric is None else state.dual_weights
            dual = state.dual_mean - penalty_value(Penalty(alpha), np.square(dual_weights).sum(1))
            primal = state.primal_sum / n_batches
            state.has_converged = bool((primal - dual <= settings.tol * primal).all())
            state.primal_sum[:] = 0
        inside_margin = losses + (negative_gradient * old).sum(axis=1)  # the part of the rows
        if metric is None:
            state.dual_mean = ((1 - 1 / t) * state.dual_mean + inside_margin / t) / excess
        else:
            state.dual_mean += share_of(t) * (inside_margin - state.dual_mean)
            state.dual_weights += share_of(t) * (negative_gradient / alpha - state.dual_weights)
    if not state.has_converged:  # the gap vouches for the weights before this step
        state.weights = new / excess[:, None]


def _weight_sum(shard: Shard, team: Team) -> float:
    return len(shard.y) if shard.sample_weight is None else float(shard.sample_weight.sum())


def _sums(
    problems: list[Problem],
    weights: Array,
    order: Order | None,
    positions: tuple[int, int, int],
    shard: Shard,
    team: Team,
) -> Array:
    """Each problem's `hinge_sums` over a shard's rows, or over those of them in a minibatch."""
    X = as_rows(shard.X)
    n_rows = len(shard.y)
    # Threads take whole tiles, so that only the last has rows left over.
    rows = range(0, n_rows, LANES) if order is None else order.rows(shard, *positions)
    ordered_work = stored_entries(X) / n_rows + as_work(_costs.ORDERED_ROW)
    work = LANES * ordered_work if order is None else row_work(shard)
    coefs = aligned_zeros((len(weights), round_up(weights.shape[1] - 1, LANES)), shard.X.dtype)
    with np.errstate(over="ignore"):
        coefs[:, : weights.shape[1] - 1] = weights[:, :-1]

    def sums(problem: Problem, coef: Array, intercept: float) -> Array:
        targets = targets_of(shard, problem)
        return sum_over_rows(
            shard, team, rows, work, lambda part: hinge_sums(X, targets, part, coef, intercept)
        )

    return np.array([sums(*one) for one in zip(problems, coefs, weights[:, -1], strict=True)])
