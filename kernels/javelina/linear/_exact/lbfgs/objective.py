"""The passes and Hessians that L-BFGS asks for: what they cost, and how threads share them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from javelina._data.rows import Array, Matrix, Rows, stored_entries
from javelina.linear import _costs
from javelina.linear._exact.lbfgs import hessian
from javelina.linear._exact.lbfgs.gradient import evaluate
from javelina.linear._exact.lbfgs.hessian import Preconditioner, Sample
from javelina.linear._exact.lbfgs.tiles import WIDTH, tile_shape
from javelina.linear._exact.problem import Problem
from javelina.linear._exact.row_loss import EXTRA_SUMS
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled
from javelina.runtime.simd import LANES

Result = TypeVar("Result")

_WIDEST_FACTOR = 3000  # One call factors it, and Ctrl-C waits for that.
_FACTOR_BYTES = 128 << 20  # Factors may take this much, or 8 bytes for each entry of `X`.
_NARROWEST_BAND = 64  # Each band of a Hessian copies the rows again.
_CAUTION = 4.0  # One factor serves many steps of a multinomial model, as rows enter its Hessian.


class Costs(NamedTuple):
    """Estimates for one output, in nanoseconds."""

    one_pass: float
    sampled_row: float  # A factored Hessian costs this for each row of its sample.
    factor: float  # This part of a factored Hessian's cost does not grow with the sample.


@lru_cache(maxsize=64)
def costs_of(n_rows: int, n_features: int, n_outputs: int) -> Costs:
    width = tile_shape(n_features)[1]
    shared = (_costs.CALLS + n_rows * (_costs.TILED_ROW + _costs.TILED_ENTRY * width)) / n_outputs
    return Costs(
        shared + n_rows * (_costs.LOSS + _costs.PRODUCTS * width),
        _costs.SAMPLED_ROW + width * (3 * _costs.TILED_ENTRY + _costs.GRAM_ENTRY * width),
        _costs.CALLS / n_outputs + _costs.DRAWN_ROW * n_rows + _costs.CHOLESKY * width**3,
    )


def factor_bytes(X: Matrix | Rows, n_outputs: int) -> int:
    """The size of the outputs' factors; 0 if they are too large to make."""
    width = tile_shape(X.shape[1])[1]
    size = 8 * n_outputs * width * width
    fits = width <= _WIDEST_FACTOR and size <= max(_FACTOR_BYTES, 8 * stored_entries(X))
    return size * fits


@lru_cache(maxsize=64)
def row_shards(n_rows: int, n_features: int, n_outputs: int) -> tuple[tuple[int, int], ...]:
    """By the shape alone, on whole vectors, and few enough that their sums are small."""
    work = costs_of(n_rows, n_features, n_outputs).one_pass * n_outputs
    most = n_rows // (4 * n_outputs + tile_shape(n_features)[0])
    if work < _costs.THREADED_PASS or most < 2:
        return ((0, n_rows),)
    count = len(shard_ranges(n_rows, work, most=most))
    ranges = shard_ranges(-(-n_rows // LANES), work, most=max(count - count % 2, 1))
    return tuple((first * LANES, min(last * LANES, n_rows)) for first, last in ranges)


def _bands(width: int, work: float, n_threads: int) -> list[tuple[int, int]]:
    """Ranges of a Hessian's rows with about equal parts of its upper triangle."""
    count = min(width // _NARROWEST_BAND, int(2 * work // _costs.THREADED_PASS), n_threads)
    count = max(1, count, int(work // _costs.LONGEST_BAND))
    parts = (1 - math.sqrt(band / count) for band in range(count + 1))
    return list(pairwise(sorted({round(part * width / WIDTH) * WIDTH for part in parts})))


class TiledObjective:
    """Holds the sums of the last pass, and the preconditioner."""

    def __init__(self, problem: Problem, weights: Array, costs: Costs, team: Team) -> None:
        """Passes are made at whatever `weights` (outputs, tile width) then hold."""
        self._block, self._team, self._weights = problem.block, team, weights
        self._masks, self._masked = problem.masks.T, problem.masked_columns
        n_rows, n_features = len(problem.block.rows), problem.block.X.shape[1]
        n_outputs, width = weights.shape
        self._costs, self._caution = costs, _CAUTION * bool(problem.n_classes)
        shards = row_shards(n_rows, n_features, n_outputs)
        height = tile_shape(n_features)[0]
        tiles = aligned_zeros((len(shards), height, width), np.float64)
        scores = aligned_zeros((len(shards), n_outputs, height), np.float64)
        self.sums = aligned_zeros((len(shards), n_outputs, width + EXTRA_SUMS), np.float64)
        curvature = np.empty((n_outputs, round_up(n_rows, LANES)))
        self._passes = [
            (*rows, tiles[shard], scores[shard], curvature, self.sums[shard])
            for shard, rows in enumerate(shards)
        ]
        self._tile = tiles[0]
        self._lengths = problem.norms, problem.mean_norm
        rows, edges = np.empty(curvature.shape, np.uint32), np.array([0, *(b for _, b in shards)])
        counts = np.zeros((1 + len(shards), n_outputs), np.int64)
        self.sample = Sample(rows, curvature, counts[0], edges, counts[1:])
        moments = np.zeros((2, n_outputs, width))
        self.preconditioner = Preconditioner(
            moments[0],
            moments[1],
            np.empty((0, width, width)),
            np.zeros(n_outputs, bool),
            n_features,
            problem.penalty.fit_intercept,
            float(not problem.penalty.has_free_intercept),
        )
        self.uses_factors = False

    def use_factors(self) -> None:
        """From now on, new Hessians are whole and not diagonal."""
        n_outputs, width = self._weights.shape
        factors = aligned_zeros((n_outputs, width, width), np.float64)
        self.preconditioner = self.preconditioner._replace(factors=factors)
        self.uses_factors = True

    def _each(self, work: Callable[..., Result], items: Sequence[Any], cost: float) -> list[Result]:
        if cost >= _costs.THREADED_PASS:
            return self._team.map(work, items)
        stop_if_cancelled()
        return list(map(work, items))

    def evaluate(self, outputs: Array) -> None:
        block, weights = self._block, self._weights
        cost = self._costs.one_pass * len(outputs)
        self._each(lambda shard: evaluate(block, weights, outputs, *shard), self._passes, cost)
        if self._masks.size:
            self.sums[:, :, self._masked] *= self._masks

    def estimate_hessians(self, outputs: Array, thresholds: Array) -> None:
        """At the point last evaluated. No entry's sum depends on how the work is divided."""
        rows, costs, count = self._block.rows, self._costs, len(outputs)
        draw = partial(hessian.draw_rows, rows, *self._lengths, outputs, thresholds, self.sample)
        drawn = self._each(draw, range(len(self._passes)), count * len(rows) * _costs.DRAWN_ROW)
        factored = sum(drawn) * costs.sampled_row + count * costs.factor
        work = factored if self.uses_factors else count * costs.one_pass
        if work < _costs.THREADED_PASS:
            self._estimate(outputs, self._tile, work)
            return
        self._team.map(
            lambda group: self._estimate(group, self._new_tile(), work * len(group) / count),
            [outputs[first:last] for first, last in shard_ranges(count, work)],
        )

    def _new_tile(self) -> Array:
        return aligned_zeros(self._tile.shape, np.float64)

    def _estimate(self, outputs: Array, tile: Array, work: float) -> None:
        preconditioner, width = self.preconditioner, tile.shape[1]
        given = self._block.X, outputs, self.sample, preconditioner
        hessian.form_diagonals(*given, tile)
        if self._masks.size:
            preconditioner.means[outputs, self._masked] *= self._masks[outputs]
        if not self.uses_factors:
            return
        if work < _costs.THREADED_PASS:
            hessian.form_hessians(*given, tile, 0, width)
        else:
            with Team(None) as team:
                bands = _bands(width, work, team.size)
                team.map(lambda band: hessian.form_hessians(*given, self._new_tile(), *band), bands)
        for output in outputs if self._masks.size else ():  # Masked weights are cut loose.
            preconditioner.factors[output, :, self._masked] *= self._masks[output]
            preconditioner.factors[output, self._masked] *= self._masks[output, :, np.newaxis]
        hessian.factorise(outputs, preconditioner, self._caution)
