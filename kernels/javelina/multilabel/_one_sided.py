"""Labels whose known rows lack a side, and so give a learner nothing to separate.

Left to the learner, a label with a few known negatives or none would score near zero, which is
above most real labels in most rows. It gets the score `NEVER` instead.

A label with only positives would be given to every row. That is right if it is known about as often
as the other labels are. Otherwise only its presence was recorded, and its unknowns count as absent.
So they do for a label that is hardly ever known and has only a row or two on one side.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, read_only
from javelina.multilabel._targets import label_pattern

# Naive Bayes has log-odds of minus billions, and scores must be finite. It is exact in float32.
NEVER = -(2.0**100)
_SELDOM_KNOWN, _HARDLY_KNOWN = 0.5, 0.1  # They are shares of a usual label's known rows.
_LEAST_SIDE = 3


class Settled(NamedTuple):
    labels: LabelSets  # They lack the unknowns that count as absent.
    never: Array  # These labels have unknowns and no positive.


def unknown_is_absent(positives: Array, unknowns: Array, n_rows: float) -> Array:
    """For each label, from its counts."""
    known = n_rows - unknowns
    negatives = known - positives
    usual = known[negatives > 0].mean() if negatives.any() else np.inf
    is_seldom_known = known < usual * np.where(negatives > 0, _HARDLY_KNOWN, _SELDOM_KNOWN)
    is_thin = (positives > 0) & (np.minimum(positives, negatives) < _LEAST_SIDE)
    return np.asarray(is_thin & is_seldom_known & (unknowns > 0))


def has_only_ones(labels: LabelSets) -> bool:
    """Whether no label of any row is known to be absent."""
    n_listed = len(labels.positive_labels) + len(labels.unknown_labels)
    return n_listed == labels.n_rows * labels.n_labels


def settle(labels: LabelSets, weights: Array | None = None, rows: Array | None = None) -> Settled:
    """Judged by those of `rows` (None for all) that have weight."""
    offsets, listed = labels.unknown_offsets, labels.unknown_labels
    if not len(listed):
        return Settled(labels, listed)
    counted = np.ones(labels.n_rows, bool) if weights is None else weights > 0
    if rows is not None:
        counted &= np.bincount(rows, minlength=labels.n_rows) > 0
    positives, unknowns = (
        counted.astype(np.int64) @ label_pattern(*lists, labels.n_labels)
        for lists in ((labels.positive_offsets, labels.positive_labels), (offsets, listed))
    )
    is_absent = unknown_is_absent(positives, unknowns, int(counted.sum()))
    if is_absent.any():
        kept = np.flatnonzero(~is_absent[listed])
        offsets, listed = read_only(np.searchsorted(kept, offsets)), read_only(listed[kept])
    labels = labels._replace(unknown_offsets=offsets, unknown_labels=listed)
    return Settled(labels, np.flatnonzero((positives == 0) & (unknowns > 0)))
