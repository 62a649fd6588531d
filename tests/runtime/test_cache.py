"""The disk cache, as new processes see it. Each test has a small package of its own."""

import pytest

from tests.host import output_of, run_python, start_python

HELPERS = """
from javelina.runtime.compiler.jit import inline

@inline
def shifted(x):
    return x + {shift}
"""

KERNELS = """
from javelina.runtime.compiler.jit import inline, kernel
from guest.helpers import shifted

def scaling(factor):
    @kernel
    def scaled(x):
        return factor * shifted(x)
    return scaled

double, triple = scaling(2), scaling(3)
"""

CALL = """
from guest import kernels
for name in {names}:
    function = getattr(kernels, name)
    print(function(10), "cached" if function.stats.cache_hits else "compiled")
"""


class Guest:
    def __init__(self, root):
        self.root, self.package, self.home = root, root / "guest", root / "home"
        self.package.mkdir()
        (self.package / "__init__.py").touch()
        (self.package / "kernels.py").write_text(KERNELS)
        self.set_shift(1)

    def set_shift(self, shift):
        (self.package / "helpers.py").write_text(HELPERS.format(shift=shift))

    def start(self, *names):
        unset = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"])
        code = CALL.format(names=names)
        return start_python(code, self.root, HOME=self.home, PYTHONDONTWRITEBYTECODE=1, **unset)

    def call(self, *names):
        return output_of(self.start(*names)).splitlines()

    def files(self):
        return sorted(self.root.rglob("*.kernel"))


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


def test_closures_cached_by_different_processes_keep_their_own_code(guest):
    assert guest.call("double") == ["22 compiled"]
    assert guest.call("triple") == ["33 compiled"]
    assert guest.call("double", "triple") == ["22 cached", "33 cached"]


def test_four_processes_on_a_cold_cache_then_damage_then_an_edited_helper(guest):
    both = ("double", "triple")
    for process in [guest.start(*both) for _ in range(4)]:
        assert output_of(process).split()[::2] == ["22", "33"]
    assert not list(guest.root.rglob("*.partial"))

    cut, flipped = guest.files()
    cut.write_bytes(cut.read_bytes()[:200])
    stored = bytearray(flipped.read_bytes())
    stored[len(stored) // 2] ^= 1
    flipped.write_bytes(stored)
    assert guest.call(*both) == ["22 compiled", "33 compiled"]
    assert guest.call(*both) == ["22 cached", "33 cached"]

    guest.set_shift(5)
    assert guest.call(*both) == ["30 compiled", "45 compiled"]
    assert len(guest.files()) == 2


def test_an_unwritable_install_uses_the_home_and_an_unwritable_home_only_costs_a_compile(guest):
    # A file in a folder's place stops root too, which permissions would not.
    (guest.package / "__pycache__").touch()
    guest.home.touch()
    assert guest.call("double") == ["22 compiled"]
    assert not guest.files()

    guest.home.unlink()
    assert guest.call("double") == ["22 compiled"]
    assert guest.call("double") == ["22 cached"]
    assert all(guest.home in path.parents for path in guest.files())


def test_a_child_forked_while_another_thread_compiles_can_compile(guest):
    code = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from guest.kernels import double

def compile_slowly():
    with global_compiler_lock:
        started.set()
        time.sleep(0.2)

started = threading.Event()
threading.Thread(target=compile_slowly).start()
started.wait()
if os.fork() == 0:
    signal.alarm(120)
    print(double(10), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code, guest.root, NUMBA_CACHE_DIR=guest.home) == "22"


@pytest.mark.parametrize(
    "change",
    [
        "del compiler.CompileResult._rebuild",
        "compiler.CompileResult._rebuild = classmethod(lambda cls: None)",
        "del numba.core.codegen.CPUCodegen.magic_tuple",
        "import javelina.runtime.compiler.internals as i; i._core = lambda name: None",
    ],
)
def test_a_change_in_numbas_internals_only_costs_a_compile(guest, change):
    assert guest.call("double") == ["22 compiled"]
    code = f"""
import numba
from numba.core import compiler
numba.njit(lambda: 0)()  # Numba's own lazy imports
{change}
{CALL.format(names=["double"])}"""
    found = run_python(code, guest.root, NUMBA_CACHE_DIR=None, HOME=guest.home)
    assert found == "22 compiled"


SLOW_COMPILES = """
import logging, sys, time
from numba.core import event
from guest.kernels import double, triple

class Delay(event.Listener):
    def on_start(self, started):
        if started.data["dispatcher"].__name__ == "shifted":  # This is inside a kernel's compile.
            time.sleep(1.2)
            print("waited")

    def on_end(self, ended):
        pass

logging.basicConfig(stream=sys.stdout, format="%(name)s %(levelname)s %(message)s")
event.register("numba:compile", Delay())
print(double(10), triple(10))
"""


def test_a_long_compile_is_announced_once_during_the_wait_and_a_cached_kernel_never(guest):
    settings = {"NUMBA_CACHE_DIR": guest.home, "JAVELINA_KERNELS": "none"}
    notice, *rest = run_python(SLOW_COMPILES, guest.root, **settings).splitlines()
    assert notice.startswith("javelina WARNING javelina is compiling the kernel guest.kernels.")
    assert "since JAVELINA_KERNELS is set" in notice
    assert rest == ["waited", "22 33"]
    assert run_python(SLOW_COMPILES, guest.root, **settings) == "22 33"
