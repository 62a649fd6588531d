"""`LinearSVC`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from javelina._core.public import public
from javelina._core.validation import POSITIVE, one_of
from javelina.linear._estimators.base import LabelLearner
from javelina.linear._exact.solve import Settings
from javelina.linear._losses import LOSSES
from javelina.linear._penalties import penalty_of


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class LinearSVC(LabelLearner):
    """A linear support vector machine, one class against the rest.

    It minimises ½‖w‖² + ½b² + C Σ loss(y (w·x + b)), or with the L1 penalty ‖w‖₁ + |b| + C Σ loss,
    as scikit-learn's class of this name does. Parameters that are not described here are
    `LogisticRegression`'s.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" makes weights exactly zero, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The plain hinge takes several times as many iterations.
    C : float, default=1.0
        The weight of the loss against the penalty.
    intercept_scaling : float, default=1
        The penalty is on b divided by this. Any value but 1 costs a float64 copy of `X`.
    dual : bool or "auto", default="auto"
        Has no effect: the model is the same, and the method is chosen by cost.
    multi_class : {"ovr"}, default="ovr"
        scikit-learn's "crammer_singer" is not offered.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The most iterations that any class took.
    """

    _counts_by_class = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LabelLearner._parameter_constraints,
        "penalty": [one_of("l1", "l2")],
        "loss": [one_of("hinge", "squared_hinge")],
        "C": [POSITIVE],
        "multi_class": [one_of("ovr", "crammer_singer")],
    }
    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    warm_start: bool = False
    dual: bool | str = "auto"
    multi_class: str = "ovr"

    def _objective(self) -> tuple[int, bool]:
        return LOSSES[self.loss], True

    def _settings(self) -> Settings:
        if self.multi_class == "crammer_singer":
            raise ValueError(
                "multi_class='crammer_singer' is not offered. Use multi_class='ovr', or "
                "LogisticRegression for a model that fits all classes jointly."
            )
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError(
                "The combination of penalty='l1' and loss='hinge' is not supported. "
                "Use loss='squared_hinge', or SGDClassifier(loss='hinge', penalty='l1')."
            )
        return self._settings_at(float(self.C), penalty_of(self.penalty, 1.0))
