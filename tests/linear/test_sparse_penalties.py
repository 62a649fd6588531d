"""L1 and elastic net: the optimum, with its zeros exact, by the conditions that define it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine, make_classification

from javelina import BinaryRelevance, LinearSVC, LogisticRegression
from tests.contract import assert_same_bits, check_scikit_learn_contract
from tests.linear.test_lbfgs import raw_table
from tests.reference.linear import elastic_net_objective, elastic_net_violation

pytestmark = pytest.mark.filterwarnings("error")

EXACT = 1e-20
MODELS = [LinearSVC("l1"), LogisticRegression(l1_ratio=1), LogisticRegression(l1_ratio=0.5)]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
each_form = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def table(n_classes, n_rows=150, n_features=25):
    X, y = make_classification(
        n_rows, n_features, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )
    return np.maximum(X, 0), y


def measured(measure, model, X, y):
    """`measure` of a binary or multinomial model."""
    is_svm = isinstance(model, LinearSVC)
    return measure(
        X,
        y,
        model.coef_,
        model.intercept_,
        "squared_hinge" if is_svm else "logistic",
        C=model.C,
        l1_ratio=1 if is_svm else model.l1_ratio,
        penalize_intercept=is_svm or model.penalize_intercept,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS[::2], ids=repr)
def test_contract(model):
    check_scikit_learn_contract(clone(model).set_params(tol=EXACT))


@each_form
@pytest.mark.parametrize("shape", [(150, 25), (40, 900)], ids=str)
@pytest.mark.parametrize("C", [0.2, 30])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        *((model, 2) for model in MODELS),
        *((model, 4) for model in MODELS[1:]),
        (LogisticRegression(l1_ratio=0.9, penalize_intercept=True), 3),
    ],
    ids=repr,
)
def test_the_optimum_is_reached_and_tol_bounds_the_distance(model, n_classes, C, shape, form):
    X, y = table(n_classes, *shape)
    model = clone(model).set_params(C=C)
    best = clone(model).set_params(tol=EXACT).fit(form(X), y)
    assert measured(elastic_net_violation, best, X, y) < 1e-6
    assert C > 1 or not best.coef_.all()
    least = measured(elastic_net_objective, best, X, y)
    for tol in (0.1, 1e-3):
        model.set_params(tol=tol).fit(form(X), y)
        assert measured(elastic_net_objective, model, X, y) <= least * (1 + tol)


@each_form
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("C", [0.01, 100])
def test_unscaled_and_repeated_columns_converge(load, C, form):
    X, y = load(return_X_y=True)
    X = np.column_stack([X, X[:, :3], np.full(len(X), 7.0), np.zeros(len(X))])
    model = LogisticRegression(l1_ratio=1, C=C, tol=1e-9).fit(form(X), y)
    assert measured(elastic_net_violation, model, X, y) < 1e-3
    assert not model.coef_[:, -2:].any()


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"intercept_scaling": 8}])
def test_the_svm_is_liblinears(options):
    X, y = table(3)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    ours = LinearSVC("l1", C=0.1, tol=EXACT, **options).fit(X, y, weights)
    theirs = svm.LinearSVC("l1", C=0.1, tol=1e-9, max_iter=10**5, random_state=0, **options)
    theirs.fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_same_bits(ours.coef_ == 0, theirs.coef_ == 0)


def test_a_strong_penalty_leaves_the_prior():
    X, y = table(3)
    model = LogisticRegression(l1_ratio=1, C=1e-4).fit(X, y)
    assert not model.coef_.any()
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / len(y))


@each_model
@pytest.mark.parametrize(("scale", "C"), [(0, 1), (1e-30, 1), (1e8, 1), (1, 1e-30), (1, 1e9)])
def test_extreme_scales_give_a_finite_fit(model, scale, C):
    X, y = table(3)
    fitted = clone(model).set_params(C=C).fit(X * scale, y)
    assert np.isfinite(fitted.decision_function(X * scale)).all()
    if scale * C >= 1:
        assert fitted.score(X * scale, y) >= clone(model).fit(X, y).score(X, y) - 0.03


@each_model
def test_a_class_of_no_weight_is_never_predicted(model):
    X, y = table(3)
    assert 1 not in clone(model).fit(X, y, sample_weight=y != 1).predict(X)


@each_model
@each_form
def test_each_label_gets_the_model_of_its_known_rows(model, form):
    X, y = table(4)
    Y = np.column_stack([np.eye(4)[y], np.zeros(len(y)), np.full(len(y), np.nan)])
    Y[::7, 1] = np.nan
    model = clone(model).set_params(tol=EXACT, class_weight={0: 1, 1: 2}, C=0.3)
    together = BinaryRelevance(model).fit(form(X), Y)
    for label in range(4):
        known = ~np.isnan(Y[:, label])
        alone = clone(model).fit(X[known], Y[known, label].astype(int))
        np.testing.assert_allclose(together.coef_[label], alone.coef_[0], atol=1e-5)
        assert_same_bits(together.coef_[label] == 0, alone.coef_[0] == 0)
    assert not together.predict(X)[:, 4:].any()


@each_form
def test_the_thread_count_changes_no_bit(form):
    X, y = table(3, 35_000, 50)
    model = LogisticRegression(l1_ratio=1, C=0.01, tol=0.03)
    one, three = (clone(model).set_params(n_jobs=n).fit(form(X), y) for n in (1, 3))
    assert_same_bits(one.coef_, three.coef_)


@pytest.mark.parametrize("shape", [(60, 40), (80, 60)], ids=str)
def test_columns_of_millions_reach_the_hard_margins_optimum(shape):
    X, y = raw_table(*shape, 2)
    model = LinearSVC("l1").fit(X * 1e6, y)
    signed = X * (2 * y - 1)[:, np.newaxis]
    hard = linprog(np.ones(2 * shape[1]), np.hstack([-signed, signed]), -np.ones(len(y)))
    assert 1e6 * measured(elastic_net_objective, model, X * 1e6, y) == pytest.approx(hard.fun, 2e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_tall_table_with_a_weak_penalty_takes_few_steps(n_classes):
    X, y = table(n_classes, 8000, 12)
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    least = measured(elastic_net_objective, clone(model).set_params(tol=1e-9).fit(X, y), X, y)
    assert measured(elastic_net_objective, model, X, y) <= 1.001 * least
    assert model.n_iter_ <= 3
