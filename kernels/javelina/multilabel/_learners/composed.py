"""What the adapters share that make their labels' scores from another adapter's."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from javelina._core.blocks import map_blocks
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.multilabel._learners.protocol import (
    Adapter,
    Fitted,
    FoldMemory,
    Model,
    Scorer,
    TrainingSet,
)
from javelina.multilabel._one_sided import settle
from javelina.multilabel._targets import positive_pattern, unknown_pattern

_BLOCK_SCORES = 1 << 20


def as_fitted(model: Model) -> Fitted:
    return Fitted(model["_state"], model.get("estimators_", []), None, None)


def completed_labels(adapter: Adapter, data: TrainingSet, rows: Array | None) -> Any:
    """A CSR array of each row's labels. Binary relevance on `rows` decides the unknown ones."""
    labels = settle(data.labels, data.weights, rows).labels
    present = positive_pattern(labels)
    if not len(labels.unknown_labels):
        return present
    classify, unknown = (
        adapter.classifier(as_fitted(adapter.fit(data, rows))),
        unknown_pattern(labels),
    )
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
        self.makes_many_passes = inner.makes_many_passes

    @property
    def gives_probabilities(self) -> bool:
        return self.inner.gives_probabilities

    @property
    def takes_nan(self) -> bool:
        return self.inner.takes_nan

    def configure(self, verbose: int | None) -> None:
        self.inner.configure(verbose)

    def check_values(self, X: Matrix) -> None:
        self.inner.check_values(X)

    def threshold_scorer(self, fitted: Fitted) -> Scorer:
        return self.scorer(fitted)

    def probability_scorer(self, fitted: Fitted) -> Scorer:
        score = self.threshold_scorer(fitted)
        return lambda block: expit(score(block))

    def classifier(self, fitted: Fitted) -> Scorer:
        if fitted.cutoffs is None:
            return self.default_classifier(fitted)
        score, cutoffs = self.threshold_scorer(fitted), fitted.cutoffs
        return lambda block: score(block) > cutoffs

    def default_classifier(self, fitted: Fitted) -> Scorer:
        """The decision where no threshold is set."""
        score = self.scorer(fitted)
        return lambda block: score(block) > 0

    def log_odds(self, probabilities: Array) -> Array:
        return np.asarray(logit(probabilities))

    def block_shape(self, X: Matrix, layout: str) -> tuple[float, float]:
        return self.inner.block_shape(X, layout)

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        return self.inner.fold_memory(X, labels)
