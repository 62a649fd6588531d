"""Every public estimator, and generated data that any of them can fit."""

import inspect
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import is_regressor
from sklearn.datasets import load_iris
from sklearn.utils import get_tags

import javelina

NAMES = sorted(name for name in javelina.__all__ if name[0].isupper())
ENSEMBLES = ["ChainEnsemble", "ClassifierChain", "LabelPowerset", "RAkEL"]
MULTILABEL = ["BinaryRelevance", "CalibratedLabelRanking", "LabelTree", "MLkNN", *ENSEMBLES]
UNSUPERVISED = [
    "KNeighborsTransformer",
    "NearestNeighbors",
    "PLSA",
    "PLSACV",
    "RadiusNeighborsTransformer",
]
REGRESSORS = [name for name in NAMES if is_regressor(getattr(javelina, name)())]
CLASSIFIERS = [name for name in NAMES if name not in MULTILABEL + UNSUPERVISED + REGRESSORS]
KERNEL_MACHINES = ["RVC", "RVCEnsemble", "RVR"]
QUERIES = ["predict", "predict_proba", "decision_function", "transform", "kneighbors"]

_QUICK = {
    "ChainEnsemble": {"n_chains": 2},
    **{name: {"alpha": 0.01} for name in ("ElasticNet", "Lasso")},
    **{name: {"alphas": 4, "cv": 2} for name in ("ElasticNetCV", "LassoCV")},
    "LogisticRegressionCV": {"Cs": [0.1, 1.0], "cv": 2},
    "PLSA": {"n_components": 3, "max_iter": 12},
    "PLSACV": {"candidates": [2, 3], "estimator": javelina.PLSA(max_iter=12)},
    "PegasosSVC": {"max_iter": 10},
    "RVCEnsemble": {"n_estimators": 3, "sample_rate": 0.8},
    "RadiusNeighborsClassifier": {"radius": 4.0, "outlier_label": "most_frequent"},
    "RadiusNeighborsRegressor": {"radius": 6.0},
    "RadiusNeighborsTransformer": {"radius": 4.0},
    "SGDClassifier": {"max_iter": 3, "tol": None, "alpha": 0.1},
    "SGDRegressor": {"max_iter": 3, "tol": None},
}


def each(names=NAMES):
    return pytest.mark.parametrize("name", names)


def taking(argument, method="__init__"):
    """The estimators whose `method` has this argument."""
    methods = {name: getattr(getattr(javelina, name), method, None) for name in NAMES}
    return [
        name for name, m in methods.items() if m and argument in inspect.signature(m).parameters
    ]


def make(name, **params):
    """A seeded estimator that fits quickly."""
    estimator = getattr(javelina, name)(**_QUICK.get(name, {}))
    if "random_state" in estimator.get_params(deep=False):
        estimator.set_params(random_state=0)
    return estimator.set_params(**params)


def problem(name, n_rows=48, n_features=8, seed=0):
    """Small counts around three centres, which any dtype holds exactly, and a fitting target."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_rows) % 3
    rates = np.where(np.arange(n_features) % 3 == group[:, None], 1.6, 0.5)
    X = rng.poisson(rates).astype(np.float64)
    if name in UNSUPERVISED:
        return X, None
    if name in MULTILABEL:
        return X, np.column_stack([group == 0, group > 0, group == 2, X[:, 0] > 0]).astype(int)
    if name in REGRESSORS:
        y = group + 0.5 * X[:, 0] + rng.normal(0, 0.1, n_rows)
        return X, np.abs(y) if name == "PoissonRegressor" else y
    return X, group


def iris_for(name):
    """150 real rows. The labels and the regression target are derived from the species."""
    X, species = load_iris(return_X_y=True)
    if name in MULTILABEL:
        return X, np.eye(3, dtype=int)[species]
    return X, species.astype(float) if name in REGRESSORS else species


@cache
def large_problem(name):
    """Large enough for threads, and with fractions, so that the order of a sum shows."""
    X, y = problem(name, *((540, 8) if name in KERNEL_MACHINES else (12_000, 150)))
    if name == "MLkNN" or name.startswith("Radius"):  # every row is searched, or in every list
        X, y = X[:1500], None if y is None else y[:1500]
    X = X * np.random.default_rng(1).uniform(0.05, 0.1, X.shape)
    X.flags.writeable = False
    return X, y


def queries(model):
    """The model's methods that take rows, by name."""
    return {method: getattr(model, method) for method in QUERIES if hasattr(model, method)}


def answers(model, X):
    """What each of those gives for `X`. Of neighbours, the distances and rows are stacked."""
    return {method: _dense(call(X)) for method, call in queries(model).items()}


def _dense(answer):
    return answer.toarray() if sp.issparse(answer) else np.asarray(answer)


def assert_same_answers(got, expected, tolerance=0):
    """`tolerance` is a fraction of the largest value. With one, a near tie may change a label."""
    assert got.keys() == expected.keys()
    assert got
    for method, value in expected.items():
        if not tolerance:
            np.testing.assert_array_equal(got[method], value, method, strict=True)
        elif value.dtype.kind == "f":
            scale = np.abs(value).max()
            np.testing.assert_allclose(got[method], value, 0, tolerance * scale, err_msg=method)
        else:
            assert np.mean(got[method] != value) <= tolerance, method


def needs_counts(name):
    return get_tags(make(name)).input_tags.positive_only
