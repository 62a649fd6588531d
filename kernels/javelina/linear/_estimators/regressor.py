"""What the exact regressors share. Each is a dataclass, which spares it a constructor."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin

from javelina._core import validation
from javelina._core.validation import NON_NEGATIVE, POSITIVE, check_query
from javelina._data.frames import Columns, checked_values
from javelina._data.rows import Array
from javelina.linear._estimators.base import ExactModel
from javelina.linear._exact.least_squares.moments import Samples, samples_of
from javelina.linear._model import in_precision_of, model_scores
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads

_FLAGS = "copy_X", "positive", "store_cv_results", "alpha_per_target"
_SMALL = 8192  # No BLAS divides a product of so few entries among threads.


def repeatable_blas(samples: Samples, by_moments: bool = False) -> AbstractContextManager[None]:
    """BLAS on one thread, so that its sums have one order. It takes no part in making moments."""
    n_rows, width = len(samples.rows), samples.X.shape[1] + samples.Y.shape[1]
    size = 2 * width**2 if by_moments and n_rows > width else n_rows * width
    return blas_threads(1) if size > _SMALL else nullcontext()


class ExactRegressor(RegressorMixin, ExactModel):  # type: ignore[misc]
    _takes_several_targets: ClassVar[bool] = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactModel._parameter_constraints,
        **{name: ["boolean"] for name in _FLAGS},
        **{name: [NON_NEGATIVE] for name in ("alpha", "epsilon")},
        **{name: [POSITIVE] for name in ("C", "intercept_scaling", "eps")},
        "cv": ["cv_object"],
    }
    intercept_: Any

    def predict(self, X: Any) -> Array:
        """Each row's prediction, of shape (n_samples,) or (n_samples, n_targets)."""
        scores = model_scores(self, X)
        return scores if np.ndim(self.coef_) == 2 else scores[:, 0]

    def _check_training_set(
        self, X: Any, y: Any, sample_weight: Any, sums_squares: bool = True
    ) -> tuple[Samples, bool]:
        """Also whether `y` is a matrix. A solver that `sums_squares` of `X` finds NaN by itself."""
        X = check_query(self, X, reset=True)
        ready = (
            X.ready if isinstance(X, Columns) and sums_squares and sample_weight is None else None
        )
        X = checked_values(X, self.n_jobs) if ready is None else ready
        y = y if y is None or hasattr(y, "ndim") else np.asarray(y)
        is_matrix = self._takes_several_targets and np.ndim(y) == 2 and not sp.issparse(y)
        if is_matrix:
            Y: Any = validation.check_matrix(y, "y", dtypes=(np.float64,), n_jobs=self.n_jobs)
            validation.require_rows(Y, X.shape[0], "y")
        else:
            Y = validation.check_real_target(y, X.shape[0], self)[:, np.newaxis]
        task = f"Fitting {Y.shape[1]:,} targets to {X.shape[1]:,} features"
        require_memory(16 * Y.shape[1] * X.shape[1], task, "Drop rare features.")
        weights = validation.check_sample_weight(sample_weight, len(Y))
        return samples_of(X, Y, weights, bool(self.fit_intercept)), is_matrix

    def _score_unit(self, Y: Array) -> float:
        """The size of a change in the scores that matters."""
        return float(np.ptp(Y[:: len(Y) // 256 + 1], axis=0).min())

    def _store(
        self, samples: Samples | None, coef: Array, intercept: Array, is_matrix: bool
    ) -> None:
        """From (targets, features) and (targets,), in scikit-learn's shapes and dtypes."""
        if samples is not None and samples.X.dtype == np.float32:
            unit = self._score_unit(samples.Y)
            coef, intercept = in_precision_of(samples.X, coef, intercept, unit)
        self.coef_ = coef if len(coef) > 1 else coef[0]
        self.intercept_ = (intercept if is_matrix else intercept[0]) if self.fit_intercept else 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_targets
        return tags
