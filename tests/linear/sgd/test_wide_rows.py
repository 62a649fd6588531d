"""Text and hashed features: the intercept's rate, and the cost of columns that no row uses."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from javelina import PegasosSVC, SGDClassifier, SGDRegressor
from javelina.io import load_cluto
from javelina.linear import _narrowing
from tests.data import data_path
from tests.linear.sgd.helpers import SplitShards, weights_of
from tests.memory import peak_memory

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def documents(n_rows=700, width=3000, n_classes=10, seed=0):
    """Generated unit rows of 40 words, a quarter of them from their class's own 60."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    words = rng.integers(width, size=(n_rows, 40))
    words[:, :10] = 60 * y[:, None] + rng.integers(60, size=(n_rows, 10))
    rows = np.arange(words.size, dtype=np.int32) // 40
    X = sp.csr_array((np.ones(words.size), (rows, words.ravel().astype(np.int32))), (n_rows, width))
    return normalize(X), y


def hashed(X, width):
    columns = np.random.default_rng(0).choice(width, X.shape[1], replace=False).astype(np.int32)
    return sp.csr_array((X.data, columns[X.indices], X.indptr), (X.shape[0], width)), columns


def stream_accuracy(kind, X, y):
    scores, n_training = [], int(0.7 * len(y))
    for seed in range(5):
        order, model = np.random.default_rng(seed).permutation(len(y)), kind(random_state=seed)
        for rows in np.split(order[:n_training], range(200, n_training, 200)):
            model.partial_fit(X[rows], y[rows], classes=np.unique(y))
        scores.append(model.score(X[order[n_training:]], y[order[n_training:]]))
    return np.mean(scores)


def tr45():
    X = load_cluto(data_path("cluto_tr45", "tr45.mat.gz")).X
    y = data_path("cluto_tr45", "tr45.mat.rclass").read_text().split()
    return TfidfTransformer().fit_transform(X), np.array(y)


@pytest.mark.parametrize("load", [documents, tr45])
def test_one_pass_over_text_is_as_accurate_as_scikit_learns(load):
    X, y = load()
    theirs = stream_accuracy(linear_model.SGDClassifier, X, y)
    assert stream_accuracy(SGDClassifier, X, y) > theirs - 0.015


def test_the_intercepts_rate_depends_on_the_values_not_on_their_layout_or_shards():
    X, y = documents(200, 700, 3)
    model = SGDClassifier(max_iter=2, tol=None, batch_size=4, random_state=0)
    dense, sparse = (weights_of(clone(model).fit(rows, y)) for rows in (X.toarray(), X))
    assert_allclose(dense, sparse, atol=1e-9)
    model._fit_shards(SplitShards(model, X, y, [0, 3, 130, 200]))
    assert_allclose(weights_of(model), sparse, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"learning_rate": "optimal"}])
def test_a_target_offset_by_100_is_learnt_from_text(settings):
    X, y = documents(4000)
    model = SGDRegressor(random_state=0, **settings).fit(X, 100.0 + (y == 0))
    X, y = documents(seed=1)
    assert model.intercept_[0] > 80
    assert model.predict(X).mean() == pytest.approx(100.1, abs=0.5)


@pytest.mark.parametrize(
    "model",
    [
        PegasosSVC(max_iter=5, fit_intercept=True),
        SGDClassifier(max_iter=3, tol=None, penalty="elasticnet", random_state=0),
        SGDClassifier(max_iter=3, tol=None, early_stopping=True, random_state=0),
        SGDRegressor(max_iter=3, tol=None, random_state=0),
    ],
)
def test_unused_columns_change_nothing_and_cost_no_working_memory(model):
    X, y = documents(300, n_classes=3)
    wide, columns = hashed(X, 2**21)
    expected = clone(model).fit(X, y)
    model.fit(wide, y)
    assert_allclose(model.coef_[..., columns], expected.coef_, atol=1e-12)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-12)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(expected.coef_)
    assert peak_memory(lambda: model.fit(wide, y)) < 1.15 * model.coef_.nbytes


def test_validation_rows_and_starting_weights_may_use_other_columns(monkeypatch):
    X, y = documents(300, n_classes=2)
    X = hashed(X, 2**16)[0]
    start = sp.random_array(
        (1, 2**16), density=0.01, random_state=np.random.default_rng(0)
    ).toarray()
    model = SGDClassifier(max_iter=3, tol=None, alpha=0.01, random_state=0)
    arguments = {"coef_init": start, "X_val": X[100:], "y_val": y[100:]}
    narrowed = clone(model).fit(X[:100], y[:100], **arguments)
    monkeypatch.setattr(_narrowing, "_NARROW", 2**16)
    model.fit(X[:100], y[:100], **arguments)
    assert_allclose(weights_of(narrowed), weights_of(model), atol=1e-12)
    assert_allclose(narrowed.validation_loss_curve_, model.validation_loss_curve_)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"penalty": "l1", "average": True},
        {"learning_rate": "optimal", "penalty": "elasticnet", "average": True},
    ],
)
def test_a_stream_is_the_same_whichever_batches_are_narrowed(settings, monkeypatch):
    X, y = documents(200, n_classes=3)
    X = hashed(X, 2**18)[0]

    def stream(narrowed_batches):
        model = SGDClassifier(alpha=1e-3, random_state=0, **settings)
        for batch, rows in enumerate(np.split(np.arange(200), 5)):
            monkeypatch.setattr(_narrowing, "_NARROW", 0 if batch in narrowed_batches else 2**18)
            model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], [0, 1, 2])))
        return weights_of(model)

    assert_allclose(stream({0, 1, 3, 4}), stream(()), atol=1e-12)


def test_a_wide_stream_stores_little_but_its_weights():
    X, y = documents(200, n_classes=3)
    X = hashed(X, 2**21)[0]
    model = SGDClassifier(penalty="elasticnet", average=True).partial_fit(X, y, [0, 1, 2])
    assert peak_memory(lambda: model.partial_fit(X, y)) < 0.05 * model.coef_.nbytes
    assert len(pickle.dumps(model)) < 1.05 * model.coef_.nbytes
