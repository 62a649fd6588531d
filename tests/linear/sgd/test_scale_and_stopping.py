"""Badly scaled data, stopping rules, and arguments at the edge of what is allowed."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from tests.memory import peak_memory
from tests.reference.sgd import objective

RNG = np.random.default_rng(0)
X = RNG.standard_normal((5000, 10))
TARGET = X @ RNG.standard_normal(10) + 3 + 0.1 * RNG.standard_normal(5000)
RAW, CLASSES = load_breast_cancer(return_X_y=True)
CANCER, SIGNS = scale(RAW), 2 * CLASSES - 1


@pytest.mark.parametrize("factor", [1e3, 1e6])
def test_large_features_do_not_freeze_the_intercept(factor):
    with pytest.warns(ConvergenceWarning, match="standardise X"):
        model = SGDRegressor(learning_rate="invscaling", random_state=0).fit(
            X * factor, TARGET + 100
        )
    assert model.intercept_[0] == pytest.approx(103, abs=0.05)
    assert model.score(X * factor, TARGET + 100) > 0.99


def test_one_unscaled_column_warns_and_an_overflow_raises():
    with pytest.warns(ConvergenceWarning, match="standardise X"):
        SGDRegressor(learning_rate="invscaling", random_state=0).fit(X * ([1000] + [1] * 9), TARGET)
    with pytest.raises(ValueError, match="X is too large"):
        SGDRegressor().fit(X * 1e160, TARGET)


def test_the_default_sync_fit_is_as_good_as_the_serial_one():
    rows, target = map(scale, load_diabetes(return_X_y=True))
    serial, sync = (
        SGDRegressor(strategy=name, random_state=0).fit(rows, target) for name in ("serial", "sync")
    )
    assert sync.score(rows, target) > serial.score(rows, target) - 0.02


@pytest.mark.parametrize("projection", [False, True])
@pytest.mark.parametrize(("batch_size", "tol"), [(None, 0.1), (None, 0.01), (8, 0.1)])
@pytest.mark.parametrize("precondition", [False, True])
def test_pegasos_stops_within_tol_of_the_optimum(batch_size, tol, projection, precondition):
    model = PegasosSVC(tol=tol, batch_size=batch_size, projection=projection, random_state=0)
    model.set_params(max_iter=50_000, fit_intercept=False, precondition=precondition).fit(
        CANCER, SIGNS
    )
    assert model.n_iter_ < 50_000
    exact = LinearSVC(C=100 / len(SIGNS), loss="hinge", fit_intercept=False, max_iter=10**5)
    found, least = (
        objective(one, CANCER, SIGNS, "hinge", 0.01) for one in (model, exact.fit(CANCER, SIGNS))
    )
    assert found - least <= tol * found


def test_pegasos_warns_if_it_misses_tol():
    with pytest.warns(ConvergenceWarning, match="did not reach tol"):
        PegasosSVC(tol=1e-9, max_iter=5).fit(CANCER, SIGNS)


def test_partial_fit_keeps_an_adaptive_rate_low():
    model = SGDRegressor(learning_rate="adaptive", average=False, random_state=0).fit(X, TARGET)
    before = model.coef_
    assert_allclose(model.partial_fit(X[:100], -TARGET[:100]).coef_, before, atol=2e-3)


def test_log_probabilities_are_finite_where_probabilities_underflow():
    for classes in CLASSES, np.arange(len(RAW)) % 3:
        model = SGDClassifier("log_loss", max_iter=3, tol=None, random_state=0).fit(RAW, classes)
        assert np.isfinite(model.predict_log_proba(RAW)).all()
        assert_allclose(np.exp(model.predict_log_proba(RAW)), model.predict_proba(RAW), atol=1e-12)


@pytest.mark.parametrize("edge", [{"l1_ratio": None}, {"epsilon": 0.0}, {"average": 10**30}])
def test_unused_parameters_change_nothing(edge):
    model = SGDRegressor(average=False, max_iter=2, tol=None, random_state=0)
    assert_allclose(
        clone(model).set_params(**edge).fit(X, TARGET).coef_, model.fit(X, TARGET).coef_
    )


def test_errors_name_their_argument():
    with pytest.raises(ValueError, match="l1_ratio must be set"):
        SGDRegressor(penalty="elasticnet", l1_ratio=None).fit(X, TARGET)
    with pytest.raises(ValueError, match=r"In X_val.*NaN"):
        SGDRegressor().fit(X, TARGET, X_val=X * np.nan, y_val=TARGET)
    with pytest.raises(ValueError, match="validation loss overflows"):
        SGDRegressor(early_stopping=True).fit(X, TARGET, X_val=X * 1e200, y_val=TARGET)
    for classes in [0, 1, np.nan], {0, 1}, 2:
        with pytest.raises(ValueError, match="classes must list"):
            SGDClassifier().partial_fit(CANCER, CLASSES, classes=classes)


@pytest.mark.parametrize("strategy", ["hogwild", "elastic"])
def test_memory_goes_by_workers_and_features_not_by_nonzeros(strategy):
    n_rows, n_features, workers = 20_000, 200_000, 2
    rows = sp.random_array(
        (n_rows, n_features), density=1e-3, format="csr", random_state=np.random.default_rng(0)
    )
    model = SGDRegressor(strategy=strategy, n_jobs=workers, max_iter=1, tol=None)
    model.fit(rows, np.ones(n_rows))  # compiling allocates too
    peak = peak_memory(lambda: model.fit(rows, np.ones(n_rows)))
    assert peak < 8 * (6 * (workers + 1) * n_features + 8 * n_rows) < rows.data.nbytes


@pytest.mark.parametrize("kind", [SGDClassifier, SGDRegressor])
def test_validation_rows_are_drawn_from_those_that_have_weight(kind):
    y, weights = np.arange(100) % 2, np.zeros(100)
    weights[40:50] = 1
    model = kind("huber", early_stopping=True, validation_fraction=0.2, max_iter=2, tol=None)
    for seed in range(5):
        model.set_params(random_state=seed).fit(np.eye(100), y + 1, sample_weight=weights)
        assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_[..., 40:50]) == 8


def test_early_stopping_works_on_small_bags():
    model = SGDRegressor(early_stopping=True)
    bags = BaggingRegressor(model, n_estimators=20, max_samples=0.1, random_state=0)
    assert bags.fit(X[:150], TARGET[:150]).score(X, TARGET) > 0.5


def test_tol_is_absolute_so_separable_rows_need_a_smaller_one():
    rows = X[np.abs(X[:, 0]) > 0.5][:1000]
    signs = np.sign(rows[:, 0])
    default, patient = (
        SGDClassifier(learning_rate="optimal", tol=tol, random_state=0).fit(rows, signs)
        for tol in (1e-3, 1e-7)
    )
    curve = default.loss_curve_
    gains = np.minimum.accumulate(curve)[:-1] - curve[1:]
    assert gains[-5:].max() < 1e-3 < gains[-6]
    assert default.score(rows, signs) == 1
    early, late = (objective(one, rows, signs, "hinge", 1e-4) for one in (default, patient))
    assert late < early / 2
