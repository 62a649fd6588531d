"""Public array-level functions for evaluating multi-label models."""

from numbers import Integral
from typing import Any

import numpy as np

from javelina._core.public import public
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
    half. A label without a positive or without a negative gets NaN. The inputs are only read, so
    threads may share them.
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
    Runs on one thread and only reads `Y`, so threads may share it.
    """
    labels = label_sets(Y, n_jobs=1)
    if not isinstance(n_folds, Integral) or not 2 <= n_folds <= labels.n_rows:
        raise ValueError(
            f"n_folds must be an integer from 2 to the {labels.n_rows} rows, got {n_folds!r}."
        )
    if labels.n_labels == 0:
        raise ValueError("Y must have at least one label.")
    return stratify(labels, np.ones(n_folds, np.int64), seed=seed)
