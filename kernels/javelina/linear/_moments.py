"""The means and spreads of the columns, which a stream of batches can add to.

They come from an evenly spread sample of the rows, counted over all shards, and from the values
alone. So neither the shards nor a dense or sparse layout change them.

A cell far outside the rest of its column counts as if it were near them. One wild value would
otherwise pass for the column's scale, and the column's other values for a constant.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from javelina._data.row_algebra import row_dot
from javelina._data.rows import Array, Matrix, Rows, as_rows, entry, span
from javelina.linear._sharded import RowProblem
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

SAMPLE_ROWS = 2048
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK_ROWS = 256
_FEW_VALUES = 8  # Fewer values do not show what is usual in a column.
_USUAL_DEVIATIONS = 8.0
_ROUNDING = 1e-9
_HUGE = 1e300
_NO_CLASSES = np.empty(0, np.int64)
_WEIGHT, _MEAN, _SCATTER = range(3)
_COUNT, _LOW, _HIGH, _LOWEST, _HIGHEST = range(5)


@kernel
def _scores(X: Rows, rows: Array, weights: Array, out: Array) -> None:
    for index in range(len(rows)):
        out[index] = row_dot(X, rows[index], weights, 0)


class Sample(NamedTuple):
    X: Matrix
    rows: Array  # These rows of `X` are the sample.
    weights: Array  # Each of `rows` has one, and also stands for the rows that were skipped.
    y: Array

    def class_weighted(self, problem: RowProblem) -> "Sample":
        """Without the rows that are left with no weight."""
        negative, positive = problem.class_weights
        if negative == positive == 1:
            return self
        weights = self.weights * np.where(self.y == problem.positive, positive, negative)
        used = weights > 0
        return Sample(self.X, self.rows[used], weights[used], self.y[used])

    def scores(self, weights: Array) -> Array:
        scores = np.empty(len(self.rows))
        _scores(as_rows(self.X), self.rows, weights.astype(float), scores)
        return scores


def sample_of(shards: Shards, size: int = SAMPLE_ROWS) -> Sample:
    """One of each run of rows that have weight, at a place that follows no period of the data."""
    counts = shards.reduce(
        lambda s, _: [len(s.y) if s.sample_weight is None else np.count_nonzero(s.sample_weight)]
    )
    edges = [0, *itertools.accumulate(map(int, counts))]
    n_rows, is_local = edges[-1], shards.local() is not None
    picks = np.arange(min(n_rows, size), dtype=np.int64)
    if n_rows > size:
        picks = ((picks + picks**2 * _GOLDEN % 1) * (n_rows / len(picks))).astype(np.int64)

    def partial(shard: Shard, team: Team) -> list[Sample]:
        first, last = edges[shard.index : shard.index + 2]
        rows = picks if is_local else picks[(picks >= first) & (picks < last)] - first
        weights = np.ones(len(rows))
        if shard.sample_weight is not None:
            rows = np.flatnonzero(shard.sample_weight)[rows]
            weights = shard.sample_weight[rows]
        return [Sample(shard.X if is_local else shard.X[rows], rows, weights, shard.y[rows])]

    parts = shards.reduce(partial)
    X, rows, weights, y = parts[0]
    if not is_local:
        X = sp.vstack([sp.csr_array(part.X) for part in parts], "csr")
        rows = np.arange(len(picks), dtype=np.int64)
        weights, y = (np.concatenate([part[at] for part in parts]) for at in (2, 3))
    return Sample(X, rows, weights * (n_rows / len(rows)), y)


@kernel
def _usual_ranges(X: Rows, rows: Array, nonzeros: Array, n_rows: float, out: Array) -> None:
    """Write each used column's `_LOW` and `_HIGH`, from these rows and the `n_rows` before them."""
    for row in rows:
        start, stop = span(X, row)
        for position in range(start, stop):
            column, value = entry(X, start, position)
            if value != 0:
                own = out[column]
                if own[_COUNT] == 0:
                    own[_LOW] = own[_LOWEST] = math.inf
                    own[_HIGH] = own[_HIGHEST] = -math.inf
                own[_COUNT] += 1
                own[_LOW] = min(own[_LOW], max(own[_LOWEST], value))
                own[_HIGH] = max(own[_HIGH], min(own[_HIGHEST], value))
                own[_LOWEST], own[_HIGHEST] = min(own[_LOWEST], value), max(own[_HIGHEST], value)
    for column in range(len(out)):
        own, low, high = out[column], math.inf, -math.inf
        if own[_COUNT] == 0:
            continue
        if own[_COUNT] >= _FEW_VALUES:
            margin = 2 * (own[_HIGH] - own[_LOW] or abs(own[_HIGH]))
            low, high = own[_LOW] - margin, own[_HIGH] + margin
        if n_rows >= _FEW_VALUES and nonzeros[_WEIGHT, column]:
            mean = nonzeros[_MEAN, column]
            deviation = math.sqrt(nonzeros[_SCATTER, column] / nonzeros[_WEIGHT, column])
            margin = _USUAL_DEVIATIONS * (deviation or abs(mean))
            low, high = min(low, mean - margin), max(high, mean + margin)
        own[_LOW], own[_HIGH] = (low, high) if low <= high else (-math.inf, math.inf)


@kernel
def _add_nonzeros(
    X: Rows,
    rows: Array,
    weights: Array,
    ranges: Array,
    nonzeros: Array,
    targets: tuple[Array, Array],
    products: Array,
) -> None:
    """West's update, from "Updating Mean and Variance Estimates: An Improved Method"."""
    for index in range(len(rows)):
        start, stop = span(X, rows[index])
        for position in range(start, stop):
            column, stored = entry(X, start, position)
            if stored != 0:
                value = min(max(stored, ranges[column, _LOW]), ranges[column, _HIGH])
                distance = value - nonzeros[_MEAN, column]
                nonzeros[_WEIGHT, column] += weights[index]
                nonzeros[_MEAN, column] += distance * (weights[index] / nonzeros[_WEIGHT, column])
                moved = value - nonzeros[_MEAN, column]
                nonzeros[_SCATTER, column] += weights[index] * distance * moved
                if len(products):
                    products[targets[0][index], column] += targets[1][index] * value


@kernel
def _summarise(nonzeros: Array, weight: float, out: Array) -> bool:
    """Write `Moments.summary`, and return whether no square has overflowed."""
    is_finite, share = True, 1 / (weight or 1.0)
    for column in range(nonzeros.shape[1]):
        frequency, mean = nonzeros[_WEIGHT, column] * share, nonzeros[_MEAN, column]
        # Rounding must not make a full column of large values seem to have a few zeros.
        zeros = (1 - frequency) * (frequency < 1 - _ROUNDING)
        out[0, column], out[1, column] = frequency, frequency * mean
        out[2, column] = nonzeros[_SCATTER, column] * share + frequency * zeros * mean**2
        is_finite &= mean**2 + nonzeros[_SCATTER, column] + nonzeros[_WEIGHT, column] < _HUGE
    return is_finite


@kernel
def _deviations(
    X: Rows, rows: Array, weights: Array, ranges: Array, means: Array, out: Array
) -> None:
    """Write the clipped rows less the means, each times the root of its weight."""
    for index in range(len(rows)):
        root = math.sqrt(weights[index])
        for column in range(len(means)):
            out[index, column] = -means[column] * root
        start, stop = span(X, rows[index])
        for position in range(start, stop):
            column, stored = entry(X, start, position)
            if stored != 0:
                value = min(max(stored, ranges[column, _LOW]), ranges[column, _HIGH])
                out[index, column] = (value - means[column]) * root


@dataclass
class Moments:
    """Stored models hold the first five fields by name.

    `products` has a row for each class, or one for a real target. It holds the sums of the target
    times each column, and last the sum of the target alone.
    """

    nonzeros: Array  # (3, columns): the `_WEIGHT`, `_MEAN` and `_SCATTER` of the nonzero values
    scatter: Array | None = None  # (columns, columns), about the means of all values
    weight: float = 0.0
    n_rows: float = 0.0
    products: Array | None = None
    _summary: Array | None = field(default=None, init=False)

    @classmethod
    def empty(cls, n_features: int, *, is_joint: bool = False) -> Self:
        scatter = np.zeros((n_features, n_features)) if is_joint else None
        return cls(np.zeros((3, n_features)), scatter)

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_summary"}

    @property
    def summary(self) -> Array:
        """Three rows: the columns' frequencies of nonzeros, their means and their variances."""
        if self._summary is None:
            self._summary = np.empty(self.nonzeros.shape)
            if not _summarise(self.nonzeros, float(self.weight), self._summary):
                raise ValueError("X is too large, or y: its squares overflowed. Scale it down.")
        return self._summary

    def added(self, sample: Sample, n_rows: int, classes: Array = _NO_CLASSES) -> "Moments":
        """With a batch of `n_rows`, for which `sample` stands. `classes` numbers its targets."""
        X, nonzeros = as_rows(sample.X), self.nonzeros.copy()
        ranges = np.zeros((nonzeros.shape[1], 5))
        _usual_ranges(X, sample.rows, nonzeros, self.n_rows, ranges)
        products, targets = np.empty((0, 0)), (classes, sample.weights)
        if self.products is not None:
            products = np.array(self.products, float, order="C")
            if len(products) == 1:
                targets = np.zeros_like(sample.rows), sample.weights * sample.y
            products[:, -1] += np.bincount(*targets, len(products))
        _add_nonzeros(X, sample.rows, sample.weights, ranges, nonzeros, targets, products)
        weight = self.weight + float(sample.weights.sum())
        new = Moments(
            nonzeros, None, weight, self.n_rows + n_rows, products if len(products) else None
        )
        if self.scatter is not None:
            means = new.summary[1]
            new.scatter = self.scatter.copy()
            if self.weight:
                shift = (self.summary[1] - means) * math.sqrt(self.weight)
                new.scatter += shift[:, None] * shift
            for first in range(0, len(sample.rows), _BLOCK_ROWS):
                rows, weights = (part[first : first + _BLOCK_ROWS] for part in sample[1:3])
                block = np.empty((len(rows), len(means)))
                _deviations(X, rows, weights, ranges, means, block)
                new.scatter += block.T @ block
        return new


def overlap(rows: Any) -> float:
    """The Frobenius norm of the second moment of all rows, of which these are a few.

    It is the root mean square of the products of distinct rows, and bounds the largest eigenvalue.
    """
    products = rows @ rows.T
    products = (products.toarray() if sp.issparse(products) else products).astype(float)
    if len(products) > 1:
        np.fill_diagonal(products, 0)
    return float(np.linalg.norm(products)) / max(1, len(products) - 1)
