"""Streams that are sorted by their target, and the stretches that small batches share a plan in."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from javelina import SGDClassifier, SGDRegressor
from javelina.linear._sgd.estimators import base
from javelina.linear._sgd.solvers import serial
from tests.contract import assert_same_bits
from tests.linear.sgd.helpers import weights_of
from tests.linear.sgd.test_raw_data import NORMAL, SIGNS, TABLES, TARGET, TEST, TRAIN, UNLIKE
from tests.linear.sgd.test_wide_rows import documents, hashed, tr45

pytestmark = pytest.mark.filterwarnings("error")

FIFTHS = np.array(list("abcde"))[np.digitize(TARGET, np.quantile(TARGET, [0.2, 0.4, 0.6, 0.8]))]


def streamed(model, X, y, size, order=None, weights=None, between=lambda model: model):
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    order = np.arange(len(y)) if order is None else order
    for rows in np.split(order, range(size, len(y), size)):
        own = None if weights is None else weights[rows]
        model = between(model.partial_fit(X[rows], y[rows], sample_weight=own, **options))
    return model


def in_sorted_batches(model, X, y, size, **options):
    return streamed(model, X, y, size, np.argsort(y, kind="stable"), **options)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("size", [3, 120])
@pytest.mark.parametrize("y", [SIGNS, FIFTHS, TARGET], ids=["binary", "five", "real"])
def test_a_sorted_stream_is_as_good_as_a_fit(name, size, y):
    X, model = TABLES[name], (SGDRegressor if y is TARGET else SGDClassifier)(random_state=0)
    whole = clone(model).fit(X[TRAIN], y[TRAIN])
    model = in_sorted_batches(model, X[TRAIN], y[TRAIN], size)
    assert model.score(X[TEST], y[TEST]) > whole.score(X[TEST], y[TEST]) - 0.03


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_a_sorted_real_target_gets_the_weighted_ridge_fit(layout, fit_intercept):
    X, y, weights = NORMAL[TRAIN] + 1, TARGET[TRAIN] + 3, np.arange(1000) % 4.0 + 0.5
    model = SGDRegressor(alpha=0.1, fit_intercept=fit_intercept)
    model = in_sorted_batches(model, layout(X), y, 50, weights=weights)
    exact = Ridge(100, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(weights_of(model), weights_of(exact), atol=1e-6)


def test_a_sorted_stream_keeps_its_class_weights_and_gives_probabilities():
    for class_weight in None, {1: 5}:
        model = SGDClassifier("log_loss", class_weight=class_weight, random_state=0)
        whole = clone(model).fit(NORMAL, SIGNS).predict(NORMAL)
        found = in_sorted_batches(model, NORMAL, SIGNS, 100).predict(NORMAL)
        assert np.mean(found == whole) > 0.93
    model = SGDClassifier("log_loss", random_state=0)
    whole = log_loss(FIFTHS, clone(model).fit(NORMAL, FIFTHS).predict_proba(NORMAL))
    assert (
        log_loss(FIFTHS, in_sorted_batches(model, NORMAL, FIFTHS, 100).predict_proba(NORMAL))
        < whole
    )


@pytest.mark.parametrize("width", [None, 2**19])
def test_text_that_is_sorted_by_class(width):
    X, y = tr45()
    X, is_held = X if width is None else hashed(X, width)[0], np.arange(len(y)) % 3 == 0
    whole = SGDClassifier(random_state=0).fit(X[~is_held], y[~is_held])
    model = in_sorted_batches(SGDClassifier(random_state=0), X[~is_held], y[~is_held], 20)
    assert model.score(X[is_held], y[is_held]) > whole.score(X[is_held], y[is_held]) - 0.06


def test_wide_rows_that_are_sorted_by_a_real_target():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 300))
    y = X @ rng.standard_normal(300) + 3 * rng.standard_normal(4000)
    model = in_sorted_batches(SGDRegressor(), X[:3000], y[:3000], 200)
    assert model.score(X[3000:], y[3000:]) > 0.8  # Ridge regression gets 0.96.


def test_a_sorted_stream_goes_on_through_pickles():
    unbroken = in_sorted_batches(SGDClassifier(), UNLIKE, FIFTHS, 100)
    stored = in_sorted_batches(
        SGDClassifier(), UNLIKE, FIFTHS, 100, between=lambda m: pickle.loads(pickle.dumps(m))
    )
    assert np.mean(stored.predict(UNLIKE) == unbroken.predict(UNLIKE)) > 0.99


def test_a_shuffled_stream_keeps_its_own_loss():
    y = np.where(np.arange(3000) % 50, TARGET, 40)
    model = streamed(SGDRegressor("huber", random_state=0), NORMAL, y, 20)
    assert model.score(NORMAL, TARGET) > 0.9


CASES = {
    "table": (SGDRegressor(random_state=0), UNLIKE[:600], TARGET[:600]),
    "l1": (SGDClassifier(penalty="l1", random_state=0), UNLIKE[:600], FIFTHS[:600]),
    "hashed": (
        SGDClassifier(random_state=0),
        hashed(documents(200)[0], 2**18)[0],
        documents(200)[1] % 3,
    ),
}
each_case = pytest.mark.parametrize(("model", "X", "y"), CASES.values(), ids=CASES)


@each_case
def test_predictions_between_batches_change_nothing(model, X, y):
    def asked(model):
        model.predict(X[:1])
        return model

    unasked = streamed(clone(model), X, y, 20)
    assert_same_bits(
        weights_of(streamed(clone(model), X, y, 20, between=asked)), weights_of(unasked)
    )


@each_case
def test_a_batch_may_be_overwritten_and_a_failed_call_is_undone(model, X, y, monkeypatch):
    expected, descend = streamed(clone(model), X, y, 20), serial.descend
    model, options = clone(model), {"classes": np.unique(y)} if is_classifier(model) else {}

    def interrupted(*arguments):
        descend(*arguments)
        raise KeyboardInterrupt

    for first in range(0, len(y), 20):
        batch = X[first : first + 20].copy(), y[first : first + 20].copy()
        with monkeypatch.context() as patch:
            patch.setattr(serial, "descend", interrupted)
            with pytest.raises(KeyboardInterrupt):
                model.partial_fit(*batch, **options)
        model.partial_fit(*batch, **options)
        (batch[0].data if sp.issparse(X) else batch[0])[:], batch[1][:] = 7, y[0]
    assert_same_bits(weights_of(model), weights_of(expected))


def test_edits_and_new_parameters_take_effect_at_once():
    model = streamed(SGDRegressor(random_state=0), NORMAL, TARGET, 20)
    model.coef_[0] += 50
    assert model.partial_fit(NORMAL[:1], TARGET[:1]).coef_[0] > 45
    model.intercept_ = np.array([-30.0])
    assert model.partial_fit(NORMAL[:1], TARGET[:1]).intercept_[0] < -25
    model.set_params(learning_rate="constant", eta0=0.05).partial_fit(NORMAL[:500], TARGET[:500])
    assert model.score(NORMAL, TARGET) > 0.8
    assert model.t_ == 1 + 3502


def test_a_batch_that_overflows_is_refused_and_the_stream_goes_on():
    model = streamed(SGDRegressor("huber", random_state=0), NORMAL, TARGET, 20)
    before = weights_of(model)
    for X, y in (NORMAL * 1e200, TARGET), (NORMAL, TARGET * 1e200):
        with pytest.raises(ValueError, match="too large"):
            model.partial_fit(X[:20], y[:20])
    assert_same_bits(weights_of(pickle.loads(pickle.dumps(model))), before)


def test_new_columns_of_a_hashed_stream_are_learnt_as_at_full_width(monkeypatch):
    X, y = documents(400, n_classes=3)
    X = hashed(X, 2**18)[0]
    narrowed = streamed(SGDClassifier(random_state=0), X, y, 20)
    monkeypatch.setattr(base, "SPARE_COLUMNS", 2**18)
    full = streamed(SGDClassifier(random_state=0), X, y, 20)
    assert_allclose(weights_of(narrowed), weights_of(full), atol=1e-12)
    monkeypatch.setattr(base, "SPARE_COLUMNS", 1)  # They run out, and the stream is planned again.
    crowded = streamed(SGDClassifier(random_state=0), X, y, 20)
    assert np.count_nonzero(crowded.coef_.any(axis=0)) > 2500
    assert crowded.score(X, y) > full.score(X, y) - 0.02
