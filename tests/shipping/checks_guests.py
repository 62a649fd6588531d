"""The release wheel on emulated x86-64 CPUs without AVX-512. `make test-guests` runs these."""

import os
import subprocess
import sys

import pytest

from tests.host import ROOT

_V3 = "ssse3 sse4.1 sse4.2 popcnt xsave avx avx2 fma f16c bmi1 bmi2 movbe abm"
# LLVM calls this one "nocona", and Numba then turns AVX off, though the shipped level has it.
GENERIC_GUEST = "qemu64,vendor=GenuineIntel," + ",".join(f"+{flag}" for flag in _V3.split())

SEARCH = """
import sys
import numpy as np
from javelina import ops
from javelina.runtime.compiler import shipped
if {is_unshipped}:
    shipped.address_of = lambda symbol: None
X = np.random.default_rng(0).integers(0, 256, (2000, 64), np.uint8)
distances, _ = ops.nearest_neighbors(X, X[:100], 3, algorithm="brute")
exact = [np.sort(np.linalg.norm(X - row, axis=1))[:3] for row in X[:100].astype(float)]
np.testing.assert_allclose(distances, exact)
print([level.name for level in shipped.libraries()], "numba" in sys.modules)
"""


def run_on(cpu, *arguments):
    command = ["qemu-x86_64-static", "-cpu", cpu, sys.executable, *arguments]
    # NumPy's AVX2 argsort gives wrong answers in QEMU 7.2, and the host's BLAS type may not run.
    env = os.environ | {"NPY_DISABLE_CPU_FEATURES": "X86_V3"}
    env.pop("OPENBLAS_CORETYPE", None)
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run


def test_every_family_runs_on_avx2():
    demo = run_on("Haswell", "-m", "javelina")
    assert "shipped for x86-64-v3," in demo.stdout
    assert "compiling" not in demo.stderr


@pytest.mark.parametrize("is_unshipped", [False, True])
def test_the_generic_guest_runs_shipped_and_compiled_kernels(is_unshipped):
    search = run_on(GENERIC_GUEST, "-c", SEARCH.format(is_unshipped=is_unshipped))
    assert search.stdout.strip() == f"['x86-64-v3'] {is_unshipped}"


def test_an_older_cpu_compiles_and_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = "from javelina import ops; print(ops.top_labels([[1, 3, 2]], 1)[0].item())"
    run = run_on("Nehalem", "-c", code)
    assert run.stdout.strip() == "1"
    assert run.stderr.count("this install has no kernels for this CPU") == 1
