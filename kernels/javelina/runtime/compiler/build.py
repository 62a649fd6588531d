"""Compiles the declared signatures into object files, for `setup.py` to link.

    python -m javelina.runtime.compiler.build FOLDER [all | release | demo | LEVEL]

"all" is the whole list at this machine's level, and "release" at each level of its architecture.
`FOLDER/objects.json` then names each library's objects. Objects of an earlier run are used again.
"""

import json
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from javelina._ext.kernel_call import cpu_runs
from javelina.runtime.compiler.cache import source_digest
from javelina.runtime.compiler.jit import kernel_named
from javelina.runtime.compiler.shipped import LEVELS, Level
from javelina.runtime.compiler.signature import Declared, declarations
from javelina.runtime.limits import available_memory, usable_cores

_WORKER_BYTES = 1 << 30
_MAX_WORKERS = 16  # Each compiles the common helpers again, so more would gain little.


def levels_for(scope: str) -> list[Level]:
    """A base comes before the level that extends it."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    levels = {level.name: level for level in LEVELS if level.name.startswith("x86") == is_x86}
    if scope == "release":
        return list(reversed(levels.values()))
    if scope not in (scopes := ["all", "demo", *levels]):
        raise ValueError(f"JAVELINA_KERNELS must be in {['none', 'release', *scopes]}: {scope!r}.")
    name = scope if scope in levels else next(filter(cpu_runs, levels), None)
    return [levels[name]._replace(base=None)] if name else []


def _compile_from(
    folder: Path, level: Level, claims: Path, lines: list[Declared], start: int
) -> list[str]:
    """Go once round the list, compile what no worker has claimed, and return all objects' paths.

    Neighbours in the list share their helpers, and a process compiles each helper once. So the
    workers start far apart, and meet only at the end.
    """
    emit = import_module("javelina.runtime.compiler.emit")
    emit.stop_running_code()
    emit.skip_repeated_work()
    paths = []
    for line in lines[start:] + lines[:start]:
        kernel = kernel_named(line.kernel)
        name = f"{kernel.symbol(line.signature)}-{source_digest(emit)}.o"
        if level.base and (folder / level.base / name).exists():
            continue
        paths.append(path := folder / level.name / name)
        try:
            (claims / name).mkdir()
        except FileExistsError:
            continue
        if not path.exists():
            try:
                (claims / name / name).write_bytes(emit.object_code(kernel, line.signature))
            except Exception as error:
                raise RuntimeError(f"{line.kernel}{line.signature}: {error!r}") from error
            (claims / name / name).replace(path)
    return list(map(str, paths))


def build(folder: Path, scope: str) -> dict[str, list[str]]:
    lines = sorted(line for line in declarations() if scope != "demo" or scope in line.users)
    workers_in_memory = (available_memory() or sys.maxsize) // _WORKER_BYTES
    n_workers = max(1, min(usable_cores(), workers_in_memory, _MAX_WORKERS))
    starts = [len(lines) * worker // n_workers for worker in range(n_workers)]
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    libraries = {}
    for level in levels_for(scope):
        (folder / level.name).mkdir(exist_ok=True)
        # Numba reads its settings once, so each level has workers of its own.
        os.environ.update(NUMBA_CPU_NAME=level.cpu, NUMBA_CPU_FEATURES=level.features)
        with (
            TemporaryDirectory(dir=folder) as claims,
            ProcessPoolExecutor(n_workers, multiprocessing.get_context("spawn")) as pool,
        ):
            paths, *_ = pool.map(partial(_compile_from, folder, level, Path(claims), lines), starts)
        libraries[level.file_name] = paths
        print(f"javelina: {len(paths)} of {len(declarations())} signatures for {level.name}")
    return libraries


if __name__ == "__main__":
    _folder = Path(sys.argv[1])
    _folder.mkdir(parents=True, exist_ok=True)
    (_folder / "objects.json").write_text(json.dumps(build(_folder, sys.argv[2])), "utf-8")
