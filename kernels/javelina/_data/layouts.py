"""`X` from one layout to the other. Threads write disjoint rows of the result."""

from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Matrix, SparseMatrix, read_only, span
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write

_NO_ENTRIES = vars(sp.csr_array((1, 1)))


@inline
def _nonzero_lanes(X: Array, position: int, stop: int) -> Any:
    if position + LANES <= stop:
        return simd.load(X, position) != 0
    return simd.load_first(X, position, stop - position) != 0


@kernel
def _count_nonzeros(X: Array, first: int, last: int, counts: Array) -> None:
    for row in range(first, last):
        start, stop = span(X, row)
        found = simd.full(0, np.int32)
        for position in range(start, stop, LANES):
            found += simd.cast(_nonzero_lanes(X, position, stop), np.int32)
        write(counts, row, simd.sum(found))


@kernel
def _gather_nonzeros(X: Array, first: int, last: int, at: int, indices: Array, data: Array) -> None:
    for row in range(first, last):
        start, stop = span(X, row)
        for position in range(start, stop, LANES):
            bits = simd.to_bits(_nonzero_lanes(X, position, stop))
            while bits:
                source = position + lowest_bit(bits)
                write(indices, at, source - start)
                write(data, at, read(X, source))
                at += 1
                bits &= bits - 1


def csr_from(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> SparseMatrix:
    """A CSR array over these very arrays. SciPy's constructor is slow, and might copy them."""
    matrix = object.__new__(sp.csr_array)
    vars(matrix).update(_NO_ENTRIES, data=data, indices=indices, indptr=indptr)
    matrix._shape = int(shape[0]), int(shape[1])
    return cast(SparseMatrix, matrix)


def sparse_layout(X: Matrix, n_jobs: int | None) -> Matrix:
    """A checked matrix as CSR: itself if it is, else a copy with sorted columns."""
    if not isinstance(X, np.ndarray):
        return X
    X, n_rows = read_only(X), len(X)
    indptr = np.zeros(n_rows + 1, np.int64)
    with Team(n_jobs) as team:
        team.map_rows(lambda a, b: _count_nonzeros(X, a, b, indptr[1:]), n_rows, X.size / 2)
        count = int(np.cumsum(indptr, out=indptr)[-1])
        index = np.dtype(np.int32 if max(count, *X.shape) < 2**31 else np.int64)
        needed = count * (X.itemsize + index.itemsize)
        require_memory(needed, "A sparse copy of X", "Keep it dense.")
        indices, data = np.empty(count, index), np.empty(count, X.dtype)
        team.map_rows(
            lambda a, b: _gather_nonzeros(X, a, b, int(indptr[a]), indices, data), n_rows, X.size
        )
    return csr_from(data, indices, indptr.astype(index, copy=False), X.shape)


def dense_layout(X: Matrix, n_jobs: int | None) -> Array:
    """A checked matrix as a C-ordered array: itself if it is, else a copy."""
    if isinstance(X, np.ndarray):
        return X
    needed = int(X.shape[0]) * int(X.shape[1]) * X.data.itemsize
    require_memory(needed, "A dense copy of X", "Keep it sparse.")
    out = np.empty(X.shape, X.data.dtype)
    with Team(n_jobs) as team:
        team.map_rows(
            lambda a, b: cast(Any, row_block(X, a, b)).toarray(out=out[a:b]), len(out), out.size
        )
    return out


def row_block(X: Matrix, start: int, stop: int) -> Matrix:
    """Consecutive rows of a checked matrix, sharing its values."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    if start == 0 and stop >= X.shape[0]:
        return X
    indptr = X.indptr[start : stop + 1]
    used = slice(indptr[0], indptr[-1])
    shape = len(indptr) - 1, X.shape[1]
    return csr_from(X.data[used], X.indices[used], indptr - indptr[0], shape)
