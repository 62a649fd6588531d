"""The moments of a table: all that least squares needs of its rows, as a sum over them.

Products are measured from one of the rows, so that a column far from zero loses no digits, and a
constant one has exactly no spread. Callers hold BLAS to one thread, and a team shares the blocks.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.layouts import dense_layout
from javelina._data.rows import Array, Matrix, as_rows, read_only, stored_entries
from javelina.linear._exact.lbfgs.tiles import WIDTH, add, add_gram, copy_row, load, tile_shape
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_memory, round_up
from javelina.runtime.parallel.blas import thread_local_limit
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

BLOCK_ENTRIES = 1 << 17  # stay in cache between their copy and their products
LEAST_BLOCK = 256  # rows or columns; BLAS is slow on fewer
_WIDEST_TILE = 160  # columns; BLAS is faster on more
_FAR = 16
_FULL = 0.06  # from this density on, a block is multiplied faster as a dense one


class Samples(NamedTuple):
    X: Any  # a checked matrix
    Y: Array  # (rows, targets)
    weights: Array | None
    rows: Array  # those that count, each with a positive weight
    fit_intercept: bool

    def on(self, rows: Array) -> "Samples":
        return self._replace(rows=rows if self.weights is None else rows[self.weights[rows] > 0])

    def roots(self, part: slice = slice(None)) -> Array:
        rows = self.rows[part]
        return np.ones(len(rows)) if self.weights is None else np.sqrt(self.weights[rows])

    def take(self, part: slice = slice(None)) -> tuple[Any, Array]:
        """`X` and `Y` at a part of `rows`. Consecutive dense rows are not copied."""
        rows = self.rows[part]
        where = slice(rows[0], rows[-1] + 1) if (rows[1:] - rows[:-1] == 1).all() else rows
        return self.X[where], self.Y[where]

    def origin(self) -> Array:
        """The first row's value in each column that seems far from zero beside its spread."""
        few = dense_layout(self.X[self.rows[:: len(self.rows) // 8 + 1]], 1).astype(np.float64)
        return np.where(np.abs(few - few[0]).max(axis=0) < np.abs(few[0]) / _FAR, few[0], 0)


def samples_of(X: Matrix, y: Array, weights: Array | None, fit_intercept: bool) -> Samples:
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    return Samples(X, y.reshape(len(y), -1), weights, rows, fit_intercept)


class Moments(NamedTuple):
    weight: float
    means: Array  # of the features, then of the targets
    products: Array  # (features, features + targets), about the means
    squares: Array  # of the targets, likewise

    def merged(self, other: "Moments") -> "Moments":
        """By Chan, Golub and LeVeque's formula, which subtracts no two sums."""
        weight, apart = self.weight + other.weight, other.means - self.means
        share, size = other.weight / (weight or 1), len(self.products)
        spread = apart * (self.weight * share)
        products = self.products + other.products + np.outer(spread[:size], apart)
        squares = self.squares + other.squares + (spread * apart)[size:]
        return Moments(weight, self.means + apart * share, products, squares)

    def for_model(self, fit_intercept: bool) -> "Moments":
        """Without an intercept, the moments about zero."""
        if fit_intercept:
            return self
        sums, size = self.means * self.weight, len(self.products)
        products = self.products + np.outer(sums[:size], self.means)
        return Moments(self.weight, sums * 0, products, self.squares + (sums * self.means)[size:])


def require_in_range(*sums: Array) -> None:
    if not all(one.max() < 1e300 for one in sums):
        raise ValueError("X, y or sample_weight is so large that squares overflow. Scale it down.")


def shifted(block: Matrix, origin: Array, roots: Array) -> Any:
    """Some rows in float64, less `origin` and times their `roots`. Full ones become dense."""
    if stored_entries(block) >= _FULL * len(roots) * len(origin):
        rows = dense_layout(block, 1)
        rows = rows - origin if origin.any() else rows.astype(np.float64, copy=False)
        return rows if (roots == 1).all() else rows * roots[:, np.newaxis]
    shift = sp.csr_array(roots[:, np.newaxis]) @ sp.csr_array(origin[np.newaxis])
    return sp.diags_array(roots) @ sp.csr_array(block) - shift


def sum_blocks(add_block: Any, shape: tuple[int, int], step: int, first: int, last: int) -> Array:
    """A worker's total of `add_block(slice, total)` over its range, with BLAS on its own thread."""
    total = np.zeros(shape)
    with thread_local_limit(1), np.errstate(all="ignore"):
        for start in range(first, last, step):
            stop_if_cancelled()
            add_block(slice(start, min(start + step, last)), total)
    return total


@kernel
def _sum_tiles(table: Any, roots: Array, origin: Array, tile: Array, sums: Array) -> None:
    X, Y, rows = table
    size, (height, width) = X.shape[1], tile.shape
    for first in range(0, len(rows), height):
        depth = min(height, len(rows) - first)
        for index in range(depth):
            copy_row(X, rows[first + index], tile, index * width)
            for target, value in enumerate(Y[rows[first + index]]):
                write(tile, index * width + size + target, value)
        for column in range(0, width, WIDTH):
            total = squares = simd.full(0, np.float64, WIDTH)
            for index in range(depth):
                at, root = index * width + column, read(roots, first + index)
                chunk = (load(tile, at) - load(origin, column)) * root
                simd.store(tile, at, chunk)
                total, squares = simd.fma(root, chunk, total), simd.fma(chunk, chunk, squares)
            add(sums[-2], column, total)
            add(sums[-1], column, squares)
        add_gram(tile, depth, 1.0, 0, len(sums) - 2, sums)


def moments_of(samples: Samples, team: Team) -> Moments:
    size, n_targets, n_rows = samples.X.shape[1], samples.Y.shape[1], len(samples.rows)
    width, length = size + n_targets, stored_entries(samples.X) // len(samples.Y) + 1
    length = size if length >= _FULL * size else length
    task = f"The products of {size:,} features"
    require_memory(48 * size * width, task, "Drop rare features, or use SGDRegressor.")
    if not n_rows:
        return Moments(0.0, np.zeros(width), np.zeros((size, width)), np.zeros(n_targets))
    height, padded = tile_shape(width - 1)
    origin = np.hstack([samples.origin(), samples.Y[samples.rows[0]], np.zeros(padded - width)])
    step = max(LEAST_BLOCK, BLOCK_ENTRIES // (length + n_targets))
    shape = round_up(size, 4) + 2, padded  # the products, then the sums and the targets' squares

    def by_tiles(first: int, last: int) -> Array:
        sums, own = np.zeros(shape), slice(first, last)
        table = as_rows(samples.X), read_only(samples.Y), read_only(samples.rows[own])
        _sum_tiles(table, samples.roots(own), origin, np.zeros((height, padded)), sums)
        return sums

    def by_blas(own: slice, sums: Array) -> None:
        (X, Y), roots = samples.take(own), samples.roots(own)
        X, Y = shifted(X, origin[:size], roots), shifted(Y, origin[size:width], roots)
        times = X.T.dot  # `@` keeps the GIL if its result is small
        sums[:size, :size] += dense_layout(times(X), 1)
        sums[:size, size:width] += times(Y)
        sums[-2, :width] += np.concatenate([times(roots), roots.dot(Y)])
        sums[-1, size:width] += np.einsum("ij,ij->j", Y, Y)

    part = by_tiles if width <= _WIDEST_TILE else partial(sum_blocks, by_blas, shape, step)
    most = max(2, n_rows * length // (32 * size * width) * 2)  # so that the parts take little room
    work = n_rows * length * (1 + width / 32)
    sums = reduce(np.add, team.map_rows(part, n_rows, work, most=most))[:, :width]
    require_in_range(sums)
    weight = n_rows if samples.weights is None else samples.weights[samples.rows].sum()
    means, products = sums[-2] / weight, sums[:size]
    np.copyto(products[:, :size], products[:, :size].T, where=np.tri(size, dtype=bool))
    products -= sums[-2, :size, np.newaxis] * means
    return Moments(weight, means + origin[:width], products, (sums[-1] - sums[-2] * means)[size:])
