"""The relevance vector regressor."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from javelina._core.base import all_or_nothing
from javelina._core.division import ByMatrices
from javelina._core.public import public
from javelina._core.validation import (
    check_features,
    check_real_target,
    check_sample_weight,
    require_fitted,
)
from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shard
from javelina.rvm._error_bars import (
    NO_ANCHORS,
    Anchors,
    calibrated_noise,
    choose_anchors,
    posterior_variance,
)
from javelina.rvm._folds import fit_folds
from javelina.rvm._gram.products import matmul
from javelina.rvm._gram.table import Table
from javelina.rvm._machine import Machine
from javelina.rvm._solvers.training_set import Targets


def _warn_of_copies(table: Table, targets: Targets, n_vectors: int) -> None:
    """They are not merged, since the rows of a noiseless design are rightly interpolated."""
    n_rows, n_distinct = (len(own.all_rows()) for own in (targets, targets.without_copies(table)))
    if 1.25 * n_distinct < n_rows and n_distinct < 2 * n_vectors:
        warnings.warn(
            f"RVR keeps {n_vectors:,} vectors for {n_distinct:,} distinct rows of {n_rows:,}. It "
            "takes the copies for a sign that there is no noise, and may predict new rows badly. "
            "Pass each row once, with its count as sample_weight.",
            stacklevel=5,
        )


@public("javelina.rvm")
class RVR(RegressorMixin, Machine):  # type: ignore[misc]
    """Sparse Bayesian kernel regression, with the noise estimated and error bars.

    After Tipping, "Sparse Bayesian Learning and the Relevance Vector Machine". The prior of the
    bias is centred on the target's mean, so a shifted target gives the shifted model.

    The parameters are those of `RVC` that do not concern classes or the second stage, and:

    Parameters
    ----------
    calibrate : bool, default=True
        Size the error bars on held-out rows, and let them grow away from the data. Without it they
        are the posterior's own, which are often too narrow, and a fit takes a third of the time.

    Attributes
    ----------
    gamma_ : float
        Only for the "rbf" and "poly" kernels.
    relevance_ : ndarray of shape (n_vectors,)
        The training rows that the model uses, ascending.
    relevance_vectors_ : {ndarray, sparse array} of shape (n_vectors, n_features)
    weights_ : ndarray of shape (n_vectors,)
    intercept_ : float
    alpha_ : ndarray of shape (n_vectors + 1,)
    covariance_ : ndarray of shape (n_vectors + 1, n_vectors + 1)
        The prior precisions and the posterior covariance of the weights and, last, the bias.
        A bias that stays at the target's mean has an infinite α.
    noise_variance_ : float
        The evidence's estimate. At least a millionth of the target's variance; without a bias,
        of its mean square.
    log_evidence_ : float
    n_iter_ : int
    coef_ : ndarray of shape (n_features,)
        Only for the linear kernel.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Machine._parameter_constraints,
        "calibrate": ["boolean"],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        parallel: str = "auto",
        calibrate: bool = True,
        tol: float = 0.01,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            fit_intercept=fit_intercept,
            solver=solver,
            parallel=parallel,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.calibrate = calibrate

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        super()._upgrade_state(state, version)
        if version < 2 and "relevance_" in state:
            state["_calibration"] = None

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the weights, their priors, the noise and the error bars.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's log-likelihood, once scaled to a mean of 1. A row of weight 0 is
            left out.

        Returns
        -------
        self
        """
        rows = self._check_shard(X, y, sample_weight)
        self._fit_table(Table(rows.X, None), rows.y, rows.sample_weight)
        return self

    def __javelina_division__(self) -> ByMatrices:
        return self._by_matrices()

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        X = check_features(self, X, reset=True)
        y = check_real_target(y, X.shape[0], self)
        return Shard(X, y, check_sample_weight(sample_weight, len(y)))

    def _fit_table(self, table: Table, y: Array, sample_weight: Array | None) -> None:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.max()
        rows = np.flatnonzero(weights)
        weights /= weights[rows].mean()  # or the evidence would take copies for a lack of noise
        y = np.where(weights > 0, y, 0)
        max_abs = float(abs(y).max()) or 1.0
        if not 1e-100 < max_abs < 1e100:
            raise ValueError(f"y reaches {max_abs:g}, whose variance is out of range. Rescale it.")
        centre = float(np.average(y, weights=weights)) if self.fit_intercept else 0.0
        scale = max(math.sqrt(np.average(np.square(y - centre), weights=weights)), 1e-12 * max_abs)
        targets = Targets((y - centre) / scale, weights, [rows], [(0,)], None)

        data = self._training_set(table, targets)
        (model,) = self._train(data, targets)
        _warn_of_copies(table, targets, len(model.rows))
        anchors = NO_ANCHORS
        self._calibration: tuple[float, ...] | None = None
        if self.calibrate:
            folds = fit_folds(data, targets, self._options())
            with blas_threads(1):
                anchors = choose_anchors(data, rows)
                noise, slope = calibrated_noise(data, folds, anchors)
            far = 1 + float(model.weights[-1]) ** 2  # the mean square error of the bias alone
            self._calibration = tuple(scale**2 * variance for variance in (noise, slope, far))
        self._keep_rows(table, model.rows, anchors)
        self.weights_ = scale * model.weights[:-1]
        bias = centre + scale * float(model.weights[-1])
        self.intercept_ = bias - float(self._intercept_shift(self.weights_))
        self.alpha_ = model.alpha / scale**2
        self.covariance_ = model.covariance * scale**2
        self.noise_variance_ = scale**2 / model.precision
        self.log_evidence_ = model.log_evidence - float(weights.sum()) * math.log(scale)
        self.n_iter_ = model.n_iter

    @property
    def coef_(self) -> Array:
        require_fitted(self)
        return self._linear_coefficients(self.weights_)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, on request, its standard deviation with the noise included."""
        require_fitted(self)
        require_array(self.intercept_, "intercept_", ())
        weights = require_array(self.weights_, "weights_", (np.size(self.relevance_),))
        weights = np.ascontiguousarray(weights, np.float64)
        bias = self.intercept_ + self._intercept_shift(weights)

        def mean(values: Array) -> Array:
            return np.asarray(matmul(weights[None], values)[0] + bias)

        def mean_and_std(values: Array, novelty: Array) -> Array:
            noise, slope, far = self._calibration or (self.noise_variance_, 0, 0)
            variance = posterior_variance(self.covariance_, values) + noise + slope * novelty
            variance = np.maximum(variance, far * Anchors(*self._anchors).remoteness(novelty))
            return np.column_stack([mean(values), np.sqrt(variance)])

        if not return_std:
            return self._predict_in_blocks(X, mean)
        both = self._predict_in_blocks(X, mean_and_std, (2,), with_novelty=True)
        return both[:, 0], both[:, 1]
