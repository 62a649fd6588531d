"""What a label tree does to data on which a product of probabilities would mislead.

Binary relevance ranks well even when it is far too strongly regularised, since all its scores
shrink alike. A tree multiplies the scores of models that had different rows, and then the nodes'
priors decide. So rows that lie close together, and light sample weights, are scaled up to 1.
Neither is scaled down: one large column would then silence the others.

A row reaches a node by its known positives. With many unknown labels, the upper nodes would learn
hidden positives as negatives, and the leaves would lack their negatives. So each leaf then learns
from all rows, as in binary relevance, and the upper nodes are only gates that steer the beam.
The same holds for dense rows, where no hyperplane may part one group of labels from another. Where
all dense rows are too many, a leaf adds a random sample of them to its own.
"""

from typing import Any

import numpy as np

from javelina.multilabel._tree.shape import LARGEST_LEAF

GATE_LOG_ODDS = 12.0  # Adding it keeps the gates' order, and brings their probabilities near 1.
_LEAST_SIZE = 0.7  # Rows of unit length spread more than this, and are used as they are.
_LARGEST_FACTOR = 1e18  # Its square is finite in float32.
_SAMPLE_PAIRS = 256
_MANY_GAPS = 0.15  # It is a share of all entries, or among few labels of any one label's.
_FEW_LABELS = 1024  # With so few, each can afford to learn from all rows.
_MOST_WORK = 5e11  # One pass of all labels over their rows may take so many multiply-adds.
_DRAWN_PER_OWN_ROW = 4  # A leaf draws at least this many, whatever that costs.


def raised(size: float) -> float:
    """The factor that brings a small size up to 1."""
    return min(1 / size, _LARGEST_FACTOR) if size < _LEAST_SIZE else 1.0


def spread(X: Any) -> float:
    """A usual row's distance from the mean, whatever the offsets, empty rows and wild cells."""
    rows = np.flatnonzero(np.diff(X.indptr))
    if not len(rows):
        return 1.0
    first, second = np.random.default_rng(0).choice(rows, (2, _SAMPLE_PAIRS))
    squares = (X[first] - X[second]).astype(np.float64).power(2).sum(axis=1)
    return float(np.median(squares[squares > 0]) / 2) ** 0.5 if squares.any() else 1.0


def is_dense(X: Any) -> bool:
    return bool(2 * X.nnz > X.shape[0] * X.shape[1])


def leaf_share(X: Any, positives: Any, unknowns: Any) -> float:
    """Of the rows outside a leaf, the share that it learns from. Any at all calls for gates."""
    n_labels = positives.shape[0]
    if _has_many_gaps(positives, unknowns):
        return 1.0
    if not is_dense(X):
        return 0.0
    own = LARGEST_LEAF * positives.nnz / (n_labels * X.shape[0])
    return float(min(1, max(_MOST_WORK / (n_labels * X.nnz), _DRAWN_PER_OWN_ROW * own)))


def _has_many_gaps(positives: Any, unknowns: Any) -> bool:
    """From patterns of labels × rows. Rows with nothing known and labels never seen do no harm."""
    n_labels, n_rows = unknowns.shape
    is_seen = np.diff(positives.indptr) > 0
    if not unknowns.nnz or not is_seen.any():
        return False
    n_blank = np.count_nonzero(unknowns.sum(axis=0) == n_labels)
    shares = (np.diff(unknowns.indptr)[is_seen] - n_blank) / (n_rows - n_blank)
    return bool((shares.max() if n_labels <= _FEW_LABELS else shares.mean()) > _MANY_GAPS)
