"""What the estimators that give each label a score and a threshold share: their predictions."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError

from javelina._core.validation import between, one_of
from javelina._data.fitted import named_classes
from javelina._data.rows import Array
from javelina.multilabel._tags import fitted_names, tag_lists
from javelina.multilabel._top_k import check_integer
from javelina.multilabel._wrapper import LearnerWrapper

RULES = {"micro_f1": "micro_f1", "macro_f1": "macro_f1", "tuned": "macro_f1"}


def given_thresholds(threshold: Any, n_labels: int, are_probabilities: bool) -> Array | None:
    """The checked threshold of each label, if numbers were given."""
    if threshold is None or isinstance(threshold, str):
        return None
    given = np.asarray(threshold, np.float64)
    if given.shape not in ((), (n_labels,)) or np.isnan(given).any():
        raise ValueError(
            f"threshold must be a number, or one number for each of the {n_labels} labels, "
            f"got {threshold!r}."
        )
    if are_probabilities and not 0 <= given.min() <= given.max() <= 1:
        raise ValueError(
            "threshold must lie between 0 and 1, since the model gives probabilities; "
            f"got {threshold!r}."
        )
    return np.broadcast_to(given, n_labels)


@dataclass(repr=False, eq=False, kw_only=True)
class Tagger(LearnerWrapper):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LearnerWrapper._parameter_constraints,
        "threshold": [Real, "array-like", one_of(*RULES), None],
        "min_labels": [between(0, None, "left", Integral)],
    }

    threshold: Any = None
    min_labels: int = 0
    _n_labels, _label_dtype = 0, "int64"
    _tuned: dict[str, Array] = field(init=False)  # It holds the cut-offs that `fit` tuned.

    def _decide(self, X: Any, *, sparse: bool) -> Any:
        """The labels as CSR of any dtype or dense of `_label_dtype`; or else the classes."""
        raise NotImplementedError

    def _rank(self, X: Any, k: int) -> tuple[Array, Array]:
        """The columns and the scores of each row's best labels."""
        raise NotImplementedError

    def _classes_at(self, numbers: Array) -> Array:
        return named_classes(self.classes_, numbers, max(self._n_labels, 2))

    def _tuned_cutoffs(self) -> Array:
        if RULES.get(self.threshold) not in self._tuned:
            raise NotFittedError(
                f"This model was not fitted with threshold={self.threshold!r}. Fit it again, or "
                "set a number or None, which need no fit."
            )
        return self._tuned[RULES[self.threshold]]

    def predict(self, X: Any, *, sparse: bool = False, names: bool = False) -> Any:
        """Each row's labels, as zeros and ones, by the present `threshold` and `min_labels`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        sparse : bool, default=False
            Return a CSR array. No dense rows × labels array is made on the way.
        names : bool, default=False
            Return a list of `label_names_` for each row.

        Returns
        -------
        ndarray or csr_array of shape (n_samples, n_labels)
            Of the dtype of the `Y` that was fitted; int64 for a frame or a list. For a target
            of classes, a vector of each row's best class.
        """
        self._require_fitted()
        if self._has_classes and sparse:
            raise ValueError("sparse=True needs a model of a label matrix, not of classes.")
        predicted = self._decide(X, sparse=sparse or names)
        if self._has_classes or not (sparse or names):
            return predicted
        # SciPy has no float16.
        dtype = np.float32 if self._label_dtype == "float16" else self._label_dtype
        return tag_lists(self, predicted) if names else predicted.astype(dtype, copy=False)

    def predict_top_k(self, X: Any, k: int = 5, *, names: bool = False) -> tuple[Array, Array]:
        """Each row's `k` labels of highest score. No rows × labels array is made.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        k : int, default=5
            From 1 to the number of labels.
        names : bool, default=False
            Give the labels as `label_names_`.

        Returns
        -------
        labels : ndarray of shape (n_samples, k)
            Columns of `Y` (or names, or classes), best first. Ties go to the lower column, except
            in a `LabelTree`.
        scores : ndarray of shape (n_samples, k)
            Their values of `decision_function`, or for a `LabelTree` of `predict_proba`.
        """
        self._require_fitted()
        k = check_integer(k, "k", 1, max(self._n_labels, 2 * self._has_classes))
        columns, best = self._rank(X, k)
        if self._has_classes:
            return self._classes_at(columns), best
        return fitted_names(self).take(columns) if names else columns, best
