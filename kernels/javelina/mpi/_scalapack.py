"""Finds ScaLAPACK at run time, and calls it through its Fortran interface."""

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes.util import find_library
from functools import cache
from typing import Any

import numpy as np

from javelina.mpi import _wire as wire
from javelina.runtime.parallel import blas

PATH_VARIABLE = "JAVELINA_SCALAPACK"
_ADVICE = (
    "Install a ScaLAPACK that was built for the MPI of mpi4py, and OpenBLAS: on Debian or Ubuntu, "
    "libscalapack-mpich-dev or libscalapack-openmpi-dev, and libopenblas0. "
    f"{PATH_VARIABLE} can give the library's path. The other solvers do not need it."
)


def _candidates(given: str | None) -> Iterator[str | None]:
    if given:
        yield given
        return
    flavour = "openmpi" if wire.library().get_vendor()[0] == "Open MPI" else "mpich"
    yield find_library(f"scalapack-{flavour}")
    yield "libscalapack.so"  # The loader also looks beside Python, as in a conda environment.
    yield find_library("scalapack")


def _calls_our_mpi(scalapack: ctypes.CDLL, ours: ctypes.CDLL) -> bool:
    """With another MPI, which nobody has started, the first call would end the process."""
    both = scalapack, ours
    if len({ctypes.cast(one.MPI_Comm_rank, ctypes.c_void_p).value for one in both}) == 1:
        return True
    # All builds of MPICH have one binary interface, and Linux binds calls to the global one.
    return sys.platform == "linux" and not any(hasattr(one, "ompi_mpi_comm_self") for one in both)


@cache
def _load(given: str | None) -> ctypes.CDLL:
    ours = ctypes.CDLL(wire.library().__file__, ctypes.RTLD_GLOBAL)
    cause = "it was not found"
    for name in filter(None, _candidates(given)):
        try:
            found = ctypes.CDLL(name)
            found.pdpotrf_  # noqa: B018
            if _calls_our_mpi(found, ours):
                blas._scan.cache_clear()  # It brings its own BLAS, which the guard must limit.
                return found
            cause = f"{name} uses another MPI library than mpi4py does"
        except (OSError, AttributeError) as error:
            if given or name != "libscalapack.so":
                cause = f"it could not be loaded ({error})"
    raise ImportError(f'solver="reestimate" needs ScaLAPACK to span ranks, but {cause}. {_ADVICE}')


def library() -> ctypes.CDLL:
    """Raises `ImportError`, with what to install, if there is none that works with mpi4py."""
    return _load(os.environ.get(PATH_VARIABLE))


def _by_reference(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, str):
        return argument.encode()
    if isinstance(argument, float):
        return ctypes.byref(ctypes.c_double(argument))
    return ctypes.byref(ctypes.c_int(argument))


def call(routine: str, *arguments: Any) -> None:
    """Arrays are passed as they lie, so results come back in them."""
    lengths = [ctypes.c_size_t(len(each)) for each in arguments if isinstance(each, str)]
    getattr(library(), f"{routine}_")(*map(_by_reference, arguments), *lengths)
