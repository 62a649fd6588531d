"""Classification and regression by the training rows within a radius."""

import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from javelina._core.public import public
from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.neighbors._queries import RadiusSearch
from javelina.neighbors._targets import Classifier, Regressor, Supervised
from javelina.neighbors._votes import BLOCK_VOTES, Weighting, neighborhood_weights
from javelina.runtime.memory import require_result

_CONSTRAINTS = {**Supervised._parameter_constraints, **RadiusSearch._parameter_constraints}


def _outlier_labels(given: Any, classes: list[Array], counts: list[Array]) -> list[Any] | None:
    """One label for each output."""
    if given is None:
        return None
    if isinstance(given, str) and given == "most_frequent":
        return [names[count.argmax()] for names, count in zip(classes, counts, strict=True)]
    labels = [given] * len(classes) if np.isscalar(given) else list(given)
    if len(labels) != len(classes):
        raise ValueError(
            f"The length of outlier_label is {len(labels)}, but y has {len(classes)} output(s)."
        )
    for names, label in zip(classes, labels, strict=True):
        if np.ndim(label) > 0:
            raise TypeError(
                f"The outlier_label of classes {names} must be a scalar, got {label!r}."
            )
        is_mixed = isinstance(label, str) != isinstance(names[0], str)
        if (is_mixed and names.dtype != object) or (
            names.dtype.kind in "biu" and np.asarray(label).dtype.kind == "f"
        ):
            raise TypeError(
                f"The dtype of outlier_label {label!r} is inconsistent with classes {names} in y."
            )
    return labels


@public("javelina.neighbors")
@dataclass(eq=False, repr=False)
class RadiusNeighborsClassifier(Classifier, RadiusSearch):
    """A vote among the training rows within a radius. See `NearestNeighbors` for the search.

    Parameters
    ----------
    radius : float, default=1.0
        The boundary is included. By "inner_product" it is the least product.
    weights : "uniform", "distance" or callable, default="uniform"
        "distance" weighs a row by the inverse of its distance; if some neighbours are at zero,
        only they count. A callable gets an object array with each query's distances.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.
    outlier_label : label, list with one for each output, or "most_frequent", default=None
        The class of a query with no neighbour. With None such a query raises `ValueError`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,), or a list with one for each output
        The sorted classes. A tied vote goes to the first.
    outputs_2d_ : bool
        Whether `y` had several columns.
    outlier_label_ : list or None
        The outliers' class in each output.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_CONSTRAINTS,
        "outlier_label": [Real, str, "array-like", None],
    }

    radius: float = 1.0
    _: KW_ONLY
    weights: Weighting = "uniform"
    outlier_label: Any = None

    def _store_classes(self, classes: list[Array], codes: list[Array], n_earlier: int) -> None:
        counts = [
            np.bincount(output[n_earlier:], minlength=len(names))
            for names, output in zip(classes, codes, strict=True)
        ]
        if n_earlier:
            for output, (known, _) in enumerate(self._classes_and_codes()):
                earlier = require_array(self._counts[output], "counts", known.shape, (np.intp,))
                counts[output][np.searchsorted(classes[output], known)] += earlier
        super()._store_classes(classes, codes, n_earlier)
        self._counts: list[Array] = counts
        self.outlier_label_ = _outlier_labels(self.outlier_label, classes, counts)

    def _forget(self, rows: Array) -> None:
        super()._forget(rows)
        classes, codes = map(list, zip(*self._classes_and_codes(), strict=True))
        self._counts = [
            count - np.bincount(output[rows], minlength=len(count))
            for count, output in zip(self._counts, codes, strict=True)
        ]
        self.outlier_label_ = _outlier_labels(self.outlier_label, classes, self._counts)

    def _votes(self, X: Any) -> tuple[list[tuple[Array, Any, Any]], Array]:
        """Each output's classes, sparse votes and outlier label; and the outliers."""
        found = self._neighborhoods(X)
        n_queries = len(found.indptr) - 1
        outliers = np.flatnonzero(np.diff(found.indptr) == 0)
        if outliers.size and self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {outliers!r}. Use a larger radius, give an "
                "outlier_label, or leave them out."
            )
        weights = neighborhood_weights(found, self._weighting())
        labels = self.outlier_label_ or [None] * len(self._codes)
        outputs = []
        for (classes, codes), label in zip(self._classes_and_codes(), labels, strict=True):
            entries = weights, codes[found.rows], found.indptr
            votes = sp.csr_array(entries, shape=(n_queries, len(classes)))
            votes.check_format()  # `toarray` trusts the columns, and `classes_` can be edited.
            if outliers.size and not (classes == label).any():
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so predict_proba gives "
                    "an outlier 0 for every class.",
                    stacklevel=3,
                )
            outputs.append((classes, votes, label))
        return outputs, outliers

    def predict(self, X: Any) -> Array:
        """Predict for the rows `X`, or with None for each training row from the other ones."""
        outputs, outliers = self._votes(X)
        columns = []
        for classes, votes, label in outputs:
            step = max(1, BLOCK_VOTES // len(classes))
            blocks = (votes[at : at + step].toarray() for at in range(0, votes.shape[0], step))
            winners = np.concatenate([block.argmax(axis=1) for block in blocks])
            winners[outliers] = len(classes)
            columns.append((_with_label(classes, label) if outliers.size else classes)[winners])
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's part of the vote, as (n_queries, n_classes); a list for several outputs.

        An outlier's row is all zeros if its label is not among the classes.
        """
        outputs, outliers = self._votes(X)
        require_result(outputs[0][1].shape[0], sum(len(classes) + 2 for classes, *_ in outputs))
        tables = []
        for classes, votes, label in outputs:
            table = votes.toarray()
            if outliers.size:
                table[outliers] = classes == label
            sums = table.sum(axis=1, keepdims=True)
            tables.append(np.divide(table, sums, out=table, where=sums > 0))
        return tables if self.outputs_2d_ else tables[0]


def _with_label(classes: Array, label: Any) -> Array:
    """The classes and then `label`, in their dtype if it holds the label."""
    joined = np.append(classes, label)
    narrowed = joined.astype(classes.dtype)
    return narrowed if (narrowed == joined).all() else joined


@public("javelina.neighbors")
@dataclass(eq=False, repr=False)
class RadiusNeighborsRegressor(Regressor, RadiusSearch):
    """The mean target of the training rows within a radius. See `NearestNeighbors` for the search.

    The parameters are those of `RadiusNeighborsClassifier`, without `outlier_label`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _CONSTRAINTS

    radius: float = 1.0
    _: KW_ONLY
    weights: Weighting = "uniform"

    def predict(self, X: Any) -> Array:
        """Predict for the rows `X`, or with None for each training row from the other ones.

        A query with no neighbour gets NaN, with a warning.
        """
        found = self._neighborhoods(X)
        weights = neighborhood_weights(found, self._weighting())
        shape = len(found.indptr) - 1, len(self._targets)
        graph = sp.csr_array((weights, found.rows, found.indptr), shape=shape)
        sums = graph.sum(axis=1)
        if not sums.all():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=2,
            )
        with np.errstate(invalid="ignore"):
            means: Array = ((graph @ self._targets).T / sums).T
        return means
