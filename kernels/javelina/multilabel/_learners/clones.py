"""The adapter for any scikit-learn classifier: one clone and one task a label."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logit
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from javelina._core.sklearn_internals import check_method_params
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix, read_only, stored_entries
from javelina._data.sparse_weights import Prune, Pruning, is_kept
from javelina.bayes._labels import CERTAIN
from javelina.multilabel._interop import input_tags, read_only_matrix, with_callers_config
from javelina.multilabel._layout import in_layout, matrix_bytes, tasks_within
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
from javelina.multilabel._one_sided import NEVER, has_only_ones, settle
from javelina.multilabel._targets import rows_by_label
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import stop_if_cancelled

OWN_COPIES = 2  # A learner is assumed to make this many copies of its rows.
_OWN_COPY_BYTES = 16  # An entry takes this much in liblinear's copy, which is the largest.
_BLOCK_ROWS = 2048  # With fewer, a learner's own checks would be most of each call.


class ClonesAdapter(Adapter):
    """Uses the learner's public methods only.

    `estimators_` holds each label's fitted clone, or None for a label that was constant or never
    known. `_state["constant"]` holds the scores of those labels, and `_state["prune"]` exists if
    the clones' weights were pruned.
    """

    copies_rows = True
    uses_blas = True

    def __init__(self, learner: Any, prune: Prune | None = None) -> None:
        super().__init__(learner)
        self._prune = prune
        self.gives_probabilities = hasattr(learner, "predict_proba")
        self.can_extend = hasattr(learner, "partial_fit")
        while isinstance(learner, Pipeline):  # A pipeline does not pass this tag on.
            learner = learner.steps[0][1]
        self.takes_nan = bool(input_tags(learner).allow_nan)

    def pruning(self, prune: Prune) -> Adapter:
        if not hasattr(self.learner, "sparsify"):
            return super().pruning(prune)
        return ClonesAdapter(self.learner, prune)

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        labels, never = settle(data.labels, data.weights, rows)
        pruning = None if self._prune is None else Pruning.of(self._prune, data.X, rows)
        model = _fit_each_label(self.learner, replace(data, labels=labels), rows, None, pruning)
        model["_state"]["constant"][never] = NEVER
        model["_state"]["only_ones"] = np.array(has_only_ones(data.labels))
        if pruning is not None:
            model["_state"]["prune"] = np.array(pruning.least)
        return model

    def extend(self, data: TrainingSet, earlier: Learnt) -> Learnt:
        """Unknowns count as absent until the stream has shown that it records absence."""
        labels, state = data.labels, earlier.get("_state", {"only_ones": True})
        if only_ones := bool(state["only_ones"]) and has_only_ones(labels):
            offsets, listed = np.zeros_like(labels.unknown_offsets), labels.unknown_labels[:0]
            labels = labels._replace(unknown_offsets=offsets, unknown_labels=listed)
        clones = earlier.get("estimators_", [])
        clones = [*clones, *[None] * (labels.n_labels - len(clones))]  # New tags have no clone.
        model = _fit_each_label(self.learner, replace(data, labels=labels), None, clones)
        model["_state"]["constant"][: len(state.get("constant", ()))] = state.get("constant", ())
        return model | {"_state": state | model["_state"] | {"only_ones": np.array(only_ones)}}

    def scorer(self, fitted: Fitted) -> Scorer:
        return _each_label(fitted, _decision, fitted.state["constant"])

    def threshold_scorer(self, fitted: Fitted) -> Scorer:
        respond = _predicted_log_odds if self.gives_probabilities else _decision
        return _each_label(fitted, respond, fitted.state["constant"])

    def probability_scorer(self, fitted: Fitted) -> Scorer:
        return _each_label(fitted, _probability, (1 + np.sign(fitted.state["constant"])) / 2)

    def classifier(self, fitted: Fitted) -> Scorer:
        if fitted.cutoffs is None:
            signs = _each_label(fitted, _predicted_sign, fitted.state["constant"])
            return lambda block: signs(block) > 0
        return super().classifier(fitted)

    def log_odds(self, probabilities: Array) -> Array:
        return finite_log_odds(probabilities)

    def attribute(self, fitted: Fitted, name: str, n_features: int) -> Any:
        clones = {label: each for label, each in enumerate(fitted.estimators) if each is not None}
        if not clones or not all(hasattr(each, "coef_") for each in clones.values()):
            return None
        parts: Any = {label: getattr(each, f"{name}_", None) for label, each in clones.items()}
        if any(part is None for part in parts.values()):
            return None
        n_labels = len(fitted.estimators)
        if name == "coef" and "prune" in fitted.state:
            empty = sp.csr_array((1, n_features), dtype=np.float32)
            rows = [parts.get(label, empty) for label in range(n_labels)]
            return sp.csr_array(sp.vstack(rows, format="csr", dtype=np.float32))
        shape, dtype = ((n_labels, n_features), float) if name == "coef" else (n_labels, np.int64)
        stacked = fitted.state["constant"].copy() if name == "intercept" else np.zeros(shape, dtype)
        for label, part in parts.items():
            stacked[label : label + 1] = part.toarray() if hasattr(part, "toarray") else part
        return stacked

    def least_rows(self, rows_per_use: float) -> float:
        return _BLOCK_ROWS

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        # A fold copies its rows, and a label with unknowns its known ones among them.
        size = matrix_bytes(X)
        has_unknowns = len(labels.unknown_labels) > 0
        return FoldMemory(
            model=2.0 * X.dtype.itemsize * labels.n_labels * X.shape[1],  # Assume it is linear.
            thread=(OWN_COPIES + has_unknowns) * size,
            copied_row=(1 + has_unknowns) * size / labels.n_rows,
            learner_copies=OWN_COPIES * size,
        )

    def pairs_fitter(self, X: Matrix, weights: Array | None) -> PairsFitter:
        X, keyword = read_only_matrix(X), "" if weights is None else weight_keyword(self.learner)

        def fit(y: Array, rows: Array) -> PairModel:
            stop_if_cancelled()
            extra = {} if weights is None else {keyword: weights[rows]}
            estimator = clone(self.learner)
            estimator.fit(X[rows], y[rows].astype(np.int64), **extra)
            return estimator

        return lambda y, row_lists: [fit(y, rows) for rows in row_lists]

    def predict_pair(self, model: PairModel, block: Matrix) -> Array:
        return np.ravel(model.predict(block)) > 0


def weight_keyword(learner: Any) -> str:
    """The name under which `fit` takes weights. A wrapper of any keyword answers for itself."""
    if isinstance(learner, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = learner.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    names = "sample_weight", "params", "fit_params", "kwargs"
    if not any(has_fit_parameter(learner, name) for name in names):
        raise TypeError(f"{type(learner).__name__} does not take sample_weight.")
    return "sample_weight"


def _with_inputs(X: Matrix, orders: Array, link: int) -> Matrix:
    """The features, and the labels before a link in the order of its chain."""
    (chain, place), width = divmod(link, orders.shape[1]), X.shape[1] - orders.shape[1]
    return read_only_matrix(X[:, np.append(np.arange(width), width + orders[chain, :place])])


def labels_at_once(learner: Any, data: TrainingSet, rows: Array | None, own: int) -> int | None:
    """Within the memory limit, for tasks that each make `own` copies of their rows."""
    kept = 1 if rows is None else len(rows) / data.X.shape[0]
    copies = kept * matrix_bytes(data.X) * ((rows is not None) + own)
    return tasks_within(
        data.memory_limit,
        copies + kept * _OWN_COPY_BYTES * stored_entries(data.X),
        least=copies,
        job=f"Copying the rows of X that one {type(learner).__name__} is fitted to",
    )


def _prune_clone(estimator: Any, pruning: Pruning) -> None:
    """The weights keep their dtype, which the learner may rely on, and get float32's precision."""
    coef = estimator.coef_
    kept = is_kept(coef, pruning.least_of(coef))
    estimator.coef_ = (coef * kept).astype(np.float32).astype(coef.dtype)
    estimator.sparsify()


def _fit_each_label(
    learner: Any,
    data: TrainingSet,
    rows: Array | None,
    earlier: list[Any] | None,
    pruning: Pruning | None = None,
) -> Learnt:
    """With `earlier`, copies of those clones go on by `partial_fit`, and a None starts afresh."""
    X, weights, orders = data.X, data.weights, data.orders
    keyword = "" if weights is None else weight_keyword(learner)
    positives, unknowns = rows_by_label(data.labels, rows)
    has_unknowns = any(map(len, unknowns))
    if input_tags(learner).pairwise and (has_unknowns or rows is not None):
        raise ValueError(
            "A precomputed kernel or distance matrix ties each label's model to all the rows, so "
            "Y may have no unknown label and threshold cannot be tuned."
        )
    most_at_once = labels_at_once(learner, data, rows, has_unknowns + (orders is not None))
    metadata = check_method_params(X, data.metadata, rows)
    X = read_only_matrix(X if rows is None else X[rows])
    if weights is not None:
        weights = read_only(weights if rows is None else weights[rows])

    def fit(task: tuple[int, Any]) -> tuple[Any, float]:
        label, previous = task
        y = np.zeros(X.shape[0], np.int64)
        y[positives[label]] = 1
        known = np.ones(len(y), bool)
        known[unknowns[label]] = False
        counted = y[known if weights is None else known & (weights > 0)]
        if not len(counted):
            return previous, NEVER
        if earlier is None and counted.min() == counted.max():
            return None, CERTAIN if counted[0] else -CERTAIN
        own = X if orders is None else _with_inputs(X, orders, label)
        examples = (own, y) if known.all() else (own[known], y[known])
        extra = {} if weights is None else {keyword: weights[known]}
        if metadata:
            extra |= check_method_params(X, metadata, np.flatnonzero(known))
        estimator = clone(learner) if previous is None else deepcopy(previous)
        try:
            if earlier is None:
                estimator.fit(*examples, **extra)
            else:
                estimator.partial_fit(*examples, classes=np.arange(2), **extra)
        except Exception as error:
            link = "the label in column {} of Y" if orders is None else "link {}"
            error.add_note(f"While fitting {link.format(label)}.")
            raise
        if pruning is not None:
            _prune_clone(estimator, pruning)
        return estimator, 0.0

    results = run_tasks(
        with_callers_config(fit),
        list(enumerate(earlier or [None] * data.labels.n_labels)),
        costs=[len(own) - len(gaps) for own, gaps in zip(positives, unknowns, strict=True)],
        n_jobs=data.n_jobs,
        most_at_once=most_at_once,
        verbose=data.verbose,
        label="labels",
    )
    return {
        "estimators_": [estimator for estimator, _ in results],
        "_state": {"constant": np.array([score for _, score in results])},
    }


def finite_log_odds(probabilities: Any) -> Array:
    return np.asarray(np.clip(logit(np.asarray(probabilities, np.float64)), -CERTAIN, CERTAIN))


def _probability(estimator: Any, block: Matrix) -> Any:
    return estimator.predict_proba(block)[:, list(estimator.classes_).index(1)]


def _predicted_log_odds(estimator: Any, block: Matrix) -> Array:
    return finite_log_odds(_probability(estimator, block))


def _predicted_sign(estimator: Any, block: Matrix) -> Array:
    """1 or -1 from `predict`, which need not be the sign of any score."""
    return np.where(np.ravel(estimator.predict(block)) == 1, 1.0, -1.0)


def _decision(estimator: Any, block: Matrix) -> Array:
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(block))
    if hasattr(estimator, "predict_proba"):
        return _predicted_log_odds(estimator, block)
    return _predicted_sign(estimator, block)


def _each_label(fitted: Fitted, respond: Callable[[Any, Matrix], Any], constants: Array) -> Scorer:
    """From a block of rows to each label's `respond(clone, block)`, or its constant."""

    def score(block: Matrix) -> Array:
        if fitted.layout is not None:
            block = in_layout(block, fitted.layout, 1)
        block = read_only_matrix(block)
        scores = np.empty((len(fitted.estimators), block.shape[0]))
        for label, estimator in enumerate(fitted.estimators):
            stop_if_cancelled()
            scores[label] = constants[label] if estimator is None else respond(estimator, block)
        return np.ascontiguousarray(scores.T)

    return with_callers_config(score)
