"""Coordinate descent for the elastic net, along a path of penalties, stopped by the duality gap.

It follows Friedman, Hastie and Tibshirani, "Regularization Paths for Generalized Linear Models via
Coordinate Descent", with their two kinds of update: on the Gram matrix, or on the residuals. Where
sweeps crawl, conjugate gradients move the nonzero weights. The loop is compiled, since a point of a
path may take a microsecond. A weight's pull is the loss's negative gradient.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import row_axpy, row_dot
from javelina._data.rows import Array, Rows
from javelina.linear._exact.stopping import compiled_allowed_gaps
from javelina.linear._penalties import proximal_step
from javelina.runtime.compiler.jit import inline, kernel

_STAGE = 0.2  # a small L1 strength is reached through stages, so that few weights enter at once
_STAGE_TOL = 0.1
_NEARLY = 0.9  # a weight whose pull is this near the L1 strength may enter during a round
_CYCLES = 8  # in a round, each of some sweeps and conjugate steps
_CRAWLING = 0.7  # a sweep's progress beside the last one's
_MOST_BLOCKINGS = 4  # of conjugate gradients: the signs still change, which only a sweep can do
_FORCING = 0.05  # of the squared residual of conjugate gradients
_STALLED = 1e-24  # of the targets' square: less progress in a sweep is rounding
_DAMPING = 1e-14  # of the diagonal: collinear columns have no curvature
_WILD_START = 1e8  # of the targets' square: undoing such weights would leave only rounding

WEIGHTS, PULLS, FIRST_PULLS, DIAGONAL, OFFSETS = range(5)
N_VECTORS = 7  # conjugate gradients have the last two, and borrow the pulls
POINT = np.dtype(
    [
        *((name, np.float64) for name in ("l1", "l2", "level", "gap")),  # `level`: the stage's L1
        *((name, np.int64) for name in ("n_iter", "is_stalled", "is_open")),
    ]
)


class Rule(NamedTuple):
    positive: bool
    tol: float
    max_iter: int  # rounds at a point
    ample: float = 0.0  # a gap of this part of the targets' square is always small enough


class Quadratic(NamedTuple):
    """Half the sum of squared errors, as a function of the weights."""

    matrix: Rows  # the Gram matrix, or the columns, with their `OFFSETS` along the intercept
    is_gram: bool
    square: float  # of the targets
    positive: bool
    vectors: Array  # (N_VECTORS, features)
    state: Array  # the pulls or the residuals, and then their part along the intercept
    work: Array  # of the same size
    members: Array  # the features in play come first


@inline
def _pull(problem: Quadratic, feature: int, state: Array) -> Any:
    if problem.is_gram:
        return state[feature]
    return (
        row_dot(problem.matrix, feature, state, 0) - problem.vectors[OFFSETS, feature] * state[-1]
    )


@inline
def _add(problem: Quadratic, feature: int, scale: float, state: Array) -> None:
    row_axpy(problem.matrix, feature, scale, state, 0, False)
    state[-1] += scale * problem.vectors[OFFSETS, feature]


@kernel
def _take_pulls(problem: Quadratic, members: Array) -> None:
    for feature in members:
        problem.vectors[PULLS, feature] = _pull(problem, feature, problem.state)


@kernel
def begin(problem: Quadratic, state: Array, start: Array) -> None:
    """From the `state` of no weights to that of `start`, unless those weights are wild."""
    vectors, size = problem.vectors, 0.0
    for at in range(len(problem.state)):
        problem.state[at] = state[at] if at < len(state) else 0.0
    for feature, weight in enumerate(start):
        size += weight * weight * vectors[DIAGONAL, feature]
        vectors[FIRST_PULLS, feature] = _pull(problem, feature, problem.state)
    for feature, weight in enumerate(start):
        is_kept = size < _WILD_START * problem.square and (weight > 0 or not problem.positive)
        vectors[WEIGHTS, feature], problem.members[feature] = weight if is_kept else 0.0, feature
        if vectors[WEIGHTS, feature]:
            _add(problem, feature, -weight, problem.state)
    _take_pulls(problem, problem.members)


@kernel
def _gap(problem: Quadratic, members: Array, l1: float, l2: float) -> tuple[float, float, float]:
    """The gap of `Regulariser.gap`, the objective, and the strongest pull on a weight of zero."""
    norm = ridge = inner = excess = waiting = 0.0
    squares, worst = problem.square, l1
    for feature in members:
        weight, pull = problem.vectors[WEIGHTS, feature], problem.vectors[PULLS, feature]
        squares -= weight * (problem.vectors[FIRST_PULLS, feature] + pull)
        norm, ridge, inner = norm + l1 * abs(weight), ridge + l2 * weight**2, inner + weight * pull
        size = pull if problem.positive else abs(pull)
        excess, worst = excess + max(size - l1, 0.0) ** 2, max(worst, size)
        waiting = max(waiting, 0.0 if weight else size)
    loss, penalty, scale = max(squares, 0.0) / 2, norm + ridge / 2, l1 / worst if worst else 1.0
    gap = penalty - scale * inner + (1 - scale) ** 2 * loss
    return min(gap, penalty - inner + excess / (2 * l2)) if l2 else gap, loss + penalty, waiting


@kernel
def _sweep(problem: Quadratic, members: Array, l1: float, l2: float) -> float:
    """Returns Σ curvature × step²."""
    progress, below = 0.0, -np.inf if problem.positive else -l1
    for feature in members:
        weight, diagonal = problem.vectors[WEIGHTS, feature], problem.vectors[DIAGONAL, feature]
        pull = _pull(problem, feature, problem.state) + diagonal * weight
        best = proximal_step(pull, diagonal + l2, below, l1)
        if best != weight:
            problem.vectors[WEIGHTS, feature] = best
            _add(problem, feature, weight - best, problem.state)
            progress += (diagonal + l2) * (best - weight) ** 2
    return progress


@kernel
def _conjugate_steps(problem: Quadratic, members: Array, l1: float, l2: float, most: int) -> None:
    """With the signs held. A step ends where a weight reaches zero, and that weight stays there.

    The rest of such a step is tried next, bent so that no other weight passes zero.
    """
    weights, diagonal, work = problem.vectors[WEIGHTS], problem.vectors[DIAGONAL], problem.work
    residual, direction, product = problem.vectors[PULLS], problem.vectors[-2], problem.vectors[-1]
    is_signed, is_bent, blockings, enough = l1 > 0 or problem.positive, False, 0, 0.0
    for j in members:
        residual[j] = _pull(problem, j, problem.state) - l2 * weights[j] - l1 * np.sign(weights[j])
        direction[j] = residual[j] / (diagonal[j] + l2)
        enough += _FORCING * residual[j] * direction[j]
    for _ in range(most):
        slope = curvature = overlap = norm = 0.0
        for at in range(len(work)):
            work[at] = 0
        for j in members:
            _add(problem, j, direction[j], work)
        for j in members:
            product[j] = _pull(problem, j, work) + (l2 + _DAMPING * diagonal[j]) * direction[j]
            slope += direction[j] * residual[j]
            curvature += direction[j] * product[j]
        if not curvature > 0:
            return
        best = 1.0 if is_bent and 2 * slope > curvature else max(slope / curvature, 0.0)
        length, crossings = best, 0
        for j in members:
            if is_signed and weights[j] * (weights[j] + best * direction[j]) < 0:
                length, crossings = min(length, -weights[j] / direction[j]), crossings + 1
        for j in members:
            is_blocked = crossings > 0 and -weights[j] / direction[j] == length
            weights[j] = 0.0 if is_blocked else weights[j] + length * direction[j]
            residual[j] -= length * product[j]
            scaled = residual[j] / (diagonal[j] + l2) if weights[j] else 0.0
            norm, overlap = norm + scaled * residual[j], overlap - scaled * product[j]
        for at in range(len(work)):
            problem.state[at] -= length * work[at]
        is_bent, blockings = crossings > 1, blockings + (crossings > 0)
        is_done = norm <= max(enough, _STALLED * problem.square) or blockings >= _MOST_BLOCKINGS
        if is_done and not is_bent:
            return
        momentum = max(overlap, 0.0) / curvature  # Hestenes and Stiefel's survives a blocking.
        for j in members:
            step = residual[j] / (diagonal[j] + l2) + momentum * direction[j]
            if is_bent:
                step = (best - length) * direction[j]
                step = -weights[j] if weights[j] * (weights[j] + step) < 0 else step
            direction[j] = step if weights[j] else 0.0


@kernel
def _in_front(problem: Quadratic, members: Array, least: float) -> int:
    """Move forward the nonzero weights and those pulled harder than `least`. Returns how many."""
    count = 0
    for at, feature in enumerate(members):
        pull = problem.vectors[PULLS, feature]
        if problem.vectors[WEIGHTS, feature] or (pull if problem.positive else abs(pull)) > least:
            members[at], members[count] = members[count], feature
            count += 1
    return count


@kernel
def _round(problem: Quadratic, l1: float, l2: float, allowed: float, most_steps: int) -> bool:
    """Improve the nonzero weights and those about to be. Returns False if none would move."""
    members = problem.members[: _in_front(problem, problem.members, _NEARLY * l1)]
    for cycle in range(_CYCLES):
        if _sweep(problem, members, l1, l2) <= _STALLED * problem.square:
            return cycle > 0
        face = members[: _in_front(problem, members, np.inf)]
        before = _sweep(problem, face, l1, l2)
        if _sweep(problem, face, l1, l2) > _CRAWLING * before:
            face = face[: _in_front(problem, face, np.inf)]
            _conjugate_steps(problem, face, l1, l2, most_steps)
        _take_pulls(problem, members)
        if _gap(problem, members, l1, l2)[0] <= allowed:
            break
    return True


@kernel
def descend(
    problem: Quadratic, points: Array, first: int, rule: Rule, sweeps: int, out: Array
) -> int:
    """Go on along `points` from `first`, for about so many `sweeps`. Returns the point reached."""
    spent, baseline = 0, problem.square / 2
    for index in range(first, len(points)):
        point = points[index]
        while spent < sweeps:
            level = point.level or point.l1
            point.gap, value, waiting = _gap(problem, problem.members, level, point.l2)
            allowed = compiled_allowed_gaps(rule.tol, value, 0.0, baseline)[0]
            allowed = (
                max(allowed, rule.ample * problem.square)
                if level == point.l1
                else _STAGE_TOL * value
            )
            is_solved = point.gap <= allowed or point.is_stalled
            point.is_open = not is_solved or level > point.l1
            if not point.is_open or point.n_iter >= rule.max_iter:
                break
            if point.l1 and (is_solved or not point.level):
                point.level = max(point.l1, _STAGE * min(waiting, point.level or np.inf))
                point.is_stalled = False
                continue
            point.is_stalled = not _round(problem, level, point.l2, allowed, max(sweeps, 20))
            point.n_iter, spent = point.n_iter + 1, spent + 2 * _CYCLES
            _take_pulls(problem, problem.members)
        else:
            return index
        for feature, weight in enumerate(problem.vectors[WEIGHTS]):
            out[index, feature] = weight
    return len(points)
