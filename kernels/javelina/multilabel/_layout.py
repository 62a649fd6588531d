"""The layout in which binary relevance hands `X` to its learner, and what memory allows."""

import numpy as np

from javelina._data.layouts import dense_layout, sparse_layout
from javelina._data.rows import Matrix, stored_entries
from javelina.runtime.memory import format_bytes, require_memory

SPARSE_AT_MOST = 0.20  # Up to this density an iterative solver gains from CSR.
_LEAST_ENTRIES_TO_CONVERT = 100_000
_SAMPLE_ROWS = 1024


def layout_of(X: Matrix) -> str:
    return "dense" if isinstance(X, np.ndarray) else "sparse"


def matrix_bytes(X: Matrix) -> int:
    entry = X.itemsize if isinstance(X, np.ndarray) else X.data.itemsize + X.indices.itemsize
    return int(entry * stored_entries(X))


def tasks_within(limit: float | None, each: float, *, least: float, job: str) -> int | None:
    """How many tasks of `each` bytes may run at once. Refuses if the `least` bytes do not fit."""
    require_memory(least, job, "Use fewer rows or features.")
    if limit is None:
        return None
    if least > limit:
        raise MemoryError(
            f"{job} needs about {format_bytes(least)}, but memory_limit leaves "
            f"{format_bytes(limit)}. Raise memory_limit."
        )
    return max(1, int(min(limit / max(each, 1), 2**30)))


def in_layout(X: Matrix, layout: str, n_jobs: int | None) -> Matrix:
    return dense_layout(X, n_jobs) if layout == "dense" else sparse_layout(X, n_jobs)


def arrange(
    X: Matrix, layout: str, *, many_passes: bool, limit: float | None, n_jobs: int | None
) -> tuple[Matrix, float | None]:
    """`X` in the layout asked for, and what is left of `limit`.

    "auto" never makes a sparse `X` dense. It makes a mostly zero dense `X` sparse for a solver
    that reads it many times, if the copy takes at most half of `limit`.
    """
    given = layout_of(X)
    may_gain = many_passes and isinstance(X, np.ndarray) and X.size >= _LEAST_ENTRIES_TO_CONVERT
    if layout == given or (layout == "auto" and not may_gain):
        return X, limit
    cells = int(X.shape[0]) * int(X.shape[1])
    density = np.mean(X[:: -(-len(X) // _SAMPLE_ROWS)] != 0) if isinstance(X, np.ndarray) else 1.0
    needed = cells * density * (X.dtype.itemsize + 4 * (given == "dense"))
    if layout == "auto":
        if density > SPARSE_AT_MOST or (limit is not None and needed > limit / 2):
            return X, limit
        layout = "sparse"
    if limit is not None and needed > limit:
        raise MemoryError(
            f"layout={layout!r} needs a copy of X of about {format_bytes(needed)}, but "
            f"memory_limit is {format_bytes(limit)}. Raise memory_limit, or use layout='auto'."
        )
    return in_layout(X, layout, n_jobs), None if limit is None else limit - needed
