"""A row's dot product and axpy with padded weights, of which a thread may have partial copies.

`offsets` is None for weights that are one thread's own. Else it has, for each line of `LANES`
features, the distance to the thread's private copy of that line, or 0 for a line that is shared.
Only then can threads meet, so only then are loads and stores relaxed atomics. A dense row touches
every line, so its weights are always the thread's own.
"""

from typing import Any

from javelina._data.row_algebra import gathering_dot, padded_axpy, padded_dot
from javelina._data.rows import Array, Csr, Rows, entry, is_dense, span, values
from javelina.runtime import simd
from javelina.runtime.compiler.dispatch import by_first_argument, is_array
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, read_relaxed, write, write_relaxed

_LINE_BITS = LANES.bit_length() - 1


@inline
def position_of(offsets: Array | None, column: int) -> Any:
    return column if offsets is None else column + read(offsets, column >> _LINE_BITS)


@inline
def _weight(offsets: Array | None, weights: Array, column: int) -> Any:
    position = position_of(offsets, column)
    return read(weights, position) if offsets is None else read_relaxed(weights, position)


_gathered_dot = gathering_dot(_weight)


def _dense_dot(X: Array, start: int, stop: int, weights: Array, offsets: None) -> Any:
    return padded_dot(X, start, stop, weights)


def _sparse_dot(X: Csr, start: int, stop: int, weights: Array, offsets: Any) -> Any:
    return _gathered_dot(X, start, stop, weights, offsets)


dot = by_first_argument(is_array, _dense_dot, _sparse_dot)


@inline
def axpy(
    X: Rows, row: int, scale: float, weights: Array, origin: int, offsets: Array | None, gain: float
) -> None:
    """The steps of weights that are not shared are multiplied by `gain`."""
    start, stop = span(X, row)
    if is_dense(X):
        padded_axpy(values(X), start, stop, scale * gain, weights, origin)
        return
    shared, private = simd.cast(scale, weights), simd.cast(scale * gain, weights)
    for at in range(start, stop):
        column, value = entry(X, start, at)
        position = origin + position_of(offsets, column)
        if offsets is None:
            write(weights, position, read(weights, position) + private * value)
        else:
            step = (shared if position == origin + column else private) * value
            write_relaxed(weights, position, read_relaxed(weights, position) + step)
