"""`LogisticRegression`."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from javelina._core.public import public
from javelina._core.validation import NON_NEGATIVE, between, one_of
from javelina._data.rows import Array, Matrix
from javelina.linear._estimators.base import DEPRECATED, LabelLearner, unless_deprecated
from javelina.linear._estimators.labels import label_factors
from javelina.linear._estimators.logistic_base import LogisticModel
from javelina.linear._exact.fit import LinearFit, Start
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.targets import Classes
from javelina.linear._penalties import PENALTIES, RIDGE, Penalty, penalty_of


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class LogisticRegression(LogisticModel, LabelLearner):
    """Regularised logistic regression, multinomial for more than two classes.

    It minimises r ‖w‖₁ + (1 − r) ½‖w‖² + C Σ log-loss, where r is `l1_ratio`, as scikit-learn's
    class of this name does.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"} or None, default="auto"
        "auto" and "elasticnet" follow `l1_ratio`; the others overrule it. None is `C=np.inf`.
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` is no penalty, and then separable
        classes give a warning.
    alpha : float, default=1.0
        Another way to give C, as 1 / alpha. Leave one of the two at 1.
    l1_ratio : float, default=0.0
        From 0 for the L2 penalty to 1 for L1. Above 0, weights become exactly zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept b.
    penalize_intercept : bool, default=False
        Penalise b like a weight, as liblinear does.
    intercept_scaling : float, default=1
        If b is penalised, the penalty is on b divided by this. Any value but 1 then costs a
        float64 copy of `X`.
    class_weight : dict or "balanced", default=None
        Multiplies C for the rows of a class. "balanced" gives the classes equal total weight.
    tol : float, default=1e-3
        Stop when the duality gap shows the objective to be within this fraction of its minimum.
    max_iter : int, default=1000
        The most sweeps over the rows and Newton steps, together.
    warm_start : bool, default=False
        Start from the last fit's `coef_` and `intercept_`.
    solver : str, default="auto"
        Any of scikit-learn's names. The method is always chosen by cost, but "liblinear" gives
        that library's model: a penalised intercept, and one class against the rest.
    dual : bool, default=False
        Has no effect: the model is the same.
    multi_class : {"auto", "ovr", "multinomial"}, default="auto"
        "ovr" fits one class against the rest. "multinomial" fits a softmax even to two classes.
    random_state : int or RandomState, default=None
        Seeds the order of the rows, or of the features. None is a fixed order.
    n_jobs : int, default=None
    verbose : int, default=0

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (1,), or (n_classes,) for one class against the rest
        The iterations taken.
    solver_ : str
        `solver`, with scikit-learn's default in place of "auto".
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LabelLearner._parameter_constraints,
        **LogisticModel._parameter_constraints,
        "penalty": [one_of("auto", *PENALTIES), None, DEPRECATED],
        "C": [between(0, None, "right"), DEPRECATED],
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [between(0, 1, "both"), None],
    }
    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def _given_C(self) -> float:
        C, alpha = float(unless_deprecated(self.C, 1)), float(self.alpha)
        if alpha == 1:
            return C
        if C != 1:
            raise ValueError(
                f"Set either alpha or C, which is 1 / alpha, but not both: got alpha={alpha:g} "
                f"and C={C:g}."
            )
        return 1 / alpha if alpha else math.inf

    def _strengths(self) -> Penalty:
        name = unless_deprecated(self.penalty, "auto")
        if name == "auto":
            return penalty_of("elasticnet", 1.0, self.l1_ratio or 0.0)
        strengths = penalty_of(name, 1.0, self.l1_ratio)
        if self.l1_ratio and self.l1_ratio != strengths.l1:
            warnings.warn(
                f"penalty={name!r} overrules l1_ratio={self.l1_ratio:g}. "
                "Leave penalty at its default to use l1_ratio.",
                stacklevel=2,
            )
        return strengths

    def _settings(self) -> Settings:
        C, strengths = self._given_C(), self._strengths()
        if self.penalty is not None:
            return self._settings_at(C, strengths)
        if C not in (1, math.inf):
            warnings.warn("penalty=None overrules C and alpha.", stacklevel=2)
        return self._settings_at(math.inf, RIDGE)

    def _label_settings(self) -> Settings:
        if self.multi_class == "multinomial":
            raise ValueError(
                "multi_class='multinomial' is not offered for labels, each of which is a binary "
                "problem. Leave multi_class at its default."
            )
        return self._settings()

    def _fit_classes(
        self, X: Matrix, codes: Array, factors: Array, weights: Array | None
    ) -> LinearFit:
        if self._is_multinomial():
            return self._fit_softmax(X, codes, self._row_weights(codes, factors, weights))
        if len(factors) == 2 or self.solver == "liblinear":
            return super()._fit_classes(X, codes, factors, weights)
        # As in scikit-learn's "ovr", each problem is balanced by itself, but a dict weighs rows.
        if self.class_weight == "balanced":
            return self._fit_each_class(X, codes, label_factors(self.class_weight), weights)
        return self._fit_each_class(X, codes, None, self._row_weights(codes, factors, weights))

    def _fit_softmax(self, X: Matrix, codes: Array, weights: Array | None) -> LinearFit:
        """Two classes have opposite weights, of which the second's are stored."""
        n_classes, start = len(self.classes_), self._start()
        if n_classes == 2 and start is not None:
            start = Start(*(np.concatenate([-part, part]) for part in start))
        fit = self._fit_targets(X, Classes(codes, n_classes), weights, start)
        fit = fit._replace(n_iter=fit.n_iter[:1])
        if n_classes > 2:
            return fit
        coef, intercept = np.diff(fit.coef, axis=0) / 2, np.diff(fit.intercept) / 2
        return fit._replace(coef=coef, intercept=intercept)
