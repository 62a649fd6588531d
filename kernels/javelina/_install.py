"""Facts about this install, for build scripts and bug reports."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path

import javelina

_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "sklearn", "threadpoolctl", "joblib", "tqdm")
_VECTOR_FEATURES = ("+sse", "+avx", "+fma", "+neon", "+sve", "+dotprod")
_SETTINGS = ("JAVELINA_KERNELS", "NUMBA_", "OMP_", "OPENBLAS_", "MKL_")


def get_include() -> str:
    """The folder for Cython's `include_path`, so that `cimport javelina._ext.laplace` works."""
    return str(Path(__file__).parents[1])


def kernels_in_use() -> str:
    from javelina.runtime.compiler import shipped  # noqa: PLC0415
    from javelina.runtime.compiler.jit import kernel_named  # noqa: PLC0415
    from javelina.runtime.compiler.signature import declarations  # noqa: PLC0415

    if cause := shipped.why_none():
        return f"compiled at first use, since {cause}"
    listed = declarations()
    count = sum(bool(kernel_named(line.kernel).shipped_address(line.signature)) for line in listed)
    level = next(iter(shipped.libraries())).name
    return f"shipped for {level}, {count} of {len(listed)} signatures"


def show_versions() -> None:
    """Print what a bug report needs: versions, the kernels in use, the CPU, BLAS and threads."""
    # Imported here, so that a build script can call `get_include` without loading NumPy.
    from threadpoolctl import threadpool_info  # noqa: PLC0415

    from javelina.runtime.compiler.cache import cache_folders  # noqa: PLC0415
    from javelina.runtime.compiler.internals import cpu_target  # noqa: PLC0415
    from javelina.runtime.parallel.team import thread_count  # noqa: PLC0415

    triple, cpu, features = cpu_target()
    vector_features = [
        name[1:] for name in features.split(",") if name.startswith(_VECTOR_FEATURES)
    ]
    package = Path(__file__).parent
    facts = [
        ("javelina", f"{javelina.__version__} in {package}"),
        ("python", sys.version),
        ("system", platform.platform()),
        *((name, import_module(name).__version__) for name in _LIBRARIES),
        ("kernels", kernels_in_use()),
        ("CPU target", f"{cpu} ({triple})"),
        ("CPU features", " ".join(vector_features) or "baseline"),
        ("threads", f"{thread_count(None)} by default, of {os.cpu_count()} cores"),
        *(
            (
                pool["user_api"],
                f"{pool['prefix']} {pool['version'] or ''}, threads: {pool['num_threads']}, "
                f"kernels: {pool.get('architecture', 'n/a')}",
            )
            for pool in threadpool_info()
        ),
        ("kernel cache", ", ".join(map(str, cache_folders(package / "*" / "*.py")))),
        *(("setting", f"{k}={v}") for k, v in os.environ.items() if k.startswith(_SETTINGS)),
    ]
    for name, value in facts:
        print(f"{name:>13}: {value}")
