"""Starting Spark for a test or a benchmark, and making frames of arrays."""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from javelina.spark._garbage import shorten_next_collection
from tests.contract import modules_in_pickle
from tests.mpi.launch import ONE_MACHINE, ROOT, own_network

MARKS = [pytest.mark.xdist_group("spark"), pytest.mark.timeout(300)]
SHARDINGS = {1: [], 2: [70], 3: [1, 1, 170]}  # three shards hold an empty one and a single row


def require_spark():
    sql = pytest.importorskip("pyspark.sql")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    return sql


def run_in_own_network(*arguments, timeout):
    """Run `python *arguments`, a driver of barrier fits, whose ranks see only loopback."""
    require_spark()
    if importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs the mpi extra")
    with subprocess.Popen(
        [*own_network(), sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | ONE_MACHINE,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            output = driver.communicate(timeout=timeout)
        finally:
            with suppress(ProcessLookupError):  # after a timeout, its JVMs too
                os.killpg(driver.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(driver.args, driver.returncode, *output)


@contextmanager
def spark_session(master, directory, **settings):
    """A session that binds to loopback only, and keeps its files in `directory`."""
    sql = require_spark()
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(directory),
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        **settings,
    }
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
    }
    with mock.patch.dict(os.environ, environment):
        session = sql.SparkSession.builder.master(master).config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
        try:
            yield session
        finally:
            session.stop()


def frame(session, cuts=(), **columns):
    """A frame of these columns, whose partitions end at the rows `cuts`.

    A matrix becomes an array column. A list holds Python values, such as vectors or None.
    """
    values = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()]
    rows = list(zip(*values, strict=True))
    parts = [rows[a:b] for a, b in itertools.pairwise([0, *cuts, len(rows)])]
    schema = session.createDataFrame(rows[:1], list(columns)).schema

    def unpacked(part):
        shorten_next_collection()  # which would take longer than most of the tests' jobs
        return part

    rdd = session.sparkContext.parallelize(parts, len(parts)).flatMap(unpacked)
    return session.createDataFrame(rdd, schema, verifySchema=False)


def labelled(n_classes=2, n_rows=240):
    """Generated rows sorted by class, so that the first shards of `SHARDINGS` hold one class."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) * n_classes // n_rows
    return rng.normal(size=(n_classes, 5))[y] + rng.normal(size=(n_rows, 5)), y


def multi_labelled(n_rows=240):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.7, (n_rows, 6)).astype(float)
    return X, (X[:, :3] + rng.normal(size=(n_rows, 3)) > 1).astype(np.int64)


def before_request(monkeypatch, number, wrap):
    """Replace the work of a fit's `number`-th request to its shards with `wrap(work)`."""
    from javelina.spark import _partitions  # noqa: PLC0415 - needs pyspark

    on_shard, requests = _partitions._on_shard, itertools.count(1)
    monkeypatch.setattr(
        _partitions,
        "_on_shard",
        lambda work, n_jobs: on_shard(wrap(work) if next(requests) == number else work, n_jobs),
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def assert_same_model(model, local, *names, tolerance=1e-9):
    assert type(model) is type(local)
    assert vars(model).keys() == vars(local).keys()
    assert not any("spark" in module for module in modules_in_pickle(model))
    for name in names:
        assert_allclose(getattr(model, name), getattr(local, name), tolerance, tolerance)
