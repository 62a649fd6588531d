"""What a linear classifier offers a multi-label learner: one binary model a label."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from javelina._core.class_weight import class_weights
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina._data.scores import linear_scorer
from javelina.linear._exact.batch import fit_batch
from javelina.linear._exact.fit import BlockFit, Kept, fit, fit_blocks
from javelina.linear._exact.table import working_memory
from javelina.linear._exact.targets import Batch, ClassFactors, Labels

__all__ = ["Batch", "BatchFitter", "BlockFit", "LinearLabels", "label_factors"]

# From a matrix, a batch on it, its lanes, the rows' weights and a dtype, to `fit_batch`'s weights.
BatchFitter = Callable[[Matrix, Batch, int, Array | None, Any], Array]


def label_factors(class_weight: Any) -> ClassFactors | None:
    """`class_weight` for problems whose classes are a label's absence and presence."""

    def factors(labels: Array, totals: Array) -> Array:
        return np.stack([class_weights(class_weight, np.arange(2), pair) for pair in totals.T], 1)

    return None if class_weight is None else factors


class LinearLabels:
    """A state holds "coef" (labels, features), "intercept" and "n_iter"."""

    def __init__(self, learner: Any) -> None:
        self._learner = learner
        self.gives_probabilities = hasattr(learner, "predict_proba")

    @property
    def _factors(self) -> ClassFactors | None:
        return label_factors(self._learner.class_weight)

    @property
    def is_one_against_rest(self) -> bool:
        """Whether its model of several classes is that of a label for each."""
        scheme, solver = self._learner.multi_class, getattr(self._learner, "solver", "")
        return bool(scheme == "ovr" or (solver == "liblinear" and scheme != "multinomial"))

    def fit(
        self,
        X: Matrix,
        labels: LabelSets,
        weights: Array | None,
        rows: Array | None,
        n_jobs: int | None,
        masks: Array | None = None,
    ) -> dict[str, Array]:
        options: dict[str, Any] = {"sample_weight": weights, "rows": rows, "n_jobs": n_jobs}
        given = X, Labels(labels, self._factors, masks), self._learner._label_settings()
        fitted = fit(*given, verbose=self._learner.verbose, **options)
        self._learner._warn_of(fitted.outcome)
        return {"coef": fitted.coef, "intercept": fitted.intercept, "n_iter": fitted.n_iter}

    def fit_blocks(
        self, X: Matrix, labels: LabelSets, finish: Callable[[BlockFit], Kept], **options: Any
    ) -> list[Kept]:
        """As `fit`, keeping only what `finish` makes of each block of labels."""
        given = X, Labels(labels, self._factors), self._learner._label_settings()
        kept, outcome = fit_blocks(*given, finish, verbose=self._learner.verbose, **options)
        self._learner._warn_of(outcome)
        return kept

    def batch_fitter(self) -> BatchFitter:
        """The seed is drawn now, so that threads may share the result."""
        settings = self._learner._label_settings()

        def fit_one(
            X: Matrix, batch: Batch, lanes: int, weights: Array | None, dtype: Any
        ) -> Array:
            models, outcome = fit_batch(X, batch, lanes, settings, weights, self._factors, dtype)
            self._learner._warn_of(outcome)
            return models

        return fit_one

    def scorer(self, state: dict[str, Array]) -> Callable[[Matrix], Array]:
        return linear_scorer(state["coef"], state["intercept"])

    def memory(self, X: Matrix, n_labels: int) -> int:
        # A copy, so that asking draws nothing from the caller's RandomState.
        settings = copy(self._learner).set_params(random_state=None)._label_settings()
        return working_memory(X, n_labels, settings, is_multinomial=False)
