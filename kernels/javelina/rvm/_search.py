"""Small searches on held-out loss."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from javelina._data.rows import Array

_MIN_GAIN = 3e-4  # A walk goes on while a step gains this part of the loss.
_NEWTON_STEPS = 40
_SCALE_TOLERANCE = 1e-3


def descend(loss_at: Callable[[int], float], max_steps: int) -> int:
    """The step at which the loss stops falling, on a walk from 0. Each is asked for once."""
    best, least = 0, loss_at(0)
    for direction in (-1, 1):
        while abs(best) < max_steps and (loss := loss_at(best + direction)) < least:
            is_slight = loss > (1 - _MIN_GAIN) * least
            best, least = best + direction, loss
            if is_slight:
                break
        if best:
            break
    return best


def _doubt(margins: Array, weights: Array) -> float:
    """The share of the weight that is imagined to be wrong: one error, no heavier than real ones.

    As in Platt, "Probabilistic Outputs for Support Vector Machines", it keeps the log-odds finite
    when every margin is positive.
    """
    total, of_errors = weights.sum(), weights[margins < 0]
    error = min(total / len(weights), of_errors.sum() / len(of_errors) if len(of_errors) else total)
    return float(error / (total + 2 * error))


def logistic_scale(margins: Array, weights: Array) -> tuple[float, float]:
    """The factor that makes log-odds of `margins`, and their log-loss, summed with `weights`."""
    doubt = _doubt(margins, weights)
    weighted = weights * margins
    scale = 0.0
    for _ in range(_NEWTON_STEPS):  # The curvature is greatest at zero, so no step overshoots.
        wrong = expit(-scale * margins)
        curvature = (weighted * margins) @ (wrong * (1 - wrong))
        step = weighted @ (wrong - doubt) / curvature if curvature > 0 else 0.0
        scale = max(0.0, scale + step)
        if step <= _SCALE_TOLERANCE * scale:
            break
    loss = float(weights @ np.logaddexp(0, -scale * margins) + doubt * scale * weighted.sum())
    return scale, loss if math.isfinite(loss) else math.inf


def logistic_scale_and_shift(
    margins: Array, shifts: Array, weights: Array
) -> tuple[float, float, float]:
    """As `logistic_scale`, with a factor for `shifts` too, under a standard normal prior."""
    doubt, terms = _doubt(margins, weights), np.array([margins, shifts])
    scale, least = logistic_scale(margins, weights)
    factors, prior = np.array([scale, 0.0]), np.array([1e-12, 1.0])
    step_size = 1.0
    for _ in range(_NEWTON_STEPS if scale and shifts.any() else 0):
        wrong = expit(-factors @ terms)
        hessian = terms * (weights * wrong * (1 - wrong)) @ terms.T + np.diag(prior)
        gradient = terms @ (weights * (wrong - doubt)) - prior * factors
        step = step_size * np.linalg.lstsq(hessian, gradient)[0]
        if gradient @ step < _MIN_GAIN * least:
            break
        tried = factors + step
        log_odds = tried @ terms
        loss = weights @ (np.logaddexp(0, -log_odds) + doubt * log_odds) + tried[1] ** 2 / 2
        if loss < least and tried[0] > 0:
            factors, least, step_size = tried, float(loss), 1.0
        else:
            step_size /= 2
    return float(factors[0]), float(factors[1]), least
