"""The adapter for linear models that keep only their large weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix, stored_entries
from javelina._data.sparse_weights import (
    KeptWeights,
    Prune,
    Pruning,
    SparseWeights,
    join_weights,
    keep_large,
    sparse_scorer,
)
from javelina.linear._estimators.labels import BlockFit, LinearLabels
from javelina.multilabel._learners.joint import JointAdapter, distinct_rows
from javelina.multilabel._learners.protocol import Fitted, FoldMemory, Model, Scorer, TrainingSet
from javelina.multilabel._one_sided import NEVER, settle
from javelina.runtime.memory import require_memory

_JOINING_BYTES = 20  # for each kept weight: a copy of its triple, and its entry in the model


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

    @staticmethod
    def made(model: Mapping[str, Any]) -> bool:
        return SparseWeights._fields[0] in model["_state"]

    def fit(self, data: TrainingSet, rows: Array | None) -> Model:
        rows, weights = distinct_rows(data, rows)
        settled, never = settle(data.labels, weights, rows)
        pruning = Pruning.of(self._prune, data.X, rows)
        counts: list[int] = []  # of the weights kept so far, in this process

        def finish(block: BlockFit) -> tuple[KeptWeights, Array, Array, Array, float]:
            block.coef[np.isin(block.labels, never)] = 0
            kept = keep_large(block.coef, pruning.least_of(block.coef), block.labels, block.columns)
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
        state = join_weights(list(parts), data.X.shape[1], data.labels.n_labels)._asdict()
        state["intercept"] = np.concatenate(intercepts)[order]
        state["intercept"][never] = NEVER
        state["n_iter"] = np.concatenate(iterations)[order]
        kept = float(np.einsum("i,i->", state["values"], state["values"], dtype=np.float64))
        pruning.warn_if_harmful(kept, sum(squares))
        return {"_state": state}

    def scorer(self, fitted: Fitted) -> Scorer:
        return sparse_scorer(_weights(fitted), fitted.state["intercept"])

    def attribute(self, fitted: Fitted, name: str, n_features: int) -> Any:
        if name == "coef":
            return _weights(fitted).by_output(len(fitted.state["intercept"]))
        return fitted.state[name]

    def block_shape(self, X: Matrix, layout: str) -> tuple[float, float]:
        return 1 + stored_entries(X) / X.shape[0], 1

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        solver = self.joint.memory(X, labels.n_labels)
        # A large weight is nearly always of a feature in one of the label's own rows.
        in_own_rows = len(labels.positive_labels) * stored_entries(X) / X.shape[0]
        kept = min(in_own_rows, labels.n_labels * X.shape[1])
        return FoldMemory(_JOINING_BYTES * kept, thread=solver, solver=solver)
