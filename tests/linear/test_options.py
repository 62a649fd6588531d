"""scikit-learn's arguments: each gives scikit-learn's model, or an error that names another way."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning

from javelina import BinaryRelevance, LinearSVC, LogisticRegression
from tests.contract import assert_same_bits
from tests.memory import peak_memory
from tests.reference.linear import elastic_net_violation

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* was deprecated in:FutureWarning")

EXACT = 1e-20
MODELS = [LinearSVC(), LinearSVC("l1"), LogisticRegression(), LogisticRegression(l1_ratio=0.5)]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
each_count = pytest.mark.parametrize("n_classes", [2, 3])


def table(n_classes):
    X, y = make_classification(
        200, 8, n_informative=5, n_redundant=0, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    return X + 1, y


def assert_same_model(ours, theirs, atol=1e-6):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)


@pytest.mark.parametrize(
    ("options", "same"),
    [
        ({"solver": "lbfgs"}, {}),
        ({"solver": "saga", "dual": True, "intercept_scaling": 5}, {}),
        ({"penalty": "l2", "l1_ratio": None, "multi_class": "multinomial"}, {}),
        ({"alpha": 4}, {"C": 0.25}),
        ({"alpha": 0}, {"C": np.inf}),
        ({"penalty": None}, {"C": np.inf, "l1_ratio": 1}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"solver": "liblinear"}, {"penalize_intercept": True, "multi_class": "ovr"}),
    ],
    ids=str,
)
def test_spellings_of_one_model_agree(options, same):
    X, y = table(3)
    one, other = (LogisticRegression(**each).fit(X, y) for each in (options, same))
    assert_same_bits(one.predict_proba(X), other.predict_proba(X))


@pytest.mark.parametrize("options", [{"penalty": "l2", "l1_ratio": 1}, {"penalty": None, "C": 3}])
def test_an_overruled_argument_warns(options):
    with pytest.warns(UserWarning, match="overrules"):
        model = LogisticRegression(**options).fit(*table(2))
    assert_same_model(model, LogisticRegression(options["penalty"]).fit(*table(2)), atol=0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(multi_class="crammer_singer"), "not offered. Use multi_class='ovr'"),
        (LinearSVC("l1", "hinge"), "Use loss='squared_hinge'"),
        (LinearSVC(intercept_scaling=1e200), "intercept_scaling"),
        (LogisticRegression(C=2, alpha=2), "not both"),
        (LogisticRegression("elasticnet", l1_ratio=None), "l1_ratio must be set"),
        (LogisticRegression(solver="adam"), "'solver' parameter"),
    ],
    ids=repr,
)
def test_what_is_not_offered_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*table(2))
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scaling", [0.1, 20])
def test_intercept_scaling_is_liblinears(scaling, form):
    X, y = table(2)
    options = {"C": 0.05, "intercept_scaling": scaling}
    theirs = svm.LinearSVC(tol=1e-12, **options).fit(X, y)
    assert_same_model(LinearSVC(tol=EXACT, **options).fit(form(X), y), theirs, 1e-5)
    options["solver"] = "liblinear"
    theirs = linear_model.LogisticRegression(tol=1e-12, **options).fit(X, y)
    assert_same_model(LogisticRegression(tol=EXACT, **options).fit(form(X), y), theirs, 1e-5)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 1, 2: 0.5}], ids=str)
def test_one_against_the_rest_normalises_the_binary_models(class_weight):
    X, y = table(3)
    model = LogisticRegression(multi_class="ovr", class_weight=class_weight, tol=EXACT).fit(X, y)
    is_dict = isinstance(class_weight, dict)
    binary = LogisticRegression(class_weight=None if is_dict else class_weight, tol=EXACT)
    weights = [class_weight[k] for k in y] if is_dict else None
    each = [expit(binary.fit(X, y == k, weights).decision_function(X)) for k in range(3)]
    np.testing.assert_allclose(model.predict_proba(X).T, each / np.sum(each, axis=0), atol=1e-6)


def test_a_softmax_of_two_classes_is_the_binary_model_at_twice_the_C():
    X, y = table(2)
    softmax = LogisticRegression(C=0.01, multi_class="multinomial", tol=EXACT).fit(X, y)
    binary = LogisticRegression(C=0.02, tol=EXACT).fit(X, y)
    np.testing.assert_allclose(softmax.coef_, binary.coef_ / 2, atol=1e-7)
    np.testing.assert_allclose(softmax.predict_proba(X), binary.predict_proba(X), atol=1e-7)


@each_count
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scales", [1, 1e-5, np.logspace(-3, 3, 8)], ids=["one", "tiny", "mixed"])
def test_no_penalty_gives_the_maximum_likelihood_at_any_scale(n_classes, scales, form):
    X, y = table(n_classes)
    model = LogisticRegression(C=np.inf).fit(form(X * scales), y)
    # At this C the penalty's gradient is nothing, and the violation is C times the loss's.
    fitted = X, y, model.coef_ * scales, model.intercept_, "logistic"
    assert elastic_net_violation(*fitted, C=1e12, l1_ratio=0) / 1e12 < 1e-2


def test_no_penalty_splits_a_weight_between_equal_columns():
    X, y = table(2)
    plain = LogisticRegression(C=np.inf).fit(X, y)
    twice = LogisticRegression(C=np.inf).fit(np.tile(X, 2), y)
    np.testing.assert_allclose(twice.coef_, np.tile(plain.coef_, 2) / 2, atol=1e-4)


@pytest.mark.parametrize("rows", [slice(100), slice(None)], ids=["wholly", "in part"])
def test_no_penalty_on_separable_classes_warns(rows):
    X, y = (part[rows] for part in load_iris(return_X_y=True))
    with pytest.warns(ConvergenceWarning, match="separable.*finite C") as caught:
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.score(X, y) > 0.98


def test_no_penalty_counts_the_separable_labels():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separable.* 1 of 3 models"):
        together = BinaryRelevance(LogisticRegression(C=np.inf)).fit(X, np.eye(3)[y])
    alone = LogisticRegression(C=np.inf).fit(X, y == 1)
    np.testing.assert_allclose(together.coef_[1], alone.coef_[0], atol=1e-3)


@each_model
@each_count
def test_a_warm_start_goes_on_from_the_last_model(model, n_classes):
    X, y = table(n_classes)
    model = clone(model).set_params(warm_start=True, tol=1e-9, intercept_scaling=3).fit(X, y)
    before, kept = model.coef_, model.coef_.copy()
    model.set_params(tol=1e-3).sparsify().fit(X, y)
    assert np.max(model.n_iter_) == 0
    np.testing.assert_allclose(model.coef_, kept, atol=1e-6)
    model.set_params(C=0.05, tol=EXACT).fit(X, y)
    assert_same_model(model, clone(model).fit(X, y))
    assert_same_bits(before, kept)
    with pytest.raises(ValueError, match="warm_start needs coef_ of shape"):
        model.fit(X[:, :5], y)


@each_model
@each_count
def test_a_warm_start_that_is_worse_than_a_constant_is_dropped(model, n_classes):
    X, y = table(n_classes)
    model = clone(model).set_params(warm_start=True).fit(X, y).fit(-1000 * X, y)
    assert_same_model(model, clone(model).fit(-1000 * X, y), atol=0)


def test_a_fit_that_is_cut_short_warns_once():
    rng = np.random.default_rng(0)
    X, y = rng.normal(100, 1, (30, 60)), np.arange(30) < 8
    with pytest.warns(ConvergenceWarning) as caught:
        model = LinearSVC(loss="hinge", max_iter=1).fit(X, y)
    assert np.maximum(1 - model.decision_function(X) * (2 * y - 1), 0).sum() > 2 * y.sum()
    assert len(caught) == 1
    assert "did not converge to tol=0.001 in max_iter=1 " in str(caught[0].message)


@each_count
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_sparse_weights_predict_the_same(n_classes, form):
    X, y = table(n_classes)
    model = LogisticRegression(l1_ratio=1, C=0.05).fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    np.testing.assert_allclose(model.predict_proba(form(X)), expected)
    assert_same_bits(model.densify().coef_, coef)
    model.sparsify().coef_.indices[0] = 10**6
    with pytest.raises(ValueError, match="coef_"):
        model.predict(form(X))


@each_model
@each_count
def test_hashed_columns_cost_by_use_and_change_no_weight(model, n_classes):
    X, y = table(n_classes)
    narrow, width = sp.csr_array(X), 2**22
    columns = np.array([0, 63, 64, 127, 5000, 70_001, width - 64, width - 1], np.int32)
    hashed = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (len(y), width))
    expected, model = clone(model).fit(narrow, y), clone(model).fit(hashed, y)
    assert_same_bits(model.coef_[:, columns], expected.coef_)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(expected.coef_)
    assert peak_memory(lambda: model.fit(hashed, y)) < model.coef_.nbytes + width


@pytest.mark.parametrize("name", ["LinearSVC", "LogisticRegression"])
def test_a_released_model_takes_the_new_options(name):
    stored = Path(__file__).parents[1] / "promises" / "stored" / "format-1" / f"{name}.pickle"
    model = pickle.loads(stored.read_bytes())
    X, y = table(3)
    X = X[:, : model.n_features_in_]
    model.set_params(penalty="l1", warm_start=True, tol=EXACT).fit(X, y)
    assert_same_model(model, clone(model).fit(X, y))
