"""The Pegasos support vector machine."""

import math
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
from javelina.linear._hinge_intercept import settled_intercept
from javelina.linear._model import LinearClassifier
from javelina.linear._narrowing import narrow
from javelina.linear._pegasos.checkpoint import CODEC
from javelina.linear._pegasos.kernels import HINGE_LOSS
from javelina.linear._pegasos.preconditioned import Metric, metric_of
from javelina.linear._pegasos.solver import PegasosSettings, solve
from javelina.linear._preconditioner import BYTES_PER_COLUMN, serial_blas
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team

_BYTES_PER_WEIGHT = 32  # The paper's step needs this much, and the preconditioned one twice that.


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
        """Run the steps. A row whose `sample_weight` is 2 counts as two rows."""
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
        y = validation.check_classes(y, X.shape[0], self)
        return Shard(X, y, validation.check_sample_weight(sample_weight, len(y)))

    def _fit_shards(self, shards: Shards) -> None:
        classes = shards.update(sharded.prepare_classes, np.union1d)
        validation.require_two_classes(classes, self)
        problems = sharded.one_against_rest(classes, np.ones(len(classes)))
        narrowing, (shards,) = narrow([shards], len(problems))
        dtype = sharded.model_dtype(shards)
        each = _BYTES_PER_WEIGHT * (1 + self.precondition)
        needed = each * (shards.n_features + 1) + dtype.itemsize * narrowing.width
        needed = needed * len(problems) + self.precondition * BYTES_PER_COLUMN * shards.n_features
        require_memory(needed, "PegasosSVC", "Use fewer features or classes.")
        n_rows = shards.n_rows
        batch_size = min(int(self.batch_size or n_rows), n_rows)
        seed = validation.draw_seed(self.random_state) if batch_size < n_rows else None
        alpha, metric, faint_rows = float(self.alpha), Metric(), None
        if self.precondition:
            terms = narrowing.width, alpha, batch_size, self.fit_intercept
            with serial_blas(shards):
                metric, faint_rows = metric_of(shards, *terms)
        tol = math.nan if self.tol is None else float(self.tol)
        weight = shards.reduce(lambda s, _: len(s.y) if (w := s.sample_weight) is None else w.sum())
        flags = bool(self.fit_intercept), bool(self.projection)
        control: Any = float(self.max_iter), int(self.verbose)
        batches: Any = batch_size, n_rows // batch_size, float(weight * (batch_size / n_rows))
        settings = PegasosSettings(alpha, tol, *flags, metric, *batches, *control)
        state = solve(shards, problems, settings, seed)
        if faint_rows is not None:
            for problem, row in zip(problems, state.weights, strict=True):
                row[-1] = settled_intercept(faint_rows, problem, row[:-1], row[-1], alpha)

        self.classes_ = classes
        self.coef_ = narrowing.widened(list(state.weights), dtype)
        self.intercept_ = state.weights[:, -1].astype(dtype)
        self.n_iter_ = len(state.objectives)
        self.loss_curve_ = np.array(state.objectives)
        text = None
        if not self.precondition:  # With a penalised intercept, only zeros surely cost less.
            rows = zip(problems, state.weights, strict=True)
            models = [sharded.Hyperplane(one, row[:-1], row[-1]) for one, row in rows]
            remedy = "leave precondition=True"
            text = poor_fit_warning(shards, models, HINGE_LOSS, remedy, has_intercept=False)
        if text is None and self.tol is not None and not state.has_converged:
            text = (
                f"did not reach tol={self.tol} in max_iter={self.max_iter} steps. "
                "Raise max_iter or alpha, or set tol=None to run a fixed number."
            )
        if text is not None:
            warnings.warn(f"PegasosSVC {text}", ConvergenceWarning, stacklevel=4)
