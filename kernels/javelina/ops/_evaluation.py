"""Public array-level functions for evaluating multi-label models."""

from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._data.label_sets import label_sets
from javelina._data.rows import Array
from javelina.multilabel._metrics.auc import Areas, checked_scores, count_pairs
from javelina.multilabel._model_selection.stratify import stratify
from javelina.runtime.parallel.team import Team


@public("javelina.ops")
def label_auc(Y: Any, scores: Any, *, n_jobs: int | None = None) -> Array:
    """The exact area under each label's ROC curve, as float64 of shape (labels,).

    `Y` is a dense or sparse matrix (rows, labels) of 0, 1, or NaN for unknown. `scores` is dense,
    of the same shape, without NaN; C-ordered float32 or float64 is read in place. Ties count
    half. A label without a positive or without a negative gets NaN.
    """
    truth = label_sets(Y, n_jobs=n_jobs)
    ranked = checked_scores(scores, (truth.n_rows, truth.n_labels), "scores")
    if ranked.size == 0:
        return np.full(truth.n_labels, np.nan)
    with Team(n_jobs) as team:
        return count_pairs(truth, ranked, team, Areas(macro=True)).areas()[0]


@public("javelina.ops")
def stratified_folds(Y: Any, n_folds: int, *, seed: int | None = None) -> Array:
    """Each row's fold by iterative stratification, as int32 of shape (rows,).

    `Y` is a dense or sparse matrix (rows, labels) of 0, 1, or NaN for unknown. The folds' sizes
    differ by at most one. A seed shuffles the rows; without one the folds depend on `Y` alone.
    """
    labels = label_sets(Y, n_jobs=1)
    n_folds = check_integer(n_folds, "n_folds", 2, labels.n_rows)
    if labels.n_labels == 0:
        raise ValueError("Y must have at least one label.")
    return stratify(labels, np.ones(n_folds, np.int64), seed=seed)
