"""The moments of a table: all that least squares needs of its rows, as a sum over them.

Products are measured from one of the rows, so that a column far from zero loses no digits, and a
constant one has exactly no spread.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.layouts import dense_layout, row_block
from javelina._data.row_algebra import prefetch_rows, row_axpy
from javelina._data.rows import Array, Matrix, as_rows, entry, read_only, span, stored_entries
from javelina._data.structure import require_finite
from javelina.linear._exact.lbfgs.tiles import WIDTH, add, add_gram, copy_row, load
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros, require_memory, round_up
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

BLOCK_ENTRIES = 1 << 17  # So many stay in cache between their copy and their products.
_FULL = 0.05  # From this density on, columns are multiplied faster as dense ones.
_FAR = 16  # A column that lies so many spreads from zero is shifted.
_HEIGHT = 64  # A tile has so many rows.
_AHEAD = 16  # rows
_ALIASED = 64  # Rows whose width is a multiple of this crowd into a few sets of the cache.
_PRODUCTS_PER_CALL = 1 << 30  # More would delay Ctrl-C.


class Samples(NamedTuple):
    X: Any  # It has been checked.
    Y: Array  # (rows, targets)
    weights: Array | None
    rows: Array  # Only these count, and each has a positive weight.
    fit_intercept: bool

    def on(self, rows: Array) -> "Samples":
        return self._replace(rows=rows if self.weights is None else rows[self.weights[rows] > 0])

    def roots(self, part: slice = slice(None)) -> Array:
        rows = self.rows[part]
        return np.ones(len(rows)) if self.weights is None else np.sqrt(self.weights[rows])

    def take(self, part: slice = slice(None)) -> tuple[Any, Array]:
        """`X` and `Y` at a part of `rows`. Consecutive rows of `X` are not copied."""
        rows = self.rows[part]
        X = row_block(self.X, rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else self.X[rows]
        return X, self.Y[rows]

    @np.errstate(all="ignore")
    def origin(self) -> Array:
        """The first row's value in each column that seems far from zero beside its spread."""
        few = dense_layout(self.X[self.rows[:: len(self.rows) // 8 + 1]], 1).astype(np.float64)
        return np.where(np.abs(few - few[0]).max(axis=0) < np.abs(few[0]) / _FAR, few[0], 0)


def samples_of(X: Matrix, y: Array, weights: Array | None, fit_intercept: bool) -> Samples:
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    return Samples(X, y.reshape(len(y), -1), weights, rows, fit_intercept)


class Moments(NamedTuple):
    weight: float
    means: Array  # The features' come first, and then the targets'.
    products: Array  # (features, features + targets). They are taken about the means.
    squares: Array  # These are the targets' own, about their means too.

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


def require_in_range(X: Matrix, *sums: Array) -> None:
    """The `sums` of squares show any NaN or infinity, which spares `X` a pass of its own."""
    if not all(one.max() < 1e300 for one in sums):
        require_finite(X, "X")
        raise ValueError("X, y or sample_weight is so large that squares overflow. Scale it down.")


def is_full(X: Matrix) -> bool:
    """Whether to multiply it as a dense table. On a small one, SciPy's calls cost more."""
    return bool(stored_entries(X) >= _FULL * (math.prod(X.shape) - BLOCK_ENTRIES))


def shifted(block: Matrix, origin: Array, roots: Array) -> Any:
    """Some rows in float64, less `origin` and times their `roots`."""
    if not origin.any() and (roots == 1).all():
        return block.astype(np.float64, copy=False)
    if isinstance(block, np.ndarray):
        return (block - origin) * roots[:, np.newaxis]
    shift = sp.csr_array(roots[:, np.newaxis]) @ sp.csr_array(origin[np.newaxis])
    return sp.diags_array(roots) @ sp.csr_array(block) - shift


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

    most = max(2, int(entries) // (32 * math.prod(shape)) * 2)  # The parts then take little room.
    with np.errstate(all="ignore"), team:  # A caller need not close a team made for this sum.
        return reduce(iadd, team.map_rows(part, length, entries * cost, most=most))


@kernel
def _add_tiles(table: Any, roots: Array, origin: Array, tile: Array, sums: Array) -> None:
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
def _add_entries(X: Any, sums: Array) -> None:
    for row in range(X.shape[0]):
        start, stop = span(X, row)
        for position in range(start, stop):
            column, value = entry(X, start, position)
            row_axpy(X, row, value, sums, column * sums.shape[1], False)


def moments_of(samples: Samples, team: Team) -> Moments:
    size, n_targets, n_rows = samples.X.shape[1], samples.Y.shape[1], len(samples.rows)
    width, padded = size + n_targets, round_up(size + n_targets, WIDTH)
    padded += WIDTH * (padded % _ALIASED == 0)
    task = f"The products of {size:,} features"
    require_memory(48 * size * width, task, "Drop rare features, or use SGDRegressor.")
    if not n_rows:
        return Moments(0.0, np.zeros(width), np.zeros((size, width)), np.zeros(n_targets))
    origin = np.zeros(padded)
    origin[:size], origin[size:width] = samples.origin(), samples.Y[samples.rows[0]]
    table = as_rows(samples.X), read_only(samples.Y)

    def by_tiles(own: slice, sums: Array) -> None:
        given = (*table, read_only(samples.rows[own])), samples.roots(own), origin
        _add_tiles(*given, aligned_zeros((_HEIGHT, padded), np.float64), sums)

    def by_entries(own: slice, sums: Array) -> None:
        (X, Y), roots = samples.take(own), samples.roots(own)
        X, Y = shifted(X, origin[:size], roots), shifted(Y, origin[size:width], roots)
        _add_entries(as_rows(X), sums)
        sums[:size, size:width] += X.T @ Y
        sums[-2, :width] += np.concatenate([roots @ X, np.einsum("i,ij->j", roots, Y)])
        sums[-1, size:width] += np.einsum("ij,ij->j", Y, Y)

    add_block, length, step = by_tiles, width, _HEIGHT + _PRODUCTS_PER_CALL // (width + 256) ** 2
    if not is_full(samples.X):
        length = stored_entries(samples.X) // len(samples.Y) + n_targets
        add_block, step = by_entries, size + BLOCK_ENTRIES // length
    shape = round_up(size, 4) + 2, padded
    sums = sum_blocks(add_block, shape, n_rows, step, n_rows * length, 1 + width / 32, team)
    products, totals, squares = sums[:size, :width], sums[-2, :width], sums[-1, :width]
    require_in_range(samples.X, sums)
    weight = n_rows if samples.weights is None else samples.weights[samples.rows].sum()
    means = totals / weight
    np.copyto(products[:, :size], products[:, :size].T, where=np.tri(size, dtype=bool))
    products -= totals[:size, np.newaxis] * means
    return Moments(weight, means + origin[:width], products, (squares - totals * means)[size:])
