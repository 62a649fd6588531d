"""Splits that keep every label's frequency in every part."""

import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import BaseCrossValidator

from javelina._core.public import public
from javelina._core.sklearn_internals import num_samples, safe_indexing
from javelina._core.validation import draw_seed, require_rows
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina._data.structure import checked_csr
from javelina.multilabel._model_selection.stratify import stratify
from javelina.multilabel._targets import check_label_matrix


def indexable_rows(data: Any, name: str) -> Any:
    """`data` in a form whose rows can be picked safely. Frames, arrays and lists stay as given."""
    if sp.issparse(data):
        return checked_csr(data, name, data.dtype)
    # One of pandas' own arrays, such as `df.text.values`, or its index.
    if hasattr(data, "_from_sequence") or hasattr(data, "get_loc"):
        return np.asarray(data)
    return data if hasattr(data, "__getitem__") else np.asarray(data)


def _fold_numbers(labels: LabelSets, proportions: Array, groups: Any, seed: int | None) -> Array:
    numbers = None
    if groups is not None:
        groups = np.asarray(groups)
        if groups.ndim != 1:
            raise ValueError(f"groups must hold one value a row, but its shape is {groups.shape}.")
        require_rows(groups, labels.n_rows, "groups")
        if (groups != groups).any():
            raise ValueError("Input groups contains NaN; every row needs a group.")
        numbers = np.unique(groups, return_inverse=True)[1]
    units, kind = (labels.n_rows, "rows") if numbers is None else (numbers.max() + 1, "groups")
    if units < len(proportions):
        raise ValueError(f"Cannot make {len(proportions)} parts from {units} {kind}.")
    return stratify(labels, proportions, numbers, seed)


@public("javelina.multilabel")
class IterativeStratifiedKFold(BaseCrossValidator):  # type: ignore[misc]
    """K folds that each hold about the same proportion of every label.

    The method is that of Sechidis, Tsoumakas and Vlahavas, "On the Stratification of Multi-Label
    Data". Without groups, the folds' sizes differ by at most one row. With groups, no group is
    in two folds. Only positive labels are balanced: an unknown (NaN) label counts as absent.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=True
        Whether rows are dealt out in a random order. If not, the folds depend on the data alone.
    random_state : int, RandomState or None, default=None
        An int gives the same folds at every call.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = True, random_state: Any = None
    ) -> None:
        if not isinstance(n_splits, Integral) or n_splits < 2:
            raise ValueError(f"n_splits must be an integer of at least 2, got {n_splits!r}.")
        if not shuffle and random_state is not None:
            raise ValueError("random_state has no effect with shuffle=False; leave it as None.")
        self.n_splits: int = n_splits
        self.shuffle: bool = shuffle
        self.random_state: Any = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds. The arguments are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's training and test row numbers, both ascending.

        `y` is the rows x labels matrix, or lists of tag names. Only the length of `X` is used.
        """
        labels = y if isinstance(y, LabelSets) else check_label_matrix(y, num_samples(X), self)[0]
        seed = draw_seed(self.random_state) if self.shuffle else None
        fold_of = _fold_numbers(labels, np.ones(self.n_splits, np.int64), groups, seed)
        return (
            (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
            for fold in range(self.n_splits)
        )


def _test_rows(test_size: Any, n_rows: int) -> int:
    if isinstance(test_size, Integral):
        count = int(test_size)
    elif isinstance(test_size, Real) and 0 < float(test_size) < 1:
        count = math.ceil(float(test_size) * n_rows)
    else:
        raise ValueError(
            f"test_size must be a number of rows or a fraction between 0 and 1, got {test_size!r}."
        )
    if not 0 < count < n_rows:
        raise ValueError(f"test_size={test_size!r} leaves one part of the {n_rows} rows empty.")
    return count


@public("javelina.multilabel")
def train_test_split(
    X: Any, Y: Any, *, test_size: float = 0.25, groups: Any = None, random_state: Any = None
) -> list[Any]:
    """Split rows in two, keeping every label's frequency in both parts.

    Parameters
    ----------
    X : array, sparse matrix, frame or list with one entry a row
    Y : array, sparse matrix or frame of shape (rows, labels), or lists of tag names
        Zeros and ones, and NaN where a label is unknown.
    test_size : float or int, default=0.25
        A fraction of the rows (rounded up) or a number of rows. Exact unless there are groups.
    groups : array of shape (rows,), default=None
        Rows of one group stay together.
    random_state : int, RandomState or None, default=None
        An int gives the same split at every call.

    Returns
    -------
    X_train, X_test, Y_train, Y_test
        Of the kinds given (sparse matrices as CSR), with rows in their original order.
    """
    n_rows = num_samples(X)
    labels, _ = check_label_matrix(Y, n_rows, IterativeStratifiedKFold())
    n_test = _test_rows(test_size, n_rows)
    proportions = np.array([n_rows - n_test, n_test])
    part_of = _fold_numbers(labels, proportions, groups, draw_seed(random_state))
    parts = np.flatnonzero(part_of == 0), np.flatnonzero(part_of == 1)
    both = indexable_rows(X, "X"), indexable_rows(Y, "Y")
    return [safe_indexing(data, rows) for data in both for rows in parts]
