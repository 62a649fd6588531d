"""The Pegasos support vector machine."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from javelina._core import validation
from javelina._core.base import Estimator, all_or_nothing
from javelina._core.division import ByRows
from javelina._core.public import public
from javelina._core.validation import COUNT, NON_NEGATIVE, POSITIVE
from javelina.linear import _sharded as sharded
from javelina.linear._baseline import poor_fit_warning
from javelina.linear._gradient import RowLoss
from javelina.linear._losses import HINGE
from javelina.linear._model import LinearClassifier
from javelina.linear._narrowing import narrow
from javelina.linear._pegasos.checkpoint import CODEC
from javelina.linear._pegasos.preconditioned import Metric
from javelina.linear._pegasos.solver import solve
from javelina.linear._preconditioner import BYTES_PER_COLUMN, serial_blas
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team

_BYTES_PER_WEIGHT = 32  # the paper's step holds four float64 arrays of the weights' shape
_PRECONDITIONED_BYTES_PER_WEIGHT = 88


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class PegasosSVC(LinearClassifier):
    """A linear support vector machine fitted by Pegasos, one class against the rest.

    It minimises the mean hinge loss plus `alpha / 2` times the squared norm of the weights. The
    model is the same at any thread count.

    Parameters
    ----------
    alpha : float, default=0.01
        The penalty's strength.
    max_iter : int, default=100
        The most steps.
    tol : float, default=None
        Stop once the duality gap is at most this part of the objective. With minibatches the gap
        is estimated, after each pass through the rows. None runs all steps.
    batch_size : int, default=None
        The rows of a step, drawn without replacement. None is all rows.
    fit_intercept : bool, default=True
        Add a constant feature of 1. Its weight is penalised like the others.
    precondition : bool, default=True
        Shape the steps by the columns' scales, offsets and correlations, and give them momentum.
        The objective stays the same. False gives the paper's steps, at the rate `1 / (alpha * t)`,
        which need standardised columns.
    projection : bool, default=False
        After each step, scale the weights back into the ball of radius `alpha ** -0.5`, which
        holds the optimum.
    n_jobs : int, default=None
    random_state : int or RandomState, default=None
        Seeds the minibatches.
    verbose : int, default=0

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The steps that were run.
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective on each step's rows, before the step; a mean over the classes' problems.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "alpha": [POSITIVE],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE, None],
        "batch_size": [COUNT, None],
        "fit_intercept": ["boolean"],
        "precondition": ["boolean"],
        "projection": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _former_defaults: ClassVar[dict[str, Any]] = {"precondition": False}

    alpha: float = 0.01
    max_iter: int = 100
    tol: float | None = None
    batch_size: int | None = None
    fit_intercept: bool = True
    precondition: bool = True
    projection: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run the steps.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            The mean loss is weighted by it, so a row of weight 2 counts as two rows.
        """
        with Team(self.n_jobs) as team:
            self._fit_shards(LocalShards(self._check_shard(X, y, sample_weight), team))
        return self

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 3:
            state.update(self._former_defaults)

    def __javelina_division__(self) -> ByRows:
        return ByRows(self._check_shard, self._fit_shards, CODEC)

    def _check_shard(self, X: Any, y: Any, sample_weight: Any = None) -> Shard:
        X = validation.check_features(self, X, reset=True)
        n_rows = X.shape[0]
        y = validation.check_classes(y, n_rows, self)
        return Shard(X, y, validation.check_sample_weight(sample_weight, n_rows))

    def _fit_shards(self, shards: Shards) -> None:
        classes = shards.update(sharded.prepare_classes, np.union1d)
        validation.require_two_classes(classes, self)
        problems = sharded.one_against_rest(classes, np.ones(len(classes)))
        narrowing, (shards,) = narrow([shards], len(problems))
        dtype = sharded.model_dtype(shards)
        each = _PRECONDITIONED_BYTES_PER_WEIGHT if self.precondition else _BYTES_PER_WEIGHT
        needed = each * (shards.n_features + 1) + dtype.itemsize * narrowing.width
        needed = needed * len(problems) + self.precondition * BYTES_PER_COLUMN * shards.n_features
        require_memory(needed, "PegasosSVC", "Use fewer features or classes.")
        batch_size = min(int(self.batch_size or shards.n_rows), shards.n_rows)
        order = None
        if batch_size < shards.n_rows:
            order = sharded.Order(
                sharded.shard_sizes(shards), validation.draw_seed(self.random_state)
            )
        metric = None
        with serial_blas(shards):
            if self.precondition:
                terms = narrowing.width, self.alpha, batch_size
                metric = Metric(shards, *terms, has_intercept=self.fit_intercept)
            state = solve(shards, problems, order, metric, batch_size, self)

        self.classes_ = classes
        self.coef_ = narrowing.widened(list(state.weights), dtype)
        self.intercept_ = state.weights[:, -1].astype(dtype)
        self.n_iter_ = len(state.objectives)
        self.loss_curve_ = np.array(state.objectives)
        text = None
        if metric is None:  # the intercept is penalised, so only the zero model surely costs less
            rows = zip(problems, state.weights, strict=True)
            models = [sharded.Model(one, row[:-1], row[-1]) for one, row in rows]
            remedy = "leave precondition=True"
            text = poor_fit_warning(shards, models, RowLoss(HINGE), remedy, has_intercept=False)
        if text is None and self.tol is not None and not state.has_converged:
            text = (
                f"did not reach tol={self.tol} in max_iter={self.max_iter} steps. "
                "Raise max_iter or alpha, or set tol=None to run a fixed number."
            )
        if text is not None:
            warnings.warn(f"PegasosSVC {text}", ConvergenceWarning, stacklevel=4)
