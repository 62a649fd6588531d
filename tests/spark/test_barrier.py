"""What a barrier fit needs no job for, and the run of the checks that start ranks."""

import socket

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import javelina as jv
from javelina import spark
from tests.spark.engine import run_in_own_network, wait_for

pytest.importorskip("pyspark")

from javelina.mpi._agreement import fingerprint
from javelina.spark import _pmi
from javelina.spark._row_hashes import in_first_order, row_hashes


def test_the_checks_pass_in_a_network_of_their_own(tmp_path):
    checks = [f"tests/spark/checks_{name}.py" for name in ("barrier", "separate_executors")]
    options = ["-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    run = run_in_own_network("-m", "pytest", *checks, *options, timeout=560)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (jv.RVC(), {}, "barrier=True does not support this RVC"),
        (jv.RVR(), {}, "barrier=True does not support this RVR"),
        (jv.SGDRegressor(strategy="serial"), {}, 'barrier=True .* any strategy but "serial"'),
        (jv.LinearSVC(), {}, r"spark\.fit does not support LinearSVC"),
        (jv.GaussianNB(), {"checkpoint": "run"}, "no steps to save"),
        (jv.PLSA(), {"checkpoint": "run", "checkpoint_every": 0}, "positive integer"),
        (jv.PLSA(), {"checkpoint": "hdfs:///run"}, "a folder that executors mount"),
        (jv.PLSA(), {"checkpoint": "run", "barrier": False}, "checkpoint needs barrier=True"),
    ],
)
def test_a_call_that_cannot_work_raises_at_once(model, options, message):
    with pytest.raises(ValueError, match=message):
        spark.fit(model, None, **{"barrier": True} | options)


def reply_to(request, invitation):
    with _pmi.connect(invitation) as connection, connection.makefile() as lines:
        try:
            connection.sendall(f"cmd={request}\n".encode())
            return lines.readline()
        except ConnectionError:
            return ""


def test_the_launcher_answers_only_at_its_address_and_only_with_the_secret():
    with _pmi.launcher("127.0.0.1", "127.0.0.1", 2) as invitation:
        assert reply_to("put key=a value=1", invitation._replace(secret="wrong")) == ""
        assert "key_not_found" in reply_to("get key=a", invitation)
        assert "rc=0" in reply_to("put key=a value=1", invitation)
        assert reply_to("get key=a", invitation).endswith(" value=1\n")
        # Another address of this machine is still free at that port.
        socket.create_server(("127.0.0.2", invitation.port)).close()


def test_the_end_of_the_launcher_reaches_a_rank_that_waits_for_another():
    with _pmi.launcher("127.0.0.1", "127.0.0.1", 2) as invitation:
        connection = _pmi.connect(invitation)
        connection.sendall(b"cmd=init\ncmd=barrier_in\n")
        assert connection.recv(100).startswith(b"cmd=response_to_init")
        assert not _pmi.has_ended(connection)
    with connection:
        wait_for(lambda: _pmi.has_ended(connection), 5)


def test_a_port_that_is_taken_or_closed_is_named(monkeypatch):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        with pytest.raises(RuntimeError, match=f"cannot reach port {port} of the driver"):
            _pmi.connect(_pmi.Invitation("127.0.0.1", port, "", 1))
        monkeypatch.setenv("MPIEXEC_PORT_RANGE", f"{port}:{port}")
        with (
            pytest.raises(RuntimeError, match=f"cannot listen .* ports {port}:{port}"),
            _pmi.launcher("127.0.0.1", "127.0.0.1", 1),
        ):
            pass


@pytest.mark.parametrize("layout", [np.array, sp.csr_array, pd.DataFrame])
def test_shuffled_rows_get_their_first_order_back(layout, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.5, (40, 3)) / 2, np.array(list("ab") * 20)  # some rows repeat
    first = in_first_order([layout(X), y, None], tmp_path, 0)
    assert_array_equal(sp.csr_array(first[0]).toarray(), X)
    order = rng.permutation(40)
    again = in_first_order([layout(X[order]), y[order], None], tmp_path, 0)
    assert fingerprint(*again) == fingerprint(*first)

    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut off or damaged"):
        in_first_order([layout(X), y, None], tmp_path, 0)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_whole_numbers_have_distinct_hashes(layout, dtype):
    X = np.unique(np.random.default_rng(0).poisson(0.5, (100_000, 20)), axis=0).astype(dtype)
    assert len(np.unique(row_hashes(layout(X)))) == len(X)


def test_the_hashes_that_checkpoint_folders_hold_never_change():
    X, y = np.array([[0, 1.5], [2, 0]]), np.array(["a", "b"])
    assert (
        row_hashes(X, y).tolist()
        == row_hashes(sp.csr_array(X), y).tolist()
        == [12445020019482206566, 11919574837342233322]
    )
