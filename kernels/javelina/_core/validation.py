"""What every estimator does to its input, on top of scikit-learn's checks."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from javelina._core.sklearn_internals import Interval, StrOptions
from javelina._data.classes import MISSING, ClassCodes, encode_classes, is_missing
from javelina._data.frames import Columns, checked_values, column_names, dense_input, is_from
from javelina._data.rows import Array, Matrix
from javelina._data.structure import checked_csr, checked_matrix, require_finite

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
    return checked_values(check_query(estimator, X, reset=reset, dtypes=dtypes), estimator.n_jobs)


def check_query(
    estimator: Any, X: Any, *, reset: bool = False, dtypes: tuple[Any, ...] = FLOATS
) -> Matrix | Columns:
    """`check_features` without `checked_values`, for a prediction that reads `X` only once."""
    state = vars(estimator)
    if not (reset or "n_features_in_" in state or "coef_" in state):
        check_is_fitted(estimator, "n_features_in_")
    _require_unmasked(X, "X")
    matrix: Matrix | Columns
    is_sparse = not isinstance(X, np.ndarray) and sp.issparse(X)
    if is_sparse and X.dtype in dtypes and min(X.shape) > 0 and X.ndim == 2:
        matrix = checked_csr(X, "X", X.dtype, estimator.n_jobs)
    elif not isinstance(matrix := X if is_sparse else dense_input(X, dtypes), Columns):
        options = {"dtypes": dtypes, "n_jobs": estimator.n_jobs, "estimator": estimator}
        try:
            matrix = check_matrix(matrix, "X", **options)
        except ValueError as error:
            text = [at for at in getattr(X, "columns", ()) if np.asarray(X[at]).dtype.kind in "OU"]
            if text and "could not convert" in str(error):
                raise ValueError(f"The columns {text} of X are not numeric: {error}") from error
            raise
    if reset or "n_features_in_" in state:  # Otherwise `coef_` was set by hand.
        names = [] if is_sparse or isinstance(X, np.ndarray | list) else column_names(X)
        _check_columns(estimator, X if hasattr(X, "shape") else matrix, names, reset)
    return matrix


def _check_columns(estimator: Any, X: Any, names: list[str] | None, reset: bool) -> None:
    """scikit-learn's check costs more than a row does, so it only sees what may be wrong."""
    state = vars(estimator)
    known = np.asarray(state["feature_names_in_"]).tolist() if "feature_names_in_" in state else []
    if reset and names is not None:
        estimator.n_features_in_ = X.shape[1]
        state.pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, object)
    elif reset or names != known or X.shape[1] != state["n_features_in_"]:
        validate_data(estimator, X, reset=reset, skip_check_array=True)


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
        types = X.dtypes if is_from("pandas", "DataFrame", X) else [getattr(X, "dtype", None)]
        if any(getattr(dtype, "kind", "") in ("m", "M") for dtype in types):  # NaT would be -2**63.
            raise ValueError(f"Input {name} holds dates or durations; convert them to numbers.")
        X = check_array(
            X,
            accept_sparse=True,
            dtype=list(dtypes),
            ensure_all_finite=False,
            input_name=name,
            estimator=estimator,
        )
    return checked_matrix(X, name, dtypes, n_jobs)


def _require_unmasked(array: Any, name: str) -> None:
    """NumPy's conversions drop a mask, and expose whatever lies under it."""
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError(f"Input {name} has masked values; fill them or drop their rows.")


def require_non_negative(X: Matrix, estimator: Any, rule: str = "X must hold counts") -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size and values.min() < 0:
        raise ValueError(
            f"Negative values in data passed to {type(estimator).__name__}: "
            f"{rule}, but one is {values.min():g}."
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


def _check_vector(y: Any, n_rows: int, estimator: Any) -> Any:
    """A NumPy or pandas array of one value a row."""
    require_target(y, estimator)
    if sp.issparse(y):
        raise ValueError(
            "y must be a dense vector; sparse multilabel-indicator y is not supported."
        )
    _require_unmasked(y, "y")
    if is_from("pandas", "Series", y) and y.dtype.kind in "OU" and y.dtype != object:
        y = y.array  # It numbers its strings or categories without making an object for each row.
    else:
        # scikit-learn takes nullable numbers as floats, so that a missing one is NaN.
        is_plain = is_from("pandas", "Series", y) and isinstance(y.dtype, np.dtype)
        y = y.to_numpy() if is_plain or is_from("polars", "Series", y) else y
        y = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    require_rows(y, n_rows, "y")
    return y


def check_classes(y: Any, n_rows: int, estimator: Any) -> ClassCodes:
    """One class a row, encoded. Only the distinct values need checking."""
    classes, codes = encode_classes(_check_vector(y, n_rows, estimator), estimator.n_jobs)
    kind = classes.dtype.kind
    if kind == "f":
        require_finite(classes.astype(np.float64), "y")
    is_discrete = kind == "O" or (kind == "f" and not (classes % 1).any())
    if kind not in "biuU" and (not is_discrete or 2 * len(classes) > n_rows > 20):
        check_classification_targets(classes[codes])  # It raises, or warns of so many classes.
    return ClassCodes(classes, codes)


def check_class_target(y: Any, n_rows: int, estimator: Any) -> Array:
    """One class a row, in the user's own values."""
    return np.asarray(check_classes(y, n_rows, estimator)[:])


def require_two_classes(classes: Array, estimator: Any) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs at least two classes, "
            f"but y has only one class: {classes.tolist()[0]!r}."
        )


def check_real_target(y: Any, n_rows: int, estimator: Any) -> Array:
    """One finite float64 a row."""
    vector = np.asarray(_check_vector(y, n_rows, estimator))
    if vector.dtype == object and any(map(is_missing, vector)):
        raise ValueError(MISSING)
    vector = np.ascontiguousarray(vector, np.float64)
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
