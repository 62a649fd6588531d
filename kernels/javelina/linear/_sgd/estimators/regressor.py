"""Linear regression by stochastic gradient descent."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import check_query, check_real_target, one_of
from javelina._data.rows import Array
from javelina.linear import _sharded as sharded
from javelina.linear._losses import REGRESSION_LOSSES
from javelina.linear._model import SparseCoefMixin, model_scores
from javelina.linear._sgd.estimators.base import BaseSGD
from javelina.runtime.parallel.shards import Shards


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class SGDRegressor(SparseCoefMixin, RegressorMixin, BaseSGD):  # type: ignore[misc]
    """A linear regression fitted by stochastic gradient descent.

    It minimises the mean weighted loss plus `alpha` times the penalty, as scikit-learn's does.

    Parameters
    ----------
    loss : str, default="squared_error"
        `"squared_error"`, `"huber"`, `"epsilon_insensitive"` or `"squared_epsilon_insensitive"`.
    penalty : "l2", "l1", "elasticnet" or None, default="l2"
    alpha : float, default=1e-4
        The penalty's strength. It also sets the `"optimal"` learning rate.
    l1_ratio : float, default=0.15
        L1's part of the elastic net.
    fit_intercept : bool, default=True
        The intercept is neither penalised nor damped, for sparse `X` too.
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=1e-3
        An epoch stalls unless it beats the lowest loss so far by this amount. The automatic
        schedule scales it with the weights and the target. None runs all epochs.
    shuffle : bool, default=True
        Visit the rows in a new random order each epoch.
    epsilon : float, default=0.1
        The error at which the Huber loss turns linear, or up to which an insensitive loss is zero.
    learning_rate : {"auto", "optimal", "invscaling", "constant", "adaptive", "pa1", "pa2"}, \
            default="auto"
        `"auto"` takes the steps from the data, and suits columns of any scale and offset. With an
        `eta0` it stands for `"invscaling"`. The named schedules need standardised columns.
        Their rates at update t are `1 / (alpha * (t + t0))`; `eta0 / t**power_t`; `eta0`; or
        `eta0`, divided by 5 whenever the fit would stop. All but `"constant"` are capped so as not
        to diverge. `"pa1"` and `"pa2"` take passive-aggressive steps with C = `eta0`, and need
        `loss="epsilon_insensitive"`.
    eta0 : float, default=None
        None is 0.01 in a named schedule. It must be positive, but `"optimal"` ignores it.
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Judge epochs by the loss on validation rows, and keep the best model.
    validation_fraction : float, default=0.1
        The part of the rows that `early_stopping` sets aside, unless `fit` gets `X_val`.
    n_iter_no_change : int, default=5
        The patience: so many stalled epochs in a row end the fit.
    warm_start : bool, default=False
        Start `fit` from the fitted coefficients.
    average : "auto", bool or int, default="auto"
        False gives the last model, True the mean over all updates, an integer the mean from that
        update on. `"auto"` is a mean over the last updates, in which weights that L1 has zeroed
        stay zero; in `partial_fit` with a named schedule it is False.
    strategy : {"auto", "serial", "hogwild", "sync", "elastic"}, default="auto"
        How threads share the work. `"auto"` is `"sync"` for large minibatches, else `"serial"`;
        these give the same model at any thread count. The other two are not reproducible.
    batch_size : int, default=None
        Rows an update. None is 256 for `"sync"` and 1 otherwise.
    elasticity : float, default=0.8
        For `"elastic"`: the centre's moving rate, summed over the workers.
    communication_period : int, default=None
        For `"elastic"`: a worker's updates between visits to the centre. None goes by the shape.
        On MPI it holds for `"hogwild"` too.
    waitall_period : int or None, default=25
        For `"hogwild"` on MPI: the rounds of visits after which the centre waits for all workers.
        None waits only at the end of an epoch.
    callback : callable, default=None
        Called with the estimator, fitted so far, after each epoch of `fit`. A true result stops.
    n_jobs : int, default=None
        Threads. None is every core.
    random_state : int or RandomState, default=None
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs that the last call ran.
    t_ : float
        One more than the number of updates.
    loss_curve_ : ndarray of shape (n_iter_,)
        Each epoch's mean loss, taken as it met the rows, plus the penalty.
    validation_loss_curve_ : ndarray of shape (n_iter_,), or (0,) without validation rows
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSGD._parameter_constraints,
        "loss": [one_of(*REGRESSION_LOSSES)],
    }
    _coef_is_vector = True
    _passive_aggressive_loss = "epsilon_insensitive"
    _schedule_with_eta0 = "invscaling"

    loss: str = "squared_error"
    _: KW_ONLY
    power_t: float = 0.25

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch over these rows, going on from the last `fit` or `partial_fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._fit_further(X, y, sample_weight, None)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's predicted target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = check_query(self, X)
        coef = self.coef_ if np.ndim(self.coef_) == 2 else np.asarray(self.coef_)[None]
        return model_scores(X, coef, self.intercept_, self.n_jobs)[:, 0]

    def _check_target(self, y: Any, n_rows: int) -> Array:
        return check_real_target(y, n_rows, self)

    def _set_up_problems(self, shards: Shards, classes: Any) -> list[sharded.Problem]:
        shards.update(sharded.prepare_values)
        return [sharded.Problem()]

    def _shaped(self, coef: Array) -> Array:
        return coef.reshape(-1)
