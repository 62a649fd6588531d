"""Gaussian naive Bayes.

    log P(x | c) = -1/2 Σ_j log(2π var_cj) + (x_j - θ_cj)² / var_cj,

where θ and var are each class's weighted mean and variance, the latter with `epsilon_` added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from javelina._core.public import public
from javelina._core.validation import NON_NEGATIVE
from javelina._data.rows import Array, Matrix
from javelina.bayes import _base as base
from javelina.bayes._base import Arrays, NaiveBayes
from javelina.bayes._derived import Watched
from javelina.bayes._gaussian_scores import gaussian_scorer, gaussian_terms
from javelina.bayes._group_sums import SufficientStatistic
from javelina.bayes._sums import beyond_rounding
from javelina.runtime.parallel.team import Team

_RESOLUTION = 1e-13  # A class's variance is resolved to this part of the feature's overall one.


def _terms_of_classes(means: Array, variances: Array) -> dict[str, Array]:
    means, variances = np.asarray(means, np.float64), np.asarray(variances, np.float64)
    return gaussian_terms(means[:, None], variances[:, None], np.ones((len(means), 1)))


@public("javelina.bayes")
@dataclass(eq=False, repr=False, kw_only=True)
class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each class and feature, dense or sparse.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        The classes' probabilities. By default, their proportions of the weight.
    var_smoothing : float, default=1e-9
        This part of the largest feature variance is added to every variance.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. "balanced" makes the classes equally heavy.
    n_jobs : int, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        Each class's weight.
    class_prior_ : ndarray of shape (n_classes,)
    theta_ : ndarray of shape (n_classes, n_features)
        The means.
    var_ : ndarray of shape (n_classes, n_features)
        The variances, with `epsilon_` added. They are never zero.
    epsilon_ : float
        `var_smoothing` times the largest weighted feature variance over all rows seen.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NaiveBayes._parameter_constraints,
        "priors": ["array-like", None],
        "var_smoothing": [NON_NEGATIVE],
    }
    theta_ = Watched()
    var_ = Watched()

    priors: Any = None
    var_smoothing: float = 1e-9
    class_weight: Any = None
    n_jobs: int | None = None

    def _sufficient_statistic(self) -> SufficientStatistic:
        return SufficientStatistic(squares=True)

    def _estimate(
        self, counts: Array, moments: Array, shift: Array, n_jobs: int | None = 1
    ) -> dict[str, Array]:
        seen = counts[:, :, None] > 0
        weight = np.where(seen, counts[:, :, None], 1)
        mean, mean_square = moments[:, :, 0] / weight, moments[:, :, 1] / weight
        variance = beyond_rounding(mean_square - mean**2, mean_square)
        proportion = base.proportions(counts)
        centre = (proportion[:, :, None] * mean).sum(axis=1, keepdims=True)
        spread = proportion[:, :, None] * (variance + (mean - centre) ** 2)
        overall = beyond_rounding(spread.sum(axis=1, keepdims=True), _RESOLUTION * centre**2)
        epsilon = self.var_smoothing * overall.max(axis=(1, 2))
        variance += epsilon[:, None, None]
        if not variance.all():  # A feature that is constant over all classes says nothing.
            variance = np.where(variance > 0, variance, np.where(overall, _RESOLUTION * overall, 1))
        return {
            "class_count_": counts.copy(),
            "class_prior_": proportion if self.priors is None else self._given_priors(counts.shape),
            "theta_": np.where(seen, mean + shift, 0),
            "var_": variance,
            "epsilon_": epsilon,
        }

    def _given_priors(self, shape: tuple[int, ...]) -> Array:
        priors = base.check_priors(self.priors, "priors", shape[1])
        if not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1, but is {priors.sum():g}.")
        return np.tile(priors, (shape[0], 1))

    def _log_prior(self, fitted: Arrays) -> Array:
        return base.log_or_minus_infinity(fitted["class_prior_"])

    def _terms(self, fitted: Arrays, signs: Array) -> dict[str, Array]:
        return gaussian_terms(fitted["theta_"], fitted["var_"], signs)

    def _class_terms(self) -> dict[str, Array]:
        return self._kept(_terms_of_classes, "theta_", "var_")

    def _label_scorer(self, state: Arrays, team: Team | None = None) -> Callable[[Matrix], Array]:
        return gaussian_scorer(state, team)
