"""A multi-label target in the form that kernels read, and the kernels that make it.

A dense `Y` is read once, as one flat run, into a bit for each entry; the few set bits are then
listed. A sparse `Y` only has its stored entries sorted into positives and unknowns.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, read_only
from javelina._data.structure import checked_csr
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import SHARD_WORK, Team
from javelina.runtime.simd.machine import lowest_bit, read, write

_WORD = 64
_BLOCK_ENTRIES = 1 << 20  # This bounds the copy of a shard in another order or dtype.
_SAMPLE_ROWS = 256
_SPARSE_ENTRY_BYTES = 16  # An entry is in a sorted copy, and in its list.


class LabelSets(NamedTuple):
    """Each row's positive labels and its unknown labels, as two CSR patterns.

    The offsets are int64 and the labels int32, ascending within a row. All four are read-only.
    """

    positive_offsets: Array
    positive_labels: Array
    unknown_offsets: Array
    unknown_labels: Array
    n_labels: int

    @property
    def n_rows(self) -> int:
        return len(self.positive_offsets) - 1


@inline
def _sort_word(word: Any) -> tuple[int, int, int]:
    """Bits for the ones, the NaNs and the stray values among the lanes."""
    ones, nans = simd.to_bits(word == 1), simd.to_bits(word != word)
    return ones, nans, simd.to_bits(word != 0) & ~(ones | nans)


@kernel
def _flag_entries(entries: Array, positive: Array, unknown: Array) -> int:
    """Set a bit for each 1 and each NaN. Returns the first stray value's position, or -1."""
    for index in range(len(positive)):
        position = index * _WORD
        if position + _WORD <= len(entries):
            word = simd.load(entries, position, _WORD)
        else:
            word = simd.load_first(entries, position, len(entries) - position, _WORD)
        ones, nans, strays = _sort_word(word)
        if strays:
            return int(position + lowest_bit(strays))
        write(positive, index, ones)
        write(unknown, index, nans)
    return -1


@kernel
def _list_dense(flags: Array, width: int, counts: Array, labels: Array) -> None:
    """Write each set bit's column, and count the bits of each row."""
    found = 0
    inverse_width = 1 / width
    for index in range(len(flags)):
        bits = read(flags, index)
        while bits:
            position = index * _WORD + lowest_bit(bits)
            row = np.int64((position + 0.5) * inverse_width)  # It is exact, and faster than `//`.
            write(labels, found, position - row * width)
            write(counts, row, read(counts, row) + 1)
            found += 1
            bits &= bits - 1


@kernel
def _list_sparse(flags: Array, indptr: Array, indices: Array, counts: Array, labels: Array) -> None:
    """As `_list_dense`, for bits that stand for the stored entries of a CSR matrix."""
    found = 0
    for row in range(len(counts)):
        before = found
        for position in range(read(indptr, row), read(indptr, row + 1)):
            if read(flags, position >> 6) >> (position & 63) & 1:
                write(labels, found, read(indices, position))
                found += 1
        write(counts, row, found - before)


def _flags(entries: Array) -> tuple[Array, int]:
    """The positives' and the unknowns' bits as two rows, and the first stray position or -1."""
    if entries.dtype.kind != "f":  # Zero and one have the same bits whatever the sign.
        entries = entries.view(f"u{entries.itemsize}")
    flags = np.empty((2, -(-entries.size // _WORD)), np.int64)
    return flags, _flag_entries(read_only(entries).reshape(-1), flags[0], flags[1])


def _room_for(flags: Array) -> Array:
    return np.empty(int(np.bitwise_count(flags.view(np.uint64)).sum()), np.int32)


def _stray(name: str, value: Any, row: int, column: int, names: Any) -> ValueError:
    called = "" if names is None else f" ({names[column]!r})"
    shown = int(value) if float(value).is_integer() else value
    return ValueError(
        f"{name} has the value {shown} in column {column}{called}, row {row}; "
        "a label must be 0, 1, or NaN for unknown."
    )


def _dense_labels(Y: Array, offsets: Array, name: str, names: Any, team: Team) -> list[Array]:
    n_rows, width = Y.shape
    dtype = Y.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype != np.float32:
        dtype = np.dtype(np.float64)
    is_copied = Y.size > _BLOCK_ENTRIES and not (Y.dtype == dtype and Y.flags.c_contiguous)

    def listed(first: int, last: int) -> list[Array]:
        flags, stray = _flags(np.require(Y[first:last], dtype, ["C", "A"]))
        if stray >= 0:
            row, column = first + stray // width, stray % width
            raise _stray(name, Y[row, column], row, column, names)
        lists = [_room_for(bits) for bits in flags]
        for bits, counts, labels in zip(flags, offsets, lists, strict=True):
            if len(labels):
                _list_dense(bits, width, counts[first + 1 : last + 1], labels)
        return lists

    work = Y.size * (SHARD_WORK / _BLOCK_ENTRIES if is_copied else 1)
    shards = team.map_rows(listed, n_rows, work)
    return [np.concatenate(parts) for parts in zip(*shards, strict=True)]


def _sparse_labels(Y: Any, offsets: Array, name: str, names: Any) -> list[Array]:
    Y = Y.copy()
    Y.has_sorted_indices = False
    Y.sort_indices()
    indptr, indices = Y.indptr.astype(np.int64), Y.indices.astype(np.int32, copy=False)
    flags, stray = _flags(Y.data[: indptr[-1]])
    if stray >= 0:
        row = int(np.searchsorted(indptr, stray, "right")) - 1
        raise _stray(name, Y.data[stray], row, int(indices[stray]), names)
    lists = [_room_for(bits) for bits in flags]
    for bits, counts, labels in zip(flags, offsets, lists, strict=True):
        if len(labels):
            _list_sparse(bits, indptr, indices, counts[1:], labels)
    return lists


def _require_room(Y: Any, name: str) -> None:
    if sp.issparse(Y):
        listed = _SPARSE_ENTRY_BYTES * Y.nnz
    else:  # The shards' lists are held beside the joined one.
        sample = Y[:: 1 + len(Y) // _SAMPLE_ROWS] if Y.size > _BLOCK_ENTRIES else Y[:0]
        listed = 8 * np.count_nonzero(sample) * len(Y) / max(len(sample), 1)
    require_memory(24 * Y.shape[0] + listed, f"Listing the labels of {name}", "Use fewer rows.")


def label_sets(
    Y: Any, *, name: str = "Y", label_names: Any = None, n_jobs: int | None = None
) -> LabelSets:
    """List the positive and the unknown labels of each row.

    `Y` is a dense or sparse matrix of rows × labels, of any real dtype, that holds 0, 1, or NaN
    for unknown. Any other value raises a `ValueError` that names it and its column; `name` and
    `label_names` are for that message. `Y` is only read, so threads may share it.
    """
    if not sp.issparse(Y):
        Y = np.asarray(Y)
    if Y.ndim != 2:
        raise ValueError(f"{name} must be a matrix of rows × labels, but its shape is {Y.shape}.")
    if Y.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold 0, 1, or NaN for unknown, but its dtype is {Y.dtype}.")
    if Y.shape[1] >= 2**31:
        raise ValueError(f"{name} has {Y.shape[1]} labels; the limit is {2**31 - 1}.")
    if sp.issparse(Y):
        Y = checked_csr(Y, name, np.float64, n_jobs)  # Its count of entries is believed next.
    _require_room(Y, name)
    offsets = np.zeros((2, Y.shape[0] + 1), np.int64)
    if sp.issparse(Y):
        lists = _sparse_labels(Y, offsets, name, label_names)
    else:
        with Team(n_jobs) as team:
            lists = _dense_labels(Y, offsets, name, label_names, team)
    for counts, labels in zip(offsets, lists, strict=True):
        if len(labels):
            np.cumsum(counts, out=counts)
    return _frozen_sets(offsets, lists, int(Y.shape[1]))


def _frozen_sets(offsets: Any, lists: list[Array], n_labels: int) -> LabelSets:
    """`offsets` and `lists` each hold the positives' part, and then the unknowns'."""
    positive = read_only(offsets[0]), read_only(lists[0])
    return LabelSets(*positive, read_only(offsets[1]), read_only(lists[1]), n_labels)


def class_sets(codes: Array, n_classes: int) -> LabelSets:
    """One label a row: the int32 `codes`, each below `n_classes`."""
    offsets = np.arange(len(codes) + 1, dtype=np.int64), np.zeros(len(codes) + 1, np.int64)
    return _frozen_sets(offsets, [codes, np.empty(0, np.int32)], n_classes)


def single_label(is_positive: Array) -> LabelSets:
    offsets = np.zeros((2, len(is_positive) + 1), np.int64)
    np.cumsum(is_positive, out=offsets[0, 1:])
    labels = np.zeros(offsets[0, -1], np.int32)
    return _frozen_sets(offsets, [labels, labels[:0]], 1)
