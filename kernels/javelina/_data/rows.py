"""The small matrix interface through which one kernel serves dense and sparse rows.

    start, stop = span(X, row)
    for position in range(start, stop):
        column, value = entry(X, start, position)

A dense row has an entry in every column. A sparse row's columns are distinct but may be in any
order. `is_dense(X)` is a compile-time constant, and `values(X)` can be read with `simd.load`.
"""

from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from javelina.runtime.compiler.deferred import types
from javelina.runtime.compiler.dispatch import overload
from javelina.runtime.compiler.internals import borrowed
from javelina.runtime.simd import primitive
from javelina.runtime.simd.machine import read

Array: TypeAlias = NDArray[Any]


class SparseMatrix(Protocol):
    """A SciPy CSR matrix or array whose structure has been checked. SciPy ships no types."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    nnz: int

    def __getitem__(self, key: Any) -> Self: ...

    def __matmul__(self, other: Any) -> Any: ...

    def __rmatmul__(self, other: Any) -> Any: ...

    def astype(self, dtype: Any, copy: bool = True) -> Self: ...

    def toarray(self) -> Array: ...


Matrix: TypeAlias = Array | SparseMatrix


class Csr(NamedTuple):
    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


Rows: TypeAlias = Array | Csr


def read_only(array: Array) -> Array:
    """A read-only view. Kernels take inputs so: memory maps then need no second compile."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


def as_rows(X: Matrix) -> Rows:
    """What a kernel takes for a C-ordered array or a checked CSR matrix. Copies nothing."""
    if isinstance(X, np.ndarray):
        return read_only(X)
    n_rows, n_columns = X.shape
    return Csr(
        read_only(X.data), read_only(X.indices), read_only(X.indptr), (int(n_rows), int(n_columns))
    )


def stored_entries(X: Matrix | Csr) -> int:
    """The entries that a pass over a matrix, or over its `Rows`, reads."""
    return int(X.size if isinstance(X, np.ndarray) else X.indptr[-1])


def is_dense(X: Rows) -> bool:
    return isinstance(X, np.ndarray)


@primitive
def values(typing: Any, X: Any) -> Any:
    """The array that positions point into. No compiled function could return it."""
    dense = isinstance(X, types.Array)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        array = args[0] if dense else builder.extract_value(args[0], 0)
        return borrowed(context, builder, sig.return_type, array)

    return (X if dense else X[0])(X), codegen


def span(X: Rows, row: int) -> tuple[int, int]:
    """The positions of a row's entries."""
    raise TypeError("span can only be called from compiled code.")


def entry(X: Rows, start: int, position: int) -> tuple[int, Any]:
    """The column and the value at a position of the row that begins at `start`."""
    raise TypeError("entry can only be called from compiled code.")


def _is_dense(X):  # type: ignore[no-untyped-def]
    dense = isinstance(X, types.Array)
    return lambda X: dense


def _span(X, row):  # type: ignore[no-untyped-def]
    if isinstance(X, types.Array):
        return lambda X, row: (np.int64(row) * X.shape[1], (np.int64(row) + 1) * X.shape[1])
    return lambda X, row: (np.int64(read(X.indptr, row)), np.int64(read(X.indptr, row + 1)))


def _entry(X, start, position):  # type: ignore[no-untyped-def]
    if isinstance(X, types.Array):
        return lambda X, start, position: (position - start, read(X, position))
    return lambda X, start, position: (np.int64(read(X.indices, position)), read(X.data, position))


overload(is_dense, _is_dense)
overload(span, _span)
overload(entry, _entry)
