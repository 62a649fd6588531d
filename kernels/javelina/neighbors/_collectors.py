"""Collectors, which keep what a search finds, and say how far from each query it must look.

An index knows a collector by `Collector` in Python, and by `radius` and `push` in compiled code.
Every collector reaches a kernel as `Pairs`, so that each scan is compiled once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.neighbors._order import Lists, precedes, sift_down, sort_heaps
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import INLINE_WORK, Team
from javelina.runtime.simd.machine import read, write

NO_ROW = np.iinfo(np.int64).max
_RADIX_K = 24  # From here on a radix sort is quicker than emptying a heap.
_RADIX_NEIGHBORS = 1000  # For this many in all, a radix sort repays its set-up.
_FILL_WORK = 4  # An empty slot costs this much in page faults, which threads can share.
_OVERFLOWING = 1e154  # A distance above this may have come out as infinity.

# `scan(start, stop)` pushes a range of rows to a collector. It serves one thread. Ranges of
# sparse rows must ascend.
Scan: TypeAlias = Callable[[int, int], None]


class Collector(Protocol):
    """The neighbours found so far for each of some queries. One thread fills it."""

    @property
    def n_neighbors(self) -> int:
        """How many a query is expected to keep. An index plans by it."""

    @property
    def most_neighbors(self) -> int:
        """How many it can keep at most."""

    @property
    def shrinks(self) -> bool:
        """Whether a push can lower a radius."""

    def fill(self, call: Callable[[Any], object]) -> None:
        """Run a kernel call on the collector's arrays, and again if they turn out too small."""

    def for_bounds(self) -> Any:
        """Arrays whose radii shrink as this collector's would, for upper bounds on distances."""

    def for_queries(self, start: int, stop: int) -> Self:
        """A view, through which a range of the queries is filled."""

    def empty_like(self) -> Self: ...

    def keep_only_radii(self) -> None:
        """Forget the rows, which were a sample and will be pushed again."""

    def finish(self) -> None:
        """Put each query's neighbours in order. Nothing may be pushed afterwards."""

    def merge(self, other: Self) -> None:
        """Take in what `other` found among other rows. Both must be finished."""


Search: TypeAlias = Callable[[Rows, Collector, Team], object]  # An index's `search` is one.


def scan_by(kernel: Callable[..., None], collector: Collector, *arguments: Any) -> Scan:
    """For a kernel that takes `(*arguments, collector, start, stop)`."""
    return lambda start, stop: collector.fill(lambda own: kernel(*arguments, own, start, stop))


def require_finite(distances: Array) -> None:
    if np.count_nonzero(np.isfinite(distances)) < distances.size:  # `all` starts more slowly.
        raise ValueError(
            "The values are too large or too small for distances in float64; rescale them."
        )


class TopK(NamedTuple):
    """Each query's k best neighbours, ordered by distance and then by row number.

    That order is total, so a list depends neither on the order of the pushes, nor on how the rows
    were divided among threads or machines. Until `finish`, each list is a max-heap. An empty slot
    holds `NO_ROW`, at a distance that k rows are known to meet.
    """

    distances: Array  # (n_queries, k) float64
    rows: Array  # (n_queries, k) int64

    @staticmethod
    def empty(n_queries: int, k: int) -> "TopK":
        return TopK(np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)).cleared()

    def cleared(self) -> "TopK":
        self.distances.fill(np.inf)  # `np.full` would show in a one-row prediction.
        self.rows.fill(NO_ROW)
        return self

    @staticmethod
    def found_by(search: Search, queries: Rows, k: int, team: Team) -> "TopK":
        n_queries = queries.shape[0]
        heaps = TopK(np.empty((n_queries, k)), np.empty((n_queries, k), np.int64))
        if (work := _FILL_WORK * n_queries * k) < INLINE_WORK:
            heaps.cleared()
        else:
            team.map_rows(lambda a, b: heaps.for_queries(a, b).cleared(), n_queries, work)
        search(queries, heaps, team)
        return heaps

    @property
    def n_neighbors(self) -> int:
        return int(self.distances.shape[1])

    @property
    def most_neighbors(self) -> int:
        return self.n_neighbors

    @property
    def shrinks(self) -> bool:
        return True

    def fill(self, call: Callable[[Any], object]) -> None:
        call(Pairs(self, *_NO_PAIRS))

    def for_bounds(self) -> "Pairs":
        return Pairs(self.empty_like(), *_NO_PAIRS)

    def for_queries(self, start: int, stop: int) -> "TopK":
        return TopK(self.distances[start:stop], self.rows[start:stop])

    def empty_like(self) -> "TopK":
        return TopK.empty(*self.distances.shape)

    def keep_only_radii(self) -> None:
        self.distances[:] = self.distances[:, :1]
        self.rows[:] = NO_ROW

    def finish(self) -> None:
        k = self.n_neighbors
        if k < _RADIX_K or self.rows.size < _RADIX_NEIGHBORS:
            sort_heaps(*self)
        else:
            indptr = np.arange(0, self.rows.size + 1, k)
            Lists(self.distances.ravel(), self.rows.ravel(), indptr).sort_each()

    def merge(self, other: "TopK") -> None:
        merge_neighbors_kernel(*self, *other)


class Pairs(NamedTuple):
    """The pairs of a query and a row that precedes its limit, as they were pushed.

    A query's limit is the first neighbour that it does not need. Without a counter, that is the
    root of a heap, which takes the row instead.
    """

    limits: TopK
    n_pushed: Array  # This one int64 goes on counting when the next three are full.
    queries: Array
    distances: Array
    rows: Array

    @staticmethod
    def empty(limits: TopK, capacity: int) -> "Pairs":
        queries, rows = np.empty((2, capacity), np.int64)
        return Pairs(limits, np.zeros(1, np.int64), queries, np.empty(capacity), rows)


_NO_PAIRS = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64)


@inline
def radius(pairs: Any, query: int) -> float:
    """The distance beyond which a query needs no row. It never grows."""
    limit: float = read(pairs.limits.distances, query * pairs.limits.rows.shape[1])
    return limit


@inline
def push(pairs: Any, query: int, distance: float, row: int) -> bool:
    """Hand over a row, which is kept if the query needs it. True if its radius may have shrunk."""
    distances, rows = pairs.limits
    root = query * rows.shape[1]
    is_within = precedes(distance, row, read(distances, root), read(rows, root))
    if len(pairs.n_pushed) == 0:
        if is_within:
            sift_down(distances, rows, root, rows.shape[1], root, distance, row)
        return is_within
    if is_within or (distance == np.inf and read(distances, root) > _OVERFLOWING):
        count = read(pairs.n_pushed, 0)
        write(pairs.n_pushed, 0, count + 1)
        if count < len(pairs.rows):
            write(pairs.queries, count, query)
            write(pairs.distances, count, distance)
            write(pairs.rows, count, row)
    return False


@kernel
def merge_neighbors_kernel(
    distances: Array, indices: Array, other_distances: Array, other_indices: Array
) -> None:
    """Merge other k-best lists into `distances` and `indices`, in place. Checks nothing.

    `distances` (float64) and `indices` (int64) have shape (n_queries, k). The other two have
    shape (n_queries, any width) and share no memory with them. Every list must ascend by
    distance and then by index. Calls that write to different arrays may run at once.
    """
    k, other_k = distances.shape[1], other_distances.shape[1]
    for query in range(len(distances)):
        kept, taken = k, 0
        while kept > 0 and taken < other_k:
            if not precedes(
                other_distances[query, taken],
                other_indices[query, taken],
                distances[query, kept - 1],
                indices[query, kept - 1],
            ):
                break
            kept, taken = kept - 1, taken + 1
        while taken > 0:  # Filling from the back overwrites nothing before it has moved.
            slot = kept + taken - 1
            distance, index = other_distances[query, taken - 1], other_indices[query, taken - 1]
            if kept > 0 and precedes(
                distance, index, distances[query, kept - 1], indices[query, kept - 1]
            ):
                kept -= 1
                distance, index = distances[query, kept], indices[query, kept]
            else:
                taken -= 1
            distances[query, slot], indices[query, slot] = distance, index
