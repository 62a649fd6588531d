"""Every private name of scikit-learn that the package uses, so that a change there is met here."""

import inspect
from copy import copy
from typing import Any

from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _num_samples as num_samples


def told_of_labels(scorer: Any, labels: Any) -> Any:
    """A scorer of probabilities that knows all classes, since a fold may lack a rare one."""
    metric = getattr(scorer, "_score_func", None)
    if metric is None or scorer._response_method == "predict":
        return scorer
    if "labels" in inspect.signature(metric).parameters:
        scorer = copy(scorer)
        scorer._kwargs = {"labels": labels} | scorer._kwargs
    return scorer


def check_parameter(estimator: Any, name: str, value: Any) -> None:
    """Raise `ValueError` unless one of scikit-learn's estimators takes this value."""
    constraints = estimator._parameter_constraints
    validate_parameter_constraints(constraints, {name: value}, type(estimator).__name__)


def finish_fit(estimator: Any) -> Any:
    """Give one of scikit-learn's estimators the private state that its `predict` reads."""
    if hasattr(estimator, "_get_loss"):
        estimator._base_loss = estimator._get_loss()
    return estimator
