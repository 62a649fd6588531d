"""Linear classification by stochastic gradient descent."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from javelina._core.base import all_or_nothing
from javelina._core.class_weight import CLASS_WEIGHT, class_weights
from javelina._core.public import public
from javelina._core.validation import check_classes, one_of, require_two_classes
from javelina._data.class_scores import softmax
from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.linear import _sharded as sharded
from javelina.linear._losses import LOSSES, PROPERTIES
from javelina.linear._model import LinearClassifier
from javelina.linear._sgd.estimators.base import BaseSGD
from javelina.runtime.parallel.shards import Shards

_PROBABILISTIC = [name for name, code in LOSSES.items() if PROPERTIES[code].has_probabilities]


def _has_probabilities(estimator: BaseSGD) -> bool:
    if estimator.loss not in _PROBABILISTIC:
        raise AttributeError(
            f"Probabilities need a loss in {_PROBABILISTIC}, not {estimator.loss!r}."
        )
    return True


def _from_mean_signs(scores: Array) -> Array:
    """Zadrozny and Elkan, "Transforming Classifier Scores into Accurate Multiclass Probability
    Estimates". A row that no class claims is equally likely to be of any.
    """
    own = (np.clip(scores, -1, 1) + 1) / 2
    if scores.ndim == 1:
        return np.column_stack([1 - own, own])
    own[~own.any(axis=1)] = 1
    return np.asarray(own / own.sum(axis=1, keepdims=True))


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class SGDClassifier(LinearClassifier, BaseSGD):
    """A linear classifier fitted by stochastic gradient descent, one class against the rest.

    It minimises the mean weighted loss plus `alpha` times the penalty, as scikit-learn's does.

    Parameters
    ----------
    loss : str, default="hinge"
        `"hinge"`, `"squared_hinge"`, `"log_loss"`, `"modified_huber"`, `"perceptron"`, or a loss of
        `SGDRegressor` on targets of ±1.
    penalty : "l2", "l1", "elasticnet" or None, default="l2"
    alpha : float, default=1e-4
        The penalty's strength. It also sets the `"optimal"` learning rate.
    l1_ratio : float, default=0.15
        L1's part of the elastic net.
    fit_intercept : bool, default=True
        The intercept is not penalised. On wide rows that are mostly zero or tiny, such as text,
        its rate is capped, whether `X` is stored dense or sparse.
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
        `eta0` it stands for `"optimal"`. The named schedules need standardised columns.
        Their rates at update t are `1 / (alpha * (t + t0))`; `eta0 / t**power_t`; `eta0`; or
        `eta0`, divided by 5 whenever the fit would stop. All but `"constant"` are capped so as not
        to diverge. `"pa1"` and `"pa2"` take passive-aggressive steps with C = `eta0`, and need
        `loss="hinge"`.
    eta0 : float, default=None
        None is 0.01 in a named schedule. It must be positive, but `"optimal"` ignores it.
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Judge epochs by the loss on validation rows, and keep the best model.
    validation_fraction : float, default=0.1
        The part of each class that `early_stopping` sets aside, unless `fit` gets `X_val`.
    n_iter_no_change : int, default=5
        The patience: so many stalled epochs in a row end the fit.
    class_weight : dict or "balanced", default=None
        A factor on each class's rows.
    warm_start : bool, default=False
        Start `fit` from the fitted coefficients.
    average : "auto", bool or int, default="auto"
        False gives the last model, True the mean over all updates, an integer the mean from that
        update on. `"auto"` is a mean over the last updates, in which weights that L1 has zeroed
        stay zero; in `partial_fit` with a named schedule it is False.
    strategy : {"auto", "serial", "hogwild", "sync", "elastic"}, default="auto"
        How threads share the work. `"auto"` is the fastest way that gives the same model at any
        thread count, as `"serial"` and `"sync"` do. The other two are not reproducible.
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
    random_state : int or RandomState, default=None
    verbose : int, default=0

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The epochs that the last call ran.
    t_ : float
        One more than the number of updates.
    loss_curve_ : ndarray of shape (n_iter_,)
        Each epoch's mean loss, taken as it met the rows, plus the penalty.
    validation_loss_curve_ : ndarray of shape (n_iter_,), or (0,) without validation rows
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSGD._parameter_constraints,
        "loss": [one_of(*LOSSES)],
        "class_weight": CLASS_WEIGHT,
    }
    _check_target = staticmethod(check_classes)
    _passive_aggressive_loss = "hinge"
    _schedule_with_eta0 = "optimal"

    class_weight: Any = None

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch over these rows, going on from the last `fit` or `partial_fit`.

        The first call needs `classes`, which lists every class that will ever occur.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which never sees all "
                "rows. Pass a dict, from sklearn.utils.compute_class_weight for example."
            )
        known = vars(self).get("classes_")
        known = None if known is None else require_array(known, "classes_", (None,))
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        is_known = classes is None or (known is not None and np.array_equal(classes, known))
        classes = known if is_known else self._check_classes(classes)
        if not is_known and known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes={classes} is not the same as on the last call: {known}.")
        self._fit_further(X, y, sample_weight, classes)
        return self

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, for `loss="log_loss"` or `"modified_huber"`.

        With more than two classes, each one's own probability is scaled so that a row sums to 1.
        """
        return self._probabilities(X, logarithm=False)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._probabilities(X, logarithm=True)

    def _probabilities(self, X: Any, *, logarithm: bool) -> Array:
        scores = self._scores(X, copies=4)
        if PROPERTIES[LOSSES[self.loss]].scores_are_mean_signs:
            with np.errstate(divide="ignore"):
                return np.log(_from_mean_signs(scores)) if logarithm else _from_mean_signs(scores)
        logits = scores if scores.ndim == 1 else log_expit(scores)
        return softmax(logits, self.n_jobs, logarithm=logarithm)

    def _check_classes(self, classes: Any) -> Array:
        try:
            listed: Array = check_array(classes, ensure_2d=False, dtype=None, input_name="classes")
        except (TypeError, ValueError) as error:
            raise ValueError(f"classes must list values that y may hold: {error}") from error
        return np.unique(listed)

    def _set_up_problems(self, shards: Shards, classes: Any) -> list[sharded.RowProblem]:
        found = shards.update(sharded.prepare_classes, np.union1d)
        self.classes_ = found if classes is None else classes
        names = self.classes_.tolist()
        if unknown := set(found.tolist()).difference(names):
            raise ValueError(f"The labels {sorted(unknown)} are not among the classes {names}.")
        require_two_classes(self.classes_, self)
        sums = np.ones(len(names))
        if self.class_weight == "balanced":
            sums = shards.reduce(lambda s, _: sharded.class_sums(s, names, s.sample_weight))
        factors = class_weights(self.class_weight, self.classes_, sums)
        return sharded.one_against_rest(self.classes_, factors)
