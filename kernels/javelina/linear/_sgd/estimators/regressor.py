"""Linear regression by stochastic gradient descent."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import check_real_target, one_of
from javelina._data.rows import Array
from javelina.linear import _sharded as sharded
from javelina.linear._losses import REGRESSION_LOSSES
from javelina.linear._model import model_scores
from javelina.linear._sgd.estimators.base import BaseSGD
from javelina.runtime.parallel.shards import Shards


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class SGDRegressor(RegressorMixin, BaseSGD):  # type: ignore[misc]
    """A linear regression fitted by stochastic gradient descent.

    It minimises the mean weighted loss plus `alpha` times the penalty, as scikit-learn's does.

    Parameters
    ----------
    loss : str, default="squared_error"
        `"squared_error"`, `"huber"`, `"epsilon_insensitive"` or `"squared_epsilon_insensitive"`.
    learning_rate : str, default="auto"
        As in `SGDClassifier`, but with an `eta0`, `"auto"` stands for `"invscaling"`. `"pa1"` and
        `"pa2"` need `loss="epsilon_insensitive"`.
    power_t : float, default=0.25
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, epsilon, eta0, average
        As in `SGDClassifier`. The intercept's rate is never capped.
    early_stopping, validation_fraction, n_iter_no_change, warm_start, callback
        As in `SGDClassifier`.
    strategy, batch_size, elasticity, communication_period, waitall_period
        As in `SGDClassifier`.
    n_jobs, random_state, verbose
        As in `SGDClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_, t_, loss_curve_, validation_loss_curve_
        As in `SGDClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSGD._parameter_constraints,
        "loss": [one_of(*REGRESSION_LOSSES)],
    }
    _check_target = staticmethod(check_real_target)
    _passive_aggressive_loss = "epsilon_insensitive"
    _schedule_with_eta0 = "invscaling"

    loss: str = "squared_error"
    _: KW_ONLY
    power_t: float = 0.25

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch over these rows, going on from the last `fit` or `partial_fit`."""
        self._fit_further(X, y, sample_weight, None)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's predicted target."""
        return model_scores(self, X)[:, 0]

    def _set_up_problems(self, shards: Shards, classes: Any) -> list[sharded.RowProblem]:
        return [sharded.RowProblem()]
