import numpy as np
import pytest
from numpy.testing import assert_allclose

from javelina import RVR
from tests.contract import check_scikit_learn_contract
from tests.reference import rvm as reference
from tests.rvm.data import WEIGHTS_ARE_NOT_ROWS

pytestmark = pytest.mark.filterwarnings("error")
each_solver = pytest.mark.parametrize("solver", ["auto", "reestimate", "sequential"])


def noisy_sinc(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.uniform(-10, 10, (n_rows, 1))
    return X, np.sinc(X[:, 0] / np.pi) + 0.1 * generator.standard_normal(n_rows)


@pytest.mark.filterwarnings("ignore")
def test_contract():
    check_scikit_learn_contract(RVR(), WEIGHTS_ARE_NOT_ROWS)


@each_solver
def test_sinc_noise_is_recovered_and_intervals_cover(solver):
    model = RVR(gamma=1 / 9, solver=solver).fit(*noisy_sinc(400))
    X, y = noisy_sinc(4000, seed=1)
    mean, std = model.predict(X, return_std=True)
    assert np.sqrt(model.noise_variance_) == pytest.approx(0.1, rel=0.08)
    assert np.mean(abs(y - mean) < 1.96 * std) == pytest.approx(0.95, abs=0.03)
    assert len(model.relevance_) <= (15 if solver == "reestimate" else 8)  # which keeps twins


@each_solver
def test_attributes_are_the_exact_posterior(solver):
    X, y = noisy_sinc(80)
    model = RVR(gamma=0.2, solver=solver, noise="gaussian", calibrate=False).fit(X, y)
    used, noise = np.isfinite(model.alpha_), model.noise_variance_
    design = reference.with_bias(reference.rbf(X, model.relevance_vectors_, 0.2))[:, used]
    alpha, centred = model.alpha_[used], y - y.mean()
    covariance = np.linalg.inv(design.T @ design / noise + np.diag(alpha))
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, y.mean() + design @ covariance @ design.T @ centred / noise, atol=1e-9)
    assert_allclose(std**2, noise + (design @ covariance * design).sum(axis=1))
    expected = reference.gaussian_log_evidence(design, centred, alpha, noise)
    assert model.log_evidence_ == pytest.approx(expected)


@each_solver
def test_the_model_follows_the_targets_scale_and_offset(solver):
    X, y = noisy_sinc(100)
    mean, std = RVR(gamma=0.2, solver=solver).fit(X, y).predict(X, return_std=True)
    scaled = RVR(gamma=0.2, solver=solver).fit(X, 1000 * y + 77).predict(X, return_std=True)
    assert_allclose(scaled, [1000 * mean + 77, 1000 * std], atol=1e-3)


@each_solver
@pytest.mark.parametrize("level", [0.0, 0.1, -3e9])
def test_constant_target(solver, level):
    X, _ = noisy_sinc(30)
    mean, std = RVR(solver=solver).fit(X, np.full(30, level)).predict(X + 1, return_std=True)
    assert_allclose(mean, level)
    assert np.isfinite(std).all()


@each_solver
@pytest.mark.parametrize(("n_rows", "gamma"), [(1, 1.0), (2, 1.0), (60, 1e-12), (60, 1e12)])
def test_awkward_data_gives_a_finite_model(solver, n_rows, gamma):
    X, y = noisy_sinc(n_rows)
    for copies in (1, 2):
        model = RVR(gamma=gamma, solver=solver).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
        assert np.isfinite(model.predict(X + 0.1, return_std=True)).all()


@each_solver
def test_a_noiseless_plane(solver):
    X = np.random.default_rng(0).standard_normal((50, 3))
    model = RVR(kernel="linear", solver=solver).fit(X, X @ [1, -2, 3] + 5)
    assert_allclose([*model.coef_, model.intercept_], [1, -2, 3, 5], atol=1e-3)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


def test_a_target_out_of_range_is_refused():
    with pytest.raises(ValueError, match="Rescale"):
        RVR().fit(np.eye(2), [0, 1e200])
