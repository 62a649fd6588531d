"""Regressors that are a loss and a penalty, handed to the general solvers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import d2_tweedie_score

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import between, one_of
from javelina._data.rows import Array
from javelina.linear._estimators.regressor import ExactRegressor
from javelina.linear._exact.fit import fit
from javelina.linear._exact.least_squares.moments import Samples
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.targets import Values
from javelina.linear._losses import LOSSES, POISSON, Loss
from javelina.linear._penalties import Regulariser, penalty_of

_POISSON_SOLVERS = "auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"


class _LossRegressor(ExactRegressor):
    _settings: Any  # A subclass's method turns the samples into `Settings`.

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X` and a vector `y`. A weight multiplies its row's loss."""
        samples, _ = self._check_training_set(X, y, sample_weight, sums_squares=False)
        options: Any = {"rows": samples.rows, "n_jobs": self.n_jobs, "verbose": self.verbose}
        given = samples.X, Values(samples.Y), self._settings(samples)
        fitted = fit(*given, sample_weight=samples.weights, start=self._last_model(1), **options)
        self._warn_of(fitted.outcome)
        is_liblinears = isinstance(self, LinearSVR)  # It is float64, with a vector intercept.
        self._store(None if is_liblinears else samples, *fitted[:2], is_liblinears)
        self.n_iter_ = int(fitted.n_iter[0])
        return self


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class LinearSVR(_LossRegressor):
    """Linear support vector regression: ½‖w‖² + ½b² + C Σ loss(y − w·x − b).

    `tol`, `max_iter`, `intercept_scaling` and the parameters not listed are as in `LinearSVC`.

    Parameters
    ----------
    epsilon : float, default=0.0
        An error up to this size costs nothing.
    C : float, default=1.0
        The weight of the loss against the penalty. Raise it for large targets.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The error beyond `epsilon`, or its square.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactRegressor._parameter_constraints,
        "loss": [one_of("epsilon_insensitive", "squared_epsilon_insensitive")],
        "dual": ["boolean", one_of("auto")],
    }
    _: KW_ONLY
    epsilon: float = 0.0
    tol: float = 1e-3
    C: float = 1.0
    loss: str = "epsilon_insensitive"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    max_iter: int = 1000
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _settings(self, samples: Samples) -> Settings:
        loss, has_intercept = Loss(LOSSES[self.loss], float(self.epsilon)), samples.fit_intercept
        scaling = float(self.intercept_scaling) if has_intercept else 1.0
        control = float(self.tol), int(self.max_iter), self._seed(), scaling
        return Settings(loss, float(self.C), Regulariser(has_intercept, has_intercept), *control)


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class PoissonRegressor(_LossRegressor):
    """Predicts a count or a rate as exp(w·x + b), minimising ½ mean deviance + a penalty.

    The penalty is `ElasticNet`'s, and `solver` has no effect. The other parameters are as in
    `LogisticRegression`. It has `coef_` of shape (n_features,), `intercept_` and `n_iter_`.
    """

    _separable = "the zero counts separable", "a positive alpha"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactRegressor._parameter_constraints,
        "solver": [one_of(*_POISSON_SOLVERS)],
        "l1_ratio": [between(0, 1, "both")],
    }
    alpha: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    solver: str = "lbfgs"
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    def _settings(self, samples: Samples) -> Settings:
        y, weights = samples.Y[:, 0], samples.weights
        if y.min() < 0 or not (y if weights is None else y[samples.rows]).max():
            raise ValueError("y must hold counts or rates: none negative, and not all zero.")
        total = len(y) if weights is None else weights.sum()
        C = 1 / (self.alpha * total) if self.alpha else np.inf
        strengths = penalty_of("elasticnet", 1.0, self.l1_ratio if self.alpha else 0)
        penalty = Regulariser(samples.fit_intercept, False, strengths)
        return Settings(Loss(POISSON), float(C), penalty, float(self.tol), int(self.max_iter))

    def _score_unit(self, Y: Array) -> float:
        return 1.0  # The scores are logarithms.

    def predict(self, X: Any) -> Array:
        """Each row's expected count."""
        scores = super().predict(X)
        return np.asarray(np.exp(scores, out=scores))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the part of the Poisson deviance that the model explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
