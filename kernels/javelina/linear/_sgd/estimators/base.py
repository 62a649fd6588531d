"""What the SGD classifier and regressor have in common: from parameters to a solver, and back."""

import math
import warnings
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from javelina._core.base import all_or_nothing
from javelina._core.division import ByRows
from javelina._core.validation import (
    check_features,
    check_sample_weight,
    draw_seed,
)
from javelina._data.rows import Array
from javelina.linear import _sharded as sharded
from javelina.linear._model import dense_coef
from javelina.linear._narrowing import Narrowing, narrow
from javelina.linear._preconditioner import BYTES_PER_COLUMN, Preconditioner, serial_blas
from javelina.linear._sgd.estimators.parameters import SGDParameters
from javelina.linear._sgd.kernels.optimizer_state import INTERCEPT, STEP
from javelina.linear._sgd.solvers import strategies
from javelina.linear._sgd.solvers.automatic import Automatic, check_stored
from javelina.linear._sgd.solvers.checkpoint import CODEC
from javelina.linear._sgd.solvers.epochs import Settings, solve
from javelina.linear._sgd.solvers.lockstep import Lockstep
from javelina.linear._sgd.solvers.resume import Start, checked_start, progress_of, start_from
from javelina.linear._sgd.solvers.run import Descent, Run, Strategy
from javelina.linear._sgd.solvers.scale import Scale
from javelina.linear._sgd.solvers.validation import held_out_loss, hold_out, hold_out_all
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team


class _Plan(NamedTuple):
    runs: list[Run]
    strategy: Strategy
    settings: Settings
    scale: Scale | Automatic
    narrowing: Narrowing
    preconditioner: Preconditioner | None
    is_stream: bool


class BaseSGD(SGDParameters):
    coef_: Any  # an array, or CSR after `sparsify`
    intercept_: Array

    def __javelina_division__(self) -> ByRows:
        if self.strategy == "serial":
            raise ValueError(
                f"A cluster does not support {type(self).__name__}(strategy='serial'), which needs "
                "all rows in one process. Use 'sync'."
            )
        is_warm = self.warm_start and "coef_" in vars(self)
        return ByRows(
            self._check_shard,
            self._fit_shards,
            CODEC,
            warm_start=self._fitted_weights() if is_warm else (),
            is_asynchronous=self.strategy in strategies.ASYNCHRONOUS,
        )

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 3 and "coef_" in state:
            state["_moments"] = {}

    def _check_private_arrays(self) -> None:
        if stored := vars(self).get("_moments"):
            check_stored(stored, self.n_features_in_)

    def _fitted_weights(self) -> tuple[Array, Array]:
        return dense_coef(self.coef_), self.intercept_

    def _check_target(self, y: Any, n_rows: int) -> Any:
        raise NotImplementedError

    def _set_up_problems(self, shards: Shards, classes: Any) -> list[sharded.Problem]:
        """Prepare the shards and list the problems. `classes` is None unless they are fixed."""
        raise NotImplementedError

    def _shaped(self, coef: Array) -> Array:
        return coef

    def _check_shard(self, X: Any, y: Any, sample_weight: Any = None, reset: bool = True) -> Shard:
        X = check_features(self, X, reset=reset)
        n_rows = X.shape[0]
        return Shard(X, self._check_target(y, n_rows), check_sample_weight(sample_weight, n_rows))

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Run epochs until the loss stalls, the callback says so, or `max_iter`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, default=None
            Where to start, shaped as `coef_` and `intercept_`.
        sample_weight : array-like of shape (n_samples,), default=None
        X_val, y_val, sample_weight_val : default=None
            Validation rows. Their loss is recorded, and `early_stopping` goes by it.

        Returns
        -------
        self
        """
        validation = X_val, y_val, sample_weight_val
        with Team(self.n_jobs) as team:
            shards = LocalShards(self._check_shard(X, y, sample_weight), team)
            held_out = None
            if any(part is not None for part in validation):
                if X_val is None or y_val is None:
                    raise ValueError("A validation set needs both X_val and y_val.")
                try:
                    held_out = LocalShards(self._check_shard(*validation, reset=False), team)
                except ValueError as error:
                    raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error
            self._fit_shards(shards, held_out, (coef_init, intercept_init))
        return self

    def _fit_shards(
        self, shards: Shards, validation: Shards | None = None, start: Any = (None, None)
    ) -> None:
        """`validation` are given validation rows; `start` is `(coef_init, intercept_init)`."""
        seed = draw_seed(self.random_state)
        earlier_classes = vars(self).get("classes_")
        problems = self._set_up_problems(shards, None)
        classes = vars(self).get("classes_")
        if self.warm_start and "coef_" in vars(self):
            if classes is not None and not np.array_equal(classes, np.asarray(earlier_classes)):
                raise ValueError(f"warm_start needs the earlier classes, {earlier_classes}.")
            fitted = self._fitted_weights()
            start = [old if new is None else new for new, old in zip(start, fitted, strict=True)]
        start = checked_start(start[0], start[1], len(problems), shards.n_features)
        sizes = sharded.shard_sizes(shards)
        if validation is not None:
            self._set_up_problems(validation, classes)
            validation.update(hold_out_all)
        elif self.early_stopping:
            names = None if classes is None else classes.tolist()
            sizes = hold_out(shards, names, self.validation_fraction, seed)

        sets = [shards] if validation is None else [shards, validation]
        narrowing, sets = narrow(sets, len(problems), start.used_columns(shards.n_features))
        shards = sets[0]
        with serial_blas(shards):
            plan = self._plan(shards, problems, sizes, seed, start, narrowing)
            measure = None
            if validation is not None or self.early_stopping:
                measure = partial(held_out_loss, sets[-1], plan.preconditioner)
            should_stop = None if self.callback is None else partial(self._call_back, shards, plan)
            descent = solve(shards, plan.runs, plan.strategy, plan.settings, measure, should_stop)
            self._store(descent, plan)
        self._warn(shards, plan, descent)

    def _warn(self, shards: Shards, plan: _Plan, descent: Descent) -> None:
        text = plan.scale.warning(descent.runs) if isinstance(plan.scale, Scale) else None
        if text is None and self.tol is not None and not descent.is_stopped:
            text = (
                f"was still improving after max_iter={self.max_iter} epochs. "
                "Raise max_iter, or set tol=None to run a fixed number."
            )
        if text is not None:
            warnings.warn(f"{type(self).__name__} {text}", ConvergenceWarning, stacklevel=5)

    def _fit_further(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> None:
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        is_first = "coef_" not in vars(self)
        with Team(self.n_jobs) as team:
            shard = self._check_shard(X, y, sample_weight, reset=is_first)
            shards: Shards = LocalShards(shard, team)
            problems = self._set_up_problems(shards, classes)
            coef, intercept = (None, None) if is_first else self._fitted_weights()
            start = checked_start(coef, intercept, len(problems), shards.n_features)._replace(
                progress=vars(self).get("_progress", ()), moments=vars(self).get("_moments", {})
            )
            seed = draw_seed(self.random_state)
            used = start.used_columns(shards.n_features)
            narrowing, (shards,) = narrow([shards], len(problems), used)
            with serial_blas(shards):
                plan = self._plan(shards, problems, [shards.n_rows], seed, start, narrowing)
                first_epoch = int(plan.runs[0].state[STEP]) - 1
                settings = plan.settings._replace(
                    max_iter=1,
                    tol=None,
                    average_tail=plan.settings.averages_epochs,
                    first_epoch=first_epoch,
                )
                self._store(solve(shards, plan.runs, plan.strategy, settings, None, None), plan)

    def _plan(
        self,
        shards: Shards,
        problems: list[sharded.Problem],
        sizes: list[int],
        seed: int,
        start: Start,
        narrowing: Narrowing,
    ) -> _Plan:
        n_features, name = shards.n_features, self._schedule_name()
        way = strategies.safe_strategy(shards, self.strategy) if name == "auto" else self.strategy
        batch_size = int(self.batch_size or strategies.default_batch_size(shards, way))
        hyper = self._hyperparameters(min(batch_size, sum(sizes)))
        dtype = sharded.model_dtype(shards)
        # A float64 sum for each weight; three buffers and the run's `coef`; and `coef_`.
        needed = n_features * (8 + 4 * dtype.itemsize) + narrowing.width * dtype.itemsize
        needed = needed * len(problems) + (name == "auto") * BYTES_PER_COLUMN * n_features
        require_memory(needed, type(self).__name__, "Use fewer features or classes.")
        order = sharded.Order(sizes, seed if self.shuffle else None)
        scale: Scale | Automatic
        if name == "auto":
            scale = Automatic(shards, hyper, problems, narrowing, start.moments)
            runs = [Run(one, scale.hyper, scale.stable_rate, n_features, dtype) for one in problems]
            if start.coef is None:
                runs[0].state[INTERCEPT] = scale.first_intercept
            preconditioner, shards = scale.preconditioner, scale.preconditioned(shards, order)
            entry = scale.entry
        else:
            scale = Scale(shards, hyper.loss, is_capped=name != "constant")
            preconditioner = entry = None
            runs = [Run(one, *scale.adapted(hyper, one), n_features, dtype) for one in problems]
        start_from(runs, start, narrowing, entry, is_adaptive=name == "adaptive")
        period = self.communication_period and int(self.communication_period)
        is_stream = start.moments is not None
        patience = 0
        if isinstance(scale, Automatic) and self.tol is not None and not is_stream:
            # Copies would share out the few rows of a rare class too thinly.
            patience = int(min(self.n_iter_no_change, self.max_iter - 1) * scale.balance)
        periods = period, self.waitall_period
        asked = strategies.Parallelism(way, float(self.elasticity), *periods, patience)
        strategy = strategies.choose_strategy(shards, order, runs, asked)
        settings = self._settings(scale, runs, strategy)
        return _Plan(runs, strategy, settings, scale, narrowing, preconditioner, is_stream)

    def _settings(self, scale: Scale | Automatic, runs: list[Run], strategy: Strategy) -> Settings:
        tol = self.tol
        if tol is not None and isinstance(scale, Automatic):
            tol *= scale.tol_unit(strategy.n_steps)
            if isinstance(strategy, Lockstep) and not self.early_stopping:
                tol *= strategy.n_workers**0.5  # The loss is the copies', whose noise fades slowly.
        return Settings(
            max_iter=self.max_iter,
            tol=tol,
            patience=self.n_iter_no_change,
            early_stopping=self.early_stopping,
            adaptive=self.learning_rate == "adaptive",
            average_tail=self.average == "auto",
            is_automatic=isinstance(scale, Automatic),
            loss_limit=scale.loss_limit(runs) if isinstance(scale, Scale) else math.inf,
            first_epoch=0,
            verbose=self.verbose,
        )

    def _call_back(self, shards: Shards, plan: _Plan, descent: Descent) -> bool:
        self._store(descent, plan)
        return shards.any(self.callback is not None and bool(self.callback(self)))

    def _store(self, descent: Descent, plan: _Plan) -> None:
        runs, narrowing, preconditioner = descent.runs, plan.narrowing, plan.preconditioner
        models = [run.model(preconditioner) for run in runs]
        if isinstance(plan.scale, Automatic):
            models = [plan.scale.settled(model, len(models) == 1) for model in models]
        coef = narrowing.widened([model.coef for model in models], runs[0].coef.dtype)
        self.coef_ = self._shaped(coef)
        self.intercept_ = np.array([model.intercept for model in models], coef.dtype)
        self.n_iter_ = len(descent.objectives)
        self.t_ = float(max(run.state[STEP] for run in runs))
        self.loss_curve_ = np.array(descent.objectives)
        self.validation_loss_curve_ = np.array(descent.validation_losses)
        is_averaging = self.average != "auto" and bool(self.average)
        has_lead = plan.is_stream and plan.settings.averages_epochs
        self._progress = [
            progress_of(run, narrowing, preconditioner, is_averaging, has_lead) for run in runs
        ]
        self._moments = plan.scale.stored(narrowing) if isinstance(plan.scale, Automatic) else {}
