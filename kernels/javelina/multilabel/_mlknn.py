"""ML-kNN: Bayes' rule on how many of a row's neighbours carry each label.

With H1 the event that a row carries a label, and E_j that j of its k neighbours do, the label is
predicted if P(H1) P(E_j | H1) > P(H0) P(E_j | H0). `prior_` is P(H1), and `likelihood_` P(E_j | H).

Among rows of text or embeddings, an empty row is nearer to most rows than their true neighbours
are, and equally near to all. Where that is so, empty rows are nobody's neighbours, and an empty
query gets the labels' frequencies among them. Elsewhere zero is a point like any other.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import COUNT, between, require_fitted
from javelina._data.fitted import misfit, require_array, require_offsets
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, as_rows
from javelina.multilabel._empty_rows import is_filled, is_zero_special
from javelina.multilabel._metrics.auc import label_counts
from javelina.multilabel._neighbor_votes import add_votes, count_votes
from javelina.multilabel._one_sided import NEVER, settle
from javelina.multilabel._tags import tag_lists
from javelina.multilabel._targets import MultiLabelMixin, check_label_matrix, label_pattern
from javelina.neighbors._queries import NeighborSearch
from javelina.neighbors._selection import ALL_ROWS
from javelina.neighbors._store import overwritten

_BELOW_ONE = np.nextafter(1, 0)


def _frequencies(labels: LabelSets, rows: Array, expected: Any, smoothing: float) -> Array:
    """Of each label where `rows` know it, and in twice `smoothing` rows that are as expected."""
    positives, known, _ = label_counts(labels, rows)
    return np.asarray((positives + 2 * smoothing * expected) / (known + 2 * smoothing))


@public("javelina.multilabel")
@dataclass(eq=False, repr=False)
class MLkNN(MultiLabelMixin, NeighborSearch):
    """Multi-label k nearest neighbours (Zhang and Zhou, "ML-KNN: A lazy learning approach to
    multi-label learning").

    `fit` counts, for each training row and label, the neighbours that carry the label; no row is
    its own neighbour. A row whose label is unknown (NaN) is left out of that label's statistics,
    and as a neighbour does not carry it. Empty rows are no neighbours where they would be
    nearer to most rows than their real ones. The rows are kept as in `NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default=10
        Must be below the number of training rows.
    smoothing : float from 1e-100 to 1e100, default=1.0
        Added to every count; 1 is Laplace smoothing.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.

    Attributes
    ----------
    prior_ : array of shape (n_labels,)
        The probability that a row carries each label.
    likelihood_ : array of shape (2, n_labels, n_neighbors + 1)
        The probability of each count, for a row without the label and for one with it.
    classes_ : array of shape (n_labels,)
        The labels' column numbers.
    label_names_ : array of shape (n_labels,)
        Only if `Y` has tag names or column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborSearch._parameter_constraints,
        "n_neighbors": [COUNT],
        "smoothing": [between(1e-100, 1e100, "both")],  # Beyond these, a posterior can be 0 / 0.
    }

    n_neighbors: int = 10
    _: KW_ONLY
    smoothing: float = 1.0

    @all_or_nothing
    def fit(self, X: Any, Y: Any = None, *, y: Any = None) -> Self:
        """Learn from the rows `X` and their labels `Y`: 0, 1 and NaN for unknown, or tag names.

        `y` is scikit-learn's name for `Y`. Pass one of the two.
        """
        if Y is not None and y is not None:
            raise TypeError("fit got the labels twice: pass Y or y, not both.")
        self._store_rows(X)
        labels, names = check_label_matrix(y if Y is None else Y, self.n_samples_fit_, self)
        k, n_labels = int(self.n_neighbors), labels.n_labels
        self._keep_labels(n_labels, names)
        self._positives = labels.positive_offsets, labels.positive_labels
        self._n_used_labels = int(labels.positive_labels.max(initial=-1)) + 1

        self._learn(labels, k)
        return self

    def _learn(self, labels: LabelSets, k: int) -> None:
        labels, never = settle(labels)
        n_labels, smoothing = labels.n_labels, float(self.smoothing)
        (distances, neighbors), rows = self._search(None, k), np.arange(labels.n_rows)
        self._of_empty_rows: Array | None = None
        if is_zero_special(self._index, distances[:, -1], k, self.n_jobs):
            filled, usual = is_filled(self._index.rows), _frequencies(labels, rows, 0.5, smoothing)
            usual[never] = 0
            self._of_empty_rows, rows = _frequencies(labels, rows[~filled], usual, 1), rows[filled]
        self._choose_voters()
        if self._voters.n_excluded:
            neighbors = self._nearest(None, k, self._voters)[1]
        frequencies = np.zeros((2, n_labels, k + 1), np.int64)
        count_votes(labels, rows, neighbors, np.zeros(n_labels, np.int64), frequencies)
        frequencies[0, :, 0] += label_counts(labels, rows)[1] - frequencies.sum(axis=(0, 2))
        totals = frequencies.sum(axis=2, keepdims=True)
        self.prior_ = _frequencies(labels, rows, 0.5, smoothing)
        self.likelihood_ = (frequencies + smoothing) / (totals + (k + 1) * smoothing)
        self.prior_[never] = 0

    def _choose_voters(self) -> None:
        self._voters = ALL_ROWS.without(self._selection.excluded())
        if self._of_empty_rows is not None:
            self._voters = self._voters.without(np.flatnonzero(~is_filled(self._index.rows)))

    def _forget(self, rows: Array) -> None:
        super()._forget(rows)
        self._voters = self._voters.without(rows)

    def _erased(self, removed: Array) -> dict[str, Any]:
        labels: Any = as_rows(label_pattern(*self._positives, self._n_used_labels))
        _, listed, offsets, _ = overwritten(labels, removed)
        positives = offsets.astype(np.int64), listed.astype(np.int32)
        return super()._erased(removed) | {"_positives": positives}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_voters"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._choose_voters()
            if state["_format_version"] < 3:
                self._apply_later_rules()

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        super()._upgrade_state(state, version)
        if version < 3 and "_rows" in state:
            state["_of_empty_rows"] = None

    def _apply_later_rules(self) -> None:
        """Unknowns are not stored. They show in the priors, and then forbid counting again."""
        n_rows, n_labels = self.n_samples_fit_, len(self._posteriors())
        hits = np.bincount(self._positives[1], minlength=n_labels)
        has_gaps = self.prior_ != (hits + self.smoothing) / (n_rows + 2 * self.smoothing)
        self.prior_ = np.where(has_gaps & (hits == 0), 0, self.prior_)
        if not has_gaps.any() and not is_filled(self._index.rows).all():
            nothing = np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32)
            labels = LabelSets(*self._positives, *nothing, n_labels)
            self._learn(labels, self.likelihood_.shape[2] - 1)

    def _check_private_arrays(self) -> None:
        super()._check_private_arrays()
        offsets, labels = self._positives
        require_array(labels, "the labels", (None,), (np.int32,), below=2**31)
        require_offsets(offsets, "the labels' offsets", self.n_samples_fit_, len(labels))
        self._n_used_labels = int(labels.max(initial=-1)) + 1
        pattern = sp.csr_array((labels, labels, offsets), (len(offsets) - 1, self._n_used_labels))
        if not pattern.has_canonical_format:
            raise misfit("the labels", "must ascend in each row")

    def _posteriors(self) -> Array:
        """(n_labels, n_neighbors + 1): the probability of each label, given each count."""
        n_labels = len(require_array(self.classes_, "classes_", (None,)))
        prior = require_array(self.prior_, "prior_", (n_labels,))[:, None]
        likelihood = require_array(self.likelihood_, "likelihood_", (2, n_labels, None))
        if likelihood.shape[2] < 2:
            raise misfit("likelihood_", "must cover the counts of at least one neighbour")
        if n_labels < self._n_used_labels:
            raise misfit("classes_", f"must have {self._n_used_labels} labels")
        absent, present = (1 - prior) * likelihood[0], prior * likelihood[1]
        return np.asarray(present / (absent + present))

    def _look_up(self, X: Any, of_posteriors: Callable[[Array], Array]) -> Array:
        require_fitted(self)
        table = of_posteriors(self._posteriors())
        self._require_room(X, len(table))
        queries = self._checked_queries(X)
        _, neighbors = self._nearest(queries, table.shape[1] - 1, self._voters)
        cells = np.tile(np.arange(0, table.size, table.shape[1]), (len(neighbors), 1))
        add_votes(*self._positives, np.ascontiguousarray(neighbors), cells)
        result = table.take(cells)
        if self._of_empty_rows is not None and queries is not None:
            result[~is_filled(queries)] = of_posteriors(self._of_empty_rows)
        return result

    def predict_proba(self, X: Any) -> Array:
        """Each label's posterior probability, of shape (n_rows, n_labels)."""
        return self._look_up(X, np.asarray)

    def decision_function(self, X: Any) -> Array:
        """The log odds of `predict_proba`. A probability that rounds to 1 gives about 37."""
        return self._look_up(X, lambda p: np.maximum(logit(np.minimum(p, _BELOW_ONE)), NEVER))

    def predict(self, X: Any, *, names: bool = False) -> Any:
        """1 where a label is more likely than not, else 0; or with `names`, each row's names."""
        predicted = self._look_up(X, lambda p: (p > 0.5).astype(np.int64))
        return tag_lists(self, predicted) if names else predicted
