"""Float32 rows give float32 weights where scikit-learn's do, unless the model would suffer."""

import numpy as np
import pytest
import scipy.sparse as sp

import javelina

NARROWED = "LogisticRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV PoissonRegressor"


def problem():
    X = np.random.default_rng(0).integers(0, 3, (300, 4)).astype(np.float32)
    return X, 3 * (X[:, 0] > X[:, 1])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", [*NARROWED.split(), "LinearSVC", "LinearSVR"])
def test_weights_have_scikit_learns_dtype(name, form):
    X, y = problem()
    narrow, wide = (getattr(javelina, name)().fit(form(X.astype(t)), y) for t in ("f4", "f8"))
    expected = np.float32 if name in NARROWED.split() else np.float64
    assert narrow.coef_.dtype == narrow.intercept_.dtype == expected
    assert wide.coef_.dtype == np.float64
    np.testing.assert_allclose(narrow.coef_, wide.coef_, atol=0.02)


@pytest.mark.parametrize("name", ["LogisticRegression", "Ridge", "PoissonRegressor"])
def test_columns_far_from_zero_keep_float64_weights(name):
    X, y = problem()
    near, far = (getattr(javelina, name)().fit(X + offset, y) for offset in (0, 1e7))
    assert far.coef_.dtype == np.float64
    np.testing.assert_allclose(far.predict(X + 1e7), near.predict(X), atol=0.02)


def test_a_target_far_from_zero_keeps_float64_weights():
    X, y = problem()
    near, far = (javelina.Ridge().fit(X, y + offset).predict(X) for offset in (0, 1e9))
    np.testing.assert_allclose(far - 1e9, near, atol=1e-4)
