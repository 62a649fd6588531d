"""What it takes to call any scikit-learn estimator safely from several threads."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import config_context, get_config
from sklearn.utils import InputTags, get_tags

from javelina._data.layouts import csr_from
from javelina._data.rows import Matrix, read_only

Result = TypeVar("Result")


def input_tags(estimator: Any) -> Any:
    return get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else InputTags()


def read_only_matrix(X: Matrix) -> Matrix:
    """`X` read-only, with nothing left that SciPy would tidy in place while others read it."""
    if isinstance(X, np.ndarray):
        return read_only(X)
    csr: Any = csr_from(X.data[: X.indptr[-1]], X.indices[: X.indptr[-1]], X.indptr, X.shape)
    if not csr.has_sorted_indices:
        csr = csr.sorted_indices()
    fits_int32 = max(csr.nnz, *csr.shape) < 2**31  # Many learners take no other indices.
    indices, indptr = (
        read_only(array.astype(np.int32 if fits_int32 else np.int64, copy=False))
        for array in (csr.indices, csr.indptr)
    )
    csr = csr_from(read_only(csr.data), indices, indptr, csr.shape)
    csr.has_canonical_format = True
    return cast(Matrix, csr)


def with_callers_config(work: Callable[..., Result]) -> Callable[..., Result]:
    """scikit-learn's settings belong to one thread, so a worker must be handed them."""
    config = get_config()

    def configured(*args: Any) -> Result:
        with config_context(**config):
            return work(*args)

    return configured
