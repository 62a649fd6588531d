"""The k nearest for a large k, as a radius search whose radii are guessed from a sample of rows.

A heap takes in k (1 + ln(n / k)) of n rows, each with an exact distance and a walk through its
levels. The radius of a query's few nearest sampled rows holds a small multiple of k, which are only
appended and sorted. If they are at least k, the first k are the answer. The odd query that finds
fewer is searched again with a heap, so a poor sample costs time and never a neighbour.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array, Rows
from javelina.neighbors import _costs
from javelina.neighbors._brute.index import scan_cost
from javelina.neighbors._collectors import NO_ROW, Search, TopK, inclusive_limits
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._order import Lists
from javelina.neighbors._pair_buffer import PairBuffer
from javelina.neighbors._search import Index
from javelina.neighbors._selection import Selection
from javelina.neighbors._store import take_rows
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_RESCANNED = 0.05  # of the scan's cost, for the queries that are searched again
_FEW_NEIGHBORS = 1000  # in all lists together, which cannot repay the set-up
_DEVIATIONS = 2.5  # of the count within a radius above k: one query in 160 is searched again


class Sampling(NamedTuple):
    rank: int  # of the sampled row that gives the radius
    n_within: int  # rows that the radius holds on average
    room: int  # for each query's rows, which a panel seldom outgrows

    @staticmethod
    def of(n_rows: int, k: int) -> "Sampling":
        """The rank balances the sample's heaps against the rows beyond the k-th."""
        rank = round(4 + k ** (2 / 3) / 3.5)
        # Wilson and Hilferty's quantile of the gamma distribution.
        n_within = round(k / (1 - 1 / (9 * rank) - _DEVIATIONS / (3 * math.sqrt(rank))) ** 3)
        return Sampling(rank, min(n_within, n_rows), min(n_within + n_within // 4, n_rows))


def sampling_that_pays(X: Array, metric: Metric, n_queries: int, k: int) -> Sampling | None:
    n_rows, width = X.shape
    if n_queries * k < _FEW_NEIGHBORS or metric.exact is None:
        return None
    rank, n_within, _ = sampling = Sampling.of(n_rows, k)
    cost = n_within * (_costs.APPENDED + _costs.exact_cost(width)) + _costs.SAMPLING / n_queries
    if n_within < n_rows:
        cost += _costs.heap_cost(n_rows * rank // n_within, width, rank)
        cost += scan_cost(X, metric, n_queries, 1) * (rank / n_within + _RESCANNED)
    return sampling if cost < _costs.heap_cost(n_rows, width, k) else None


class _FirstWithin(PairBuffer):
    """A `Collector` that writes the first k rows within each query's limit to `nearest`."""

    _way_out = "Pass fewer queries at a time."

    def __init__(self, limits: TopK, sampling: Sampling, nearest: TopK) -> None:
        super().__init__(limits)
        self._sampling = sampling
        self.n_neighbors = sampling.n_within
        self.most_neighbors = nearest.n_neighbors
        self.nearest = nearest

    def for_queries(self, start: int, stop: int) -> "_FirstWithin":
        limits = self._pairs.limits.for_queries(start, stop)
        return _FirstWithin(limits, self._sampling, self.nearest.for_queries(start, stop))

    def empty_like(self) -> "_FirstWithin":
        return _FirstWithin(self._pairs.limits, self._sampling, self.nearest.empty_like())

    def _room_per_query(self) -> int:
        return self._sampling.room

    def finish(self) -> None:
        _copy_first(self._take_lists(), self.nearest)

    def merge(self, other: "_FirstWithin") -> None:
        self.nearest.merge(other.nearest)


@kernel
def _copy_first(lists: Lists, nearest: TopK) -> None:
    k = nearest.rows.shape[1]
    for query in range(len(nearest.rows)):
        first = read(lists.indptr, query)
        count = min(k, read(lists.indptr, query + 1) - first)
        for rank in range(count):
            write(nearest.distances, query * k + rank, read(lists.distances, first + rank))
            write(nearest.rows, query * k + rank, read(lists.rows, first + rank))
        for rank in range(count, k):
            write(nearest.distances, query * k + rank, np.inf)
            write(nearest.rows, query * k + rank, NO_ROW)


def many_nearest(
    X: Array,
    selection: Selection,
    search: Search,
    index_of: Callable[[Rows], Index],
    queries: Rows,
    k: int,
    team: Team,
) -> TopK:
    """`search` is among the selected rows of `X`, and `index_of` makes the sample's index."""
    sampling = Sampling.of(len(X), k)
    picks = selection.admitted(stratified_rows(len(X), len(X) * sampling.rank // sampling.n_within))
    with suppress(MemoryError):  # Heaps need no more than the result.
        if sampling.n_within == len(X):
            limits = inclusive_limits(np.full(queries.shape[0], np.inf))
            return _first_within(search, queries, k, limits, sampling, team)
        if len(picks) >= sampling.rank:
            sample = index_of(take_rows(X, picks))
            distances, rows = TopK.found_by(sample.search, queries, sampling.rank, team)
            if np.isfinite(distances[:, -1]).all():
                # The sampled row's number limits too, so that ties do not flood a query.
                limits = TopK(distances[:, -1:].copy(), picks[rows[:, -1:]] + 1)
                return _first_within(search, queries, k, limits, sampling, team)
    return TopK.found_by(search, queries, k, team)


def _first_within(
    search: Search, queries: Rows, k: int, limits: TopK, sampling: Sampling, team: Team
) -> TopK:
    shape = queries.shape[0], k
    nearest = TopK(np.empty(shape), np.empty(shape, np.int64))
    search(queries, _FirstWithin(limits, sampling, nearest), team)
    short = np.flatnonzero(nearest.distances[:, -1] == np.inf)
    if len(short):
        again = TopK.found_by(search, take_rows(queries, short), k, team)
        nearest.distances[short], nearest.rows[short] = again
    return nearest
