"""The adapters for linear models whose solver takes many labels in one pass over the rows."""

from typing import Any

import numpy as np

from javelina._data import sparse_weights
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix, stored_entries
from javelina._data.sparse_weights import KeptWeights, Prune, Pruning, SparseWeights
from javelina.linear._estimators.labels import Batch, BlockFit, LinearLabels
from javelina.multilabel._learners.joint import JointAdapter, distinct_rows
from javelina.multilabel._learners.protocol import (
    Adapter,
    Fitted,
    FoldMemory,
    Learnt,
    PairModel,
    PairsFitter,
    Scorer,
    TrainingSet,
)
from javelina.multilabel._one_sided import NEVER, settle
from javelina.runtime.memory import require_memory

_WEIGHT_COPIES = 2.0  # One is fitted, and one is packed for scoring.
_PRUNED_BLOCK_ROWS = 12  # With fewer, Python would be most of a block's time.
_JOINING_BYTES = 20  # A kept weight has a copy of its triple, and its entry in the model.


class LinearAdapter(JointAdapter):
    """`_state` holds "coef" (labels, features), "intercept" and "n_iter"."""

    joint: LinearLabels
    makes_many_passes = scores_in_strips = True

    def pruning(self, prune: Prune) -> Adapter:
        return PrunedAdapter(self.learner, prune)

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        rows, weights = distinct_rows(data, rows)
        threads = self._threads(data, first_is_free=False)
        labels, never = settle(data.labels, weights, rows)
        state = self.joint.fit(data.X, labels, weights, rows, threads, data.masks)
        state["coef"][never], state["intercept"][never] = 0, NEVER
        return {"_state": state}

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        solver = self.joint.memory(X, labels.n_labels)
        model = _WEIGHT_COPIES * X.dtype.itemsize * labels.n_labels * X.shape[1]
        return FoldMemory(model, thread=solver, solver=solver)

    def pairs_fitter(self, X: Matrix, weights: Array | None) -> PairsFitter:
        fit = self.joint.batch_fitter()

        def fit_batch(y: Array, row_lists: list[Array]) -> list[PairModel]:
            batch = Batch.of_row_lists(y, row_lists)
            return list(fit(X, batch, 1, weights, np.float64)[:, :, 0])  # The intercept is last.

        return fit_batch

    def stack_pairs(self, models: list[PairModel], n_features: int) -> tuple[Array, Array]:
        coef, intercept = np.zeros((len(models), n_features)), np.empty(len(models))
        for pair, model in enumerate(models):
            if isinstance(model, bool):
                intercept[pair] = 1 if model else -1
            else:
                coef[pair], intercept[pair] = model[:-1], model[-1]
        return coef, intercept


def _weights(fitted: Fitted) -> SparseWeights:
    return SparseWeights(fitted.state["offsets"], fitted.state["outputs"], fitted.state["values"])


class PrunedAdapter(JointAdapter):
    """`_state` holds the fields of `SparseWeights`, "intercept" and "n_iter".

    Each block of labels is pruned as soon as it is solved, so labels × features never exists.
    """

    joint: LinearLabels
    makes_many_passes = True

    def __init__(self, learner: Any, prune: Prune = 0.0) -> None:
        super().__init__(learner)
        self._prune = prune

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        rows, weights = distinct_rows(data, rows)
        settled, never = settle(data.labels, weights, rows)
        pruning = Pruning.of(self._prune, data.X, rows)
        counts: list[int] = []  # They count the weights that this process has kept so far.

        def finish(block: BlockFit) -> tuple[KeptWeights, Array, Array, Array, float]:
            block.coef[np.isin(block.labels, never)] = 0
            kept = sparse_weights.keep_large(
                block.coef, pruning.least_of(block.coef), block.labels, block.columns
            )
            counts.append(len(kept.values))
            require_memory(
                _JOINING_BYTES * sum(counts),
                f"Keeping the weights that prune={self._prune!r} has left so far",
                "Raise prune, or use LabelTree.",
            )
            squares = float(np.einsum("ij,ij->", block.coef, block.coef))
            # A view of the intercepts would keep all the block's weights alive.
            return kept, block.labels, block.intercept.astype(np.float64), block.n_iter, squares

        threads = self._threads(data, first_is_free=False)
        blocks = self.joint.fit_blocks(
            data.X, settled, finish, sample_weight=weights, rows=rows, n_jobs=threads
        )
        parts, labels, intercepts, iterations, squares = zip(*blocks, strict=True)
        order = np.argsort(np.concatenate(labels))
        state = sparse_weights.join_weights(
            list(parts), data.X.shape[1], data.labels.n_labels
        )._asdict()
        state["intercept"] = np.concatenate(intercepts)[order]
        state["intercept"][never] = NEVER
        state["n_iter"] = np.concatenate(iterations)[order]
        kept = float(np.einsum("i,i->", state["values"], state["values"], dtype=np.float64))
        pruning.warn_if_harmful(kept, sum(squares))
        return {"_state": state}

    def scorer(self, fitted: Fitted) -> Scorer:
        return sparse_weights.sparse_scorer(_weights(fitted), fitted.state["intercept"])

    def attribute(self, fitted: Fitted, name: str, n_features: int) -> Any:
        if name == "coef":
            return _weights(fitted).by_output(len(fitted.state["intercept"]))
        return fitted.state[name]

    def least_rows(self, rows_per_use: float) -> float:
        return _PRUNED_BLOCK_ROWS

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        solver = self.joint.memory(X, labels.n_labels)
        # A large weight is nearly always of a feature in one of the label's own rows.
        in_own_rows = len(labels.positive_labels) * stored_entries(X) / X.shape[0]
        kept = min(in_own_rows, labels.n_labels * X.shape[1])
        return FoldMemory(_JOINING_BYTES * kept, thread=solver, solver=solver)
