"""What the measures need of any fitted estimator, through its public methods."""

from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina.multilabel import _top_k as top_k
from javelina.multilabel._metrics.statistics import Measures, Outputs


def searches_for_top_k(estimator: Any) -> bool:
    """Whether it finds a row's best labels without scoring them all."""
    return bool(getattr(top_k.final_estimator(estimator), "_searches_for_top_k", False))


def require_outputs(estimator: Any, measures: Measures) -> None:
    kind = type(estimator).__name__
    if measures.of_scores and not top_k.gives_scores(estimator):
        raise ValueError(
            f"{measures.of_scores[0]} needs scores, but this {kind} has "
            "neither decision_function nor predict_proba."
        )
    if measures.needs_probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"log_loss needs probabilities, but this {kind} has no predict_proba.")


def list_depth(estimator: Any, measures: Measures, truth: LabelSets) -> int | None:
    """The top labels to ask for, or None where the measures take rows × labels outputs."""
    if measures.of_all_scores or measures.needs_probabilities or not searches_for_top_k(estimator):
        return None
    unknown = int(np.diff(truth.unknown_offsets).max())  # These take no place in a ranking.
    return min(truth.n_labels, measures.depth + unknown)


def predictions_of(
    model: Any, X: Any, measures: Measures, n_labels: int, depth: int | None
) -> Outputs:
    if depth is not None:
        final, X = top_k.final_estimator(model), top_k.final_input(model, X)
        return Outputs(
            labels=final.predict(X, sparse=True) if measures.of_labels else None,
            top_labels=final.predict_top_k(X, depth)[0] if measures.of_scores else None,
        )
    scores = top_k.label_scores(model, X, n_labels) if measures.of_scores else None
    labels = top_k.as_matrix(model.predict(X)) if measures.of_labels else None
    if not measures.needs_probabilities:
        return Outputs(labels, scores)
    return Outputs(labels, scores, probabilities=top_k.label_probabilities(model, X, n_labels))
