"""Elastic averaging and Hogwild between ranks, on generated rows."""

import itertools
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import javelina as jv
from javelina import mpi
from javelina.linear._sharded import Order
from tests.linear.sgd.helpers import problem
from tests.mpi.registry import check, check_each, gathered, once, one_and_two, raises, rank, shard
from tests.reference.sgd import objective

X, SIGNS, TARGET = problem(6000)
STRATEGIES = {name: (name,) for name in ("elastic", "hogwild")}
EPOCHS = {"max_iter": 6, "tol": None, "random_state": 0}
PROBLEMS = {
    "logistic": (jv.SGDClassifier("log_loss", alpha=1e-3, **EPOCHS), X, SIGNS),
    # A last iterate is as noisy as its rate, and the ranks' timing decides which rows come last.
    # Their timing also decides how far the centre lags, so it gets epochs to spare.
    "ridge": (
        jv.SGDRegressor(alpha=1e-3, eta0=0.04, average=False, **EPOCHS | {"max_iter": 12}),
        X,
        TARGET,
    ),
    "lasso": (
        jv.SGDRegressor(penalty="l1", alpha=0.02, eta0=0.2, **EPOCHS),
        sp.csr_array(X),
        TARGET,
    ),
}


@check_each({f"{s} {name}": (s, *case) for s in STRATEGIES for name, case in PROBLEMS.items()})
def asynchronous_fits_reach_the_serial_objective(strategy, estimator, X, y):
    def measure(model):
        return objective(model, X, y, model.loss, model.alpha, float(model.penalty == "l1"))

    serial = once(lambda: clone(estimator).fit(X, y))
    estimator = clone(estimator).set_params(strategy=strategy)
    models = [
        mpi.fit(clone(estimator), shard(X, cuts), shard(y, cuts))
        for cuts in ([1500, 3500], [0, 2500], [1, 3000])
    ]
    models.append(mpi.fit(clone(estimator), X, y, replicated=True))
    coefs = gathered([model.coef_ for model in models])
    with one_and_two() as comm:
        models.append(mpi.fit(clone(estimator), X, y, replicated=True, comm=comm))
    np.testing.assert_array_equal(coefs[0], coefs[rank()])
    for model in models:
        assert measure(model) < 1.03 * measure(serial)
        assert abs(model.loss_curve_[-1] / serial.loss_curve_[-1] - 1) < 0.1


@check_each(STRATEGIES)
def several_classes_with_early_stopping(strategy):
    classes = np.digitize(TARGET, [-0.5, 0.8])
    estimator = jv.SGDClassifier("log_loss", early_stopping=True, n_iter_no_change=2, tol=0.01)
    serial = once(lambda: clone(estimator).set_params(random_state=0).fit(X, classes))
    estimator.set_params(strategy=strategy, batch_size=4)
    model = mpi.fit(estimator, X, classes, replicated=strategy == "elastic")
    assert model.n_iter_ < 100
    assert model.score(X, classes) > serial.score(X, classes) - 0.03


@check_each(STRATEGIES)
def shards_sorted_by_target_give_the_serial_score(strategy):
    order = np.argsort(TARGET)
    for kind, y in (jv.SGDClassifier, SIGNS), (jv.SGDRegressor, TARGET):
        model = kind(strategy=strategy, random_state=0)
        with warnings.catch_warnings(action="error"):
            mpi.fit(model, shard(X[order], [0, 2000]), shard(y[order], [0, 2000]))
        assert model.score(X, y) > kind(random_state=0).fit(X, y).score(X, y) - 0.01


@check
def shards_sorted_by_target_warn_under_a_named_schedule():
    order = np.argsort(TARGET)
    settings = {"strategy": "hogwild", "max_iter": 1, "tol": None, "eta0": 0.01}
    for model, y in (jv.SGDClassifier(**settings), SIGNS), (jv.SGDRegressor(**settings), TARGET):
        with pytest.warns(UserWarning, match="differ widely"):
            mpi.fit(model, shard(X[order], [0, 2000]), shard(y[order], [0, 2000]))
        with warnings.catch_warnings(action="error"):
            mpi.fit(model, shard(X, [1, 2000]), shard(y, [1, 2000]))


def with_a_sleeper(is_awake, *, replicated=False, **settings):
    """Rank 1 sleeps at its first rows. Returns the rows that each rank had taken when it woke.

    It wakes once `is_awake(those rows)`. The others wait for it to fall asleep first.
    """
    folder = Path(f"sleeper{next(_sleepers)}")
    folder.mkdir(exist_ok=True)
    rows_of, seen = Order.rows, []

    def taken():
        logs = [folder / str(one) for one in range(3)]
        return [log.stat().st_size if log.exists() else 0 for log in logs]

    def rows(order, own, epoch, start, stop):
        with (folder / str(rank())).open("ab") as log:
            log.write(bytes(stop - start))
        deadline = time.monotonic() + 20
        while not all(taken()) and time.monotonic() < deadline:
            time.sleep(0.002)
        if rank() == 1 and not seen:
            while not is_awake(taken()) and time.monotonic() < deadline:
                time.sleep(0.002)
            time.sleep(0.2)  # time enough for the others to go further, if they can
            seen.append(taken())
        return rows_of(order, own, epoch, start, stop)

    model = jv.SGDRegressor(max_iter=1, tol=None, batch_size=10, communication_period=5, **settings)
    own = (X, TARGET) if replicated else (X[rank() :: 3], TARGET[rank() :: 3])
    with patch.object(Order, "rows", rows):
        mpi.fit(model, *own, replicated=replicated)
    return gathered(seen)[1][0]


_sleepers = itertools.count()


@check
def sync_waits_for_a_sleeping_rank():
    assert with_a_sleeper(all, strategy="sync") == [10, 10, 10]


@check_each(STRATEGIES)
def the_others_carry_on_past_a_sleeping_rank(strategy):
    settings = {"strategy": strategy, "waitall_period": None}
    sharded = with_a_sleeper(lambda rows: sum(rows) == 4050, **settings)
    copies = with_a_sleeper(lambda rows: sum(rows) == 6000, replicated=True, **settings)
    assert sharded == [2000, 50, 2000]
    assert (copies[1], sum(copies)) == (50, 6000)


@check
def hogwild_waits_for_all_after_its_period():
    """Four rounds are twelve reports. Then one more segment is under way, beside the sleeper's."""
    taken = with_a_sleeper(lambda rows: sum(rows) >= 700, strategy="hogwild", waitall_period=4)
    assert sum(taken) == 50 * (12 + 2)


@check_each(STRATEGIES)
def an_error_in_a_segment_is_raised_everywhere(strategy):
    def rows(*arguments):
        raise OSError("a lost disk")

    model = jv.SGDRegressor(strategy=strategy, waitall_period=1, **EPOCHS)
    for culprit in (0, 2):
        broken = rows if rank() == culprit else Order.rows
        with patch.object(Order, "rows", broken), raises("a lost disk", OSError):
            mpi.fit(model, X, TARGET)
    with raises("diverged"):
        mpi.fit(model.set_params(learning_rate="constant", eta0=1e3), X, TARGET)
