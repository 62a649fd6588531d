"""Sparse search: one pass over the rows serves a panel of queries.

The rows need no index, and nothing has the size of rows times features. The pass (see `postings`)
gives the metric's `SparseBound` on each distance. The best upper bounds shrink a query's radius at
once, and rows within it wait as candidates to be measured exactly: by then most have been outdone.
A metric without such a bound measures every pair.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from javelina._data.rows import Array, Csr, span
from javelina.neighbors._brute.postings import Postings, overlap_adder, postings_of
from javelina.neighbors._collectors import Collector, Scan, push, radius, scan_by
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import ExactDistance, Metric, SparseBound, Vector
from javelina.neighbors._metrics.dtypes import as_sparse, either
from javelina.neighbors._metrics.exact import column_accumulator, sparse_distance, take_partials
from javelina.neighbors._selection import Selection, is_excluded
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write

_ROUNDING = 2.0**-22  # Times (terms + 16), it exceeds the relative error of the overlaps.
_MIN_SIZE = 1e-20  # Between these two, float32 holds all of a row's terms but negligible ones.
_MAX_SIZE = 1e36
_MAX_ENTRIES = 1 << 18  # A longer row's rounding is no longer small.
_UNTOUCHED = -(2**63)  # These are the bits of −0.0.
_CANDIDATES_PER_QUERY = 64


class _State(NamedTuple):
    sizes: Array  # (queries,)
    lengths: Array  # They are the sizes' roots, or NaN where the bounds do not hold.
    radii: Array
    upper_bounds: Collector
    candidates: Array  # Each is a row and a query.
    lower_bounds: Array  # (candidates,)
    row: Array  # It holds a row's values by posting list, and is zero between rows.
    partials: Array  # One distance is summed here.
    selection: Selection
    p: float


@inline
def _length(size: float) -> float:
    return math.sqrt(size) if size == 0 or _MIN_SIZE < size < _MAX_SIZE else math.nan


@inline
def _scatter(postings: Postings, X: Csr, row: int, out: Array, keep: bool) -> None:
    """Write a row's values by posting list, or without `keep` clear them."""
    start, stop = either(X.indptr, row), either(X.indptr, row + 1)
    for position in range(start, stop):
        at = read(postings.lists, either(X.indices, position))
        write(out, at, either(X.data, position) if keep else 0)


@cache
def _row_size(size_term: Callable[[float], float]) -> Callable[[Csr, int, Array], float]:
    @inline
    def row_size(X: Csr, row: int, partials: Array) -> float:
        """Summed in the exact distance's order, since an inner product's `finish` takes it."""
        start, stop = either(X.indptr, row), either(X.indptr, row + 1)
        for position in range(start, stop):
            lane = either(X.indices, position) & (LANES - 1)
            term = size_term(either(X.data, position))
            write(partials, lane, read(partials, lane) + term)
        size: float = simd.sum(take_partials(partials))
        return size

    return row_size


@kernel_factory
def _query_kernel(metric: str) -> Callable[..., None]:
    row_size = _row_size(cast(SparseBound, METRICS[metric].sparse).size_term)

    @kernel
    def measure_queries(queries: Csr, sizes: Array, lengths: Array, partials: Array) -> None:
        for query in range(queries.shape[0]):
            sizes[query] = row_size(queries, query, partials)
            lengths[query] = _length(sizes[query])

    return measure_queries


def _refiner(exact: ExactDistance, bound: SparseBound) -> Callable[..., None]:
    accumulate, finish, is_inner_product, _ = exact
    accumulate_column = column_accumulator(accumulate)
    merged_distance = sparse_distance(exact)
    row_size = _row_size(bound.size_term)

    @inline
    def gathered_partials(postings: Postings, queries: Csr, query: int, state: _State) -> Vector:
        """An inner product with the scattered row, which spares a merge's branches."""
        start, stop = span(queries, query)
        for position in range(start, stop):
            column = read(queries.indices, position)
            value = read(state.row, read(postings.lists, column))
            accumulate_column(state.partials, column, value, read(queries.data, position), state.p)
        return take_partials(state.partials)

    @inline
    def refine(
        X: Csr, queries: Csr, postings: Postings, state: _State, collector: Collector, count: int
    ) -> None:
        """Measure and push those of the first `count` candidates that are still within a radius."""
        at = 0
        while at < count:
            row = state.candidates[at, 0]
            size = 0.0
            is_scattered = False
            while at < count and state.candidates[at, 0] == row:
                query = state.candidates[at, 1]
                lower_bound = state.lower_bounds[at]
                at += 1
                if lower_bound > state.radii[query]:
                    continue
                if is_inner_product:
                    if not is_scattered:
                        size = row_size(X, row, state.partials)
                        is_scattered = True
                        _scatter(postings, X, row, state.row, is_scattered)
                    partials = gathered_partials(postings, queries, query, state)
                    distance = finish(partials, size, state.sizes[query], state.p)
                else:
                    distance = merged_distance(X, row, (queries, state.partials), query, state.p)
                push(collector, query, distance, row)
                state.radii[query] = min(state.radii[query], radius(collector, query))
            if is_scattered:
                _scatter(postings, X, row, state.row, not is_scattered)

    return refine


def _filter(bound: SparseBound) -> tuple[Callable[..., int], Callable[..., tuple[float, float]]]:
    _, _, estimate, exceeds, to_distance = bound

    @inline
    def passing(overlaps: Vector, state: _State, first: int, length: float, rounding: float) -> int:
        """A bit for each of 16 queries within whose radius the row might be. NaN passes."""
        estimates, scales = estimate(overlaps, simd.load(state.lengths, first), length)
        disjoint = simd.reinterpret(overlaps, np.int64) == _UNTOUCHED
        lowest = estimates - scales * rounding
        radii = simd.load(state.radii, first)
        return ~int(simd.to_bits(exceeds(lowest, scales, radii, disjoint, state.p)))

    @inline
    def bounds(
        overlap: float, query_length: float, length: float, rounding: float, p: float
    ) -> tuple[float, float]:
        middle, scale = estimate(overlap, query_length, length)
        if not scale > 0:
            return -math.inf, math.inf
        error = scale * rounding
        return to_distance(middle - error, scale, p), to_distance(middle + error, scale, p)

    return passing, bounds


@kernel_factory
def _scan_kernel(metric: str) -> Callable[..., None]:
    exact = cast(ExactDistance, METRICS[metric].exact)
    bound = cast(SparseBound, METRICS[metric].sparse)
    add_overlaps = overlap_adder(bound, exact.is_inner_product)
    passing, bounds = _filter(bound)
    refine = _refiner(exact, bound)

    @kernel
    def scan_sparse(
        X: Csr,
        queries: Csr,
        postings: Postings,
        state: _State,
        collector: Collector,
        start: int,
        stop: int,
    ) -> None:
        n_queries = queries.shape[0]
        count = simd.cast(0, np.int64)  # A literal would compile `refine` twice.
        while stop > start and is_excluded(state.selection, stop - 1):
            stop -= 1  # The last row must be admitted, since it has the candidates measured.
        for row in range(start, stop):
            if is_excluded(state.selection, row):
                continue
            n_entries = either(X.indptr, row + 1) - either(X.indptr, row)
            size = add_overlaps(postings, X, row)
            rounding = (n_entries + 16) * _ROUNDING
            length = _length(size) if n_entries < _MAX_ENTRIES else math.nan
            for first in range(0, n_queries, LANES):
                overlaps = simd.cast(simd.load(postings.overlaps, first), np.float64)
                simd.store(postings.overlaps, first, simd.full(-0.0, np.float32))
                hits = passing(overlaps, state, first, length, rounding)
                hits &= (1 << min(LANES, n_queries - first)) - 1
                while hits:
                    lane = lowest_bit(hits)
                    hits &= hits - 1
                    query = first + lane
                    overlap = simd.lane(overlaps, lane)
                    lower, upper = bounds(overlap, state.lengths[query], length, rounding, state.p)
                    state.lower_bounds[count] = lower
                    state.candidates[count, 0], state.candidates[count, 1] = row, query
                    count += 1
                    push(state.upper_bounds, query, upper, row)
                    state.radii[query] = min(state.radii[query], radius(state.upper_bounds, query))
            if row == stop - 1 or count + n_queries > len(state.lower_bounds):
                refine(X, queries, postings, state, collector, count)
                count = simd.cast(0, np.int64)

    return scan_sparse


@kernel_factory
def _unfiltered_kernel(metric: str) -> Callable[..., None]:
    distance = sparse_distance(METRICS[metric].exact)

    @kernel
    def scan_all_pairs(
        X: Csr,
        selection: Selection,
        queries_and_partials: tuple[Csr, Array],
        p: float,
        collector: Collector,
        start: int,
        stop: int,
    ) -> None:
        for row in range(start, stop):
            if not is_excluded(selection, row):
                for query in range(queries_and_partials[0].shape[0]):
                    push(collector, query, distance(X, row, queries_and_partials, query, p), row)

    return scan_all_pairs


def sparse_scan(
    X: Csr, metric: Metric, selection: Selection, queries: Csr, collector: Collector
) -> Scan:
    X = as_sparse(X)
    if metric.sparse is None:
        scan = _unfiltered_kernel(metric.name)
        return scan_by(scan, collector, X, selection, (queries, np.zeros(LANES)), metric.p)
    postings = postings_of(queries)
    max_candidates = _CANDIDATES_PER_QUERY * queries.shape[0]
    padded = len(postings.overlaps)
    state = _State(
        sizes=np.zeros(padded),
        lengths=np.zeros(padded),
        radii=np.full(padded, np.inf),
        upper_bounds=collector.for_bounds(),
        candidates=np.empty((max_candidates, 2), np.int64),
        lower_bounds=np.empty(max_candidates),
        row=np.zeros(len(postings.starts)),
        partials=np.zeros(LANES),
        selection=selection,
        p=metric.p,
    )
    _query_kernel(metric.name)(as_sparse(queries), state.sizes, state.lengths, state.partials)
    return scan_by(_scan_kernel(metric.name), collector, X, queries, postings, state)
