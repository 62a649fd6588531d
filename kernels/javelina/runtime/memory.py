"""Aligned buffers, and refusing a job that cannot fit in memory."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from javelina.runtime.limits import available_memory

CACHE_LINE = 64
ALWAYS_FITS = 64 << 20  # Smaller jobs need not pay for reading the system's files.


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    # NumPy's own ways to an address take several times as long.
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE
    return np.ndarray(shape, dtype, raw, skip)


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.2f} MB"


def require_memory(needed: float, job: str, way_out: str) -> None:
    """Raise `MemoryError` before `job` starts if it needs more bytes than there are."""
    if needed <= ALWAYS_FITS:
        return
    available = available_memory()
    if available is not None and needed > available:
        raise MemoryError(
            f"{job} needs about {format_bytes(needed)} of memory, "
            f"but {format_bytes(available)} is available. {way_out}"
        )


def require_result(n_rows: int, width: int, cell_bytes: int = 8) -> None:
    """`require_memory` for a prediction. `cell_bytes` counts the temporaries of its size too."""
    if (needed := n_rows * width * cell_bytes) > ALWAYS_FITS:
        require_memory(needed, f"A result of {n_rows:,} × {width:,}", "Pass fewer rows at a time.")
