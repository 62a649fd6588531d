"""Coordinate descent for the elastic net, along a path of penalties, stopped by the duality gap.

It follows Friedman, Hastie and Tibshirani, "Regularization Paths for Generalized Linear Models via
Coordinate Descent", with their two kinds of update: on the Gram matrix, or on the residuals. The
loop is compiled, since a point of a path may take a microsecond.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._exact.proximal.kernels import (
    DIAGONAL,
    FIRST_PULLS,
    PULLS,
    WEIGHTS,
    Quadratic,
    add,
    conjugate_steps,
    pull,
    sweep,
)
from javelina.linear._exact.stopping import compiled_allowed_gaps
from javelina.linear._penalties import Penalty
from javelina.runtime.compiler.jit import kernel

_STAGE = 0.2  # A small L1 strength is reached through stages, so that few weights enter at once.
_STAGE_TOL = 0.1
_NEARLY = 0.9  # A weight whose pull is this near the L1 strength may enter during a round.
_CYCLES = 8  # A round has so many, each of some sweeps and conjugate steps.
_CRAWLING = 0.7  # A sweep crawls if it makes more than this part of the last one's progress.
_FORCING = 0.05  # Conjugate gradients cut their squared residual to this part.
_STALLED = 1e-24  # A sweep that gains less of the targets' square only rounds.
_WILD_START = 1e8  # Undoing scores so many times the targets' square would leave only rounding.

POINT = np.dtype(
    [
        *((name, np.float64) for name in ("l1", "l2", "level", "gap")),  # A stage has an L1 level.
        *((name, np.int64) for name in ("n_iter", "is_stalled", "is_open")),
    ]
)


class Rule(NamedTuple):
    positive: bool
    tol: float
    max_iter: int  # It bounds the rounds at each point.
    ample: float = 0.0  # A gap of this part of the targets' square is always small enough.


@kernel
def _take_pulls(problem: Quadratic, members: Array) -> None:
    for feature in members:
        problem.vectors[PULLS, feature] = pull(problem, feature, problem.state)


@kernel
def begin(problem: Quadratic, state: Array, start: Array) -> None:
    """From the `state` of no weights to that of `start`, unless those weights are wild."""
    vectors, size = problem.vectors, 0.0
    for at in range(len(problem.state)):
        problem.state[at] = state[at] if at < len(state) else 0.0
    for feature, weight in enumerate(start):
        size += weight * weight * vectors[DIAGONAL, feature]
        vectors[FIRST_PULLS, feature] = pull(problem, feature, problem.state)
    for feature, weight in enumerate(start):
        is_kept = size < _WILD_START * problem.square and (weight > 0 or not problem.positive)
        vectors[WEIGHTS, feature], problem.members[feature] = weight if is_kept else 0.0, feature
        if vectors[WEIGHTS, feature]:
            add(problem, feature, -weight, problem.state)
    _take_pulls(problem, problem.members)


@kernel
def _gap(problem: Quadratic, members: Array, l1: float, l2: float) -> tuple[float, float, float]:
    """The gap of `Regulariser.gap`, the objective, and the strongest pull on a weight of zero."""
    norm = ridge = inner = excess = waiting = 0.0
    squares, worst = problem.square, l1
    for feature in members:
        weight, own = problem.vectors[WEIGHTS, feature], problem.vectors[PULLS, feature]
        squares -= weight * (problem.vectors[FIRST_PULLS, feature] + own)
        norm, ridge, inner = norm + l1 * abs(weight), ridge + l2 * weight**2, inner + weight * own
        size = own if problem.positive else abs(own)
        excess, worst = excess + max(size - l1, 0.0) ** 2, max(worst, size)
        waiting = max(waiting, 0.0 if weight else size)
    loss, penalty, scale = max(squares, 0.0) / 2, norm + ridge / 2, l1 / worst if worst else 1.0
    gap = penalty - scale * inner + (1 - scale) ** 2 * loss
    return min(gap, penalty - inner + excess / (2 * l2)) if l2 else gap, loss + penalty, waiting


@kernel
def _in_front(problem: Quadratic, members: Array, least: float) -> int:
    """Move forward the nonzero weights and those pulled harder than `least`. Returns how many."""
    count = 0
    for at, feature in enumerate(members):
        own = problem.vectors[PULLS, feature]
        if problem.vectors[WEIGHTS, feature] or (own if problem.positive else abs(own)) > least:
            members[at], members[count] = members[count], feature
            count += 1
    return count


@kernel
def _round(problem: Quadratic, l1: float, l2: float, allowed: float, most_steps: int) -> int:
    """Improve the nonzero weights and those about to be. Returns the sweeps, or 0 if none moved."""
    members = problem.members[: _in_front(problem, problem.members, _NEARLY * l1)]
    penalty, is_signed, spent = Penalty(l2, l1), l1 > 0 or problem.positive, 2 * _CYCLES
    for cycle in range(_CYCLES):
        if sweep(problem, members, penalty) <= _STALLED * problem.square:
            return spent if cycle else 0
        face = members[: _in_front(problem, members, np.inf)]
        before = sweep(problem, face, penalty)
        progress = sweep(problem, face, penalty)
        if progress > _CRAWLING * before:
            face = face[: _in_front(problem, face, np.inf)]
            enough = max(_FORCING * progress, _STALLED * problem.square)
            spent += conjugate_steps(problem, face, penalty, enough, most_steps, is_signed)
        _take_pulls(problem, members)
        if _gap(problem, members, l1, l2)[0] <= allowed:
            break
    return spent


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
            taken = _round(problem, level, point.l2, allowed, max(sweeps, 20))
            point.is_stalled, point.n_iter, spent = not taken, point.n_iter + 1, spent + taken
            _take_pulls(problem, problem.members)
        else:
            return index
        for feature, weight in enumerate(problem.vectors[WEIGHTS]):
            out[index, feature] = weight
    return len(points)
