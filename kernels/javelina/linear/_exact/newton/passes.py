"""The passes over `X` of a truncated Newton method.

Weights are (panels, features + 1, lanes) float64. Independent problems have one panel, and a lane
each; a multinomial model's classes fill the lanes of as many panels as they need. Rows go in
groups of four, which for dense data share each load and store of the weights.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import four_lane_dots
from javelina._data.rows import Array, Rows, values
from javelina.linear._exact.block import AXPY, DOT, Block
from javelina.linear._exact.targets import ACROSS_LANES, class_of
from javelina.linear._losses import derivatives, smoothed
from javelina.linear._softmax import class_terms, softmax_across_lanes
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

GROUP = 4


class Curvature(NamedTuple):
    """The rows with a nonzero Hessian, packed at the front of the range that they came from."""

    rows: Array
    terms: Array  # (rows, panels × lanes): cost × loss″, or cost × probability if multinomial


class Smoothing(NamedTuple):
    """The arguments of `_losses.smoothed`. For a smooth loss it has no rows."""

    centres: Array  # (rows, lanes)
    duals: Array  # (rows, lanes): the best ones at the point last evaluated
    sharpness: Array  # (lanes,)


@inline
def _four(rows: Array, at: int, count: int) -> tuple[int, int, int, int]:
    end = at + count - 1
    second, third = min(at + 1, end), min(at + 2, end)
    return read(rows, at), read(rows, second), read(rows, third), read(rows, end)


@inline
def _four_dense_scores(
    X: Rows, rows: Array, at: int, count: int, weights: Array, out: Array
) -> None:
    size, width = weights.shape[1] * LANES, len(weights) * LANES
    for panel in range(len(weights)):
        intercept = simd.load(weights, (panel + 1) * size - LANES)
        a, b, c, d = four_lane_dots(X, _four(rows, at, count), weights, panel * size)
        simd.store(out, panel * LANES, a + intercept)
        simd.store(out, panel * LANES + width, b + intercept)
        simd.store(out, panel * LANES + 2 * width, c + intercept)
        simd.store(out, panel * LANES + 3 * width, d + intercept)


@inline
def _four_dense_axpys(
    X: Rows, rows: Array, at: int, count: int, steps: Array, out: Array, squared: bool
) -> None:
    n_features, width = X.shape[1], len(out) * LANES
    first, second, third, fourth = _four(rows, at, count)
    for panel in range(len(out)):
        a = simd.load(steps, panel * LANES)
        b = simd.load(steps, panel * LANES + width) * int(count > 1)
        c = simd.load(steps, panel * LANES + 2 * width) * int(count > 2)
        d = simd.load(steps, panel * LANES + 3 * width) * int(count > 3)
        to = panel * (n_features + 1) * LANES
        for column in range(n_features):
            p = np.float64(read(values(X), first * n_features + column))
            q = np.float64(read(values(X), second * n_features + column))
            r = np.float64(read(values(X), third * n_features + column))
            s = np.float64(read(values(X), fourth * n_features + column))
            if squared:
                p, q, r, s = p * p, q * q, r * r, s * s
            total = simd.fma(q, b, simd.fma(p, a, simd.load(out, to)))
            simd.store(out, to, simd.fma(s, d, simd.fma(r, c, total)))
            to += LANES
        simd.store(out, to, simd.load(out, to) + (a + b) + (c + d))


def _group_operations(lanes: int) -> tuple[Any, Any]:
    dot, axpy = DOT[lanes], AXPY[lanes]

    @inline
    def scores(X: Rows, rows: Array, at: int, count: int, weights: Array, out: Array) -> None:
        size = weights.shape[1] * lanes
        for member in range(count):
            for panel in range(len(weights)):
                score = dot(X, read(rows, at + member), weights, panel * size)
                score += simd.load(weights, (panel + 1) * size - lanes, lanes)
                simd.store(out, (member * len(weights) + panel) * lanes, score)

    @inline
    def axpys(
        X: Rows, rows: Array, at: int, count: int, steps: Array, out: Array, squared: bool
    ) -> None:
        size = out.shape[1] * lanes
        for member in range(count):
            for panel in range(len(out)):
                step = simd.load(steps, (member * len(out) + panel) * lanes, lanes)
                if simd.to_bits(step != 0):
                    axpy(X, read(rows, at + member), step, out, panel * size, squared)
                    last = (panel + 1) * size - lanes
                    simd.store(out, last, simd.load(out, last, lanes) + step)

    return scores, axpys


def _loss_terms(lanes: int) -> tuple[Any, Any]:
    """Each turns a row's scores in `work[0]` into gradients, and puts Hessians in `work[1]`."""
    decode, (odds_of, is_true) = ACROSS_LANES[lanes], softmax_across_lanes(lanes)

    @inline
    def independent(
        block: Block, index: int, work: Array, member: int, smoothing: Smoothing
    ) -> Any:
        """Returns the row's loss, and if it is smoothed, the true loss and its part of the gap."""
        target, cost, _ = decode(block.targets, index, -1, work)
        score = simd.load(work, member * lanes, lanes)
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
        simd.store(work, member * lanes, -negative_gradient)
        simd.store(work, (GROUP + member) * lanes, hessian)
        return loss, true_loss, gap

    @inline
    def softmax(block: Block, index: int, work: Array, member: int, terms: Array, slot: int) -> Any:
        """Returns the row's loss, and puts its curvature into `terms[slot]`."""
        (truth, cost), width = class_of(block.targets, index), terms.shape[1]
        value, shares = odds_of(work, member * width, width // lanes, lanes, truth)
        for panel in range(width // lanes):
            at = member * width + panel * lanes
            odds = simd.load(work, at, lanes)
            chance, error, variance = class_terms(odds, is_true(truth, panel), shares)
            simd.store(work, at, error * cost)
            simd.store(work, GROUP * width + at, variance * cost)
            simd.store(terms, slot * width + panel * lanes, chance * cost)
        return value * cost

    return independent, softmax


@kernel_factory
def _pass_kernels(lanes: int, dense: bool) -> tuple[Any, Any]:
    tiled = dense and lanes == LANES
    scores, axpys = (_four_dense_scores, _four_dense_axpys) if tiled else _group_operations(lanes)
    independent, softmax = _loss_terms(lanes)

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

        `work` is (2, GROUP, panels × lanes). Returns where the range's `curvature` ends.
        """
        loss_sum = true_loss_sum = gap_sum = simd.full(0, np.float64, lanes)
        slot = first
        for at in range(first, last, GROUP):
            count = min(GROUP, last - at)
            scores(block.X, block.rows, at, count, weights, work)
            for member in range(count):
                if block.targets.n_classes:
                    loss_sum += softmax(block, at + member, work, member, curvature.terms, slot)
                    is_curved = class_of(block.targets, at + member)[1] > 0
                else:
                    loss, true_loss, gap = independent(block, at + member, work, member, smoothing)
                    loss_sum += loss
                    true_loss_sum += true_loss
                    gap_sum += gap
                    hessian = simd.load(work, (GROUP + member) * lanes, lanes)
                    simd.store(curvature.terms, slot * lanes, hessian)
                    is_curved = simd.to_bits(hessian > 0) != 0
                write(curvature.rows, slot, read(block.rows, at + member))
                slot += is_curved
            for power in range(3):
                steps = work[min(power, 1)]
                axpys(block.X, block.rows, at, count, steps, moments[power], power == 2)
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
        terms, steps = curvature.terms, work[0]
        width = terms.shape[1]
        for at in range(first, last, GROUP):
            count = min(GROUP, last - at)
            scores(block.X, curvature.rows, at, count, direction, work)
            for start in range(0, count * width, width):
                mean = 0.0
                if block.targets.n_classes:
                    weighted = mass = simd.full(0, np.float64, lanes)
                    for lane in range(start, start + width, lanes):
                        term = simd.load(terms, at * width + lane, lanes)
                        weighted = simd.fma(term, simd.load(work, lane, lanes), weighted)
                        mass += term
                    mean = simd.sum(weighted) / simd.sum(mass)
                for lane in range(start, start + width, lanes):
                    term = simd.load(terms, at * width + lane, lanes)
                    simd.store(work, lane, term * (simd.load(work, lane, lanes) - mean))
            axpys(block.X, curvature.rows, at, count, steps, out, False)

    return evaluate, hessian_product


# (evaluate, hessian_product), by lane count and by whether `X` is dense.
PASSES = {
    (lanes, dense): _pass_kernels(lanes, dense) for lanes in (1, LANES) for dense in (False, True)
}
