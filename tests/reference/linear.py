"""The linear classifiers' objectives, written the obvious way."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

LOSSES = {
    "hinge": lambda margins: np.maximum(0, 1 - margins),
    "squared_hinge": lambda margins: np.maximum(0, 1 - margins) ** 2,
    "logistic": lambda margins: np.logaddexp(0, -margins),
}


def label_objectives(X, Y, coef, intercept, loss, *, C=1.0, penalize_intercept=True):
    """Each label's ½‖w‖² + C Σ loss, for a dense 0/1 `Y` in which NaN is unknown."""
    margins = (X @ coef.T + intercept) * (2.0 * Y - 1)
    penalty = (coef**2).sum(axis=1) + penalize_intercept * intercept**2
    losses = LOSSES[loss](np.nan_to_num(margins)) * ~np.isnan(margins)
    return penalty / 2 + C * losses.sum(axis=0)


def multinomial_objective(X, codes, coef, intercept, *, C=1.0):
    scores = X @ coef.T + intercept
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(codes)), codes]
    return (coef**2).sum() / 2 + C * losses.sum()


def hinge_lower_bound(X, y):
    """The dual objective at C = 1, which no model's objective can be below."""
    signed = np.column_stack([X, np.ones(len(X))]) * (2.0 * y - 1)[:, np.newaxis]

    def negated(duals):
        weights = duals @ signed
        return weights @ weights / 2 - duals.sum(), signed @ weights - 1

    bounds, options = [(0, 1)] * len(X), {"ftol": 1e-14}
    return -minimize(negated, np.zeros(len(X)), jac=True, bounds=bounds, options=options).fun


def smooth_lower_bounds(X, Y, coef, intercept, loss):
    """Each label's objective less ‖gradient‖² / 2, at C = 1 with a penalised intercept.

    The objective is 1-strongly convex, so no model does better, whatever `coef` is.
    """
    signs = 2.0 * Y - 1
    margins = (X @ coef.T + intercept) * signs
    pulls = 1 / (1 + np.exp(margins)) if loss == "logistic" else 2 * np.maximum(0, 1 - margins)
    squares = ((coef.T - X.T @ (signs * pulls)) ** 2).sum(axis=0)
    squares += (intercept - (signs * pulls).sum(axis=0)) ** 2
    return label_objectives(X, Y, coef, intercept, loss) - squares / 2


def _elastic_net_terms(X, y, coef, intercept, loss):
    """The summed loss, and its gradient by score. One row of `coef` means two classes."""
    scores = X @ coef.T + intercept
    if len(coef) > 1:
        log_probabilities = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        truth = np.eye(len(coef))[y]
        return -(log_probabilities * truth).sum(), np.exp(log_probabilities) - truth
    signs = 2.0 * y[:, np.newaxis] - 1
    margins = scores * signs
    slopes = expit(-margins) if loss == "logistic" else 2 * np.maximum(0, 1 - margins)
    return LOSSES[loss](margins).sum(), -signs * slopes


def elastic_net_objective(X, y, coef, intercept, loss, *, C, l1_ratio, penalize_intercept=False):
    weights = np.append(coef, intercept * penalize_intercept)
    penalty = l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) * (weights**2).sum() / 2
    return penalty + C * _elastic_net_terms(X, y, coef, intercept, loss)[0]


def elastic_net_violation(X, y, coef, intercept, loss, *, C, l1_ratio, penalize_intercept=False):
    """The largest element of the least subgradient, which is zero at the optimum and only there.

    A weight that is tiny where it should be zero shows as a violation of up to 2 × `l1_ratio`.
    """
    by_score = C * _elastic_net_terms(X, y, coef, intercept, loss)[1]
    weights = np.column_stack([coef, intercept])
    is_penalised = np.append(np.ones(coef.shape[1]), penalize_intercept)
    gradient = np.column_stack([(X.T @ by_score).T, by_score.sum(axis=0)])
    gradient += (1 - l1_ratio) * is_penalised * weights
    l1 = l1_ratio * is_penalised
    at_zero = np.maximum(np.abs(gradient) - l1, 0)
    return np.where(weights == 0, at_zero, np.abs(gradient + l1 * np.sign(weights))).max()


def fitted_objective(X, codes, model, *, like=None):
    """A fitted classifier's objective, by the L2 problem of `like` (by default, its own)."""
    like = model if like is None else like
    coef, intercept = (np.asarray(part, np.float64) for part in (model.coef_, model.intercept_))
    loss = getattr(like, "loss", "logistic")
    if loss == "logistic" and len(coef) > 1:
        return multinomial_objective(X, codes, coef, intercept, C=like.C)
    Y = np.eye(codes.max() + 1)[codes][:, -len(coef) :]
    options = {"C": like.C, "penalize_intercept": loss != "logistic"}
    return label_objectives(X, Y, coef, intercept, loss, **options).sum()


def newton_optimum(X, y, loss, costs):
    """The weights and intercept of the L2 problem, by damped Newton steps on the whole Hessian."""
    rows, signs = np.column_stack([X.astype(float), np.ones(len(X))]), 2.0 * y - 1
    ridge = np.append(np.ones(X.shape[1]), loss != "logistic")
    weights = np.zeros(len(ridge))

    def objective(weights):
        return ridge @ weights**2 / 2 + np.sum(costs * LOSSES[loss](signs * (rows @ weights)))

    for _ in range(100):
        margins = signs * (rows @ weights)
        pulls = expit(-margins) if loss == "logistic" else 2 * np.maximum(0, 1 - margins)
        curvature = pulls * expit(margins) if loss == "logistic" else 2.0 * (margins < 1)
        gradient = ridge * weights - (costs * pulls * signs) @ rows
        hessian = np.diag(ridge) + (rows.T * (costs * curvature)) @ rows
        scales = np.sqrt(hessian.diagonal())
        step = np.linalg.solve(hessian / np.outer(scales, scales), gradient / scales) / scales
        value = objective(weights)
        while objective(weights - step) > value * (1 + 1e-13):
            step /= 2
        weights = weights - step
        if gradient @ step < 1e-24 * value:
            break
    return weights[:-1], weights[-1]


def least_objective(X, y, loss, epsilon, costs, penalty):
    """The minimum for a piecewise quadratic loss, by SciPy on the weights' two signed parts.

    The epsilon-insensitive loss has a corner, so its minimum comes from the dual.
    """
    rows, (l2, l1) = np.column_stack([X, np.ones(len(X))]), penalty.strengths
    is_penalised = np.append(np.ones(X.shape[1]), penalty.penalize_intercept)
    if loss == "epsilon_insensitive":
        return _tube_dual(rows * is_penalised, y, epsilon, costs * np.ones(len(y)), penalty)

    def objective(parts):
        up, down = np.split(parts, 2)
        weights = up - down
        error = y - rows @ weights
        if loss == "modified_huber":
            slack = np.maximum(0, y * error)
            values, pulls = np.where(slack > 2, 4 * slack - 4, slack**2), 2 * y * slack.clip(0, 2)
        elif loss == "squared_epsilon_insensitive":
            excess = np.sign(error) * np.maximum(0, abs(error) - epsilon)
            values, pulls = excess**2, 2 * excess
        else:
            pulls = error.clip(-epsilon, epsilon) if loss == "huber" else error
            values = pulls * (error - pulls / 2)
        value = np.sum(costs * values) + is_penalised @ (l2 * weights**2 / 2 + l1 * (up + down))
        gradient = l2 * is_penalised * weights - (costs * pulls) @ rows
        return value, np.append(l1 * is_penalised + gradient, l1 * is_penalised - gradient)

    bounds = [(0, None)] * 2 * len(is_penalised)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    return minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).fun


def _tube_dual(rows, y, epsilon, costs, penalty):
    signed, gains = np.vstack([rows, -rows]), np.append(y, -y) - epsilon
    signs = np.repeat([1.0, -1.0], len(y))

    def negated(duals):
        weights = duals @ signed
        return weights @ weights / 2 - gains @ duals, signed @ weights - gains

    balanced = {"type": "eq", "fun": lambda duals: signs @ duals, "jac": lambda _: signs}
    return -minimize(
        negated,
        np.zeros(len(gains)),
        jac=True,
        method="SLSQP",
        bounds=[(0, cost) for cost in np.tile(costs, 2)],
        constraints=[balanced] * penalty.has_free_intercept,
        options={"ftol": 1e-12, "maxiter": 1000},
    ).fun
