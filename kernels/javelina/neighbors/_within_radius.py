"""The collector of all rows within a radius, and the search that fills it.

Each part of a search sorts its own pairs, and the parts' lists are merged at the end.
"""

import math

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.neighbors._collectors import NO_ROW, Search, TopK, inclusive_limits, require_finite
from javelina.neighbors._order import Lists, precedes
from javelina.neighbors._pair_buffer import PairBuffer
from javelina.neighbors._store import take_rows
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_LIST_BYTES = 16  # of a neighbour in the result
_PEAK_BYTES = 2 * _LIST_BYTES  # the parts' lists, and the result
_USUAL_NEIGHBORS = 32  # of a query, until some have been counted
_SAMPLE_QUERIES = 64
_WAY_OUT = "Use a smaller radius, or pass fewer queries at a time."


class _Found:
    """What all parts of one search have finished."""

    def __init__(self) -> None:
        self.parts: list[tuple[Array, Lists]] = []  # with their queries' numbers
        # Threads may lose an update of these two, which only guide allocations.
        self.n_pairs = 0
        self.n_queries = 0


class WithinRadius(PairBuffer):
    """A `Collector` of the rows at a distance of at most each query's radius."""

    n_neighbors = _USUAL_NEIGHBORS
    most_neighbors = NO_ROW // 2  # This is no limit, yet row numbers can be added to it.
    _way_out = _WAY_OUT

    def __init__(self, limits: TopK, numbers: Array, found: _Found) -> None:
        super().__init__(limits)
        self._numbers = numbers
        self._found = found

    @staticmethod
    def empty(radii: Array) -> "WithinRadius":
        return WithinRadius(inclusive_limits(radii), np.arange(len(radii)), _Found())

    def for_queries(self, start: int, stop: int) -> "WithinRadius":
        limits = self._pairs.limits.for_queries(start, stop)
        return WithinRadius(limits, self._numbers[start:stop], self._found)

    def empty_like(self) -> "WithinRadius":
        return self.for_queries(0, len(self._numbers))

    def _room_per_query(self) -> int:
        return 2 * max(_USUAL_NEIGHBORS, self._found.n_pairs // max(self._found.n_queries, 1))

    def finish(self) -> None:
        count = int(self._pairs.n_pushed[0])
        self._found.n_pairs += count
        self._found.n_queries += len(self._numbers)
        # These lists, and the copy of all lists that the result will be.
        _require_room(_LIST_BYTES * (count + self._found.n_pairs))
        lists = self._take_lists()
        require_finite(lists.distances)
        self._found.parts.append((self._numbers, lists))

    def merge(self, other: "WithinRadius") -> None:
        """`lists` merges all parts."""

    def lists(self) -> Lists:
        """The lists of all finished parts, which it uses up."""
        parts = self._found.parts
        counts = np.zeros(len(self._numbers), np.int64)
        for numbers, part in parts:
            counts[numbers] += np.diff(part.indptr)
        result = Lists.empty(counts)
        ends = result.indptr[:-1].copy()
        while parts:
            _merge_lists(*parts.pop(), result, ends)
        return result


def _require_room(needed: float) -> None:
    require_memory(needed, "The result of this radius search", _WAY_OUT)


@kernel
def _merge_lists(numbers: Array, part: Lists, result: Lists, ends: Array) -> None:
    """Merge, from the back, into the lists of `result`, which are filled up to `ends`."""
    for query, number in enumerate(numbers):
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


def _refuse_by_sample(search: Search, queries: Rows, radii: Array, team: Team) -> None:
    """Refuse a result that is surely too large, before it has filled the memory."""
    n_queries = queries.shape[0]
    picks = np.sort(np.random.default_rng(0).choice(n_queries, _SAMPLE_QUERIES, replace=False))
    sample = WithinRadius.empty(radii[picks])
    search(take_rows(queries, picks), sample, team)
    counts = np.diff(sample.lists().indptr)
    at_least = counts.mean() - 3 * counts.std() / math.sqrt(_SAMPLE_QUERIES)
    _require_room(_PEAK_BYTES * at_least * n_queries)


def within_radius(search: Search, n_rows: int, queries: Rows, radii: Array, team: Team) -> Lists:
    """Each query's rows within its radius, by distance and then by row."""
    n_queries = queries.shape[0]
    if n_queries > 4 * _SAMPLE_QUERIES:
        try:
            _require_room(_PEAK_BYTES * n_queries * n_rows)
            may_not_fit = False
        except MemoryError:
            may_not_fit = True
        if may_not_fit:
            _refuse_by_sample(search, queries, radii, team)
    collector = WithinRadius.empty(radii)
    search(queries, collector, team)
    return collector.lists()
