"""The public array-level functions of the linear family."""

from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data import scores as _scores
from javelina._data.arguments import check_integer
from javelina._data.label_sets import label_sets
from javelina._data.rows import Array
from javelina._data.scores import linear_scores_kernel
from javelina._data.structure import checked_matrix, require_finite
from javelina.linear._exact.fit import fit
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.targets import Labels
from javelina.linear._losses import CLASSIFICATION_LOSSES, Loss
from javelina.linear._penalties import Regulariser

__all__ = ["fit_linear", "linear_scores", "linear_scores_kernel"]


@public("javelina.ops")
def linear_scores(X: Any, coef: Any, intercept: Any = None, *, n_jobs: int | None = None) -> Array:
    """`X @ coef.T + intercept`, of shape (rows, outputs).

    `X` is (rows, features), dense or sparse; `coef` is dense, (outputs, features); `intercept` is
    (outputs,) or None. The result is float32 if both `X` and `coef` are, and otherwise float64.
    """
    X = checked_matrix(X, "X", n_jobs=n_jobs)
    coef = checked_matrix(coef, "coef", n_jobs=n_jobs)
    if not isinstance(coef, np.ndarray):
        raise ValueError("coef must be a dense array.")
    if coef.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but coef has {coef.shape[1]}.")
    bias = np.zeros(len(coef)) if intercept is None else np.ascontiguousarray(intercept, float)
    if bias.shape != (len(coef),):
        raise ValueError(f"intercept must have shape {(len(coef),)}, not {bias.shape}.")
    require_finite(bias, "intercept")
    return _scores.linear_scores(X, coef, bias, n_jobs)


@public("javelina.ops")
def fit_linear(
    X: Any,
    Y: Any,
    *,
    loss: str = "squared_hinge",
    C: float = 1.0,
    tol: float = 1e-3,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> tuple[Array, Array, Array]:
    """Minimise ½‖w‖² + ½b² + C Σ loss for each column of `Y`.

    `X` is (rows, features) and `Y` (rows, labels) of 0, 1 and NaN for unknown; either may be
    sparse. `loss` is "squared_hinge", "hinge" or "log_loss". Returns float64 `coef` (labels,
    features) and `intercept` (labels,), and for each label whether its objective came within the
    fraction `tol` of the minimum in `max_iter` iterations.
    """
    if loss not in CLASSIFICATION_LOSSES:
        raise ValueError(f"loss must be one of {list(CLASSIFICATION_LOSSES)}, got {loss!r}.")
    if not (0 < C < np.inf and tol >= 0):
        raise ValueError(f"C must be positive and finite and tol not negative, got {C} and {tol}.")
    max_iter = check_integer(max_iter, "max_iter", 1)
    X, labels = checked_matrix(X, "X", n_jobs=n_jobs), label_sets(Y, n_jobs=n_jobs)
    if labels.n_rows != X.shape[0] or 0 in (*X.shape, labels.n_labels):
        raise ValueError(
            "X and Y must have the same rows and must not be empty, but their shapes are "
            f"{X.shape} and {(labels.n_rows, labels.n_labels)}."
        )
    penalty = Regulariser(fit_intercept=True, penalize_intercept=True)
    code = CLASSIFICATION_LOSSES[loss]
    settings = Settings(Loss(code), float(C), penalty, float(tol), max_iter)
    fitted = fit(X, Labels(labels), settings, n_jobs=n_jobs)
    return fitted.coef, fitted.intercept, ~fitted.unconverged
