"""What L-BFGS does between two passes, for each of several independent models.

Nocedal and Wright, "Numerical Optimization", Algorithm 7.4, with a preconditioner as the initial
matrix. A model is one output, or all the classes of a multinomial problem. It takes its own step
lengths, so in one pass some models may be at a new point while others still search their line.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._exact.lbfgs.hessian import Preconditioner, precondition
from javelina.linear._exact.lbfgs.tiles import axpy, dot, rescale
from javelina.linear._exact.line_search import CUTS, LINE, MAX_TRIALS, ends_search
from javelina.linear._exact.row_loss import LOSS, MASS
from javelina.linear._exact.stopping import ROUNDING, compiled_allowed_gaps
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd.machine import read, write

# A model's status says what it waits for.
FIRST_PASS, PASS, HESSIAN, CONVERGED, STOPPED = range(5)

_COUNTS = "status", "n_iter", "pairs", "oldest", "trials", "idle_steps"
_SINCE_HESSIAN = "steps", "passes", "has_backtracked"  # A new Hessian resets these.
MODEL = np.dtype(
    [
        *((name, np.int64) for name in (*_COUNTS, *_SINCE_HESSIAN)),
        *((name, np.float64) for name in ("sample_size", "baseline", "decrease", "least_gain")),
        *LINE,
    ]
)

_MAX_IDLE_STEPS = 3
_STEPS_PER_ITERATION = 10
# A step's promised gain estimates the distance to the minimum. It must be this far under `tol`.
_SAFETY = 1e-3
_FAST_PROGRESS = 0.05  # While gains shrink by this ratio, a new Hessian is not worth its cost.
SAMPLE_GROWTH = 2.0  # Each Hessian's sample grows by this, and again if a step was too long.
# Older pairs mislead a new factor. But only pairs know how classes interact, so some stay for that.
_PAIRS_KEPT = 2


class Search(NamedTuple):
    models: Array  # Its dtype is `MODEL`.
    vectors: Array  # (5, outputs, width). The five are named below.
    history: Array  # (2, memory, outputs, width). It holds the algorithm's s and y.
    scalars: Array  # (models, 2, memory). It holds the algorithm's ρ and α.
    thresholds: Array  # (outputs,). A row of this curvature is sure to be sampled.


WEIGHTS, TRIAL, _GRADIENT, _DIRECTION, _SCRATCH = range(5)
N_VECTORS = 5


class Policy(NamedTuple):
    tol: float
    max_iter: int
    last_decrease: float  # A small gain ends the search only after a step under this part of `tol`.
    stretch: (
        float  # A step is first tried this much longer, for each part of the value it promises.
    )
    # A new Hessian costs this many passes for each row of its sample, and some more.
    cost_of_a_row: float
    fixed_cost: float
    most_rows: int


@inline
def _merge(
    sums: Array, search: Search, preconditioner: Preconditioner, first: int, last: int
) -> float:
    """Return the objective at the trial point, and leave its gradient in the scratch vector."""
    trial, gradient = search.vectors[TRIAL], search.vectors[_SCRATCH]
    width, stride, intercept = trial.shape[1], sums.shape[2], preconditioner.n_features
    value = 0.0
    for output in range(first, last):
        origin, mass = output * width, 0.0
        rescale(1.0, trial, origin, gradient, origin, width)
        gradient[output, intercept] *= preconditioner.intercept_penalty
        value += dot(gradient, origin, trial, origin, width) / 2
        for shard in range(len(sums)):
            start = (shard * sums.shape[1] + output) * stride
            axpy(1.0, sums, start, gradient, origin, width)
            value += simd.sum(simd.load(sums, start + stride + LOSS))
            mass += simd.sum(simd.load(sums, start + stride + MASS))
        gradient[output, intercept] *= preconditioner.fit_intercept
        search.thresholds[output] = mass
    return value


@kernel
def _choose_direction(
    search: Search, preconditioner: Preconditioner, index: int, first: int, last: int
) -> None:
    """The two-loop recursion, and the slope along its result."""
    model, (_, memory, n_outputs, width) = search.models[index], search.history.shape
    steps, changes = search.history[0], search.history[1]
    rho, alpha = search.scalars[index, 0], search.scalars[index, 1]
    gradient, direction = search.vectors[_GRADIENT], search.vectors[_DIRECTION]
    origin, size = first * width, (last - first) * width
    oldest = max(model.pairs - memory, model.oldest)
    rescale(-1.0, gradient, origin, direction, origin, size)
    for pair in range(model.pairs - 1, oldest - 1, -1):
        slot = pair % memory
        at = slot * n_outputs * width + origin
        alpha[slot] = rho[slot] * dot(steps, at, direction, origin, size)
        axpy(-alpha[slot], changes, at, direction, origin, size)
    # The initial matrix is scaled to the last curvature seen, as in their (7.20).
    slot, scratch = (model.pairs - 1) % memory, search.vectors[_SCRATCH]
    at, has_pairs = slot * n_outputs * width + origin, model.pairs > oldest
    rescale(1.0, changes, at, scratch, origin, size)
    both = search.vectors[_DIRECTION : _DIRECTION + 1 + has_pairs]
    precondition(preconditioner, first, last, both)
    if has_pairs:
        gamma = 1 / (rho[slot] * dot(changes, at, scratch, origin, size))
        rescale(gamma, direction, origin, direction, origin, size)
    for pair in range(oldest, model.pairs):
        slot = pair % memory
        at = slot * n_outputs * width + origin
        beta = rho[slot] * dot(changes, at, direction, origin, size)
        axpy(alpha[slot] - beta, steps, at, direction, origin, size)
    model.slope = dot(gradient, origin, direction, origin, size)


@inline
def _remember_step(search: Search, index: int, origin: int, size: int) -> None:
    model, history, vectors = search.models[index], search.history, search.vectors
    slot = model.pairs % history.shape[1]
    step, change = history[0, slot], history[1, slot]
    rescale(model.length, vectors[_DIRECTION], origin, step, origin, size)
    rescale(1.0, vectors[_SCRATCH], origin, change, origin, size)
    axpy(-1.0, vectors[_GRADIENT], origin, change, origin, size)
    search.scalars[index, 0, slot] = 1 / dot(step, origin, change, origin, size)
    model.pairs += 1
    model.n_iter += model.steps % _STEPS_PER_ITERATION == 0
    model.steps += 1


@inline
def _measure(
    vectors: Array, preconditioner: Preconditioner, first: int, last: int
) -> tuple[float, float, float]:
    """The duality gap, what a step of the intercept promises, and the weights' L2 term.

    The gap is ‖gradient‖² / 2, after a free intercept is stepped to its best.
    """
    weights, gradient = vectors[WEIGHTS], vectors[_GRADIENT]
    intercept, is_free = preconditioner.n_features, preconditioner.intercept_penalty == 0
    gap = promised = squares = 0.0
    for output in range(first, last):
        origin, offset = output * gradient.shape[1], gradient[output, intercept]
        promised += offset * offset * preconditioner.inverse[output, intercept]
        gap += offset * offset * (preconditioner.inverse[output, intercept] if is_free else 1.0)
        for at in range(origin, origin + intercept):
            gap += (read(gradient, at) - is_free * offset * read(preconditioner.means, at)) ** 2
            squares += read(weights, at) ** 2
    return gap / 2, promised / 2, squares / 2


@inline
def _next_status(
    model: Any,
    policy: Policy,
    measures: tuple[float, float, float],
    last_gain: float,
    is_factored: bool,
) -> int:
    (gap, intercept_gain, ridge), gain = measures, -model.slope / 2
    allowed, for_intercept = compiled_allowed_gaps(policy.tol, model.value, ridge, model.baseline)
    looks_done = 0 <= gain <= _SAFETY * allowed and model.decrease < policy.last_decrease * allowed
    # One wild value hides the other rows' gain behind its own curvature, but not their gradient.
    # The curvature along the weights, which it does not raise, turns that into a gain.
    looks_done &= gap * ridge <= allowed * (model.baseline - model.value)
    is_idle = ROUNDING * model.value >= gain > model.least_gain / 2
    model.idle_steps = model.idle_steps + 1 if is_idle else 0
    model.least_gain = gain if gain > ROUNDING * model.value else min(gain, model.least_gain)
    if (
        ((gap <= allowed or (is_factored and looks_done)) and intercept_gain <= for_intercept)
        or model.idle_steps >= _MAX_IDLE_STEPS
        or abs(gain) <= ROUNDING**2 * model.value
    ):
        return CONVERGED
    # A new Hessian is bought when the passes with the old one have cost as much.
    cost = policy.fixed_cost + policy.cost_of_a_row * min(model.sample_size, policy.most_rows)
    is_stale = model.passes >= cost and gain > _FAST_PROGRESS * last_gain
    wants_hessian = model.steps > 0 and (is_stale or not gain > 0)
    if model.n_iter >= policy.max_iter and (
        wants_hessian or model.steps % _STEPS_PER_ITERATION == 0
    ):
        return STOPPED
    if wants_hessian:
        return HESSIAN
    return PASS if gain > 0 else STOPPED


@kernel
def advance(
    search: Search,
    preconditioner: Preconditioner,
    policy: Policy,
    sums: Array,
    has_new_hessians: bool,
    waiting: Array,
) -> tuple[int, int]:
    """Take in a pass's `sums` (shards, outputs, sums), or the Hessians that were asked for.

    Lists in `waiting` (2, outputs) the outputs that need a pass and those that need a Hessian,
    and returns the two counts.
    """
    vectors, (_, n_outputs, width) = search.vectors, search.vectors.shape
    members = n_outputs // len(search.models)
    for_pass = for_hessian = 0
    for index in range(len(search.models)):
        model, first, last = search.models[index], index * members, (index + 1) * members
        origin, size = first * width, members * width
        is_factored = preconditioner.is_factored[first]
        has_moved = has_new_hessians and model.status == HESSIAN
        if has_moved:
            if not model.slope < 0:
                model.oldest = model.pairs
            elif is_factored:
                model.oldest = max(model.pairs - _PAIRS_KEPT * (members > 1), model.oldest)
            model.steps = model.passes = 0
            model.sample_size *= SAMPLE_GROWTH ** (is_factored + model.has_backtracked)
            model.has_backtracked = 0
        elif not has_new_hessians and model.status <= PASS:
            value = _merge(sums, search, preconditioner, first, last)
            slope = dot(vectors[_SCRATCH], origin, vectors[_DIRECTION], origin, size)
            model.passes += 1
            has_moved = model.status == PASS and ends_search(model, value, slope, CUTS)
            model.trials += 1
            model.has_backtracked |= model.high > 0
            if has_moved:
                _remember_step(search, index, origin, size)
            if has_moved or model.status == FIRST_PASS:
                rescale(1.0, vectors[TRIAL], origin, vectors[WEIGHTS], origin, size)
                rescale(1.0, vectors[_SCRATCH], origin, vectors[_GRADIENT], origin, size)
                model.decrease = abs(model.value - value) if has_moved else model.decrease
                model.value = value
                for output in range(first, last):
                    search.thresholds[output] /= model.sample_size
            if model.status == FIRST_PASS:
                model.status = HESSIAN
            elif model.trials > MAX_TRIALS:
                model.status = CONVERGED if -model.slope <= ROUNDING * model.value else STOPPED
        if has_moved:
            last_gain = -model.slope / 2
            _choose_direction(search, preconditioner, index, first, last)
            model.low = model.high = model.trials = 0
            model.length = 1 + policy.stretch * min(-model.slope / (2 * model.value), 1.0)
            measures = _measure(vectors, preconditioner, first, last)
            model.status = _next_status(model, policy, measures, last_gain, is_factored)
        if model.status == PASS:
            rescale(1.0, vectors[WEIGHTS], origin, vectors[TRIAL], origin, size)
            axpy(model.length, vectors[_DIRECTION], origin, vectors[TRIAL], origin, size)
        for output in range(first, last):
            write(waiting, for_pass, output)
            write(waiting, n_outputs + for_hessian, output)
            for_pass += model.status == PASS
            for_hessian += model.status == HESSIAN
    return for_pass, for_hessian
