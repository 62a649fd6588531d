"""Naive Bayes on counts and on binary features. Both score linearly.

With N_cj the weighted count of feature j in class c, and N_c the class's weight:

    multinomial:  θ_cj = (N_cj + alpha) / Σ_j (N_cj + alpha),  log P(x | c) = Σ_j x_j log θ_cj
    Bernoulli:    θ_cj = (N_cj + alpha) / (N_c + 2 alpha),
                  log P(x | c) = Σ_j x_j log θ_cj + (1 - x_j) log(1 - θ_cj)

See McCallum and Nigam, "A Comparison of Event Models for Naive Bayes Text Classification".
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from javelina._core.public import public
from javelina._core.validation import NON_NEGATIVE, require_non_negative
from javelina._data.fitted import require_array
from javelina._data.rows import Array, Matrix
from javelina._data.scores import linear_scorer
from javelina.bayes import _base as base
from javelina.bayes._backlog import BackloggedNB
from javelina.bayes._base import Arrays
from javelina.bayes._derived import Watched
from javelina.bayes._gaussian_scores import map_values
from javelina.bayes._group_sums import SufficientStatistic
from javelina.runtime.parallel.team import Team

_NEAR_ZERO = 1e-100  # It stands for zero, so that alpha=0 is the limit of small alphas.
_WORK_PER_ESTIMATE = 8
_MIN_UNFORCED_ALPHA = 1e-10


class _CountingNB(BackloggedNB):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BackloggedNB._parameter_constraints,
        "alpha": [NON_NEGATIVE, "array-like"],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": ["array-like", None],
    }
    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    feature_log_prob_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _smoothing(self, n_features: int) -> Array:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.shape not in ((), (n_features,)):
            raise ValueError(
                f"alpha must be a number or have one for each of the {n_features} features, "
                f"but its shape is {alpha.shape}."
            )
        if not (np.isfinite(alpha).all() and alpha.min() >= 0):
            raise ValueError("All values in alpha must be finite and at least 0.")
        if self.force_alpha or alpha.min() >= _MIN_UNFORCED_ALPHA:
            return np.asarray(np.maximum(alpha, _NEAR_ZERO))
        warnings.warn(
            f"alpha too small, setting alpha = {_MIN_UNFORCED_ALPHA:.1e}. "
            "Use `force_alpha=True` to keep alpha unchanged.",
            stacklevel=2,
        )
        return np.asarray(np.maximum(alpha, _MIN_UNFORCED_ALPHA))

    def _denominator(self, counts: Array, smoothed: Array, alpha: Array) -> Array:
        """What a smoothed feature count is divided by."""
        raise NotImplementedError

    def _estimate(
        self, counts: Array, moments: Array, shift: Array, n_jobs: int | None = 1
    ) -> dict[str, Array]:
        alpha, sums = self._smoothing(len(shift)), moments[:, :, 0]
        feature_counts, log_probabilities = np.empty(sums.shape), np.empty(sums.shape)

        def estimate(first: int, last: int) -> None:
            own = np.s_[:, first:last]
            feature_counts[own] = sums[own]
            smoothed = np.add(sums[own], alpha, out=log_probabilities[own])
            smoothed /= self._denominator(counts[own], smoothed, alpha)
            np.log(smoothed, out=smoothed)

        with Team(n_jobs) as team:
            team.map_rows(estimate, counts.shape[1], _WORK_PER_ESTIMATE * sums.size)
        if self.class_prior is not None:
            given = base.check_priors(self.class_prior, "class_prior", counts.shape[1])
            prior = np.tile(given, (len(counts), 1))
        else:
            prior = base.proportions(counts if self.fit_prior else np.ones_like(counts))
        return {
            "class_count_": counts.copy(),
            "class_log_prior_": base.log_or_minus_infinity(prior),
            "feature_count_": feature_counts,
            "feature_log_prob_": log_probabilities,
        }

    def _log_prior(self, fitted: Arrays) -> Array:
        return fitted["class_log_prior_"]

    def _linear_form(self, log_probabilities: Array) -> tuple[Array, Array]:
        """The log-likelihood's weights, and its value at zero, along the last axis."""
        raise NotImplementedError

    def _terms(self, fitted: Arrays, signs: Array) -> dict[str, Array]:
        linear, constant = self._linear_form(fitted["feature_log_prob_"])
        return {
            "linear": (signs[:, :, None] * linear).sum(axis=1),
            "constant": (signs * constant).sum(axis=1),
        }

    def _terms_of_classes(self, log_probabilities: Array) -> dict[str, Array]:
        checked = require_array(log_probabilities, "feature_log_prob_", (None, None))
        linear, constant = self._linear_form(checked.astype(np.float64, copy=False))
        return {"linear": linear, "constant": constant}

    def _label_scorer(self, state: Arrays, team: Team | None = None) -> Callable[[Matrix], Array]:
        """Scores that are linear in the values, or with a threshold in their presence."""
        linear = linear_scorer(state["linear"], state["constant"], team)
        if (threshold := self._sufficient_statistic().threshold) is None:
            return linear
        return lambda X: linear(map_values(X, lambda x: (x > float(threshold)).astype(float)))


@public("javelina.bayes")
@dataclass(eq=False, repr=False, kw_only=True)
class MultinomialNB(_CountingNB):
    """Naive Bayes for counts, such as of words. Fractional counts such as tf-idf work too.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. Zero gives the limit of small values, never NaN.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally probable.
    class_prior : array-like of shape (n_classes,), default=None
        The classes' probabilities. Overrides `fit_prior`.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. "balanced" makes the classes equally heavy.
    n_jobs : int, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        Each class's weight.
    class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted counts, without `alpha`.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        log P(feature | class).
    """

    _is_linear: ClassVar[bool] = True

    alpha: Any = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Any = None
    class_weight: Any = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _sufficient_statistic(self) -> SufficientStatistic:
        return SufficientStatistic()

    def _check_values(self, X: Matrix) -> None:
        require_non_negative(X, self)

    def _denominator(self, counts: Array, smoothed: Array, alpha: Array) -> Array:
        return np.asarray(smoothed.sum(axis=2, keepdims=True))

    def _linear_form(self, log_probabilities: Array) -> tuple[Array, Array]:
        return log_probabilities, np.zeros(log_probabilities.shape[:-1])

    def _class_terms(self) -> dict[str, Array]:
        self._settle()
        return self._terms_of_classes(self.feature_log_prob_)


@public("javelina.bayes")
@dataclass(eq=False, repr=False, kw_only=True)
class BernoulliNB(_CountingNB):
    """Naive Bayes for features that are present or absent. Absence is evidence too.

    It has the parameters and attributes of `MultinomialNB`, and `binarize`. Here `alpha` is added
    to the counts of presence and of absence, and `feature_count_` counts presence.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A value above this is present. With None, `X` is used as it is and must lie in [0, 1].
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_CountingNB._parameter_constraints,
        "binarize": [NON_NEGATIVE, None],
    }

    alpha: Any = 1.0
    force_alpha: bool = True
    binarize: float | None = 0.0
    fit_prior: bool = True
    class_prior: Any = None
    class_weight: Any = None
    n_jobs: int | None = None

    feature_log_prob_ = Watched()

    def _sufficient_statistic(self) -> SufficientStatistic:
        return SufficientStatistic(threshold=self.binarize)

    def _check_values(self, X: Matrix) -> None:
        stored = X if isinstance(X, np.ndarray) else X.data[: X.indptr[-1]]
        if self.binarize is None and stored.size and not 0 <= stored.min() <= stored.max() <= 1:
            raise ValueError(
                "With binarize=None, X must lie between 0 and 1, but its values run from "
                f"{stored.min():g} to {stored.max():g}."
            )

    def _denominator(self, counts: Array, smoothed: Array, alpha: Array) -> Array:
        return np.asarray(np.maximum(counts[:, :, None] + 2 * alpha, smoothed))

    def _linear_form(self, log_probabilities: Array) -> tuple[Array, Array]:
        absent = np.log(np.maximum(-np.expm1(log_probabilities), _NEAR_ZERO))
        return log_probabilities - absent, absent.sum(axis=-1)

    def _class_terms(self) -> dict[str, Array]:
        self._settle()
        return self._kept(self._terms_of_classes, "feature_log_prob_")
