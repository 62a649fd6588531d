"""Scoring every model of a path on one fold's held-out rows."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from javelina._core.sklearn_internals import check_method_params, told_of_labels
from javelina._data.rows import Array, Matrix, stored_entries
from javelina._data.scores import linear_scores
from javelina.linear._estimators.logistic import LogisticRegression

_PART_SIZE = 1 << 17  # So many entries and scores, which are copied at a time, stay in cache.


def _log_losses(scores: Array, codes: Array) -> Array:
    """(rows, models), with probabilities clipped as scikit-learn's `log_loss` clips them."""
    if scores.shape[2] == 1:
        losses = np.logaddexp(0, scores[:, :, 0] * (1 - 2 * codes)[:, np.newaxis])
    else:
        shifted = scores - scores.max(axis=2, keepdims=True)
        losses = np.log(np.exp(shifted).sum(axis=2)) - shifted[np.arange(len(codes)), :, codes]
    return np.asarray(np.minimum(losses, -np.log(np.finfo(float).eps)))


def _hits(scores: Array, codes: Array) -> Array:
    predicted = scores[:, :, 0] > 0 if scores.shape[2] == 1 else scores.argmax(axis=2)
    return np.asarray(predicted == codes[:, np.newaxis])


# These are means over the rows. A scorer's checks would cost more than a small fit.
_ROW_MEASURES = {
    "accuracy": _hits,
    "neg_log_loss": lambda scores, codes: -_log_losses(scores, codes),
}


def _row_means(
    measure: Any, models: Array, X: Matrix, rows: Array, codes: Array, weights: Any
) -> Array:
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)
    if not weights.any():
        raise ValueError("A fold of cv holds out no row with a positive weight.")
    flat = models.reshape(-1, models.shape[2])
    coef, intercept = flat[:, :-1], flat[:, -1]
    # Each part takes a pass over the weights, so it may as well be as large as they are.
    step = max(1, int(max(_PART_SIZE, coef.size) / (stored_entries(X) / X.shape[0] + len(flat))))
    sums = np.zeros(len(models))
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        scores = linear_scores(X[rows[part]], coef, intercept, None).reshape(-1, *models.shape[:2])
        sums += np.einsum("rm,r->m", measure(scores, codes[part]), weights[part])
    return np.asarray(sums / weights.sum())


def path_scores(
    scoring: Any,
    models: Array,
    X: Matrix,
    codes: Array,
    classes: Array,
    rows: Array,
    params: dict[str, Any],
) -> Array:
    """A score on `rows` for each of `models` (Cs, outputs, features + 1).

    `params` go to the scorer; those with an element a row are cut to `rows`.
    """
    params, codes = check_method_params(X, params, rows), codes[rows]
    if isinstance(scoring, str) and scoring in _ROW_MEASURES and set(params) <= {"sample_weight"}:
        weights = params.get("sample_weight")
        return _row_means(_ROW_MEASURES[scoring], models, X, rows, codes, weights)
    X = X[rows]
    # By name, a measure takes the second class as positive, whatever the classes are called.
    labels = np.arange(len(classes)) if isinstance(scoring, str) else classes
    scorer, scores = told_of_labels(get_scorer(scoring), labels), np.empty(len(models))
    for index, weights in enumerate(models):
        model = LogisticRegression()
        model.classes_ = labels
        model.n_features_in_ = X.shape[1]
        model.coef_ = weights[:, :-1].copy()
        model.intercept_ = weights[:, -1].copy()
        scores[index] = scorer(model, X, labels[codes], **params)
    return scores
