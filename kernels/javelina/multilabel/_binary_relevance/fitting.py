"""How a model of labels is fitted through an adapter, and how its thresholds are tuned."""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.extmath import row_norms

from javelina._core.base import all_or_nothing
from javelina._core.division import ByTasks, Division
from javelina._core.validation import POSITIVE, check_sample_weight, draw_seed
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.multilabel._binary_relevance.calibration import fit_sigmoids
from javelina.multilabel._binary_relevance.prediction import LabelPredictor
from javelina.multilabel._binary_relevance.routing import learner_router, routed_to_learner
from javelina.multilabel._binary_relevance.thresholds import HeldOut, best_cutoffs, tuning_folds
from javelina.multilabel._columns import Columns, as_label_matrix
from javelina.multilabel._layout import arrange, layout_of
from javelina.multilabel._learners.protocol import MODEL_ATTRIBUTES, Adapter, Learnt, TrainingSet
from javelina.multilabel._one_sided import settle
from javelina.multilabel._tagger import RULES, given_thresholds
from javelina.multilabel._tags import are_tags, fitted_names
from javelina.multilabel._targets import check_label_shard, label_dtype, require_known
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.team import Team, thread_count

_GAIN = 0.99  # A smaller C must bring the held-out log-loss below this share.


def _of_rows(score: Any, X: Matrix, rows: Array) -> Any:
    return np.ascontiguousarray(score(X[rows]), np.float64)


@dataclass(repr=False, eq=False, kw_only=True)
class LabelModel(LabelPredictor):
    """What `BinaryRelevance` and the ensembles share. They differ in their adapters."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LabelPredictor._parameter_constraints,
        "memory_limit": [POSITIVE, None],
    }
    _auto_request_sample_weight = False  # The learner's requests decide.

    memory_limit: float | None = None
    calibrate = False
    _draws_members = False  # An ensemble that draws its members at random sets this.

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the arguments of `fit` and `partial_fit`."""
        own = super().get_metadata_routing()
        return own if self.estimator is None else learner_router(self, own)

    def _fresh_adapter(self) -> Adapter:
        adapter = super()._fresh_adapter()
        adapter.configure(self.verbose or None)
        return adapter

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like, sparse matrix or frame of shape (n_samples, n_labels)
            The label matrix `Y`, of zeros and ones. NaN leaves that row out for that label only.
            Or a list of tag names for each row, or a vector of one class a row.
        sample_weight : array-like of shape (n_samples,), default=None
        **metadata
            With scikit-learn's metadata routing on, whatever the learner has requested.
        """
        adapter = self._fresh_adapter()
        sample_weight, metadata = routed_to_learner(self, "fit", sample_weight, metadata)
        data, columns = self._checked(adapter, X, y, sample_weight, reset=True)
        data.metadata = metadata
        require_known(len(data.labels.unknown_labels), data.labels.n_rows * columns.n_labels)
        self._adopt(adapter, adapter.fit(data, None), columns, layout_of(data.X))
        self._tune(adapter, data, None)
        return self

    def _checked(
        self,
        adapter: Adapter,
        X: Any,
        Y: Any,
        sample_weight: Any,
        classes: Any = None,
        *,
        reset: bool,
    ) -> tuple[TrainingSet, Columns]:
        X = self._features(adapter, X, reset=reset)
        dtype = label_dtype(Y)
        Y, classes = as_label_matrix(Y, X.shape[0], self, classes)
        known = () if reset or not are_tags(Y) else fitted_names(self)
        labels, names = check_label_shard(Y, X.shape[0], self, known)
        self._check_decisions(labels.n_labels, classes)
        weights = check_sample_weight(sample_weight, X.shape[0])
        data = self._training_set(adapter, X, labels, weights)
        return data, Columns(labels.n_labels, names, dtype, classes, are_tags(Y))

    def _training_set(
        self, adapter: Adapter, X: Matrix, labels: LabelSets, weights: Array | None
    ) -> TrainingSet:
        # A bad threshold fails before the work.
        given_thresholds(self.threshold, labels.n_labels, adapter.gives_probabilities)
        adapter.check_values(X)
        X, limit = arrange(
            X,
            self.layout,
            many_passes=adapter.makes_many_passes,
            limit=self.memory_limit,
            n_jobs=self.n_jobs,
        )
        return TrainingSet(X, labels, weights, limit, self.n_jobs, self.verbose)

    def _adopt(self, adapter: Adapter, model: Learnt, columns: Columns, layout: str) -> None:
        for name in MODEL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(model)
        self._keep_columns(adapter.learner, columns)
        self.layout_ = layout
        self._n_labels, self._label_dtype = columns.n_labels, columns.dtype
        self._tuned = {}

    def _fold_model(self, adapter: Adapter, data: TrainingSet, train: Array, test: Array) -> Self:
        model = copy(self)
        model.n_features_in_ = data.X.shape[1]
        columns = Columns(data.labels.n_labels)
        model._adopt(adapter, adapter.fit_fold(data, train, test), columns, layout_of(data.X))
        return model

    def _tune(self, adapter: Adapter, data: TrainingSet, rows: Array | None) -> None:
        if not self._needs_folds:
            return
        # Only a fit of all rows has weights.
        kept = rows if data.weights is None else np.flatnonzero(data.weights)
        folds = tuning_folds(data.labels, kept, draw_seed(self.random_state))
        loss = self._tune_in_folds(adapter, data, kept, folds)
        # No sigmoid mends an SVM that overfits, so the default one's C falls while that pays.
        while self.calibrate and self.estimator is None:
            norms = row_norms(data.X, squared=True)[slice(None) if kept is None else kept]
            C = 10 / max(100 / self.estimator_.C, norms.mean(dtype=float))
            trial = copy(self).set_params(estimator=clone(self.estimator_).set_params(C=C))
            adapter, trial._state = trial._fresh_adapter(), {}
            if not (lower := trial._tune_in_folds(adapter, data, kept, folds)) < _GAIN * loss:
                break
            self._state = adapter.fit(data, rows)["_state"] | trial._state
            self.estimator_, self._tuned, loss = adapter.learner, trial._tuned, lower

    def _tune_in_folds(
        self, adapter: Adapter, data: TrainingSet, rows: Array | None, folds: list[Any]
    ) -> float:
        """Set the sigmoids and the cut-offs. The result is the sigmoids' log-loss, if any."""
        scorers, states, loss = list[Any](), [], 0.0
        for train, test in folds:
            fitted = self._fold_model(adapter, data, train, test)._fitted()
            scorers.append((test, partial(_of_rows, adapter.threshold_scorer(fitted), data.X)))
            states.append(fitted.state)
        block_rows, workers = self._block_plan(adapter, data.X, data.labels.n_labels)
        threads, labels = thread_count(self.n_jobs), settle(data.labels, data.weights, rows).labels
        weights = np.ones(labels.n_rows) if data.weights is None else data.weights
        with blas_threads(1), Team(min(threads, workers or threads)) as team:
            held_out = HeldOut(scorers, labels, weights, block_rows, team)
            if self.calibrate:
                self._state["sigmoids"], loss = fit_sigmoids(held_out)
                for state in states:  # The folds' scorers see this, so thresholds get its scale.
                    state["sigmoids"][:] = self._state["sigmoids"]
            if isinstance(self.threshold, str):
                self._tuned = {RULES[self.threshold]: best_cutoffs(RULES[self.threshold], held_out)}
        return loss

    @property
    def _needs_folds(self) -> bool:
        return isinstance(self.threshold, str) or bool(self.calibrate)

    def _is_random(self) -> bool:
        return self._draws_members or self._needs_folds or super()._is_random()

    def __javelina_division__(self) -> Division:
        return ByTasks(one_at_a_time=self.memory_limit is not None, is_random=self._is_random())
