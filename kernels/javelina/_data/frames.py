"""Dense input, read where it lies: a pandas or Polars frame, or an array of any layout.

To the kernel a column is an address, a stride and a type, so one pass gathers columns of mixed
types into C-ordered rows. A prediction gathers and checks a block at a time, while it is in cache.
Neither library is imported. Whatever is not plainly numeric is left to scikit-learn's checks.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from javelina._data.rows import Array, read_only
from javelina._data.structure import _all_finite, _require_room_to_convert, require_finite
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import primitive
from javelina.runtime.simd.machine import write

Piece = tuple[Array, Any]  # Some columns' values, as (columns, rows), and their positions.

_TYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i1", "u1")))  # as `_gather` numbers them
_TILE_ROWS = 64
_MIN_BLOCK, _MAX_BLOCK = 1 << 17, 1 << 19  # entries
_MIN_BLOCK_ROWS = 12


@primitive
def _read_at(typing: Any, address: Any, like: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind = args[1].type
        return builder.load(builder.inttoptr(args[0], kind.as_pointer()), align=1, typ=kind)

    return like(address, like), codegen


@inline
def _copy_column(address: int, stride: int, like: Any, count: int, out: Array, at: int) -> None:
    for row in range(count):
        write(out, at + row * out.shape[1], _read_at(address + row * stride, like))


@kernel
def _gather(columns: Array, first: int, out: Array) -> None:
    """Fill `out` with the rows from `first` on. A column is an address, a stride and a type."""
    for tile in range(0, len(out), _TILE_ROWS):
        count = min(_TILE_ROWS, len(out) - tile)
        for column in range(len(columns)):
            stride, code = columns[column, 1], columns[column, 2]
            address, at = columns[column, 0] + (first + tile) * stride, tile * len(columns) + column
            if code == 0:
                _copy_column(address, stride, np.float64(0), count, out, at)
            elif code == 1:
                _copy_column(address, stride, np.float32(0), count, out, at)
            elif code == 2:
                _copy_column(address, stride, np.int64(0), count, out, at)
            elif code == 3:
                _copy_column(address, stride, np.int32(0), count, out, at)
            elif code == 4:
                _copy_column(address, stride, np.int8(0), count, out, at)
            else:
                _copy_column(address, stride, np.uint8(0), count, out, at)


class Columns:
    """A large dense matrix whose values have not been read yet."""

    def __init__(self, pieces: Sequence[Piece], shape: tuple[int, int], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        entries = min(max(shape[0] * shape[1] // 32, _MIN_BLOCK), _MAX_BLOCK)
        self.block_rows = max(entries // shape[1], _MIN_BLOCK_ROWS)
        whole, order = pieces[0][0].T, np.arange(shape[1])
        is_by_rows = whole.flags.c_contiguous or abs(whole.strides[1]) < abs(whole.strides[0])
        self._whole = whole if is_by_rows and np.array_equal(order[pieces[0][1]], order) else None
        self._is_ready = whole.dtype == dtype and whole.flags.c_contiguous and whole.flags.aligned
        if self._whole is None:
            self._pieces = [(_readable(values), places) for values, places in pieces]
            self._columns = np.empty((shape[1], 3), np.int64)
            for values, places in self._pieces:
                code = _TYPES.index(values.dtype)
                self._columns[places] = values.ctypes.data, values.strides[1], code
                self._columns[places, 0] += order[: len(values)] * values.strides[0]

    def rows(self, first: int, last: int, out: Array | None = None) -> Array:
        """These rows, C-ordered and finite."""
        if self._whole is not None and self._is_ready:
            out = self._whole[first:last]
        else:
            out = np.empty((last - first, self.shape[1]), self.dtype) if out is None else out
            if self._whole is None:
                _gather(self._columns, first, out)
            else:
                out[:] = self._whole[first:last]
        if not _all_finite(read_only(out).reshape(-1), 0, out.size):
            require_finite(out, "X")
        return out

    def gathered(self, n_jobs: int | None) -> Array:
        """All rows, C-ordered and finite: in place if they lie so, or else in a copy."""
        if self._whole is not None and self._is_ready:
            require_finite(self._whole, "X", n_jobs)
            return self._whole
        _require_room_to_convert(
            "X", math.prod(self.shape) * self.dtype.itemsize, "a C-ordered array"
        )
        out, step = np.empty(self.shape, self.dtype), self.block_rows
        with Team(n_jobs) as team:
            team.map(lambda a: self.rows(a, a + step, out[a : a + step]), range(0, len(out), step))
        return out


def _readable(values: Array) -> Array:
    """As one of `_TYPES`. The rarer ones are copied."""
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype in _TYPES:
        return values
    dtype = np.dtype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    _require_room_to_convert("X", values.size * dtype.itemsize, "a C-ordered array")
    return values.astype(dtype)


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


def _polars_pieces(frame: Any, is_large: bool) -> list[Piece]:
    if not is_large:
        return [(frame.to_numpy(order="c").T, slice(None))]
    return [(column.to_numpy()[np.newaxis], [at]) for at, column in enumerate(frame.get_columns())]


def dense_input(X: Any, dtypes: tuple[Any, ...]) -> Any:
    """Large numeric input as `Columns`, a small numeric frame as an array, and the rest as it is.

    The dtype is that of all columns together if it is among `dtypes`, and else the first of those.
    """
    shape = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        return X
    is_large, pieces = shape[0] * shape[1] >= _MIN_BLOCK, []
    if isinstance(X, np.ndarray):
        pieces = [(np.asarray(X).T, slice(None))] if is_large else []
    elif is_from("pandas", "DataFrame", X):
        pieces = _pandas_pieces(X)
    elif is_from("polars", "DataFrame", X):
        pieces = _polars_pieces(X, is_large)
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
