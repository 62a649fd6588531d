"""What the kernels of the exact solvers work on: a block of problems, one a SIMD lane.

Weights are feature-major, (features + 1, lanes) with the intercept last, so that one entry of
`X` serves 16 problems in one vector operation. A lone problem has one lane, and its dense rows
are vectorised along the features instead. Kernels are built once for each of the two widths.
"""

from typing import Any, NamedTuple

from javelina._data import row_algebra
from javelina._data.rows import Array, Rows, span
from javelina.linear._exact.targets import BlockTargets
from javelina.linear._losses import Loss
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read

_AHEAD = 16  # rows


class Block(NamedTuple):
    """The loss of each lane is Σ cost × loss(target, score) over `rows`."""

    X: Rows
    rows: Array  # int64 row numbers
    targets: BlockTargets
    loss: Loss


@inline
def _single_dot(X: Rows, row: int, weights: Array, origin: int) -> Any:
    return simd.full(row_algebra.row_dot(X, row, weights, origin), weights, 1)


@inline
def _single_axpy(X: Rows, row: int, scale: Any, weights: Array, origin: int, squared: bool) -> None:
    row_algebra.row_axpy(X, row, simd.lane(scale, 0), weights, origin, squared)


# By lane count: a row's product with the weights, and adding a row (or its square) to them.
DOT = {1: _single_dot, LANES: row_algebra.lane_dot}
AXPY = {1: _single_axpy, LANES: row_algebra.lane_axpy}


@kernel
def squared_norms(X: Rows, rows: Array, first: int, last: int, out: Array) -> float:
    """Fill `out[first:last]`, and return its sum."""
    total = 0.0
    for index in range(first, last):
        ahead = read(rows, min(index + _AHEAD, last - 1))
        row_algebra.prefetch_rows(X, ahead, ahead, 64)
        start, stop = span(X, read(rows, index))
        out[index] = row_algebra.squared_norm(X, start, stop, out)
        total += out[index]
    return total
