"""Ordinary scripts and data on which a fit once went wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale

from javelina import LogisticRegression, LogisticRegressionCV, SGDClassifier
from tests.reference.linear import fitted_objective

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(2000, 6))
SCORES = Z[:, 0] + Z[:, 1] + RNG.logistic(size=2000)
each_target = pytest.mark.parametrize("edges", [[0], [-1, 1]])


@each_target
@pytest.mark.parametrize(("columns", "value"), [(0, 999_999), (0, 1e8), (slice(None), 99_999)])
@pytest.mark.parametrize("label", [0, 1])
def test_one_wild_value_does_not_stop_a_fit_early(edges, columns, value, label):
    X, y = Z.copy(), np.digitize(SCORES, edges)
    X[0, columns], y[0] = value, label
    model = LogisticRegression().fit(X, y)
    converged = LogisticRegression(tol=1e-10).fit(X, y)
    reached, least = (fitted_objective(X, y, each, like=model) for each in (model, converged))
    assert reached <= 1.002 * least


@each_target
def test_no_penalty_beside_a_timestamp(edges):
    X, y = np.c_[Z, 1.7e12 + np.linspace(0, 3e10, 2000)], np.digitize(SCORES, edges)
    without = LogisticRegression(C=np.inf).fit(Z, y).score(Z, y)
    assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == pytest.approx(without, abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_class_weights_reach_a_folds_score_as_in_the_installed_scikit_learn():
    X, y = load_breast_cancer(return_X_y=True)
    settings = {
        "Cs": [1e-3, 0.1],
        "class_weight": {0: 20},
        "scoring": lambda m, X, y, sample_weight=None: m.score(X, y, sample_weight),
    }
    ours, theirs = (
        kind(**settings).fit(scale(X), y)
        for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    assert_allclose(np.ravel(ours.C_), np.ravel(theirs.C_))


@pytest.mark.filterwarnings("ignore")
def test_a_fold_may_lack_a_rare_class():
    X, y = load_wine(return_X_y=True)
    y[-2:] = 3
    assert (
        LogisticRegressionCV(Cs=3, scoring="neg_brier_score").fit(scale(X), y).coef_.shape[0] == 4
    )


@pytest.mark.parametrize("kind", [LogisticRegression, SGDClassifier])
def test_a_model_made_from_saved_coefficients(kind):
    model = kind()
    model.coef_, model.intercept_, model.classes_ = np.ones((1, 6)), 0.5, np.array([0, 1])
    assert_allclose(model.decision_function(Z), Z.sum(axis=1) + 0.5)
    with pytest.raises(ValueError, match="features"):
        model.predict(Z[:, :5])
