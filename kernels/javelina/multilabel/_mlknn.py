"""ML-kNN: Bayes' rule on how many of a row's neighbours carry each label.

With H1 the event that a row carries a label, and E_j that j of its k neighbours do, the label is
predicted if P(H1) P(E_j | H1) > P(H0) P(E_j | H0). `prior_` is P(H1), and `likelihood_` P(E_j | H).
"""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import COUNT, between, require_fitted
from javelina._data.fitted import misfit, require_array, require_offsets
from javelina._data.rows import Array
from javelina.multilabel._targets import MultiLabelMixin, check_label_matrix, label_pattern
from javelina.neighbors._queries import NeighborSearch, neighbor_graph


def _histograms(counts: Any, n_rows: Array | int, k: int) -> Array:
    """For each label, how many of its `n_rows` rows have each count. Zeros are not stored."""
    cells = counts.indices.astype(np.intp) * (k + 1) + counts.data
    histograms = np.bincount(cells, minlength=counts.shape[1] * (k + 1)).reshape(-1, k + 1)
    histograms[:, 0] = n_rows - histograms[:, 1:].sum(axis=1)
    return histograms


@public("javelina.multilabel")
class MLkNN(MultiLabelMixin, NeighborSearch):
    """Multi-label k nearest neighbours (Zhang and Zhou, "ML-KNN: A lazy learning approach to
    multi-label learning").

    `fit` counts, for each training row and label, the neighbours that carry the label; no row is
    its own neighbour. A row whose label is unknown (NaN) is left out of that label's statistics,
    and as a neighbour does not carry it. The rows are kept as in `NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default=10
        Must be below the number of training rows.
    smoothing : float from 1e-100 to 1e100, default=1.0
        Added to every count; 1 is Laplace smoothing.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    leaf_size : int, default=30
    metric : str, default="minkowski"
    p : float, default=2
    metric_params : dict, default=None
        These five are as in `NearestNeighbors`.
    n_jobs : int, default=None
        Threads. None uses every core.

    Attributes
    ----------
    prior_ : array of shape (n_labels,)
        The probability that a row carries each label.
    likelihood_ : array of shape (2, n_labels, n_neighbors + 1)
        The probability of each count, for a row without the label and for one with it.
    classes_ : array of shape (n_labels,)
        The labels' column numbers.
    label_names_ : array of shape (n_labels,)
        Only if `Y` has string column names.
    effective_metric_ : str
    effective_metric_params_ : dict
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : array of shape (n_features_in_,)
        Only if `X` has string column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborSearch._parameter_constraints,
        "n_neighbors": [COUNT],
        "smoothing": [between(1e-100, 1e100, "both")],  # beyond these, a posterior can be 0 / 0
    }

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        smoothing: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.smoothing = smoothing
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, Y: Any = None, *, y: Any = None) -> Self:
        """Learn from the rows `X` and their labels `Y`, a matrix of 0, 1 and NaN for unknown.

        `y` is scikit-learn's name for `Y`. Pass one of the two.
        """
        if Y is not None and y is not None:
            raise TypeError("fit got the labels twice: pass Y or y, not both.")
        self._store_rows(X)
        labels, names = check_label_matrix(y if Y is None else Y, self.n_samples_fit_, self)
        k, n_labels = int(self.n_neighbors), labels.n_labels
        self.__dict__.pop("label_names_", None)
        if names is not None:
            self.label_names_ = names
        self.classes_ = np.arange(n_labels)
        self._positives = labels.positive_offsets, labels.positive_labels
        self._n_used_labels = int(labels.positive_labels.max(initial=-1)) + 1

        counts = self._label_counts(None, k)
        positive = label_pattern(*self._positives, n_labels, np.int32)
        unknown = label_pattern(labels.unknown_offsets, labels.unknown_labels, n_labels, np.int32)
        with_label, with_unknown = (
            _histograms(counts.multiply(rows).tocsr(), rows.sum(axis=0), k)
            for rows in (positive, unknown)
        )
        without_label = _histograms(counts, self.n_samples_fit_, k) - with_label - with_unknown
        frequencies = np.stack([without_label, with_label])
        totals = frequencies.sum(axis=2)
        smoothing = float(self.smoothing)
        self.prior_ = (totals[1] + smoothing) / (totals.sum(axis=0) + 2 * smoothing)
        self.likelihood_ = (frequencies + smoothing) / (totals[..., None] + (k + 1) * smoothing)
        return self

    def _check_private_arrays(self) -> None:
        super()._check_private_arrays()
        offsets, labels = self._positives
        require_array(labels, "the labels", (None,), (np.int32,), below=2**31)
        require_offsets(offsets, "the labels' offsets", self.n_samples_fit_, len(labels))
        self._n_used_labels = int(labels.max(initial=-1)) + 1
        pattern = sp.csr_array((labels, labels, offsets), (len(offsets) - 1, self._n_used_labels))
        if not pattern.has_canonical_format:
            raise misfit("the labels", "must ascend in each row")

    def _label_counts(self, X: Any, k: int) -> Any:
        """Sparse (n_queries, n_labels): the neighbours that carry each label."""
        _, indices = self._search(X, k)
        graph = neighbor_graph(np.ones(indices.shape, np.int32), indices, self.n_samples_fit_)
        return graph @ label_pattern(*self._positives, len(self.classes_), np.int32)

    def _posteriors(self) -> Array:
        """(n_labels, n_neighbors + 1): the probability of each label, given each count."""
        n_labels = len(require_array(self.classes_, "classes_", (None,)))
        prior = require_array(self.prior_, "prior_", (n_labels,))[:, None]
        likelihood = require_array(self.likelihood_, "likelihood_", (2, n_labels, None))
        if n_labels < self._n_used_labels:
            raise misfit("classes_", f"must have {self._n_used_labels} labels")
        absent, present = (1 - prior) * likelihood[0], prior * likelihood[1]
        posteriors: Array = present / (absent + present)
        return posteriors

    def _look_up(self, X: Any, table: Array) -> Array:
        self._require_room(X, len(table))
        counts = self._label_counts(X, table.shape[1] - 1).tocoo()
        result = np.tile(table[:, 0], (counts.shape[0], 1))
        result[counts.row, counts.col] = table[counts.col, counts.data]
        return result

    def predict_proba(self, X: Any) -> Array:
        """Each label's posterior probability, of shape (n_rows, n_labels)."""
        require_fitted(self)
        return self._look_up(X, self._posteriors())

    def decision_function(self, X: Any) -> Array:
        """The log odds of `predict_proba`. A probability that rounds to 1 gives about 37."""
        require_fitted(self)
        return self._look_up(X, logit(np.minimum(self._posteriors(), np.nextafter(1, 0))))

    def predict(self, X: Any) -> Array:
        """1 where a label is more likely than not, else 0, of shape (n_rows, n_labels)."""
        require_fitted(self)
        return self._look_up(X, (self._posteriors() > 0.5).astype(np.int64))
