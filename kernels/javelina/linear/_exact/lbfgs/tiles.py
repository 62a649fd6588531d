"""Dense arithmetic on tiles: a few rows of `X`, copied to float64 and padded with zeros.

A tile stays in cache while it is used several times, and has the same form whatever the type and
layout of `X`. Its width is a multiple of `WIDTH`, so no loop over it has a remainder.
"""

from typing import Any

import numpy as np

from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, Rows, entry, is_dense, span, values
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.integer_dot import REGISTER_LANES
from javelina.runtime.simd.lanes import four_sums, load_like
from javelina.runtime.simd.machine import read, write

WIDTH = 8  # Four sums of this many float64 keep two AVX2 multiply-add units busy.
STRIP = max(WIDTH, REGISTER_LANES)  # AVX-512 needs twice as many.
_REGISTER = STRIP // 2
_TILE_ENTRIES = 16_384  # They fill a quarter of a 512 kB cache.
_USUAL_ROWS = 64
_LEAST_ENTRIES = 2048  # A smaller tile would be mostly calls.
_CACHED_ENTRIES = 1 << 22  # A smaller table stays in cache, so prefetching only adds work.
_AHEAD = 16  # rows


def tile_shape(n_features: int) -> tuple[int, int]:
    """The rows and the width of a tile, which has a column for the intercept."""
    width = round_up(n_features + 1, WIDTH)
    height = min(max(_USUAL_ROWS, _LEAST_ENTRIES // width), _TILE_ENTRIES // width + 1)
    return round_up(height, LANES), width


@inline
def load(array: Array, at: int) -> Any:
    return simd.load(array, at, WIDTH)


@inline
def add(array: Array, at: int, vector: Any) -> None:
    simd.store(array, at, load_like(array, at, vector) + vector)


@inline
def copy_row(X: Rows, row: int, tile: Array, at: int) -> None:
    """Write a row to the row of `tile` that begins at `at`, with zeros after its features."""
    start, stop = span(X, row)
    if is_dense(X):
        whole = X.shape[1] // WIDTH * WIDTH
        for column in range(0, whole, WIDTH):
            simd.store(tile, at + column, simd.cast(load(values(X), start + column), tile))
        rest = simd.load_first(values(X), start + whole, stop - start - whole, WIDTH)
        simd.store(tile, at + whole, simd.cast(rest, tile))
    else:
        for column in range(0, tile.shape[1], WIDTH):
            simd.store(tile, at + column, simd.full(0, tile, WIDTH))
        for position in range(start, stop):
            column, value = entry(X, start, position)
            write(tile, at + column, value)


@inline
def fetch_row(X: Rows, rows: Array, index: int, last: int, tile: Array, at: int) -> None:
    """Copy the row that is listed at `index`, and prefetch a later one, up to that at `last`."""
    if values(X).size > _CACHED_ENTRIES:
        near, far = read(rows, min(index + _AHEAD, last)), read(rows, min(index + 2 * _AHEAD, last))
        prefetch_rows(X, int(near), int(far), 64)
    copy_row(X, int(read(rows, index)), tile, at)


@inline
def _four_products(tile: Array, at: int, chunk: Any, sums: tuple[Any, ...]) -> tuple[Any, ...]:
    return (
        simd.fma(load_like(tile, at, chunk), chunk, sums[0]),
        simd.fma(load_like(tile, at + tile.shape[1], chunk), chunk, sums[1]),
        simd.fma(load_like(tile, at + 2 * tile.shape[1], chunk), chunk, sums[2]),
        simd.fma(load_like(tile, at + 3 * tile.shape[1], chunk), chunk, sums[3]),
    )


@inline
def four_dots(tile: Array, row: int, weights: Array, output: int) -> Any:
    """The products of four rows, from `row` on, with an output's weights."""
    width, zero = tile.shape[1], simd.full(0, np.float64, WIDTH)
    sums: Any = zero, zero, zero, zero
    for column in range(0, width, WIDTH):
        sums = _four_products(
            tile, row * width + column, load(weights, output * width + column), sums
        )
    return four_sums(*sums)


@inline
def eight_dots(tile: Array, row: int, weights: Array, one: int, other: int) -> tuple[Any, Any]:
    """`four_dots` for two outputs, which share each load of the rows."""
    width, zero = tile.shape[1], simd.full(0, np.float64, _REGISTER)
    left = right = zero, zero, zero, zero
    for column in range(0, width, _REGISTER):
        at = row * width + column
        left = _four_products(tile, at, load_like(weights, one * width + column, zero), left)
        right = _four_products(tile, at, load_like(weights, other * width + column, zero), right)
    return four_sums(*left), four_sums(*right)


@inline
def row_sum(factors: Array, origin: int, tile: Array, at: int, depth: int) -> Any:
    """Σ factor × row over `depth` rows (a multiple of four), for the columns at `at`."""
    width = tile.shape[1]
    a = b = c = d = simd.full(0, np.float64, WIDTH)
    for row in range(0, depth, 4):
        a = simd.fma(read(factors, origin + row), load(tile, at), a)
        b = simd.fma(read(factors, origin + row + 1), load(tile, at + width), b)
        c = simd.fma(read(factors, origin + row + 2), load(tile, at + 2 * width), c)
        d = simd.fma(read(factors, origin + row + 3), load(tile, at + 3 * width), d)
        at += 4 * width
    return (a + b) + (c + d)


def _sums_of_lanes(lanes: int) -> tuple[Any, Any]:
    @inline
    def four_row_sums(
        factors: Array, origin: int, strides: tuple[int, int], tile: Array, at: int, depth: int
    ) -> Any:
        """`row_sum` for four sets of factors. `strides` lead to the next set and the next row."""
        width = tile.shape[1]
        across, down = strides
        a = b = c = d = simd.full(0, np.float64, lanes)
        for _ in range(depth):
            chunk = simd.load(tile, at, lanes)
            a = simd.fma(read(factors, origin), chunk, a)
            b = simd.fma(read(factors, origin + across), chunk, b)
            c = simd.fma(read(factors, origin + 2 * across), chunk, c)
            d = simd.fma(read(factors, origin + 3 * across), chunk, d)
            origin += down
            at += width
        return a, b, c, d

    @inline
    def add_strip(
        tile: Array, depth: int, sign: float, first: int, last: int, column: int, out: Array
    ) -> None:
        width = tile.shape[1]
        for row in range(first, min(last, column + lanes), 4):
            at = row * width + column
            for sums in four_row_sums(tile, row, (1, width), tile, column, depth):
                add(out, at, sums * sign)
                at += width

    return four_row_sums, add_strip


four_row_sums, _add_narrow_strip = _sums_of_lanes(WIDTH)
four_strip_sums, _add_strip = _sums_of_lanes(STRIP)


@kernel
def add_gram(tile: Array, depth: int, sign: float, first: int, last: int, out: Array) -> None:
    """Add ±ZᵀZ, for the top `depth` rows Z, to the upper triangle of `out[first:last]`.

    The bounds are multiples of four. Entries just below the diagonal get values of no meaning.
    """
    start, width = first - first % WIDTH, tile.shape[1]
    if (width - start) % STRIP:
        _add_narrow_strip(tile, depth, sign, first, last, start, out)
        start += WIDTH
    for column in range(start, width, STRIP):
        _add_strip(tile, depth, sign, first, last, column, out)


@inline
def dot(left: Array, at_left: int, right: Array, at_right: int, size: int) -> Any:
    """Of two runs, whose `size` is a multiple of `WIDTH`."""
    total = simd.full(0, np.float64, WIDTH)
    for step in range(size - WIDTH, -1, -WIDTH):  # Back substitution waits only for the first ones.
        total = simd.fma(load(left, at_left + step), load(right, at_right + step), total)
    return simd.sum(total)


@inline
def axpy(scale: float, source: Array, start: int, out: Array, to: int, size: int) -> None:
    """Add `scale` times a run of `source` to one of `out`, as for `dot`."""
    for step in range(0, size, WIDTH):
        total = simd.fma(scale, load(source, start + step), load(out, to + step))
        simd.store(out, to + step, total)


@inline
def rescale(scale: float, source: Array, start: int, out: Array, to: int, size: int) -> None:
    """As `axpy`, but what `out` held is replaced."""
    for step in range(0, size, WIDTH):
        simd.store(out, to + step, load(source, start + step) * scale)
