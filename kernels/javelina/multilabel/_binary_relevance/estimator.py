"""Binary relevance: one binary classifier a label."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import scipy.sparse as sp
from sklearn.utils.metaestimators import available_if

from javelina._core.base import all_or_nothing
from javelina._core.division import ByRows, Division
from javelina._core.public import public
from javelina._core.validation import NON_NEGATIVE, one_of
from javelina._data.sparse_weights import Prune
from javelina.multilabel._binary_relevance.fitting import LabelModel
from javelina.multilabel._binary_relevance.prediction import linear_weights
from javelina.multilabel._binary_relevance.routing import routed_to_learner
from javelina.multilabel._binary_relevance.sharded import summarise_shards
from javelina.multilabel._columns import Columns
from javelina.multilabel._layout import layout_of
from javelina.multilabel._learners.composed import CalibratedAdapter
from javelina.multilabel._learners.protocol import MODEL_ATTRIBUTES, Adapter
from javelina.multilabel._learners.statistics import StatisticsAdapter
from javelina.multilabel._learners.stored import with_unknown_labels_last
from javelina.multilabel._tagger import RULES
from javelina.multilabel._targets import require_known
from javelina.runtime.parallel.shards import Shard, Shards


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class BinaryRelevance(LabelModel):
    """A multi-label classifier made of one binary classifier a label.

    Our naive Bayes models, `LinearSVC` and `LogisticRegression` fit all labels together, on the
    shared `X`. Any other classifier is cloned, and fitted in one task a label. So is a subclass of
    ours with its own `fit` or `partial_fit`. A vector of classes in place of `Y` is learned one
    class against the rest.

    Parameters
    ----------
    estimator : classifier, default=None
        None is `LinearSVC()`; nested parameters such as `estimator__C` work on it too. Our
        learners run on this estimator's `n_jobs`, not on their own.
    layout : {"auto", "dense", "sparse"}, default="auto"
        The form in which the learner gets `X`. "auto" keeps the given form, except that a large
        dense `X` with at most 20% nonzeros is made sparse for `LinearSVC` and
        `LogisticRegression`. It never makes a sparse `X` dense.
    threshold : float, array-like of shape (n_labels,), str or None, default=None
        A label is predicted when its probability is above this, or its decision function if the
        learner has no probabilities. None leaves the decision to the learner. These take effect
        without a new fit. "micro_f1" and "macro_f1" (or "tuned") maximise that measure in a
        stratified 3-fold cross-validation: the first by one threshold for all labels, the second
        by one for each.
    min_labels : int, default=0
        A row with fewer predicted labels gets its best other ones, up to this many. It takes
        effect without a new fit.
    prune : "auto" or float, default=None
        Drop small weights as each block of labels is fitted, and keep the rest as sparse float32.
        "auto" drops those that hardly move a score, at any scale of `X`; a number, those of smaller
        magnitude. It needs a linear learner.
    calibrate : bool, default=False
        Fit a sigmoid of each label's score in the folds that tune `threshold`. Any learner then
        has `predict_proba`, and the decision function is its log-odds. With `estimator=None`, the
        folds also choose the SVM's `C`.
    memory_limit : float, default=None
        Bytes of working memory beyond the inputs and the model. It bounds the labels that are
        fitted at once, the copies of `X`, and the blocks of prediction.
    random_state : int, RandomState or None, default=None
        Seeds the folds that tune `threshold`, and the learner if its own `random_state` is None.
    n_jobs : int, default=None
    verbose : int, default=0
        Show a progress bar over the labels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The columns of `Y`, or the classes of a vector.
    label_names_ : ndarray of shape (n_labels,)
        Only when `Y` has tag names or column names: strings, or integers other than 0, 1, 2, ….
    coef_ : ndarray or csr_array of shape (n_labels, n_features)
        Only for a linear learner. With `prune`, a float32 CSR copy that is made when it is read.
    intercept_ : ndarray of shape (n_labels,)
        Only for a linear learner.
    n_iter_ : ndarray of shape (n_labels,)
        Only for a linear learner that counts its iterations.
    thresholds_ : ndarray of shape (n_labels,)
        The thresholds in use, on the scale of `threshold`.
    layout_ : {"dense", "sparse"}
        The form in which the learner got `X`.
    estimator_ : classifier
        An unfitted copy of the learner.
    estimators_ : list of length n_labels
        Only for a learner that is fitted a label at a time: its fitted clones, with None for a
        label that was never present, always present or never known.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LabelModel._parameter_constraints,
        "layout": [one_of("auto", "dense", "sparse")],
        "calibrate": ["boolean"],
        "prune": [NON_NEGATIVE, one_of("auto"), None],
    }

    layout: str = "auto"
    prune: Prune | None = None
    calibrate: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse |= self.layout == "dense"
        return tags

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        # Format 1 stored the thresholds even where `threshold` gives them.
        if version < 2 and "thresholds_" in state:
            state["_n_labels"] = len(state.pop("thresholds_"))
            cutoffs = state.pop("_cutoffs")
            is_tuned = isinstance(state["threshold"], str) and cutoffs is not None
            state["_tuned"] = {RULES["tuned"]: cutoffs} if is_tuned else {}
        if version < 3 and "_state" in state:
            state["_state"] = with_unknown_labels_last(state)

    def _fresh_adapter(self) -> Adapter:
        adapter = super()._fresh_adapter()
        adapter = adapter if self.prune is None else adapter.pruning(self.prune)
        return CalibratedAdapter(adapter) if self.calibrate else adapter

    def _given_adapter(self) -> Adapter:
        adapter = super()._given_adapter()
        return CalibratedAdapter(adapter) if self.calibrate else adapter

    def _contributions(self, X: Any, label: int) -> Any:
        _, fitted, X = self._queries(X, by_blocks=False)
        sign, label = (2 * label - 1, 0) if len(self.classes_) > self._n_labels else (1, label)
        slope = fitted.state["sigmoids"][label, 0] if "sigmoids" in fitted.state else 1
        return sp.csr_array(X).multiply(linear_weights(self)[[label]] * (sign * slope))

    @available_if(lambda self: self._current_adapter().can_extend)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **metadata: Any
    ) -> Self:
        """Add a batch of rows, if the learner has `partial_fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like, sparse matrix or frame of shape (n_samples, n_labels)
            With the same columns in every batch. Lists of tag names may bring new tags, which
            get the next columns.
        classes : array-like of shape (n_classes,), default=None
            Only for a vector `y`: all classes that any batch may hold. By default, those of the
            first batch.
        sample_weight : array-like of shape (n_samples,), default=None
        **metadata
            As in `fit`.
        """
        if isinstance(self.threshold, str):
            raise ValueError(
                f"threshold={self.threshold!r} needs all rows at once: use fit, not partial_fit."
            )
        if self.prune is not None:
            raise ValueError(
                "prune drops weights that later batches need: use fit, not partial_fit."
            )
        sample_weight, metadata = routed_to_learner(self, "partial_fit", sample_weight, metadata)
        earlier = {name: vars(self)[name] for name in MODEL_ATTRIBUTES if name in vars(self)}
        adapter = self._fitted_adapter() if earlier else self._fresh_adapter()
        seen = self.classes_ if self._has_classes else None
        classes = seen if classes is None else classes
        data, columns = self._checked(adapter, X, y, sample_weight, classes, reset=not earlier)
        data.metadata = metadata
        if earlier:
            known = Columns(self._n_labels, vars(self).get("label_names_"), self._label_dtype, seen)
            columns = columns if columns.are_tags else known.matching(columns)
        else:
            require_known(len(data.labels.unknown_labels), data.labels.n_rows * columns.n_labels)
        self._adopt(adapter, adapter.extend(data, earlier), columns, layout_of(data.X))
        return self

    def __javelina_division__(self) -> Division:
        """Any fit but a sum over rows is made of tasks that need all rows."""
        if isinstance(self._given_adapter(), StatisticsAdapter) and not self._needs_folds:
            return ByRows(self._check_shard, self._fit_shards, is_random=False)
        return super().__javelina_division__()

    def _check_shard(self, X: Any, Y: Any, sample_weight: Any = None) -> Shard:
        data, columns = self._checked(self._fresh_adapter(), X, Y, sample_weight, reset=True)
        if columns.classes is not None:
            raise ValueError(
                "Rows that stay in several places need a label matrix. For a vector of classes, "
                "fit the learner itself."
            )
        return Shard(data.X, (data.labels, columns), data.weights)

    def _fit_shards(self, shards: Shards) -> None:
        adapter = cast(StatisticsAdapter, self._fresh_adapter())
        sums, columns, layout, n_unknown = summarise_shards(shards, adapter)
        require_known(n_unknown, shards.n_rows * columns.n_labels)
        self.n_features_in_ = shards.n_features
        self._adopt(adapter, adapter.model_of(sums, columns.n_labels), columns, layout)
