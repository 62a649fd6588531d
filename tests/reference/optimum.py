"""The optimum of a linear model's objective on columns of any scale, found the slow way."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

CORNER = 0.001
_HINGE_WIDTHS = (1, 0.1, 0.01, CORNER)  # its corner is rounded, ever less


class Linear(NamedTuple):
    coef: np.ndarray  # features × outputs
    intercept: np.ndarray

    def scores(self, X):
        return X @ self.coef + self.intercept


def _terms(loss, scores, targets, width):
    """Each row's loss, and its gradient by score. Binary targets are −1 and 1."""
    if loss == "squared":
        return (scores - targets) ** 2 / 2, scores - targets
    if loss == "poisson":
        return np.exp(scores) - targets * scores, np.exp(scores) - targets
    if loss == "absolute":
        slope = np.clip((scores - targets) / width, -1, 1)
        return slope * (scores - targets - width * slope / 2), slope
    if loss == "multinomial":
        log_probabilities = log_softmax(scores, axis=1)
        return -log_probabilities * targets, np.exp(log_probabilities) - targets
    if loss == "logistic":
        return np.logaddexp(0, -scores * targets), -targets * expit(-scores * targets)
    shortfall = np.maximum(0, 1 - scores * targets)
    if loss == "squared_hinge":
        return shortfall**2, -2 * targets * shortfall
    assert loss == "hinge"
    slope = np.minimum(shortfall / width, 1)
    return slope * (shortfall - width * slope / 2), -targets * slope


def optimum(X, targets, weights, loss, penalty, *, penalize_intercept=False):
    """The minimum of Σ weight × loss + `penalty` ½‖w‖². `targets` is rows × outputs.

    L-BFGS works in coordinates that whiten the rows and the penalty together.
    """
    centre = np.average(X, axis=0, weights=weights)
    design = np.column_stack([X - centre, np.ones(len(X))])
    to_model = np.eye(design.shape[1])
    to_model[-1, :-1] = -centre
    penalised = np.sqrt(penalty) * (to_model if penalize_intercept else to_model[:-1])
    stacked = np.vstack([np.sqrt(weights)[:, None] * design, penalised])
    whitening = np.linalg.inv(np.linalg.qr(stacked, mode="r"))
    design, penalised = design @ whitening, penalised @ whitening

    def objective(flat, width):
        point = flat.reshape(design.shape[1], -1)
        losses, slopes = _terms(loss, design @ point, targets, width)
        shrunk = penalised @ point
        gradient = design.T @ (weights[:, None] * slopes) + penalised.T @ shrunk
        return (weights @ losses).sum() + (shrunk**2).sum() / 2, gradient.ravel()

    flat = np.zeros(design.shape[1] * targets.shape[1])
    options = {"ftol": 1e-15, "gtol": 0, "maxiter": 500, "maxcor": 20}
    for width in _HINGE_WIDTHS if loss in ("hinge", "absolute") else [None]:
        flat = minimize(objective, flat, (width,), "L-BFGS-B", jac=True, options=options).x
    model = to_model @ whitening @ flat.reshape(design.shape[1], -1)
    return Linear(model[:-1], model[-1])
