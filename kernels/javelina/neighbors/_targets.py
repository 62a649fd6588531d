"""Keeping and scoring the training rows' classes or values, for either kind of query."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from javelina._core import validation
from javelina._core.base import all_or_nothing
from javelina._data.classes import ClassCodes
from javelina._data.fitted import require_array
from javelina._data.rows import Array
from javelina.neighbors._base import StoredRows, can_grow
from javelina.neighbors._store import appended, overwritten
from javelina.neighbors._votes import Weighting


def _target_array(y: Any, estimator: Any) -> Array:
    validation.require_target(y, estimator)
    dense = y.toarray() if sp.issparse(y) else y
    # A mask stays, so that each output's check sees it.
    targets: Array = dense if isinstance(dense, np.ma.MaskedArray) else np.asarray(dense)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y must have one or more values a row, but its shape is {targets.shape}.")
    return targets


def outputs_of(targets: Array) -> Array:
    return targets.T if targets.ndim == 2 else targets[None]


def _joined_classes(classes: Array, others: Array) -> Array:
    if isinstance(classes[0], str | bytes) != isinstance(others[0], str | bytes):
        raise ValueError("Mix of label input types (string and number) in y and classes_.")
    return np.union1d(classes, others)


class Supervised(StoredRows):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StoredRows._parameter_constraints,
        "weights": [validation.one_of("uniform", "distance"), callable, None],
    }
    weights: Weighting

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _store_rows(self, X: Any, *, reset: bool = True) -> int:
        n_rows = super()._store_rows(X, reset=reset)
        self._weighting()
        return n_rows

    def _weighting(self) -> Weighting:
        metric = vars(self).get("effective_metric_", self.metric)
        if self.weights == "distance" and metric == "inner_product":
            raise ValueError(
                'weights="distance" needs distances, but an inner product grows with nearness. '
                "Pass a callable, which gets the products."
            )
        return self.weights

    def _score_predictions(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        raise NotImplementedError

    def _scored_weights(self, X: Any, sample_weight: Any) -> Any:
        """A removed row has no part in a leave-one-out score."""
        if X is not None or not self._selection.n_excluded:
            return sample_weight
        is_kept = ~np.isin(np.arange(self.n_samples_fit_), self._selection.excluded())
        weights = validation.check_sample_weight(sample_weight, len(is_kept))
        return is_kept * (1.0 if weights is None else weights)


class Classifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    _codes: Any  # Each output has the rows' positions among its classes.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows `X` and their classes `y`, which may have a column for each output."""
        outputs = self._outputs(y, self._store_rows(X))
        self._store_classes([one.classes for one in outputs], [one.codes for one in outputs], 0)
        return self

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows after the earlier ones, in amortised constant time a row.

        A new class in `y` joins `classes_`, at the cost of a pass over the earlier targets. So do
        those in `classes`, an array or a list with one for each output, even if no row has them.
        """
        is_first = "n_samples_fit_" not in vars(self)
        outputs = [output[:] for output in self._outputs(y, self._add_rows(X))]
        if is_first:
            earlier = [(output[:1], np.empty(0, np.int32)) for output in outputs]
        else:
            earlier = list(self._classes_and_codes())
        if len(earlier) != len(outputs):
            raise ValueError(f"y has {len(outputs)} outputs, but earlier had {len(earlier)}.")
        listed = outputs if classes is None else classes if len(outputs) > 1 else [classes]
        if len(listed) != len(outputs) or any(np.ndim(one) != 1 or not len(one) for one in listed):
            raise ValueError(f"classes must list the classes of each of {len(outputs)} output(s).")
        all_classes, all_codes = [], []
        for (known, codes), output, named in zip(earlier, outputs, listed, strict=True):
            joined = _joined_classes(known, output)
            if named is not output:
                checked = validation.check_class_target(named, len(named), self)
                joined = _joined_classes(joined, checked)
            is_same = len(joined) == len(known)
            kept = codes if is_same else np.searchsorted(joined, known).astype(np.int32)[codes]
            all_classes.append(joined)
            all_codes.append(appended(kept, np.searchsorted(joined, output).astype(np.int32)))
        self._store_classes(all_classes, all_codes, self.n_samples_fit_ - len(outputs[0]))
        return self

    def _outputs(self, y: Any, n_rows: int) -> list[ClassCodes]:
        if len(getattr(y, "shape", ())) == 1 and not sp.issparse(y):  # A column stays as it is.
            return [validation.check_classes(y, n_rows, self)]
        targets = _target_array(y, self)
        if targets.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        return [validation.check_classes(output, n_rows, self) for output in outputs_of(targets)]

    def _store_classes(self, classes: list[Array], codes: list[Array], n_earlier: int) -> None:
        """The first `n_earlier` rows' classes were stored before."""
        self.outputs_2d_ = len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        self._codes = codes
        self._n_classes = [len(names) for names in classes]

    def _check_private_arrays(self) -> None:
        super()._check_private_arrays()
        if "_codes" not in vars(self):
            return
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        self._n_classes = vars(self).get("_n_classes") or [len(names) for names in classes]
        for codes, count in zip(self._codes, self._n_classes, strict=True):
            require_array(codes, "the rows' classes", (self.n_samples_fit_,), below=count)

    def _erased(self, removed: Array) -> dict[str, Any]:
        return super()._erased(removed) | {"_codes": [overwritten(y, removed) for y in self._codes]}

    def _training_targets(self) -> Array:
        y = np.column_stack([classes[codes] for classes, codes in self._classes_and_codes()])
        return y if self.outputs_2d_ else y[:, 0]

    def _classes_and_codes(self) -> Iterable[tuple[Array, Array]]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return [
            (require_array(names, "classes_", (count,)), codes)
            for names, count, codes in zip(classes, self._n_classes, self._codes, strict=True)
        ]

    def _score_predictions(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        """A row is right if all its outputs are. `accuracy_score` refuses some such targets."""
        truths, guesses = outputs_of(_target_array(y, self)), outputs_of(predicted)
        if truths.shape != guesses.shape:
            raise ValueError(f"y has shape {truths.T.shape}, but {predicted.shape} is predicted.")
        for truth in truths:
            validation.check_class_target(truth, len(predicted), self)
        if isinstance(truths.flat[0], str) != isinstance(guesses.flat[0], str):
            raise ValueError("Mix of label input types (string and number) in y and classes_.")
        weights = validation.check_sample_weight(sample_weight, len(predicted))
        return float(np.average((truths == guesses).all(axis=0), weights=weights))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The proportion of rows with every output right. `X` may be None, as in `predict`."""
        return self._score_predictions(y, self.predict(X), self._scored_weights(X, sample_weight))


class Regressor(RegressorMixin, Supervised):  # type: ignore[misc]
    def _check_private_arrays(self) -> None:
        super()._check_private_arrays()
        if "_targets" in vars(self):
            shape = self.n_samples_fit_, *self._targets.shape[1:2]
            require_array(self._targets, "the targets", shape, (np.float64, np.float32))

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows `X` and their targets `y`, which may have a column for each output."""
        self._targets = self._checked_targets(y, self._store_rows(X))
        return self

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows and targets after the earlier ones, in amortised constant time a row."""
        is_first = "n_samples_fit_" not in vars(self)
        targets = self._checked_targets(y, self._add_rows(X))
        if not is_first and targets.shape[1:] != self._targets.shape[1:]:
            raise ValueError(f"y has shape {targets.shape}, but earlier {self._targets.shape}.")
        self._targets = targets if is_first else appended(self._targets, targets)
        return self

    def _erased(self, removed: Array) -> dict[str, Any]:
        return super()._erased(removed) | {"_targets": overwritten(self._targets, removed)}

    def _training_targets(self) -> Array:
        return self._targets

    def _checked_targets(self, y: Any, n_rows: int) -> Array:
        targets = _target_array(y, self)
        outputs = [
            validation.check_real_target(output, n_rows, self) for output in outputs_of(targets)
        ]
        return np.column_stack(outputs).reshape(targets.shape)

    def _score_predictions(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        truth = self._checked_targets(y, len(predicted))
        return float(r2_score(truth, predicted, sample_weight=sample_weight))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs. `X` may be None, as in `predict`."""
        return self._score_predictions(y, self.predict(X), self._scored_weights(X, sample_weight))
