"""What every estimator does to its input, on top of scikit-learn's checks."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from javelina._core.sklearn_internals import Interval, StrOptions
from javelina._data.rows import Array, Matrix
from javelina._data.structure import checked_matrix, require_finite

FLOATS = (np.float64, np.float32)

# Building blocks of `_parameter_constraints`.
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
N_JOBS = [Interval(Integral, None, -1, closed="right"), COUNT, None]


def between(low: float | None, high: float | None, closed: str, kind: type = Real) -> Any:
    return Interval(kind, low, high, closed=closed)


def one_of(*names: str) -> Any:
    return StrOptions(set(names))


def require_fitted(estimator: Any) -> None:
    """scikit-learn's check builds the tags first, which shows in a one-row prediction."""
    if "n_features_in_" not in vars(estimator):
        check_is_fitted(estimator)


def check_features(
    estimator: Any, X: Any, *, reset: bool, dtypes: tuple[Any, ...] = FLOATS
) -> Matrix:
    """`X` as a finite C-ordered array or a checked CSR matrix, in place where it already is one.

    `reset=True` records the width and the column names; `reset=False` requires a fitted
    estimator and compares with them.
    """
    if not reset and "n_features_in_" not in vars(estimator):
        if "coef_" in vars(estimator):  # set by hand; scoring compares its width
            return check_matrix(X, "X", dtypes=dtypes, n_jobs=estimator.n_jobs, estimator=estimator)
        check_is_fitted(estimator, "n_features_in_")
    matrix = check_matrix(X, "X", dtypes=dtypes, n_jobs=estimator.n_jobs, estimator=estimator)
    is_matrix = isinstance(X, np.ndarray) or sp.issparse(X)
    has_no_names = is_matrix and "feature_names_in_" not in vars(estimator)
    if has_no_names and (reset or matrix.shape[1] == estimator.n_features_in_):
        estimator.n_features_in_ = matrix.shape[1]  # scikit-learn's way costs more than a row does
    else:
        named = X if hasattr(X, "shape") else matrix
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    return matrix


def check_matrix(
    X: Any,
    name: str,
    *,
    dtypes: tuple[Any, ...] = FLOATS,
    n_jobs: int | None = None,
    estimator: Any = None,
) -> Matrix:
    """`check_features` for a matrix that no estimator remembers."""
    _require_unmasked(X, name)
    is_plain = (isinstance(X, np.ndarray) or sp.issparse(X)) and X.dtype.kind in "biuf"
    if not (is_plain and X.ndim == 2 and min(X.shape) > 0):
        X = check_array(
            X,
            accept_sparse=True,
            dtype=list(dtypes),
            ensure_all_finite=False,
            input_name=name,
            estimator=estimator,
        )
    matrix = checked_matrix(X, name, dtypes, n_jobs)
    return np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix


def _require_unmasked(array: Any, name: str) -> None:
    """NumPy's conversions drop a mask, and expose whatever lies under it."""
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError(f"Input {name} has masked values; fill them or drop their rows.")


def require_non_negative(X: Matrix, estimator: Any) -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size and values.min() < 0:
        raise ValueError(
            f"Negative values in data passed to {type(estimator).__name__}: "
            f"X must hold counts, but has {values.min():g}."
        )


def require_target(y: Any, estimator: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def require_rows(array: Any, n_rows: int, name: str) -> None:
    if array.shape[0] != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows and {name} has {array.shape[0]}."
        )


def _check_vector(y: Any, n_rows: int, estimator: Any) -> Array:
    require_target(y, estimator)
    if sp.issparse(y):
        raise ValueError(
            "y must be a dense vector; sparse multilabel-indicator y is not supported."
        )
    _require_unmasked(y, "y")
    vector: Array = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    require_rows(vector, n_rows, "y")
    if vector.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if vector.dtype.kind == "O" and any(map(_is_missing, vector)):
        raise ValueError("Input y contains NaN or None; fill them or drop their rows.")
    return vector


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ == "NAType"  # pandas is not ours to import


def check_class_target(y: Any, n_rows: int, estimator: Any) -> Array:
    """One class a row, in the user's own values."""
    vector = _check_vector(y, n_rows, estimator)
    if vector.dtype.kind == "f":
        require_finite(np.ascontiguousarray(vector, np.float64), "y")
    if vector.dtype.kind not in "biuU":
        check_classification_targets(vector)
    return vector


def encode_classes(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them as int32."""
    if y.dtype.kind in "iu" and y.size > 1000 and int(y.max()) - int(y.min()) < 128:
        low = y.min()  # counting is many times faster than the sort in `unique`
        if int(y.max()) - int(low) == 1:
            return np.array([low, low + 1], y.dtype), (y - low).astype(np.int32, copy=False)
        offsets = (y - low).astype(np.intp, copy=False)
        present = np.bincount(offsets) > 0
        codes = (np.cumsum(present) - 1).astype(np.int32).take(offsets)
        return np.flatnonzero(present).astype(y.dtype) + low, codes
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y).astype(np.int32)


def require_two_classes(classes: Array, estimator: Any) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs at least two classes, "
            f"but y has only one class: {classes.tolist()[0]!r}."
        )


def check_real_target(y: Any, n_rows: int, estimator: Any) -> Array:
    """One finite float64 a row."""
    vector = np.ascontiguousarray(_check_vector(y, n_rows, estimator), np.float64)
    require_finite(vector, "y")
    return vector


def check_sample_weight(sample_weight: Any, n_rows: int) -> Array | None:
    """None, or one finite, non-negative float64 a row, not all zero. May be the caller's array."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    _require_unmasked(sample_weight, "sample_weight")
    if np.asarray(sample_weight).dtype.kind == "c":
        raise ValueError("Complex data not supported in sample_weight.")
    weights = np.ascontiguousarray(sample_weight, np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    require_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"Negative values in sample_weight, such as {weights.min():g}.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero number.")
    return weights


def draw_seed(random_state: Any) -> int:
    """One integer from which a fit derives all its randomness.

    None draws it from NumPy's global generator, as scikit-learn does.
    """
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
