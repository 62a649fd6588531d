"""The metrics without bounds. Each is a function of a query and a row, as float64 arrays."""

import math
from collections.abc import Callable
from typing import Any

from javelina._data.rows import Array
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._metrics.dtypes import load_up_to
from javelina.neighbors._metrics.exact import zero_partials
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import LANES


@inline
def _hamming(query: Array, row: Array) -> float:
    unequal = 0
    for column in range(len(row)):
        unequal += query[column] != row[column]
    return unequal / len(row)


@inline
def _nan_euclidean(query: Array, row: Array) -> float:
    """Over the columns that both rows have, scaled up to all columns."""
    squares = missing = zero_partials()
    for column in range(0, len(row), LANES):
        left = len(row) - column
        gaps = load_up_to(row, column, left) - load_up_to(query, column, left)
        terms = gaps * gaps
        squares += simd.where(terms >= 0, terms, 0)
        missing = simd.where(terms >= 0, missing, missing + 1)
    return math.sqrt(simd.sum(squares) * (len(row) / (len(row) - simd.sum(missing))))


def callable_metric(function: Callable[..., Any], keywords: dict[str, Any]) -> Metric:
    def distance(query: Array, row: Array) -> float:
        value: Any = function(query, row, **keywords)
        if getattr(value, "ndim", 0) or not (hasattr(value, "__float__") and value > -math.inf):
            raise ValueError(f"metric must return a number for two rows, but returned {value!r}.")
        return float(value) if value < math.inf else math.nan  # Such a row is no neighbour.

    return Metric(CALLABLE, plain=distance)


CALLABLE = "callable"
HAMMING = Metric("hamming", plain=_hamming, counts_bits=True)
JACCARD = Metric("jaccard", counts_bits=True)
NAN_EUCLIDEAN = Metric("nan_euclidean", plain=_nan_euclidean, allows_nan=True)
