"""The columns that a sparse matrix uses, and the matrix without the others.

A hashed matrix is mostly empty columns, and a fit should cost by use and not by width. `marks` is a
set of columns, one bit each.
"""

from typing import Any

import numpy as np

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, SparseMatrix, as_rows, read_only
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled
from javelina.runtime.simd.machine import read, write


@kernel
def _mark_columns(indptr: Array, indices: Array, rows: Array, marks: Array) -> None:
    for row in rows:
        for position in range(read(indptr, row), read(indptr, row + 1)):
            column = np.int64(read(indices, position))
            write(marks, column >> 6, read(marks, column >> 6) | 1 << (column & 63))


@inline
def _count_bits(word: Any) -> Any:
    """Sums of ever wider fields, which LLVM knows as one instruction."""
    word -= (word >> 1) & 0x5555555555555555
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@inline
def _new_number(column: Any, marks: Array, ranks: Array) -> Any:
    """A column's new number is the count of the marks before it."""
    word = np.int64(column) >> 6
    return read(ranks, word) + _count_bits(read(marks, word) & ~(-1 << (np.int64(column) & 63)))


@kernel
def _renumber(
    indptr: Array, indices: Array, rows: Array, marks: Array, ranks: Array, out: Array
) -> None:
    for row in rows:
        for position in range(read(indptr, row), read(indptr, row + 1)):
            write(out, position, _new_number(read(indices, position), marks, ranks))


@kernel
def _gather(X: Any, rows: Array, marks: Array, ranks: Array, out: Any, columns: Array) -> None:
    """Copy the rows' values and new column numbers to `out`, and their old ones to `columns`."""
    at = 0
    for row in rows:
        for position in range(read(X.indptr, row), read(X.indptr, row + 1)):
            number = _new_number(read(X.indices, position), marks, ranks)
            write(columns, number, read(X.indices, position))
            write(out[0], at, read(X.data, position))
            write(out[1], at, number)
            at += 1


def _ranks(marks: Array) -> Array:
    """The count of the marks before each word, and of all."""
    ranks = np.zeros(len(marks) + 1, np.int64)
    np.cumsum(np.bitwise_count(marks.view(np.uint64)), out=ranks[1:])
    return ranks


def _row_numbers(X: SparseMatrix, rows: Array | None) -> Array:
    return read_only(np.arange(X.shape[0]) if rows is None else rows)


def column_marks(X: SparseMatrix, rows: Array | None = None) -> Array:
    """The columns that `rows` use, or else the first, so that a matrix of zeros keeps one."""
    job = f"Finding which of {X.shape[1]:,} columns are in use"
    require_memory(X.shape[1] / 2, job, "Hash to fewer columns.")
    numbers = _row_numbers(X, rows)
    marks = np.zeros(-(-X.shape[1] // 64), np.int64)
    for first, last in shard_ranges(len(numbers), X.nnz * len(numbers) / max(X.shape[0], 1)):
        stop_if_cancelled()
        _mark_columns(read_only(X.indptr), read_only(X.indices), numbers[first:last], marks)
    marks[0] |= not marks.any()
    return marks


def add_marks(marks: Array, is_used: Array) -> None:
    """Mark the columns at which a vector of booleans is true."""
    bits = np.packbits(is_used, bitorder="little")
    marks.view(np.uint8)[: len(bits)] |= bits


def count_marks(marks: Array) -> int:
    return int(np.bitwise_count(marks.view(np.uint64)).sum())


def marked_columns(marks: Array) -> Array:
    words = np.flatnonzero(marks)
    bits = np.unpackbits(marks[words].view(np.uint8), bitorder="little")
    word, bit = np.divmod(np.flatnonzero(bits.view(bool)), 64)
    return np.asarray(words[word] * 64 + bit)


def compacted(X: SparseMatrix, rows: Array | None, marks: Array, team: Team) -> SparseMatrix:
    """`X` with only the marked columns. The other rows than `rows` lose their meaning."""
    ranks, numbers = _ranks(marks), _row_numbers(X, rows)
    pattern = read_only(X.indptr), read_only(X.indices)
    indices = np.zeros(len(X.indices), X.indices.dtype)
    team.map_rows(
        lambda a, b: _renumber(*pattern, numbers[a:b], marks, ranks, indices),
        len(numbers),
        X.nnz / max(X.shape[0], 1) * len(numbers),
    )
    return csr_from(X.data, indices, X.indptr, (X.shape[0], ranks[-1]))


def gathered(X: Any, rows: Array) -> tuple[Any, Array]:
    """A copy of some rows on only the columns that they use, and those columns."""
    if X.shape[1] > 64 * X.nnz:  # The marks would take more room than the entries.
        X = X[rows]
        columns, X.indices[:] = np.unique(X.indices, return_inverse=True)
        shape = len(rows), max(len(columns), 1)
        return csr_from(X.data, X.indices, X.indptr, shape), columns.astype(np.int64)
    indptr, marks = np.zeros(len(rows) + 1, X.indices.dtype), column_marks(X, rows)
    np.cumsum(X.indptr[rows + 1] - X.indptr[rows], out=indptr[1:])
    entries = np.empty(indptr[-1], X.data.dtype), np.empty(indptr[-1], indptr.dtype)
    ranks = _ranks(marks)
    columns = np.zeros(ranks[-1], np.int64)
    _gather(as_rows(X), read_only(rows), marks, ranks, entries, columns)
    return csr_from(*entries, indptr, (len(rows), len(columns))), columns


def without_unused(
    X: SparseMatrix, rows: Array | None, team: Team, least_unused: int = 0
) -> tuple[SparseMatrix, Array | None]:
    """`X` on the columns that `rows` use, and those columns; or as it is, if too few are unused."""
    marks = column_marks(X, rows)
    if X.shape[1] - count_marks(marks) < least_unused:
        return X, None
    return compacted(X, rows, marks, team), marked_columns(marks)
