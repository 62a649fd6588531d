"""Targets that no noise of the others' kind explains, such as −9999 or a slipped decimal point.

A row is judged by its held-out error, against a fence on each side that follows from the errors'
own quantiles. A skewed noise therefore has a distant fence on its long side, and keeps its mean.
A large minority would move those quantiles, so it goes first, unless the columns predict it.
"""

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.parallel.team import Team
from javelina.rvm._refit.ridge import FIRST_SIZE, Ridge, fit_ridge
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet, capped

_MIN_ROWS = 12
_FENCE = 4.5  # A fence is so many ninth deciles away, or 5.8 deviations of Gaussian noise.
_DECILE_PER_QUARTILE = 3.5  # This cap on a decile lets a quarter of a side be wild.
_MIN_FENCE = 0.3  # An error below this part of the target's ninth decile is the model's own.
_SUPPORTED = 0.3  # A target is real if the other rows pull the model this part of the way to it.
_MAX_HARM = 0.005  # Leaving out ordinary values may cost this part of the target's variance.
_MAX_ROUNDS = 4
_GAP = (6, 15)  # A gap lies between these multiples of the median deviation.
_FAR_SHARE = 0.8  # Of the targets that reach a gap, so many must be past it.
_LARGE_MINORITY = 0.125  # So many wild targets begin to move the fences.
_CHANCE_ROWS = 16  # A tuned kernel explains about so many rows of pure noise.


def _reaches(values: Array) -> tuple[float, Array]:
    """The median, and the distances from it to the first and the ninth decile."""
    low, lower, median, upper, high = np.quantile(values, [0.1, 0.25, 0.5, 0.75, 0.9])
    deciles, quartiles = abs(np.array([[low, high], [lower, upper]]) - median)
    return median, np.minimum(deciles, _DECILE_PER_QUARTILE * quartiles.max())


def far_minority(y: Array, rows: Array) -> Array:
    """Those of the `rows` whose targets lie beyond a gap, if they are too many for the fences."""
    values = np.unique(y[rows])  # Many equal targets would make any other one look far.
    centre = np.median(values)
    sizes = abs(y[rows] - centre)
    is_beyond, is_far = (sizes > multiple * np.median(abs(values - centre)) for multiple in _GAP)
    least = max(_LARGE_MINORITY, _FAR_SHARE * is_beyond.mean())
    return rows[is_far] if len(rows) >= _MIN_ROWS and least < is_far.mean() < 0.5 else rows[:0]


def is_random(data: TrainingSet, targets: RvmTargets, team: Team) -> bool:
    """Whether the columns explain no more of a standardised target than chance would."""
    ridge = fit_ridge(data, targets, targets.shuffled_rows(), FIRST_SIZE, team)
    variance = np.average(targets.y[ridge.rows] ** 2, weights=capped(targets.weights[ridge.rows]))
    return bool(ridge.error > variance * np.exp(-_CHANCE_ROWS / len(ridge.rows) - 2 * _MAX_HARM))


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
    data: TrainingSet, targets: RvmTargets, y: Array, team: Team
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
        is_wild &= ~is_ordinary  # The noise may have two modes, with its mean between them.
    if is_wild.any():
        pull = held_out(fit_without(rows[:0]))[0] - judged[0]
        is_wild[is_wild] = pull[is_wild] / errors[is_wild] < _SUPPORTED
    return np.sort(rows[is_wild]), first
