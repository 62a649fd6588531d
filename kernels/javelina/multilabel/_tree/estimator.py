"""`LabelTree`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from javelina._core.base import all_or_nothing
from javelina._core.division import ByTasks, Division
from javelina._core.public import public
from javelina._core.validation import COUNT, NON_NEGATIVE, check_sample_weight, draw_seed, one_of
from javelina._data.frames import checked_values
from javelina._data.rows import Array, Matrix, read_only
from javelina.multilabel import _targets
from javelina.multilabel._columns import Columns, as_label_matrix, class_probabilities
from javelina.multilabel._learners.linear import LinearAdapter
from javelina.multilabel._one_sided import settle
from javelina.multilabel._tagger import RULES, Tagger, given_thresholds
from javelina.multilabel._top_k import check_integer
from javelina.multilabel._tree.growing import Options, grow_forest
from javelina.multilabel._tree.prediction import USUAL_BEAM, BeamSearch
from javelina.multilabel._tree.search import Forest
from javelina.multilabel._tree.stored import require_forest
from javelina.multilabel._tree.thresholds import DEFAULT_THRESHOLD, tuned_thresholds

# It turns an SVM's score into log-odds. At the minimum of the squared hinge, a score s stands
# for the probability (1 + s) / 2; this sigmoid is within 0.07 of that, and never flat.
_MARGIN_SLOPE = 3.0


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class LabelTree(Tagger):
    """A probabilistic label tree, for thousands to millions of labels.

    Labels of similar rows are clustered into a tree. Each node has a linear model for each child,
    trained on only the rows that have a label below that node. A prediction follows the
    `beam_size` likeliest paths, so it scores a few hundred labels however many there are. A label
    that the beam misses is not predicted.

    Parameters
    ----------
    estimator : LinearSVC or LogisticRegression, default=None
        None is `LinearSVC()`; nested parameters such as `estimator__C` work on it too.
    prune : "auto", float or None, default="auto"
        "auto" drops the weights that hardly move a score, at any scale of `X`, unless its rows are
        dense. A number drops those of smaller magnitude. None and 0 keep all.
    beam_size : int or "auto", default="auto"
        The nodes kept at each level of a search. "auto" is 10, or on dense rows and with many
        unknown labels as many as the training rows need. A beam is widened where its leaves might
        not hold the labels that are asked for. Changing it needs no refit.
    n_trees : int, default=1
        Trees of different clusterings, whose scores are averaged.
    threshold : float, array-like of shape (n_labels,), str or None, default=None
        `predict` gives the labels whose score is above this. None is 0.5. "micro_f1" chooses one
        threshold, and "macro_f1" (or "tuned") one a label, in a 3-fold cross-validation. A number
        needs no refit.
    min_labels, n_jobs, verbose
        As in `BinaryRelevance`.
    random_state : int, RandomState or None, default=None
        Seeds the clustering, and the folds that choose a threshold. None is a fixed seed.

    Attributes
    ----------
    n_weights_ : int
        The weights that pruning has left, in all trees.
    classes_, label_names_, thresholds_, estimator_
        As in `BinaryRelevance`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Tagger._parameter_constraints,
        "prune": [NON_NEGATIVE, one_of("auto"), None],
        "beam_size": [COUNT, one_of("auto")],
        "n_trees": [COUNT],
    }
    _searches_for_top_k = True
    _auto_beam = USUAL_BEAM  # A model that was stored without one of its own has this.

    prune: float | str | None = "auto"
    beam_size: int | str = "auto"
    n_trees: int = 1

    def __javelina_division__(self) -> Division:
        return ByTasks(is_random=False)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Cluster the labels, and fit every node. The arguments are as in `BinaryRelevance.fit`.

        A float32 CSR `X` with sorted columns is used in place; any other form is copied to that.
        """
        learner, options = self._options()
        X = self._features(LinearAdapter(learner), X, reset=True)
        self._label_dtype = _targets.label_dtype(y)
        y, classes = as_label_matrix(y, X.shape[0], self)
        if classes is not None and self.threshold is not None:
            raise ValueError("threshold must be None for a vector of classes: the best one wins.")
        if classes is not None and len(classes) == 2:
            y = np.hstack([1 - y, y])
        labels, names = _targets.check_label_matrix(y, X.shape[0], self)
        weights = check_sample_weight(sample_weight, X.shape[0])
        labels = settle(labels, weights).labels
        check_integer(self.min_labels, "min_labels", 0, labels.n_labels)  # It fails early.

        def grow(row_weights: Array | None) -> BeamSearch:
            search = grow_forest(X, labels, row_weights, options)
            return search._replace(beam_size=self._beam(search.beam_size))

        self._tuned = {}
        if isinstance(self.threshold, str):
            rule = RULES[self.threshold]
            self._tuned[rule] = tuned_thresholds(rule, grow, X, labels, weights, options.seed)
        else:
            given_thresholds(self.threshold, labels.n_labels, are_probabilities=True)
        forest, self._auto_beam, _ = grow_forest(X, labels, weights, options)
        self._keep(forest)
        self.n_weights_ = len(forest.packed)
        self._keep_columns(learner, Columns(labels.n_labels, names, classes=classes))
        return self

    def _options(self) -> tuple[Any, Options]:
        adapter = self._fresh_adapter()
        if not isinstance(adapter, LinearAdapter):
            raise ValueError(
                "estimator must be javelina's LinearSVC or LogisticRegression, with their own "
                f"methods, got {self.estimator!r}. BinaryRelevance takes any classifier."
            )
        adapter.configure(None)
        return adapter.learner, Options(
            adapter.joint.batch_fitter(),
            slope=1.0 if adapter.gives_probabilities else _MARGIN_SLOPE,
            prune=self.prune or 0.0,
            n_trees=int(self.n_trees),
            seed=0 if self.random_state is None else draw_seed(self.random_state),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    @property
    def _n_labels(self) -> int:  # type: ignore[override]
        return int(self._forest["n_labels"])

    @property
    def thresholds_(self) -> Array:
        self._require_fitted()
        return read_only(np.full(self._n_labels, self._thresholds()))

    def _thresholds(self) -> Array:
        if isinstance(self.threshold, str):
            return self._tuned_cutoffs()
        given = given_thresholds(self.threshold, self._n_labels, are_probabilities=True)
        return np.asarray(DEFAULT_THRESHOLD) if given is None else given

    def _check_private_arrays(self) -> None:
        if "_forest" in vars(self):
            require_forest(Forest(**self._forest))
            self._keep(Forest(**self._forest))

    def _keep(self, forest: Forest) -> None:
        """Read-only, so that a fitted model and a memory-mapped one share a compiled kernel."""
        self._forest: dict[str, Any] = {
            name: read_only(value) if isinstance(value, np.ndarray) else value
            for name, value in forest._asdict().items()
        }

    def _beam(self, automatic: int) -> int:
        asked = automatic if self.beam_size == "auto" else self.beam_size
        return check_integer(asked, "beam_size", 1)

    def _queries(self, X: Any) -> tuple[BeamSearch, Matrix]:
        self._require_fitted()
        search = BeamSearch(Forest(**self._forest), self._beam(self._auto_beam), self.n_jobs)
        return search, self._query_blocks(LinearAdapter(self.estimator_), X)

    def _decide(self, X: Any, *, sparse: bool) -> Any:
        search, X = self._queries(X)
        if self._has_classes:
            return self._classes_at(search.top_k(X, 1)[0][:, 0])
        if not sparse:
            _targets.require_room_for_labels(X.shape[0], self._n_labels, self._label_dtype)
        least = check_integer(self.min_labels, "min_labels", 0, self._n_labels)
        cells, shape = search.above(X, self._thresholds(), least), (X.shape[0], self._n_labels)
        if sparse:
            return _targets.label_pattern(*_targets.listed_cells(cells, *shape), shape[1])
        dense = np.zeros(shape, self._label_dtype)
        dense.put(cells, 1)
        return dense

    def _rank(self, X: Any, k: int) -> tuple[Array, Array]:
        search, X = self._queries(X)
        return search.top_k(X, k)

    def _contributions(self, X: Any, label: int) -> Any:
        search, X = self._queries(X)
        return search.contributions(checked_values(X, self.n_jobs), label)

    def predict_proba(self, X: Any) -> Array:
        """Each label's score: the product of the probabilities on its path.

        An SVM's probabilities are a sigmoid of its scores, and only roughly calibrated.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            0 for a label that the beam misses. For a target of classes, scaled so that each row
            sums to one.
        """
        search, X = self._queries(X)
        _targets.require_room_for_labels(X.shape[0], search.forest.n_labels, np.float64)
        scores = search.all_scores(X)
        return class_probabilities(scores) if self._has_classes else scores
