"""Barrier fits on two local slots. `test_barrier.py` runs these in a network of their own."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyspark import TaskContext
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import javelina as jv
from javelina import spark
from javelina.spark import _barrier, _rank
from tests.spark.engine import MARKS, assert_same_model, frame, labelled, wait_for
from tests.topics.corpora import planted

pytestmark = MARKS


@pytest.fixture
def df(session):
    X, y = labelled()
    order = np.random.default_rng(0).permutation(len(y))
    return frame(session, [120], features=X[order], label=y[order])


def test_pegasos_on_a_coalesced_frame_equals_the_local_fit(session):
    X, y = labelled(3)
    y, weights = np.array(["a", "bb", "ccc"])[y], np.arange(len(y)) % 3.0
    df = frame(session, [1, 70, 170], features=X, label=y, weight=weights).coalesce(2)
    model = jv.PegasosSVC(max_iter=30, batch_size=100, tol=1e-9)
    model.random_state = np.random.RandomState(0)
    with pytest.warns(ConvergenceWarning, match="did not reach tol"):
        local = clone(model).fit(X, y, weights)
    with pytest.warns(ConvergenceWarning, match="did not reach tol"):
        assert spark.fit(model, df, weight_col="weight", barrier=True) is model
    assert_same_model(model, local, "coef_", "loss_curve_")
    assert_array_equal(model.classes_, local.classes_, strict=True)
    assert model.n_jobs is None
    assert model.random_state.rand() == local.random_state.rand()


@pytest.mark.parametrize("strategy", ["elastic", "hogwild"])
def test_asynchronous_sgd_as_a_stage_is_as_good_as_the_local_fit(df, strategy):
    """Synchronous SGD is in the check of a lost executor."""
    X, y = labelled()
    model = jv.SGDClassifier(alpha=0.01, max_iter=20, tol=None, random_state=0)
    fitted = spark.Estimator(model, strategy=strategy, barrier=True).fit(df).model
    assert fitted.strategy == strategy
    assert fitted.score(X, y) > model.fit(X, y).score(X, y) - 0.05


def test_the_drivers_global_seed_decides_an_unseeded_fit(df):
    def weights(seed):
        np.random.seed(seed)  # noqa: NPY002
        return spark.fit(jv.PegasosSVC(max_iter=5, batch_size=10), df, barrier=True).coef_

    first = weights(0)
    assert_array_equal(weights(0), first)
    assert (weights(1) != first).any()


def test_plsa_equals_the_local_fit(session):
    X, _ = planted(240, 40)
    model = jv.PLSA(3, max_iter=4, random_state=0)
    local = clone(model).fit(X)
    spark.fit(model, frame(session, [70], features=X), barrier=True)
    assert_same_model(model, local, "components_", "topic_prior_", tolerance=1e-5)
    assert model.doc_given_topic_.shape == (0, 3)


def test_rank_0_may_have_no_rows(session):
    X, y = labelled()
    df = frame(session, [0], a=X[:, 0], b=X[:, 1], label=y)
    model = spark.fit(jv.GaussianNB(), df, features_col=["a", "b"], barrier=True)
    assert_allclose(model.theta_, jv.GaussianNB().fit(X[:, :2], y).theta_)
    assert model.feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("second_row", "message"), [(None, "has null rows"), ([1.0, np.nan], "contains NaN")]
)
def test_bad_rows_on_one_rank_raise_on_the_driver(session, second_row, message):
    model, df = (
        jv.PegasosSVC(),
        frame(session, [1], features=[[1.0, 2.0], second_row], label=[0, 1]),
    )
    with pytest.raises(ValueError, match=message):
        spark.fit(model, df, barrier=True)
    assert vars(model) == vars(jv.PegasosSVC())


def test_too_few_slots_and_no_rows(session):
    df = session.range(0, 9, 1, 3).selectExpr("array(id) features", "id % 2 label")
    with pytest.raises(ValueError, match=r"all 3 partitions .* slots for 2\. Use df.coalesce\(2\)"):
        spark.fit(jv.PegasosSVC(), df, barrier=True)
    with pytest.raises(ValueError, match="no rows"):
        spark.fit(jv.PegasosSVC(), df.where("false"), barrier=True)


@pytest.mark.parametrize(("text", "attempts"), [(_barrier._LOST_STAGE, 4), ("cancelled", 1)])
def test_only_a_lost_stage_is_retried_and_not_for_ever(df, monkeypatch, text, attempts):
    monkeypatch.setattr(_barrier, "_run", run := mock.Mock(side_effect=RuntimeError(text)))
    with pytest.raises(RuntimeError, match=r"failed 4 times|cancelled"):
        spark.fit(jv.PegasosSVC(), df, barrier=True)
    assert run.call_count == attempts


def test_an_error_in_the_frame_is_quoted(df, monkeypatch):
    setting = _barrier._setting
    monkeypatch.setattr(  # one attempt
        _barrier, "_setting", lambda *args: "1" if "Attempts" in args[1] else setting(*args)
    )
    broken = df.selectExpr("features", "if(label < 0, label, raise_error('no label')) label")
    with pytest.raises(RuntimeError, match=r"^The barrier stage failed .*: .*no label") as raised:
        spark.fit(jv.PegasosSVC(), broken, barrier=True)
    assert "\tat " not in str(raised.value)


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_text())  # a zombie's is empty
    return False


def test_ctrl_c_leaves_no_process(df, tmp_path):
    def stall(model):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(300)

    def interrupt():
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        os.kill(os.getpid(), signal.SIGINT)
        return [int(file.name) for file in tmp_path.iterdir()]

    model = jv.SGDClassifier(callback=stall)
    with ThreadPoolExecutor(1) as pool:
        processes = pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            spark.fit(model, df, barrier=True)
        assert not list(filter(is_running, processes.result()))
    assert vars(model) == vars(jv.SGDClassifier(callback=stall))


def test_one_executor_without_an_mpi_library(df, monkeypatch, tmp_path):
    def run_task(plan, batches):
        if TaskContext.get().partitionId():
            (tmp_path / str(TaskContext.get().taskAttemptId())).touch()
            os.environ["MPI4PY_LIBMPI"] = str(tmp_path / "libmpi.so")  # this worker then ends
            _rank._check_library.cache_clear()
        return _rank.run_task(plan, batches)

    monkeypatch.setattr(_barrier, "run_task", run_task)
    with pytest.raises(RuntimeError, match=r"^barrier=True needs MPICH .* mpi4py does not load"):
        spark.fit(jv.PegasosSVC(), df, barrier=True)
    assert len(list(tmp_path.iterdir())) == 1  # no retry
