"""The losses of linear models, each defined once for every solver.

A loss is a run-time code, so that a new one adds no specialisation of a kernel. To add one, give it
a code, a name and its `Properties`. Then give it a line in `_pieces` if it is piecewise quadratic,
or else cases in `derivatives` and `dual_step`. Fits stop on relative gaps, so no loss is negative.

A loss function takes a row's score, its target (±1 for a class) and its cost. It returns the cost
times each of the value, the negative gradient and the Hessian, as functions of the score. These are
all scalars (SGD) or all vectors (Newton, Pegasos); what a caller ignores is not computed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.dispatch import by_first_argument
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import vector_math

HINGE, SQUARED_HINGE, LOGISTIC, SQUARED_ERROR, HUBER = range(5)
PERCEPTRON, MODIFIED_HUBER, EPSILON_INSENSITIVE, SQUARED_EPSILON_INSENSITIVE, POISSON = range(6, 11)

CLASSIFICATION_LOSSES = {"hinge": HINGE, "squared_hinge": SQUARED_HINGE, "log_loss": LOGISTIC}
REGRESSION_LOSSES = {
    "squared_error": SQUARED_ERROR,
    "huber": HUBER,
    "epsilon_insensitive": EPSILON_INSENSITIVE,
    "squared_epsilon_insensitive": SQUARED_EPSILON_INSENSITIVE,
}
LOSSES = {
    **CLASSIFICATION_LOSSES,
    "perceptron": PERCEPTRON,
    "modified_huber": MODIFIED_HUBER,
    **REGRESSION_LOSSES,
}


def _mean(targets: Array, costs: Array) -> float:
    return float(np.average(targets, weights=costs))


def _median(targets: Array, costs: Array) -> float:
    if costs.min() < costs.max():  # Weights need a whole sort.
        return float(np.quantile(targets, 0.5, weights=costs, method="inverted_cdf"))
    return float(np.partition(targets, middle := (len(targets) - 1) // 2)[middle])


class Properties(NamedTuple):
    """What a solver's outer loop, or an estimator, may ask about a loss."""

    max_hessian: float  # It is infinite at a corner, or if there is no bound.
    has_corner: bool = False
    has_flat_part: bool = False  # Rows enter and leave the Hessian.
    best_constant: Callable[[Array, Array], float] = _mean  # It applies to real targets.
    scores_are_log_odds: bool = False
    scores_are_mean_signs: bool = False  # Clipped to ±1, a score estimates 2 P(positive) − 1.
    has_unbounded_gradient: bool = False  # Too long a step makes the next one longer.
    is_scale_free: bool = False  # A model of zeros has no loss, so a loss measures no quality.

    @property
    def is_smooth(self) -> bool:
        return not self.has_corner

    @property
    def has_probabilities(self) -> bool:
        return self.scores_are_log_odds or self.scores_are_mean_signs


PROPERTIES = {
    HINGE: Properties(math.inf, has_corner=True),
    SQUARED_HINGE: Properties(2.0, has_flat_part=True, has_unbounded_gradient=True),
    LOGISTIC: Properties(0.25, scores_are_log_odds=True),
    SQUARED_ERROR: Properties(1.0, has_unbounded_gradient=True),
    HUBER: Properties(1.0, has_flat_part=True, best_constant=_median),
    POISSON: Properties(math.inf, best_constant=lambda *y: math.log(_mean(*y))),
    PERCEPTRON: Properties(math.inf, has_corner=True, is_scale_free=True),
    MODIFIED_HUBER: Properties(2.0, has_flat_part=True, scores_are_mean_signs=True),
    EPSILON_INSENSITIVE: Properties(math.inf, has_corner=True, best_constant=_median),
    SQUARED_EPSILON_INSENSITIVE: Properties(2.0, has_flat_part=True, has_unbounded_gradient=True),
}


class Loss(NamedTuple):
    """A loss with its parameter."""

    code: int
    epsilon: float = 0.0

    @property
    def properties(self) -> Properties:
        return PROPERTIES[self.code]


def best_of_classes(loss: Loss, class_costs: Array) -> Array:
    """The least loss of a constant score, from each class's total cost along the first axis."""
    total = class_costs.sum(axis=0) + 1e-300
    if loss.properties.scores_are_log_odds:
        return np.asarray(-(class_costs * np.log(class_costs / total + 1e-300)).sum(axis=0))
    if loss.properties.has_corner:
        return np.asarray(2 * class_costs.min(axis=0))
    return np.asarray(4 * class_costs[0] / total * class_costs[1])


Terms = tuple[Any, Any, Any]

_TINY = 1e-30  # It keeps a float32 divisor, or a logarithm's argument, a normal number.
_SHRINKING_MARGIN = 0.1  # A row at its bound becomes inactive this far from the margin.
_STIFF = 4.0  # Where Q_ii × the sigmoid's slope exceeds this, one logistic step falls far short.
_MOST_REPEATS = 12
_LARGEST_LOG = 30.0  # A larger rate, times Q_ii, might overflow float32.
_SETTLED = 0.1  # A step that moves the margin less than this is not repeated.


def _vector_where(mask: Any, if_true: Any, if_false: Any) -> Any:
    return simd.where(mask, if_true, if_false)


def _scalar_where(holds: bool, if_true: float, if_false: float) -> float:
    return if_true if holds else if_false


_where = by_first_argument(simd.is_vector, _vector_where, _scalar_where)


@inline
def _clip(value: Any, lower: Any, upper: Any) -> Any:
    """A NaN stays one, so that a diverged fit shows in its loss."""
    clipped = _where(value < lower, lower, value)
    return _where(clipped > upper, upper, clipped)


class Pieces(NamedTuple):
    """A piecewise quadratic loss, by its conjugate. Of a residual r, the loss is

        max over lower ≤ a ≤ upper of    a r − tube |a| − softness a² / 2,

    and the best a is its slope. The residual is `margin` − target × score, or target − score.
    """

    lower: float
    upper: float
    softness: float  # Zero gives a corner.
    tube: float
    margin: float  # It is NaN for real targets.


@inline
def _pieces(loss: int, epsilon: float) -> Pieces:
    if loss == HINGE:
        return Pieces(0.0, 1.0, 0.0, 0.0, 1.0)
    if loss == SQUARED_HINGE:
        return Pieces(0.0, math.inf, 0.5, 0.0, 1.0)
    if loss == MODIFIED_HUBER:
        return Pieces(0.0, 4.0, 0.5, 0.0, 1.0)
    if loss == PERCEPTRON:
        return Pieces(0.0, 1.0, 0.0, 0.0, 0.0)
    if loss == SQUARED_ERROR:
        return Pieces(-math.inf, math.inf, 1.0, 0.0, math.nan)
    if loss == HUBER:
        return Pieces(-epsilon, epsilon, 1.0, 0.0, math.nan)
    if loss == EPSILON_INSENSITIVE:
        return Pieces(-1.0, 1.0, 0.0, epsilon, math.nan)
    if loss == SQUARED_EPSILON_INSENSITIVE:
        return Pieces(-math.inf, math.inf, 0.5, epsilon, math.nan)
    raise ValueError("Unknown loss code.")


@inline
def _residual(pieces: Pieces, score: Any, target: Any) -> tuple[Any, Any]:
    """The residual, and the sign that turns its slope into the score's negative gradient."""
    if pieces.margin >= 0:
        return pieces.margin - score * target, target
    return target - score, target * 0.0 + 1.0


@inline
def _beyond(value: Any, tube: Any) -> Any:
    return value - _clip(value, -tube, tube)


@inline
def _piecewise(pieces: Pieces, residual: Any) -> Terms:
    """The value, the slope and the second derivative. No mask crosses a branch, which is slow."""
    excess, zero = _beyond(residual, pieces.tube) if pieces.tube else residual, residual * 0.0
    if not pieces.softness:
        slope = _where(excess > 0, pieces.upper, _where(excess < 0, pieces.lower, zero))
        if pieces.margin == 0:  # The perceptron errs at zero, or a model of zeros would never move.
            slope = _where(excess == 0, pieces.upper, slope)
        return slope * excess, slope, zero
    unbounded = excess * (1 / pieces.softness)
    slope = _clip(unbounded, pieces.lower, pieces.upper)
    is_curved = (unbounded > pieces.lower) & (unbounded <= pieces.upper)
    hessian = _where(is_curved, 1 / pieces.softness, zero)
    if pieces.tube:
        hessian = _where(excess == 0, 0.0, hessian)
    return slope * (excess - slope * (pieces.softness / 2)), slope, hessian


@inline
def _log1p(x: Any) -> Any:
    """For x > -1. The second term restores what rounding 1 + x lost."""
    rounded = x + 1.0
    return vector_math.log(rounded) + (x - (rounded - 1.0)) * (1.0 / rounded)


@inline
def _odds_and_error(margin: Any) -> tuple[Any, Any]:
    """The odds of the less likely class, and the probability of the wrong one.

    The logistic terms all multiply by 1 / (1 + odds), so that the compiler divides once.
    """
    odds = vector_math.exp(-simd.minimum(simd.abs(margin), 60.0))  # The cap avoids denormals.
    return odds, simd.where(margin > 0, odds, 1.0) * (1.0 / (odds + 1.0))


@inline
def _logistic_value(margin: Any, odds: Any) -> Any:
    return _log1p(odds) + simd.maximum(-margin, 0.0)


def _vector_logistic(score: Any, target: Any, cost: Any) -> Terms:
    margin = score * target
    odds, wrong = _odds_and_error(margin)
    likelier = 1.0 / (odds + 1.0)
    hessian = cost * odds * (likelier * likelier)
    return cost * _logistic_value(margin, odds), wrong * (cost * target), hessian


def _scalar_logistic(score: float, target: float, cost: float) -> Terms:
    margin = score * target
    odds = math.exp(min(max(margin, -40.0), 40.0))
    # Past the clamp the loss is linear, or too small to count.
    value = math.log(1 + odds) - min(margin, 40.0)
    negative_gradient = (margin < 40) * target / (1 + odds)
    return cost * value, cost * negative_gradient, cost * odds / ((odds + 1) * (odds + 1))


# log(1 + exp(−margin)). The C library has no vector exp and log, and rounds otherwise than ours:
# one form for both would change seeded models.
_logistic = by_first_argument(simd.is_vector, _vector_logistic, _scalar_logistic)


_exp_and_log = by_first_argument(
    simd.is_vector,
    lambda x, y: (vector_math.exp(x), vector_math.log(y)),
    lambda x, y: (math.exp(x), math.log(y)),
)


@inline
def derivatives(loss: int, score: Any, target: Any, cost: Any, epsilon: float) -> Terms:
    """`cost` times the value, the negative gradient and the Hessian."""
    if loss == LOGISTIC:
        return _logistic(score, target, cost)  # type: ignore[no-any-return]
    if loss == POISSON:  # The value is half the deviance. The clip keeps a sum of rates finite.
        rate, log = _exp_and_log(_clip(score, -300.0, 300.0), _where(target > 0, target, 1.0))
        t = score - log  # Near zero, a series for exp(t) − 1 − t keeps the digits of large counts.
        series = t * t * (0.5 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120))))
        value = _where((t * t < 1e-6) & (target > 0), target * series, rate - target * (1.0 + t))
        return cost * value, cost * (target - rate), cost * rate
    pieces = _pieces(loss, epsilon)
    residual, sign = _residual(pieces, score, target)
    value, slope, hessian = _piecewise(pieces, residual)
    return cost * value, slope * (cost * sign), cost * hessian


@inline
def hinge(score: Any, target: Any, cost: Any) -> Terms:
    return derivatives(HINGE, score, target, cost, 0.0)


@inline
def _piecewise_gap(pieces: Pieces, residual: Any, dual: Any) -> tuple[Any, Any]:
    """The loss, and Fenchel's gap in a form that does not cancel."""
    value, slope, _ = _piecewise(pieces, residual)
    gap = (slope - dual) * (residual - (slope + dual) * (pieces.softness / 2))
    return value, gap - (simd.abs(slope) - simd.abs(dual)) * pieces.tube if pieces.tube else gap


@inline
def _logistic_gap(margin: Any, odds: Any, dual: Any) -> tuple[Any, Any]:
    """The loss and Fenchel's gap. The conjugate is the negative entropy of `dual`."""
    value = _logistic_value(margin, odds)
    conjugate = dual * vector_math.log(dual + _TINY)
    conjugate += (1.0 - dual) * _log1p(-simd.minimum(dual, 1 - 1e-7))
    return value, value + dual * margin + conjugate


@inline
def fenchel_gap(loss: Loss, score: Any, target: Any, pull: Any) -> Any:
    """A row's part of the duality gap, with `pull` for the negative gradient. For vectors."""
    if loss.code == LOGISTIC:
        margin = score * target
        return _logistic_gap(margin, _odds_and_error(margin)[0], pull * target)[1]
    if loss.code == POISSON:  # The gap is the deviance from the rate that the pull stands for.
        return derivatives(POISSON, score, simd.maximum(target - pull, 0.0), 1.0, 0.0)[0]
    pieces = _pieces(loss.code, loss.epsilon)
    residual, sign = _residual(pieces, score, target)
    return _piecewise_gap(pieces, residual, pull * sign)[1]


@inline
def smoothed(
    loss: Loss, score: Any, target: Any, cost: Any, centre: Any, sharpness: Any
) -> tuple[Terms, Terms]:
    """A loss with its corner rounded, for the method of multipliers. For vectors.

    The conjugate gains (a − centre)² / 2 sharpness, less a constant that keeps the loss positive.
    Returns its `derivatives`; then the best a, and `cost` times the true loss and the gap at a.
    """
    pieces = _pieces(loss.code, loss.epsilon)
    residual, sign = _residual(pieces, score, target)
    pulled = simd.fma(sharpness, residual, centre)
    unbounded = _beyond(pulled, sharpness * pieces.tube)
    dual = _clip(unbounded, pieces.lower, pieces.upper)
    value = dual * (unbounded - dual * 0.5) / sharpness
    is_curved = (unbounded == dual) & (simd.abs(pulled) >= sharpness * pieces.tube)
    true_value, gap = _piecewise_gap(pieces, residual, dual)
    terms = cost * value, dual * (cost * sign), simd.where(is_curved, cost * sharpness, 0.0)
    return terms, (dual, cost * true_value, cost * gap)


@inline
def _steepest_slope(one: Any, other: Any) -> Any:
    """Of the sigmoid, between two of its values."""
    middle = simd.minimum(simd.maximum(simd.minimum(one, other), 0.5), simd.maximum(one, other))
    return middle * (1.0 - middle)


@inline
def _logistic_step(margin: Any, dual: Any, q_ii: Any, exact: bool) -> Terms:
    """A Newton step on the dual, with the steepest slope that the sigmoid has on the way.

    It cannot overshoot, it becomes exact near the optimum, and it needs no logarithm. But it moves
    the margin by about 1 at most, so a long row repeats it, which is cheaper than another sweep.
    """
    odds, wrong = _odds_and_error(margin)
    miss, slope = wrong - dual, _steepest_slope(wrong, dual)
    step = miss / simd.fma(q_ii, slope, 1.0)
    best = dual + step
    for _ in range(_MOST_REPEATS if simd.to_bits(q_ii * slope > _STIFF) else 0):
        if not simd.to_bits(simd.abs(step) * q_ii > _SETTLED):
            break
        wrong = _odds_and_error(simd.fma(best - dual, q_ii, margin))[1]
        step = (wrong - best) / simd.fma(q_ii, _steepest_slope(wrong, best), 1.0)
        best += step
    if not exact:  # Quadratics approximate log(1 + odds) on [0, 1], and the gap near its zero.
        value = odds * simd.fma(odds, -0.3, 1.0) + simd.maximum(-margin, 0.0)
        return best, value, miss * (miss / simd.fma(slope, 2.0, 1e-7))
    value, gap = _logistic_gap(margin, odds, dual)
    return best, value, gap


@inline
def dual_step(loss: Loss, score: Any, target: Any, dual: Any, q_ii: Any, exact: bool) -> Any:
    """One coordinate of the dual problem, whose variable is α = cost × `dual`. For vectors.

    `q_ii` is the cost times the row's squared length. Returns the best `dual`; the sign with which
    it enters the weights; the loss and the row's part of the duality gap, both before the step,
    without the cost, and only estimates unless `exact`; and a bit for each lane that stays active.
    """
    if loss.code == LOGISTIC:
        best, value, gap = _logistic_step(score * target, dual, q_ii, exact)
        return best, target, value, gap, -1  # No dual ever reaches its bound.
    if loss.code == POISSON:  # The dual stands for a rate, and a step takes the steeper of the two.
        score, held = simd.minimum(score, _LARGEST_LOG), simd.maximum(target - dual, 0.0)
        value, pull, rate = derivatives(POISSON, score, target, 1.0, 0.0)
        best = dual + (pull - dual) / simd.fma(q_ii, simd.maximum(rate, held), 1.0)
        return best, target * 0.0 + 1.0, value, derivatives(POISSON, score, held, 1.0, 0.0)[0], -1
    pieces = _pieces(loss.code, loss.epsilon)
    lower, upper, softness, tube, _ = pieces
    residual, sign = _residual(pieces, score, target)
    reach, pull = 1.0 / (q_ii + (softness + _TINY)), residual - dual * softness
    best, near = simd.fma(pull, reach, dual), _SHRINKING_MARGIN * (tube or pieces.margin > 0)
    active = simd.to_bits((dual > lower) | (pull > -near - tube))
    active &= simd.to_bits((dual < upper) | (pull < near + tube))
    if tube:
        best = _beyond(best, reach * tube)
        active &= simd.to_bits((dual != 0) | (simd.abs(residual) > tube - near))
    value, gap = _piecewise_gap(pieces, residual, dual)
    return _clip(best, lower, upper), sign, value, gap, active
