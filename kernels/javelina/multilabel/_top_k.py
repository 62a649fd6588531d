"""Each row's best labels, from any multi-label classifier, and by name."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from javelina._core.base import Estimator
from javelina._core.public import public
from javelina._data.rows import Array
from javelina.multilabel._label_scores import keep_top_labels
from javelina.multilabel._metrics.auc import checked_scores
from javelina.multilabel._tags import fitted_names


def check_integer(value: Any, name: str, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or int(value) < least or (most and int(value) > most):
        bounds = f"from {least} to the {most} labels" if most else f"of at least {least}"
        raise ValueError(f"{name} must be an integer {bounds}, got {value!r}.")
    return int(value)


def final_estimator(model: Any) -> Any:
    """The classifier at the end of any pipelines and fitted searches."""
    if isinstance(model, Pipeline):
        return final_estimator(model.steps[-1][1])
    return final_estimator(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def final_input(model: Any, X: Any) -> Any:
    """`X` as it reaches `final_estimator(model)`."""
    if isinstance(model, Pipeline):
        return final_input(model.steps[-1][1], model[:-1].transform(X) if len(model) > 1 else X)
    return final_input(model.best_estimator_, X) if hasattr(model, "best_estimator_") else X


def gives_scores(estimator: Any) -> bool:
    return hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")


def as_matrix(output: Any) -> Any:
    """With a single label, scikit-learn's estimators answer with a vector."""
    return output if sp.issparse(output) else np.asarray(output).reshape(len(output), -1)


def label_probabilities(model: Any, X: Any, n_labels: int | None) -> Any:
    """`predict_proba` as rows × labels, whichever of scikit-learn's forms it has."""
    found = model.predict_proba(X)
    if isinstance(found, list):  # Each label has a matrix over the classes that it saw.
        by_label = zip(found, model.classes_, strict=True)
        return np.column_stack([proba @ (classes == 1) for proba, classes in by_label])
    found = found.toarray() if sp.issparse(found) else as_matrix(found)
    is_binary = n_labels == 1 and np.shape(getattr(model, "classes_", ())) == (2,)
    return found[:, -1:] if is_binary else found


def label_scores(model: Any, X: Any, n_labels: int | None) -> Any:
    """`decision_function`, or else `predict_proba`, as rows × labels."""
    if not hasattr(model, "decision_function"):
        return label_probabilities(model, X, n_labels)
    scores = model.decision_function(X)
    return scores.toarray() if sp.issparse(scores) else as_matrix(scores)


@public("javelina.multilabel")
def predict_top_k(
    estimator: Any, X: Any, k: int = 5, *, names: bool = False
) -> tuple[Array, Array]:
    """Each row's `k` best labels, through a `Pipeline` or a fitted search too.

    Parameters
    ----------
    estimator : fitted multi-label classifier
        The `predict_top_k` of `BinaryRelevance` or `LabelTree` is used, which makes no rows ×
        labels array. Any other classifier needs `decision_function` or `predict_proba`.
    X : whatever `estimator.predict` takes
    k : int, default=5
        From 1 to the number of labels.
    names : bool, default=False
        Give the labels as `label_names_`.

    Returns
    -------
    labels : ndarray of shape (n_samples, k)
        Columns of `Y`, or their names, best first. Ties go to the lower column.
    scores : ndarray of shape (n_samples, k)
    """
    final = final_estimator(estimator)
    if isinstance(final, Estimator) and hasattr(final, "predict_top_k"):
        top: tuple[Array, Array] = final.predict_top_k(final_input(estimator, X), k, names=names)
        return top
    if not gives_scores(estimator):
        raise ValueError(
            f"This {type(final).__name__} cannot rank labels: it has neither decision_function "
            "nor predict_proba."
        )
    scores = label_scores(estimator, X, None)
    check_integer(k, "k", 1, scores.shape[1])
    columns, best = keep_top_labels(checked_scores(scores, scores.shape, "The score matrix"), k)
    return fitted_names(final).take(columns) if names else columns, best
