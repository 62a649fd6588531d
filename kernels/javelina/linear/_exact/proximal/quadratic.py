"""Minimising a quadratic model of the loss, plus a penalty, over a working set."""

import numpy as np

from javelina._data.costs import LONGEST_CALL
from javelina._data.random import shuffle_in_place
from javelina._data.rows import Array
from javelina.linear._exact.line_search import search_line
from javelina.linear._exact.proximal import kernels
from javelina.linear._exact.proximal.kernels import Quadratic
from javelina.linear._penalties import Penalty
from javelina.runtime.parallel.team import stop_if_cancelled

_SWEEPS_PER_ROUND = 4
_MAX_ROUNDS = 3  # Beyond them the model is better renewed than refined.
_LEAST_STEPS = 10  # A call of conjugate gradients may take these, however large the table.
_CRAWLING = 0.5  # A sweep crawls if it makes more than this part of the last one's progress.
_MAX_FACES = 3  # In a round, each face has fewer nonzero weights than the last.
_MAX_BACKTRACKS = 4
_CUTS = 0.25, 0.25  # The path bends where a weight stops, so no parabola fits it.


def dot(left: Array, right: Array) -> float:
    """Without BLAS, whose threads would change the rounding."""
    return float((left * right).sum())


def minimise(model: Quadratic, penalty: Penalty, forcing: float, most: int, seed: int) -> None:
    """Improve the model's weights until their squared residual is `forcing` times the first.

    A run of conjugate gradients takes at `most` so many steps.
    """
    members, progress = model.members, []
    cost = kernels.sweep_cost(model.matrix) * len(model.hessian)
    most = min(max(int(20 * LONGEST_CALL / cost), _LEAST_STEPS), most)
    for count in range(_MAX_ROUNDS * _SWEEPS_PER_ROUND + 1):
        stop_if_cancelled()
        shuffle_in_place(members, len(members), seed + count)
        progress.append(kernels.sweep(model, members, penalty))
        if progress[-1] <= (enough := forcing * progress[0]):
            return
        if count and not count % _SWEEPS_PER_ROUND and progress[-1] > _CRAWLING**2 * progress[-3]:
            for _ in range(_MAX_FACES):
                stop_if_cancelled()
                _shift_classes(model, penalty)
                if _minimise_on_face(model, penalty, enough / 4, most):
                    break


def _minimise_on_face(model: Quadratic, penalty: Penalty, enough: float, most: int) -> bool:
    """Move the nonzero weights freely, then backtrack, stopping each at zero. False if any did."""
    weights, face = model.vectors[kernels.WEIGHTS], np.flatnonzero(model.vectors[kernels.WEIGHTS])
    start, state = weights.copy(), model.state.copy()
    kernels.conjugate_steps(model, face, penalty, enough, 0, False)
    slope = -model.vectors[kernels.PULLS] * (start != 0)
    kernels.conjugate_steps(model, face, penalty, enough, most, False)
    step, crosses = weights - start, start * weights < 0
    crosses[model.n_penalised :] = False
    if not crosses.any():
        return True
    reaches_zero = np.divide(-start, step, out=np.full(len(step), np.inf), where=crosses)
    move, product = np.zeros((2, len(step)))

    def change_at(length: float) -> float:
        # The model falls all the way to the first zero, so no shorter step is tried.
        length = max(length, reaches_zero.min())
        move[:] = np.where(reaches_zero <= length, -start, length * step)
        kernels.multiply(model, face, penalty.l2, move, product)
        return dot(slope + product / 2, move)

    is_lower = search_line(change_at, 0.0, dot(slope, step), _MAX_BACKTRACKS, _CUTS) < 0
    weights[:] = start + move * is_lower
    model.state[:] = state - model.work[: len(state)] * is_lower
    return not is_lower


def _shift_classes(model: Quadratic, penalty: Penalty) -> None:
    """Add to all classes' weights of a column the constant that gives them the least penalty.

    The multinomial loss does not feel it, so descent crawls that way, and a face has no minimum.
    The best constant is a median, after Li and Osher, "A New Median Formula with Applications to
    PDE Based Denoising".
    """
    if count := len(model.coupling):
        columns, (l2, l1) = model.places[: model.n_penalised, 0], penalty
        at = np.flatnonzero(np.bincount(columns)[columns] == count).reshape(count, -1)
        weights = model.vectors[kernels.WEIGHTS, at]
        offsets = np.arange(-count, count + 1, 2)[:, np.newaxis] * l1 / (count * l2 + 1e-100)
        shift = np.median(np.vstack([weights, weights.mean(axis=0) + offsets]), axis=0)
        model.vectors[kernels.WEIGHTS, at] -= shift
