"""Dense input, read where it lies: a pandas or Polars frame, or an array of any layout.

To the kernel a column is an address, a stride and a type, so one pass gathers columns of mixed
types into C-ordered rows. A prediction gathers a few rows at a time, and scores them in cache.
Neither library is imported. Whatever is not plainly numeric is left to scikit-learn's checks.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from javelina._data.rows import Array, Matrix, read_only
from javelina._data.structure import all_finite, require_finite
from javelina.runtime.compiler.deferred import ir
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import primitive
from javelina.runtime.simd.machine import write

Piece = tuple[Array, Any]  # Some columns' values, as (columns, rows), and their positions.

# A type's code is its place here. Other types are copied.
_TYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i1", "u1", "bool")))
_WAY_OUT = "Pass a C-ordered array of float32 or float64, which is used in place."
_TILE_ROWS = 64
_MIN_BLOCK_ENTRIES, _MAX_BLOCK_ENTRIES = 1 << 17, 1 << 19


@primitive
def _read_at(typing: Any, address: Any, n_bytes: Any, like: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        start, kind = builder.inttoptr(args[0], ir.IntType(8).as_pointer()), args[2].type
        place = builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer())
        return builder.load(place, align=1, typ=kind)

    return like(address, n_bytes, like), codegen


@inline
def _copy_column(run: tuple[int, ...], out: Array, like: Any, size: int) -> None:
    address, stride, count, at, step = run
    if stride == size and step == 1:  # Only a loop of known strides is vectorised.
        for row in range(count):
            write(out, at + row, _read_at(address, row * size, like))
    else:
        for row in range(count):
            write(out, at + row * step, _read_at(address, row * stride, like))


@inline
def gather_tile(table: Array, first: int, count: int, out: Array, steps: tuple[int, int]) -> None:
    """Copy `count` rows from `first` on to `out`, whose rows and columns lie `steps` apart."""
    for column in range(len(table)):
        stride, code = table[column, 1], table[column, 2]
        run = table[column, 0] + first * stride, stride, count, column * steps[1], steps[0]
        if code == 0:
            _copy_column(run, out, np.float64(0), 8)
        elif code == 1:
            _copy_column(run, out, np.float32(0), 4)
        elif code == 2:
            _copy_column(run, out, np.int64(0), 8)
        elif code == 3:
            _copy_column(run, out, np.int32(0), 4)
        elif code == 4:
            _copy_column(run, out, np.int8(0), 1)
        else:
            _copy_column(run, out, np.uint8(0), 1)


@kernel
def _gather(table: Array, first: int, out: Array) -> None:
    for row in range(0, len(out), _TILE_ROWS):
        count = min(_TILE_ROWS, len(out) - row)
        gather_tile(table, first + row, count, out[row:], (len(table), 1))


class Columns:
    """A large dense matrix whose values have not been read yet.

    `ready` is the matrix itself if it is C-ordered and of `dtype`. Otherwise `table` locates it.
    """

    def __init__(self, pieces: Sequence[Piece], shape: tuple[int, int], dtype: Any) -> None:
        self.shape, self.size, self.dtype = shape, shape[0] * shape[1], np.dtype(dtype)
        entries = min(max(self.size // 32, _MIN_BLOCK_ENTRIES), _MAX_BLOCK_ENTRIES)
        self.block_rows = max(entries // shape[1], _TILE_ROWS // 2)
        whole, order = pieces[0][0].T, np.arange(shape[1])
        is_ready = whole.dtype == dtype and whole.flags.c_contiguous and whole.flags.aligned
        self.ready = whole if is_ready and np.array_equal(order[pieces[0][1]], order) else None
        self._pieces = [(_readable(values), places) for values, places in pieces]
        self.table = np.empty((shape[1], 3), np.int64)
        for values, places in self._pieces:
            self.table[places] = values.ctypes.data, values.strides[1], _TYPES.index(values.dtype)
            self.table[places, 0] += order[: len(values)] * values.strides[0]

    def rows(self, first: int, last: int, out: Array | None = None) -> Array:
        """These rows, C-ordered and finite."""
        if self.ready is not None:
            out = self.ready[first:last]
        else:
            shape = min(last, self.shape[0]) - first, self.shape[1]
            _gather(self.table, first, out := np.empty(shape, self.dtype) if out is None else out)
        if not all_finite(read_only(out).reshape(-1), 0, out.size):
            require_finite(out, "X")
        return out


def checked_values(X: Matrix | Columns, n_jobs: int | None) -> Matrix:
    """A finite matrix from `check_query`'s, of which only a plain array is known to be so."""
    if isinstance(X, np.ndarray):
        return X
    X = X.ready if isinstance(X, Columns) and X.ready is not None else X
    if not isinstance(X, Columns):
        require_finite(X, "X", n_jobs)
        return X
    require_memory(X.size * X.dtype.itemsize, "Converting X", _WAY_OUT)
    out, step = np.empty(X.shape, X.dtype), X.block_rows
    with Team(n_jobs) as team:
        team.map(lambda a: X.rows(a, a + step, out[a : a + step]), range(0, len(out), step))
    return out


def _readable(values: Array) -> Array:
    if values.dtype in _TYPES:
        return values
    require_memory(8 * values.size, "Converting X", _WAY_OUT)
    return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)


def is_from(library: str, kind: str, value: Any) -> bool:
    """`isinstance`, for a class of a library that the user may have imported."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def column_names(X: Any) -> list[str] | None:
    """A frame's distinct string names, or an empty list for numbered columns, or else None."""
    if is_from("polars", "DataFrame", X):
        return list(X.columns)
    if not is_from("pandas", "DataFrame", X):
        return None
    names = X.columns.tolist()
    kinds = set(map(type, names)) if len(set(names)) == len(names) else None
    return names if kinds == {str} else [] if kinds == {int} else None


def _pandas_pieces(frame: Any) -> list[Piece]:
    """Its blocks are private, but the public way to a column costs as much as a prediction."""
    pieces = []
    for block in getattr(getattr(frame, "_mgr", None), "blocks", ()):
        values = block.values
        if not isinstance(values, np.ndarray):  # It may be a nullable or an Arrow column.
            if values.dtype.kind not in "biuf" or is_from("pandas.arrays", "SparseArray", values):
                return []
            values = values.to_numpy(np.float64, na_value=np.nan)[np.newaxis]
        pieces.append((values, block.mgr_locs.indexer))
    return pieces


def dense_input(X: Any, dtypes: tuple[Any, ...]) -> Any:
    """Large numeric input as `Columns`, a small numeric frame as an array, and the rest as it is.

    The dtype is that of all columns together if it is among `dtypes`, and else the first of those.
    """
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        return X
    is_large = shape[0] >= _TILE_ROWS and shape[0] * shape[1] >= _MIN_BLOCK_ENTRIES
    pieces: list[Piece] = []
    if isinstance(X, np.ndarray):
        pieces = [(np.asarray(X).T, slice(None))] if is_large else []
    elif is_from("pandas", "DataFrame", X):
        pieces = _pandas_pieces(X)
    elif is_from("polars", "DataFrame", X) and is_large:
        pieces = [(column.to_numpy()[np.newaxis], [at]) for at, column in enumerate(X)]
    elif is_from("polars", "DataFrame", X):
        return X.to_numpy(order="c")
    if not pieces or any(part.dtype.kind not in "biuf" or part.ndim != 2 for part, _ in pieces):
        return X
    found = {values.dtype for values, _ in pieces}
    common = np.result_type(*found) if len(found) > 1 else found.pop()
    dtype = common if common in dtypes else dtypes[0]
    if is_large and dtype in _TYPES[:2]:
        return Columns(pieces, shape, dtype)
    if isinstance(X, np.ndarray):
        return X
    out = np.empty(shape, dtype)
    for values, places in pieces:
        out.T[places] = values
    return out
