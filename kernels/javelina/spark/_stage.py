"""Our estimators as stages of `pyspark.ml`, whose camel-case names they follow."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from pyspark import ml
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters, shared
from pyspark.ml.util import MLReadable, MLWritable
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from javelina._core.base import MetaEstimator
from javelina._core.public import public
from javelina.spark._apply import Output, with_outputs
from javelina.spark._fit import MAX_BYTES, fit
from javelina.spark._pyspark_internals import restore_uid
from javelina.spark._stage_files import StageReader, StageWriter


def _setter(name: str) -> Callable[[Any, str], Any]:
    def set_column(self: Any, value: str) -> Any:
        return self.setParams(**{name: value})

    set_column.__doc__ = f"Set `{name}`, and return the stage."
    return set_column


def _builtin(value: Any) -> Any:
    """Spark saves a tuner's grid as JSON, which has no place for NumPy's numbers."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


class _Stage(
    shared.HasFeaturesCol,  # type: ignore[misc]
    shared.HasPredictionCol,  # type: ignore[misc]
    shared.HasProbabilityCol,  # type: ignore[misc]
    shared.HasRawPredictionCol,  # type: ignore[misc]
    shared.HasOutputCol,  # type: ignore[misc]
    MLReadable,  # type: ignore[misc]
    MLWritable,  # type: ignore[misc]
):
    """The columns that a fitted stage reads and writes."""

    setFeaturesCol = _setter("featuresCol")
    setPredictionCol = _setter("predictionCol")
    setProbabilityCol = _setter("probabilityCol")
    setRawPredictionCol = _setter("rawPredictionCol")
    setOutputCol = _setter("outputCol")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(outputCol="transformed")

    def setParams(self, **params: Any) -> Self:
        """Set parameters by name, and return the stage."""
        for name in params:
            if name not in (known := [param.name for param in self.params]):
                raise TypeError(f"This stage has no parameter {name!r}; it has {known}.")
        self._set(**params)
        return self

    @classmethod
    def read(cls) -> Any:
        """The reader behind `load`. A saved stage holds a pickle, so load only what you trust."""
        return StageReader(cls)


@public("javelina.spark")
class Estimator(_Stage, shared.HasLabelCol, shared.HasWeightCol, ml.Estimator):  # type: ignore[misc]
    """A `pyspark.ml` stage that fits a clone of `estimator` with `spark.fit`, and gives a `Model`.

    Each of the estimator's parameters is also a `Param` of the stage, such as `stage.alpha` or
    `stage.estimator__C`, for use in a `ParamGridBuilder`.

    Parameters
    ----------
    estimator : estimator
        One that `spark.fit` supports.
    **params
        Any of the estimator's parameters; `featuresCol`, `labelCol`, `weightCol`, `barrier` and
        `maxBytes`, as in `spark.fit`, with one column each; and those that the `Model` writes.
    """

    setLabelCol = _setter("labelCol")
    setWeightCol = _setter("weightCol")

    barrier = Param(
        Params._dummy(),
        "barrier",
        "fit as one MPI job in a barrier stage",
        TypeConverters.toBoolean,
    )
    maxBytes = Param(
        Params._dummy(), "maxBytes", "the most data that may be broadcast", TypeConverters.toFloat
    )

    def __init__(self, estimator: Any, /, **params: Any) -> None:
        super().__init__()
        self._setDefault(barrier=False, maxBytes=MAX_BYTES)
        self._estimator = clone(estimator)
        defaults = {k: v for k, v in _tunable(estimator).items() if not hasattr(self, k)}
        self._tunable_names = list(defaults)
        for name in defaults:
            doc = f"{name} of {type(estimator).__name__}"
            setattr(self, name, Param(self, name, doc, _builtin))
        self._params = None  # PySpark lists them once.
        self._setDefault(**defaults)
        self.setParams(**params)

    def getEstimator(self) -> Any:
        """An unfitted copy of the estimator, with the parameters that are set on the stage."""
        given = {name: self.getOrDefault(name) for name in self._tunable_names if self.isSet(name)}
        return clone(self._estimator).set_params(**clone(given, safe=False))

    def write(self) -> Any:
        """The writer behind `save`."""
        bare = self.copy()
        for name in self._tunable_names:
            bare.clear(bare.getParam(name))
            del bare._defaultParamMap[bare.getParam(name)]
        return StageWriter(bare, self.getEstimator())

    def _fit(self, dataset: Any) -> "Model":
        fitted = fit(
            self.getEstimator(),
            dataset,
            features_col=self.getFeaturesCol(),
            label_col=self.getLabelCol(),
            weight_col=(self.getWeightCol() or None) if self.isDefined(self.weightCol) else None,
            max_bytes=self.getOrDefault(self.maxBytes),
            barrier=self.getOrDefault(self.barrier),
        )
        model = Model(fitted)
        restore_uid(model, self.uid)  # Our Params then apply to it, as in Spark's own models.
        return model.setParams(**{each.name: self.getOrDefault(each.name) for each in model.params})


def _tunable(estimator: Any) -> dict[str, Any]:
    """`get_params` leaves out the parameters of a default that None stands for."""
    params: dict[str, Any] = clone(estimator).get_params()
    if isinstance(estimator, MetaEstimator) and estimator.estimator is None:
        nested = type(estimator)._default_estimator().get_params()
        params |= {f"estimator__{name}": value for name, value in nested.items()}
    return params


@public("javelina.spark")
class Model(_Stage, ml.Model):  # type: ignore[misc]
    """A fitted model as a `pyspark.ml` stage, whose `transform` adds its results to a frame.

    Parameters
    ----------
    model : fitted estimator
        Ours, or any with scikit-learn's interface.
    **params
        `featuresCol`, and the columns to write: `predictionCol`, a classifier's `rawPredictionCol`
        and `probabilityCol`, and a transformer's `outputCol`. An empty name leaves a column out.

    Attributes
    ----------
    model : fitted estimator
        It works without Spark.
    """

    def __init__(self, model: Any, **params: Any) -> None:
        super().__init__()
        check_is_fitted(model)
        self.model = model
        self.setParams(**params)

    def write(self) -> Any:
        """The writer behind `save`."""
        return StageWriter(self, self.model)

    def _transform(self, dataset: Any) -> Any:
        outputs = [output for output in self._outputs() if output.name]
        if not outputs:
            return dataset
        return with_outputs(self.model, dataset, self.getFeaturesCol(), outputs, "output column")

    def _outputs(self) -> list[Output]:
        model = self.model
        if not hasattr(model, "predict"):
            return [Output(self.getOutputCol(), "transform", VectorUDT())]
        outputs = []
        has_probabilities = hasattr(model, "predict_proba")
        if is_classifier(model) and (has_probabilities or hasattr(model, "decision_function")):
            outputs.append(Output(self.getRawPredictionCol(), _raw_predictions, VectorUDT()))
        if is_classifier(model) and has_probabilities:
            outputs.append(Output(self.getProbabilityCol(), "predict_proba", VectorUDT()))
        return [*outputs, Output(self.getPredictionCol(), _predictions)]


def _raw_predictions(model: Any, X: Any) -> Any:
    """A score a class, also where there are two."""
    if not hasattr(model, "decision_function"):
        return model.predict_proba(X)
    scores = model.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _predictions(model: Any, X: Any) -> Any:
    """Spark's evaluators take doubles only."""
    found = model.predict(X)
    found = found.toarray() if sp.issparse(found) else np.asarray(found)
    return found.astype(np.float64) if found.dtype.kind in "biuf" else found
