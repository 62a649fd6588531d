"""The regressor's second stage: kernel ridge regression, on as few vectors as keep its accuracy.

It minimises Σ c (t − φᵀw)² + λ wᵀKw, so its prior is the kernel's own, as in a Gaussian process.
The functions are at a random sample of the rows, and all rows count through their moments. Because
the sample owes nothing to the targets, leave-one-out errors are honest: they choose λ, bound the
noise, show up wild targets and size the intervals. Forward selection then keeps the functions that
matter, as in Smola and Bartlett, "Sparse Greedy Gaussian Process Regression".
"""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.factors import column_norms, inverse_cholesky, positive_part, ridge_for
from javelina.rvm._gram.products import end_step
from javelina.rvm._search import descend
from javelina.rvm._solvers.problem import MIN_NOISE, SparseModel
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet, capped

FIRST_SIZE, _MAX_SIZE = 384, 1536  # These count functions.
_FUNCTIONS_PER_FREEDOM = (4, 6)  # The first is enough, and a sample with fewer grows to the second.
_PROBED_ROWS = 4096  # So many rows get their leave-one-out errors.
_FIRST_PENALTY, _PENALTY_RATIO, _MAX_STEPS = 0.05, 3.0, 18
_FREEDOM_COST = 0.15  # Weights add to the error, so that in a near tie the smoother model wins.
_SPENT_FREEDOM = 0.5  # With fewer effective weights, a firmer penalty has nothing left to shrink.
_MIN_FREEDOM = 1e-9  # Rounding can take 1 − leverage to zero.
_NOISE_SHARE = 0.6  # A noise below this part of the held-out error is not believed.
_ERROR_PER_MEDIAN = 4.0  # The few large squared errors at a design's edges are not noise.
_LOST_PER_FREEDOM, _LOST_PER_ROW = 0.25, 0.02  # Selection may lose so many held-out squared errors.
_MAX_LOST = 0.003  # It never loses more than this part of the target's variance.
_DEPENDENT = 1e-11  # A function with less of its squared norm left adds nothing new.


class Ridge(NamedTuple):
    """The bias comes last in `weights`, `prior` and `moments`, and then the target in `moments`."""

    centres: Array
    weights: Array
    prior: Array  # λK
    moments: Array
    step: int  # The search for λ ended here.
    rows: Array  # The probed rows begin with the centres.
    held_out: Array  # Each has this output under the model without it.
    fitted: Array  # Each has this output under the whole model.
    variances: Array  # They are the held-out outputs' variances, over the noise's.
    error: float  # This is the held-out outputs' mean squared error.
    freedom: float  # It is the effective number of weights.
    min_noise: float = MIN_NOISE

    def outputs(self, values: Array) -> Array:
        return np.asarray(self.weights[:-1] @ values + self.weights[-1])


def fit_ridge(
    data: TrainingSet, targets: RvmTargets, rows: Array, size: int, team: Team, step: int = 0
) -> Ridge:
    """Its centres are the first `size` of `rows`. A row of weight 0 is probed but not fitted."""
    centres, rows = rows[:size], rows[:_PROBED_ROWS]
    size, y, costs = len(centres), targets.y[rows], targets.weights[rows]
    needed = 8 * size * (4 * len(rows) + 16 * size)
    require_memory(needed, f"RVR's ridge regression on {size:,} functions", "Free some memory.")
    moments = data.moments(centres, targets, team)
    basis = np.vstack([data.each_row(centres, rows, np.transpose, team).T, [data.bias] * len(rows)])
    prior = np.zeros((size + 1, size + 1))
    prior[:-1, :-1] = basis[:-1, :size] if data.is_radial else positive_part(basis[:-1, :size])
    unit = abs(prior).max() or 1.0
    prior[-1, -1] = 1 / unit
    parts = np.array_split(basis, 1 << (len(rows) // 512).bit_length(), axis=1)
    shares, fits = capped(costs), dict[int, Ridge]()

    def error_at(offset: int) -> float:
        end_step()
        if offset < 0 and fits[offset + 1].freedom < _SPENT_FREEDOM:
            return math.inf
        penalty = prior * (_FIRST_PENALTY * unit * _PENALTY_RATIO ** -(step + offset))
        hessian = moments[:-1, :-1] + penalty
        factor = inverse_cholesky(hessian, ridge_for(hessian))
        weights = factor @ moments[-1, :-1] @ factor
        variances = np.concatenate(team.map(lambda part: column_norms(factor @ part), parts))
        free = np.maximum(1 - costs * variances, _MIN_FREEDOM)
        fitted = weights @ basis
        errors = (y - fitted) / free
        error = float(shares @ np.square(errors) / shares.sum())
        freedom = float(costs @ variances * targets.weights.sum() / costs.sum())
        held_out = y - errors, fitted, variances / free, error, freedom
        fits[offset] = Ridge(centres, weights, penalty, moments, step + offset, rows, *held_out)
        return error * (1 + _FREEDOM_COST * freedom / len(targets.groups[0]))

    best = fits[descend(error_at, _MAX_STEPS)]
    usual = _ERROR_PER_MEDIAN * float(np.median(np.square(y - best.held_out)[costs > 0]))
    return best._replace(min_noise=max(_NOISE_SHARE * min(best.error, usual), MIN_NOISE))


def large_enough_ridge(
    data: TrainingSet, targets: RvmTargets, small: Ridge | None, team: Team
) -> Ridge:
    """With so many functions that their number does not limit it. `small` is a first try."""
    rows = targets.shuffled_rows()
    small = small or fit_ridge(data, targets, rows, FIRST_SIZE, team)
    enough, wanted = (int(count * small.freedom) for count in _FUNCTIONS_PER_FREEDOM)
    if min(enough, len(rows)) <= FIRST_SIZE:
        return small
    return fit_ridge(data, targets, rows, min(wanted, _MAX_SIZE), team, small.step)


def _selected(hessian: Array, gradient: Array, first: Array, goal: float, count: int) -> Array:
    """The `first` functions, then the best ones until the objective has fallen by `goal`."""
    count = max(min(count, len(hessian)), len(first))
    remaining, gradient = hessian.diagonal().copy(), gradient.copy()
    least = _DEPENDENT * remaining
    factor, chosen = np.zeros((count, len(hessian))), list(first)
    for slot in range(count):
        if slot >= len(first):
            gains = np.square(gradient) / np.where(remaining > least, remaining, np.inf)
            if goal <= 0 or not gains.max() > 0:
                break
            chosen.append(gains.argmax())
        end_step()
        best = chosen[slot]
        if remaining[best] > least[best]:
            pivot = math.sqrt(remaining[best])
            factor[slot] = (hessian[best] - factor[:slot, best] @ factor[:slot]) / pivot
            goal -= gradient[best] ** 2 / remaining[best]
            gradient -= factor[slot] * (gradient[best] / pivot)
            remaining -= np.square(factor[slot])
    return np.array(chosen)


def refit(ridge: Ridge, first: SparseModel, n_rows: int, max_vectors: int) -> SparseModel:
    """The vectors of the `first` stage that are among the ridge's centres, and further ones."""
    hessian, gradient = ridge.moments[:-1, :-1] + ridge.prior, ridge.moments[-1, :-1]
    hessian += np.diag(ridge_for(hessian))
    lost = ridge.error * min(_LOST_PER_FREEDOM * ridge.freedom, _LOST_PER_ROW * n_rows)
    lost = min(lost, _MAX_LOST * n_rows)
    bias = len(ridge.centres)
    given = np.append(bias, np.flatnonzero(np.isin(ridge.centres, first.rows)))
    chosen = _selected(hessian, gradient, given, gradient @ ridge.weights - lost, max_vectors + 1)
    chosen = np.append(chosen[1:][np.argsort(ridge.centres[chosen[1:]])], bias)

    factor = inverse_cholesky(hessian[np.ix_(chosen, chosen)], 0.0)
    weights = factor @ gradient[chosen] @ factor
    prior = ridge.prior[np.ix_(chosen, chosen)]
    squares = ridge.moments[-1, -1] - weights @ (gradient[chosen] + prior @ weights)
    noise = max(min(squares / max(n_rows - ridge.freedom, 1), ridge.error), ridge.min_noise)
    alpha, covariance = prior.diagonal() / noise, noise * factor.T @ factor
    if not ridge.moments[bias, bias]:
        alpha[-1], covariance[-1, -1] = np.inf, 0
    return first._replace(
        rows=ridge.centres[chosen[:-1]],
        weights=weights,
        alpha=alpha,
        covariance=covariance,
        precision=1 / noise,
    )
