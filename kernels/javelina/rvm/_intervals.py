"""A regressor's intervals, sized on held-out errors for each kind of row.

The errors are the leave-one-out errors of kernel ridge regression, together with the model's own
departure from that regression.

A row's variance is the posterior's plus a noise, which follows the row's novelty and a second
small model of the errors' size. Errors are then divided by that deviation, and their quantiles are
taken among rows of like prediction. Those quantiles correct the deviation and shape the interval.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.runtime.parallel.team import Team
from javelina.rvm._error_bars import Anchors, choose_anchors, posterior_variance
from javelina.rvm._refit.ridge import Ridge, fit_ridge
from javelina.rvm._solvers.problem import MIN_NOISE, SparseModel
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet, capped

_COVERAGE, _DEVIATIONS = 0.95, 1.959964
_SCORES = np.linspace(0, 4, 17)  # Each side keeps its quantiles at these normal scores.
_SHARES = (0.0, 0.25, 0.5, 0.75)  # These parts of the noise may follow the novelty.
_MIN_FACTOR = 1e-3  # An exact fit's errors are rounding, and have no shape.
_MIN_SIZED_ROWS = 100
_MIN_EXPLAINED = 0.01  # A model of the errors' size must explain this part of its variance.
_SIZE_STEP = -4  # The sizes are mostly noise, so the search for its ridge starts at a firm one.
_STRETCHES = (1.0, 1.15, 1.3, 1.5)  # One of these undoes the shrinking by that model's ridge.
_MIN_SIZE = 0.3  # It predicts at least this part of the mean root of an error.
_WINDOW_ROWS, _WINDOW_SHARE = 300, 0.15  # At least so many rows share their quantiles.
_TAIL_ROWS = 3  # So many rows lie beyond the last quantile that is measured.
_PRIOR_ROWS = 30  # A Gaussian shape counts as so many rows.
_SPENT_ROWS = 4  # The choices made on the errors take so many of their degrees of freedom.


class Calibration(NamedTuple):
    """Formats 1 and 2 have only the first three. All are in the unit of a scaled target."""

    noise: float
    slope: float = 0.0  # A unit of novelty adds this noise.
    far: float = 0.0  # This is the variance where the model knows only its bias.
    size_weights: Array | None = None  # On the anchors and 1, they give a factor's fourth root.
    knots: Array | None = None  # They are predictions, ascending.
    factors: Array | None = None  # Each knot has one, which multiplies the deviation.
    quantiles: Array | None = None  # (2 sides, knots, `_SCORES`), in deviations

    def deviations(self, anchors: Anchors, values: Array, means: Array, variances: Array) -> Array:
        """From the kernel's values at the anchors, and the posterior's means and variances."""
        noise = self.noise + self.slope * anchors.novelty(values)
        if self.size_weights is not None:
            weights = require_array(self.size_weights, "the intervals", (len(values) + 1,))
            noise *= np.maximum(weights[:-1] @ values + weights[-1], _MIN_SIZE) ** 4
        variances = (variances + noise) * self._at(means, self.factors, 1.0) ** 2
        return np.asarray(np.sqrt(np.maximum(variances, self.far * anchors.remoteness(values))))

    def reaches(self, means: Array, coverage: float) -> list[Array]:
        """How many deviations an interval reaches below and above each mean."""
        score = -float(ndtri((1 - coverage) / 2))
        if self.knots is None or self.quantiles is None:
            return [np.full(len(means), score)] * 2
        shape = 2, np.size(self.knots), len(_SCORES)
        sides = require_array(self.quantiles, "the intervals", shape) * max(score / _SCORES[-1], 1)
        at_knots = ([np.interp(score, _SCORES, own) for own in side] for side in sides)
        return [np.maximum(self._at(means, np.array(side), score), 0) for side in at_knots]

    def _at(self, means: Array, at_knots: Array | None, default: float) -> Array:
        if self.knots is None or at_knots is None:
            return np.full(len(means), default)
        return np.asarray(np.interp(means, self.knots, at_knots))

    def in_unit(self, centre: float, scale: float) -> "Calibration":
        """For the target `centre` + `scale` × y."""
        noise, slope, far = (scale**2 * variance for variance in self[:3])
        knots = None if self.knots is None else centre + scale * self.knots
        return self._replace(noise=noise, slope=slope, far=far, knots=knots)


def _quantiles(values: Array, weights: Array, levels: Array | float) -> Array:
    """As if one more row were to come, so that a few rows do not give too narrow a range."""
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order]) + (weights.mean() - weights[order]) / 2
    return np.asarray(np.interp(levels, below / (weights.sum() + weights.mean()), values[order]))


def _shape(errors: Array, weights: Array) -> tuple[float, Array]:
    """A factor on the deviation, and the quantiles of each side in the unit of the new one."""
    count = len(errors)
    trust, freedom = count / (count + _PRIOR_ROWS), max(count - _SPENT_ROWS, 3)
    root = math.sqrt(np.average(np.square(errors), weights=weights))
    gaussian = root * stdtrit(freedom, ndtr(np.append(_SCORES, _DEVIATIONS)))
    measured = np.minimum(_SCORES, max(-ndtri(min(_TAIL_ROWS / count, 0.5)), 1))
    sides = np.array([_quantiles(sign * errors, weights, ndtr(measured)) for sign in (-1, 1)])
    sides += np.maximum(sides[:, -1:] / measured[-1], root) * (_SCORES - measured)
    reach = trust * _quantiles(abs(errors), weights, _COVERAGE) + (1 - trust) * gaussian[-1]
    if not (factor := float(reach) / _DEVIATIONS) > _MIN_FACTOR:
        return _MIN_FACTOR, np.array([_SCORES, _SCORES])
    return factor, (trust * sides + (1 - trust) * gaussian[:-1]) / factor


def _size_model(
    data: TrainingSet, targets: RvmTargets, anchors: Anchors, rows: Array, errors: Array, team: Team
) -> tuple[Array | None, Array]:
    """Weights for the root of an error's size over its mean, and that ratio for each row."""
    roots, costs = np.sqrt(abs(errors)), capped(targets.weights[rows])
    if len(rows) < _MIN_SIZED_ROWS or not roots.any():
        return None, np.ones(len(rows))
    y, weights = np.zeros((2, len(targets.y)))
    y[rows], weights[rows] = roots / np.average(roots, weights=costs) - 1, costs
    sizes = targets._replace(y=y, weights=weights, groups=[rows])
    order = np.append(anchors.rows, np.setdiff1d(rows, anchors.rows))
    ridge = fit_ridge(data, sizes, order, len(anchors.rows), team, _SIZE_STEP)
    if ridge.error > (1 - _MIN_EXPLAINED) * np.average(np.square(y[rows]), weights=costs):
        return None, np.ones(len(rows))
    y[ridge.rows] = ridge.held_out

    def loss(stretch: float) -> float:
        variances = np.maximum(1 + stretch * y[rows], _MIN_SIZE) ** 4
        return float(costs @ np.log(variances * (costs @ (np.square(errors) / variances))))

    stretch = min(_STRETCHES, key=loss)
    stretched = stretch * ridge.weights
    stretched[-1] += 1
    return stretched, np.maximum(1 + stretch * y[rows], _MIN_SIZE)


def calibrate(
    data: TrainingSet,
    targets: RvmTargets,
    ridge: Ridge,
    model: SparseModel,
    optimism: float,
    team: Team,
) -> tuple[Anchors, Calibration]:
    """`optimism` is the factor by which tuning on the held-out errors shrank their squares."""

    def predict(values: Array) -> Array:
        return np.transpose([model.outputs(values), posterior_variance(model.covariance, values)])

    anchors, far = choose_anchors(data, targets.groups[0]), 1 + float(model.weights[-1]) ** 2
    # A large bias is cancelled near the data, so it must not speed the growth there.
    anchors = anchors._replace(spread=anchors.spread * math.sqrt(far))
    rows, outputs, weights = ridge.rows, ridge.held_out, capped(targets.weights[ridge.rows])
    if len(rows) < 2:
        return anchors, Calibration(1.0, 0.0, far)
    fitted, variances = data.each_row(model.rows, rows, predict, team).T
    errors = targets.y[rows] - outputs
    errors = np.copysign(np.hypot(errors, fitted - ridge.fitted), errors) * math.sqrt(optimism)
    size_weights, sizes = _size_model(data, targets, anchors, rows, errors, team)
    values = data.each_row(anchors.rows, rows, np.transpose, team).T
    novelty = anchors.novelty(np.where(anchors.rows[:, None] == rows, 0, values))
    mean_novelty = float(np.average(novelty, weights=weights))

    def with_share(share: float) -> tuple[float, float, float, Array]:
        slope = share and share / mean_novelty
        shape = (1 - share + slope * novelty) * sizes**4
        noise = max(float(np.average(np.square(errors) / shape, weights=weights)), MIN_NOISE)
        totals = variances + noise * shape
        loss = weights @ (np.log(totals) + np.square(errors) / totals)
        return float(loss), noise * (1 - share), noise * slope, totals

    shares = _SHARES if mean_novelty > MIN_NOISE else _SHARES[:1]
    _, noise, slope, totals = min(map(with_share, shares), key=lambda found: found[0])
    errors /= np.sqrt(totals)

    order = np.argsort(outputs, kind="stable")
    width = min(max(_WINDOW_ROWS, int(_WINDOW_SHARE * len(rows))), len(rows))
    starts = np.linspace(0, len(rows) - width, 2 * len(rows) // width - 1).astype(int)
    windows = [order[start : start + width] for start in starts]
    knots = outputs[order[starts + width // 2]]
    factors, quantiles = zip(*(_shape(errors[own], weights[own]) for own in windows), strict=True)
    return anchors, Calibration(
        noise, slope, far, size_weights, knots, np.array(factors), np.stack(quantiles, axis=1)
    )
