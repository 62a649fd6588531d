"""The measures as scorers for scikit-learn's searches."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._core.sklearn_internals import num_samples, safe_indexing
from javelina._data.rows import Array
from javelina.multilabel._metrics.names import LOSSES, WEIGHTED, check_names
from javelina.multilabel._metrics.statistics import Measures, Outputs
from javelina.multilabel._model_selection import predictions
from javelina.multilabel._model_selection.fold_models import row_bytes_of
from javelina.multilabel._model_selection.fold_scoring import Scoring, score_fold
from javelina.multilabel._model_selection.folds import indexable_rows
from javelina.multilabel._tags import are_tags, padded
from javelina.multilabel._targets import check_held_out_labels
from javelina.multilabel._top_k import final_estimator
from javelina.runtime.limits import available_memory

_BLOCK_BYTES = 64 << 20  # It is large, since each block pays for a pipeline's checks.


@public("javelina.multilabel")
@dataclass(frozen=True, eq=False)
class Scorer:
    """What `scorer` returns: a picklable function of an estimator, `X` and `Y`."""

    name: str
    propensities: Any = field(default=None, repr=False)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict."""
        return False

    def __call__(self, estimator: Any, X: Any, Y: Any) -> float:
        X = indexable_rows(X, "X")
        truth = check_held_out_labels(Y, num_samples(X), final_estimator(estimator))
        width = truth.n_labels * are_tags(Y)  # It counts the tags that the model has not seen.
        measures = Measures([self.name], truth.n_labels, padded(self.propensities, width, None))
        predictions.require_outputs(estimator, measures)
        depth = predictions.list_depth(estimator, measures, truth)

        def predict(rows: Array) -> Outputs:
            block = X if len(rows) == truth.n_rows else safe_indexing(X, rows)
            labels, scores, top, chances = predictions.predictions_of(
                estimator, block, measures, truth.n_labels, depth
            )
            return Outputs(
                padded(labels, width), padded(scores, width, -np.inf), top, padded(chances, width)
            )

        scoring = Scoring(truth, measures, row_bytes_of(X), None, depth, _BLOCK_BYTES)
        spare = (available_memory() or sys.maxsize) / 2
        figures, _ = score_fold(scoring, predict, np.arange(truth.n_rows), spare, thread_safe=False)
        return -figures[self.name] if self.name in LOSSES else figures[self.name]


@public("javelina.multilabel")
def scorer(name: str, *, propensities: Any = None) -> Scorer:
    """A measure of `evaluate`, for the `scoring` of `GridSearchCV` and its like.

    Parameters
    ----------
    name : str
        Such as "precision_at_5" or "micro_f1". Higher must be better, so a loss is negated.
    propensities : array of shape (labels,), default=None
        For `psprecision_at_<k>`, from `label_propensities`.

    Returns
    -------
    callable
        From a fitted estimator or `Pipeline`, `X` and `Y` to the figure. It predicts in blocks.
    """
    if not isinstance(name, str):
        raise ValueError(f"name must be the name of one measure, got {name!r}.")
    check_names(name)
    if name.startswith(WEIGHTED) and propensities is None:
        raise ValueError(f"{name} needs propensities: pass label_propensities of the labels.")
    return Scorer(name, propensities)
