"""Pegasos's steps in the metric of the rows' second moment, with momentum.

The metric is M + gain * alpha * I, where M includes the intercept's feature. The rate gain / t is
then the paper's wherever the penalty dominates. Steps move a leading point, of which the weights
are a running mean, as in Nesterov and Shikhman, "Quasi-monotone Subgradient Methods for Nonsmooth
Convex Minimization". Their length is bounded, so the first ones need no projection.
"""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear import _preconditioner as pre
from javelina.linear._hinge_intercept import FAINT
from javelina.linear._moments import Sample, sample_of
from javelina.linear._pegasos.kernels import blend, dot
from javelina.runtime.compiler.jit import inline
from javelina.runtime.parallel.shards import Shards

_MIN_GAIN, _MAX_GAIN = 30, 300  # Between them it is the batch size, since small batches are noisy.
_MAX_STEP = 3.0  # A step changes a usual row's score by at most about this.
_MEMORY = 0.9  # A step keeps this part of the earlier gradients' squared lengths.
_WILD = 4.0  # A gradient is wild at so many times the squared length that usual rows can give.


class Metric(NamedTuple):
    """Its inverse is R R'. Vectors end with the intercept. The default stands for no metric.

    The preconditioner is for centred rows and a free intercept. Pegasos's is penalised or absent,
    so R also shortens the direction of the centre.
    """

    factor: Array = np.empty((0, 0))  # It is T', which is lower triangular, or T's diagonal.
    centre: Array = np.empty(0)
    direction: Array = np.empty(0)
    shortening: float = 0.0
    intercept_gain: float = 0.0
    gain: float = 0.0
    memory: float = 0.0
    wild: float = 0.0


def metric_of(
    shards: Shards, width: int, alpha: float, batch_size: int, has_intercept: bool
) -> tuple[Metric, Sample | None]:
    """Also a sample of the rows, if they are too faint for steps to find the intercept."""
    # The full batch has no noise, whatever its size.
    n_rows = math.inf if batch_size == shards.n_rows else batch_size
    gain, sample = float(min(max(n_rows, _MIN_GAIN), _MAX_GAIN)), sample_of(shards)
    moments = pre.moments_of(sample, shards.n_rows, width)
    found = pre.preconditioner_of(moments, gain * alpha, pre.scarcity_of(moments), is_centred=True)
    centre, factor, intercept_gain = found.centre, found.factor, has_intercept / (1 + gain * alpha)
    offset = centre @ factor if factor.ndim == 2 else centre * factor
    squared_offset = pre.dot(offset, offset)
    shortening = 1 - (1 + (1 - intercept_gain) * squared_offset) ** -0.5
    # A minibatch's noise does not fade, so its steps must shorten.
    memory = _MEMORY if batch_size == shards.n_rows else 1.0
    # A row that outweighs all others is as hard a constraint as one with a wild cell.
    others = 1 - sample.weights.max() / sample.weights.sum()
    wild = max(_WILD * others, 1) * others * (1 + found.squared_norm / n_rows)
    arrays = np.array(factor.T, order="C", ndmin=2), centre, offset / (squared_offset**0.5 or 1)
    metric = Metric(*arrays, shortening, intercept_gain, gain, memory, wild)
    return metric, sample if found.squared_norm < FAINT and has_intercept else None


@inline
def _solve(metric: Metric, gradient: Array, inner: Array) -> float:
    """Multiply a gradient by the inverse metric in place, and return the product of the two."""
    factor, direction, step = metric.factor, metric.direction, gradient[:-1]
    shift = gradient[-1] * metric.intercept_gain
    blend(step, 1.0, metric.centre, -shift)
    for at in range(len(step)):
        inner[at] = dot(step[: at + 1], factor[at]) if len(factor) > 1 else step[at] * factor[0, at]
    blend(inner, 1.0, direction, -metric.shortening * dot(inner, direction))
    square = dot(inner, inner) + shift * gradient[-1]
    blend(inner, 1.0, direction, -metric.shortening * dot(inner, direction))
    for at in range(len(step)):
        step[at] = inner[at] * factor[at if len(factor) > 1 else 0, at]
    for at in range(len(factor)):
        blend(step[:at], 1.0, factor[at], inner[at])
    gradient[-1] = shift - metric.intercept_gain * dot(step, metric.centre)
    return float(square)


@inline
def move_lead(
    metric: Metric, alpha: float, t: int, vectors: tuple[Array, ...], loss: float, length: float
) -> float:
    """Returns the new `length`, which sums the gradients' squared lengths."""
    weights, lead, step, inner = vectors  # `step` comes as the loss's negative gradient.
    lead_loss = loss - dot(step, lead) + dot(step, weights)
    blend(step, 1.0, lead, -alpha)
    square = _solve(metric, step, inner)
    if square > metric.wild:
        # A wild row is a constraint. Both points go only as far as meets it: Polyak's step.
        blend(lead, 1.0, step, max(lead_loss, 0.0) / square)
        blend(weights, 1.0, step, loss / square)
        return length
    length = metric.memory * length + square
    blend(lead, 1.0, step, min(_MAX_STEP / math.sqrt(length), metric.gain / t))
    return length
