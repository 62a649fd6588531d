"""The entry of a shipped kernel: arguments in, results and errors out."""

import os
import sysconfig

import pytest

from tests.host import run_python

GUEST = """
from javelina.runtime.compiler.jit import kernel

@kernel
def probe(table, pair, flag, small, nothing):
    if pair[0] < 0:
        raise ValueError("the row is negative")
    return table[pair[0], 1] * pair[1], flag, small + 1
"""

BUILD_AND_CALL = """
import ctypes, subprocess, numpy as np
from guest import probe
from javelina.runtime.compiler import emit, signature

def arguments(row):
    table = np.arange(24, dtype=np.float32).reshape(4, 6)
    return table[:, ::2], (row, 0.5), True, np.int8(-3), None

text = signature.signature_of(arguments(0))
emit.stop_running_code()
emit.skip_repeated_work()
open("probe.o", "wb").write(emit.object_code(probe, text))
subprocess.run("{link} probe.o -o probe.so", shell=True, check=True)
entry = getattr(ctypes.CDLL("./probe.so"), probe.symbol(text))
probe._target = lambda arguments: ctypes.cast(entry, ctypes.c_void_p).value
print(probe(*arguments(2)))
try:
    probe(*arguments(-1))
except ValueError as error:
    print(error)
"""


@pytest.mark.skipif(os.name == "nt", reason="no kernels are shipped on Windows")
def test_an_entry_takes_any_frame_and_raises_the_kernels_error(tmp_path):
    (tmp_path / "guest.py").write_text(GUEST)
    code = BUILD_AND_CALL.replace("{link}", sysconfig.get_config_var("LDSHARED"))
    printed = run_python(code, tmp_path, NUMBA_BOUNDSCHECK=None)
    assert printed.splitlines() == ["(7.0, True, -2)", "the row is negative"]
