"""The count matrix n(d, w): its one form, its margins, and its tokens split in two."""

import math
from functools import partial, reduce
from operator import iadd

import numpy as np
import scipy.sparse as sp

from javelina._data.random import mix, uniform
from javelina._data.rows import Array, Csr, Matrix, read_only, span
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_MOST_PIECES = 64  # A larger count is split into this many equal pieces.
_WILD_RATIO = 200  # A wild count exceeds its document's others together, and this times their mean.
_DENSE_ENTRY_BYTES = 32  # A nonzero has its position, and its value and column in two dtypes.
_ENTRIES_PER_SUM = 8  # Each part of the rows has sums of its own, which this many entries repay.


def _require_room(needed: float) -> None:
    require_memory(needed, "Converting X", "Pass sorted float64 CSR, which is used in place.")


def as_counts(X: Matrix) -> Csr:
    """A checked matrix in the one form that the kernels take: sorted float64 CSR with no zeros."""
    if max(X.shape) >= 2**31:
        raise ValueError(f"X must have fewer than 2**31 rows and columns, but is {X.shape}.")
    if isinstance(X, np.ndarray):
        return _dense_counts(X)
    # A new object, whose flags can be trusted and set.
    csr = sp.csr_array((X.data[: X.nnz], X.indices[: X.nnz], X.indptr), shape=X.shape)
    is_clean = csr.has_sorted_indices and csr.data.all()
    copied = 8 * (csr.dtype != np.float64) + 4 * (csr.indices.dtype != np.int32)
    _require_room((copied + (0 if is_clean else 16)) * csr.nnz + 8 * X.shape[0])
    if not is_clean:
        csr = csr.sorted_indices()
        csr.eliminate_zeros()
    return _typed(csr.data, csr.indices, csr.indptr, X.shape)


def _dense_counts(X: Array) -> Csr:
    """SciPy's conversion would be half of a one-row `transform`."""
    _require_room(_DENSE_ENTRY_BYTES * int(np.count_nonzero(X)) + 16 * len(X))
    positions = np.flatnonzero(X)
    indptr = positions.searchsorted(np.arange(len(X) + 1) * X.shape[1])
    return _typed(X.take(positions), positions % X.shape[1], indptr, X.shape)


def _typed(data: Array, indices: Array, indptr: Array, shape: tuple[int, ...]) -> Csr:
    typed = ((data, np.float64), (indices, np.int32), (indptr, np.int64))
    data, indices, indptr = (read_only(np.ascontiguousarray(*pair)) for pair in typed)
    return Csr(data, indices, indptr, (int(shape[0]), int(shape[1])))


def counts_of(X: Matrix) -> Csr:
    """A shard's matrix, which holds the arrays of `as_counts`.

    They are made read-only again in case they were pickled, which saves a second compile.
    """
    assert not isinstance(X, np.ndarray)
    return Csr(read_only(X.data), read_only(X.indices), read_only(X.indptr), X.shape)


def require_tokens(n_tokens: float) -> float:
    if n_tokens == 0:
        raise ValueError("X has no tokens: all its counts are zero.")
    if not math.isfinite(n_tokens):
        raise ValueError("The counts in X are so large that their sum overflows; scale them down.")
    return n_tokens


def with_values(counts: Csr, values: Array) -> Csr:
    return counts._replace(data=read_only(values))


def without_wild_counts(counts: Csr) -> Csr:
    """Cap a count that dwarfs the rest of its document, or the topics would all bend to it.

    The cap depends on that document alone, so it is the same on any shards and at any scale.
    """
    data = counts.data
    if not len(data) or data.max() / _WILD_RATIO <= data.min():
        return counts
    lengths = np.diff(counts.indptr)
    starts, lengths = counts.indptr[:-1][lengths > 0], lengths[lengths > 0]
    with np.errstate(over="ignore"):
        largest = np.maximum.reduceat(data, starts)
        rest = np.add.reduceat(data, starts) - largest
        caps = np.where(
            rest > 0, rest * np.maximum(1, _WILD_RATIO / np.maximum(lengths - 1, 1)), np.inf
        )
    if (largest <= caps).all():
        return counts
    return with_values(counts, np.minimum(data, np.repeat(caps, lengths)))


@kernel
def _add_margins(counts: Csr, by_doc: Array, by_word: Array, first: int, last: int) -> None:
    for doc in range(first, last):
        start, stop = span(counts, doc)
        length = 0.0
        for position in range(start, stop):
            at, count = 2 * read(counts.indices, position), read(counts.data, position)
            write(by_word, at, read(by_word, at) + count)
            write(by_word, at + 1, read(by_word, at + 1) + 1)
            length += count
        by_doc[doc] = length


def margins(counts: Csr, team: Team) -> tuple[Array, Array, Array]:
    """The tokens of each document, and the tokens and the entries of each word."""
    n_docs, n_words = counts.shape
    by_doc = np.zeros(n_docs)

    def part(first: int, last: int) -> Array:
        _add_margins(counts, by_doc, by_word := np.zeros((n_words, 2)), first, last)
        return by_word

    most = 1 + len(counts.data) // (_ENTRIES_PER_SUM * n_words + 1)
    with np.errstate(over="ignore"):
        by_word = reduce(iadd, team.map_rows(part, n_docs, 2 * len(counts.data), most=most))
    return by_doc, by_word[:, 0].copy(), by_word[:, 1].copy()


@kernel
def _split_tokens(
    counts: Csr, draw: tuple[float, int, int], spared: Array, parts: Array, first: int, last: int
) -> None:
    (fraction, seed, first_row), n_entries = draw, len(counts.data)
    for doc in range(first, last):
        start, stop = span(counts, doc)
        doc_key = mix(mix(seed, 0), first_row + doc)
        keeps_some = False
        for position in range(start, stop):
            count = read(counts.data, position)
            key = mix(doc_key, read(counts.indices, position))
            pieces = int(np.ceil(min(count, _MOST_PIECES)))
            hits = 0
            for piece in range(pieces):
                hits += uniform(key, piece) < fraction
            write(parts, position, count if hits == pieces else count * hits / pieces)
            keeps_some |= hits < pieces
        for position in range(start, stop):
            is_drawn = keeps_some and not read(spared, read(counts.indices, position))
            drawn = read(parts, position) if is_drawn else 0.0
            write(parts, position, drawn)
            write(parts, n_entries + position, read(counts.data, position) - drawn)


def split_tokens(
    counts: Csr, fraction: float, seed: int, first_row: int, team: Team, spared: Array | None = None
) -> tuple[Csr, Csr]:
    """A random `fraction` of the tokens, which is the same on any shards, and the others.

    It never has a whole document, nor a word that is `spared`.
    """
    spared = read_only(np.zeros(counts.shape[1], bool) if spared is None else spared)
    draw, parts = (fraction, seed, first_row), np.empty((2, len(counts.data)))
    split = partial(_split_tokens, counts, draw, spared, parts)
    team.map_rows(split, counts.shape[0], 8 * parts.size)
    return with_values(counts, parts[0]), with_values(counts, parts[1])
