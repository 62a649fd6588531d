"""L-BFGS on factored Hessians: its kernels against NumPy, and its optima against Newton's."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from javelina import LinearSVC, LogisticRegression
from javelina.linear._exact.dual import solver as dual
from javelina.linear._exact.lbfgs import objective as lbfgs_objective
from javelina.linear._exact.lbfgs import solver as lbfgs
from javelina.linear._exact.lbfgs.hessian import precondition
from javelina.linear._exact.lbfgs.objective import TiledObjective, costs_of
from javelina.linear._exact.lbfgs.tiles import tile_shape
from javelina.linear._exact.newton import solver as newton
from javelina.linear._exact.solve import Settings
from javelina.linear._exact.table import Table
from javelina.linear._exact.targets import Classes
from javelina.linear._losses import LOGISTIC, Loss
from javelina.linear._penalties import Regulariser
from javelina.runtime.parallel.team import Team
from tests.contract import assert_same_bits
from tests.reference.linear import fitted_objective

pytestmark = pytest.mark.filterwarnings("error")
each_model = pytest.mark.parametrize(
    ("kind", "n_classes"),
    [(LogisticRegression, 2), (LogisticRegression, 5), (LinearSVC, 2), (LinearSVC, 5)],
)


def raw_table(n_rows, n_features, n_classes):
    """Correlated columns of many scales, off centre."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    scores = X @ rng.normal(size=(n_features, n_classes)) / np.sqrt(n_features)
    y = (3 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return (X + 3) * rng.lognormal(0, 1.5, n_features), y


def by_newton(model, X, y, monkeypatch):
    """The least objective, as the other primal solver finds it."""
    with monkeypatch.context() as patch:
        patch.setattr(lbfgs, "suits", lambda X: False)
        tight = type(model)(**model.get_params() | {"tol": 1e-9})
        return fitted_objective(X, y, tight.fit(X, y))


@pytest.fixture
def calls(monkeypatch):
    """The solvers called, and for each pass the count of its rows."""
    seen = {"solvers": set(), "passes": []}

    def watch(owner, name, note):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args, **options: note(args[0]) or real(*args, **options)
        )

    for solver in (dual, lbfgs, newton):
        watch(solver, "solve", lambda _, solver=solver: seen["solvers"].add(solver))
    watch(TiledObjective, "evaluate", lambda self: seen["passes"].append(len(self._block.rows)))
    return seen


@pytest.mark.parametrize("n_features", [1, 7, 8, 31, 32, 70, 260])
@pytest.mark.parametrize("intercept", [(True, False), (True, True), (False, False)], ids=str)
def test_a_pass_and_its_factors_are_numpys(n_features, intercept):
    X, y = raw_table(1001, n_features, 6)
    penalty = Regulariser(*intercept)
    table = Table(X, Classes(y, 6), Settings(Loss(LOGISTIC), 0.5, penalty, 1e-3, 1))
    problem, _ = table.set_up(np.arange(6))
    rng, size = np.random.default_rng(1), n_features + 1
    rows = np.column_stack([X, np.ones(len(X))])
    weights, vectors = np.zeros((2, 6, tile_shape(n_features)[1]))
    weights[:, :size] = rng.normal(size=(6, size)) / np.abs(rows).sum(axis=1).mean()
    vectors[:, :size] = right_sides = rng.normal(size=(6, size))
    with Team(2) as team:
        objective = TiledObjective(problem, weights, costs_of(len(X), n_features, 6), team)
        objective.use_factors()
        objective.evaluate(np.arange(6))
        objective.estimate_hessians(np.arange(6), np.zeros(6))

    probabilities = softmax(rows @ weights[:, :size].T, axis=1)
    gradient = 0.5 * (probabilities - np.eye(6)[y]).T @ rows
    np.testing.assert_allclose(objective.sums.sum(axis=0)[:, :size], gradient, atol=1e-8)
    used = n_features + penalty.fit_intercept
    ridge = np.diag([1.0] * n_features + [penalty.penalize_intercept])
    for output, probability in enumerate(probabilities.T):
        hessian = ridge + (0.5 * probability * (1 - probability) * rows.T) @ rows
        centred = np.diag(hessian - ridge)[:-1].copy()
        centred -= penalty.fit_intercept * hessian[-1, :-1] ** 2 / hessian[-1, -1]
        hessian[:-1, :-1] += np.diag(np.minimum(lbfgs_objective._CAUTION, centred / 10))
        expected = np.linalg.solve(hessian[:used, :used], right_sides[output, :used])
        precondition(objective.preconditioner, output, output + 1, vectors[np.newaxis])
        np.testing.assert_allclose(vectors[output, :used], expected, rtol=1e-5, atol=1e-8)
        assert not vectors[output, used:].any()


@each_model
@pytest.mark.parametrize("C", [0.01, 100])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_raw_columns_come_within_tol(kind, n_classes, C, form, calls, monkeypatch):
    X, y = raw_table(700, 25, n_classes)
    model = kind(C=C).fit(form(X), y)
    assert calls["solvers"] == {lbfgs}
    assert len(calls["passes"]) < 60
    assert fitted_objective(X, y, model) <= 1.001 * by_newton(model, X, y, monkeypatch)


@each_model
def test_without_room_for_factors_the_diagonal_converges(kind, n_classes, monkeypatch):
    X, y = raw_table(300, 10, n_classes)
    monkeypatch.setattr(lbfgs_objective, "_WIDEST_FACTOR", 0)
    monkeypatch.delattr(TiledObjective, "use_factors")
    model = kind().fit(X, y)
    assert fitted_objective(X, y, model) <= 1.001 * by_newton(model, X, y, monkeypatch)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_far_from_zero_changes_only_the_intercept(n_classes):
    X, y = raw_table(500, 4, n_classes)
    near, far = (LogisticRegression(tol=1e-6).fit(X + shift, y) for shift in (0, [1e8, 0, 0, 1e6]))
    np.testing.assert_allclose(far.coef_, near.coef_, rtol=1e-2, atol=1e-3)


@each_model
def test_equal_columns_share_their_weight_when_the_penalty_is_lost(kind, n_classes):
    X, y = raw_table(500, 4, n_classes)
    single, double = (kind(C=1e13, tol=1e-10).fit(X[:, at], y) for at in ([0, 1, 2], [0, 1, 2, 2]))
    np.testing.assert_allclose(double.coef_[:, 2:], single.coef_[:, [2, 2]] / 2, atol=1e-3)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_a_tall_table_takes_few_whole_passes_even_if_its_classes_alternate(
    kind, calls, monkeypatch
):
    rng = np.random.default_rng(0)
    y = np.arange(80_000) % 2
    X = rng.normal(size=(len(y), 5)) + y[:, np.newaxis]
    model = kind().fit(X, y)
    assert calls["passes"].count(len(y)) <= 5 < len(calls["passes"])
    assert fitted_objective(X, y, model) <= 1.001 * by_newton(model, X, y, monkeypatch)


@each_model
def test_columns_that_a_sample_misses_are_still_fitted(kind, n_classes, monkeypatch):
    X, y = raw_table(20_000, 3, n_classes)
    rare = np.zeros((len(X), 10))
    rare[np.arange(50) * 397, np.arange(50) % 10] = 1000
    X = np.column_stack([X, rare])
    model = kind(tol=1e-6).fit(X, y)
    assert fitted_objective(X, y, model) <= (1 + 1e-6) * by_newton(model, X, y, monkeypatch)


@each_model
def test_threads_that_share_passes_and_hessians_change_no_bit(kind, n_classes):
    X, y = raw_table(2500, 140, n_classes)
    assert_same_bits(*(kind(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 3)))


def test_long_sparse_rows_are_not_expanded(calls):
    X = sp.random(300, 3000, density=0.005, format="csr", random_state=0)
    for n_classes in (2, 3):
        LogisticRegression().fit(X, np.arange(300) % n_classes)
    assert calls["solvers"] == {dual}


def test_a_sample_holds_the_rows_of_rare_standardised_levels(calls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 40))
    y = (X[:, :3] + rng.gumbel(size=(len(X), 3))).argmax(axis=1)
    LogisticRegression().fit(X, y)
    usual = len(calls["passes"])
    LogisticRegression().fit(np.column_stack([X, np.eye(len(X), 20) * np.sqrt(len(X))]), y)
    assert len(calls["passes"]) - usual <= usual + 15
