"""A published recurrence that ends worse than a constant model says so. A sound one is silent."""

import re
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from tests.linear.sgd.helpers import SplitShards, problem

RAW, CLASSES = load_breast_cancer(return_X_y=True)
NAMED = {"learning_rate": "optimal", "random_state": 0}
PAPER = PegasosSVC(fit_intercept=False, precondition=False)


@pytest.mark.parametrize("layout", [np.float32, sp.csr_array])
@pytest.mark.parametrize(
    "model", [PAPER, SGDClassifier(**NAMED), SGDClassifier("log_loss", **NAMED)]
)
def test_unscaled_features_warn_and_scaled_ones_do_not(model, layout):
    with pytest.warns(ConvergenceWarning, match="worse than a constant.*Standardise X"):
        model.fit(layout(RAW), CLASSES)
    with warnings.catch_warnings(action="error"):
        model.fit(layout(scale(RAW)), CLASSES)


def test_the_figure_is_the_ratio_of_the_losses_on_any_shards():
    signs, model = 2 * CLASSES - 1, SGDClassifier(max_iter=2, tol=None, **NAMED)
    with pytest.warns(ConvergenceWarning) as caught:
        model._fit_shards(SplitShards(model, RAW, signs, [0, 1, 300, len(RAW)]))
    loss = np.maximum(0, 1 - signs * model.decision_function(RAW)).mean()
    found = float(re.search(r"with (\S+) times", str(caught[0].message))[1])
    assert found == pytest.approx(loss / (2 * np.mean(signs < 0)), 0.01)


def test_large_weights_warn():
    X, y, target = problem(500)
    with pytest.warns(ConvergenceWarning, match="worse than a constant"):
        SGDClassifier(max_iter=5, tol=None, class_weight={-1: 1e4, 1: 1e4}, **NAMED).fit(X, y)
    model = SGDRegressor("huber", eta0=0.01, max_iter=5, tol=None, random_state=0)
    with pytest.warns(ConvergenceWarning, match="worse than a constant"):
        model.fit(X, target, sample_weight=np.full(500, 1e6))


@pytest.mark.filterwarnings("error")
def test_nothing_to_learn_a_rare_class_and_the_perceptron_give_no_warning():
    X, y, target = problem(5000)
    SGDRegressor(eta0=0.01, random_state=0).fit(X, np.random.default_rng(1).normal(5, 1, len(y)))
    SGDClassifier("log_loss", **NAMED).fit(X, target > np.sort(target)[-50])
    SGDClassifier("perceptron", **NAMED).fit(X, y)
