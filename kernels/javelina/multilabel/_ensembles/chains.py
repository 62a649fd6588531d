"""Classifier chains: Read, Pfahringer, Holmes and Frank, "Classifier Chains for Multi-label
Classification".

A link learns its label from `X` and the true labels before it. So all links of all chains are
independent problems on one `[X, Y]`, each with its own part of the label columns, and are fitted
as the labels of binary relevance are. Our learners' scores are sums over features: a prediction is
one product with `X`, and then a triangular pass over each chain.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit
from sklearn.model_selection import check_cv

from javelina._data.fitted import misfit, require_array
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array, Matrix, read_only
from javelina.multilabel._ensembles.kernels import CHAIN_METHODS, follow_chains
from javelina.multilabel._layout import matrix_bytes, tasks_within
from javelina.multilabel._learners.clones import finite_log_odds
from javelina.multilabel._learners.composed import ComposedAdapter, completed_labels
from javelina.multilabel._learners.protocol import Adapter, Fitted, Learnt, Scorer, TrainingSet
from javelina.multilabel._learners.stored import require_state
from javelina.multilabel._one_sided import NEVER, settle
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.runtime.memory import require_memory


def _joined(X: Matrix, columns: Any) -> Any:
    if isinstance(X, np.ndarray):
        parts = [X, columns.toarray() if sp.issparse(columns) else columns]
        return np.ascontiguousarray(np.hstack(parts, dtype=X.dtype))
    # A matrix narrows its indices, where an array would widen those of `X`.
    return sp.hstack([X, sp.csr_matrix(columns).astype(X.dtype)], format="csr")


def _picked(labels: LabelSets, columns: Array) -> LabelSets:
    table = positive_pattern(labels)
    if len(labels.unknown_labels):
        table = table + unknown_pattern(labels) * np.float32(np.nan)
    return label_sets(table[:, columns])


def links_by_label(orders: Array) -> Array:
    return np.argsort(orders, axis=1) + np.arange(0, orders.size, orders.shape[1])[:, None]


class ChainsAdapter(ComposedAdapter):
    """`_state` holds "orders" (chains, labels), and for our learners the "pulls" of the kernel."""

    def __init__(
        self, inner: Adapter, orders_of: Callable[[int], Array], method: str, cv: Any = None
    ) -> None:
        super().__init__(inner)
        self._orders_of, self.method, self._cv = orders_of, method, cv

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        (n_rows, width), n_labels = data.X.shape, data.labels.n_labels
        orders = self._orders_of(n_labels)
        require_memory(
            16 * orders.size * (n_labels + width * (not self.copies_rows)),
            f"Fitting {orders.size:,} links of {width + n_labels:,} features",
            "Use fewer chains, or BinaryRelevance or LabelTree.",
        )
        is_dense = isinstance(data.X, np.ndarray)
        added = n_rows * n_labels if is_dense or self._cv else len(data.labels.positive_labels)
        size = (matrix_bytes(data.X) + 16 * added) * (1 if is_dense else 2)  # SciPy copies twice.
        tasks_within(data.memory_limit, size, least=size, job="A copy of X with the labels")
        limit = None if data.memory_limit is None else data.memory_limit - size
        data = replace(data, labels=settle(data.labels, data.weights, rows).labels, cache=None)
        if self._cv is None:
            earlier = completed_labels(self.inner, data, rows)
        else:
            earlier = self._cross_validated(data, rows, orders[0])
        X, links = _joined(data.X, earlier), _picked(data.labels, orders.ravel())
        data = replace(data, X=X, labels=links, memory_limit=limit, cache=None, orders=orders)
        model = self.inner.fit(data, rows)
        model.pop("_sums", None)
        if not self.copies_rows:
            probes = sp.eye_array(n_labels + 1, width + n_labels, k=width, format="csr")
            scores = self.inner.scorer(Fitted.of(model))(probes)  # The last row is all zeros.
            model["_state"]["pulls"] = scores[:-1] - scores[-1]
        model["_state"]["orders"] = orders
        return model

    def _cross_validated(self, data: TrainingSet, rows: Array | None, order: Array) -> Array:
        """What each link passes on for rows that it has not seen."""
        passed = np.zeros((data.X.shape[0], len(order)))
        rows = np.arange(len(passed)) if rows is None else rows
        splitter = check_cv(self._cv, [0, 1], classifier=True)
        for place, label in enumerate(order[:-1]):
            X, target = _joined(data.X, passed[:, order[:place]]), _picked(data.labels, label[None])
            link, y = replace(data, X=X, labels=target), np.diff(target.positive_offsets)[rows]
            for train, test in splitter.split(rows, y):
                fitted = Fitted.of(self.inner.fit(link, rows[train]))
                passed[rows[test], label] = self._passed_on(fitted, X[rows[test]])
        return passed

    def _passed_on(self, link: Fitted, block: Matrix) -> Array:
        if self.method == "predict":
            return self.inner.classifier(link)(block)[:, 0]
        if self.method == "decision_function":
            scores = self.inner.scorer(link)(block)[:, 0]
            return np.where(scores > NEVER, scores, 0)
        odds = self.inner.threshold_scorer(link)(block)[:, 0]
        change = expit if self.method == "predict_proba" else log_expit
        return np.where(odds > NEVER, change(odds), 0)

    def link_scorer(
        self, fitted: Fitted, responder: Callable[[Fitted], Scorer]
    ) -> Callable[[Matrix], tuple[Array, Array]]:
        """From a block to each link's answer and to what it passes on, as (rows, links)."""
        orders = fitted.state["orders"]

        def of_clones(block: Matrix) -> tuple[Array, Array]:
            answers, passed = np.empty((2, block.shape[0], orders.size))
            for link, estimator in enumerate(fitted.estimators):
                own = _joined(block, passed[:, link - link % orders.shape[1] : link])
                constant = fitted.state["constant"][[link]]
                alone = Fitted({"constant": constant}, [estimator], None, None)
                answers[:, link] = responder(alone)(own)[:, 0]
                passed[:, link] = self._passed_on(alone, own)
            return answers, passed

        if fitted.estimators:
            return of_clones
        score, method = self.inner.scorer(fitted), CHAIN_METHODS.index(self.method)
        orders, pulls = read_only(orders.copy()), np.ascontiguousarray(fitted.state["pulls"])

        def of_sums(block: Matrix) -> tuple[Array, Array]:
            scores = score(_joined(block, np.zeros((block.shape[0], orders.shape[1]), bool)))
            scores, passed = np.ascontiguousarray(scores, np.float64), np.empty(scores.shape)
            follow_chains(orders, read_only(pulls), method, scores, passed)
            return scores, passed

        return of_sums

    def _by_label(self, fitted: Fitted, responder: Callable[[Fitted], Scorer]) -> Scorer:
        """One chain's own answers, or the chains' mean: of probabilities, if there are any."""
        orders, answer = fitted.state["orders"], self.link_scorer(fitted, responder)
        links = links_by_label(orders)

        def score(block: Matrix) -> Array:
            answers = answer(block)[0].take(links, axis=1)
            if len(orders) == 1:
                return answers[:, 0]
            if not self.gives_probabilities:
                return np.asarray(answers.mean(axis=1))
            odds = finite_log_odds(expit(answers).mean(axis=1))
            return np.where(answers[:, 0] > NEVER, odds, NEVER)

        return score

    def scorer(self, fitted: Fitted) -> Scorer:
        if len(fitted.state["orders"]) > 1:
            return self.threshold_scorer(fitted)
        return self._by_label(fitted, self.inner.scorer)

    def threshold_scorer(self, fitted: Fitted) -> Scorer:
        return self._by_label(fitted, self.inner.threshold_scorer)

    def classifier(self, fitted: Fitted) -> Scorer:
        if len(fitted.state["orders"]) > 1 or fitted.cutoffs is not None:
            return super().classifier(fitted)
        decide = self._by_label(fitted, self.inner.classifier)
        return lambda block: decide(block) > 0

    def require(self, fitted: Fitted, n_labels: int, n_features: int) -> None:
        orders = require_array(fitted.state["orders"], "orders", (None, n_labels), (np.int64,))
        if not len(orders) or (np.sort(orders) != np.arange(n_labels)).any():
            raise misfit("orders", "must list each label once for each chain")
        require_state(fitted.state, orders.size, n_features + n_labels)
        if not fitted.estimators:
            require_array(fitted.state["pulls"], "pulls", (n_labels, orders.size), (np.float64,))
