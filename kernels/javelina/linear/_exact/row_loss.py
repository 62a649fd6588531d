"""A block's loss as a function of its scores, vectorised along the rows.

Scores and their derivatives are (outputs, rows), with the rows padded to a multiple of `LANES`. So
no number of outputs wastes a part of a vector.
"""

from typing import Any

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array, read_only, stored_entries
from javelina._data.scores import linear_scores_kernel
from javelina.linear import _costs
from javelina.linear._exact.block import Block
from javelina.linear._exact.targets import BlockTargets, along_rows
from javelina.linear._losses import Loss, derivatives, fenchel_gap
from javelina.linear._softmax import class_gap, class_terms, softmax_along_rows
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import round_up
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES

# An output's row of sums ends with a vector of partial sums of each of these.
LOSS, MASS = -2 * LANES, -LANES  # They count from the row's end. The mass is Σ cost × loss″.
EXTRA_SUMS = 2 * LANES

Span = tuple[int, int, int]  # It holds the first row, the last, and the scores' first.


@inline
def _accumulate(sums: Array, output: int, offset: int, terms: Any) -> None:
    at = (output + 1) * sums.shape[1] + offset
    simd.store(sums, at, simd.load(sums, at) + terms)


@kernel
def independent_terms(
    loss: Loss,
    targets: BlockTargets,
    outputs: Array,
    rows: Span,
    scores: Array,
    hessians: Array,
    sums: Array,
) -> None:
    """Turn the `scores` of some `outputs` into gradients, fill `hessians`, and add to `sums`."""
    first, last, origin = rows
    for slot, output in enumerate(outputs):
        values = masses = simd.full(0, np.float64)
        for row in range(first, last, LANES):
            target, cost = along_rows(targets, output, row, last - row)
            at = slot * scores.shape[1] + row - origin
            terms = derivatives(loss.code, simd.load(scores, at), target, cost, loss.epsilon)
            simd.store(scores, at, -terms[1])
            simd.store(hessians, output * hessians.shape[1] + row, terms[2])
            values, masses = values + terms[0], masses + terms[2]
        _accumulate(sums, output, LOSS, values)
        _accumulate(sums, output, MASS, masses)


@kernel
def multinomial_terms(
    targets: BlockTargets, rows: Span, scores: Array, hessians: Array, coupling: Array, sums: Array
) -> None:
    """Likewise for all classes, of which the first gets the loss.

    A row's Hessian has −z_k z_l off its diagonal, and `coupling` gets z if it has any rows.
    """
    (first, last, origin), stride = rows, scores.shape[1]
    for row in range(first, last, LANES):
        truth, cost = along_rows(targets, 0, row, last - row)
        value, shares = softmax_along_rows(scores, row - origin, len(scores), stride, truth)
        _accumulate(sums, 0, LOSS, cost * value)
        for output in range(len(scores)):
            at, to = output * stride + row - origin, output * hessians.shape[1] + row
            chance, error, variance = class_terms(simd.load(scores, at), truth == output, shares)
            simd.store(scores, at, cost * error)
            simd.store(hessians, to, cost * variance)
            _accumulate(sums, output, MASS, cost * variance)
            if len(coupling):
                simd.store(coupling, to, simd.sqrt(cost) * chance)


@kernel
def _gap_terms(
    loss: Loss, targets: BlockTargets, first: int, last: int, scores: Array, pulls: Array
) -> float:
    total = simd.full(0, np.float64)
    for row in range(first, last, LANES):
        target, cost = along_rows(targets, 0, row, last - row)
        for output in range(len(scores)):
            at = output * scores.shape[1] + row
            score, pull = simd.load(scores, at), simd.load(pulls, at) / (cost + 1e-300)
            if targets.n_classes:
                total += cost * class_gap(score, target == output, pull)
            else:
                total += cost * fenchel_gap(loss, score, target, pull)
    return simd.sum(total)  # type: ignore[no-any-return]


class RowLoss:
    """The multinomial problem of a block, or the one in `lane`, with its last derivatives."""

    def __init__(self, block: Block, team: Team, lane: int = 0) -> None:
        self._block, self._team = block, team
        self.targets = block.targets.of_lane(lane)
        self.shape = self.targets.n_classes or 1, round_up(len(block.rows), LANES)
        self.gradient, self.hessian = np.empty((2, *self.shape))
        self.coupling = np.empty((self.targets.n_classes, self.shape[1]))
        self._value = 0.0

    def _summed(self, part: Any) -> float:
        n_rows, work = len(self._block.rows), as_work(self.gradient.size * _costs.LOSS)
        parts = self._team.map_rows(
            lambda a, b: part(a * LANES, min(b * LANES, n_rows)), self.shape[1] // LANES, work
        )
        return float(sum(parts))

    def evaluate(self, scores: Array) -> float:
        loss, targets, arrays = self._block.loss, self.targets, (self.gradient, self.hessian)

        def part(first: int, last: int) -> float:
            rows, sums = (first, last, 0), np.zeros((len(scores), EXTRA_SUMS))
            if targets.n_classes:
                multinomial_terms(targets, rows, *arrays, self.coupling, sums)
            else:
                independent_terms(loss, targets, np.arange(1), rows, *arrays, sums)
            return float(sums[0, LOSS:MASS].sum())

        self.gradient[:] = scores
        self._value = self._summed(part)
        return self._value

    def gap(self, scores: Array, scale: float) -> float:
        """The loss's part of the duality gap, at `scale` times the last scores' gradient."""
        given, pulls = (self._block.loss, self.targets), self.gradient * -scale
        total = self._summed(lambda first, last: _gap_terms(*given, first, last, scores, pulls))
        return total + self._value * bool(self.targets.n_classes)

    def scores_of(self, models: Array) -> Array:
        """For (outputs, features + 1), by the kernel that prediction has compiled."""
        X, rows = self._block.X, self._block.rows
        coef = read_only(np.array(models[:, :-1], float, order="C"))
        intercept = read_only(np.array(models[:, -1], float))
        every_row, scores = np.empty((X.shape[0], len(models))), np.zeros(self.shape)
        self._team.map_rows(
            lambda a, b: linear_scores_kernel(X, coef, intercept, a, b, every_row),
            X.shape[0],
            stored_entries(X) * len(models),
        )
        scores[:, : len(rows)] = every_row[rows].T
        return scores
