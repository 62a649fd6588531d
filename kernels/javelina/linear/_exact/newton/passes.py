"""The passes over `X` of a truncated Newton method.

Weights are (panels, features + 1, lanes) float64. Independent problems have one panel, and a lane
each; a multinomial model's classes fill the lanes of as many panels as they need.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Rows
from javelina.linear._exact.block import AXPY, DOT, Block
from javelina.linear._exact.targets import ACROSS_LANES, class_of
from javelina.linear._losses import derivatives, smoothed
from javelina.linear._softmax import class_terms, softmax_across_lanes
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

_NEGLIGIBLE = 1e-3  # A row is left out if it curves this little beside the penalty and the mean.


class Curvature(NamedTuple):
    """The rows that curve the loss, packed at the front of the range that they came from."""

    rows: Array
    terms: Array  # (rows, panels × lanes). Each is cost × loss″, or a class's cost × probability.
    penalty: float  # A usual row with this cost × loss″ curves as much as the penalty does.


class Smoothing(NamedTuple):
    """The arguments of `_losses.smoothed`. For a smooth loss it has no rows."""

    centres: Array  # (rows, lanes)
    duals: Array  # (rows, lanes). They are the best at the point last evaluated.
    sharpness: Array  # (lanes,)


def _row_operations(lanes: int) -> tuple[Any, Any]:
    dot, axpy = DOT[lanes], AXPY[lanes]

    @inline
    def scores(X: Rows, row: int, weights: Array, out: Array) -> None:
        size = weights.shape[1] * lanes
        for panel in range(len(weights)):
            intercept = simd.load(weights, (panel + 1) * size - lanes, lanes)
            simd.store(out, panel * lanes, dot(X, row, weights, panel * size) + intercept)

    @inline
    def axpys(X: Rows, row: int, steps: Array, out: Array, squared: bool) -> None:
        size = out.shape[1] * lanes
        for panel in range(len(out)):
            step, last = simd.load(steps, panel * lanes, lanes), (panel + 1) * size - lanes
            if simd.to_bits(step != 0):
                axpy(X, row, step, out, panel * size, squared)
                simd.store(out, last, simd.load(out, last, lanes) + step)

    return scores, axpys


def _loss_terms(lanes: int) -> tuple[Any, Any]:
    """Each turns a row's scores in `work[0]` into gradients, and puts Hessians in `work[1]`."""
    decode, (odds_of, is_true) = ACROSS_LANES[lanes], softmax_across_lanes(lanes)

    @inline
    def independent(block: Block, index: int, work: Array, smoothing: Smoothing) -> Any:
        """Returns the row's loss, and if it is smoothed, the true loss and its part of the gap."""
        target, cost, _ = decode(block.targets, index, -1, work)
        score = simd.load(work, 0, lanes)
        true_loss = gap = simd.full(0, np.float64, lanes)
        if len(smoothing.centres):
            centre = simd.load(smoothing.centres, index * lanes, lanes)
            sharpness = simd.load(smoothing.sharpness, 0, lanes)
            terms, (dual, true_loss, gap) = smoothed(
                block.loss, score, target, cost, centre, sharpness
            )
            simd.store(smoothing.duals, index * lanes, dual)
        else:
            terms = derivatives(block.loss.code, score, target, cost, block.loss.epsilon)
        loss, negative_gradient, hessian = terms
        simd.store(work, 0, -negative_gradient)
        simd.store(work, lanes, hessian)
        return loss, true_loss, gap

    @inline
    def softmax(block: Block, index: int, work: Array, terms: Array) -> Any:
        """Returns the row's loss, and puts its curvature into `terms`."""
        (truth, cost), width = class_of(block.targets, index), len(terms)
        value, shares = odds_of(work, 0, width // lanes, lanes, truth)
        for at in range(0, width, lanes):
            odds = simd.load(work, at, lanes)
            chance, error, variance = class_terms(odds, is_true(truth, at // lanes), shares)
            simd.store(work, at, error * cost)
            simd.store(work, width + at, variance * cost)
            simd.store(terms, at, chance * cost)
        return value * cost

    return independent, softmax


@kernel_factory
def _pass_kernels(lanes: int) -> tuple[Any, Any]:
    (scores, axpys), (independent, softmax) = _row_operations(lanes), _loss_terms(lanes)

    @kernel
    def evaluate(
        block: Block,
        weights: Array,
        first: int,
        last: int,
        work: Array,
        curvature: Curvature,
        smoothing: Smoothing,
        moments: Array,
        losses: Array,
    ) -> int:
        """Add the gradient, Σ loss″ x and Σ loss″ x² to `moments`; write `losses` (3, lanes).

        `work` is (2, panels × lanes). Returns where the range's `curvature` ends.
        """
        loss_sum = true_loss_sum = gap_sum = simd.full(0, np.float64, lanes)
        slot, share = first, 1 / max(last - first, 1)
        for index in range(first, last):
            row, curved = read(block.rows, index), 0
            scores(block.X, row, weights, work)
            if block.targets.n_classes:
                loss_sum += softmax(block, index, work, curvature.terms[slot])
            else:
                loss, true_loss, gap = independent(block, index, work, smoothing)
                loss_sum += loss
                true_loss_sum += true_loss
                gap_sum += gap
                simd.store(curvature.terms, slot * lanes, simd.load(work, lanes, lanes))
            for panel in range(len(weights)):
                mean = simd.load(moments[1, panel, -1], 0, lanes) * share
                least = simd.minimum(mean, curvature.penalty) * _NEGLIGIBLE
                curved |= simd.to_bits(simd.load(work[1], panel * lanes, lanes) > least)
            write(curvature.rows, slot, row)
            slot += curved != 0
            for power in range(len(moments)):
                axpys(block.X, row, work[min(power, 1)], moments[power], power == 2)
        simd.store(losses, 0, loss_sum)
        simd.store(losses, lanes, true_loss_sum)
        simd.store(losses, 2 * lanes, gap_sum)
        return slot

    @kernel
    def hessian_product(
        block: Block,
        direction: Array,
        first: int,
        last: int,
        work: Array,
        curvature: Curvature,
        out: Array,
    ) -> None:
        """Add the loss's Hessian times `direction`, over a range of `curvature`, to `out`."""
        terms, width = curvature.terms, curvature.terms.shape[1]
        for slot in range(first, last):
            row, mean = read(curvature.rows, slot), 0.0
            scores(block.X, row, direction, work)
            if block.targets.n_classes:
                weighted = mass = simd.full(0, np.float64, lanes)
                for at in range(0, width, lanes):
                    term = simd.load(terms, slot * width + at, lanes)
                    weighted = simd.fma(term, simd.load(work, at, lanes), weighted)
                    mass += term
                mean = simd.sum(weighted) / simd.sum(mass)
            for at in range(0, width, lanes):
                term = simd.load(terms, slot * width + at, lanes)
                simd.store(work, at, term * (simd.load(work, at, lanes) - mean))
            axpys(block.X, row, work, out, False)

    return evaluate, hessian_product


# Each count of lanes has its own `evaluate` and `hessian_product`.
PASSES = {lanes: _pass_kernels(lanes) for lanes in (1, LANES)}
