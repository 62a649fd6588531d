"""Real targets, a loss's parameter and a penalty's constraint reach every solver through `fit`."""

import numpy as np
import pytest
import scipy.sparse as sp

from javelina._data.label_sets import label_sets
from javelina.linear._exact import choice
from javelina.linear._exact.fit import Start, fit
from javelina.linear._exact.path import fit_path
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.targets import Labels, Values
from javelina.linear._losses import LOSSES, Loss
from javelina.linear._penalties import Penalty, Regulariser
from tests.linear.test_losses import EPSILON, VALUES
from tests.reference.linear import least_objective

pytestmark = pytest.mark.filterwarnings("error")
SMOOTH = ["squared_error", "squared_epsilon_insensitive", "huber", "modified_huber"]
FREE, PENALISED = Regulariser(True, False), Regulariser(True, True)


def generated(name, n_outputs, n_rows=60, n_features=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) / 2
    Y = 3 * X @ rng.normal(size=(n_features, n_outputs)) + rng.normal(1, 1, (n_rows, n_outputs))
    if name == "modified_huber":
        return X, np.sign(Y), Labels(label_sets(Y > 0))
    return X, Y, Values(Y)


def settings_of(name, penalty, C=0.5, tol=1e-4):
    return Settings(Loss(LOSSES[name], EPSILON), C, penalty, tol, 1000)


def assert_optimal(X, Y, fitted, name, penalty, costs, tol=1e-4):
    assert not fitted.unconverged.any()
    for output in {0, Y.shape[1] - 1}:
        model = np.append(fitted.coef[output], fitted.intercept[output])
        penalised = model if penalty.penalize_intercept else model[:-1]
        losses = VALUES[name](X @ model[:-1] + model[-1], Y[:, output])
        reached = np.sum(costs * losses) + penalty.value(penalised)
        least = least_objective(X, Y[:, output], name, EPSILON, costs, penalty)
        assert -1e-6 < reached / least - 1 < 1.5 * tol


@pytest.mark.parametrize("n_outputs", [1, 18])
@pytest.mark.parametrize("penalty", [FREE, PENALISED], ids=["free", "penalised"])
@pytest.mark.parametrize(
    ("name", "solver"),
    [(name, solver) for name in SMOOTH for solver in ("dual", "dual in parts", "lbfgs", "newton")]
    + [("epsilon_insensitive", "dual"), ("epsilon_insensitive", "newton")],
)
def test_each_solver_alone_reaches_the_optimum(name, solver, penalty, n_outputs, monkeypatch):
    solver, in_parts, _ = solver.partition(" in parts")
    monkeypatch.setattr(choice, "_plan_descent", lambda *_: (3 if in_parts else 1, 1000))
    for other in {"dual", "lbfgs", "newton"} - {solver}:
        monkeypatch.setattr(getattr(choice, other), "solve", lambda *_, **__: None)
    X, Y, targets = generated(name, n_outputs)
    weights = np.arange(len(X)) % 3.0
    fitted = fit(X, targets, settings_of(name, penalty), sample_weight=weights)
    assert_optimal(X, Y, fitted, name, penalty, 0.5 * weights)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("strengths", [Penalty(0, 4), Penalty(1, 4)], ids=["lasso", "elastic net"])
def test_the_proximal_solver_reaches_the_optimum(name, form, strengths):
    X, Y, targets = generated(name, 2)
    penalty = Regulariser(True, False, strengths)
    fitted = fit(form(X), targets, settings_of(name, penalty))
    assert (fitted.coef == 0).any()
    assert_optimal(X, Y, fitted, name, penalty, 0.5)


def ridge(X, Y, C):
    centred = X - X.mean(axis=0)
    return np.linalg.solve(
        centred.T @ centred + np.eye(X.shape[1]) / C, centred.T @ (Y - Y.mean(0))
    ).T


@pytest.mark.parametrize("shape", [(60, 6), (40, 90), (40_000, 3)], ids=str)
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e8), (1e12, 0)])
def test_ridge_at_any_scale_of_the_targets(shape, scale, offset):
    X, Y, _ = generated("squared_error", 3, *shape)
    fitted = fit(X, Values(Y * scale + offset), settings_of("squared_error", FREE))
    assert not fitted.unconverged.any()
    expected = ridge(X, Y, 0.5)
    assert np.linalg.norm(fitted.coef / scale - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_corner_is_found_at_any_scale_of_the_targets(scale):
    X, Y, targets = generated("epsilon_insensitive", 1)
    settings = settings_of("epsilon_insensitive", PENALISED, tol=1e-7)
    scaled = settings._replace(loss=settings.loss._replace(epsilon=EPSILON * scale), C=0.5 * scale)
    fitted = fit(X, Values(Y * scale), scaled)
    assert not fitted.unconverged.any()
    np.testing.assert_allclose(fitted.coef / scale, fit(X, targets, settings).coef, atol=5e-3)


def test_a_path_and_a_warm_start_on_several_targets():
    X, Y, targets = generated("squared_error", 18)
    settings, Cs = settings_of("squared_error", FREE, tol=1e-10), np.array([1, np.inf, 0.01])
    path = fit_path(X, targets, settings, Cs)
    assert path.outcome == (3 * 18, 0, 0)
    for C, models in zip(Cs, path.models, strict=True):
        np.testing.assert_allclose(models[:, :-1], ridge(X, Y, C), atol=1e-4)
    start = Start(path.models[0, :, :-1], path.models[0, :, -1])
    assert not fit(X, targets, settings._replace(C=1.0, tol=1e-6), start=start).n_iter.any()


@pytest.mark.parametrize("name", ["squared_error", "epsilon_insensitive"])
def test_a_constant_target_gets_no_weights(name):
    X, _, _ = generated(name, 1)
    fitted = fit(X, Values(np.full((len(X), 1), 7.0)), settings_of(name, FREE))
    assert not fitted.unconverged.any()
    np.testing.assert_allclose(X @ fitted.coef[0] + fitted.intercept, 7)


def test_a_corner_with_an_l1_term_is_refused():
    X, _, targets = generated("epsilon_insensitive", 1)
    with pytest.raises(ValueError, match="needs a smooth loss"):
        fit(X, targets, settings_of("epsilon_insensitive", Regulariser(True, False, Penalty(0, 1))))
