"""Thresholds of highest F1, from the best labels of held-out rows.

Only the head of each row's ranking is kept. A positive that is not in it counts as missed at every
threshold, so no rows × labels array is needed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.multilabel._binary_relevance.thresholds import (
    LEAST_F1,
    N_FOLDS,
    best_cutoff,
    tuning_folds,
)
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.multilabel._tree.prediction import BeamSearch

DEFAULT_THRESHOLD = 0.5
# At the best threshold, about as many labels are predicted as are true: the head is ample for that.
_HEAD_PER_POSITIVE = 4
_SHORTEST_HEAD = 20


def _is_listed(pattern: Any, rows: Array, labels: Array) -> Array:
    return np.asarray(pattern[rows, labels] != 0)


def tuned_thresholds(
    rule: str,
    fit: Callable[[Array], BeamSearch],
    X: Matrix,
    labels: LabelSets,
    weights: Array | None,
    seed: int,
) -> Array:
    """`fit` takes a weight for each row. A label with too few hits gets the common threshold."""
    weights = np.ones(labels.n_rows) if weights is None else weights
    positives, unknowns = positive_pattern(labels), unknown_pattern(labels)
    head = max(_SHORTEST_HEAD, _HEAD_PER_POSITIVE * positives.nnz // labels.n_rows)
    head = min(head, labels.n_labels)

    lists = []
    for _, test in tuning_folds(labels, np.flatnonzero(weights), seed):
        training_weights = weights.copy()
        training_weights[test] = 0
        found, scores = map(np.ravel, fit(training_weights).top_k(X[test], head))
        rows = test.repeat(head)
        columns = found, scores, _is_listed(positives, rows, found), weights[rows]
        is_known = ~_is_listed(unknowns, rows, found)
        lists.append([column[is_known] for column in columns])
    found, scores, hits, row_weights = map(np.concatenate, zip(*lists, strict=True))

    def best_of(own: Array, positive_weight: float) -> tuple[float, float]:
        if np.count_nonzero(hits[own]) < N_FOLDS:
            return DEFAULT_THRESHOLD, 0.0
        below = np.append(scores[own[1:]], np.nextafter(scores[own[-1]], 0))
        counts = np.cumsum(row_weights[own] * hits[own]), np.cumsum(row_weights[own])
        return best_cutoff(scores[own], below, *counts, positive_weight)

    order, positive_weights = np.argsort(-scores, kind="stable"), weights @ positives
    cutoffs = np.full(labels.n_labels, best_of(order, positive_weights.sum())[0])
    if rule == "macro_f1":
        order = order[np.argsort(found[order], kind="stable")]
        edges = np.searchsorted(found[order], np.arange(labels.n_labels + 1))
        for label in np.unique(found[hits]):
            cutoff, f1 = best_of(order[edges[label] : edges[label + 1]], positive_weights[label])
            if f1 >= LEAST_F1:
                cutoffs[label] = cutoff
    return cutoffs
