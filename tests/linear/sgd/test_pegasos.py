from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

from javelina import PegasosSVC
from javelina._data.random import shuffled
from javelina.linear._pegasos import solver
from tests.contract import assert_same_bits, check_scikit_learn_contract
from tests.linear.sgd.helpers import Interrupted, SplitShards, problem, weights_of
from tests.reference.sgd import objective, pegasos

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
Paper = partial(PegasosSVC, fit_intercept=False, precondition=False)


def test_contract():
    check_scikit_learn_contract(PegasosSVC())


@LAYOUTS
@pytest.mark.parametrize("n_features", [1, 15, 16, 28, 33])
@pytest.mark.parametrize("projection", [False, True])
@pytest.mark.parametrize("small_work", [0, np.inf], ids=["Python's loop", "compiled loop"])
def test_equals_the_recurrence(monkeypatch, layout, n_features, projection, small_work):
    monkeypatch.setattr(solver, "_SMALL_STEP_WORK", small_work)
    X, y, _ = problem(203, n_features)
    expected = pegasos(X, y, 0.01, [np.arange(203)] * 30, projection)
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-5)]:
        model = Paper(max_iter=30, projection=projection).fit(layout(X.astype(dtype)), y)
        assert_allclose(weights_of(model), np.append(expected, 0), atol=tolerance)


@LAYOUTS
def test_minibatches_and_the_intercept_equal_the_recurrence(layout):
    X, y, _ = problem()
    batches = [shuffled(200, 5, step // 3, step % 3 * 60, step % 3 * 60 + 60) for step in range(20)]
    model = Paper(max_iter=20, batch_size=60, fit_intercept=True, random_state=5)
    expected = pegasos(np.column_stack([X, np.ones(200)]), y, 0.01, batches)
    assert_allclose(weights_of(model.fit(layout(X), y)), expected, atol=1e-12)


@LAYOUTS
@pytest.mark.parametrize("n_features", [1, 20, 150])
@pytest.mark.parametrize("options", [{}, {"batch_size": 30}, {"tol": 0.1, "max_iter": 10**20}])
def test_both_loops_take_the_same_steps(monkeypatch, layout, n_features, options):
    X = problem(100, n_features)[0] + 1
    y, weights = np.arange(100) % 3, np.linspace(0, 2, 100)
    models = []
    for small_work in (0, np.inf):
        monkeypatch.setattr(solver, "_SMALL_STEP_WORK", small_work)
        models.append(PegasosSVC(alpha=0.1, random_state=0, **options).fit(layout(X), y, weights))
    for name in ("coef_", "intercept_", "loss_curve_"):
        assert_allclose(*(getattr(model, name) for model in models), atol=1e-10)


def test_tol_stops_early_and_the_curve_is_the_objective():
    X, y, _ = problem()
    model = Paper(max_iter=10_000, tol=1e-3).fit(X, y)
    assert 10 < model.n_iter_ < 10_000
    before = Paper(max_iter=model.n_iter_ - 1).fit(X, y)
    assert model.loss_curve_[-1] == pytest.approx(objective(before, X, y, "hinge", 0.01))


@LAYOUTS
def test_the_same_bits_at_any_thread_count(layout):
    X, y, _ = problem(80_001, 28)
    X = layout(X.astype(np.float32))
    one, *others = (PegasosSVC(max_iter=5, n_jobs=n).fit(X, y) for n in (1, 2, 8))
    for other in others:
        assert_same_bits(other.loss_curve_, one.loss_curve_)
        assert_same_bits(other.coef_, one.coef_)


def test_a_sum_over_very_many_float32_rows_is_accurate():
    X, y = np.full((2**25, 1), 0.1, np.float32), np.ones(2**25, bool)
    y[0] = False
    model = Paper(alpha=1, max_iter=1, n_jobs=1).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(0.1, rel=1e-6)


@pytest.mark.parametrize("batch_size", [None, 30])
def test_uneven_shards_and_a_restart_give_the_local_fit(batch_size):
    X, _, target = problem()
    rows = np.argsort(target)
    X, y = X[rows], np.digitize(target[rows], [-0.5, 0.7])
    given = X, y, [0, 1, 130, 200], np.random.default_rng(0).random(200)
    model = PegasosSVC(max_iter=20, batch_size=batch_size, fit_intercept=True, random_state=0)
    local = clone(model).fit(X, y, given[-1])
    killed = SplitShards(model, *given, stop_after=8)
    with pytest.raises(Interrupted):
        model._fit_shards(killed)
    shards = SplitShards(model, *given, saved=killed.saved)
    model._fit_shards(shards)
    assert shards.n_checkpoints == 12
    assert_allclose(weights_of(model), weights_of(local), atol=1e-12)
