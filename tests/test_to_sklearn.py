"""A twin predicts what the model does, without javelina, and through ONNX."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

import javelina
from javelina import to_sklearn
from tests.estimators import NAMES, answers, each, make, problem

TWINNED = sorted(set(NAMES) & dict(all_estimators()).keys())


def untied_problem(name):
    X, y = problem(name)
    return X * np.random.default_rng(0).uniform(0.8, 1.2, X.shape), y


def assert_twins(model, X):
    twin = to_sklearn(model)
    assert b"javelina" not in pickle.dumps(twin)
    assert type(twin).__name__ == type(model).__name__
    ours, theirs = answers(model, X), answers(twin, X)
    assert ours.keys() & theirs.keys()
    for method in ours.keys() & theirs.keys():
        np.testing.assert_allclose(theirs[method], ours[method], atol=1e-6, err_msg=method)
    return twin


@each(TWINNED)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_a_twin_gives_the_same_answers(name, form):
    X, y = untied_problem(name)
    named = {"columns": list("abcdefgh")} if form is pd.DataFrame else {}
    model = make(name).fit(form(X[:36], **named), None if y is None else y[:36])
    queries = X[36:] if (name, form) == ("GaussianNB", sp.csr_array) else form(X[36:], **named)
    assert_twins(model, queries)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("BernoulliNB", {"binarize": 1.5, "class_weight": "balanced"}),
        ("SGDClassifier", {"loss": "log_loss"}),
        ("SGDClassifier", {"loss": "modified_huber", "average": True}),
        ("KNeighborsClassifier", {"weights": "distance", "metric": "cosine", "n_neighbors": 3}),
        ("KNeighborsRegressor", {"p": 3, "metric_params": {"w": np.arange(8.0)}}),
        ("RadiusNeighborsClassifier", {"radius": 2.0, "outlier_label": "most_frequent"}),
        ("ClassifierChain", {"order": "random", "chain_method": "predict_proba"}),
        ("ClassifierChain", {"estimator": javelina.LinearSVC(), "order": [2, 0, 3, 1]}),
        ("ClassifierChain", {"estimator": DecisionTreeClassifier(), "order": [2, 0, 3, 1]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*`p` is found in metric_params")
def test_options_that_shape_a_prediction_carry_over(name, params):
    X, y = untied_problem(name)
    assert_twins(make(name, **params).fit(X[:36], y[:36]), X[36:])


@pytest.mark.parametrize("multi_class", ["auto", "multinomial", "ovr"])
def test_two_classes_keep_their_probabilities(multi_class):
    X, y = untied_problem("LogisticRegression")
    model = javelina.LogisticRegression(multi_class=multi_class).fit(X, y > 0)
    np.testing.assert_allclose(to_sklearn(model).predict_proba(X), model.predict_proba(X))


@each(["LogisticRegression", "KNeighborsRegressor"])
def test_a_twin_shares_no_array(name):
    X, y = untied_problem(name)
    model = make(name).fit(X, y)
    before = model.predict(X)
    for value in vars(to_sklearn(model)).values():
        if isinstance(value, np.ndarray):
            value[...] = 0
    np.testing.assert_array_equal(model.predict(X), before)


def test_removed_rows_do_not_vote_in_the_twin():
    X, y = untied_problem("KNeighborsRegressor")
    model = make("KNeighborsRegressor").fit(X[:36], y[:36])
    model.remove(np.arange(0, 36, 2))
    np.testing.assert_allclose(to_sklearn(model).predict(X[36:]), model.predict(X[36:]))
    search = make("NearestNeighbors").fit(X)
    search.remove([3])
    with pytest.raises(ValueError, match="removed"):
        to_sklearn(search)


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        *((name, {}, "no class of that name") for name in NAMES if name not in TWINNED),
        ("LogisticRegression", {"multi_class": "ovr"}, "against the rest"),
        ("NearestNeighbors", {"metric": "inner_product"}, "lacks the metric"),
        ("ClassifierChain", {"threshold": 0.3}, "no threshold"),
        ("ClassifierChain", {"estimator": javelina.GaussianNB()}, "does not keep"),
    ],
)
def test_a_model_with_no_twin_is_refused(name, params, cause):
    model = make(name, **params).fit(*problem(name))
    with pytest.raises(ValueError, match=f"{name} has no scikit-learn twin: .*{cause}"):
        to_sklearn(make_pipeline(model))


def test_a_class_without_rows_is_refused():
    X, y = untied_problem("KNeighborsClassifier")
    model = make("KNeighborsClassifier").partial_fit(X, y, classes=[*np.unique(y), 9])
    with pytest.raises(ValueError, match="has no rows"):
        to_sklearn(model)


def test_a_wrapped_or_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="wraps a javelina model"):
        to_sklearn(make_pipeline(SelectFromModel(javelina.Lasso()), "passthrough"))
    with pytest.raises(NotFittedError):
        to_sklearn(javelina.Ridge())


@each(["LogisticRegression", "SGDClassifier", "GaussianNB", "Ridge", "KNeighborsClassifier"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # skl2onnx's
def test_a_pipeline_runs_in_onnxruntime(name):
    # Its import fails beside a release of scikit-learn that it has not caught up with.
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    X, y = untied_problem(name)
    X = X.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), make(name)).fit(X[:36], y[:36])
    session = onnxruntime.InferenceSession(to_onnx(to_sklearn(pipeline), X[:1]).SerializeToString())
    predicted = session.run(None, {"X": X[36:]})[0].ravel()
    np.testing.assert_allclose(predicted, pipeline.predict(X[36:]), atol=1e-5)


@each(["SGDClassifier", "SGDRegressor", "MultinomialNB"])
def test_a_model_in_mid_stream_has_a_twin(name):
    X, y = problem(name)
    classes = {} if name == "SGDRegressor" else {"classes": np.unique(y)}
    assert_twins(make(name).partial_fit(X, y, **classes).partial_fit(X, y), X)
