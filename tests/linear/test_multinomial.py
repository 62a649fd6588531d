"""Dual ascent and the L1 solver on many classes, and the solvers' speed on separable rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from javelina import LinearSVC, LogisticRegression
from javelina.linear._exact.newton import objective as newton_objective
from javelina.linear._exact.newton import solver as newton
from javelina.linear._exact.proximal import quadratic
from tests.contract import assert_same_bits
from tests.reference.linear import fitted_objective

pytestmark = pytest.mark.filterwarnings("error")


def documents(n_rows, n_features, n_classes):
    """Sparse rows of about unit length, and uneven classes."""
    rng = np.random.default_rng(0)
    X = sp.random(n_rows, n_features, 12 / n_features, "csr", random_state=rng) / 2
    scores = X @ rng.normal(0, 3, (n_features, n_classes)) + np.linspace(0, 4, n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y


def objective(X, y, model, weights):
    scores = model.decision_function(X)
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    squares = np.square(model.coef_).sum()
    squares += model.penalize_intercept * np.square(model.intercept_).sum()
    return model.C * weights @ losses + squares / 2


@pytest.mark.parametrize("n_classes", [3, 16, 35])
@pytest.mark.parametrize("C", [0.5, 300])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"penalize_intercept": True}])
def test_dual_ascent_alone_comes_within_tol(n_classes, C, options, monkeypatch):
    X, y = documents(300, 900, n_classes)
    weights = np.random.default_rng(1).uniform(0.1, 2, len(y))
    model = LogisticRegression(C=C, **options)
    least = objective(X, y, clone(model).set_params(tol=1e-9).fit(X, y, weights), weights)
    monkeypatch.delattr(newton, "Objective")
    assert objective(X, y, model.fit(X, y, weights), weights) <= 1.001 * least
    assert_same_bits(model.coef_, clone(model).set_params(n_jobs=3).fit(X, y, weights).coef_)


@pytest.mark.parametrize("options", [{"C": 1e-5}, {"class_weight": {0: 0}}], ids=str)
def test_what_float32_cannot_finish_is_handed_on(options):
    X, y = documents(300, 900, 4)
    usual, tight = (LogisticRegression(tol=tol, **options).fit(X, y) for tol in (1e-3, 1e-10))
    np.testing.assert_allclose(usual.coef_, tight.coef_, atol=0.03 * np.abs(tight.coef_).max())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_long_rows_reach_their_margins_in_few_sweeps(n_classes):
    X, y = np.random.default_rng(0).normal(size=(60, 20_000)), np.arange(60) % n_classes
    usual, tight = (LogisticRegression(tol=tol).fit(X, y) for tol in (1e-3, 1e-9))
    assert usual.n_iter_[0] <= 8
    assert fitted_objective(X, y, usual) <= 1.001 * fitted_objective(X, y, tight)


@pytest.mark.parametrize("n_classes", [4, 5])
@pytest.mark.parametrize("l1_ratio", [1, 0.9])
def test_l1_does_not_crawl_along_the_classes_common_shift(n_classes, l1_ratio, monkeypatch):
    rng, faces, minimise = np.random.default_rng(0), [], quadratic._minimise_on_face
    X = rng.normal(size=(5000, 10))
    y = (X @ rng.normal(size=(10, n_classes)) + rng.gumbel(size=(5000, n_classes))).argmax(axis=1)
    monkeypatch.setattr(
        quadratic, "_minimise_on_face", lambda *given: faces.append(1) or minimise(*given)
    )
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert len(faces) <= 2 * model.n_iter_[0] <= 24


def test_a_slow_newton_method_hands_separable_rows_to_descent(monkeypatch):
    X, y = documents(500, 450, 2)
    steps, direction = [], newton.Objective.newton_direction
    least = fitted_objective(X, y, LinearSVC(C=1000, tol=1e-9).fit(X, y))
    monkeypatch.setattr(
        newton.Objective, "newton_direction", lambda *given: steps.append(1) or direction(*given)
    )
    assert fitted_objective(X, y, LinearSVC(C=1000).fit(X, y)) <= 1.001 * least
    assert len(steps) <= 15


@pytest.mark.parametrize("scale", [1e6, 1e9])
def test_the_hinge_converges_on_nearly_separable_rows_of_a_huge_scale(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 150)) * (rng.random((400, 150)) < 0.04)
    X, y = X[:200], X[:200, :15].sum(axis=1) + 0.1 * rng.normal(size=200) > 0
    model = LinearSVC(loss="hinge").fit(sp.csr_array(X * scale), y)
    assert ((2 * y - 1) * model.decision_function(X * scale)).min() > 0.999


@pytest.mark.parametrize("n_classes", [2, 3])
def test_newtons_products_leave_out_the_rows_that_are_certain(n_classes, monkeypatch):
    X, _ = documents(1500, 400, n_classes)
    y = (X @ np.random.default_rng(1).normal(size=(400, n_classes))).argmax(axis=1)
    model, kept = LogisticRegression(C=1e5), []
    least = fitted_objective(X, y, clone(model).set_params(tol=1e-9).fit(X.toarray(), y))
    real = newton_objective.Objective.newton_direction

    def counting(self, *arguments):
        kept.append(sum(self._curvature_ends) - sum(first for first, _ in self._shards))
        return real(self, *arguments)

    monkeypatch.setattr(newton_objective.Objective, "newton_direction", counting)
    assert fitted_objective(X, y, model.fit(X, y)) <= 1.001 * least
    assert kept[0] == len(y) > 1.2 * kept[-1]
