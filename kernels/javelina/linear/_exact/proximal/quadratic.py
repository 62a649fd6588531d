"""Minimising a quadratic model of the loss, plus a penalty, over a working set.

Coordinate descent finds which weights are zero, and is all that nearly orthogonal columns need.
Where it crawls, the signs are held, which makes the model smooth, and conjugate gradients with a
projected search take over. Moré and Toraldo alternate so in "On the Solution of Large Quadratic
Programming Problems with Bound Constraints".
"""

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.linear._exact.line_search import search_line
from javelina.linear._exact.proximal.kernels import (
    ABOVE,
    BELOW,
    DIAGONAL,
    DIRECTION,
    GRADIENT,
    INVERSE,
    L2,
    RESIDUAL,
    STEP,
    WEIGHTS,
    Model,
    add_scores,
    apply_hessian,
    conjugate_steps,
    face_products,
    fill_diagonal,
    sweep,
)
from javelina.runtime.parallel.team import SHARD_WORK, Team, stop_if_cancelled

_SWEEPS_PER_ROUND = 4
# Beyond these the model is better renewed than refined.
_MAX_ROUNDS = 3
_MAX_CONJUGATE_STEPS = 30
_CRAWLING = 0.5  # a sweep's progress beside the last one's
_MAX_FACES = 3  # in a round; each has fewer nonzero weights than the last
_MAX_BACKTRACKS = 4
_CUTS = 0.25, 0.25  # the path bends where a weight stops, so no parabola fits it


def dot(left: Array, right: Array) -> float:
    """Without BLAS, whose threads would change the rounding."""
    return float((left * right).sum())


def entries_of(columns: Rows, members: Array) -> int:
    if isinstance(columns, np.ndarray):
        return len(members) * int(columns.shape[1])
    return int((columns.indptr[members + 1] - columns.indptr[members]).sum())


def minimise(model: Model, forcing: float, seed: int, team: Team) -> None:
    """Improve the model's weights until their squared residual is `forcing` times the first."""
    size = len(model.members)
    work = entries_of(model.columns, model.members)
    team.map_rows(lambda a, b: fill_diagonal(model, a, b), size, work)
    passes_per_call = max(1, SHARD_WORK // (work + model.change.size + 1))
    order, progress = np.arange(size), np.empty(_SWEEPS_PER_ROUND)
    sweep(model, order, seed, 0.0, progress[:1])
    enough = forcing * progress[0]
    for count in range(_MAX_ROUNDS):
        for first in range(0, _SWEEPS_PER_ROUND, passes_per_call):
            stop_if_cancelled()
            part = progress[first : first + passes_per_call]
            made = sweep(model, order, seed + 1 + count * _SWEEPS_PER_ROUND + first, enough, part)
            if part[made - 1] <= enough:
                return
        if progress[-1] > _CRAWLING**2 * progress[-3]:
            for _ in range(_MAX_FACES):
                _shift_classes(model)
                if _minimise_on_face(model, enough / 4, passes_per_call):
                    break


def _shift_classes(model: Model) -> None:
    """Add to all classes' weights of a column the constant that gives them the least penalty.

    The multinomial loss does not feel it, so descent crawls that way, and a face has no minimum.
    The best constant is a median, after Li and Osher, "A New Median Formula with Applications to
    PDE Based Denoising".
    """
    if count := len(model.coupling):
        is_whole = np.bincount(model.members)[model.members] == count
        at = is_whole.nonzero()[0].reshape(count, -1)
        weights, l2, l1 = model.terms[WEIGHTS, at], *model.terms[[L2, ABOVE]][:, at[0]]
        offsets = np.arange(-count, count + 1, 2)[:, np.newaxis] * l1 / (count * l2 + 1e-100)
        shift = np.median(np.vstack([weights, weights.mean(axis=0) + offsets]), axis=0)
        model.terms[WEIGHTS, at] -= shift


def _minimise_on_face(model: Model, enough: float, passes_per_call: int) -> bool:
    """Move the nonzero weights, none of them past zero. Returns False if some have reached it."""
    terms, weights = model.terms, model.terms[WEIGHTS]
    vectors = np.zeros((5, len(weights)))
    curvature = terms[DIAGONAL] + terms[L2]
    on_face = ((weights != 0) | (terms[BELOW] == terms[ABOVE])) & (curvature > 0)
    np.divide(1, curvature, out=vectors[INVERSE], where=on_face)
    slope = np.empty(len(weights))
    apply_hessian(model.hessian, model.coupling, model.change, model.work)
    face_products(model, vectors[INVERSE], slope)
    kink = np.where(weights < 0, terms[BELOW], terms[ABOVE])
    slope += (terms[GRADIENT] + terms[L2] * weights + kink) * on_face
    vectors[RESIDUAL] = -slope
    vectors[DIRECTION] = -slope * vectors[INVERSE]
    for first in range(0, _MAX_CONJUGATE_STEPS, passes_per_call):
        stop_if_cancelled()
        count = min(passes_per_call, _MAX_CONJUGATE_STEPS - first)
        if conjugate_steps(model, vectors, count, enough):
            break
    return _projected_search(model, vectors[STEP], slope)


def _projected_search(model: Model, step: Array, slope: Array) -> bool:
    """Backtrack along `step`, stopping each weight at zero. Returns whether none met it."""
    terms, weights = model.terms, model.terms[WEIGHTS]
    reaches_zero = np.full(len(step), np.inf)
    crosses = (weights * step < 0) & (terms[BELOW] < terms[ABOVE])
    np.divide(-weights, step, out=reaches_zero, where=crosses)
    first_zero = float(reaches_zero.min())
    move, scores = np.zeros(len(step)), np.zeros_like(model.change)

    def change_at(length: float) -> float:
        stop_if_cancelled()
        # The model falls all the way to the first zero, so no shorter step is tried.
        length = max(length, min(first_zero, 1.0))
        move[:] = np.where(reaches_zero <= length, -weights, length * step)
        scores.fill(0)
        add_scores(model.columns, model.starts, model.members, move, scores)
        form = apply_hessian(model.hessian, model.coupling, scores, model.work)
        return dot(slope, move) + (form + dot(terms[L2] * move, move)) / 2

    if not search_line(change_at, 0.0, dot(slope, step), _MAX_BACKTRACKS, _CUTS) < 0:
        return True
    weights += move
    np.add(model.change, scores, out=model.change)
    return first_zero > 1
