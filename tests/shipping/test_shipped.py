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

pytestmark = pytest.mark.skipif(not shipped.libraries(), reason="no kernels were shipped")

FIRST_FITS = """
import sys
sys.modules["numba"] = sys.modules["llvmlite"] = None
from tests.shipping.workloads import FAMILIES, defaults, reached_by
print({
    source
    for family in FAMILIES
    for layout in ("dense", "sparse")
    for source in reached_by(defaults, family, "float64", layout).values()
})
"""

SHUFFLE = """
import numpy as np
from javelina import ops
from javelina.runtime.compiler.jit import reached
ops.shuffle_kernel(5, 1, 0, 0, 0, order := np.empty(5, np.int64))
print(*reached.values(), sorted(order.tolist()))
"""


def test_first_fits_need_no_compiler():
    assert run_python(FIRST_FITS) == "{'shipped'}"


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
