"""The disk cache of compiled kernels.

Numba's own cache misses edits to helpers in other files, fails on a damaged file or an
unwritable folder, and keeps an index that processes race to rewrite. Here each specialisation
is one checksummed file, written atomically, whose name is a hash of all that shaped its code.
"""

import hashlib
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from javelina.runtime.compiler.deferred import llvmlite, numba
from javelina.runtime.compiler.internals import cpu_features, setting

_CHECKSUM_BYTES = 32
# These run and store kernels but shape no machine code, so an edit to them leaves it valid.
_HOST_MODULES = (
    *(f"javelina.runtime.{name}" for name in ("interrupts", "limits", "parallel")),
    *(f"javelina.runtime.compiler.{name}" for name in ("cache", "notice", "shipped", "signature")),
)
_source_digests: dict[tuple[str, int], str] = {}


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def source_digest(module: ModuleType) -> str:
    """A hash of a module's source, of its constants and of the sibling modules it draws on.

    It is taken when the module's first kernel is decorated, so that it describes the code that
    was imported even if the file is edited before the first call.
    """
    path = module.__file__ or ""
    is_zipped = not os.path.isfile(path)
    key = (path, 0 if is_zipped else os.stat(path).st_mtime_ns)
    if key not in _source_digests:
        _source_digests[key] = ""  # This entry ends an import cycle.
        loader: Any = module.__loader__
        parts: list[object] = [loader.get_data(path) if is_zipped else Path(path).read_bytes()]
        for name, value in sorted(vars(module).items()):
            # A package's attributes include whichever of its modules happen to be imported.
            if name.startswith("__") or sys.modules.get(f"{module.__name__}.{name}") is value:
                continue
            if isinstance(value, int | float | np.generic):
                parts.append((name, value))
            elif (home := _home(value)) is not None and _related(home, module):
                parts.append(source_digest(home))
        _source_digests[key] = short_hash(*parts)
    return _source_digests[key]


def _home(value: object) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return value
    return sys.modules.get(getattr(value, "__module__", None) or "")


def _related(other: ModuleType, module: ModuleType) -> bool:
    packages = (module.__name__.partition(".")[0], "javelina")
    is_source = (getattr(other, "__file__", None) or "").endswith(".py")
    is_ours = other.__name__.partition(".")[0] in packages
    is_host = other.__name__.startswith(_HOST_MODULES)
    return other is not module and is_source and is_ours and not is_host


def cache_folders(source: Path) -> list[Path]:
    """Where kernels are looked for, in order. The first folder that takes a write gets it."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if chosen := setting("CACHE_DIR"):
        return [Path(chosen, "javelina")]
    return [source.parent / "__pycache__", Path(user_cache, "javelina")]


class KernelCache:
    """The stored specialisations of one kernel."""

    def __init__(self, function: Callable[..., Any], name: str, digest: str) -> None:
        self._source = Path(function.__code__.co_filename)
        # Constants that follow the CPU are part of the digest, so each CPU has files of its own.
        self._name = f"{function.__module__}.{name}.{short_hash(cpu_features())[:8]}"
        self._digest = digest

    def _file_name(self, key: object) -> str:
        target = short_hash(
            key,
            (numba.__version__, llvmlite.__version__, np.__version__, sys.implementation.cache_tag),
            (setting("BOUNDSCHECK"), str(setting("OPT"))),
        )
        return f"{self._name}-{self._digest}-{target}.kernel"

    def load(self, key: object) -> bytes | None:
        file_name = self._file_name(key)
        for folder in cache_folders(self._source):
            with suppress(OSError):
                stored = (folder / file_name).read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return payload
        return None

    def save(self, key: object, payload: bytes) -> None:
        file_name = self._file_name(key)
        for folder in cache_folders(self._source):
            partial = folder / f"{uuid.uuid4().hex}.partial"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                partial.replace(folder / file_name)
            except OSError:
                with suppress(OSError):
                    partial.unlink()
            else:
                self._remove_outdated(folder)
                return

    def _remove_outdated(self, folder: Path) -> None:
        if folder.parent != self._source.parent:  # Other installs may share any other folder.
            return
        for path in folder.glob(f"{self._name}-*.kernel"):
            if not path.name.startswith(f"{self._name}-{self._digest}-"):
                with suppress(OSError):
                    path.unlink()
