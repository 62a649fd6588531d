"""The order of neighbours, by distance and then by row, and the sorts that put lists in it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array
from javelina.neighbors import _costs
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import shard_ranges, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

HEAP_SORTED = 12  # Up to this many neighbours, a radix sort's counters cost more than it saves.
_DIGIT_BITS = 11  # With no more, the counters of both digits stay in L1.
_POSITION_BITS = 40


class Lists(NamedTuple):
    """Neighbours in lists of any length, laid out as a CSR matrix is."""

    distances: Array
    rows: Array
    indptr: Array

    @staticmethod
    def empty(counts: Array) -> "Lists":
        indptr = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=indptr[1:])
        return Lists(np.empty(indptr[-1]), np.empty(indptr[-1], np.int64), indptr)

    def split(self, values: Array) -> Array:
        """An array of objects, with each query's part of `values`."""
        parts = (values[start:stop] for start, stop in pairwise(self.indptr.tolist()))
        return np.fromiter(parts, object, len(self.indptr) - 1)

    def sort_each(self) -> None:
        longest = int(np.diff(self.indptr).max(initial=0))
        keys, rows = np.empty((2, longest), np.int64)
        scratch = _Scratch(keys, np.empty(longest), rows, np.empty(2 << _DIGIT_BITS, np.int64))
        for start, stop in shard_ranges(
            len(self.indptr) - 1, len(self.rows) * as_work(_costs.SORTED)
        ):
            stop_if_cancelled()
            _sort_lists(self, scratch, start, stop)


class _Scratch(NamedTuple):
    keys: Array  # Each holds a neighbour's key above its position.
    distances: Array
    rows: Array
    counts: Array  # The low digits' counts come first, and then the high ones'.


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def sift_down(
    distances: Array, rows: Array, first: int, size: int, hole: int, distance: float, row: int
) -> None:
    """In the max-heap of `size` neighbours from position `first` on."""
    end = first + size
    while 2 * hole - first + 1 < end:
        child = 2 * hole - first + 1
        sibling = min(child + 1, end - 1)
        child += precedes(
            read(distances, child), read(rows, child), read(distances, sibling), read(rows, sibling)
        )
        if not precedes(distance, row, read(distances, child), read(rows, child)):
            break
        write(distances, hole, read(distances, child))
        write(rows, hole, read(rows, child))
        hole = child
    write(distances, hole, distance)
    write(rows, hole, row)


@inline
def _sort_heap(distances: Array, rows: Array, first: int, size: int) -> None:
    for last in range(first + size - 1, first, -1):
        distance, row = read(distances, last), read(rows, last)
        write(distances, last, read(distances, first))
        write(rows, last, read(rows, first))
        sift_down(distances, rows, first, last - first, first, distance, row)


@kernel
def sort_heaps(distances: Array, rows: Array) -> None:
    """Turn each row's heap into a list with the nearest neighbour first."""
    k = distances.shape[1]
    for first in range(0, distances.size, k):
        _sort_heap(distances, rows, first, k)


@inline
def _heapsort(distances: Array, rows: Array, first: int, size: int) -> None:
    for hole in range(first + size // 2 - 1, first - 1, -1):
        sift_down(distances, rows, first, size, hole, read(distances, hole), read(rows, hole))
    _sort_heap(distances, rows, first, size)


@inline
def _radix_sort(distances: Array, rows: Array, first: int, size: int, scratch: _Scratch) -> None:
    """Stably, by a key of two digits that grows with the distance. Leaves the keys in `scratch`."""
    keys, counts = scratch.keys, scratch.counts
    bits = 1
    while bits < _DIGIT_BITS and 1 << bits < size:
        bits += 1
    base = 1 << bits
    low, high = np.inf, -np.inf
    for at in range(first, first + size):
        low, high = min(low, read(distances, at)), max(high, read(distances, at))
    scale = (base * base - 1) / (high - low)
    for digit in range(2 * base):
        write(counts, digit, 0)
    for at in range(size):
        scaled = (read(distances, first + at) - low) * scale
        key = int(scaled) if scaled < base * base else 0  # It is NaN if all tie, or at infinity.
        key = key if scale < np.inf else 0
        write(keys, at, key << _POSITION_BITS | at)
        write(counts, key & (base - 1), read(counts, key & (base - 1)) + 1)
        write(counts, base + (key >> bits), read(counts, base + (key >> bits)) + 1)
    below_low = below_high = 0
    for digit in range(base):
        n_low, n_high = read(counts, digit), read(counts, base + digit)
        write(counts, digit, below_low)
        write(counts, base + digit, below_high)
        below_low, below_high = below_low + n_low, below_high + n_high
    for at in range(size):
        digit = read(keys, at) >> _POSITION_BITS & (base - 1)
        write(scratch.rows, read(counts, digit), read(keys, at))
        write(counts, digit, read(counts, digit) + 1)
    for at in range(size):
        digit = base + (read(scratch.rows, at) >> (_POSITION_BITS + bits))
        write(keys, read(counts, digit), read(scratch.rows, at))
        write(counts, digit, read(counts, digit) + 1)
    for at in range(size):
        write(scratch.distances, at, read(distances, first + at))
        write(scratch.rows, at, read(rows, first + at))
    for at in range(size):
        position = read(keys, at) & ((1 << _POSITION_BITS) - 1)
        write(distances, first + at, read(scratch.distances, position))
        write(rows, first + at, read(scratch.rows, position))


@inline
def _sort_equal_keys(distances: Array, rows: Array, first: int, size: int, keys: Array) -> None:
    """Few neighbours share a key unless they tie, and a scan meets ties in their order."""
    at = 1
    while at < size:
        here = first + at
        if precedes(
            read(distances, here), read(rows, here), read(distances, here - 1), read(rows, here - 1)
        ):
            key, start = read(keys, at) >> _POSITION_BITS, at
            while start > 0 and read(keys, start - 1) >> _POSITION_BITS == key:
                start -= 1
            while at + 1 < size and read(keys, at + 1) >> _POSITION_BITS == key:
                at += 1
            _heapsort(distances, rows, first + start, at + 1 - start)
        at += 1


@kernel
def _sort_lists(lists: Lists, scratch: _Scratch, start: int, stop: int) -> None:
    for query in range(start, stop):
        first = read(lists.indptr, query)
        size = read(lists.indptr, query + 1) - first
        if size <= HEAP_SORTED:
            _heapsort(lists.distances, lists.rows, first, size)
        else:
            _radix_sort(lists.distances, lists.rows, first, size, scratch)
            _sort_equal_keys(lists.distances, lists.rows, first, size, scratch.keys)
