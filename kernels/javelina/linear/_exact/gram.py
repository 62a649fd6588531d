"""The products of a table's columns, or of its rows, by tiles. No BLAS is involved.

A team's workers each sum a range into a matrix of their own, and those are added in a fixed order.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, read_only
from javelina.linear._exact.lbfgs.tiles import WIDTH, add, add_gram, copy_row, dot, load
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

_HEIGHT = 64  # of a tile
_AHEAD = 16  # rows
_ALIASED = 64  # rows whose width is a multiple of this crowd into a few sets of the cache
_PRODUCTS_PER_CALL = 1 << 30  # so that Ctrl-C is prompt


def padded(width: int) -> int:
    width = round_up(width, WIDTH)
    return width + WIDTH * (width % _ALIASED == 0)


def longest_block(width: int) -> int:
    return _HEIGHT + _PRODUCTS_PER_CALL // width**2


def sum_blocks(
    add_block: Callable[[slice, Array], None],
    shape: tuple[int, ...],
    length: int,
    step: int,
    entries: float,
    cost: float,
    team: Team,
) -> Array:
    """The total of `add_block(slice, total)` over `length` items, `step` at most at a time.

    The items have so many `entries` in all, each of which is `cost` units of a team's work.
    """

    def part(first: int, last: int) -> Array:
        total = aligned_zeros(shape, np.float64)
        for start in range(first, last, step):
            stop_if_cancelled()
            add_block(slice(start, min(start + step, last)), total)
        return total

    most = max(2, int(entries) // (32 * math.prod(shape)) * 2)  # so that the parts take little room
    with np.errstate(all="ignore"):
        return reduce(iadd, team.map_rows(part, length, entries * cost, most=most))


@kernel
def add_column_products(table: Any, roots: Array, origin: Array, tile: Array, sums: Array) -> None:
    """Those of some rows of [X, Y], less `origin`. The last two rows get sums and squares."""
    X, Y, rows = table
    size, width = X.shape[1], tile.shape[1]
    for first in range(0, len(rows), _HEIGHT):
        depth = min(_HEIGHT, len(rows) - first)
        for index in range(depth):
            row = read(rows, first + index)
            ahead = read(rows, min(first + index + _AHEAD, len(rows) - 1))
            prefetch_rows(X, ahead, ahead, 64)
            copy_row(X, row, tile, index * width)
            for target in range(Y.shape[1]):
                write(tile, index * width + size + target, read(Y, row * Y.shape[1] + target))
        for column in range(0, width, WIDTH):
            total = squares = simd.full(0, np.float64, WIDTH)
            shift = load(origin, column)
            for index in range(depth):
                at, root = index * width + column, read(roots, first + index)
                chunk = (load(tile, at) - shift) * root
                simd.store(tile, at, chunk)
                total, squares = simd.fma(root, chunk, total), simd.fma(chunk, chunk, squares)
            add(sums[-2], column, total)
            add(sums[-1], column, squares)
        add_gram(tile, depth, 1.0, 0, len(sums) - 2, sums)


@kernel
def _add_row_products(
    X: Array, start: int, roots: Array, columns: tuple[Array, ...], tile: Array, sums: Array
) -> None:
    (origin, factors, squares), width = columns, tile.shape[1]
    for first in range(0, len(origin), _HEIGHT):
        depth = min(_HEIGHT, len(origin) - first)
        for row in range(len(X)):
            at, root = row * X.shape[1] + start + first, read(roots, row)
            for index in range(depth):
                value = (read(X, at + index) - read(origin, first + index)) * root
                write(tile, index * width + row, value * read(factors, first + index))
        for index in range(depth):
            squares[first + index] = dot(tile, index * width, tile, index * width, width)
        add_gram(tile, depth, 1.0, 0, len(sums), sums)


@kernel
def mirror(sums: Array, size: int) -> None:
    """Copy the upper triangle of the first `size` columns to the lower one."""
    for row in range(size):
        for column in range(row):
            write(sums, row * sums.shape[1] + column, read(sums, column * sums.shape[1] + row))


def row_products(
    X: Array, roots: Array, origin: Array, factors: Array, team: Team
) -> tuple[Array, Array]:
    """ZZᵀ and each column's square, where Z is `X` less `origin`, times `roots` and `factors`."""
    (count, size), width = X.shape, padded(len(X))
    squares = np.empty(size)

    def add_block(own: slice, total: Array) -> None:
        columns, tile = (origin[own], factors[own], squares[own]), new_tile(width)
        _add_row_products(read_only(X), own.start, roots, columns, tile, total)

    shape = round_up(count, 4), width
    sums = sum_blocks(add_block, shape, size, longest_block(width), X.size, 1 + count / 32, team)
    mirror(sums, count)
    return sums[:count, :count], squares


def new_tile(width: int) -> Array:
    return aligned_zeros((_HEIGHT, width), np.float64)
