"""Dense search for a few queries: one read of the rows, at the speed of memory.

Each pair is first measured in the rows' own precision (float32 for narrower rows), by the metric's
`RoundedBound`. A row that is not surely beyond the query's radius is then measured exactly.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.neighbors._collectors import Collector, Scan, push, radius, scan_by
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import Metric, RoundedBound, Vector, unit_rows
from javelina.neighbors._metrics.dtypes import Dense, as_dense, load_dense
from javelina.neighbors._metrics.exact import dense_distance
from javelina.neighbors._selection import Selection, list_admitted
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, prefetch, read

GROUP = 4  # So many queries share the loads of a row, and their sums hide each other's latency.
_CHUNK_BYTES = 16 << 10  # These rows stay in L1 while every query passes over them.
_MIN_CHUNK_ROWS = 4
_SCATTERED_BYTES = 128 << 10  # Only the rows within a chunk are known to a prefetch.
_LEAD_BYTES = 2048  # Among scattered rows, the prefetch runs this far ahead.
_EPSILON = {np.float32: 2.0**-23, np.float64: 2.0**-52}


class _Panel(NamedTuple):
    exact: Array  # (queries, features) float64
    rounded: Array  # Zeros pad them to whole groups and whole vectors.
    errors: Array  # Rounding changed each query by this much.
    lengths: Array
    rounding: float  # A sum has at most this relative error.
    p: float


def _filter(bound: RoundedBound, is_grouped: bool) -> Callable[..., int]:
    """The filter of one query, or of `GROUP`. It sets a bit for each that may need the row."""
    accumulate = bound.accumulate
    exceeds = bound.exceeds

    @inline
    def add_to_one(sums: Vector, row: Vector, panel: _Panel, at: int) -> Vector:
        return accumulate(sums, row, simd.load(panel.rounded, at), panel.p)

    @inline
    def add_columns(
        sums: Vector, X: Dense, here: int, count: int, panel: _Panel, at: int
    ) -> Vector:
        """The compiler drops the squares if `exceeds` does not read them."""
        a, b, c, d, squares = sums
        row = load_dense(X, here, count, squares)
        a = add_to_one(a, row, panel, at)
        if is_grouped:
            stride = panel.rounded.shape[1]
            b = add_to_one(b, row, panel, at + stride)
            c = add_to_one(c, row, panel, at + 2 * stride)
            d = add_to_one(d, row, panel, at + 3 * stride)
        return a, b, c, d, simd.fma(row, row, squares)

    @inline
    def passing(
        X: Dense, row: int, panel: _Panel, query: int, thresholds: Any, ahead: int, pace: int
    ) -> int:
        """Prefetches from byte `ahead` on, and moves by `pace` for each vector."""
        width = X.shape[1]
        rest = width & (LANES - 1)
        here, there = row * width, query * panel.rounded.shape[1]
        zeros = simd.full(0, panel.rounded)
        sums = zeros, zeros, zeros, zeros, zeros
        for _ in range(width // LANES):
            prefetch(X.raw, ahead)
            sums = add_columns(sums, X, here, LANES, panel, there)
            here, there = here + LANES, there + LANES
            ahead += pace
        if rest:
            prefetch(X.raw, ahead)
            sums = add_columns(sums, X, here, rest, panel, there)
        square = simd.sum(sums[4])
        hits = int(not exceeds(sums[0], square, thresholds[0]))
        if is_grouped:
            hits |= int(not exceeds(sums[1], square, thresholds[1])) << 1
            hits |= int(not exceeds(sums[2], square, thresholds[2])) << 2
            hits |= int(not exceeds(sums[3], square, thresholds[3])) << 3
        return hits

    return passing


@kernel_factory
def _scan_kernel(metric: str, has_groups: bool) -> Callable[..., None]:
    exact, bound = METRICS[metric].exact, cast(RoundedBound, METRICS[metric].rounded)
    passing_one = _filter(bound, is_grouped=False)
    passing_group = _filter(bound, is_grouped=True)
    threshold_at = bound.threshold
    distance = dense_distance(exact)
    group = GROUP if has_groups else 1

    @inline
    def threshold_of(panel: _Panel, collector: Collector, query: int) -> Any:
        query = min(query, len(panel.exact) - 1)
        error, length = read(panel.errors, query), read(panel.lengths, query)
        return threshold_at(radius(collector, query), error, length, panel.rounding, panel.p)

    @inline
    def thresholds_from(panel: _Panel, collector: Collector, query: int) -> Any:
        first = threshold_of(panel, collector, query)
        if not has_groups:
            return first, first, first, first
        second = threshold_of(panel, collector, query + 1)
        third = threshold_of(panel, collector, query + 2)
        return first, second, third, threshold_of(panel, collector, query + 3)

    @kernel
    def scan_directly(
        X: Dense,
        selection: Selection,
        panel: _Panel,
        chunk: Array,
        collector: Collector,
        start: int,
        stop: int,
    ) -> None:
        """`chunk` is scratch for the numbers of a chunk's rows."""
        n_queries, row_bytes = len(panel.exact), X.raw.shape[1]
        # The next chunk is fetched evenly over the passes, so that memory is never idle.
        n_passes = -(-n_queries // group)
        row_pace = -(-row_bytes // n_passes)
        lead = 1 + _LEAD_BYTES // row_bytes
        while start < stop:
            first, count = start, min(len(chunk) - LANES, stop - start)
            start += count
            if selection.n_excluded:
                count, start = list_admitted(selection, first, stop, chunk)
            is_scattered = start - first > 2 * count
            pace = -(-LANES * X.itemsize // (1 if is_scattered else n_passes))
            ahead = (start - 1) * row_bytes
            for base in range(0, n_queries, group):
                members = (1 << min(group, n_queries - base)) - 1
                thresholds = thresholds_from(panel, collector, base)
                for at in range(count):
                    row = read(chunk, at) if selection.n_excluded else first + at
                    ahead += row_pace
                    if is_scattered:
                        ahead = read(chunk, min(at + lead, count - 1)) * row_bytes
                    if has_groups and members > 1:
                        hits = passing_group(X, row, panel, base, thresholds, ahead, pace) & members
                    else:
                        hits = passing_one(X, row, panel, base, thresholds, ahead, pace)
                    has_shrunk = False
                    while hits:
                        query = base + lowest_bit(hits)
                        hits &= hits - 1
                        measured = distance(X, row, panel.exact, query, panel.p)
                        has_shrunk |= push(collector, query, measured, row)
                    if has_shrunk:
                        thresholds = thresholds_from(panel, collector, base)

    return scan_directly


def has_groups(X: Array, metric: Metric) -> bool:
    """A group's float64 sums would not fit in registers, and a costly term hides the latency."""
    return X.dtype != np.float64 and metric.slowness == 1


@kernel
def _round_rows(rows: Array, error_norm: int, panel: _Panel) -> None:
    """A query that overflows has an infinite error, so that all rows pass."""
    for query in range(len(rows)):
        error = square = 0.0
        for column in range(rows.shape[1]):
            value = rows[query, column]
            panel.rounded[query, column] = value
            gap = abs(value - panel.rounded[query, column])
            error += gap if error_norm == 1 else gap * gap
            square += value * value
        panel.errors[query] = error if error_norm == 1 else math.sqrt(error)
        panel.lengths[query] = math.sqrt(square)


def round_queries(X: Array, metric: Metric, queries: Array) -> _Panel:
    bound = cast(RoundedBound, metric.rounded)
    n_queries, width = queries.shape
    precision = np.float64 if X.dtype == np.float64 else np.float32
    rounded = aligned_zeros((round_up(n_queries, GROUP), round_up(width, LANES)), precision)
    rounding = 4 * (width + 16) * _EPSILON[precision]
    panel = _Panel(queries, rounded, np.empty(n_queries), np.empty(n_queries), rounding, metric.p)
    unrounded = read_only(unit_rows(queries)) if bound.normalizes else queries
    _round_rows(unrounded, bound.error_norm, panel)
    return panel


def direct_scan(
    X: Array, metric: Metric, selection: Selection, panel: _Panel, collector: Collector
) -> Scan:
    scan = _scan_kernel(metric.name, has_groups(X, metric))
    chunk_bytes = _SCATTERED_BYTES if 2 * selection.n_excluded > len(X) else _CHUNK_BYTES
    chunk = np.empty(max(_MIN_CHUNK_ROWS, chunk_bytes // X[0].nbytes) + LANES, np.int64)
    return scan_by(scan, collector, as_dense(X), selection, panel, chunk)
