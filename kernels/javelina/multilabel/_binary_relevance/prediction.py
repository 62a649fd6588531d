"""How a fitted binary relevance model predicts: in blocks of rows, on all threads.

Dense weights are read once a block, so a block must be tall, and yet its scores must stay small.
Many labels are therefore taken a strip at a time, and each costs the same however many there are.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from javelina._core.blocks import map_blocks
from javelina._data.fitted import require_array
from javelina._data.layouts import sparse_layout
from javelina._data.rows import Array, Matrix, stored_entries
from javelina.multilabel._columns import class_probabilities, class_scores
from javelina.multilabel._label_scores import keep_top_labels
from javelina.multilabel._learners.choice import adapter_of_model
from javelina.multilabel._learners.joint import JointAdapter
from javelina.multilabel._learners.protocol import Adapter, Fitted, Scorer
from javelina.multilabel._one_sided import NEVER
from javelina.multilabel._tagger import Tagger, given_thresholds
from javelina.multilabel._targets import require_room_for_labels
from javelina.multilabel._top_k import check_integer
from javelina.runtime.memory import require_result

Part = TypeVar("Part")

_BLOCK_BYTES = 2 << 20  # A block's temporaries of this size stay in cache.
_LARGEST_BLOCK_BYTES = 32 << 20
_ENTRY_BYTES = 16  # An entry of a block is a float64, and an index or a converted copy.
_SCORE_BYTES = 20  # A score is a float64, its copy, and the decision.
_STRIP_LABELS = 512  # The largest block of so many labels has 3,000 rows.
_STRIP_LABELS_PER_KEPT = 8  # Merging the strips' top k must cost less than finding them.


class LabelPredictor(Tagger):
    """The half of `BinaryRelevance` that reads a fitted model, through the learner's adapter."""

    layout: str
    memory_limit: float | None
    classes_: Array
    estimators_: list[Any]
    layout_: str
    _state: dict[str, Array]

    @property
    def thresholds_(self) -> Array:
        adapter = self._fitted_adapter()
        has_odds = adapter.gives_probabilities
        if isinstance(self.threshold, str):
            return np.array(expit(self._tuned_cutoffs()) if has_odds else self._tuned_cutoffs())
        given = given_thresholds(self.threshold, self._n_labels, adapter.gives_probabilities)
        return np.full(self._n_labels, 0.5 * has_odds if given is None else given)

    @property
    def coef_(self) -> Any:
        return self._attribute("coef", "a linear learner")

    @property
    def intercept_(self) -> Array:
        return np.asarray(self._attribute("intercept", "a linear learner"))

    @property
    def n_iter_(self) -> Array:
        return np.asarray(self._attribute("n_iter", "a linear learner that counts its iterations"))

    def _attribute(self, name: str, owner: str) -> Any:
        found = self._fitted_adapter().attribute(self._fitted(), name, self.n_features_in_)
        if found is None:
            raise AttributeError(f"{name}_ exists only for {owner}.")
        return found

    def _fitted_adapter(self) -> Adapter:
        self._require_fitted()
        return adapter_of_model(self.estimator_, vars(self))

    def _check_private_arrays(self) -> None:
        if "_state" in vars(self):
            self._fitted_adapter().require(self._fitted(), self._n_labels, self.n_features_in_)
            for name, cutoffs in self._tuned.items():
                require_array(cutoffs, name, (self._n_labels,))

    def _current_adapter(self) -> Adapter:
        """Of the learner that was fitted, or else of the one that would be."""
        return self._fitted_adapter() if "estimator_" in vars(self) else self._given_adapter()

    def _fitted(self, cutoffs: Array | None = None) -> Fitted:
        layout = None if self.layout == "auto" else self.layout_
        return Fitted(self._state, vars(self).get("estimators_", []), cutoffs, layout)

    def _check_decisions(self, n_labels: int, classes: Array | None) -> None:
        """`threshold` and `min_labels` may be set after the fit, so prediction checks them too."""
        if classes is not None and len(classes) > 2 and self.threshold is not None:
            raise ValueError("threshold must be None for three classes or more: the best one wins.")
        if classes is not None and self.min_labels:
            raise ValueError("min_labels must be 0 for a vector of classes: each row gets one.")
        check_integer(self.min_labels, "min_labels", 0, n_labels)

    def _deciding(self, adapter: Adapter) -> Fitted:
        """The model with the cut-offs that `threshold` now stands for."""
        self._check_decisions(self._n_labels, self.classes_ if self._has_classes else None)
        if isinstance(self.threshold, str):
            return self._fitted(self._tuned_cutoffs())
        given = given_thresholds(self.threshold, self._n_labels, adapter.gives_probabilities)
        if given is not None and adapter.gives_probabilities:
            given = adapter.log_odds(given)
        return self._fitted(None if given is None else np.maximum(given, NEVER))

    def _queries(self, X: Any, *, by_blocks: bool = True) -> tuple[Adapter, Fitted, Any]:
        adapter = self._fitted_adapter()
        X = self._query_blocks(adapter, X) if by_blocks else self._features(adapter, X, reset=False)
        return adapter, self._fitted(), X

    def _block_predictor(self) -> Callable[[Matrix], tuple[Array, Array]]:
        """A serial, thread-safe function from checked rows to their scores and their labels."""
        adapter, least = self._fitted_adapter(), self.min_labels
        fitted = self._deciding(adapter)
        score, cutoffs = adapter.scorer(fitted), 0 if fitted.cutoffs is None else fitted.cutoffs
        classify = None if isinstance(adapter, JointAdapter) else adapter.classifier(fitted)

        def predict(block: Matrix) -> tuple[Array, Array]:
            scores = score(block)
            predicted = scores > cutoffs if classify is None else classify(block)
            if least:
                added = _additions(predicted, least, lambda at: keep_top_labels(scores[at], least))
                predicted[added] = True
            return scores, predicted

        return predict

    def _block_plan(self, adapter: Adapter, X: Matrix, n_labels: int) -> tuple[int, int | None]:
        """The rows of a block, by the data's shape and the limit, and the most blocks at once."""
        is_dense = not sp.issparse(X) or (self.layout == "dense" and adapter.copies_rows)
        row_entries = 1 + (X.shape[1] if is_dense else stored_entries(X) / X.shape[0])
        least_rows = adapter.least_rows(X.shape[1] / row_entries)
        row_bytes = _ENTRY_BYTES * row_entries + _SCORE_BYTES * n_labels
        size = min(max(_BLOCK_BYTES, least_rows * row_bytes), _LARGEST_BLOCK_BYTES)
        if self.memory_limit is None:
            return max(1, int(size / row_bytes)), None
        size = max(row_bytes, min(size, self.memory_limit))
        return int(size / row_bytes), max(1, int(self.memory_limit / size))

    def _map_strips(
        self,
        adapter: Adapter,
        fitted: Fitted,
        X: Matrix,
        responder: Callable[[Fitted], Scorer],
        work: Callable[[slice, slice, Array], Part],
        least_width: int = 0,
    ) -> list[list[Part]]:
        """`work(rows, labels, answers)` for each strip of labels, and in it each block of rows."""
        n_labels, width = self._n_labels, max(least_width, _STRIP_LABELS)
        if not adapter.scores_in_strips or _SCORE_BYTES * X.shape[0] * n_labels <= _BLOCK_BYTES:
            width = n_labels

        def strip(labels: slice) -> list[Part]:
            part = fitted
            if width < n_labels:
                cutoffs = None if fitted.cutoffs is None else fitted.cutoffs[labels]
                part = part._replace(state=adapter.state_of(fitted.state, labels), cutoffs=cutoffs)
            respond = responder(part)
            block_rows, at_once = self._block_plan(adapter, X, labels.stop - labels.start)
            return map_blocks(
                lambda rows, block: work(rows, labels, respond(block)),
                X,
                block_rows,
                self.n_jobs,
                uses_blas=adapter.uses_blas and X.shape[0] > block_rows,
                most_at_once=at_once,
            )

        return [strip(slice(at, min(at + width, n_labels))) for at in range(0, n_labels, width)]

    def _label_matrix(
        self,
        adapter: Adapter,
        fitted: Fitted,
        X: Matrix,
        responder: Callable[[Fitted], Scorer],
        dtype: Any = np.float64,
    ) -> Array:
        n_rows, n_labels = X.shape[0], self._n_labels
        if n_rows == 1:  # Planning its one block would be a quarter of the call.
            return responder(fitted)(X).astype(dtype, copy=False)
        require_room_for_labels(n_rows, n_labels, dtype)
        out = np.empty((n_rows, n_labels), dtype)

        def fill(rows: slice, labels: slice, values: Array) -> None:
            out[rows, labels] = values

        self._map_strips(adapter, fitted, X, responder, fill)
        return out

    def _sparse_labels(self, adapter: Adapter, fitted: Fitted, X: Matrix) -> Any:
        def listed(rows: slice, labels: slice, predicted: Array) -> Matrix:
            return sparse_layout(predicted.view(np.uint8), 1)

        parts = self._map_strips(adapter, fitted, X, adapter.classifier, listed)
        strips = [sp.vstack(blocks, format="csr") if blocks[1:] else blocks[0] for blocks in parts]
        return sp.hstack(strips, format="csr") if len(strips) > 1 else strips[0]

    def decision_function(self, X: Any) -> Array:
        """Each label's score. Higher is likelier.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            The learner's decision function, or else the log-odds of its probability, or else
            -1 and 1 for its prediction. A vector for a target of two classes.
        """
        adapter, fitted, X = self._queries(X)
        scores = self._label_matrix(adapter, fitted, X, adapter.scorer)
        return class_scores(scores) if self._has_classes else scores

    @available_if(lambda self: self._current_adapter().gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each label's probability of being present, if the learner gives probabilities.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            For a target of classes, a column a class, scaled so that each row sums to one.
        """
        adapter, fitted, X = self._queries(X)
        found = self._label_matrix(adapter, fitted, X, adapter.probability_scorer)
        return class_probabilities(found) if self._has_classes else found

    def _decide(self, X: Any, *, sparse: bool) -> Any:
        adapter, _, X = self._queries(X, by_blocks=not self.min_labels)
        fitted = self._deciding(adapter)
        if self._has_classes and self._n_labels > 1:
            return self._classes_at(self._top_k(adapter, fitted, X, 1)[0][:, 0])
        if sparse and not self._has_classes:
            predicted = self._sparse_labels(adapter, fitted, X)
        else:
            dtype = np.intp if self._has_classes else self._label_dtype
            predicted = self._label_matrix(adapter, fitted, X, adapter.classifier, dtype)
        if least := self.min_labels:
            rank = partial(self._top_k, adapter, fitted)
            added = _additions(predicted, least, lambda at: rank(X[at], least))
            if sparse:
                ones = np.ones(len(added[0]), np.uint8)
                return predicted + sp.csr_array((ones, added), predicted.shape)
            predicted[added] = 1
        return self._classes_at(predicted[:, 0]) if self._has_classes else predicted

    def _rank(self, X: Any, k: int) -> tuple[Array, Array]:
        return self._top_k(*self._queries(X), k)

    def _top_k(self, adapter: Adapter, fitted: Fitted, X: Matrix, k: int) -> tuple[Array, Array]:
        is_binary = len(self.classes_) > self._n_labels
        if X.shape[0] == 1 and not is_binary:
            return keep_top_labels(adapter.scorer(fitted)(X), k)
        require_result(X.shape[0], k, 24 if self._has_classes else 16)
        labels, best = np.empty((X.shape[0], k), np.int64), np.empty((X.shape[0], k))

        def keep(rows: slice, strip: slice, scores: Array) -> None:
            if is_binary:
                scores = scores * [-1, 1]
            columns, values = keep_top_labels(scores, min(k, scores.shape[1]))
            if strip.start:  # The earlier strips come first, so that they win ties.
                candidates = np.hstack([labels[rows], strip.start + columns])
                places, values = keep_top_labels(np.hstack([best[rows], values]), k)
                columns = np.take_along_axis(candidates, places, axis=1)
            labels[rows], best[rows] = columns, values

        self._map_strips(adapter, fitted, X, adapter.scorer, keep, _STRIP_LABELS_PER_KEPT * k)
        return labels, best


def linear_weights(model: LabelPredictor) -> Any:
    if (coef := getattr(model, "coef_", None)) is None:
        raise ValueError("explain needs a linear learner, and under a chain one of javelina's.")
    return coef


def _additions(predicted: Any, least: int, best_of: Callable[[Array], Any]) -> tuple[Array, Array]:
    """The rows and labels that bring each row up to `least`. `best_of(rows)` is their top k."""
    counts = np.diff(predicted.indptr) if sp.issparse(predicted) else np.count_nonzero(predicted, 1)
    short = np.flatnonzero(counts < least)
    if not len(short):
        return short, short
    rows, labels = np.repeat(short, least), best_of(short)[0].ravel()
    is_free = np.reshape(predicted[rows, labels] == 0, (-1, least))
    is_added = (is_free & (is_free.cumsum(axis=1) <= least - counts[short, np.newaxis])).ravel()
    return rows[is_added], labels[is_added]
