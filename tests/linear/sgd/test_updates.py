"""The arithmetic of SGD, against a plain loop and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from javelina import SGDClassifier, SGDRegressor
from javelina._data.random import shuffled
from javelina.linear._losses import HINGE, LOSSES
from javelina.linear._sgd.kernels.optimizer_state import (
    CUMULATIVE_PENALTY,
    N_AVERAGED,
    SCALE,
    SCALE_SUM,
    Hyperparameters,
    new_state,
    rate_at,
    skip,
)
from javelina.linear._sgd.solvers.synchronous import Sync
from tests.contract import assert_same_bits
from tests.linear.sgd.helpers import Interrupted, SplitShards, problem, weights_of
from tests.reference.sgd import minibatch_descent

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def batches_of(n_rows, size, epochs, seed=0):
    orders = [shuffled(n_rows, seed, epoch, 0, n_rows) for epoch in range(epochs)]
    return [order[at : at + size] for order in orders for at in range(0, n_rows, size)]


@LAYOUTS
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("batch_size", [1, 16])
def test_updates_equal_the_plain_loop(layout, loss, batch_size):
    X, y, _ = problem()
    weights = np.random.default_rng(1).random(len(y))
    model = SGDClassifier(loss, alpha=0.01, learning_rate="invscaling", eta0=0.05, max_iter=3)
    model.set_params(tol=None, batch_size=batch_size, random_state=0)
    batches = batches_of(len(y), batch_size, 3)
    path = minibatch_descent(X, y, batches, loss, lambda t: 0.05 / t**0.5, 0.01, weights)
    half_epoch = -(-len(batches) // 6)
    for average, first in [(False, -1), (True, 0), (20, 19), ("auto", -half_epoch)]:
        model.set_params(average=average).fit(layout(X), y, sample_weight=weights)
        assert_allclose(weights_of(model), path[first:].mean(axis=0), atol=1e-12)
    assert model.t_ == len(batches) + 1


@LAYOUTS
@pytest.mark.parametrize("n_features", [1, 7, 8, 9, 16, 17, 32, 33, 70])
def test_every_row_length(layout, n_features):
    X, _, y = problem(40, n_features, density=1)
    X[3] = 0
    model = SGDRegressor(learning_rate="constant", max_iter=1, tol=None, average=False)
    path = minibatch_descent(X, y, batches_of(40, 1, 1), "squared_error", lambda t: 0.01, 1e-4)
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-6)]:
        model.set_params(random_state=0).fit(layout(X.astype(dtype)), y)
        assert model.coef_.dtype == dtype
        assert_allclose(weights_of(model), path[-1], atol=tolerance)


@pytest.mark.parametrize("alpha", [2.0, 10.0])
def test_averages_survive_a_decay_to_nothing(alpha):
    X, y, _ = problem()
    model = SGDClassifier(alpha=alpha, learning_rate="constant", eta0=0.1, average=True)
    model.set_params(max_iter=2, tol=None, random_state=0).fit(X, y)
    path = minibatch_descent(X, y, batches_of(len(y), 1, 2), "hinge", lambda t: 0.1, alpha)
    assert_allclose(weights_of(model), path.mean(axis=0), atol=1e-11)


def test_a_constant_rate_above_the_penaltys_inverse_leaves_tiny_weights():
    X, y, _ = problem()
    model = SGDClassifier(alpha=1e5, learning_rate="constant", eta0=0.1, max_iter=6, tol=None)
    assert np.abs(model.fit(X, y).coef_).max() < 1e-5
    assert model.score(X, y) >= 0.5


def test_identical_columns_get_like_weights():
    model = SGDRegressor(alpha=0.1, random_state=0).fit([[0, 0], [1, 1], [2, 2]], [0, 1, 2])
    assert_allclose(model.coef_, 0.465, atol=0.03)


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
@pytest.mark.parametrize("learning_rate", ["optimal", "invscaling", "constant"])
def test_equals_scikit_learn_without_shuffling(penalty, learning_rate):
    X, _, target = problem(density=1)
    y = np.digitize(target, [-0.5, 0.7])
    settings = {"loss": "log_loss", "penalty": penalty, "alpha": 0.01, "eta0": 0.1}
    settings |= {"learning_rate": learning_rate, "max_iter": 4, "tol": None, "shuffle": False}
    settings |= {"average": False, "class_weight": "balanced"}
    ours, theirs = (
        kind(**settings).fit(X, y) for kind in (SGDClassifier, linear_model.SGDClassifier)
    )
    assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-9)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", ["perceptron", "modified_huber", "epsilon_insensitive"])
def test_losses_and_their_probabilities_equal_scikit_learns(loss, n_classes):
    X, _, target = problem(density=1)
    y = np.digitize(target, [-0.5, 0.7][: n_classes - 1])
    settings = {"alpha": 0.01, "max_iter": 4, "tol": None, "shuffle": False, "average": False}
    ours = SGDClassifier(loss, eta0=0.0, **settings).fit(X, y)  # the default of scikit-learn 1.7
    theirs = linear_model.SGDClassifier(loss, **settings).fit(X, y)
    assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-9)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    if loss == "modified_huber":
        ours.intercept_, theirs.intercept_ = ours.intercept_ - 1, theirs.intercept_ - 1
        assert (ours.decision_function(X).reshape(len(X), -1) < -1).all(axis=1).any()
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
        assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X), atol=1e-9)


@LAYOUTS
@pytest.mark.parametrize("penalty", [None, "elasticnet"])
@pytest.mark.parametrize("learning_rate", ["pa1", "pa2"])
@pytest.mark.parametrize("name", ["SGDClassifier", "SGDRegressor"])
def test_passive_aggressive_steps_equal_scikit_learns(name, learning_rate, penalty, layout):
    pytest.importorskip("sklearn", "1.8", reason="before, eta0 was not their aggressiveness")
    X, signs, target = problem(density=1)
    ours, y = (SGDClassifier, signs) if name == "SGDClassifier" else (SGDRegressor, target)
    weights = np.random.default_rng(1).random(len(y))
    settings = {"loss": "hinge" if name == "SGDClassifier" else "epsilon_insensitive"}
    settings |= {"learning_rate": learning_rate, "eta0": 0.6, "penalty": penalty, "alpha": 0.01}
    settings |= {"max_iter": 3, "tol": None, "shuffle": False, "average": False}
    theirs = getattr(linear_model, name)(**settings).fit(X, y, sample_weight=weights)
    model = ours(**settings).fit(layout(X), y, sample_weight=weights)
    assert_allclose(weights_of(model), weights_of(theirs), atol=1e-9)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 5, 64, 1000, 4099])
@pytest.mark.parametrize("block", [1, 8])
def test_an_order_is_a_permutation_in_any_pieces(n_rows, block):
    order = shuffled(n_rows, 3, 1, 0, n_rows, block)
    assert_same_bits(np.sort(order), np.arange(n_rows))
    assert_same_bits(shuffled(n_rows, 3, 1, n_rows // 3, n_rows, block), order[n_rows // 3 :])


def test_orders_look_random():
    first, second = (shuffled(50_000, 0, epoch, 0, 50_000) for epoch in (0, 1))
    pairs = [(first, second), (first, np.arange(50_000)), (first[1:], first[:-1])]
    assert max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) < 0.02


def test_the_optimiser_state_skips_to_where_single_steps_lead():
    hyper = Hyperparameters(
        HINGE, rate=100.0, delay=30.0, power=1.0, l2=0.007, l1=0.003, average_from=5001
    )
    rates = np.array([rate_at(hyper, step)[0] for step in range(1, 9001)])
    assert_allclose(rates, 100 / (np.arange(1, 9001) + 30), rtol=1e-3)
    scales, state = np.cumprod(1 - rates * hyper.l2), new_state()
    skip(hyper, state, 9000)
    expected = scales[-1], rates.sum() * hyper.l1, scales[5000:].sum(), 4000
    assert_allclose(state[[SCALE, CUMULATIVE_PENALTY, SCALE_SUM, N_AVERAGED]], expected, rtol=1e-10)


def test_sync_on_threads_equals_serial_minibatches(monkeypatch):
    X, y, _ = problem(30_000, 40)
    model = SGDClassifier("log_loss", batch_size=12_000, max_iter=2, tol=None, random_state=0)
    serial = clone(model).set_params(strategy="serial").fit(X, y)
    epochs, epoch = [], Sync.epoch
    monkeypatch.setattr(Sync, "epoch", lambda *args: epochs.append(epoch(*args)))
    fits = [clone(model).set_params(strategy="sync", n_jobs=n).fit(X, y) for n in (1, 2, 8)]
    assert len(epochs) == 6
    assert_allclose(weights_of(fits[0]), weights_of(serial), atol=1e-10)
    for fit in fits[1:]:
        assert_same_bits(weights_of(fit), weights_of(fits[0]))


@LAYOUTS
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_lockstep_is_reproducible_and_as_good_as_serial_descent(layout, loss):
    X, y, _ = problem(500_000, 6)
    X, model = layout(X), SGDClassifier(loss, alpha=1e-3, max_iter=2, tol=None, random_state=0)
    one, *others = (weights_of(model.set_params(n_jobs=n).fit(X, y)) for n in (1, 2, 8))
    for other in others:
        assert_same_bits(other, one)
    serial = weights_of(model.set_params(strategy="serial").fit(X, y))
    assert 0 < np.linalg.norm(one - serial) < 0.01 * np.linalg.norm(serial)


@pytest.mark.parametrize("n_rows", [500_000, 1_000_003], ids=["two copies", "four"])
@pytest.mark.parametrize("average", ["auto", True])
def test_merging_lockstep_copies_does_not_shrink_the_model(n_rows, average):
    X, y, _ = problem(n_rows, 6)
    model = SGDClassifier("squared_error", alpha=1e-3, average=average, max_iter=1, tol=None)
    exact = weights_of(linear_model.Ridge(model.alpha * n_rows).fit(X, y))
    found = weights_of(model.set_params(random_state=0).fit(X, y))
    assert np.linalg.norm(found - exact) < 0.01 * np.linalg.norm(exact)


def test_a_fit_that_runs_until_it_stalls_takes_copies_on_fewer_rows():
    X, y, _ = problem(200_003, 6)
    model = SGDClassifier("log_loss", alpha=1e-3, random_state=0)
    one, other = (weights_of(model.set_params(n_jobs=n).fit(X, y)) for n in (1, 3))
    assert_same_bits(other, one)
    assert model.t_ == 1 + len(y) * model.n_iter_
    serial = weights_of(model.set_params(strategy="serial").fit(X, y))
    assert 0 < np.linalg.norm(one - serial) < 0.01 * np.linalg.norm(serial)


def test_lockstep_fits_dense_and_sparse_rows_alike():
    X, y, _ = problem(500_000, 30, density=0.2)  # wide enough that work sets the turns
    model = SGDClassifier("log_loss", alpha=1e-3, max_iter=1, tol=None, random_state=0)
    dense, sparse = (weights_of(model.fit(rows, y)) for rows in (X, sp.csr_array(X)))
    assert_allclose(dense, sparse, atol=1e-9)


def test_auto_gives_the_same_bits_at_any_thread_count():
    X, _, target = problem(8000, 40)
    y = np.digitize(target, [-1, 0, 1])
    model = SGDClassifier(early_stopping=True, max_iter=3, tol=None, random_state=0)
    one, *others = (weights_of(model.set_params(n_jobs=n).fit(X, y)) for n in (1, 2, 8))
    for other in others:
        assert_same_bits(other, one)
    assert not np.array_equal(weights_of(model.set_params(random_state=1).fit(X, y)), one)


@LAYOUTS
@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "squared_hinge", "class_weight": "balanced"},
        {"loss": "log_loss", "penalty": "elasticnet", "alpha": 0.02, "average": True},
        {"loss": "hinge", "early_stopping": True},
    ],
)
def test_sync_on_uneven_shards_equals_the_local_fit(layout, settings):
    X, _, target = problem()
    rows = np.argsort(target)  # so that the first shard has one class
    X, y = layout(X[rows]), np.digitize(target[rows], [-0.5, 0.7])
    weights = np.random.default_rng(0).random(len(y)) + 0.5
    model = SGDClassifier(strategy="sync", batch_size=16, max_iter=4, tol=None, random_state=0)
    local = clone(model.set_params(**settings)).fit(X, y, sample_weight=weights)
    model._fit_shards(SplitShards(model, X, y, [0, 1, 130, 200], weights))
    assert_allclose(weights_of(model), weights_of(local), atol=1e-9)
    assert_allclose(model.loss_curve_, local.loss_curve_)
    assert_allclose(model.validation_loss_curve_, local.validation_loss_curve_)


@pytest.mark.parametrize(
    "settings", [{"early_stopping": True}, {"penalty": "elasticnet", "average": True}]
)
def test_sync_resumes_from_a_checkpoint(settings):
    X, _, y = problem()
    model = SGDRegressor(batch_size=16, max_iter=5, tol=None, random_state=0, **settings)
    model._fit_shards(SplitShards(model, X, y, [0, 70, 200]))
    resumed = clone(model)
    killed = SplitShards(resumed, X, y, [0, 70, 200], stop_after=2)
    with pytest.raises(Interrupted):
        resumed._fit_shards(killed)
    shards = SplitShards(resumed, X, y, [0, 70, 200], saved=killed.saved)
    resumed._fit_shards(shards)
    assert shards.n_checkpoints == 3
    assert_same_bits(weights_of(resumed), weights_of(model))


@pytest.mark.parametrize("strategy", ["hogwild", "elastic"])
def test_shards_without_peers_refuse_an_asynchronous_strategy(strategy):
    X, _, y = problem()
    model = SGDRegressor(strategy=strategy)
    with pytest.raises(ValueError, match="no asynchronous workers"):
        model._fit_shards(SplitShards(model, X, y, [0, 70, 200]))


def test_one_elastic_worker_follows_the_recurrence():
    X, _, y = problem()
    model = SGDRegressor(strategy="elastic", elasticity=0.3, communication_period=7, n_jobs=1)
    model.set_params(learning_rate="constant", alpha=0, shuffle=False, average=False)
    model.set_params(max_iter=2, tol=None).fit(X, y)
    rows = np.column_stack([X, np.ones(len(y))])
    worker, centre = np.zeros((2, rows.shape[1]))
    for step in range(2 * len(y)):
        row = step % len(y)
        worker += 0.01 * (y[row] - rows[row] @ worker) * rows[row]
        if step % 7 == 6:
            move = 0.3 * (worker - centre)
            worker, centre = worker - move, centre + move
    assert_allclose(weights_of(model), centre, atol=1e-12)
