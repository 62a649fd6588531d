"""The collector of all rows within a radius, and the search that fills it.

Kernels cannot allocate. They append pairs to a buffer, and only count what does not fit; the call
is then repeated with a larger one. Each part of a search sorts its own pairs and hands them on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.neighbors._collectors import NO_ROW, Pairs, Search, TopK, require_finite
from javelina.neighbors._order import Lists, precedes
from javelina.neighbors._store import take_rows
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.limits import available_memory
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

_BUFFER_BYTES = 24  # A pair takes this much in a buffer.
_LIST_BYTES = 16  # A neighbour takes this much in a list.
_PEAK_BYTES = 2 * _LIST_BYTES  # The parts' lists and the result exist at once.
_MIN_CAPACITY = 1 << 17  # Few calls find more pairs, and pages that stay unused cost nothing.
_USUAL_NEIGHBORS = 32  # A query is expected to find this many, until some have been counted.
_SAMPLE_QUERIES = 64


@dataclass
class Sink:
    """What all parts of one search share."""

    take: Callable[[int, Lists], None]  # It gets a part's first query's number, and its lists.
    n_neighbors: int = _USUAL_NEIGHBORS
    most_neighbors: int = NO_ROW // 2  # This is no limit, yet row numbers can be added to it.
    # Threads may lose an update of these two, which only guide allocations.
    n_pairs: int = 0
    n_queries: int = 0


class WithinRadius:
    """A `Collector` of the rows that precede each query's limit."""

    shrinks = False
    _n_added = 0  # The last call added this many pairs.

    def __init__(self, limits: TopK, sink: Sink, first: int = 0) -> None:
        self._pairs, self._sink, self._first = Pairs.empty(limits, 0), sink, first
        self.n_neighbors, self.most_neighbors = sink.n_neighbors, sink.most_neighbors

    def for_queries(self, start: int, stop: int) -> "WithinRadius":
        limits = self._pairs.limits.for_queries(start, stop)
        return WithinRadius(limits, self._sink, self._first + start)

    def empty_like(self) -> "WithinRadius":
        return WithinRadius(self._pairs.limits, self._sink, self._first)

    def for_bounds(self) -> Pairs:
        return Pairs.empty(self._pairs.limits, 0)

    def keep_only_radii(self) -> None:
        self._pairs.n_pushed[0] = 0

    def fill(self, call: Callable[[Any], object]) -> None:
        before = int(self._pairs.n_pushed[0])
        if len(self._pairs.rows) == 0:
            usual = max(self.n_neighbors, self._sink.n_pairs // max(self._sink.n_queries, 1))
            self._grow(0, max(_MIN_CAPACITY, 3 * usual * len(self._pairs.limits.rows) // 2))
        elif before + 2 * self._n_added > len(self._pairs.rows):  # The call might be repeated.
            self._grow(before, 2 * (before + self._n_added))
        call(self._pairs)
        while (count := int(self._pairs.n_pushed[0])) > len(self._pairs.rows):
            self._grow(before, 2 * count)
            call(self._pairs)
        self._n_added = count - before

    def _grow(self, kept: int, capacity: int) -> None:
        _require_room(_BUFFER_BYTES * capacity + _LIST_BYTES * kept)
        old, new = self._pairs, Pairs.empty(self._pairs.limits, capacity)
        for earlier, later in zip(old[2:], new[2:], strict=True):
            later[:kept] = earlier[:kept]
        new.n_pushed[0] = kept
        self._pairs = new

    def finish(self) -> None:
        pairs, self._pairs = self._pairs, self.for_bounds()
        count, n_queries = int(pairs.n_pushed[0]), len(pairs.limits.rows)
        self._sink.n_pairs += count
        self._sink.n_queries += n_queries
        _require_room(_LIST_BYTES * count)
        lists = Lists.empty(np.bincount(pairs.queries[:count], minlength=n_queries))
        cursors = lists.indptr.copy()
        for start, stop in shard_ranges(count, count):
            stop_if_cancelled()
            _group_by_query(pairs, cursors, lists, start, stop)
        lists.sort_each()
        self._sink.take(self._first, lists)

    def merge(self, other: "WithinRadius") -> None:
        """The sink merges all parts."""


def _require_room(needed: float) -> None:
    way_out = "Use a smaller radius, or pass fewer queries at a time."
    require_memory(needed, "The result of this radius search", way_out)


@kernel
def _group_by_query(pairs: Pairs, cursors: Array, lists: Lists, start: int, stop: int) -> None:
    for pair in range(start, stop):
        query = read(pairs.queries, pair)
        slot = read(cursors, query)
        write(cursors, query, slot + 1)
        write(lists.distances, slot, read(pairs.distances, pair))
        write(lists.rows, slot, read(pairs.rows, pair))


@kernel
def _merge_lists(first_query: int, part: Lists, result: Lists, ends: Array) -> None:
    """Merge, from the back, into the lists of `result`, which are filled up to `ends`."""
    for query in range(len(part.indptr) - 1):
        number = first_query + query
        first, kept = result.indptr[number], ends[number]
        slot = kept + part.indptr[query + 1] - part.indptr[query]
        ends[number] = slot
        for taken in range(part.indptr[query + 1] - 1, part.indptr[query] - 1, -1):
            distance, row = read(part.distances, taken), read(part.rows, taken)
            while kept > first and precedes(
                distance, row, read(result.distances, kept - 1), read(result.rows, kept - 1)
            ):
                kept -= 1
                slot -= 1
                write(result.distances, slot, read(result.distances, kept))
                write(result.rows, slot, read(result.rows, kept))
            slot -= 1
            write(result.distances, slot, distance)
            write(result.rows, slot, row)


def _collect(search: Search, queries: Rows, radii: Array, team: Team) -> Lists:
    parts: list[tuple[int, Lists]] = []

    def take(first: int, lists: Lists) -> None:
        _require_room(_LIST_BYTES * sink.n_pairs)  # The result will be a copy of all lists.
        require_finite(lists.distances)
        parts.append((first, lists))

    sink, counts = Sink(take), np.zeros(len(radii), np.int64)
    limits = TopK(np.nextafter(radii, np.inf).reshape(-1, 1), np.zeros((len(radii), 1), np.int64))
    search(queries, WithinRadius(limits, sink), team)
    for first, part in parts:
        counts[first : first + len(part.indptr) - 1] += np.diff(part.indptr)
    result = Lists.empty(counts)
    ends = result.indptr[:-1].copy()
    while parts:
        _merge_lists(*parts.pop(), result, ends)
    return result


def within_radius(search: Search, n_rows: int, queries: Rows, radii: Array, team: Team) -> Lists:
    """Each query's rows within its radius, by distance and then by row.

    A result that a sample shows to be too large is refused before it has filled the memory.
    """
    n_queries = queries.shape[0]
    at_worst = _PEAK_BYTES * n_queries * n_rows
    if n_queries > 4 * _SAMPLE_QUERIES and at_worst > (available_memory() or np.inf):
        picks = np.sort(np.random.default_rng(0).choice(n_queries, _SAMPLE_QUERIES, replace=False))
        counts = np.diff(_collect(search, take_rows(queries, picks), radii[picks], team).indptr)
        at_least = counts.mean() - 3 * counts.std() / math.sqrt(_SAMPLE_QUERIES)
        _require_room(_PEAK_BYTES * at_least * n_queries)
    return _collect(search, queries, radii, team)
