"""Thresholds of highest F1, from the best labels of held-out rows.

Only the head of each row's ranking is kept. A positive that is not in it counts as missed at every
threshold, so no rows × labels array is needed.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.multilabel._binary_relevance.thresholds import HeldOut, best_cutoffs, tuning_folds
from javelina.multilabel._tree.prediction import BeamSearch
from javelina.runtime.parallel.team import Team

DEFAULT_THRESHOLD = 0.5
# At the best threshold, about as many labels are predicted as are true: the head is ample for that.
_HEAD_PER_POSITIVE = 4
_SHORTEST_HEAD = 20
_BLOCK_ROWS = 8192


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
    head = max(_SHORTEST_HEAD, _HEAD_PER_POSITIVE * len(labels.positive_labels) // labels.n_rows)
    head, rows = min(head, labels.n_labels), np.flatnonzero(weights)
    found, scores = np.zeros((labels.n_rows, head), np.int64), np.zeros((labels.n_rows, head))
    for _, test in tuning_folds(labels, rows, seed):
        training_weights = weights.copy()
        training_weights[test] = 0
        found[test], scores[test] = (search := fit(training_weights)).top_k(X[test], head)
    entries = scores.ravel(), found.ravel(), np.arange(0, found.size + 1, head)
    heads = sp.csr_array(entries, (labels.n_rows, labels.n_labels)).sorted_indices()
    with Team(search.n_jobs) as team:
        held_out = HeldOut([(rows, lambda block: heads[block])], labels, weights, _BLOCK_ROWS, team)
        common = best_cutoffs("micro_f1", held_out, DEFAULT_THRESHOLD, floor=0)
        return common if rule == "micro_f1" else best_cutoffs(rule, held_out, common[0], floor=0)
