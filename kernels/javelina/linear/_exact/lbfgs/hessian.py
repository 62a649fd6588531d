"""Estimating each output's Hessian from a sample of the rows, and solving with it.

With h = cost × loss″ and the intercept's penalty as one more row, at x = 0, the change of variable
c = b + mean·w, for the h-weighted mean of the rows, splits the Hessian into

    mass = Σ h  for c,    and    I + Σ h (x − mean)(x − mean)ᵀ  for w.

The second is kept as its diagonal, or as its Cholesky factor.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.linear._exact.lbfgs import tiles
from javelina.linear._exact.lbfgs.tiles import WIDTH, add, add_gram, axpy, dot, load, rescale
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd.machine import read, write

_CHANCE_BITS = 24  # Chances are summed in fixed point, so that no row is drawn twice.
_CERTAIN = 1 << _CHANCE_BITS
_LONG = 2.0  # A row is long from this many times the mean squared length.
_LEAST_MASS = 1e-200  # An output without curvature must not divide by zero.
_LEAST_VARIANCE = 1e-14  # A smaller part of the second moment is rounding.
# This part of the diagonal makes collinear columns share weight where rounding hides the penalty.
_DAMPING = 1e-11
_PANEL = 32  # So many rows of the factor update the rest together.


class Sample(NamedTuple):
    """By output. The weights are written over the curvature that they are drawn from."""

    rows: Array  # (outputs, rows) uint32
    weights: Array  # (outputs, rows)
    sizes: Array  # (outputs,)
    shards: Array  # These are the edges of the ranges of rows that are drawn from.
    drawn: Array  # (shards, outputs). It counts the rows that each range gave.


class Preconditioner(NamedTuple):
    means: Array  # (outputs, width). The intercept's is zero.
    inverse: Array  # (outputs, width). It inverts the diagonal, or U's. A 0 holds an unknown.
    factors: Array  # (outputs, width, width), or empty. Each is U of UᵀU, less its diagonal.
    is_factored: Array  # (outputs,)
    n_features: int
    fit_intercept: bool
    intercept_penalty: float


@inline
def _stress(norms: Array, index: int, mean_norm: float) -> float:
    """A long row is the likelier by its length, since it may be all that curves a rare column."""
    length: float = read(norms, index) * (1 / mean_norm)
    return length if length > _LONG else 1.0


@kernel
def draw_rows(
    rows: Array,
    norms: Array,
    mean_norm: float,
    outputs: Array,
    thresholds: Array,
    sample: Sample,
    shard: int,
) -> int:
    """Systematic sampling in proportion to curvature. A row above the threshold is certain.

    Returns the rows drawn from this shard, for all the outputs.
    """
    first, last, total = sample.shards[shard], sample.shards[shard + 1], 0
    for output in outputs:
        origin, credit = output * sample.weights.shape[1], _CERTAIN // 2
        threshold = max(thresholds[output], _LEAST_MASS)
        scale = _CERTAIN / threshold
        for index in range(first, last):
            chance = read(sample.weights, origin + index) * _stress(norms, index, mean_norm) * scale
            write(sample.rows, origin + first + (credit >> _CHANCE_BITS), index)
            credit += int(chance if chance < _CERTAIN else _CERTAIN)
        sample.drawn[shard, output] = count = credit >> _CHANCE_BITS
        for at in range(origin + first, origin + first + count):
            index = read(sample.rows, at)
            weight = threshold / _stress(norms, index, mean_norm)
            write(sample.weights, at, max(read(sample.weights, origin + index), weight))
            write(sample.rows, at, read(rows, index))
        total += count
    return total


@inline
def _join_shards(sample: Sample, output: int) -> None:
    rows, weights, size = sample.rows[output], sample.weights[output], 0
    for shard, count in enumerate(sample.drawn[:, output]):
        for at in range(sample.shards[shard], sample.shards[shard] + count):
            rows[size], weights[size] = rows[at], weights[at]
            size += 1
    sample.sizes[output] = size


@inline
def _sampled_row(X: Rows, sample: Sample, output: int, index: int, tile: Array, at: int) -> float:
    """Copy a row of the sample into the tile, and return its weight."""
    origin, last = output * sample.rows.shape[1], read(sample.sizes, output) - 1
    tiles.fetch_row(X, sample.rows, origin + index, origin + last, tile, at)
    return read(sample.weights, origin + index)  # type: ignore[no-any-return]


@kernel
def form_diagonals(
    X: Rows, outputs: Array, sample: Sample, preconditioner: Preconditioner, tile: Array
) -> None:
    """Gather the rows drawn for some outputs, and make their diagonal preconditioners."""
    means, squares, width = preconditioner.means, preconditioner.inverse, tile.shape[1]
    for output in outputs:
        origin = output * width
        _join_shards(sample, output)
        for at in range(origin, origin + width):
            write(means, at, 0)
            write(squares, at, 0)
        mass = preconditioner.intercept_penalty + _LEAST_MASS
        for index in range(read(sample.sizes, output)):
            weight = _sampled_row(X, sample, output, index, tile, 0)
            mass += weight
            for column in range(0, width, WIDTH):
                chunk = load(tile, column)
                add(means, origin + column, chunk * weight)
                add(squares, origin + column, chunk * weight * chunk)
        for at in range(origin, origin + width):
            first, second = read(means, at), read(squares, at)
            mean = first / mass * preconditioner.fit_intercept
            write(means, at, mean)
            write(squares, at, 1 / (max(second - mean * first, _LEAST_VARIANCE * second) + 1))
        write(squares, origin + X.shape[1], preconditioner.fit_intercept / mass)


@kernel
def form_hessians(
    X: Rows,
    outputs: Array,
    sample: Sample,
    preconditioner: Preconditioner,
    tile: Array,
    first: int,
    last: int,
) -> None:
    """Write rows `first` to `last` of Σ h (x − mean)(x − mean)ᵀ into some outputs' `factors`."""
    means, (height, width) = preconditioner.means, tile.shape
    for output in outputs:
        hessian = preconditioner.factors[output]
        for at in range(first * width, last * width):
            write(hessian, at, 0)
        rescale(np.sqrt(preconditioner.intercept_penalty), means, output * width, tile, 0, width)
        depth = 1
        for index in range(read(sample.sizes, output)):
            if depth == height:
                add_gram(tile, depth, 1.0, first, last, hessian)
                depth = 0
            root = np.sqrt(_sampled_row(X, sample, output, index, tile, depth * width))
            for column in range(first, width, WIDTH):
                at = depth * width + column
                simd.store(tile, at, (load(tile, at) - load(means, output * width + column)) * root)
            depth += 1
        add_gram(tile, depth, 1.0, first, last, hessian)


@kernel
def factorise(outputs: Array, preconditioner: Preconditioner, caution: float) -> None:
    """Add the penalty to some outputs' Hessians, and replace them by their Cholesky factors.

    Up to `caution` more stands for the rows that will curve the loss before the next Hessian.
    """
    n_features, width = preconditioner.n_features, preconditioner.means.shape[1]
    for output in outputs:
        factor, inverse = preconditioner.factors[output], preconditioner.inverse[output]
        preconditioner.is_factored[output] = True
        for row in range(n_features):  # Until it is used, this holds the least pivot.
            inverse[row] = 1 + _DAMPING * factor[row, row] + min(caution, factor[row, row] / 10)
        for top in range(0, n_features, _PANEL):
            for row in range(top, min(top + _PANEL, n_features)):
                start = row - row % WIDTH
                at, size = row * width + start, width - start
                if row % 4 == 0:
                    add_gram(factor[top:], row - top, -1.0, row, row + 4, factor)
                for above in range(row - row % 4, row):
                    axpy(-factor[above, row], factor, above * width + start, factor, at, size)
                inverse[row] = 1 / np.sqrt(max(factor[row, row], 0.0) + inverse[row])
                for column in range(start, row + 1):
                    factor[row, column] = 0
                rescale(inverse[row], factor, at, factor, at, size)
            add_gram(factor[top:], _PANEL, -1.0, top + _PANEL, width, factor)


@inline
def _solve(preconditioner: Preconditioner, output: int, vector: Array) -> None:
    means, inverse, factors, is_factored, n_features, _, _ = preconditioner
    origin, width = output * len(vector), len(vector)
    axpy(-vector[n_features], means, origin, vector, 0, width)
    if is_factored[output]:
        factor = factors[output]
        for row in range(n_features):
            start = row - row % WIDTH
            solved = read(vector, row) * read(inverse, origin + row)
            axpy(-solved, factor, row * width + start, vector, start, width - start)
            write(vector, row, solved)
        for row in range(n_features - 1, -1, -1):
            start = row - row % WIDTH
            known = dot(factor, row * width + start, vector, start, width - start)
            write(vector, row, (read(vector, row) - known) * read(inverse, origin + row))
    else:
        for column in range(n_features):
            write(vector, column, read(vector, column) * read(inverse, origin + column))
    vector[n_features] *= inverse[output, n_features]
    vector[n_features] -= dot(means, origin, vector, 0, width)


@kernel
def precondition(preconditioner: Preconditioner, first: int, last: int, vectors: Array) -> None:
    """Multiply `vectors` (any, outputs, width) by the inverse Hessians of a range of outputs.

    Several outputs are the classes of one model, whose optimum sums to zero over them. Only the
    penalty curves the directions that leave that plane, so the result is projected onto it.
    """
    width = vectors.shape[2]
    for output in range(first, last):
        for at in range(len(vectors)):  # The factor is still in cache for the second.
            _solve(preconditioner, output, vectors[at, output])
    for at in range(len(vectors) if last - first > 1 else 0):
        for column in range(0, width, WIDTH):
            total = simd.full(0, np.float64, WIDTH)
            for output in range(first, last):
                total += load(vectors[at], output * width + column)
            for output in range(first, last):
                add(vectors[at], output * width + column, total / (first - last))
