"""A problem's value, gradient and Newton direction, summed over shards that its shape fixes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array, Matrix, Rows, stored_entries
from javelina.linear import _costs
from javelina.linear._exact.newton.conjugate import (
    CONJUGATE_STEP,
    System,
    conjugate_gradients,
    set_up_system,
)
from javelina.linear._exact.newton.passes import PASSES, Curvature, Smoothing
from javelina.linear._exact.problem import Problem
from javelina.runtime.compiler.jit import kernel, kernel_factory
from javelina.runtime.memory import CACHE_LINE, aligned_zeros, round_up
from javelina.runtime.parallel.team import INLINE_WORK, Team, shard_ranges, stop_if_cancelled

_INTERCEPT_DAMPING = 0.01  # It is a part of one row's curvature.
SUMS_PER_SHARD = 4  # Three moments and a Hessian product each have the weights' size.


def shards_of(X: Matrix | Rows, n_rows: int, width: int) -> list[tuple[int, int]]:
    """Few enough that their sums are no larger than the data."""
    entries = stored_entries(X) / X.shape[0] * n_rows
    most = max(1, int(entries // (SUMS_PER_SHARD * (X.shape[1] + 1) * width)))
    cost = (_costs.NEWTON_ENTRY * entries + _costs.NEWTON_ROW * n_rows) * (1 + width / 4)
    return shard_ranges(n_rows, as_work(cost), most=most)


@kernel_factory
def _compiled_conjugate_gradients(lanes: int) -> Callable[..., None]:
    """On tiny data, two calls from Python a conjugate step would cost more than the step."""
    return kernel(conjugate_gradients(CONJUGATE_STEP[lanes], PASSES[lanes][1]))


def _apart(count: int, *shape: int) -> Array:
    """Zeros for each shard, with cache lines between them that no thread writes."""
    size = math.prod(shape)
    padded = aligned_zeros((count, round_up(size, CACHE_LINE) + CACHE_LINE), np.float64)
    return padded[:, :size].reshape(count, *shape)


class Objective:
    """The objective and its derivatives at the last point evaluated."""

    def __init__(self, problem: Problem, shape: tuple[int, ...], team: Team) -> None:
        panels, height, lanes = shape
        n_rows, width = len(problem.block.rows), panels * lanes
        self._block = problem.block
        self._penalty = problem.penalty
        self._masks, self._masked = problem.masks, problem.masked_columns
        self._n_classes = problem.n_classes
        self._team = team
        self._evaluate, self._hessian_product = PASSES[lanes]

        self._shards = shards_of(problem.block.X, n_rows, width)
        n_shards = len(self._shards)
        step_work = (stored_entries(problem.block.X) + n_rows + height) * width
        self._is_tiny = n_shards == 1 and step_work < INLINE_WORK
        self._curvature_ends = [0] * n_shards
        self._work = _apart(n_shards, 2, width)
        self._moments = _apart(n_shards, 3, *shape)
        self._products = _apart(n_shards - 1, *shape)
        self._losses = np.zeros((n_shards, 3, lanes))
        self.gradient = self._moments[0, 0]

        self.is_smoothed = problem.block.loss.properties.has_corner
        centres, duals = aligned_zeros((2, n_rows * self.is_smoothed, lanes), np.float64)
        self.smoothing = Smoothing(centres, duals, sharpness=1 / problem.constant.spread)
        terms = aligned_zeros((n_rows, width), np.float64)
        self._curvature = Curvature(np.empty(n_rows, np.int64), terms, 1 / (problem.mean_norm + 1))
        intercept_penalty = float(not problem.penalty.has_free_intercept)
        self._is_penalised = np.ones((height, 1))
        self._is_penalised[-1] = intercept_penalty
        vectors = aligned_zeros((6, *shape), np.float64)
        curvature, loss = intercept_penalty, problem.block.loss.properties
        if not curvature and (loss.has_corner or loss.has_flat_part):  # All rows may be flat.
            curvature = float(_INTERCEPT_DAMPING * problem.hessian * problem.mean_cost)
        self._system = System._make([*vectors, np.zeros((2, lanes)), curvature, self._n_classes])
        # Views are made once: on small data, making them would cost more than the passes.
        self._passes = [
            (*rows, work, self._curvature, self.smoothing, moments, losses)
            for rows, work, moments, losses in zip(
                self._shards, self._work, self._moments, self._losses, strict=True
            )
        ]

    def inner(self, left: Array, right: Array) -> Array:
        """One inner product a lane; a multinomial model has the same one in all."""
        sums: Array = np.einsum("phl,phl->l", left, right)
        return np.full_like(sums, sums.sum()) if self._n_classes else sums

    def _each_shard(self, part: Callable[[int], Any]) -> list[Any]:
        if len(self._shards) > 1:
            return self._team.map(part, range(len(self._shards)))
        stop_if_cancelled()
        return [part(0)]

    def evaluate(self, weights: Array) -> Array:
        """Each lane's value, with a smoothed loss in place of one that has a corner."""

        def part(shard: int) -> int:
            self._moments[shard].fill(0)
            return int(self._evaluate(self._block, weights, *self._passes[shard]))

        self._curvature_ends = self._each_shard(part)
        for shard in range(1, len(self._shards)):
            self._moments[0] += self._moments[shard]
            self._losses[0] += self._losses[shard]
        if len(self._masks):
            self._moments[0, :, :, self._masked] *= self._masks
        penalised = weights * self._is_penalised
        if self._n_classes:  # The intercept that marks a spare lane is no weight.
            penalised[-1, -1, (self._n_classes - 1) % weights.shape[2] + 1 :] = 0
        self.gradient += penalised
        if not self._penalty.fit_intercept:
            self.gradient[:, -1] = 0
        self.ridge = self.inner(penalised, penalised) / 2
        value: Array = self._losses[0, 0] + self.ridge
        if self._penalty.penalize_intercept:
            penalised[:, -1] = 0
            self.ridge = self.inner(penalised, penalised) / 2
        return value

    def unsmoothed(self, value: Array) -> tuple[Array, Array]:
        """The true value for the last one evaluated, and the gap that smoothing adds."""
        smoothed_loss, loss, smoothing_gap = self._losses[0]
        return value - smoothed_loss + loss, smoothing_gap

    def system(self) -> System:
        """Newton's equations at the last point, with their preconditioner."""
        set_up_system(self._system, self._moments[0], self._penalty.fit_intercept)
        if len(self._masks):
            self._system.inverse[:, self._masked] *= self._masks
        return self._system

    def gap(self, system: System) -> Array:
        """‖gradient‖² / 2, the duality gap. A free intercept is first stepped to its best."""
        if not self._penalty.has_free_intercept:
            return self.inner(self.gradient, self.gradient) / 2
        offset = self.gradient[:, -1:]
        centred = self.gradient - system.means * offset
        centred[:, -1:] = offset * np.sqrt(system.inverse[:, -1:])
        return self.inner(centred, centred) / 2

    def intercept_gain(self, system: System) -> Array:
        offset = self.gradient[:, -1:].copy()
        return self.inner(offset, offset * system.inverse[:, -1:]) / 2

    def newton_direction(self, system: System, value: Array, active: Array) -> Array:
        """Solve `system` roughly, in the `active` lanes. The others get zeros."""
        product = system.product
        outs = product, *self._products
        passes = [
            (self._block, system.direction, first, end, work, self._curvature, out)
            for (first, _, work, *_), end, out in zip(
                self._passes, self._curvature_ends, outs, strict=True
            )
        ]

        def sharded_product() -> None:
            self._each_shard(lambda shard: self._hessian_product(*passes[shard]))
            for out in outs[1:]:
                np.add(product, out, out=product)
                out.fill(0)

        np.multiply(system.residual, active, out=system.residual)
        if self._is_tiny:
            _compiled_conjugate_gradients(len(value))(system, value, passes[0])
        else:
            conjugate_gradients(CONJUGATE_STEP[len(value)], sharded_product)(system, value, ())
        return system.step
