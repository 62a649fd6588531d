"""Checks that make a matrix safe for kernels, which have no bounds checks of their own."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix, read_only
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import INLINE_WORK, Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read

_OUT_OF_RANGE, _REPEATED = 1, 2
_GROUP_ROWS = 64


@kernel
def all_finite(values: Array, start: int, stop: int) -> bool:
    bad = 0
    whole = stop - (stop - start) % LANES
    for position in range(start, whole, LANES):
        chunk = simd.load(values, position)
        bad |= simd.to_bits(chunk - chunk != 0)
    chunk = simd.load_first(values, whole, stop - whole)
    return bool(bad | simd.to_bits(chunk - chunk != 0) == 0)


@inline
def _descents(indices: Array, start: int, stop: int) -> int:
    """How many entries after the first are not above the one before them."""
    counts, one = simd.full(0, indices), simd.full(1, indices)
    position = start
    while position + LANES < stop:
        counts += simd.where(
            simd.load(indices, position + 1) <= simd.load(indices, position), one, 0
        )
        position += LANES
    total = np.int64(simd.sum(counts))
    for rest in range(position + 1, stop):
        total += read(indices, rest) <= read(indices, rest - 1)
    return int(total)


@kernel
def _row_faults(
    indptr: Array, indices: Array, width: int, first: int, last: int
) -> tuple[int, int]:
    """Flags for the ascending rows, and a row before which all ascend (`last` if they all do).

    A group of rows is read as one run, which may only descend where a row begins.
    """
    for group in range(first, last, _GROUP_ROWS):
        end = min(group + _GROUP_ROWS, last)
        base = np.int64(read(indptr, group))
        descents = _descents(indices, int(base), int(np.int64(read(indptr, end))))
        is_outside = False
        for row in range(group, end):
            start, stop = read(indptr, row), read(indptr, row + 1)
            if stop > start:
                is_outside |= (read(indices, start) < 0) | (read(indices, stop - 1) >= width)
                if start > base:
                    descents -= read(indices, start) <= read(indices, start - 1)
        if is_outside:
            return _OUT_OF_RANGE, last
        if descents:
            return 0, group
    return 0, last


@kernel
def _unsorted_row_faults(indptr: Array, indices: Array, seen: Array, first: int, last: int) -> int:
    """`seen` has a False for each column, and is left so unless a fault is found."""
    faults = 0
    for row in range(first, last):
        for position in range(indptr[row], indptr[row + 1]):
            column = read(indices, position)
            if column < 0 or column >= len(seen):
                return _OUT_OF_RANGE
            if seen[column]:
                faults = _REPEATED
            seen[column] = True
        for position in range(indptr[row], indptr[row + 1]):
            seen[read(indices, position)] = False
    return faults


def require_finite(X: Matrix, name: str, n_jobs: int | None = None) -> None:
    """Raise unless every value of a C-ordered array or a CSR matrix is finite."""
    values = X if isinstance(X, np.ndarray) else X.data[: X.indptr[-1]]
    if values.dtype.kind != "f":
        return
    if values.size < INLINE_WORK:
        finite = np.count_nonzero(np.isfinite(values)) == values.size  # `all` is slower to start.
    else:
        flat = read_only(values).reshape(-1)
        with Team(n_jobs) as team:
            parts = team.map_rows(lambda a, b: all_finite(flat, a, b), flat.size, flat.size / 2)
        finite = all(parts)
    if not finite:
        cause = "NaN" if np.isnan(values.min()) else "infinity"
        raise ValueError(f"Input {name} contains {cause}; every value must be finite.")


def _malformed(name: str, cause: str) -> ValueError:
    return ValueError(f"{name} is a malformed sparse matrix: {cause}.")


def _has_repeats(X: Any, name: str, n_jobs: int | None) -> bool:
    """Check a CSR, CSC or BSR matrix's index arrays, and tell whether an entry is repeated."""
    block_rows, block_columns = X.blocksize if X.format == "bsr" else (1, 1)
    shape = X.shape[0] // block_rows, X.shape[1] // block_columns
    height, width = shape[::-1] if X.format == "csc" else shape
    if X.indptr.dtype.kind not in "iu" or X.indices.dtype.kind not in "iu":
        raise _malformed(name, "indptr and indices must hold integers")
    if X.indptr.shape != (height + 1,) or X.indptr[0] != 0:
        raise _malformed(name, f"indptr must start at 0 and have {height + 1} entries")
    if (X.indptr[1:] < X.indptr[:-1]).any():
        raise _malformed(name, "indptr decreases")
    data_shape = (X.indices.size, *X.blocksize) if X.format == "bsr" else (X.indices.size,)
    if X.indices.ndim != 1 or X.indptr[-1] > len(X.indices) or X.data.shape != data_shape:
        raise _malformed(name, "indptr, indices and data disagree on the number of entries")
    indptr, indices = (read_only(array) for array in _index_arrays(X))

    def faults(first: int, last: int) -> int:
        found, unsorted = _row_faults(indptr, indices, width, first, last)
        if unsorted == last:
            return found
        return _unsorted_row_faults(indptr, indices, np.zeros(width, bool), unsorted, last)

    with Team(n_jobs) as team:
        found = team.map_rows(faults, height, int(indptr[-1]))
    if _OUT_OF_RANGE in found:
        raise _malformed(name, f"an index lies outside 0 to {width - 1}")
    return _REPEATED in found


def _index_arrays(X: Any) -> tuple[Array, Array]:
    """Contiguous, and of one of the two index types that kernels are compiled for."""
    dtype = np.int32 if X.indptr.dtype == X.indices.dtype == np.int32 else np.int64
    return np.ascontiguousarray(X.indptr, dtype), np.ascontiguousarray(X.indices, dtype)


def _check_coordinates(X: Any, name: str) -> None:
    for axis, size in zip((X.row, X.col), X.shape, strict=True):
        if axis.shape != X.data.shape:
            raise _malformed(name, "row, col and data disagree on the number of entries")
        if axis.size and (axis.min() < 0 or axis.max() >= size):
            raise _malformed(name, f"an index lies outside 0 to {size - 1}")


def _require_room_to_convert(name: str, needed: int, form: str) -> None:
    way_out = f"Pass {form} of float32 or float64, which is used in place."
    require_memory(needed, f"Converting {name}", way_out)


def checked_csr(X: Any, name: str, dtype: Any, n_jobs: int | None = None) -> Any:
    """Any SciPy sparse matrix as CSR of `dtype`, with a sound structure and no repeated entry.

    A matrix that is already so is returned itself. The structure is checked before SciPy
    converts anything, since its conversions trust the indices too.
    """
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input for {name}, got a sparse array of shape {X.shape}.")
    # Repeated entries are summed: after the cast, lest a narrow type overflow, unless boolean.
    summed_as = bool if X.dtype == bool else dtype
    if X.format in ("csc", "bsr"):
        _has_repeats(X, name, n_jobs)
    elif X.format == "coo":
        _check_coordinates(X, name)
        X = sp.coo_array((X.data.astype(summed_as, copy=False), (X.row, X.col)), shape=X.shape)
    if X.format != "csr":
        _require_room_to_convert(name, X.nnz * (np.dtype(dtype).itemsize + 8), "a CSR matrix")
    X = X.tocsr()
    repeats = _has_repeats(X, name, n_jobs)
    indptr, indices = _index_arrays(X)
    indices, data = indices[: indptr[-1]], X.data[: indptr[-1]]  # SciPy allows unused space.
    if repeats or data.dtype != dtype:
        _require_room_to_convert(name, data.size * np.dtype(dtype).itemsize, "a CSR matrix")
    if repeats:
        X = csr_from(data.astype(summed_as), indices.copy(), indptr.copy(), X.shape)
        X.has_canonical_format = X.has_sorted_indices = False
        X.sum_duplicates()
        X.data = X.data.astype(dtype, copy=False)
        return X
    data = np.ascontiguousarray(data, dtype)
    given = (X.data, X.indices, X.indptr)
    in_place = all(
        (old.dtype, old.size) == (new.dtype, new.size) and old.flags.c_contiguous
        for old, new in zip(given, (data, indices, indptr), strict=True)
    )
    return X if in_place else csr_from(data, indices, indptr, X.shape)


def checked_matrix(
    X: Any, name: str, dtypes: tuple[Any, ...] = (np.float64, np.float32), n_jobs: int | None = None
) -> Matrix:
    """A finite C-ordered array or CSR matrix of one of `dtypes` (the first, if it has another)."""
    is_sparse = not isinstance(X, np.ndarray) and sp.issparse(X)
    if not is_sparse:
        X = np.asarray(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {X.dtype}.")
    dtype = X.dtype if X.dtype in dtypes else dtypes[0]
    if is_sparse:
        X = checked_csr(X, name, dtype, n_jobs)
    elif X.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, but its shape is {X.shape}.")
    elif X.dtype != dtype or not (X.flags.c_contiguous and X.flags.aligned):
        _require_room_to_convert(name, X.size * np.dtype(dtype).itemsize, "a C-ordered array")
        X = np.array(X, dtype, order="C")
    matrix: Matrix = X
    require_finite(matrix, name, n_jobs)
    return matrix
