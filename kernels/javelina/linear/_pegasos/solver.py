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
from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array, Rows, as_rows, stored_entries
from javelina.linear import _costs
from javelina.linear import _sharded as sharded
from javelina.linear._gradient import RowTargets, padded, sum_gradient
from javelina.linear._pegasos.kernels import HINGE_LOSS, blend, dot, hinge_sums
from javelina.linear._pegasos.preconditioned import Metric, move_lead
from javelina.linear._sharded import Order, RowProblem, row_work, sum_over_rows, targets_of
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import SHARD_WORK, Team, stop_if_cancelled
from javelina.runtime.simd import LANES

_SMALL_STEP_WORK = 50_000  # Below this, Python would cost more than tiles of rows save.
_RECENCY = 3  # Step t has about this over t of the weight in the preconditioned running mean.


class PegasosSettings(NamedTuple):
    alpha: float
    tol: float  # NaN runs all steps.
    fit_intercept: bool
    projection: bool
    metric: Metric
    batch_size: int
    n_batches: int
    batch_weight: float
    max_iter: float  # A kernel's integers could not hold every limit.
    verbose: int


@dataclass
class State:
    """`weights` has a row a problem, with the intercept last.

    The weights are a sum of rows, each times how often it was inside the margin. Those frequencies
    are a point of the dual problem, and `dual_mean` is their mean. Preconditioned weights are not
    that sum, so `dual_weights` holds it. `lead` and `lengths` belong to `move_lead`.
    """

    weights: Array
    dual_mean: Array
    primal_sum: Array  # It sums the objectives of this pass through the rows.
    dual_weights: Array
    lead: Array
    lengths: Array
    objectives: list[float] = field(default_factory=list)
    has_converged: bool = False


def solve(
    shards: Shards, problems: list[RowProblem], settings: PegasosSettings, seed: int | None
) -> State:
    """`seed` draws the minibatches; None takes all rows in each step."""
    order = None if seed is None else Order(sharded.shard_sizes(shards), seed)
    size, width, factor = settings.batch_size, shards.n_features, settings.metric.factor
    weights = np.zeros((len(problems), width + 1))
    dual_mean, primal_sum, lengths = np.zeros((3, len(problems)))
    dual_weights, lead = np.zeros((2, len(problems), width + 1 if len(factor) else 0))
    state = shards.resume(State(weights, dual_mean, primal_sum, dual_weights, lead, lengths))
    model, curve = (*tuple(vars(state).values())[:6], np.empty(width)), state.objectives
    shard = shards.own() if shards.local() else None
    with progress(int(settings.max_iter), "steps", settings.verbose) as advance:
        while not state.has_converged and (done := len(curve)) < settings.max_iter:
            stop_if_cancelled()
            epoch, batch = divmod(done, settings.n_batches)
            if shard and (work := size * row_work(shard)) < _SMALL_STEP_WORK:
                most = 1 + SHARD_WORK / len(problems) / (work + factor.size + LANES * width)
                left = settings.n_batches - batch if order else math.inf
                found = np.empty(int(min(settings.max_iter - done, left, most)))
                positions = epoch, batch * size, (batch + len(found)) * size
                rows = order.rows(shard, *positions) if order else np.arange(size)
                given = as_rows(shard.X), targets_of(shard, problems[0]), rows
                sums = aligned_zeros((1 + len(problems), round_up(width + 2, LANES)), float)
                buffers = sums[1:], sums[0].view(shard.X.dtype), found
                count, state.has_converged = _take_steps(*given, settings, model, done, buffers)
                curve += found[:count].tolist()
            else:
                positions = epoch, batch * size, (batch + 1) * size
                sums = shards.reduce(partial(_sums, problems, state.weights, order, positions))
                objective, state.has_converged = _take_step(settings, model, done + 1, sums)
                curve.append(objective)
            if not math.isfinite(curve[-1]):
                raise ValueError(
                    f"Pegasos overflowed in step {len(curve)}: X is too large for "
                    f"alpha={settings.alpha}. Standardise X, or raise alpha."
                )
            shards.checkpoint(state)
            for _ in range(done, len(curve)):
                advance()
    return state


@kernel
def _take_step(settings: PegasosSettings, model: Any, t: int, sums: Array) -> tuple[float, bool]:
    """w <- (1 - 1 / t) * w + 1 / (alpha * t) * the mean of y * x over rows inside the margin.

    `sums` has each problem's `hinge_sums`. Returns the objective, which is NaN after an overflow,
    and whether the duality gap vouches for the weights, which then stay.
    """
    weights, dual_mean, primal_sum, dual_weights, lead, lengths, inner = model
    alpha, metric, size = settings.alpha, settings.metric, weights.shape[1]
    is_plain, objective = len(metric.factor) == 0, 0.0
    dual_weights = weights if is_plain else dual_weights
    has_converged = ends_pass = t % settings.n_batches == 0
    for one in range(len(weights)):
        for at in range(size + 1):
            sums[one, at] /= settings.batch_weight
        sums[one, size - 1] *= settings.fit_intercept
        primal = sums[one, size] + alpha / 2 * dot(weights[one], weights[one])
        objective += primal / len(weights)
        primal_sum[one] += primal
        if ends_pass:
            primal, primal_sum[one] = primal_sum[one] / settings.n_batches, 0
            dual = dual_mean[one] - alpha / 2 * dot(dual_weights[one], dual_weights[one])
            has_converged &= primal - dual <= settings.tol * primal
    share = 1 / t if is_plain else (_RECENCY + 1) / (t + _RECENCY)
    for one in range(0 if has_converged else len(weights)):
        own, pull, loss = weights[one], sums[one, :size], sums[one, size]
        inside_margin = loss + dot(pull, own)  # It is a part of the rows.
        dual_mean[one] += share * (inside_margin - dual_mean[one])
        blend(dual_weights[one], 1 - share, pull, share / alpha)
        if not is_plain:
            vectors = own, lead[one], pull, inner
            lengths[one] = move_lead(metric, alpha, t, vectors, loss, lengths[one])
            blend(own, 1 - share, lead[one], share)
        # The optimum lies in the ball of radius alpha ** -0.5.
        excess = math.sqrt(alpha * dot(own, own))
        if not math.isfinite(excess):
            return math.nan, False
        if settings.projection and excess > 1:
            blend(own, 1 / excess, pull, 0.0)
            dual_mean[one] /= excess if is_plain else 1
    return objective, has_converged


@kernel
def _take_steps(
    X: Rows,
    targets: RowTargets,
    rows: Array,
    settings: PegasosSettings,
    model: Any,
    done: int,
    buffers: Any,
) -> tuple[int, bool]:
    """The loop for batches that cost less than Python's part of a step. Counts the steps taken."""
    (sums, coef, objectives), weights, width = buffers, model[0], X.shape[1]
    for step in range(len(objectives)):
        batch = rows[step * settings.batch_size % len(rows) :][: settings.batch_size]
        sums[:] = 0
        for one in range(len(weights)):
            for at in range(width):
                coef[at] = weights[one, at]
            own = RowTargets(*targets[:3], targets.positive + one, targets.class_weights)
            sums[one, width + 1], sums[one, width] = sum_gradient(
                X, own, batch, HINGE_LOSS, 0.0, coef, 1.0, weights[one, width], sums[one : one + 1]
            )
        objectives[step], has_converged = _take_step(settings, model, done + step + 1, sums)
        if has_converged or not math.isfinite(objectives[step]):
            return step + 1, has_converged
    return len(objectives), False


def _sums(
    problems: list[RowProblem],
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

    def sums(problem: RowProblem, own: Array) -> Any:
        targets, coef = targets_of(shard, problem), padded(own[:-1], shard.X.dtype)
        return sum_over_rows(
            shard, team, rows, work, lambda part: hinge_sums(X, targets, part, coef, own[-1])
        )

    return np.array(list(map(sums, problems, weights)))
