"""Label powersets: Tsoumakas, Katakis and Vlahavas, "Random k-Labelsets for Multilabel
Classification".

A member has some of the labels, and each set of them that occurs is one of its classes. With naive
Bayes, or a linear learner that fits one class against the rest, the classes of all members are
fitted together as the labels of binary relevance are. Most rows have a member's empty set, so that
class is learned from the short list of the rows that do not. Any other learner is cloned.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.base import clone

from javelina._core.sklearn_internals import check_method_params
from javelina._data.fitted import misfit, require_array, require_offsets
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix, read_only
from javelina.bayes._labels import CERTAIN
from javelina.multilabel._ensembles.kernels import MARGINALS, MARGINS, VOTES, Classes, pool_members
from javelina.multilabel._ensembles.label_classes import LabelClasses, label_classes, pruned_sets
from javelina.multilabel._interop import read_only_matrix, with_callers_config
from javelina.multilabel._learners.clones import finite_log_odds, labels_at_once, weight_keyword
from javelina.multilabel._learners.composed import ComposedAdapter, completed_labels
from javelina.multilabel._learners.linear import LinearAdapter
from javelina.multilabel._learners.protocol import Adapter, Fitted, Learnt, Scorer, TrainingSet
from javelina.multilabel._learners.statistics import StatisticsAdapter
from javelina.multilabel._learners.stored import require_state
from javelina.multilabel._one_sided import NEVER
from javelina.multilabel._targets import label_pattern, listed_cells
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import stop_if_cancelled

_WEIGHT_BYTES = 24  # A weight is solved, kept and packed for scoring, each in its own copy.
_LEAST_PROBABILITY = 1e-300


def _as_labels(classes: LabelClasses, rows: Array, n_rows: int) -> LabelSets:
    """A label for each class of `rows`. An empty set's label marks the rows that lack it."""
    codes, count = classes.codes, int(classes.edges[-1])
    starts, empty = (rows * count).repeat(np.diff(codes.indptr)), classes.edges[codes.indices]
    cells = np.append(starts + codes.data - 1, (starts + empty)[classes.is_empty[empty]])
    offsets, listed = listed_cells(cells, n_rows, count)
    return LabelSets._make([*map(read_only, (offsets, listed, 0 * offsets, listed[:0])), count])


def _class_scores(estimator: Any, block: Matrix, rule: int, n_classes: int) -> Any:
    if estimator is None:
        return 0
    if rule == MARGINALS:
        return np.log(np.maximum(estimator.predict_proba(block), _LEAST_PROBABILITY, dtype=float))
    if rule == VOTES or not hasattr(estimator, "decision_function"):
        return np.reshape(estimator.predict(block), (-1, 1)) == np.arange(n_classes)
    scores = estimator.decision_function(block)
    if scores.ndim > 1 and scores.shape[1] != n_classes:
        raise ValueError("The learner's decision_function must give one score for each class.")
    return scores if scores.ndim > 1 else np.outer(scores, [-1, 1])


class PowersetsAdapter(ComposedAdapter):
    """`_state` holds the fields of `Classes`, and "voters", each label's number of members."""

    def __init__(
        self, inner: Adapter, members_of: Callable[[int], list[Array]], min_count: int
    ) -> None:
        super().__init__(inner)
        self._members_of, self._min_count = members_of, min_count

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        (n_rows, width), n_labels = data.X.shape, data.labels.n_labels
        lists = self._members_of(n_labels)
        members = label_pattern(np.cumsum([0, *map(len, lists)]), np.concatenate(lists), n_labels)
        present = completed_labels(self.inner, data, rows)
        rows = np.arange(n_rows) if rows is None else rows
        rows = rows if data.weights is None else rows[data.weights[rows] > 0]
        present = present if len(rows) == n_rows else present[rows]
        if self._min_count > 1:
            present, is_kept = pruned_sets(present, self._min_count)
            rows = rows[is_kept]
        classes = label_classes(present, members)
        if not self.copies_rows or hasattr(self.learner, "sparsify"):
            require_memory(
                _WEIGHT_BYTES * int(classes.edges[-1]) * width,
                f"Fitting {classes.edges[-1]:,} label sets with {width:,} features",
                "Use LabelPowerset with a higher min_count, RAkEL with fewer or smaller label "
                "sets, or LabelTree.",
            )
        model = self._fit_classes(data, rows, classes)
        sets, voters = classes.sets, np.bincount(members.indices)
        listed = classes.edges, sets.indptr, sets.indices, voters
        for name, array in zip((*Classes._fields, "voters"), listed, strict=True):
            model["_state"][name] = array.astype(np.int64)
        return model

    def _fit_classes(self, data: TrainingSet, rows: Array, classes: LabelClasses) -> Learnt:
        inner, n_rows = self.inner, data.X.shape[0]
        some = None if len(rows) == n_rows else rows
        if self.copies_rows:
            return self._fit_clones(data, some, classes)
        data = replace(data, labels=_as_labels(classes, rows, n_rows), cache=None)
        if isinstance(inner, StatisticsAdapter):
            sums, edges = inner.sums_of(data, some), classes.edges.tolist()
            return {"_state": inner.joint.class_model(sums, edges, classes.is_empty)}
        model = inner.fit(data, some)
        for name in ("coef", "intercept"):
            model["_state"][name][classes.is_empty] *= -1
        return model

    def _fit_clones(self, data: TrainingSet, rows: Array | None, classes: LabelClasses) -> Learnt:
        """A member with one class needs no model, and gets None."""
        most_at_once, learner = labels_at_once(self.learner, data, rows, 0), self.learner
        X = read_only_matrix(data.X if rows is None else data.X[rows])
        extra = check_method_params(data.X, data.metadata, rows)
        if data.weights is not None:
            extra[weight_keyword(learner)] = data.weights if rows is None else data.weights[rows]

        def fit(member: int) -> Any:
            codes = classes.codes[:, [member]].toarray()[:, 0]
            y = np.maximum(codes - 1 - classes.edges[member], 0)
            if not y.any():
                return None
            estimator = clone(learner)
            estimator.fit(X, y, **extra)
            return estimator

        clones = run_tasks(
            with_callers_config(fit),
            range(len(classes.edges) - 1),
            costs=np.diff(classes.edges).tolist(),
            n_jobs=data.n_jobs,
            most_at_once=most_at_once,
            verbose=data.verbose,
            label="members",
        )
        return {"_state": {}, "estimators_": clones}

    def _class_scorer(self, fitted: Fitted, rule: int) -> Scorer:
        """For `MARGINALS`, the logarithms of each member's probabilities, plus any constant."""
        edges = fitted.state["edges"]

        def of_clones(block: Matrix) -> Array:
            block, scores = read_only_matrix(block), np.empty((block.shape[0], edges[-1]))
            for estimator, (first, last) in zip(fitted.estimators, pairwise(edges), strict=True):
                stop_if_cancelled()
                scores[:, first:last] = _class_scores(estimator, block, rule, last - first)
            return scores

        if fitted.estimators:
            return with_callers_config(of_clones)
        score = self.inner.scorer(fitted)
        if rule == MARGINALS and isinstance(self.inner, LinearAdapter):
            return lambda block: log_expit(score(block))
        return score

    def _pooled(self, fitted: Fitted, rule: int) -> Scorer:
        """Each label's mean over its members."""
        classes = Classes(*(read_only(fitted.state[name].copy()) for name in Classes._fields))
        score, voters = self._class_scorer(fitted, rule), fitted.state["voters"]

        def pool(block: Matrix) -> Array:
            scores = np.ascontiguousarray(score(block), np.float64)
            pooled = np.zeros((len(scores), len(voters)))
            pool_members(classes, rule, scores, np.full(len(voters), -np.inf), pooled)
            return np.divide(pooled, voters, out=pooled)

        return pool

    def scorer(self, fitted: Fitted) -> Scorer:
        pool = self._pooled(fitted, MARGINALS if self.gives_probabilities else MARGINS)
        is_seen = np.isin(np.arange(len(fitted.state["voters"])), fitted.state["set_labels"])

        def score(block: Matrix) -> Array:
            if self.gives_probabilities:
                return np.where(is_seen, finite_log_odds(np.minimum(pool(block), 1)), NEVER)
            # A label that is in every set has no rival.
            return np.where(is_seen, np.nan_to_num(pool(block), posinf=CERTAIN), NEVER)

        return score

    def classifier(self, fitted: Fitted) -> Scorer:
        if fitted.cutoffs is not None:
            return super().classifier(fitted)
        votes = self._pooled(fitted, VOTES)
        return lambda block: votes(block) > 0.5

    def require(self, fitted: Fitted, n_labels: int, n_features: int) -> None:
        edges, offsets, labels = (
            require_array(fitted.state[name], name, (None,), (np.int64,))
            for name in Classes._fields
        )
        require_array(fitted.state["voters"], "voters", (n_labels,), (np.int64,))
        require_array(labels, "set_labels", (None,), below=n_labels)
        if min(len(edges), len(offsets)) < 2:
            raise misfit("edges", "must have a member, and that a class")
        require_offsets(offsets, "set_offsets", len(offsets) - 1, len(labels))
        require_offsets(edges, "edges", len(edges) - 1, len(offsets) - 1, least=1)
        require_state(fitted.state, len(offsets) - 1, n_features)
