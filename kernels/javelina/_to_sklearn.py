"""Fitted models as scikit-learn's own classes, for tools that know no others."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model, multioutput, naive_bayes, neighbors, svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from javelina._core.base import Estimator, our_class
from javelina._core.sklearn_internals import check_parameter, finish_fit
from javelina.multilabel import ClassifierChain
from javelina.neighbors._base import StoredRows

_MODULES = linear_model, multioutput, naive_bayes, neighbors, svm


def to_sklearn(model: Any) -> Any:
    """The fitted scikit-learn twin of a model, for example to convert with skl2onnx.

    The twin predicts the same, shares no array with the model, and needs no javelina. It lacks
    the parameters that scikit-learn does not offer, so fitting it again may give another model.

    Parameters
    ----------
    model : estimator
        A fitted estimator that has the name of one in scikit-learn, or a `Pipeline` with such.

    Raises
    ------
    ValueError
        If scikit-learn has no class that would predict the same.
    """
    if isinstance(model, Pipeline):
        steps = [(name, to_sklearn(step)) for name, step in model.steps]
        return Pipeline(**model.get_params(deep=False) | {"steps": steps})
    if not isinstance(model, Estimator):
        parts = model.get_params().values() if hasattr(model, "get_params") else ()
        if any(isinstance(part, Estimator) for part in parts):
            raise _no_twin(model, "it wraps a javelina model, which must be converted by itself")
        return deepcopy(model)
    twin = _unfitted_twin(model)
    check_is_fitted(model)
    if isinstance(model, StoredRows):
        return _neighbors_twin(twin, model)
    if isinstance(model, ClassifierChain):
        twin.estimators_ = _links(model)
        names = ["order_", "chain_method_", "classes_", "n_features_in_", "feature_names_in_"]
        return _with_attributes(twin, model, names)
    if isinstance(twin, linear_model.LogisticRegression):
        return _logistic_twin(twin, model)
    return _with_attributes(twin, model, _fitted_names(model))


def _no_twin(model: Any, reason: str) -> ValueError:
    return ValueError(f"This {type(model).__name__} has no scikit-learn twin: {reason}.")


def _unfitted_twin(model: Any) -> Any:
    name = our_class(type(model)).__name__
    kind = next((getattr(module, name) for module in _MODULES if hasattr(module, name)), None)
    if kind is None:
        raise _no_twin(model, "scikit-learn has no class of that name")
    if isinstance(model, ClassifierChain):
        return kind(_unfitted_learner(model), order=model.order, cv=model.cv)
    twin, ours = kind(), model.get_params(deep=False)
    for parameter in twin.get_params().keys() & ours.keys():
        with suppress(ValueError):  # A value such as "auto" only steered our fit.
            check_parameter(twin, parameter, ours[parameter])
            setattr(twin, parameter, deepcopy(ours[parameter]))
    if isinstance(model, StoredRows) and twin.metric != model.metric:
        raise _no_twin(model, f"scikit-learn lacks the metric {model.metric!r}")
    return twin


def _fitted_names(model: Any) -> list[str]:
    return [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]


def _with_attributes(twin: Any, model: Any, names: list[str]) -> Any:
    for name in names:
        with suppress(AttributeError):  # The model lacks it, or the twin derives it.
            setattr(twin, name, deepcopy(getattr(model, name)))
    return finish_fit(twin)


def _logistic_twin(twin: Any, model: Any) -> Any:
    """scikit-learn takes a sigmoid for two classes, and a softmax for more."""
    twin = _with_attributes(twin, model, _fitted_names(model))
    if len(model.classes_) > 2 and not model._is_multinomial():
        raise _no_twin(model, "it fits each of several classes against the rest")
    if len(model.classes_) == 2 and model._is_multinomial():
        twin.coef_, twin.intercept_ = 2 * twin.coef_, 2 * twin.intercept_
    return twin


def _neighbors_twin(twin: Any, model: Any) -> Any:
    """scikit-learn's trees take fewer metrics than ours, so the twin chooses its own index."""
    twin.set_params(algorithm="auto").fit(*deepcopy(model._training_set()))
    if hasattr(twin, "classes_") and len(np.hstack(twin.classes_)) < len(np.hstack(model.classes_)):
        raise _no_twin(model, "one of its classes has no rows")
    return _with_attributes(twin, model, ["feature_names_in_"])


def _unfitted_learner(chain: Any) -> Any:
    check_is_fitted(chain)
    is_ours = isinstance(chain.estimator_, Estimator)
    return _unfitted_twin(chain.estimator_) if is_ours else deepcopy(chain.estimator_)


def _links(chain: Any) -> list[Any]:
    if chain.threshold is not None or chain.min_labels:
        raise _no_twin(chain, "scikit-learn's chain has no threshold and no min_labels")
    if hasattr(chain, "estimators_") and None not in chain.estimators_:
        return [to_sklearn(link) for link in chain.estimators_]
    if not hasattr(chain, "coef_"):
        raise _no_twin(chain, "it does not keep a fitted learner or weights for each label")
    n_features, links = chain.n_features_in_, []
    coef, intercept = sp.csr_array(chain.coef_), chain.intercept_
    for at in range(len(chain.order_)):
        columns = np.r_[:n_features, n_features + chain.order_[:at]]
        link = _unfitted_learner(chain)
        link.coef_, link.intercept_ = coef[[at]][:, columns].toarray(), intercept[[at]]
        link.classes_, link.n_features_in_ = np.array([0, 1]), len(columns)
        links.append(link)
    return links
