"""Scores of dense rows that are linear in the values and their squares, or in their presence.

A tile of rows is converted once into a float64 buffer that stays in cache, so a block needs no
temporary of its own size. Six rows times a panel of eight outputs are twelve AVX2 registers of
sums, which leaves room for the weights and a value.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from javelina._data.rows import Array, Matrix, read_only
from javelina._data.scores import pack_panels
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read

TILE_ROWS = 6
PANEL = 8
_AHEAD = 256  # entries between a load and its prefetch


@inline
def _convert(X: Array, start: int, stop: int, threshold: float, tile: Array) -> None:
    """`tile[0]` gets the values, or unless `threshold` is NaN their presence; `tile[1]` squares."""
    ones, limit = simd.full(1, X), simd.full(threshold, X)
    for position in range(start, stop, LANES):
        prefetch(X, position + _AHEAD)
        prefetch(X, position + _AHEAD + LANES // 2)
        if position + LANES <= stop:
            chunk = simd.load(X, position)
        else:
            chunk = simd.load_first(X, position, stop - position)
        if not math.isnan(threshold):
            chunk = simd.where(chunk > limit, ones, 0)
        wide = simd.cast(chunk, tile)
        simd.store(tile, position - start, wide)
        if len(tile) > 1:
            simd.store(tile, tile.shape[1] + position - start, wide * wide)


@inline
def _tile_sums(tile: Array, panels: Array, panel: int) -> Any:
    n_powers = len(tile)
    width = panels.shape[1] // n_powers
    a = b = c = d = e = f = simd.full(0, tile, PANEL)
    for power in range(n_powers):
        origin = (panel * n_powers + power) * width * PANEL
        for column in range(width):
            weights = simd.load(panels, origin + column * PANEL, PANEL)
            at = power * tile.shape[1] + column
            a = simd.fma(read(tile, at), weights, a)
            b = simd.fma(read(tile, at + width), weights, b)
            c = simd.fma(read(tile, at + 2 * width), weights, c)
            d = simd.fma(read(tile, at + 3 * width), weights, d)
            e = simd.fma(read(tile, at + 4 * width), weights, e)
            f = simd.fma(read(tile, at + 5 * width), weights, f)
    return a, b, c, d, e, f


@kernel
def _fill_scores(
    X: Array, threshold: float, panels: Array, constant: Array, tile: Array, out: Array
) -> None:
    """`panels` is (panels, powers × features, `PANEL`), and `tile` has a padded row a power."""
    n_rows, n_outputs = out.shape
    for first in range(0, n_rows, TILE_ROWS):
        count = min(TILE_ROWS, n_rows - first)
        _convert(X, first * X.shape[1], (first + count) * X.shape[1], threshold, tile)
        for panel in range(len(panels)):
            sums = _tile_sums(tile, panels, panel)
            output = panel * PANEL
            bias = simd.load_first(constant, output, n_outputs - output, PANEL)
            for row in range(count):
                at = (first + row) * n_outputs + output
                if at + PANEL <= out.size and (len(panels) == 1 or output + PANEL <= n_outputs):
                    simd.store(out, at, sums[row] + bias)  # the next rows overwrite any excess
                else:
                    simd.store_first(out, at, sums[row] + bias, n_outputs - output)


def with_dense_tiles(
    otherwise: Callable[[Matrix], Array],
    weights: Sequence[Array],
    constant: Array,
    threshold: float | None = None,
) -> Callable[[Matrix], Array]:
    """A serial, thread-safe scorer that leaves sparse blocks, and a few rows, to `otherwise`.

    `weights` has an array of (outputs, features) for the values, and maybe one for their squares.
    """
    packed: list[Array] = []
    limit = math.nan if threshold is None else float(threshold)

    def score(block: Matrix) -> Array:
        if not (isinstance(block, np.ndarray) and len(block) >= 2 * TILE_ROWS):
            return otherwise(block)
        # A user may have replaced a model's arrays: `otherwise` reports shapes that do not fit.
        shape = np.size(constant), block.shape[1]
        if not (np.ndim(constant) == 1 and all(np.shape(own) == shape for own in weights)):
            return otherwise(block)
        if not packed:  # a race packs twice, and nothing worse
            packed.append(pack_panels(np.hstack(weights, dtype=np.float64), PANEL))
        tile = aligned_zeros((len(weights), TILE_ROWS * block.shape[1] + LANES), np.float64)
        out = np.empty((len(block), len(constant)))
        bias = read_only(np.ascontiguousarray(constant, np.float64))
        _fill_scores(read_only(block), limit, packed[0], bias, tile, out)
        return out

    return score
