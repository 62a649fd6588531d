"""Many labels at once, through the interface that multi-label estimators use."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.preprocessing import normalize

from javelina import LinearSVC, LogisticRegression
from javelina._data.label_sets import label_sets
from javelina.ops._linear import fit_linear, linear_scores
from tests.contract import assert_same_bits
from tests.reference.linear import label_objectives

pytestmark = pytest.mark.filterwarnings("error")

LEARNERS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LogisticRegression(),
    LogisticRegression(penalize_intercept=True),
]


def generated(n_rows=300, n_features=37, n_labels=21):
    rng = np.random.default_rng(0)
    X = normalize(rng.random((n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3))
    scores = X @ rng.normal(size=(n_features, n_labels)) + rng.normal(size=(n_rows, n_labels)) / 2
    ranks = scores.argsort(axis=0).argsort(axis=0) / n_rows
    Y = (ranks > np.linspace(0.4, 0.98, n_labels)).astype(float)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    return X, Y


def fit(learner, X, Y, weights=None, rows=None, n_jobs=1, **options):
    joint = clone(learner).set_params(**options).__javelina_labels__()
    return joint.fit(X, label_sets(Y), weights, rows, n_jobs)


def tight(learner):
    return clone(learner).set_params(tol=1e-18)


def objectives(learner, X, Y, state):
    loss, penalised = getattr(learner, "loss", "logistic"), learner._objective()[1]
    return label_objectives(
        X, Y, state["coef"], state["intercept"], loss, C=learner.C, penalize_intercept=penalised
    )


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(300, 37, 21), (60, 200, 21), (300, 37, 1)], ids=str)
@pytest.mark.parametrize("C", [0.001, 1, 30])
def test_every_label_comes_within_tol_of_its_minimum(learner, form, shape, C):
    X, Y = generated(*shape)
    learner = clone(learner).set_params(C=C)
    reached = objectives(learner, X, Y, fit(learner, form(X), Y))
    assert (reached <= 1.001 * objectives(learner, X, Y, fit(tight(learner), X, Y)) + 1e-12).all()


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 4}], ids=str)
def test_a_label_gets_the_model_of_its_known_rows_alone(learner, class_weight):
    X, Y = generated()
    learner = tight(learner).set_params(class_weight=class_weight)
    weights, rows = np.arange(len(X)) % 3.0, np.arange(0, len(X), 2)
    state = fit(learner, X, Y, weights, rows)
    for label in (0, 9, 17):
        known = np.repeat(rows, weights[rows].astype(int))
        known = known[~np.isnan(Y[known, label])]
        alone = clone(learner).fit(X[known], Y[known, label])
        np.testing.assert_allclose(state["coef"][label], alone.coef_[0], atol=1e-3)
        scores = learner.__javelina_labels__().scorer(state)(X)[:, label]
        np.testing.assert_allclose(scores, alone.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("options", [{}, {"tol": 1e-7}, {"class_weight": "balanced"}], ids=str)
def test_constant_and_unknown_labels_get_finite_models(learner, options):
    X, Y = generated(n_labels=5)
    Y[:, :4] = 0, 1, np.nan, 0
    Y[7, 3] = 1
    state = fit(learner, X, Y, **options)
    scores = learner.__javelina_labels__().scorer(state)(X)
    assert np.isfinite(scores).all()
    assert (scores[:, 0] < 0).all()
    assert (scores[:, 1] > 0).all()
    assert not scores[:, 2].any()


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_no_training_row_gives_zeros(learner):
    state = fit(learner, *generated(), rows=np.empty(0, np.int64))
    assert not state["coef"].any()
    assert not state["intercept"].any()


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_the_seed_decides_the_bits_and_the_thread_count_does_not(learner):
    X, Y = generated(2000, n_labels=40)
    one, three = (fit(learner, X, Y, n_jobs=n, random_state=5)["coef"] for n in (1, 3))
    assert_same_bits(one, three)
    assert not np.array_equal(one, fit(learner, X, Y, random_state=6)["coef"])


@pytest.mark.parametrize(("learner", "most"), [(LinearSVC(), 22), (LogisticRegression(), 6)])
def test_rows_of_unit_length_need_few_sweeps_even_if_sorted_by_label(learner, most):
    X, Y = generated(5000)
    order = np.argsort(Y[:, 0])
    assert fit(learner, X[order], Y[order])["n_iter"].max() <= most


def test_the_array_functions_agree_with_the_estimator():
    X, Y = generated()
    coef, intercept, converged = fit_linear(X, Y)
    assert converged.all()
    assert_same_bits(coef, fit(LinearSVC(), X, Y)["coef"])
    np.testing.assert_allclose(linear_scores(X, coef, intercept), X @ coef.T + intercept)
    assert not fit_linear(X, Y, max_iter=1)[2].any()
    assert linear_scores(X[:0], coef).shape == (0, len(coef))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, Y: fit_linear(X, Y[1:]), "same rows"),
        (lambda X, Y: fit_linear(X[:0], Y[:0]), "empty"),
        (lambda X, Y: fit_linear(X, Y, loss="huber"), "loss must be"),
        (lambda X, Y: fit_linear(X, Y, C=0), "C must be"),
        (lambda X, Y: fit_linear(X, Y, max_iter=0), "max_iter must be"),
        (lambda X, Y: linear_scores(X, X[:, 1:]), "features"),
        (lambda X, Y: linear_scores(X, sp.csr_array(X)), "dense"),
        (lambda X, Y: linear_scores(X, X, [1.0]), "intercept must"),
    ],
)
def test_the_array_functions_name_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*generated())
