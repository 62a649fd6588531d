"""Labels as a list of tag names for each row, to a matrix and back."""

from collections.abc import Set
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._data.frames import is_from
from javelina._data.layouts import sparse_layout
from javelina._data.rows import Array

_LISTS = list, tuple, Set, np.ndarray
_PROBED_ROWS = 100  # A long vector of classes must not be read through.


def are_tags(Y: Any) -> bool:
    """Judged by the first entry of any list. Only a list of lists of numbers is a matrix."""
    if is_from("polars", "Series", Y):
        return bool(Y.dtype.is_nested())
    if not isinstance(Y, list | tuple) and getattr(Y, "ndim", 2) != 1:
        return False
    if not any(isinstance(row, _LISTS) for row in islice(Y, _PROBED_ROWS)):
        return False
    first = next((row for row in Y if isinstance(row, _LISTS) and len(row)), [""])
    return hasattr(Y, "ndim") or isinstance(first, Set) or isinstance(first[0], str)


def _are_all(values: Any, kinds: Any) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, values)))


def tag_matrix(Y: Any, known: Any = (), name: str = "Y") -> tuple[Any, Array]:
    """A CSR array and its columns' names: the `known` ones, and then the others, sorted."""
    rows = Y.to_list() if hasattr(Y, "to_list") else Y
    tags = list(chain.from_iterable(rows)) if _are_all(rows, _LISTS) else [None]
    for number, row in enumerate(() if _are_all(tags, str) else rows):
        if not isinstance(row, _LISTS) or not _are_all(row, str):
            raise ValueError(f"Row {number} of {name} must be a list of strings, but is {row!r}.")
    names = [*known, *sorted(map(str, set(tags).difference(known)))]
    columns = {tag: column for column, tag in enumerate(names)}
    listed = np.fromiter(map(columns.get, tags), np.int32, len(tags))
    entries = np.ones(len(tags), bool), listed, np.cumsum([0, *map(len, rows)])
    matrix = sp.csr_array(entries, (len(rows), len(names)))
    matrix.sum_duplicates()
    return matrix.astype(np.int64), np.array(names, object)


def fitted_names(estimator: Any) -> Array:
    if not hasattr(estimator, "label_names_"):
        raise ValueError(
            f"Naming labels needs label_names_, which this {type(estimator).__name__} lacks. Fit "
            "it to lists of tag names, or to a frame whose columns have names."
        )
    return np.asarray(estimator.label_names_)


def tag_lists(estimator: Any, predicted: Any) -> list[list[Any]]:
    """From a dense matrix, or from CSR with sorted columns."""
    predicted = predicted if sp.issparse(predicted) else sparse_layout(predicted.astype("u1"), 1)
    tags = fitted_names(estimator).take(predicted.indices).tolist()
    return [tags[start:stop] for start, stop in pairwise(predicted.indptr.tolist())]


def padded(values: Any, width: int, fill: float | None = 0) -> Any:
    """With columns for the tags that a model has not seen. A `fill` of None is the least value."""
    if values is None or (extra := width - np.shape(values)[-1]) <= 0:
        return values
    if sp.issparse(values):
        return sp.hstack([values, sp.csr_array((np.shape(values)[0], extra))], format="csr")
    column = np.full((*np.shape(values)[:-1], extra), np.min(values) if fill is None else fill)
    return np.concatenate([values, column], axis=-1)
