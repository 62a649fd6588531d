"""How far a row is from the training rows, which the posterior's error bars do not notice.

Where all of a model's functions vanish, so does their variance, as Rasmussen and Quiñonero-Candela
show in "Healing the Relevance Vector Machine through Augmentation". Where they grow, a few of them
may still be sure of a wrong curve. So a model keeps a sample of its training rows as anchors, and
a new row is judged by the kernel's values at them.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.fitted import require_array
from javelina._data.random import stratified_rows
from javelina._data.rows import Array
from javelina.rvm._gram.factors import column_norms
from javelina.rvm._gram.kernel_matrix import squared_distances
from javelina.rvm._solvers.training_set import TrainingSet

_ANCHORS = 128
_USUAL = 0.9  # This share of the training rows do not count as novel.
_MAX_USUAL_NOVELTY = 0.99
_USUAL_GAPS = 2.0  # A row begins to be remote at this multiple of the widest gap between anchors.


class Anchors(NamedTuple):
    """The methods take the kernel's values, anchors × rows."""

    rows: Array
    peak: float = 1.0  # The kernel has this value at a row's own place. It is 0 if that varies.
    usual_novelty: float = 0.0
    profiles: Array | None = None  # A profile is an anchor's own values. Formats 1 and 2 lack them.
    usual_gap: float = 0.0  # Training rows are within this distance of a profile.
    spread: float = 1.0  # The profiles lie about this far from their mean.

    def novelty(self, values: Array) -> Array:
        """The share of the kernel's prior variance that the nearest anchor leaves unexplained."""
        if not (len(self.rows) and self.peak):
            return np.zeros(values.shape[1])
        return np.asarray(1 - np.clip(values.max(axis=0) / self.peak, 0, 1) ** 2)

    def remoteness(self, values: Array) -> Array:
        """It is 0 among the training rows, and 1 where the model knows no more than its bias.

        That is where the kernel reaches no anchor, or where a row's values are as far from any
        anchor's as those are from their mean. It exceeds 1 only if the kernel is unbounded.
        """
        excess = np.maximum(self.novelty(values) - self.usual_novelty, 0) / (1 - self.usual_novelty)
        if self.profiles is not None:
            profiles = require_array(self.profiles, "the anchors", (len(values),) * 2)
            gaps = np.sqrt(squared_distances(profiles, values.T).min(axis=0))
            beyond = (gaps - self.usual_gap) / self.spread
            excess = np.maximum(excess, np.minimum(beyond, 1) if self.peak else beyond)
        return np.square(excess)


NO_ANCHORS = Anchors(np.empty(0, np.intp))


def choose_anchors(data: TrainingSet, rows: Array) -> Anchors:
    chosen = rows[stratified_rows(len(rows), min(len(rows), _ANCHORS))]
    values = data.block(chosen, chosen)
    low, high = float(values.diagonal().min()), float(values.diagonal().max())
    anchors = Anchors(chosen, high if 0 < high * (1 - 1e-3) < low else 0.0)
    novelty = np.sort(anchors.novelty(values - np.diag(values.diagonal())))
    usual_novelty = min(float(novelty[int(_USUAL * len(chosen))]), _MAX_USUAL_NOVELTY)
    spread = float(np.sqrt(column_norms(values - values.mean(axis=1)[:, None]).mean()))
    if not spread > 0:
        return anchors._replace(usual_novelty=usual_novelty)
    gaps = np.sqrt(np.partition(squared_distances(values.T), 1)[:, 1])
    usual_gap = _USUAL_GAPS * float(np.sort(gaps)[-min(2, len(gaps))])  # The widest may be wild.
    return Anchors(chosen, anchors.peak, usual_novelty, values.T.copy(), usual_gap, spread)


def posterior_variance(covariance: Array, values: Array) -> Array:
    """φᵀΣφ, from the kernel's values (vectors × rows). The bias comes last in Σ."""
    basis = np.vstack([values, np.ones(values.shape[1])])
    require_array(covariance, "covariance_", (len(basis),) * 2)
    return np.asarray(np.maximum(np.einsum("ij,ij->j", covariance @ basis, basis), 0))
