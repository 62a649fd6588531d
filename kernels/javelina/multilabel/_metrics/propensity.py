"""Propensities: the chance that a label which applies to a row was also recorded.

Jain, Prabhu and Varma, "Extreme Multi-label Loss Functions for Recommendation, Tagging, Ranking &
Other Missing Label Applications". Weighing a hit by the inverse gives rare labels their due.
"""

from numbers import Real
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array, read_only
from javelina.multilabel._metrics.row_sums import listed_entries
from javelina.multilabel._targets import plain_label_matrix

_A, _B = 0.55, 1.5  # The paper uses these for a data set without a fit of its own.


def estimated_propensities(labels: LabelSets, A: float = _A, B: float = _B) -> Array:
    counts = np.bincount(labels.positive_labels, minlength=labels.n_labels)
    scale = max(0.0, np.log(max(labels.n_rows, 1)) - 1)  # Two rows would make it negative.
    return np.asarray(1 / (1 + scale * ((B + 1) / (counts + B)) ** A))


@public("javelina.multilabel")
def label_propensities(Y: Any, *, A: float = _A, B: float = _B) -> Array:
    """Each label's propensity, for `psprecision_at_<k>`, by the model of Jain, Prabhu and Varma.

    A label on n of N rows gets 1 / (1 + (log N − 1) ((B + 1) / (n + B))^A).

    Parameters
    ----------
    Y : array, sparse matrix or frame of shape (rows, labels), or lists of tag names
        The training labels.
    A : float, default=0.55
    B : float, default=1.5
        The usual values are 0.5 and 0.4 for the Wikipedia sets, and 0.6 and 2.6 for Amazon's.

    Returns
    -------
    ndarray of shape (labels,)
    """
    for name, value in (("A", A), ("B", B)):
        if not (isinstance(value, Real) and 0 < value < np.inf):
            raise ValueError(f"{name} must be a positive number, got {value!r}.")
    Y, names = plain_label_matrix(Y)
    return estimated_propensities(label_sets(Y, label_names=names), A, B)


def label_weights(propensities: Any, n_labels: int) -> Array:
    """The checked inverse of each label's propensity, or ones for None."""
    if propensities is None:
        return read_only(np.ones(n_labels))
    given = np.asarray(propensities, np.float64)
    if given.shape != (n_labels,) or not ((given > 0) & (given <= 1)).all():
        raise ValueError(
            f"propensities must hold a number above 0 and at most 1 for each of the {n_labels} "
            "labels. Pass the propensities themselves, not their inverses."
        )
    return read_only(1 / given)


def best_weighted_hits(truth: LabelSets, rows: Array, weights: Array, cutoffs: Array) -> Array:
    """For each cut-off k, the weight of each row's k heaviest true labels, summed over `rows`."""
    row, label = listed_entries(truth.positive_offsets, truth.positive_labels, rows)
    place = np.arange(len(row)) - row.searchsorted(row)
    listed = weights[label[np.lexsort((-weights[label], row))]]
    return np.array([listed[place < k].sum() for k in cutoffs])
