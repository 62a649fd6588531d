"""The k nearest for a large k, as a radius search whose radii are guessed from a sample of rows.

A heap takes in k (1 + ln(n / k)) of n rows, each with an exact distance and a walk through its
levels. The radius of a query's few nearest sampled rows holds a small multiple of k, which are only
appended and sorted. If they are at least k, the first k are the answer. The odd query that finds
fewer is searched again with a heap, so a poor sample costs time and never a neighbour.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array, Rows
from javelina.neighbors import _costs
from javelina.neighbors._brute.index import scan_cost
from javelina.neighbors._collectors import NO_ROW, Search, TopK
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._order import Lists
from javelina.neighbors._search import Index
from javelina.neighbors._selection import Selection
from javelina.neighbors._store import take_rows
from javelina.neighbors._within_radius import Sink, WithinRadius
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_RESCANNED = 0.05  # The queries that are searched again add this part of the scan's cost.
_FEW_NEIGHBORS = 1000  # Fewer neighbours in all lists together cannot repay the set-up.
_DEVIATIONS = 2.5  # A radius holds so many deviations more than k, and falls short once in 160.


class Sampling(NamedTuple):
    rank: int  # The sampled row of this rank gives the radius.
    n_within: int  # The radius holds this many rows on average.

    @staticmethod
    def of(n_rows: int, k: int) -> "Sampling":
        """The rank balances the sample's heaps against the rows beyond the k-th."""
        rank = round(4 + k ** (2 / 3) / 3.5)
        # Wilson and Hilferty's quantile of the gamma distribution.
        n_within = round(k / (1 - 1 / (9 * rank) - _DEVIATIONS / (3 * math.sqrt(rank))) ** 3)
        return Sampling(rank, min(n_within, n_rows))


def sampling_that_pays(X: Array, metric: Metric, n_queries: int, k: int) -> Sampling | None:
    n_rows, width = X.shape
    if n_queries * k < _FEW_NEIGHBORS or metric.exact is None:
        return None
    rank, n_within = sampling = Sampling.of(n_rows, k)
    cost = n_within * (_costs.APPENDED + _costs.exact_cost(width)) + _costs.SAMPLING / n_queries
    if n_within < n_rows:
        cost += _costs.heap_cost(n_rows * rank // n_within, width, rank)
        cost += scan_cost(X, metric, n_queries, 1) * (rank / n_within + _RESCANNED)
    return sampling if cost < _costs.heap_cost(n_rows, width, k) else None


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
    limits = TopK.empty(queries.shape[0], 1)
    with suppress(MemoryError):  # Heaps need no more than the result.
        if sampling.n_within < len(X) and len(picks) >= sampling.rank:
            sample = index_of(take_rows(X, picks))
            distances, rows = TopK.found_by(sample.search, queries, sampling.rank, team)
            if np.isfinite(distances[:, -1]).all():
                # The sampled row's number limits too, so that ties do not flood a query.
                limits = TopK(distances[:, -1:].copy(), picks[rows[:, -1:]] + 1)
        if sampling.n_within == len(X) or np.isfinite(limits.distances).all():
            first_within = partial(_first_within, search, limits, sampling.n_within)
            return TopK.found_by(first_within, queries, k, team)
    return TopK.found_by(search, queries, k, team)


def _first_within(
    search: Search, limits: TopK, n_within: int, queries: Rows, nearest: Any, team: Team
) -> None:
    k, merging = nearest.n_neighbors, Lock()

    def take(first: int, lists: Lists) -> None:
        shape = len(lists.indptr) - 1, k
        part = TopK(np.empty(shape), np.empty(shape, np.int64))
        _copy_first(lists, part)
        with merging:  # Threads that divide the rows share their queries.
            nearest.for_queries(first, first + shape[0]).merge(part)

    search(queries, WithinRadius(limits, Sink(take, n_within, k)), team)
    short = np.flatnonzero(nearest.distances[:, -1] == np.inf)
    if len(short):
        again = TopK.found_by(search, take_rows(queries, short), k, team)
        nearest.distances[short], nearest.rows[short] = again
