"""One pass over the rows for the loss and the gradient of several outputs, tile by tile.

An output is a lane of a block of problems, or a class of a multinomial one. Weights are (outputs,
tile width), with the intercept after the features. An output's sums begin with its gradient.
"""

from typing import Any

from javelina._data.rows import Array, Rows
from javelina.linear._exact.block import Block
from javelina.linear._exact.lbfgs import tiles
from javelina.linear._exact.row_loss import independent_terms, multinomial_terms
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write


@kernel
def _fill_tile(X: Rows, rows: Array, count: int, tile: Array) -> None:
    for row in range(count):
        tiles.fetch_row(X, rows, row, len(rows) - 1, tile, row * tile.shape[1])
        write(tile, row * tile.shape[1] + X.shape[1], 1)


@kernel
def _tile_scores(tile: Array, depth: int, weights: Array, outputs: Array, scores: Array) -> None:
    height, last = len(tile), len(outputs) - 1
    for row in range(0, depth, 4):
        for slot in range(0, last, 2):
            left, right = read(outputs, slot), read(outputs, slot + 1)
            one, other = tiles.eight_dots(tile, row, weights, left, right)
            simd.store(scores, slot * height + row, one)
            simd.store(scores, (slot + 1) * height + row, other)
        if last % 2 == 0:
            odd = tiles.four_dots(tile, row, weights, read(outputs, last))
            simd.store(scores, last * height + row, odd)


@inline
def _add_four(sums: Array, outputs: Array, column: int, four: tuple[Any, ...]) -> None:
    for at in range(4):
        tiles.add(sums, read(outputs, at) * sums.shape[1] + column, four[at])


@kernel
def _add_gradients(tile: Array, depth: int, errors: Array, outputs: Array, sums: Array) -> None:
    height, width = tile.shape
    stride, in_fours = sums.shape[1], len(outputs) - len(outputs) % 4
    for column in range(0, width, tiles.WIDTH):
        for slot in range(0, in_fours * (column % tiles.STRIP == 0), 4):
            given = errors, slot * height, (height, 1), tile, column, depth
            if column + tiles.STRIP <= width:
                _add_four(sums, outputs[slot:], column, tiles.four_strip_sums(*given))
            else:
                _add_four(sums, outputs[slot:], column, tiles.four_row_sums(*given))
        for slot in range(in_fours, len(outputs)):
            total = tiles.row_sum(errors, slot * height, tile, column, depth)
            tiles.add(sums, read(outputs, slot) * stride + column, total)


@kernel
def evaluate(
    block: Block,
    weights: Array,
    outputs: Array,
    first: int,
    last: int,
    tile: Array,
    scores: Array,
    curvature: Array,
    sums: Array,
) -> None:
    """Write the `sums` of some `outputs` over a range of rows, and each row's cost × loss″.

    `first` is a multiple of `LANES`, and so is the width of `curvature` (outputs, rows). `scores`
    is (outputs, tile rows). A multinomial model's loss goes to its first class.
    """
    X, (height, width) = block.X, tile.shape
    for output in outputs:
        for at in range(output * sums.shape[1], (output + 1) * sums.shape[1]):
            write(sums, at, 0)
    for start in range(first, last, height):
        count = min(height, last - start)
        _fill_tile(X, block.rows[start:last], count, tile)
        depth = count + -count % LANES
        tiles.rescale(0.0, tile, count * width, tile, count * width, (depth - count) * width)
        _tile_scores(tile, depth, weights, outputs, scores)
        rows = start, start + count, start
        if block.targets.n_classes:
            multinomial_terms(block.targets, rows, scores, curvature, curvature[:0], sums)
        else:
            independent_terms(block.loss, block.targets, outputs, rows, scores, curvature, sums)
        _add_gradients(tile, depth, scores, outputs, sums)
