"""Threads and memory."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

from javelina import RVC, RVR, BinaryRelevance, RVCEnsemble
from javelina.rvm._solvers.many_rows import sequential_bytes
from javelina.rvm._solvers.schedule import threaded_count
from tests.contract import assert_same_bits
from tests.memory import peak_memory
from tests.reference.rvm import rbf

X, y = load_iris(return_X_y=True)


class WatchedKernel:
    """Records the threads that call it, and BLAS's thread count at each call."""

    def __init__(self):
        self.callers, self.blas = set(), set()

    def __deepcopy__(self, memo):
        return self

    def __call__(self, left, right):
        self.callers.add(threading.get_ident())
        self.blas |= {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}
        return rbf(left, right, 0.5)


@pytest.mark.parametrize(("machine", "n_rows"), [(RVC, 1700), (RVR, 2500)])
def test_one_large_problem_is_bitwise_on_any_threads(machine, n_rows):
    moons, sides = make_moons(n_rows, noise=0.3, random_state=0)
    one, *others = (
        machine(parallel=parallel, n_jobs=n_jobs).fit(moons, sides)
        for parallel, n_jobs in [("auto", 1), ("auto", 9), ("multiclass", 2)]
    )
    for other in others:
        assert_same_bits(one.weights_, other.weights_)


def test_workers_that_join_a_large_pair_change_no_bit():
    moons, sides = make_moons(1500, noise=0.3, random_state=0)
    sides[:60] = 2 + np.arange(60) % 2
    one, many = (RVC(gamma=20.0, n_jobs=n_jobs).fit(moons, sides) for n_jobs in (1, 5))
    assert_same_bits(np.concatenate(one.weights_), np.concatenate(many.weights_))


@pytest.mark.parametrize("parallel", ["auto", "matop", "hybrid"])
def test_strategies_agree(parallel):
    expected = RVC(parallel="multiclass").fit(X, y).predict_proba(X)
    assert_allclose(RVC(parallel=parallel).fit(X, y).predict_proba(X), expected, atol=1e-4)


def test_matop_is_one_caller_with_threaded_blas():
    kernel = WatchedKernel()
    RVC(kernel=kernel, parallel="matop", n_jobs=2).fit(X[50:], y[50:])
    assert len(kernel.callers) == 1
    assert max(kernel.blas) == 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda member: BinaryRelevance(member, n_jobs=2).fit(X, np.eye(3)[y]),
        lambda member: RVCEnsemble(member, n_estimators=3, n_jobs=2).fit(X, y),
    ],
)
def test_nested_fits_share_the_cores(wrap):
    kernel = WatchedKernel()
    wrap(RVC(kernel=kernel, parallel="matop", n_jobs=8))
    assert len(kernel.callers) <= 2
    assert kernel.blas == {1}


def test_grid_search():
    search = GridSearchCV(RVC(), {"gamma": [1e3, 0.3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"gamma": 0.3}


@pytest.mark.parametrize(
    ("costs", "expected"), [([1e9], 1), ([1e9, 1e6, 1e6], 1), ([1e9] * 8, 0), ([100.0], 0)]
)
def test_only_large_problems_that_would_run_alone_get_blas_threads(costs, expected):
    assert threaded_count(costs, threads=2, workers=2) == expected


@pytest.mark.parametrize("machine", [RVC, RVR])
def test_a_fit_that_cannot_fit_is_refused(machine):
    rows = np.arange(500_000)
    with pytest.raises(MemoryError, match=r'500,000 rows.*"sequential".*RVCEnsemble'):
        machine(solver="reestimate").fit(rows[:, None], rows % 2)


def test_fifty_thousand_rows_train_in_bounded_memory():
    moons, sides = make_moons(50_000, noise=0.3, random_state=0)
    model = RVC(solver="sequential", gamma=1.0)
    assert peak_memory(lambda: model.fit(moons, sides)) < sequential_bytes(50_000) < 2e9
    assert model.score(*make_moons(5000, noise=0.3, random_state=1)) > 0.9


def test_prediction_needs_no_memory_but_its_result():
    queries = np.random.default_rng(0).uniform(0, 8, (1_000_000, 4))
    classifier, regressor = RVC(n_jobs=2).fit(X, y), RVR(n_jobs=2).fit(X, y)
    for predict, width in [(classifier.predict_proba, 3), (regressor.predict, 1)]:
        predict(X)
        assert peak_memory(lambda predict=predict: predict(queries)) < width * 8e6 + 16e6
