"""The training rows column by column, which coordinate descent on the weights needs."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, Rows, entry, read_only, span, stored_entries
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team, shard_ranges
from javelina.runtime.simd.machine import read, write

_TILE_ENTRIES = 1 << 16  # A tile of dense rows stays in cache while it is transposed.
_CENTRE_SAMPLE = 64
_CENTRED_AT_ONCE = 512  # The sorted samples of so many columns take little room.
_LEAST_TILE_ROWS = 32  # With so many, whole cache lines are written.


class Columns(NamedTuple):
    """A float64 copy: one dtype keeps the solver's specialisations to two."""

    transposed: Rows  # (features + 1, rows). The last is the intercept's column of ones.
    means: Array  # (features,). These were subtracted from the columns.
    shards: list[tuple[int, int]]  # These ranges of columns have about equal numbers of entries.


@kernel
def _scatter_entries(
    X: Csr, rows: Array, first: int, last: int, cursors: Array, indices: Array, data: Array
) -> None:
    """With no room in `data`, only the `cursors` move, which counts each column's entries."""
    for index in range(first, last):
        start, stop = span(X, read(rows, index))
        for position in range(start, stop):
            column, value = entry(X, start, position)
            at = read(cursors, column)
            if len(data):
                write(indices, at, index)
                write(data, at, np.float64(value))
            write(cursors, column, at + 1)


def _centre(columns: Array) -> Array:
    """Subtract and return each one's mean, kept among its usual values in case one is wild."""
    sample = np.sort(columns[:, :: columns.shape[1] // _CENTRE_SAMPLE + 1])
    trim = int(sample.shape[1] > 2)
    centres: Array = np.clip(columns.mean(axis=1), sample[:, trim], sample[:, -1 - trim])
    columns -= centres[:, np.newaxis]
    return centres


def _sparse_columns(X: Csr, rows: Array, centre: bool, team: Team, factors: Any) -> Columns:
    """A counting sort, in which each range of rows has its own place in every column."""
    n_rows, width = len(rows), X.shape[1]
    entries = stored_entries(X) / X.shape[0] * n_rows
    ranges = shard_ranges(n_rows, entries, most=max(1, int(entries // (4 * width))))
    counts, parts = np.zeros((len(ranges), width), np.int64), range(len(ranges))
    indices, data = np.empty(0, np.int32 if n_rows < 2**31 else np.int64), np.empty(0)
    team.map(lambda at: _scatter_entries(X, rows, *ranges[at], counts[at], indices, data), parts)
    indptr = np.concatenate([[0], counts.sum(axis=0), [n_rows]]).cumsum()
    cursors = counts.cumsum(axis=0) - counts + indptr[:width]
    indices, data = np.empty(indptr[-1], indices.dtype), np.empty(indptr[-1])
    team.map(lambda at: _scatter_entries(X, rows, *ranges[at], cursors[at], indices, data), parts)
    indices[indptr[-2] :] = np.arange(n_rows)
    data[indptr[-2] :] = 1
    means = np.zeros(width)
    # Only a full column can lie far from zero beside its spread, and centring adds it no entry.
    for column in np.flatnonzero(np.diff(indptr[:-1]) == n_rows) if centre and n_rows else ():
        values = data[indptr[column] : indptr[column + 1]]
        means[column] = _centre(values[np.newaxis])[0]
    if factors is not None:
        data *= factors[indices]
    starts = [start for start, _ in shard_ranges(len(data), len(data))]
    edges = np.unique([*np.searchsorted(indptr, starts), width + 1]).tolist()
    transposed = Csr(read_only(data), read_only(indices), read_only(indptr), (width + 1, n_rows))
    return Columns(transposed, means, list(pairwise(edges)))


def _dense_columns(X: Array, rows: Array, centre: bool, team: Team, factors: Any) -> Columns:
    n_rows, width = len(rows), X.shape[1]
    out, means = np.empty((width + 1, n_rows)), np.zeros(width)
    tile = max(_LEAST_TILE_ROWS, _TILE_ENTRIES // width)
    is_whole = np.array_equal(rows, np.arange(len(X)))  # A tile is then a view.

    def transpose(first: int, last: int) -> None:
        for start in range(first, last, tile):
            part = slice(start, min(start + tile, last))
            out[:width, part] = X[part if is_whole else rows[part]].T

    def subtract_means(first: int, last: int) -> None:
        for start in range(first, last, _CENTRED_AT_ONCE):
            part = slice(start, min(start + _CENTRED_AT_ONCE, last))
            means[part] = _centre(out[part])

    team.map_rows(transpose, n_rows, out.size)
    if centre and n_rows:
        team.map_rows(subtract_means, width, out.size)
    out[width] = 1
    if factors is not None:
        out *= factors
    return Columns(read_only(out), means, shard_ranges(width + 1, out.size))


def columns_of(
    X: Rows, rows: Array, may_centre: bool, team: Team, factors: Array | None = None
) -> Columns:
    """With `may_centre`, full columns lose their means, which a free intercept makes up for."""
    copy: Any = _dense_columns if isinstance(X, np.ndarray) else _sparse_columns
    return copy(X, rows, may_centre, team, factors)  # type: ignore[no-any-return]
