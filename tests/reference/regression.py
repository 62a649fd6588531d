"""Slow, obvious least squares. Each optimum is a pair of the weights and the intercept."""

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.special import kl_div


def _centred(X, y, weights):
    means, mean = np.average(X, 0, weights), np.average(y, 0, weights)
    roots = np.sqrt(weights)
    return (X - means) * roots[:, None], (y - mean) * roots, lambda w: (w, mean - means @ w)


def objective(X, y, coef, intercept, l1, l2):
    errors = y - X @ coef - intercept
    return np.mean(errors**2) / 2 + l1 * np.abs(coef).sum() + l2 * (coef @ coef) / 2


def ridge_optimum(X, y, weights, alpha):
    """By QR, which does not mind the columns' scales."""
    Z, target, model = _centred(X, y, weights)
    if Z.shape[1] > 2000:
        return model(Z.T @ np.linalg.solve(Z @ Z.T + alpha * np.eye(len(Z)), target))
    Q, R = qr(np.vstack([Z, np.sqrt(alpha) * np.eye(Z.shape[1])]), mode="economic")
    return model(solve_triangular(R, Q[: len(Z)].T @ target))


def leave_one_out_errors(X, y, alpha):
    errors = []
    for row in range(len(y)):
        coef, intercept = ridge_optimum(X, y, 1.0 * (np.arange(len(y)) != row), alpha)
        errors.append(y[row] - X[row] @ coef - intercept)
    return np.array(errors)


def elastic_net_optimum(X, y, weights, l1, l2, *, positive=False):
    """An active-set method: admit the worst violator, solve, and step back to the first zero."""
    Z, target, model = _centred(X, y, weights / weights.sum())
    scales = np.sqrt((Z * Z).sum(axis=0) + l2) + 1e-150
    Z, l1, l2 = Z / scales, l1 / scales, l2 / scales / scales + 1e-14
    gram, first = Z.T @ Z + np.diag(l2), Z.T @ target
    w, signs = np.zeros((2, len(first)))
    for _ in range(10 * len(w)):
        pulls = first - gram @ w
        excess = ((pulls if positive else np.abs(pulls)) - l1) * (signs == 0)
        if excess.max() <= 1e-13 * np.linalg.norm(target):
            break
        signs[excess.argmax()] = np.sign(pulls[excess.argmax()])
        while True:
            used, goal = signs != 0, np.zeros(len(w))
            goal[used] = np.linalg.solve(gram[np.ix_(used, used)], (first - l1 * signs)[used])
            crossing = np.flatnonzero(goal * signs < 0)
            if not len(crossing):
                break
            lengths = w[crossing] / (w - goal)[crossing]
            w += lengths.min() * (goal - w)
            signs[crossing[lengths.argmin()]] = w[crossing[lengths.argmin()]] = 0
        w = goal
    return model(w / scales)


def fitted_objective(X, y, model, like):
    """The objective of the estimator `like`, summed over targets, at the weights of `model`."""
    name, coef, intercept = type(like).__name__, model.coef_, np.ravel(model.intercept_)
    scores, alpha = X @ coef.T + intercept, getattr(like, "alpha_", getattr(like, "alpha", 0))
    ridge = np.square(coef).sum() / 2
    if name == "LinearSVR":
        return like.C * np.abs(y - scores).sum() + ridge + intercept @ intercept / 2
    if name == "PoissonRegressor":
        return np.mean(kl_div(y, np.exp(scores))) + alpha * ridge
    if name.startswith("Ridge"):
        return np.square(y - scores).sum() / 2 + alpha * ridge
    ratio = getattr(like, "l1_ratio", 1)
    penalty = ratio * np.abs(coef).sum() + (1 - ratio) * ridge
    return np.square(y - scores).sum() / (2 * len(y)) + alpha * penalty
