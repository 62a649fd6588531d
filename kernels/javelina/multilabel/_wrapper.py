"""What the estimators that wrap a binary learner share: its default, the tags and the input."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from javelina._core import validation
from javelina._core.base import MetaEstimator
from javelina._core.seeds import seeded, unset_seeds
from javelina._core.sklearn_internals import HasMethods
from javelina._data import frames
from javelina._data.rows import Matrix
from javelina._data.structure import checked_csr
from javelina.linear._estimators import LinearSVC
from javelina.multilabel._columns import Columns
from javelina.multilabel._learners.choice import adapter_for
from javelina.multilabel._learners.protocol import Adapter
from javelina.multilabel._targets import MultiLabelMixin


def learners_matrix(adapter: Adapter, X: Any) -> Matrix:
    """`check_matrix`, with NaN let through to a learner that takes it as a missing value."""
    if not adapter.takes_nan:
        return validation.check_matrix(X, "X")
    if sp.issparse(X):
        X = checked_csr(X, "X", X.dtype if X.dtype in validation.FLOATS else validation.FLOATS[0])
    options = {"dtype": list(validation.FLOATS), "order": "C", "ensure_all_finite": "allow-nan"}
    checked: Matrix = check_array(X, accept_sparse="csr", input_name="X", **options)
    return checked


@dataclass(repr=False, eq=False)
class LearnerWrapper(MultiLabelMixin, MetaEstimator):
    """Its target is a matrix of labels, or a vector of classes that stands for one."""

    estimator: Any = None
    _: KW_ONLY
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    _has_classes = False  # It is set if the target was a vector.
    _require_fitted = validation.require_fitted

    _default_estimator: ClassVar[Any] = LinearSVC
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "random_state": ["random_state"],
        "n_jobs": validation.N_JOBS,
        "verbose": ["verbose"],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = tags.target_tags.single_output = True
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner, own = get_tags(self.estimator), tags.input_tags
            own.sparse, own.pairwise = inner.input_tags.sparse, inner.input_tags.pairwise
            own.positive_only = inner.input_tags.positive_only
            own.allow_nan = adapter_for(self.estimator).takes_nan
            tags.classifier_tags.poor_score = getattr(inner.classifier_tags, "poor_score", False)
        return tags

    def _given_adapter(self) -> Adapter:
        """Of the learner that `fit` would clone. Only to be asked what that learner can do."""
        return adapter_for(self._default_estimator() if self.estimator is None else self.estimator)

    def _fresh_adapter(self) -> Adapter:
        learner = self._default_estimator() if self.estimator is None else clone(self.estimator)
        if hasattr(learner, "__sklearn_tags__") and is_regressor(learner):
            raise ValueError(f"estimator must be a classifier, not {type(learner).__name__}.")
        if self.random_state is not None and getattr(learner, "random_state", 0) is None:
            learner.random_state = validation.draw_seed(self.random_state)
        return adapter_for(seeded(learner, partial(validation.draw_seed, self.random_state)))

    def _is_random(self) -> bool:
        """Whether processes that share an unseeded fit must agree on a seed."""
        return bool(unset_seeds(self._given_adapter().learner))

    def _keep_columns(self, learner: Any, columns: Columns) -> None:
        self.estimator_ = learner
        self._has_classes = columns.classes is not None
        self._keep_labels(columns.n_labels, columns.names, columns.classes)

    def _features(self, adapter: Adapter, X: Any, *, reset: bool) -> Matrix:
        if not adapter.takes_nan:
            return validation.check_features(self, X, reset=reset)
        matrix = learners_matrix(adapter, X)
        validate_data(
            self, X if hasattr(X, "shape") else matrix, reset=reset, skip_check_array=True
        )
        return matrix

    def _query_blocks(self, adapter: Adapter, X: Any) -> Any:
        """For a caller that only reads `X` by blocks, a large table is left where it lies."""
        if adapter.takes_nan:
            return self._features(adapter, X, reset=False)
        X = validation.check_query(self, X)
        is_left = isinstance(X, frames.Columns) and X.shape[0] > 1
        return X if is_left else frames.checked_values(X, self.n_jobs)
