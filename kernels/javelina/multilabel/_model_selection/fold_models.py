"""How cross-validation fits a fold and gets its outputs, and the memory that this takes.

Both kinds of `FoldModels` tell that memory in three parts. `shared_memory` is held once for all
folds, and `fit_memory` is the least that one fit needs. `model_memory` is only an estimate, so it
limits the folds that run at once, but refuses none. `hint` names another way to need less.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from javelina._core.base import validate_params
from javelina._core.sklearn_internals import num_samples, safe_indexing, safe_split
from javelina._data.label_sets import LabelSets
from javelina._data.layouts import row_block
from javelina._data.rows import Array
from javelina.multilabel._binary_relevance.estimator import BinaryRelevance
from javelina.multilabel._binary_relevance.thresholds import N_FOLDS
from javelina.multilabel._interop import input_tags
from javelina.multilabel._layout import matrix_bytes
from javelina.multilabel._learners.clones import OWN_COPIES
from javelina.multilabel._metrics.statistics import Measures, Outputs
from javelina.multilabel._model_selection.fold_scoring import Predictor
from javelina.multilabel._model_selection.folds import indexable_rows
from javelina.multilabel._model_selection.predictions import list_depth, predictions_of
from javelina.multilabel._wrapper import learners_matrix
from javelina.runtime.parallel.team import thread_budget, thread_count

_LIST_ROW_BYTES = 12  # A training row has its number, and masks that make and check it.
_TUNING_BYTES = 64  # A positive has its row, label, score, place in their order, and bins.
_COPIES_NOTHING = ", or use BinaryRelevance with a javelina learner, which copies no rows"


def row_bytes_of(data: Any) -> float:
    """What a copy of one row takes. Objects in a list or a frame are shared, not copied."""
    if sp.issparse(data):
        return float((data.data.nbytes + data.indices.nbytes + data.indptr.nbytes) / data.shape[0])
    if hasattr(data, "memory_usage"):
        return float(np.sum(data.memory_usage())) / len(data)
    return float(getattr(data, "nbytes", None) or sys.getsizeof(data)) / len(data)


class _Copied:
    """Any estimator, through its public methods, on a copy of the fold's rows."""

    shared_memory = 0.0
    thread_safe = False
    hint = _COPIES_NOTHING

    def __init__(
        self, estimator: Any, X: Any, Y: Any, labels: LabelSets, measures: Measures
    ) -> None:
        self._estimator = clone(estimator)
        self._X, self._Y = X, indexable_rows(Y, "Y")
        self._n_labels = labels.n_labels
        self._depth = list_depth(estimator, measures, labels)
        self._measures = measures
        self.row_bytes = row_bytes_of(X)
        self.model_memory = OWN_COPIES * self.row_bytes * num_samples(X)
        # scikit-learn's one-vs-rest numbers the labels in the target's own dtype.
        dtypes = self._Y.dtypes if hasattr(Y, "iloc") else [getattr(self._Y, "dtype", None)]
        is_narrow = all(isinstance(dtype, np.dtype) and dtype.itemsize == 1 for dtype in dtypes)
        self._widens = is_narrow and labels.n_labels > 127
        self._target_bytes = row_bytes_of(self._Y) * (5 if self._widens else 1)

    def fit_memory(self, n_train: int) -> float:
        return n_train * (self.row_bytes + self._target_bytes + _LIST_ROW_BYTES)

    def fit(self, train: Array, test: Array, room: float) -> Predictor:
        model = clone(self._estimator)
        Y = safe_indexing(self._Y, train)
        Y = Y.astype(np.int32) if self._widens else Y
        model.fit(safe_split(model, self._X, None, train)[0], Y)
        columns = train if input_tags(model).pairwise else None

        def predict(rows: Array) -> Outputs:
            X, _ = safe_split(model, self._X, None, rows, columns)
            return predictions_of(model, X, self._measures, self._n_labels, self._depth)

        return predict


class _InPlace:
    """`BinaryRelevance`, for which a fold is a list of row numbers into data checked once."""

    thread_safe = True

    def __init__(
        self, estimator: BinaryRelevance, X: Any, labels: LabelSets, measures: Measures
    ) -> None:
        self._needs_probabilities = measures.needs_probabilities
        self._X = X = learners_matrix(estimator._given_adapter(), X)
        validate_params(estimator)
        estimator._check_decisions(labels.n_labels, None)
        self._template: BinaryRelevance = clone(estimator)
        self._adapter = adapter = self._template._fresh_adapter()
        self._data = self._template._training_set(adapter, X, labels, None)
        adapter.prepare_folds(self._data)
        arranged, size = self._data.X, matrix_bytes(self._data.X)
        self.shared_memory = 0.0 if arranged is X else size
        self.row_bytes = max(matrix_bytes(X), size) / labels.n_rows
        self.hint = _COPIES_NOTHING if adapter.copies_rows else ""
        self._memory = adapter.fold_memory(arranged, labels)
        self.model_memory = self._memory.model
        if estimator._needs_folds:
            self.model_memory *= 1 + N_FOLDS
            self.model_memory += _TUNING_BYTES * len(labels.positive_labels)
        self.model_memory += self._memory.learner_copies

    def fit_memory(self, n_train: int) -> float:
        return float(self._memory.solver + n_train * (self._memory.copied_row + _LIST_ROW_BYTES))

    def fitted(self, train: Array, test: Array) -> BinaryRelevance:
        model = self._template._fold_model(self._adapter, self._data, train, test)
        model._tune(self._adapter, self._data, train)
        return model

    def fit(self, train: Array, test: Array, room: float) -> Predictor:
        """Fit on as many threads as `room` bytes allow."""
        spare = max(0, room - self.model_memory - self.fit_memory(len(train)))
        with thread_budget(int(min(thread_count(None), 1 + spare / max(1, self._memory.thread)))):
            model = self.fitted(train, test)
        respond = model._block_predictor()
        probabilities = self._adapter.probability_scorer(model._fitted())

        def predict(rows: Array) -> Outputs:
            block = self._rows(rows)
            scores, labels = respond(block)
            chances = probabilities(block) if self._needs_probabilities else None
            return Outputs(labels, scores, probabilities=chances)

        return predict

    def _rows(self, rows: Array) -> Any:
        if rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
            return row_block(self._X, rows[0], rows[-1] + 1)
        return self._X[rows]


FoldModels = _Copied | _InPlace


def fold_models(
    estimator: Any, X: Any, Y: Any, labels: LabelSets, measures: Measures
) -> FoldModels:
    # A subclass may fit or predict in its own way, and a precomputed kernel loses columns too.
    if type(estimator) is BinaryRelevance and not input_tags(estimator).pairwise:
        return _InPlace(estimator, X, labels, measures)
    return _Copied(estimator, X, Y, labels, measures)
