"""What fitted linear models share: prediction, from dense or sparse weights."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from javelina._core.base import Estimator
from javelina._core.validation import check_query
from javelina._data.class_scores import winners
from javelina._data.fitted import misfit, named_classes, require_array
from javelina._data.frames import checked_values
from javelina._data.rows import Array, Csr, Matrix, entry, span
from javelina._data.scores import linear_scores, linear_scores_kernel
from javelina._data.structure import checked_csr
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import require_result

_MOST_CANCELLED = 1e3  # Float32 then leaves a score four digits.
_CSR_TYPES = (sp.csr_matrix, sp.csr_array)
_FEW_PRODUCTS = 20_000  # Beside more, the general path's fixed cost hardly shows.
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def dense_coef(coef: Any) -> Array:
    """`coef_` as an array, whether or not it has been sparsified."""
    if not sp.issparse(coef):
        return np.asarray(coef)
    return np.asarray(checked_csr(coef, "coef_", coef.dtype).toarray())


def in_precision_of(
    X: Matrix, coef: Array, intercept: Array, unit: float = 1.0
) -> tuple[Array, Array]:
    """Float32 weights for float32 rows, unless their rounding would show beside `unit`.

    It shows when a score is a small difference of large terms, as on columns far from zero, and
    when the features' part is lost beside the intercept.
    """
    if X.dtype != np.float32:
        return coef, intercept
    sizes, offset = np.abs(coef), np.abs(intercept).max()
    terms = (abs(X[:: X.shape[0] // 8 + 1]) @ sizes.T).max()  # type: ignore[arg-type]
    is_lost = terms + offset > _MOST_CANCELLED * unit or offset > _MOST_CANCELLED * terms > 0
    if is_lost or sizes.max() > _LARGEST_FLOAT32:
        return coef, intercept
    return coef.astype(np.float32), intercept.astype(np.float32)


def _require_real(array: Array, name: str) -> None:
    if array.dtype.kind not in "biuf":  # A frame of mixed columns gives objects.
        raise misfit(name, f"has dtype {array.dtype}, and must hold real numbers")


@kernel
def _scores_if_sound(X: Csr, coef: Array, intercept: Array, out: Array) -> bool:
    """Sound rows have finite values, in ascending columns that exist."""
    is_sound = X.indptr[0] == 0 and len(X.indices) == len(X.data)
    for row in range(len(out)):
        is_sound &= X.indptr[row] <= X.indptr[row + 1] <= len(X.data)
        (start, stop), last = span(X, row), -1
        for at in range(start, stop if is_sound else start):
            column, value = entry(X, start, at)
            is_sound &= (last < column) & (column < X.shape[1]) & (value - value == 0)
            last = column
    if is_sound:
        linear_scores_kernel(X, coef, intercept, 0, len(out), out)
    return bool(is_sound)


def _quick_scores(model: Any, X: Any) -> Array | None:
    """Those of a few plain CSR rows. The general path takes all others, and names any fault."""
    state, data, indices, indptr = vars(model), X.data, X.indices, X.indptr
    coef = np.array(state.get("coef_"), copy=None, order="C", ndmin=2)
    intercept = np.array(state.get("intercept_"), ndmin=1)
    shape = len(indptr) - 1, state.get("n_features_in_")
    is_plain = data.dtype == coef.dtype == intercept.dtype == float
    is_plain &= indices.dtype == indptr.dtype == np.int32
    is_plain &= (data.strides, indices.strides, indptr.strides) == ((8,), (4,), (4,))
    fits = X.shape == shape and coef.shape == (*intercept.shape, shape[1])
    # With more entries than columns, the general path may pack the weights, which changes rounding.
    is_few = (shape[0] + data.size) * len(coef) < _FEW_PRODUCTS
    is_few &= len(coef) == 1 or data.size < X.shape[-1]
    if not (is_plain and fits and is_few and shape[0]) or "feature_names_in_" in state:
        return None
    rows, out = Csr(data, indices, indptr, X.shape), np.empty((shape[0], len(coef)))
    return out if _scores_if_sound(rows, coef, intercept, out) else None


def model_scores(model: Any, X: Any, copies: int = 0) -> Array:
    """(rows, outputs), if there is room for so many float64 arrays of rows × classes."""
    if type(X) in _CSR_TYPES and (scores := _quick_scores(model, X)) is not None:
        return scores
    X, coef, intercept, n_jobs = check_query(model, X), model.coef_, model.intercept_, model.n_jobs
    require_result(X.shape[0], np.size(vars(model).get("classes_", ())), 8 * copies)
    coef = coef if np.ndim(coef) == 2 else np.asarray(coef)[np.newaxis]
    if not isinstance(intercept, np.ndarray):  # Users set it to a number.
        intercept = np.full(np.shape(coef)[:1], intercept, np.float64)
    _require_real(intercept, "intercept_")
    if not sp.issparse(coef):
        _require_real(np.asarray(coef), "coef_")
        return linear_scores(X, coef, intercept, n_jobs)
    coef = checked_csr(coef, "coef_", np.promote_types(X.dtype, coef.dtype), n_jobs)
    X = checked_values(X, n_jobs)
    require_array(intercept, "intercept_", coef.shape[:1])
    if coef.shape[1] != X.shape[1]:
        raise ValueError(f"coef_ has {coef.shape[1]} features, but X has {X.shape[1]}.")
    require_result(X.shape[0], coef.shape[0], 24)  # The product is held in two forms.
    if isinstance(X, np.ndarray):  # SciPy would copy all of X.
        used = np.unique(coef.indices)
        products = X[:, used] @ coef[:, used].T
    else:
        products = (X @ coef.T).toarray()
    return np.ascontiguousarray(products + intercept, coef.dtype)


class SparseCoefMixin:
    """`sparsify` and `densify`, for an estimator that predicts through `model_scores`."""

    coef_: Any

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller when most weights are zero."""
        check_is_fitted(self, "coef_")
        if not sp.issparse(self.coef_):
            self.coef_ = sp.csr_matrix(np.atleast_2d(self.coef_))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._shaped(dense_coef(self.coef_))
        return self

    def _shaped(self, coef: Array) -> Array:
        return coef if isinstance(self, ClassifierMixin) else coef.ravel()


class LinearClassifier(SparseCoefMixin, ClassifierMixin, Estimator):  # type: ignore[misc]
    """Predicts from `coef_` (one row for two classes, else one a class) and `intercept_`."""

    intercept_: Array
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """Each row's scores, as an array of shape (n_samples, n_classes).

        For two classes its shape is (n_samples,), and a positive score stands for `classes_[1]`.
        """
        return self._scores(X)

    def _scores(self, X: Any, copies: int = 0) -> Array:
        scores = model_scores(self, X, copies)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Each row's class, as an array of shape (n_samples,)."""
        numbers = winners(self.decision_function(X), self.n_jobs)
        return named_classes(self.classes_, numbers, max(self.coef_.shape[0], 2))
