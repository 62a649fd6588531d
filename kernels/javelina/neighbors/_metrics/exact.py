"""A metric's exact distance between two rows, for every index.

It is computed in float64 from the stored values. Column `j` goes, unfused and in ascending order,
into partial result `j % 16`, and the partial results meet in a fixed tree. A column of zeros
changes nothing, so dense and sparse rows of any dtype give the same bits on any CPU.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from javelina._data.rows import Array, Csr, span
from javelina.neighbors._metrics.definition import Accumulate, ExactDistance, Vector
from javelina.neighbors._metrics.dtypes import Dense, either, load_dense, load_up_to
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read

_NO_COLUMN = np.iinfo(np.int64).max


@inline
def zero_partials() -> Vector:
    return simd.full(0, np.float64)


@inline
def take_partials(partials: Array) -> Vector:
    """The partial results of a sparse pair, which are left at zero."""
    taken = simd.load(partials, 0)
    simd.store(partials, 0, zero_partials())
    return taken


@cache
def column_accumulator(accumulate: Accumulate) -> Callable[..., None]:
    @inline
    def accumulate_column(partials: Array, column: int, row: float, query: float, p: Any) -> None:
        lane = column & (LANES - 1)
        before = simd.load(partials, lane, 1)
        after = accumulate(
            before, simd.full(row, np.float64, 1), simd.full(query, np.float64, 1), p
        )
        simd.store(partials, lane, after)

    return accumulate_column


def _rescued(distance_by: Callable[[ExactDistance], Any], exact: ExactDistance) -> Any:
    assert exact.rescue is not None
    plain = distance_by(exact._replace(rescue=None))
    unit_of, in_units = map(distance_by, exact.rescue)

    @inline
    def distance(X: Any, row: int, queries: Any, query: int, p: float) -> Any:
        result = plain(X, row, queries, query, p)
        if not math.isnan(result):
            return result
        unit = unit_of(X, row, queries, query, p)
        return in_units(X, row, queries, query, (p, unit)) if 0 < unit < math.inf else unit

    return distance


@cache
def dense_distance(exact: ExactDistance) -> Callable[[Dense, int, Array, int, float], float]:
    if exact.rescue is not None:
        return _rescued(dense_distance, exact)  # type: ignore[no-any-return]
    accumulate = exact.accumulate
    finish = exact.finish

    @inline
    def add_columns(sums: Vector, X: Dense, here: int, query: Vector, count: int, p: Any) -> Vector:
        """The compiler drops the squares if `finish` does not read them."""
        row = load_dense(X, here, count, query)
        return accumulate(sums[0], row, query, p), sums[1] + row * row, sums[2] + query * query

    @inline
    def distance(X: Dense, row: int, queries: Array, query: int, p: Any) -> float:
        """`queries` is float64."""
        width = X.shape[1]
        here, there = row * width, query * width
        sums = zero_partials(), zero_partials(), zero_partials()
        for _ in range(width // LANES):
            sums = add_columns(sums, X, here, simd.load(queries, there), LANES, p)
            here, there = here + LANES, there + LANES
        rest = width & (LANES - 1)
        if rest:
            sums = add_columns(sums, X, here, load_up_to(queries, there, rest), rest, p)
        partials, row_squares, query_squares = sums
        return finish(partials, simd.sum(row_squares), simd.sum(query_squares), p)

    return distance


@cache
def sparse_distance(exact: ExactDistance) -> Callable[[Csr, int, Any, int, float], float]:
    """For a metric that is no inner product: a merge of two rows whose columns ascend."""
    if exact.rescue is not None:
        return _rescued(sparse_distance, exact)  # type: ignore[no-any-return]
    accumulate_column = column_accumulator(exact.accumulate)
    finish = exact.finish

    @inline
    def distance(X: Csr, row: int, queries_and_partials: Any, query: int, p: Any) -> float:
        """The partials are scratch: `LANES` zeros, which are left so."""
        queries, partials = queries_and_partials
        here, row_end = either(X.indptr, row), either(X.indptr, row + 1)
        there, query_end = span(queries, query)
        while here < row_end or there < query_end:
            row_column = query_column = _NO_COLUMN
            row_value = query_value = 0.0
            if here < row_end:
                row_column, row_value = either(X.indices, here), either(X.data, here)
            if there < query_end:
                query_column, query_value = read(queries.indices, there), read(queries.data, there)
            # No branch asks which row is behind, since it could not be predicted.
            column = min(row_column, query_column)
            in_row, in_query = row_column == column, query_column == column
            accumulate_column(partials, column, row_value * in_row, query_value * in_query, p)
            here, there = here + in_row, there + in_query
        return finish(take_partials(partials), math.nan, math.nan, p)

    return distance
