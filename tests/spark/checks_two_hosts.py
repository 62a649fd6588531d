"""A standalone cluster with a worker on each host. `make test-hosts` runs this."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyspark
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import javelina as jv
from javelina import spark
from tests.spark.conftest import BRIEF_JVM, SETTINGS
from tests.spark.engine import MARKS, frame, labelled, spark_session, wait_for

pytestmark = MARKS
MASTER = "spark://first:7077"


@pytest.fixture
def cluster(tmp_path):
    home = Path(pyspark.__file__).parent
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_DAEMON_JAVA_OPTS": BRIEF_JVM,
        "PYSPARK_PYTHON": sys.executable,
    }
    worker = f"worker.Worker --cores 1 --work-dir {tmp_path}/$(hostname) {MASTER}"
    with ExitStack() as stack:
        for host, role in (("first", "master.Master"), ("first", worker), ("second", worker)):
            command = f"exec {home}/bin/spark-class org.apache.spark.deploy.{role}"
            daemon = subprocess.Popen([os.environ["JAVELINA_RSH"], host, command], env=environment)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
        driver = dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "first")
        session = stack.enter_context(spark_session(MASTER, tmp_path, **SETTINGS, **driver))
        wait_for(lambda: session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3)
        yield session


def test_a_barrier_fit_on_two_hosts_equals_the_local_fit(cluster, tmp_path):
    def sign(model):
        (tmp_path / f"rank-on-{socket.gethostname()}").touch()

    X, y = labelled()
    model = jv.SGDClassifier(strategy="sync", batch_size=50, max_iter=6, tol=None, random_state=0)
    local = clone(model).fit(X, y)
    df = frame(cluster, [70], features=X, label=y)
    spark.fit(model.set_params(callback=sign), df, barrier=True)
    assert_allclose(model.coef_, local.coef_, 1e-9)
    assert {path.name for path in tmp_path.glob("rank-*")} == {"rank-on-first", "rank-on-second"}
