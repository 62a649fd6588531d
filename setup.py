"""Builds each `pyext/<name>.pyx` into `javelina._ext.<name>`, and then the shipped kernels."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import LinkError

SOURCES = Path("pyext")
PACKAGE = Path("kernels/javelina/_ext")
# They come after CFLAGS, so they would undo a request for a quick build, or for one to debug.
FLAGS = os.environ.get("CFLAGS", "").split()
OPTIMISATION = [] if os.name == "nt" or {"-O0", "-O1", "-g"} & set(FLAGS) else ["-O3", "-g0"]

# A declaration must sit in the package for `cimport javelina._ext.<name>`, here and downstream.
for declaration in SOURCES.glob("*.pxd"):
    shutil.copy2(declaration, PACKAGE)

extensions = [
    Extension(
        f"javelina._ext.{source.stem}",
        [source.as_posix()],
        include_dirs=[SOURCES.as_posix(), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        depends=[header.as_posix() for header in [*SOURCES.glob("*.h"), *SOURCES.glob("*.pxi")]],
        extra_compile_args=OPTIMISATION,
    )
    for source in sorted(SOURCES.glob("*.pyx"))
]


class BuildWithKernels(build_ext):
    """pip shows a build's output only if it fails, so a failure to ship the kernels is fatal."""

    def run(self):
        super().run()
        folder = Path(self.get_ext_fullpath("javelina._ext.kernel_call")).resolve().parent
        for path in folder.glob("kernels-*"):
            path.unlink()
        scope = os.environ.get("JAVELINA_KERNELS") or "all"
        if scope == "none" or os.name == "nt":  # Windows has no level of shipped kernels.
            return
        try:
            self.build_kernels(folder, scope)
        except (subprocess.CalledProcessError, LinkError, OSError) as error:
            raise SystemExit(
                f"error: javelina could not build its kernels. {error}\nTo install without them, "
                "set JAVELINA_KERNELS=none. Each kernel then compiles at its first use."
            ) from error

    def build_kernels(self, folder, scope):
        objects = Path(os.environ.get("JAVELINA_OBJECTS") or "build/kernels").resolve()
        path = [str(folder.parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        subprocess.run(
            [sys.executable, "-B", "-m", "javelina.runtime.compiler.build", str(objects), scope],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
            check=True,
        )
        for name, paths in json.loads((objects / "objects.json").read_text("utf-8")).items():
            self.compiler.link_shared_object(paths, str(folder / name), libraries=["m"])
            ctypes.CDLL(str(folder / name))  # A missing symbol shows now.


setup(
    cmdclass={"build_ext": BuildWithKernels},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["kernels"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
