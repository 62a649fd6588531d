"""Streams of small sparse batches into a wide model, which wait until it is needed."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from javelina import BernoulliNB, MultinomialNB, to_sklearn
from tests.memory import peak_memory

RNG = np.random.default_rng(0)
X = sp.random_array((200, 20_000), density=0.002, format="csr", random_state=RNG)
CLASSES = np.array(["ant", "bee", "cat", "doe"])
Y, WEIGHTS = RNG.choice(CLASSES, 200), RNG.uniform(0, 2, 200)
ESTIMATES = ["class_count_", "class_log_prior_", "feature_count_", "feature_log_prob_"]
pytestmark = pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])


def streamed(model, first=0, last=200, between=lambda model: model):
    for start in range(first, last, 5):
        rows = slice(start, start + 5)
        batch, weights = X[rows], WEIGHTS[rows].copy()
        model = between(model.partial_fit(batch, Y[rows], CLASSES, weights))
        batch.data[:] = batch.indices[:] = weights[:] = 0  # The caller may use its buffers again.
    return model


@pytest.mark.parametrize("name", ESTIMATES)
def test_a_stream_gives_the_model_of_one_fit(kind, name):
    model = kind(alpha=0.1, class_weight="balanced")
    expected = copy.copy(model).fit(X, Y, WEIGHTS)
    assert_allclose(getattr(streamed(model), name), getattr(expected, name), 1e-12)


def test_the_bits_do_not_depend_on_when_the_model_is_used(kind):
    expected = streamed(kind(), last=50).predict_joint_log_proba(X)
    for use in (copy.copy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: [m, m.predict(X)][0]):
        assert_array_equal(streamed(kind(), 0, 50, use).predict_joint_log_proba(X), expected)
    model = streamed(kind(), last=50)
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(model.predict_joint_log_proba, [X] * 4):
            assert_array_equal(scores, expected)


def test_a_batch_costs_by_its_entries(kind):
    model = streamed(kind(), last=20)
    assert peak_memory(lambda: streamed(model, 20, 25)) < X.shape[1]


def test_parameters_act_from_the_next_batch_on(kind):
    model, expected = streamed(kind(), last=50), kind().fit(X[:50], Y[:50], WEIGHTS[:50])
    with pytest.raises(ValueError, match="alpha must be a number or have one for each"):
        streamed(model.set_params(alpha=[1, 2]), 50, 55)
    assert_allclose(model.feature_log_prob_, expected.feature_log_prob_, 1e-12)
    expected = kind(alpha=3).fit(X, Y, WEIGHTS).feature_log_prob_
    assert_allclose(streamed(model.set_params(alpha=3), 50).feature_log_prob_, expected, 1e-12)


def test_a_new_fit_forgets_the_waiting_batches(kind):
    model = streamed(kind(), last=50).fit(X, Y)
    assert_array_equal(model.predict_proba(X), kind().fit(X, Y).predict_proba(X))


def test_the_twin_has_the_waiting_batches(kind):
    twin, expected = to_sklearn(streamed(kind(), last=50)), streamed(kind(), last=50)
    assert_allclose(twin.predict_proba(X), expected.predict_proba(X), 1e-6)


def test_an_assigned_array_stays(kind):
    model = streamed(kind(), last=50)
    model.class_log_prior_ = np.array([-np.inf, -np.inf, 0, -np.inf])
    assert set(model.predict(X)) == {"cat"}


def test_a_batch_that_overflows_is_refused_at_once(kind):
    model = streamed(kind(), last=50)
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(X[:5], Y[:5], sample_weight=np.full(5, 1e308))
    assert_allclose(model.class_count_.sum(), WEIGHTS[:50].sum())
