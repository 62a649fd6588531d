"""`CalibratedLabelRanking`."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np

from javelina._core.base import all_or_nothing
from javelina._core.blocks import map_blocks
from javelina._core.division import ByTasks, Division
from javelina._core.public import public
from javelina._core.validation import FLOATS, check_sample_weight
from javelina._data.fitted import named_classes, require_array
from javelina._data.rows import Array, Matrix, read_only
from javelina.multilabel._binary_relevance.estimator import BinaryRelevance
from javelina.multilabel._columns import Columns, as_label_matrix, class_scores
from javelina.multilabel._interop import input_tags, with_callers_config
from javelina.multilabel._learners.protocol import Adapter
from javelina.multilabel._learners.stored import require_state
from javelina.multilabel._ranking.pairs import fit_pairs
from javelina.multilabel._ranking.voters import BatchVoter, LinearVoter
from javelina.multilabel._tags import tag_lists
from javelina.multilabel._targets import check_label_matrix
from javelina.multilabel._wrapper import LearnerWrapper
from javelina.runtime.memory import require_memory, require_result
from javelina.runtime.parallel.team import thread_budget, thread_count

_BYTES_PER_MODEL = 1000  # A model's Python objects take this much beside its arrays.
_WEIGHT_BYTES = 16  # A float64 weight is copied while the pairs are stacked.
_FEW_LABELS = 6  # Among so few, playing every match is quicker than choosing some.


class _FromClones:
    """An attribute that is stacked on demand from the pairs' clones, unless `fit` has set it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if pairs := vars(model).get("_pair_models"):
            clones = [None if isinstance(pair, bool) else pair for pair in pairs]
            constant = np.array([1.0 if pair is True else -1.0 for pair in pairs])
            calibration = model.calibration_
            fitted = calibration._fitted()._replace(state={"constant": constant}, estimators=clones)
            adapter = calibration._fitted_adapter()
            found = adapter.attribute(fitted, self._name, model.n_features_in_)
            if found is not None:
                return found
        raise AttributeError(f"pair_{self._name}_ exists only for a fitted linear learner.")


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class CalibratedLabelRanking(LearnerWrapper):
    """Rank labels by pairwise votes, and keep those that outrank a calibration label.

    One model is fitted for each label (against the calibration label) and one for each pair of
    labels (Fürnkranz, Hüllermeier, Loza Mencía and Brinker, "Multilabel classification via
    calibrated label ranking"). `predict` consults only as many as it needs.

    Parameters
    ----------
    estimator : classifier, default=None
        The binary learner; None is `LinearSVC()`. The learners of this package train on lists
        of row numbers. Any other, and a subclass that fits or predicts in its own way, is given
        a copy of one pair's rows at a time.
    keep_ties : bool, default=False
        Also predict a label that has exactly as many votes as the calibration label, as MULAN
        does. Changing it needs no refit.
    random_state, n_jobs, verbose
        As in `BinaryRelevance`.

    Attributes
    ----------
    calibration_ : BinaryRelevance
        Each label's model against the calibration label.
    pair_coef_ : ndarray of shape (n_pairs, n_features)
        Only for a linear learner. Pairs (i, j), i < j, are in the order of
        `numpy.triu_indices(n_labels, 1)`, and a positive score is a vote for i.
    pair_intercept_ : ndarray of shape (n_pairs,)
        Likewise.
    classes_, label_names_, estimator_
        As in `BinaryRelevance`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LearnerWrapper._parameter_constraints,
        "keep_ties": ["boolean"],
    }
    pair_coef_ = cast(Any, _FromClones("coef"))
    pair_intercept_ = cast(Any, _FromClones("intercept"))

    keep_ties: bool = False

    def __javelina_division__(self) -> Division:
        return ByTasks(is_random=self._is_random())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit all the models. The arguments are as in `BinaryRelevance.fit`."""
        adapter = self._fresh_adapter()
        if input_tags(adapter.learner).pairwise:
            raise ValueError(
                "Each pair of labels learns from rows of its own, so estimator cannot take a "
                "precomputed kernel or distance matrix."
            )
        X = self._features(adapter, X, reset=True)
        y, classes = as_label_matrix(y, X.shape[0], self)
        labels, names = check_label_matrix(y, X.shape[0], self)
        weights = check_sample_weight(sample_weight, X.shape[0])
        adapter.configure(verbose=0)  # Otherwise each pair would draw a bar.
        n_pairs = labels.n_labels * (labels.n_labels - 1) // 2
        require_memory(
            n_pairs * (_BYTES_PER_MODEL + _WEIGHT_BYTES * X.shape[1] * (not adapter.copies_rows)),
            f"Ranking {labels.n_labels:,} labels with {n_pairs:,} pairwise models",
            "Use fewer labels, or BinaryRelevance.",
        )
        calibration = BinaryRelevance(adapter.learner, n_jobs=self.n_jobs, verbose=self.verbose)
        self.calibration_ = calibration.fit(X, y, sample_weight=weights)
        models = fit_pairs(adapter, X, labels, weights, self.n_jobs, self.verbose)

        for name in ("pair_coef_", "pair_intercept_", "_pair_models"):
            self.__dict__.pop(name, None)
        stacked = adapter.stack_pairs(models, X.shape[1])
        if stacked is None:
            self._pair_models = models
        else:
            self.pair_coef_, self.pair_intercept_ = stacked
        self._keep_columns(adapter.learner, Columns(labels.n_labels, names, classes=classes))
        return self

    def predict(self, X: Any, *, return_evaluations: bool = False, names: bool = False) -> Any:
        """The labels that get more votes than the calibration label, by QWeighted voting.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        return_evaluations : bool, default=False
            Also return how many models each row needs. Full voting consults all
            n_labels × (n_labels + 1) / 2.
        names : bool, default=False
            Give the labels as a list of `label_names_` for each row.

        Returns
        -------
        labels : ndarray of shape (n_samples, n_labels)
            Exactly `decision_function(X) > 0`, or `>= 0` with `keep_ties`, as 0 and 1. For a
            target of classes, a vector of the classes with the most votes, by full voting.
        evaluations : ndarray of shape (n_samples,)
            Only with `return_evaluations`.
        """
        if self._has_classes:
            margins, evaluations = self._vote(X)
            winners = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1)
            found: Any = named_classes(self.classes_, winners, max(margins.shape[1], 2))
        else:
            found, evaluations = self._vote(X, decides=True, counts=return_evaluations)
            found = tag_lists(self, found) if names else found
        return (found, evaluations) if return_evaluations else found

    def decision_function(self, X: Any) -> Array:
        """Each label's votes less the calibration label's, by full voting.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Whole numbers that rank the labels. A positive one marks a relevant label. A vector
            for a target of two classes.
        """
        margins, _ = self._vote(X)
        return class_scores(margins) if self._has_classes else margins

    def _vote(self, X: Any, *, decides: bool = False, counts: bool = False) -> tuple[Array, Array]:
        """The margins, or with `decides` the relevant labels, and the models consulted."""
        self._require_fitted()
        adapter = self.calibration_._fitted_adapter()  # The pairs have the same learner.
        X, n_labels = self._query_blocks(adapter, X), self.calibration_._n_labels
        require_result(X.shape[0], n_labels + 1)
        found = np.empty((X.shape[0], n_labels), np.int64 if decides else np.float64)
        evaluations = np.full(X.shape[0], n_labels)
        quick = decides and (counts or n_labels > _FEW_LABELS)
        classify = adapter.classifier(self.calibration_._deciding(adapter))
        voter = self._voter(adapter, math.comb(n_labels, 2), X.shape[1])

        def vote(rows: slice, block: Matrix) -> None:
            margins, matches = voter.vote(block, np.ascontiguousarray(classify(block)), quick=quick)
            found[rows] = margins > -int(voter.keep_ties) if decides else margins
            evaluations[rows] += matches

        block_rows = voter.block_rows(X)
        work = with_callers_config(vote) if adapter.copies_rows else vote
        with thread_budget(thread_count(self.n_jobs)):  # A single block runs without a team.
            uses_blas = adapter.uses_blas and X.shape[0] > block_rows
            map_blocks(work, X, block_rows, self.n_jobs, uses_blas=uses_blas)
        return found, evaluations

    def _voter(self, adapter: Adapter, n_pairs: int, n_features: int) -> LinearVoter | BatchVoter:
        if "pair_coef_" not in vars(self):
            return BatchVoter(adapter, self._pair_models, bool(self.keep_ties))
        coef = require_array(self.pair_coef_, "pair_coef_", (n_pairs, n_features), FLOATS)
        intercept = require_array(self.pair_intercept_, "pair_intercept_", (n_pairs,))
        intercept = read_only(np.ascontiguousarray(intercept, coef.dtype))
        return LinearVoter(read_only(np.ascontiguousarray(coef)), intercept, bool(self.keep_ties))

    def _check_private_arrays(self) -> None:
        for model in vars(self).get("_pair_models", ()):
            if isinstance(model, dict):
                require_state(model, 1, self.n_features_in_)
