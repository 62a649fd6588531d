"""What the SGD classifier and regressor have in common: from parameters to a solver, and back."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from javelina._core.base import all_or_nothing
from javelina._core.division import ByRows
from javelina._core.validation import check_features, check_sample_weight, draw_seed
from javelina._data.rows import Array, stored_entries
from javelina.linear import _sharded as sharded
from javelina.linear._model import SparseCoefMixin, dense_coef
from javelina.linear._narrowing import narrow
from javelina.linear._preconditioner import serial_blas
from javelina.linear._sgd.estimators.parameters import SGDParameters
from javelina.linear._sgd.kernels.optimizer_state import STEP
from javelina.linear._sgd.solvers import strategies
from javelina.linear._sgd.solvers.automatic import Automatic, check_stored
from javelina.linear._sgd.solvers.checkpoint import CODEC
from javelina.linear._sgd.solvers.epochs import EpochSettings, solve
from javelina.linear._sgd.solvers.lockstep import Lockstep
from javelina.linear._sgd.solvers.plan import Plan, Start
from javelina.linear._sgd.solvers.run import Descent, Run
from javelina.linear._sgd.solvers.scale import Scale
from javelina.linear._sgd.solvers.stretch import MAX_ENTRIES, SPARE_COLUMNS, Stretch, own_copy
from javelina.linear._sgd.solvers.validation import held_out_loss, hold_out
from javelina.linear._sharded import RowProblem
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team

_DEFERRED = ("coef_", "intercept_", "loss_curve_")  # A stretch works these out when they are read.


class BaseSGD(SparseCoefMixin, SGDParameters):
    _check_target: Callable[..., Any]
    _set_up_problems: Callable[[Shards, Any], list[RowProblem]]  # It takes the classes, if fixed.
    intercept_: Array
    _stretch: tuple[Stretch, int]  # The number counts its batches that calls have completed.

    def __javelina_division__(self) -> ByRows:
        if self.strategy == "serial":
            raise ValueError(
                f"A cluster does not support {type(self).__name__}(strategy='serial'), which needs "
                "all rows in one process. Use 'sync'."
            )
        self._end_stretch()
        is_warm = self.warm_start and "coef_" in vars(self)
        return ByRows(
            self._check_shard,
            self._fit_shards,
            CODEC,
            warm_start=self._fitted_weights() if is_warm else (),
            is_asynchronous=self.strategy in strategies.ASYNCHRONOUS,
        )

    def __getstate__(self) -> dict[str, Any]:
        self._end_stretch()
        return super().__getstate__()

    def __getattr__(self, name: str) -> Any:
        if name in _DEFERRED and (stretch := self._open_stretch()):
            stretch.shown = deepcopy(self._fill_in(stretch, is_last=False)[1])
        return super().__getattribute__(name)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *(_DEFERRED if "_stretch" in vars(self) else ())})

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 3 and "coef_" in state:
            state["_moments"] = {}

    def _check_private_arrays(self) -> None:
        if stored := vars(self).get("_moments"):
            check_stored(stored, self.n_features_in_)

    def _fitted_weights(self) -> tuple[Array, Array]:
        return dense_coef(self.coef_), self.intercept_

    def _check_shard(self, X: Any, y: Any, sample_weight: Any = None, reset: bool = True) -> Shard:
        X = check_features(self, X, reset=reset)
        y = self._check_target(y, X.shape[0], self)
        return Shard(X, y, check_sample_weight(sample_weight, len(y)), state=sharded.ShardState())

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
        coef_init, intercept_init : array-like, default=None
            Where to start, shaped as `coef_` and `intercept_`.
        X_val, y_val, sample_weight_val : default=None
            Validation rows. Their loss is recorded, and `early_stopping` goes by it.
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
        self._end_stretch()
        seed = draw_seed(self.random_state)
        earlier_classes = vars(self).get("classes_")
        problems = self._set_up_problems(shards, None)
        classes = vars(self).get("classes_")
        if self.warm_start and "coef_" in vars(self):
            if classes is not None and not np.array_equal(classes, np.asarray(earlier_classes)):
                raise ValueError(f"warm_start needs the earlier classes, {earlier_classes}.")
            fitted = self._fitted_weights()
            start = [old if new is None else new for new, old in zip(start, fitted, strict=True)]
        start = Start.of(start[0], start[1], (len(problems), shards.n_features))
        sizes = sharded.shard_sizes(shards)
        if validation is not None:
            self._set_up_problems(validation, classes)
        elif self.early_stopping:
            names = None if classes is None else classes.tolist()
            sizes = hold_out(shards, names, self.validation_fraction, seed)

        sets = [shards] if validation is None else [shards, validation]
        narrowing, sets = narrow(sets, len(problems), start.used_columns(shards.n_features))
        shards, order_seed = sets[0], seed if self.shuffle else None
        with serial_blas(shards):
            is_automatic = self._schedule_name() == "auto"
            way = strategies.safe_strategy(shards, self.strategy) if is_automatic else self.strategy
            plan = self._plan(shards, problems, sum(sizes), way, start, narrowing)
            measure = None
            if validation is not None or self.early_stopping:
                measure = partial(held_out_loss, sets[-1], plan.scale.preconditioner)
            descent = self._solve(shards, plan, way, sharded.Order(sizes, order_seed), measure)
        text = plan.scale.warning(descent.runs) if isinstance(plan.scale, Scale) else None
        if text is None and self.tol is not None and not descent.is_stopped:
            text = (
                f"was still improving after max_iter={self.max_iter} epochs. "
                "Raise max_iter, or set tol=None to run a fixed number."
            )
        if text is not None:
            warnings.warn(f"{type(self).__name__} {text}", ConvergenceWarning, stacklevel=4)

    def _fit_further(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> None:
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        state = self.__dict__
        is_first = "coef_" not in state and "_stretch" not in state
        with Team(self.n_jobs) as team:
            shard = self._check_shard(X, y, sample_weight, reset=is_first)
            problems = self._set_up_problems(LocalShards(shard, team), classes)
            seed = draw_seed(self.random_state) if self.shuffle else None
            parameters = [getattr(self, name) for name in self._get_param_names()]
            identity = parameters, problems, shard.X.shape[1], shard.X.dtype
            stretch = self._open_stretch()
            stretch = stretch if stretch and self._suits(stretch, identity) else None
            if not (stretch and stretch.extend(shard, team, seed)):
                self._end_stretch()
                stretch = self._plan_afresh(shard, team, problems, seed, identity)
        if stretch:
            for name in _DEFERRED:
                state.pop(name, None)
            self._stretch = stretch, len(stretch.batches)
            self.n_iter_, self.validation_loss_curve_ = 1, np.empty(0)
            self.t_ = float(max(run.state[STEP] for run in stretch.runs))

    def _suits(self, stretch: Stretch, identity: Any) -> bool:
        """Whether the caller has changed neither the parameters nor the model."""
        edits = {name: vars(self)[name] for name in _DEFERRED if name in vars(self)}
        are_same = [np.array_equal(own, stretch.shown.get(name, ())) for name, own in edits.items()]
        return identity == stretch.identity and all(are_same)

    def _plan_afresh(
        self, shard: Shard, team: Team, problems: list[RowProblem], seed: int | None, identity: Any
    ) -> Stretch | None:
        """A small batch begins a stretch, and any other is fitted and stored."""
        state, n_rows = vars(self), len(shard.y)
        coef, intercept = self._fitted_weights() if "coef_" in state else (None, None)
        earlier = state.get("_progress", ()), state.get("_moments", {})
        start = Start.of(coef, intercept, (len(problems), shard.X.shape[1]), *earlier)
        is_small = self.strategy in ("auto", "serial") and (self.batch_size or 1) == 1
        is_small &= self._schedule_name() == "auto" and stored_entries(shard.X) <= MAX_ENTRIES // 2
        shards: Shards = LocalShards(own_copy(shard) if is_small else shard, team)
        used = start.used_columns(shards.n_features)
        narrowing, (shards,) = narrow([shards], len(problems), used, is_small * SPARE_COLUMNS)
        with serial_blas(shards):
            plan = self._plan(shards, problems, n_rows, self.strategy, start, narrowing)
            if not is_small:
                self._solve(shards, plan, self.strategy, sharded.Order([n_rows], seed))
                return None
        stretch = Stretch(plan, self._settings(plan), identity)
        shards.update(partial(stretch.descend, seed=seed))
        return stretch

    def _open_stretch(self) -> Stretch | None:
        if "_stretch" not in vars(self):
            return None
        stretch, n_batches = self._stretch
        self._stretch = stretch.rewound(n_batches), n_batches
        return self._stretch[0]

    def _end_stretch(self) -> None:
        """Leave only arrays and builtins, as a stored model has them."""
        if stretch := self._open_stretch():
            plan, _ = self._fill_in(stretch, is_last=True)
            self._store_progress(plan, stretch.runs, stretch.settings.average_tail)
            del self._stretch

    def _fill_in(self, stretch: Stretch, is_last: bool) -> tuple[Plan, dict[str, Array]]:
        """Work out the `_DEFERRED` attributes, and set those that the caller has not."""
        plan = stretch.current_plan(is_last)
        coef, intercept = plan.fitted(stretch.finished(is_last))
        curve = np.array([sum(run.objective for run in stretch.runs) / len(coef)])
        values = dict(zip(_DEFERRED, (self._shaped(coef), intercept, curve), strict=True))
        self.__dict__.update(values | vars(self))
        return plan, values

    def _plan(
        self, shards: Shards, problems: list[RowProblem], n_rows: int, way: str, *where: Any
    ) -> Plan:
        """`way` names the strategy, and `where` are the `Start` and the `Narrowing`."""
        batch_size = int(self.batch_size or strategies.default_batch_size(shards, way))
        hyper = self._hyperparameters(min(batch_size, n_rows))
        return Plan(shards, problems, hyper, self._schedule_name(), *where)

    def _settings(self, plan: Plan) -> EpochSettings:
        is_stream, is_automatic = plan.start.moments is not None, isinstance(plan.scale, Automatic)
        return EpochSettings(
            max_iter=1 if is_stream else self.max_iter,
            tol=None if is_stream else self.tol,
            patience=self.n_iter_no_change,
            early_stopping=self.early_stopping,
            adaptive=self.learning_rate == "adaptive",
            average_tail=self.average == "auto" and (is_automatic or not is_stream),
            is_automatic=is_automatic,
            verbose=self.verbose,
        )

    def _solve(
        self, shards: Shards, plan: Plan, way: str, order: sharded.Order, measure: Any = None
    ) -> Descent:
        runs, settings, scale = plan.new_runs(), self._settings(plan), plan.scale
        tol, patience, should_stop = settings.tol, 0, None
        if isinstance(scale, Automatic):
            shards = scale.preconditioned(shards, order)
            if tol is not None:  # Copies would share out the few rows of a rare class too thinly.
                patience = int(min(self.n_iter_no_change, self.max_iter - 1) * scale.balance)
        else:
            settings = settings._replace(loss_limit=scale.loss_limit(runs))
        ties = float(self.elasticity), self.communication_period, self.waitall_period
        strategy = strategies.choose_strategy(shards, order, runs, way, patience, *ties)
        if tol is not None and isinstance(scale, Automatic):
            tol *= scale.tol_unit(strategy.n_steps)
            if isinstance(strategy, Lockstep) and not self.early_stopping:
                tol *= strategy.n_workers**0.5  # The loss is the copies', whose noise fades slowly.
        if plan.start.moments is not None:
            settings = settings._replace(first_epoch=int(runs[0].state[STEP]) - 1)
        elif self.callback is not None:
            should_stop = partial(self._call_back, shards, plan)
        descent = solve(shards, runs, strategy, settings._replace(tol=tol), measure, should_stop)
        self._store(descent, plan)
        return descent

    def _call_back(self, shards: Shards, plan: Plan, descent: Descent) -> bool:
        self._store(descent, plan)
        return shards.any(self.callback is not None and bool(self.callback(self)))

    def _store(self, descent: Descent, plan: Plan) -> None:
        coef, self.intercept_ = plan.fitted(descent.runs)
        self.coef_ = self._shaped(coef)
        self.n_iter_ = len(descent.objectives)
        self.t_ = float(max(run.state[STEP] for run in descent.runs))
        self.loss_curve_ = np.array(descent.objectives)
        self.validation_loss_curve_ = np.array(descent.validation_losses)
        has_lead = plan.start.moments is not None and self._settings(plan).average_tail
        self._store_progress(plan, descent.runs, has_lead)

    def _store_progress(self, plan: Plan, runs: list[Run], has_lead: bool) -> None:
        self._progress = [plan.progress_of(run, has_lead) for run in runs]
        scale = plan.scale
        self._moments = scale.stored(plan.narrowing) if isinstance(scale, Automatic) else {}
