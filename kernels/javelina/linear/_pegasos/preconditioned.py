"""Pegasos's steps in the metric of the rows' second moment, with momentum.

The metric is M + gain * alpha * I, where M includes the intercept's feature. The rate gain / t is
then the paper's wherever the penalty dominates. Steps move a leading point, of which the weights
are a running mean, as in Nesterov and Shikhman, "Quasi-monotone Subgradient Methods for Nonsmooth
Convex Minimization". Their length is bounded, so the first ones need no projection.
"""

import math

import numpy as np

from javelina._data.rows import Array
from javelina.linear._hinge_intercept import FAINT
from javelina.linear._moments import sample_of
from javelina.linear._preconditioner import dot, moments_of, preconditioner_of, scarcity_of
from javelina.runtime.parallel.shards import Shards

_MIN_GAIN, _MAX_GAIN = 30, 300  # between them it is the batch size, since small batches are noisy
_MAX_STEP = 3.0  # about the change in a usual row's score
_MEMORY = 0.9  # of the gradients' squared lengths
_RECENCY = 3  # step t has about this over t of the weight in the running mean
_WILD = 4.0  # times the squared length that a gradient on usual rows can have


def share_of(t: int) -> float:
    return (_RECENCY + 1) / (t + _RECENCY)


class Metric:
    """Its inverse is R R'. Vectors are rows of an array, and end with the intercept.

    The preconditioner is for centred rows and a free intercept. Pegasos's is penalised or absent,
    so R also shortens the direction of the centre.
    """

    def __init__(
        self, shards: Shards, width: int, alpha: float, batch_size: int, *, has_intercept: bool
    ) -> None:
        # The full batch has no noise, whatever its size.
        n_rows = math.inf if batch_size == shards.n_rows else batch_size
        self._gain = min(max(n_rows, _MIN_GAIN), _MAX_GAIN)
        sample = sample_of(shards)
        moments = moments_of(sample, shards.n_rows, width)
        found = preconditioner_of(
            moments, self._gain * alpha, scarcity_of(moments), is_centred=True
        )
        self._alpha, self._centre, self._factor = alpha, found.centre, found.factor
        self._intercept_gain = has_intercept / (1 + self._gain * alpha)
        self._times = np.matmul if found.factor.ndim == 2 else np.multiply
        offset = self._times(found.centre, found.factor)
        squared_offset = dot(offset, offset)
        self._direction = offset / (squared_offset**0.5 or 1)
        self._shortening = 1 - (1 + (1 - self._intercept_gain) * squared_offset) ** -0.5
        # A minibatch's noise does not fade, so its steps must shorten.
        self._memory = _MEMORY if batch_size == shards.n_rows else 1.0
        self.faint_rows = sample if found.squared_norm < FAINT and has_intercept else None
        # A row that outweighs all others is as hard a constraint as one with a wild cell.
        others = 1 - sample.weights.max() / sample.weights.sum()
        self._wild = max(_WILD * others, 1) * others * (1 + found.squared_norm / n_rows)

    def _shortened(self, vectors: Array) -> Array:
        along = np.einsum("ij,j", vectors, self._direction) * self._shortening
        return np.asarray(vectors - along[:, None] * self._direction)

    def _solve(self, gradients: Array) -> tuple[Array, Array]:
        """The inverse metric times each gradient, and its product with that gradient."""
        shifts = gradients[:, -1] * self._intercept_gain
        centred = gradients[:, :-1] - shifts[:, None] * self._centre
        inner = self._shortened(self._times(centred, self._factor))
        steps = np.empty_like(gradients)
        steps[:, :-1] = self._times(self._shortened(inner), self._factor.T)
        at_centre = np.einsum("ij,j", steps[:, :-1], self._centre)
        steps[:, -1] = shifts - self._intercept_gain * at_centre
        return steps, np.einsum("ij,ij->i", inner, inner) + shifts * gradients[:, -1]

    def step(
        self, t: int, weights: Array, lead: Array, lengths: Array, pull: Array, losses: Array
    ) -> Array:
        """The new weights. `pull` is the loss's negative gradient; `lead` and `lengths` change."""
        steps, squares = self._solve(pull - self._alpha * lead)
        is_wild = squares > self._wild
        lengths[:] = np.where(is_wild, lengths, self._memory * lengths + squares)
        rates = np.minimum(_MAX_STEP / np.sqrt(lengths), self._gain / t)
        if is_wild.any():
            # A wild row is a constraint. Both points go only as far as meets it: Polyak's step.
            lead_losses = losses - np.einsum("ij,ij->i", pull, lead - weights)
            rates = np.where(is_wild, np.maximum(lead_losses, 0) / squares, rates)
            weights = weights + np.where(is_wild, losses / squares, 0)[:, None] * steps
        lead += rates[:, None] * steps
        return np.asarray(weights + share_of(t) * (lead - weights))
