"""The columns of a target, which may be a vector of classes.

Such a vector stands for a label matrix: a label a class, or for two classes only the second's.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._core import validation
from javelina._data.rows import Array
from javelina.multilabel._tags import are_tags
from javelina.multilabel._targets import as_array


class Columns(NamedTuple):
    """The columns of `Y`."""

    n_labels: int
    names: Array | None = None
    dtype: str = "int64"
    classes: Array | None = None  # They exist only if the target was a vector.
    are_tags: bool = False  # Tags are matched by name, and other rows may bring more.

    def matching(self, later: "Columns") -> "Columns":
        """These columns, if a later batch or shard has the same."""
        if not np.array_equal(np.asarray(self.classes), np.asarray(later.classes)):
            raise ValueError(
                "Every batch must have the first one's kind of target: a label matrix, or a "
                "vector with the same classes."
            )
        if later.n_labels != self.n_labels:
            raise ValueError(
                f"Y has {later.n_labels} labels, but earlier rows had {self.n_labels}."
            )
        if self.names is not None and later.names is not None and (self.names != later.names).any():
            raise ValueError("Y's columns must have the same names and order in all rows.")
        return self


def as_label_matrix(
    y: Any, n_rows: int, estimator: Any, classes: Any = None
) -> tuple[Any, Array | None]:
    """A vector's label matrix and sorted classes. Any other target comes back as it is."""
    validation.require_target(y, estimator)
    if are_tags(y):
        return y, None
    y = y if hasattr(y, "shape") else as_array(y, "Y")
    if len(y.shape) != 1:
        return y, None
    target = validation.check_classes(y, n_rows, estimator)
    present = target.classes
    classes = present if classes is None else np.unique(classes)
    validation.require_two_classes(classes, estimator)
    if strangers := sorted(set(present.tolist()) - set(classes.tolist())):
        raise ValueError(f"y holds {strangers}, which is not among the classes {classes.tolist()}.")
    codes = np.searchsorted(classes, present)[target.codes]
    if len(classes) == 2:
        return codes[:, np.newaxis], classes
    entries = np.ones(n_rows, np.int8), codes, np.arange(n_rows + 1)
    return sp.csr_array(entries, shape=(n_rows, len(classes))), classes


def class_scores(scores: Array) -> Array:
    """The labels' scores in the shape of scikit-learn's `decision_function`."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def class_probabilities(of_labels: Array) -> Array:
    """Rows that sum to one. A row that no class claims is shared equally."""
    if of_labels.shape[1] == 1:
        return np.hstack([1 - of_labels, of_labels])
    of_labels[~of_labels.any(axis=1)] = 1
    return np.asarray(of_labels / of_labels.sum(axis=1, keepdims=True))
