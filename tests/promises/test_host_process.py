"""Every estimator is a good guest: in forks, threads, interrupts and long-running processes."""

import copy
import gc
import inspect
import itertools
import os
import pickle
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone

import javelina
from javelina.runtime.parallel.team import Team
from tests.estimators import (
    NAMES,
    answers,
    assert_same_answers,
    each,
    large_problem,
    make,
    problem,
    taking,
)
from tests.host import blas_limits, in_forked_child, our_threads

pytestmark = pytest.mark.usefixtures("blas_at_three")


def threaded(name):
    """Set up so that no other call's BLAS limit can change a bit of it."""
    return make(
        name, n_jobs=2, **({"parallel": "multiclass"} if name in taking("parallel") else {})
    )


def fit_and_answer(name):
    X, y = large_problem(name)
    return answers(threaded(name).fit(X, y), X[:300])


@pytest.fixture(scope="module")
def solo():
    return {name: fit_and_answer(name) for name in NAMES}


def assert_all_as_solo(results, solo):
    for name, result in zip(NAMES, results, strict=True):
        assert_same_answers(result, solo[name])


def test_fit_then_fork_then_fit_in_the_child(solo):
    assert_all_as_solo(in_forked_child(lambda: [*map(fit_and_answer, NAMES)]), solo)


def test_four_threads_fit_and_predict_while_one_of_them_raises(solo):
    class Failing(javelina.RVC):
        def fit(self, X, y):
            super().fit(X, y)
            raise LookupError

    def work(name):
        with pytest.raises(LookupError):
            make("RVCEnsemble", estimator=Failing(), n_jobs=2).fit(*problem("RVC"))
        return fit_and_answer(name)

    with ThreadPoolExecutor(4) as pool:
        assert_all_as_solo(pool.map(work, NAMES), solo)
    assert (our_threads(), set(blas_limits())) == ([], {3})


@each()
def test_threads_can_share_one_fitted_model(name):
    X, y = problem(name, 200)
    model = make(name).fit(X, y)
    stored, batches = pickle.dumps(model), np.split(X, 8)
    expected = [answers(model, batch) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for at, result in enumerate(pool.map(lambda batch: answers(model, batch), 3 * batches)):
            assert_same_answers(result, expected[at % 8])
    assert pickle.dumps(model) == stored


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@each()
def test_sigint_while_threads_work_leaves_no_thread_and_a_refit_works(name, solo, monkeypatch):
    original, first = Team._step, threading.Lock()

    def each_interrupted(team, work, *how):
        def interrupted(worker):
            if worker == 0 and first.acquire(blocking=False):
                press_ctrl_c()
            return work(worker)

        return original(team, interrupted, *how)

    model = threaded(name)
    X, y = large_problem(name)
    with monkeypatch.context() as patch:
        patch.setattr(Team, "_step", each_interrupted)
        with pytest.raises(KeyboardInterrupt):
            answers(model.fit(X, y), X[:300])  # a search may first take threads for its queries
    assert (our_threads(), set(blas_limits())) == ([], {3})
    assert_same_answers(answers(model.fit(X, y), X[:300]), solo[name])


_EPOCHS = {"max_iter": 10**9, "tol": None}
_STEPS = {"max_iter": 10**9, "tempered": False, "validation_fraction": 0, "tol": 0, "n_blocks": 4}
ENDLESS = [
    ("PLSA", _STEPS),
    ("PLSA", {**_STEPS, "scheduler": "search_all"}),
    ("PegasosSVC", _EPOCHS),
    *(("SGDClassifier", {**_EPOCHS, "strategy": way}) for way in ("serial", "sync")),
    *(("SGDRegressor", {**_EPOCHS, "strategy": way}) for way in ("hogwild", "elastic")),
    ("BinaryRelevance", {"estimator": javelina.SGDClassifier(**_EPOCHS)}),
    ("CalibratedLabelRanking", {"estimator": javelina.SGDClassifier(**_EPOCHS)}),
]


@pytest.mark.timeout(240)
@pytest.mark.parametrize(("name", "params"), ENDLESS, ids=str)
def test_sigint_ends_a_fit_that_would_not_end(name, params):
    X, y = large_problem(name)
    model = make(name, n_jobs=3, **params)
    brief = {"estimator__max_iter" if "estimator" in params else "max_iter": 2}
    clone(model).set_params(**brief).fit(X, y)  # compiles
    timer = threading.Timer(0.2, press_ctrl_c)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
    assert not our_threads()
    assert not hasattr(model, "n_features_in_")


def interrupted_at_call(number, call):
    """Raise `KeyboardInterrupt` at that Python call of a family's code. Returns the calls made."""
    package, count = str(Path(javelina.__file__).parent), 0

    def trace(frame, event, argument):
        nonlocal count
        source, is_resumed = frame.f_code.co_filename, frame.f_code.co_flags & inspect.CO_GENERATOR
        if source.startswith(package) and "runtime" not in source[len(package) :]:
            count += not is_resumed
            if count == number and not is_resumed:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize(
    ("name", "method", "params"),
    [
        *((name, "fit", {}) for name in NAMES),
        *((name, "fit", {"warm_start": True}) for name in taking("warm_start")),
        *((name, "partial_fit", {}) for name in NAMES if hasattr(make(name), "partial_fit")),
        ("BinaryRelevance", "partial_fit", {"estimator": javelina.GaussianNB()}),
    ],
    ids=str,
)
def test_a_fit_that_is_interrupted_anywhere_leaves_the_estimator_as_it_was(name, method, params):
    model = make(name, n_jobs=1, **params).fit(*problem(name))
    X, y = problem(name, 30, seed=1)
    getattr(copy.deepcopy(model), method)(X, y)  # a first call also fills caches
    stored, twin = pickle.dumps(model), copy.deepcopy(model)
    n_calls = interrupted_at_call(None, lambda: getattr(twin, method)(X, y))
    assert pickle.dumps(twin) != stored
    for number in np.unique(np.linspace(1, n_calls, 8, dtype=int)):
        with pytest.raises(KeyboardInterrupt):
            interrupted_at_call(number, lambda: getattr(model, method)(X, y))
        assert pickle.dumps(model) == stored


def global_state():
    smallest = np.float64(5e-324)
    return {
        "seeds": pickle.dumps((np.random.get_state(), random.getstate())),  # noqa: NPY002
        "warning filters": list(warnings.filters),
        "numpy errors": np.geterr(),
        "numba": {key: value for key, value in vars(numba.config).items() if key.isupper()},
        "scikit-learn": sklearn.get_config(),
        "denormals and rounding": ((smallest + smallest).tobytes(), np.float64(1) / 10),
        "environment": dict(os.environ),
        "sigint": signal.getsignal(signal.SIGINT),
        "blas": blas_limits(),
        "threads": our_threads(),
    }


@pytest.mark.usefixtures("solo")
def test_no_global_state_is_changed():
    before = global_state()
    for name in NAMES:
        X, y = large_problem(name)
        model = make(name, n_jobs=2)
        answers(model.fit(X, y), X[:300])
        assert global_state() == before, name


def held_by_the_process():
    gc.collect()
    sys._clear_type_cache()  # it keeps thousands of attribute names alive
    return {
        "objects": sys.getallocatedblocks(),
        "resident": int(Path("/proc/self/statm").read_text().split()[1])
        * os.sysconf("SC_PAGESIZE"),
        "threads": len(our_threads()) + threading.active_count(),
        "files": len(os.listdir("/proc/self/fd")),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_small_fits_leak_no_memory_threads_or_files():
    def fit_all(rounds):
        for name, seed in itertools.product(NAMES, range(rounds)):
            X, y = problem(name, 12, seed=seed % 2)
            rows = sp.csr_array(X) if seed % 2 else X
            answers(make(name, n_jobs=2).fit(rows, y), rows)

    fit_all(4)
    before = held_by_the_process()
    fit_all(-(-1000 // len(NAMES)))
    growth = {key: value - before[key] for key, value in held_by_the_process().items()}
    assert growth["objects"] < 500, growth  # under one for every two fits
    assert growth["resident"] < 8 << 20, growth
    assert max(growth["threads"], growth["files"]) <= 0, growth
