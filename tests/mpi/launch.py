"""Starts ranks that never outlive a timeout.

They share this machine's memory, unless the tests run under `tools/two_hosts.sh`.
`MPI4PY_MPIABI=openmpi` chooses Debian's Open MPI.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HAS_TWO_HOSTS = "JAVELINA_RSH" in os.environ
ONE_MACHINE = {
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
_OPEN_MPI = ("mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1")
# Turns the loopback interface on (SIOCSIFFLAGS, IFF_UP), and then becomes the command.
_LOOPBACK = (
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)


@cache
def own_network():
    """What to put before a command to give it loopback only; nothing where the system forbids it.

    MPICH's launcher listens on every interface that it can see.
    """
    if HAS_TWO_HOSTS or shutil.which("unshare") is None:
        return ()
    prefix = ("unshare", "--net", "--map-current-user", "--keep-caps")
    prefix += (sys.executable, "-S", "-c", _LOOPBACK)
    trial = subprocess.run([*prefix, "true"], capture_output=True, check=False)
    return () if trial.returncode else prefix


def _mpiexec():
    if os.environ.get("MPI4PY_MPIABI") == "openmpi":
        return (*_OPEN_MPI, "--bind-to", "none")
    return (shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec",)


def bytes_from_second_host():
    return int(Path("/proc/net/dev").read_text().partition("link0:")[2].split()[0])


def run_ranks(n_ranks, *arguments, timeout):
    """Run `python *arguments` on each rank, from the project's root."""
    if shutil.which(_mpiexec()[0]) is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs mpiexec and mpi4py")
    network = {} if HAS_TWO_HOSTS else ONE_MACHINE
    return subprocess.run(
        [*own_network(), *_mpiexec(), "-n", str(n_ranks), sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | network | {"MPIEXEC_TIMEOUT": str(timeout)},  # It ends the ranks too.
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout + 10,
        check=False,
    )
