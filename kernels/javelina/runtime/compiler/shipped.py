"""The kernels that were compiled when the package was built: one library for each level of CPU."""

import ctypes
import os
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from javelina.runtime.compiler import internals

try:
    from javelina._ext.kernel_call import Caller as Caller
    from javelina._ext.kernel_call import cpu_runs
except ModuleNotFoundError:  # Python loads no extension from a zip, so Numba serves every call.

    class Caller:  # type: ignore[no-redef]
        def __call__(self: Any, *arguments: Any, **keywords: Any) -> Any:
            return self._call_without_frame(*arguments, **keywords)

    def cpu_runs(level: str) -> bool:
        return False


FOLDER = Path(__file__).parents[2] / "_ext"
# Each asks for other machine code than was shipped.
_NUMBA_TARGET_SETTINGS = ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "BOUNDSCHECK", "OPT")
# Of a 64-bit ELF header: the magic number, and the place of the section table, which ends the file.
_ELF_HEADER = struct.Struct("<4s36xQ10xHH")
_V3 = "+avx2,+fma,+f16c"
_V4 = f"{_V3},+avx512f,+avx512bw"


class Level(NamedTuple):
    """A level with a `base` holds only the kernels whose source differs from that level's."""

    name: str
    cpu: str  # This is LLVM's name for it.
    features: str  # It lists what the name leaves out, and what our source asks about.
    base: str | None = None

    @property
    def file_name(self) -> str:
        return f"kernels-{self.name}.so"


LEVELS = (  # The best level comes first.
    Level("x86-64-v4-vnni", "x86-64-v4", f"{_V4},+avx512vnni", base="x86-64-v4"),
    Level("x86-64-v4", "x86-64-v4", _V4),
    Level("x86-64-v3-vnni", "x86-64-v3", f"{_V3},+avxvnni", base="x86-64-v3"),
    Level("x86-64-v3", "x86-64-v3", _V3),
    Level("arm64", "generic", "+neon"),
)


def turned_off_by() -> str | None:
    """The environment variable that asks for the compiler, if one does."""
    if os.environ.get("JAVELINA_KERNELS") == "none":
        return "JAVELINA_KERNELS"
    names = (f"NUMBA_{name}" for name in _NUMBA_TARGET_SETTINGS)
    return next((name for name in names if name in os.environ), None)


@cache
def libraries() -> dict[Level, ctypes.CDLL]:
    """The best shipped level that this CPU runs, and then its base."""
    found: dict[Level, ctypes.CDLL] = {}
    for level in () if turned_off_by() else LEVELS:
        is_wanted = all(level.name == better.base for better in found)
        if is_wanted and cpu_runs(level.name):
            with suppress(OSError, struct.error):
                if not _is_cut_short(path := FOLDER / level.file_name):
                    found[level] = ctypes.CDLL(str(path))
    return found


def _is_cut_short(path: Path) -> bool:
    """Linux would map such a library, and kill the process when it reads past the end."""
    with path.open("rb") as file:
        magic, table_start, entry_bytes, n_entries = _ELF_HEADER.unpack(file.read(_ELF_HEADER.size))
    return bool(magic == b"\x7fELF" and path.stat().st_size < table_start + entry_bytes * n_entries)


def why_none() -> str | None:
    """Why this process runs no shipped kernel, if that is so."""
    if variable := turned_off_by():
        return f"{variable} is set"
    return None if libraries() else "this install has no kernels for this CPU"


def address_of(symbol: str) -> int | None:
    for library in libraries().values():
        if hasattr(library, symbol):
            return ctypes.cast(getattr(library, symbol), ctypes.c_void_p).value
    return None


def cpu_features() -> list[str]:
    """What the source of kernels may assume. Tiles are shaped by it, so it holds for both kinds."""
    best = next(iter(libraries()), None)
    return (best.features if best else internals.cpu_features()).split(",")
