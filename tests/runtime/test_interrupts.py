"""Ctrl-C during a first import or a compile is delivered, and the next call works."""

import signal

import pytest

from javelina.runtime.interrupts import uninterrupted
from tests.host import run_python

INTERRUPTED_SHUFFLE = """
import signal, sys
import numpy as np

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)

def shuffle():
    from javelina.ops import shuffle_kernel
    shuffle_kernel(5, 1, 0, 0, 0, order := np.empty(5, np.int16))  # no build ships this dtype
    return sorted(order.tolist())

sys.meta_path.insert(0, Interrupter())
try:
    shuffle()
except KeyboardInterrupt:
    print("interrupted", shuffle())
"""


@pytest.mark.parametrize("module", ["numba.core.decorators", "numba.np.arraymath"])
def test_the_call_after_ctrl_c_in_numbas_start_works(module):
    """Numba imports the first module with its package, and the second in its first compile."""
    assert run_python(INTERRUPTED_SHUFFLE.format(module=module)) == "interrupted [0, 1, 2, 3, 4]"


def test_a_held_ctrl_c_comes_when_the_outermost_block_ends():
    done = []

    def nested():
        with uninterrupted():
            with uninterrupted():
                signal.raise_signal(signal.SIGINT)
                done.append("inner")
            done.append("outer")
        done.append("after")

    with pytest.raises(KeyboardInterrupt):
        nested()
    assert done == ["inner", "outer"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
