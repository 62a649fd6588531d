"""What the system lets this process use: its cores and its memory.

A batch scheduler or systemd puts a job in a control group below the root, and any group on the way
up may hold the tightest limit.
"""

import math
import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from javelina.runtime.interrupts import import_whole

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
_CORE_COUNTS_PER_SECOND = 2  # Reading the quotas takes as long as a small fit.
# By version: the file of the limit, and the lines of `memory.stat` for what cannot be evicted.
# The kernel counts shared memory, such as a file in /dev/shm, as page cache, but cannot drop it.
_MEMORY_FILES = (
    ("memory.max", ("anon", "shmem")),
    ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
)
# `ulimit -v` and `ulimit -d`, and the lines of the process's status that count against them.
_ULIMITS = (("Max address space", "VmSize:"), ("Max data size", "VmData:"))


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if os.access(path, os.R_OK) else ""


def _figure(table: str, name: str = "") -> int | None:
    """The number after `name` in one of the system's tables. "max" and -1 are none."""
    found = re.search(rf"^{name}\s*(\d+)\b", table, re.MULTILINE)
    return int(found[1]) if found else None


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it."""
    for line in _text(_PROC / "self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(",") or not controllers:
            root = _CGROUP / controller if controllers else _CGROUP
            own = Path(group.lstrip("/"))
            yield from (root / folder for folder in (own, *own.parents))


def _quota_cores(group: Path) -> float:
    words = _text(group / "cpu.max") or " ".join(
        _text(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")
    )
    figures = [int(word) for word in words.split() if word.isdecimal()]
    return figures[0] / figures[1] if len(figures) == 2 else math.inf


@lru_cache(maxsize=1)
def _counted_cores(_key: object) -> int:
    cpu_count = import_whole("joblib").cpu_count  # It is slow to import, and small jobs never ask.
    return max(1, math.ceil(min([cpu_count(), *map(_quota_cores, _groups("cpu"))])))


def usable_cores() -> int:
    """By the process's affinity and its groups' quotas."""
    affinity = frozenset(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return _counted_cores((affinity, int(time.monotonic() * _CORE_COUNTS_PER_SECOND)))


def _memory_left() -> Iterator[int]:
    if available := _figure(_text(_PROC / "meminfo"), "MemAvailable:"):
        yield available * 1024
    elif hasattr(os, "sysconf"):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _groups("memory"):
        for file, lines in _MEMORY_FILES:
            if (limit := _figure(_text(group / file))) is not None:
                usage = _text(group / "memory.stat")
                yield limit - sum(_figure(usage, line) or 0 for line in lines)
    limits = _text(_PROC / "self/limits")
    for name, in_use in _ULIMITS:
        if (limit := _figure(limits, name)) is not None:
            yield limit - 1024 * (_figure(_text(_PROC / "self/status"), in_use) or 0)


def available_memory() -> int | None:
    """Bytes that this process can still get, or None where the system does not say."""
    left = min(_memory_left(), default=None)
    return None if left is None else max(left, 0)
