"""`make test-hosts` runs this, and `test_mpi.py`, under `tools/two_hosts.sh`."""

from tests.mpi.launch import bytes_from_second_host, run_ranks

FIT = """
import numpy as np, javelina, javelina.mpi
from mpi4py import MPI
X, y = np.random.default_rng(0).random((40, 50_000)), np.arange(40) % 2
own = np.array_split(np.arange(40), 2)[MPI.COMM_WORLD.rank]
model = javelina.mpi.fit(javelina.GaussianNB(), X[own], y[own])
np.testing.assert_allclose(model.theta_, javelina.GaussianNB().fit(X, y).theta_)
print(MPI.Get_processor_name() + "\\n", end="")
"""


def test_a_fit_crosses_the_link():
    before = bytes_from_second_host()
    run = run_ranks(2, "-c", FIT, timeout=100)
    assert run.returncode == 0, run.stderr
    assert sorted(run.stdout.split()) == ["first", "second"]
    assert bytes_from_second_host() - before > 2 * 50_000 * 8
