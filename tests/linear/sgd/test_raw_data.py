"""The defaults reach their objective's optimum on rows as they come, and say nothing."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from javelina.linear._sgd.solvers import automatic
from tests.linear.sgd.helpers import SplitShards, weights_of
from tests.promises.store import STORE
from tests.reference.sgd import objective, optimum

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
NORMAL = RNG.standard_normal((3000, 10))
TARGET = NORMAL @ np.linspace(1, 0, 10) + 0.5 * RNG.standard_normal(3000)
SIGNS = np.where(TARGET > 0, 1, -1)
TRAIN, TEST = slice(1000), slice(1000, None)
UNLIKE = NORMAL * np.logspace(6, -1, 10) + [1.7e9, *np.logspace(3, 0, 9)]  # a timestamp first
TABLES = {
    "unlike": UNLIKE,
    "large": NORMAL * 1e4,
    "small": NORMAL * 0.03,
    "correlated": NORMAL + 30 * RNG.standard_normal((3000, 1)),
}
CANCER, DIAGNOSES = load_breast_cancer(return_X_y=True)
each_table = pytest.mark.parametrize("name", TABLES)


def best_scores(X, y, loss, alpha=1e-4, **options):
    model = optimum(X[TRAIN], y[TRAIN], loss, alpha, **options)
    return X[TEST] @ model[:-1] + model[-1]


def accuracy(scores):
    return np.mean(np.sign(scores) == SIGNS[TEST])


def stream(model, X, y, sizes):
    options = {"classes": [-1, 1]} if isinstance(model, SGDClassifier) else {}
    for rows in np.split(np.arange(len(y)), np.cumsum(sizes)):
        model.partial_fit(X[rows], y[rows], **options)
    return model


@each_table
@pytest.mark.parametrize("strategy", ["serial", "hogwild", "sync", "elastic"])
def test_every_strategy(name, strategy):
    X, options = TABLES[name], {"strategy": strategy, "n_jobs": 2, "random_state": 0}
    model = SGDClassifier(**options).fit(X[TRAIN], SIGNS[TRAIN])
    assert model.score(X[TEST], SIGNS[TEST]) > accuracy(best_scores(X, SIGNS, "hinge")) - 0.015
    best = r2_score(TARGET[TEST], best_scores(X, TARGET, "squared_error"))
    model = SGDRegressor(**options).fit(X[TRAIN], TARGET[TRAIN])
    assert model.score(X[TEST], TARGET[TEST]) > best - 0.01


@each_table
@pytest.mark.parametrize("layout", [np.float32, sp.csr_array])
def test_pegasos(name, layout):
    X = TABLES[name]
    best = accuracy(best_scores(X, SIGNS, "hinge", 0.01, penalize_intercept=True))
    model = PegasosSVC().fit(layout(X[TRAIN]), SIGNS[TRAIN])
    assert model.score(X[TEST], SIGNS[TEST]) > best - 0.015


@each_table
def test_a_stream_of_uneven_batches(name):
    X, sizes = TABLES[name], [1] * 20 + [300, 1, 2, 50, 400, 1]
    model = stream(SGDClassifier(random_state=0), X[TRAIN], SIGNS[TRAIN], sizes)
    assert model.score(X[TEST], SIGNS[TEST]) > accuracy(best_scores(X, SIGNS, "hinge")) - 0.03
    best = r2_score(TARGET[TEST], best_scores(X, TARGET, "squared_error"))
    model = stream(SGDRegressor(random_state=0), X[TRAIN], TARGET[TRAIN], sizes)
    assert model.score(X[TEST], TARGET[TEST]) > best - 0.03


@pytest.mark.parametrize("size", [5, 100])
@pytest.mark.parametrize("start", [0, 1e-4])
def test_a_column_that_appears_or_grows_late(start, size):
    X = NORMAL * 1000
    X[:100, :3] *= start
    for model, y in (SGDClassifier(), SIGNS), (SGDRegressor(), TARGET):
        stream(model.set_params(random_state=0), X[TRAIN], y[TRAIN], [size] * (999 // size))
        whole = clone(model).fit(X[TRAIN], y[TRAIN])
        assert model.score(X[TEST], y[TEST]) > whole.score(X[TEST], y[TEST]) - 0.03


def test_a_stream_goes_on_from_a_fit_and_from_edited_weights():
    model = SGDRegressor(random_state=0).fit(UNLIKE[TRAIN], TARGET[TRAIN])
    before = model.score(UNLIKE[TEST], TARGET[TEST])
    stream(model, UNLIKE[:20], TARGET[:20], [1] * 19)
    assert model.score(UNLIKE[TEST], TARGET[TEST]) > before - 0.005
    model.intercept_ = model.intercept_ + 100
    model.partial_fit(UNLIKE[:1], TARGET[:1])
    assert model.predict(UNLIKE).mean() > 90


@pytest.mark.parametrize("sign", [1, -1])
def test_one_wild_cell(sign):
    X = NORMAL.copy()
    X[np.argmax(SIGNS), 0] = sign * 1e6
    for model, alpha in (SGDClassifier(random_state=0), 1e-4), (PegasosSVC(), 0.01):
        model.fit(X[TRAIN], SIGNS[TRAIN])
        best = accuracy(best_scores(X, SIGNS, "hinge", alpha))
        assert model.score(X[TEST], SIGNS[TEST]) > best - 0.015


@pytest.mark.parametrize("heavy", [3e3, 1e5])
@pytest.mark.parametrize("row", range(3))
def test_pegasos_with_a_row_that_outweighs_all_others(row, heavy):
    weights = np.where(np.arange(1000) == row, heavy, 1.0)
    options = {"weights": weights / weights.mean(), "penalize_intercept": True}
    best = accuracy(best_scores(NORMAL, SIGNS, "hinge", 0.01, **options))
    model = PegasosSVC().fit(NORMAL[TRAIN], SIGNS[TRAIN], weights)
    assert model.score(NORMAL[TEST], SIGNS[TEST]) > best - 0.01


@pytest.mark.parametrize("model", [SGDClassifier(random_state=0), PegasosSVC()])
@pytest.mark.parametrize(("load", "least"), [(load_wine, 0.9), (load_breast_cancer, 0.93)])
def test_raw_real_tables(model, load, least):
    X, X_test, y, y_test = train_test_split(*load(return_X_y=True), test_size=0.4, random_state=0)
    assert model.fit(X, y).score(X_test, y_test) > least


@pytest.mark.parametrize("model", [SGDClassifier(random_state=0), PegasosSVC()])
def test_few_rows_of_large_values_get_a_wide_margin_in_their_own_units(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 100)) * 10 + rng.standard_normal((3000, 3)) @ rng.normal(
        0, 100, (3, 100)
    )
    y = np.sign(X.sum(axis=1))
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_few_rows_with_columns_of_unlike_scale(layout):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((3000, 40))
    y = scale(Z @ rng.standard_normal(40)) + 0.3 * rng.standard_normal(3000)
    X = (Z + 2) * np.logspace(-2, 2, 40)
    best = Ridge(1e-4 * 80).fit(X[:80], y[:80]).score(X[TEST], y[TEST])
    model = SGDRegressor(random_state=0).fit(layout(X[:80]), y[:80])
    assert model.score(X[TEST], y[TEST]) > best - 0.01
    signs = np.sign(y)
    exact = optimum(X[:200], signs[:200], "log_loss", 1e-4)
    best = np.mean(np.sign(X[TEST] @ exact[:-1] + exact[-1]) == signs[TEST])
    model = SGDClassifier("log_loss", random_state=0).fit(layout(X[:200]), signs[:200])
    assert model.score(X[TEST], signs[TEST]) > best - 0.015


@pytest.mark.parametrize("model", [SGDClassifier(random_state=0), PegasosSVC(), SGDRegressor()])
def test_rows_that_alternate_between_two_kinds(model):
    X, y = np.tile(UNLIKE[:2048], (2, 1)), np.tile(SIGNS[:2048], 2)
    best = model.set_params(random_state=0).fit(X, y).score(UNLIKE, SIGNS)
    model.fit(X, y, sample_weight=np.arange(len(y)) % 2)
    assert model.score(UNLIKE, SIGNS) > best - 0.02
    X[::2, 1] = 0
    shuffled = np.random.default_rng(0).permutation(len(y))
    best = model.fit(X[shuffled], y[shuffled]).score(X, y)
    assert model.fit(X, y).score(X, y) > best - 0.01


def test_one_percent_of_positives():
    y = np.quantile(TARGET, 0.99) < TARGET
    assert PegasosSVC().fit(NORMAL, y).score(NORMAL, y) >= 0.99


@pytest.mark.parametrize("weight", [1e-3, 1e3])
def test_uniform_weights(weight):
    weights = np.full(1000, weight)
    scores = best_scores(NORMAL, SIGNS, "log_loss", weights=weights)
    model = SGDClassifier("log_loss", random_state=0)
    model.fit(NORMAL[TRAIN], SIGNS[TRAIN], sample_weight=weights)
    best = log_loss(SIGNS[TEST], 1 / (1 + np.exp(-scores)))
    assert log_loss(SIGNS[TEST], model.predict_proba(NORMAL[TEST])) < 1.03 * best


def test_the_hinge_objective_is_near_its_optimum_on_few_rows():
    X, y = NORMAL[:300], SIGNS[:300]
    model = SGDClassifier(random_state=0).fit(X, y)
    found, best = objective(model, X, y, "hinge", 1e-4), optimum(X, y, "hinge", 1e-4)
    model.coef_, model.intercept_ = best[None, :-1], best[-1:]
    assert found < 1.05 * objective(model, X, y, "hinge", 1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-6, 5), (1e6, 1e9)])
def test_small_correlated_columns_and_any_target(factor, offset):
    X, y = scale(CANCER)[:, 1:] * 0.01, scale(CANCER)[:, 0] * factor + offset
    best = Ridge(1e-4 * len(y)).fit(X, y).score(X, y)
    assert SGDRegressor(random_state=0).fit(X, y).score(X, y) == pytest.approx(best, abs=0.01)


def test_l1_finds_the_zeros_among_correlated_raw_columns():
    X, y = np.delete(CANCER, 1, 1), scale(CANCER[:, 1])
    exact = Lasso(0.01, max_iter=10**5).fit(X, y)
    model = SGDRegressor(penalty="l1", alpha=0.01, random_state=0).fit(X, y)
    ours, best = (objective(m, X, y, "squared_error", 0.01, 1.0) for m in (model, exact))
    assert ours < 1.02 * best
    assert np.sum(model.coef_ == 0) >= np.sum(exact.coef_ == 0) - 2


@pytest.mark.parametrize("model", [SGDClassifier(alpha=0.003, random_state=0), PegasosSVC()])
def test_wide_sparse_rows_with_offset_columns(model):
    rare = sp.random_array((3000, 2000), density=0.002, random_state=np.random.default_rng(0))
    X = sp.hstack([sp.csr_array(UNLIKE), rare], "csr")
    model.fit(X[TRAIN], SIGNS[TRAIN])
    options = {"penalize_intercept": isinstance(model, PegasosSVC)}
    best = accuracy(best_scores(UNLIKE, SIGNS, "hinge", model.alpha, **options))
    assert model.score(X[TEST], SIGNS[TEST]) > best - 0.02
    dense = clone(model).fit(X[TRAIN].toarray(), SIGNS[TRAIN])
    assert np.mean(dense.predict(X) == model.predict(X)) > 0.99


@pytest.mark.parametrize("strategy", ["serial", "hogwild", "sync", "elastic"])
def test_rows_that_are_transformed_in_blocks_give_the_same_model(strategy, monkeypatch):
    model = SGDRegressor(strategy=strategy, max_iter=2, tol=None, n_jobs=1, random_state=0)
    given = np.tile(UNLIKE, (3, 1)), np.tile(TARGET, 3), None, None, np.arange(9000) % 3
    expected = model.fit(*given).predict(UNLIKE)
    monkeypatch.setattr(automatic, "_MAX_COPIED_ENTRIES", 0)
    assert_allclose(model.fit(*given).predict(UNLIKE), expected, atol=1e-8)


@pytest.mark.parametrize("model", [SGDClassifier("log_loss", strategy="sync"), PegasosSVC()])
def test_shards_of_unlike_rows_give_the_local_model(model):
    order = np.argsort(UNLIKE[:, 0])
    X, y = UNLIKE[order], SIGNS[order]
    local = clone(model.set_params(random_state=0)).fit(X, y)
    model._fit_shards(SplitShards(model, X, y, [0, 1, 700, 3000]))
    assert_allclose(weights_of(model), weights_of(local), rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name"), [(SGDClassifier, "optimal"), (SGDRegressor, "invscaling")]
)
def test_auto_with_an_eta0_is_the_named_schedule(kind, name):
    auto, named = (kind(learning_rate=one, eta0=0.02, random_state=0) for one in ("auto", name))
    assert_allclose(*(weights_of(m.fit(NORMAL, SIGNS)) for m in (auto, named)), rtol=0)


def test_a_stored_pegasos_keeps_the_papers_steps():
    model = pickle.loads((STORE / "format-2" / "PegasosSVC.pickle").read_bytes())
    assert (model.fit_intercept, model.precondition) == (False, False)


def test_a_rare_class_is_fitted_as_closely_as_a_common_one():
    X = np.random.default_rng(0).standard_normal((2000, 30)) * 0.3
    y = np.where(X[:, 0] + X[:, 1] + 0.1 * NORMAL[:2000, 0] > 1, 1, -1)
    model = SGDClassifier(random_state=0).fit(X, y)
    found, best = objective(model, X, y, "hinge", 1e-4), optimum(X, y, "hinge", 1e-4)
    model.coef_, model.intercept_ = best[None, :-1], best[-1:]
    assert found < 1.2 * objective(model, X, y, "hinge", 1e-4)
