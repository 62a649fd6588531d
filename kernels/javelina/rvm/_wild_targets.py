"""Targets that no noise of the others' kind explains, such as −9999 or a slipped decimal point.

A row is judged by its held-out error, against a fence on each side that follows from the errors'
own quantiles. A skewed noise therefore has a distant fence on its long side, and keeps its mean.
"""

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.parallel.team import Team
from javelina.rvm._refit.ridge import FIRST_SIZE, Ridge, fit_ridge
from javelina.rvm._solvers.training_set import Targets, TrainingSet

_MIN_ROWS = 12
_FENCE = 4.5  # ninth deciles: under Gaussian noise, 5.8 deviations
_DECILE_PER_QUARTILE = 3.5  # at most, so that a quarter of a side may be wild
_MIN_FENCE = 0.3  # of the target's ninth decile: a smaller error is the model's own
_SUPPORTED = 0.3  # of its error: if the other rows pull the model this far, a target is real
_MAX_HARM = 0.005  # of the target's variance, that leaving out ordinary values may cost
_MAX_ROUNDS = 4


def _reaches(values: Array) -> tuple[float, Array]:
    """The median, and the distances from it to the first and the ninth decile."""
    low, lower, median, upper, high = np.quantile(values, [0.1, 0.25, 0.5, 0.75, 0.9])
    deciles, quartiles = abs(np.array([[low, high], [lower, upper]]) - median)
    return median, np.minimum(deciles, _DECILE_PER_QUARTILE * quartiles.max())


def clipped(y: Array, rows: Array) -> Array:
    """For a first model, which no single target can spoil. `y` itself if none stands out."""
    median, reaches = _reaches(y[rows])
    reach = _FENCE * reaches.max()
    is_tame = len(rows) < _MIN_ROWS or not reach or abs(y[rows] - median).max() <= reach
    return y if is_tame else np.clip(y, median - reach, median + reach)


def _beyond_fences(y: Array, outputs: Array, variances: Array) -> Array:
    errors = (y - outputs) / np.sqrt(1 + variances)
    median, reaches = _reaches(errors)
    spread = _reaches(y)[1].max()
    fences = np.maximum(_FENCE * np.maximum(reaches, reaches.mean()), _MIN_FENCE * spread)
    # Noise may grow with the target, so an extreme output moves the fences out.
    errors = (errors - median) / np.maximum(abs(outputs - np.median(y)) / spread, 1)
    return np.asarray((errors < -fences[0]) | (errors > fences[1]))


def find_wild_rows(
    data: TrainingSet, targets: Targets, y: Array, team: Team
) -> tuple[Array, Ridge]:
    """The wild rows of `y`, of which `targets` has the clipped form, and the model of that form."""
    rows = targets.shuffled_rows()
    first = ridge = fit_ridge(data, targets, rows, FIRST_SIZE, team)
    if len(rows) < _MIN_ROWS or not _reaches(y[rows])[1].any():
        return rows[:0], first

    def held_out(ridge: Ridge) -> tuple[Array, Array]:
        """A row beyond the probed ones is one of so many that it hardly moves its own output."""
        others = data.each_row(ridge.centres, rows[len(ridge.rows) :], ridge.outputs, team)
        return np.append(ridge.held_out, others), np.append(ridge.variances, 0 * others)

    def fit_without(left_out: Array) -> Ridge:
        weights = targets.weights.copy()
        weights[left_out] = 0
        tame = targets._replace(y=np.where(weights > 0, y, 0), weights=weights)
        return fit_ridge(data, tame, rows, FIRST_SIZE, team, ridge.step)

    # A wild row spoils its neighbours' outputs too, so the suspects are judged again without it.
    is_wild, judged = np.zeros(len(rows), bool), held_out(first)
    plain = judged[0]
    for _ in range(_MAX_ROUNDS):
        before, is_wild = is_wild, _beyond_fences(y[rows], *judged)
        if not is_wild.any() or np.count_nonzero(is_wild != before) <= is_wild.sum() // 10:
            break
        ridge = fit_without(rows[is_wild])
        judged = held_out(ridge)
    errors, is_ordinary = y[rows] - judged[0], y[rows] == targets.y[rows]
    harm = np.square(errors) - np.square(y[rows] - plain)
    if np.average(harm[is_ordinary], weights=targets.weights[rows[is_ordinary]]) > _MAX_HARM:
        is_wild &= ~is_ordinary  # the noise has two modes, say, and its mean lies between them
    if is_wild.any():
        pull = held_out(fit_without(rows[:0]))[0] - judged[0]
        is_wild[is_wild] = pull[is_wild] / errors[is_wild] < _SUPPORTED
    return np.sort(rows[is_wild]), first
