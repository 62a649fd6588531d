"""What the estimators of the exact solvers share: parameters, warnings, and fitting."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from javelina._core import validation
from javelina._core.base import Estimator, all_or_nothing
from javelina._core.class_weight import CLASS_WEIGHT, class_weights
from javelina._core.sklearn_internals import Hidden
from javelina._data.rows import Array, Matrix
from javelina._data.structure import require_finite
from javelina.linear._estimators.labels import LinearLabels
from javelina.linear._exact.fit import LinearFit, Start, fit
from javelina.linear._exact.solve import Outcome, Settings
from javelina.linear._exact.targets import ClassFactors, Labels, Targets, class_labels
from javelina.linear._losses import Loss
from javelina.linear._model import LinearClassifier, dense_coef, in_precision_of
from javelina.linear._penalties import Penalty, Regulariser

# scikit-learn gives this default to a parameter that is on its way out. It stands for ours.
DEPRECATED = Hidden(validation.one_of("deprecated"))


def unless_deprecated(value: Any, default: Any) -> Any:
    return default if isinstance(value, str) and value == "deprecated" else value


class ExactModel(Estimator):
    """Runs to the optimum of a convex objective."""

    _draws_a_seed = False  # Any order of the rows leads to the same optimum.
    _separable = "the classes separable", "a finite C"  # A warning names this cause and this cure.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "fit_intercept": ["boolean"],
        "tol": [validation.NON_NEGATIVE],
        "max_iter": [validation.between(0, None, "left", Integral)],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "n_jobs": validation.N_JOBS,
        "verbose": ["verbose"],
    }
    fit_intercept: bool
    tol: float
    max_iter: Any
    random_state: Any
    verbose: int
    coef_: Any
    n_iter_: Any

    def _seed(self) -> int:
        """It only orders the rows on the way to one optimum, so no seed means a fixed one."""
        return 0 if self.random_state is None else validation.draw_seed(self.random_state)

    def _last_model(self, n_outputs: int) -> Start | None:
        """For `warm_start`, once this fit has set the width."""
        if not (getattr(self, "warm_start", False) and hasattr(self, "coef_")):
            return None
        coef = np.array(dense_coef(self.coef_), np.float64, order="C", ndmin=2)
        intercept = np.ascontiguousarray(getattr(self, "intercept_", np.zeros(len(coef))), float)
        intercept = intercept if self.fit_intercept else np.zeros(len(coef))
        shape = n_outputs, self.n_features_in_
        if coef.shape != shape or intercept.shape != shape[:1]:
            raise ValueError(
                f"warm_start needs coef_ of shape {shape} and intercept_ of shape {shape[:1]} for "
                f"this data, but they have {coef.shape} and {intercept.shape}. "
                "Set warm_start=False to start afresh."
            )
        require_finite(coef, "coef_")
        require_finite(intercept, "intercept_")
        return Start(coef, intercept)

    def _warn_of(self, outcome: Outcome) -> None:
        def warn(message: str) -> None:
            warnings.warn(f"{type(self).__name__} {message}", ConvergenceWarning, stacklevel=5)

        def which(count: int) -> str:
            return f" for {count} of {outcome.n_problems} models" if outcome.n_problems > 1 else ""

        if outcome.n_unconverged:
            warn(
                f"did not converge to tol={self.tol:g} in max_iter={self.max_iter} iterations"
                f"{which(outcome.n_unconverged)}. Raise max_iter."
            )
        if outcome.n_separable:
            warn(
                f"found {self._separable[0]}, wholly or in part{which(outcome.n_separable)}. "
                "Without a penalty the loss then has no minimum, and the size of the weights "
                f"means nothing. Use {self._separable[1]}."
            )


@dataclass(eq=False, repr=False, kw_only=True)
class ExactClassifier(LinearClassifier, ExactModel):
    """Minimises a penalty plus C Σ loss, to a duality gap of `tol`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactModel._parameter_constraints,
        "intercept_scaling": [validation.POSITIVE, DEPRECATED],
        "class_weight": CLASS_WEIGHT,
        "dual": ["boolean", validation.one_of("auto"), DEPRECATED],
    }
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    tol: float = 1e-3
    max_iter: int = 1000
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _objective(self) -> tuple[int, bool]:
        """The loss, and whether the intercept is penalised."""
        raise NotImplementedError

    def _settings_at(self, C: float, strengths: Penalty) -> Settings:
        loss, penalised = self._objective()
        fit_intercept = bool(self.fit_intercept)
        penalty = Regulariser(fit_intercept, fit_intercept and penalised, strengths)
        scaling = unless_deprecated(self.intercept_scaling, 1) if penalty.penalize_intercept else 1
        control = float(self.tol), int(self.max_iter), self._seed(), float(scaling)
        return Settings(Loss(loss), C, penalty, *control)

    def _store_model(self, X: Matrix, model: tuple[Array, Array]) -> None:
        """liblinear's models, which penalise the intercept, are float64 whatever `X` is."""
        self.coef_, self.intercept_ = model if self._objective()[1] else in_precision_of(X, *model)

    def _check_training_set(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Matrix, Array, Array, Array | None]:
        """Sets `classes_`. Returns `X`, the class numbers, the class weights and the rows'."""
        X = validation.check_features(self, X, reset=True)
        target = validation.check_classes(y, X.shape[0], self)
        classes, codes = target.classes, target.codes
        validation.require_two_classes(classes, self)
        weights = validation.check_sample_weight(sample_weight, X.shape[0])
        self.classes_ = classes
        if self.class_weight is None:
            return X, codes, np.ones(len(classes)), weights
        totals = np.bincount(codes, weights, len(classes))
        factors = class_weights(self.class_weight, classes, totals)
        if not (totals * factors).any():
            raise ValueError("class_weight and sample_weight leave no row with a positive weight.")
        return X, codes, factors, weights


class LabelLearner(ExactClassifier):
    """An estimator of one C, alone or for all the labels of a multi-label learner."""

    _counts_by_class = True  # Otherwise `n_iter_` is one number.

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X` and classes `y`. A weight multiplies its row's loss."""
        X, codes, factors, weights = self._check_training_set(X, y, sample_weight)
        fitted = self._fit_classes(X, codes, factors, weights)
        self._warn_of(fitted.outcome)
        self._store_model(X, fitted[:2])
        self.n_iter_ = fitted.n_iter if self._counts_by_class else int(fitted.n_iter.max())
        return self

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _start(self) -> Start | None:
        return self._last_model(1 if len(self.classes_) == 2 else len(self.classes_))

    def _fit_classes(
        self, X: Matrix, codes: Array, factors: Array, weights: Array | None
    ) -> LinearFit:
        """One class against the rest. As in liblinear, a mixed rest has no class weight."""
        if self.class_weight is None:
            return self._fit_each_class(X, codes, None, weights)
        is_binary = len(factors) == 2
        table = factors[:, np.newaxis] if is_binary else np.stack([np.ones_like(factors), factors])
        return self._fit_each_class(X, codes, lambda labels, totals: table[:, labels], weights)

    def _fit_each_class(
        self, X: Matrix, codes: Array, class_factors: ClassFactors | None, weights: Array | None
    ) -> LinearFit:
        labels = Labels(class_labels(codes, len(self.classes_)), class_factors)
        return self._fit_targets(X, labels, weights, self._start())

    def _fit_targets(
        self, X: Matrix, targets: Targets, weights: Array | None, start: Start | None
    ) -> LinearFit:
        options = {"start": start, "n_jobs": self.n_jobs, "verbose": self.verbose}
        return fit(X, targets, self._settings(), sample_weight=weights, **options)

    def _label_settings(self) -> Settings:
        return self._settings()

    def __javelina_labels__(self) -> LinearLabels:
        return LinearLabels(self)
