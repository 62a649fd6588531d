"""Prediction in blocks of rows, so that each block's temporaries stay in cache."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from javelina._data.frames import Columns
from javelina._data.layouts import row_block
from javelina._data.rows import Array, Matrix
from javelina.runtime.memory import require_result
from javelina.runtime.parallel.blas import blas_threads, thread_local_limit
from javelina.runtime.parallel.team import Team

Part = TypeVar("Part")


def map_blocks(
    work: Callable[[slice, Matrix], Part],
    X: Matrix | Columns,
    block_rows: int,
    n_jobs: int | None,
    *,
    uses_blas: bool = False,
    most_at_once: int | None = None,
) -> list[Part]:
    """`work(rows, X[rows])` for each block, in order. With `uses_blas`, BLAS gets one thread."""
    n_rows = X.shape[0]
    read = X.rows if isinstance(X, Columns) else partial(row_block, X)
    if n_rows <= block_rows and not uses_blas:
        return [work(slice(0, n_rows), read(0, n_rows))]

    def run(start: int) -> Part:
        stop = min(start + block_rows, n_rows)
        with thread_local_limit(1) if uses_blas else nullcontext():
            return work(slice(start, stop), read(start, stop))

    with blas_threads(1) if uses_blas else nullcontext(), Team(n_jobs) as team:
        return team.map(run, range(0, n_rows, block_rows), workers=most_at_once)


def predict_in_blocks(
    predict: Callable[[Matrix], Array],
    X: Matrix | Columns,
    block_rows: int,
    n_jobs: int | None,
    *,
    row_shape: tuple[int, ...] = (),
    dtype: DTypeLike = np.float64,
    uses_blas: bool = False,
) -> Array:
    """`predict` of each block, gathered in one array of shape (n_rows, *row_shape)."""
    require_result(X.shape[0], math.prod(row_shape), np.dtype(dtype).itemsize)
    out = np.empty((X.shape[0], *row_shape), dtype)

    def fill(rows: slice, block: Matrix) -> None:
        out[rows] = predict(block)

    map_blocks(fill, X, block_rows, n_jobs, uses_blas=uses_blas)
    return out
