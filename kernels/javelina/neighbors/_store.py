"""The stored rows: their dtypes, owning them, and adding rows in amortised constant time.

Stored rows are plain arrays. One that `appended` made shows the front of a larger buffer, whose
spare room the next call fills. What an array shows never changes, so a rollback or a shallow copy
may keep an older one, and a pickle or a deep copy holds no spare room.
"""

import mmap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from javelina._data.fitted import misfit, require_array, require_offsets
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Csr, Matrix, Rows, as_rows, read_only
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team

Stored: TypeAlias = Array | tuple[Array, Array, Array]  # CSR is kept as (data, indices, indptr).

_GROWTH = 1.5  # A row is then copied about three times, and at most a third of a buffer is spare.
_FLOATS = (np.float64, np.float32)  # A dtype that is not listed becomes the first.
_BYTES = (np.uint8, np.int8)
_HALF_EXPONENT = 0x7C00  # These bits are all set in NaN and infinity.
_CHECKED_VALUES = 1 << 18  # The temporary of this many stays in the cache.
_THREADED_COPY_BYTES = 4 << 20  # A smaller copy is over before a thread has started.


def checked_rows(check: Callable[..., Matrix], X: Any, name: str) -> Matrix:
    """`check(X, dtypes=...)`, with the dtypes that are searched as they are."""
    if not isinstance(X, np.ndarray):
        return check(X, dtypes=_FLOATS if sp.issparse(X) else _FLOATS + _BYTES)
    if X.dtype != np.float16:
        return check(X.view(np.uint8) if X.dtype.kind == "b" else X, dtypes=_FLOATS + _BYTES)
    # The common test for finite values is a kernel, and no kernel takes float16.
    bits = np.asarray(check(X.view(np.int16), dtypes=(np.int16,)))
    flat = bits.reshape(-1)
    for start in range(0, flat.size, _CHECKED_VALUES):
        block = flat[start : start + _CHECKED_VALUES]
        if (block & _HALF_EXPONENT).max() == _HALF_EXPONENT:
            cause = "NaN" if np.isnan(block.view(np.float16)).any() else "infinity"
            raise ValueError(f"Input {name} contains {cause}; every value must be finite.")
    return bits.view(np.float16)


def callers_arrays(X: Any, checked: Matrix) -> list[Array]:
    """The memory that the caller can still change through `X`, and that `checked` may share."""
    if isinstance(X, np.ndarray):
        return [X]
    if sp.issparse(X):
        return [X.data, X.indices, X.indptr] if X.format == "csr" else []
    if not isinstance(checked, np.ndarray):  # A frame of sparse columns has been converted.
        return []
    # A frame lends views only, but any other object may hand out the very array that it holds.
    is_new = checked.flags.owndata and (isinstance(X, list | tuple) or hasattr(X, "iloc"))
    return [] if is_new else [checked]


def _is_read_only_map(array: Array) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly


def owned(array: Array, callers: list[Array], n_jobs: int | None) -> Array:
    """`array`, or a copy if it could be changed through one of `callers`."""
    if not any(np.may_share_memory(array, each) for each in callers) or _is_read_only_map(array):
        return array
    if array.nbytes < _THREADED_COPY_BYTES:
        return read_only(array.copy())
    require_memory(array.nbytes, "Copying X", "Pass copy=False, and leave X unchanged afterwards.")
    copy = np.empty_like(array)
    with Team(n_jobs) as team:  # Most of the time goes to page faults, which threads share.
        team.map_rows(lambda a, b: np.copyto(copy[a:b], array[a:b]), len(array), array.nbytes)
    return read_only(copy)


def require_rows(stored: Any, n_rows: int, n_features: int) -> None:
    """Of a model that is being opened: an array, or the three arrays of CSR."""
    if isinstance(stored, np.ndarray):
        require_array(stored, "the rows", (n_rows, n_features), (*_FLOATS, *_BYTES, np.float16))
        if not stored.flags.c_contiguous:
            raise misfit("the rows", "are not in C order")
        return
    data, indices, indptr = stored
    require_array(data, "the rows' values", (None,), _FLOATS)
    require_array(indices, "the rows' columns", data.shape, (np.int32, np.int64), below=n_features)
    require_offsets(indptr, "the rows' offsets", n_rows, len(data))


class _Buffer(np.ndarray[Any, Any]):
    # Its one key is the count of filled rows. Whoever pops that owns the room after them.
    end: dict[int, bool]


def appended(array: Array, more: Array) -> Array:
    """Both arrays' rows, in a dtype that holds both. Neither array changes."""
    if array.shape[1:] != more.shape[1:]:
        raise ValueError(f"Cannot add rows of shape {more.shape[1:]} to ones of {array.shape[1:]}.")
    dtype = np.result_type(array, more)
    if dtype.hasobject:  # NumPy makes no array of objects over another's memory.
        return np.concatenate([array, more])
    n_rows = len(array) + len(more)
    buffer: Any = array.base
    has_room = isinstance(buffer, _Buffer) and buffer.dtype == dtype and len(buffer) >= n_rows
    if not (has_room and buffer.end.pop(len(array), False)):  # Another may have appended there.
        shape = int(_GROWTH * n_rows), *array.shape[1:]
        needed = np.prod(shape, dtype=float) * dtype.itemsize
        require_memory(needed, "Adding these rows", "Pass all rows to fit at once.")
        buffer = _Buffer(shape, dtype)
        buffer[: len(array)] = array
    buffer[len(array) : n_rows] = more
    buffer.end = {n_rows: True}
    return np.ndarray((n_rows, *array.shape[1:]), dtype, buffer)


def _storable(stored: Array, more: Array) -> Array:
    """`more` in the stored dtype if that changes no value, or else in one that is searched."""
    if more.dtype == stored.dtype:
        return more
    with np.errstate(all="ignore"):
        narrowed = more.astype(stored.dtype)
    if np.array_equal(narrowed, more):
        return narrowed
    return more.astype(np.result_type(more, np.float16), copy=False)  # No search takes int16.


def appended_rows(stored: Stored, rows: Rows) -> Stored:
    """The stored rows and then `rows`, which take the stored layout."""
    if isinstance(stored, np.ndarray):
        if isinstance(rows, Csr):
            needed = rows.shape[0] * rows.shape[1] * rows.data.itemsize
            require_memory(needed, "Adding sparse rows to dense ones", "Fit on sparse rows.")
            rows = csr_from(*rows).toarray()
        return appended(stored, _storable(stored, np.asarray(rows)))
    if isinstance(rows, np.ndarray):
        rows = as_rows(sp.csr_array(rows.astype(np.result_type(rows, np.float32), copy=False)))
    assert isinstance(rows, Csr)
    data, indices, indptr = stored
    used, added = int(indptr[-1]), int(rows.indptr[-1])
    if len(data) > used:  # SciPy allows entries past the last row.
        data, indices = data[:used], indices[:used]
    index_dtype = indptr.dtype if used + added <= np.iinfo(indptr.dtype).max else np.int64
    return (
        appended(data, _storable(data, rows.data[:added])),
        appended(indices, rows.indices[:added].astype(index_dtype, copy=False)),
        appended(indptr, rows.indptr[1:].astype(index_dtype) + used),
    )


def take_rows(rows: Rows, picks: Array) -> Rows:
    if isinstance(rows, np.ndarray):
        return as_rows(rows.take(picks, axis=0))
    return as_rows(csr_from(*rows)[picks])


def overwritten(rows: Rows, removed: Array, *, columns_too: bool = False) -> Rows:
    """A copy in which the remaining rows stand in for the removed ones, in turn.

    Many rows of zeros would mislead the choice of a quantiser, and slow a tree.
    """
    X: Any = rows if isinstance(rows, np.ndarray) else csr_from(*rows)
    require_memory(2 * X.size * X.dtype.itemsize, "Erasing removed rows", "Fit on the others.")
    picks = np.arange(X.shape[0])
    if len(removed) == len(picks):
        return as_rows((sp.csr_array if sp.issparse(X) else np.zeros)(X.shape, dtype=X.dtype))
    picks[removed] = np.resize(np.delete(picks, removed), len(removed))
    return as_rows(X[np.ix_(picks, picks) if columns_too else picks])
