"""Slow, obvious gradient descent on dense float64 arrays, and exact optima."""

import numpy as np
from scipy.special import expit


def losses(loss, scores, y, epsilon=0.1):
    error = np.abs(y - scores)
    return {
        "hinge": np.maximum(0, 1 - y * scores),
        "squared_hinge": np.maximum(0, 1 - y * scores) ** 2,
        "log_loss": np.logaddexp(0, -y * scores),
        "squared_error": error**2 / 2,
        "huber": np.where(error <= epsilon, error**2 / 2, epsilon * (error - epsilon / 2)),
        "perceptron": np.maximum(0, -y * scores),
        "modified_huber": np.where(y * scores < -1, -4 * y * scores, (1 - y * scores).clip(0) ** 2),
        "epsilon_insensitive": np.maximum(0, error - epsilon),
        "squared_epsilon_insensitive": np.maximum(0, error - epsilon) ** 2,
    }[loss]


def derivatives(loss, scores, y, epsilon=0.1):
    return {
        "hinge": -y * (y * scores < 1),
        "squared_hinge": -2 * y * np.maximum(0, 1 - y * scores),
        "log_loss": -y * expit(-y * scores),
        "squared_error": scores - y,
        "huber": np.clip(scores - y, -epsilon, epsilon),
        "perceptron": -y * (y * scores <= 0),
        "modified_huber": -2 * y * np.clip(1 - y * scores, 0, 2),
        "epsilon_insensitive": np.sign(scores - y) * (np.abs(scores - y) > epsilon),
        "squared_epsilon_insensitive": 2 * (scores - y - np.clip(scores - y, -epsilon, epsilon)),
    }[loss]


def objective(model, X, y, loss, alpha, l1_ratio=0.0):
    """For targets of -1 and +1, or real ones."""
    coef = np.ravel(model.coef_).astype(float)
    penalty = (1 - l1_ratio) * coef @ coef / 2 + l1_ratio * np.abs(coef).sum()
    return losses(loss, X @ coef + np.ravel(model.intercept_)[0], y).mean() + alpha * penalty


def minibatch_descent(X, y, batches, loss, rate, alpha, weights=None):
    """The weights, intercept last, after each batch. `rate` maps the step to the learning rate.

    A short batch takes a step that is shorter in proportion.
    """
    weights = np.ones(len(y)) if weights is None else weights
    coef, intercept, path = np.zeros(X.shape[1]), 0.0, []
    for step, rows in enumerate(batches, start=1):
        slopes = weights[rows] * derivatives(loss, X[rows] @ coef + intercept, y[rows])
        size = rate(step) / len(batches[0])
        coef = coef * max(0, 1 - size * len(rows) * alpha) - size * slopes @ X[rows]
        intercept -= size * slopes.sum()
        path.append(np.append(coef, intercept))
    return np.array(path)


def pegasos(X, y, alpha, batches, projection=False):
    coef = np.zeros(X.shape[1])
    for step, rows in enumerate(batches, start=1):
        rate, violates = 1 / (alpha * step), y[rows] * (X[rows] @ coef) < 1
        coef = (1 - rate * alpha) * coef + rate / len(rows) * (y[rows] * violates) @ X[rows]
        if projection:
            coef /= max(1, np.sqrt(alpha * coef @ coef))
    return coef


def optimum(X, y, loss, alpha, weights=None, *, penalize_intercept=False):
    """The weights and then the intercept that minimise the L2 objective, by damped Newton steps.

    The hinge's corner is rounded ever less. `y` is -1 or +1, or real for the squared error.
    """
    weights = (np.ones(len(y)) if weights is None else weights) / len(y)
    centre, spread = X.mean(axis=0), np.hypot(X.std(axis=0), alpha**0.5)
    rows = np.column_stack([(X - centre) / spread, np.ones(len(y))])
    outward = np.diag(np.append(1 / spread, 1))
    outward[-1, :-1] = -centre / spread
    penalised = outward if penalize_intercept else outward[:-1]
    ridge = alpha * penalised.T @ penalised

    def terms(model, width):
        scores = rows @ model
        if loss == "squared_error":
            values, slopes, curvatures = (scores - y) ** 2 / 2, scores - y, np.ones(len(y))
        else:
            excess = ((loss == "hinge") - y * scores) / width
            values = width * np.logaddexp(0, excess)
            wrong = np.exp(excess - values / width)
            slopes, curvatures = -y * wrong, wrong * (1 - wrong) / width
        return weights @ values + alpha / 2 * np.sum((penalised @ model) ** 2), slopes, curvatures

    model = np.zeros(rows.shape[1])
    for width in [1, 0.2, 0.04, 0.008, 0.002] if loss == "hinge" else [1]:
        for _ in range(50):
            value, slopes, curvatures = terms(model, width)
            gradient = rows.T @ (weights * slopes) + ridge @ model
            hessian = rows.T * (weights * curvatures) @ rows + ridge
            step = np.linalg.solve(hessian + np.diag(1e-13 * (np.diag(hessian) + 1)), gradient)
            if gradient @ step < 1e-8 * value:
                break
            while terms(model - step, width)[0] > value:
                step /= 2
            model -= step
    return outward @ model
