"""The kernels that the build compiled. `make test-package` runs these on the wheel."""

import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import javelina
from javelina import ops
from javelina.runtime.compiler import shipped
from tests.host import run_python
from tests.shipping.workloads import FAMILIES

pytestmark = pytest.mark.skipif(not shipped.libraries(), reason="no kernels were shipped")

WITHOUT_COMPILER = """
import numpy as np
from javelina import ops
from tests.shipping.cases import Case, cases, print_compiles

def unshipped():
    ops.shuffle_kernel(5, 1, 0, 0, 0, np.empty(5, np.int16))

print_compiles([*cases({family!r}, is_quick={is_quick}), Case("the control", (), unshipped)])
"""

SHUFFLE = """
import numpy as np
from javelina import ops
from javelina.runtime.compiler.jit import reached
ops.shuffle_kernel(5, 1, 0, 0, 0, order := np.empty(5, np.int64))
print(*reached.values(), sorted(order.tolist()))
"""


def assert_only_the_control_compiles(family, *, is_quick):
    code = WITHOUT_COMPILER.format(family=family, is_quick=is_quick)
    *compiling, control, count = run_python(code).splitlines()
    assert not compiling, (
        "For an 'unlisted' call, cast the odd argument where it enters, or run `make signatures`. "
        "For a 'listed' one the source is newer than the build: run `make -W setup.py setup`.\n"
        + "\n".join(compiling)
    )
    assert control.startswith("the control")
    assert int(count.split()[0]) > 50


@pytest.mark.parametrize("family", FAMILIES)
def test_no_documented_option_imports_numba(family):
    assert_only_the_control_compiles(family, is_quick=True)


def test_a_shipped_kernel_releases_the_gil():
    order = np.full(20_000_000, -1)
    worker = threading.Thread(target=ops.shuffle_kernel, args=(len(order), 1, 0, 0, 0, order))
    seen_halfway = False
    worker.start()
    while worker.is_alive():
        seen_halfway |= bool(order[0] >= 0 > order[-1])
    assert seen_halfway


def test_a_read_only_output_is_refused():
    order = np.zeros(5, np.int64)
    order.flags.writeable = False
    with pytest.raises(Exception, match="readonly"):
        ops.shuffle_kernel(5, 1, 0, 0, 0, order)
    assert not order.any()


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(ops.shuffle_kernel)) is ops.shuffle_kernel


def test_stale_or_damaged_code_is_never_run(tmp_path):
    package = tmp_path / "javelina"
    unneeded = shutil.ignore_patterns("*.kernel")
    shutil.copytree(Path(javelina.__file__).parent, package, ignore=unneeded)
    assert run_python(SHUFFLE, tmp_path) == "shipped [0, 1, 2, 3, 4]"

    with (package / "runtime" / "parallel" / "team.py").open("a") as host:
        host.write("# edited\n")
    assert run_python(SHUFFLE, tmp_path) == "shipped [0, 1, 2, 3, 4]"

    helper = package / "runtime" / "simd" / "vector.py"
    source = helper.read_bytes()
    helper.write_bytes(source + b"# edited\n")
    assert run_python(SHUFFLE, tmp_path) == "listed [0, 1, 2, 3, 4]"

    helper.write_bytes(source)
    libraries = {path: path.read_bytes() for path in package.glob("_ext/kernels-*.so")}
    for damaged in (lambda code: code[: len(code) // 2], lambda code: b"not a library"):
        for path, code in libraries.items():
            path.write_bytes(damaged(code))
        assert run_python(SHUFFLE, tmp_path) == "listed [0, 1, 2, 3, 4]"


@pytest.mark.parametrize("setting", [{"JAVELINA_KERNELS": "none"}, {"NUMBA_BOUNDSCHECK": 1}])
def test_a_setting_turns_them_off(setting):
    assert run_python(SHUFFLE, **setting) == "listed [0, 1, 2, 3, 4]"
