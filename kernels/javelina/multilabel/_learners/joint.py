"""What the adapters share whose learner fits all labels together, and copies nothing of `X`."""

from typing import Any, Protocol

import numpy as np

from javelina._core.base import validate_params
from javelina._data.label_sets import LabelSets, single_label
from javelina._data.rows import Array, Matrix
from javelina.multilabel._layout import tasks_within
from javelina.multilabel._learners.protocol import (
    Adapter,
    Fitted,
    PairModel,
    PairsFitter,
    Scorer,
    TrainingSet,
)
from javelina.runtime.parallel.team import thread_count

_USES_PER_WEIGHT = 16  # A block gains from packed weights if it uses each so often.


def distinct_rows(data: TrainingSet, rows: Array | None) -> tuple[Array | None, Array | None]:
    """`rows` ascending and without repeats, and the weights that make up for the repeats."""
    if rows is None or (rows[1:] > rows[:-1]).all():
        return rows, data.weights
    counts = np.bincount(rows, minlength=data.X.shape[0])
    if counts.max() == 1:
        return np.flatnonzero(counts), data.weights
    return np.flatnonzero(counts), counts * (1.0 if data.weights is None else data.weights)


class JointLearner(Protocol):
    """What a learner's `__javelina_labels__()` returns. An adapter reaches it in no other way."""

    gives_probabilities: bool  # If it does, its scores are log-odds.

    def fit(
        self,
        X: Matrix,
        labels: LabelSets,
        weights: Array | None,
        rows: Array | None,
        n_jobs: int | None,
    ) -> dict[str, Array]: ...

    def scorer(self, state: dict[str, Array]) -> Scorer: ...

    def memory(self, X: Matrix, n_labels: int) -> int:
        """The bytes that one thread of a fit needs."""


class JointAdapter(Adapter):
    """One score a label, from `_state`, gives the decision and any probability."""

    copies_rows = False
    uses_blas = False

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self.joint: JointLearner = learner.__javelina_labels__()
        self.gives_probabilities = self.joint.gives_probabilities

    def configure(self, verbose: int | None) -> None:
        if verbose is not None and hasattr(self.learner, "verbose"):
            self.learner.verbose = verbose
        validate_params(self.learner)

    def _threads(self, data: TrainingSet, *, first_is_free: bool) -> int | None:
        """`n_jobs`, within the memory limit."""
        if data.memory_limit is None:
            return data.n_jobs
        each = self.joint.memory(data.X, data.labels.n_labels)
        job = f"{type(self.learner).__name__} on one thread"
        most = tasks_within(data.memory_limit, each, least=0 if first_is_free else each, job=job)
        return min(thread_count(data.n_jobs), most or 1)

    def scorer(self, fitted: Fitted) -> Scorer:
        return self.joint.scorer(fitted.state)

    def least_rows(self, rows_per_use: float) -> float:
        return _USES_PER_WEIGHT * rows_per_use

    def pairs_fitter(self, X: Matrix, weights: Array | None) -> PairsFitter:
        def fit_each(y: Array, row_lists: list[Array]) -> list[PairModel]:
            target = single_label(y)
            return [self.joint.fit(X, target, weights, rows, 1) for rows in row_lists]

        return fit_each

    def predict_pair(self, model: PairModel, block: Matrix) -> Array:
        return np.ravel(self.joint.scorer(model)(block)) > 0
