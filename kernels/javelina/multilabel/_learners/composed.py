"""What the adapters share that make their labels' scores from another adapter's."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._core.blocks import map_blocks
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.multilabel._learners.protocol import (
    Adapter,
    Fitted,
    FoldMemory,
    Learnt,
    Scorer,
    TrainingSet,
)
from javelina.multilabel._one_sided import NEVER, settle
from javelina.multilabel._targets import positive_pattern, unknown_pattern

_BLOCK_SCORES = 1 << 20


def completed_labels(adapter: Adapter, data: TrainingSet, rows: Array | None) -> Any:
    """A CSR array of each row's labels. Binary relevance on `rows` decides the unknown ones."""
    labels = settle(data.labels, data.weights, rows).labels
    present = positive_pattern(labels)
    if not len(labels.unknown_labels):
        return present
    classify = adapter.classifier(Fitted.of(adapter.fit(data, rows)))
    unknown = unknown_pattern(labels)
    guesses = map_blocks(
        lambda part, block: sp.csr_array(unknown[part].multiply(classify(block))),
        data.X,
        max(1, _BLOCK_SCORES // labels.n_labels),
        data.n_jobs,
        uses_blas=adapter.uses_blas,
    )
    return present + sp.vstack(guesses, format="csr")


class ComposedAdapter(Adapter):
    """A subclass gives `fit` and `scorer`. Its `_state` holds the inner one's too."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.learner)
        self.inner = inner
        self.copies_rows, self.uses_blas = inner.copies_rows, inner.uses_blas
        self.makes_many_passes, self.takes_nan = inner.makes_many_passes, inner.takes_nan
        self.gives_probabilities = inner.gives_probabilities

    def configure(self, verbose: int | None) -> None:
        self.inner.configure(verbose)

    def check_values(self, X: Matrix) -> None:
        self.inner.check_values(X)

    def least_rows(self, rows_per_use: float) -> float:
        return self.inner.least_rows(rows_per_use)

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        return self.inner.fold_memory(X, labels)


class CalibratedAdapter(ComposedAdapter):
    """`_state["sigmoids"]` has each label's slope and offset. A fit leaves them to be tuned."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner)
        self.gives_probabilities, self.scores_in_strips = True, inner.scores_in_strips

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        model = self.inner.fit(data, rows)
        model["_state"]["sigmoids"] = np.tile([1.0, 0.0], (data.labels.n_labels, 1))
        return model

    def scorer(self, fitted: Fitted) -> Scorer:
        score, (slope, offset) = self.inner.scorer(fitted), fitted.state["sigmoids"].T
        return lambda block: np.where((raw := score(block)) > NEVER, raw * slope + offset, NEVER)

    def state_of(self, state: dict[str, Array], labels: slice) -> dict[str, Array]:
        return self.inner.state_of(state, labels)

    def attribute(self, fitted: Fitted, name: str, n_features: int) -> Any:
        return self.inner.attribute(fitted, name, n_features)
