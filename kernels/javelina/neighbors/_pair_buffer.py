"""What the collectors with fixed radii have in common: pairs are appended, and sorted at the end.

Kernels cannot allocate. They append to a buffer, and only count what does not fit; the call is
then repeated with a larger one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._collectors import Pairs, TopK
from javelina.neighbors._order import Lists
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import shard_ranges, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

_BUFFER_BYTES = 24
_MIN_CAPACITY = 1 << 12


class PairBuffer:
    """A part of a `Collector`. A subclass says what becomes of the sorted lists."""

    shrinks = False
    _way_out: str  # when memory is short

    def __init__(self, limits: TopK) -> None:
        self._pairs = Pairs.empty(limits, 0)

    def for_bounds(self) -> Pairs:
        return Pairs.empty(self._pairs.limits, 0)

    def keep_only_radii(self) -> None:
        self._pairs.n_pushed[0] = 0

    def fill(self, call: Callable[[Any], object]) -> None:
        before = int(self._pairs.n_pushed[0])
        if len(self._pairs.rows) == 0:
            n_queries = len(self._pairs.limits.rows)
            self._grow(0, max(_MIN_CAPACITY, self._room_per_query() * n_queries))
        call(self._pairs)
        while (count := int(self._pairs.n_pushed[0])) > len(self._pairs.rows):
            self._grow(before, 2 * count)
            call(self._pairs)

    def _room_per_query(self) -> int:
        raise NotImplementedError

    def _grow(self, kept: int, capacity: int) -> None:
        require_memory(_BUFFER_BYTES * capacity, "Collecting the neighbors", self._way_out)
        old, new = self._pairs, Pairs.empty(self._pairs.limits, capacity)
        new.queries[:kept] = old.queries[:kept]
        new.distances[:kept] = old.distances[:kept]
        new.rows[:kept] = old.rows[:kept]
        new.n_pushed[0] = kept
        self._pairs = new

    def _take_lists(self) -> Lists:
        """Each query's neighbours in order. The buffer is let go."""
        pairs, self._pairs = self._pairs, self.for_bounds()
        count = int(pairs.n_pushed[0])
        lists = Lists.empty(np.bincount(pairs.queries[:count], minlength=len(pairs.limits.rows)))
        cursors = lists.indptr.copy()
        for start, stop in shard_ranges(count, count):
            stop_if_cancelled()
            _group_by_query(pairs, cursors, lists, start, stop)
        lists.sort_each()
        return lists


@kernel
def _group_by_query(pairs: Pairs, cursors: Array, lists: Lists, start: int, stop: int) -> None:
    for pair in range(start, stop):
        query = read(pairs.queries, pair)
        slot = read(cursors, query)
        write(cursors, query, slot + 1)
        write(lists.distances, slot, read(pairs.distances, pair))
        write(lists.rows, slot, read(pairs.rows, pair))
