"""What linear models do with one row of `X`: dot product, axpy, squared norm and prefetch.

Weights are a flat buffer, in which a model begins at `origin`. They come in three layouts:

- `row_*`: one model of exactly the row's width. Sums have the weights' dtype.
- `lane_*`: a feature-major panel of 16 models, so that an entry serves all in one multiply-add.
- `padded_*`: one model in the dtype of `X`, padded to a multiple of `LANES`, for SGD. Its next step
  waits for each score, so it splits a sum further, and never masks a load of the weights.

The layouts add in different orders, and seeded models depend on the order to the last bit.
"""

from collections.abc import Callable
from typing import Any

from javelina._data.rows import Array, Csr, Rows, entry, is_dense, span, values
from javelina.runtime import simd
from javelina.runtime.compiler.dispatch import by_first_argument, is_array
from javelina.runtime.compiler.jit import inline
from javelina.runtime.memory import CACHE_LINE
from javelina.runtime.simd import LANES
from javelina.runtime.simd.lanes import item_bytes, quad
from javelina.runtime.simd.machine import prefetch, read, write


@inline
def row_dot(X: Rows, row: int, weights: Array, origin: int) -> Any:
    """A row's product with the one model that begins at `origin`."""
    start, stop = span(X, row)
    if is_dense(X):
        whole = stop - (stop - start) % LANES
        chunk = simd.cast(simd.load_first(values(X), whole, stop - whole), weights)
        sums = chunk * simd.load_first(weights, origin + whole - start, stop - whole)
        for position in range(start, whole, LANES):
            chunk = simd.cast(simd.load(values(X), position), weights)
            sums = simd.fma(chunk, simd.load(weights, origin + position - start), sums)
        return simd.sum(sums)
    even = odd = simd.cast(0, weights)
    for position in range(start, stop - 1, 2):
        column, value = entry(X, start, position)
        even += simd.cast(value, weights) * read(weights, origin + column)
        column, value = entry(X, start, position + 1)
        odd += simd.cast(value, weights) * read(weights, origin + column)
    if (stop - start) % 2:
        column, value = entry(X, start, stop - 1)
        even += simd.cast(value, weights) * read(weights, origin + column)
    return even + odd


@inline
def row_axpy(X: Rows, row: int, scale: Any, weights: Array, origin: int, squared: bool) -> None:
    """Add `scale` times a row, or times its `squared` entries, to the model at `origin`."""
    start, stop = span(X, row)
    rest = start
    if is_dense(X):
        rest = stop - (stop - start) % LANES
        for position in range(start, rest, LANES):
            chunk = simd.cast(simd.load(values(X), position), weights)
            chunk = chunk * chunk if squared else chunk
            at = origin + position - start
            simd.store(weights, at, simd.fma(chunk, scale, simd.load(weights, at)))
    for position in range(rest, stop):
        column, stored = entry(X, start, position)
        value = simd.cast(stored, weights)
        value = value * value if squared else value
        write(weights, origin + column, read(weights, origin + column) + scale * value)


@inline
def lane_dot(X: Rows, row: int, weights: Array, origin: int) -> Any:
    """A row's products with the 16 models of the feature-major panel that begins at `origin`."""
    start, stop = span(X, row)
    a = b = c = d = simd.full(0, weights)
    position = start
    while position + 4 <= stop:  # Four sums hide the latency of a multiply-add.
        column, value = entry(X, start, position)
        a = simd.fma(value, simd.load(weights, origin + column * LANES), a)
        column, value = entry(X, start, position + 1)
        b = simd.fma(value, simd.load(weights, origin + column * LANES), b)
        column, value = entry(X, start, position + 2)
        c = simd.fma(value, simd.load(weights, origin + column * LANES), c)
        column, value = entry(X, start, position + 3)
        d = simd.fma(value, simd.load(weights, origin + column * LANES), d)
        position += 4
    while position < stop:
        column, value = entry(X, start, position)
        a = simd.fma(value, simd.load(weights, origin + column * LANES), a)
        position += 1
    return (a + b) + (c + d)


@inline
def four_lane_dots(X: Rows, four: tuple[int, int, int, int], weights: Array, origin: int) -> Any:
    """`lane_dot` for four dense rows, which share each load of the weights."""
    width = X.shape[1]
    at_a, at_b, at_c, at_d = four[0] * width, four[1] * width, four[2] * width, four[3] * width
    a = b = c = d = simd.full(0, weights)
    for column in range(width):
        lanes = simd.load(weights, origin + column * LANES)
        a = simd.fma(read(values(X), at_a + column), lanes, a)
        b = simd.fma(read(values(X), at_b + column), lanes, b)
        c = simd.fma(read(values(X), at_c + column), lanes, c)
        d = simd.fma(read(values(X), at_d + column), lanes, d)
    return a, b, c, d


@inline
def lane_axpy(X: Rows, row: int, scales: Any, weights: Array, origin: int, squared: bool) -> None:
    """`row_axpy` for the 16 models of a panel, each with its lane of `scales`."""
    start, stop = span(X, row)
    for position in range(start, stop):
        column, stored = entry(X, start, position)
        value = simd.cast(stored, weights)
        value = value * value if squared else value
        at = origin + column * LANES
        simd.store(weights, at, simd.fma(value, scales, simd.load(weights, at)))


@inline
def padded_dot(X: Array, start: int, stop: int, weights: Array) -> Any:
    """The product of the dense row that spans `start` to `stop` with padded weights."""
    even = odd = simd.full(0, weights)
    column = 0
    while start + column + 2 * LANES < stop:
        even = simd.fma(simd.load(X, start + column), simd.load(weights, column), even)
        column += LANES
        odd = simd.fma(simd.load(X, start + column), simd.load(weights, column), odd)
        column += LANES
    if start + column + LANES < stop:
        odd = simd.fma(simd.load(X, start + column), simd.load(weights, column), odd)
        column += LANES
    last = simd.load_first(X, start + column, stop - start - column)
    return simd.sum(simd.fma(last, simd.load(weights, column), even) + odd)


@inline
def padded_axpy(X: Array, start: int, stop: int, scale: float, weights: Array, origin: int) -> None:
    """Add `scale` times the dense row that spans `start` to `stop` to padded weights."""
    factor = simd.full(scale, weights)
    for column in range(0, stop - start, LANES):
        chunk = simd.cast(simd.load_first(X, start + column, stop - start - column), weights)
        at = origin + column
        simd.store(weights, at, simd.fma(chunk, factor, simd.load(weights, at)))


def gathering_dot(weight_at: Callable[[Any, Array, int], Any]) -> Callable[..., Any]:
    """The sparse counterpart of `padded_dot`, which reads `weight_at(layout, weights, column)`.

    The caller supplies the read, because Hogwild keeps some weights elsewhere and shares the rest.
    """

    @inline
    def four(indices: Array, a: int, b: int, c: int, d: int, weights: Array, layout: Any) -> Any:
        return quad(
            weight_at(layout, weights, read(indices, a)),
            weight_at(layout, weights, read(indices, b)),
            weight_at(layout, weights, read(indices, c)),
            weight_at(layout, weights, read(indices, d)),
        )

    @inline
    def dot(X: Csr, start: int, stop: int, weights: Array, layout: Any) -> Any:
        even = odd = simd.full(0, weights, 4)
        at, last = start, stop - 1
        while at + 8 < stop:
            gathered = four(X.indices, at, at + 1, at + 2, at + 3, weights, layout)
            even = simd.fma(simd.load(X.data, at, 4), gathered, even)
            gathered = four(X.indices, at + 4, at + 5, at + 6, at + 7, weights, layout)
            odd = simd.fma(simd.load(X.data, at + 4, 4), gathered, odd)
            at += 8
        if at < stop:  # The rest is masked, since a loop's end would be mispredicted.
            b, c, d = min(at + 1, last), min(at + 2, last), min(at + 3, last)
            gathered = four(X.indices, at, b, c, d, weights, layout)
            even = simd.fma(simd.load_first(X.data, at, stop - at, 4), gathered, even)
            a, b, c = min(at + 4, last), min(at + 5, last), min(at + 6, last)
            gathered = four(X.indices, a, b, c, last, weights, layout)
            odd = simd.fma(simd.load_first(X.data, a, stop - at - 4, 4), gathered, odd)
        return simd.sum(even + odd)

    return dot


@inline
def squared_norm(X: Rows, start: int, stop: int, like: Array) -> Any:
    """The squared length of the row that spans `start` to `stop`, in the dtype of `like`."""
    squares = simd.full(0, like)
    for position in range(start, stop, LANES):
        chunk = simd.cast(simd.load_first(values(X), position, stop - position), like)
        squares = simd.fma(chunk, chunk, squares)
    return simd.sum(squares)


@inline
def serial_squared_norm(X: Rows, start: int, stop: int, like: Array) -> float:
    """`squared_norm`, entry by entry: stored zeros change no bit, so dense and sparse agree."""
    squares = 0.0
    for position in range(start, stop):
        squares += simd.cast(entry(X, start, position)[1], like) ** 2
    return squares


def _prefetch_dense(X: Array, near: int, far: int, limit: int) -> None:
    start, stop = span(X, near)
    for position in range(start, min(stop, start + limit), CACHE_LINE // item_bytes(X)):
        prefetch(X, position)
    prefetch(X, stop - 1)


def _prefetch_sparse(X: Csr, near: int, far: int, limit: int) -> None:
    prefetch(X.indptr, far)
    position, stop = span(X, near)
    end = min(stop, position + limit) + LANES - 1
    while position < end:
        prefetch(X.data, position)
        prefetch(X.indices, position)
        position += CACHE_LINE // max(item_bytes(X.data), item_bytes(X.indices))


# `(X, near, far, limit)` starts loading up to `limit` entries of the row `near`, and the extent of
# the row `far`. The CPU follows a longer row by itself.
prefetch_rows = by_first_argument(is_array, _prefetch_dense, _prefetch_sparse)
