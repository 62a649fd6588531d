"""The relevance vector regressor."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from javelina._core import validation
from javelina._core.division import ByMatrices
from javelina._core.public import public
from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import Team
from javelina.rvm._error_bars import NO_ANCHORS, Anchors, posterior_variance
from javelina.rvm._gram.table import Table
from javelina.rvm._intervals import Calibration, calibrate
from javelina.rvm._machine import Machine
from javelina.rvm._refit.ridge import Ridge, large_enough_ridge, refit
from javelina.rvm._solvers.problem import GAUSSIAN, MIN_NOISE
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet, unit_weights
from javelina.rvm._wild_targets import clipped, far_minority, find_wild_rows, is_random

_FIRST_STAGE_ROWS = 512  # These are enough to find vectors for the second stage.
_TUNED_CHOICES = 12  # Tuning counts as so many fitted parameters, besides the columns' widths.
_MARGIN = 0.25  # A prediction may leave the targets' range by this part of it.
_UNBOUNDED = (-math.inf, math.inf)
_MISLEADING = 0.1  # If wild rows held more of the target's variance, the kernel is tuned again.


@public("javelina.rvm")
@dataclass(eq=False, repr=False, kw_only=True)
class RVR(RegressorMixin, Machine):  # type: ignore[misc]
    """Sparse Bayesian kernel regression, with the noise estimated and error bars.

    After Tipping, "Sparse Bayesian Learning and the Relevance Vector Machine". The prior of the
    bias is centred on the target's mean, so a shifted target gives the shifted model. By default
    it scales the columns, tunes the kernel and adds a second stage. With any other `gamma` and
    `noise="gaussian"` it is Tipping's model on the columns as given.

    The parameters are those of `RVC` that do not concern classes, and:

    Parameters
    ----------
    noise : {"auto", "gaussian"}, default="auto"
        "auto" leaves out wild targets, counts copies of a row as its weight, and keeps the noise
        above a share of the held-out error. "gaussian" takes the evidence at its word.
    calibrate : bool, default=True
        Size the error bars on held-out rows, and let them grow away from the data. Without it they
        are the posterior's own, which are often too narrow.

    Attributes
    ----------
    gamma_ : float
        Only for the "rbf" and "poly" kernels. It applies to the scaled columns.
    relevance_ : ndarray of shape (n_vectors,)
        The training rows that the model uses, ascending.
    relevance_vectors_ : {ndarray, sparse array} of shape (n_vectors, n_features)
    weights_ : ndarray of shape (n_vectors,)
    intercept_ : float
    alpha_ : ndarray of shape (n_vectors + 1,)
    covariance_ : ndarray of shape (n_vectors + 1, n_vectors + 1)
        The prior precisions and the posterior covariance of the weights and, last, the bias.
        A bias that stays at the target's mean has an infinite α. The second stage's prior has a
        full matrix, of which `alpha_` is the diagonal.
    noise_variance_ : float
        At least a millionth of the target's variance; without a bias, of its mean square.
    outliers_ : ndarray of shape (n_outliers,)
        The training rows whose targets were left out as wild, ascending.
    log_evidence_ : float
    n_iter_ : int
        With a second stage, these two are of the first, which sees only a sample of the rows.
    coef_ : ndarray of shape (n_features,)
        Only for the linear kernel.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Machine._parameter_constraints,
        "noise": [validation.one_of("auto", "gaussian")],
        "calibrate": ["boolean"],
    }

    noise: str = "auto"
    calibrate: bool = True

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        super()._upgrade_state(state, version)
        if version < 3:
            state["noise"] = "gaussian"
        if version < 3 and "relevance_" in state:
            state |= {"outliers_": np.empty(0, np.intp), "_bounds": _UNBOUNDED}
        if version < 2 and "relevance_" in state:
            state["_calibration"] = None

    def __javelina_division__(self) -> ByMatrices:
        return self._by_matrices()

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        X = validation.check_features(self, X, reset=True)
        y = validation.check_real_target(y, X.shape[0], self)
        return Shard(X, y, validation.check_sample_weight(sample_weight, len(y)))

    def _standardised(self, y: Array, weights: Array) -> tuple[RvmTargets, tuple[float, float]]:
        """The targets, and the centre and scale that were taken from them."""
        y, weights = np.where(weights > 0, y, 0), unit_weights(weights)
        least = 1e-12 * (float(abs(y).max()) or 1.0)
        centre = float(np.average(y, weights=weights)) if self.fit_intercept else 0.0
        scale = max(math.sqrt(np.average(np.square(y - centre), weights=weights)), least)
        y, groups = (y - centre) / scale, [np.flatnonzero(weights)]
        return RvmTargets(y, weights, groups, [(0,)], None, GAUSSIAN), (centre, scale)

    def _wild_minority(self, table: Table, y: Array, weights: Array, team: Team) -> Array:
        if self.noise != "auto" or not len(rows := far_minority(y, np.flatnonzero(weights))):
            return np.empty(0, np.intp)
        is_far = np.bincount(rows, minlength=len(y))
        targets, _ = self._standardised(is_far - np.average(is_far, weights=weights), weights)
        targets = self._without_copies(table, targets)
        return rows if is_random(self._training_set(table, targets), targets, team) else rows[:0]

    def _screened(
        self, table: Table, y: Array, weights: Array, team: Team
    ) -> tuple[TrainingSet, RvmTargets, Ridge | None, tuple[float, float]]:
        """Without copies and wild targets. Also their ridge regression, if that is at hand."""
        is_robust, ridge = self.noise == "auto", None
        tame = clipped(y, np.flatnonzero(weights)) if is_robust else y
        targets, (centre, scale) = self._standardised(tame, weights)
        if is_robust or self._is_tuned or self._is_refitted:
            targets = self._without_copies(table, targets)
        data, self.outliers_ = self._training_set(table, targets), np.empty(0, np.intp)
        if is_robust:
            self.outliers_, ridge = find_wild_rows(data, targets, (y - centre) / scale, team)
        if tame is y and not len(self.outliers_):
            return data, targets, ridge, (centre, scale)
        squares, weights = np.square(targets.y) * targets.weights, targets.weights.copy()
        weights[self.outliers_] = 0
        targets, unit = self._standardised(y, weights)
        if self._is_tuned and squares[self.outliers_].sum() > _MISLEADING * squares.sum():
            data = self._training_set(table, targets)
        return data, targets, None, unit

    def _fit_table(self, table: Table, y: Array, sample_weight: Array | None) -> None:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        y = np.where(weights > 0, y, 0)
        if not 1e-100 < (max_abs := float(abs(y).max()) or 1.0) < 1e100:
            raise ValueError(f"y reaches {max_abs:g}, whose variance is out of range. Rescale it.")
        is_bounded = self.noise == "auto" or self._is_refitted
        with blas_threads(1), Team(self.n_jobs) as team:
            minority = self._wild_minority(table, y, weights, team)
            weights = np.where(np.isin(np.arange(len(y)), minority), 0, weights)
            data, targets, ridge, (centre, scale) = self._screened(table, y, weights, team)
            self.outliers_ = np.union1d(minority, self.outliers_)
            distinct = targets
            if self.calibrate and not is_bounded:
                distinct = self._without_copies(table, targets)
            if is_bounded or self.calibrate:
                ridge = large_enough_ridge(data, distinct, ridge, team)

        options = self._options(ridge.min_noise if ridge and is_bounded else MIN_NOISE)
        first, n_rows = targets, len(distinct.groups[0])
        if ridge and self._is_refitted and self.solver != "reestimate":
            first = targets.among(np.isin(np.arange(len(y)), ridge.centres[:_FIRST_STAGE_ROWS]))
        (model,) = self._train(data, first, options)

        anchors, self._calibration = NO_ANCHORS, None
        with blas_threads(1), Team(self.n_jobs) as team:
            if ridge and self._is_refitted:
                model = refit(ridge, model, n_rows, options.stopping.max_vectors)
            if ridge and self.calibrate:
                choices = self._is_tuned * (_TUNED_CHOICES + min(table.shape[1], n_rows / 10))
                anchors, bars = calibrate(data, distinct, ridge, model, 1 + choices / n_rows, team)
                self._calibration = tuple(bars.in_unit(centre, scale))
        # A tuned kernel may be so wide that beyond the data it runs away, as a polynomial does.
        seen = y[targets.groups[0]]
        low, high, margin = float(seen.min()), float(seen.max()), _MARGIN * float(np.ptp(seen))
        self._bounds = (low - margin, high + margin) if self._is_tuned else _UNBOUNDED
        self._keep_rows(table, model.rows, anchors)
        model = model.scaled(scale, float(targets.weights.sum()))
        self.weights_ = model.weights[:-1].copy()
        self.intercept_ = centre + float(model.weights[-1] - self._intercept_shift(self.weights_))
        self.alpha_, self.covariance_ = model.alpha, model.covariance
        self.noise_variance_ = 1 / model.precision
        self.log_evidence_, self.n_iter_ = model.log_evidence, model.n_iter

    @property
    def coef_(self) -> Array:
        validation.require_fitted(self)
        return self._linear_coefficients(self.weights_)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, on request, its standard deviation with the noise included."""
        validation.require_fitted(self)
        require_array(self.intercept_, "intercept_", ())
        weights = require_array(self.weights_, "weights_", (np.size(self.relevance_),))
        bias = self.intercept_ + self._intercept_shift(weights)

        def mean(values: Array) -> Array:
            return np.asarray(np.clip(weights @ values + bias, *self._bounds))

        def mean_and_std(values: Array, at_anchors: Array) -> Array:
            means, variances = mean(values), posterior_variance(self.covariance_, values)
            anchors, calibration = Anchors(*self._anchors), self._fitted_calibration()
            std = calibration.deviations(anchors, at_anchors, means, variances)
            return np.column_stack([means, std])

        if not return_std:
            return self._predict_in_blocks(X, mean)
        both = self._predict_in_blocks(X, mean_and_std, (2,), with_anchors=True)
        return both[:, 0], both[:, 1]

    def predict_interval(self, X: Any, coverage: float = 0.95) -> tuple[Array, Array]:
        """Bounds that hold a new row's target with the probability `coverage`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        coverage : float, default=0.95
            Above 0 and below 1.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
            They are uneven about the mean where the held-out errors were.
        """
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be a number above 0 and below 1, got {coverage!r}.")
        means, std = self.predict(X, return_std=True)
        below, above = self._fitted_calibration().reaches(means, coverage)
        return means - below * std, means + above * std

    def _fitted_calibration(self) -> Calibration:
        return Calibration(*(self._calibration or [self.noise_variance_]))
