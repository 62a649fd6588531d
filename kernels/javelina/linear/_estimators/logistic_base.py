"""What the two logistic estimators share: the choice of a model, and its probabilities."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_expit
from sklearn.utils.validation import check_is_fitted

from javelina._core.validation import one_of
from javelina._data.class_scores import softmax
from javelina._data.rows import Array
from javelina.linear._estimators.base import DEPRECATED, ExactClassifier
from javelina.linear._losses import LOGISTIC

_SOLVERS = "auto lbfgs liblinear newton-cd newton-cd-gram newton-cg newton-cholesky sag saga"


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticModel(ExactClassifier):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactClassifier._parameter_constraints,
        "penalize_intercept": ["boolean"],
        "solver": [one_of(*_SOLVERS.split())],
        "multi_class": [one_of("auto", "ovr", "multinomial"), DEPRECATED],
    }
    penalize_intercept: bool = False
    solver: str = "auto"
    dual: bool = False
    multi_class: str = "auto"

    def _objective(self) -> tuple[int, bool]:
        return LOGISTIC, bool(self.penalize_intercept) or self.solver == "liblinear"

    @property
    def solver_(self) -> str:
        """The name of scikit-learn's solver whose model was fitted."""
        check_is_fitted(self, "coef_")
        return "lbfgs" if self.solver == "auto" else self.solver

    def _is_multinomial(self) -> bool:
        """Whether the scores go through a softmax, rather than a sigmoid each."""
        if self.multi_class in ("ovr", "multinomial"):
            return self.multi_class == "multinomial"
        return len(self.classes_) > 2 and self.solver != "liblinear"

    def _row_weights(self, codes: Array, factors: Array, weights: Array | None) -> Array | None:
        """The sample weights times the class weights."""
        if self.class_weight is None:
            return weights
        return np.asarray(factors[codes] * (1 if weights is None else weights))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, as an array of shape (n_samples, n_classes)."""
        return self._probabilities(X, logarithm=False)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite where that underflows."""
        return self._probabilities(X, logarithm=True)

    def _probabilities(self, X: Any, *, logarithm: bool) -> Array:
        scores = self._scores(X, copies=2)
        if scores.ndim == 1 and self._is_multinomial():
            scores = 2 * scores  # A softmax of two scores the other class with the opposite sign.
        elif scores.ndim == 2 and not self._is_multinomial():
            scores = log_expit(scores)
        return softmax(scores, self.n_jobs, logarithm=logarithm)
