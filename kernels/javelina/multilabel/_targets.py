"""What every multi-label estimator does to its target, and the tags that they share."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from javelina._core.validation import check_sample_weight, require_rows, require_target
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array
from javelina.multilabel._tags import are_tags, fitted_names, padded, tag_matrix
from javelina.runtime.memory import require_memory


class MultiLabelMixin(ClassifierMixin):  # type: ignore[misc]
    """A classifier whose target is a matrix of zeros and ones. List it before `Estimator`."""

    __metadata_request__predict: ClassVar[dict[str, bool]] = {"names": True}
    _searches_for_top_k = False  # If it does, no rows × labels array need be made.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = False
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        tags.target_tags.two_d_labels = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows whose known labels are all predicted rightly.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like, sparse matrix or frame of shape (n_samples, n_labels)
            A row with no known label is left out.
        sample_weight : array-like of shape (n_samples,), default=None
        """
        is_sparse = self._searches_for_top_k and not getattr(self, "_has_classes", False)
        predicted = self.predict(X, sparse=True) if is_sparse else self.predict(X)
        if predicted.ndim == 1:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        truth = check_held_out_labels(y, predicted.shape[0], self)
        if (width := predicted.shape[1]) > truth.n_labels:
            raise ValueError(f"Y has {truth.n_labels} labels, but the model was fitted to {width}.")
        differs = padded(sp.csr_array(predicted != 0), truth.n_labels) != positive_pattern(truth)
        n_wrong = (differs > unknown_pattern(truth)).sum(axis=1)
        counted = np.diff(truth.unknown_offsets) < truth.n_labels
        weights = check_sample_weight(sample_weight, predicted.shape[0])
        weights = counted if weights is None else counted * weights
        return float(np.average(n_wrong == 0, weights=weights))

    def _keep_labels(self, count: int, names: Array | None, classes: Array | None = None) -> None:
        self.classes_ = np.arange(count) if classes is None else classes
        self.__dict__.pop("label_names_", None)
        if names is not None:
            self.label_names_ = names

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "partial_fit":
                return object.__getattribute__(self, name)  # This raises its own error again.
            raise AttributeError(
                f"This {type(self).__name__} has no attribute 'partial_fit'. To learn in batches, "
                "use BinaryRelevance(SGDClassifier()) or BinaryRelevance(MultinomialNB())."
            )


def label_pattern(
    offsets: Array, listed: Array, n_labels: int, dtype: Any = np.int8, *, copy: bool = False
) -> Any:
    """A CSR array with a one for each listed label."""
    size = (8 + 8 * copy) * (len(offsets) + len(listed))  # SciPy gives both arrays one dtype.
    require_memory(size, "A sparse matrix of the labels", "Use fewer rows.")
    entries = np.ones(len(listed), dtype), listed, offsets
    return sp.csr_array(entries, shape=(len(offsets) - 1, n_labels), copy=copy)


def listed_cells(cells: Array, n_rows: int, n_labels: int) -> tuple[Array, Array]:
    """Each row's offset and labels, from distinct places in a flat array of rows × labels."""
    rows, labels = np.divmod(np.sort(cells), n_labels)
    return rows.searchsorted(np.arange(n_rows + 1)), labels.astype(np.int32)


def positive_pattern(labels: LabelSets) -> Any:
    """A CSR array with a one for each positive label."""
    return label_pattern(
        labels.positive_offsets, labels.positive_labels, labels.n_labels, copy=True
    )


def unknown_pattern(labels: LabelSets) -> Any:
    return label_pattern(labels.unknown_offsets, labels.unknown_labels, labels.n_labels, copy=True)


def rows_by_label(labels: LabelSets, rows: Array | None = None) -> tuple[list[Array], list[Array]]:
    """Each label's positive rows and its unknown ones, as places among `rows` (None for all)."""

    def split(pattern: Any) -> list[Array]:
        columns = (pattern if rows is None else pattern[rows]).tocsc()
        return np.split(columns.indices.astype(np.int64), columns.indptr[1:-1])

    return split(positive_pattern(labels)), split(unknown_pattern(labels))


def label_dtype(Y: Any) -> str:
    dtype = getattr(Y, "dtype", None)
    return dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else "int64"


def as_array(Y: Any, name: str) -> Array:
    try:
        return np.asarray(Y)
    except ValueError as error:
        raise ValueError(
            f"The rows of {name} differ in length. Lists of tags must hold strings; turn others "
            "into a matrix with scikit-learn's MultiLabelBinarizer."
        ) from error


def plain_label_matrix(Y: Any, name: str = "Y", known: Any = ()) -> tuple[Any, Array | None]:
    """A frame, a masked array, nested lists or tags as a numeric matrix, and the columns' names.

    Missing and masked entries become NaN. Arrays and sparse matrices come back as they are.
    """
    if sp.issparse(Y):
        return Y, None
    if are_tags(Y):
        return tag_matrix(Y, known, name)
    columns = list(getattr(Y, "columns", ()))
    names = np.array(columns, object) if _has_names(columns) else None
    if columns and hasattr(Y, "iloc"):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in Y.dtypes):
            Y = Y.to_numpy(np.result_type(*Y.dtypes, bool))
        else:  # Nullable, sparse and categorical columns have no NumPy dtype.
            Y = Y.astype(object).to_numpy(na_value=np.nan)
    if isinstance(Y, np.ma.MaskedArray):
        Y = np.ma.filled(Y.astype(np.float64), np.nan)
    Y = as_array(Y, name)
    if Y.dtype.kind == "O":
        try:
            Y = Y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold 0, 1, or NaN for unknown: {error}.") from error
    return Y, names


def _has_names(columns: list[Any]) -> bool:
    """A frame that was made without names numbers its columns."""
    is_plain = all(isinstance(column, str | Integral) for column in columns)
    return is_plain and columns != list(range(len(columns)))


def check_label_matrix(Y: Any, n_rows: int, estimator: Any) -> tuple[LabelSets, Array | None]:
    """`Y` as label sets, and the labels' names if it is a frame with named columns."""
    labels, names = check_label_shard(Y, n_rows, estimator)
    require_known(len(labels.unknown_labels), n_rows * labels.n_labels)
    return labels, names


def check_label_shard(
    Y: Any, n_rows: int, estimator: Any, known: Any = ()
) -> tuple[LabelSets, Array | None]:
    """As `check_label_matrix`, for some of the rows: all their labels may be unknown."""
    require_target(Y, estimator)
    Y, names = plain_label_matrix(Y, known=known)
    if Y.ndim != 2:
        raise ValueError(
            f"Y must be a matrix of rows × labels, but its shape is {Y.shape}. Reshape a single "
            "label with Y.reshape(-1, 1); give tags as a list of strings for each row."
        )
    require_rows(Y, n_rows, "Y")
    if Y.shape[1] == 0:
        raise ValueError(f"Y must have at least one label, but its shape is {Y.shape}.")
    return label_sets(Y, label_names=names, n_jobs=getattr(estimator, "n_jobs", None)), names


def require_room_for_labels(n_rows: int, n_labels: int, dtype: Any) -> None:
    require_memory(
        n_rows * n_labels * np.dtype(dtype).itemsize,
        f"A result of {n_rows:,} rows × {n_labels:,} labels",
        "Use predict_top_k or predict(X, sparse=True), or pass fewer rows.",
    )


def require_known(n_unknown: int, n_entries: int) -> None:
    if n_unknown == n_entries:
        raise ValueError("Input Y contains NaN only: no label of any row is known.")


def check_held_out_labels(Y: Any, n_rows: int, estimator: Any) -> LabelSets:
    """`Y` on the fitted columns, and then those of unseen tags. Raises if it has others."""
    if are_tags(Y):
        return check_label_shard(Y, n_rows, estimator, fitted_names(estimator))[0]
    truth, _ = check_label_matrix(Y, n_rows, estimator)
    n_labels = truth.n_labels
    fitted = len(getattr(estimator, "classes_", range(n_labels)))
    if fitted != n_labels and (n_labels, fitted) != (1, 2):  # A lone label may be two classes.
        raise ValueError(f"Y has {n_labels} labels, but the model was fitted to {fitted}.")
    names = list(getattr(estimator, "label_names_", range(n_labels)))
    columns = list(getattr(Y, "columns", names))
    is_reordered = set(columns) == set(names)
    if columns != names and (is_reordered or (_has_names(columns) and _has_names(names))):
        fault = "has them in another order" if is_reordered else "has other names"
        raise ValueError(
            f"Y must have the fitted columns (label_names_, if named), but it {fault}."
        )
    return truth
