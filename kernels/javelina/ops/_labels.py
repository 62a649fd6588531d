"""Public functions for multi-label data: layouts, sums by label, and top labels."""

from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._data.label_sets import label_sets
from javelina._data.layouts import dense_layout, sparse_layout
from javelina._data.rows import Array
from javelina._data.structure import checked_matrix
from javelina.bayes._group_sums import SufficientStatistic, group_sums
from javelina.multilabel._label_scores import keep_top_labels, top_labels_kernel
from javelina.runtime.memory import require_result
from javelina.runtime.parallel.team import Team

__all__ = ["label_sums", "to_dense", "to_sparse", "top_labels", "top_labels_kernel"]


@public("javelina.ops")
def to_sparse(X: Any, *, n_jobs: int | None = None) -> Any:
    """A finite (rows, features) matrix as CSR: float32 if it is float32, else float64.

    A matrix that is already so is returned itself.
    """
    return sparse_layout(checked_matrix(X, "X", n_jobs=n_jobs), n_jobs)


@public("javelina.ops")
def to_dense(X: Any, *, n_jobs: int | None = None) -> Array:
    """A finite (rows, features) matrix as a C-ordered array: float32 if it is, else float64.

    An array that is already so is returned itself. A result too large for the machine raises
    `MemoryError` before any work.
    """
    return dense_layout(checked_matrix(X, "X", n_jobs=n_jobs), n_jobs)


@public("javelina.ops")
def label_sums(X: Any, Y: Any, *, n_jobs: int | None = None) -> tuple[Array, Array]:
    """Count and sum each label's positive rows, in one read of `X`.

    `X` is (rows, features) and `Y` (rows, labels) of 0, 1 or NaN; each is dense or sparse.
    Returns the int64 counts (labels,) and the float64 sums (labels, features).
    """
    X, labels = checked_matrix(X, "X", n_jobs=n_jobs), label_sets(Y, n_jobs=n_jobs)
    if X.shape[0] != labels.n_rows or 0 in X.shape:
        raise ValueError(
            f"X must not be empty, and needs a row for each of the {labels.n_rows} rows of Y, "
            f"but its shape is {X.shape}."
        )
    with Team(n_jobs) as team:
        sums = group_sums(X, labels, None, None, SufficientStatistic(), team)
    positives = slice(1, 1 + labels.n_labels)
    return sums.counts[positives, 1].astype(np.int64), sums.moments[positives, 0].copy()


@public("javelina.ops")
def top_labels(scores: Any, k: int, *, n_jobs: int | None = None) -> tuple[Array, Array]:
    """The int64 columns and the values of each row's `k` highest scores, both (rows, k).

    `scores` is a finite dense (rows, labels) array; the values are float32 if it is, else float64.
    The best comes first, and ties go to the lower column.
    """
    scores = checked_matrix(scores, "scores", n_jobs=n_jobs)
    if not isinstance(scores, np.ndarray):
        raise ValueError("scores must be a dense array.")
    k = check_integer(k, "k", 1, scores.shape[1])
    require_result(len(scores), k, 2 * (8 + scores.itemsize))  # Parts are joined in a copy.
    with Team(n_jobs) as team:
        parts = team.map_rows(
            lambda first, last: keep_top_labels(scores[first:last], k), len(scores), scores.size
        )
    labels, best = map(np.concatenate, zip(*parts, strict=True))
    return labels, best
