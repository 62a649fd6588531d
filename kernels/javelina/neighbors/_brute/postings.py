"""An inverted index of a panel of sparse queries, and a row's overlap with each, in float32.

Each column that the queries use has a posting list; all others have list 0, which is empty. A
frequent column's list is dense: it has a value for every query. Others name their queries, padded
to whole quads (groups of four) with zeros that belong to a spare query after the last.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, span
from javelina.neighbors._metrics.definition import SparseBound
from javelina.neighbors._metrics.dtypes import either
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, require_memory, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

STRIP = 32  # This many queries' sums stay in registers while the dense lists are added.
_QUAD = 4
_MIN_VALUE = 2.0**-126  # A smaller float32 is subnormal.
_BATCH = 256  # A row's entries go this many at a time, which bounds the scratch arrays.
_PREFETCH_QUADS = 24
_QUAD_OFFSETS = _QUAD * np.arange(LANES, dtype=np.int32)
_DENSE_ONE_IN = 7  # A column that more than one in this many queries use gets a dense list.


class Postings(NamedTuple):
    lists: Array  # It maps a column to its list.
    starts: Array  # Each list starts here in the next two.
    query_ids: Array  # Each listed value belongs to this query.
    values: Array
    overlaps: Array  # Each query's result begins as −0.0, which only a nonzero term changes.
    # Scratch for a batch of a row's entries: where their dense lists and their quads start.
    dense_starts: Array
    dense_values: Array
    quad_starts: Array
    quad_values: Array


@kernel
def _fill_lists(queries: Csr, postings: Postings, cursors: Array) -> None:
    for query in range(queries.shape[0]):
        start, stop = span(queries, query)
        for position in range(start, stop):
            list_id = read(postings.lists, read(queries.indices, position))
            first, last = read(postings.starts, list_id), read(postings.starts, list_id + 1)
            is_dense = last - first == len(postings.overlaps) - 1
            at = first + query if is_dense else read(cursors, list_id)
            write(postings.query_ids, at, query)
            value = read(queries.data, position)
            if 0 < abs(value) < _MIN_VALUE:  # A zero would hide that the column is in common.
                value = math.copysign(_MIN_VALUE, value)
            write(postings.values, at, value)
            cursors[list_id] += 1


def postings_of(queries: Csr) -> Postings:
    n_queries, width = queries.shape
    n_entries = len(queries.indices)
    require_memory(
        4 * width + 100 * n_entries, "Each thread of this search", "Drop the unused columns."
    )
    columns, counts = np.unique(queries.indices, return_counts=True)
    lists, counts = np.zeros(width, np.int32), np.append(0, counts)
    lists[columns] = np.arange(1, len(counts))
    dense_length = round_up(n_queries, STRIP)
    lengths = np.where(
        counts * _DENSE_ONE_IN > dense_length, dense_length, -(-counts // _QUAD) * _QUAD
    )
    starts = np.append(0, lengths.cumsum())
    if starts[-1] >= 2**31:
        raise ValueError("These queries hold too many entries; pass fewer at a time.")
    query_ids = np.full(starts[-1], dense_length, np.uint16)
    values = aligned_zeros(starts[-1], np.float32)
    overlaps = aligned_zeros(dense_length + 1, np.float32)
    overlaps[:] = values[:] = -0.0
    max_quads = _BATCH * (1 + dense_length // _DENSE_ONE_IN // _QUAD) + _PREFETCH_QUADS + LANES
    batch = (
        np.zeros(size, dtype) for size in (_BATCH, max_quads) for dtype in (np.int32, np.float32)
    )
    postings = Postings(lists, starts, query_ids, values, overlaps, *batch)
    _fill_lists(queries, postings, starts.copy())
    return postings


def overlap_adder(
    bound: SparseBound, is_inner_product: bool
) -> Callable[[Postings, Csr, int], float]:
    size_term = bound.size_term
    overlap_term = bound.overlap_term

    @inline
    def add_quads(postings: Postings, count: int) -> None:
        query_ids = postings.query_ids
        overlaps = postings.overlaps
        for index in range(count):
            at = read(postings.quad_starts, index)
            ahead = read(postings.quad_starts, index + _PREFETCH_QUADS)
            prefetch(query_ids, ahead)
            prefetch(postings.values, ahead)
            a, b, c, d = (
                read(query_ids, at),
                read(query_ids, at + 1),
                read(query_ids, at + 2),
                read(query_ids, at + 3),
            )
            others = simd.load(postings.values, at, _QUAD)
            terms = overlap_term(others, read(postings.quad_values, index))
            write(overlaps, a, read(overlaps, a) + simd.lane(terms, 0))
            write(overlaps, b, read(overlaps, b) + simd.lane(terms, 1))
            write(overlaps, c, read(overlaps, c) + simd.lane(terms, 2))
            write(overlaps, d, read(overlaps, d) + simd.lane(terms, 3))

    @inline
    def add_dense_lists(postings: Postings, count: int) -> None:
        for query in range(0, len(postings.overlaps) - 1, STRIP):
            sums = simd.load(postings.overlaps, query, STRIP)
            for entry in range(count):
                others = simd.load(
                    postings.values, read(postings.dense_starts, entry) + query, STRIP
                )
                value = read(postings.dense_values, entry)
                if is_inner_product and not value > 0:  # Absent queries must not add +0.0.
                    sums = simd.where(others != 0, sums + overlap_term(others, value), sums)
                else:
                    sums += overlap_term(others, value)
            simd.store(postings.overlaps, query, sums)

    @inline
    def add_overlaps(postings: Postings, X: Csr, row: int) -> float:
        """Add a row's terms to `postings.overlaps`, and return its size."""
        start, stop = either(X.indptr, row), either(X.indptr, row + 1)
        size = 0.0
        dense_length = len(postings.overlaps) - 1
        for batch in range(start, stop, _BATCH):
            n_dense = n_quads = 0
            # One flat list of quads spares a mispredicted loop an entry.
            for position in range(batch, min(batch + _BATCH, stop)):
                list_id = read(postings.lists, either(X.indices, position))
                first = read(postings.starts, list_id)
                length = read(postings.starts, list_id + 1) - first
                value = either(X.data, position)
                size += size_term(value)
                write(postings.dense_starts, n_dense, first)
                write(postings.dense_values, n_dense, value)
                n_dense += length == dense_length
                count = (length < dense_length) * length // _QUAD
                done = 0
                while True:
                    offsets = simd.load(_QUAD_OFFSETS, 0) + (first + _QUAD * done)
                    simd.store(postings.quad_starts, n_quads + done, offsets)
                    simd.store(postings.quad_values, n_quads + done, simd.full(value, np.float32))
                    done += LANES
                    if done >= count:
                        break
                n_quads += count
            add_quads(postings, n_quads)
            if n_dense:
                add_dense_lists(postings, n_dense)
        return size

    return add_overlaps
