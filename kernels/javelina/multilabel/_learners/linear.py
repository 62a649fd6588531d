"""The adapter for linear models whose solver takes many labels in one pass over the rows."""

from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina._data.sparse_weights import Prune
from javelina.linear._estimators.labels import Batch, LinearLabels
from javelina.multilabel._learners.joint import JointAdapter, cut_into_strips, distinct_rows
from javelina.multilabel._learners.protocol import (
    Adapter,
    Fitted,
    FoldMemory,
    Model,
    PairModel,
    PairsFitter,
    Strip,
    TrainingSet,
)
from javelina.multilabel._learners.pruned import PrunedAdapter
from javelina.multilabel._one_sided import NEVER, settle

_WEIGHT_COPIES = 2.0  # as fitted, and as packed for scoring


class LinearAdapter(JointAdapter):
    """`_state` holds "coef" (labels, features), "intercept" and "n_iter"."""

    joint: LinearLabels
    makes_many_passes = True

    def pruning(self, prune: Prune) -> Adapter:
        return PrunedAdapter(self.learner, prune)

    def fit(self, data: TrainingSet, rows: Array | None) -> Model:
        rows, weights = distinct_rows(data, rows)
        threads = self._threads(data, first_is_free=False)
        labels, never = settle(data.labels, weights, rows)
        state = self.joint.fit(data.X, labels, weights, rows, threads, data.masks)
        state["coef"][never], state["intercept"][never] = 0, NEVER
        return {"_state": state}

    def strips(self, fitted: Fitted, n_labels: int, width: int) -> list[Strip]:
        def state_of(labels: slice) -> dict[str, Array]:
            return {name: by_label[labels] for name, by_label in fitted.state.items()}

        return cut_into_strips(fitted, n_labels, width, state_of)

    def score_dtype(self, fitted: Fitted) -> Any:
        return fitted.state["coef"].dtype

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        solver = self.joint.memory(X, labels.n_labels)
        model = _WEIGHT_COPIES * X.dtype.itemsize * labels.n_labels * X.shape[1]
        return FoldMemory(model, thread=solver, solver=solver)

    def pairs_fitter(self, X: Matrix, weights: Array | None) -> PairsFitter:
        fit = self.joint.batch_fitter()

        def fit_batch(y: Array, row_lists: list[Array]) -> list[PairModel]:
            rows = np.concatenate(row_lists)
            offsets, positive = np.cumsum([0, *map(len, row_lists)]), y[rows].astype(np.uint32)
            batch = Batch(offsets, rows, positive, np.ones_like(positive))
            fitted = fit(X, batch, 1, weights, np.float64)
            return [{"coef": model[:-1].T, "intercept": model[-1]} for model in fitted]

        return fit_batch

    def stack_pairs(self, models: list[PairModel], n_features: int) -> tuple[Array, Array]:
        coef = np.zeros((len(models), n_features))
        intercept = np.empty(len(models))
        for pair, model in enumerate(models):
            if isinstance(model, bool):
                intercept[pair] = 1 if model else -1
            else:
                coef[pair] = model["coef"][0]
                intercept[pair] = model["intercept"][0]
        return coef, intercept
